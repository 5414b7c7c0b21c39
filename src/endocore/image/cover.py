"""Decides what of a recording's frames is covered, and which frames are hidden whole.

A recorder's layout holds still, so its panels and its standing text are found once, from frames
all over the recording, and are applied unchanged for as long as the frames have that layout.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from threading import Lock
from typing import Protocol

import cv2
import numpy as np

from endocore.crop import crop_of, largest_channel
from endocore.image import body
from endocore.image.layout import Layout, Thumbnail, lasting_panels, layout_of, with_panels
from endocore.image.text import CELL, PassingText, lettering_in, standing_text, with_rectangles
from endocore.video import Crop, Frame, Video
from endocore.video.frame import quick_resize, resize

FAR_FRAMES = 12
NEAR_EVERY_S = 0.25
_NEAR_EACH_SIDE = 2
_USUAL_FPS = 25
_REMEMBERED_LAYOUTS = 4
# Text is read at this many times the size at which it is shown, up to a longer side in pixels.
_READING_SCALE, _READING_SIDE = 1.5, 640
_MEDIAN_OF = 7
# Of the frame's width. Rectangles that differ by less are the same one.
_CROP_NOISE = 0.02
# Within this time, a layout is checked again only if this share changed by so many grey levels.
_SAME_LAYOUT_S, _SMALLEST_PANEL, _PLAIN_CHANGE = 0.07, 0.03, 50


class Look:
    """What a frame shows of the body and of the recorder's layout."""

    def __init__(
        self,
        frame: Frame,
        given: Crop | None,
        crop: Crop | None = None,
        picture: np.ndarray | None = None,
    ) -> None:
        """`picture` is the frame's `crop`, from a caller that has it already."""
        self.frame, self._region = frame, given or Crop(0, 0, *frame.size)
        self.index, self.time_s, size = frame.index, _time_of(frame), (body.SIDE, body.SIDE)
        self._small = (
            frame.region(crop or self._region, size) if picture is None else resize(picture, size)
        )

    @cached_property
    def score(self) -> float:
        return body.tissue_score(self._small)

    @property
    def is_sure(self) -> bool:
        return not body.SURELY_OUTSIDE < self.score < body.SURELY_INSIDE

    @cached_property
    def thumbnail(self) -> Thumbnail:
        return Thumbnail(self.frame, self._region)

    def follows(self, other: "Look") -> bool:
        """Whether this comes so soon after the other, and is so alike, that no panel has come."""
        if not 0 <= self.time_s - other.time_s < _SAME_LAYOUT_S:
            return False
        change = largest_channel(cv2.absdiff(self._small, other._small))
        return bool((change > _PLAIN_CHANGE).mean() < _SMALLEST_PANEL)


def _time_of(frame: Frame) -> float:
    return frame.index / _USUAL_FPS if np.isnan(frame.time_s) else frame.time_s


class Surroundings(Protocol):
    """The other frames of a recording that a frame is compared with."""

    @property
    def far(self) -> Sequence[Look]:
        """Frames from all over the recording."""

    def near(self, look: Look, crop: Crop) -> list[Look]:
        """A few frames a second, in order, as far on each side as `body.REACH_S`."""


class Recorded:
    """The surroundings in a video. Near frames are decoded only where a frame leaves doubt."""

    def __init__(self, video: Video) -> None:
        self._video, self._fps = video, video.fps or _USUAL_FPS
        self._step = max(1, int(min(self._fps * NEAR_EVERY_S, video.frame_count() / FAR_FRAMES)))
        self._looks: dict[int, Look] = {}

    @cached_property
    def far(self) -> list[Look]:
        return [Look(one, self._video.crop) for one in self._video.overview(FAR_FRAMES)]

    def near(self, look: Look, crop: Crop) -> list[Look]:
        reach = round(body.REACH_S * self._fps)
        grid = np.arange(0, self._video.frame_count(), self._step)
        grid = grid[(grid >= look.index - reach) & (grid <= look.index + 2 * reach)]
        wanted = [index for index in grid.tolist() if index <= look.index + reach]
        if not self._looks.keys() >= set(wanted):
            # Reading on past what is wanted spares the next frames a seek.
            looks = {index: self._looks[index] for index in grid.tolist() if index in self._looks}
            for frame in self._video.frames_at(np.setdiff1d(grid, list(looks))):
                looks[frame.index] = Look(frame, self._video.crop, crop)
            self._looks = looks
        return [self._looks[index] for index in wanted if index != look.index]


def enclosing(rectangles: Iterable[Crop | None]) -> Crop | None:
    edges = np.array([astuple(rectangle) for rectangle in rectangles if rectangle])
    return Crop(*edges.min(0)[:2].tolist(), *edges.max(0)[2:].tolist()) if len(edges) else None


