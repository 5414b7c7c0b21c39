"""The report that sets detectors side by side."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from deep2.metrics.comparison import Compared
from deep2.metrics.diagnosis import Diagnosis
from deep2.reports import figures, tables
from deep2.reports.evaluation import paper_caption, settings_of
from deep2.reports.failure_lists import disputes_of
from deep2.reports.files import file_names, write_tables
from endocore.io.files import write_json, write_text
from endocore.report import latex_table, markdown_table, write_report

PAGE_FILE = "comparison.html"
TABLES = (
    "frontiers",
    "detectors",
    "differences",
    "precision_differences",
    "disputed_polyps",
    "disputed_boxes",
)
FIGURES = {"curve": "curves", "precision_recall": "precision_recall_curves"}
FILES = file_names(
    TABLES, FIGURES.values(), PAGE_FILE, "comparison.json", "comparison.tex", "comparison.md"
)


def paper_tables(comparison: Compared[Diagnosis], form: Callable[..., str]) -> str:
    first, synthetic = comparison.first, comparison.synthetic
    origins = {one.point.chosen_on for one in comparison.evaluations.values() if one.point}
    points = [f"Points chosen within {first.budget} on {origin}" for origin in sorted(origins)]
    each = tables.detectors(comparison.summary["detectors"])
    pairs = tables.differences(comparison.differences)
    return "\n".join(
        [
            form(paper_caption(first, synthetic, *points), *each),
            form(paper_caption(first, synthetic, "Paired differences"), *pairs),
        ]
    )


def _identity(one: Diagnosis) -> str:
    model = one.summary["provenance"].get("model", one.detector)
    return one.detector if model == one.detector else f"{one.detector} (model {model})"


def write_comparison(comparison: Compared[Diagnosis], folder: Path, pictures: int | None) -> None:
    summaries, first = comparison.summary["detectors"], comparison.first
    fronts = {name: one.frontier for name, one in comparison.evaluations.items()}
    contents = (
        pd.concat(fronts, names=["detector"]).reset_index(0),
        comparison.detectors,
        pd.DataFrame(comparison.differences),
        comparison.precision_differences,
        comparison.polyps,
        comparison.boxes,
    )
    write_tables(folder, dict(zip(TABLES, contents, strict=True)), comparison.synthetic)
    write_json(folder / "comparison.json", comparison.summary)
    write_text(folder / "comparison.tex", paper_tables(comparison, latex_table))
    write_text(folder / "comparison.md", paper_tables(comparison, markdown_table))
    named = [(f"Detector “{name}”", _identity(one)) for name, one in comparison.evaluations.items()]
    write_report(
        folder / PAGE_FILE,
        "deep2",
        "comparison.html",
        title=f"Polyp detection: comparison of {', '.join(summaries)}",
        subtitle=tables.describe_data(first.summary),
        synthetic=comparison.synthetic,
        notes=comparison.notes,
        settings=[*named, *settings_of(first)],
        detectors=tables.detectors(summaries),
        differences=tables.differences(comparison.differences),
        figures=figures.publish(comparison.evaluations, folder, FIGURES),
        causes=tables.causes(summaries),
        disputes=disputes_of(comparison, pictures),
        judged=sum(one.events is not None for one in comparison.evaluations.values()),
    )
