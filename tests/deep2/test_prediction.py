import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from onnx.reference import ReferenceEvaluator
from PIL import Image
from support.flashes import write_flash, write_flashes
from support.untrained import untrained_detector
from typer.testing import CliRunner

import deep2
from deep2.api import predict as prediction
from deep2.cli.main import app
from deep2.detectors import network as inference
from deep2.detectors import predicting
from deep2.models.card import STARTERS
from endocore.crop import find_crop
from endocore.io.tables import read_table
from endocore.preprocess import Letterbox

pytestmark = pytest.mark.slow

SCRIPTS = Path(__file__).parents[2] / "scripts"


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return untrained_detector(tmp_path_factory.mktemp("plain"))


@pytest.fixture(scope="module")
def lstm(tmp_path_factory):
    return untrained_detector(tmp_path_factory.mktemp("lstm"), memory_strides=[16])


@pytest.fixture(scope="module")
def val(phantom):
    return deep2.load_dataset(phantom).split("val")


@pytest.fixture(scope="module")
def video(val):
    return val.open(val.videos["video_id"][0])


def command(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout


@pytest.mark.parametrize("model", ["plain", "lstm"])
def test_frames_in_flight_give_what_a_plain_loop_gives(model, video, request, monkeypatch):
    monkeypatch.setattr("endocore.runtime.loading.usable_cores", lambda: 3)
    detector = deep2.load_detector(request.getfixturevalue(model))
    spec = detector.card.model
    scorer = inference.FrameScorer(detector.runner, spec, Letterbox(find_crop(video), spec.size))
    looped = predicting.boxes_table([(f.index, scorer.score(f)) for f in video.frames()], ["polyp"])
    assert len(looped) > 100
    monkeypatch.setattr(predicting, "FRAMES_IN_A_PART", 7)
    whole = deep2.predict(video.path, model=detector).boxes.drop(columns="video_id")
    pd.testing.assert_frame_equal(whole, looped, check_exact=True)
    some = [(frame.index, found) for frame, found in detector.stream(video, [3, 40])]
    expected = looped[looped["frame"].isin([3, 40])].reset_index(drop=True)
    pd.testing.assert_frame_equal(predicting.boxes_table(some, ["polyp"]), expected)


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_the_streamed_file_equals_the_one_from_memory(plain, val, tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(prediction, "ROWS_IN_A_PART", 1000)
    whole = deep2.predict(val, tmp_path / f"whole{suffix}", model=plain)
    streamed = deep2.predict_to_file(val, tmp_path / f"streamed{suffix}", model=plain)
    assert streamed.box_count == len(whole.boxes) > 1000
    assert streamed.provenance == whole.provenance
    first, second = (deep2.read_predictions(p, val) for p in tmp_path.glob(f"[sw]*{suffix}"))
    pd.testing.assert_frame_equal(first.boxes, second.boxes, check_exact=True)


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_nothing_found_still_gives_a_table(plain, video, tmp_path, monkeypatch, suffix):
    monkeypatch.setattr("deep2.models.boxes.MIN_SCORE", 0.9999)
    out = tmp_path / f"none{suffix}"
    assert "Wrote 0 boxes" in command("predict", video.path, "--model", plain, "--out", out)
    assert read_table(out, {"video_id": str, "score": float}).empty


def test_a_rerun_skips_finished_videos_unless_anything_changed(plain, tmp_path, monkeypatch):
    study = write_flashes(tmp_path / "study", {"a": "", "b": ""})
    streamed, stream = [], inference.Detector.stream
    monkeypatch.setattr(inference.Detector, "stream", lambda *a: streamed.append(1) or stream(*a))

    def videos_run(model=plain, **options):
        streamed.clear()
        deep2.predict_to_file(study, tmp_path / "boxes.csv", model=model, **options)
        return len(streamed)

    assert [videos_run(), videos_run()] == [2, 0]
    assert videos_run(untrained_detector(tmp_path / "other", seed=1)) == 2
    assert videos_run(runtime="torch") == videos_run(crop="0,0,48,48") == 2
    write_flash(study / "b.mp4", red_frames=[1])
    assert videos_run() == 1
    monkeypatch.setattr("deep2.detectors.base.code_key", lambda package: "edited")
    assert videos_run() == 2


def test_annotations_are_never_replaced(plain, phantom, tmp_path):
    folder = shutil.copytree(phantom, tmp_path / "set", ignore=shutil.ignore_patterns(".*"))
    for source in (folder, next(folder.rglob("*.mp4"))):
        with pytest.raises(deep2.InputError, match="Choose another --out"):
            deep2.predict_to_file(source, folder / "boxes.csv", model=plain)
    assert (folder / "boxes.csv").read_bytes() == (phantom / "boxes.csv").read_bytes()
    converted = deep2.convert_dataset(folder, tmp_path / "converted")
    for name in ("boxes.csv", "hard_negatives.parquet"):
        with pytest.raises(deep2.InputError, match="dataset's own table"):
            deep2.predict_to_file(source, converted / name, model=plain)


def test_a_private_table_stays_private_with_all_that_belongs_to_it(plain, video, tmp_path):
    deep2.predict_to_file(video.path, tmp_path / "boxes.csv", model=plain)
    (tmp_path / "boxes.csv").chmod(0o600)
    deep2.predict_to_file(video.path, tmp_path / "boxes.csv", model=plain)
    written = [*tmp_path.glob("boxes.csv*"), *tmp_path.glob(".boxes.csv.videos/*")]
    assert [path.stat().st_mode & 0o777 for path in written] == [0o600] * 3
    assert not (tmp_path / "earlier").exists()


def test_only_a_lone_video_runs_at_the_quickest_precision(phantom, video, tmp_path, monkeypatch):
    asked = []

    def start(network, runtime, precision, **_):
        asked.append(precision)
        raise InterruptedError

    monkeypatch.setattr("deep2.detectors.network.start", start)
    for words in (
        ["predict", phantom, "--out", tmp_path / "p.csv"],
        ["eval", phantom],
        ["predict", video.path, "--out", tmp_path / "p.csv"],
        ["detect", video.path, "--out", tmp_path],
        ["bench", video.path],
    ):
        with pytest.raises(InterruptedError):
            command(*words)
    with pytest.raises(InterruptedError):
        deep2.load_detector()
    assert asked == ["fp32", "fp32", "auto", "auto", "auto", "fp32"]


def test_a_picture_gives_what_predict_gives_for_that_still(plain, video, tmp_path):
    picture = np.pad(next(video.frames()).image(), [(0, 0), (30, 0), (0, 0)])
    Image.fromarray(picture).save(path := tmp_path / "still.png")
    detector = deep2.load_detector(plain)
    expected = deep2.predict(path, model=detector).boxes
    assert len(expected) and expected["x1"].min() >= 29
    for found in [detector(picture), *detector([path, str(path), Image.open(path)])]:
        np.testing.assert_array_equal(np.c_[found.boxes, found.scores], expected.iloc[:, 2:])
    assert detector(picture, crop=(60, 0, 110, 64)).boxes[:, 0].min() >= 60


def test_the_exported_file_carries_state_as_torch_does(lstm, tmp_path):
    assert "state_16 -> logits" in command("export", "--model", lstm, "--out", tmp_path / "m.onnx")
    model = onnx.load(tmp_path / "m.onnx")
    onnx.checker.check_model(model)
    assert json.loads(model.metadata_props[0].value)["model"]["size"] == 64
    assert b"a-video-hash" not in (tmp_path / "m.onnx").read_bytes()
    detector, reference = deep2.load_detector(lstm, runtime="torch"), ReferenceEvaluator(model)
    ours = theirs = inference.empty_state(detector.card.model)[0]
    for images in np.random.default_rng(1).integers(256, size=(2, 1, 64, 64, 3), dtype=np.uint8):
        logits, _, ours = detector.runner.run(images, ours)
        found, theirs = reference.run(
            ["logits", "next_state_16"], {"images": images, "state_16": theirs}
        )
        np.testing.assert_allclose(found, logits, atol=1e-4)


def test_bench_scores_every_frame_and_names_each_step(plain, video):
    result = json.loads(command("bench", video.path, "--model", plain, "--json"))
    assert result["frames"] == video.frame_count()
    assert list(result["split_ms"]) == ["decoding", "preprocessing", "network", "the rest"]
    assert 0 < result["latency_ms"]["p50"] <= result["latency_ms"]["p99"]
    assert "Frames a second" in command("bench", video.path, "--model", plain)


def test_a_packed_starter_needs_no_torch_and_leaves_home_empty(plain, video, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)
    script = runpy.run_path(str(SCRIPTS / "pack_starter.py"))
    script["pack"](plain, tmp_path / "starter", {})  # so that only the weights' rounding differs
    (tmp_path / "home").mkdir()
    code = f"""
import pathlib, sys, deep2.models.card
deep2.models.card.STARTERS["starter"] = pathlib.Path("starter")
deep2.predict_to_file({str(video.path)!r}, "boxes.csv", precision="fp32")
loaded = {{name for name, module in sys.modules.items() if module}}
sys.exit(", ".join(loaded & {{"torch", "openvino_telemetry", "ray"}}) or 0)
"""
    clean = {"HOME": str(tmp_path / "home"), "PATH": os.defpath}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=clean, check=True)
    assert not list((tmp_path / "home").iterdir())
    expected = deep2.predict(video.path, model=plain, runtime="torch").boxes
    best = [
        t.groupby("frame")["score"].max() for t in (pd.read_csv(tmp_path / "boxes.csv"), expected)
    ]
    np.testing.assert_allclose(*best, rtol=0.01)


def test_the_large_starter_is_found_by_name_and_a_folder_by_its_path(plain, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(plain, "starter-large")
    quick, large = (deep2.load_detector(name).card for name in STARTERS)
    assert large.model.size > quick.model.size
    assert set(large.trained_on) == set(quick.trained_on)
    assert deep2.load_detector("./starter-large").card == deep2.load_detector(plain).card


def test_a_mistyped_starter_gets_a_hint():
    with pytest.raises(deep2.InputError, match="did you mean `starter-large`"):
        deep2.load_detector("starter_large")


def test_a_report_names_its_model(plain, video, tmp_path):
    own = deep2.load_detector(plain).card.weights_sha256[:12]
    for model, title in ("starter-large", "starter-large"), (plain, own):
        found = deep2.detect(video.path, model=model, out=tmp_path / title, threshold=0.99, end=0.2)
        assert f"Model: {title}." in found.report.read_text("utf-8")


@pytest.mark.parametrize("name", STARTERS)
def test_a_starters_graph_is_that_of_todays_code(name):
    from endocore.models.folder import read_arrays
    from endocore.runtime.exporting import check_graph
    from endocore.runtime.loading import graph_name

    stored = inference.stored_detector(STARTERS[name], deep2.load_detector(name).card)
    weights = read_arrays(STARTERS[name], stored.card)
    graph = (STARTERS[name] / graph_name(stored, weights)).read_bytes()
    assert check_graph(stored, stored.in_torch(), graph, weights) < 1e-4
