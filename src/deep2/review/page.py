"""Sample polyp-free procedures, and write the page on which their false alarms are classed."""

from pathlib import Path
from typing import Any

import numpy as np

from deep2.data import Dataset
from deep2.detectors import Model
from deep2.evaluation.sources import (
    Source,
    filters_for,
    open_dataset,
    videos_to_score,
)
from deep2.metrics.best_point import data_name
from deep2.metrics.events import Events
from deep2.metrics.protocols import Protocol, find_protocol
from deep2.metrics.replay import Replay
from deep2.metrics.timeline import Timeline
from deep2.operating_point import Budget
from deep2.predictions import Predictions
from deep2.reports.tables import describe_review
from deep2.review.clips import write_clips
from deep2.review.record import CLASSES, PAGE_FILE, RECORD_FILE, SAME, Alarm, Review, read_record
from endocore.errors import InputError, some_of
from endocore.io.files import key_of, write_json
from endocore.io.outputs import check_result
from endocore.io.tables.cells import escape_formula
from endocore.progress import progress
from endocore.report import write_report

MOST_ALARMS = 10_000


def _sample(dataset: Dataset, procedures: int, seed: int) -> Dataset:
    """Ranking by a hash makes a larger sample hold a smaller one, whatever the order of rows."""
    if procedures < 1:
        raise InputError(f"Cannot review {procedures} procedures. Ask for 1 or more.")
    free = set(Timeline(dataset).counted["video_id"]) - set(dataset.polyps["video_id"])
    if not free:
        raise InputError(
            f"{dataset.source}: none of the {data_name(dataset)} is polyp-free, so there is "
            "nothing to review. Choose another split with --split."
        )
    return dataset.select(sorted(free, key=lambda video_id: key_of(seed, video_id))[:procedures])


def _alarms(events: Events, protocol: Protocol) -> list[Alarm]:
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


def _write(review: Review, dataset: Dataset, folder: Path) -> None:
    if (folder / RECORD_FILE).exists() and read_record(folder).key != review.key:
        raise InputError(
            f"{folder}: holds another review, whose answers would be lost. Choose another folder."
        )
    clips = [f"clips/{number:05d}.mp4" for number in range(1, len(review.alarms) + 1)]
    by_video: dict[str, dict[Path, Alarm]] = {}
    for clip, alarm in zip(clips, review.alarms, strict=True):
        by_video.setdefault(alarm.video_id, {})[folder / clip] = alarm
    for video_id, alarms in progress(by_video.items(), "Cutting clips"):
        write_clips(dataset.open(video_id), dataset.frame_edges(video_id), alarms)
    write_json(folder / RECORD_FILE, review.model_dump(mode="json"))
    shown = [
        alarm.model_dump(exclude={"boxes"}) | {"clip": clip, "cell": escape_formula(alarm.video_id)}
        for clip, alarm in zip(clips, review.alarms, strict=True)
    ]
    write_report(
        folder / PAGE_FILE,
        "deep2",
        "review.html",
        title="Review of false alarms",
        subtitle=describe_review(review.summary),
        synthetic=review.synthetic,
        script="review.js" if shown else None,
        review={"key": review.key, "classes": [*CLASSES, SAME], "same": SAME, "alarms": shown},
    )


def make_review(
    dataset: str | Path | Dataset,
    out: str | Path,
    *,
    model: Model | None = None,
    predictions: str | Path | Predictions | None = None,
    split: str | None = None,
    threshold: float | None = None,
    k: int | None = None,
    n: int | None = None,
    protocol: str | Protocol = "deep2",
    merge_gap: float | None = None,
    procedures: int = 200,
    seed: int = 0,
    prediction_format: str | None = None,
    **reading: Any,
) -> Review:
    """Write `review.html` and its clips into `out`, for up to `procedures` polyp-free videos.

    The detector, split and operating point are settled as in `evaluate`.
    """
    protocol, folder = find_protocol(protocol).changed(merge_gap_s=merge_gap), Path(out)
    check_result(folder, ())
    whole = open_dataset(dataset, **reading)
    scored = videos_to_score(whole, split)
    sample = _sample(scored, procedures, seed)
    source = Source(whole, model, predictions, prediction_format)
    notes = source.check_unseen(sample, asked_by_split=bool(split))
    point = source.given_point(threshold, k, n) or source.choose_on(
        source.choosing_split(scored) or split, Budget(), protocol, filters_for(k, n)
    )
    if point is None:
        raise InputError(
            f"No operating point finds a polyp within {Budget()}. Give one with --threshold."
        )
    if len(sample.videos) < procedures:
        notes.append(f"All {len(sample.videos)} polyp-free videos were taken; there are no more.")
    found, timeline = source.predictions(sample), Timeline(sample)
    if silent := sorted(set(sample.videos["video_id"]) - set(found.boxes["video_id"].unique())):
        notes.append(
            f"{len(silent)} of {len(sample.videos)} procedures have no prediction, and count as "
            f"having no alarm: {some_of(silent)}."
        )
    alarms = _alarms(Events(Replay(timeline, found.boxes), point), protocol)
    if not alarms:
        notes.append("There is no false alarm to review. Lower --threshold to see fainter ones.")
    review = Review(
        data=data_name(sample),
        seed=seed,
        point=point,
        protocol=str(protocol),
        synthetic=bool(sample.synthetic or found.provenance.get("synthetic")),
        notes=[*notes, *sample.notes, *point.cautions(timeline.fps)],
        patients=dict(sample.videos[["video_id", "patient_id"]].to_numpy().tolist()),
        alarms=alarms,
    )
    _write(review, sample, folder)
    return review
