import shutil

import cv2
import numpy as np
import pandas as pd
import pytest
from support.detectors import write_config

from deep2.data import load_dataset
from deep2.training.appearance import spoiled
from deep2.training.batches import Batches
from deep2.training.config import AugmentSettings, TrainConfig
from deep2.training.data import data_key, load_splits, random_negatives
from deep2.training.frame_cache import cache_frames
from deep2.training.geometry import Clip, drifting, mosaic, place
from endocore.config import load_config
from endocore.errors import InputError
from endocore.video import open_video, write_video

WILD = AugmentSettings(transpose=True, crop_area=(0.5, 1), zoom=(0.6, 1.5), polyp_free_crop=0.2)


def marked_clip(frames=1):
    """A dim picture with one white box, which is also the truth."""
    picture = np.full((80, 100, 3), 40, np.uint8)
    picture[10:40, 55:95] = 255
    return Clip([picture] * frames, [np.array([[55, 10, 95, 40, 0.0]])] * frames)


def assert_boxes_follow_pixels(clip):
    for picture, truth in zip(clip.pictures, clip.truths, strict=True):
        white = picture[..., 0] > 150
        for x1, y1, x2, y2 in truth[:, :4].round().astype(int):
            assert white[y1 + 1 : y2 - 1, x1 + 1 : x2 - 1].all()
            white[max(y1 - 1, 0) : y2 + 1, max(x1 - 1, 0) : x2 + 1] = False
        assert white.mean() < 0.09  # at most a sliver that was too small to keep its box


@pytest.mark.parametrize("seed", range(40))
def test_boxes_move_with_their_pixels(seed):
    rng = np.random.default_rng(seed)
    tiles = [place(drifting(marked_clip(), 3, rng), 64, WILD, rng) for _ in range(4)]
    for clip in (*tiles, mosaic(tiles)):
        assert_boxes_follow_pixels(clip)


@pytest.mark.parametrize("seed", range(10))
def test_a_warped_box_still_fits_an_oval_polyp(seed):
    picture = cv2.ellipse(
        np.zeros((100, 120, 3), np.uint8), ((69.5, 44.5), (48, 20), 0), (255,) * 3, -1
    )
    clip = Clip([picture], [np.array([[46, 35, 94, 55, 0.0]])])
    warped = place(
        clip, 120, AugmentSettings(warp=1, crop_area=(1, 1)), np.random.default_rng(seed)
    )
    rows, columns = np.nonzero(warped.pictures[0][..., 0] > 127)
    extent = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    np.testing.assert_allclose(warped.truths[0][0, :4], extent, atol=1.5)


def test_a_clip_gets_one_geometry():
    for seed in range(10):
        first, *later = place(marked_clip(3), 64, WILD, np.random.default_rng(seed)).pictures
        assert all((picture == first).all() for picture in later)


def test_polyp_free_crops_show_no_polyp():
    settings = AugmentSettings(polyp_free_crop=1, crop_area=(1, 1))
    clips = [place(marked_clip(), 64, settings, np.random.default_rng(seed)) for seed in range(30)]
    empty = [clip for clip in clips if len(clip.truths[0]) == 0]
    assert len(empty) > 15
    assert all(clip.pictures[0].max() < 150 for clip in empty)


@pytest.fixture
def sparse(phantom, tmp_path):
    """One training video: a polyp at 10-19 and 30-34, a second at 15-19, and 50-54 ignored."""
    videos = pd.read_csv(phantom / "videos.csv")
    paths = [phantom / path for path in videos["path"][:2]]
    pd.DataFrame({"video_id": ["a", "b"], "path": paths, "split": ["train", "val"]}).to_csv(
        tmp_path / "videos.csv", index=False
    )
    boxed = [("a", 10, 1), ("a", 16, 1), ("a", 19, 1), ("a", 19, 2), ("a", 32, 1), ("b", 3, 1)]
    rows = "".join(f"{video},{frame},{polyp},20,20,50,50\n" for video, frame, polyp in boxed)
    (tmp_path / "boxes.csv").write_text("video_id,frame,polyp_id,x1,y1,x2,y2\n" + rows)
    (tmp_path / "polyps.csv").write_text(
        "video_id,polyp_id,first_frame,last_frame\na,1,10,19\na,1,30,34\na,2,15,19\nb,1,3,3\n"
    )
    (tmp_path / "ignore.csv").write_text("video_id,first_frame,last_frame\na,50,54\n")
    return tmp_path


