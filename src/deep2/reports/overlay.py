"""The video with a detector's findings drawn in."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from deep2.detections import Detections
from deep2.detectors.procedure import Alerting
from endocore.image.drawing import with_boxes
from endocore.image.view import View, view_of
from endocore.report import picture_uri
from endocore.video import Frame, Video, VideoWriter, write_video
from endocore.video.writer import QUICKEST

MOST_HEIGHT = 540
# So that captions are legible on a small recording.
LEAST_SIDE = 480
CRF, PRESET = 23, QUICKEST
THUMBNAIL_SIDE = 256


def overlay_view(video: Video, uncovered: bool = False) -> View:
    view = view_of(video, uncovered=uncovered)
    side = min(view.side, math.ceil(view.side * MOST_HEIGHT / view.crop.height))
    return replace(view, side=max(side, LEAST_SIDE))


def drawn(
    view: View, picture: np.ndarray, found: Detections, findings: Sequence[int], banner: str = ""
) -> np.ndarray:
    """The view's `picture` of a frame, with each box under its finding's number."""
    captions = [f"#{n} {caption}" for n, caption in zip(findings, found.captions, strict=False)]
    return with_boxes(picture, view.on_picture(found.boxes), captions, banner)


class Overlay:
    """Takes frames with their alerting boxes. `pictures` has each finding's best, as a URI."""

    def __init__(self, writer: VideoWriter, view: View, start_s: float, banner: str) -> None:
        self._writer, self.view, self._start_s, self._banner = writer, view, start_s, banner
        self.pictures: dict[int, str] = {}

    def add(self, frames: Sequence[Frame], alerts: Sequence[Alerting]) -> None:
        for shown in zip(frames, self.view.pictures(frames), alerts, strict=True):
            self._write(*shown)

    def _write(self, frame: Frame, picture: np.ndarray, alerting: Alerting) -> None:
        view = self.view
        overlaid = drawn(view, picture, alerting.boxes, alerting.findings, self._banner)
        self._writer.write(overlaid, frame.time_s - self._start_s)
        for place in alerting.best_so_far:
            alone = drawn(view, picture, alerting.boxes[place], ())
            self.pictures[alerting.findings[place]] = picture_uri(alone, THUMBNAIL_SIDE)


@contextmanager
def writing_overlay(
    path: Path, video: Video, start_s: float, uncovered: bool, synthetic: bool
) -> Iterator[Overlay]:
    """Yield an overlay whose own clock starts at the video's `start_s`."""
    view = overlay_view(video, uncovered)
    with write_video(path, video.fps or 1, view.size, CRF, PRESET) as writer:
        yield Overlay(writer, view, start_s, "synthetic model" if synthetic else "")
