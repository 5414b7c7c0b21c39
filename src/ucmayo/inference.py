"""The two classifiers run over a recording, giving its frame table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from endocore.crop import Crop, find_crop
from endocore.errors import InputError
from endocore.preprocess import Letterbox
from endocore.runtime import Runner, load_runner
from endocore.video import Video, open_video
from ucmayo.model import ClassifierCard, Scorer
from ucmayo.probabilities import batches, logits_of, softmax
from ucmayo.rule import GRADES

if TYPE_CHECKING:
    from torch import nn

INFORMATIVE_FROM = 0.5
_GRADE_COLUMNS = [f"p_mayo_{grade}" for grade in GRADES]


@dataclass(frozen=True)
class FrameClassifier:
    card: ClassifierCard
    runner: Runner

    def probabilities(self, squares: Sequence[np.ndarray]) -> np.ndarray:
        if not len(squares):
            return np.empty((0, len(self.card.classes)))
        return softmax(logits_of(self.runner, squares), self.card.temperature)


def load_classifier(
    folder: Path, card: ClassifierCard, runtime: str = "auto", precision: str = "auto"
) -> FrameClassifier:
    def build() -> "nn.Module":
        from ucmayo.network import Classifier

        return Classifier(card.backbone, len(card.classes), card.size)

    example = {"pictures": np.zeros((1, card.size, card.size, 3), np.uint8)}
    runner = load_runner(folder, card, build, example, runtime=runtime, precision=precision)
    return FrameClassifier(card, runner)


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

    def _rows(self, part: Part, fps: float, grade_all: bool) -> Iterator[np.ndarray]:
        first, second = (Letterbox(part.crop, c.card.size) for c in (self.informative, self.mayo))
        for frames in batches(part.video.sample(fps)):
            squares = [first.apply(frame) for frame in frames]
            quality = self.informative.probabilities(squares)[:, 1]
            wanted = np.flatnonzero(grade_all | (quality >= INFORMATIVE_FROM))
            grades = np.full((len(frames), len(GRADES)), np.nan)
            grades[wanted] = self.mayo.probabilities(
                [squares[i] if first == second else second.apply(frames[i]) for i in wanted]
            )
            if np.isnan(quality).any() or np.isnan(grades[wanted]).any():
                raise InputError(
                    f"{self.scorer.folder}: the network gave no number. Train it again."
                )
            yield np.column_stack([[(f.index, f.time_s) for f in frames], quality, grades])

    def grade(
        self, video_id: str, parts: Sequence[Part], fps: float, grade_all: bool = False
    ) -> pd.DataFrame:
        """The frame table of a procedure, whose parts follow each other on one timeline."""
        tables, start_s = [], 0.0
        for number, part in enumerate(parts):
            values = np.concatenate(list(self._rows(part, fps, grade_all)))
            table = pd.DataFrame(
                values, columns=["frame", "time_s", "p_informative", *_GRADE_COLUMNS]
            )
            edges = part.video.frame_edges()
            # No frame is sampled twice, so a slow recording has a longer step than was asked for.
            step_s = max(1 / fps, edges[-1] / (len(edges) - 1))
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


_loaded: dict[tuple[str, str, str], tuple[FrameClassifier, ...]] = {}


def load_grader(scorer: Scorer, runtime: str = "auto", precision: str = "auto") -> Grader:
    """A process keeps the last networks that it loaded, so a batch loads them once."""
    key = repr(scorer.classifiers), runtime, precision
    if key not in _loaded:
        _loaded.clear()
        _loaded[key] = tuple(
            load_classifier(scorer.folder / name, card, runtime, precision)
            for name, card in scorer.classifiers.items()
        )
    return Grader(scorer, *_loaded[key])
