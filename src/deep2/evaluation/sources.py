"""Where the videos, the boxes and the operating point of an evaluation come from."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from deep2.data import Dataset, load_dataset
from deep2.data.dataset import CORNERS
from deep2.metrics.best_point import choose_point
from deep2.metrics.curve import FILTERS, Filters
from deep2.metrics.protocols import Protocol
from deep2.operating_point import Budget, OperatingPoint
from deep2.predictions import Predictions, read_predictions
from deep2.predictions.reading import check_predictions
from deep2.temporal import check_filter
from endocore.config import parse_settings
from endocore.errors import InputError, some_of
from endocore.progress import progress

FrameDetector = Callable[[np.ndarray], ArrayLike]


def open_dataset(dataset: str | Path | Dataset, **reading: Any) -> Dataset:
    return dataset if isinstance(dataset, Dataset) else load_dataset(dataset, **reading)


def videos_to_score(dataset: Dataset, split: str | None) -> Dataset:
    """The named split, or "all"; by default `test`, else `val`, else all."""
    splits = set(dataset.videos["split"])
    split = split or next((name for name in ("test", "val") if name in splits), "all")
    return dataset if split == "all" and split not in splits else dataset.split(split)


def _checked_boxes(returned: Any, place: str) -> np.ndarray:
    try:
        boxes = np.array([] if returned is None else np.asarray(returned))
        boxes = boxes if boxes.dtype == np.float32 else boxes.astype(float)
    except (TypeError, ValueError, RuntimeError) as error:
        cause = f"{type(returned).__name__} that is no array of numbers ({error})"
    else:
        if not boxes.size:
            return np.empty((0, 5), np.float32)
        if boxes.ndim != 2 or boxes.shape[1] != 5:
            cause = f"an array of shape {boxes.shape}"
        elif not np.isfinite(boxes).all():
            cause = "a value that is not finite"
        elif not ((boxes[:, 4] >= 0) & (boxes[:, 4] <= 1)).all():
            cause = "a score outside 0 to 1"
        elif (boxes[:, 2:4] < boxes[:, :2]).any():
            cause = "a box that ends before it starts, as width and height would"
        else:
            return boxes
    raise InputError(
        f"{place}: the detector returned {cause}. Return a row of x1, y1, x2, y2, score per box."
    )


def predict_with(detector: FrameDetector, dataset: Dataset) -> Predictions:
    """Run any function from an RGB uint8 frame to rows of x1, y1, x2, y2, score in its pixels.

    Frames come in order. If the detector has a `reset` method, it is called before each video.
    """
    ids, tables = dataset.videos["video_id"].tolist(), []
    for video_id in progress(ids, "Detecting"):
        getattr(detector, "reset", lambda: None)()
        found = [
            _checked_boxes(detector(frame.image()), f"{video_id}, frame {frame.index}")
            for frame in dataset.open(video_id).frames()
        ]
        table = pd.DataFrame(np.concatenate(found), columns=[*CORNERS, "score"])
        table.insert(0, "frame", np.repeat(np.arange(len(found)), [len(boxes) for boxes in found]))
        table.insert(0, "video_id", video_id)
        tables.append(table)
    boxes = pd.concat(tables, ignore_index=True)
    if len(boxes) and boxes[CORNERS].to_numpy().max() <= 1.5:
        raise InputError("The detector's boxes all lie within 0 to 1. Return pixels of the frame.")
    name = getattr(detector, "__name__", type(detector).__name__)
    return Predictions(boxes, {"model": name, "videos": ids})


def _covering(stored: Predictions, name: str, videos: Dataset) -> Predictions:
    ids = set(videos.videos["video_id"])
    if skipped := ids - set(stored.provenance.get("videos") or ids):
        raise InputError(
            f"{name}: the detector was never run on {some_of(sorted(skipped))}. "
            "Predict those videos too, or choose the split that was predicted with --split."
        )
    return stored


class Source:
    """One detector: stored predictions, a function, a model folder or else the starter model."""

    def __init__(
        self,
        dataset: Dataset,
        model: str | Path | FrameDetector | None = None,
        predictions: str | Path | Predictions | None = None,
        prediction_format: str | None = None,
    ) -> None:
        if model is not None and predictions is not None:
            raise InputError("Both a model and predictions were given. Give one of them.")
        self.dataset, self.stored, self.detector = dataset, None, None
        self.predictions: Callable[[Dataset], Predictions]
        if predictions is not None:
            if isinstance(predictions, Predictions):
                name = "the predictions"
                own = predictions.boxes.astype({"video_id": str})
                # A dataset in memory may be one split, with predictions for all of them.
                known = own["video_id"].isin(dataset.videos["video_id"])
                check_predictions(name, Predictions(own[known] if known.any() else own), dataset)
            else:
                name = str(predictions)
                predictions = read_predictions(predictions, dataset, prediction_format)
            self.stored, self.predictions = predictions, partial(_covering, predictions, name)
        elif callable(model):
            self.predictions = partial(predict_with, model)
        else:
            from deep2.detectors.network import load_detector

            # Full precision, so that published figures do not depend on the processor.
            self.detector = load_detector(model, precision="fp32")
            self.predictions = self.detector.predict

    def check_unseen(self, videos: Dataset, asked_by_split: bool) -> list[str]:
        """Refuse videos that the model was trained on, or return a note if they were asked for."""
        seen = self.detector.trained_on(videos) if self.detector else []
        if seen and not asked_by_split:
            raise InputError(
                f"{videos.source}: the model was trained on {some_of(seen)}, which would flatter "
                "it. Score other videos, or ask for these with --split NAME or --split all."
            )
        note = f"The model was trained on {len(seen)} of these videos and stills: {some_of(seen)}."
        return [f"{note} The results do not show how it does on new patients."] if seen else []

    def _covers_validation(self) -> bool:
        videos = self.dataset.videos
        ids = set(videos["video_id"][(videos["split"] == "val") & ~videos["still"]])
        if ids.isdisjoint(self.dataset.polyps["video_id"]):
            return False
        if self.stored is None:
            return True
        if scored := self.stored.provenance.get("videos"):
            return ids <= set(scored)
        return not ids.isdisjoint(self.stored.boxes["video_id"].unique())

    def given_point(
        self, threshold: float | None, k: int | None, n: int | None
    ) -> OperatingPoint | None:
        """The user's values over the model's stored point; `None` if there is no threshold."""
        if (k is None) != (n is None):
            raise InputError("The filter needs both k and n, such as --k 2 --n 3.")
        if threshold is not None and not 0 <= threshold <= 1:
            raise InputError(f"The threshold is {threshold:g}. Give a score between 0 and 1.")
        stored = self.detector.card.operating_point if self.detector else None
        given = {"threshold": threshold, "k": k, "n": n}
        given = {name: value for name, value in given.items() if value is not None}
        values = stored.model_dump(include={"threshold", "k", "n"}) if stored else {}
        if values | given == values:
            return stored
        if stored and threshold is None:
            return stored.with_filter(k, n)
        if "threshold" not in values | given:
            return None
        return parse_settings(OperatingPoint, values | given, "operating point")

    def choosing_split(self, scored: Dataset) -> str | None:
        """Test videos are spared from choosing a point wherever validation videos can do it."""
        only_test = set(scored.videos["split"]) == {"test"}
        return "val" if only_test and self._covers_validation() else None

    def choose_on(
        self, split: str | None, budget: Budget, protocol: Protocol, filters: Filters
    ) -> OperatingPoint | None:
        videos = videos_to_score(self.dataset, split)
        return choose_point(videos, self.predictions(videos), budget, protocol, filters)


def filters_for(k: int | None, n: int | None) -> Filters:
    if k is None or n is None:
        return FILTERS
    check_filter(k, n)
    return [(k, n)]
