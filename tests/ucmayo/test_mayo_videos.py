"""Scoring of real video files, with networks replaced by a colour code so that grades are known."""

import base64
import io
import json
import re
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image
from support.colitis import guide_commands, ucmayo, ucmayo_json, write_cards, write_scores

from endocore.errors import InputError
from endocore.runtime import Runner
from endocore.video import write_video
from ucmayo import batch, inference, read_frames, score_frames, score_videos
from ucmayo.frames import resample

GREEN_OF = {None: 10, 0: 50, 1: 90, 2: 130, 3: 170}


@pytest.fixture
def graded(monkeypatch):
    """Installs the colour-coded model, and collects the grades that its second network gave."""
    seen = []

    def start(stored, *_):
        def run(squares):
            assert squares.shape[1:] == (32, 32, 3)
            code = np.round((squares[:, 16, 16, 1] - 50.0) / 40).astype(int)
            if stored.folder.name == "informative":
                return [9 * np.eye(2)[(code >= 0).astype(int)]]
            seen.extend(code)
            return [9 * np.eye(4)[code]]

        return Runner(run, "colours", "fp32")

    monkeypatch.setattr(inference, "start", start)
    monkeypatch.setenv("UCMAYO_MODEL", str(write_cards(Path("model"))))
    return seen


def record(path, seconds, fps=4):
    """A second of picture for each grade, beside a panel whose blue mark stands for a name."""
    with write_video(path, fps, (160, 96)) as writer:
        for index in range(int(len(seconds) * fps)):
            frame = np.zeros((96, 160, 3), np.uint8)
            frame[4:92, 56:156] = (220, GREEN_OF[seconds[int(index / fps)]], 40)
            frame[10:22, 6:40] = (0, 0, 255)
            writer.write(frame)
    return path


def test_a_video_gives_a_score_a_frame_table_and_a_cropped_report(graded):
    video = record("case 1.mp4", [0] * 25 + [None] * 10 + [2] * 5)
    (found,) = ucmayo_json("score", video, "--out", "out")
    assert (found["video_id"], found["mayo"], found["informative_fraction"]) == ("case 1", 2, 0.75)
    assert graded == [0] * 25 + [2] * 5
    assert read_frames("out/frames.csv")["time_s"].tolist() == list(range(40))
    assert ucmayo_json("score", "--frames", "out/frames.csv") == [found]
    (page,) = (path.read_text() for path in Path("out/videos").glob("*/report.html"))
    assert "Frames that decided the score" in page
    assert "Rejected frames" in page
    pictures = re.findall(r"data:image/jpeg;base64,([^\"]+)", page)
    assert len(pictures) > 10
    for text in pictures:
        assert np.asarray(Image.open(io.BytesIO(base64.b64decode(text))))[..., 2].max() < 120


def test_sampling_goes_by_time_and_never_counts_a_frame_twice(graded):
    video = record("a.mp4", [1] * 10, fps=29.9)
    tables = {fps: score_videos(video, fps=fps, grade_all=True) for fps in (1, 5, 100)}
    assert [len(scores.frames) for scores in tables.values()] == [10, 50, 299]
    for scores in tables.values():
        assert scores.videos[0].informative_s == pytest.approx(10, abs=0.03)
        assert scores.videos[0].mayo is None
    for fps in (1, 5):
        assert (
            resample(tables[100].frames, fps)["frame"].tolist()
            == tables[fps].frames["frame"].tolist()
        )
    assert len(list(batch.DEFAULT_OUT.parent.iterdir())) == 3


def test_a_pause_in_the_recording_is_no_footage(graded):
    with av.open(record("a.mp4", [1] * 10)) as source, av.open("paused.mkv", "w") as copy:
        stream = copy.add_stream("ffv1", 4, width=160, height=96)
        for frame in source.decode(video=0):
            frame.pts += int(60 / frame.time_base) * (frame.time >= 5)
            copy.mux(stream.encode(frame))
        copy.mux(stream.encode())
    (score,) = score_videos("paused.mkv", fps=30).videos
    assert (score.informative_s, score.mayo) == (10, None)


def test_files_join_into_one_procedure_and_ranges_stay_left_out(graded):
    record("parts/part10.mp4", [3] * 5 + [1] * 15)
    record("parts/part2.mp4", [0] * 20, fps=2)
    scores = score_videos("parts", join="visit", exclude=["20-25"], out="out")
    assert scores.frames["time_s"].tolist() == list(range(40))
    assert [(s.video_id, s.counts, s.mayo) for s in scores.videos] == [("visit", (20, 15, 0, 0), 1)]
    assert score_frames("out/frames.csv").videos == scores.videos


def test_a_bad_file_is_reported_and_the_rest_are_scored(graded):
    record("batch/good.mp4", [3] * 30)
    Path("batch/bad.mp4").write_bytes(b"not a video")
    result = ucmayo("score", "batch", "missing.mp4", "--json", "--out", "out")
    assert result.exit_code == 1
    assert [(video["video_id"], video["mayo"]) for video in json.loads(result.stdout)] == [
        ("good", 3)
    ]
    assert "bad.mp4" in result.stderr
    assert "missing.mp4" in result.stderr
    assert "bad.mp4" in Path("out/report.html").read_text()


def test_a_synthetic_model_marks_all_its_output(graded):
    model = write_cards(Path("phantom"), synthetic=True)
    printed = ucmayo("score", record("a.mp4", [None] * 3), "--model", model, "--out", "out").stdout
    assert "a: Ungradable (synthetic)" in printed
    written = [*Path("out").rglob("*.csv"), *Path("out").rglob("*.html")]
    assert [("synthetic" in path.read_text().lower()) for path in written] == [True] * 5
    assert ucmayo_json("score", "--frames", "out/frames.csv")[0]["synthetic"]


def test_a_rerun_replays_what_is_finished_unless_the_video_changed(graded):
    record("a.mp4", [0] * 30 + [3] * 5)
    assert score_videos("a.mp4", out="out").videos[0].mayo == 3
    assert score_videos("a.mp4", out="out", exclude=["30-35"]).videos[0].mayo == 0
    assert len(graded) == 35
    assert score_videos(record("a.mp4", [1] * 35), out="out").videos[0].mayo == 1


def test_the_guides_commands_run(graded):
    for index, grade in enumerate([0, 1, 2, 3, 3]):
        record(f"videos/v{index}.mp4", [grade] * 30, fps=1)
    for name in ("video", "part1", "part2", "test-videos/new"):
        record(f"{name}.mp4", [2] * 30, fps=1)
    write_scores("readers.csv", [0, 1, 2, 3, 3])
    write_scores("test-readers.csv", [2], video_id="new")
    for command in guide_commands("Reading a score", "Training on your own data"):
        assert ucmayo(*command).exit_code == 0
    found = json.loads(Path("evaluation/metrics.json").read_text())
    assert (found["exact"], found["rule"]["origin"]) == (1, "calibration")
    assert "No informative filter" in Path("ablations/report.html").read_text()


def test_videos_of_one_name_are_never_merged():
    for name in ("site/a/video.mp4", "site/b/video.mp4"):
        Path(name).parent.mkdir(parents=True)
        Path(name).touch()
    assert list(batch.find_procedures([Path("site")])) == ["a/video", "b/video"]
    with pytest.raises(InputError, match="share the id `video`"):
        batch.find_procedures([Path("site/a"), Path("site/b")])
