"""Runs a stored network on arrays, whichever runtime does the work."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from endocore.model_folder import ModelCard

if TYPE_CHECKING:
    from pathlib import Path

    from torch import nn


@dataclass(frozen=True)
class Runner:
    """`run(*inputs)` returns the network's outputs, always as a list of float32 arrays."""

    run: Callable[..., list[np.ndarray]]
    runtime: str
    precision: str


def torch_runner(network: "nn.Module") -> Runner:
    """Run a network that is already in memory, as validation does."""
    import torch

    device = next(network.parameters()).device

    def run(*inputs: np.ndarray) -> list[np.ndarray]:
        with torch.inference_mode():
            outputs = network(*(torch.tensor(array, device=device) for array in inputs))
        outputs = [outputs] if isinstance(outputs, torch.Tensor) else outputs
        return [output.float().cpu().numpy() for output in outputs]

    return Runner(run, "torch", "fp32")


def load_runner(
    folder: "Path",
    card: ModelCard,
    build: Callable[[], "nn.Module"],
    inputs: Mapping[str, np.ndarray],
    *,
    runtime: str = "auto",
    precision: str = "auto",
) -> Runner:
    """`build` makes the untrained network and imports torch; `inputs` are named examples."""
    import torch

    from endocore.model_folder import load_weights
    from endocore.training.devices import choose_device

    network = build()
    load_weights(network, folder, card)
    return torch_runner(network.to(choose_device(), memory_format=torch.channels_last).eval())
