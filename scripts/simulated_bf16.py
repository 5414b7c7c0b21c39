"""Estimates what bf16 costs in accuracy, and measures it where the processor has bf16.

python scripts/simulated_bf16.py ap50 DATASET [MODEL]
python scripts/simulated_bf16.py grades PICTURES SCORER

Without bf16, every layer's weights, input and output are rounded to it, and sums stay in float32.
OpenVINO rounds less often, since it fuses layers and keeps a detector's first ones at fp32.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

import deep2
from deep2.detectors.network import NetworkDetector, load_network, stored_detector
from deep2.evaluation import ap50
from deep2.models.card import model_folder
from endocore.crop import find_crop
from endocore.preprocess import Letterbox
from endocore.runtime import Runner, StoredNetwork, torch_runner
from endocore.video import IMAGE_SUFFIXES, open_video
from ucmayo.models.classifier import is_close_call, load_classifier, stored_classifier
from ucmayo.models.scorer import read_scorer


def rounded(values: Tensor) -> Tensor:
    return values.bfloat16().float()


def simulated(stored: StoredNetwork) -> Runner:
    network = stored.in_torch()
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            layer.weight.data = rounded(layer.weight.data)
            layer.register_forward_pre_hook(lambda _, inputs: rounded(inputs[0]))
            layer.register_forward_hook(lambda _, __, output: rounded(output))
    return torch_runner(network.to(memory_format=torch.channels_last))


def squares_of(pictures: str, side: int) -> list[np.ndarray]:
    paths = sorted(p for p in Path(pictures).rglob("*") if p.suffix.lower() in IMAGE_SUFFIXES)
    return [
        Letterbox(find_crop(still), side).apply(next(still.frames()))
        for still in map(open_video, paths)
    ]


def ap50s(dataset: str, model: str = "starter") -> None:
    val = deep2.load_dataset(dataset).split("val")
    full = load_network(model)
    half, kind = deep2.load_detector(model, precision="auto"), "real"
    if half.runner.precision == "fp32":
        runner = simulated(stored_detector(model_folder(model), full.card))
        half, kind = NetworkDetector(full.card, runner), "simulated"
    for name, detector in (("fp32", full), (f"{kind} bf16", half)):
        print(f"{name}: AP50 {ap50(val, deep2.predict(val, model=detector)):.4f}")


def grades(pictures: str, scorer: str) -> None:
    folder, card = Path(scorer) / "mayo", read_scorer(Path(scorer)).classifiers["mayo"]
    full = load_classifier(folder, card, precision="fp32")
    runner = load_classifier(folder, card, precision="auto").runner
    if runner.precision == "fp32":
        print("This processor has no bf16, so it is simulated.")
        runner = simulated(stored_classifier(folder, card))
    half = replace(full, runner=runner)
    squares = squares_of(pictures, card.size)
    exact, rough = (np.concatenate([one.logits(s) for s in squares]) for one in (full, half))
    changed, again = exact.argmax(1) != rough.argmax(1), np.array(list(map(is_close_call, rough)))
    print(f"Of {len(squares)} grades, rounding changes {changed.sum()}.")
    print(
        f"{again.sum()} are close calls and graded again, which leaves {(changed & ~again).sum()}."
    )
    print(f"Largest error in a logit: {abs(exact - rough).max():.3f}")


if __name__ == "__main__":
    {"ap50": ap50s, "grades": grades}[sys.argv[1]](*sys.argv[2:])
