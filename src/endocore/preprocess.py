"""The one path from a frame to a network's square input, and from its boxes back to the frame."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike

from endocore.video import Crop, Frame


def pad_square(picture: np.ndarray, side: int) -> np.ndarray:
    """Centre a picture on a black square. An odd spare pixel goes right or below."""
    down, across = side - picture.shape[0], side - picture.shape[1]
    top, left = down // 2, across // 2
    return cv2.copyMakeBorder(picture, top, down - top, left, across - left, cv2.BORDER_CONSTANT)


@dataclass(frozen=True)
class Letterbox:
    """Cuts `crop` from frames and fits it, in proportion, into a square of `side` pixels."""

    crop: Crop
    side: int

    @property
    def size(self) -> tuple[int, int]:
        """The width and height of the picture inside the square."""
        scale = self.side / max(self.crop.width, self.crop.height)
        return max(1, round(self.crop.width * scale)), max(1, round(self.crop.height * scale))

    @property
    def offset(self) -> tuple[int, int]:
        """The picture's left and top edge inside the square."""
        width, height = self.size
        return (self.side - width) // 2, (self.side - height) // 2

    def picture(self, frame: Frame) -> np.ndarray:
        return frame.region(self.crop, self.size)

    def apply(self, frame: Frame) -> np.ndarray:
        return pad_square(self.picture(frame), self.side)

    def to_source(self, boxes: ArrayLike) -> np.ndarray:
        """(N, 4) xyxy boxes from the square to the full frame, clipped to the crop."""
        crop = self.crop
        inside = (_corners(boxes) - self.offset) / self._scale + (crop.x1, crop.y1)
        return _boxes(inside.clip((crop.x1, crop.y1), (crop.x2, crop.y2)))

    def from_source(self, boxes: ArrayLike) -> np.ndarray:
        """(N, 4) xyxy boxes from the full frame to the square, clipped to the picture."""
        inside = (_corners(boxes) - (self.crop.x1, self.crop.y1)) * self._scale
        return _boxes(inside.clip(0, self.size) + self.offset)

    def on_picture(self, boxes: ArrayLike) -> np.ndarray:
        """As `from_source`, for `picture` rather than the square."""
        return self.from_source(boxes) - np.tile(self.offset, 2)

    @property
    def _scale(self) -> np.ndarray:
        return np.divide(self.size, (self.crop.width, self.crop.height))


def _corners(boxes: ArrayLike) -> np.ndarray:
    return np.asarray(boxes, np.float64).reshape(-1, 2)


def _boxes(corners: np.ndarray) -> np.ndarray:
    return corners.reshape(-1, 4).astype(np.float32)
