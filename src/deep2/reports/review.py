"""The page on which a reader classes false alarms, and the report of the answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from deep2.metrics.intervals import METHODS
from deep2.metrics.review import (
    CLASSES,
    RECORD_FILE,
    RELEVANT,
    SAME,
    UNREADABLE,
    Counted,
    ReviewRecord,
)
from deep2.reports import tables
from deep2.reports.tables import write_tables
from endocore.io.files import write_json
from endocore.io.tables.cells import escape_formula
from endocore.report import write_report
from endocore.stats import estimate_of

PAGE_FILE = "review.html"
FINDINGS_FILE = "findings.html"
FILES = (PAGE_FILE, RECORD_FILE, "clips")
KEYS = dict(zip("12345678I09", [*CLASSES, SAME], strict=True))


@dataclass(frozen=True)
class AlarmClip:
    """What an alarm's clip shows.

    edges: the second at which each of its frames starts, and its end.
    best: the frame of the clip that its still shows.
    hidden: the reason for each hidden frame, by its number in the video.
    is_blind: every frame with a box is hidden.
    """

    edges: list[float]
    best: int
    hidden: dict[int, str]
    is_blind: bool


def describe_review(summary: Mapping[str, Any]) -> str:
    return (
        f"{'All' if summary['with_polyps'] else 'Polyp-free'} {summary['data']}: "
        f"{tables.counted(summary['false_alarms'], 'false alarm')} in "
        f"{tables.counted(summary['procedures'], 'procedure')}"
    )


def rates_table(rates: Sequence[Mapping[str, Any]]) -> tables.Table:
    names = {RELEVANT: f"{RELEVANT}, including second looks"}
    rows = [
        [
            names.get(row["class"], row["class"]),
            row["findings"],
            estimate_of(row, "per_procedure").text(),
        ]
        for row in rates
    ]
    return tables.Table(["Class", "Findings", "Per procedure (95% interval)"], rows)


def _flow(review: ReviewRecord) -> dict[str, Any]:
    sampled, kind = len(review.patients), "" if review.with_polyps else "polyp-free "
    return {
        "given": f"{review.videos_given or sampled:,} videos",
        "analysed": f"{len(review.alarms):,} false alarms in a sample of {sampled:,} "
        f"{kind}{review.data}",
    }


def clip_names(review: ReviewRecord) -> list[str]:
    return [f"clips/{number:05d}.mp4" for number in range(1, len(review.alarms) + 1)]


def write_review(review: ReviewRecord, clips: Sequence[AlarmClip], folder: Path) -> None:
    write_json(folder / RECORD_FILE, review.model_dump(mode="json"))
    shown = [
        alarm.model_dump(exclude={"boxes"})
        | {"clip": name, "still": name.replace(".mp4", ".jpg"), "edges": clip.edges}
        | {"best": clip.best, "blind": clip.is_blind, "cell": escape_formula(alarm.video_id)}
        | {"hidden": len(clip.hidden), "why": ", ".join(sorted(set(clip.hidden.values())))}
        for name, alarm, clip in zip(clip_names(review), review.alarms, clips, strict=True)
    ]
    write_report(
        folder / PAGE_FILE,
        "deep2",
        "review.html",
        title="Review of false alarms",
        subtitle=describe_review(review.summary),
        synthetic=review.synthetic,
        script="review.js" if shown else None,
        uncovered=review.uncovered,
        review={"key": review.key, "same": SAME, "unreadable": UNREADABLE, "alarms": shown},
        keys=KEYS,
        covered=review.covered,
        # The page goes to a reader, who has no need of the names of other files.
        left_out=[replace(entry, names=()) for entry in review.left_out],
        **_flow(review),
    )


def write_findings(counted: Counted, review: ReviewRecord, folder: Path) -> None:
    summary = counted.summary
    write_tables(folder, {"rates": counted.rates, "classes": counted.classes}, summary["synthetic"])
    # These become rows of a dataset's tables, so they take no further column.
    write_tables(folder, {"new_polyps": counted.polyps, "new_boxes": counted.boxes}, False)
    write_json(folder / "findings.json", summary)
    write_report(
        folder / FINDINGS_FILE,
        "deep2",
        "findings.html",
        title="Subtle polyps among false alarms",
        subtitle=describe_review(summary),
        synthetic=summary["synthetic"],
        notes=summary["notes"],
        settings=[
            ("Operating point", tables.point_and_origin(review.point)),
            ("Protocol", summary["protocol"]),
            ("Sampling seed", summary["seed"]),
            ("95% intervals", METHODS[summary["intervals"]]),
        ],
        rates=rates_table(summary["rates"]),
        polyps=counted.polyps,
        left_out=review.left_out,
        **_flow(review),
    )