@pytest.mark.parametrize("frames", [2, 3, 8])
def test_spoiling_blurs_one_run_and_leaves_a_clear_frame_to_remember(frames):
    rng = np.random.default_rng(0)
    noise = rng.integers(256, size=(64, 64, 3), dtype=np.uint8)
    for _ in range(30):
        pictures = spoiled([noise] * frames, rng)
        changed = np.flatnonzero([not np.array_equal(picture, noise) for picture in pictures])
        assert len(pictures) == frames and changed[0] > 0 and (np.diff(changed) == 1).all()
        assert all(pictures[frame].std() < noise.std() / 2 for frame in changed)


def config_of(folder, data, **sections):
    return load_config(TrainConfig, write_config(folder, data, **sections))


def test_only_frames_with_a_whole_truth_are_trained_on(sparse):
    config = config_of(sparse, sparse, model={"memory_strides": [16]})
    train, _ = load_splits(config)
    negatives = random_negatives(train, 1000, np.random.default_rng(0), {})
    expected = [*range(10), *range(35, 50), *range(55, 60)]
    assert negatives["a"].tolist() == expected
    (video,) = Batches(train, negatives, config, sparse / "cache").videos
    boxes = {f: len(video.truth(f)) for f in range(60) if video.truth(f) is not None}
    assert boxes == dict.fromkeys(expected, 0) | {10: 1, 19: 2, 32: 1}


@pytest.mark.parametrize("memory", [[], [16]])
def test_only_clips_are_spoiled(sparse, memory):
    def first_clip(share):
        sections = {"model": {"memory_strides": memory}, "augment": {"spoil": share}}
        config = config_of(sparse, sparse, **sections)
        batches = Batches(load_splits(config)[0], {}, config, sparse / "cache")
        return batches(np.random.default_rng(0))["clips"][:, 0]

    assert np.array_equal(first_clip(0), first_clip(1)) == (not memory)


def test_further_negatives_are_new_ones(sparse):
    train, _ = load_splits(config_of(sparse, sparse))
    first = random_negatives(train, 20, np.random.default_rng(0), {})
    second = random_negatives(train, 20, np.random.default_rng(0), first)
    assert (len(first["a"]), len(second["a"])) == (20, 10)
    assert not set(first["a"]) & set(second["a"])


def test_the_share_of_negatives_is_as_asked(sparse):
    config = config_of(sparse, sparse, train={"batch_size": 400})
    config = config.model_copy(
        update={"data": config.data.model_copy(update={"negative_share": 0.25})}
    )
    train, _ = load_splits(config)
    rng = np.random.default_rng(0)
    batch = Batches(train, random_negatives(train, 30, rng, {}), config, sparse / "cache")(rng)
    assert (batch["truth"][:, 0, 4] < 0).mean() == pytest.approx(0.25, abs=0.07)


def test_a_changed_box_changes_the_data_key(sparse):
    before = data_key(load_dataset(sparse))
    boxes = sparse / "boxes.csv"
    boxes.write_text(boxes.read_text().replace("b,3,1,20", "b,3,1,21"))
    assert data_key(load_dataset(sparse)) != before


def test_a_changed_video_or_size_never_meets_old_frames(tmp_path):
    def cached_picture(level, side):
        with write_video(tmp_path / "clip.mp4", 5, (64, 64)) as writer:
            for _ in range(3):
                writer.write(np.full((64, 64, 3), level, np.uint8))
        return cache_frames(tmp_path, open_video(tmp_path / "clip.mp4"), [1], side).picture(1)

    assert cached_picture(100, 32).mean() == pytest.approx(100, abs=3)
    assert cached_picture(200, 32).mean() == pytest.approx(200, abs=3)
    assert cached_picture(200, 64).shape == (64, 64, 3)


def test_smaller_fractions_nest_within_larger_ones(phantom, tmp_path):
    def patients(fraction):
        config = load_config(
            TrainConfig, write_config(tmp_path, phantom), [f"data.patient_fraction={fraction}"]
        )
        return set(load_splits(config)[0].videos["patient_id"])

    assert len(patients(0.5)) == 2
    assert patients(0.5) < patients(0.75) < patients(1)


@pytest.mark.parametrize("split", ["val", "test"])
def test_held_out_splits_are_never_trained_on(phantom, tmp_path, split):
    overrides = [f"data.train.0={{path: {phantom}, split: {split}}}"]
    with pytest.raises(InputError, match="held out"):
        load_splits(load_config(TrainConfig, write_config(tmp_path, phantom), overrides))


def test_a_copy_of_a_validation_video_stops_training(sparse):
    videos = pd.read_csv(sparse / "videos.csv")
    videos.loc[0, "path"] = shutil.copy(videos["path"][1], str(sparse / "copy.mp4"))
    videos.to_csv(sparse / "videos.csv", index=False)
    with pytest.raises(InputError, match="Identical pictures"):
        load_splits(config_of(sparse, sparse))
