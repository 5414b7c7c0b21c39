import errno
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from support.detectors import write_config

import deep2
from deep2.training.batches import Batches
from deep2.training.config import TrainConfig
from endocore.config import load_config
from endocore.errors import InputError
from endocore.models.folder import read_weights

CONFIGS = Path(deep2.__file__).parent / "configs"


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("*.yaml")), ids=lambda path: path.stem)
def test_shipped_configs_load(path):
    assert load_config(TrainConfig, path).out.parent == Path("runs")


def test_the_papers_schedule():
    train = load_config(TrainConfig, CONFIGS / "retinanet-paper.yaml").train
    rates = [train.lr * train.lr_factor(step) for step in (0, 399_999, 400_000, 800_000, 1_499_999)]
    assert rates == pytest.approx([2e-4, 2e-4, 2e-5, 2e-6, 2e-6])


def test_a_run_explains_itself(trained, phantom):
    names = {path.name for path in trained.folder.iterdir()}
    assert names >= {"config.yaml", "versions.json", "metrics.csv", "loss.png", "splits.csv"}
    log = pd.read_csv(trained.folder / "metrics.csv")
    assert log["loss"].tail(20).mean() < 0.8 * log["loss"].head(20).mean()
    assert trained.card.synthetic
    assert deep2.evaluate(phantom, model=trained.model, split="train").summary["ap50"] > 0.2
    assert "val" in trained.card.operating_point.chosen_on


def test_evaluation_repeats_the_cards_figures(trained, phantom):
    summary = deep2.evaluate(phantom, model=trained.model, split="val").summary
    assert {key: summary[key] for key in trained.card.validation} == trained.card.validation


def test_a_run_never_overwrites_another(trained):
    config = trained.folder / "config.yaml"
    with pytest.raises(InputError, match="never overwrites"):
        deep2.train(config)
    with pytest.raises(InputError, match=r"another `train.lr`"):
        deep2.train(config, ["train.lr=0.5"], resume=True)


def fail_at(monkeypatch, call, error):
    make_batch, calls = Batches.__call__, iter(range(1000))

    def failing(self, rng):
        if next(calls) == call:
            raise error
        return make_batch(self, rng)

    monkeypatch.setattr(Batches, "__call__", failing)


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_a_resumed_run_equals_an_unbroken_one(phantom, tmp_path, monkeypatch, caplog, error):
    sections = {
        "train": {"steps": 6, "checkpoint_every": 2, "validate_every": 4, "average_decay": 0.9},
        "model": {"architecture": "ssd", "memory_strides": [16]},
        "augment": {"mosaic": 0.5, "colour": 0.5, "degrade": 0.5},
    }
    unbroken = deep2.train(write_config(tmp_path / "unbroken", phantom, **sections))
    config = write_config(tmp_path / "broken", phantom, **sections)
    fail_at(monkeypatch, 5, error)
    with pytest.raises(type(error)):
        deep2.train(config)
    assert "last good checkpoint" in caplog.text
    assert deep2.train(config, resume=True).card == unbroken.card


def test_a_diverging_run_keeps_its_last_good_checkpoint(phantom, tmp_path):
    train = {"steps": 30, "lr": 1e12, "optimizer": "sgd", "checkpoint_every": 1}
    with pytest.raises(InputError, match=r"not finite at step \d+\. The last good checkpoint"):
        deep2.train(write_config(tmp_path, phantom, train=train))


def test_fine_tuning_adds_memory_and_remembers_the_training_videos(trained, phantom, tmp_path):
    config = write_config(tmp_path, phantom, init=str(trained.model), freeze={"up_to_stride": 32})
    tuned = deep2.train(config, ["model={memory_strides: [16]}", "data.patient_fraction=0.5"])
    assert tuned.card.model == trained.card.model.model_copy(update={"memory_strides": (16,)})
    assert tuned.card.trained_on == trained.card.trained_on
    before, after = read_weights(trained.model, trained.card), read_weights(tuned.model, tuned.card)
    assert all(torch.equal(after[n], before[n]) for n in before if n.startswith("backbone."))
    assert after["memories.0.expand.weight"].any()


def test_fine_tuning_refuses_another_network(trained, phantom, tmp_path):
    config = write_config(tmp_path, phantom, init=str(trained.model), model={"channels": 32})
    with pytest.raises(InputError, match="does not fit"):
        deep2.train(config)


def test_several_classes_and_sources(phantom, tmp_path):
    videos, boxes = (pd.read_csv(phantom / name) for name in ("videos.csv", "boxes.csv"))
    videos.assign(path=f"{phantom}/" + videos["path"]).to_csv(tmp_path / "videos.csv", index=False)
    labels = np.where(boxes["x2"] - boxes["x1"] > 20, "large", "small")
    boxes.assign(label=labels).to_csv(tmp_path / "boxes.csv", index=False)
    config = write_config(tmp_path, tmp_path, model={"classes": ["small", "large"]})
    with pytest.raises(InputError, match="lacks polyp"):
        deep2.train(config, [f"data.train=[{tmp_path}, {phantom}]"])
    model = deep2.train(config, [f"data.train=[{tmp_path}, {tmp_path}]"]).model
    assert set(deep2.predict(tmp_path, model=model, split="val").boxes["label"]) <= {
        "small",
        "large",
    }


def test_size_curve(phantom, tmp_path):
    curve = deep2.size_curve(write_config(tmp_path, phantom), fractions=[1, 0.5])
    assert curve["patients"].tolist() == [2, 4]
    assert (tmp_path / "run" / "size-curve.svg").exists()


def test_two_processes_train_one_model(phantom, tmp_path):
    """Both processes' batches count, through a mining round too."""
    sections = {"mining": {"rounds": 1, "add": 5}}
    alone = deep2.train(write_config(tmp_path / "alone", phantom, **sections))
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
    ]
    config = write_config(tmp_path, phantom, **sections)
    command = [*torchrun, "--nproc-per-node=2", "-m", "deep2", "train", "--config", config]
    subprocess.run(command, check=True, timeout=400)
    logs = [
        pd.read_csv(run / "round-0/metrics.csv")["loss"] for run in (alone.folder, tmp_path / "run")
    ]
    assert logs[0][0] == logs[1][0]
    assert logs[0][1] != logs[1][1]
    assert deep2.load_detector(tmp_path / "run/model", runtime="torch").card.validation


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_training_on_cuda(phantom, tmp_path):
    result = deep2.train(write_config(tmp_path, phantom, train={"device": "cuda", "steps": 20}))
    assert np.isfinite(pd.read_csv(result.folder / "metrics.csv")["loss"]).all()
