"""Everything that a run needs to continue, in one safetensors file."""

import json
import math
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from endocore.errors import InputError
from endocore.io.files import atomic_path
from endocore.models.folder import check_format_version, storable

FORMAT_VERSION = 1


@dataclass
class TrainState:
    network: nn.Module
    averaged: nn.Module  # the network itself where weights are not averaged
    optimizer: torch.optim.Optimizer
    step: int = 0
    best_score: float = -math.inf
    best_step: int = 0
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    log: list[dict[str, float]] = field(default_factory=list)

    def save(self, path: Path) -> None:
        groups = {
            "network": self.network.state_dict(),
            "averaged": {} if self.averaged is self.network else self.averaged.state_dict(),
            "best": self.best_weights,
        } | {str(index): moments for index, moments in self.optimizer.state_dict()["state"].items()}
        tensors = {
            f"{group}/{name}": storable(tensor)
            for group, members in groups.items()
            for name, tensor in members.items()
        }
        progress = {
            "format_version": FORMAT_VERSION,
            "step": self.step,
            "best_score": self.best_score,
            "best_step": self.best_step,
            "log": self.log,
        }
        with atomic_path(path) as partial:
            partial.write_bytes(save(tensors, {"progress": json.dumps(progress)}))

    def load(self, path: Path) -> None:
        groups: dict[str, dict[str, Tensor]] = {}
        try:
            with safe_open(path, "pt") as file:
                progress = json.loads(file.metadata()["progress"])
                check_format_version(progress["format_version"], FORMAT_VERSION, path)
                for key in file.keys():  # noqa: SIM118 (not a dict)
                    group, name = key.split("/", 1)
                    groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
            self.network.load_state_dict(groups.pop("network"))
            if self.averaged is not self.network:
                self.averaged.load_state_dict(groups.pop("averaged"))
            self.best_weights = groups.pop("best", {})
            moments = {int(index): tensors for index, tensors in groups.items()}
            self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})
        except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
            raise InputError(
                f"{path}: damaged, or not a checkpoint of this run. Move it away to start again."
            ) from error
        self.step, self.log = progress["step"], progress["log"]
        self.best_score, self.best_step = progress["best_score"], progress["best_step"]
