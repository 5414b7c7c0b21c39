import json
import subprocess
import sys

import pandas as pd
import pytest
from support.colitis import grades_of, ucmayo, ucmayo_json, write_cards, write_frames, write_scores

from endocore.errors import InputError
from ucmayo import compare, evaluate, score_frames
from ucmayo.scoring.video_score import Stretch


def score_of(grades, step=1.0, **options):
    (score,) = score_frames(write_frames("frames.csv", {"a": grades}, step), **options).videos
    return score


def test_json_for_several_videos_with_awkward_ids():
    videos = {"007": grades_of(40, 23, 25, 12) + [None] * 100, "7": [0] * 30, "NA": [None] * 90}
    found = ucmayo_json("score", "--frames", write_frames("frames.csv", videos))
    keys = ("video_id", "mayo", "informative_fraction", "proportions", "calibrated", "activity")
    assert [[video[key] for key in keys] for video in found] == [
        ["007", 3, 0.5, [0.4, 0.23, 0.25, 0.12], False, "active disease"],
        ["7", 0, 1, [1, 0, 0, 0], False, "remission"],
        ["NA", None, 0, None, False, "ungradable"],
    ]


@pytest.mark.parametrize("step", [2, 1, 0.5, 0.2, 0.1, 1 / 15, 1 / 30, 1 / 60])
def test_exactly_30_seconds_are_gradable_at_any_step(step):
    frames = round(30 / step)
    assert score_of([1] * frames + [None] * 7, step).mayo == 1
    assert score_of([1] * (frames - 1) + [None] * 7, step).mayo is None


def test_each_video_has_its_own_step_whatever_the_gaps_and_order():
    slow = pd.read_csv(write_frames("slow.csv", {"slow": [2] * 20}, step=2))
    fast = pd.read_csv(write_frames("fast.csv", {"fast": [2] * 100}, step=0.2))
    fast.loc[50:, "time_s"] += 600
    pd.concat([slow, fast]).sample(frac=1, random_state=0).to_csv("both.csv", index=False)
    found = {s.video_id: (s.mayo, s.informative_s) for s in score_frames("both.csv").videos}
    assert found == {"slow": (2, 40), "fast": (None, 20)}


def test_one_frame_or_none_is_ungradable():
    assert score_of([3]).mayo is None
    assert score_of([3], min_informative_s=0).mayo == 3
    assert score_of([None] * 50, min_informative_s=0).mayo is None


@pytest.mark.parametrize("placeholder", [3, -1, "", "NA"])
def test_grades_of_rejected_frames_never_count(placeholder):
    write_frames("f.csv", {"a": [0] * 40 + [None] * 40}, mayo=[0] * 40 + [placeholder] * 40)
    assert score_frames("f.csv").videos[0].counts == (40, 0, 0, 0)


def test_given_thresholds_and_the_calibrated_flag():
    frames = write_frames("frames.csv", {"a": grades_of(93, 7)})
    (paper,) = ucmayo_json("score", "--frames", frames, "--thresholds", "0.07,0.06,0.06")
    (other,) = ucmayo_json("score", "--frames", frames, "--thresholds", "0.08,0.06,0.06")
    assert (paper["mayo"], paper["calibrated"]) == (1, False)
    assert (other["mayo"], other["calibrated"]) == (0, True)


def test_a_score_is_borderline_where_the_two_shares_disagree():
    assert not score_of(grades_of(90, 0, 10, 0)).borderline
    score = score_of(grades_of(90, 0, 5, 5), share="own")
    assert (score.mayo, score.borderline, score.frames_to_raise) == (0, True, 1)
    assert "Mayo 0 if worse frames did not" in ucmayo("score", "--frames", "frames.csv").stdout


def test_the_worst_stretch_finds_a_short_severe_segment_and_not_a_lone_frame():
    score = score_of([0] * 300 + [3, 2] * 5 + [0] * 300 + [None] * 20 + [3])
    assert (score.mayo, score.worst_stretch) == (2, Stretch(300, 310, 2.5))
    assert "from 5:00 are worse" in ucmayo("score", "--frames", "frames.csv").stdout


def test_the_worst_stretch_ends_with_the_video():
    assert score_of([0] * 35 + [3] * 6).worst_stretch == Stretch(35, 41, 3)


