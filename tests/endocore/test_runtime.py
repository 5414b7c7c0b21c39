import json
import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from support.untrained import untrained_detector

from deep2.detectors.network import stored_detector
from deep2.models.card import STARTERS, DetectorCard
from endocore.errors import InputError
from endocore.models.folder import read_card, read_weights, save_model
from endocore.runtime import cuda, exporting, loading, openvino_cpu, start
from endocore.runtime.runner import torch_runner, without_tf32

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def stored_in(folder):
    return stored_detector(folder, read_card(folder, DetectorCard))


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return stored_in(untrained_detector(tmp_path_factory.mktemp("lstm"), memory_strides=[16]))


@pytest.fixture
def traces(monkeypatch):
    """Counts the graphs that are traced from now on."""
    calls, trace = [], loading.trace_graph
    monkeypatch.setattr(loading, "trace_graph", lambda *given: calls.append(1) or trace(*given))
    return calls


def assert_like_torch(runner, stored, tolerance):
    inputs = stored.random_inputs(3)
    with torch.no_grad():
        expected = stored.in_torch()(*map(torch.tensor, inputs))
    for found, wanted in zip(runner.run(*inputs), expected, strict=True):
        assert found.dtype == np.float32
        np.testing.assert_allclose(
            found, wanted, rtol=0, atol=tolerance * wanted.abs().max().item()
        )


@pytest.mark.parametrize(
    ("runtime", "precision", "tolerance"),
    [
        ("torch", "auto", 1e-5),
        ("openvino", "fp32", 1e-5),
        ("openvino", "auto", 0.05),
        pytest.param("cuda", "fp32", 1e-5, marks=needs_gpu),
        pytest.param("cuda", "fp16", 0.01, marks=needs_gpu),
        pytest.param("cuda", "bf16", 0.05, marks=needs_gpu),
    ],
)
@pytest.mark.slow
def test_each_runtime_agrees_with_torch(stored, runtime, precision, tolerance):
    runner = start(stored, runtime, precision)
    assert runner.runtime == runtime and runner.precision != "auto"
    assert_like_torch(runner, stored, tolerance)


def test_a_row_does_not_depend_on_its_batch_or_on_a_pickle(stored):
    runner, inputs = start(stored), stored.random_inputs(5)
    copy = pickle.loads(pickle.dumps(runner))
    assert (copy.runtime, copy.precision) == (runner.runtime, runner.precision)
    alone = copy.run(*(array[3:4] for array in inputs))
    for whole, row in zip(runner.run(*inputs), alone, strict=True):
        np.testing.assert_array_equal(whole[3:4], row)


@pytest.mark.slow
def test_new_weights_reuse_the_graph_but_not_the_old_result(stored, tmp_path, traces):
    start(stored, "openvino")
    traces.clear()
    other = stored_in(untrained_detector(tmp_path, seed=1, memory_strides=[16]))
    assert_like_torch(start(other, "openvino", "fp32"), other, 1e-5)
    assert not traces


@pytest.mark.slow
def test_a_graph_traced_from_equal_weights_serves_unequal_ones(stored, tmp_path, monkeypatch):
    monkeypatch.setenv("ENDOCORE_CACHE", str(tmp_path / "cache"))
    weights = read_weights(stored.folder, stored.card)
    save_model(tmp_path / "even", stored.card, {n: w * 0 + 0.01 for n, w in weights.items()})
    start(stored_in(tmp_path / "even"), "openvino")
    assert_like_torch(start(stored, "openvino", "fp32"), stored, 1e-5)
    assert len(list(tmp_path.rglob("*.onnx"))) == 1


def test_changed_code_or_architecture_changes_the_key(stored, monkeypatch, tmp_path):
    weights = {"a": np.zeros(2)}
    names = {
        loading.graph_name(stored, weights),
        loading.graph_name(stored, {"a": np.zeros(3)}),
        loading.graph_name(replace(stored, architecture="other"), weights),
    }
    assert len(names) == 3
    (tmp_path / "edited").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    keys = set()
    for code in ("x = 1", "x = 2"):
        (tmp_path / "edited" / "__init__.py").write_text(code)
        keys.add(loading.code_key.__wrapped__("edited"))
    assert len(keys) == 2


def test_a_graph_in_someones_model_folder_is_never_read(stored, tmp_path):
    folder = shutil.copytree(stored.folder, tmp_path / "theirs")
    arrays = {name: t.numpy() for name, t in read_weights(folder, stored.card).items()}
    for name in (loading.graph_name(stored, arrays), "model.onnx"):
        (folder / name).write_bytes(b"not a graph")
    assert_like_torch(start(stored_in(folder), "openvino", "fp32"), stored, 1e-5)


def test_a_card_that_does_not_fit_its_weights_is_refused(stored, tmp_path):
    start(stored, "openvino")
    folder = shutil.copytree(stored.folder, tmp_path / "edited")
    card = json.loads((folder / "model.json").read_text())
    card["model"]["head_depth"] = 0
    (folder / "model.json").write_text(json.dumps(card))
    with pytest.raises(InputError, match="do not fit"):
        start(stored_in(folder))


