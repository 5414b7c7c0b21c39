import shutil

import numpy as np
import pandas as pd
import pytest
from support.detectors import write_config
from support.flashes import write_flash

import deep2
from deep2.detectors.network import FrameScorer
from deep2.models.boxes import anchors_by_level
from deep2.models.spec import ModelSpec
from deep2.operating_point import OperatingPoint
from deep2.temporal import KofN
from endocore.crop import find_crop
from endocore.errors import InputError
from endocore.preprocess import Letterbox
from endocore.runtime import Runner
from endocore.video import Crop, Frame, open_video, write_video

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def video(phantom):
    dataset = deep2.load_dataset(phantom).split("train")
    return dataset.open(dataset.boxes["video_id"].mode()[0]).path


def is_green(image):
    return (image[..., 1].astype(int) - image[..., 0] > 120).any()


def test_overlay_alerts_and_stored_boxes_agree(trained, video, tmp_path):
    scores = deep2.predict(video, model=trained.model).boxes.groupby("frame")["score"].max()
    threshold = scores.quantile(0.6, interpolation="lower")
    result = deep2.detect(video, tmp_path, model=trained.model, threshold=threshold, k=2, n=3)
    filter_ = KofN(2, 3)
    expected = [f for f in range(60) if filter_.push(scores.get(f, 0) >= threshold)]
    alerts = pd.read_csv(tmp_path / "alerts.csv")
    listed = [f for row in alerts.itertuples() for f in range(row.first_frame, row.last_frame + 1)]
    drawn = [
        frame.index for frame in open_video(result.overlay).frames() if is_green(frame.image())
    ]
    assert expected
    assert listed == drawn == expected
    assert alerts["end_s"].tolist() == pytest.approx((alerts["last_frame"] + 1) / 5)
    assert "synthetic" in result.report.read_text().lower()


def test_a_video_without_alerts(trained, video, tmp_path):
    result = deep2.detect(video, tmp_path, model=trained.model, threshold=1)
    assert pd.read_csv(tmp_path / "alerts.csv").empty
    assert open_video(result.overlay).frame_count() == 60


def test_side_panels_shift_boxes_and_stay_out_of_the_overlay(trained, video, tmp_path):
    with write_video(tmp_path / "wide.mp4", 5, (160, 64), crf=10) as writer:
        for frame in open_video(video).frames():
            panel = np.zeros((64, 80, 3), np.uint8)
            panel[10:14, 8:40, 2] = 255
            writer.write(np.hstack([panel, frame.image()]))
    result = deep2.detect(tmp_path / "wide.mp4", tmp_path, model=trained.model, threshold=0.99)
    plain, wide = (
        boxes.groupby("frame").first()
        for boxes in (deep2.predict(video, model=trained.model).boxes, result.predictions.boxes)
    )
    assert (wide["x1"] - plain["x1"]).median() == pytest.approx(80, abs=2)
    image = next(open_video(result.overlay).frames()).image().astype(int)
    assert (image[..., 2] - image[..., 0]).max() < 100


def test_the_overlay_never_replaces_its_source(trained, video, tmp_path):
    with pytest.raises(InputError, match="is an input"):
        deep2.detect(shutil.copy(video, tmp_path / "overlay.mp4"), tmp_path, model=trained.model)


def test_another_detectors_predictions_are_never_replaced(video, tmp_path):
    (tmp_path / "predictions.csv").write_text("theirs")
    with pytest.raises(InputError, match="did not write"):
        deep2.detect(video, tmp_path)


def test_another_videos_result_is_set_aside_and_a_failed_run_leaves_none(tmp_path):
    def detect(name, model=lambda picture: [[5, 5, 30, 30, 0.9]]):
        write_flash(tmp_path / name)
        deep2.detect(tmp_path / name, out, model=model, threshold=0.5)

    out = tmp_path / "out"
    with pytest.raises(InputError, match="not finite"):
        detect("one.mp4", lambda picture: [[5, 5, 30, 30, np.nan]])
    assert not list(out.rglob("*"))
    for name in ("one.mp4", "one.mp4", "two.mp4"):
        detect(name)
    found = {p.parent.name: pd.read_csv(p)["video_id"][0] for p in out.rglob("alerts.csv")}
    assert found == {"out": "two", "earlier": "one"}


@pytest.mark.parametrize(("fps", "first_frame"), [(5, 1), (10, 2)])
def test_a_chosen_filter_lasts_as_long_at_any_frame_rate(tmp_path, fps, first_frame):
    with write_video(tmp_path / "v.mp4", fps, (32, 32)) as writer:
        for _ in range(6):
            writer.write(np.zeros((32, 32, 3), np.uint8))
    detector = deep2.load_detector(lambda picture: [[5, 5, 30, 30, 0.9]])
    detector.point = OperatingPoint(threshold=0.5, k=2, n=2, filter_fps=5)
    result = deep2.detect(tmp_path / "v.mp4", tmp_path / "out", model=detector)
    assert result.alerts["first_frame"].tolist() == [first_frame]
    assert "Alerts: 1" in result._repr_html_()


def test_memory_stays_finite_and_detection_lasts_over_25000_frames(
    trained, phantom, video, tmp_path, unreported
):
    config = write_config(tmp_path, phantom, init=str(trained.model), train={"steps": 20})
    model = deep2.train(config, ["model={memory_strides: [8, 16]}"]).model
    detector, source = deep2.load_detector(model, precision="fp32"), open_video(video)
    letterbox = Letterbox(find_crop(source), detector.card.model.size)
    squares = [letterbox.apply(frame) for frame in source.frames()]
    scorer = FrameScorer(detector.runner, detector.card.model, letterbox)
    passes = []
    while len(passes) * len(squares) < 25_000:
        before = scorer.state
        passes.append([scorer.run(square)[0].max() for square in squares])
        if all(abs(a - b).max() < 1e-6 for a, b in zip(scorer.state, before, strict=True)):
            break  # it is back in the same state but for rounding, so all later passes repeat this
    assert all(0 < part.max() <= 6 for part in scorer.state)
    assert np.ptp(passes[-1]) > 0.5
    np.testing.assert_allclose(passes[-1], passes[1], atol=0.01)


def test_a_repeated_picture_takes_no_second_pass_unless_the_model_remembers():
    passes = []

    def run(images, *state):
        passes.append(images.max())
        count = sum(map(len, anchors_by_level(spec)))
        logits = np.full((1, count, 1), images.max() / 10, np.float32)
        return [logits, np.zeros((1, count, 4), np.float32), *state]

    squares = [np.full((32, 32, 3), level, np.uint8) for level in (1, 1, 1, 9, 9, 1)]
    frames, found = list(map(Frame.from_image, squares)), []
    for memory, expected in [((), [1, 9, 1]), ((32,), [1, 1, 1, 9, 9, 1])]:
        spec = ModelSpec(architecture="ssd", size=32, strides=(32,), memory_strides=memory)
        scorer = FrameScorer(Runner(run, "test", "fp32"), spec, Letterbox(Crop(0, 0, 32, 32), 32))
        passes.clear()
        found.append([boxes.scores[0] for _, boxes in scorer.score_group(frames)])
        assert passes == expected
    assert found[0] == found[1]
    assert found[0][2] < found[0][3]
