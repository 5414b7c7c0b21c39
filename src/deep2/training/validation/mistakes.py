"""The validation frames on which a model does worst."""

import pandas as pd

from deep2.data import Dataset
from deep2.geometry import CORNERS, iou
from deep2.metrics.counting.matching import LEAST_IOU

FRAME = ["video_id", "frame"]
# Neighbouring frames are much alike.
MOST_FROM_A_VIDEO = 2


def _pairs(truth: pd.DataFrame, boxes: pd.DataFrame) -> pd.DataFrame:
    """Each true box with each predicted one of its frame, by their index labels."""
    pairs = truth[[*FRAME, *CORNERS]].reset_index(names="true_box")
    pairs = pairs.merge(boxes.reset_index(names="box"), on=FRAME, suffixes=("_true", ""))
    true_corners = pairs[[f"{corner}_true" for corner in CORNERS]].to_numpy(float)
    return pairs.assign(iou=iou(true_corners, pairs[CORNERS].to_numpy(float)))


def polyp_free_frames(dataset: Dataset) -> pd.MultiIndex:
    frames = [(i, f) for i in dataset.videos["video_id"] for f in dataset.negative_frames(i)]
    return pd.MultiIndex.from_tuples(frames, names=FRAME)


def worst_frames(val: Dataset, boxes: pd.DataFrame, count: int) -> list[pd.DataFrame]:
    """The true boxes with the lowest `score`, and the false boxes with the highest."""
    pairs = _pairs(val.boxes, boxes)
    best = pairs[pairs["iou"] >= LEAST_IOU].groupby("true_box")["score"].max()
    missed = val.boxes.assign(score=best).fillna({"score": 0}).sort_values("score", kind="stable")
    overlaps = pairs.groupby("box")["iou"].max()
    on_free_frame = pd.MultiIndex.from_frame(boxes[FRAME]).isin(polyp_free_frames(val))
    false = boxes[on_free_frame | boxes.index.isin(overlaps.index[overlaps == 0])]
    return [
        rows.drop_duplicates(FRAME).groupby("video_id").head(MOST_FROM_A_VIDEO).head(count)
        for rows in (missed, false.sort_values("score", ascending=False, kind="stable"))
    ]
