"""The primary analysis against R and statsmodels, and in simulated trials."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.formula.api import ols
from statsmodels.stats.contingency_tables import StratifiedTable
from statsmodels.stats.multitest import multipletests

from ucmayo import analyse_trial
from ucmayo.trial.endpoints import mantel_haenszel
from ucmayo.trial.power import patients_for_means, patients_for_rates

pytestmark = pytest.mark.slow


def visits_of(before, after, **traits):
    patients = pd.DataFrame({"patient_id": range(len(after)), **traits})
    return pd.concat([patients.assign(visit=0, mayo=before), patients.assign(visit=8, mayo=after)])


def analysed(table, **options):
    return analyse_trial(table, baseline=0, control="placebo", **options)


def with_counts(strata):
    """`strata` are the responders and patients on the drug, and those on placebo."""
    rows = [
        (site, arm, 1 if patient < responders else 3)
        for site, counts in enumerate(strata)
        for arm, (responders, patients) in {"drug": counts[:2], "placebo": counts[2:]}.items()
        for patient in range(patients)
    ]
    site, arm, after = zip(*rows, strict=True)
    return visits_of(3, after, site=site, arm=arm)


# By R's metafor: rma.mh(measure = "RD"), and mantelhaen.test(correct = FALSE).
@pytest.mark.parametrize(
    ("strata", "expected"),
    [
        (
            [(12, 30, 4, 15), (9, 18, 8, 21), (3, 11, 0, 6)],
            [0.15041587, -0.03198046, 0.33281219, 0.12662927],
        ),
        (
            [(1, 1, 0, 1), (0, 2, 1, 1), (2, 3, 0, 0), (1, 1, 0, 0), (2, 2, 0, 3), (0, 1, 0, 2)],
            [0.34065934, -0.31991680, 1.00123548, 0.25733381],
        ),
    ],
)
def test_the_stratified_difference_equals_rs(strata, expected):
    found = analysed(with_counts(strata), strata="site").differences.iloc[0]
    assert found[["difference", "low", "high", "p"]].tolist() == pytest.approx(expected, abs=1e-7)


def test_strata_remove_an_effect_of_unequal_allocation():
    table = with_counts([(18, 30, 6, 10), (2, 20, 2, 20)])
    pooled, stratified = analysed(table), analysed(table, strata=["Site"])
    assert pooled.differences["difference"][0] == pytest.approx(0.4 - 8 / 30)
    assert "--strata site" in pooled.notes[0]
    assert stratified.differences.loc[0, ["difference", "p"]].tolist() == pytest.approx([0, 1])


def test_p_holm_and_the_analysis_of_covariance_equal_statsmodels():
    rng = np.random.default_rng(0)
    traits = {"arm": ["placebo", "low", "high"], "site": list("abc"), "biologic": ["none", "one"]}
    table = pd.DataFrame({name: rng.choice(levels, 150) for name, levels in traits.items()})
    before = rng.integers(2, 4, 150)
    after = before - rng.binomial(2, table["arm"].map({"placebo": 0.3, "low": 0.4, "high": 0.5}))
    trial = analysed(visits_of(before, after, **table), strata=["site", "biologic"])
    table = table.assign(before=before, change=after - before, improved=after <= 1)
    fit = ols("change ~ C(arm, Treatment('placebo')) + before + site + biologic", table).fit()
    differences = trial.differences[:2].set_index("arm")
    for row in trial.changes[1:].itertuples():
        term = f"C(arm, Treatment('placebo'))[T.{row.arm}]"
        expected = [fit.params[term], *fit.conf_int().loc[term], fit.pvalues[term]]
        assert [row.difference, row.low, row.high, row.p] == pytest.approx(expected)
        assert row.adjusted_change == pytest.approx(fit.predict(table.assign(arm=row.arm)).mean())
        pair = table[table["arm"].isin([row.arm, "placebo"])]
        counts = pair.assign(stratum=pair["site"] + pair["biologic"])[
            ["arm", "improved", "stratum"]
        ]
        test = StratifiedTable.from_data(*counts, counts.reset_index(drop=True)).test_null_odds()
        assert differences["p"][row.arm] == pytest.approx(test.pvalue)
    for found in (differences, trial.changes[1:]):
        assert found["p_holm"].tolist() == pytest.approx(
            multipletests(found["p"], method="holm")[1]
        )


def test_one_in_twenty_stratified_trials_without_an_effect_is_significant():
    rng, rates = np.random.default_rng(0), [0.5, 0.3, 0.15, 0.4]
    drug, placebo = np.array([45, 20, 30, 4]), np.array([15, 20, 15, 2])
    responders = (rng.binomial(patients, rates, (2000, 4)) for patients in (drug, placebo))
    _, low, high, p = mantel_haenszel(next(responders), drug, next(responders), placebo)
    assert 0.04 <= (p < 0.05).mean() <= 0.06
    assert 0.04 <= ((low > 0) | (high < 0)).mean() <= 0.065


@pytest.mark.parametrize("rates", [(0.35, 0.2), (0.5, 0.1), (0.05, 0.0), (0.3, 0.9)])
def test_the_sample_size_for_a_rate_gives_its_power(rates):
    rng, patients = np.random.default_rng(0), patients_for_rates(*rates)
    drug, placebo = (rng.binomial(patients, rate, (4000, 1)) for rate in rates)
    assert (
        0.75 <= (mantel_haenszel(drug, [patients], placebo, [patients])[-1] < 0.05).mean() <= 0.85
    )


@pytest.mark.parametrize("effect", [0.4, 0.8, 1.2])
def test_the_sample_size_for_a_change_gives_its_power(effect):
    rng, patients = np.random.default_rng(0), patients_for_means(effect)
    arm, (before, noise) = (
        np.repeat([-0.5, 0.5], patients),
        rng.normal(size=(2, 2000, 2 * patients)),
    )
    design = np.stack(np.broadcast_arrays(arm, 1, before), axis=-1)
    change, inverse = (effect * arm - before / 2 + noise)[..., None], np.linalg.pinv(design)
    terms, degrees = inverse @ change, 2 * patients - 3
    variance = ((change - design @ terms) ** 2).sum((1, 2)) / degrees * (inverse[:, 0] ** 2).sum(1)
    assert 0.75 <= (terms[:, 0, 0] / variance**0.5 > stats.t.ppf(0.975, degrees)).mean() <= 0.85


def test_the_tipping_point_is_where_filled_in_videos_lose_the_significance():
    table = with_counts([(12, 20, 3, 20)]).reset_index(drop=True)
    missing = table.index[-8:]
    table.loc[missing, "mayo"] = None
    trial = analysed(table)
    point = trial.tipping_points.iloc[0]
    assert point[["unknown", "control_unknown", "significant"]].tolist() == [0, 8, True]
    for assumed in (point["control_to_tip"] - 1, point["control_to_tip"]):
        table.loc[missing[:assumed], "mayo"] = 1
        filled = analysed(table).differences.iloc[0]
        assert (filled["p"] < 0.05) == (assumed < point["control_to_tip"])
        row = trial.tipping[trial.tipping["control_assumed"] == assumed].iloc[0]
        assert row[["difference", "low", "p"]].tolist() == pytest.approx(
            filled[["difference", "low", "p"]].tolist()
        )
    assert trial.sample_sizes["patients_per_arm"][0] == patients_for_rates(0.6, 0.15)


def test_uceis_has_its_own_endpoints():
    totals = {
        "placebo": [(2, 2, 2), (2, 1, 2)],
        "drug": [(2, 2, 2), (1, 0, 0)],
        "x": [(1, 0, 0), (0, 0, 0)],
    }
    rows = [(arm, arm, n, *items) for arm, own in totals.items() for n, items in enumerate(own)]
    table = pd.DataFrame(
        rows, columns=["patient_id", "arm", "visit", "vascular", "bleeding", "erosions"]
    )
    trial = analysed(table, scale="uceis")
    assert trial.rates["responders"].tolist() == [0, 1, 1, 0, 0, 1, 0, 1, 0]
    assert trial.summary["definitions"]["response"] == "a fall of at least 2 from baseline"
    assert trial.summary["low_baselines"] == [{"arm": "x", "score": 1, "patients": 1}]
    sums = table.iloc[:, :3].assign(uceis=table.iloc[:, 3:].sum(axis=1))
    assert analysed(sums, scale="uceis").rates.equals(trial.rates)


@pytest.mark.parametrize(
    ("measure", "before", "after"),
    [("worst_segment", 3, 2), ("segment_sum", 5, 2), ("extent_weighted", 50 * 21 / 4, 50 * 4 / 4)],
)
def test_extent_is_compared_on_the_segments_that_both_visits_show(measure, before, after):
    table = visits_of(3, [2], arm=["placebo"]).assign(video_id=["first", "last"])
    rows = [("first", "rectum", 3, 10), ("first", "sigmoid", 2, 30), ("first", "descending", 3, 20)]
    rows += [
        ("last", "Rectum", 2, 10),
        ("last", "sigmoid", 0, 30),
        ("last", "descending", None, 20),
    ]
    segments = pd.DataFrame(rows, columns=["video_id", "segment", "mayo", "length_cm"])
    changes = analysed(table, segment_scores=segments, measure=measure).changes
    assert changes.loc[0, ["baseline", "change"]].tolist() == [before, after - before]
