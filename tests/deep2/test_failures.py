"""Why a detector failed: causes, conditions, and the lists and pictures of both reports."""

import base64
import io
from dataclasses import replace
from unittest.mock import ANY

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support.browser import chromium, page_errors
from support.recorders import room
from support.studies import OFF, ON, boxes_at, dataset_of, predictions_of, random_study

from deep2.data import scattered_frames
from deep2.evaluation import OperatingPoint, compare, evaluate, evaluate_predictions
from deep2.reports.failures import OUTSIDE, UNREADABLE, disputes_of, failures_of
from endocore.errors import InputError
from endocore.video import write_video
from endocore.video.files.video_file import VideoFile

HALF = OperatingPoint(threshold=0.5)
TRUE, BESIDE, PANEL = (150, 60, 200, 120), (240, 40, 290, 90), (5, 5, 60, 60)


def test_each_cause_by_hand():
    names = ["none", "low", "wrong", "flicker", "found", "beside"]
    polyps = [("v", name, 100 * i, 100 * i + 9) for i, name in enumerate(names[:5])]
    dataset = dataset_of({"v": 900}, [*polyps, ("v", "beside", 400, 409)])
    dataset.boxes.loc[dataset.boxes["polyp_id"] == "beside", ["x1", "x2"]] += 400
    rows = boxes_at("v", [3], 0.2, OFF) + boxes_at("v", [104], 0.4) + boxes_at("v", [303])
    rows += boxes_at("v", [101, 102, 204, 205], box=OFF) + boxes_at("v", [400, 401, 405, 406])
    rows += boxes_at("v", [78, 79, 429, 430, 700, 701])
    result = evaluate(dataset, predictions=predictions_of(rows), threshold=0.5, k=2, n=2)
    told = result.polyps.set_index("polyp_id")[["cause", "best_frame"]]
    assert {name: tuple(row) for name, row in told.iterrows()} == {
        "none": ("no box", 0),
        "low": ("score too low", 104),
        "wrong": ("box in the wrong place", 204),
        "flicker": ("removed by the filter", 303),
        "found": ("", 401),
        "beside": ("no box", 400),
    }
    assert result.alarms["cause"].str[:10].tolist() == ["just befor", "just after", "elsewhere"]
    assert result.alarms["polyp_gap_s"].tolist() == [2, 2, 29.1]
    summary = result.summary
    assert list(summary["miss_causes"].values()) == [2, 1, 1, 1]
    assert (summary["findings_per_polyp"], summary["alerts_per_polyp"]) == (1, 2)


@pytest.mark.slow
def test_a_still_lists_what_precision_and_recall_count():
    stills = dict.fromkeys(["twice", "loose", "low", "blank", "free"], 1)
    dataset = dataset_of(stills, [(name, "p", 0, 0) for name in list(stills)[:4]])
    rows = boxes_at("twice", [0, 0]) + boxes_at("loose", [0], box=(100, 100, 200, 140))
    rows += boxes_at("low", [0], 0.3) + boxes_at("free", [0]) + boxes_at("free", [0], 0.1)
    result = evaluate_predictions(dataset, predictions_of(rows), HALF)
    assert dict(result.missed_boxes[["video_id", "cause"]].to_numpy()) == {
        "loose": "box in the wrong place",
        "low": "score too low",
        "blank": "no box",
    }
    assert dict(result.false_boxes[["video_id", "cause"]].to_numpy()) == {
        "twice": "second box on a polyp",
        "loose": "loose box on a polyp",
        "free": "elsewhere",
    }
    assert (result.summary["recall"], result.summary["precision"]) == (1 / 4, 1 / 4)

    # With no operating point, the best F1 is at 0.3, where `low` is found too.
    both = compare(
        dataset, {"a": predictions_of(rows), "b": predictions_of(boxes_at("blank", [0]))}
    )
    assert (
        "a: Missed and false boxes are listed at the threshold 0.3, which gives the best F1 on "
        "these stills." in both.notes
    )
    assert {one.title: [row[1] for row in one.rows] for one in disputes_of(both, None).lists} == {
        "Boxes in stills found by a and missed by b": ["twice", "low"],
        "Boxes in stills found by b and missed by a": ["blank"],
        "False boxes in stills of a": ["twice", "loose", "free"],
        "False boxes in stills of b": [],
    }


