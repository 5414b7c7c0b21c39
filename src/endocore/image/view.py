"""What people may be shown of a recording."""

from dataclasses import dataclass

import cv2
import numpy as np

from endocore.crop import find_picture
from endocore.preprocess import Letterbox
from endocore.video import Crop, Frame, Video

# Too few pixels along a frame's long edge to hold any lettering.
_VEILED_SIDE = 16


@dataclass(frozen=True)
class View(Letterbox):
    found: bool = True

    def shows(self, frame: Frame) -> bool:
        return self.found

    def picture(self, frame: Frame) -> np.ndarray:
        if self.found:
            return super().picture(frame)
        return cv2.resize(Letterbox(self.crop, _VEILED_SIDE).picture(frame), self.size)


def covered(picture: np.ndarray) -> np.ndarray:
    return picture.copy()


def view_of(video: Video, side: int | None = None) -> View:
    """What people may be shown of a video, by default at its own scale.

    Side panels carry patients' names, so where no picture is found the whole frame is blurred.
    """
    found = find_picture(video)
    crop = found or Crop(0, 0, *video.size)
    return View(crop, side or max(crop.width, crop.height), bool(found))
