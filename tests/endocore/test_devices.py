"""The choice of devices and backends, on GPUs that are only pretended."""

from datetime import timedelta

import pytest
import torch

from endocore.errors import InputError
from endocore.runtime import cuda
from endocore.training import devices


@pytest.fixture
def gpus(monkeypatch):
    """Three GPUs, of which torch cannot run the first. Returns those made current."""
    made_current = []
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "set_device", lambda gpu: made_current.append(gpu.index))
    for module in (cuda, devices):
        monkeypatch.setattr(module, "can_run", bool)
    return made_current


@pytest.mark.parametrize(("name", "current"), [("auto", [1]), ("cuda:2", [2]), ("cpu", [])])
def test_the_named_device_is_the_one_used(gpus, name, current):
    assert devices.runtime_for(name) == ("cuda" if current else "cpu")
    assert gpus == current


@pytest.mark.parametrize("name", ["cuda:0", "cuda:3", "mps"])
def test_a_gpu_that_cannot_run_is_refused(gpus, name):
    with pytest.raises(InputError, match="no such GPU"):
        devices.choose_device(name)


def test_auto_falls_back_to_the_cpu_and_finds_apples_gpu(gpus, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert devices.choose_device().type == "cpu"
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert devices.choose_device().type == "mps"
    assert not devices.trains_in_bf16("auto", torch.device("mps"))


def test_each_process_takes_its_own_gpu_and_can_wait_on_the_cpu(gpus, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "3")
    monkeypatch.setenv("LOCAL_RANK", "2")
    assert devices.choose_device().index == 2 and gpus == [2]
    with pytest.raises(InputError, match="of its own"):
        devices.choose_device("cuda:1")

    def joining(backend, timeout):
        raise ConnectionError(backend, timeout > timedelta(days=1))

    monkeypatch.setattr(torch.distributed, "is_nccl_available", lambda: True)
    monkeypatch.setattr(torch.distributed, "init_process_group", joining)
    with pytest.raises(ConnectionError) as joined:
        devices.join_processes()
    assert joined.value.args == ("cpu:gloo,cuda:nccl", True)
