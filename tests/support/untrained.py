"""Model folders with random weights, for tests of how networks are run."""

import torch
from support.detectors import TINY_MODEL

from deep2.models.architectures import build_network
from deep2.models.card import DetectorCard
from deep2.models.spec import ModelSpec
from endocore.models.folder import save_model
from ucmayo.models.cards import ClassifierCard
from ucmayo.models.network import Classifier
from ucmayo.models.scorer import CLASSES, assemble


def _stirred(network, seed):
    """Some layers start at zero, which would hide a fault in everything before them."""
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for parameter in network.parameters():
            parameter += 0.03 * torch.randn(parameter.shape, generator=generator)
    return network.state_dict()


def untrained_detector(folder, seed=0, **model):
    torch.manual_seed(seed)
    card = DetectorCard(model=ModelSpec(**TINY_MODEL | model), trained_on=("a-video-hash",))
    weights = _stirred(build_network(card.model), seed)
    weights["class_head.predict.bias"] += 1  # so that every frame has boxes
    save_model(folder, card, weights)
    return folder


def untrained_scorer(folder):
    torch.manual_seed(0)
    for name, classes in CLASSES.items():
        card = ClassifierCard(classes=classes, backbone="test_resnet", size=64)
        save_model(folder / name, card, _stirred(Classifier("test_resnet", len(classes), 64), 0))
    assemble(folder)
    return folder
