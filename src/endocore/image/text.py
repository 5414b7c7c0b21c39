"""Finds the rectangles of a picture that hold text.

PP-OCR's networks are slow, so only some frames are read by them whole. Every frame goes through a
small network of our own, which knows plain lettering and says where else they should look
(scripts/build_lettering_model.py).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.metadata import distribution
from pathlib import Path

import cv2
import numpy as np

from endocore.crop import largest_channel
from endocore.runtime.runner import Run
from endocore.video import Crop

LETTERING = Path(__file__).with_name("lettering.onnx")
# The width and height in pixels of the cells that it judges.
CELL = (16, 8)
_DETECTOR, _READER = "PP-OCRv6_det_small.onnx", "PP-OCRv6_rec_small.onnx"
_STRIDE = 32
# The detector marks the middle of a line. A mark is where it gives more than this chance.
_MARKED = 0.2
# A mark's mean chance. Short of sure, it is text only if letters can be read in it.
_UNLIKELY, _LIKELY, _SURE = 0.5, 0.75, 0.88
# Of the picture's longer side. Folds and glare draw thicker marks than text mostly does.
_THIN, _THICKEST = 0.025, 0.15
_SHORT_PIXELS, _MOST_MISSED = 24, 2
# The reader's input, in pixels, and the chance at which it has read a letter.
_LINE_HEIGHT, _LINE_STEP, _LINE_WIDTH = 48, 128, 256
_READ = 0.7
# How many must be read. In a small window, the reader now and then sees two in a fold.
_LETTERS, _LETTERS_IN_A_PART = 2, 3

# A whole picture is read once a second. Where only a frame a second is shown, it is one in five.
_READ_EVERY_S, _READ_EVERY_FRAMES = 1.0, 5
# The window, in pixels, on which the detector takes a quick look at new lettering.
_WINDOW = (192, 64)
_MOST_WINDOWS = 2
# A cell gets a look when its log odds rise by this much, from those at its last look or from the
# least that count.
_RISE, _LEAST_ODDS = 2.0, -2.0
# Two cells with these log odds are text whatever the detector says, as it misses faint lines. Their
# line runs on through the cells that have the lower odds.
_SURE_ODDS, _LINE_ODDS = 6.0, 1.0
# The correlation below which a rectangle no longer holds what was read in it.
_SAME_PATTERN = 0.5
# Pixels by which two readings of one line differ. Its margin is wider.
_JITTER = 2


def _compiled(file: Path, shape: tuple[int, ...] = ()) -> Run:
    from endocore.runtime.openvino_cpu import compile_graph, quickest_precision

    return compile_graph(file.read_bytes(), {}, quickest_precision(), shape=shape)


@cache
def _network(name: str) -> Run:
    return _compiled(Path(str(distribution("rapidocr").locate_file(f"rapidocr/models/{name}"))))


_compiled_for_shape = lru_cache(maxsize=16)(_compiled)


def lettering_in(picture: np.ndarray) -> np.ndarray:
    """The log odds that each cell of an RGB picture holds letters. Its sides are whole cells."""
    by_fours = picture.reshape(1, len(picture), -1, 12)
    return _compiled_for_shape(LETTERING, by_fours.shape)(by_fours)[0][0]


def _run(name: str, picture: np.ndarray, multiple: tuple[int, int]) -> np.ndarray:
    """A network's output for a picture, whose height and width are padded to `multiple`."""
    # Without the tissue's colour, and at twice the contrast, more faint and coloured text is found.
    detail = cv2.addWeighted(picture, 2, cv2.blur(picture, (31, 31)), -2, 128)
    down, across = -np.array(picture.shape[:2]) % multiple
    padded = cv2.copyMakeBorder(detail, 0, down, 0, across, cv2.BORDER_CONSTANT, value=(128,) * 3)
    blob = cv2.dnn.blobFromImage(padded, 1 / 127.5, mean=(127.5,) * 3, swapRB=True)
    return _network(name)(blob)[0][0]


def _marks(picture: np.ndarray) -> list[tuple[Crop, float]]:
    """Each mark of the detector, with its mean chance of being text."""
    height, width = picture.shape[:2]
    chances = _run(_DETECTOR, picture, (_STRIDE, _STRIDE))[0, :height, :width]
    marked = chances > _MARKED
    _, labels, stats, _ = cv2.connectedComponentsWithStats(marked.view(np.uint8))
    totals = np.bincount(labels[marked], chances[marked])[1:]
    return [
        (Crop(x, y, x + across, y + down), total / area)
        for (x, y, across, down, area), total in zip(stats[1:].tolist(), totals, strict=True)
    ]


