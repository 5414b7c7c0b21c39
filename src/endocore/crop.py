"""Finding the endoscope's picture among borders, side panels and thumbnails."""

import logging
from collections.abc import Iterable
from functools import reduce

import cv2
import numpy as np

from endocore.video import Crop, Frame, Video

logger = logging.getLogger(__name__)

# The second, slower look is for recordings that are dark most of the time.
_OVERVIEW_FRAMES = (5, 40)
_WORKING_SIDE = 480
# Grey levels by which a pixel must differ from the background to be picture.
_CONTRAST = 10
_REDNESS = 6
# Black is stored as 16 where a limited range was read as a full one.
_BRIGHTEST_BLACK = 20
# Shares of the frame's shorter side: the thickest lettering, and the smallest picture.
_STROKE = 0.025
_SMALLEST_PICTURE = 0.3
# Width over height.
_NARROWEST_PICTURE = 0.8


def find_picture(video: Video) -> Crop | None:
    """The rectangle around the endoscope's picture, if one was given or is seen."""
    if video.crop:
        return video.crop
    for count in _OVERVIEW_FRAMES:
        if crop := crop_of(video.overview(count)):
            return crop
        if video.frame_count() <= count:
            break
    return None


def find_crop(video: Video) -> Crop:
    """The rectangle around the endoscope's picture, or the whole frame if none is seen."""
    if crop := find_picture(video):
        return crop
    if not video.still:
        logger.warning("%s: found no endoscope picture, so the whole frame is used.", video.path)
    return Crop(0, 0, *video.size)


def crop_of(frames: Iterable[Frame]) -> Crop | None:
    """The rectangle around the picture in some frames of one source; None if all are dark."""
    masks = []
    for frame in frames:
        width, height = frame.size
        scale = min(1, _WORKING_SIDE / max(width, height))
        size = (max(1, round(width * scale)), max(1, round(height * scale)))
        mask = _foreground(frame.region(Crop(0, 0, width, height), size))
        if _main_shape(mask):
            masks.append(mask)
    if not masks:
        return None
    # A full-screen menu or test card, seen once, must not pull the side panel into the crop.
    votes = 2 if len(masks) >= 3 else 1
    found = _main_shape((np.sum(masks, axis=0) >= votes).view(np.uint8))
    if found is None:
        return None
    edges = np.multiply(found, [width / size[0], height / size[1]] * 2)
    return Crop(*np.round(edges).astype(int).tolist())


def largest_channel(image: np.ndarray) -> np.ndarray:
    return image if image.ndim == 2 else reduce(cv2.max, cv2.split(image))


def _foreground(image: np.ndarray) -> np.ndarray:
    """Where a frame shows something solid that is neither black nor its panel's colour."""
    sides = [image[0], image[-1], image[:, 0], image[:, -1]]
    black = min(np.percentile(np.concatenate(sides).max(axis=1), 10), _BRIGHTEST_BLACK)
    lit = largest_channel(image) > black + _CONTRAST
    # Lumen can be as dark as the border, but it is redder.
    lit |= cv2.subtract(image[..., 0], image[..., 2]) > _REDNESS
    for panel in filter(None, set(map(_panel_colour, sides))):
        lit &= largest_channel(cv2.absdiff(image, np.array([*panel, 0.0]))) > _CONTRAST / 2
    stroke = 2 * round(_STROKE * min(lit.shape) / 2) + 1
    return cv2.morphologyEx(lit.view(np.uint8), cv2.MORPH_OPEN, np.ones((stroke, stroke), np.uint8))


def _panel_colour(side: np.ndarray) -> tuple[float, ...] | None:
    """The colour of one side of a frame, if it is even and is not the red of tissue."""
    colour = np.median(side, axis=0)
    is_even = np.mean(np.abs(side - colour).max(axis=1) <= _CONTRAST / 2) > 0.7
    return tuple(colour) if is_even and colour[0] <= colour[2] + _REDNESS else None


def _main_shape(lit: np.ndarray) -> tuple[int, int, int, int] | None:
    """The edges of the largest lit shape, without thumbnails that touch its sides."""
    outlines, _ = cv2.findContours(lit, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not outlines:
        return None
    outline = max(outlines, key=cv2.contourArea)
    left, _, width, height = cv2.boundingRect(outline)
    if min(width, height) < _SMALLEST_PICTURE * min(lit.shape):
        return None
    filled = cv2.drawContours(np.zeros_like(lit), [outline], 0, (1,), cv2.FILLED)
    shape = filled[:, left : left + width]
    start, stop = _thumbnail_width(shape), width - _thumbnail_width(shape[:, ::-1])
    if stop - start < _NARROWEST_PICTURE * height:
        start, stop = 0, width
    rows = np.flatnonzero(shape[:, start:stop].any(axis=1))
    return left + start, int(rows[0]), left + stop, int(rows[-1]) + 1


def _thumbnail_width(shape: np.ndarray) -> int:
    """How many of a shape's first columns are a low block with a level top and bottom.

    The picture's own edge is tall or tapers, and tissue beside a dark lumen is not level.
    """
    tops, bottoms = shape.argmax(axis=0), len(shape) - shape[::-1].argmax(axis=0)
    heights = bottoms - tops
    width = int(np.argmax(heights > 0.55 * heights.max()))
    if width < 0.05 * heights.max():
        return 0
    ends = np.stack([tops[:width], bottoms[:width]])
    level = (np.abs(ends - np.median(ends, axis=1, keepdims=True)) <= 1).all(axis=0)
    return int(np.flatnonzero(level)[-1]) + 1 if level.mean() > 0.5 else 0