def settled(old: Crop | None, new: Crop | None, frame_width: int) -> Crop | None:
    """`new`, unless it is missing or hardly differs from `old`."""
    if not (old and new):
        return new or old
    moved = np.abs(np.subtract(astuple(new), astuple(old))).max()
    return old if moved <= _CROP_NOISE * frame_width else new


def _inside(far: Sequence[Look]) -> list[Look]:
    """The frames from inside the body, since a room's cupboards and screens pass for panels.

    If there seem to be none, all count: a small picture on a page of software looks like a screen.
    """
    return [look for look in far if look.score > body.LIKELY_OUTSIDE] or list(far)


def field_rectangle(far: Sequence[Look]) -> Crop | None:
    """The rectangle that holds the endoscope's field in all of these frames' layouts."""
    looks = _inside(far)
    frames, thumbnails = [look.frame for look in looks], [look.thumbnail for look in looks]
    layouts: list[Layout] = []
    for place, own in enumerate(thumbnails):
        panels = lasting_panels(own, thumbnails[:place][-1:], thumbnails[place + 1 :][:1])
        if not any(layout.holds(own, panels) for layout in layouts):
            alike = np.flatnonzero(with_panels(panels, thumbnails))
            layouts.append(layout_of(own, panels, [thumbnails[other] for other in alike]))
    fields = np.any([layout.field for layout in layouts], axis=0)
    if not fields.any():
        return None
    x, y, width, height = cv2.boundingRect(fields.view(np.uint8))
    edges = np.reshape([x, y, x + width, y + height], (2, 2)) / fields.shape[::-1] * frames[0].size
    seen, dim = Crop(*edges.round().astype(int).ravel().tolist()), crop_of(frames[::3])
    # The networks' crop reaches into dimmer tissue, but may take a panel for more of it.
    if not any(layout.panels.any() or layout.still.any() for layout in layouts):
        seen = enclosing([seen, dim]) or seen
    return settled(dim, seen, frames[0].size[0])


@dataclass(frozen=True, eq=False)
class _Stretch:
    """A layout, with the mask of its panels and its standing text at the size of reading."""

    layout: Layout
    mask: np.ndarray


