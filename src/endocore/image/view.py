"""What people are shown of a recording: each pixel as filmed, or under flat grey."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from endocore.image.cover import Cover, Recorded, field_rectangle
from endocore.image.drawing import STAMP, stamp_place
from endocore.preprocess import Letterbox
from endocore.video import Crop, Frame, Video
from endocore.video.frame import quick_resize
from endocore.video.picture import PictureInMemory

GREY = 128
OUTSIDE_THE_BODY = "filmed outside the body"
_FONT = cv2.FONT_HERSHEY_SIMPLEX


@dataclass
class Tally:
    """How much of some pictures was covered. As text, it is a sentence for their report."""

    pictures: int = 0
    hidden: int = 0
    uncovered: int = 0
    # Of each shown picture's area: the sum of the covered shares, and the largest.
    covered_sum: float = 0
    covered_most: float = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.pictures + other.pictures,
            self.hidden + other.hidden,
            self.uncovered + other.uncovered,
            self.covered_sum + other.covered_sum,
            max(self.covered_most, other.covered_most),
        )

    def __str__(self) -> str:
        if not self.pictures:
            return ""
        if self.uncovered == self.pictures:
            return "Nothing is covered: the frames are shown whole, as filmed."
        shown = self.pictures - self.hidden - self.uncovered
        sentences = ["Frames are cut to the endoscope's picture."] if shown else []
        if self.covered_most:
            mean, most = _percent(self.covered_sum / shown), _percent(self.covered_most)
            share = f"{mean} of it"
            share += "" if mean == most else f" on average, and {most} at most"
            sentences.append(f"Flat grey covers text and panels: {share}. The rest is as filmed.")
        elif shown:
            sentences.append("It is as filmed: nothing is covered.")
        if self.hidden:
            count = f"{self.hidden:,} of {self.pictures:,} frames"
            sentences.append(f"Hidden because they were {OUTSIDE_THE_BODY}: {count}.")
        return " ".join(sentences)


def _percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 else "under 0.1%"


@dataclass(frozen=True)
class View(Letterbox):
    """Cuts `crop` from frames, and covers its text and panels unless it is `uncovered`.

    `tally` counts the pictures that it has given. Give each thread a view of its own.
    """

    cover: Cover = dataclasses.field(repr=False)
    uncovered: bool = False
    tally: Tally = dataclasses.field(default_factory=Tally, compare=False)

    def hidden(self, frame: Frame) -> str:
        """Why the frame is hidden, or "" if it is shown."""
        return OUTSIDE_THE_BODY if not self.uncovered and self.cover.mask(frame) is None else ""

    def picture(self, frame: Frame) -> np.ndarray:
        """The RGB picture to show. One that is hidden or uncovered says so on its face."""
        return self.pictures([frame])[0]

    def pictures(self, frames: Sequence[Frame]) -> list[np.ndarray]:
        """As `picture`, for some frames in order. That is quicker than one by one."""
        self.tally.pictures += len(frames)
        pictures = [frame.region(self.crop, self.size, quick_resize) for frame in frames]
        if self.uncovered:
            self.tally.uncovered += len(frames)
            return list(map(_stamped, pictures))
        return list(map(self._under, self.cover.masks(frames, pictures), pictures))

    def _under(self, mask: np.ndarray | None, picture: np.ndarray) -> np.ndarray:
        if mask is None:
            self.tally.hidden += 1
            return notice(self.size, f"Hidden: {OUTSIDE_THE_BODY}")
        if share := np.count_nonzero(mask) / mask.size:
            self.tally.covered_sum += share
            self.tally.covered_most = max(self.tally.covered_most, share)
            shown = cv2.resize(
                mask.view(np.uint8), self.size, interpolation=cv2.INTER_NEAREST_EXACT
            )
            cv2.copyTo(np.full_like(picture, GREY), shown, picture)
        return picture


def notice(size: tuple[int, int], words: str) -> np.ndarray:
    """A flat grey picture of (width, height), with a line of words across its middle."""
    picture = np.full((size[1], size[0], 3), GREY, np.uint8)
    scale = 0.8 * size[0] / cv2.getTextSize(words, _FONT, 1, 1)[0][0]
    place = size[0] // 10, size[1] // 2
    return cv2.putText(picture, words, place, _FONT, scale, (255,) * 3, 1, cv2.LINE_AA)


def _stamped(picture: np.ndarray) -> np.ndarray:
    """The picture, with the word that says that it is uncovered."""
    (left, _, _, bottom), scale = stamp_place(picture.shape[1])
    picture[:bottom, left:] = 0
    place = left + 3, bottom - 4
    return cv2.putText(picture, STAMP, place, _FONT, scale, (255,) * 3, 1, cv2.LINE_AA)


def view_of(video: Video, side: int | None = None, *, uncovered: bool = False) -> View:
    """What people may be shown of a video, by default at its own scale.

    `uncovered` shows whole frames as filmed, with any names, panels and faces.
    """
    surroundings, whole = Recorded(video), Crop(0, 0, *video.size)
    field = video.crop or field_rectangle(surroundings.far) or whole
    crop = whole if uncovered else field
    side = side or max(crop.width, crop.height)
    return View(crop, side, Cover(surroundings, field, side, video.crop), uncovered)


def covered(picture: np.ndarray) -> np.ndarray:
    """What people may be shown of a lone RGB uint8 picture, at the same size."""
    still = PictureInMemory(picture)
    whole, side = Crop(0, 0, *still.size), max(still.size)
    return View(whole, side, Cover(Recorded(still), whole, side)).picture(next(still.frames()))
