"""Runs ONNX graphs on the CPU through OpenVINO."""

import sys
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import takewhile
from queue import SimpleQueue

import numpy as np

from endocore.runtime.runner import Run

# Importing OpenVINO reports to its maker and writes an id into the home folder. Without this
# package, it uses a stub that does neither.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino  # noqa: E402

_HINTS = {"fp32": "f32", "bf16": "bf16"}
_STEM_STRIDE = 4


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
    exact_stem: bool = False,
) -> Run:
    """A function that runs the graph.

    `weights` fill the graph's inputs of the same names. The lanes share `threads`.
    `shape` fixes that of a graph's only input, which can make it several times as quick.
    `exact_stem` runs the first layers at fp32, where most of the starter's bf16 error arises.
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
    if exact_stem and precision != "fp32" and (end := _end_of_stem(model)):
        stem, rest = _split(model, end)
        run_stem = _compile(stem, "fp32", lanes, threads)
        run_rest = _compile(rest, precision, lanes, threads)
        return lambda *inputs: run_rest(*inputs, *run_stem(*inputs))
    return _compile(model, precision, lanes, threads)


def _end_of_stem(model: openvino.Model) -> openvino.Output | None:
    """The narrowest of the first maps at the stem's stride. A transformer may have none."""
    model.validate_nodes_and_infer_types()
    side = model.input(0).shape[1] / _STEM_STRIDE
    convolutions = (op for op in model.get_ordered_ops() if "Convolution" in op.get_type_name())
    read = (op.input_value(0) for op in convolutions if op.get_input_partial_shape(0).is_static)
    # Attention blocks convolve pooled channels, which are no maps.
    maps = (one for one in read if len(one.shape) == 4 and one.shape[2] > 1)
    early = takewhile(lambda one: one.shape[2] > side / 2, maps)
    ends = [one for one in early if one.shape[2] <= side]
    return min(ends, key=lambda one: one.shape[1], default=None)


def _split(model: openvino.Model, end: openvino.Output) -> tuple[openvino.Model, openvino.Model]:
    """The graph up to `end`, and the rest, which takes that map as a further input."""
    readers = end.get_target_inputs()
    # Channels go last, as the kernels on both sides have them.
    given = openvino.opset13.transpose(end, np.array([0, 2, 3, 1]))
    taken = openvino.opset13.parameter(given.output(0).shape, np.float32)
    restored = openvino.opset13.transpose(taken, np.array([0, 3, 1, 2]))
    for reader in readers:
        reader.replace_source_output(restored.output(0))
    inputs = model.get_parameters()
    stem = openvino.Model([given], inputs).clone()
    return stem, openvino.Model(model.get_results(), [*inputs, taken])


def _compile(model: openvino.Model, precision: str, lanes: int, threads: int) -> Run:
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
