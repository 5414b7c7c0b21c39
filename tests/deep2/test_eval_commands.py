"""`deep2 eval` and `deep2 compare` from files to reports, and detectors given as code."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support.flashes import redness, write_flashes
from support.studies import ON, boxes_at, dataset_of, predictions_of, write_study
from typer.testing import CliRunner

from deep2 import detect
from deep2.cli.evaluation import app
from deep2.data import load_dataset
from deep2.evaluation import compare, evaluate
from deep2.reports import evaluation as report
from endocore.errors import InputError
from endocore.io.tables import read_table
from endocore.video import write_video

pytestmark = pytest.mark.slow

FIXED_KEYS = (
    "threshold k n polyps detected sensitivity localised_sensitivity false_alarms ap50 fleeting "
    "false_alarms_per_video false_alarms_per_minute false_frame_rate chosen_on"
)


def run(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


@pytest.fixture
def study(tmp_path):
    dataset = dataset_of({"<script>": 400, "=1+1": 400}, [("<script>", "@p", 5, 9)], site="$<b>$")
    rows = boxes_at("<script>", [6, 7]) + boxes_at("=1+1", [50, 51, 53])
    return tmp_path, write_study(tmp_path, dataset, predictions_of(rows))


def test_results_are_saved_with_names_kept_as_text(study):
    folder, predictions = study
    before = {path: path.read_bytes() for path in folder.iterdir()}
    printed = run("eval", folder, "--predictions", predictions, "--json", "--out", folder).stdout
    summary = json.loads(printed)
    assert summary == json.loads((folder / "metrics.json").read_text())
    assert set(FIXED_KEYS.split()) <= set(summary)
    assert (summary["detected"], summary["false_alarms"], summary["n"]) == (1, 2, 1)
    assert all(path.read_bytes() == content for path, content in before.items())

    page = (folder / "report.html").read_text("utf-8")
    assert "<script>" not in page and "&lt;script&gt;" in page and "$<b>$" not in page
    assert "\n'=1+1," in (folder / "per_alarm.csv").read_text()
    assert set(read_table(folder / "per_alarm.csv", {"video_id": str})["video_id"]) == {"=1+1"}
    assert len(pd.read_csv(folder / "curve.csv").groupby(["k", "n"])) == 25
    assert (folder / "curve.pdf").exists() and (folder / "time_in_view.svg").exists()


def test_another_evaluation_sets_the_first_aside_and_the_same_one_does_not(tmp_path):
    options = {"predictions": predictions_of(boxes_at("v", [1], 0.6)), "out": tmp_path}
    for threshold in (0.5, 0.5, 0.7):
        evaluate(dataset_of({"v": 9}), threshold=threshold, **options)
        modes = [(tmp_path / "per_video.csv").stat().st_mode]
        (tmp_path / "per_video.csv").chmod(0o600)
    assert modes == [(tmp_path / "earlier/per_video.csv").stat().st_mode]
    alarms = {
        path.parent.name: json.loads(path.read_text())["false_alarms"]
        for path in tmp_path.rglob("metrics.json")
    }
    assert alarms == {tmp_path.name: 0, "earlier": 1}


def test_columns_that_identify_someone_reach_no_result(tmp_path):
    dataset = dataset_of(
        {"a": 99, "b": 99},
        [("a", "p", 0, 1)],
        site=["north", "south"],
        patient_name=["TEST PATIENT A", "TEST PATIENT B"],
        seen_on=["1900-01-01", "1900-01-02"],
    )
    dataset = replace(dataset, polyps=dataset.polyps.assign(kto="TEST PATIENT A"))
    options = {"predictions": predictions_of([]), "threshold": 0.5}
    result = evaluate(dataset, out=tmp_path, **options)
    written = b"".join(path.read_bytes() for path in tmp_path.glob("[!.]*"))
    assert b"TEST PATIENT" not in written and b"1900-01" not in written
    assert result.table("subgroups")["value"].tolist() == ["north", "south"]
    assert len(evaluate(dataset, by=["seen_on"], **options).table("subgroups")) == 2
    with pytest.raises(InputError, match="identifies patients"):
        evaluate(dataset, by=["patient_name"], **options)


def test_results_show_in_a_notebook_and_names_stay_text():
    dataset = dataset_of({"v": 99}, [("v", "p", 0, 1)])
    found = predictions_of(boxes_at("v", [0]), notes=["<i>"])
    both = compare(dataset, {"<b>|50%": found, "other": found})
    assert "&lt;b&gt;|50%" in both._repr_html_() and "&lt;i&gt;" in both.first._repr_html_()
    assert r"| \<b\>\|50% |" in both.markdown() and r"\textbar{}50\% &" in both.latex()
    assert "Recall & 0.500" in both.first.latex()
    line = both.first.figure("precision_recall").axes[0].lines[0]
    assert line.get_ydata().tolist() == [1] * 51
    with pytest.raises(InputError, match="They have: curve, precision_recall"):
        both.figure("endoscopist")


def test_an_evaluation_in_the_folder_of_detect_leaves_its_boxes_in_place(tmp_path):
    study, out = write_flashes(tmp_path, {"a": ""}), tmp_path / "found"
    detect(study / "a.mp4", out, model=redness, threshold=0.5)
    assert evaluate(study, predictions=out, out=out, pictures=0).summary["detected"] == 1
    assert (out / "predictions.csv").is_file() and (out / "earlier/report.html").is_file()


def test_compare_takes_any_model_beside_stored_boxes(flashes, tmp_path):
    (tmp_path / "mine.py").write_text(
        f"def red(image):\n    return [[*{ON}, 0.9]] if image[0, 0, 0] > 100 else []"
    )
    predictions_of(boxes_at("v", [3])).boxes.to_csv(tmp_path / "stored.csv", index=False)
    result = compare(flashes, [f"{tmp_path / 'mine.py'}:red", tmp_path / "stored.csv"])
    assert result.detectors.set_index("detector")["ap50"].to_dict() == {
        "red": 1,
        "stored": 51 / 101,
    }


def test_terminal_states_the_data_the_point_and_the_protocol(study):
    folder, predictions = study
    options = ["--threshold", 0.5, "--k", 2, "--n", 3, "--protocol", "urban", "--merge-gap", 0.2]
    printed = run("eval", folder, "--predictions", predictions, *options).stdout
    for words in (
        "2 videos",
        "0.5, with a box in 2 of the last 3",
        "1 s or more, merged across gaps of up to 0.2 s",
        "1 of 1",
    ):
        assert words in printed


@pytest.mark.parametrize("frames", [1, 50])
def test_a_report_is_written_even_with_nothing_to_show(tmp_path, frames):
    predictions = predictions_of([], synthetic=True)
    result = evaluate(dataset_of({"v": frames}), predictions=predictions, out=tmp_path)
    assert "Synthetic." in result.report.read_text("utf-8")
    assert "synthetic" in pd.read_csv(tmp_path / "per_video.csv")
    assert not (tmp_path / "curve.svg").exists()


def test_timelines_stay_small_however_many_the_alerts(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "MOST_STRIPS", 1)
    predictions = predictions_of(boxes_at("busy", range(0, 20_000, 2)))
    dataset = dataset_of({"calm": 50, "busy": 20_000})
    page = evaluate(dataset, predictions=predictions, threshold=0.5, out=tmp_path).report.read_text(
        "utf-8"
    )
    assert 'class="false-alert" d="M0 3H400"' in page and "<b>calm" not in page


def test_compare_writes_its_tables_and_figures(study):
    folder, predictions = study
    rival = folder / "_rival.csv"
    predictions_of(boxes_at("=1+1", [9])).boxes.to_csv(rival, index=False)
    printed = run("compare", folder, predictions, rival, "--out", folder / "out").stdout
    assert "_rival" in printed and "<script>" not in (folder / "out/comparison.html").read_text(
        "utf-8"
    )
    disputed = pd.read_csv(folder / "out/disputed_polyps.csv")
    assert disputed[["by predictions", "by _rival"]].to_numpy().tolist() == [
        ["localised", "missed"]
    ]
    assert pd.read_csv(folder / "out/differences.csv")["difference"][:3].tolist() == [1, 1, 1]
    assert r"\_rival" in (folder / "out/comparison.tex").read_text("utf-8")
    assert (folder / "out/curves.pdf").exists()


def test_stored_predictions_are_evaluated_without_torch(study):
    code = "import sys; from deep2.evaluation import evaluate; "
    code += "evaluate(sys.argv[1], predictions=sys.argv[2]); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, *study], check=True)


@pytest.fixture
def flashes(tmp_path):
    """A video that turns red in frames 3 and 4, where its polyp is, and in frame 8."""
    with write_video(tmp_path / "v.mp4", 10, (256, 224)) as writer:
        for frame in range(10):
            writer.write(np.full((224, 256, 3), (200 * (frame in (3, 4, 8)), 0, 0), np.uint8))
    return dataset_of({"v": 10}, [("v", "p", 3, 4)], path=str(tmp_path / "v.mp4"))


def test_any_function_from_frame_to_boxes_can_be_evaluated(flashes):
    resets = []

    def redness(image):
        return [[*ON, 0.9]] if image[0, 0, 0] > 100 else []

    redness.reset = lambda: resets.append(True)
    summary = evaluate(flashes, model=redness, threshold=0.5).summary
    assert (summary["localised"], summary["false_alarms"], len(resets)) == (1, 1, 1)


def test_a_trained_model_is_scored_at_full_precision_and_marked_synthetic(phantom, trained):
    summary = evaluate(phantom, model=trained.model, split="val").summary
    assert summary["provenance"]["precision"] == "fp32" and summary["synthetic"]
    assert summary["chosen_on_scored_data"]
    whole = load_dataset(phantom)
    with pytest.raises(InputError, match="trained on"):
        evaluate(replace(whole, videos=whole.videos.assign(split="")), model=trained.model)


def test_the_rivals_published_figures(real_data):
    predictions = real_data / "rival-predictions" / "val.csv"
    summary = evaluate(
        real_data / "polypgen-clips", predictions=predictions, threshold=0.5, k=2, n=3
    ).summary
    assert summary["ap50"] == pytest.approx(0.534, abs=0.002)
    names = ("polyps", "detected", "localised", "false_alarms", "false_frames", "polyp_free_frames")
    assert [summary[name] for name in names] == [8, 7, 7, 5, 7, 256]
    assert (summary["findings_per_polyp"], summary["alerts_per_polyp"]) == (8 / 7, 27 / 7)
