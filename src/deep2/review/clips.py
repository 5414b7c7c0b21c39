"""A short clip of each alarm. It shows only the endoscope's picture, as panels carry names."""

from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np

from deep2.metrics.review.record import Alarm
from endocore.image.view import view_of
from endocore.video import Video, write_video

SIDE = 640
BOX_COLOUR = (0, 255, 0)
BOX_MARGIN = 4


def write_clips(video: Video, edges: np.ndarray, alarms: Mapping[Path, Alarm]) -> None:
    view = view_of(video, SIDE).played()
    for path, alarm in alarms.items():
        shown, boxes = alarm.shown_frames(edges), {box[0]: box[1:] for box in alarm.boxes}
        fps = len(shown) / (edges[shown.stop] - edges[shown.start])
        with write_video(path, fps, view.size) as writer:
            for frame in video.frames_at(shown):
                picture = view.picture(frame)
                if frame.index in boxes:
                    corners = view.on_picture([boxes[frame.index]]).reshape(2, 2)
                    # The line goes outside the box, so that it hides none of the finding.
                    corners += [[-BOX_MARGIN], [BOX_MARGIN]]
                    top_left, bottom_right = corners.round().astype(int).tolist()
                    cv2.rectangle(picture, top_left, bottom_right, BOX_COLOUR, 2)
                writer.write(picture, edges[frame.index] - edges[shown.start])
