"""The missed and the false boxes of stills: what recall and precision count against a detector."""

import numpy as np
import pandas as pd

from deep2.geometry import CORNERS, iou
from deep2.metrics.counting.matching import LEAST_IOU, Matching
from deep2.metrics.failures.causes import ELSEWHERE, NO_BOX, TOO_LOW, WRONG_PLACE
from deep2.metrics.protocols import LOCALISED_IOU
from deep2.ranges import expand

SECOND_BOX, LOOSE_BOX = "second box on a polyp", "loose box on a polyp"
MISSED_BOX_CAUSES = (NO_BOX, TOO_LOW, WRONG_PLACE)
FALSE_BOX_CAUSES = (SECOND_BOX, LOOSE_BOX, ELSEWHERE)


def best_f1_threshold(matching: Matching) -> float:
    """Without a match every threshold is as bad, and the answer is 0.5."""
    boxes, (rows, matches, false) = matching.boxes, matching.verdicts()
    true, false = np.sort(boxes.levels[matches[matches >= 0]]), np.sort(boxes.levels[false])
    if not len(true):
        return 0.5
    levels = np.unique(true)[::-1]
    found, wrong = (len(some) - np.searchsorted(some, levels) for some in (true, false))
    return float(boxes.thresholds_of(levels)[np.argmax(found / (found + wrong + len(rows)))])


def still_failures(matching: Matching, level: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The true boxes without a match at `level`, by their rows in the dataset, and the false."""
    timeline, boxes = matching.timeline, matching.boxes
    rows, matches, false = matching.verdicts()
    false = np.sort(false[timeline.still[boxes.video[false]] & (boxes.levels[false] >= level)])
    true = timeline.dataset.boxes.reset_index(drop=True).iloc[rows]
    true = true.assign(video=timeline.video_at(timeline.positions(true)), match=matches)
    true = true[timeline.still[true["video"]]].sort_values("video", kind="stable")

    sides = (np.searchsorted(true["video"], boxes.video[false], side) for side in ("left", "right"))
    box, target = expand(*sides)
    overlap = np.zeros(len(false))
    np.maximum.at(
        overlap, box, iou(boxes.corners(false[box]), true[CORNERS].to_numpy(float)[target])
    )
    causes = np.select(
        [overlap >= LEAST_IOU, overlap >= LOCALISED_IOU], [SECOND_BOX, LOOSE_BOX], ELSEWHERE
    )
    ids = timeline.videos[["video_id", "patient_id"]]
    false_boxes = ids.iloc[boxes.video[false]].reset_index(drop=True)
    false_boxes[CORNERS] = boxes.corners(false)
    false_boxes = false_boxes.assign(score=boxes.thresholds_of(boxes.levels[false]), cause=causes)

    levels = np.append(boxes.levels, 0)[true["match"]]
    true, levels = true[levels < level], levels[levels < level]
    scores = np.full(len(true), np.nan)
    scores[levels > 0] = boxes.thresholds_of(levels[levels > 0])
    has_stray = true["video"].isin(boxes.video[false[causes != SECOND_BOX]])
    missed = ids.iloc[true["video"]].set_axis(true.index).join(true[["polyp_id", *CORNERS]])
    causes = np.select([levels > 0, has_stray], [TOO_LOW, WRONG_PLACE], NO_BOX)
    return missed.assign(best_score=scores, cause=causes), false_boxes
