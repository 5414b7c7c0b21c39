"""Scoring of real video files, with networks replaced by a colour code so that grades are known."""

import base64
import io
import json
import re
import shutil
from pathlib import Path

import av
import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support.colitis import guide_commands, ucmayo, ucmayo_json, write_cards, write_scores
from support.colour_code import record

from endocore.errors import InputError
from endocore.video import open_video, write_video
from ucmayo import calibrate, load_scorer, read_frames, score_frames, score_videos
from ucmayo.data.frame_table import resample
from ucmayo.data.phantom import colitis_wall
from ucmayo.data.recordings import find_procedures

pytestmark = pytest.mark.slow


def test_a_video_gives_a_score_a_frame_table_and_a_cropped_report(graded):
    video = record("case 1.mp4", [0] * 25 + [None] * 10 + [2] * 5, fps=1, wall=colitis_wall(0, 1))
    (found,) = ucmayo_json("score", video, "--out", "out")
    assert (found["video_id"], found["mayo"], found["informative_fraction"]) == ("case 1", 2, 0.75)
    assert graded == [0] * 25 + [2] * 5
    assert read_frames("out/frames.csv")["time_s"].tolist() == list(range(40))
    assert ucmayo_json("score", "--frames", "out/frames.csv") == [found]
    (page,) = (path.read_text() for path in Path("out/videos").glob("*/report.html"))
    assert "Frames that decided the score" in page
    pictures = re.findall(r"data:image/jpeg;base64,([^\"]+)", page)
    assert len(pictures) >= 10
    for text in pictures:
        picture = np.asarray(Image.open(io.BytesIO(base64.b64decode(text))))
        assert (picture[..., 2] > picture[..., 0] + 50.0).sum() == 0
    seconds = set(map(int, re.findall(r"<figcaption>0:(\d\d)", page)))
    assert seconds >= set(range(35, 40))
    assert not seconds & set(range(25, 35))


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
    assert len(list(Path("runs/ucmayo").iterdir())) == 3


def test_a_slow_sampling_rate_makes_no_footage_up(graded):
    (score,) = score_videos(record("a.mp4", [1] * 8, fps=1), fps=0.02).videos
    assert (score.informative_s, score.mayo) == (8, None)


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


def test_a_rerun_replays_what_is_finished_unless_video_or_crop_changed(graded):
    record("a.mp4", [0] * 30 + [3] * 5)
    assert score_videos("a.mp4", out="out").videos[0].mayo == 3
    assert score_videos("a.mp4", out="out", exclude=["30-35"]).videos[0].mayo == 0
    assert len(graded) == 35
    ucmayo("score", "a.mp4", "--out", "out", "--crop", "60,8,150,88")
    assert len(graded) == 2 * 35
    record("a.mp4", [1] * 35)
    with pytest.raises(InputError, match=r"a\.mp4 has changed"):
        score_frames("out/frames.csv")
    assert score_videos("a.mp4", out="out").videos[0].mayo == 1
    assert pd.read_csv("out/earlier/scores.csv")["mayo"].tolist() == [0]


def test_batches_add_to_their_tables_and_lose_no_video(graded):
    def rows(folder="out"):
        table = pd.read_csv(f"{folder}/scores.csv")
        assert read_frames(f"{folder}/frames.csv")["video_id"].unique().tolist() == [
            *table["video_id"]
        ]
        assert all(
            Path(folder, "videos", name, "report.html").is_file() for name in table["video_id"]
        )
        assert Path(folder, "report.html").read_text().count('href="videos/') == len(table)
        return dict(table[["video_id", "informative_s"]].to_numpy())

    score_videos(record("a.mp4", [1]), record("b.mp4", [2, 2]), out="out")
    before = Path("out/videos/a/frames.csv").read_bytes()
    assert len(score_videos(record("c.mp4", [3] * 3), out="out").videos) == 1
    score_videos("b.mp4", out="out", exclude=["0-1"])
    assert Path("out/videos/a/frames.csv").read_bytes() == before
    other = score_videos(record("site/a.mp4", [0] * 4), out="out")
    assert "another video with the id `a`" in other.failures["a"]
    assert rows() == {"a": 1, "b": 1, "c": 3}
    assert not Path("out/earlier").exists()


@pytest.mark.parametrize("option", [{"fps": 2}, {"any_light": True}])
def test_one_table_never_mixes_ways_of_choosing_frames(graded, option):
    score_videos(record("a.mp4", [1]), out="out")
    score_videos(record("b.mp4", [1]), out="out", **option)
    assert pd.read_csv("out/scores.csv")["video_id"].tolist() == ["b"]
    assert pd.read_csv("out/earlier/scores.csv")["video_id"].tolist() == ["a"]


