"""The lines of bench_all_jobs.py that are no command: seeded inputs, and calls from Python.

Each is given the scale and its line's paths, and writes into the current folder.
"""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from bench_eval import CORNERS, write_study
from PIL import Image

import deep2
import ucmayo

HERE = Path()
FRAMES_A_FALSE_ALARM = 50


def study(scale: int) -> None:
    write_study(HERE, scale / 50)


def _jittered(boxes: pd.DataFrame) -> pd.DataFrame:
    random = np.random.default_rng(1)
    kept = boxes[random.random(len(boxes)) < 0.9].copy()
    kept[CORNERS] += np.tile(random.uniform(0, 3, (len(kept), 2)), 2)
    return kept.round(dict.fromkeys(CORNERS, 2))


def second_reader(_: int, first: Path) -> None:
    """And a second detector."""
    for name in ("videos.csv", "polyps.csv"):
        shutil.copy(first / name, name)
    for name in ("boxes.csv", "predictions.csv"):
        _jittered(pd.read_csv(first / name)).to_csv(name, index=False)


def _write_predictions(burst: int) -> None:
    """Most true boxes, and bursts of false ones."""
    random, videos = np.random.default_rng(2), pd.read_csv("videos.csv")
    alarms = [
        (video_id, start + step, 60, 50, 90, 80)
        for video_id, frames in videos[["video_id", "frames"]].to_numpy()
        for start in range(0, frames, FRAMES_A_FALSE_ALARM)
        for step in range(burst)
    ]
    false = pd.DataFrame(alarms, columns=["video_id", "frame", *CORNERS])
    true = _jittered(pd.read_csv("boxes.csv"))[false.columns]
    found = pd.concat([true, false]).sort_values(["video_id", "frame"])
    found.assign(score=random.uniform(0.4, 1, len(found))).to_csv("predictions.csv", index=False)


def clips(scale: int) -> None:
    deep2.make_phantom(HERE, {"train": 4 * scale, "val": 2 * scale}, seconds=10, fps=3)
    _write_predictions(burst=4)


def procedure(scale: int) -> None:
    deep2.make_phantom(HERE, {"test": 1}, seconds=10 * scale, size=(320, 256))
    _write_predictions(burst=4)


def feed(scale: int) -> None:
    deep2.make_phantom(HERE, {"test": 1}, seconds=scale, fps=15)


