"""All that is reported of a trial."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from endocore.errors import InputError, some_of
from ucmayo.trial.changes import adjusted_changes, shift_table
from ucmayo.trial.endpoints import after_baseline, count_responders, differences_from, every_visit
from ucmayo.trial.names import find_name
from ucmayo.trial.scores import MISSING, SCORED, UNGRADABLE

OBSERVED, UNSEEN = "observed", "unseen"


@dataclass(frozen=True)
class Analysis:
    baseline: str
    """The visit that changes are measured from."""
    control: str
    """The arm that the others are compared with."""
    measure: str
    """Of `changes`: `severity`, or `mayo` where the scores have none."""
    rates: pd.DataFrame
    """`endpoint`, `visit`, `arm`, `patients`, `responders`, `rate`, `low` and `high`."""
    differences: pd.DataFrame
    """`endpoint`, `visit`, `arm`, `difference` (its rate less the control's, as a fraction), `low`,
    `high`, `patients`, `responders`, `control_patients` and `control_responders`."""
    sensitivity: pd.DataFrame
    """The differences again, for each `analysis`: `observed` leaves out unknown outcomes, and
    `unseen` the patients whom the model has met, if it has met some."""
    changes: pd.DataFrame
    """`visit`, `arm`, `patients`, the means `baseline` and `change`, `adjusted_change` (at the mean
    baseline of all arms) with `adjusted_low` and `adjusted_high`, and its `difference` from the
    control's with `low` and `high`."""
    shifts: pd.DataFrame
    """Patients by `visit`, `arm` and `baseline_mayo`, in `to_0` to `to_3` and `to_none`."""
    completeness: pd.DataFrame
    """Videos by `visit` and `arm`: `expected`, `scored`, `ungradable` (listed, with no score),
    `missing` (no row, no `video_id`, or not among the scores), and `ungradable_share` of those that
    are not missing."""
    sites: pd.DataFrame
    """The same by `site`."""
    visits: pd.DataFrame
    """Each patient at each visit, as in `analysed_visits.csv`: the only table with patient ids."""
    notes: list[str]
    """What was left out, and whatever else qualifies the figures."""
    synthetic: bool
    """Whether any of it rests on generated pictures."""

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Those without a row for any one patient."""
        values = vars(self).items()
        return {n: v for n, v in values if isinstance(v, pd.DataFrame) and n != "visits"}

    @property
    def summary(self) -> dict[str, Any]:
        """What `--json` prints and `trial.json` holds: these fields but `visits`, with each table
        as a list of rows. A figure that the data cannot give is `null`."""
        lists = {
            name: table.astype(object).where(table.notna(), None).to_dict("records")
            for name, table in self.tables.items()
        }
        plain = ("baseline", "control", "measure", "notes", "synthetic")
        return lists | {name: getattr(self, name) for name in plain}


def _statuses(rows: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    flags = {status: rows["status"] == status for status in (SCORED, UNGRADABLE, MISSING)}
    counts = rows[by].assign(expected=1, **flags).groupby(by, observed=True).sum()
    videos = counts[SCORED] + counts[UNGRADABLE]
    return counts.assign(ungradable_share=counts[UNGRADABLE] / videos).reset_index()


def _by_arm(rows: pd.DataFrame) -> str:
    counts = rows.groupby("arm", observed=True)["patient_id"].nunique()
    return ", ".join(f"{count} in {arm}" for arm, count in counts.items())


def _notes(rows: pd.DataFrame, measure: str) -> Iterator[str]:
    later = after_baseline(rows)
    if len(unscored := rows["video_id"][(rows["status"] == MISSING) & (rows["video_id"] != "")]):
        yield (
            f"Listed, but not among the scores, and so missing: {len(unscored)} "
            f"({some_of(unscored)})."
        )
    if len(without := rows[rows["baseline_mayo"].isna()]):
        yield (
            f"Patients without a score at baseline: {_by_arm(without)}. They can reach improvement "
            "and remission, but not response, and they enter no change."
        )
    is_missing = later["status"] == MISSING
    for visit, share in is_missing.groupby(later["visit"], observed=True).mean().items():
        if share > 0.5:
            yield (
                f"{share:.0%} of the patients have no video at {visit}, and count as "
                "non-responders there. If it was no scheduled visit, remove its rows."
            )
    if len(lacking := rows[(rows["status"] == SCORED) & rows[measure].isna()]):
        yield f"{len(lacking)} scored videos have no `severity`, and enter no change."
    remedy = ", so the differences are also given without them" * ("" in set(rows["seen_in"]))
    for use in ("training", "calibration"):
        if len(seen := rows[rows["seen_in"] == use]):
            yield (
                f"Patients whom the model met in its {use}: {_by_arm(seen)}. Their scores are not "
                f"independent of their readers'{remedy}."
            )


def analyse(visits: pd.DataFrame, baseline: str, control: str, source: str | Path) -> Analysis:
    """`visits` comes from `scored_visits`."""
    baseline = find_name(baseline, visits["visit"], "--baseline", source)
    control = find_name(control, visits["arm"], "--control", source)
    if visits["visit"].nunique() < 2:
        raise InputError(f"{source}: has no visit but the baseline, `{baseline}`. Add later ones.")
    rows = every_visit(visits, baseline, control)
    later = after_baseline(rows)
    rates = count_responders(later)
    others = {OBSERVED: count_responders(later, leave_out_unknown=True)}
    if 0 < len(unseen := later[later["seen_in"] == ""]) < len(later):
        others[UNSEEN] = count_responders(unseen)
    sensitivity = pd.concat(
        {name: differences_from(control, counts) for name, counts in others.items()},
        names=["analysis"],
    )
    measure = "severity" if rows["severity"].notna().any() else "mayo"
    return Analysis(
        baseline=baseline,
        control=control,
        measure=measure,
        rates=rates,
        differences=differences_from(control, rates),
        sensitivity=sensitivity.reset_index("analysis").reset_index(drop=True),
        changes=adjusted_changes(later, measure, control),
        shifts=shift_table(later),
        completeness=_statuses(rows, ["visit", "arm"]),
        sites=_statuses(rows, ["site"]),
        visits=rows,
        notes=list(_notes(rows, measure)),
        synthetic=bool(visits["synthetic"].any()),
    )
