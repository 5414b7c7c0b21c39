import json

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support import layouts, recorders
from support.browser import chromium, page_errors
from support.studies import boxes_at, dataset_of, predictions_of, write_study
from typer.testing import CliRunner

from deep2.cli.main import app
from deep2.data import load_dataset
from deep2.evaluation import evaluate
from deep2.metrics.review import Alarm
from deep2.phantom.procedure import PhantomSettings, Procedure
from deep2.review import Review, make_review, read_review
from endocore.errors import InputError
from endocore.io.files import write_json
from endocore.io.tables import read_table
from endocore.video import open_video, write_video

NAMES = ["</script><script>", "=1+1", 'a "quoted", name']
BOX = (150, 60, 200, 120)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Five alarms in three polyp-free videos, whose side panel has blue text; and two others."""
    folder = tmp_path_factory.mktemp("study")
    colon = Procedure(PhantomSettings(seconds=4, fps=10, size=(200, 160)), "train", 4)
    with write_video(folder / "v.mp4", 10, (320, 180)) as writer:
        for picture, _ in colon.frames():
            image = np.zeros((180, 320, 3), np.uint8)
            image[10:170, 110:310] = picture
            image[20:26, 10:70] = (0, 0, 255)
            writer.write(image)
    frames = dict.fromkeys([*NAMES, "quiet", "with-polyp"], 40)
    dataset = dataset_of(
        frames, [("with-polyp", "p", 0, 0)], [("with-polyp", 0, "p", *BOX)], path="v.mp4"
    )
    alarms = zip([*NAMES, "with-polyp"], [[0, 1, 20], [5, 39], [7], [30]], strict=True)
    rows = [row for name, found in alarms for row in boxes_at(name, found, box=BOX)]
    predictions = write_study(folder, dataset, predictions_of(rows))
    options = [
        "--predictions",
        str(predictions),
        "--threshold",
        "0.5",
        "--out",
        str(folder / "review"),
    ]
    CliRunner().invoke(app, ["review", str(folder), *options], catch_exceptions=False)
    return folder


@pytest.mark.slow
def test_clips_show_the_box_and_nothing_of_the_side_panel(study):
    images = [frame.image() for frame in open_video(study / "review/clips/00002.mp4").frames()]
    assert len(images) == 21
    assert not any(((image[..., 2] > 200) & (image[..., 0] < 60)).any() for image in images)
    green = [np.argwhere((image[..., 1] > 180) & (image[..., 0] < 120)) for image in images]
    assert [len(pixels) > 0 for pixels in green] == [frame == 10 for frame in range(21)]
    assert green[10].mean(axis=0) == pytest.approx([80 * 3.2, 65 * 3.2], abs=20)
    still = np.array(Image.open(study / "review/clips/00002.jpg"), int)
    assert np.abs(still - images[10][: len(still), : still.shape[1]]).mean() < 4


@pytest.mark.slow
def test_from_the_first_key_to_csv_and_back(study, tmp_path):
    with chromium(tmp_path) as driver:
        from selenium.webdriver import ActionChains, Keys
        from selenium.webdriver.support.wait import WebDriverWait

        def press(*keys):
            ActionChains(driver).send_keys(*keys).perform()

        def seen():
            wait.until(lambda _: driver.execute_script("return isSeen"))

        def text(id):
            return driver.find_element("id", id).text

        wait = WebDriverWait(driver, 60, 0.05)
        driver.get((study / "review/review.html").as_uri())
        seen()
        assert text("place").startswith(NAMES[0])
        assert driver.execute_script("return clip.loop && !clip.controls && still.naturalWidth")
        press("b", ".", ".", ",")
        assert text("frame") == "The clip, frame 2 of 12"
        press("9")  # a video's first alarm cannot repeat an earlier one
        driver.execute_script(
            "for (const key of '11') document.dispatchEvent(new KeyboardEvent('keydown', {key}))"
        )
        assert text("count") == "1 of 5 answered"
        seen()
        driver.find_element("css selector", "[value='same as previous']").click()
        seen()
        press(Keys.ENTER)  # the button that was clicked must not have kept the focus
        held = {"type": "keyDown", "key": "5", "autoRepeat": True}
        driver.execute_cdp_cmd("Input.dispatchKeyEvent", held)
        driver.refresh()
        assert (text("count"), text("number")) == ("2 of 5 answered", "False alarm 3 of 5")
        for keys in (["2", Keys.ARROW_RIGHT], ["i", "u"], ["3", "s"]):
            seen()
            press(*keys)
        saved = wait.until(lambda _: next((tmp_path / "downloads").glob("*.csv"), None))
        assert page_errors(driver) == []

    assert '"\'=1+1"' in saved.read_text("utf-8")
    assert read_table(saved, {"video_id": str})["video_id"].unique().tolist() == NAMES
    printed = CliRunner().invoke(
        app, ["review", str(study / "review"), "--answers", str(saved), "--json"]
    )
    rates = {row["class"]: row["per_procedure"] for row in json.loads(printed.stdout)["rates"]}
    assert {name: rate for name, rate in rates.items() if rate} == {
        "adenoma": 0.25,
        "hyperplastic": 0.25,
        "second look": 0.25,
        "instrument": 0.25,
        "clinically relevant": 0.75,
    }

    findings = study / "review" / f"findings-{saved.stem}"
    assert "<script>" not in (findings / "findings.html").read_text("utf-8")
    (tmp_path / "videos.csv").write_text((study / "videos.csv").read_text())
    for name in ("polyps.csv", "boxes.csv"):
        tables = [pd.read_csv(study / name), pd.read_csv(findings / f"new_{name}")]
        pd.concat(tables).to_csv(tmp_path / name, index=False)
    summary = evaluate(tmp_path, predictions=study / "predictions.csv", threshold=0.5).summary
    assert (summary["polyps"], summary["localised"], summary["false_alarms"]) == (3, 2, 3)


@pytest.mark.slow
def test_the_sample_is_seeded_and_never_replaces_another_review(study, tmp_path):
    dataset, options = load_dataset(study), {"predictions": predictions_of([]), "threshold": 0.5}

    def sample(folder, procedures, seed):
        review = make_review(
            dataset, tmp_path / folder, procedures=procedures, seed=seed, **options
        )
        return frozenset(review.patients)

    assert sample("two", 2, 0) == sample("two", 2, 0) < sample("three", 3, 0)
    assert len({sample(f"seed{seed}", 2, seed) for seed in range(4)}) > 1
    with pytest.raises(InputError, match="holds another review"):
        sample("two", 3, 0)


def test_procedures_without_predictions_are_listed_and_rates_marked_synthetic(tmp_path):
    found = predictions_of(boxes_at("a", [1], 0.1), synthetic=True)
    review = make_review(dataset_of({"a": 9, "b": 9}), tmp_path, predictions=found, threshold=0.5)
    assert "1 of 2 procedures have no prediction" in " ".join(review.notes)
    (tmp_path / "none.csv").write_text("review,alarm,class\n")
    read_review(tmp_path, tmp_path / "none.csv")
    assert pd.read_csv(tmp_path / "findings-none/rates.csv")["synthetic"].all()
    (tmp_path / "none.csv").write_text("review,alarm\n")
    with pytest.raises(InputError, match="no column `class`"):
        read_review(tmp_path, tmp_path / "none.csv")


@pytest.mark.slow
def test_answers_become_hard_negatives_polyps_and_unknown_frames(tmp_path):
    source = tmp_path / "source"
    videos = "video_id,path,split,patient_id\na,a.mp4,train,p\nb,b.mp4,test,q\n"
    layouts.tables(source, videos, "a,0,1,5,5,20,20\na,6,1,5,5,20,20\n")
    for seed, name in enumerate("ab"):
        layouts.movie(source / f"{name}.mp4", frames=40, fps=2, seed=seed)
    rows = boxes_at("a", [3, 4, 10, 11, 14, 20, *range(26, 40)], box=(60, 9, 90, 30))
    found = predictions_of(rows + boxes_at("b", [7], box=(9, 9, 30, 30)))
    options = {"split": "all", "threshold": 0.5, "with_polyps": True, "uncovered": True}
    review = make_review(source, tmp_path / "review", predictions=found, **options)
    classes = ["fold", "adenoma", "same as previous", "second look", "stool", "bubble"]
    answers = tmp_path / "answers.csv"
    pd.DataFrame({"review": review.key, "alarm": range(1, 7), "class": classes}).to_csv(
        answers, index=False
    )
    before = layouts.files_under(source)
    copy = read_review(tmp_path / "review", answers, out=tmp_path / "copy").dataset
    assert layouts.files_under(source) == before
    assert copy.videos[["split", "patient_id"]].to_numpy().tolist() == [
        ["train", "p"],
        ["test", "q"],
    ]
    # The clip of the long alarm ended with frame 35.
    assert copy.split("train").hard_negatives["frame"].tolist() == [3, 4, *range(26, 36)]
    assert copy.boxes[["frame", "x2"]].to_numpy().tolist() == [
        [0, 20],
        [6, 20],
        [10, 80],
        [11, 80],
        [14, 80],
    ]
    assert copy.polyps["polyp_id"].nunique() == 2
    assert copy.negative_frames("a").tolist() == [7, 17, *range(23, 40)]
    assert "only confirmed by a reader" in " ".join(copy.notes)

    def refused(**options):
        return layouts.refusal(read_review, tmp_path / "review", answers, **options)

    assert "is an input" in refused(out=source)
    assert "already holds" in refused(out=tmp_path / "again", dataset=tmp_path / "copy")
    layouts.movie(source / "b.mp4", frames=40, fps=2, seed=5)
    assert "not the one that was reviewed" in refused(out=tmp_path / "again")
    source.rename(tmp_path / "moved")
    assert "--dataset" in refused(out=tmp_path / "again")


def test_second_looks_are_said_to_be_in_the_sum_and_unreadable_clips_are_not(tmp_path):
    folder, answers = answered(tmp_path, ["second look", "Unreadable"])
    findings = read_review(folder, pd.read_csv(answers, sep=";").assign(remark="x"))
    total = findings.rates.set_index("class").loc["clinically relevant"]
    assert total["findings"] == 1 and "second look" in total["includes"]
    assert "1 of 2 clips were unreadable" in findings.summary["notes"][0]
    assert findings.summary["left_out"][0]["names"] == ("remark",)
    words = ["review", str(folder), "--answers", str(answers)]
    assert "including second looks" in CliRunner().invoke(app, words).stdout
    assert CliRunner().invoke(app, [*words, "--answers", str(answers)]).exit_code


@pytest.mark.slow
def test_frames_that_were_hidden_or_unreadable_never_become_labels(tmp_path):
    source, folder = tmp_path / "source", tmp_path / "review"
    layouts.tables(source, "video_id,path\na,a.mp4\n", "")
    layouts.movie(source / "a.mp4", frames=40, fps=2)
    found = predictions_of(boxes_at("a", [3, 4, 10, 11, 12, 20, 30], box=(9, 9, 30, 30)))
    review = make_review(source, folder, predictions=found, threshold=0.5, uncovered=True)
    assert review.summary["hidden_frames"] == 0
    classes = ["fold", "adenoma", "adenoma", "unreadable"]
    answers = pd.DataFrame({"review": review.key, "alarm": range(1, 5), "class": classes})
    # As an earlier release stored it: only the black frames of the clips show what was hidden.
    write_json(folder / "review.json", review.model_dump(mode="json", exclude={"hidden"}))
    for number, first, black in ((1, 1, 4), (2, 8, 11), (3, 18, 20), (4, 28, 0)):
        with write_video(folder / f"clips/0000{number}.mp4", 2, (32, 32)) as writer:
            for frame in range(first, first + 7):
                writer.write(np.full((32, 32, 3), 150 * (frame != black), np.uint8))
    findings = read_review(folder, answers, out=tmp_path / "copy")
    copy = findings.dataset
    assert copy.hard_negatives["frame"].tolist() == [3]
    assert copy.boxes["frame"].tolist() == findings.boxes["frame"].tolist() == [10, 12]
    assert copy.polyps[["first_frame", "last_frame"]].to_numpy().tolist() == [[10, 10], [12, 12]]
    assert 11 not in copy.negative_frames("a")
    assert findings.rates.set_index("class")["findings"][["adenoma", "unreadable"]].tolist() == [
        1,
        2,
    ]


@pytest.mark.slow
def test_dye_and_blur_are_shown_and_a_room_is_hidden_counted_and_never_labelled(tmp_path):
    inside, fps = recorders.colon()[0], recorders.FPS
    dyed = [
        cv2.GaussianBlur((one * [0.5, 0.8, 1.4]).clip(0, 255).astype(np.uint8), (0, 0), 4)
        for one in inside[:3]
    ]
    room = [recorders.room(np.random.default_rng(0))] * (6 * fps)
    half = len(inside) // 2
    pictures = [*inside[:half], *dyed, *inside[half:], *room]
    recorders.write(tmp_path / "v.mp4", pictures)
    layouts.tables(tmp_path, "video_id,path\nv,v.mp4\n", "")
    found = predictions_of(boxes_at("v", [half + 1, len(pictures) - fps], box=(90, 90, 130, 130)))
    review = make_review(tmp_path, tmp_path / "review", predictions=found, threshold=0.5)
    assert review.blind == [2] and min(review.hidden["v"]) > len(inside)
    assert review.summary["left_out"][0]["count"] == review.summary["hidden_frames"] > fps
    assert "outside the body" in (tmp_path / "review/review.html").read_text("utf-8")
    answers = pd.DataFrame({"review": review.key, "alarm": [1, 2], "class": "bubble"})
    copy = read_review(tmp_path / "review", answers, out=tmp_path / "copy").dataset
    assert copy.hard_negatives["frame"].tolist() == [half + 1]


def answered(folder, classes, key=None):
    """A review of 200 procedures with an alarm in each of the first few, and its answers."""
    place = {"first_frame": 0, "last_frame": 0, "peak_frame": 0, "start_s": 0, "duration_s": 1}
    review = Review(
        data="videos",
        seed=0,
        point={"threshold": 0.5},
        protocol="deep2",
        synthetic=False,
        notes=[],
        patients={f"v{number}": f"p{number}" for number in range(200)},
        alarms=[Alarm(video_id=f"v{number}", boxes=[], **place) for number in range(len(classes))],
    )
    write_json(folder / "review.json", review.model_dump(mode="json"))
    table = pd.DataFrame(
        {"review": key or review.key, "alarm": range(1, len(classes) + 1), "class": classes}
    )
    table[::-1].to_csv(folder / "answers.csv", sep=";", index=False)
    return folder, folder / "answers.csv"


def test_a_second_readers_answers_leave_the_firsts(tmp_path):
    for answer in ("adenoma", "bubble"):
        findings = read_review(*answered(tmp_path, [answer]))
    assert findings.polyps.empty and "<td" in findings._repr_html_()
    first = pd.read_csv(findings.report.parent / "earlier/new_polyps.csv")
    assert first["review_class"].tolist() == ["adenoma"]


def test_the_papers_figure_4(tmp_path):
    classes = ["Adenoma"] * 20 + ["hyperplastic"] * 24 + ["second_look"] * 42
    findings = read_review(*answered(tmp_path, classes), intervals="normal")
    page = findings.report.read_text("utf-8")
    for printed in ("0.10 (0.06–0.14)", "0.12 (0.07–0.17)", "0.21 (0.15–0.27)", "0.43 ("):
        assert printed in page
    assert len(findings.polyps) == 44


@pytest.mark.parametrize(
    ("classes", "key", "message"),
    [
        (["fold", ""], None, "no class for alarm 2"),
        (["buble"], None, "did you mean `bubble`"),
        (["fold", "same as previous"], None, "alarm 2 .* comes first in its video"),
        (["fold"], "r0", "answers to another review"),
    ],
)
def test_answers_that_would_give_wrong_rates_are_refused(tmp_path, classes, key, message):
    with pytest.raises(InputError, match=message):
        read_review(*answered(tmp_path, classes, key))
