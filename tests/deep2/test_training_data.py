import shutil

import cv2
import numpy as np
import pandas as pd
import pytest
from support.batches import cached_batches
from support.detectors import write_config
from support.squares import square_stills

from deep2.data import load_dataset
from deep2.geometry import shared_area
from deep2.operating_point import Budget
from deep2.training.augmentation.appearance import spoiled
from deep2.training.augmentation.geometry import Clip, drifting, mosaic, place
from deep2.training.augmentation.pasting import pasted, polyp_patch
from deep2.training.config import AugmentSettings, TrainConfig
from deep2.training.data.data_key import data_key
from deep2.training.data.sources import load_splits, random_negatives
from deep2.training.validation import point_on_stills, worst_frames
from endocore.config import load_config
from endocore.errors import InputError

WILD = AugmentSettings(transpose=True, crop_area=(0.5, 1), zoom=(0.6, 1.5))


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


def test_a_clip_gets_one_geometry():
    for seed in range(10):
        first, *later = place(marked_clip(3), 64, WILD, np.random.default_rng(seed)).pictures
        assert all((picture == first).all() for picture in later)


def test_a_seed_places_a_clip_where_it_always_has():
    box = place(marked_clip(), 64, WILD, np.random.default_rng(0)).truths[0][0, :4]
    assert box.round().tolist() == [41.0, 5.0, 53.0, 22.0]


@pytest.mark.parametrize("seed", range(5))
def test_a_pasted_polyp_is_small_and_boxed_and_a_pasted_wall_is_not(seed):
    rng, wall = np.random.default_rng(seed), np.full((128, 128, 3), (180, 80, 70), np.uint8)
    polyp = cv2.circle(wall.copy(), (64, 64), 20, (230, 200, 70), -1)
    donor = Clip([polyp], [np.array([[44, 44, 85, 85, 1.0]])])
    result = pasted(donor, *polyp_patch(donor, rng), rng)
    old, new = result.truths[0]
    rows, columns = np.nonzero(result.pictures[0][..., 1] > polyp[..., 1] + 50)
    extent = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    np.testing.assert_allclose(new, [*extent, 1], atol=1.5)
    assert new[2] - new[0] <= 0.2 * 128 and shared_area(old, new) == 0
    assert len(pasted(donor, wall[:30, :30], None, rng).truths[0]) == 1
    for unfit in (Clip([wall], [None]), Clip([wall * 0], [np.zeros((0, 5))])):
        assert pasted(unfit, polyp, 1, rng) is unfit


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


@pytest.mark.slow
def test_only_frames_with_a_whole_truth_are_trained_on(sparse):
    config = config_of(sparse, sparse, model={"memory_strides": [16]})
    train, _ = load_splits(config)
    negatives = random_negatives(train, 1000, np.random.default_rng(0), {})
    expected = [*range(10), *range(35, 50), *range(55, 60)]
    assert negatives["a"].tolist() == expected
    (video,) = cached_batches(train, negatives, config, sparse).videos
    boxes = {f: len(video.truth(f)) for f in range(60) if video.truth(f) is not None}
    assert boxes == dict.fromkeys(expected, 0) | {10: 1, 19: 2, 32: 1}


@pytest.mark.parametrize("memory", [[], [16]])
@pytest.mark.slow
def test_only_clips_are_spoiled(sparse, memory):
    def first_clip(share):
        sections = {"model": {"memory_strides": memory}, "augment": {"spoil": share}}
        config = config_of(sparse, sparse, **sections)
        batches = cached_batches(load_splits(config)[0], {}, config, sparse)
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
    batch = cached_batches(train, random_negatives(train, 30, rng, {}), config, sparse)(rng)
    assert (batch["truth"][:, 0, 4] < 0).mean() == pytest.approx(0.25, abs=0.07)


@pytest.mark.parametrize("count", [0, 30])
@pytest.mark.slow
def test_hard_negatives_are_drawn_however_few_others_are(sparse, count):
    before = data_key([load_dataset(sparse)])
    (sparse / "hard_negatives.csv").write_text("video_id,frame\na,3\na,10\n")  # 10 has a box
    assert data_key([load_dataset(sparse)]) != before
    config = config_of(sparse, sparse)
    train, _ = load_splits(config)
    negatives = random_negatives(train, count, np.random.default_rng(0), {})
    batches = cached_batches(train, negatives, config, sparse)
    chances = np.diff(batches.cumulative_chance, prepend=0)
    assert chances[batches.samples[:, 1] == 3] == pytest.approx([0.05 if count else 0.25])
    assert (batches.samples[:, 1] == 10).sum() == 1


def test_a_changed_box_changes_the_data_key(sparse):
    before = data_key([load_dataset(sparse)])
    boxes = sparse / "boxes.csv"
    boxes.write_text(boxes.read_text().replace("b,3,1,20", "b,3,1,21"))
    assert data_key([load_dataset(sparse)]) != before


def test_each_source_keeps_its_crop(tmp_path):
    first, second = (square_stills(tmp_path / str(n), {"train": 1, "val": 1}, n) for n in (1, 2))
    sources = [{"path": str(first), "crop": "2,2,60,60"}, str(second)]
    config = write_config(tmp_path, first)
    train, _ = load_splits(load_config(TrainConfig, config, [f"data.train={sources}"]))
    assert [str(train.open(i).crop) for i in train.videos["video_id"]] == ["2,2,60,60", "None"]
    with pytest.raises(InputError, match="no rectangle"):
        load_config(TrainConfig, config, ["data.train.0={path: a, crop: [9, 9, 1, 1]}"])


def test_stills_give_a_threshold_and_their_worst_frames(tmp_path):
    val = load_dataset(square_stills(tmp_path / "set", {"val": 6}))
    boxes = val.boxes[["video_id", "frame", "x1", "y1", "x2", "y2"]].assign(score=[0.9, 0.4, 0.1])
    false = [("val-1", 0.6), ("val-3", 0.2), ("val-3", 0.2), ("val-5", 0.2), ("val-0", 0.15)]
    rows = [(video, 0, 0, 0, 5, 5, score) for video, score in false]
    boxes = pd.concat([boxes, pd.DataFrame(rows, columns=boxes.columns)], ignore_index=True)
    assert point_on_stills(val, boxes, Budget(false_frame_rate=0.34)).threshold == 0.4
    assert point_on_stills(val, boxes, Budget()).threshold == 0.60001
    only_polyps = val.select(["val-0", "val-2", "val-4"])
    assert point_on_stills(only_polyps, boxes[:3], Budget()).threshold == 0.1
    assert point_on_stills(only_polyps, boxes[:0], Budget()).threshold == 0.5
    missed, false = worst_frames(val, boxes, 4)
    assert missed["score"].tolist() == [0.1, 0.4, 0.9]
    assert false["video_id"].tolist() == ["val-1", "val-3", "val-5", "val-0"]


@pytest.mark.slow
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
