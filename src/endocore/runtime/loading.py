"""Chooses a runtime and a precision, and loads a model folder's network into it.

An architecture is traced to ONNX once, checked against torch, and cached. Its graph takes the
weights as inputs, filled from the safetensors at each start. So it cannot hold stale weights or
patient data, and no graph is ever read from a user's model folder.
"""

import logging
import shutil
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from endocore.code_key import code_key
from endocore.errors import InputError, did_you_mean
from endocore.io.cache import cache_folder
from endocore.io.files import atomic_path, key_of
from endocore.models.folder import read_arrays
from endocore.parallel.lanes import in_order, usable_cores
from endocore.runtime.network import ExportError, StoredNetwork
from endocore.runtime.runner import Run, Runner, torch_runner

logger = logging.getLogger(__name__)


PRECISIONS = {"openvino": ("bf16", "fp32"), "cuda": ("fp16", "bf16", "fp32"), "torch": ("fp32",)}
# One decoder cannot feed more, and each lane holds its own working memory.
MAX_LANES = 8


def graph_name(stored: StoredNetwork, weights: Mapping[str, np.ndarray]) -> str:
    inputs = [(name, array.shape[1:]) for name, array in stored.inputs.items()]
    shapes = sorted((name, array.shape) for name, array in weights.items())
    return f"graph-{key_of(stored.card.kind, stored.architecture, inputs, shapes)}.onnx"


def trace_graph(stored: StoredNetwork, weights: Mapping[str, np.ndarray]) -> bytes:
    from endocore.runtime.exporting import check_graph, trace

    network = stored.in_torch()
    # Otherwise the exporter merges weights that are equal in this model, and the cached graph
    # is wrong for every other.
    apart = {"keep_initializers_as_inputs": True, "do_constant_folding": False}
    graph = trace(stored, network, export_params=False, **apart)
    check_graph(stored, network, graph, weights)
    return graph


def cached_graph(stored: StoredNetwork, weights: Mapping[str, np.ndarray]) -> bytes:
    package = type(stored.card).__module__.partition(".")[0]
    path = cache_folder() / "graphs" / f"{code_key(package)}-{graph_name(stored, weights)}"
    if path.is_file():
        return path.read_bytes()
    graph = trace_graph(stored, weights)
    try:
        with atomic_path(path) as partial:
            partial.write_bytes(graph)
    except OSError as error:
        logger.warning(
            "%s: %s, so every start will be slow. Set ENDOCORE_CACHE to a folder that you can "
            "write to.",
            path.parent,
            error.strerror,
        )
    return graph


def _has_gpu() -> bool:
    """Whether there is a usable GPU.

    Asks torch only where NVIDIA's driver is installed, since importing it takes seconds.
    """
    if not shutil.which("nvidia-smi"):
        return False
    from endocore.runtime.cuda import usable_gpu

    return usable_gpu() is not None


def _check_names(runtime: str, precision: str) -> None:
    if runtime not in PRECISIONS:
        hint = did_you_mean(runtime, PRECISIONS) or f". Use auto, {', '.join(PRECISIONS)}."
        raise InputError(f"There is no runtime `{runtime}`{hint}")
    if precision not in ("auto", *PRECISIONS[runtime]):
        raise InputError(
            f"Runtime `{runtime}` has no precision `{precision}`. "
            f"Use auto, {', '.join(PRECISIONS[runtime])}."
        )


def openvino_runner(
    graph: bytes,
    weights: Mapping[str, np.ndarray],
    precision: str,
    serial: bool,
    exact_stem: bool = False,
) -> Runner:
    from endocore.runtime.openvino_cpu import compile_graph

    cores = usable_cores()
    lanes = 1 if serial else min(cores, MAX_LANES)
    run = compile_graph(graph, weights, precision, lanes, cores, exact_stem=exact_stem)
    return Runner(run, "openvino", precision, lanes)


def _openvino(stored: StoredNetwork, precision: str, serial: bool, packaged: bool) -> Runner:
    from endocore.runtime.openvino_cpu import has_bf16, quickest_precision

    if precision == "auto":
        precision = quickest_precision()
    elif precision == "bf16" and not has_bf16():
        raise InputError("Precision `bf16`: this processor lacks it. Use --precision fp32.")
    weights = read_arrays(stored.folder, stored.card)
    shipped = stored.folder / graph_name(stored, weights)
    graph = shipped.read_bytes() if packaged and shipped.exists() else cached_graph(stored, weights)
    return openvino_runner(graph, weights, precision, serial, stored.exact_stem)


def _cuda(stored: StoredNetwork, precision: str, serial: bool) -> Runner:
    from endocore.runtime.cuda import run_on_gpu

    run, precision = run_on_gpu(stored, "fp16" if precision == "auto" else precision)
    # The GPU takes one picture at a time, while the other lanes prepare theirs.
    lanes = 1 if serial else min(usable_cores() + 1, MAX_LANES)
    return Runner(run, "cuda", precision, lanes)


def _row_by_row(runner: Runner, folder: Path) -> Run:
    """A function that runs each row alone, so that no result depends on the rest of its batch."""

    def run_row(inputs: tuple[np.ndarray, ...]) -> list[np.ndarray]:
        outputs = runner.run(*inputs)
        # NaN passes no threshold, and would read as "nothing found".
        if not all(np.isfinite(output).all() for output in outputs):
            remedy = "Train it again" if runner.precision == "fp32" else "Use --precision fp32"
            raise InputError(f"{folder}: the network's output is not finite. {remedy}.")
        return outputs

    def run(*inputs: np.ndarray) -> list[np.ndarray]:
        if len(inputs[0]) == 1:
            return run_row(inputs)
        rows = zip(*(array[:, None] for array in inputs), strict=True)
        outputs = in_order(run_row, rows, runner.lanes)
        return [np.concatenate(parts) for parts in zip(*outputs, strict=True)]

    return run


def start(
    stored: StoredNetwork,
    runtime: str = "auto",
    precision: str = "auto",
    *,
    serial: bool = False,
    packaged: bool = False,
) -> Runner:
    """Start a network on a runtime.

    runtime: `cpu` chooses as `auto` does on a machine without a GPU.
    serial: frames come one at a time, so all cores work on each.
    packaged: the folder is part of this package, so a graph in it can be trusted.
    """
    chosen = runtime
    if runtime in ("auto", "cpu"):
        chosen = "cuda" if runtime == "auto" and not packaged and _has_gpu() else "openvino"
    _check_names(chosen, precision)
    if chosen == "cuda":
        runner = _cuda(stored, precision, serial)
    elif chosen == "torch":
        runner = torch_runner(stored.in_torch())
    else:
        try:
            runner = _openvino(stored, precision, serial, packaged)
        except ExportError as error:
            if runtime == "openvino":
                raise
            logger.warning("%s Using that.", error)
            return start(stored, "torch")
    # Every worker of a cluster must compute as the results' provenance says.
    anywhere = replace(stored, folder=stored.folder.resolve())
    reload = partial(
        start, anywhere, runner.runtime, runner.precision, serial=serial, packaged=packaged
    )
    return replace(runner, run=_row_by_row(runner, stored.folder), reload=reload)
