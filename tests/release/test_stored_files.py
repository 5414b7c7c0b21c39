"""What the release wrote opens today, and gives the same results."""

import json
import shutil

import numpy as np
from release.program import DETECTORS, results
from safetensors.numpy import load_file

import deep2


def test_models_predictions_and_scores_give_the_same_results(stored):
    then, now = json.loads((stored / "results.json").read_text()), results(stored)
    for name in DETECTORS:
        assert len(then[name]) > 10
        np.testing.assert_allclose(now.pop(name), then.pop(name), atol=0.011)
    assert now == then


def test_a_stopped_run_ends_with_the_weights_that_the_release_reached(stored, tmp_path, unreported):
    resumed = shutil.copytree(stored / "halfway", tmp_path / "halfway")
    deep2.train(resumed / "config.yaml", resume=True)
    now, then = (load_file(run / "checkpoint.safetensors") for run in (resumed, stored / "run"))
    assert now.keys() == then.keys()
    for name, tensor in then.items():
        np.testing.assert_allclose(now[name], tensor, atol=1e-5, err_msg=name)
