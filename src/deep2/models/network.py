"""What all architectures share: a backbone, a pyramid of its maps, and two heads on anchors."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn

from deep2.models.layers import Head, Pyramid
from deep2.models.narrowing import narrow
from deep2.models.spec import ModelSpec
from endocore.errors import InputError
from endocore.models.backbones import ScalePixels, create_backbone

# Every anchor starts at a score of 0.01, or the background would swamp the first steps.
PRIOR_LOGIT = -4.6


class DetectorNetwork(nn.Module, ABC):
    """What all our detectors share.

    An architecture supplies the layers, all `spec.channels` wide.
    """

    positives_per_frame: Tensor

    def __init__(self, spec: ModelSpec, *, pretrained: bool = False) -> None:
        super().__init__()
        self.spec = spec
        self.backbone = create_backbone(
            spec.backbone, pretrained=pretrained, size=spec.size, features_only=True
        )
        if spec.block_widths:
            narrow(self.backbone, spec.block_widths)
        self.scale_pixels = ScalePixels(self.backbone)
        self.taps = [self._tap(stride) for stride in spec.backbone_strides]
        widths = self.backbone.feature_info.channels()
        self.laterals = nn.ModuleList(
            nn.Sequential(nn.Conv2d(widths[tap], spec.channels, 1), self.norm())
            for tap in self.taps
        )
        self.memories = nn.ModuleList(self.memory() for _ in spec.memory_strides)
        self.pyramid = Pyramid(spec, self.pyramid_block)
        self.class_head = self.head(len(spec.classes)).starting_at(PRIOR_LOGIT)
        self.box_head = self.head(4).starting_at(0.0)
        # The loss's running normaliser. As a buffer it is part of every checkpoint.
        self.register_buffer("positives_per_frame", torch.zeros(()))
        for layer in self.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.momentum = spec.batch_norm_momentum

    @abstractmethod
    def norm(self) -> nn.Module:
        """What follows the projection of a backbone's map."""

    @abstractmethod
    def pyramid_block(self, stride: int) -> nn.Module:
        """Smooths a map at stride 1, and makes the next coarser one at 2."""

    @abstractmethod
    def head(self, values: int) -> Head:
        """Predicts `values` numbers an anchor."""

    def memory(self) -> nn.Module:
        """For an architecture with memory: a layer that works as `memory.Memory` does."""
        raise NotImplementedError

    def _tap(self, stride: int) -> int:
        strides = self.backbone.feature_info.reduction()
        if stride not in strides:
            raise InputError(
                f"Backbone `{self.spec.backbone}` has maps at strides {strides}, but none at "
                f"{stride}. Choose other strides or another backbone."
            )
        return max(index for index, found in enumerate(strides) if found == stride)

    def run_clips(self, clips: Tensor, state: Sequence[Tensor] | None = None) -> tuple[Tensor, ...]:
        """Class logits and box offsets for (frames, batch, side, side, RGB) bytes, then the state.

        Outputs are flat over frames and batch. Only training leaves `state` out.
        """
        features = self.backbone(self.scale_pixels(clips.flatten(0, 1)))
        maps = []
        for lateral, tap, stride in zip(self.laterals, self.taps, self.spec.strides, strict=False):
            level = features[tap]
            if getattr(self.backbone, "output_fmt", "NCHW") == "NHWC":
                level = level.permute(0, 3, 1, 2)
            # Backbones with unpadded convolutions, such as Inception, give smaller maps.
            if level.shape[-1] != self.spec.map_side(stride):
                level = nn.functional.interpolate(
                    level, self.spec.map_side(stride), mode="bilinear"
                )
            maps.append(lateral(level))
        new_state = []
        for index, stride in enumerate(self.spec.memory_strides):
            place = self.spec.strides.index(stride)
            before = None if state is None else state[index]
            maps[place], after = self.memories[index](maps[place], len(clips), before)
            new_state.append(after)
        maps = self.pyramid(maps)
        return self.class_head(maps), self.box_head(maps), *new_state

    def forward(self, images: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        """Logits, offsets and the next state, for one frame of each video in the batch.

        State starts as zeros of `spec.state_shapes()`.
        """
        return self.run_clips(images.unsqueeze(0), state)

    def freeze(self, up_to_stride: int, *, depthwise: bool) -> None:
        """Stop training the backbone up to a stride, and optionally its depthwise kernels."""
        parameters = list(self.backbone.parameters())
        if up_to_stride:
            # Whatever gets a gradient from that map lies before it, in any backbone.
            blank = torch.zeros(1, 3, self.spec.size, self.spec.size)
            level = self.backbone.eval()(blank)[self._tap(up_to_stride)]
            gradients = torch.autograd.grad(level.sum(), parameters, allow_unused=True)
            for parameter, gradient in zip(parameters, gradients, strict=True):
                parameter.requires_grad_(gradient is None)
        for layer in self.backbone.modules():
            if depthwise and isinstance(layer, nn.Conv2d) and layer.groups > 1:
                layer.requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for layer in self.backbone.modules():
            if isinstance(layer, nn.BatchNorm2d) and not layer.weight.requires_grad:
                layer.eval()
        return self
