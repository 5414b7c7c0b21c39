"""A trial's input: each patient's arm and strata, and their score at each visit."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from natsort import natsorted

from endocore.account import leave_out, mapped_columns
from endocore.errors import InputError, did_you_mean, some_of
from endocore.io.tables import TableLike, is_no_value, keep_columns, read_table, table_name
from endocore.io.tables.header import name_key
from endocore.patients import look_alike_ids
from endocore.procedures.recording import unknown_ids
from endocore.spelling import one_spelling
from ucmayo.data import exports
from ucmayo.data.readers import (
    Reads,
    first_columns,
    merged_rows,
    reading_columns,
    settle,
    used_reading_columns,
)
from ucmayo.evaluation.readers import ReadyScores, check_copies, read_scores, surest, with_seen_in
from ucmayo.models.function import Model
from ucmayo.rule import GRADES
from ucmayo.trial.names import (
    find_name,
    is_earlier,
    refuse_split_names,
    spelling_key,
    visit_names,
    visit_order,
    visit_times,
)
from ucmayo.trial.plan import Plan

SCORED, UNGRADABLE, MISSING = "scored", "ungradable", "missing"
FAILURE = "treatment_failure"
STRATUM = "stratum_"
_UNSCHEDULED = r"(?i)|et|.*(?:unsched|unplanned|early.?(?:term|exit)|discontinu|withdraw).*"
_NEVER_RANDOMISED = r"(?i)screen(?:ing)?.?fail.*|scrnfail|not.?(?:assigned|randomi[sz]ed)|notassgn"
NO_SITE = "not given"
PLACE = ["patient_id", "visit"]
_OPTIONAL = {"arm": str, "video_id": str, "site": str, "visit_order": float, FAILURE: bool}
_OPTIONAL |= {"severity": float, "synthetic": bool}


@dataclass(frozen=True)
class Visits:
    rows: pd.DataFrame  # each patient at each visit, listed or not, the baseline first
    plan: Plan  # with the baseline and the control as the table spells them
    source: str
    given_rows: int
    reads: Reads | None
    scores: ReadyScores | None
    notes: list[str]
    synthetic: bool


def _our_name(heading: str, known: Iterable[str]) -> str:
    """Returns the name under which `read_table` gives the column that an option names."""
    ours = {name_key(name): name for name in known}
    mapped = {name_key(theirs): name for name, theirs in mapped_columns().items() if name in known}
    return (ours | mapped).get(name_key(heading), heading)


def _read_rows(table: TableLike, plan: Plan, with_reads: bool) -> tuple[pd.DataFrame, Plan]:
    """Returns the rows, and the plan with its strata and filters named as their columns are."""
    required = dict.fromkeys(PLACE + ["video_id"] * (not with_reads), str)
    known = _OPTIONAL | reading_columns(plan.scale) | exports.EXPORT_COLUMNS | required
    aliases = exports.HEADINGS | {plan.scale.total: [exports.SCORE_HEADING]}
    named = {heading: _our_name(heading, known) for heading in [*plan.strata, *plan.where]}
    optional = dict.fromkeys(named.values(), str) | known
    one_of = first_columns(plan.scale) if with_reads else ()
    rows = read_table(table, required, optional, True, required, aliases=aliases, one_of=one_of)
    sites = [name for name in rows if name_key(name) in map(name_key, aliases["site"])]
    if sites and "site" not in rows:  # an option has taken the format's heading by its own name
        rows["site"] = rows[sites[0]]
    for heading, name in named.items():
        if name not in rows and not (name == plan.scale.total and heading in plan.strata):
            raise InputError(
                f"{table_name(table)}: no column `{heading}`"
                f"{did_you_mean(heading, list(rows)) or '.'} Correct --strata or --where."
            )
    strata = tuple(dict.fromkeys(named[heading] for heading in plan.strata))
    if wrong := {*PLACE, "arm", "video_id", FAILURE}.intersection(strata):
        raise InputError(
            f"--strata {min(wrong)}: this column cannot be a stratum. Name something that was "
            "known at randomisation, such as `site`."
        )
    return rows, replace(plan, strata=strata, where={named[h]: v for h, v in plan.where.items()})


def _arms(rows: pd.DataFrame, control: str, source: str) -> pd.Series:
    """Returns each row's arm. One that any of a patient's rows gives holds for them all."""
    is_control = rows["arm"].map(spelling_key) == spelling_key(control)  # which may be `None`
    is_none = is_no_value(rows["arm"]) | rows["arm"].str.fullmatch(_NEVER_RANDOMISED)
    arms = rows["arm"].mask(is_none & ~is_control).groupby(rows["patient_id"])
    counts = arms.nunique()
    if len(torn := counts.index[counts > 1]):
        named = (f"{one} ({' and '.join(arms.get_group(one).dropna().unique())})" for one in torn)
        raise InputError(
            f"{source}: a patient is in two arms: {some_of(named)}. Give each patient the one arm "
            "that they were randomised to."
        )
    if len(without := counts.index[counts == 0]):
        raise InputError(
            f"{source}: no `arm` for the patient {some_of(without)}. Add it, or remove the rows of "
            "patients who were never randomised."
        )
    return arms.transform("first")


def _with_plain_names(rows: pd.DataFrame, control: str, source: str) -> pd.DataFrame:
    """Returns the rows with one name for each patient, arm, visit and site, and "" for no value."""
    is_adam = bool({"PARAMCD", "DTYPE", "ANL01FL"} & set(rows))  # where a row may have no visit
    for column in PLACE[: 1 if is_adam else 2]:
        if len(blank := rows[column][is_no_value(rows[column])]):
            cell = f"`{blank.iloc[0]}`" if blank.iloc[0] else "an empty cell"
            other = next(name for name in PLACE if name != column)
            place = f"the row whose `{other}` is `{rows[other][blank.index[0]][:40]}`"
            raise InputError(
                f"{source}: {cell} is no `{column}`, in {place}. Fill it in, or delete the row."
            )
    for fault in look_alike_ids(source, rows["patient_id"]):
        raise InputError(fault)
    if (event_arms := exports.event_arms(rows["visit"])) is not None:
        events = rows["visit"].map(exports.without_event_arm)
        rows = rows.assign(visit=events, arm=rows.get("arm", event_arms))
    if "arm" not in rows:
        raise InputError(
            f"{source}: no column `arm`. The header has {some_of(rows, 12)}. Name the randomised "
            "arms with --column arm=HEADING."
        )
    rows = rows.assign(video_id=rows.get("video_id", ""), site=rows.get("site", ""))
    rows = rows.assign(
        **{name: rows[name].mask(is_no_value(rows[name]), "") for name in ("video_id", "visit")},
        arm=one_spelling(rows["arm"], spelling_key),
        site=one_spelling(rows["site"], spelling_key),
    )
    rows = rows.assign(
        arm=_arms(rows, control, source), visit=visit_names(rows["visit"], rows["patient_id"])
    )
    refuse_split_names(rows[rows["visit"] != ""], source)
    return rows


def _at_randomisation(rows: pd.DataFrame, column: str, baseline: str, source: str) -> pd.Series:
    """Returns each patient's value: the baseline's, else the one that their other rows give.

    A word such as `none` or `NA` may be a stratum's name, but gives way to any other.
    """
    values = one_spelling(rows[column].astype(str).fillna(""), spelling_key)
    rank = 2 * is_no_value(values) + (rows["visit"] != baseline)
    given = rows[["patient_id"]].assign(value=values, rank=rank)[values.str.contains(r"\w|[+-]")]
    best = given[given["rank"] == given.groupby("patient_id")["rank"].transform("min")]
    best = best.drop_duplicates()
    if len(torn := best["patient_id"][best["patient_id"].duplicated()]):
        raise InputError(
            f"{source}: `{column}` differs between the rows of {some_of(torn.unique())}. Give its "
            "value at randomisation in the baseline's row."
        )
    if without := natsorted(set(rows["patient_id"]) - set(best["patient_id"])):
        raise InputError(
            f"{source}: no `{column}` for the patient {some_of(without)}. Fill it in, as every "
            "patient needs a stratum."
        )
    return best.set_index("patient_id")["value"]


def _refuse_repeats(rows: pd.DataFrame, names: pd.Series, source: str) -> None:
    videos = rows[["video_id"]].assign(name=names)[rows["video_id"] != ""].drop_duplicates()
    if len(twice := videos[videos["name"].duplicated(keep=False)]):
        named = (f"{name} ({' and '.join(own)})" for name, own in twice.groupby("name")["video_id"])
        raise InputError(
            f"{source}: two videos for one visit: {some_of(named, 3)}. Keep one for each visit. "
            "Files of one procedure are scored as one with `ucmayo score --join NAME`."
        )
    if len(shared := videos["video_id"][videos["video_id"].duplicated()]):
        raise InputError(
            f"{source}: the video {some_of(shared.unique())} is listed for more than one visit or "
            "patient. Give each visit its own `video_id`, or leave it empty where there is none."
        )


def _scheduled(rows: pd.DataFrame, source: str) -> pd.DataFrame:
    """Returns the rows but those of no visit, or of one that is unscheduled or an early exit."""
    is_extra = rows["visit"].str.fullmatch(_UNSCHEDULED)
    failed = rows["patient_id"][rows[FAILURE]]
    if lost := natsorted(set(failed) - set(failed[~is_extra[failed.index]])):
        raise InputError(
            f"{source}: the treatment of {some_of(lost)} failed at an unscheduled visit, whose "
            f"time is unknown. Mark `{FAILURE}` at the next scheduled visit too."
        )
    leave_out("row", [], "of no scheduled visit", int(is_extra.sum()))
    return rows[~is_extra]


def _with_automatic_scores(
    visits: pd.DataFrame, scores: ReadyScores, score: str, source: str, name: str
) -> pd.DataFrame:
    table, listed = scores.table, visits["video_id"][visits["video_id"] != ""]
    if len(unknown := unknown_ids(source, listed, table["video_id"])) == len(listed):
        raise InputError(
            f"{source}: none of its videos ({some_of(listed, 3)}) is in {name} "
            f"({some_of(table['video_id'], 3)}). Write each `video_id` the same way in both."
        )
    leave_out("video", unknown, "listed, but not among the scores, and so missing")
    is_listed = table["video_id"].isin(listed)
    leave_out("video", table["video_id"][~is_listed], "scored, but listed for no visit")
    table = table[is_listed]
    for column, what in {"model_id": "models", "rule": "rules"}.items():
        if len(kinds := sorted(set(table[column]) - {""})) > 1:
            raise InputError(
                f"{name}: mixes {what} {some_of(kinds)}, which could pass for a difference between "
                "arms or visits. Score all the videos with one."
            )
    taken = table[["video_id", score, "severity", "seen_in"]].assign(has_video=True)
    visits = visits.merge(taken, how="left", on="video_id").fillna({"seen_in": ""})
    return with_seen_in(visits, scores.scorer, scores.origins).assign(
        has_video=visits["has_video"].notna()
    )


def _with_status(visits: pd.DataFrame, plan: Plan, source: str) -> pd.DataFrame:
    is_scored = visits[plan.scale.total].notna()
    if not is_scored.any():
        raise InputError(
            f"{source}: no visit has a `{plan.scale.total}` score. Name a scores.csv that has them "
            "with --scores, or another --scale."
        )
    severity = visits.get("severity", pd.Series(np.nan, visits.index)).astype(float)
    severity = severity.where(is_scored)
    if len(wrong := visits["video_id"][(severity < GRADES[0]) | (severity > GRADES[-1])]):
        raise InputError(f"{source}: `severity` of {some_of(wrong)} is not 0 to 3. Correct it.")
    status = np.select([is_scored, visits["has_video"]], [SCORED, UNGRADABLE], MISSING)
    return visits.assign(severity=severity, status=status).drop(columns="has_video")


def _everyone_at(order: list[str], visits: pd.DataFrame, patients: pd.DataFrame) -> pd.DataFrame:
    """Returns a row for each of `patients` at each visit. A treatment that failed stays failed."""
    everyone = pd.MultiIndex.from_product([patients.index, order], names=PLACE)
    rows = visits.set_index(PLACE).reindex(everyone).reset_index()
    rows = rows.fillna({"video_id": "", "status": MISSING, "seen_in": ""})
    rows[FAILURE] = rows[FAILURE].eq(True).groupby(rows["patient_id"]).cummax()
    rows["seen_in"] = rows.groupby("patient_id")["seen_in"].transform(surest)
    rows = rows.join(patients.drop(columns="site"), "patient_id")
    return rows.assign(site=rows["site"].fillna(rows["patient_id"].map(patients["site"])))


def _at_analysed_visits(
    listed: pd.DataFrame, visits: pd.DataFrame, patients: pd.DataFrame, plan: Plan, source: str
) -> pd.DataFrame:
    """Returns each patient at the baseline and each later visit, and lists the other rows."""
    times = visit_times(listed, source)
    order, is_sure = visit_order(listed, plan.baseline, times)
    if visits[FAILURE].any() and not is_sure:
        raise InputError(
            f"{source}: `{FAILURE}` holds for later visits too, but the order of "
            f"{some_of(order, 8)} is unclear. Number them in a column `visit_order`."
        )
    rows = _everyone_at(order, visits, patients)
    later = [name for name in order if name != plan.baseline]
    reasons = {
        "before the baseline": {name for name in later if is_earlier(name, plan.baseline, times)},
        "at which nobody has a video": set(later) - set(rows["visit"][rows["status"] != MISSING]),
    }
    for reason, names in reasons.items():
        gone, later = [n for n in later if n in names], [n for n in later if n not in names]
        leave_out("row", [], f"of {some_of(gone)}, {reason}", int(listed["visit"].isin(gone).sum()))
    if not later:
        raise InputError(
            f"{source}: has no visit but the baseline, `{plan.baseline}`, and earlier or empty "
            "ones. Add later ones."
        )
    arms = dict.fromkeys([plan.control, *natsorted(set(patients["arm"]))])
    orders = {"visit": [plan.baseline, *later], "arm": list(arms)}
    kinds = {name: pd.CategoricalDtype(values, ordered=True) for name, values in orders.items()}
    return rows[rows["visit"].isin(orders["visit"])].astype(kinds).reset_index(drop=True)


def _patients(listed: pd.DataFrame, plan: Plan, source: str) -> pd.DataFrame:
    """Returns each patient's arm, first site and strata, but a stratum that is their own score."""
    strata = {
        STRATUM + name: _at_randomisation(listed, name, plan.baseline, source)
        for name in plan.strata
        if name != plan.scale.total
    }
    sites = listed["site"].mask(is_no_value(listed["site"]))
    patients = listed.assign(site=sites).groupby("patient_id")[["arm", "site"]].first()
    return patients.assign(**strata).loc[natsorted(patients.index)].fillna({"site": NO_SITE})


