"""Follows the endoscope's picture in a source whose future frames are unknown."""

import math
from collections import deque
from dataclasses import astuple

import numpy as np

from endocore.crop import crop_of
from endocore.image.view import View
from endocore.video import Crop, Frame

EVERY_S = 1.0
REMEMBERED = 30
LOOKED_AT = 6
THUMBNAIL_SIDE = 480
# Of the frame's width. Smaller changes are noise, and would make the picture jitter.
WORTH_A_CHANGE = 0.02


class Framing:
    """The crop over the last half minute. A session often starts with the scope still dark."""

    def __init__(self) -> None:
        self.crop: Crop | None = None
        self._recent: deque[Frame] = deque(maxlen=REMEMBERED)
        self._last_look = -math.inf

    def fits(self, frame: Frame) -> bool:
        return bool(self._recent) and self._recent[-1].size == frame.size

    def view(self) -> View:
        crop = self.crop or Crop(0, 0, *self._recent[-1].size)
        return View(crop, max(crop.width, crop.height), bool(self.crop))

    def look(self, frame: Frame, clock: float) -> None:
        if not self.fits(frame):
            self.crop = None
            self._recent.clear()
        elif clock - self._last_look < EVERY_S:
            return
        self._last_look = clock
        width, height = frame.size
        scale = min(1, THUMBNAIL_SIDE / max(width, height))
        size = max(1, round(width * scale)), max(1, round(height * scale))
        thumbnail = frame.region(Crop(0, 0, width, height), size)
        self._recent.append(Frame(frame.index, frame.time_s, frame.size, thumbnail))
        step = math.ceil(len(self._recent) / LOOKED_AT)
        found = crop_of(list(self._recent)[::-step])
        if found and (
            self.crop is None
            or np.abs(np.subtract(astuple(found), astuple(self.crop))).max()
            > WORTH_A_CHANGE * width
        ):
            self.crop = found