def _letters_in(line: np.ndarray) -> int:
    """How many letters can be read at the start of a level line. Which they are is not kept."""
    width = max(1, round(line.shape[1] * _LINE_HEIGHT / len(line)))
    scaled = cv2.resize(line, (width, _LINE_HEIGHT))[:, :_LINE_WIDTH]
    chances = _run(_READER, scaled, (_LINE_HEIGHT, _LINE_STEP))
    # A letter lasts for several steps. The first class is no letter, and the last is a space.
    letters = chances.argmax(axis=1)
    is_letter = (letters > 0) & (letters < chances.shape[1] - 1) & (chances.max(axis=1) > _READ)
    return int((np.diff(letters * is_letter, prepend=0).astype(bool) & is_letter).sum())


def _is_text(mark: Crop, chance: float, picture: np.ndarray, side: int, is_whole: bool) -> bool:
    """Whether a mark is text.

    Out of context, glints in a row draw sure marks too, so in a part each mark must be read.
    """
    thickness, length = sorted((mark.width, mark.height))
    if chance < _UNLIKELY or thickness > _THICKEST * side:
        return False
    if is_whole and chance >= _SURE and thickness <= _THIN * side:
        return True
    if length < _SHORT_PIXELS and not (is_whole and chance >= _LIKELY):
        return False
    if not is_whole and mark.width < 1.8 * mark.height:
        return False
    letters = _LETTERS_IN_A_PART
    if is_whole:
        # At the picture's edge, one letter may be all that is left of a line.
        is_cut_off = min(mark.x1, picture.shape[1] - mark.x2) + length < 2 * _SHORT_PIXELS
        letters = 1 if is_cut_off else _LETTERS
    line = _cut(picture, _with_margin(mark, *picture.shape[1::-1]))
    turns = [0] if 2 * mark.width >= mark.height else [1, 3]
    return any(_letters_in(np.rot90(line, turn).copy()) >= letters for turn in turns)


def _continues(mark: Crop, line: Crop) -> bool:
    """Whether a weak mark is more of a line, as where half-transparent letters cross glare."""
    gap = max(mark.x1 - line.x2, line.x1 - mark.x2)
    is_level = line.y1 <= (mark.y1 + mark.y2) / 2 <= line.y2 and mark.height < 2 * line.height
    return is_level and gap < 5 * min(line.height, 12)


def _to_its_ends(line: Crop, picture: np.ndarray) -> Crop:
    """The line with the letters that the detector missed at its ends, by their equal strokes."""
    strokes = strokes_of(picture[line.y1 : line.y2]).mean(axis=0)
    inked = np.flatnonzero(strokes > 0.6 * np.quantile(strokes[line.x1 : line.x2], 0.75))
    left, right, step = line.x1, line.x2, min(2 * line.height, _SHORT_PIXELS)
    for _ in range(_MOST_MISSED):
        left = inked[inked >= left - step].min(initial=left)
        right = inked[inked < right + step].max(initial=right)
    return Crop(
        max(0, int(left) - _JITTER), line.y1, min(int(right) + _JITTER, len(strokes)), line.y2
    )


def _with_margin(mark: Crop, width: int, height: int) -> Crop:
    """The whole of the letters, and room for one more at each end."""
    thickness = min(mark.width, mark.height)
    along, across = min(thickness, 12) + thickness // 3 + 6, round(0.5 * thickness) + 3
    x, y = (along, across) if 2 * mark.width >= mark.height else (across, along)
    return Crop(
        max(0, mark.x1 - x), max(0, mark.y1 - y), min(width, mark.x2 + x), min(height, mark.y2 + y)
    )


def text_in(
    picture: np.ndarray, covered: np.ndarray | None = None, part_of: int | None = None
) -> list[Crop]:
    """The rectangles of an RGB picture that hold text. Letters need about 6 pixels of height.

    covered: marks the pixels whose text is not wanted.
    part_of: the longer side of the whole picture, if this is a part of one.
    """
    height, width = picture.shape[:2]
    marks = _marks(picture)
    lines = [
        mark
        for mark, chance in marks
        if covered is None or not _is_covered(_with_margin(mark, width, height), covered)
        if _is_text(mark, chance, picture, part_of or max(width, height), not part_of)
    ]
    joined = []
    for line in lines:
        parts = [line, *(mark for mark, _ in marks if _continues(mark, line))]
        left, right = min(part.x1 for part in parts), max(part.x2 for part in parts)
        whole = _to_its_ends(Crop(left, line.y1, right, line.y2), picture)
        joined.append(_with_margin(whole, width, height))
    return joined


