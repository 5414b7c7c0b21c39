"""Who responded, each arm's rate, and its difference from the control's."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from natsort import natsorted

from endocore.stats import wilson
from ucmayo.rule import FIRST_ACTIVE_GRADE
from ucmayo.trial.names import in_time_order
from ucmayo.trial.scores import MISSING

ENDPOINTS = {
    "improvement": "Mayo 0 or 1",
    "remission": "Mayo 0",
    "response": "at least 1 under baseline",
}
_GROUP = ["endpoint", "visit", "arm"]


def _with_first(first: str, names: Iterable[str]) -> pd.CategoricalDtype:
    return pd.CategoricalDtype([first, *(name for name in names if name != first)], ordered=True)


def every_visit(visits: pd.DataFrame, baseline: str, control: str) -> pd.DataFrame:
    """A row for each patient at each visit, listed or not. An endpoint is NA where unknown."""
    place = ["patient_id", "visit"]
    order = {
        "visit": _with_first(baseline, in_time_order(visits["visit"].unique())),
        "arm": _with_first(control, natsorted(visits["arm"].unique())),
    }
    everyone = [natsorted(set(visits["patient_id"])), order["visit"].categories]
    rows = visits.set_index(place).reindex(pd.MultiIndex.from_product(everyone, names=place))
    rows = rows.reset_index().fillna({"video_id": "", "status": MISSING, "seen_in": ""})
    of_patient = rows.groupby("patient_id")
    at_baseline = rows[rows["visit"] == baseline].set_index("patient_id")
    rows = rows.assign(
        arm=of_patient["arm"].transform("first"),
        site=rows["site"].fillna(of_patient["site"].transform("first")),
        seen_in=of_patient["seen_in"].transform("max"),
        baseline_mayo=rows["patient_id"].map(at_baseline["mayo"]),
        baseline_severity=rows["patient_id"].map(at_baseline["severity"]),
    )
    later = rows["mayo"].mask(rows["visit"] == baseline)
    return (
        rows.drop(columns="synthetic")
        .assign(
            improvement=later < FIRST_ACTIVE_GRADE,
            remission=later == 0,
            response=later < rows["baseline_mayo"],
        )
        .astype(order)
    )


def after_baseline(rows: pd.DataFrame) -> pd.DataFrame:
    baseline = rows["visit"].cat.categories[0]
    later = rows[rows["visit"] != baseline]
    return later.assign(visit=later["visit"].cat.remove_categories(baseline))


def count_responders(later: pd.DataFrame, leave_out_unknown: bool = False) -> pd.DataFrame:
    """Rates with Wilson's interval. An unknown outcome is no response, unless it is left out."""
    outcomes = later.melt(["visit", "arm"], list(ENDPOINTS), "endpoint", "responded")
    counting = "count" if leave_out_unknown else "size"
    rates = outcomes.groupby(_GROUP, observed=False)["responded"].agg([counting, "sum"])
    rates = rates.set_axis(["patients", "responders"], axis=1).astype(int).reset_index()
    estimates = [
        list(vars(wilson(responders / patients, patients)).values()) if patients else [np.nan] * 3
        for patients, responders in rates[["patients", "responders"]].to_numpy().tolist()
    ]
    return rates.join(pd.DataFrame(estimates, columns=["rate", "low", "high"]))


def differences_from(control: str, rates: pd.DataFrame) -> pd.DataFrame:
    """Each other arm's rate less the control's, with Newcombe's 95% score interval."""
    from statsmodels.stats.proportion import confint_proportions_2indep

    counts = rates[[*_GROUP, "patients", "responders"]]
    controls = counts[counts["arm"] == control].drop(columns="arm").set_index(_GROUP[:2])
    pairs = counts[counts["arm"] != control].join(controls.add_prefix("control_"), on=_GROUP[:2])
    responders, patients, control_responders, control_patients = (
        pairs[prefix + name].where(pairs[prefix + "patients"] > 0).to_numpy(float)
        for prefix in ("", "control_")
        for name in ("responders", "patients")
    )
    low, high = confint_proportions_2indep(
        responders, patients, control_responders, control_patients, method="newcomb"
    )
    difference = responders / patients - control_responders / control_patients
    return pairs.assign(difference=difference, low=low, high=high).reset_index(drop=True)
