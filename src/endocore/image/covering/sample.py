"""The reduced copies of a frame from which the view decides what to show."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from endocore.crop import largest_channel
from endocore.video import Crop, Frame, resize

# Enough for the smallest lettering that an overlay or a report could make legible.
_WORKING_PIXELS = 640 * 512
_THUMBNAIL_PIXELS = 160 * 128
# Grey levels. Compression changes a still thumbnail by less.
_NOISE = 3
# The share of the picture that differs in a frame in which it has moved.
_MOVED = 0.4
# Thumbnail pixels: how far things move between two frames, and how many may be new to both.
_DRIFT, _MOST_NEW = 11, 25
# Grey levels by which something new differs.
_NEW = 25


def box(width: int, height: int | None = None) -> np.ndarray:
    return np.ones((height or width, width), np.uint8)


def opened(mask: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """The parts of a mask into which the kernel fits."""
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, kernel, borderValue=0).view(bool)


def closed(mask: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """A mask with the gaps filled into which the kernel does not fit."""
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_CLOSE, kernel).view(bool)


def grown(mask: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    return cv2.dilate(mask.view(np.uint8), kernel).view(bool)


def spread(picture: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """How much the picture varies under the kernel."""
    return largest_channel(cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, kernel))


def is_red(picture: np.ndarray) -> np.ndarray:
    red, green, blue = cv2.split(picture)
    return cv2.subtract(red, cv2.max(green, blue)) > red // 6 + 2


def stretched(mask: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """A mask at another (width, height): 0 to 255, with values between along its edge."""
    return cv2.resize(mask.view(np.uint8) * np.uint8(255), size)


def _within(width: int, height: int, pixels: int) -> tuple[int, int]:
    scale = min(1, math.sqrt(pixels / (width * height)))
    return max(1, round(width * scale)), max(1, round(height * scale))


@dataclass(frozen=True, eq=False)
class Sample:
    picture: np.ndarray

    @cached_property
    def _widest_stroke(self) -> np.ndarray:
        return box(max(7, min(self.picture.shape[:2]) // 48 | 1))

    @cached_property
    def _without_bright_strokes(self) -> np.ndarray:
        return cv2.morphologyEx(self.picture, cv2.MORPH_OPEN, self._widest_stroke)

    @cached_property
    def strokes(self) -> tuple[np.ndarray, np.ndarray]:
        """By how much thin things stand out: the bright ones, and the dark ones."""
        bright = cv2.subtract(self.picture, self._without_bright_strokes)
        dark = cv2.morphologyEx(self.picture, cv2.MORPH_BLACKHAT, self._widest_stroke)
        return largest_channel(bright), largest_channel(dark)

    @cached_property
    def stems(self) -> np.ndarray:
        """The signed, upright edges of the strokes, in every second row."""
        bright, dark = self.strokes
        signed = cv2.subtract(bright[::2], dark[::2], dtype=cv2.CV_32F)
        # Limited, so that a glint beside faint lettering does not drown it.
        return cv2.Sobel(signed, -1, 1, 0, ksize=1).clip(-40, 40)

    @cached_property
    def thumbnail(self) -> np.ndarray:
        height, width = self.picture.shape[:2]
        return resize(self.picture, _within(width, height, _THUMBNAIL_PIXELS))

    @cached_property
    def backdrop(self) -> np.ndarray:
        """The thumbnail without glints and bright lettering."""
        return resize(self._without_bright_strokes, self.thumbnail.shape[1::-1])

    @cached_property
    def _range(self) -> tuple[np.ndarray, np.ndarray]:
        reach = box(_DRIFT)
        return cv2.erode(self.thumbnail, reach), cv2.dilate(self.thumbnail, reach)

    def moved(self, others: Sequence["Sample"], field: np.ndarray) -> list["Sample"]:
        """Those of the others in which the picture in `field` has moved."""
        least = _MOVED * np.count_nonzero(field)
        return [other for other in others if np.count_nonzero(field & changed(self, other)) > least]


def has_nothing_new(thumbnail: np.ndarray, samples: Sequence[Sample]) -> bool:
    """Whether a thumbnail from between some frames has nothing that all of them lack."""
    lows, highs = zip(*(sample._range for sample in samples), strict=True)
    darker = cv2.subtract(reduce(cv2.min, lows), thumbnail)
    brighter = cv2.subtract(thumbnail, reduce(cv2.max, highs))
    # The two ways of scaling down differ along the rim.
    new = largest_channel(cv2.max(darker, brighter))[2:-2, 2:-2] > _NEW
    return int(np.count_nonzero(new)) < _MOST_NEW


@lru_cache(maxsize=16)
def changed(sample: Sample, other: Sample) -> np.ndarray:
    return largest_channel(cv2.absdiff(sample.thumbnail, other.thumbnail)) > _NOISE


_SAMPLES: WeakKeyDictionary[Frame, dict[Crop, Sample]] = WeakKeyDictionary()


def sample_of(frame: Frame, crop: Crop) -> Sample:
    """Kept for as long as the frame is, since each frame is compared with many."""
    kept = _SAMPLES.setdefault(frame, {})
    if crop not in kept:
        kept[crop] = Sample(frame.region(crop, _within(crop.width, crop.height, _WORKING_PIXELS)))
    return kept[crop]
