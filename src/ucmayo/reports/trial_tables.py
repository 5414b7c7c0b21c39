"""A trial's results as a paper prints them: sentences and tables."""

from typing import Any

import pandas as pd

from endocore.stats import Estimate
from ucmayo.data import extent
from ucmayo.reports.agreement_tables import Table, agreement_table
from ucmayo.reports.parts import Rows, percent, without_empty_columns
from ucmayo.trial.analysis import AS_SCORED, OBSERVED, UNSEEN, UNSTRATIFIED, Analysis
from ucmayo.trial.changes import NO_SCORE
from ucmayo.trial.endpoints import GROUP
from ucmayo.trial.plan import ENDPOINTS

ANALYSES = {
    OBSERVED: "Missing videos left out",
    UNSEEN: "Patients new to the model",
    AS_SCORED: "Treatment failure ignored",
    UNSTRATIFIED: "Without strata",
}
_LABELS = ["Endpoint", "Visit", "Arm"]


def measure_name(trial: Analysis, measure: str) -> str:
    names = extent.MEASURES | {"severity": "severity"}
    return names.get(measure, f"{trial.plan.scale.label} score")


def interval(*value_low_high: float, digits: int = 1, scale: float = 100) -> str:
    """Returns such as "12.5 (−3.0 to 28.1)"."""
    numbers = (None if pd.isna(n) else round(scale * n, digits) + 0.0 for n in value_low_high)
    return Estimate(*numbers).text(digits).replace("–", " to ").replace("-", "−")


def _p(value: float) -> str:
    if pd.isna(value):
        return "n/a"
    # Rounding must not carry a p value up to the level that it is held against.
    digits = 4 if round(value, 3) == 0.05 else 3
    return "<0.001" if value < 0.001 else f"{value:.{digits}f}"


def _difference(row: Any) -> str:
    return interval(row.difference, row.low, row.high)


def _tests(trial: Analysis, row: Any) -> list[str]:
    """Returns p, and Holm's where several arms are compared."""
    return [_p(row.p), _p(row.p_holm) if trial.differences["arm"].nunique() > 1 else ""]


def _key(row: Any) -> tuple[str, str, str]:
    return row.endpoint, row.visit, row.arm


def _labels(row: Any) -> list[str]:
    return [row.endpoint.capitalize(), row.visit, row.arm]


def headline(trial: Analysis) -> list[str]:
    """Returns a sentence for each arm and visit on its difference in improvement."""

    def sentence(row: Any) -> str:
        start = f"At {row.visit}, {row.arm}"
        if pd.isna(row.difference):
            return f"{start} cannot be compared with {trial.control}: see the notes."
        p, adjusted = (text if text[:1] in "<" else f"= {text}" for text in _tests(trial, row))
        facts = [f"95% CI {interval(row.low)} to {interval(row.high)}"] * bool(pd.notna(row.low))
        facts += [f"p {p}" + f", Holm p {adjusted}" * bool(adjusted)] * bool(pd.notna(row.p))
        way = "below" if row.difference < 0 else "above"
        within = f" ({'; '.join(facts)})".replace("<", "< ") * bool(facts)
        return (
            f"{start} is {interval(abs(row.difference))} percentage points {way} "
            f"{trial.control}{within}."
        )

    first = trial.differences[trial.differences["endpoint"] == ENDPOINTS[0]]
    return list(map(sentence, first.itertuples()))


def endpoints_table(trial: Analysis) -> Table:
    compared = {
        _key(row): [_difference(row), *_tests(trial, row)] for row in trial.differences.itertuples()
    }
    header = [*_LABELS, "Responders", "Rate, % (95% CI)", "Difference, points (95% CI)"]
    rows = [
        [
            *_labels(row),
            "no data" if pd.isna(row.rate) else f"{row.responders}/{row.patients}",
            interval(row.rate, row.low, row.high),
            *compared.get(_key(row), [""] * 3),
        ]
        for row in trial.rates.itertuples()
    ]
    return without_empty_columns([*header, "p", "Holm p"], rows)


