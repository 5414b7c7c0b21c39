"""From a reader's answers on the detection report to each procedure's count and time."""

import json
import re
import shlex
import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.browser import chromium, page_errors
from support.flashes import redness
from typer.testing import CliRunner

import deep2
from deep2.cli.main import app
from deep2.phantom import PhantomSettings, Procedure
from endocore.errors import InputError
from endocore.image.drawing import stamp_place, with_boxes
from endocore.video import write_video

pytestmark = pytest.mark.slow

# Frames of unequal length. Those in RED lie too far apart to be one finding.
TIMES = [0, 0.1, 0.2, 0.3, 4, 4.1, 8, 8.1, 12, 12.5, 16, 20]
RED = (1, 2, 4, 6, 8)
GUIDE = (Path(__file__).parents[2] / "docs/record.md").read_text("utf-8")


@cache
def tissue():
    return Procedure(PhantomSettings(size=(160, 128)), "train", 0).frame(200)[0][16:112, 16:144]


def film(path, red=RED, seed=0):
    picture = np.roll(tissue(), 4 * seed, axis=1)
    with write_video(path, 10, (128, 96)) as writer:
        for frame, seconds in enumerate(TIMES):
            picture[:8, :8] = (200, 100, 80) if frame in red else (70, 35, 30)
            writer.write(picture, seconds)


def detect(videos, out="found", threshold=0.5, **options):
    return deep2.detect(videos, out, model=redness, threshold=threshold, **options)


def answers(folder, video_id, said):
    key = json.loads(Path(folder, "detection.json").read_text())["findings_key"]
    rows = [
        (video_id, key, f"finding {i}" if isinstance(i, int) else i, a) for i, a in said.items()
    ]
    return pd.DataFrame(rows, columns=["video_id", "findings_key", "item", "answer"])


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.setattr("deep2.reports.overlay.LEAST_SIDE", 64)
    monkeypatch.chdir(tmp_path)
    film("video.mp4")


def test_a_reader_follows_the_guide_in_two_tabs(tmp_path):
    from selenium.webdriver import ActionChains, Keys
    from selenium.webdriver.support.wait import WebDriverWait

    def run(line, *more):
        result = CliRunner().invoke(app, [*shlex.split(line)[1:], *more], catch_exceptions=False)
        assert result.exit_code == 0, result.output

    first, *later = "".join(re.findall("```sh\n(.*?)```", GUIDE, re.DOTALL)).splitlines()
    run(first, "--model", f"{redness.__code__.co_filename}:redness", "--threshold", "0.5")
    page = (tmp_path / "found/report.html").as_uri()
    with chromium(tmp_path) as driver:
        wait = WebDriverWait(driver, 60, 0.05).until

        def press(*keys):
            wait(lambda _: driver.execute_script("return player.readyState > 0"))
            ActionChains(driver).send_keys(*keys).perform()

        def shows(total):
            return wait(lambda _: driver.find_element("id", "total").text == total)

        driver.get(page)
        first_tab = driver.current_window_handle
        press("ny", ",c", "ny")  # the caecum is frame 0
        assert shows("Polyps: 2 so far, 2 unanswered. Withdrawal: not marked.")
        driver.switch_to.new_window("tab")
        driver.get(page)
        press("u2", Keys.END, "x", "..e")  # two frames after frame 8
        driver.switch_to.window(first_tab)
        assert shows("Polyps: 2. Withdrawal: 00:16.")
        driver.find_element("css selector", "#same button").click()  # #2 is polyp 1 after all
        press("n1")
        driver.refresh()
        assert shows("Polyps: 1. Withdrawal: 00:16.")
        press("s")
        (saved,) = wait(lambda _: list(tmp_path.glob("downloads/record-video-*.csv")))
        assert not page_errors(driver)
    Path("answers").mkdir()
    shutil.move(saved, "answers")
    for line in later:
        run(line)
    (row,) = pd.read_csv("record/procedures.csv").to_dict("records")
    assert (row["polyps"], row["rejected"], row["caecum_s"], row["withdrawal_s"]) == (1, 1, 0, 16)
    dataset = deep2.load_dataset("record/dataset")
    assert dataset.boxes["frame"].tolist() == [1, 2, 4, 6]
    assert set(dataset.boxes["polyp_id"]) == {"polyp-1"}
    assert len(dataset.empty_frames("video")) == 0
    exec(*re.findall("```python\n(.*?)```", GUIDE, re.DOTALL), names := {})
    assert names["records"].procedures["polyps"].tolist() == [1]