def test_conditions_without_pictures_need_only_the_boxes_and_the_size():
    boxes = [("v", 0, "p", 0, 50, 20, 70), ("v", 1, "p", *ON), ("v", 2, "p", *ON)]
    dataset = replace(dataset_of({"v": 9}, [("v", "p", 0, 5)], boxes), sizes={"v": (400, 400)})
    found = predictions_of(boxes_at("v", [0, 1]))
    table = evaluate_predictions(dataset, found, HALF).conditions
    columns = ["band", "frames", "frame_sensitivity", "localised_frame_sensitivity"]
    assert table[columns].to_numpy().tolist() == [
        ["under 32 px", 1, 1, 0],
        ["96 to under 192 px", 2, 0.5, 0.5],
        ["under 2%", 1, 1, 0],
        ["25% or more", 2, 0.5, 0.5],
    ]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_every_failure_has_a_row(seed):
    result = evaluate_predictions(*random_study(seed), OperatingPoint(threshold=0.8, k=2, n=3))
    counted = [sum(v.values()) for key, v in result.summary.items() if "_causes" in key and v]
    assert [len(one.rows) for one in failures_of(result, None).lists] == counted


@pytest.fixture(scope="module")
def filmed(tmp_path_factory):
    """Tissue beside a panel with text: dark, then sharp, then smooth; at last the room."""
    path, random = tmp_path_factory.mktemp("filmed") / "v.mp4", np.random.default_rng(0)
    with write_video(path, 0.5, (320, 180)) as writer:
        for frame in range(40):
            image = np.zeros((180, 320, 3), np.uint8)
            colour = np.array([190, 70, 75])
            cells = random.uniform(-20, 20, (40, 50) if 4 <= frame < 12 else (8, 10))
            texture = cv2.resize(cells, (200, 160))[..., None]
            image[10:170, 110:310] = (colour + texture) * (0.6 if frame < 4 else 1)
            if frame >= 36:
                image[10:170, 110:310] = room(np.random.default_rng(0), (200, 160))
            image[20:26, 10:70] = (255, 0, 255)
            writer.write(image)
    polyps = [("v", "first", 0, 11), ("v", "<last>", 32, 33)]
    boxes = [("v", frame, name, *TRUE) for _, name, a, b in polyps for frame in range(a, b + 1)]
    return dataset_of({"v": 40}, polyps, boxes, fps=0.5, path=str(path))


def pixels(picture):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(picture.uri.split(",")[1]))), int)


@pytest.mark.slow
def test_pictures_show_truth_and_prediction_and_nothing_private(filmed):
    rows = boxes_at("v", range(4, 12), box=TRUE) + boxes_at("v", [33], box=BESIDE)
    rows += boxes_at("v", [20], 0.8, PANEL) + boxes_at("v", [38], 0.7, BESIDE)
    result = evaluate_predictions(filmed, predictions_of(rows), HALF)
    misses, alarms = failures_of(result, None).lists
    ((_, cells, (picture,)),) = misses.cards
    assert cells[:4] == ("v", "<last>", "01:06", 33)
    red, green, blue = pixels(picture).transpose(2, 0, 1)
    assert max(red.shape) == 512 and not ((red > 200) & (blue > 200)).any()
    for drawn, (x1, _, x2, y2) in (
        ((blue > 200) & (red < 80), TRUE),
        ((green > 200) & (blue < 130), BESIDE),
    ):
        ys, xs = np.nonzero(drawn)
        expected = np.multiply([x1 - 110, x2 - 110, y2 - 10], 512 / 200)
        assert [xs.min(), xs.max(), ys.max()] == pytest.approx(expected, abs=8)
    assert [shown[0].remark for *_, shown in alarms.cards] == [OUTSIDE, ANY]
    assert "hidden" in alarms.cards[1][2][0].remark
    assert not alarms.cards[1][2][0].uri

    misses, alarms = failures_of(result, 2).lists
    assert (len(misses.cards), len(alarms.cards), len(alarms.rows)) == (1, 1, 1)
    assert alarms.is_limited and not misses.is_limited

    bands = result.conditions.groupby("condition")["localised_frame_sensitivity"]
    assert bands.first()["sharpness"] == 0 and bands.last()["sharpness"] == 1
    assert bands.first()["brightness"] < 0.5


