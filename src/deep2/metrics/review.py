"""A review of false alarms: its sample, its record, the answers and the labels that they give."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from deep2.data import Dataset, checks
from deep2.data.box_origins import CONFIRMED, ORIGIN_COLUMN
from deep2.data.dataset import BOX_COLUMNS, POLYP_KEY, SPAN
from deep2.data.proposals import as_annotations, with_polyps
from deep2.data.reading.draft import table_of
from deep2.geometry import CORNERS
from deep2.metrics.best_point import data_name
from deep2.metrics.counting.events import Events
from deep2.metrics.counting.timeline import Timeline
from deep2.metrics.intervals import Intervals
from deep2.metrics.protocols import Protocol
from deep2.metrics.summary import POINT_KEYS
from deep2.operating_point import OperatingPoint
from deep2.predictions.fingerprints import fingerprints_of
from deep2.ranges import runs_of
from endocore.account import LeftOut
from endocore.config import Settings, parse_settings
from endocore.errors import InputError, did_you_mean, some_of
from endocore.io.files import MAX_EXPORT_MIB, key_of, read_json
from endocore.io.tables import TableLike, is_no_value, read_table, table_name
from endocore.stats import flat

RECORD_FILE = "review.json"
POLYP_CLASSES = ("adenoma", "hyperplastic")
RELEVANT_CLASSES = (*POLYP_CLASSES, "second look")
HARMLESS_CLASSES = ("inflammation", "bubble", "fold", "stool", "other", "instrument")
# The reader could not judge the clip, so it enters no sum and gives no label.
UNREADABLE = "unreadable"
CLASSES = (*RELEVANT_CLASSES, *HARMLESS_CLASSES, UNREADABLE)
# One polyp often raises several alarms, and must still count as one finding.
SAME = "same as previous"
CONTEXT_S = 1.0
MOST_ALARM_S = 4.0


MOST_ALARMS = 10_000


RELEVANT = "clinically relevant"
# The saved file also has these, for the reader's own use.
_OTHER_COLUMNS = dict.fromkeys(["video_id", *SPAN, "synthetic"], str)


class Alarm(Settings):
    """One false alarm under review.

    `boxes` holds the best box of each false frame: frame, x1, y1, x2, y2.
    """

    video_id: str
    first_frame: int
    last_frame: int
    peak_frame: int
    start_s: float
    duration_s: float
    boxes: list[tuple[int, float, float, float, float]]

    def shown_frames(self, edges: np.ndarray) -> range:
        """The alarm, or the part of a long one around its best frame, with context either side."""
        start, end = edges[self.first_frame], edges[self.last_frame + 1]
        start = max(start, min(edges[self.peak_frame] - MOST_ALARM_S / 2, end - MOST_ALARM_S))
        end = min(end, start + MOST_ALARM_S)
        return range(*np.searchsorted(edges[:-1], [start - CONTEXT_S, end + CONTEXT_S]))


class Reading(Settings):
    format: str | None = None
    fps: float | None = None
    labels: tuple[str, ...] | None = None


class ReviewRecord(Settings):
    """What a review sampled and showed.

    patients: of each sampled procedure, with or without an alarm.
    dataset, reading: its path from the review's folder, and how it was read.
    videos_given: how many the dataset had, before the split and the sample were taken.
    hidden: by video, the frames of the clips that were hidden. Earlier releases kept no list.
    blind: the alarms, numbered from 1, whose clip hid every frame with a box.
    covered: a sentence on how much of the clips is covered.
    """

    data: str
    seed: int
    point: OperatingPoint
    protocol: str
    synthetic: bool
    notes: list[str]
    patients: dict[str, str]
    alarms: list[Alarm]
    with_polyps: bool = False
    dataset: str = ""
    reading: Reading = Reading()
    fingerprints: dict[str, str] = Field(default_factory=dict)
    videos_given: int | None = None
    left_out: list[LeftOut] = Field(default_factory=list)
    uncovered: bool = False
    hidden: dict[str, list[int]] | None = None
    blind: list[int] = Field(default_factory=list)
    covered: str = ""

    def hidden_in(self, video_id: str) -> set[int]:
        return set((self.hidden or {}).get(video_id, ()))

    @property
    def key(self) -> str:
        """A key that ties saved answers to exactly these alarms, covered or not.

        The letter keeps it text in a spreadsheet.
        """
        alarms = [alarm.model_dump() for alarm in self.alarms]
        return "ru"[self.uncovered] + key_of(self.patients, alarms)[:12]

    @property
    def summary(self) -> dict[str, Any]:
        return {
            "review": self.key,
            "procedures": len(self.patients),
            "false_alarms": len(self.alarms),
            "hidden_frames": None if self.hidden is None else sum(map(len, self.hidden.values())),
            "left_out": [asdict(entry) for entry in self.left_out],
            **self.point.model_dump(include=set(POINT_KEYS)),
            **self.model_dump(
                include={
                    "data",
                    "seed",
                    "protocol",
                    "synthetic",
                    "notes",
                    "with_polyps",
                    "uncovered",
                }
            ),
        }


def read_record(folder: Path) -> ReviewRecord:
    path = folder / RECORD_FILE
    if not path.is_file():
        raise InputError(
            f"{folder}: has no {RECORD_FILE}. Give the folder that `deep2 review --out` wrote."
        )
    return parse_settings(ReviewRecord, read_json(path, MAX_EXPORT_MIB), str(path))


def sample_procedures(dataset: Dataset, procedures: int, seed: int, with_polyps: bool) -> Dataset:
    """A seeded sample of the videos.

    Ranking by a hash makes a larger sample hold a smaller one, whatever the order of rows.
    """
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


@dataclass(frozen=True)
class Counted:
    """A review's answers, counted.

    `polyps` and `boxes` are the confirmed polyps, as rows for the dataset's own tables.

    `classes` has the reader's answer for each alarm.
    """

    summary: dict[str, Any]
    polyps: pd.DataFrame
    boxes: pd.DataFrame
    classes: pd.DataFrame

    @property
    def rates(self) -> pd.DataFrame:
        return pd.DataFrame(self.summary["rates"])


def _classes(answers: TableLike, review: ReviewRecord) -> pd.Series:
    """The class of each alarm, in the review's order. An alarm with no answer is not "nothing"."""
    optional, path = {"class": str} | _OTHER_COLUMNS, table_name(answers)
    table = read_table(answers, {"review": str, "alarm": int}, optional, others=False)
    if "class" not in table:
        raise InputError(f"{path}: no column `class`. Restore it.")
    if (table["review"] != review.key).any():
        raise InputError(
            f"{path}: holds the answers to another review. Give the folder of that review."
        )
    numbers = pd.RangeIndex(1, len(review.alarms) + 1)
    odd = table["alarm"][table["alarm"].duplicated() | ~table["alarm"].isin(numbers)]
    if len(odd):
        raise InputError(
            f"{path}: alarm {some_of(odd)} is repeated or unknown. Save it again, with one "
            "reader's answers in each file."
        )
    written = table.set_index("alarm").reindex(numbers)["class"].fillna("")
    classes = written.astype(str).str.lower().str.replace(r"[\s_-]+", " ", regex=True)
    if len(blank := numbers[is_no_value(written)]):
        raise InputError(
            f"{path}: no class for alarm {some_of(blank)}, so the rates would be too low. "
            f"Finish the review, with `{UNREADABLE}` where a clip cannot be judged, and save again."
        )
    if len(unknown := classes[~classes.isin([*CLASSES, SAME])]):
        hint = did_you_mean(unknown.iloc[0], CLASSES) or f". Use {', '.join(CLASSES)}."
        raise InputError(
            f"{path}: alarm {unknown.index[0]} has the class `{unknown.iloc[0]}`{hint}"
        )
    return classes.reset_index(drop=True)