def test_ranges_to_leave_out(tmp_path):
    grades = [0] * 90 + [3] * 10 + [0] * 20
    assert score_of(grades).mayo == 3
    (tmp_path / "biopsies.csv").write_text("video_id,start_s,end_s\na,90,100\nb,0,5\n")
    for ranges in (["1:30-1:40"], ["90-95", "95 - 100"], ["biopsies.csv"]):
        score = score_of(grades, exclude=ranges)
        assert (score.counts, score.excluded_s, score.informative_fraction) == (
            (110, 0, 0, 0),
            10,
            1,
        )
    assert score_of(grades, exclude=["0-500"], out="out").mayo is None
    assert score_of(grades, exclude=tmp_path / "biopsies.csv", out="out").mayo == 0


@pytest.mark.parametrize(("item", "cause"), [("100-90", "end after"), ("soon", "such as 90-130")])
def test_unusable_ranges_are_refused(item, cause):
    with pytest.raises(InputError, match=cause):
        score_of([0], exclude=[item])


def test_a_range_takes_the_frames_that_the_report_shows_in_it():
    grades = [0] * 40 + [3] * 10 + [0] * 10
    write_frames("f.csv", {"a": grades}, time_s=[int(s * 29.97) / 29.97 for s in range(60)])
    assert score_frames("f.csv", exclude=["0:40-0:50"]).videos[0].counts == (50, 0, 0, 0)


@pytest.mark.parametrize("typed", ["007a.MP4", "007A", "7a"])
def test_a_range_is_not_lost_to_a_mistyped_id(tmp_path, typed):
    (tmp_path / "ranges.csv").write_text(f"video_id,start_s,end_s\n{typed},0,5\n")
    with pytest.raises(InputError, match="Write `007a`"):
        score_frames(write_frames("f.csv", {"007a": [0]}), exclude=["ranges.csv"])


@pytest.mark.slow
def test_a_command_replaces_only_its_own_output(tmp_path):
    frames, readers = write_frames("f.csv", {"v0": [1] * 30}), write_scores("scores.csv", [2])
    with pytest.raises(InputError, match=r"holds scores\.csv"):
        score_frames(frames, out=".")
    assert (tmp_path / readers).read_text().split() == ["video_id,mayo", "v0,2"]
    for _ in range(2):
        compare(frames, readers, out="out")
    assert not (tmp_path / "out/earlier").exists()
    evaluate(readers, frames=frames, out="out")
    assert (tmp_path / "out/earlier/comparison.json").is_file()


def test_healthy_footage_does_not_dilute_a_severe_stretch_and_strewn_frames_are_none():
    videos = {"short": [0] * 120 + [3] * 30, "long": [0] * 540 + [3] * 30}
    frames = write_frames("f.csv", videos | {"strewn": ([3] + [0] * 22) * 30})
    found = score_frames(frames).videos
    assert [(one.mayo, one.borderline) for one in found] == [(3, False), (3, False), (0, False)]
    assert found[1].decided_by == Stretch(540, 570, 3)
    assert score_frames(frames, share="cumulative").table["mayo"].tolist() == [3, 0, 0]


def test_the_worst_marked_segment_decides_unless_it_is_too_short_to_score():
    marks = [""] * 300 + ["rectum"] * 20 + ["anus"] * 3
    frames = write_frames("f.csv", {"a": [0] * 315 + [2] * 5 + [3, 0, 0]}, segment=marks)
    (score,) = score_frames(frames).videos
    assert (score.mayo, [one.mayo for one in score.segments]) == (2, [2, None])
    assert (score.frames_to_lower, score.decided_by) == (4, Stretch(315, 320, 2))
    assert score_frames(frames, share="own").videos[0].mayo == 0