def test_many_boxed_frames_are_sampled(filmed, monkeypatch):
    monkeypatch.setattr(scattered_frames, "MOST_FRAMES", 3)
    monkeypatch.setattr(scattered_frames, "FEWEST_FRAMES", 3)
    table = evaluate_predictions(filmed, predictions_of([]), HALF).conditions
    assert table.groupby("condition", sort=False)["frames"].sum().tolist() == [14, 9, 9, 9]


def test_figures_read_no_frame_and_an_unreadable_one_spoils_no_report(filmed, monkeypatch):
    asked = []

    def damaged(*_):
        asked.append(True)
        raise InputError("damaged")

    monkeypatch.setattr(VideoFile, "_read", damaged)
    result = evaluate(filmed, predictions=predictions_of([]), threshold=0.5)
    assert result.summary["miss_causes"]["no box"] == 2 and not asked
    assert [shown[0].remark for *_, shown in failures_of(result, None).lists[0].cards] == [
        UNREADABLE
    ] * 2
    assert set(result.conditions["condition"]) == {"box size"}
    with pytest.raises(InputError, match="--pictures 0 or more"):
        evaluate(filmed, predictions=predictions_of([]), pictures=-1)


@pytest.mark.slow
def test_a_browser_reaches_the_last_failure_of_both_reports(filmed, tmp_path):
    unfilmed = dataset_of({"long": 2000}).videos
    dataset = replace(filmed, videos=pd.concat([filmed.videos, unfilmed], ignore_index=True))
    noisy = boxes_at("v", [20], box=BESIDE) + boxes_at("long", range(0, 1200, 2), 0.8)
    noisy = predictions_of(noisy, model="noisy")
    report = evaluate(dataset, predictions=noisy, threshold=0.5, out=tmp_path / "eval").report
    rivals = {
        name: predictions_of(boxes_at("v", [f], box=TRUE)) for name, f in (("a", 6), ("b", 33))
    }
    compared = compare(dataset, rivals, out=tmp_path / "compare")
    assert compared.polyps["best_frame"].tolist() == [6, 33]

    with chromium(tmp_path) as driver:
        from selenium.webdriver.support.wait import WebDriverWait

        def last(selector):
            found = "const e = [...document.querySelectorAll(arguments[0])].at(-1);"
            return driver.execute_script(f"{found} e.scrollIntoView(); return e", selector)

        def is_drawn(picture):
            return WebDriverWait(driver, 20).until(lambda _: picture.get_property("naturalWidth"))

        driver.get(report.as_uri())
        assert "noisy" in last("h1").text
        last("a[href='#misses']").click()
        assert is_drawn(last("#misses img"))
        assert "<last> · Time: 01:04" in last("#misses figure").text
        WebDriverWait(driver, 20).until(lambda _: last("#alarms tr").text)
        assert last("#alarms tr").text.startswith("601 long 01:59 1198")
        driver.get(report.as_uri())
        driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "print"})
        clipped = "return [...document.querySelectorAll('main *')].filter(e => e.clientHeight &&"
        clipped += " getComputedStyle(e).overflowY != 'visible' && e.scrollHeight > e.clientHeight)"
        assert driver.execute_script(clipped) == []
        assert "601\tlong" in driver.execute_script("return document.body.innerText")

        driver.get(compared.report.as_uri())
        assert last("#polyps-2 h2").text == "Polyps found by b and missed by a: 1"
        assert is_drawn(last("figure img")) and "a · missed: no box" in last("figure").text
        assert page_errors(driver) == []
