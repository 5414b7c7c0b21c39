"""The training loop that both tools share. Importing this package imports no torch."""

from endocore.training.run_folder import load_run_config, open_run
from endocore.training.settings import TrainSettings

__all__ = ["TrainSettings", "load_run_config", "open_run"]
