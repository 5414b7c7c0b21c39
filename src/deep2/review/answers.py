"""Read a reader's answers back into rates per procedure and rows for the dataset."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from deep2.data.dataset import CORNERS, POLYP_KEY, SPAN
from deep2.metrics.intervals import METHODS, Intervals
from deep2.reports import tables
from deep2.reports.files import write_tables
from deep2.review.record import CLASSES, POLYP_CLASSES, RELEVANT_CLASSES, SAME, Review, read_record
from endocore.errors import InputError, did_you_mean, some_of
from endocore.io.files import write_json
from endocore.io.tables import read_table, write_table
from endocore.report import write_report
from endocore.stats import flat


@dataclass(frozen=True)
class Findings:
    """`polyps` and `boxes` are the confirmed polyps, as rows for the dataset's own tables."""

    summary: dict[str, Any]
    polyps: pd.DataFrame
    boxes: pd.DataFrame
    report: Path

    @property
    def rates(self) -> pd.DataFrame:
        return pd.DataFrame(self.summary["rates"])


def _classes(path: Path, review: Review) -> pd.Series:
    """The class of each alarm, in the review's order. An alarm with no answer is not "nothing"."""
    table = read_table(path, {"review": str, "alarm": int}, {"class": str})
    if (table["review"] != review.key).any():
        raise InputError(f"{path}: answers another review. Give the folder that it belongs to.")
    numbers = pd.RangeIndex(1, len(review.alarms) + 1)
    odd = table["alarm"][table["alarm"].duplicated() | ~table["alarm"].isin(numbers)]
    if len(odd):
        raise InputError(f"{path}: alarm {some_of(odd)} is repeated or unknown. Save it again.")
    written = table.set_index("alarm").reindex(index=numbers, columns=["class"])["class"].fillna("")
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


def _classed_alarms(path: Path, review: Review) -> pd.DataFrame:
    alarms = pd.DataFrame(
        [alarm.model_dump() for alarm in review.alarms], columns=["video_id", *SPAN, "boxes"]
    )
    classes = _classes(path, review)
    alarms["new"] = classes != SAME
    if len(orphans := alarms.index[~alarms["new"] & ~alarms["video_id"].duplicated()]):
        raise InputError(
            f"{path}: alarm {some_of(orphans + 1)} is `{SAME}` but comes first in its video. "
            "Give it a class."
        )
    alarms["review_class"] = classes.where(alarms["new"]).ffill()
    alarms["polyp_id"] = [f"review-{number}" for number in alarms["new"].cumsum()]
    return alarms


def read_review(folder: str | Path, answers: str | Path, intervals: str = "patient") -> Findings:
    """Count the `answers` saved from the review in `folder`, and write the results there.

    Each answers file gets a subfolder of its own, so two readers' results stand side by side.
    """
    review, method = read_record(Path(folder)), Intervals(intervals)
    alarms = _classed_alarms(Path(answers), review)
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
    out = Path(folder) / f"findings-{Path(answers).stem}"
    write_tables(out, {"rates": pd.DataFrame(rates)}, review.synthetic)
    write_table(out / "new_polyps.csv", polyps)
    write_table(out / "new_boxes.csv", boxes)
    write_json(out / "findings.json", summary)
    report = write_report(
        out / "findings.html",
        "deep2",
        "findings.html",
        title="Subtle polyps among false alarms",
        subtitle=tables.describe_review(summary),
        synthetic=review.synthetic,
        notes=review.notes,
        settings=[
            ("Operating point", tables.describe_point(summary)),
            ("Protocol", review.protocol),
            ("Sampling seed", review.seed),
            ("95% intervals", METHODS[intervals]),
        ],
        rates=tables.findings(rates),
        polyps=polyps,
    )
    return Findings(summary, polyps, boxes, report)
