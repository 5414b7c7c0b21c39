"""Boxes from segmentation masks: the regions of one file, and then a whole set of them."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from deep2.data.mask_pixels import (
    BLACK,
    FEW,
    NOISE,
    WHITE,
    Colour,
    TrueMask,
    apart,
    colour_name,
    colour_of,
    distances,
    flat_places,
    halved,
    numbers_objects,
    paints_of,
    read_mask,
)
from deep2.data.reading.draft import Collector
from deep2.data.reading.shapes import Corners, from_corner
from deep2.data.reading.unread import noted
from deep2.detections import SPECK_PIXELS
from endocore.crop import largest_channel
from endocore.errors import InputError, some_of
from endocore.io.tables import clean_text
from endocore.patients import folded
from endocore.progress import progress

IGNORED: Colour = (255,)

_VOC_VOID: Colour = (224, 224, 192)

Region = tuple[Corners, Colour]


_RULE = f"Each connected region of a mask becomes a box, except specks under {SPECK_PIXELS} pixels."
_COLOUR_NAME = re.compile(r"value (\d{1,3})|colou?r ([0-9a-f]{6})", re.IGNORECASE)
_ENDING = re.compile(r"([_ -](mask|gt|seg|segmentation|label))?[\W_]*$", re.IGNORECASE)


@dataclass(frozen=True)
class MaskRegions:
    """What one mask file holds. `paints` come commonest first.

    `corner` is the colour that all four corners share.
    """

    size: tuple[int, int]
    paints: list[Colour]
    corner: Colour | None
    numbered: bool
    background: Colour
    regions: list[Region]
    middle_ignored: bool

    def same(self, one: Colour, other: Colour) -> bool:
        return apart(one, other) <= (0 if self.numbered else NOISE)


def _connected(
    marked: np.ndarray, pixels: np.ndarray, rivals: np.ndarray | None = None
) -> Iterator[Region]:
    """A region beside `rivals` that is nowhere flat is only their soft edge."""
    left, top, width, height = cv2.boundingRect(marked.view(np.uint8))
    if not width:
        return
    part = marked[top : top + height, left : left + width].view(np.uint8)
    _, numbers, stats, _ = cv2.connectedComponentsWithStats(part, connectivity=8)
    for number in np.flatnonzero(stats[1:, cv2.CC_STAT_AREA] >= SPECK_PIXELS) + 1:
        x, y, across, down, area = stats[number].tolist()
        inside = numbers[y : y + down, x : x + across] == number
        place = np.s_[top + y : top + y + down, left + x : left + x + across]
        touches = rivals is not None and rivals[place][inside].any()
        if touches and flat_places(pixels)[place][inside].mean() < 0.1:
            continue
        some = np.divmod(np.flatnonzero(inside)[:: area // 200 + 1], across)
        colours = np.sort(pixels[place][some], axis=0)
        yield from_corner(left + x, top + y, across, down), colour_of(colours[len(colours) // 2])


def _overlooked(pixels: np.ndarray, level: np.ndarray, strength: int) -> list[Colour]:
    """The colour of a dim object, clear of the bright ones, that is too small to be flat."""
    level = halved(level)
    marked, bright = level > 2 * NOISE, level > 0.75 * strength
    dim = cv2.erode((marked & ~bright).view(np.uint8), np.ones((3, 3), np.uint8)) > 0
    if dim.any():
        numbers = cv2.connectedComponents(marked.view(np.uint8))[1]
        dim &= ~np.isin(numbers, np.unique(numbers[bright]))
    return [colour_of(np.median(halved(pixels)[dim], axis=0))] if dim.any() else []


def _painted(pixels: np.ndarray, paints: list[Colour], background: Colour) -> Iterator[Region]:
    level = distances(pixels, background)
    objects = [paint for paint in paints if apart(paint, background) > NOISE]
    if len(objects) == 1:
        objects += _overlooked(pixels, level, apart(objects[0], background))
    if len(objects) < 2:
        # A small or blurred object is flat nowhere.
        strength = apart(objects[0], background) if objects else int(level.max())
        if objects or strength > 2 * NOISE:
            yield from _connected(level > strength // 2, pixels)
        return
    nearest = np.argmin([distances(pixels, paint) for paint in objects], axis=0)
    parts = [(nearest == n) & (level > apart(p, background) // 2) for n, p in enumerate(objects)]
    for part in parts:
        others = (np.any(parts, axis=0) & ~part).view(np.uint8)
        yield from _connected(part, pixels, cv2.dilate(others, np.ones((3, 3), np.uint8)) > 0)


def _corner(pixels: np.ndarray, paints: list[Colour]) -> Colour | None:
    corners = [colour_of(pixels[y, x]) for y in (0, -1) for x in (0, -1)]
    nearest = {min(paints, key=lambda paint: apart(paint, corner)) for corner in corners}
    return nearest.pop() if len(nearest) == 1 else None


def find_regions(
    file: Path, background: Colour | None = None, ignoring: bool = False
) -> MaskRegions:
    """Read the regions of one mask file.

    Without a `background`, the corners give it. `ignoring` says that 255 marks no object.
    """
    pixels, lossy = read_mask(file)
    level = largest_channel(pixels)
    if numbered := not lossy and numbers_objects(level):
        pixels = level
        counts = np.bincount(level.ravel())
        paints: list[Colour] = [(int(v),) for v in np.argsort(-counts)[: np.count_nonzero(counts)]]
    else:
        paints = paints_of(file, pixels)
    corner = _corner(pixels, paints)
    background = background or corner or BLACK
    if not numbered and apart(background, BLACK) <= NOISE // 4:
        background = BLACK
    void = IGNORED if ignoring else _VOC_VOID
    middle_ignored = False
    if (ignoring or pixels.ndim == 3) and not lossy:
        ignored, (down, across) = distances(pixels, void) == 0, np.array(level.shape) // 4
        middle_ignored = bool(ignored[down : 3 * down, across : 3 * across].any())
        pixels = pixels.copy()
        pixels[ignored] = background if pixels.ndim == 3 else max(background)
        paints = [paint for paint in paints if paint != void] or [background]
        corner = None if corner == void else corner
    if numbered:
        objects = [paint for paint in paints if paint != background]
        regions = [found for (value,) in objects for found in _connected(pixels == value, pixels)]
    else:
        regions = list(_painted(pixels, paints, background))
    if len(paints) > 2:
        regions.sort(key=lambda region: region[0][1])
    size = level.shape[1], level.shape[0]
    return MaskRegions(size, paints, corner, numbered, background, regions, middle_ignored)


def _distinct(colours: Iterable[Colour]) -> list[Colour]:
    """The distinct colours, commonest first, without what is only noise on a commoner one."""
    kept: list[Colour] = []
    for colour, _ in Counter(colours).most_common():
        if max(colour) <= NOISE or all(apart(colour, other) > NOISE for other in kept):
            kept.append(colour)
    return kept


def _named_colours(labels: Sequence[str]) -> dict[Colour, str]:
    matches = filter(None, map(_COLOUR_NAME.fullmatch, labels))
    return {(int(m[1]),) if m[1] else tuple(bytes.fromhex(m[2])): m[0] for m in matches}


def _ignores_255(masks: Iterable[MaskRegions]) -> bool:
    masks = list(masks)
    numbers = (value for mask in masks if mask.numbered for (value,) in mask.paints)
    return any(0 < value <= FEW for value in numbers) and any(
        IGNORED in mask.paints and (mask.numbered or mask.corner == IGNORED) for mask in masks
    )


def _background(masks: Collection[MaskRegions], ruled_out: Iterable[Colour]) -> Colour:
    """The colour that most often fills all four corners. In a tie, that of most masks if they are
    blank, or else the darkest."""
    telling = [mask for mask in masks if len(mask.paints) > 1 or mask.regions]
    paints = _distinct(
        paint
        for mask in telling
        for paint in mask.paints
        if not any(mask.same(paint, other) for other in ruled_out)
    )

    def rank(paint: Colour) -> tuple[int, bool, int]:
        votes = sum(mask.same(mask.corner, paint) for mask in telling if mask.corner)
        blanks = sum(len(m.paints) == 1 and m.same(m.paints[0], paint) for m in masks)
        return -votes, blanks <= len(masks) / 2, sum((paint * 3)[:3])

    return min(paints, key=rank, default=BLACK)


def _true_mask(file: Path, mask: MaskRegions, colours: list[Colour]) -> TrueMask:
    """How to read the file's pixels, given the colours of its regions that are polyps."""
    polyps = sorted(set(colours)) if mask.numbered else _distinct(colours)
    if not (mask.regions or mask.numbered) and mask.corner == mask.background == BLACK:
        polyps = [WHITE]  # specks make no box, but are part of the mask
    own = [*polyps, mask.background]
    others = [paint for paint in mask.paints if not any(mask.same(paint, one) for one in own)]
    return TrueMask(file.absolute(), tuple(polyps), mask.background, tuple(others), mask.numbered)


