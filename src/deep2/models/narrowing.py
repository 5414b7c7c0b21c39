"""Backbones whose inverted residual blocks keep only some of their inner channels."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from endocore.errors import InputError

# timm's names for the layers that write a block's inner channels, and for those that only read.
_WRITERS = ("conv_pw", "bn1", "conv_dw", "bn2", "se.conv_expand")
_READERS = ("se.conv_reduce", "conv_pwl")


def inverted_blocks(backbone: nn.Module) -> list[Any]:
    return [layer for layer in backbone.modules() if type(layer).__name__ == "InvertedResidual"]


def keep_channels(block: Any, kept: Tensor) -> None:
    for name, layer in block.named_modules():
        if name in _READERS:
            layer.weight, layer.in_channels = nn.Parameter(layer.weight[:, kept]), len(kept)
        elif name in _WRITERS:
            for values in layer.state_dict(keep_vars=True).values():
                if values.ndim:
                    values.data = values.data[kept]
    block.conv_dw.groups = len(kept)


def narrow(backbone: nn.Module, widths: Sequence[int]) -> None:
    blocks = inverted_blocks(backbone)
    full = [block.conv_pwl.in_channels for block in blocks]
    if len(widths) != len(full) or any(a > b for a, b in zip(widths, full, strict=True)):
        raise InputError(
            f"`block_widths` does not fit this backbone, whose blocks are {full} wide. "
            "Set it to [], or use the backbone that it was made for."
        )
    for block, width in zip(blocks, widths, strict=True):
        keep_channels(block, torch.arange(width))


def widened(stored: Mapping[str, Tensor], network: nn.Module) -> dict[str, Tensor]:
    """Weights for a network with wider blocks. No layer reads the added channels at first, so it
    gives the same results."""
    weights, blocks = dict(stored), inverted_blocks(network)
    for place, block in filter(lambda named: named[1] in blocks, network.named_modules()):
        for name, own in block.state_dict().items():
            layer, given = name.rpartition(".")[0], stored.get(key := f"{place}.{name}")
            if given is None or given.shape == own.shape:
                continue
            if layer in _WRITERS and given.shape[1:] == own.shape[1:]:
                weights[key] = torch.cat([given, own[len(given) :]])
            elif layer in _READERS and len(given) == len(own):
                weights[key] = torch.cat([given, torch.zeros_like(own[:, given.shape[1] :])], 1)
    return weights
