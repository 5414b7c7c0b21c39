"""The tables and the report of optical diagnosis."""

from collections.abc import Callable, Iterable
from itertools import groupby
from operator import attrgetter
from pathlib import Path

import pandas as pd

from deep2.metrics.optical_diagnosis import MEASURES, CallFigures, ReaderResults, TypeResults
from deep2.reports.tables import Study, Table, counted, file_names, out_of, p_value, write_tables
from endocore.account import LeftOut
from endocore.io.files import write_json, write_text
from endocore.report import latex_table, markdown_table, write_report
from endocore.stats import Estimate

PAGE_FILE = "types.html"
TABLES = ("by_reader", "by_standard", "reader_differences", "per_call")
FILES = file_names(TABLES, (), PAGE_FILE, "types.json", "types.tex", "types.md")
LABELS = {
    "accuracy": "Accuracy",
    "binary_accuracy": "Accuracy, two classes",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
}
_RESULTS, _CONFIDENT, DIFFERENCES = "Results", "Confident calls", "Paired differences"
_MEETS = {True: "yes", False: "no", None: "n/a"}
_SHOWN = [measure for measure in MEASURES if measure != "binary_accuracy"]


def _amounts(results: TypeResults) -> str:
    calls = results.calls
    patients = [counted(calls["patient_id"].nunique(), "patient")] * results.knows_patients
    readers = counted(len(results.readers), "reader")
    return ", ".join([counted(calls["polyp"].nunique(), "polyp"), *patients, readers])


def describe(results: TypeResults) -> str:
    sides = (", ".join(names) or "none" for names in (results.neoplastic, results.non_neoplastic))
    return "{}. Neoplastic: {}. The rest: {}".format(_amounts(results), *sides)


def _with_count(estimate: Estimate, count: int | None, total: int) -> str:
    return ", ".join(filter(None, [estimate.percent(), out_of(count, total)]))


def _figures_table(rows: Iterable[tuple[str, CallFigures]]) -> Table:
    """Each reader's figures, with their counts in a row below so that the table fits a page."""
    cells = []
    for name, one in rows:
        cells.append([name, *(getattr(one, key).percent() for key in _SHOWN)])
        cells.append(["", *(out_of(*one.count(key)) for key in _SHOWN)])
    return Table(["Reader", *map(LABELS.__getitem__, _SHOWN)], cells)


def readers_table(results: TypeResults) -> Table:
    return _figures_table((one.reader, one.figures) for one in results.everyone)


def _coverage(results: TypeResults) -> Table:
    """How many calls each withheld, and how many were confident. Empty if neither applies."""
    everyone = results.everyone
    rows = []
    for one in everyone if any(one.abstained or one.high_confidence for one in everyone) else ():
        asked, confident = one.figures.calls + one.abstained, one.high_confidence
        rows.append(
            [
                one.reader,
                out_of(one.abstained, asked),
                _with_count(one.accuracy_of_all, one.figures.right, asked),
                _with_count(
                    one.high_confidence_share, confident.calls if confident else None, asked
                ),
            ]
        )
    return Table(["Reader", "Abstained", "Accuracy, abstentions as wrong", "High confidence"], rows)


def _standards(results: TypeResults) -> Table:
    rows = [
        [
            one.reader,
            verdict.standard,
            f"{LABELS[verdict.measure]} ≥ {verdict.limit:.0%}",
            _with_count(verdict.value, verdict.count, verdict.total),
            _MEETS[verdict.estimate_meets],
            _MEETS[verdict.lower_limit_meets],
        ]
        for one in results.everyone
        for verdict in one.standards
    ]
    return Table(
        ["Reader", "Standard", "Asks", "Value", "Estimate meets", "Lower limit meets"], rows
    )


