"""A trial's tables as a paper prints them."""

from typing import Any

import pandas as pd

from endocore.stats import Estimate
from ucmayo.reports.parts import Rows, percent
from ucmayo.trial.analysis import OBSERVED, UNSEEN, Analysis
from ucmayo.trial.changes import SHIFT_GRADES

Table = tuple[list[str], Rows]

ANALYSES = {OBSERVED: "Missing videos left out", UNSEEN: "Patients new to the model"}
MEASURES = {"severity": "severity", "mayo": "Mayo score"}


def _interval(*numbers: float, digits: int = 1, scale: float = 100) -> str:
    value, low, high = (None if pd.isna(number) else scale * number for number in numbers)
    return Estimate(value, low, high).text(digits).replace("–", " to ")


def _difference(row: Any) -> str:
    return _interval(row.difference, row.low, row.high)


def _key(row: Any) -> tuple[str, str, str]:
    return row.endpoint, row.visit, row.arm


def _labels(row: Any) -> list[str]:
    return [row.endpoint.capitalize(), row.visit, row.arm]


def endpoints_table(trial: Analysis) -> Table:
    differences = {_key(row): _difference(row) for row in trial.differences.itertuples()}
    header = ["Endpoint", "Visit", "Arm", "Responders", "Rate, % (95% CI)"]
    return [*header, "Difference, points (95% CI)"], [
        [
            *_labels(row),
            f"{row.responders}/{row.patients}",
            _interval(row.rate, row.low, row.high),
            differences.get(_key(row), ""),
        ]
        for row in trial.rates.itertuples()
    ]


def sensitivity_table(trial: Analysis) -> Table:
    rows = {_key(row): [*_labels(row), _difference(row)] for row in trial.differences.itertuples()}
    for row in trial.sensitivity.itertuples():
        counts = f"{row.responders}/{row.patients}"
        counts += f" against {row.control_responders}/{row.control_patients}"
        rows[_key(row)].append(f"{_difference(row)}; {counts}")
    others = [ANALYSES[name] for name in trial.sensitivity["analysis"].unique()]
    return ["Endpoint", "Visit", "Arm", "All patients", *others], list(rows.values())


def changes_table(trial: Analysis) -> Table:
    def points(*numbers: float) -> str:
        return _interval(*(*numbers, float("nan"), float("nan"))[:3], digits=2, scale=1)

    header = ["Visit", "Arm", "Patients", "Baseline", "Change", "Adjusted (95% CI)"]
    return [*header, "Difference (95% CI)"], [
        [
            row.visit,
            row.arm,
            str(row.patients),
            points(row.baseline),
            points(row.change),
            points(row.adjusted_change, row.adjusted_low, row.adjusted_high),
            "" if row.arm == trial.control else points(row.difference, row.low, row.high),
        ]
        for row in trial.changes.itertuples()
    ]


def shifts_table(trial: Analysis) -> Table:
    names = {grade: f"Mayo {grade}" for grade in SHIFT_GRADES} | {SHIFT_GRADES[-1]: "No score"}
    return ["Visit", "Arm", "At baseline", *names.values()], [
        [visit, arm, names[grade], *map(str, counts)]
        for visit, arm, grade, *counts in trial.shifts.itertuples(index=False)
        if any(counts)
    ]


def videos_table(counts: pd.DataFrame) -> Table:
    header = [name.capitalize() for name in counts.columns[:-1]]
    return [*header, "Ungradable, of those recorded"], [
        [*map(str, cells), "n/a" if pd.isna(share) else percent(share)]
        for *cells, share in counts.itertuples(index=False)
    ]


def captioned_tables(trial: Analysis) -> dict[str, tuple[str, list[str], Rows]]:
    measure = MEASURES[trial.measure]
    tables = {
        "endpoints": (
            "Endoscopic improvement (Mayo 0 or 1), remission (Mayo 0) and response (at least 1 "
            f"under baseline), and their differences from {trial.control}. A missing or ungradable "
            "video is a non-responder. Intervals are Wilson's and Newcombe's, not adjusted for "
            "multiplicity.",
            endpoints_table(trial),
        ),
        "sensitivity": (
            f"Differences from {trial.control} in points, with 95% intervals. Ungradable videos "
            "are left out with the missing ones, and for response so are patients without a "
            "baseline.",
            sensitivity_table(trial),
        ),
        "changes": (
            f"Mean change in {measure} from {trial.baseline}, among patients with both scores. "
            "Adjusted means and differences are from an analysis of covariance on arm and baseline "
            "at each visit. A negative change is a better one.",
            changes_table(trial),
        ),
        "shifts": (
            "Patients by their Mayo score at baseline (rows) and at the visit (columns).",
            shifts_table(trial),
        ),
        "completeness": ("Videos by visit and arm.", videos_table(trial.completeness)),
        "sites": ("Videos by site, over all visits.", videos_table(trial.sites)),
    }
    mark = "Synthetic. " * trial.synthetic
    return {name: (mark + caption, *table) for name, (caption, table) in tables.items() if table[1]}