class MaskSet:
    """Takes pictures with their masks, and hands them to the collector in `finish`."""

    def __init__(self, found: Collector) -> None:
        self._found = found
        self._videos: list[tuple[str, Path | list[Path], list[Path | None], dict[str, Any]]] = []

    def paired(self, pictures: Sequence[Path], masks: Sequence[Path]) -> list[Path | None]:
        """Each picture's mask: of its name, or that with an ending such as `_mask`."""
        exact = {mask.stem: mask for mask in masks}
        stems = {picture.stem for picture in pictures}
        loose: dict[str, Path] = {}
        for mask in (mask for mask in masks if mask.stem not in stems):
            if (twin := loose.setdefault(_ENDING.sub("", mask.stem), mask)) != mask:
                raise InputError(f"{mask} and {twin} are masks of one picture. Keep one.")
        pairs = [exact.get(p.stem) or loose.get(_ENDING.sub("", p.stem)) for p in pictures]
        if bare := [p.name for p, mask in zip(pictures, pairs, strict=True) if not mask]:
            self._found.notes.append(f"Pictures without a mask are ignored: {some_of(bare)}.")
        if spare := sorted(mask.name for mask in set(masks) - set(pairs)):
            self._found.notes.append(f"Masks without a picture are not read: {some_of(spare)}.")
        return pairs

    def still(self, name: str, picture: Path, mask: Path | None, **columns: Any) -> None:
        self._videos.append((name, picture, [mask], columns))

    def clip(self, name: str, frames: list[Path], masks: list[Path | None], **columns: Any) -> None:
        """Add a clip that shows at most one polyp, with a mask or none for each frame."""
        self._videos.append((name, frames, masks, {"frames": len(masks), **columns}))

    def _read(self, chosen: Iterable[Colour]) -> dict[Path, MaskRegions]:
        files = [file for _, _, files, _ in self._videos for file in files if file]
        masks = {file: find_regions(noted(file)) for file in progress(files, "Reading masks")}
        ignoring = IGNORED not in chosen and _ignores_255(masks.values())
        background = _background(masks.values(), [*chosen, *[IGNORED] * ignoring])
        if ignoring:
            self._found.notes.append(
                "Masks number their objects, so 255 is read as `ignore`. If it marks "
                'polyps, give --label "value 255".'
            )
        if apart(background, BLACK) > NOISE:
            marked = [mask for mask in masks.values() if len(mask.paints) > 1]
            if not chosen and sum(m.same(m.paints[0], BLACK) for m in marked) > len(marked) / 2:
                raise InputError(self._border_doubt(marked, background))
            how = "inverted" if len(background) == 1 else "in colour"
            self._found.notes.append(
                f"Masks are read {how}, with {colour_name(background)} as the background. If that "
                f'marks polyps, give --label "{colour_name(background)}".'
            )
        for file, mask in masks.items():
            if not mask.same(mask.background, background) or (ignoring and IGNORED in mask.paints):
                masks[file] = find_regions(file, background, ignoring)
        return self._with_blanks_settled(masks, chosen)

    def _border_doubt(self, masks: list[MaskRegions], corner: Colour) -> str:
        names = map(colour_name, _distinct(paint for mask in masks for paint in mask.paints))
        return (
            f"{self._found.source}: masks are mostly black but have {colour_name(corner)} in their "
            "corners, which could be the background or a border to ignore. Name the polyps' "
            f'colour, as in --label "value 0". They have {some_of(names)}.'
        )

    def _with_blanks_settled(
        self, masks: dict[Path, MaskRegions], chosen: Iterable[Colour]
    ) -> dict[Path, MaskRegions]:
        """The masks, with those of one colour settled as empty or as close-ups.

        One is a close-up only if its colour marks objects in the others.
        """
        painted = (mask for mask in masks.values() if len(mask.paints) > 1)
        objects = {*chosen, *(colour for mask in painted for _, colour in mask.regions)} - {BLACK}
        framed = []
        for file, mask in masks.items():
            if mask.corner and not mask.same(mask.corner, mask.background):
                if len(mask.paints) > 1 or any(mask.same(mask.corner, c) for c in objects):
                    framed.append(file.name)
                else:
                    masks[file] = replace(mask, regions=[])
        if framed:
            self._found.notes.append(
                "These masks mark their corners as polyp, and are read as close-ups. Check that "
                f"they are not inverted: {some_of(framed)}."
            )
        return masks

    def finish(
        self, labels: Sequence[str] = (), class_of: Callable[[Colour], str] | None = None
    ) -> None:
        """Read the masks, and hand their boxes to the collector.

        All objects are polyps, unless `labels` name colours or `class_of` gives classes.
        """
        found, chosen = self._found, _named_colours(labels)
        found.notes.append(_RULE)
        masks = self._read(chosen)
        colours = _distinct(colour for mask in masks.values() for _, colour in mask.regions)
        if len(colours) > 1 and not (chosen or class_of):
            found.notes.append(
                f"Masks mark objects with {some_of(map(colour_name, colours))}, and all count as "
                f'polyps. To choose, give for example --label "{colour_name(colours[0])}".'
            )

        def label(mask: MaskRegions, colour: Colour) -> str:
            if not chosen:
                return class_of(colour) if class_of else "polyp"
            names = (name for wanted, name in chosen.items() if mask.same(colour, wanted))
            return next(names, colour_name(colour))

        # Labels that no region has are a detector's, and choose nothing here.
        drawn = {label(mask, colour) for mask in masks.values() for _, colour in mask.regions}
        wanted = {name for name in drawn if folded(name) in map(folded, labels)} or drawn

        def truth(file: Path) -> TrueMask:
            mask = masks[file]
            return _true_mask(file, mask, [c for _, c in mask.regions if label(mask, c) in wanted])

        for name, pictures, files, columns in self._videos:
            found.masks |= {
                (clean_text(name), n): truth(file) for n, file in enumerate(files) if file
            }
            given = {frame: masks[file] for frame, file in enumerate(files) if file}
            found.annotated(name, given, len(files))
            for frame, mask in given.items():
                columns["width"], columns["height"] = mask.size
                polyp_id = 1 if isinstance(pictures, list) else ""
                for corners, colour in mask.regions:
                    found.box(name, frame, corners, polyp_id, label(mask, colour))
                if mask.middle_ignored and not mask.regions:
                    found.doubtful(name, frame)
            found.video(name, pictures, **columns)
