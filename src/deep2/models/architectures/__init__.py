"""A file for each `model.architecture`, which names its `DetectorNetwork` as `Network`.

A new file is found by its name. `lstm_NAME.py` is what `NAME` becomes with `memory_strides`.
"""

from importlib import import_module

from deep2.models.network import DetectorNetwork
from deep2.models.spec import OWN_NETWORK, ModelSpec
from endocore.errors import InputError


def build_network(spec: ModelSpec, *, pretrained: bool = False) -> DetectorNetwork:
    if spec.architecture == OWN_NETWORK:
        raise InputError(
            "This model is a network of your own, and files hold no code. In Python, pass the "
            "module as `network=` to `deep2.load_trained` or `deep2.train`."
        )
    return import_module(f"{__name__}.{spec.network_file}").Network(spec, pretrained=pretrained)