def classed_alarms(answers: TableLike, review: ReviewRecord) -> pd.DataFrame:
    """Each alarm with the reader's `class`, and the `review_class` and `polyp_id` it comes to."""
    alarms = pd.DataFrame(
        [alarm.model_dump() for alarm in review.alarms], columns=["video_id", *SPAN, "boxes"]
    )
    classes = _classes(answers, review)
    alarms["class"], alarms["new"] = classes, classes != SAME
    if len(orphans := alarms.index[~alarms["new"] & ~alarms["video_id"].duplicated()]):
        raise InputError(
            f"{table_name(answers)}: alarm {some_of(orphans + 1)} is `{SAME}` but comes first in "
            "its video. Give it a class."
        )
    classes = classes.mask((alarms.index + 1).isin(review.blind), UNREADABLE)
    alarms["review_class"] = classes.where(alarms["new"]).ffill()
    alarms["polyp_id"] = [f"review-{number}" for number in alarms["new"].cumsum()]
    return alarms


def shown_spans(first: int, last: int, hidden: set[int]) -> list[tuple[int, int]]:
    """The first and last frame of each part of an alarm that was not hidden."""
    return runs_of(set(range(first, last + 1)) - hidden)


def count_answers(review: ReviewRecord, alarms: pd.DataFrame, intervals: str) -> Counted:
    """The rates of `classed_alarms`, and their polyps without any frame that was hidden."""
    method = Intervals(intervals)
    procedures, patients = list(review.patients), list(review.patients.values())
    groups = {name: [name] for name in CLASSES} | {RELEVANT: list(RELEVANT_CLASSES)}
    rates = []
    for name, members in groups.items():
        videos = alarms["video_id"][alarms["new"] & alarms["review_class"].isin(members)]
        rate = method.rate(videos.value_counts().reindex(procedures, fill_value=0), patients)
        counts = {"class": name, "findings": len(videos), **flat(per_procedure=rate)}
        rates.append(counts | {"includes": ", ".join(members)})

    confirmed = alarms[alarms["review_class"].isin(POLYP_CLASSES)].reset_index(drop=True)
    hidden = {video_id: review.hidden_in(video_id) for video_id in set(confirmed["video_id"])}
    polyps = pd.DataFrame(
        [
            (alarm.video_id, alarm.polyp_id, *span, alarm.review_class)
            for alarm in confirmed.itertuples()
            for span in shown_spans(alarm.first_frame, alarm.last_frame, hidden[alarm.video_id])
        ],
        columns=[*POLYP_KEY, *SPAN, "review_class"],
    )
    boxes = pd.DataFrame(
        [
            (alarm.video_id, frame, alarm.polyp_id, *corners)
            for alarm in confirmed.itertuples()
            for frame, *corners in alarm.boxes
            if frame not in hidden[alarm.video_id]
        ],
        columns=["video_id", "frame", "polyp_id", *CORNERS],
    )
    summary: dict[str, Any] = review.summary | {"rates": rates, "intervals": intervals}
    if unread := int((alarms["review_class"] == UNREADABLE).sum()):
        summary["notes"].append(
            f"{unread:,} of {len(alarms):,} clips were unreadable or hidden. Some of them may "
            "show polyps, so the other rates may be too low."
        )
    numbers = pd.DataFrame({"review": review.key, "alarm": alarms.index + 1})
    return Counted(summary, polyps, boxes, numbers.join(alarms[["video_id", *SPAN, "class"]]))


