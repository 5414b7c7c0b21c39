"""How scores changed from baseline: adjusted means, and the shift table."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ucmayo.rule import GRADES

_COLUMNS = ["visit", "arm", "patients", "baseline", "change", "adjusted_change", "adjusted_low"]
_COLUMNS += ["adjusted_high", "difference", "low", "high"]
SHIFT_GRADES = [*map(str, GRADES), "none"]
_NO_SPREAD = 1e-9


def _adjusted(rows: pd.DataFrame, control: str) -> dict[str, dict[str, float]]:
    """One visit's analysis of covariance, by arm. Nothing where the rows cannot settle it."""
    from statsmodels.regression.linear_model import OLS

    arms = list(rows["arm"].unique())
    design = (rows["arm"].to_numpy()[:, None] == np.array(arms, object)).astype(float)
    # Where all began alike, as when all were Mayo 3, there is nothing to adjust for.
    if rows["before"].nunique() > 1:
        design = np.column_stack([design, rows["before"] - rows["before"].mean()])
    terms = design.shape[1]
    if len(rows) <= terms or np.linalg.matrix_rank(design) < terms:
        return {}
    fit = OLS(rows["change"].to_numpy(), design).fit()

    def estimate(weights: np.ndarray, *names: str) -> dict[str, float]:
        limits = fit.t_test(weights).conf_int()[0] if fit.scale > _NO_SPREAD else [np.nan] * 2
        return dict(zip(names, [weights @ fit.params, *limits], strict=True))

    means = dict(zip(arms, np.eye(terms), strict=False))
    found = {arm: estimate(mean, *_COLUMNS[5:8]) for arm, mean in means.items()}
    for arm in means.keys() - {control} if control in means else ():
        found[arm] |= estimate(means[arm] - means[control], *_COLUMNS[8:])
    return found


def adjusted_changes(later: pd.DataFrame, measure: str, control: str) -> pd.DataFrame:
    """The change in `measure` among patients who have both values, adjusted for its baseline."""
    before = later[f"baseline_{measure}"].astype(float)
    pairs = later.assign(before=before, change=later[measure].astype(float) - before)

    def by_arm() -> Iterator[dict[str, Any]]:
        for visit, everyone in pairs.groupby("visit", observed=False):
            rows = everyone.dropna(subset="change")
            adjusted = _adjusted(rows, control)
            for arm, own in rows.groupby("arm", observed=False):
                plain = [visit, arm, len(own), own["before"].mean(), own["change"].mean()]
                yield dict(zip(_COLUMNS, plain, strict=False)) | adjusted.get(str(arm), {})

    return pd.DataFrame(by_arm(), columns=_COLUMNS)


def shift_table(later: pd.DataFrame) -> pd.DataFrame:
    """Patients by their score at baseline (rows) and at the visit (`to_` columns)."""
    before, after = (
        later[name].astype("string").fillna("none").astype(pd.CategoricalDtype(SHIFT_GRADES))
        for name in ("baseline_mayo", "mayo")
    )
    counts = later.groupby(["visit", "arm", before, after], observed=False).size().unstack()
    return counts.set_axis([f"to_{grade}" for grade in SHIFT_GRADES], axis=1).reset_index()
