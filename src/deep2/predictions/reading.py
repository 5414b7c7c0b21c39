"""Read any detector's output, and check it against the dataset."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from deep2.datasets import Dataset, checks
from deep2.predictions.stored import Predictions, read_stored


def _problems(path: Path, boxes: pd.DataFrame, dataset: Dataset) -> Iterator[str]:
    yield from checks.unknown_videos(path, boxes, dataset.videos)
    yield from checks.frames_outside(path, boxes, dataset.videos, "frame", "frame")
    yield from checks.misshapen_boxes(path, boxes, dataset.sizes, truth=False)
    if not boxes["score"].between(0, 1).all():
        yield (
            f"{path}: scores run from {boxes['score'].min():g} to {boxes['score'].max():g}, but "
            "thresholds are between 0 and 1. Divide percentages by 100; pass logits through a sigmoid."
        )


def read_predictions(path: str | Path, dataset: Dataset, format: str | None = None) -> Predictions:
    path = Path(path)
    predictions = read_stored(path)
    checks.refuse(list(_problems(path, predictions.boxes, dataset)))
    return predictions
