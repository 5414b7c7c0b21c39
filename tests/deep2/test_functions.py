"""Any callable is a detector."""

import json
import re
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from support.flashes import BOX, redness, write_flashes
from typer.testing import CliRunner

import deep2
from deep2.cli.main import app
from deep2.detectors import names_model
from endocore.user_code import REFERENCE

PICTURE = np.zeros((48, 64, 3), np.uint8)
OTHER = [30, 5, 60, 25]
ROWS = [[*OTHER, 0.2], [*BOX, 0.7]]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return write_flashes(tmp_path_factory.mktemp("study"), {"a": "", "b": ""})


def found_in(returned):
    return deep2.load_detector(lambda picture: returned)(PICTURE)


def command(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout


@pytest.mark.parametrize(
    "returned",
    [
        ROWS,
        tuple(ROWS),
        np.array(ROWS, np.float32),
        ([OTHER, BOX], [0.2, 0.7]),
        (torch.tensor([OTHER, BOX]), torch.tensor([0.2, 0.7], requires_grad=True)),
        [[*OTHER, torch.tensor(0.2)], torch.tensor([*BOX, 0.7])],
    ],
)
def test_every_form_gives_the_same_boxes_best_first(returned):
    found = found_in(returned)
    assert (found.boxes.tolist(), found.scores.tolist()) == ([BOX, OTHER], [0.7, 0.2])
    assert found_in(found).boxes.tolist() == [BOX, OTHER]


@pytest.mark.parametrize("returned", [None, [], (), ([], []), (None, None), torch.empty(0, 5)])
def test_nothing_found(returned):
    assert found_in(returned).boxes.shape == (0, 4)


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        ([BOX], r"frame 0: .* shape \(1, 4\)"),
        (([BOX], [0.5, 0.6]), r"boxes of shape \(1, 4\) with scores of shape \(2,\)"),
        (([], [0.5]), "with scores of shape"),
        (([BOX], [0.5], [1]), "no array of numbers"),
        ({"boxes": []}, "no array of numbers"),
        ("polyp", "no array of numbers"),
        (0.9, r"shape \(\)"),
        ([[*BOX, np.nan]], "not finite"),
        (([[0, 0, np.inf, 9]], [0.5]), "not finite"),
        ([[40, 40, 20, 20, 0.9]], "width and height"),
        ([[0.1, 0.1, 0.5, 0.5, 0.9]], "Return pixels"),
        ([[*BOX, 90]], "score outside 0 to 1"),
    ],
)
def test_nonsense_gets_a_clear_error(returned, message):
    with pytest.raises(deep2.InputError, match=message):
        found_in(returned)


@pytest.mark.parametrize(
    "picture", [PICTURE / 255, PICTURE[..., 0], PICTURE[None], PICTURE[:0], None, "absent.png"]
)
def test_what_is_no_picture_is_refused(picture):
    with pytest.raises(deep2.InputError, match=r"uint8|no such file"):
        deep2.load_detector(redness)(picture)


def test_labels_stand_on_plates_and_never_overprint():
    white = np.full((240, 320, 3), 255, np.uint8)

    def ink(*boxes):
        found = deep2.Detections(
            np.array(boxes), np.full(len(boxes), 0.5), np.zeros(len(boxes), int)
        )
        return np.count_nonzero(deep2.draw(white, found)[..., 1] < 100)

    for box in ([100, 100, 150, 150], [0, 0, 30, 30], [300, 220, 320, 240], [0, 0, 320, 240]):
        assert ink(*[box] * 4) == 4 * ink([100, 100, 150, 150]) > 100


def test_boxes_are_drawn_on_a_copy_and_shown_as_a_table():
    found = found_in(ROWS)
    shown = deep2.draw(PICTURE, found, threshold=0.5)
    assert shown.shape == PICTURE.shape and not PICTURE.any()
    assert shown[BOX[3], BOX[2]].any() and not shown[OTHER[3], OTHER[2]].any()
    assert found._repr_html_().count("<tr>") == 3 and found[0].scores.tolist() == [0.7]


@pytest.mark.parametrize("job", [deep2.predict, deep2.mine])
def test_frames_come_whole_and_in_order_on_the_callers_thread(study, tmp_path, job):
    calls = []

    def detector(picture):
        calls.append((threading.get_ident(), picture.shape, bool(redness(picture))))

    detector.reset = lambda: calls.append("reset")
    job(study, tmp_path / "out.csv", model=detector, crop="0,0,32,32")
    frames = [(threading.get_ident(), PICTURE.shape, i in (3, 4, 8)) for i in range(10)]
    assert calls == ["reset", *frames] * 2


