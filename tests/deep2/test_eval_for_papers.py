"""What an evaluation must get right before its figures go into a paper."""

import json
from dataclasses import replace

import pandas as pd
import pytest
from support.studies import OFF, boxes_at, dataset_of, predictions_of, write_study
from typer.testing import CliRunner

from deep2.cli.evaluation import app
from deep2.evaluation import compare, evaluate
from deep2.predictions import Predictions
from endocore.errors import InputError

pytestmark = pytest.mark.slow


def one_polyp_each(count, frames=200, **columns):
    videos = [f"v{number}" for number in range(count)]
    return dataset_of(dict.fromkeys(videos, frames), [(v, "p", 0, 4) for v in videos], **columns)


def hits(videos, score=0.9, **box):
    return [row for number in videos for row in boxes_at(f"v{number}", range(5), score, **box)]


@pytest.mark.parametrize(("patients", "p_value"), [(["one"] * 8, 1), (list("abcdefgh"), 2 / 2**8)])
def test_the_test_against_the_endoscopist_takes_the_patient_as_the_unit(patients, p_value):
    dataset = one_polyp_each(8, patient_id=patients)
    dataset = replace(dataset, polyps=dataset.polyps.assign(endoscopist_detected=False))
    result = evaluate(dataset, predictions=predictions_of(hits(range(8))), threshold=0.5)
    assert result.summary["endoscopist"][-1]["p_value"] == p_value


def test_only_the_user_says_which_histology_is_significant():
    dataset, adenomas = one_polyp_each(5), ["TA", "non-polypoid adenoma", "Adenoma"]
    dataset = replace(dataset, polyps=dataset.polyps.assign(histology=[*adenomas, "HP", "n/a"]))
    options = {"predictions": predictions_of([]), "threshold": 0.5}
    assert evaluate(dataset, **options).summary["clinically_significant"]["share"] is None
    named = evaluate(dataset, significant=["ta", *adenomas[1:]], **options)
    assert named.summary["clinically_significant"]["share"] == 3 / 4


def test_no_interval_is_without_width():
    detectors = {"a": hits(range(3)), "b": hits(range(3), box=OFF)}
    result = compare(one_polyp_each(3), {n: predictions_of(rows) for n, rows in detectors.items()})
    for row in (*result.differences, *result.summary["detectors"].values()):
        for key in (key for key in row if key.endswith("_low") and row[key] is not None):
            assert row[key] < row[key.replace("_low", "_high")], key
    localised = result.pairs[1]
    assert (localised.difference.value, localised.p_value) == (1, 0.25)


@pytest.mark.parametrize(
    ("said", "ap50"),
    [
        (["adenoma", "hyperplastic"], []),
        (["neoplastic", "hyperplastic"], []),
        (["Non-neoplastic", "Neoplastic"], [0, 0]),
        (["neoplastic", "non-neoplastic"], [1, 1]),
    ],
)
def test_classes_get_figures_only_where_their_names_match(said, ap50):
    dataset, drawn = one_polyp_each(2), ["neoplastic"] * 5 + ["non-neoplastic"] * 5
    dataset = replace(dataset, boxes=dataset.boxes.assign(label=drawn))
    plain = predictions_of(hits(range(2)))
    found = Predictions(plain.boxes.assign(label=[name for name in said for _ in range(5)]))
    result = compare(dataset, {"named": found, "plain": plain})
    assert [row["ap50"] for row in result.first.summary["classes"]] == ap50
    assert any("no AP by class" in note for note in result.first.notes) == (not ap50)
    assert ("AP50 of" in result.markdown()) == bool(ap50)
    assert "AP50 on neoplastic, class not judged | n/a | 1.000" in result.markdown()


def test_a_curve_ends_where_the_false_frame_budget_ends_it_and_says_so():
    rows = hits([0, 1]) + hits([2, 3], 0.4) + boxes_at("v0", range(50, 90), 0.4)
    rows += boxes_at("v1", [50], 0.6)
    figure = evaluate(one_polyp_each(4), predictions=predictions_of(rows)).figure("curve")
    assert figure.axes[0].lines[0].get_xydata()[-1].tolist() == [0.25, 0.5]
    assert "1% false frames" in figure.get_supxlabel() and "optimistic" in figure.get_supxlabel()