def stills(scale: int) -> None:
    random, numbers = np.random.default_rng(0), np.arange(200 * scale)
    names = [f"still{number:05}" for number in numbers]
    paths = [f"pictures/{name}.jpg" for name in names]
    Path("pictures").mkdir()
    for path in paths:
        patches = random.integers((120, 40, 30), (255, 140, 120), (8, 10, 3), np.uint8)
        Image.fromarray(patches).resize((160, 128)).save(path)
    splits = np.array(["train", "train", "val", "test"])[numbers // 3 % 4]
    videos = {"video_id": names, "path": paths, "patient_id": numbers // 3, "split": splits}
    pd.DataFrame(videos).assign(frames=1).to_csv("videos.csv", index=False)
    boxes = pd.DataFrame({"video_id": names, "frame": 0, "polyp_id": "p1"})
    corner = random.integers(5, 70, (len(names), 2))
    boxes[CORNERS] = np.hstack([corner, corner + random.integers(15, 50, corner.shape)])
    boxes[numbers % 5 > 0].to_csv("boxes.csv", index=False)
    _write_predictions(burst=1)


def copy_dataset(_: int, source: Path) -> None:
    shutil.copy(source / "videos.csv", HERE)
    shutil.copy(source / "boxes.csv", HERE)
    Path("pictures").symlink_to(source / "pictures")


def answers(_: int, review: Path) -> None:
    from deep2.metrics.review.record import CLASSES, read_record

    record = read_record(review / "out")
    classes = np.random.default_rng(0).choice(CLASSES, len(record.alarms))
    table = {"review": record.key, "alarm": np.arange(len(classes)) + 1, "class": classes}
    pd.DataFrame(table).to_csv("answers.csv", index=False)


def configs(scale: int) -> None:
    """Tiny networks, so that the time is that of everything around them."""
    train = {"steps": 4 * scale, "batch_size": 8, "workers": 0}
    tiny = {"backbone": "test_resnet", "size": 64}
    grader = tiny | {"pretrained": False, "train": train}
    head = {"strides": [8, 16], "channels": 16, "head_depth": 1}
    data = {"train": [""], "val": [""], "negatives": 50 * scale}
    videos = {"scores": "", "min_informative_s": 1, "any_light": True}
    written: dict[str, dict[str, Any]] = {
        "detector": {"data": data, "model": tiny | head, "init": "random", "train": train},
        "grader": {"data": [{"path": ""}], "mayo": grader},
        "video-grader": {"videos": grader | videos},
    }
    for name, config in written.items():
        Path(f"{name}.yaml").write_text(yaml.safe_dump(config | {"out": "run"}))


def graded_stills(scale: int) -> None:
    from ucmayo.data.phantom import make_stills

    make_stills(HERE, range(8 * scale))


def frame_table(scale: int) -> None:
    random, count, length = np.random.default_rng(0), 20 * scale, 600
    names, scores = [f"video{number:04}" for number in range(count)], np.arange(count) % 4
    frames = {
        "video_id": np.repeat(names, length),
        "time_s": np.tile(np.arange(length), count),
        "informative": (random.random(count * length) < 0.7).astype(int),
        "mayo": random.normal(0.6 * scores.repeat(length), 0.5).round().clip(0, 3).astype(int),
    }
    pd.DataFrame(frames).to_csv("frames.csv", index=False)
    reads = {name: random.normal(scores, 0.3).round().clip(0, 3) for name in ("mayo", "mayo_2")}
    readers = pd.DataFrame(reads, dtype=int).assign(video_id=names, patient_id=names)
    readers.to_csv("readers.csv", index=False)


def visits(scale: int) -> None:
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "video_id": f"video{patient}-{week}",
            "patient_id": f"patient{patient}",
            "arm": ("placebo", "low", "high")[patient % 3],
            "site": f"site{patient // 30}",
            "visit": f"week-{week}",
            "mayo": random.integers(0 if week else 2, 4),
        }
        for patient in range(300 * scale)
        for week in (0, 8, 52)
    )
    table.to_csv("visits.csv", index=False)
    scores = table[["video_id", "mayo"]].assign(severity=random.uniform(0, 3, len(table)))
    scores.to_csv("scores.csv", index=False)


def saved_grades(_: int, scored: Path) -> None:
    from ucmayo.data.corrections import recording_key
    from ucmayo.data.origins import read_origins

    table = scored / "out" / "frames.csv"
    origins = read_origins(table)
    for video_id, rows in pd.read_csv(table).groupby("video_id"):
        key = recording_key(origin.fingerprint for origin in origins[video_id])
        saved = rows[["video_id", "part", "frame"]].assign(recording=key, informative=1, mayo=1)
        saved.to_csv(f"corrections-{video_id}.csv", index=False)


def load_dataset(_: int, dataset: Path) -> None:
    deep2.load_dataset(dataset)


def read_predictions(_: int, dataset: Path) -> None:
    deep2.read_predictions(dataset / "predictions.csv", deep2.load_dataset(dataset))


def _pictures(scale: int, dataset: Path) -> list[Path]:
    return sorted(dataset.glob("pictures/*"))[: 20 * scale]


def detect_pictures(scale: int, dataset: Path) -> None:
    detector = deep2.load_detector()
    for picture in _pictures(scale, dataset):
        deep2.draw(picture, detector(picture))


def grade_pictures(scale: int, model: Path, dataset: Path) -> None:
    scorer = ucmayo.load_scorer(model)
    for picture in _pictures(scale, dataset):
        scorer(picture)


def predict(_: int, dataset: Path) -> None:
    deep2.predict(dataset, split="val")


def detect(_: int, video: Path) -> None:
    deep2.detect(video, "out")


def own_network(_: int, configs: Path, dataset: Path) -> None:
    from torch import nn
    from torchvision.models.detection import FCOS
    from torchvision.models.detection.anchor_utils import AnchorGenerator

    backbone = nn.Conv2d(3, 32, kernel_size=8, stride=8)
    network = FCOS(backbone, 2, 64, 64, anchor_generator=AnchorGenerator(((8,),), ((1.0,),)))
    config = yaml.safe_load((configs / "detector.yaml").read_text())
    config["data"] |= {"train": [dataset], "val": [dataset]}
    config["model"] = {"size": 64}
    deep2.load_trained(deep2.train(deep2.TrainConfig(**config), network=network).model, network)
