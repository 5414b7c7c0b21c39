"""Runs a model folder over videos."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from deep2.data import Dataset
from deep2.data.seen import seen_videos
from deep2.models.boxes import Detections, anchors_by_level, decode
from deep2.models.card import STARTER, DetectorCard, model_folder
from deep2.models.spec import ModelSpec
from deep2.predictions import Predictions
from endocore.crop import find_crop
from endocore.io.files import key_of
from endocore.models.folder import read_card
from endocore.parallel.jobs import Cluster, Job, run_jobs
from endocore.parallel.lanes import in_order
from endocore.preprocess import Letterbox
from endocore.runtime import Runner, StoredNetwork, start
from endocore.video import Frame, Video

if TYPE_CHECKING:
    from torch import nn

FRAMES_IN_A_PART = 500


@cache
def _anchors(spec: ModelSpec) -> np.ndarray:
    return np.concatenate(anchors_by_level(spec))


def empty_state(spec: ModelSpec) -> list[np.ndarray]:
    return [np.zeros(shape, np.float32) for shape in spec.state_shapes()]


class FrameScorer:
    """Scores the frames of one video. `state` is all that it remembers; with any, order matters."""

    def __init__(self, runner: Runner, spec: ModelSpec, letterbox: Letterbox) -> None:
        self.runner, self.anchors, self.letterbox = runner, _anchors(spec), letterbox
        self.fuse, self.state = spec.fuse_boxes, empty_state(spec)

    def score(self, frame: Frame) -> Detections:
        return self.score_square(self.letterbox.apply(frame))

    def score_square(self, square: np.ndarray) -> Detections:
        return self.boxes(self.run(square))

    def run(self, square: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logits, offsets, *self.state = self.runner.run(square[None], *self.state)
        return logits[0], offsets[0]

    def boxes(self, outputs: tuple[np.ndarray, np.ndarray]) -> Detections:
        found = decode(*outputs, self.anchors, fuse=self.fuse)
        boxes = self.letterbox.to_source(found.boxes)
        inside_picture = (boxes[:, 2:] - boxes[:, :2]).min(axis=1) >= 1
        # Rounded here, so that a live alert and one replayed from a stored table always agree.
        boxes, scores = boxes.astype(float).round(2), found.scores.astype(float).round(5)
        return Detections(boxes, scores, found.labels)[inside_picture]


def boxes_table(found: Iterable[tuple[int, Detections]], classes: Sequence[str]) -> pd.DataFrame:
    """A row per box, with a `label` column only for a model of several classes."""
    rows = [np.zeros((0, 7))]
    rows += [
        np.c_[np.full(len(d), index), d.boxes, d.scores, d.labels] for index, d in found if len(d)
    ]
    table = pd.DataFrame(
        np.concatenate(rows), columns=["frame", "x1", "y1", "x2", "y2", "score", "label"]
    )
    table = table.astype({"frame": int})
    labels = np.array(classes)[table.pop("label").astype(int)]
    return table.assign(label=labels) if len(classes) > 1 else table


@dataclass(frozen=True)
class Detector:
    card: DetectorCard
    runner: Runner

    @property
    def provenance(self) -> dict[str, Any]:
        return {
            "model": self.card.weights_sha256,
            "runtime": self.runner.runtime,
            "precision": self.runner.precision,
            "synthetic": self.card.synthetic,
            "release": version("deep2-ucmayo"),
        }

    def result_key(self, video: Video, *settings: object) -> str:
        return key_of(self.provenance, self.card.model.model_dump(), video.fingerprint(), settings)

    def stream(
        self, video: Video, frames: Sequence[int] | None = None
    ) -> Iterator[tuple[Frame, Detections]]:
        """Each frame, or each of the ascending `frames`, with its boxes in full-frame pixels."""
        spec = self.card.model
        scorer = FrameScorer(self.runner, spec, Letterbox(find_crop(video), spec.size))
        wanted = None if frames is None else set(frames)
        # A model with memory has to see the frames in between, too, and one after another.
        seen = video.frames() if frames is None or spec.memory_strides else video.frames_at(frames)
        lanes = 1 if spec.memory_strides else self.runner.lanes
        for frame, found in in_order(lambda frame: (frame, scorer.score(frame)), seen, lanes):
            if wanted is None or frame.index in wanted:
                yield frame, found

    def _parts(self, video: Video) -> Iterator[pd.DataFrame]:
        # A copy, so that the video's frame index is freed with the job and not with the dataset.
        found = ((frame.index, detections) for frame, detections in self.stream(copy(video)))
        while part := list(islice(found, FRAMES_IN_A_PART)):
            yield boxes_table(part, self.card.model.classes)

    def predict_video(self, video: Video) -> pd.DataFrame:
        return pd.concat(self._parts(video), ignore_index=True)

    def jobs(self, dataset: Dataset) -> dict[str, Job]:
        """A job for each video, in the dataset's order, under the key of its result."""
        videos = ((video_id, dataset.open(video_id)) for video_id in dataset.videos["video_id"])
        return {self.result_key(video, i): partial(self._parts, video) for i, video in videos}

    def videos_at_once(self, dataset: Dataset) -> int:
        """One video fills every lane, but a still fills only one."""
        return self.runner.lanes if dataset.videos["still"].all() else 1

    def predict(
        self, dataset: Dataset, keep_in: Path | None = None, cluster: Cluster | None = None
    ) -> Predictions:
        """Every video's boxes, down to a low score. With `keep_in`, a rerun skips what is done."""
        video_ids = dataset.videos["video_id"].tolist()
        lanes = self.videos_at_once(dataset)
        found = run_jobs(self.jobs(dataset), keep_in, "Predicting", cluster, lanes)
        tables = dict(zip(video_ids, found, strict=True))
        boxes = pd.concat(tables, names=["video_id"]).reset_index(0).reset_index(drop=True)
        return Predictions(boxes, self.provenance | {"videos": video_ids})

    def trained_on(self, dataset: Dataset) -> list[str]:
        """The ids of the dataset's videos that this model has seen in training."""
        return seen_videos(dataset, self.card.trained_on)


def _build(spec: ModelSpec) -> "nn.Module":
    from deep2.models.architectures import build_network

    return build_network(spec)


def stored_detector(folder: Path, card: DetectorCard) -> StoredNetwork:
    spec = card.model
    inputs = {"images": np.zeros((1, spec.size, spec.size, 3), np.uint8)}
    inputs |= {
        f"state_{s}": zeros for s, zeros in zip(spec.memory_strides, empty_state(spec), strict=True)
    }
    return StoredNetwork(folder, card, partial(_build, spec), inputs, spec.model_dump())


def load_detector(
    model: str | Path | None = None,
    *,
    runtime: str = "auto",
    precision: str = "auto",
    serial: bool = False,
) -> Detector:
    """Load a model folder, or without one the starter model.

    `serial` tunes it for the shortest wait on one frame, rather than the most frames a second.
    """
    folder = model_folder(model)
    card = read_card(folder, DetectorCard)
    runner = start(
        stored_detector(folder, card),
        runtime,
        precision,
        serial=serial or bool(card.model.memory_strides),
        packaged=folder == STARTER,
    )
    return Detector(card, runner)
