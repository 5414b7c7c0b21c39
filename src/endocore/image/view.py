"""What people may be shown of a recording."""

import cv2
import numpy as np

from endocore.crop import find_picture
from endocore.preprocess import Letterbox
from endocore.video import Crop, Frame, Video

# Too few pixels along a frame's long edge to hold any lettering.
_VEILED_SIDE = 16


class Veiled(Letterbox):
    """Shows a frame too blurred to read."""

    def picture(self, frame: Frame) -> np.ndarray:
        return cv2.resize(Letterbox(self.crop, _VEILED_SIDE).picture(frame), self.size)


def view_of(video: Video, side: int | None = None) -> Letterbox:
    """What people may be shown of a video, by default at its own scale.

    Side panels carry patients' names, so where no picture is found the whole frame is blurred.
    """
    found = find_picture(video)
    crop = found or Crop(0, 0, *video.size)
    return (Letterbox if found else Veiled)(crop, side or max(crop.width, crop.height))
