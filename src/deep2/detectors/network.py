"""A model folder as a detector."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from deep2.detections import Detections
from deep2.detectors.base import Detector, ScoreFrame
from deep2.models.boxes import anchors_by_level, decode
from deep2.models.card import STARTERS, DetectorCard, model_folder
from deep2.models.spec import ModelSpec
from endocore.crop import find_crop
from endocore.io.files import key_of
from endocore.models.folder import read_card
from endocore.parallel.lanes import in_groups, in_order
from endocore.preprocess import Letterbox
from endocore.runtime import Runner, StoredNetwork, start
from endocore.video import Crop, Frame, Video

if TYPE_CHECKING:
    from torch import nn

Outputs = tuple[np.ndarray, np.ndarray]  # logits and offsets


@cache
def _anchors(spec: ModelSpec) -> np.ndarray:
    return np.concatenate(anchors_by_level(spec))


def empty_state(spec: ModelSpec) -> list[np.ndarray]:
    return [np.zeros(shape, np.float32) for shape in spec.state_shapes()]


class FrameScorer:
    """Scores the frames of one video. `state` is all that it remembers; with any, order matters."""

    def __init__(self, runner: Runner, spec: ModelSpec, letterbox: Letterbox) -> None:
        self.runner, self.anchors, self.letterbox = runner, _anchors(spec), letterbox
        self.spec, self.state = spec, empty_state(spec)

    def score(self, frame: Frame) -> Detections:
        return self.score_square(self.letterbox.apply(frame))

    def score_square(self, square: np.ndarray) -> Detections:
        return self.boxes(self.run(square))

    def score_group(self, frames: list[Frame]) -> list[tuple[Frame, Detections]]:
        """As `score`, step by step. A frozen or doubled picture shares the pass of the last."""
        squares = list(map(self.letterbox.apply, frames))
        outputs = [self.run(squares[0])]
        for before, square in pairwise(squares):
            is_repeat = not self.state and np.array_equal(before, square)
            outputs.append(outputs[-1] if is_repeat else self.run(square))
        return list(zip(frames, map(self.boxes, outputs), strict=True))

    def run(self, square: np.ndarray) -> Outputs:
        logits, offsets, *self.state = self.runner.run(square[None], *self.state)
        return logits[0], offsets[0]

    def boxes(self, outputs: Outputs) -> Detections:
        found = decode(*outputs, self.anchors, fuse=self.spec.fuse_boxes)
        boxes = self.letterbox.to_source(found.boxes)
        inside_picture = (boxes[:, 2:] - boxes[:, :2]).min(axis=1) >= 1
        # Rounded here, so that a live alert and one replayed from a stored table always agree.
        boxes, scores = boxes.astype(float).round(2), found.scores.astype(float).round(5)
        return Detections(boxes, scores, found.labels, self.spec.classes)[inside_picture]


class NetworkDetector(Detector):
    foreign = False

    def __init__(self, card: DetectorCard, runner: Runner, title: str = "") -> None:
        self.card, self.runner, self.name = card, runner, card.weights_sha256
        self.title = title or card.weights_sha256[:12]
        self.key = key_of(card.weights_sha256, card.model.model_dump())
        self.classes, self.remembers = card.model.classes, bool(card.model.memory_strides)
        self.point, self.trained_on = card.operating_point, card.trained_on
        self.synthetic = card.synthetic

    def crop_in(self, video: Video) -> Crop:
        return find_crop(video)

    def scorer(self, source: object) -> ScoreFrame:
        spec = self.card.model
        scorer = FrameScorer(self.runner, spec, Letterbox(Crop(0, 0, 1, 1), spec.size))

        def score(frame: Frame, crop: Crop) -> Detections:
            scorer.letterbox = Letterbox(crop, spec.size)
            return scorer.score(frame)

        return score

    def _scorer_of(self, video: Video) -> FrameScorer:
        spec = self.card.model
        return FrameScorer(self.runner, spec, Letterbox(self.crop_in(video), spec.size))

    def follow(self, video: Video, frames: Iterator[Frame]) -> Iterator[tuple[Frame, Detections]]:
        score, groups = self._scorer_of(video).score_group, in_groups(frames, video.size)
        for group in in_order(score, groups, self.lanes, waiting=0):
            yield from group

    def steps(self, video: Video) -> dict[str, Callable[[Any], Any]]:
        scorer = self._scorer_of(video)
        preprocess = scorer.letterbox.apply
        return {"preprocessing": preprocess, "network": scorer.run, "the rest": scorer.boxes}


def _build(spec: ModelSpec) -> "nn.Module":
    from deep2.models.architectures import build_network

    return build_network(spec)


def stored_detector(folder: Path, card: DetectorCard) -> StoredNetwork:
    spec = card.model
    inputs = {"images": np.zeros((1, spec.size, spec.size, 3), np.uint8)}
    inputs |= {
        f"state_{s}": zeros for s, zeros in zip(spec.memory_strides, empty_state(spec), strict=True)
    }
    return StoredNetwork(
        folder, card, partial(_build, spec), inputs, spec.model_dump(), exact_stem=True
    )


def load_network(
    model: str | Path | None, runtime: str = "auto", precision: str = "fp32", serial: bool = False
) -> NetworkDetector:
    folder = model_folder(model)
    card, packaged = read_card(folder, DetectorCard), folder in STARTERS.values()
    runner = start(
        stored_detector(folder, card),
        runtime,
        precision,
        serial=serial or bool(card.model.memory_strides),
        packaged=packaged,
    )
    return NetworkDetector(card, runner, folder.name if packaged else "")
