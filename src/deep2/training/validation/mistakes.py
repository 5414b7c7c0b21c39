"""Which true boxes a model finds on validation frames, and where it does worst."""

import pandas as pd

from deep2.data import Dataset
from deep2.data.dataset import CORNERS
from deep2.geometry import iou

FRAME = ["video_id", "frame"]
MATCHING_IOU = 0.5
# Neighbouring frames are much alike.
MOST_FROM_A_VIDEO = 2


def _pairs(truth: pd.DataFrame, boxes: pd.DataFrame) -> pd.DataFrame:
    """Each true box with each predicted one of its frame, by their index labels."""
    pairs = truth[[*FRAME, *CORNERS]].reset_index(names="true_box")
    pairs = pairs.merge(boxes.reset_index(names="box"), on=FRAME, suffixes=("_true", ""))
    true_corners = pairs[[f"{corner}_true" for corner in CORNERS]].to_numpy(float)
    return pairs.assign(iou=iou(true_corners, pairs[CORNERS].to_numpy(float)))


def found_at(truth: pd.DataFrame, boxes: pd.DataFrame) -> pd.Series:
    """For each true box, the best score of a box that matches it, or 0."""
    pairs = _pairs(truth, boxes)
    best = pairs[pairs["iou"] >= MATCHING_IOU].groupby("true_box")["score"].max()
    return best.reindex(truth.index, fill_value=0.0)


def polyp_free_frames(dataset: Dataset) -> pd.MultiIndex:
    frames = [(i, f) for i in dataset.videos["video_id"] for f in dataset.negative_frames(i)]
    return pd.MultiIndex.from_tuples(frames, names=FRAME)


def worst_frames(val: Dataset, boxes: pd.DataFrame, count: int) -> list[pd.DataFrame]:
    """The true boxes with the lowest `score`, and the false boxes with the highest."""
    missed = val.boxes.assign(score=found_at(val.boxes, boxes)).sort_values("score", kind="stable")
    overlaps = _pairs(val.boxes, boxes).groupby("box")["iou"].max()
    on_free_frame = pd.MultiIndex.from_frame(boxes[FRAME]).isin(polyp_free_frames(val))
    false = boxes[on_free_frame | boxes.index.isin(overlaps.index[overlaps == 0])]
    return [
        rows.drop_duplicates(FRAME).groupby("video_id").head(MOST_FROM_A_VIDEO).head(count)
        for rows in (missed, false.sort_values("score", ascending=False, kind="stable"))
    ]
