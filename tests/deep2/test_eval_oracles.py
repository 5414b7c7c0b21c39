"""The fast evaluation against a plain count, pycocotools and scikit-learn, on random studies."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from sklearn.metrics import roc_auc_score
from support.plain_count import PlainCount
from support.studies import OFF, ON, boxes_at, dataset_of, predictions_of, random_study

from deep2.evaluation import Budget, OperatingPoint, Protocol, ap50, evaluate_predictions
from deep2.metrics.curve import COUNTS, FILTERS, best_row, frontier, sweep
from deep2.metrics.replay import Replay
from deep2.metrics.timeline import Timeline

SOME_FILTERS = [(1, 1), (2, 3), (3, 3), (2, 4), (3, 7), (5, 9)]


def random_protocol(seed):
    random = np.random.default_rng([seed, 1])
    return Protocol(
        hit=str(random.choice(["any", "iou", "centre"])),
        min_hit_s=random.choice([0, 0, 0.1, 0.3, 0.5]),
        deadline_s=random.choice([None, None, 0.1, 0.5, 1]),
        min_alarm_s=random.choice([0, 0.1, 0.3, 0.5, 1, 2]),
        merge_gap_s=random.choice([0, 0.1, 0.25, 0.5, 2]),
    )


@pytest.mark.parametrize("seed", [*range(40), 2011, 2014])
def test_curve_equals_a_plain_count_at_every_threshold(seed):
    dataset, predictions = random_study(seed)
    protocol = random_protocol(seed) if seed % 4 else Protocol()
    plain = PlainCount(dataset, predictions)
    curve = sweep(Replay(Timeline(dataset), predictions.boxes), protocol, Budget(), SOME_FILTERS)
    thresholds = set(predictions.boxes["score"])
    assert curve.empty == (not plain.videos or not thresholds)
    for (k, n), rows in curve.groupby(["k", "n"]):
        rows = rows.to_dict("records")
        for threshold in thresholds:
            row = [row for row in rows if row["threshold"] >= threshold][-1]
            assert {name: row[name] for name in COUNTS} == plain.at(threshold, k, n, protocol)[0]


@pytest.mark.parametrize("seed", range(100, 116))
def test_results_at_a_point_equal_a_plain_count(seed):
    dataset, predictions = random_study(seed)
    protocol, (k, n) = random_protocol(seed), SOME_FILTERS[seed % 4]
    point = OperatingPoint(threshold=0.5, k=k, n=n)
    result = evaluate_predictions(dataset, predictions, point, protocol, intervals="normal")
    plain = PlainCount(dataset, predictions)
    counts, latencies, alarms = plain.at(0.5, k, n, protocol)
    summary, polyps = result.summary, result.polyps.set_index(["video_id", "polyp_id"])

    for name in ("detected", "localised", "false_alarms", "false_frames"):
        assert summary[name] == counts[name]
    assert summary["minutes"] == pytest.approx(plain.minutes, rel=1e-10)
    assert (summary["videos"], summary["polyp_free_frames"]) == (
        len(plain.videos),
        plain.free_frames,
    )
    assert polyps["latency_s"].dropna().to_dict() == pytest.approx(latencies["detected"], abs=1e-6)
    assert (
        list(map(tuple, result.alarms[["video_id", "first_frame", "last_frame"]].values)) == alarms
    )
    for row in summary["fleeting"]:
        short = {
            p for p, time in plain.time_in_view.items() if time < Fraction(str(row["under_s"]))
        }
        assert (row["polyps"], row["detected"]) == (
            len(short),
            len(short & set(latencies["detected"])),
        )

    labels, scores = np.array(plain.frame_scores).reshape(-1, 2).T
    if len(set(labels)) == 2:
        assert summary["frame_auc"] == pytest.approx(roc_auc_score(labels, scores))
        assert summary["frame_sensitivity"] == pytest.approx(np.mean(scores[labels == 1] >= 0.5))
        assert summary["frame_specificity"] == pytest.approx(np.mean(scores[labels == 0] < 0.5))
    else:
        assert summary["frame_auc"] is None


@pytest.mark.parametrize("seed", range(200, 208))
def test_chosen_point_is_the_best_of_a_plain_search(seed):
    dataset, predictions = random_study(seed)
    plain, budget = (
        PlainCount(dataset, predictions),
        Budget(alarms_per_video=1, false_frame_rate=0.1),
    )
    fitting = []
    for k, n in FILTERS if plain.videos else ():
        for threshold in set(predictions.boxes["score"]):
            c = plain.at(threshold, k, n, Protocol())[0]
            if (
                c["false_alarms"] <= len(plain.videos)
                and c["false_frames"] * 10 <= plain.free_frames
            ):
                fitting.append((c["localised"], c["localised_frames"], -c["false_frames"], -n))
    row = best_row(sweep(Replay(Timeline(dataset), predictions.boxes), Protocol(), budget))
    chosen = row is not None and (row.localised, row.localised_frames, -row.false_frames, -row.n)
    assert chosen == max(fitting, default=False)


@pytest.mark.parametrize("seed", range(300, 308))
def test_a_thinned_curve_keeps_the_best_point_and_the_frontier(seed):
    dataset, predictions = random_study(seed, scores=1000)
    replay, budget = (
        Replay(Timeline(dataset), predictions.boxes),
        Budget(alarms_per_video=2, false_frame_rate=0.2),
    )
    whole, thin = (
        sweep(replay, random_protocol(seed) if seed % 3 else Protocol(), budget, SOME_FILTERS, most)
        for most in (10_000, 5 + seed % 2 * 55)
    )
    tables = (curve.sort_values("threshold") for curve in (thin, whole))
    both = (
        pd.merge_asof(*tables, on="threshold", by=["k", "n"], direction="forward")
        if len(thin)
        else {}
    )
    assert all(both[f"{name}_x"].equals(both[f"{name}_y"]) for name in COUNTS if len(both))
    best = best_row(whole)
    assert best_row(thin) is None if best is None else best.equals(best_row(thin))
    for measure in ("detected", "localised"):
        fronts = [
            frontier(curve, budget, measure)[[measure, "false_alarms"]] for curve in (whole, thin)
        ]
        assert fronts[0].to_numpy().tolist() == fronts[1].to_numpy().tolist()


def coco_ap50(dataset, predictions):
    def frames(spans):
        return {
            (s.video_id, f)
            for s in spans.itertuples()
            for f in range(s.first_frame, s.last_frame + 1)
        }

    boxed = set(zip(dataset.boxes["video_id"], dataset.boxes["frame"], strict=True))
    left_out = frames(dataset.ignore) | (frames(dataset.polyps) - boxed)
    every = [(v.video_id, f) for v in dataset.videos.itertuples() for f in range(v.frames)]
    images = {key: number for number, key in enumerate(every) if key not in left_out}

    def coco(table):
        rows = [row for row in table.itertuples() if (row.video_id, row.frame) in images]
        result = COCO()
        result.dataset = {
            "images": [{"id": number} for number in images.values()],
            "categories": [{"id": 1}],
            "annotations": [
                {"id": number, "image_id": images[b.video_id, b.frame], "category_id": 1}
                | {"bbox": [b.x1, b.y1, b.x2 - b.x1, b.y2 - b.y1], "area": 1, "iscrowd": 0}
                | {"score": getattr(b, "score", 1)}
                for number, b in enumerate(rows, 1)
            ],
        }
        result.createIndex()
        return result

    scorer = COCOeval(coco(dataset.boxes), coco(predictions.boxes), "bbox")
    scorer.params.iouThrs, scorer.params.areaRng = np.array([0.5]), [[0, 1e10]]
    scorer.evaluate()
    scorer.accumulate()
    value = scorer.eval["precision"][0, :, 0, 0, -1].mean()
    return None if value < 0 else pytest.approx(value, abs=1e-12)


@pytest.mark.parametrize("seed", range(400, 440))
def test_ap50_equals_pycocotools(seed):
    study = random_study(seed, scores=(6, 1000)[seed % 2])
    assert ap50(*study) == coco_ap50(*study)


def test_ap50_keeps_a_hundred_boxes_a_frame_as_coco_does():
    dataset = dataset_of({"v": 3}, [("v", "p", 0, 1)])
    crowd = boxes_at("v", [0], 0.4, ON) + boxes_at("v", [0] * 100, 0.5, OFF)
    predictions = predictions_of(crowd + boxes_at("v", [1], 0.3))
    assert ap50(dataset, predictions) == coco_ap50(dataset, predictions)