@pytest.mark.slow
def test_typed_thresholds_never_change_the_rule_and_stored_rules_are_kept(tmp_path):
    videos = {"split": grades_of(90, 4, 4, 2), "long": grades_of(600, 0, 30)}
    frames, model = write_frames("f.csv", videos), write_cards(tmp_path / "m")

    def scores(**options):
        return score_frames(frames, **options).table["mayo"].tolist()

    assert scores() == scores(thresholds="0.07,0.06,0.06") == [2, 2]
    assert scores(share="own") == [0, 0]
    card = json.loads((model / "model.json").read_text())
    for older, share, origin, expected in [
        ({}, "own", "paper", [0, 0]),
        ({}, "cumulative", "paper", [2, 0]),
        ({"bare_share": "own"}, "own", "paper", [0, 0]),
        ({"bare_share": "own"}, "cumulative", "calibration", [2, 0]),
        ({"bare_share": "own"}, "cumulative", "paper", [2, 2]),
    ]:
        rule = card["rule"] | {"share": share, "origin": origin}
        (model / "model.json").write_text(json.dumps(card | older | {"rule": rule}))
        assert scores(model=model) == scores(model=model, thresholds="7%,6%,6%") == expected


def test_a_few_frames_far_apart_are_not_30_seconds_of_footage():
    score = score_of([0, 0], step=20)
    assert (score.mayo, score.margin) == (None, "it needs 15 informative frames, and has 2")


def test_figures_of_no_frames_are_null():
    frames = write_frames("f.csv", {"a": [2] * 60})
    (found,) = ucmayo_json("score", "--frames", frames, "--exclude", "0-60", "--out", "out")
    assert [found[key] for key in ("mayo", "informative_fraction", "proportions")] == [None] * 3
    assert pd.read_csv("out/scores.csv")[["informative_fraction", "share_0"]].isna().all(axis=None)


def test_the_batch_tables_carry_each_videos_warnings(tmp_path):
    videos = {"together": [0] * 100 + [3] * 7 + [0] * 193, "scattered": ([3] + [0] * 29) * 10}
    scores = score_frames(write_frames("f.csv", videos), out="out")
    table = pd.read_csv("out/scores.csv", keep_default_na=False)
    assert table["mayo"].tolist() == [0, 0]
    together, scattered = table["warnings"]
    assert "are worse than the score (mean grade 2.1)" in together
    assert not scattered
    for page in ((tmp_path / "out/report.html").read_text(), scores._repr_html_()):
        assert page.count(together) == 1
    assert len(scores.figure("scattered").axes[0].collections[-1].get_paths()) == 10


def test_a_bare_range_needs_a_single_video():
    with pytest.raises(InputError, match="which of 2 videos"):
        score_frames(write_frames("f.csv", {"a": [0], "b": [0]}), exclude=["1-2"])


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a,0,1,\n", "at 0 s is informative and has no `mayo`"),
        ("a,0,1,4\n", "from 0 to 3"),
        ("a,0,1,1.5\n", "whole number"),
        ("a,0,0.7,1\n", "informative"),
        ("a,0,1,1\na,0,1,1\n", "listed twice"),
        ("a,0,1,1\nA.,1,1,1\n", "look like one"),
        ("", "no frames"),
    ],
)
def test_faulty_tables_are_refused(tmp_path, rows, cause):
    (tmp_path / "f.csv").write_text("video_id,time_s,informative,mayo\n" + rows)
    with pytest.raises(InputError, match=rf"f\.csv.*{cause}"):
        score_frames("f.csv")


def test_ids_stay_text_and_inside_the_output_folder(tmp_path):
    frames = write_frames("f.csv", {"../<script>": [1] * 30, "=1+1": [2] * 30})
    score_frames(frames, out="out/inner")
    pages = list((tmp_path / "out").rglob("*.html"))
    assert len(pages) == 3
    assert all(page.is_relative_to(tmp_path / "out/inner") for page in pages)
    assert not any("<script>" in page.read_text() for page in pages)
    assert "'=1+1" in (tmp_path / "out/inner/scores.csv").read_text()


@pytest.mark.slow
def test_stored_tables_never_import_torch():
    write_frames("f.csv", {f"v{grade}": [grade] * 30 for grade in range(4)})
    write_scores("r.csv", range(4))
    program = """
import sys
from ucmayo.cli.main import app
app(["--help"], standalone_mode=False)
for line in ("score", "eval -r", "compare -r", "calibrate --folds 2 -r"):
    app((line.replace("-r", "--readers r.csv") + " --frames f.csv").split(), standalone_mode=False)
sys.exit("torch" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)


def test_segments_are_found_under_any_spelling_of_their_heading():
    (score,) = score_frames(write_frames("f.csv", {"a": [2] * 10}, Segment="rectum")).videos
    assert [(one.segment, one.mayo) for one in score.segments] == [("rectum", 2)]