def test_ranges_stay_left_out_until_they_are_taken_back(graded):
    def excluded_s(**options):
        return score_videos("a.mp4", out="out", **options).videos[0].excluded_s

    record("a.mp4", [0, 3, 3, 0])
    assert excluded_s(exclude="1-3") == 2
    score_videos(record("b.mp4", [1]), out="out", share="own")
    assert excluded_s(fps=2) == 2
    Path("ranges.csv").write_text("video_id,start_s,end_s\nb,0,1\n")
    with pytest.raises(InputError, match="left out of a, which this --exclude does not name"):
        excluded_s(exclude="ranges.csv")
    assert [excluded_s(exclude="none"), excluded_s()] == [0, 0]


def test_segments_stay_until_they_are_taken_back(graded):
    marks = pd.DataFrame({"video_id": "a", "segment": ["rectum"], "start_s": 1, "end_s": 3})
    score_videos(record("a.mp4", [0, 3, 3, 0]), segments=marks, out="out")
    before = Path("out/segment_scores.csv").read_text()
    score_videos("a.mp4", record("b.mp4", [1], seed=1), out="out")
    assert Path("out/segment_scores.csv").read_text() == before
    assert read_frames("out/frames.csv")["segment"].tolist() == ["", "rectum", "rectum", "", ""]
    assert ucmayo("score", "a.mp4", "--out", "out", "--segments", "none").exit_code == 0
    assert not Path("out/segment_scores.csv").exists() and len(graded) == 5


def test_a_folder_that_was_copied_without_its_hidden_files_keeps_its_videos(graded):
    score_videos(record("a.mp4", [1, 3]), exclude="1-2", out="out")
    shutil.copytree("out", "copy", ignore=shutil.ignore_patterns(".*"))
    for out in ("out", "copy"):
        score_videos(record("b.mp4", [2], seed=1), out=out)
    assert Path("copy/scores.csv").read_text() == Path("out/scores.csv").read_text()


def test_a_calibration_reaches_the_folders_earlier_videos_without_a_network(graded):
    score_videos(*(record(f"v{n}.mp4", [n] * 3, seed=n) for n in (0, 1)), out="out")
    calibrate("out/frames.csv", write_scores("r.csv", [0, 1]), folds=2, min_informative_s=0)
    graded.clear()
    score_videos(record("w.mp4", [1] * 3, seed=2), out="out")
    assert len(graded) == 3
    score_videos("v0.mp4", "v1.mp4", "w.mp4", out="fresh")
    assert Path("out/scores.csv").read_text() == Path("fresh/scores.csv").read_text()
    assert pd.read_csv("out/scores.csv")["calibrated"].tolist() == [True] * 3


def test_a_renamed_calibration_video_is_known_by_its_content(graded):
    score_videos(*(record(f"v{n}.mp4", [n] * 3, seed=n) for n in (0, 1)), out="out")
    calibrate("out/frames.csv", write_scores("r.csv", [0, 1]), folds=2, min_informative_s=0)
    later = score_videos(Path("v1.mp4").rename("renamed.mp4"), record("new.mp4", [1] * 3, seed=2))
    assert later.table["seen_in"].tolist() == ["calibration", ""]


def test_another_hospitals_video_of_the_same_name_was_not_seen(graded):
    score_videos(*(record(f"v{n}.mp4", [n] * 3, seed=n) for n in (0, 1)), out="out")
    calibrate("out/frames.csv", write_scores("r.csv", [0, 1]), folds=2, min_informative_s=0)
    assert score_videos(record("theirs/v1.mp4", [1] * 3, seed=2)).videos[0].seen_in == ""


def test_one_recording_under_two_names_is_named_also_across_calls(graded):
    score_videos(record("w0.mp4", [1] * 3), record("other.mp4", [1] * 3, seed=1), out="out")
    assert (
        "same recording as w0"
        in ucmayo("score", shutil.copy("w0.mp4", "w8.mp4"), "--out", "out").stdout
    )
    table = pd.read_csv("out/scores.csv")
    assert table["video_id"][table["warnings"].str.contains("same recording")].tolist() == [
        "w0",
        "w8",
    ]
    assert "same recording as w8" in Path("out/videos/w0/report.html").read_text()


def test_each_video_lists_the_files_columns_rows_and_frames_that_were_not_used(graded):
    record("batch/a.mp4", [1, 1, None, 1, 1], fps=1)
    Path("batch/notes.docx").write_bytes(b"PK")
    ranges = pd.DataFrame({"Clip": ["a", "b"], "start_s": 0, "end_s": 2, "why": "SECRET"})
    scores = score_videos("batch", exclude=ranges, columns={"video_id": "Clip"}, out="out")
    found = scores.videos[0].summary["left_out"]
    assert sorted((one["what"], one["count"]) for one in found) == [
        ("column", 1),
        ("file", 1),
        ("frame", 1),
        ("frame", 2),
        ("row", 1),
    ]
    assert "SECRET" not in str(found)
    assert "notes.docx" in Path("out/report.html").read_text()
    assert "in an excluded range" in Path("out/videos/a/report.html").read_text()
    assert score_frames(scores.frames, out="again").videos[0].counts == (0, 2, 0, 0)


