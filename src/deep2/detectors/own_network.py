"""A user's own torch module as a detector.

It keeps to the conventions of torchvision's detectors: it takes a batch of RGB floats from 0 to 1,
classes count from 1, and in eval mode it returns `boxes`, `scores` and `labels` for each picture.
"""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from deep2.detections import Detections
from deep2.detectors.base import Detector, ScoreFrame
from deep2.detectors.network import NetworkDetector
from deep2.models.boxes import MAX_BOXES, MIN_SCORE
from deep2.models.card import DetectorCard, model_folder
from deep2.models.spec import OWN_NETWORK
from endocore.errors import InputError
from endocore.models.folder import read_card, read_weights
from endocore.preprocess import Letterbox
from endocore.runtime import Runner
from endocore.runtime.runner import without_tf32
from endocore.training.devices import choose_device
from endocore.video import Crop, Frame


def as_images(squares: Tensor) -> Tensor:
    return squares.permute(0, 3, 1, 2).contiguous() / 255


def _checked(returned: Any, classes: tuple[str, ...]) -> Detections:
    try:
        (found,) = returned
        boxes, scores = (found[name].double().numpy() for name in ("boxes", "scores"))
        labels = found["labels"].numpy() - 1 if "labels" in found else np.zeros(len(scores), int)
        fits = boxes.shape == (len(scores), 4) and scores.shape == labels.shape == (len(boxes),)
        fits = fits and np.isfinite(boxes).all() and ((scores >= 0) & (scores <= 1)).all()
    except (AttributeError, IndexError, KeyError, TypeError, ValueError):
        fits = False
    if not fits or not np.isin(labels, range(len(classes))).all():
        raise InputError(
            "In eval mode, the network must return a list with a dict of tensors for each picture: "
            "finite `boxes` (x1, y1, x2, y2 in pixels), `scores` from 0 to 1 and, if any, `labels` "
            f"from 1 to {len(classes)}, for `model.classes`."
        )
    return Detections(boxes, scores, labels.astype(int), classes)


def _on_cpu(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _on_cpu(part) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_on_cpu, value))
    return value.cpu() if isinstance(value, Tensor) else value


def score_square(
    network: nn.Module, classes: tuple[str, ...], letterbox: Letterbox, square: np.ndarray
) -> Detections:
    images = as_images(torch.tensor(square[None], device=next(network.parameters()).device))
    # Not inference mode: what a module caches there cannot be used in a later training step.
    with torch.no_grad(), without_tf32():
        found = _checked(_on_cpu(network(images)), classes)
    found = found[np.argsort(-found.scores, kind="stable")[:MAX_BOXES]]
    boxes = letterbox.to_source(found.boxes).astype(float).round(2)
    kept = ((boxes[:, 2:] - boxes[:, :2]).min(axis=1) >= 1) & (found.scores > MIN_SCORE)
    return Detections(boxes, found.scores.round(5), found.labels, classes)[kept]


class OwnDetector(NetworkDetector):
    # The parent's own ways bypass `scorer`, and suit only our networks.
    follow, steps = Detector.follow, Detector.steps

    def __init__(self, card: DetectorCard, network: nn.Module) -> None:
        super().__init__(card, Runner(network, "torch", "fp32"))
        # The weights' hash says nothing of the module's code, so no result may be reused.
        self.network, self.key = network, None

    def scorer(self, source: object) -> ScoreFrame:
        def score(frame: Frame, crop: Crop) -> Detections:
            letterbox = Letterbox(crop, self.card.model.size)
            return score_square(self.network, self.classes, letterbox, letterbox.apply(frame))

        return score


def with_weights(network: nn.Module, model: Path) -> nn.Module:
    card, network = read_card(model, DetectorCard), copy.deepcopy(network)
    if card.model.architecture != OWN_NETWORK:
        raise InputError(
            f"{model}: is not a network of your own, so its weights do not fit yours. Open it with "
            "`deep2.load_detector`; to train yours as it is, set init=random."
        )
    try:
        network.load_state_dict(read_weights(model, card))
    except RuntimeError as error:
        cause = " ".join(str(error).split())
        raise InputError(
            f"{model}: the weights do not fit this module ({cause:.200}). Build it as you did for "
            "training."
        ) from None
    return network


def load_trained(model: str | Path, network: nn.Module, *, device: str = "auto") -> OwnDetector:
    """The detector that `train(..., network=...)` stored in `model`, in a copy of `network`."""
    folder = model_folder(model)
    loaded = with_weights(network, folder).to(choose_device(device)).eval()
    return OwnDetector(read_card(folder, DetectorCard), loaded)
