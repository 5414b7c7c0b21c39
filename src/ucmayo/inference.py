"""The two classifiers run over a recording, giving its frame table."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from endocore.crop import find_crop
from endocore.errors import InputError, some_of
from endocore.io.files import key_of
from endocore.parallel.lanes import in_order
from endocore.preprocess import Letterbox
from endocore.runtime import Runner, StoredNetwork, start
from endocore.video import Crop, Frame, Video, open_video
from ucmayo.model import ClassifierCard, Scorer
from ucmayo.probabilities import softmax
from ucmayo.rule import GRADES

if TYPE_CHECKING:
    from torch import nn

logger = logging.getLogger(__name__)

INFORMATIVE_FROM = 0.5
_PAUSE_FRAMES = 10
_GRADE_COLUMNS = [f"p_mayo_{grade}" for grade in GRADES]


@dataclass(frozen=True)
class FrameClassifier:
    card: ClassifierCard
    runner: Runner

    def probabilities(self, square: np.ndarray) -> np.ndarray:
        return softmax(self.runner.run(square[None])[0], self.card.temperature)[0]


def _build(card: ClassifierCard) -> "nn.Module":
    from ucmayo.network import Classifier

    return Classifier(card.backbone, len(card.classes), card.size)


def stored_classifier(folder: Path, card: ClassifierCard) -> StoredNetwork:
    example = {"pictures": np.zeros((1, card.size, card.size, 3), np.uint8)}
    architecture = card.backbone, card.size, len(card.classes)
    return StoredNetwork(folder, card, partial(_build, card), example, architecture)


def load_classifier(
    folder: Path, card: ClassifierCard, runtime: str = "auto", precision: str = "auto"
) -> FrameClassifier:
    return FrameClassifier(card, start(stored_classifier(folder, card), runtime, precision))


@dataclass(frozen=True)
class Part:
    """One file of a procedure."""

    video: Video
    crop: Crop


def open_part(path: Path, folder_fps: float | None = None) -> Part:
    video = open_video(path, folder_fps)
    if video.still:
        raise InputError(f"{path}: a still picture has no video score. Give a video.")
    if video.fps is None:
        raise InputError(f"{path}: a folder of frames has no frame rate. Add --folder-fps.")
    return Part(video, find_crop(video))


@dataclass(frozen=True)
class Grader:
    scorer: Scorer
    informative: FrameClassifier
    mayo: FrameClassifier

    def _row(self, frame: Frame, crop: Crop, grade_all: bool) -> list[float]:
        square = Letterbox(crop, self.informative.card.size).apply(frame)
        quality = self.informative.probabilities(square)[1]
        grades = np.full(len(GRADES), np.nan)
        if grade_all or quality >= INFORMATIVE_FROM:
            if len(square) != self.mayo.card.size:
                square = Letterbox(crop, self.mayo.card.size).apply(frame)
            grades = self.mayo.probabilities(square)
        return [frame.index, frame.time_s, quality, *grades]

    @property
    def key(self) -> str:
        """Changes whenever a frame's result could."""
        networks = self.informative, self.mayo
        return key_of(
            [(n.card.model_dump(), n.runner.runtime, n.runner.precision) for n in networks]
        )

    def grade(
        self, video_id: str, parts: Sequence[Part], fps: float, grade_all: bool = False
    ) -> pd.DataFrame:
        """The frame table of a procedure, whose parts follow each other on one timeline."""
        tables, start_s = [], 0.0
        for number, part in enumerate(parts):
            row_of = partial(self._row, crop=part.crop, grade_all=grade_all)
            rows = list(in_order(row_of, part.video.sample(fps), self.mayo.runner.lanes))
            table = pd.DataFrame(
                rows, columns=["frame", "time_s", "p_informative", *_GRADE_COLUMNS]
            )
            edges = part.video.frame_edges()
            # No frame is sampled twice, so a slow recording has a longer step than was asked for.
            # A pause in the recording is no footage.
            spacings = np.diff(edges)
            step_s = max(1 / fps, spacings[spacings < _PAUSE_FRAMES * np.median(spacings)].mean())
            tables.append(
                table.assign(time_s=table["time_s"] + start_s, part=number, step_s=step_s)
            )
            start_s += edges[-1]
        table = pd.concat(tables, ignore_index=True)
        chances = table[_GRADE_COLUMNS].to_numpy()
        grades = pd.Series(chances.argmax(axis=1), dtype="Int64").mask(np.isnan(chances[:, 0]))
        table.insert(0, "video_id", video_id)
        table.insert(1, "time_s", table.pop("time_s").round(6))
        table.insert(2, "informative", table["p_informative"] >= INFORMATIVE_FROM)
        table.insert(3, "mayo", grades)
        return table.round(dict.fromkeys(["p_informative", *_GRADE_COLUMNS], 4)).assign(
            frame=table["frame"].astype(int),
            excluded=False,
            model_id=self.scorer.card.model_id,
            runtime=self.mayo.runner.runtime,
            precision=self.mayo.runner.precision,
            synthetic=self.scorer.card.synthetic,
        )


def load_grader(scorer: Scorer, runtime: str = "auto", precision: str = "auto") -> Grader:
    if unseen := [g for g, count in enumerate(scorer.classifiers["mayo"].pictures) if not count]:
        logger.warning("%s: never saw Mayo %s, so cannot give it.", scorer.folder, some_of(unseen))
    classifiers = {
        name: load_classifier(scorer.folder / name, card, runtime, precision)
        for name, card in scorer.classifiers.items()
    }
    return Grader(scorer, **classifiers)