def _sensitivity_table(trial: Analysis) -> Table:
    rows = {_key(row): [*_labels(row), _difference(row)] for row in trial.differences.itertuples()}
    for row in trial.sensitivity.itertuples():
        counts = f"; {row.responders}/{row.patients}"
        counts += f" against {row.control_responders}/{row.control_patients}"
        rows[_key(row)].append(_difference(row) + counts * bool(pd.notna(row.difference)))
    others = [ANALYSES[name] for name in trial.sensitivity["analysis"].unique()]
    return [*_LABELS, "Primary", *others], list(rows.values())


def _tipping_table(trial: Analysis) -> Table:
    def needed(fewest: Any, unknown: Any) -> str:
        return f"cannot tip ({unknown} unknown)" if pd.isna(fewest) else f"{fewest} of {unknown}"

    return [
        *_LABELS,
        "p under 0.05",
        "Responders needed in the arm",
        f"Responders needed in {trial.control}",
    ], [
        [
            *_labels(row),
            "yes" if row.significant else "no",
            needed(row.to_tip, row.unknown),
            needed(row.control_to_tip, row.control_unknown),
        ]
        for row in trial.tipping_points.itertuples()
    ]


def tipping_grids(trial: Analysis) -> list[tuple[str, list[str], Rows]]:
    """Returns for improvement a table of the difference and p under each pair of assumptions."""
    grids, first = [], trial.tipping[trial.tipping["endpoint"] == ENDPOINTS[0]]
    for (_, visit, arm), own in first.groupby(GROUP, sort=False):
        cells = [f"{interval(row.difference)}, p {_p(row.p)}" for row in own.itertuples()]
        grid = own.assign(cell=cells).pivot(
            index="assumed", columns="control_assumed", values="cell"
        )
        caption = (
            f"Improvement at {visit}: the difference in percentage points if some patients without "
            f"a score had in fact improved. Rows give their number in {arm}, and columns their "
            f"number in {trial.control}."
        )
        rows = [list(map(str, row)) for row in grid.itertuples()]
        grids.append((caption, ["", *map(str, grid.columns)], rows))
    return grids


def _changes_table(trial: Analysis) -> Table:
    def points(*numbers: Any) -> str:
        return interval(*numbers, digits=1 if trial.measure == "extent_weighted" else 2, scale=1)

    header = ["Visit", "Arm", "Patients", "Baseline", "Change", "Adjusted (95% CI)"]
    rows = [
        [
            row.visit,
            row.arm,
            str(row.patients),
            points(row.baseline),
            points(row.change),
            points(row.adjusted_change, row.adjusted_low, row.adjusted_high),
            *(
                [""] * 3
                if row.arm == trial.control
                else [points(row.difference, row.low, row.high), *_tests(trial, row)]
            ),
        ]
        for row in trial.changes.itertuples()
    ]
    return without_empty_columns([*header, "Difference (95% CI)", "p", "Holm p"], rows)


def _sample_sizes_table(trial: Analysis) -> Table:
    def name(endpoint: str) -> str:
        is_rate = endpoint in ENDPOINTS
        return endpoint.capitalize() if is_rate else f"Change in {measure_name(trial, endpoint)}"

    return [*_LABELS, "Standardised effect", "Patients per arm"], [
        [
            name(endpoint),
            visit,
            arm,
            interval(effect, digits=2, scale=1),
            "n/a" if pd.isna(patients) else f"{patients:,}",
        ]
        for endpoint, visit, arm, effect, patients in trial.sample_sizes.itertuples(index=False)
    ]


def _shifts_table(trial: Analysis) -> Table:
    scale = trial.plan.scale
    names = {str(n): f"{scale.label} {n}" for n in range(scale.top + 1)} | {NO_SCORE: "No score"}
    return ["Visit", "Arm", "At baseline", *names.values()], [
        [visit, arm, names[score], *map(str, counts)]
        for visit, arm, score, *counts in trial.shifts.itertuples(index=False)
        if any(counts)
    ]


