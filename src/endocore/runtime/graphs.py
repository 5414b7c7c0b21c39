"""Weightless ONNX graphs: traced once for each architecture, checked against torch, and cached.

A graph takes its weights as inputs, and is filled from the safetensors at each start. So it
cannot hold stale weights or patient data, and no graph is ever read from a user's model folder.
"""

import logging
from collections.abc import Mapping

import numpy as np

from endocore.code_key import code_key
from endocore.io.cache import cache_folder
from endocore.io.files import atomic_path, key_of
from endocore.runtime.network import StoredNetwork

logger = logging.getLogger(__name__)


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
