"""The validation frames on which a model does worst."""

import numpy as np
import pandas as pd

from deep2.data import Dataset
from deep2.metrics.counting.matching import Matching

FRAME = ["video_id", "frame"]
# Neighbouring frames are much alike.
MOST_FROM_A_VIDEO = 2


def worst_frames(val: Dataset, boxes: pd.DataFrame, count: int) -> list[pd.DataFrame]:
    """The true boxes whose match has the lowest `score`, and the false boxes with the highest."""
    matching = Matching.of(val, boxes)
    true, matches, false = matching.verdicts()
    placed = boxes.iloc[matching.boxes.rows]
    scores = np.append(placed["score"], 0)[matches]  # no match is -1
    missed = val.boxes.iloc[true].assign(score=scores).sort_values("score", kind="stable")
    surest = placed.iloc[np.sort(false)].sort_values("score", ascending=False, kind="stable")
    return [
        rows.drop_duplicates(FRAME).groupby("video_id").head(MOST_FROM_A_VIDEO).head(count)
        for rows in (missed, surest)
    ]
