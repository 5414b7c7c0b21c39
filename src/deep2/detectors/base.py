"""What every command asks of a detector."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, overload

import numpy as np

from deep2.detections import Detections
from deep2.operating_point import OperatingPoint
from deep2.predictions.classes import are_twins, polyp_classes
from endocore.code_key import code_key
from endocore.io.files import key_of
from endocore.parallel.lanes import in_order
from endocore.runtime import Runner
from endocore.video import Crop, CropLike, Frame, Video
from endocore.video.picture import Picture, PictureInMemory

# From a frame, and where the endoscope's picture lies in it, to boxes in the frame's pixels.
ScoreFrame = Callable[[Frame, Crop], Detections]


class Detector(ABC):
    """A new kind of detector sets `name` and `runner`, and defines `scorer`."""

    name: str
    # What a report calls it, if that is known without a path.
    title = ""
    runner: Runner
    # A hash of all that decides its boxes. Without one, none of its results is ever reused.
    key: str | None = None
    classes: tuple[str, ...] = ("polyp",)
    point: OperatingPoint | None = None
    # What `deep2.data.leaks` knows its training videos by.
    trained_on: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()
    synthetic = False
    foreign = True
    # It may carry something from frame to frame, so it must see all of them, in order.
    remembers = False

    @abstractmethod
    def scorer(self, source: object) -> ScoreFrame:
        """A scorer for one video, which remembers nothing of any other. Errors name `source`."""

    def check_boxes(self) -> None:  # noqa: B027
        """Refuses the boxes given since the last check, if only together they show a fault."""

    def notes_on(self, path: Path) -> list[str]:
        """What a reader must know about its boxes for one video."""
        return []

    def crop_in(self, video: Video) -> Crop:
        """The part of each frame that the detector looks at."""
        return Crop(0, 0, *video.size)

    def steps(self, video: Video) -> dict[str, Callable[[Any], Any]]:
        """The way from a frame to its boxes, in the parts that `bench` times."""
        score, crop = self.scorer(video.path), self.crop_in(video)
        return {"detector": lambda frame: score(frame, crop)}

    @property
    def lanes(self) -> int:
        """How many of one video's frames it can score at once."""
        return 1 if self.remembers else self.runner.lanes

    def _scored(
        self, score: Callable[[Frame], tuple[Frame, Detections]], frames: Iterator[Frame]
    ) -> Iterator[tuple[Frame, Detections]]:
        return in_order(score, frames, self.lanes)

    def follow(self, video: Video, frames: Iterator[Frame]) -> Iterator[tuple[Frame, Detections]]:
        """The boxes in frames of `video` that the caller decodes. Memory starts at the first."""
        score, crop = self.scorer(video.path), self.crop_in(video)
        return self._scored(lambda frame: (frame, score(frame, crop)), frames)

    def stream(
        self, video: Video, frames: Sequence[int] | None = None
    ) -> Iterator[tuple[Frame, Detections]]:
        """Each frame, or each of the ascending `frames`, with its boxes in full-frame pixels."""
        wanted = None if frames is None else set(frames)
        seen = video.frames() if frames is None or self.remembers else video.frames_at(frames)
        for frame, found in self.follow(video, seen):
            if wanted is None or frame.index in wanted:
                yield frame, found

    @overload
    def __call__(self, picture: Picture, *, crop: CropLike | None = None) -> Detections: ...

    @overload
    def __call__(
        self, picture: list[Any] | tuple[Any, ...], *, crop: CropLike | None = None
    ) -> list[Detections]: ...

    def __call__(
        self, picture: Picture | list[Any] | tuple[Any, ...], *, crop: CropLike | None = None
    ) -> Detections | list[Detections]:
        """The boxes in an RGB uint8 array, a PIL image or a picture file, down to a low score.

        A list gives a list. Each picture counts as a still; `stream` is for video.
        """
        if isinstance(picture, list | tuple):
            return [self(one, crop=crop) for one in picture]
        ((_, found),) = self.stream(PictureInMemory(picture).with_crop(crop))
        self.check_boxes()
        return found

    def is_polyp(self, labels: Sequence[str] | None = None) -> np.ndarray:
        """For each class, whether it counts as a polyp. `labels` are the user's choice."""
        polyps = polyp_classes(self.name, self.classes, labels or (), foreign=self.foreign)
        return np.isin(self.classes, polyps)

    def polyps_in(self, found: Detections, is_polyp: np.ndarray) -> Detections:
        """The boxes of one frame that count as polyps, as `Predictions.of_polyps` keeps them."""
        polyps = found[is_polyp[found.labels]]
        if not (self.foreign and polyps.labels.size and np.ptp(polyps.labels)):
            return polyps
        return polyps[~are_twins(np.zeros(len(polyps)), polyps.boxes, polyps.labels)]

    @property
    def provenance(self) -> dict[str, Any]:
        return {
            "model": self.name,
            "runtime": self.runner.runtime,
            "precision": self.runner.precision,
            "synthetic": self.synthetic,
            "foreign": self.foreign,
            "release": version("deep2-ucmayo"),
        }

    def result_key(self, video: Video, *settings: object) -> str:
        made_by = self.key, self.runner.runtime, self.runner.precision, code_key("deep2")
        return key_of(made_by, video.fingerprint(), str(video.crop), settings)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name}; {', '.join(self.classes)}; {self.point})"
