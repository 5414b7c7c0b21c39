"""Lettering on the endoscope's picture: strokes that stand in a line, or that stay in place."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import compress

import cv2
import numpy as np

from endocore.crop import largest_channel
from endocore.image.covering.sample import Sample, box, changed, grown, is_red, stretched

# Grey levels by which a stroke stands out. Faint ones merge with the tissue's own pattern.
_FAINT, _PLAIN, _BOLD = 10, 16, 56
# Pixels of the sample.
_LOWEST_LETTER = 5
# Stems are the upright strokes that a level cut through lettering meets.
_STEMS_OF_A_LINE = 4.5
_STEMS_IF_SUSPECT = 2.5
# Stems to a letter's height, and the ink just above and below a line as a share of its own.
_DENSITY, _CLEARANCE = 0.9, 0.45
_MOST_GLYPHS = 400
# The correlation of a patch with the same place in another frame.
_SAME_PATTERN = 0.6
# Where more of the picture than this keeps its pattern, it is the scope that is still.
_MOST_LETTERED = 0.2


def _starts(strokes: np.ndarray) -> np.ndarray:
    """The left edge of each stroke."""
    starts = strokes.copy()
    starts[:, 1:] &= ~strokes[:, :-1]
    return starts


def _sums(integral: np.ndarray, *edges: np.ndarray) -> np.ndarray:
    left, top, right, bottom = edges
    top, bottom = (rows.clip(0, len(integral) - 1) for rows in (top, bottom))
    return (
        integral[bottom, right]
        - integral[bottom, left]
        - integral[top, right]
        + integral[top, left]
    )


def _shapes(strokes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The x, y, width and height of each shape, and its stems."""
    outlines, nesting = cv2.findContours(
        strokes.view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE
    )
    outer = compress(outlines, nesting[0, :, 3] < 0 if outlines else ())
    boxes = np.array(list(map(cv2.boundingRect, outer)), np.int16).reshape(-1, 4)
    boxes = boxes[boxes[:, 3] >= _LOWEST_LETTER]
    x, y, width, height = boxes.T
    starts = cv2.integral(_starts(strokes).view(np.uint8))
    return boxes, _sums(starts, x, y, x + width, y + height) / height


def _chains(linked: np.ndarray) -> np.ndarray:
    """For each item, the lowest that links lead to. SciPy's version costs a millisecond a call."""
    lowest = linked.argmax(axis=1)
    items, others = np.nonzero(linked)
    while (lowest[items] != lowest[others]).any():
        np.minimum.at(lowest, items, lowest[lowest[others]])
    return lowest