def test_uncovered_pictures_are_marked_and_never_stored(graded):
    def widths(**options):
        page = score_videos("a.mp4", out="out", **options).report.read_text()
        pictures = re.findall(r"data:image/jpeg;base64,([^\"]+)", page)
        return {Image.open(io.BytesIO(base64.b64decode(one))).width for one in pictures}, page

    record("a.mp4", [1] * 3, fps=1, wall=colitis_wall(0, 1))
    (whole, marked), (cropped, plain) = widths(uncovered=True), widths()
    assert (whole, cropped) == ({160}, {160})
    assert ["uncovered" in page.partition("<body")[2].lower() for page in (marked, plain)] == [
        True,
        False,
    ]


def film(path, pictures):
    with write_video(path, 1, (96, 96)) as writer:
        for picture in pictures:
            writer.write(picture)
    return path


def view(colour, seed):
    shading = cv2.resize(np.random.default_rng(seed).uniform(0.85, 1, (8, 8)), (96, 96))
    return np.uint8(shading[..., None] * colour)


def test_a_frozen_picture_counts_once(graded):
    healthy = [view((220, 55, 40), seed) for seed in range(35)]
    (score,) = score_videos(
        film("a.mp4", healthy + [view((250, 185, 40), 99)] * 16), out="out"
    ).videos
    assert (score.mayo, score.counts, score.frozen_s) == (0, (35, 0, 0, 1), 15)
    assert "15 s were frozen" in ucmayo("score", "--frames", "out/frames.csv").stdout
    assert resample(read_frames("out/frames.csv"), 0.5).tail(9)["frozen"].sum() == 7


def test_frames_in_another_light_are_not_graded(graded):
    model, options = write_cards(Path("unlearnt")), {"min_informative_s": 2}
    colours = [(220, 140, 120), (154, 140, 102), (100, 140, 130), (140, 140, 140)]
    video = film("a.mp4", [view(colour, seed) for seed, colour in enumerate(colours)])
    (score,) = score_videos(video, model=model, **options).videos
    assert (score.mayo, score.informative_s, score.other_light_s) == (None, 1, 3)
    assert "unlike this video's white light" in score.warnings[-1]
    assert score_videos(video, model=model, any_light=True, **options).videos[0].mayo == 2
    whole = film("b.mp4", [view(colours[1], seed) for seed in range(4)])
    (score,) = score_videos(whole, model=model, **options).videos
    assert (score.mayo, score.other_light_s, score.doubtful_light_s) == (2, 0, 4)
    assert "may not be in white light" in score.warnings[-1]


def test_a_picture_gets_what_scoring_gives_its_frame(graded):
    video = record("a.mp4", [2, None], fps=1)
    pictures = [frame.image() for frame in open_video(video).frames()]
    Image.fromarray(pictures[0]).save("a.png")
    scorer, rows = load_scorer(), score_videos(video, grade_all=True).frames
    found = scorer(pictures)
    assert [(one.informative, one.mayo) for one in found] == [(True, 2), (False, None)]
    chances = rows.filter(like="p_mayo").to_numpy()
    assert np.array([one.probabilities for one in found]) == pytest.approx(chances, abs=1e-4)
    assert scorer("a.png") == scorer(Image.open("a.png")) == found[0]


def test_the_guides_commands_run(graded):
    for index, grade in enumerate([0, 1, 2, 3, 3]):
        record(f"videos/v{index}.mp4", [grade] * 30, fps=1, seed=index)
    for seed, name in enumerate(("video", "part1", "part2"), 5):
        record(f"{name}.mp4", [2] * 30, fps=1, seed=seed)
    write_scores("readers.csv", [0, 1, 2, 3, 3])
    for command in guide_commands("Reading a score", "Training on your own data"):
        assert ucmayo(*command).exit_code == 0
    assert (
        ucmayo_json("score", "--frames", "scores/frames.csv")[0]["rule"]["origin"] == "calibration"
    )


def test_videos_of_one_name_are_never_merged():
    for name in ("site/a/video.mp4", "site/b/video.mp4"):
        Path(name).parent.mkdir(parents=True)
        Path(name).touch()
    assert list(find_procedures([Path("site")])) == ["a/video", "b/video"]
    with pytest.raises(InputError, match="share the id `video`"):
        find_procedures([Path("site/a"), Path("site/b")])
