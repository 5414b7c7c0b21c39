"""The report that sets detectors side by side."""

from pathlib import Path

from deep2.evaluation.comparison import Comparison
from deep2.reports import figures, tables
from deep2.reports.evaluation import settings_of
from endocore.report import write_report

MOST_POLYPS = 500


def write_comparison_report(comparison: Comparison, folder: Path) -> Path:
    summaries, first = comparison.summary["detectors"], comparison.first
    synthetic = comparison.synthetic
    curve = None
    if first.summary["polyps"]:
        curve = figures.publish(
            figures.curves(comparison.evaluations), folder / "curves", synthetic
        )
    polyps = comparison.polyps.head(MOST_POLYPS).round(2)
    header = ["Video", "Polyp", "First frame", "Last frame", "In view, s", *polyps.columns[5:]]
    return write_report(
        folder / "comparison.html",
        "deep2",
        "comparison.html",
        title="Polyp detection: comparison",
        subtitle=tables.describe_data(first.summary),
        synthetic=synthetic,
        notes=comparison.notes,
        settings=settings_of(first),
        detectors=tables.detectors(summaries),
        differences=tables.differences(comparison.differences),
        curve=curve,
        polyps=tables.Table(header, polyps.to_numpy().tolist()),
        disputed=len(comparison.polyps),
    )