def _lines(strokes: np.ndarray) -> np.ndarray:
    """Runs of glyphs of one height, side by side. Glints and vessels seldom stand so.

    Returns rows of left, top, right, bottom and stems.
    """
    boxes, stems = _shapes(strokes)
    _, _, width, height = boxes.T
    # Small letters run together, and a whole word is then one shape.
    is_word = (width > 2 * height) & (height < 5 * _LOWEST_LETTER) & (stems > 1.2 * width / height)
    is_letter = (width < 2.5 * height) & (height < len(strokes) / 7) & (stems >= width / height)
    order = np.flatnonzero(is_word | is_letter)
    order = order[np.argsort(-height[order], kind="stable")[:_MOST_GLYPHS]]
    (left, top, width, height), stems, is_word = boxes[order].T, stems[order], is_word[order]
    right, bottom = left + width, top + height
    taller = np.maximum.outer(height, height)
    gap = np.maximum.outer(left, left) - np.minimum.outer(right, right)
    beside = (2 * gap < 3 * taller) & (5 * np.minimum.outer(height, height) >= 3 * taller)
    same_top, same_bottom = (
        np.abs(np.subtract.outer(edge, edge)) <= np.maximum(1, taller // 12)
        for edge in (top, bottom)
    )
    has_twin = (beside & same_top & same_bottom).sum(axis=1) > 1
    weights = np.where(is_word, stems, has_twin * np.minimum(stems, 1 + width / height))
    if weights.sum() < _STEMS_IF_SUSPECT:
        return np.zeros((0, 5))
    lines = _chains(beside & (same_top | same_bottom))
    totals = np.bincount(lines, weights)
    members = (
        (lines == line, totals[line]) for line in np.flatnonzero(totals >= _STEMS_IF_SUSPECT)
    )
    rows = [(left[m].min(), top[m].min(), right[m].max(), bottom[m].max(), n) for m, n in members]
    return np.reshape(rows, (-1, 5))


def _lines_of_text(strokes: np.ndarray) -> np.ndarray:
    """Boxes around long lines, and short ones that stand near a long one or are cut off."""
    # At half their own contrast, letters part from each other and from the tissue behind them.
    crisp = strokes > cv2.max(cv2.dilate(strokes, box(7)) // 2, _PLAIN)
    lines = np.vstack([_lines(crisp), _lines(strokes > _BOLD)])
    left, top, right, bottom = lines[:, :4].T.astype(int)
    height, integral = bottom - top, cv2.integral(strokes)
    # Lettering is close-set, and stands clear of what is above and below it. Texture does not.
    ink = _sums(integral, left, top, right, bottom) / height
    around = sum(_sums(integral, left, row, right, row + 2) for row in (top - 3, bottom + 1))
    is_tidy = (lines[:, 4] * height > _DENSITY * (right - left)) & (around / 4 < _CLEARANCE * ink)
    stems = lines[:, 4] * is_tidy
    in_block = np.abs(np.subtract.outer(top, top)) < 8 * height
    in_block &= np.less.outer(left, right + height) & np.greater.outer(right, left - height)
    in_block &= np.abs(np.subtract.outer(height, height)) <= height / 3
    margins = np.outer(height, [-1, -0.2, 1, 0.25])
    is_text = (in_block & (stems >= _STEMS_OF_A_LINE)).any(axis=1)
    is_text |= is_tidy & ((left < height) | (right > strokes.shape[1] - height))
    return (lines[:, :4] + margins)[is_text].clip(0).astype(int)


def _same_pattern(own: np.ndarray, others: Sequence[np.ndarray], reach: int) -> list[np.ndarray]:
    def patches(values: np.ndarray) -> np.ndarray:
        return cv2.blur(values, (2 * reach + 1, reach // 3 | 1))

    # The constants keep smooth patches, whose pattern is noise, from matching.
    bound = _SAME_PATTERN**2 * (patches(own * own) + 9)
    products = (patches(own * other) for other in others)
    return [
        product * np.abs(product) > bound * (patches(other * other) + 1)
        for product, other in zip(products, others, strict=True)
    ]


@lru_cache(maxsize=2)
def _mean_stems(samples: tuple[Sample, ...]) -> np.ndarray:
    return np.mean([sample.stems for sample in samples], axis=0)


def _in_place(
    sample: Sample, near: Sequence[Sample], far: Sequence[Sample], inner: np.ndarray, reach: int
) -> np.ndarray:
    """Where two nearby frames have the same pattern of strokes, or the far ones on average."""
    patterns = [other.stems for other in near]
    if len(far) > 2:
        patterns.append(_mean_stems(tuple(far)))
    votes = np.zeros(sample.stems.shape, np.uint8)
    counted = inner[::2].astype(np.float32)
    own, *others = (pattern * counted for pattern in [sample.stems, *patterns])
    for number, same in enumerate(_same_pattern(own, others, reach)):
        if np.count_nonzero(same) < _MOST_LETTERED * same.size:
            votes += same * np.uint8(1 if number < len(near) else 2)
    return grown(votes >= 2, box(3)).repeat(2, axis=0)[: len(sample.picture)]


def _words(strokes: np.ndarray, reach: int) -> np.ndarray:
    """The strokes that have others beside them, which a lone edge has not."""
    window = (3 * reach, 3)
    stems = cv2.boxFilter(_starts(strokes).view(np.uint8), -1, window, normalize=False)
    return strokes & grown(stems >= 3 * _STEMS_IF_SUSPECT, box(*window))


def _solid_marks(sample: Sample, far: Sequence[Sample]) -> np.ndarray:
    """Logos, and letters too thick to be strokes: bright, not red, and the same in most frames."""
    times = np.sum([~changed(sample, other) for other in far], axis=0, dtype=np.uint8)
    marks = (times >= max(3, 0.75 * len(far))) & ~is_red(sample.thumbnail)
    marks &= largest_channel(sample.thumbnail) > 2 * _BOLD
    return stretched(marks, sample.picture.shape[1::-1]) > 0


def lettering_on(
    sample: Sample, field: np.ndarray, near: Sequence[Sample], far: Sequence[Sample]
) -> np.ndarray:
    """Bars over the sample's lettering, which give no letter's shape away.

    near, far: frames in which the picture has moved, from around this one and from elsewhere.
    """
    height, width = sample.picture.shape[:2]
    reach = max(9, width // 40) | 1
    # The field's own edge stays in place too.
    inner = cv2.erode(stretched(field, (width, height)), box(reach), borderValue=0) == 255
    in_place = _in_place(sample, near, far, inner, reach) & inner
    bars = grown(_solid_marks(sample, far) & inner, box(reach))
    for strokes in sample.strokes:
        # Tissue that lies beside lettering is not taken for more of it.
        least = cv2.max(cv2.dilate(strokes, box(2 * reach + 1, 3)) // 4, _FAINT)
        still = _words(in_place & (strokes > least), reach) | (in_place & (strokes > _BOLD))
        text = grown(still, box(reach, 3))
        for left, top, right, bottom in _lines_of_text(strokes):
            text[top:bottom, left:right] = True
        if text.any():
            # A line goes on in letters that were missed, and in a clock's changing digits.
            plain = max(_PLAIN, int(np.percentile(strokes[text], 90)) // 3)
            rest = grown(text, box(6 * reach + 1, 1)) & (strokes > plain)
            bars |= grown(text | rest, box(reach, reach // 2 | 1))
    return bars
