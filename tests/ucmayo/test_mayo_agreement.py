import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from support.colitis import grades_of, ucmayo, ucmayo_json, write_frames, write_scores

from endocore.errors import InputError
from ucmayo import compare, evaluate, measure_agreement, read_frames, score_frames
from ucmayo.data.frame_table import resample
from ucmayo.evaluation.agreement import kappa

# Yao et al. 2021. Rows are the reference.
TABLE_3_FILTERED = [[19, 2, 0, 0], [1, 3, 5, 0], [0, 0, 7, 0], [0, 0, 3, 11]]
TABLE_3_UNFILTERED = [[17, 1, 2, 1], [1, 1, 7, 0], [2, 0, 5, 0], [1, 0, 3, 10]]
TABLE_4 = [[9, 8, 2, 2], [4, 10, 6, 2], [2, 18, 48, 34], [1, 8, 27, 83]]
TWO_READERS = [[18, 2, 0, 0], [1, 7, 2, 0], [0, 1, 6, 1], [0, 0, 1, 12]]


def pairs_of(matrix):
    return np.divmod(np.repeat(np.arange(16), np.ravel(matrix)), 4)


@pytest.mark.parametrize(
    ("matrix", "count", "agreeing", "kappas"),
    [
        (TABLE_3_FILTERED, 51, {"exact": 40}, {"quadratic": 0.928, "linear": 0.841}),
        (TABLE_3_UNFILTERED, 51, {"exact": 33}, {"quadratic": 0.705, "linear": 0.627}),
        (
            TABLE_4,
            264,
            {"exact": 150, "within_one": 247, "improvement": 223},
            {"quadratic": 0.586},
        ),
        (TWO_READERS, 51, {"exact": 43}, {"quadratic": 0.947}),
    ],
)
@pytest.mark.slow
def test_the_papers_matrices(matrix, count, agreeing, kappas):
    reader, automatic = pairs_of(matrix)
    readers, scores = write_scores("readers.csv", reader), write_scores("scores.csv", automatic)
    found = ucmayo_json("eval", "--readers", readers, "--scores", scores)
    assert (found["count"], found["confusion"]) == (count, matrix)
    assert {name: round(found[name] * count, 6) for name in agreeing} == agreeing
    assert {name: found[f"kappa_{name}"] for name in kappas} == pytest.approx(kappas, abs=0.0006)
    low, high = found["kappa_quadratic_interval"]
    assert low < found["kappa_quadratic"] < high


@pytest.mark.filterwarnings("ignore")
@given(
    st.lists(st.tuples(*[st.integers(0, 3)] * 2), min_size=1),
    st.sampled_from(["linear", "quadratic"]),
)
@pytest.mark.slow
def test_kappa_equals_scikit_learns(pairs, weights):
    first, second = np.array(pairs).T
    expected = metrics.cohen_kappa_score(first, second, labels=[0, 1, 2, 3], weights=weights)
    assert kappa(first, second, weights) == pytest.approx(expected, nan_ok=True)


def test_repeating_a_patients_videos_does_not_narrow_the_interval():
    reader, automatic = pairs_of(TABLE_3_UNFILTERED)
    once = measure_agreement(reader, automatic)
    thrice = measure_agreement(reader.repeat(3), automatic.repeat(3), np.arange(51).repeat(3))
    assert thrice.kappa_quadratic.interval == pytest.approx(once.kappa_quadratic.interval)


def test_perfect_agreement_claims_no_interval_of_zero_width():
    found = measure_agreement([0, 1, 2, 3], [0, 1, 2, 3])
    assert (found.kappa_quadratic.value, found.kappa_quadratic.interval) == (1, None)
    assert found.exact.low < 0.6


@pytest.mark.parametrize("scores", [[0, 4], [1, -1], [0, 1.5], [0, None], [0, pd.NA], [0], []])
def test_only_pairs_of_mayo_scores_are_measured(scores):
    with pytest.raises(InputError, match="pair"):
        measure_agreement([0, 1], scores)


