"""All that is reported of a trial."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from endocore.account import LeftOut
from endocore.errors import InputError
from endocore.patients.seen import Match
from endocore.stats import Estimate, clustered_wilson, flat
from ucmayo.data import extent
from ucmayo.evaluation.agreement import Agreement, measure_agreement
from ucmayo.trial.changes import adjusted_changes, after_baseline, shift_table
from ucmayo.trial.endpoints import (
    difference_table,
    outcomes,
    rate_table,
    tally,
    tipping_tables,
    without_data,
)
from ucmayo.trial.plan import Plan
from ucmayo.trial.power import sample_sizes
from ucmayo.trial.segments import with_extent
from ucmayo.trial.visits import FAILURE, MISSING, SCORED, STRATUM, UNGRADABLE, Visits

OBSERVED, UNSEEN, AS_SCORED, UNSTRATIFIED = "observed", "unseen", "as_scored", "unstratified"


@dataclass(frozen=True)
class CentralReading:
    """How the readers did, on the videos that two of them read."""

    videos: int
    """Their number."""
    agreement: Agreement | None
    """Of the first two readers, where both gave a score."""
    disputed: int
    """The videos on which those two differ."""
    adjudicated: int
    """Those that a third read decided."""
    adjudicated_share: Estimate
    """`adjudicated` as a share of `videos`."""

    @property
    def summary(self) -> dict[str, Any]:
        agreement = {"agreement": self.agreement and self.agreement.summary}
        return vars(self) | agreement | flat(adjudicated_share=self.adjudicated_share)


@dataclass(frozen=True)
class Analysis:
    baseline: str
    """The visit that changes are measured from."""
    control: str
    """The arm that the others are compared with."""
    measure: str
    """Of `changes`: the one asked for, else `severity`, or the score where there is none."""
    rates: pd.DataFrame
    """`endpoint`, `visit`, `arm`, `patients`, `responders`, `rate`, `low` and `high`. An arm
    without any video at a visit has no rate there."""
    differences: pd.DataFrame
    """`endpoint`, `visit`, `arm`, `difference` (its rate less the control's, as a fraction), `low`,
    `high`, `p`, `p_holm` (adjusted across the arms), `patients`, `responders`, `control_patients`
    and `control_responders`."""
    sensitivity: pd.DataFrame
    """The differences again, for each `analysis` that applies: `observed` leaves out unknown
    outcomes, `unseen` the patients whom the model has met, `as_scored` ignores treatment failure,
    and `unstratified` the strata."""
    tipping: pd.DataFrame
    """`difference`, `low`, `high` and `p`, if `assumed` of the arm's unknown outcomes and
    `control_assumed` of the control's were responses."""
    tipping_points: pd.DataFrame
    """The `unknown` and `control_unknown` outcomes, whether p is `significant` at 0.05, and the
    fewest responses among them that change that, `to_tip` and `control_to_tip`."""
    changes: pd.DataFrame
    """`visit`, `arm`, `patients`, the means `baseline` and `change`, `adjusted_change` (at the mean
    baseline and strata of all arms) with `adjusted_low` and `adjusted_high`, its `difference` from
    the control's with `low`, `high`, `p` and `p_holm`, and the residual `sd`."""
    sample_sizes: pd.DataFrame
    """For each `endpoint` and continuous measure, by `visit` and `arm`: the `standardised_effect`,
    positive if the arm does better, and the `patients_per_arm` that 80% power would need."""
    shifts: pd.DataFrame
    """Patients by `visit`, `arm` and `baseline_mayo`, in `to_0` to `to_3` and `to_none`. Another
    scale has its own name and range."""
    strata: pd.DataFrame
    """The `patients` of each `stratum` and `arm`. Empty without strata."""
    low_baselines: pd.DataFrame
    """The `patients` of each `arm` whose baseline `score` already counted as improvement."""
    completeness: pd.DataFrame
    """Videos by `visit` and `arm`: `expected`, `scored`, `ungradable` (listed, with no score),
    `missing` (no row, no `video_id`, or not among the scores), and `ungradable_share` of those that
    are not missing."""
    sites: pd.DataFrame
    """The same by `site`."""
    visits: pd.DataFrame
    """Each patient at each visit, as in `analysed_visits.csv`: the only table with patient ids."""
    plan: Plan
    """The options that the analysis followed."""
    estimand: dict[str, str]
    """What the differences estimate, in words."""
    readers: CentralReading | None
    """`None` unless the scores are those of several readers."""
    provenance: dict[str, Any]
    """The `model` and the `rule` behind the scores, and the `sha256` of each input."""
    given_rows: int
    """The rows of the table of visits."""
    left_out: list[LeftOut]
    """The sheets, columns, rows and videos that were not used."""
    optimistic: bool
    """Whether the model has met any of the patients."""
    notes: list[str]
    """Whatever qualifies the figures."""
    synthetic: bool
    """Whether any of it rests on generated pictures."""

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Those without a row for any one patient."""
        values = vars(self).items()
        return {n: v for n, v in values if isinstance(v, pd.DataFrame) and n != "visits"}

    @property
    def summary(self) -> dict[str, Any]:
        """What `--json` prints and `trial.json` holds: these fields but `visits` and `plan`, with
        each table as a list of rows, and `scale`, `stratified_by` and the endpoints' `definitions`.
        A figure that the data cannot give is `null`."""
        lists = {
            name: table.astype(object).where(table.notna(), None).to_dict("records")
            for name, table in self.tables.items()
        }
        plain = ["baseline", "control", "measure", "estimand", "provenance", "given_rows"]
        plain += ["left_out", "optimistic", "notes", "synthetic"]
        return (
            lists
            | {name: getattr(self, name) for name in plain}
            | {
                "scale": self.plan.scale.total,
                "stratified_by": list(self.plan.strata),
                "definitions": self.plan.definitions,
                "readers": self.readers and self.readers.summary,
            }
        )


def _with_baselines_and_strata(rows: pd.DataFrame, plan: Plan) -> pd.DataFrame:
    score, first = plan.scale.total, rows[rows["visit"] == plan.baseline].set_index("patient_id")
    rows = rows.join(first[[score, "severity"]].add_prefix("baseline_"), "patient_id")
    if score in plan.strata:
        rows[STRATUM + score] = rows[f"baseline_{score}"].astype("string").fillna("no score")
    levels = rows[[STRATUM + name for name in plan.strata]].to_numpy().tolist()
    return rows.assign(stratum=list(map(", ".join, levels)))


def _measures(rows: pd.DataFrame, plan: Plan, source: str) -> tuple[str, list[str]]:
    """Returns the continuous measure of the trial, and all that its scores allow."""
    names = [plan.scale.total, "severity", *extent.MEASURES]
    possible = [name for name in names if name in rows and rows[name].notna().any()]
    if plan.measure not in (None, *possible):
        raise InputError(
            f"{source}: these scores give no --measure {plan.measure}. Use {', '.join(possible)}. "
            f"For {', '.join(extent.MEASURES)}, mark segments in `ucmayo score`."
        )
    has_severity = "severity" in possible and plan.scale.total == "mayo"
    return plan.measure or ("severity" if has_severity else plan.scale.total), possible


def _is_seen(rows: pd.DataFrame) -> pd.Series:
    """Whether the model has met each row's patient. A video's name alone does not show it."""
    return rows["seen_in"].map(Match.of) > Match.NAME


def _sensitivity(rows: pd.DataFrame, plan: Plan) -> pd.DataFrame:
    tables = {OBSERVED: difference_table(tally(rows, plan, known_only=True), plan)}
    if 0 < len(unseen := rows[~_is_seen(rows)]) < len(rows):
        tables[UNSEEN] = difference_table(tally(unseen, plan), plan)
    if rows[FAILURE].any():
        as_scored = rows.assign(**outcomes(rows, plan, with_failures=False), **{FAILURE: False})
        tables[AS_SCORED] = difference_table(tally(as_scored, plan), plan)
    if plan.strata:
        pooled = replace(plan, strata=())
        tables[UNSTRATIFIED] = difference_table(tally(rows.assign(stratum=""), pooled), pooled)
    return pd.concat(tables, names=["analysis"]).reset_index("analysis").reset_index(drop=True)


def _statuses(rows: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    flags = {status: rows["status"] == status for status in (SCORED, UNGRADABLE, MISSING)}
    counts = rows[by].assign(expected=1, **flags).groupby(by, observed=True).sum()
    videos = counts[SCORED] + counts[UNGRADABLE]
    return counts.assign(ungradable_share=counts[UNGRADABLE] / videos).reset_index()


def low_baseline_rows(rows: pd.DataFrame, plan: Plan) -> pd.DataFrame:
    """Returns the baselines whose score already counts as improvement."""
    is_low = (rows[plan.scale.total] <= plan.improvement).fillna(False)
    return rows[is_low & (rows["visit"] == plan.baseline)].rename(
        columns={plan.scale.total: "score"}
    )


def _central_reading(visits: Visits) -> CentralReading | None:
    if not visits.reads:
        return None
    rows = visits.rows
    names = rows["patient_id"] + " at " + rows["visit"].astype(str)
    reads = rows[["patient_id"]].set_axis(names).join(visits.reads.settled, how="inner")
    if (reads := reads[reads["reads"] > 1]).empty:
        return None
    both = reads.dropna(subset=["first_reader", "second_reader"])
    pairs = both["first_reader"], both["second_reader"], both["patient_id"]
    return CentralReading(
        videos=len(reads),
        agreement=measure_agreement(*pairs, visits.plan.scale.top) if len(both) else None,
        disputed=int(reads["disputed"].sum()),
        adjudicated=int(reads["adjudicated"].sum()),
        adjudicated_share=clustered_wilson(reads["adjudicated"], reads["patient_id"]),
    )


def _provenance(visits: Visits, digests: Mapping[str, str]) -> dict[str, Any]:
    model, rule = None, None
    if visits.scores:
        table = visits.scores.table
        used = table[table["video_id"].isin(visits.rows["video_id"])]
        model, rule = (used[name].max() or None for name in ("model_id", "rule"))
    elif visits.reads and visits.reads.settled["reads"].max() > 1:
        rule = f"Of several reads, {visits.plan.reading.meaning}."
    return {"model": model, "rule": rule, "by_readers": not visits.scores, "sha256": dict(digests)}


def _by_arm(rows: pd.DataFrame) -> str:
    counts = rows.groupby("arm", observed=True)["patient_id"].nunique()
    return ", ".join(f"{count} in {arm}" for arm, count in counts.items())


def _notes_on_gaps(rows: pd.DataFrame, plan: Plan, measure: str) -> Iterator[str]:
    empty = without_data(rows, plan)
    for (visit, arm), own in rows.groupby(["visit", "arm"], observed=True):
        unknown = int(((own["status"] != SCORED) & ~own[FAILURE]).sum())
        if (visit, arm) in empty:
            lost = "response" if visit == plan.baseline else "rate there"
            yield (
                f"No patient in {arm} has a video at {visit}, so that arm has no {lost} and cannot "
                "be compared on it. Check that its rows were exported."
            )
        elif visit != plan.baseline and 2 * unknown > len(own):
            yield (
                f"{unknown} of the {len(own)} patients in {arm} have no score at {visit}, and "
                "count as non-responders there. If it was no scheduled visit, remove its rows."
            )
    if len(without := rows[rows[f"baseline_{plan.scale.total}"].isna()]):
        yield (
            f"Patients without a score at baseline: {_by_arm(without)}. They can count as improved "
            "or in remission, but never as a response. They are left out of the change from "
            "baseline."
        )
    if len(lacking := rows[(rows["status"] == SCORED) & rows[measure].isna()]):
        yield (
            f"{len(lacking)} scored videos have no `{measure}`, and are left out of the change "
            "from baseline."
        )


def _notes(rows: pd.DataFrame, plan: Plan) -> Iterator[str]:
    if len(failed := after_baseline(rows[rows[FAILURE]])):
        order = ", then ".join(failed["visit"].cat.categories)
        yield (
            f"Patients whose treatment failed: {_by_arm(failed)}. They count as non-responders "
            f"from that visit on. The visits are taken in this order: {order}."
        )
    if len(low := low_baseline_rows(rows, plan)):
        meaning = plan.definitions["improvement"]
        yield f"Patients who were already {meaning} at baseline: {_by_arm(low)}."
    for arm in rows["arm"].cat.categories[1:] if plan.strata else ():
        pair = rows[rows["arm"].isin([arm, plan.control])]
        if len(alone := pair[pair.groupby("stratum")["arm"].transform("nunique") < 2]):
            yield (
                f"Patients in strata that lack {arm} or {plan.control} do not count when those two "
                f"arms are compared: {_by_arm(alone)}. Pool small strata to use them."
            )
    without = (
        "so the differences are also given without them"
        if not _is_seen(rows).all()
        else "so the figures are optimistic"
    )
    meanings = {
        Match.CONTENT: "The model has learnt from the readers' scores of these patients, "
        f"{without}.",
        Match.PATIENT_ID: f"They are assumed to be the same patients, {without}.",
        Match.NAME: "Two videos can have the same name by chance, so they count as new to the "
        "model.",
    }
    for label, seen in rows[rows["seen_in"] != ""].groupby("seen_in"):
        meaning = meanings[Match.of(str(label))]
        yield f"Patients who match the data of the model's {label}: {_by_arm(seen)}. {meaning}"


def analyse(
    visits: Visits,
    segments: pd.DataFrame | None,
    digests: Mapping[str, str],
    left_out: Sequence[LeftOut],
) -> Analysis:
    """Returns the trial's results. `digests` are the hashes of its inputs, by name."""
    plan = visits.plan
    rows = _with_baselines_and_strata(visits.rows, plan)
    if segments is not None and len(segments):
        rows = with_extent(rows, segments, plan.scale.total)
    rows = rows.join(outcomes(rows, plan))
    measure, measures = _measures(rows, plan, visits.source)
    counts, patients = tally(rows, plan), rows[rows["visit"] == plan.baseline]
    changes = {name: adjusted_changes(rows, name, plan) for name in measures}
    tipping, tipping_points = tipping_tables(counts, plan)
    strata = patients.groupby(["stratum", "arm"], observed=False).size()
    low = low_baseline_rows(rows, plan).groupby(["arm", "score"], observed=True).size()
    return Analysis(
        baseline=plan.baseline,
        control=plan.control,
        measure=measure,
        rates=rate_table(counts),
        differences=difference_table(counts, plan),
        sensitivity=_sensitivity(rows, plan),
        tipping=tipping,
        tipping_points=tipping_points,
        changes=changes[measure],
        sample_sizes=sample_sizes(counts, changes, patients["arm"].value_counts(), plan.control),
        shifts=shift_table(rows, plan),
        strata=strata.iloc[: None if plan.strata else 0].reset_index(name="patients"),
        low_baselines=low.reset_index(name="patients"),
        completeness=_statuses(rows, ["visit", "arm"]),
        sites=_statuses(rows, ["site"]),
        visits=rows if plan.strata else rows.drop(columns="stratum"),
        plan=plan,
        estimand=plan.estimand(bool(rows[FAILURE].any())),
        readers=_central_reading(visits),
        provenance=_provenance(visits, digests),
        given_rows=visits.given_rows,
        left_out=list(left_out),
        optimistic=bool(_is_seen(rows).any()),
        notes=[*_notes_on_gaps(rows, plan, measure), *visits.notes, *_notes(rows, plan)],
        synthetic=visits.synthetic,
    )
