"""The training loop that both tools share. Only `loop` and `checkpoint` import torch."""

from endocore.training.run_folder import open_run
from endocore.training.settings import TrainSettings

__all__ = ["TrainSettings", "open_run"]