def check_reviewed(dataset: Dataset, review: ReviewRecord) -> None:
    """Refuses a dataset with other videos than were reviewed, or with these answers already."""
    alarms = table_of([(a.video_id, a.last_frame) for a in review.alarms], ["video_id", "frame"])
    problems = [
        *checks.unknown_videos(dataset.source, alarms, dataset.videos),
        *checks.frames_outside(dataset.source, alarms, dataset.videos, "frame", "frame"),
    ]
    now = fingerprints_of(dataset, review.fingerprints)
    if changed := [i for i, fingerprint in now.items() if fingerprint != review.fingerprints[i]]:
        problems.append(
            f"{dataset.source}: video {some_of(changed)} is not the one that was reviewed. Name "
            "the reviewed dataset with --dataset."
        )
    checks.refuse(problems)
    if dataset.polyps["polyp_id"].str.endswith(review.key).any():
        raise InputError(
            f"{dataset.source}: already holds polyps of this review. Name the dataset as it was "
            "before with --dataset."
        )


def with_answers(dataset: Dataset, review: ReviewRecord, classed: pd.DataFrame) -> Dataset:
    """A copy of the dataset with the answers of `classed_alarms` as its labels.

    An answer holds only for the frames that its clip showed. A polyp is likely to be in view a
    little longer than the detector saw it, so the frames around it are no longer polyp-free.
    """
    labels = sorted(set(dataset.boxes["label"]))
    boxes, polyps, kinds, unknown, hard = [], [], [], [], []
    for alarm, answer in zip(review.alarms, classed.itertuples(), strict=True):
        video_id, kind = alarm.video_id, answer.review_class
        edges = dataset.frame_edges(video_id)
        shown, hidden = alarm.shown_frames(edges), review.hidden_in(video_id)
        seen = [box for box in alarm.boxes if box[0] in shown and box[0] not in hidden]
        if kind in HARMLESS_CLASSES:
            hard += [(video_id, box[0]) for box in seen]
        if kind not in RELEVANT_CLASSES:
            continue
        limits = edges[alarm.first_frame] - CONTEXT_S, edges[alarm.last_frame + 1] + CONTEXT_S
        doubtful = np.intersect1d(
            np.arange(*np.searchsorted(edges[:-1], limits)), dataset.empty_frames(video_id)
        )
        if kind in POLYP_CLASSES:
            polyp_id = f"{answer.polyp_id}-{review.key}"
            label = kind if kind in labels else labels[0] if len(labels) == 1 else "polyp"
            boxes += [(video_id, frame, polyp_id, *corners, label) for frame, *corners in seen]
            for span in shown_spans(alarm.first_frame, alarm.last_frame, hidden):
                polyps.append((video_id, polyp_id, *span))
                kinds.append(kind)
        unknown += [(video_id, frame) for frame in doubtful.tolist()]

    spans = table_of(polyps, POLYP_KEY + SPAN)
    described = spans.assign(review_class=kinds, **{ORIGIN_COLUMN: CONFIRMED}) if kinds else spans
    # Ignoring a confirmed polyp's own frames would keep its boxes out of training.
    in_view = {(i, frame) for i, _, first, last in polyps for frame in range(first, last + 1)}
    frames = table_of(set(unknown) - in_view, ["video_id", "frame"]).groupby("video_id")["frame"]
    ignore = table_of([(i, *run) for i, f in frames for run in runs_of(f)], ["video_id", *SPAN])
    copy = replace(
        with_polyps(dataset, as_annotations(table_of(boxes, BOX_COLUMNS), dataset), described),
        ignore=pd.concat([dataset.ignore, ignore], ignore_index=True),
        synthetic=dataset.synthetic or review.synthetic,
    )
    return copy.with_hard_negatives(table_of(hard, ["video_id", "frame"]))