@pytest.mark.slow
def test_rates_by_grade_equal_scikit_learns(tmp_path):
    rng = np.random.default_rng(0)
    reader = rng.integers(4, size=30)
    counts = np.array([rng.multinomial(40, rng.dirichlet(0.2 + 2 * np.eye(4)[g])) for g in reader])
    frames = write_frames("f.csv", {f"v{i}": grades_of(*row) for i, row in enumerate(counts)})
    found = evaluate(write_scores("r.csv", reader), frames=frames, out="out")
    truth, called = found.videos["reader"], found.videos["mayo"]
    for grade in (1, 2, 3):
        rates = {name: estimate.value for name, estimate in found.grades[grade].items()}
        assert rates == pytest.approx(
            {
                "sensitivity": metrics.recall_score(truth == grade, called == grade),
                "specificity": metrics.recall_score(truth != grade, called != grade),
                "accuracy": metrics.accuracy_score(truth == grade, called == grade),
                "auc_at_or_above": metrics.roc_auc_score(reader >= grade, counts[:, grade:].sum(1)),
            }
        )
    assert len(found.figure().axes[0].lines) == 4
    assert found.agreement.kappa_quadratic.text(3) in found._repr_html_()
    assert "Quadratic kappa" in (tmp_path / "out/report.html").read_text()


@pytest.mark.slow
def test_two_readers_and_videos_that_cannot_be_paired(tmp_path):
    scores = write_scores("s.csv", [0, 1, 3, 2, None, 1])
    readers = write_scores(
        "r.csv", [0, 2, 2, 2, 1, None, 3], mayo_2=[0, 1, 2, None, 1, None, 3], patient_name="SECRET"
    )
    found = ucmayo_json("eval", "--readers", readers, "--scores", scores)
    assert (found["count"], found["exact"]) == (4, 0.5)
    assert found["between_readers"]["count"] == 3
    assert found["between_readers"]["exact"] == found["match_either"] == pytest.approx(2 / 3)
    assert [one["names"] for one in found["left_out"]] == [["patient_name"], ["v6"], ["v5"], ["v4"]]
    printed = ucmayo("eval", "--readers", readers, "--scores", scores, "--out", "out").stdout
    assert "at least one of two readers in 66.7%" in printed
    assert "ungradable for the model" in (tmp_path / "out/report.html").read_text()
    assert "no `patient_id` for 4 of the videos" in printed
    for path in (tmp_path / "out").glob("[!.]*"):
        assert b"SECRET" not in path.read_bytes()
        assert b"remission" not in path.read_bytes().lower()


def test_the_model_is_held_against_each_reader_as_they_are_against_each_other():
    rng = np.random.default_rng(0)
    truth = rng.uniform(-0.5, 3.5, 60)
    first, second, third, model = rng.normal(truth, 0.6, (4, 60)).round().clip(0, 3).astype(int)
    final = np.where(first == second, first, third)
    third_reads = np.where(first == second, "", third.astype(str))
    readers = write_scores("r.csv", first, mayo_2=second, mayo_3=third_reads)
    result = evaluate(readers, scores=write_scores("s.csv", model))
    found = result.summary
    one, two, between, settled = (
        metrics.cohen_kappa_score(*pair, weights="quadratic")
        for pair in [(first, model), (second, model), (first, second), (final, model)]
    )
    each = {row["reader"]: row["quadratic_kappa"] for row in found["against_each_reader"]}
    assert each == pytest.approx({"mayo": one, "mayo_2": two})
    assert result.agreements["Automatic against adjudicated score"].kappa_quadratic.value == (
        pytest.approx(settled)
    )
    beside = found["beside_readers"]
    assert beside["difference"] == pytest.approx((one + two) / 2 - between)
    assert beside["difference_low"] < beside["difference"] < beside["difference_high"]
    reads = 2 + (first != second)
    assert [
        found["second_reader"][n] for n in ("human_reads", "reads_saved", "scores_changed")
    ] == [
        reads.sum(),
        reads.sum() - np.where(model == first, 1, reads).sum(),
        (np.where(model == first, first, final) != final).sum(),
    ]


@pytest.mark.slow
def test_a_disagreement_says_why_it_opens_no_footage(tmp_path):
    frames = write_frames("f.csv", {"v0": [1] * 32 + [2] * 8, "v1": [3] * 40})
    readers = write_scores("r.csv", [0, 0])
    score_frames(frames, out=".")
    evaluate(readers, frames=frames, thresholds="0.3,0.3,0.3", out="out")
    page = (tmp_path / "out/report.html").read_text()
    assert "its report shows Mayo 2" in page
    assert "its report has no pictures" in page
    assert "href=" not in page


