"""Choosing an operating point, and what a reader must be told about one."""

import pandas as pd

from deep2.data import Dataset
from deep2.data.dataset import CORNERS
from deep2.metrics.curve import FILTERS, Filters, best_row, sweep
from deep2.metrics.protocols import Protocol, find_protocol
from deep2.metrics.replay import Replay
from deep2.metrics.timeline import Timeline
from deep2.operating_point import Budget, OperatingPoint
from deep2.predictions import Predictions
from endocore.io.files import key_of


def data_name(dataset: Dataset) -> str:
    """Such as "val videos of polypgen-clips"."""
    splits = sorted(set(dataset.videos["split"]))
    which = f"{splits[0]} " if len(splits) == 1 and splits[0] else ""
    return f"{which}videos of {dataset.source.resolve().name}"


def _annotation_keys(timeline: Timeline) -> tuple[str, ...]:
    """A hash per video with boxes. It holds no name, and survives a change of name."""
    boxes = timeline.dataset.boxes
    boxes = boxes[boxes["video_id"].isin(timeline.counted["video_id"])]
    sums = boxes[["frame", *CORNERS]].round().groupby(boxes["video_id"]).agg(["sum", "max"])
    return tuple(sorted(key_of(row)[:10] for row in sums.to_numpy(int)))


def point_from(curve: pd.DataFrame, timeline: Timeline) -> OperatingPoint | None:
    row = best_row(curve)
    if row is None:
        return None
    return OperatingPoint(
        threshold=float(row["threshold"]),
        k=int(row["k"]),
        n=int(row["n"]),
        chosen_on=data_name(timeline.dataset),
        fps=timeline.fps,
        polyp_free_minutes=round(float(timeline.counted["polyp_free_minutes"].sum()), 4),
        annotation_keys=_annotation_keys(timeline),
    )


def was_chosen_on(point: OperatingPoint, timeline: Timeline) -> bool:
    return not set(point.annotation_keys).isdisjoint(_annotation_keys(timeline))


def choose_point(
    dataset: Dataset,
    predictions: Predictions,
    budget: Budget | None = None,
    protocol: str | Protocol = "deep2",
    filters: Filters = FILTERS,
) -> OperatingPoint | None:
    """The best point within the budgets, to apply to other videos.

    It is `None` if nothing fits, or if nothing that fits localises a polyp: that would be a point
    chosen only for its silence.
    """
    timeline = Timeline(dataset)
    replay = Replay(timeline, predictions.boxes)
    curve = sweep(replay, find_protocol(protocol), budget or Budget(), filters)
    return point_from(curve[curve["localised"] > 0], timeline)
