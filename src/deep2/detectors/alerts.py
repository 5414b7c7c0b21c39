"""From a detector's boxes to the alerts that an endoscopist would get."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from deep2.detectors.base import Detector
from deep2.operating_point import OperatingPoint, point_to_apply
from endocore.errors import InputError, some_of
from endocore.patients import folded


def alerting_point(
    detector: Detector, threshold: float | None, k: int | None, n: int | None
) -> OperatingPoint:
    if point := point_to_apply(detector.point, threshold, k, n):
        return point
    raise InputError(
        f"{detector.name}: has no threshold of its own. Give --threshold, and optionally --k and "
        "--n. `deep2 eval` chooses them on your annotated videos."
    )


def alerting_classes(detector: Detector, labels: Sequence[str] | None) -> np.ndarray:
    """`Detector.is_polyp`, where there are no annotations that a label could be meant for."""
    known = set(map(folded, detector.classes))
    if unknown := [label for label in labels or () if folded(label) not in known]:
        raise InputError(
            f"{detector.name}: this model has no class {some_of(unknown)}. "
            f"Choose from {some_of(detector.classes, 20)}."
        )
    return detector.is_polyp(labels)


def alerts_table(alerting: pd.DataFrame, edges: np.ndarray) -> pd.DataFrame:
    """From one video's alerting boxes, a row per run of alerting frames, with its best box."""
    runs = alerting.groupby((alerting["frame"].diff() > 1).cumsum())
    first, last = runs["frame"].min().to_numpy(), runs["frame"].max().to_numpy()
    best = alerting.loc[runs["score"].idxmax()].rename(columns={"frame": "best_frame"})
    spans = {
        "first_frame": first,
        "last_frame": last,
        "start_s": edges[first],
        "end_s": edges[last + 1],
    }
    table = best.assign(**spans).round({"start_s": 3, "end_s": 3})
    return table[["video_id", *spans, *best.columns.drop("video_id")]].reset_index(drop=True)
