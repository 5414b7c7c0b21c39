"""timm backbones by name, and the input scaling that their weights expect."""

import logging
import os
from typing import Any

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

import timm
import torch
from torch import Tensor, nn

from endocore.errors import InputError, did_you_mean

# timm warns that the ImageNet classifier's weights go unused, which is the purpose here.
logging.getLogger("timm.models._builder").setLevel(logging.ERROR)


def create_backbone(name: str, *, pretrained: bool, size: int | None = None, **options: Any) -> Any:
    """Build a timm backbone.

    `size` is the input's side, for which a backbone with a fixed one is rebuilt.

    Only timm's own names pass: its `hf-hub:` names would let a stranger's file open a URL.
    """
    if ":" in name or not timm.is_model(name):
        hint = did_you_mean(name, timm.list_models())
        raise InputError(f"Backbone `{name}` is not one of timm's models{hint or '.'}")
    remedy = "Check the name and the connection to the model hub" if pretrained else "Check it"
    try:
        usual = timm.get_pretrained_cfg(name)
        if size and usual and usual.fixed_input_size and usual.input_size[-1] != size:
            options["img_size"] = size
            remedy += f", or use its own `size` of {usual.input_size[-1]}"
        return timm.create_model(name, pretrained=pretrained, **options)
    except Exception as error:  # the hub client and timm raise a dozen unrelated types
        raise InputError(f"Backbone `{name}` did not load ({error}). {remedy}.") from error


def check_input_size(backbone: Any, name: str, size: int) -> None:
    """Refuse a size that the backbone cannot take.

    Some backbones are built for any size, and fail only on a picture. Leaves it in eval mode.
    """
    try:
        with torch.no_grad():
            backbone.eval()(torch.zeros(1, 3, size, size))
    except (AssertionError, RuntimeError) as error:
        raise InputError(
            f"Backbone `{name}` takes no pictures of {size} pixels. Use its own `size` of "
            f"{backbone.pretrained_cfg['input_size'][-1]}, or another backbone."
        ) from error


class ScalePixels(nn.Module):
    """Turns (batch, height, width, RGB) bytes into a backbone's input.

    The constants are stored with the weights, so training and every runtime scale alike.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, backbone: Any) -> None:
        super().__init__()
        for name in ("mean", "std"):
            values = torch.tensor(backbone.pretrained_cfg[name], dtype=torch.float32)
            self.register_buffer(name, values.view(1, 3, 1, 1) * 255)

    def forward(self, images: Tensor) -> Tensor:
        scaled = (images.to(self.mean.dtype) - self.mean.flatten()) / self.std.flatten()
        # Done last, the change of axes costs OpenVINO nothing.
        return scaled.permute(0, 3, 1, 2)
