"""The field: which pixels of a frame's thumbnail are the endoscope's picture."""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np

from endocore.crop import largest_channel
from endocore.image.covering.sample import (
    Sample,
    box,
    changed,
    closed,
    grown,
    is_red,
    opened,
    spread,
)

# Grey levels.
_BLACK = 24
_GLARE = 235
_SEAM_CONTRAST = 7
# Shares of the thumbnail's shorter side.
_NARROWEST_PART = 0.07
_SHORTEST_SEAM = 0.2
_SMALLEST_FIELD = 0.25


def _length(sample: Sample, share: float) -> int:
    return int(share * min(sample.thumbnail.shape[:2])) | 1


def _even(sample: Sample, red: np.ndarray) -> np.ndarray:
    """Plain or graded panels: rows or columns of one colour, or whole squares if it is red."""
    length = _length(sample, _SHORTEST_SEAM)
    rows, columns, squares = (
        grown(spread(sample.backdrop, shape) <= 1, shape)
        for shape in (box(length, 1), box(1, length), box(length))
    )
    # Where nothing else is red, it is the picture that is plain: a red-out.
    is_panel = np.count_nonzero(red & ~squares) > _length(sample, _SMALLEST_FIELD) ** 2
    return (squares & is_panel) | ((rows | columns) & ~red)


@lru_cache(maxsize=8)
def _straight_edges(sample: Sample) -> np.ndarray:
    length, picture = _length(sample, _SHORTEST_SEAM), sample.backdrop
    edges = np.zeros(picture.shape[:2], bool)
    for axis, order in (0, 1), (1, -1):
        near, wide = (spread(picture, box(*(across, 1)[::order])) for across in (3, 5))
        sharp = (near > _SEAM_CONTRAST) & (near > wide - wide // 4)
        share = cv2.blur(sharp.view(np.uint8) * np.uint8(255), (1, length)[::order])
        # An edge runs on where both its sides happen to be alike.
        is_edge = share.max(axis, keepdims=True) > 235
        edges |= grown(is_edge & (share > 110), box(*(1, 2 * length - 1)[::order]))
    return edges


def _seams(sample: Sample, near: Sequence[Sample]) -> np.ndarray:
    """Sharp, upright or level edges that last, as where a panel or an inset meets the picture."""
    if not near:
        return _straight_edges(sample)
    own, *others = map(_straight_edges, [sample, *near])
    times = np.sum(others, axis=0, dtype=np.uint8)
    # Where the frames on both sides have a seam, so has this one, however faint.
    return (own & (times > 0)) | (times > max(2, len(near) - 2))


def _still(sample: Sample, others: Sequence[Sample], lit: np.ndarray) -> np.ndarray:
    """What stays as it is while the picture moves. A layout may last for only part of a video."""
    moved = [~changed(sample, other) for other in sample.moved(others, lit)]
    times = np.sum(moved, axis=0, dtype=np.uint8)
    # Smooth tissue can look the same for a while, so red takes more evidence.
    needed = np.where(is_red(sample.backdrop), max(3, 0.85 * len(moved)), max(2, len(moved) / 3))
    return opened(times >= needed, box(_length(sample, _NARROWEST_PART)))


def _hull(mask: np.ndarray) -> np.ndarray:
    outlines, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    hull = np.zeros(mask.shape, np.uint8)
    if outlines:
        cv2.fillConvexPoly(hull, cv2.convexHull(np.vstack(outlines)), (1,))
    return hull.view(bool)


def field_of(
    sample: Sample, near: Sequence[Sample], far: Sequence[Sample], is_cropped: bool = False
) -> np.ndarray:
    """The convex shape around the largest lit part that moves, less any inset on it.

    near, far: frames from around this one, and from all over the recording.
    is_cropped: the user has said where the picture is, so it need not be told from insets.
    """
    backdrop, narrowest = sample.backdrop, box(_length(sample, _NARROWEST_PART))
    red = is_red(backdrop)
    dark = (largest_channel(backdrop) < _BLACK) & ~red
    glare = cv2.min(backdrop[..., 0], backdrop[..., 1]) > _GLARE
    lit = ~dark & (glare | ~_even(sample, red))
    still = _still(sample, far, lit & ~glare)
    seams = np.zeros_like(lit) if is_cropped else _seams(sample, near)
    parts = opened(lit & ~still & ~seams, narrowest)
    count, labels = cv2.connectedComponents(parts.view(np.uint8), connectivity=4)
    if count > 1 and not is_cropped:
        # A panel may be larger than the picture, but it has less shading.
        shaded = spread(backdrop, box(3)) > 2
        main = labels == np.bincount(labels[parts], 0.1 + shaded[parts]).argmax()
    else:
        main = parts
    # Take back the rim that seams and the opening wore away.
    field = _hull(grown(main, box(5)) & lit & ~still & ~(parts ^ main))
    if np.count_nonzero(field) < _length(sample, _SMALLEST_FIELD) ** 2:
        return np.zeros_like(field)
    # Lumen and glare can be still or cut off too, but they have no straight edge.
    _, labels = cv2.connectedComponents(((still & ~dark | parts) & ~main & ~seams).view(np.uint8))
    insets = np.isin(labels, labels[grown(seams, box(3)) & (labels > 0)])
    return field & ~grown(closed(insets, narrowest), box(3))
