"""The page on which a reader classes false alarms, and the report of the answers."""

from pathlib import Path

from deep2.metrics.intervals import METHODS
from deep2.metrics.review.answers import Counted
from deep2.metrics.review.record import CLASSES, RECORD_FILE, SAME, ReviewRecord
from deep2.reports import tables
from deep2.reports.files import write_tables
from endocore.io.files import write_json
from endocore.io.tables.cells import escape_formula
from endocore.report import write_report

PAGE_FILE = "review.html"
FINDINGS_FILE = "findings.html"
FILES = (PAGE_FILE, RECORD_FILE, "clips")


def clip_names(review: ReviewRecord) -> list[str]:
    return [f"clips/{number:05d}.mp4" for number in range(1, len(review.alarms) + 1)]


def write_review(review: ReviewRecord, folder: Path) -> None:
    write_json(folder / RECORD_FILE, review.model_dump(mode="json"))
    shown = [
        alarm.model_dump(exclude={"boxes"}) | {"clip": clip, "cell": escape_formula(alarm.video_id)}
        for clip, alarm in zip(clip_names(review), review.alarms, strict=True)
    ]
    write_report(
        folder / PAGE_FILE,
        "deep2",
        "review.html",
        title="Review of false alarms",
        subtitle=tables.describe_review(review.summary),
        synthetic=review.synthetic,
        script="review.js" if shown else None,
        review={"key": review.key, "classes": [*CLASSES, SAME], "same": SAME, "alarms": shown},
    )


def write_findings(counted: Counted, folder: Path) -> None:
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
        subtitle=tables.describe_review(summary),
        synthetic=summary["synthetic"],
        notes=summary["notes"],
        settings=[
            ("Operating point", tables.describe_point(summary)),
            ("Protocol", summary["protocol"]),
            ("Sampling seed", summary["seed"]),
            ("95% intervals", METHODS[summary["intervals"]]),
        ],
        rates=tables.findings(summary["rates"]),
        polyps=counted.polyps,
    )
