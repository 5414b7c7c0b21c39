import re
import shutil
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from support.detectors import write_config

import deep2
from deep2.training.data import frame_cache
from deep2.training.data.frame_cache import FrameCache
from endocore.errors import InputError
from endocore.image.noise import smooth_noise
from endocore.io.files import write_json
from endocore.video import open_video, write_video

ALL = np.arange(60)


@pytest.fixture
def videos(phantom):
    return [open_video(path) for path in sorted(phantom.rglob("train-*.mp4"))[:2]]


@pytest.fixture
def encoded(monkeypatch):
    """The number of each frame that is encoded."""
    numbers, jpeg = [], FrameCache._jpeg
    monkeypatch.setattr(FrameCache, "_jpeg", lambda *a: numbers.append(a[2].index) or jpeg(*a))
    return numbers


def set_free(monkeypatch, count):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=count))


def test_videos_are_cached_at_once_and_each_frame_is_its_own(videos, tmp_path, monkeypatch):
    both, find_crop = threading.Barrier(2, timeout=60), frame_cache.find_crop
    monkeypatch.setattr(frame_cache, "find_crop", lambda video: [both.wait(), find_crop(video)][1])
    monkeypatch.setattr(frame_cache, "cores_while_others_wait", lambda: 4)
    monkeypatch.setattr(frame_cache, "FRAMES_IN_A_PACK", 7)
    cache = FrameCache(tmp_path, 64)
    cache.fill([(video, ALL[::3]) for video in videos])
    for video, cached in zip(videos, cache.fill([(v, ALL) for v in videos]), strict=True):
        exact = np.array([cached.letterbox.picture(frame) for frame in video.frames()], int)
        errors = np.array([np.abs(exact - cached.picture(f)).mean(axis=(1, 2, 3)) for f in ALL])
        assert (errors.argmin(axis=1) == ALL).all() and errors.diagonal().max() < 2


def test_large_pictures_take_under_half_the_space_except_in_runs_of_the_release(tmp_path):
    rng = np.random.default_rng(0)
    grey = 120 + 30 * smooth_noise(rng, (512, 512), 24) + 2 * smooth_noise(rng, (512, 512), 3)
    with write_video(tmp_path / "clip.mp4", 5, (512, 512), crf=10) as writer:
        writer.write((grey[..., None] * (1, 0.6, 0.5)).astype(np.uint8))
    video = open_video(tmp_path / "clip.mp4")
    write_json(tmp_path / "old/versions.json", {"deep2-ucmayo": "0.1.0"})
    (new,), (old,) = (
        FrameCache.of_run(tmp_path / run, 512).fill([(video, [0])]) for run in ("new", "old")
    )
    assert new.packs.files[0].stat().st_size < old.packs.files[0].stat().st_size / 2
    exact = new.letterbox.picture(next(video.frames())).astype(int)
    assert np.abs(new.picture(0) - exact).mean() < 1.5


def test_a_stopped_build_goes_on_where_it_was(videos, tmp_path, monkeypatch, encoded):
    cache, write_pack = FrameCache(tmp_path, 64), frame_cache.write_pack

    def die_in_the_third(folder, frames, jpegs):
        if frames[0] == 20:
            (folder / ".partial-0.safetensors").write_bytes(b"half")
            raise KeyboardInterrupt
        write_pack(folder, frames, jpegs)

    before = set(threading.enumerate())
    # A notebook keeps the last error, and with it all that the stopped call had in hand.
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt) as _kept:
        patch.setattr(frame_cache, "FRAMES_IN_A_PACK", 10)
        patch.setattr(frame_cache, "write_pack", die_in_the_third)
        cache.fill([(videos[0], ALL)])
    assert set(threading.enumerate()) <= before
    encoded.clear()
    (cached,) = cache.fill([(videos[0], ALL)])
    assert sorted(encoded) == list(range(20, 60)) and (cached.packs.frames == ALL).all()
    assert not list(tmp_path.rglob(".partial-*"))

    pack = cached.packs.files[0]
    pack.write_bytes(pack.read_bytes()[:-9])
    with pytest.raises(InputError, match=f"{pack.name}: damaged"):
        cache.fill([(videos[0], ALL)])


def test_the_space_needed_is_known_from_a_sample(videos, tmp_path, monkeypatch, encoded):
    cache, wanted = FrameCache(tmp_path, 256), [(video, ALL) for video in videos]
    monkeypatch.setattr(frame_cache, "SAMPLED_FRAMES", 12)
    set_free(monkeypatch, 500_000)
    with pytest.raises(InputError, match=r"120 frames .* 0\.5 MB is free.*ENDOCORE_CACHE") as error:
        cache.fill(wanted)
    assert len(encoded) == 12 and not list(tmp_path.iterdir())
    needed = 1e6 * float(re.search(r"about (\S+) MB", str(error.value))[1])
    set_free(monkeypatch, 1.05 * needed)
    used = sum(file.stat().st_size for video in cache.fill(wanted) for file in video.packs.files)
    assert used < needed < 1.25 * used
    set_free(monkeypatch, 0)
    assert len(cache.fill(wanted)) == 2


@pytest.mark.slow
def test_a_run_is_refused_at_once_for_what_mining_will_add(phantom, tmp_path, monkeypatch):
    monkeypatch.delenv("ENDOCORE_CACHE")
    set_free(monkeypatch, 1000)
    with pytest.raises(InputError, match="14 of them for mining"):
        deep2.train(write_config(tmp_path, phantom, mining={"rounds": 2, "add": 7}))
    assert not list(tmp_path.rglob("*.safetensors"))


def test_a_changed_video_or_size_never_meets_old_frames(tmp_path):
    def cached_picture(level, side, crop=None):
        with write_video(tmp_path / "clip.mp4", 5, (64, 64)) as writer:
            for _ in range(3):
                writer.write(np.full((64, 64, 3), level, np.uint8))
        video = open_video(tmp_path / "clip.mp4").with_crop(crop)
        return FrameCache(tmp_path, side).fill([(video, [1])])[0].picture(1)

    assert cached_picture(100, 32).mean() == pytest.approx(100, abs=3)
    assert cached_picture(200, 32).mean() == pytest.approx(200, abs=3)
    assert cached_picture(200, 64).shape == (64, 64, 3)
    assert cached_picture(200, 64, "0,0,64,32").shape == (32, 64, 3)


def test_frames_stay_with_their_run_when_the_cache_variable_is_empty(tmp_path, monkeypatch):
    monkeypatch.setenv("ENDOCORE_CACHE", "")
    assert FrameCache.of_run(tmp_path, 64).folder == tmp_path / "cache" / "frames"