def test_paper_tables_have_counts_few_digits_and_the_optimistic_mark():
    found = {"a": predictions_of(hits(range(3), 0.79454475)), "b": predictions_of(hits([0]))}
    chosen = compare(one_polyp_each(4), found)
    for table in (chosen.latex(), chosen.markdown(), chosen.first.latex(), chosen.first.markdown()):
        assert "0.794" in table and "0.7945" not in table and "n/a" not in table
        assert "3 of 4" in table and "optimistic" in table
    assert "optimistic" not in compare(one_polyp_each(4), found, threshold=0.5).latex()


def test_compare_takes_fixed_points_and_lists_each_detectors_false_alarms(tmp_path):
    rows = hits([0]) + hits([1], 0.4) + boxes_at("v1", [50, 51], 0.45) + boxes_at("v0", [70], 0.7)
    own = predictions_of(rows, operating_point={"threshold": 0.3, "k": 2, "n": 2})
    detectors = {"a": own, "b": predictions_of(rows)}
    result = compare(one_polyp_each(2), detectors, threshold=["own", 0.6], out=tmp_path)
    assert result.detectors[["threshold", "k", "detected"]].to_numpy().tolist() == [
        [0.3, 2, 2],
        [0.6, 1, 1],
    ]
    listed = pd.read_csv(tmp_path / "false_alarms.csv")[["detector", "first_frame"]]
    assert listed.to_numpy().tolist() == [["a", 51], ["b", 70]]
    assert "False alarms of b: 1" in result.report.read_text("utf-8")
    for threshold, message in (
        ("own", "b has no threshold of its own"),
        ([0.1, 0.2, 0.3], "3 times for 2"),
        ({"c": 0.5}, "the detectors are a, b"),
        ("0,5", "such as 0.5"),
    ):
        with pytest.raises(InputError, match=message):
            compare(one_polyp_each(2), detectors, threshold=threshold)


@pytest.mark.parametrize(("precision", "is_noted"), [("bf16", True), ("fp32", False)])
def test_half_precision_boxes_are_noted(precision, is_noted):
    found = predictions_of(hits([0]), precision=precision)
    notes = evaluate(one_polyp_each(1), predictions=found, threshold=0.5).notes
    assert any("half precision" in note for note in notes) == is_noted


def test_what_is_left_out_reaches_the_json_and_the_reports_flow(tmp_path):
    dataset = one_polyp_each(3, split=["train", "val", "val"])
    ignore = pd.DataFrame({"video_id": ["v2"], "first_frame": [0], "last_frame": [9]})
    found = predictions_of(hits(range(3))).boxes.rename(columns={"score": "conf"}).assign(ms=4)
    path = write_study(tmp_path / "set", replace(dataset, ignore=ignore), Predictions(found))
    words = ["eval", path.parent, "--predictions", path, "--column", "score=conf", "--json"]
    printed = CliRunner().invoke(app, [*map(str, words), "--out", str(tmp_path / "out")]).stdout
    left_out = json.loads(printed)["left_out"]
    assert [(one["what"], one["names"]) for one in left_out] == [
        ("column", ["ms"]),
        ("row", ["v2"]),
    ]
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert "3 videos" in page and "in the split train" in page and "10 frames" in page

    both = compare(path.parent, [found, path], columns={"score": "conf"})
    assert both.detectors["detected"].tolist() == [1, 1] and both.summary["left_out"]


def test_predicted_boxes_of_other_things_are_accounted_for():
    found = predictions_of(hits([0])).boxes.assign(label=["polyp"] * 3 + ["snare"] * 2)
    (entry,) = evaluate(one_polyp_each(1), predictions=found, threshold=0.5).left_out
    assert (entry.what, entry.count) == ("row", 2)
