"""A reader's answers as rates per procedure and rows for the dataset."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from deep2.data.dataset import POLYP_KEY, SPAN
from deep2.geometry import CORNERS
from deep2.metrics.intervals import Intervals
from deep2.metrics.review.record import CLASSES, POLYP_CLASSES, RELEVANT_CLASSES, SAME, ReviewRecord
from endocore.errors import InputError, did_you_mean, some_of
from endocore.io.tables import read_table
from endocore.stats import flat


@dataclass(frozen=True)
class Counted:
    """`polyps` and `boxes` are the confirmed polyps, as rows for the dataset's own tables.

    `classes` has the reader's answer for each alarm.
    """

    summary: dict[str, Any]
    polyps: pd.DataFrame
    boxes: pd.DataFrame
    classes: pd.DataFrame

    @property
    def rates(self) -> pd.DataFrame:
        return pd.DataFrame(self.summary["rates"])


def _classes(path: Path, review: ReviewRecord) -> pd.Series:
    """The class of each alarm, in the review's order. An alarm with no answer is not "nothing"."""
    table = read_table(path, {"review": str, "alarm": int}, {"class": str})
    if "class" not in table:
        raise InputError(f"{path}: no column `class`. Restore it.")
    if (table["review"] != review.key).any():
        raise InputError(f"{path}: answers another review. Give the folder that it belongs to.")
    numbers = pd.RangeIndex(1, len(review.alarms) + 1)
    odd = table["alarm"][table["alarm"].duplicated() | ~table["alarm"].isin(numbers)]
    if len(odd):
        raise InputError(f"{path}: alarm {some_of(odd)} is repeated or unknown. Save it again.")
    written = table.set_index("alarm").reindex(numbers)["class"].fillna("")
    classes = written.astype(str).str.lower().str.replace(r"[\s_-]+", " ", regex=True)
    if len(blank := numbers[classes == ""]):
        raise InputError(
            f"{path}: no class for alarm {some_of(blank)}, so the rates would be too low. "
            "Finish the review and save again."
        )
    if len(unknown := classes[~classes.isin([*CLASSES, SAME])]):
        hint = did_you_mean(unknown.iloc[0], CLASSES) or f". Use {', '.join(CLASSES)}."
        raise InputError(
            f"{path}: alarm {unknown.index[0]} has the class `{unknown.iloc[0]}`{hint}"
        )
    return classes.reset_index(drop=True)


def classed_alarms(path: Path, review: ReviewRecord) -> pd.DataFrame:
    alarms = pd.DataFrame(
        [alarm.model_dump() for alarm in review.alarms], columns=["video_id", *SPAN, "boxes"]
    )
    classes = _classes(path, review)
    alarms["class"], alarms["new"] = classes, classes != SAME
    if len(orphans := alarms.index[~alarms["new"] & ~alarms["video_id"].duplicated()]):
        raise InputError(
            f"{path}: alarm {some_of(orphans + 1)} is `{SAME}` but comes first in its video. "
            "Give it a class."
        )
    alarms["review_class"] = classes.where(alarms["new"]).ffill()
    alarms["polyp_id"] = [f"review-{number}" for number in alarms["new"].cumsum()]
    return alarms


def count_answers(review: ReviewRecord, answers: Path, intervals: str) -> Counted:
    method, alarms = Intervals(intervals), classed_alarms(answers, review)
    procedures, patients = list(review.patients), list(review.patients.values())
    groups = {name: [name] for name in CLASSES} | {"clinically relevant": list(RELEVANT_CLASSES)}
    rates = []
    for name, members in groups.items():
        videos = alarms["video_id"][alarms["new"] & alarms["review_class"].isin(members)]
        rate = method.rate(videos.value_counts().reindex(procedures, fill_value=0), patients)
        rates.append({"class": name, "findings": len(videos), **flat(per_procedure=rate)})

    confirmed = alarms[alarms["review_class"].isin(POLYP_CLASSES)].reset_index(drop=True)
    polyps = confirmed[[*POLYP_KEY, *SPAN, "review_class"]]
    boxes = pd.DataFrame(
        [
            (alarm.video_id, frame, alarm.polyp_id, *corners)
            for alarm in confirmed.itertuples()
            for frame, *corners in alarm.boxes
        ],
        columns=["video_id", "frame", "polyp_id", *CORNERS],
    )
    summary = review.summary | {"rates": rates, "intervals": intervals}
    numbers = pd.DataFrame({"review": review.key, "alarm": alarms.index + 1})
    return Counted(summary, polyps, boxes, numbers.join(alarms[["video_id", *SPAN, "class"]]))