@pytest.mark.slow
def test_results_are_never_reused_on_the_strength_of_a_name(study, tmp_path):
    for score in (0.3, 0.6):
        model = lambda picture: [[*BOX, score]]  # noqa: B023, E731
        deep2.predict_to_file(study, tmp_path / "p.csv", model=model)
        assert set(pd.read_csv(tmp_path / "p.csv")["score"]) == {score}
        assert set(deep2.mine(study, tmp_path, model=model)["score"]) == {score}
    assert not list(tmp_path.rglob("*.parquet"))


@pytest.mark.parametrize("job", [deep2.evaluate, deep2.predict_to_file, deep2.mine, deep2.detect])
@pytest.mark.parametrize("inside", [[], [[*BOX, 0.9]]])
@pytest.mark.slow
def test_boxes_at_another_scale_are_refused(study, tmp_path, job, inside):
    source, options = (study / "a.mp4", {"threshold": 0.5}) if job is deep2.detect else (study, {})
    with pytest.raises(deep2.InputError, match="wholly outside the picture"):
        job(
            source,
            out=tmp_path / "p.csv",
            model=lambda _: [*inside, [200, 90, 300, 190, 0.8]],
            **options,
        )
    assert not (tmp_path / "p.csv").is_file()


def test_a_box_may_overhang_and_a_rare_one_stray():
    assert len(found_in([[-9, -9, 99, 99, 0.9]] * 20 + [[70, 0, 80, 9, 0.1]])) == 21


def test_a_foreign_model_needs_a_threshold(study, tmp_path):
    for job in (deep2.detect, deep2.watch):
        with pytest.raises(deep2.InputError, match=r"--threshold.*deep2 eval"):
            job(study / "a.mp4", tmp_path, model=redness)


MODEL_FILE = """
from __future__ import annotations
from dataclasses import dataclass
from neighbour_of_a_model import BOX

@dataclass
class Finder:
    score: float

    def __call__(self, picture):
        return [[*BOX, self.score]] if picture[0, 0, 0] > 100 else []

finder = Finder(0.9)
if __name__ == "__main__":
    raise SystemExit
"""


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "neighbour_of_a_model.py").write_text(f"BOX = {BOX}")
    (tmp_path / "json.py").write_text(MODEL_FILE)
    return tmp_path / "json.py"


def test_what_a_model_prints_stays_out_of_json(study, file):
    file.write_text('print("loading")\ndef finder(picture):\n    print("3 ms")\n    return []\n')
    assert json.loads(command("eval", study, "--model", f"{file}:finder", "--json"))["ap50"] == 0


@pytest.mark.slow
def test_a_file_names_a_detector_and_an_edit_counts(study, file):
    for score in (0.9, 0.8):
        file.write_text(MODEL_FILE.replace("0.9", str(score)))
        result = json.loads(command("eval", study, "--model", f"{file}:finder", "--json"))
        assert (result["threshold"], result["localised"]) == (score, 2)
    assert sys.modules["json"] is json


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("", "name the function"),
        (":findr", "did you mean `finder`"),
        (":Finder", "is a class"),
        (":BOX", "cannot be called"),
    ],
)
def test_a_wrong_name_is_explained(file, name, message):
    with pytest.raises(deep2.InputError, match=message):
        deep2.load_detector(f"{file}{name}")


def test_a_loaded_detector_in_a_file_stays_what_it_is(file):
    file.write_text(f"{MODEL_FILE}\nimport deep2\nd = deep2.load_detector(finder)\nd.synthetic = 1")
    assert deep2.load_detector(f"{file}:d").synthetic


def test_a_file_that_fails_is_named_with_its_line(file):
    file.write_text("\nimport absent_library")
    with pytest.raises(deep2.InputError, match=r"json.py, line 2: ModuleNotFoundError"):
        deep2.load_detector(f"{file}:finder")


def test_models_are_told_from_predictions():
    assert REFERENCE.fullmatch(r"C:\a b\m.py:run").group("file", "name") == (r"C:\a b\m.py", "run")
    assert all(map(names_model, ["starter", Path("starter"), "m.ONNX", "m.py:run", redness]))
    assert names_model("starter-large")
    assert not any(map(names_model, ["boxes.csv", r"C:\m.py\boxes.csv", Path(__file__).parent]))


@pytest.mark.slow
def test_the_manuals_own_detector(phantom, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/extending.md").read_text("utf-8")
    code = re.findall("```python\n(.*?)```", page, re.DOTALL)[0]
    assert len(code.splitlines()) < 20
    (tmp_path / "my-videos").symlink_to(phantom)
    (tmp_path / "video.mp4").symlink_to(next(phantom.rglob("test-*.mp4")))
    monkeypatch.chdir(tmp_path)
    exec(code, names := {})
    assert names["result"].summary["polyps"] > 0
    assert len(pd.read_csv("found/predictions.csv")) > 0
    assert len(pd.read_csv("mined/mined.csv")) == 20
