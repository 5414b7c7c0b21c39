"""TRUE-Colon's protocol against its own package, on the same COCO files."""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import true_colon
from support.studies import OFF, boxes_at, dataset_of, predictions_of, write_study
from support.tutorials import follow

from deep2.evaluation import compare, evaluate
from endocore.errors import InputError

pytestmark = pytest.mark.slow

FRAME_KEYS = ["tp", "fn", "fp", "tn", "tpr", "fpr", "precision", "f1", "f2"]
LESION_KEYS = ["n_lesions", "detected_any", "detected_25pct", "detected_50pct", "mean_det_fraction"]
LESION_KEYS += [f"detected_within_{seconds}s" for seconds in (1, 3, 5)]
LESION_KEYS += ["mean_latency_frames", "mean_latency_seconds", "excluded_lesion_ids"]


def write_coco(folder, name, seed, by_name=True):
    """Lesions that overlap and flicker, frames that are not listed, and tied scores."""
    random, images, drawn, found = np.random.default_rng(seed), [], [], []

    def box():
        return [
            *(random.integers(0, 6, 2) * 20).tolist(),
            *(random.integers(1, 4, 2) * 20).tolist(),
        ]

    for video in ("001-001", "002-013", "003-014"):
        starts, seen, chance = (
            random.integers(0, 200, 2),
            random.uniform(0.3, 1, 2),
            random.random(),
        )
        for frame in np.flatnonzero(random.random(400) < 0.95).tolist():
            images.append({"id": len(images), "file_name": f"{video}_{frame:04}.jpg"})
            own = [n for n in (0, 1) if 0 <= frame - starts[n] < 170 and random.random() < seen[n]]
            boxes = [box() for _ in own]
            for lesion, corners in zip(own, boxes, strict=True):
                entry = {"id": len(drawn), "image_id": len(images) - 1, "bbox": corners}
                drawn.append(entry | {"category_id": 1, "unique_id": f"{video}_{lesion + 1}"})
            guesses = [(b, 30) for b in boxes if random.random() < chance]
            for corners, least in guesses + [(box(), 1) for _ in range(random.poisson(0.5))]:
                image_id = f"{video}_{frame}" if by_name else len(images) - 1
                score = int(random.integers(least, least + 70)) / 100
                found.append(
                    {"image_id": image_id, "bbox": corners, "score": score, "category_id": 1}
                )
    truth = {"images": images, "annotations": drawn, "categories": [{"id": 1, "name": "lesion"}]}
    (folder / f"{name}.json").write_text(json.dumps(truth))
    (folder / f"{name}-boxes.json").write_text(json.dumps(found))
    return truth, found


@pytest.mark.parametrize(("seed", "fps"), [(0, None), (1, 25), (2, 29.97), (3, 50)])
def test_every_figure_equals_the_packages(tmp_path, seed, fps):
    truth, found = write_coco(tmp_path, "test", seed, by_name=seed % 2 == 0)
    result = evaluate(
        tmp_path / "test.json",
        predictions=tmp_path / "test-boxes.json",
        protocol="true-colon",
        fps=fps,
    )
    lesion = true_colon.LesionConfig(
        fps=fps or 30, excluded_from_latency_mean=true_colon.REALCOLON_LATENCY_EXCLUSIONS
    )
    oracle = true_colon.create_evaluator(
        "realcolon",
        id_source="gt_integer" if seed % 2 else "pred_string",
        conf=result.point.threshold,
        lesion=lesion,
        tiers=frozenset({"frame", "lesion", "froc", "afroc"}),
    )
    assert result.point.threshold == oracle.match_operating_point(truth, found).threshold
    ours, theirs = result.summary["true_colon"], oracle.evaluate(truth, found)
    expected = asdict(theirs.frame) | asdict(theirs.lesion.summary)
    for key in FRAME_KEYS + LESION_KEYS:
        assert ours[key] == pytest.approx(expected[key]), key
    for key, curve in (
        ("tpr_loc", theirs.froc),
        ("fp_per_image", theirs.froc),
        ("fpf", theirs.afroc),
    ):
        assert result.froc[key].tolist() == pytest.approx(getattr(curve, key)), key
    polyps = result.polyps.set_index("polyp_id")
    for record in theirs.lesion.records:
        assert polyps["det_fraction"][record.lesion_id] == pytest.approx(record.det_fraction)
    assert ours["tpr_low"] < ours["tpr"] < ours["tpr_high"]
    assert any("no frame rate" in note for note in result.notes) == (fps is None)


@pytest.fixture
def two_splits():
    """On val, ten of 100 polyp-free frames have a box, with scores from 0.1 to 1."""
    polyps = [("a", "p", 100, 119), ("b", "p", 0, 39)]
    dataset = dataset_of(
        {"a": 120, "b": 100, "c": 50}, polyps, fps=20, split=["val", "test", "test"]
    )
    rows = [row for frame in range(10) for row in boxes_at("a", [frame], (frame + 1) / 10)]
    rows += boxes_at("b", range(6, 26), 0.7, (190, 190, 260, 260)) + boxes_at("b", [0], 1, OFF)
    return dataset, predictions_of(rows, operating_point={"threshold": 0.1, "k": 3, "n": 3})


def test_the_threshold_is_matched_on_val_and_any_overlap_counts(two_splits):
    dataset, found = two_splits
    summary = evaluate(dataset, predictions=found, protocol="true-colon").summary
    assert (summary["threshold"], summary["k"], summary["chosen_on_scored_data"]) == (0.7, 1, False)
    keys = [
        "tpr",
        "detected_50pct",
        "detected_within_1s",
        "detected_within_3s",
        "mean_latency_frames",
    ]
    assert [summary["true_colon"][key] for key in keys] == [0.5, 1, 0, 1, 6]
    assert (
        summary["localised"],
        summary["procedure_sensitivity"],
        summary["procedure_specificity"],
    ) == (0, 1, 1)

    quiet = predictions_of(boxes_at("a", [110], 0.2) + boxes_at("b", [3], 0.3))
    both = compare(dataset, {"a": found, "quiet": quiet}, protocol="true-colon")
    assert both.detectors["threshold"].tolist() == [0.7, 0.2]
    assert {row.measure: row.difference.value for row in both.pairs}["tpr"] == 19 / 40
    assert "Lesions found within 3 s" in both.markdown() and both.figure("froc")
    with pytest.raises(InputError, match="single frames"):
        evaluate(dataset, predictions=found, protocol="true-colon", k=2, n=3)


def test_a_frame_rate_too_low_for_the_first_window_is_noted():
    dataset = dataset_of({"a": 30}, [("a", "p", 0, 19)], fps=6)
    found = predictions_of(boxes_at("a", range(20)))
    result = evaluate(dataset, predictions=found, protocol="true-colon", threshold=0.1)
    assert result.metrics.true_colon.detected_within_1s == 0
    assert any("is too low for that" in note for note in result.notes)


def test_the_guide_runs(two_splits, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_study(Path("my-videos"), *two_splits).rename("boxes.csv")
    write_coco(tmp_path, "val", 0), write_coco(tmp_path, "test", 1)
    follow("true-colon.md")
    Path("video_info.csv").write_text("unique_video_name,fps\n001-001,25\n002-013,50\n003-014,50")
    timed = evaluate("test.json", predictions="test-boxes.json", protocol="true-colon")
    assert timed.replay.timeline.rates.tolist() == [25, 50, 50]
    assert Path("results/froc.pdf").exists()
    assert "latency_frames" in Path("results/per_polyp.csv").read_text()
