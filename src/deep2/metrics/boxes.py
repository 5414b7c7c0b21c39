"""Predicted boxes on the timeline, their overlap with true ones, and AP50."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from deep2.data.dataset import CORNERS
from deep2.metrics.timeline import FREE, IN_VIEW, Timeline, expand

COCO_BOXES_PER_FRAME = 100
COCO_RECALLS = np.linspace(0, 1, 101)


def _best_first(scores: np.ndarray) -> np.ndarray:
    """A stable descending argsort, in half the time.

    Sorting a score's leading bits and its index as one integer nearly does it, and the stable sort
    is quick on what is nearly sorted.
    """
    index_bits = (1 << len(scores).bit_length()) - 1
    keys = ~np.add(scores, 0, dtype=float).view(np.int64)  # adding 0 makes -0.0 equal to 0.0
    keys &= ~index_bits
    keys |= np.arange(len(scores))
    keys.sort()
    keys &= index_bits
    return keys[np.argsort(-scores[keys], kind="stable")]


@dataclass(frozen=True)
class PlacedBoxes:
    """The predictions for a timeline's videos, ordered by position.

    `rows` point into `columns`, the table's corners. Scores become `levels`: ranks among the
    distinct scores, the `thresholds`, counted from 1. `best_first` orders the boxes by score.
    """

    columns: list[np.ndarray]
    rows: np.ndarray
    positions: np.ndarray
    video: np.ndarray
    thresholds: np.ndarray
    levels: np.ndarray
    best_first: np.ndarray

    @classmethod
    def on(cls, timeline: Timeline, table: pd.DataFrame) -> "PlacedBoxes":
        positions = timeline.positions(table)
        rows = np.argsort(positions, kind="stable")[np.count_nonzero(positions < 0) :]
        scores = table["score"].to_numpy()[rows]
        scores = scores if scores.dtype == np.float32 else scores.astype(float, copy=False)
        order = _best_first(scores)
        ascending = scores[order[::-1]]
        new = np.append(True, ascending[1:] != ascending[:-1])[: len(order)]
        levels = np.empty(len(order), np.int32)
        levels[order[::-1]] = np.cumsum(new, dtype=np.int32)
        columns = [table[name].to_numpy() for name in CORNERS]
        positions = positions[rows]
        per_video = np.diff(np.searchsorted(positions, timeline.offsets))
        video = np.repeat(np.arange(len(per_video), dtype=np.int32), per_video)
        return cls(columns, rows, positions, video, ascending[new], levels, order)

    def corners(self, boxes: np.ndarray) -> np.ndarray:
        rows = self.rows[boxes]
        return np.array([column[rows] for column in self.columns], float).T

    def at(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Every box at each position, as (index into `positions`, box)."""
        first = np.searchsorted(self.positions, positions)
        return expand(first, np.searchsorted(self.positions, positions, "right"))


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union, row by row."""
    (a1, b1, a2, b2), (x1, y1, x2, y2) = first.T, second.T
    across, down = np.minimum(a2, x2) - np.maximum(a1, x1), np.minimum(b2, y2) - np.maximum(b1, y1)
    shared = across.clip(0) * down.clip(0)
    union = (a2 - a1) * (b2 - b1) + (x2 - x1) * (y2 - y1) - shared
    return shared / np.maximum(union, np.finfo(float).tiny)


def centred_in(found: np.ndarray, truth: np.ndarray) -> np.ndarray:
    centre = (found[:, :2] + found[:, 2:]) / 2
    return ((truth[:, :2] <= centre) & (centre <= truth[:, 2:])).all(axis=1)


@dataclass(frozen=True)
class Ranking:
    """The boxes that AP counts, best first: each one's video and whether it matched."""

    video: np.ndarray
    matched: np.ndarray
    truth_video: np.ndarray

    @property
    def ap50(self) -> float | None:
        if not len(self.truth_video):
            return None
        ranks = np.flatnonzero(self.matched) + 1
        found = np.arange(1, len(ranks) + 1)
        return average_precision(found, ranks, len(self.truth_video))


def average_precision(found: np.ndarray, tried: np.ndarray, wanted: float) -> float:
    """COCO's 101-point AP, from running totals of matched boxes and of all boxes."""
    precision = np.append(found / np.maximum(tried, 1), 0)
    best_from_here = np.maximum.accumulate(precision[::-1])[::-1]
    return float(best_from_here[np.searchsorted(found / wanted, COCO_RECALLS)].mean())


def _within_coco_limit(boxes: PlacedBoxes) -> np.ndarray:
    kept, limit = np.ones(len(boxes.rows), bool), COCO_BOXES_PER_FRAME
    crowded = boxes.positions[limit:][boxes.positions[limit:] == boxes.positions[:-limit]]
    frame, box = boxes.at(np.unique(crowded))
    place = pd.Series(-boxes.levels[box]).groupby(frame).rank(method="first")
    kept[box] = place.to_numpy() <= limit
    return kept


def rank_boxes(timeline: Timeline, boxes: PlacedBoxes) -> Ranking:
    """Match as COCO does at IoU 0.5: each box, best first, takes the closest free true box."""
    truth = timeline.dataset.boxes
    truth_positions = timeline.positions(truth)
    annotated = timeline.state[truth_positions] == IN_VIEW
    truth_positions, corners = truth_positions[annotated], truth[CORNERS].to_numpy(float)[annotated]
    target, box = boxes.at(truth_positions)
    counted = timeline.state[boxes.positions] == FREE
    counted[box] = True
    counted &= _within_coco_limit(boxes)

    overlap = iou(boxes.corners(box), corners[target])
    pairs = np.lexsort((-target, -overlap, box, -boxes.levels[box]))
    pairs = pairs[(overlap[pairs] >= 0.5) & counted[box[pairs]]]
    matched, taken = np.zeros(len(counted), bool), set()
    for candidate, true_box in zip(box[pairs].tolist(), target[pairs].tolist(), strict=True):
        if true_box not in taken and not matched[candidate]:
            matched[candidate] = True
            taken.add(true_box)
    order = boxes.best_first[counted[boxes.best_first]]
    return Ranking(boxes.video[order], matched[order], timeline.video_at(truth_positions))
