"""The baselines and other jobs that `bench_speed.py` starts, each in a process of its own.

    python scripts/speed_jobs.py JOB ARGUMENT...

A job imports only what it uses, since start-up is timed too. It prints one line of JSON.
Untrained networks stand in where only speed is measured. They find next to nothing, which spares
the baselines the cost of sorting boxes.
"""

import json
import shutil
import sys
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

INCEPTION = "inception_v3.tv_in1k"
INCEPTION_SIDE = 256
RETINANET_SIDE = 640
YOLO_SIDE = 320


def _opencv_frames(video: str) -> Iterator[Any]:
    import cv2

    capture = cv2.VideoCapture(video)
    while (frame := capture.read()[1]) is not None:
        yield frame


def _tensor(frame: Any, side: int) -> Any:
    import cv2
    import torch

    square = cv2.cvtColor(cv2.resize(frame, (side, side)), cv2.COLOR_BGR2RGB)
    return torch.from_numpy(square).permute(2, 0, 1)[None] / 255


def _eager(network: Any, frames: Iterator[Any], side: int) -> dict[str, float]:
    import torch

    with torch.inference_mode():
        network.eval()(torch.zeros(1, 3, side, side))
        started = time.perf_counter()
        count = len([network(_tensor(frame, side)) for frame in frames])
    return {"frames": count, "seconds": time.perf_counter() - started}


def _ultralytics() -> Any:
    sys.modules["openvino_telemetry"] = None  # as in our own runtime
    from ultralytics import YOLO

    return YOLO


def make_yolo(folder: str) -> None:
    exported = _ultralytics()("yolo11n.yaml").export(format="openvino", imgsz=YOLO_SIDE)
    shutil.move(exported, folder)


def yolo(model: str, video: str, overlays: str = "") -> dict[str, float]:
    saving = {"save": True, "project": overlays} if overlays else {}
    results = _ultralytics()(model, task="detect").predict(
        video, imgsz=YOLO_SIDE, stream=True, verbose=False, **saving
    )
    return {"frames": sum(1 for _ in results)}


def decode(video: str) -> dict[str, float]:
    import av

    with av.open(video) as container:
        container.streams.video[0].thread_type = "AUTO"
        return {"frames": sum(1 for _ in container.decode(video=0))}


def eager_retinanet(video: str, frames: str) -> dict[str, float]:
    from torchvision.models.detection import retinanet_resnet50_fpn

    sides = {"min_size": RETINANET_SIDE, "max_size": RETINANET_SIDE}
    network = retinanet_resnet50_fpn(weights_backbone=None, num_classes=1, score_thresh=2, **sides)
    return _eager(network, islice(_opencv_frames(video), int(frames)), RETINANET_SIDE)


def our_retinanet(video: str, frames: str, model: str) -> dict[str, float]:
    import deep2
    from endocore.video import open_video

    detector, source = deep2.load_detector(model, precision="auto"), open_video(video)
    list(detector.stream(source, range(detector.runner.lanes)))
    started = time.perf_counter()
    count = sum(1 for _ in detector.stream(source, range(int(frames))))
    return {"frames": count, "seconds": time.perf_counter() - started}


def eager_inceptions(video: str, fps: str) -> dict[str, float]:
    import timm
    import torch

    networks = [timm.create_model(INCEPTION, num_classes=count).eval() for count in (2, 4)]
    with torch.inference_mode():
        graded = [
            [network(picture) for network in networks]
            for frame in islice(_opencv_frames(video), 0, None, int(fps))
            for picture in [_tensor(frame, INCEPTION_SIDE)]
        ]
    return {"frames": len(graded)}


def ap50s(dataset: str, model: str) -> dict[str, Any]:
    import deep2
    from deep2.evaluation import ap50

    val = deep2.load_dataset(dataset).split("val")
    fast, full = (deep2.load_detector(model, precision=name) for name in ("auto", "fp32"))
    return {
        "fast": ap50(val, deep2.predict(val, model=fast)),
        "full": ap50(val, deep2.predict(val, model=full)),
        "precision": fast.runner.precision,
    }


def squares_of(pictures: str, side: int) -> list[Any]:
    from endocore.crop import find_crop
    from endocore.preprocess import Letterbox
    from endocore.video import IMAGE_SUFFIXES, open_video

    paths = sorted(p for p in Path(pictures).rglob("*") if p.suffix.lower() in IMAGE_SUFFIXES)
    return [
        Letterbox(find_crop(still), side).apply(next(still.frames()))
        for still in map(open_video, paths)
    ]


def changed_grades(pictures: str, model: str) -> dict[str, Any]:
    import numpy as np

    from ucmayo.models.classifier import load_classifier
    from ucmayo.models.scorer import read_scorer

    card = read_scorer(Path(model)).classifiers["mayo"]
    squares = squares_of(pictures, card.size)
    fast, full = (load_classifier(Path(model) / "mayo", card, "auto", p) for p in ("auto", "fp32"))
    grades = [[network.probabilities(s).argmax() for s in squares] for network in (fast, full)]
    changed = int(np.not_equal(*grades).sum())
    return {"changed": changed, "pictures": len(squares), "precision": fast.runner.precision}


def make_phantom_clip(path: str, seconds: str, fps: str) -> None:
    from deep2.phantom import PhantomSettings, Procedure
    from endocore.video import write_video

    settings = PhantomSettings(seconds=float(seconds), fps=float(fps), size=(320, 256))
    with write_video(Path(path), settings.fps, settings.size) as writer:
        for picture, _ in Procedure(settings, "test", 3).frames():
            writer.write(picture)


def _settled_weights(network: Any, side: int) -> dict[str, Any]:
    """Random weights with measured normalisation, so that values stay in their usual range."""
    import torch

    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        network.train()(torch.randint(256, (2, side, side, 3), dtype=torch.uint8))
    return network.state_dict()


def make_retinanet(folder: str) -> None:
    from deep2.models.architectures import build_network
    from deep2.models.card import DetectorCard
    from deep2.models.spec import ModelSpec
    from endocore.models.folder import save_model

    card = DetectorCard(model=ModelSpec(size=RETINANET_SIDE), synthetic=True)
    save_model(Path(folder), card, _settled_weights(build_network(card.model), 128))


def make_scorer(folder: str) -> None:
    from endocore.models.folder import save_model
    from ucmayo.models.cards import ClassifierCard
    from ucmayo.models.network import Classifier
    from ucmayo.models.scorer import CLASSES, assemble

    for name, classes in CLASSES.items():
        network = Classifier(INCEPTION, len(classes), INCEPTION_SIDE)
        weights = _settled_weights(network, INCEPTION_SIDE)
        weights["head.bias"][1] = 1000  # every frame is informative, so both networks always run
        card = ClassifierCard(
            classes=classes, backbone=INCEPTION, size=INCEPTION_SIDE, synthetic=True
        )
        save_model(Path(folder) / name, card, weights)
    assemble(Path(folder))


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