class Cover:
    """The cover of one recording's `crop`, for pictures of `side` pixels.

    given: the rectangle in which the user says that the endoscope's picture lies.
    """

    def __init__(
        self, surroundings: Surroundings, crop: Crop, side: int, given: Crop | None = None
    ) -> None:
        self.crop, self._surroundings, self._given = crop, surroundings, given
        scale = min(_READING_SCALE * side, _READING_SIDE) / max(crop.width, crop.height)
        across, down = np.round(np.multiply((crop.width, crop.height), scale) / CELL).clip(1) * CELL
        self._size = int(across), int(down)
        self._stretches: deque[_Stretch] = deque(maxlen=_REMEMBERED_LAYOUTS)
        self._standing_text: dict[tuple[int, ...], list[Crop]] = {}
        self._passing_text, self._lock = PassingText(), Lock()
        self._checked: Look | None = None
        self._last_sure: list[Look] = []
        self._latest: dict[Frame, np.ndarray | None] = {}

    def mask(self, frame: Frame) -> np.ndarray | None:
        """As `masks`, for one frame."""
        return self.masks([frame])[0]

    def masks(
        self, frames: Sequence[Frame], shown: Sequence[np.ndarray] | None = None
    ) -> list[np.ndarray | None]:
        """Marks the text and panels in each frame's `crop`, at the size of reading.

        A frame from a stretch that was filmed outside the body gets None.
        shown: each `crop` at the size at which it is shown, which may spare scaling it again.
        """
        with self._lock:
            if not self._latest.keys() >= set(frames):
                if shown and shown[0].shape[1] >= self._size[0]:
                    pictures = [quick_resize(picture, self._size) for picture in shown]
                else:
                    pictures = [one.region(self.crop, self._size, quick_resize) for one in frames]
                self._latest = dict.fromkeys(frames) | self._masks_inside(frames, pictures)
            return [self._latest[frame] for frame in frames]

    def _masks_inside(
        self, frames: Sequence[Frame], pictures: Sequence[np.ndarray]
    ) -> dict[Frame, np.ndarray]:
        """Each step takes all the frames before the next begins, which suits small networks."""
        picture_of = dict(zip(frames, pictures, strict=True))
        looks = [Look(frame, self._given, self.crop, picture_of[frame]) for frame in frames]
        at_hand = [*self._last_sure, *looks]
        inside = [look for look in looks if not self._is_outside(look, at_hand)]
        self._last_sure = [look for look in at_hand if look.is_sure][-1:]
        odds = [lettering_in(picture_of[look.frame]) for look in inside]
        masks = {}
        for look, lettering, stretch in zip(inside, odds, self._stretches_of(inside), strict=True):
            picture, mask = picture_of[look.frame], stretch.mask
            text = self._passing_text.rectangles(picture, lettering, look.time_s, mask)
            masks[look.frame] = with_rectangles(mask, text)
        return masks

    def _is_outside(self, own: Look, at_hand: list[Look]) -> bool:
        if own.is_sure:
            return own.score <= body.SURELY_OUTSIDE
        gaps = [one.time_s - own.time_s for one in at_hand if one.is_sure]
        sides = {np.sign(gap) for gap in gaps if abs(gap) < NEAR_EVERY_S}
        near = [] if sides >= {-1, 1} else self._surroundings.near(own, self.crop)
        looks = sorted([*at_hand, *near], key=lambda one: one.time_s)
        marked = body.outside([one.time_s for one in looks], [one.score for one in looks])
        return bool(marked[looks.index(own)])

    def _stretches_of(self, looks: list[Look]) -> Iterator[_Stretch]:
        """A layout that holds at both ends of a moment held all through it."""
        while looks:
            since_s = self._checked.time_s if self._checked else np.inf
            is_near = [0 <= look.time_s - since_s <= NEAR_EVERY_S for look in looks]
            moment = looks[: [*is_near, False].index(False)]
            if len(moment) > 1 and self._is_as_before(moment[-1]):
                self._checked = moment[-1]
                yield from [self._stretches[0]] * len(moment)
            else:
                yield from map(self._stretch_of, moment or looks[:1])
            looks = looks[len(moment) or 1 :]

    def _is_as_before(self, look: Look) -> bool:
        own = look.thumbnail
        return bool(self._stretches) and self._stretches[0].layout.holds(own, own.panels)

    def _known(self, own: Thumbnail, panels: np.ndarray) -> _Stretch | None:
        return next((one for one in self._stretches if one.layout.holds(own, panels)), None)

    def _stretch_of(self, look: Look) -> _Stretch:
        if self._checked and look.follows(self._checked):
            return self._stretches[0]
        self._checked, own = look, look.thumbnail
        if self._is_as_before(look):
            return self._stretches[0]
        far = _inside(self._surroundings.far)
        panels, frame = own.panels, look.frame
        # Near frames cost a seek, so a frame that agrees with all the far ones does without.
        if not all(with_panels(panels, [other.thumbnail for other in far])):
            near = self._surroundings.near(look, self.crop)
            near = [other for other in near if other.score > body.LIKELY_OUTSIDE]
            before = [other.thumbnail for other in near if other.index < look.index]
            after = [other.thumbnail for other in near if other.index > look.index]
            panels = lasting_panels(own, before[-_NEAR_EACH_SIDE:], after[:_NEAR_EACH_SIDE])
        if stretch := self._known(own, panels):
            self._stretches.remove(stretch)
        else:
            is_alike = with_panels(panels, [other.thumbnail for other in far])
            alike = [other for other, kept in zip(far, is_alike, strict=True) if kept]
            layout = layout_of(own, panels, [other.thumbnail for other in alike])
            self._passing_text.read_anew()
            text = self._standing_text_of([other.frame for other in alike])
            stretch = _Stretch(layout, with_rectangles(self._at_reading_size(layout, frame), text))
        self._stretches.appendleft(stretch)
        return stretch

    def _at_reading_size(self, layout: Layout, frame: Frame) -> np.ndarray:
        region, crop = self._given or Crop(0, 0, *frame.size), self.crop
        rows, columns = layout.cover.shape
        across = np.linspace(crop.x1, crop.x2, 2 * self._size[0] + 1)[1::2] - region.x1
        down = np.linspace(crop.y1, crop.y2, 2 * self._size[1] + 1)[1::2] - region.y1
        cells = down * rows / region.height, across * columns / region.width
        return layout.cover[np.ix_(*(places.astype(int) for places in cells))]

    def _standing_text_of(self, frames: Sequence[Frame]) -> list[Crop]:
        chosen = frames[:: -(-len(frames) // _MEDIAN_OF) or 1]
        key = tuple(frame.index for frame in chosen)
        if len(chosen) >= 3 and key not in self._standing_text:
            pictures = [frame.region(self.crop, self._size) for frame in chosen]
            self._standing_text = {key: standing_text(pictures)}
        return self._standing_text.get(key, [])
