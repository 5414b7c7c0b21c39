"""Where and how precisely torch computes, and the processes that `torchrun` starts."""

import atexit
import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import distributed

from endocore.errors import InputError


def choose_device(name: str = "auto") -> torch.device:
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    index = int(name.partition(":")[2] or os.environ.get("LOCAL_RANK", "0"))
    if index >= torch.cuda.device_count():
        raise InputError(f"Device `{name}`: torch sees no such GPU. Use `auto` or `cpu`.")
    return torch.device("cuda", index)


def trains_in_bf16(precision: str, device: torch.device) -> bool:
    """Emulated bfloat16 is slower than float32, so for `auto` only native support counts."""
    if precision != "auto":
        return precision == "bf16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def join_processes() -> tuple[int, int]:
    """Return this process's rank and the number of processes, joining them on first use."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        return 0, 1
    if not distributed.is_initialized():
        distributed.init_process_group()
        atexit.register(distributed.destroy_process_group)
    return distributed.get_rank(), distributed.get_world_size()


@contextmanager
def main_process_first() -> Iterator[None]:
    """Hold the other processes back until the first has done the work that they then reuse."""
    rank, processes = join_processes()
    if rank > 0:
        distributed.all_reduce(torch.zeros(1))
    yield
    if rank == 0 and processes > 1:
        distributed.all_reduce(torch.zeros(1))
