"""What the trainer needs to know about a network, for the shipped ones and for a user's own."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from deep2.detections import Detections
from deep2.detectors.network import FrameScorer, NetworkDetector, load_network
from deep2.detectors.own_network import as_images, load_trained, score_square, with_weights
from deep2.models.architectures import build_network
from deep2.models.card import DetectorCard
from deep2.models.loss import DetectionLoss
from deep2.models.narrowing import prune, widened
from deep2.training.config import TrainConfig
from deep2.training.data.batches import Batches
from endocore.errors import InputError, some_of
from endocore.models.backbones import check_input_size, create_backbone
from endocore.models.folder import read_card, read_weights
from endocore.preprocess import Letterbox
from endocore.runtime import torch_runner
from endocore.training.devices import runtime_for
from endocore.training.loop import Batch

# What a fine-tuned model may have anew, or in another shape, than the one that it starts from.
NEW_LAYERS = ("memories.", "class_head.predict.")
PRUNING_PICTURES = 96

Losses = Callable[[nn.Module, Batch], dict[str, Tensor]]
SquareScorer = Callable[[np.ndarray], Detections]


Targets = list[dict[str, Tensor]]
Loss = Callable[[nn.Module, Tensor, Targets], Tensor | Mapping[str, Tensor]]


class Recipe(ABC):
    channels_last: ClassVar[bool] = False
    # Whether a network that starts from no model folder may already be a detector.
    starts_trained: ClassVar[bool] = True

    @abstractmethod
    def start(
        self, config: TrainConfig, model: Path | None, *, resuming: bool
    ) -> tuple[nn.Module, Losses]:
        """A new network, with `model`'s weights if that is given, and its losses."""

    def adapt(self, config: TrainConfig, network: nn.Module, batches: Batches) -> None:  # noqa: B027
        """Fits the first weights to the training pictures, before a run's first step."""

    @abstractmethod
    def scorer(self, config: TrainConfig, network: nn.Module, letterbox: Letterbox) -> SquareScorer:
        """A function from one video's square pictures, in order, to boxes in its frames."""

    @abstractmethod
    def load(self, config: TrainConfig, model: Path) -> NetworkDetector:
        """A stored model, on the hardware that `train.device` allows."""


def _take_weights(network: nn.Module, model: Path) -> None:
    # A run that stopped before its first checkpoint may have begun with a wider starter.
    stored = widened(read_weights(model, read_card(model, DetectorCard)), network)
    fresh = network.state_dict()
    fitting = {n: stored[n] for n in fresh if n in stored and stored[n].shape == fresh[n].shape}
    if misfits := [n for n in fresh if n not in fitting and not n.startswith(NEW_LAYERS)]:
        raise InputError(
            f"{model}: does not fit this `model` section, in {some_of(misfits, 2)}. Leave the "
            "section out, or change only `size`, `classes`, `memory_strides` and `fuse_boxes`."
        )
    network.load_state_dict(fitting, strict=False)


class ShippedNetwork(Recipe):
    channels_last, starts_trained = True, False

    def start(
        self, config: TrainConfig, model: Path | None, *, resuming: bool
    ) -> tuple[nn.Module, Losses]:
        torch.manual_seed(config.train.seed)
        pretrained = config.init == "imagenet" and not (model or resuming)
        network = build_network(config.model, pretrained=pretrained)
        check_input_size(network.backbone, config.model.backbone, config.model.size)
        if model and not resuming:
            _take_weights(network, model)
        network.freeze(config.freeze.up_to_stride, depthwise=config.freeze.depthwise)
        loss = DetectionLoss(network, **config.loss.model_dump())

        def losses(_network: nn.Module, batch: Batch) -> dict[str, Tensor]:
            logits, offsets, *_ = network.run_clips(batch["clips"])
            return loss(*(part[batch["known"]] for part in (logits, offsets, batch["truth"])))

        return network, losses

    def adapt(self, config: TrainConfig, network: Any, batches: Batches) -> None:
        spec, rng = config.model, np.random.default_rng(config.train.seed)
        if config.init != "imagenet" or not spec.block_widths:
            return
        draws = range(-(-PRUNING_PICTURES // config.train.batch_size))
        pictures = np.concatenate([batches(rng)["clips"][0] for _ in draws])[:PRUNING_PICTURES]
        backbone = create_backbone(spec.backbone, pretrained=True, features_only=True)
        prune(backbone, spec.block_widths, network.scale_pixels(torch.from_numpy(pictures)))
        network.backbone.load_state_dict(backbone.state_dict())

    def scorer(self, config: TrainConfig, network: nn.Module, letterbox: Letterbox) -> SquareScorer:
        return FrameScorer(torch_runner(network), config.model, letterbox).score_square

    def load(self, config: TrainConfig, model: Path) -> NetworkDetector:
        return load_network(model, runtime_for(config.train.device), "fp32")


@dataclass(frozen=True)
class OwnNetwork(Recipe):
    """The recipe for a user's module.

    Trains copies, so that every run and fold starts from the module as the user built it.
    """

    network: nn.Module
    loss: Loss | None = None

    def _losses(self, network: nn.Module, batch: Batch) -> dict[str, Tensor]:
        truths = [truth[truth[:, 4] >= 0] for truth in batch["truth"]]
        targets = [{"boxes": truth[:, :4], "labels": truth[:, 4].long() + 1} for truth in truths]
        images = as_images(batch["clips"][0])
        terms = self.loss(network, images, targets) if self.loss else network(images, targets)
        terms = terms if isinstance(terms, Mapping) else {"own": terms}
        if not terms or not all(isinstance(t, Tensor) and t.numel() == 1 for t in terms.values()):
            raise InputError(
                "The loss must be a tensor of one number, or a dict of them. Pass "
                "`loss=function(network, images, targets)` that returns one."
            )
        return {name: term.float().sum() for name, term in terms.items()}

    def start(
        self, config: TrainConfig, model: Path | None, *, resuming: bool
    ) -> tuple[nn.Module, Losses]:
        network = with_weights(self.network, model) if model else copy.deepcopy(self.network)
        return network, self._losses

    def scorer(self, config: TrainConfig, network: nn.Module, letterbox: Letterbox) -> SquareScorer:
        return partial(score_square, network, config.model.classes, letterbox)

    def load(self, config: TrainConfig, model: Path) -> NetworkDetector:
        return load_trained(model, self.network, device=config.train.device)
