"""From whatever a user calls a model to a `Detector`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, overload

import numpy as np

from deep2.detectors.base import Detector
from deep2.detectors.function import FunctionDetector
from deep2.detectors.network import NetworkDetector, load_network
from deep2.models.card import STARTERS
from endocore.errors import InputError
from endocore.models.folder import CARD_FILE
from endocore.user_code import REFERENCE, Reference

Model = str | Path | Detector | Callable[[np.ndarray], Any]

_PICKLED = (".pt", ".pth", ".ckpt")


def names_model(entry: object) -> bool:
    """Whether `entry` is a model, rather than stored predictions."""
    if not isinstance(entry, str | Path):
        return callable(entry)
    path = Path(entry).expanduser()
    is_file = path.suffix.lower() in (".onnx", *_PICKLED) or REFERENCE.fullmatch(str(entry))
    return bool(str(entry) in STARTERS or is_file or (path / CARD_FILE).is_file())


@overload
def load_detector(
    model: Literal["starter", "starter-large"] | None = None,
    *,
    runtime: str = "auto",
    precision: str = "fp32",
    serial: bool = False,
) -> NetworkDetector: ...


@overload
def load_detector(
    model: Model | None, *, runtime: str = "auto", precision: str = "fp32", serial: bool = False
) -> Detector: ...


def load_detector(
    model: Model | None = None,
    *,
    runtime: str = "auto",
    precision: str = "fp32",
    serial: bool = False,
) -> Detector:
    """A detector: call it on pictures, `stream` it over a video, or give it to any command.

    model: `starter` (the default), `starter-large`, a model folder, an ONNX file from Ultralytics
        or YOLOv5, `FILE.py:NAME`, or any callable from an RGB picture to `(boxes, scores)`.
        An ONNX file may have a fixed or dynamic size, and a raw or end-to-end head. A raw head gets
        its maker's defaults: suppression within each class at IoU 0.7 (YOLOv5: 0.45), and at most
        300 boxes.
    precision: of a model folder. `auto` is the quickest here, but depends on the processor.
    serial: tunes it for the shortest wait on one frame, rather than the most frames a second.
    """
    if isinstance(model, Detector):
        return model
    if callable(model):
        return FunctionDetector(model)
    if not isinstance(model, str | Path | None):
        raise InputError(f"A {type(model).__name__} is no model. Give a path or a function.")
    path = Path(model or "").expanduser()
    if model is None or path.is_dir():
        return load_network(model, runtime, precision, serial)
    if reference := Reference.parse(model, "detect"):
        function = reference.load()
        if isinstance(function, Detector):  # It keeps its operating point and training videos.
            return function
        return FunctionDetector(function, str(reference), reference.file)
    if path.suffix.lower() in _PICKLED:
        raise InputError(
            f"{path}: such files can run code, and are not opened. Export it as ONNX (`yolo export "
            "format=onnx`), or load it in a function of your own, with --model FILE.py:NAME."
        )
    if path.suffix.lower() != ".onnx":
        return load_network(str(model), runtime, precision, serial)
    if runtime not in ("auto", "openvino") or precision not in ("auto", "fp32"):
        raise InputError(f"{path}: ONNX files run on openvino at fp32. Leave those options out.")
    from deep2.detectors.yolo import YoloDetector

    return YoloDetector(path, serial=serial)