def _notes(listed: pd.DataFrame, plan: Plan) -> list[str]:
    notes = []
    derived = listed.get("DTYPE", pd.Series("", listed.index))
    if count := int((~is_no_value(derived)).sum()):
        notes.append(f"Scores that `DTYPE` marks as filled in (imputed) are not used: {count}.")
    if count := listed["patient_id"][
        listed[FAILURE] & (listed["visit"] == plan.baseline)
    ].nunique():
        notes.append(
            f"{count} patients have `{FAILURE}` at baseline, so they count as non-responders at "
            "every visit. Mark it only from the visit at which the treatment had failed."
        )
    if listed["site"].nunique() > 1 and not plan.strata:
        notes.append(
            "The comparison does not use `site`. If the randomisation was stratified by it, add "
            "--strata site."
        )
    return notes


def read_visits(
    table: TableLike, plan: Plan, scores: TableLike | None, model: Model | None
) -> Visits:
    """Returns each patient at each visit, with the readers' settled score or that of `scores`.

    Only known columns and the strata are kept, so that no name reaches an output.
    """
    if model and scores is None:
        raise InputError("--model names the model that wrote --scores. Give both, or neither.")
    source, score = table_name(table), plan.scale.total
    listed, plan = _read_rows(table, plan, with_reads=scores is None)
    if not (given_rows := len(listed)):
        raise InputError(f"{source}: has a header and no visits. Add a row for each.")
    listed = exports.chosen_rows(listed, plan.where, source)
    exports.check_analysis_set(listed, plan.where, source)
    listed = _with_plain_names(listed, plan.control, source)
    listed[FAILURE] = listed[FAILURE].fillna(False).astype(bool) if FAILURE in listed else False
    plan = replace(
        plan,
        baseline=find_name(plan.baseline, listed["visit"], "--baseline", source),
        control=find_name(plan.control, listed["arm"], "--control", source),
    )

    patients = _patients(listed, plan, source)
    listed["site"] = listed["site"].mask(is_no_value(listed["site"]))

    listed = _scheduled(listed, source)
    names = listed["patient_id"] + " at " + listed["visit"]
    of_reads = [*used_reading_columns(listed, plan.scale), "severity"]
    is_unobserved = exports.unobserved(listed, names, source)
    listed = exports.emptied(listed, is_unobserved, [*of_reads, "video_id"])
    _refuse_repeats(listed, names, source)
    used = [*PLACE, *_OPTIONAL.keys() - {"severity"}, *exports.EXPORT_COLUMNS]
    used += [*plan.strata, *plan.where, *(of_reads if scores is None else ())]
    columns = [*PLACE, "video_id", "site", *["severity"] * (scores is None)]
    visits = merged_rows(listed.filter(columns), names, source)
    visits[FAILURE] = listed[FAILURE].groupby(names).any()
    is_synthetic = listed.get("synthetic", pd.Series()).any()

    reads = ready = None
    if scores is None:
        unused = [name for name in listed if name not in [*used, "reader"]]
        reads = settle(listed, names, source, plan.scale, plan.reading, unused)
        has_video = (reads.settled["reads"] > 0) | (visits["video_id"] != "")
        visits = visits.assign(**{score: reads.settled[score]}, has_video=has_video, seen_in="")
        notes = list(reads.notes)
    else:
        ready = read_scores(scores, plan.scale, model)
        visits = _with_automatic_scores(visits, ready, score, source, table_name(scores))
        is_used = ready.table["video_id"].isin(visits["video_id"])
        is_synthetic |= ready.table["synthetic"][is_used].any()
        notes = check_copies(source, ready.origins, visits["video_id"])
    keep_columns(listed, used, source)
    visits = _with_status(visits, plan, source if scores is None else table_name(scores))

    rows = _at_analysed_visits(listed, visits, patients, plan, source)
    first = [*PLACE, "video_id", "arm", "site", score, "severity", "seen_in", "status"]
    rows = rows[list(dict.fromkeys([*first, *rows]))]
    notes += _notes(listed, plan)
    return Visits(rows, plan, source, given_rows, reads, ready, notes, bool(is_synthetic))