def test_what_nobody_answered_stays_unknown():
    film("clean.mp4", (), seed=1)
    film("unread.mp4", (), seed=2)
    detect(["video.mp4", "clean.mp4", "unread.mp4"])
    half = {1: "Polyp 1", 2: "not a polyp", 3: "", "caecum": "frame 4"}
    given = [
        answers("found/videos/video", "named before", half),
        answers("found/videos/clean", "clean", {"caecum": "frame 1", "end": "frame 9"}),
    ]
    records = deep2.record_procedures("found", given, "record")
    names = ["polyps", "confirmed_polyps", "rejected", "unanswered", "withdrawal_s"]
    assert {r["video_id"]: [r[n] for n in names] for r in records.summary["procedures"]} == {
        "clean": [0, 0, 0, 0, 12.4],
        "unread": [None, None, 0, 0, None],
        "video": [None, 1, 1, 2, None],
    }
    assert records.findings["answer"].tolist() == ["polyp", "not a polyp", *["unanswered"] * 2]
    assert records.dataset.boxes["frame"].tolist() == [1, 2] and len(records.notes) == 4
    assert deep2.record_procedures("found", given[1], "record").dataset is None
    assert not Path("record/dataset/boxes.csv").exists()


def test_answers_fit_only_the_findings_that_were_shown():
    detect("video.mp4")
    given = answers("found", "video", dict.fromkeys(range(1, 5), "polyp 1"))
    film("twin.mp4", seed=1)  # the same boxes in other footage
    detect("twin.mp4", "twin")
    with pytest.raises(InputError, match="is not in this folder"):
        deep2.record_procedures("twin", given)
    for other in [{"k": 2, "n": 2}, {"threshold": 0.95}, {"end": 15}]:
        detect("video.mp4", **other)
        with pytest.raises(InputError, match="have changed since these answers"):
            deep2.record_procedures("found", given)
    detect("video.mp4")
    assert deep2.record_procedures("found", [given, given]).procedures["polyps"][0] == 1


def test_doubtful_answers_are_refused():
    detect("video.mp4")
    for said, message in [
        ([{1: "yes"}], "finding 1 has the answer `yes`"),
        ([{5: "polyp 1"}], "finding 5 is repeated or unknown"),
        ([{"end": "frame 12"}], "Write a frame that was scored"),
        ([{"caecum": "frame 3", "end": "frame 2"}], "not marked after the caecum"),
        ([{1: "polyp 1"}, {1: "not a polyp"}], "differ from"),
    ]:
        with pytest.raises(InputError, match=message):
            deep2.record_procedures("found", [answers("found", "video", one) for one in said])
    given = answers("found", "video", {1: "polyp 1"})
    with pytest.raises(InputError, match="Choose another --out"):
        deep2.record_procedures("found", given, "found")
    pd.read_csv("found/findings.csv")[:1].to_csv("found/findings.csv", index=False)
    with pytest.raises(InputError, match="were edited"):
        deep2.record_procedures("found", given)


def test_no_label_lies_on_the_uncovered_stamp():
    picture = np.zeros((480, 600, 3), np.uint8)
    (left, top, right, bottom), _ = stamp_place(600)
    drawn = with_boxes(picture, np.array([[520, bottom + 12, 590, 90]]), ["#1 0.90"])
    assert not drawn[top:bottom, left:right].any()
    assert (drawn != with_boxes(picture, np.array([[520, bottom + 12, 590, 90]]))).any()
