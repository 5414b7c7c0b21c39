"""Runs a stored network on arrays, through OpenVINO, CUDA or plain PyTorch."""

from endocore.runtime.loading import load_runner, start
from endocore.runtime.network import StoredNetwork
from endocore.runtime.runner import Runner, torch_runner

__all__ = ["Runner", "StoredNetwork", "load_runner", "start", "torch_runner"]