@pytest.mark.parametrize("runtime", ["openvino", "torch"])
@pytest.mark.slow
def test_an_output_of_nan_is_not_taken_for_nothing_found(stored, tmp_path, runtime):
    start(stored, runtime)
    weights = read_weights(stored.folder, stored.card)
    weights["class_head.predict.bias"] *= torch.nan
    save_model(tmp_path, stored.card, weights)
    with pytest.raises(InputError, match="not finite"):
        start(stored_in(tmp_path), runtime).run(*stored.random_inputs())


@pytest.mark.slow
def test_a_graph_that_differs_from_torch_is_neither_kept_nor_used(
    stored, tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv("ENDOCORE_CACHE", str(tmp_path))
    monkeypatch.setenv("PATH", "")  # hides a GPU
    real = exporting.compile_graph
    monkeypatch.setattr(
        exporting, "compile_graph", lambda *a: lambda *x: [y * 1.01 for y in real(*a)(*x)]
    )
    assert start(stored).runtime == "torch"
    assert "differ from torch" in caplog.text
    assert not list(tmp_path.rglob("*.onnx"))


@pytest.mark.slow
def test_a_cache_that_cannot_be_written_only_costs_time(stored, tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("ENDOCORE_CACHE", str(tmp_path / "file"))
    assert_like_torch(start(stored, "openvino", "fp32"), stored, 1e-5)
    assert "ENDOCORE_CACHE" in caplog.text


@pytest.mark.parametrize("strides", [[4, 8, 16], [16, 32]])
@pytest.mark.slow
def test_a_network_split_after_its_stem_computes_the_same(strides, tmp_path, monkeypatch):
    stored = stored_in(untrained_detector(tmp_path, strides=strides, memory_strides=strides[:1]))
    monkeypatch.setattr(openvino_cpu, "has_bf16", lambda: True)
    precisions, real = [], openvino_cpu._compile

    def unrounded(model, precision, *rest):
        precisions.append(precision)
        return real(model, "fp32", *rest)

    start(stored, "openvino", "fp32")  # traces the graph, whose check compiles it too
    monkeypatch.setattr(openvino_cpu, "_compile", unrounded)
    assert_like_torch(start(stored, "openvino", "bf16"), stored, 1e-5)
    assert precisions == ["fp32", "bf16"]


@pytest.mark.skipif(not openvino_cpu.has_bf16(), reason="this processor lacks bf16")
@pytest.mark.slow
def test_an_exact_stem_halves_the_starters_rounding_error():
    starter = stored_in(STARTERS["starter"])
    ramp = np.linspace(0, 1, starter.card.model.size)
    walls = (
        np.random.default_rng(0).uniform(60, 255, (4, 1, 1, 3)) * np.outer(ramp, ramp)[..., None]
    )

    def logits(network, precision):
        return start(network, "openvino", precision, packaged=True).run(walls.astype(np.uint8))[0]

    exact = logits(starter, "fp32")
    kept, rounded = (logits(replace(starter, exact_stem=one), "bf16") for one in (True, False))
    assert (kept - exact).std() < (rounded - exact).std() / 2


def test_a_processor_without_bf16_runs_at_full_precision(stored, monkeypatch):
    monkeypatch.setattr(openvino_cpu, "has_bf16", lambda: False)
    assert start(stored, "openvino").precision == "fp32"
    with pytest.raises(InputError, match="lacks it"):
        start(stored, "openvino", "bf16")


@pytest.mark.parametrize(
    ("runtime", "precision", "message"),
    [("openvin", "auto", "did you mean `openvino`"), ("torch", "int4", "Use auto, fp32")],
)
def test_unknown_names_are_refused(stored, runtime, precision, message):
    with pytest.raises(InputError, match=message):
        start(stored, runtime, precision)


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_cuda_loads_on_a_head_node_but_says_that_it_cannot_run_there(stored):
    runner = pickle.loads(pickle.dumps(start(stored, "cuda")))
    assert runner.precision == "fp16"
    with pytest.raises(InputError, match="no GPU"):
        runner.run(*stored.random_inputs())


@pytest.mark.parametrize("error", [0.0, 0.1, np.nan, RuntimeError("capture failed")])
def test_a_cuda_graph_is_used_only_if_it_agrees_with_torch(stored, monkeypatch, caplog, error):
    def graph(network, _examples, _precision):
        if isinstance(error, Exception):
            raise error
        return lambda *x: [y * np.float32(1 + error) for y in torch_runner(network).run(*x)]

    monkeypatch.setattr(cuda, "usable_gpu", lambda: torch.device("cpu"))
    monkeypatch.setattr(cuda, "CudaGraph", graph)
    runner = start(stored, "cuda")
    assert runner.precision == ("fp16" if error == 0 else "fp32")
    assert ("Using plain torch" in caplog.text) == (error != 0)
    assert_like_torch(runner, stored, 1e-5)


def test_runtime_cpu_leaves_a_gpu_alone(stored, monkeypatch):
    monkeypatch.setattr("endocore.runtime.loading._has_gpu", lambda: True)
    assert start(stored, "cpu").runtime == "openvino"


def test_tf32_is_off_inside_and_restored_after():
    before = torch.backends.cudnn.conv.fp32_precision
    with without_tf32():
        assert torch.backends.cudnn.conv.fp32_precision == "ieee"
        assert torch.backends.cuda.matmul.fp32_precision == "ieee"
    assert torch.backends.cudnn.conv.fp32_precision == before
