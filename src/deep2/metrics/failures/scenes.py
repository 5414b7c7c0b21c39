"""The true and the predicted boxes of one frame, as a picture of a failure shows them."""

from typing import NamedTuple

import numpy as np

from deep2.geometry import CORNERS, iou
from deep2.metrics.counting.events import Events
from deep2.metrics.counting.matching import LEAST_IOU
from deep2.metrics.counting.placed_boxes import localises

MOST_BOXES = 10


class Scene(NamedTuple):
    """`found` are the best raised boxes, and the best box on each true one at any score."""

    polyp_ids: np.ndarray
    true: np.ndarray
    found: np.ndarray
    scores: np.ndarray
    raised: np.ndarray


def scene_at(events: Events, video_id: str, frame: int) -> Scene:
    timeline, boxes, truth = events.timeline, events.replay.boxes, events.replay.truth
    video = timeline.numbers.get_loc(video_id)
    position = timeline.offsets[video] + frame
    if timeline.still[video]:
        drawn = timeline.dataset.boxes[timeline.dataset.boxes["video_id"] == video_id]
        ids, true = drawn["polyp_id"], drawn[CORNERS].to_numpy(float)
    else:
        shown = np.flatnonzero((truth.spans[0] <= position) & (position < truth.spans[1]))
        owner, true = truth.at(shown, np.full(len(shown), position))
        ids = timeline.appearances["polyp_id"].iloc[shown[owner]]
    box = boxes.at(np.array([position]))[1]
    box = box[np.argsort(-boxes.levels[box], kind="stable")]
    found, raised = boxes.corners(box), boxes.levels[box] >= events.level
    pairs = found[:, None], true
    on_polyp = iou(*pairs) >= LEAST_IOU if timeline.still[video] else localises(*pairs)
    best_on_one = (on_polyp & (on_polyp.cumsum(axis=0) == 1)).any(axis=1)
    kept = best_on_one | (raised & (np.arange(len(box)) < MOST_BOXES))
    scores = boxes.thresholds_of(boxes.levels[box[kept]])
    return Scene(ids.to_numpy(), true, found[kept], scores, raised[kept])
