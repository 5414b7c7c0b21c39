"""The report that sets detectors side by side."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from deep2.data import Dataset
from deep2.metrics.comparison import Compared
from deep2.metrics.summary import Results
from deep2.reports import figures, tables
from deep2.reports.evaluation import flow_of, paper_caption, settings_of, study_tables
from deep2.reports.failures import disputes_of
from deep2.reports.tables import file_names, write_tables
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
    "false_alarms",
)
FIGURES = {"curve": "curves", "precision_recall": "precision_recall_curves", "froc": "froc_curves"}
FILES = file_names(
    TABLES, FIGURES.values(), PAGE_FILE, "comparison.json", "comparison.tex", "comparison.md"
)


def origins_of_points(comparison: Compared[Results]) -> str:
    """Where the points come from, such as "given for a; chosen on val videos of x for b"."""
    names: dict[str, list[str]] = {}
    for name, one in comparison.evaluations.items():
        if one.point:
            origin = one.point.chosen_on
            names.setdefault(origin if origin == "given" else f"chosen on {origin}", []).append(
                name
            )
    return "; ".join(f"{origin} for {', '.join(of)}" for origin, of in names.items()) or "none"


def paper_tables(comparison: Compared[Results], form: Callable[..., str]) -> str:
    each, budget = comparison.evaluations, comparison.first.budget
    points = f"Operating points: {origins_of_points(comparison)}"
    pairs = "Paired differences. If every patient shows the same difference, there is no interval"
    return "\n".join(
        [
            *study_tables(each, form, points),
            form(
                paper_caption(each.values(), f"{points}. Limits: {budget}"),
                *tables.detectors(each, for_paper=True),
            ),
            form(
                paper_caption(each.values(), points, pairs),
                *tables.differences(comparison.pairs).defined(slice(2, 3)),
            ),
        ]
    )


def _identity(one: Results) -> str:
    model = one.provenance.get("model", one.detector)
    return one.detector if model == one.detector else f"{one.detector} (model {model})"


def write_comparison(
    comparison: Compared[Results],
    whole: Dataset,
    folder: Path,
    pictures: int | None,
    uncovered: bool,
) -> None:
    """Writes the tables, figures and page. `whole` is the dataset with all its splits."""
    evaluations, first = comparison.evaluations, comparison.first
    fronts = {name: one.frontier for name, one in comparison.evaluations.items()}
    contents = (
        pd.concat(fronts, names=["detector"]).reset_index(0),
        comparison.detectors,
        pd.DataFrame(comparison.differences),
        comparison.precision_differences,
        comparison.polyps,
        comparison.boxes,
        comparison.alarms,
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
        title=f"{tables.task_of(evaluations.values())}: comparison of {', '.join(evaluations)}",
        subtitle=tables.describe_data(first),
        synthetic=comparison.synthetic,
        uncovered=uncovered,
        flow=flow_of(whole, first, comparison.left_out),
        notes=comparison.notes,
        settings=[*named, ("Operating points", origins_of_points(comparison)), *settings_of(first)],
        studies=tables.studies(evaluations),
        detectors=tables.detectors(evaluations),
        differences=tables.differences(comparison.pairs),
        figures=figures.publish(comparison.evaluations, folder, FIGURES),
        causes=tables.causes(evaluations),
        failures=disputes_of(comparison, pictures, uncovered),
        agree=sum(one.events is not None for one in evaluations.values()) > 1
        and comparison.polyps.empty
        and comparison.boxes.empty,
    )
