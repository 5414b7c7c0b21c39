"""Hand-worked cases, one for each definition and its edge."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support.studies import OFF, ON, boxes_at, dataset_of, predictions_of

from deep2.evaluation import (
    OperatingPoint,
    Protocol,
    choose_point,
    compare,
    evaluate,
    evaluate_predictions,
)
from deep2.predictions import Predictions
from endocore.errors import InputError

HALF = OperatingPoint(threshold=0.5)


def summary_of(dataset, rows, **options):
    return evaluate(dataset, predictions=predictions_of(rows), **options).summary


def picked(summary, names):
    return [summary[name] for name in names.split()]


@pytest.mark.slow
def test_the_worked_timeline_of_the_manual():
    dataset = dataset_of({"v": 30}, [("v", "A", 4, 9), ("v", "B", 22, 24)])
    rows = boxes_at("v", [0, 6, 7, 8, 9, 10, 13, 14, 15, 17]) + boxes_at("v", [23, 24], box=OFF)
    summary = summary_of(dataset, rows, threshold=0.5, k=2, n=3)
    assert picked(summary, "detected localised false_alarms false_frames") == [2, 1, 3, 4]
    assert picked(summary, "false_frame_rate false_alarms_per_minute") == pytest.approx(
        [4 / 21, 60]
    )
    assert picked(summary, "frame_sensitivity frame_specificity") == pytest.approx([6 / 9, 15 / 21])
    assert summary["latency"][0]["median_s"] == pytest.approx(0.25)
    assert summary["fleeting"][1] == {"under_s": 0.5, "polyps": 1, "detected": 1}
    assert summary_of(dataset, rows, threshold=0.5, k=2, n=3, merge_gap=0.1)["false_alarms"] == 2


@pytest.mark.parametrize(
    ("fps", "expected"), [(30, [1, 3, 5]), (29.97, [1, 3, 5]), (31, [2, 4, 6])]
)
@pytest.mark.slow
def test_fleeting_bins_are_strict_anywhere_in_a_long_video(fps, expected):
    lengths = [2, 3, 14, 15, 59, 60]
    polyps = [("v", f"p{n}", 7919 * n, 7919 * n + n - 1) for n in lengths]
    summary = summary_of(dataset_of({"v": 500_000}, polyps, fps=fps), [], threshold=0.5)
    assert [row["polyps"] for row in summary["fleeting"][:3]] == expected


@pytest.mark.parametrize("kind", [np.float32, np.float64])
@pytest.mark.slow
def test_a_score_equal_to_the_threshold_is_raised(kind):
    dataset = dataset_of({"v": 20}, [("v", "p", 3, 3)])
    boxes = predictions_of(boxes_at("v", [3], 0.7) + boxes_at("v", [9], 0.699999)).boxes
    predictions = Predictions(boxes.astype({"score": kind}))
    summary = evaluate(dataset, predictions=predictions, threshold=0.7).summary
    assert picked(summary, "detected false_alarms") == [1, 0]
    assert choose_point(dataset, predictions).threshold == 0.7


def test_durations_follow_timestamps(monkeypatch):
    dataset = dataset_of({"v": 4}, [("v", "p", 0, 0)])
    monkeypatch.setattr(type(dataset), "frame_edges", lambda *_: np.array([0, 3, 3.1, 3.2, 6]))
    result = evaluate_predictions(dataset, predictions_of(boxes_at("v", [1, 3])), HALF, "urban")
    assert result.polyps["time_in_view_s"].tolist() == [3]
    assert result.alarms[["first_frame", "duration_s"]].to_numpy().tolist() == [[3, 2.8]]


def test_empty_predictions_find_nothing_and_are_listed():
    dataset = dataset_of({"a": 50, "b": 50}, [("a", "p", 3, 9)])
    summary = summary_of(dataset, [], threshold=0.5)
    assert picked(summary, "sensitivity false_alarms false_frame_rate ap50") == [0, 0, 0, 0]
    assert summary["videos_without_predictions"] == ["a", "b"]
    assert picked(summary_of(dataset, []), "threshold polyps detected ap50") == [None, 1, None, 0]


@pytest.mark.slow
def test_without_polyps_sensitivity_is_undefined():
    dataset, rows = dataset_of({"v": 600}), boxes_at("v", [5, 6, 90])
    summary = summary_of(dataset, rows, threshold=0.5)
    assert picked(summary, "polyps sensitivity ap50 false_alarms_per_minute") == [0, None, None, 2]
    assert choose_point(dataset, predictions_of(rows)) is None
    assert "only because they give few false frames" in " ".join(summary_of(dataset, rows)["notes"])


@pytest.mark.slow
def test_an_always_on_detector_has_few_alarms_and_no_operating_point():
    dataset, rows = dataset_of({"v": 200}, [("v", "p", 50, 59)]), boxes_at("v", range(200))
    given = summary_of(dataset, rows, threshold=0.5)
    assert picked(given, "sensitivity false_alarms false_frame_rate within_budget") == [
        1,
        2,
        1,
        False,
    ]
    result = evaluate(dataset, predictions=predictions_of(rows))
    assert picked(result.summary, "threshold k n sensitivity false_alarms") == [None] * 5
    assert result.frontier.empty and "No threshold and filter" in result.summary["notes"][0]


def test_stills_enter_frame_metrics_only():
    dataset = dataset_of({"a": 1, "b": 1}, [("a", "p", 0, 0)])
    summary = summary_of(dataset, boxes_at("a", [0]) + boxes_at("b", [0], 0.6), threshold=0.5)
    assert picked(summary, "polyps sensitivity false_alarms false_frame_rate") == [0, *[None] * 3]
    assert picked(summary, "ap50 frame_auc frame_sensitivity frame_specificity") == [1, 1, 1, 0]


def test_frame_sensitivity_at_the_budget_spends_no_more_than_it():
    dataset = dataset_of({"v": 104}, [("v", "p", 0, 3)])
    scores = {0: 0.9, 1: 0.7, 2: 0.6, 3: 0.2, 50: 0.8, 60: 0.6}
    rows = [("v", frame, *ON, score) for frame, score in scores.items()]
    assert summary_of(dataset, rows)["frame_sensitivity_at_budget"] == 0.5


def test_one_table_counts_the_same_alerts_under_every_protocol():
    dataset = dataset_of({"v": 300}, [("v", "late", 0, 49), ("v", "aside", 60, 69)])
    rows = boxes_at("v", range(30, 35)) + boxes_at("v", [60], box=(140, 140, 160, 160))
    rows += boxes_at("v", [100, *range(110, 115), *range(120, 130), *range(140, 160)])
    table = pd.DataFrame(summary_of(dataset, rows, threshold=0.5)["protocols"]).set_index("name")
    assert table["false_alarms"].tolist() == [4, 2, 3, 2, 1, 4, 4, 3, 4]
    assert table["detected"][["deep2", "iou", "centre", "sustained", "early"]].tolist() == [
        2,
        1,
        2,
        1,
        0,
    ]
    assert str(Protocol(name="deep2").changed(hit="iou")).startswith(
        "deep2, changed (a polyp is detected by a box with IoU"
    )


@pytest.fixture
def two_splits():
    dataset = dataset_of(
        {"a": 300, "b": 300}, [("a", "p", 0, 4), ("b", "p", 10, 14)], split=["val", "test"]
    )
    return dataset, boxes_at("a", range(5), 0.8), boxes_at("b", range(10, 15), 0.6)


@pytest.mark.slow
def test_a_point_comes_from_validation_where_the_predictions_cover_it(two_splits):
    dataset, on_val, on_test = two_splits
    summary = summary_of(dataset, on_val + on_test)
    assert picked(summary, "data chosen_on") == ["test videos of study", "val videos of study"]
    assert picked(summary, "threshold detected chosen_on_scored_data") == [0.8, 0, False]
    alone = summary_of(dataset, on_test)
    assert picked(alone, "threshold detected chosen_on_scored_data") == [0.6, 1, True]


def test_a_stored_point_knows_its_videos_and_its_limits(two_splits):
    dataset, on_val, _ = two_splits
    val, predictions = dataset.split("val"), predictions_of(on_val)
    point = choose_point(val, predictions)
    faster = replace(val, videos=val.videos.assign(fps=30))
    notes = " ".join(evaluate_predictions(faster, predictions, point).summary["notes"])
    assert "same videos that are scored" in notes and "0.4 minutes of polyp-free" in notes
    assert "frames a second" not in notes


def test_a_point_in_frames_is_provisional_if_any_video_has_another_rate():
    dataset = dataset_of(dict.fromkeys("abc", 9), fps=[10, 10, 30])
    point = OperatingPoint(threshold=0.5, k=2, n=3, fps=10)
    notes = evaluate_predictions(dataset, predictions_of([]), point).summary["notes"]
    assert "10 frames a second, and this video has 30" in notes[0]


def flickering(splits, times, flicker=2):
    """The same 20 s at `times` × 25 a second: a polyp, 2 false bursts of 0.4 s and 9 flickers."""
    raised = [*range(10, 40), *range(100, 110), *range(140, 150)]
    raised += [start + i for start in range(200, 470, 30) for i in range(flicker)]
    videos = {f"v{number}": each for number, each in enumerate(times)}
    dataset = dataset_of(
        {video: 4000 * each for video, each in videos.items()},
        [(video, "p", 10 * each, 40 * each - 1) for video, each in videos.items()],
        fps=[25 * each for each in times],
        split=splits,
    )
    frames = {v: [f * each + i for f in raised for i in range(each)] for v, each in videos.items()}
    return dataset, [row for video in videos for row in boxes_at(video, frames[video])]


@pytest.mark.parametrize(
    ("val", "flicker"), [([1], 2), ([2], 2), ([1, 2], 2), ([1, 2, 2], 2), ([2], 6)]
)
@pytest.mark.slow
def test_a_chosen_filter_spans_the_same_time_at_any_frame_rate(val, flicker):
    dataset, rows = flickering(["val"] * len(val) + ["test"] * 3, [*val, 1, 2, 4], flicker)
    result = evaluate(dataset, predictions=predictions_of(rows))
    assert result.point.filter_at(25) == (flicker + 1, flicker + 1)
    assert result.videos["false_alarms"].tolist() == [2, 2, 2]
    assert result.polyps["latency_s"].tolist() == pytest.approx([flicker / 25] * 3)
    on_curve = result.curve.query(f"k == {result.point.k} and n == {result.point.n}")
    assert on_curve["false_alarms"].tolist() == [6]


def test_a_given_filter_means_frames():
    dataset, rows = flickering("", [1, 2])
    result = evaluate(dataset, predictions=predictions_of(rows), threshold=0.5, k=3, n=3)
    assert result.videos["false_alarms"].tolist() == [2, 11]


def test_a_stretched_window_may_pass_the_limit_but_never_joins_two_videos():
    dataset = dataset_of({"a": 999, "b": 999}, fps=100)
    point = OperatingPoint(threshold=0.5, k=2, n=200, filter_fps=25)
    rows = boxes_at("a", [994, 995, 996, 997]) + boxes_at("b", [0, 1, 2, 3, 700])
    result = evaluate_predictions(dataset, predictions_of(rows), point)
    assert result.alarms[["video_id", "first_frame"]].to_numpy().tolist() == [["b", 700]]
    assert result.curve.query("n == 200")["false_frames"].tolist() == [1]


@pytest.mark.slow
def test_without_polyp_free_frames_false_alarms_are_unknown(tmp_path):
    dataset = dataset_of({"v": 20}, [("v", "p", 0, 19)], site="north")
    found = predictions_of(boxes_at("v", range(20), box=OFF))
    result = evaluate(dataset, predictions=found, threshold=0.5, out=tmp_path)
    summary, keys = result.summary, "false_alarms false_alarms_per_video false_alarms_per_minute"
    for row in (summary, *summary["subgroups"], *summary["protocols"]):
        assert picked(row, f"{keys} false_frame_rate false_alarms_per_video_high") == [None] * 5
    assert summary["within_budget"] is None and "without polyp-free" in summary["notes"][0]
    assert (
        pd.read_csv(tmp_path / "curve.csv")[[*keys.split(), "within_budget"]].isna().all(axis=None)
    )
    assert result.frontier.empty and "false alarms nan" not in result.report.read_text("utf-8")
    assert evaluate(dataset, predictions=found).point is None

    val = dataset_of(
        {"v": 20, "w": 99}, [("v", "p", 0, 19), ("w", "p", 0, 0)], split=["test", "val"]
    )
    found = predictions_of(boxes_at("v", [1]) + boxes_at("w", [0]))
    rows = {row["measure"]: row for row in compare(val, {"a": found, "b": found}).differences}
    assert rows["false_alarms_per_video"]["difference"] is None


def test_videos_that_were_never_predicted_are_not_misses(two_splits):
    dataset, on_val, _ = two_splits
    with pytest.raises(InputError, match="never run on b"):
        evaluate(dataset, predictions=predictions_of(on_val, videos=["a"]))


@pytest.fixture(scope="module")
def sixteen():
    """The detector finds polyps 0 to 13, and the endoscopist 12 to 14; 15 was not judged."""
    videos = [f"v{number}" for number in range(16)]
    dataset = dataset_of(
        dict.fromkeys(videos, 200),
        [(video, "p", 10, 11) for video in videos],
        fps=30,
        site=["north"] * 14 + ["North", ""],
        detected="yes",
    )
    polyps = dataset.polyps.assign(
        endoscopist_detected=pd.array([False] * 12 + [True] * 3 + [None], "boolean"),
        Histology=["Tubular adenoma"] * 9 + ["non-adenomatous"] * 6 + [""],
        size_mm=["5"] * 8 + ["5,5"] * 4 + ["10"] * 4,
    )
    return replace(dataset, polyps=polyps), [row for v in videos[:14] for row in boxes_at(v, [11])]


def test_elusive_polyps_and_subgroups(sixteen):
    summary = summary_of(*sixteen, threshold=0.5, intervals="normal")
    shortest = summary["time_in_view"][0]
    assert picked(shortest, "sensitivity sensitivity_low sensitivity_high") == pytest.approx(
        [0.875, 0.713, 1], abs=5e-4
    )
    paired = summary["endoscopist"][0]
    assert picked(paired, "polyps both detector_only endoscopist_only neither") == [15, 2, 12, 1, 0]
    assert picked(paired, "p_value extra_per_video") == [2 * 14 / 2**13, 12 / 16]
    assert picked(summary["clinically_significant"], "polyps significant share") == [15, None, None]
    groups = {
        (row["column"], row["value"]): picked(row, "polyps detected")
        for row in summary["subgroups"]
    }
    assert groups["size_mm", "≤ 5"] == [8, 8] and groups["size_mm", "≥ 10"] == [4, 2]
    assert groups["site", "north"] == [15, 14]
    assert groups["site", "not given"] == [1, 0] and groups["detected_of_video", "yes"] == [16, 14]


def test_sizes_that_are_not_known(sixteen):
    dataset, rows = sixteen
    polyps = dataset.polyps.assign(size_mm=["NA", *map(str, range(1, 16))])
    summary = summary_of(replace(dataset, polyps=polyps), rows, threshold=0.5)
    sizes = [row["polyps"] for row in summary["subgroups"] if row["column"] == "size_mm"]
    assert sizes == [5, 4, 6, 1]


def test_significant_histologies_can_be_named(sixteen):
    summary = summary_of(*sixteen, threshold=0.5, significant=["NON-adenomatous"], by=["site"])
    assert summary["clinically_significant"]["significant"] == 6
    assert {row["column"] for row in summary["subgroups"]} == {"site"}


@pytest.mark.slow
def test_comparison_is_paired(sixteen):
    dataset, rows = sixteen
    detectors = {"full": rows, "twin": rows, "part": rows[:8] + boxes_at("v15", [10]), "none": []}
    result = compare(dataset, {name: predictions_of(found) for name, found in detectors.items()})
    pairs = {
        (row["first"], row["second"]): row
        for row in result.differences
        if row["measure"] == "sensitivity"
    }
    assert picked(pairs["full", "twin"], "difference difference_low difference_high") == [
        0,
        None,
        None,
    ]
    assert picked(pairs["full", "part"], "difference only_first only_second") == [5 / 16, 6, 1]
    assert result.polyps["video_id"].tolist() == [f"v{n}" for n in (8, 9, 10, 11, 12, 13, 15)]
    assert len(pairs) == 3 and any(note.startswith("none: No threshold") for note in result.notes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"protocol": "urbna"}, "did you mean `urban`"),
        ({"merge_gap": -1}, "merge_gap_s"),
        ({"threshold": 0.5, "k": 4, "n": 3}, "k ≤ n"),
        ({"threshold": 50}, "between 0 and 1"),
        ({"threshold": float("nan")}, "between 0 and 1"),
        ({"threshold": 0.5, "choose_on": "val"}, "Give one"),
        ({"model": "folder"}, "Give one of them"),
        ({"by": ["sight"]}, "did you mean `site`"),
        ({"significant": ["adenoma"]}, "holds: Tubular adenoma"),
        ({"intervals": "exact"}, "patient or normal"),
    ],
)
@pytest.mark.slow
def test_bad_options_name_their_cause(sixteen, options, message):
    with pytest.raises(InputError, match=message):
        summary_of(*sixteen, **options)
