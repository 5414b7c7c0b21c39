"""A model folder's network, described without importing torch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from endocore.errors import InputError
from endocore.models.folder import ModelCard, fitting_weights

if TYPE_CHECKING:
    from torch import nn


class ExportError(InputError):
    """The network runs in torch, but has no faithful ONNX form."""

    def __init__(self, folder: Path, cause: object) -> None:
        first_line = str(cause).strip().partition("\n")[0]
        super().__init__(
            f"{folder}: the network cannot be exported to ONNX ({first_line:.200}). "
            "It still runs with --runtime torch."
        )


@dataclass(frozen=True)
class StoredNetwork:
    """build: makes the untrained network, and imports torch.
    inputs: a named example of each input.
    architecture: JSON-like; all that `build` depends on.
    exact_stem: OpenVINO runs the first layers at fp32, whatever the precision.
    """

    folder: Path
    card: ModelCard
    build: Callable[[], "nn.Module"]
    inputs: Mapping[str, np.ndarray]
    architecture: object
    exact_stem: bool = False

    def in_torch(self) -> "nn.Module":
        import torch

        # Building draws random weights, which must not shift a training run's own draws.
        with torch.random.fork_rng(devices=[]):
            weights = fitting_weights(self.build, self.folder, self.card)
            network = self.build()
        network.load_state_dict(weights)
        return network.eval()

    def random_inputs(self, batch: int = 1, seed: int = 0) -> list[np.ndarray]:
        """Pictures of noise and states that are not empty, so that a check reaches every path."""
        rng = np.random.default_rng(seed)
        return [
            rng.uniform(0, 255 if like.dtype == np.uint8 else 1, (batch, *like.shape[1:])).astype(
                like.dtype
            )
            for like in self.inputs.values()
        ]
