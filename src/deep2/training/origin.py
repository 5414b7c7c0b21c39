"""What a run starts from: its network, and the model that `init` names."""

import logging
from dataclasses import dataclass
from functools import partial

from torch import nn

from deep2.data import Dataset
from deep2.data.leaks import seen_patients_notes, seen_videos, training_keys
from deep2.models.architectures import build_network
from deep2.models.card import STARTERS, DetectorCard, model_folder
from deep2.models.spec import OWN_NETWORK, ModelSpec
from deep2.training.config import FROM_SCRATCH, FreezeSettings, TrainConfig
from deep2.training.recipe import Loss, OwnNetwork, Recipe, ShippedNetwork
from endocore.config import load_config, parse_settings
from endocore.errors import InputError, some_of
from endocore.models.folder import fitting_weights, read_card

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Origin:
    """What a run starts from.

    `config` has its `model` section filled in. `parent` is empty for a run from scratch.
    """

    config: TrainConfig
    parent: DetectorCard
    recipe: Recipe

    @property
    def first_weights(self) -> str:
        """A key of the first weights.

        A starter's is its name, so that a run outlasts an upgrade.
        """
        by_name = self.config.init in (*FROM_SCRATCH, *STARTERS)
        return self.config.init if by_name else self.parent.weights_sha256

    def check_unseen(self, videos: Dataset, remedy: str) -> None:
        if seen := seen_videos(videos, self.parent.trained_on):
            raise InputError(
                f"{videos.source}: the model `{self.config.init}` was trained on {some_of(seen)}. "
                f"{remedy}."
            )
        for note in seen_patients_notes(videos, self.parent.trained_on, seen):
            logger.warning("%s: %s", videos.source, note)

    def card_for(self, train: Dataset) -> DetectorCard:
        return DetectorCard(
            model=self.config.model,
            synthetic=self.parent.synthetic or train.synthetic,
            credits=self.parent.credits,
            trained_on=tuple(sorted({*self.parent.trained_on, *training_keys(train)})),
        )


def _recipe(config: TrainConfig, network: nn.Module | None, loss: Loss | None) -> Recipe:
    if network is None and loss is None:
        return ShippedNetwork()
    if not isinstance(network, nn.Module) or not any(p.requires_grad for p in network.parameters()):
        raise InputError("Give `network=` a torch.nn.Module with parameters to train.")
    if config.freeze != FreezeSettings():
        raise InputError("`freeze` is for the shipped networks. Drop it, and use requires_grad_.")
    return OwnNetwork(network, loss)


def origin_of(
    config: TrainConfig, network: nn.Module | None, loss: Loss | None, *, resume: bool
) -> Origin:
    """Work out what a run starts from.

    The model that `init` names supplies the `model` keys that are not given.
    """
    recipe, parent = _recipe(config, network, loss), DetectorCard(model=config.model)
    if config.init not in FROM_SCRATCH:
        parent = read_card(model_folder(config.init), DetectorCard)
        if network is None:
            fitting_weights(partial(build_network, parent.model), model_folder(config.init), parent)
    inherited, stored = parent.model, config.out / "config.yaml"
    if resume and config.init in STARTERS and stored.exists():
        inherited = load_config(TrainConfig, stored).model  # the starter may be a newer one
    keys = inherited.model_dump() | config.model.model_dump(exclude_unset=True)
    if network is not None:
        keys["architecture"] = OWN_NETWORK
    spec = parse_settings(ModelSpec, keys, "model")
    return Origin(config.model_copy(update={"model": spec}), parent, recipe)
