"""Finding the endoscope's picture among borders, side panels and thumbnails."""

from dataclasses import dataclass

import cv2
import numpy as np

from endocore.video import Video

_GLIMPSES = 5
_WORKING_SIDE = 480
_ABOVE_BLACK = 10


@dataclass(frozen=True)
class Crop:
    """A rectangle in pixel edges of the displayed frame."""

    x1: int
    y1: int
    x2: int
    y2: int

    @property
    def width(self) -> int:
        return self.x2 - self.x1

    @property
    def height(self) -> int:
        return self.y2 - self.y1


def find_crop(video: Video) -> Crop:
    width, height = video.size
    whole = Crop(0, 0, width, height)
    scale = min(1, _WORKING_SIDE / max(width, height))
    size = (max(1, round(width * scale)), max(1, round(height * scale)))
    brightest = np.max([frame.region(whole, size) for frame in video.glimpses(_GLIMPSES)], axis=0)
    lit = (brightest.max(axis=2) > 2 * _ABOVE_BLACK).astype(np.uint8)
    solid = cv2.morphologyEx(lit, cv2.MORPH_OPEN, np.ones((9, 9), np.uint8))
    count, _, stats, _ = cv2.connectedComponentsWithStats(solid)
    if count < 2:
        return whole
    x, y, w, h, _ = stats[1 + stats[1:, 4].argmax()].tolist()
    across, down = width / size[0], height / size[1]
    return Crop(round(x * across), round(y * down), round((x + w) * across), round((y + h) * down))