def _differences(results: TypeResults) -> Table:
    """A row for each pair, and one below it for the number of polyps and any p values."""
    rows = []
    for (first, second, polyps), of_pair in groupby(
        results.differences, attrgetter("first", "second", "polyps")
    ):
        shown = [one for one in of_pair if one.measure in _SHOWN]
        rows.append([f"{first} − {second}", *(one.difference.percent() for one in shown)])
        tests = (p_value(one.p_value) for one in shown)
        rows.append(
            [counted(polyps, "polyp"), *(p and f"p {'' if '<' in p else '= '}{p}" for p in tests)]
        )
    return Table(["Pair", *map(LABELS.__getitem__, _SHOWN)], rows)


def confusion(one: ReaderResults) -> Table:
    """Histologies down, and calls across."""
    said = sorted({*one.confusion, *next(iter(one.confusion.values()))}, key=lambda n: (not n, n))
    rows = [[name, *(row.get(call, 0) for call in said)] for name, row in one.confusion.items()]
    return Table(["Histology", *(f"called {call}" if call else "abstained" for call in said)], rows)


def sections(results: TypeResults) -> list[Study]:
    """Each table that has rows. The paired differences come last."""
    confident = [
        (one.reader, one.high_confidence) for one in results.everyone if one.high_confidence
    ]
    every = [
        Study(
            _RESULTS,
            readers_table(results),
            "Accuracy is over all classes. The other figures compare neoplastic polyps with the "
            "rest. Polyps on which the reader abstained are not counted.",
        ),
        Study(
            "Abstentions and confidence",
            _coverage(results),
            "These count all the polyps that each reader was asked about.",
        ),
        Study(_CONFIDENT, _figures_table(confident), "Only the calls of high confidence."),
        Study(
            "Standards",
            _standards(results),
            "The standards count confident calls on polyps of up to 5 mm. Those for leaving a "
            "polyp in situ count only rectosigmoid polyps.",
        ),
        Study(
            DIFFERENCES,
            _differences(results),
            "Each pair is compared on the polyps that both called. The p value is from an exact "
            "test that swaps the two readers within each patient.",
        ),
    ]
    return [section for section in every if section.table.rows]


def paper_tables(results: TypeResults, form: Callable[..., str]) -> str:
    unit = (
        "by patient" if results.knows_patients else "by polyp or video, where no patient is known"
    )
    start = f"{'Synthetic data. ' * results.synthetic}{describe(results)}"
    end = (
        f"95% intervals {unit}."
        + " A model was trained on scored videos, so its results are optimistic."
        * results.trained_on_scored_data
    )
    parts = [
        form(f"{title}. {start}. {remark} {end}", *table)
        for title, table, remark in sections(results)
    ]
    parts += [
        form(f"The calls of {one.reader}. {start}.", *confusion(one)) for one in results.everyone
    ]
    return "\n".join(parts)


def write_types(results: TypeResults, folder: Path) -> None:
    summary = results.summary
    everyone = [*summary["readers"], *summary["groups"]]
    contents = (
        pd.DataFrame(everyone).drop(columns=["high_confidence", "standards", "confusion"]),
        pd.DataFrame(
            {"reader": one["reader"], **row} for one in everyone for row in one["standards"]
        ),
        pd.DataFrame(summary["differences"]),
        results.calls.drop(columns=["polyp", "is_comparable"]),
    )
    write_tables(folder, dict(zip(TABLES, contents, strict=True)), results.synthetic)
    write_json(folder / "types.json", summary)
    write_text(folder / "types.tex", paper_tables(results, latex_table))
    write_text(folder / "types.md", paper_tables(results, markdown_table))
    others = results.polyps_in_other_splits
    left_out = [
        *results.left_out,
        *[LeftOut("row", (), others, "polyps of other splits")] * bool(others),
    ]
    write_report(
        folder / PAGE_FILE,
        "deep2",
        "types.html",
        title="Optical diagnosis",
        subtitle=describe(results),
        synthetic=results.synthetic,
        results=results,
        flow=(counted(results.polyps_given, "polyp"), _amounts(results), left_out),
        sections=sections(results),
        two_rows_each=(_RESULTS, _CONFIDENT, DIFFERENCES),
        confusions=[(one.reader, confusion(one)) for one in results.everyone],
    )