def _median(pictures: list[np.ndarray]) -> np.ndarray:
    """Each pixel's median, by a bubble sort of whole pictures, which stays in bytes."""
    for stop in range(len(pictures) - 1, len(pictures) // 2 - 1, -1):
        for place in range(stop):
            pair = pictures[place], pictures[place + 1]
            pictures[place], pictures[place + 1] = cv2.min(*pair), cv2.max(*pair)
    return pictures[len(pictures) // 2]


def standing_text(pictures: list[np.ndarray]) -> list[Crop]:
    """The text in several pictures' median, where tissue and glints blur and faint letters stay."""
    median, lines = _median(list(pictures)), []
    for line in text_in(median):
        # Text that only a few of them hold leaves a ghost in the median, with its ends missing.
        ghost = strokes_of(_cut(median, line))
        held = [_likeness(strokes_of(_cut(picture, line)), ghost) for picture in pictures]
        if np.quantile(held, 0.3) > _SAME_PATTERN / 2:
            lines.append(line)
    return lines


def _likeness(strokes: np.ndarray, other: np.ndarray) -> float:
    return cv2.matchTemplate(strokes, other, cv2.TM_CCOEFF_NORMED).item()


def _cut(picture: np.ndarray, rectangle: Crop) -> np.ndarray:
    return picture[rectangle.y1 : rectangle.y2, rectangle.x1 : rectangle.x2]


@dataclass(frozen=True)
class _Line:
    """A rectangle of text, and the strokes that it held when it was read."""

    rectangle: Crop
    strokes: np.ndarray

    @classmethod
    def of(cls, rectangle: Crop, picture: np.ndarray) -> "_Line":
        return cls(rectangle, strokes_of(_cut(picture, rectangle)))

    def is_in(self, picture: np.ndarray) -> bool:
        return _likeness(strokes_of(_cut(picture, self.rectangle)), self.strokes) > _SAME_PATTERN


class PassingText:
    """Follows text that comes and goes in the frames of one video.

    The detector reads a whole picture once a second, and when a caption appears. In between it
    looks only at small windows in which there is new lettering.
    """

    def __init__(self) -> None:
        self._lines: list[_Line] = []
        self._read_s = -np.inf
        self._unread = 0
        # How much lettering each cell may seem to have, as the detector has seen it and found none.
        self._cleared = np.zeros((1, 1), np.float32)

    def read_anew(self) -> None:
        """Makes the next picture one that is read whole."""
        self._read_s = -np.inf

    def rectangles(
        self, picture: np.ndarray, lettering: np.ndarray, time_s: float, covered: np.ndarray
    ) -> list[Crop]:
        """The text in a frame's picture. `covered` marks the pixels that need no watching."""
        kept = [line for line in self._lines if line.is_in(picture)]
        followed = with_rectangles(covered, [line.rectangle for line in kept])
        read = _sure_lines(lettering, _cells_of(followed))
        read += self._new_text(picture, lettering, with_rectangles(followed, read))
        known = [line.rectangle for line in self._lines]
        # A caption may have more lines than the windows reach. A clock that ticks brings none.
        is_caption = any(not any(_touch(box, old) for old in known) for box in read)
        self._unread += 1
        wait_s = _READ_EVERY_S * (1 if self._unread >= _READ_EVERY_FRAMES else _READ_EVERY_FRAMES)
        is_due = is_caption or not abs(time_s - self._read_s) < wait_s
        read += text_in(picture, followed) if is_due else []
        if read := [box for box in read if not _is_covered(box, covered)]:
            # A line that is still there stays covered, even where the detector misses it now.
            kept = [line for line in kept if not any(_holds(box, line.rectangle) for box in read)]
            read = [box for box in read if not any(_holds(line.rectangle, box) for line in kept)]
            kept += [_Line.of(box, picture) for box in read]
        if is_due:
            self._read_s, self._unread = time_s, 0
        self._lines = kept
        return [line.rectangle for line in kept]

    def _new_text(
        self, picture: np.ndarray, lettering: np.ndarray, covered: np.ndarray
    ) -> list[Crop]:
        """The lines that run through the cells where lettering has appeared, if they are text."""
        seen = np.maximum(lettering - _LEAST_ODDS, 0)
        # Letters raise the odds of the cells beside them too.
        seen[cv2.dilate(_cells_of(covered).astype(np.uint8), np.ones((3, 3), np.uint8)) > 0] = 0
        # What was cleared may move by a cell or two, and stays cleared only while it is there.
        self._cleared = np.minimum(seen, cv2.dilate(self._cleared, np.ones((5, 3), np.uint8)))
        (height, width), (across, down) = picture.shape[:2], _WINDOW
        lines = []
        for _ in range(_MOST_WINDOWS):
            _, rise, _, (column, row) = cv2.minMaxLoc(seen - self._cleared)
            if rise < _RISE:
                break
            left = max(0, min(column * CELL[0] + (CELL[0] - across) // 2, width - across))
            top = max(0, min(row * CELL[1] + (CELL[1] - down) // 2, height - down))
            # Text that is covered already would be found again, beside every passing glint.
            strip, side = picture[top : top + down].copy(), max(width, height)
            strip[covered[top : top + down]] = cv2.mean(strip)[:3]
            for rendered in _RENDERINGS[: 1 + (lettering[row, column] >= _LINE_ODDS)]:
                if found := text_in(rendered(strip[:, left : left + across]), part_of=side):
                    places = [(box, left) for box in found]
                    places += [(box, 0) for box in text_in(rendered(strip), part_of=side)]
                    lines += [Crop(b.x1 + x, b.y1 + top, b.x2 + x, b.y2 + top) for b, x in places]
                    break
            cells = np.s_[max(0, row - 2) : row + 3, left // CELL[0] : (left + across) // CELL[0]]
            self._cleared[cells] = seen[cells]
        # A window may have cut a line short.
        return [_to_its_ends(line, picture) for line in lines]


def _as_ink(picture: np.ndarray) -> np.ndarray:
    """Thin things of any colour as dark ink. The detector misses green as bright as the tissue."""
    ink = largest_channel(cv2.absdiff(picture, cv2.medianBlur(picture, 21)))
    return cv2.cvtColor(255 - ink, cv2.COLOR_GRAY2RGB)


_RENDERINGS: list[Callable[[np.ndarray], np.ndarray]] = [np.asarray, _as_ink]


def _sure_lines(lettering: np.ndarray, covered: np.ndarray) -> list[Crop]:
    """The lines of lettering that has no need of the detector, and is not yet covered."""
    if not (is_new := (lettering >= _SURE_ODDS) & ~covered).any():
        return []
    # One more cell at each end bridges the spaces, and holds a letter that was missed.
    marked = cv2.dilate((lettering > _LINE_ODDS).view(np.uint8), np.ones((1, 3), np.uint8))
    _, found, stats, _ = cv2.connectedComponentsWithStats(marked)
    labels = np.asarray(found, np.int32)
    counts = np.bincount(labels[lettering >= _SURE_ODDS], minlength=len(stats))
    cell, lines = np.array(CELL), []
    for label in np.unique(labels[is_new & (counts[labels] > 1)]):
        corner, size, margin = stats[label, :2] * cell, stats[label, 2:4] * cell, (0, cell[1] // 2)
        edges = np.clip([corner - margin, corner + size + margin], 0, labels.shape[::-1] * cell)
        lines.append(Crop(*edges.ravel().tolist()))
    return lines


def strokes_of(picture: np.ndarray) -> np.ndarray:
    """By how much thin, upright things stand out, whether bright or dark."""
    closed, opened = (
        cv2.morphologyEx(picture, operation, np.ones((1, 7), np.uint8))
        for operation in (cv2.MORPH_CLOSE, cv2.MORPH_OPEN)
    )
    return largest_channel(cv2.subtract(closed, opened))


def _touch(one: Crop, other: Crop) -> bool:
    return one.x1 < other.x2 and other.x1 < one.x2 and one.y1 < other.y2 and other.y1 < one.y2


def _holds(outer: Crop, inner: Crop) -> bool:
    beyond = outer.x1 - inner.x1, outer.y1 - inner.y1, inner.x2 - outer.x2, inner.y2 - outer.y2
    return max(beyond) <= _JITTER


def _is_covered(box: Crop, covered: np.ndarray) -> bool:
    return bool(_cut(covered, box)[_JITTER:-_JITTER, 2 * _JITTER : -2 * _JITTER].all())


def _cells_of(mask: np.ndarray) -> np.ndarray:
    return mask[CELL[1] // 2 :: CELL[1], CELL[0] // 2 :: CELL[0]]


def with_rectangles(mask: np.ndarray, rectangles: list[Crop]) -> np.ndarray:
    marked = mask.copy() if rectangles else mask
    for rectangle in rectangles:
        marked[rectangle.y1 : rectangle.y2, rectangle.x1 : rectangle.x2] = True
    return marked