def _videos_table(counts: pd.DataFrame) -> Table:
    header = [name.capitalize() for name in counts.columns[:-1]]
    return [*header, "Ungradable, of those recorded"], [
        [*map(str, cells), "n/a" if pd.isna(share) else percent(share)]
        for *cells, share in counts.itertuples(index=False)
    ]


def _strata_table(trial: Analysis) -> Table:
    counts = trial.strata.pivot(index="stratum", columns="arm", values="patients")
    return ["Stratum", *counts.columns], [list(map(str, row)) for row in counts.itertuples()]


def reading_sentence(trial: Analysis) -> str:
    """Returns how often the readers differed and were adjudicated, or "" for one reader."""
    if not (readers := trial.readers):
        return ""
    kappa = readers.agreement.kappa_quadratic.text() if readers.agreement else "n/a"
    return (
        f"Two readers scored {readers.videos} videos and disagreed on {readers.disputed}, with a "
        f"quadratic kappa of {kappa}. A third decided {readers.adjudicated}, "
        f"{readers.adjudicated_share.percent()}."
    )


def captioned_tables(trial: Analysis) -> dict[str, tuple[str, list[str], Rows]]:
    """Returns each table that has rows, with a caption that stands alone."""
    plan, between = trial.plan, trial.readers and trial.readers.agreement
    defined = [f"{name} ({meaning})" for name, meaning in plan.definitions.items()]
    failures = " So does a patient whose treatment has failed, from that visit on."
    carried = ". After a treatment failure, the change counts as 0"
    has_failures = bool(trial.visits["treatment_failure"].any())
    covariates = ", ".join(["arm", *plan.strata]) + " and baseline"
    tables = {
        "endpoints": (
            f"Endoscopic {defined[0]}, {defined[1]} and {defined[2]}, against {trial.control}. A "
            "patient whose video is missing or ungradable counts as a "
            f"non-responder.{failures * has_failures} Rates have Wilson's intervals. "
            f"{trial.estimand['summary']}",
            endpoints_table(trial),
        ),
        "sensitivity": (
            f"Differences from {trial.control} in percentage points, with 95% intervals. Where "
            "missing videos are left out, ungradable ones are too. For response, so are patients "
            "without a baseline score.",
            _sensitivity_table(trial),
        ),
        "tipping": (
            "Patients whose outcome is unknown count as non-responders. The table shows how many "
            "of them, in one arm, would have to be responders for the unadjusted p to cross 0.05.",
            _tipping_table(trial),
        ),
        "changes": (
            f"Mean change in {measure_name(trial, trial.measure)} from {trial.baseline}, among "
            f"patients with both scores{carried * has_failures}. Adjusted means and differences "
            f"are from an analysis of covariance on {covariates} at each visit. A negative change "
            "means less disease.",
            _changes_table(trial),
        ),
        "sample_sizes": (
            "The standardised effect is the difference in standard deviations, and is positive "
            "where the arm does better. The last column is how many patients a new trial needs in "
            "each arm for 80% power, at a two-sided 5% level. Both come from this trial's effects, "
            "and are as uncertain as those.",
            _sample_sizes_table(trial),
        ),
        "readers": (
            reading_sentence(trial),
            agreement_table({"Between the readers": between} if between else {}),
        ),
        "shifts": (
            f"Patients by their {plan.scale.label} score at baseline (rows) and at the visit "
            "(columns), as scored.",
            _shifts_table(trial),
        ),
        "strata": (f"Patients by {' and '.join(plan.strata)}.", _strata_table(trial)),
        "completeness": ("Videos by visit and arm.", _videos_table(trial.completeness)),
        "sites": ("Videos by site, over all visits.", _videos_table(trial.sites)),
    }
    return {name: (caption, *table) for name, (caption, table) in tables.items() if table[1]}
