"""A threshold from validation data such as stills, on which alarms cannot be counted."""

import numpy as np
import pandas as pd

from deep2.data import Dataset
from deep2.metrics.best_point import annotation_keys
from deep2.metrics.counting.timeline import Timeline
from deep2.operating_point import Budget, OperatingPoint
from deep2.training.validation.mistakes import FRAME, found_at, polyp_free_frames

# For a model that finds none of the polyps.
USUAL_THRESHOLD = 0.5
SCORE_STEP = 1e-5


def _best_f1(truth: pd.DataFrame, boxes: pd.DataFrame) -> float:
    scores = found_at(truth, boxes).to_numpy()
    thresholds = np.sort(scores[scores > 0])[::-1]
    if not len(thresholds):
        return USUAL_THRESHOLD
    raised = len(boxes) - np.searchsorted(np.sort(boxes["score"]), thresholds)
    return float(thresholds[np.argmax(np.arange(1, len(thresholds) + 1) / (raised + len(truth)))])


def _within_budget(val: Dataset, boxes: pd.DataFrame, budget: Budget) -> float | None:
    """The lowest threshold that keeps the false frames within the budget, if there are any."""
    free = polyp_free_frames(val)
    if free.empty:
        return None
    best = np.sort(boxes.groupby(FRAME)["score"].max().reindex(free, fill_value=0))[::-1]
    allowed = int(budget.false_frame_rate * len(free) + 1e-9)
    return min(1.0, round(float(best[allowed]) + SCORE_STEP, 5)) if allowed < len(free) else 0.0


def can_count_alarms(val: Dataset) -> bool:
    """Whether there is video with polyps, and video without."""
    videos = val.videos["video_id"][~val.videos["still"]]
    has_polyps = videos.isin(val.boxes["video_id"]).any()
    return has_polyps and any(len(val.negative_frames(video_id)) for video_id in videos)


def point_on_stills(val: Dataset, boxes: pd.DataFrame, budget: Budget) -> OperatingPoint:
    """The boxes' best F1, raised until the polyp-free pictures meet the budget. No filter."""
    on_still = boxes["video_id"].isin(val.videos["video_id"][val.videos["still"]])
    boxed = pd.MultiIndex.from_frame(boxes[FRAME]).isin(pd.MultiIndex.from_frame(val.boxes[FRAME]))
    best = _best_f1(val.boxes, boxes[on_still | boxed])
    floor = _within_budget(val, boxes, budget)
    rule = "" if floor is None else " within the budget of false frames"
    return OperatingPoint(
        threshold=max(best, floor or 0),
        chosen_on=f"val pictures of {val.source.resolve().name}, by the best F1{rule}",
        polyp_free_minutes=0,
        annotation_keys=annotation_keys(Timeline(val)),
    )
