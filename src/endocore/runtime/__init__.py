"""Runs a stored network on arrays, through OpenVINO, CUDA or plain PyTorch."""

from endocore.runtime.loading import start
from endocore.runtime.network import StoredNetwork
from endocore.runtime.runner import Runner, torch_runner

__all__ = ["Runner", "StoredNetwork", "start", "torch_runner"]
