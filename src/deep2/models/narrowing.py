"""Backbones whose inverted residual blocks keep only some of their inner channels."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from endocore.errors import InputError

# timm's names for the layers that write a block's inner channels, and for those that only read.
_WRITERS = ("conv_pw", "bn1", "conv_dw", "bn2", "se.conv_expand")
_READERS = ("se.conv_reduce", "conv_pwl")
# Steadies the least-squares fits. A picture gives many inner values, but only one pooled value.
_INNER_RIDGE, _POOLED_RIDGE = 1e-4, 1e-2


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


def _moments(values: Tensor, ridge: float) -> Tensor:
    """The products of all pairs of columns, with a last column of ones for the constant."""
    values = functional.pad(values, (0, 1), value=1)
    return damped((values.T @ values).double(), ridge)


def damped(moments: Tensor, ridge: float) -> Tensor:
    return moments + ridge * moments.diag().mean() * torch.eye(len(moments))


def _most_needed(weights: Tensor, moments: Tensor, count: int) -> Tensor:
    """The inputs of a linear layer that are left after dropping, one by one, the input that the
    others can best stand in for."""
    inverse, weights = torch.linalg.inv(moments), functional.pad(weights.double(), (0, 1))
    kept = torch.ones(len(moments) - 1, dtype=torch.bool)
    for _ in range(len(kept) - count):
        errors = (weights.square().sum(0) / inverse.diag())[:-1]
        channel = int(errors.where(kept, torch.inf).argmin())
        stand_ins = inverse[channel] / inverse[channel, channel]
        weights -= weights[:, channel].outer(stand_ins)
        inverse -= inverse[:, channel].outer(stand_ins)
        kept[channel] = False
    return kept.nonzero()[:, 0]


def refit(layer: nn.Conv2d, moments: Tensor, kept: Tensor) -> Tensor:
    """Lets the kept inputs of a 1x1 convolution do the work of all. Returns the constant left."""
    used = torch.cat([kept, torch.tensor([len(moments) - 1])])
    stand_ins = torch.linalg.solve(moments[used][:, used], moments[used, :-1])
    weights = (layer.weight.flatten(1).double() @ stand_ins.T).float()
    layer.weight[:, kept, 0, 0] = weights[:, :-1]
    return weights[:, -1]


def _prune_block(width: int, block: Any, inputs: tuple[Tensor]) -> None:
    inner = block.bn2(block.conv_dw(block.bn1(block.conv_pw(*inputs))))
    moments = _moments(block.se(inner).movedim(1, -1).flatten(0, 2), _INNER_RIDGE)
    gain = block.bn3.weight / (block.bn3.running_var + block.bn3.eps).sqrt()
    kept = _most_needed(block.conv_pwl.weight.flatten(1) * gain[:, None], moments, width)
    block.bn3.running_mean -= refit(block.conv_pwl, moments, kept)
    if reduce := getattr(block.se, "conv_reduce", None):
        reduce.bias += refit(reduce, _moments(inner.mean((2, 3)), _POOLED_RIDGE), kept)
    keep_channels(block, kept)


@torch.no_grad()
def prune(backbone: nn.Module, widths: Sequence[int], inputs: Tensor) -> None:
    """Narrows a trained backbone so that its maps of `inputs` change as little as they can."""
    with ExitStack() as hooks:
        for block, width in zip(inverted_blocks(backbone), widths, strict=True):
            if width < block.conv_pwl.in_channels:
                hooks.enter_context(block.register_forward_pre_hook(partial(_prune_block, width)))
        backbone.eval()(inputs)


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