def test_uceis_is_compared_by_the_sum_of_its_items():
    items = np.random.default_rng(0).integers([3, 4, 4], size=(2, 12, 3))
    ids, names = (
        pd.Index(list("abcdefghijkl"), name="video_id"),
        ["vascular", "bleeding", "erosions"],
    )
    scores = pd.DataFrame({"uceis": items[1].sum(1)}, ids)
    found = evaluate(pd.DataFrame(items[0], ids, names), scores=scores, scale="uceis").agreement
    expected = metrics.cohen_kappa_score(*items.sum(2), labels=range(9), weights="quadratic")
    assert (found.confusion.shape, found.kappa_quadratic.value) == ((9, 9), pytest.approx(expected))


@pytest.mark.slow
def test_a_placeholder_is_no_patient_and_the_tables_say_what_the_model_has_met(tmp_path):
    readers = write_scores("r.csv", [0, 1, 2, 3], patient_id="unknown")
    scores = write_scores(
        "s.csv", [0, 1, 2, 2], seen_in=["training", "training (name only)", "", ""]
    )
    found = evaluate(readers, scores=scores, out="out")
    assert found.agreement.exact == measure_agreement([0, 1, 2, 3], [0, 1, 2, 2]).exact
    notes = " ".join(found.notes)
    assert "`unknown` in 4" in notes
    assert "1 of these videos have the name of a video" in notes
    table = (tmp_path / "out/tables.md").read_text()
    assert table.count("Optimistic") == 3
    assert "3/4, 75.0%" in table


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("video_id,mayo\nv0,1\nv0,2\n", "more than one row for v0"),
        ("video_id,mayo\nv0,7\n", "from 0 to 3"),
        ("video_id,mayo\n", "no videos"),
        ("video_id,score\nv0,1\n", "no column `mayo`"),
        ("video_id,mayo\nv0.mp4,1\n", "none of its videos"),
        ("video_id,mayo,Patient\nv0,1,a\n", "Rename `Patient`"),
        ("video_id,mayo,patient_id\nv0,1,P1\nv1,1,p1\n", "`P1` and `p1`"),
    ],
)
def test_faulty_reader_tables_are_refused(tmp_path, text, cause):
    (tmp_path / "r.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        evaluate("r.csv", scores=write_scores("s.csv", [1]))


def test_compare_without_the_filter_and_at_lower_rates(tmp_path):
    # Mayo 3 shows only between whole seconds; the rejected frames of v0 look like Mayo 2.
    videos = {"v0": [0] * 200 + [2] * 50, "v1": [1] * 250, "v2": [0, 3, 3, 0, 0] * 50}
    table = pd.read_csv(write_frames("f.csv", videos, step=0.2))
    table.loc[200:249, "informative"] = 0
    table.to_csv("f.csv", index=False)
    readers = write_scores("r.csv", [0, 1, 3])
    found = ucmayo_json("compare", "--frames", "f.csv", "--readers", readers, "--out", "out")
    arms = {
        arm["arm"]: np.argmax(arm["confusion"], axis=1)[[0, 1, 3]].tolist() for arm in found["arms"]
    }
    assert arms == {
        "As scored": [0, 1, 3],
        "No informative filter": [2, 1, 3],
        "5 a second": [0, 1, 3],
        "1 a second": [0, 1, 0],
    }
    assert found["arms"][1]["kappa_change"] == pytest.approx(kappa([0, 1, 3], [2, 1, 3]) - 1)
    assert "30, 15" in found["notes"][0]
    assert "1 a second" in ucmayo("compare", "--frames", "f.csv", "--readers", readers).stdout


def test_compare_says_when_rejected_frames_have_no_grade():
    frames = write_frames("f.csv", {"v0": [0] * 40 + [None], "v1": [2] * 40})
    found = compare(frames, write_scores("r.csv", [0, 2]), rates=[1])
    assert list(found.arms) == ["As scored", "1 a second"]
    assert "--grade-all" in found.notes[0]


def test_resampling_keeps_the_length_of_the_footage():
    frames = read_frames(write_frames("f.csv", {"a": [1] * 1798}, step=1 / 29.97))
    for rate in (15, 5, 1):
        assert resample(frames, rate)["step_s"].sum() == pytest.approx(60, abs=0.01)
