"""Follows the endoscope's picture in a source whose future frames are unknown."""

import math
from collections import deque

from endocore.crop import crop_of
from endocore.image.covering.references import FAR_FRAMES, NEAR_EACH_SIDE, NEAR_EVERY_S, Past
from endocore.image.view import View, enclosing, field_rectangle, settled
from endocore.video import Crop, Frame

EVERY_S = 1.0
REMEMBERED = 30
LOOKED_AT = 6
THUMBNAIL_SIDE = 480


class Framing:
    """The network's crop, and the view for the page. A session often starts with the scope dark."""

    def __init__(self, crop: Crop | None = None) -> None:
        self.crop = self._given = self._shown = crop
        self._thumbnails: deque[Frame] = deque(maxlen=REMEMBERED)
        self._rectangles: deque[Crop | None] = deque(maxlen=REMEMBERED)
        self._near: deque[Frame] = deque(maxlen=2 * NEAR_EACH_SIDE)
        self._latest: deque[Frame] = deque(maxlen=2)
        self._far: deque[Frame] = deque(maxlen=FAR_FRAMES)
        self._last_near = self._last_far = -math.inf

    def fits(self, frame: Frame) -> bool:
        return bool(self._near) and self._near[-1].size == frame.size

    def view(self) -> View:
        """A snapshot that another thread may use. It hides frames until it has some to compare."""
        crop = self._shown or Crop(0, 0, *self._near[-1].size)
        near = tuple(dict.fromkeys([*self._near, *self._latest]))
        past = Past(near, tuple(self._far) if len(self._far) > len(near) else near)
        is_ready = len(self._near) >= NEAR_EACH_SIDE
        return View(crop, max(crop.width, crop.height), past, bool(self._given), is_ready)

    def look(self, frame: Frame, clock: float) -> None:
        if not self.fits(frame):
            self.crop = self._shown = self._given
            self._last_near = self._last_far = -math.inf
            for remembered in (
                self._thumbnails,
                self._rectangles,
                self._near,
                self._latest,
                self._far,
            ):
                remembered.clear()
        self._latest.append(frame)
        if clock - self._last_near >= NEAR_EVERY_S:
            self._last_near = clock
            self._near.append(frame)
            if not self._given:
                self._rectangles.append(field_rectangle(frame, list(self._far)[-1::-3]))
                self._shown = settled(self._shown, enclosing(self._rectangles), frame.size[0])
        if clock - self._last_far >= EVERY_S:
            self._last_far = clock
            self._far.append(frame)
            if not self._given:
                self.crop = settled(self.crop, self._crop_with(frame), frame.size[0])

    def _crop_with(self, frame: Frame) -> Crop | None:
        """The crop over the last half minute."""
        width, height = frame.size
        scale = min(1, THUMBNAIL_SIDE / max(width, height))
        size = max(1, round(width * scale)), max(1, round(height * scale))
        thumbnail = frame.region(Crop(0, 0, width, height), size)
        self._thumbnails.append(Frame(frame.index, frame.time_s, frame.size, thumbnail))
        step = math.ceil(len(self._thumbnails) / LOOKED_AT)
        return crop_of(list(self._thumbnails)[::-step])
