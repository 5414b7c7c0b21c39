"""A user's function keeps its stored results for just as long as its weights are the same."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import deep2
import ucmayo
from endocore.phantom import Scene
from endocore.video import write_video
from ucmayo.data.phantom import colitis_wall

pytestmark = pytest.mark.slow

FRAMES = 8


class Function:
    weight, calls = 1.0, 0

    def chance(self, picture):
        self.calls += 1
        return self.weight * (0.5 + picture[::7, ::7].sum() % 97 / 200)


class Detector(Function):
    table, other_rule = "summary.csv", {"threshold": 0.7}

    def __call__(self, picture):
        return [[10, 10, 40, 40, self.chance(picture)]]

    def run(self, name, out="o", **options):
        return deep2.detect(name, out, model=self, **{"threshold": 0.5} | options)


class Grader(Function):
    table, other_rule = "scores.csv", {"min_informative_s": 3}

    def __call__(self, picture):
        chance = self.chance(picture)
        return [0, 0, 1 - chance, chance]

    def run(self, name, out="o", **options):
        return ucmayo.score_videos(name, out=out, model=self, grade_all=True, **options)


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    scene = Scene(np.random.default_rng(0), 3 * FRAMES, 1, wall=colitis_wall(0, 0))
    for number, name in enumerate("abc"):
        with write_video(folder / f"{name}.mp4", 1, (160, 128)) as writer:
            for index in range(FRAMES):
                writer.write(scene.render(number * FRAMES + index))
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.fixture(params=[Detector, Grader])
def function(request, videos, tmp_path, monkeypatch):
    """It has finished `v/a.mp4` in `o`."""
    monkeypatch.chdir(tmp_path)
    for name, content in videos.items():
        Path(name).write_bytes(content)
    function = request.param()
    Path("v").mkdir()
    Path("a.mp4").rename("v/a.mp4")
    function.run("v")
    assert function.calls == FRAMES
    function.calls = 0
    return function


def listed(function):
    return pd.read_csv(Path("o", function.table))["video_id"].tolist()


def test_a_few_frames_vouch_for_stored_results_until_the_weights_change(function):
    function.run("v", **function.other_rule)
    assert 0 < function.calls <= 6
    function.run("b.mp4")
    assert listed(function) == ["a", "b"]
    function.weight, function.calls = 0.99, 0
    assert [entry.names for entry in function.run("b.mp4").left_out] == [("a",)]
    assert listed(function) == ["b"] and function.calls == 1 + FRAMES


def test_videos_that_are_gone_stay_with_a_note_until_the_weights_are_seen_to_change(
    function, caplog
):
    Path("v/a.mp4").unlink()
    function.run("b.mp4")
    assert listed(function) == ["a", "b"] and "The rows of a were" in caplog.text
    function.weight = 0.5
    for name in ("c.mp4", "b.mp4"):
        function.run(name)
    assert listed(function) == ["b", "c"]
