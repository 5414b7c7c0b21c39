"""The two classifiers run on pictures, or over a recording to give its frame table."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any, overload

import numpy as np
import pandas as pd

from endocore.crop import find_crop
from endocore.errors import some_of
from endocore.io.files import key_of
from endocore.parallel.lanes import in_order
from endocore.preprocess import Letterbox
from endocore.video import Crop, Frame
from endocore.video.picture import Picture, PictureInMemory
from ucmayo.data.frame_table import GRADE_CHANCES
from ucmayo.data.recordings import Part
from ucmayo.models.classifier import FrameClassifier, load_classifier
from ucmayo.models.light import is_white_light
from ucmayo.models.scorer import Scorer, find_model, read_scorer
from ucmayo.rule import GRADES
from ucmayo.scoring.frozen import SIDE, mark_frozen, thumbnail

logger = logging.getLogger(__name__)

INFORMATIVE_FROM = 0.5
_PAUSE_FRAMES = 10


@dataclass(frozen=True)
class Graded:
    """One picture. It is not `informative` if the classifier rejects it, or for its light."""

    informative: bool
    mayo: int | None  # the likeliest grade, if informative
    probabilities: tuple[float, ...]  # of Mayo 0 to 3
    p_informative: float
    other_light: bool


@dataclass(frozen=True)
class Grader:
    """Call it with an RGB array, a PIL image or a path. A list gives a list."""

    scorer: Scorer = field(repr=False)
    informative: FrameClassifier = field(repr=False)
    mayo: FrameClassifier = field(repr=False)
    any_light: bool = False

    @overload
    def __call__(self, picture: Picture) -> Graded: ...
    @overload
    def __call__(self, picture: list[Any] | tuple[Any, ...]) -> list[Graded]: ...
    def __call__(self, picture: Picture | list[Any] | tuple[Any, ...]) -> Graded | list[Graded]:
        if isinstance(picture, list | tuple):
            return list(in_order(self, picture, self.mayo.runner.lanes))
        still = PictureInMemory(picture)
        return self._judge(next(still.frames()), find_crop(still), grade_all=True)[0]

    def _judge(self, frame: Frame, crop: Crop, grade_all: bool) -> tuple[Graded, np.ndarray]:
        """The verdict, and the thumbnail by which a freeze is found."""
        square_of = cache(lambda size: Letterbox(crop, size).apply(frame))
        size, card = self.informative.card.size, self.mayo.card
        quality = float(self.informative.probabilities(square_of(size))[1])
        is_clear = quality >= INFORMATIVE_FROM
        informative = is_clear and (
            self.any_light or is_white_light(square_of(card.size), card.tint, card.synthetic)
        )
        chances = np.full(len(GRADES), np.nan)
        if informative or grade_all:
            chances = self.mayo.probabilities(square_of(card.size))
        mayo = int(chances.argmax()) if informative else None
        other_light = is_clear and not informative
        graded = Graded(informative, mayo, tuple(chances.tolist()), quality, other_light)
        return graded, thumbnail(square_of(max(size, SIDE)))

    def _sample(
        self, frame: Frame, crop: Crop, grade_all: bool
    ) -> tuple[float, np.ndarray, dict[str, Any]]:
        graded, small = self._judge(frame, crop, grade_all)
        chances = graded.probabilities
        row = {
            "time_s": frame.time_s,
            "informative": graded.informative,
            "mayo": None if np.isnan(chances[0]) else np.argmax(chances),
            "frame": frame.index,
            "p_informative": graded.p_informative,
            **dict(zip(GRADE_CHANCES, chances, strict=True)),
            "other_light": graded.other_light,
        }
        return frame.time_s, small, row

    @property
    def key(self) -> str:
        """Changes whenever a frame's result could, the code aside."""
        networks = self.informative, self.mayo
        return key_of(
            [(n.card.model_dump(), n.runner.runtime, n.runner.precision) for n in networks],
            self.any_light,
        )

    def grade(
        self, video_id: str, parts: Sequence[Part], fps: float, grade_all: bool = False
    ) -> pd.DataFrame:
        """The frame table of a procedure, whose parts follow each other on one timeline."""
        tables, start_s = [], 0.0
        for number, part in enumerate(parts):
            sample = partial(self._sample, crop=part.crop, grade_all=grade_all)
            samples = in_order(sample, part.sample(fps), self.mayo.runner.lanes)
            table = pd.DataFrame(row | {"frozen": frozen} for row, frozen in mark_frozen(samples))
            edges = part.video.frame_edges()
            # No frame is sampled twice, so a slow recording has a longer step than was asked for.
            # A pause in the recording is no footage.
            spacings = np.diff(edges)
            step_s = max(1 / fps, spacings[spacings < _PAUSE_FRAMES * np.median(spacings)].mean())
            tables.append(
                table.assign(time_s=table["time_s"] + start_s, part=number, step_s=step_s)
            )
            start_s += edges[-1]
        table = pd.concat(tables, ignore_index=True).astype({"mayo": "Int64"})
        table.insert(0, "video_id", video_id)
        digits = dict.fromkeys(["p_informative", *GRADE_CHANCES], 4) | {"time_s": 6}
        return table.round(digits).assign(
            excluded=False,
            ungraded=False,
            model_id=self.scorer.card.model_id,
            runtime=self.mayo.runner.runtime,
            precision=self.mayo.runner.precision,
            synthetic=self.scorer.card.synthetic,
        )


def load_scorer(
    model: str | Path | None = None,
    *,
    runtime: str = "auto",
    precision: str = "auto",
    any_light: bool = False,
) -> Grader:
    """A model, ready to grade pictures. `any_light` also grades those unlike white light."""
    scorer = read_scorer(find_model(model))
    if unseen := [g for g, count in enumerate(scorer.classifiers["mayo"].pictures) if not count]:
        logger.warning("%s: never saw Mayo %s, so cannot give it.", scorer.folder, some_of(unseen))
    informative, mayo = (
        load_classifier(scorer.folder / name, card, runtime, precision)
        for name, card in scorer.classifiers.items()
    )
    return Grader(scorer, informative, mayo, any_light)
