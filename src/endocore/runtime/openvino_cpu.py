"""Runs ONNX graphs on the CPU through OpenVINO."""

import sys
from collections.abc import Mapping, Sequence
from functools import cache
from queue import SimpleQueue

import numpy as np

from endocore.runtime.runner import Run

# Importing OpenVINO reports to its maker and writes an id into the home folder. Without this
# package, it uses a stub that does neither.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino  # noqa: E402

_HINTS = {"fp32": "f32", "bf16": "bf16"}


@cache
def _core() -> openvino.Core:
    return openvino.Core()


def has_bf16() -> bool:
    return "BF16" in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def quickest_precision() -> str:
    return "bf16" if has_bf16() else "fp32"


def compile_graph(
    graph: bytes,
    weights: Mapping[str, np.ndarray],
    precision: str = "fp32",
    lanes: int = 1,
    threads: int = 1,
    shape: Sequence[int] = (),
) -> Run:
    """A function that runs the graph.

    `weights` fill the graph's inputs of the same names. The lanes share `threads`.
    `shape` fixes that of a graph's only input, which can make it several times as quick.
    """
    model = _core().read_model(graph)
    for parameter in model.get_parameters():
        place = parameter.output(0)
        for name in place.get_names() & weights.keys():
            values = weights[name].astype(place.get_element_type().to_dtype(), copy=False)
            place.replace(openvino.op.Constant(values).output(0))
            model.remove_parameter(parameter)
    if shape:
        model.reshape(list(shape))
    settings = {
        "INFERENCE_PRECISION_HINT": _HINTS[precision],
        "NUM_STREAMS": lanes,
        "INFERENCE_NUM_THREADS": threads,
        # Pinned threads would fight the decoder, and each other in two processes.
        "ENABLE_CPU_PINNING": False,
    }
    compiled = _core().compile_model(model, "CPU", settings)
    idle: SimpleQueue[openvino.InferRequest] = SimpleQueue()
    for _ in range(lanes):
        idle.put(compiled.create_infer_request())

    def run(*inputs: np.ndarray) -> list[np.ndarray]:
        request = idle.get()
        try:
            return list(request.infer(inputs).to_tuple())
        finally:
            idle.put(request)

    return run
