"""A scorer's networks run on pictures, or over a recording to give its frame table."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, overload

import numpy as np
import pandas as pd

from endocore.crop import find_crop
from endocore.errors import InputError, some_of
from endocore.io.files import key_of
from endocore.parallel.lanes import in_order
from endocore.runtime import Runner
from endocore.video import Crop, Frame
from endocore.video.picture import Picture, PictureInMemory
from ucmayo.data.frame_table import GRADE_CHANCES, LEVEL, completed
from ucmayo.data.recordings import Part
from ucmayo.models.classifier import FrameClassifier, load_classifier
from ucmayo.models.function import FunctionGrader, Model
from ucmayo.models.scorer import VIDEO, StoredScorer, find_scorer
from ucmayo.models.video_grader import VideoGrader, load_video_grader
from ucmayo.scoring.sampler import Row, Sampler

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Graded:
    """One picture. It is not `informative` if the filter rejects it, or it is outside the body."""

    informative: bool
    mayo: int | None  # the likeliest grade, if informative
    probabilities: tuple[float, ...]  # of Mayo 0 to 3; empty if no Mayo grade was given
    p_informative: float
    other_light: bool  # its colours are unlike white light; only a video can show that it is not
    levels: dict[str, float] = field(default_factory=dict, hash=False)  # of a video grader's items


def _cropped(frame: Frame, crop: Crop) -> np.ndarray:
    return np.ascontiguousarray(frame.region(crop, (crop.width, crop.height)))


def function_grades(function: FunctionGrader, part: Part, indices: Iterable[int]) -> Iterator[Row]:
    """Yields the function's grades of a file's frames, whose `indices` ascend."""
    for frame in part.video.frames_at(list(indices)):
        place = f"{part.video.path}, frame {frame.index}"
        yield function.columns(_cropped(frame, part.crop), place)


def _add_grades(
    rows: pd.DataFrame, function: FunctionGrader, parts: Sequence[Part], grade_all: bool
) -> None:
    """Fills in the function's grades, in order of time and on this thread.

    The frames are decoded again, since only the whole procedure shows which are informative.
    """
    chosen = rows[~rows["outside"] if grade_all else rows["informative"]]
    for number, part in enumerate(parts):
        indices = chosen["frame"][chosen["part"] == number]
        rows.update(pd.DataFrame(function_grades(function, part, indices), indices.index))


@dataclass(frozen=True)
class Scorer:
    """A loaded model. Call it with an RGB array, a PIL image or a path. A list gives a list."""

    stored: StoredScorer = field(repr=False)
    informative: FrameClassifier = field(repr=False)
    grades: FrameClassifier | VideoGrader | None = field(repr=False)
    any_light: bool = False
    function: FunctionGrader | None = field(default=None, repr=False)  # in the place of `grades`

    @property
    def networks(self) -> list[FrameClassifier | VideoGrader]:
        return [self.informative, self.grades] if self.grades else [self.informative]

    @property
    def runner(self) -> Runner:
        return self.networks[-1].runner

    @property
    def _sampler(self) -> Sampler:
        card, describe = self.networks[-1].card, self.grades.columns if self.grades else None
        return Sampler(self.informative, card, describe, self.any_light, self.runner.lanes)

    @overload
    def __call__(self, picture: Picture) -> Graded: ...
    @overload
    def __call__(self, picture: list[Any] | tuple[Any, ...]) -> list[Graded]: ...
    def __call__(self, picture: Picture | list[Any] | tuple[Any, ...]) -> Graded | list[Graded]:
        if isinstance(picture, list | tuple):
            if self.function:  # which may not be safe on threads
                return [self(one) for one in picture]
            return list(in_order(self, picture, self.runner.lanes))
        still = PictureInMemory(picture)
        frame, crop = next(still.frames()), find_crop(still)
        row = self._sampler.still(frame, crop)
        if self.function and row["informative"]:
            row |= self.function.columns(_cropped(frame, crop), "The picture")
        has_mayo = not pd.isna(row["mayo"])
        return Graded(
            row["informative"],
            int(row["mayo"]) if has_mayo and row["informative"] else None,
            tuple(float(row[name]) for name in GRADE_CHANCES if has_mayo),
            row["p_informative"],
            row["doubtful_light"],
            {name.removeprefix(LEVEL): float(row[name]) for name in row if name.startswith(LEVEL)},
        )

    @property
    def key(self) -> str:
        """A key that changes whenever a frame's result could, the code aside."""
        return key_of(
            [(n.card.model_dump(), n.runner.runtime, n.runner.precision) for n in self.networks],
            self.any_light,
            self.function and self.function.key,
        )

    def sample(self, part: Part, fps: float, grade_all: bool) -> Iterator[tuple[Frame, Row]]:
        """Yields a file's sampled frames, each with what the networks make of it."""
        return self._sampler.rows(part, fps, grade_all)

    def grade(
        self,
        video_id: str,
        parts: Sequence[Part],
        fps: float,
        grade_all: bool = False,
        sampled: Sequence[list[Row]] | None = None,
    ) -> pd.DataFrame:
        """The frame table of a procedure. `sampled` is as `Sampler.table` takes them."""
        stored, rows = self.stored, self._sampler.table(parts, fps, grade_all, sampled)
        if self.function:
            _add_grades(rows, self.function, parts, grade_all)
        return completed(rows, video_id, stored.video.scale if stored.video else None).assign(
            excluded=False,
            ungraded=not stored.gives_mayo,
            model_id=stored.card.model_id,
            runtime=self.runner.runtime,
            precision=self.runner.precision,
            synthetic=stored.card.synthetic,
        )


def load_scorer(
    model: Model | None = None,
    *,
    runtime: str = "auto",
    precision: str = "auto",
    any_light: bool = False,
) -> Scorer:
    """A model, ready to grade pictures.

    model: a model folder, `FILE.py:NAME`, or any callable from an RGB picture to the probabilities
        of Mayo 0 to 3.
    any_light: turns the check of the light off.
    """
    if isinstance(model, Scorer):
        raise InputError("This model is loaded already. Give its folder or its function instead.")
    stored = find_scorer(model)
    function = FunctionGrader.load(model) if stored.has_function else None
    for item, counts in stored.examples.items():
        if unseen := [grade for grade, count in enumerate(counts) if not count]:
            name, grades = item.capitalize(), some_of(unseen)
            logger.warning(
                "%s: was not trained on %s %s, so it cannot give that score.",
                stored.folder,
                name,
                grades,
            )
    loaded = {
        name: load_classifier(stored.folder / name, card, runtime, precision)
        for name, card in stored.classifiers.items()
    }
    video = stored.video and load_video_grader(stored.folder / VIDEO, stored.video, runtime)
    return Scorer(stored, loaded["informative"], video or loaded.get("mayo"), any_light, function)
