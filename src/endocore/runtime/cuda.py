"""Runs a network on a GPU as a CUDA graph, which replaces hundreds of kernel launches by one."""

from threading import Lock

import numpy as np
import torch

from endocore.errors import InputError
from endocore.runtime.network import StoredNetwork
from endocore.runtime.runner import float_outputs, without_tf32

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
WARM_UP_RUNS = 3
# Shared by all networks, since nothing else may run on the GPU while one is captured.
_ONE_AT_A_TIME = Lock()


def _pinned_like(tensor: torch.Tensor) -> torch.Tensor:
    return torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True)


class CudaRun:
    """One picture at a time. The GPU is first touched by the first call, so that a cluster's head
    node needs none.
    """

    def __init__(self, stored: StoredNetwork, precision: str) -> None:
        self._network = stored.in_torch()
        self._examples = stored.random_inputs()
        self._dtype = DTYPES[precision]
        self._graph: torch.cuda.CUDAGraph | None = None

    def _forward(self) -> list[torch.Tensor]:
        half = self._dtype != torch.float32
        with torch.autocast("cuda", self._dtype if half else None, half, cache_enabled=False):
            return [output.contiguous() for output in float_outputs(self._network(*self._inputs))]

    def _capture(self) -> torch.cuda.CUDAGraph:
        if not torch.cuda.is_available():
            raise InputError("Runtime `cuda`: torch sees no GPU. Use `auto` or `openvino`.")
        self._network.to("cuda", memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._inputs = [torch.tensor(example, device="cuda") for example in self._examples]
        graph, side_stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        with without_tf32():
            side_stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side_stream):
                for _ in range(WARM_UP_RUNS):
                    self._forward()
            torch.cuda.current_stream().wait_stream(side_stream)
            with torch.cuda.graph(graph):
                self._outputs = self._forward()
        self._host_inputs = list(map(_pinned_like, self._inputs))
        self._host_outputs = list(map(_pinned_like, self._outputs))
        return graph

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        with _ONE_AT_A_TIME, torch.no_grad():
            if self._graph is None:
                self._graph = self._capture()
            for array, host, device in zip(inputs, self._host_inputs, self._inputs, strict=True):
                host.numpy()[...] = array
                device.copy_(host, non_blocking=True)
            self._graph.replay()
            for host, device in zip(self._host_outputs, self._outputs, strict=True):
                host.copy_(device, non_blocking=True)
            torch.cuda.current_stream().synchronize()
            return [host.numpy().copy() for host in self._host_outputs]
