"""Which procedures a review takes, and their false alarms."""

import numpy as np

from deep2.data import Dataset
from deep2.metrics.best_point import data_name
from deep2.metrics.counting.events import Events
from deep2.metrics.counting.timeline import Timeline
from deep2.metrics.protocols import Protocol
from deep2.metrics.review.record import Alarm
from endocore.errors import InputError
from endocore.io.files import key_of

MOST_ALARMS = 10_000


def sample_procedures(dataset: Dataset, procedures: int, seed: int, with_polyps: bool) -> Dataset:
    """Ranking by a hash makes a larger sample hold a smaller one, whatever the order of rows."""
    if procedures < 1:
        raise InputError(f"Cannot review {procedures} procedures. Ask for 1 or more.")
    free = set(Timeline(dataset).counted["video_id"])
    free -= set() if with_polyps else set(dataset.polyps["video_id"])
    if not free:
        raise InputError(
            f"{dataset.source}: none of the {data_name(dataset)} is polyp-free, so there is "
            "nothing to review. Choose another split with --split, or add --with-polyps."
        )
    return dataset.select(sorted(free, key=lambda video_id: key_of(seed, video_id))[:procedures])


def alarms_to_review(events: Events, protocol: Protocol) -> list[Alarm]:
    table, replay = events.alarms(protocol), events.replay
    if len(table) > MOST_ALARMS:
        raise InputError(
            f"{len(table):,} false alarms are past the limit of {MOST_ALARMS:,} for one review. "
            "Raise the threshold, or lower --procedures."
        )
    positions = replay.positions[events.false]
    frame, box = replay.boxes.at(positions)
    best_first = np.lexsort((-replay.boxes.levels[box], frame))
    corners = replay.boxes.corners(box[best_first][np.unique(frame, return_index=True)[1]])
    frames = positions - replay.timeline.offsets[replay.video[events.false]]
    boxes = np.column_stack([frames, corners.round(2)])
    firsts = np.searchsorted(positions, replay.timeline.positions(table, "first_frame"))
    fields = table[[name for name in Alarm.model_fields if name in table]].to_dict("records")
    return [
        Alarm(**row, boxes=boxes[first : first + count].tolist())
        for row, first, count in zip(fields, firsts, table["false_frames"], strict=True)
    ]
