"""`deep2 train`: rounds of training and mining, from a config to a model folder."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from deep2.api.mine import mine_negatives
from deep2.data import Dataset
from deep2.data.seen import content_keys, seen_videos
from deep2.detectors import load_detector
from deep2.models.architectures import build_network
from deep2.models.card import DetectorCard, model_folder
from deep2.models.loss import DetectionLoss
from deep2.models.spec import ModelSpec
from deep2.training.batches import Batches
from deep2.training.config import TrainConfig
from deep2.training.data import data_key, load_splits, random_negatives
from deep2.training.frame_cache import cache_folder
from deep2.training.validation import Validator, store_operating_point
from endocore.config import load_config, parse_settings
from endocore.errors import InputError, some_of
from endocore.io.tables import write_table
from endocore.models.folder import fitting_weights, read_card, read_weights, save_model
from endocore.training import open_run
from endocore.training.devices import main_process_first
from endocore.training.loop import Batch, Task, fit
from endocore.training.run_folder import is_main_process

logger = logging.getLogger(__name__)

FROM_SCRATCH = ("imagenet", "random")
# What a fine-tuned model may have anew, or in another shape, than the one that it starts from.
NEW_LAYERS = ("memories.", "class_head.predict.")


@dataclass(frozen=True)
class TrainResult:
    folder: Path
    model: Path
    card: DetectorCard


def _initial_network(config: TrainConfig, start: str | Path, *, resuming: bool) -> nn.Module:
    torch.manual_seed(config.train.seed)
    network = build_network(config.model, pretrained=start == "imagenet" and not resuming)
    if start not in FROM_SCRATCH:
        folder = model_folder(start)
        stored = read_weights(folder, read_card(folder, DetectorCard))
        fresh = network.state_dict()
        fitting = {n: stored[n] for n in fresh if n in stored and stored[n].shape == fresh[n].shape}
        if misfits := [n for n in fresh if n not in fitting and not n.startswith(NEW_LAYERS)]:
            raise InputError(
                f"{folder}: does not fit this `model` section, in {some_of(misfits, 2)}. Leave "
                "the section out, or change only `size`, `classes`, `memory_strides` and "
                "`fuse_boxes`."
            )
        network.load_state_dict(fitting, strict=False)
    network.freeze(config.freeze.up_to_stride, depthwise=config.freeze.depthwise)
    return network


@dataclass(frozen=True)
class _Run:
    config: TrainConfig
    train: Dataset
    val: Dataset
    card: DetectorCard

    def fit_round(self, folder: Path, start: str | Path, negatives: dict[str, np.ndarray]) -> None:
        config, cache = self.config, cache_folder(self.config.out)
        resuming = (folder / "checkpoint.safetensors").exists()
        network = _initial_network(config, start, resuming=resuming)
        with main_process_first():
            batches = Batches(self.train, negatives, config, cache)
            validator = Validator(self.val, config, cache)
        loss = DetectionLoss(network, **config.loss.model_dump())

        def losses(_network: nn.Module, batch: Batch) -> dict[str, Tensor]:
            logits, offsets, *_ = network.run_clips(batch["clips"])
            return loss(*(part[batch["known"]] for part in (logits, offsets, batch["truth"])))

        fit(network, Task(batches, losses, validator), config.train, folder)
        with main_process_first():
            if is_main_process():
                save_model(folder / "model", self.card, network.state_dict())
                store_operating_point(folder / "model", self.val, config.budget)

    def more_negatives(
        self, model: Path, folder: Path, used: dict[str, np.ndarray], rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        mining = self.config.mining
        if mining.pick == "random":
            added = random_negatives(self.train, mining.add, rng, used)
        else:
            with main_process_first():
                picks = mine_negatives(
                    load_detector(model),
                    self.train,
                    folder,
                    count=mining.add,
                    spacing_s=mining.spacing_s,
                    used=used,
                )
            added = {key: rows.to_numpy() for key, rows in picks.groupby("video_id")["frame"]}
        logger.info("Adding %d negatives.", sum(map(len, added.values())))
        return {key: np.union1d(used.get(key, []), added.get(key, [])) for key in used | added}


def _with_parent(config: TrainConfig) -> tuple[TrainConfig, DetectorCard]:
    """The card of the model that training starts from. It supplies the `model` keys not given."""
    if config.init in FROM_SCRATCH:
        return config, DetectorCard(model=config.model)
    folder = model_folder(config.init)
    parent = read_card(folder, DetectorCard)
    fitting_weights(partial(build_network, parent.model), folder, parent)
    keys = parent.model.model_dump() | config.model.model_dump(exclude_unset=True)
    return config.model_copy(update={"model": parse_settings(ModelSpec, keys, "model")}), parent


def train(
    config: str | Path | TrainConfig, overrides: Sequence[str] = (), *, resume: bool = False
) -> TrainResult:
    """Train a detector. `overrides` such as `train.lr=0.001` apply to a config file."""
    if not isinstance(config, TrainConfig):
        config = load_config(TrainConfig, Path(config), overrides)
    elif overrides:
        raise InputError("Overrides apply to a config file. Change the `TrainConfig` instead.")
    config, parent = _with_parent(config)
    train_set, val_set = load_splits(config)
    if seen := seen_videos(val_set, parent.trained_on):
        raise InputError(
            f"{val_set.source}: the model `{config.init}` was trained on {some_of(seen)}. "
            "Validate on other videos."
        )
    card = DetectorCard(
        model=config.model,
        synthetic=parent.synthetic or train_set.synthetic,
        trained_on=tuple(sorted({*parent.trained_on, *content_keys(train_set)})),
    )
    run = _Run(config, train_set, val_set, card)
    key = data_key(train_set, val_set) + parent.weights_sha256
    with open_run(config.out, config, resume=resume, data_key=key) as out:
        if is_main_process():
            roles = pd.concat(
                [train_set.videos.assign(split="train"), val_set.videos.assign(split="val")]
            )
            write_table(out / "splits.csv", roles[["video_id", "patient_id", "split"]])
        rng = np.random.default_rng(config.train.seed)
        negatives = random_negatives(train_set, config.data.negatives, rng, {})
        start: str | Path = config.init
        for number in range(config.mining.rounds + 1):
            folder = out / f"round-{number}" if config.mining.rounds else out
            if number:
                negatives = run.more_negatives(Path(start), folder, negatives, rng)
            run.fit_round(folder, start, negatives)
            start = folder / "model"
        card = read_card(Path(start), DetectorCard)
        if config.mining.rounds and is_main_process():
            save_model(out / "model", card, read_weights(Path(start), card))
    return TrainResult(out, out / "model", card)
