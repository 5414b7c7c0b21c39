"""The parts of a detector above its backbone."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from deep2.models.spec import ModelSpec


def conv3x3(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1))


def separable3x3(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    depthwise = nn.Conv2d(inputs, inputs, 3, stride, 1, groups=inputs, bias=False)
    return nn.Sequential(depthwise, nn.Conv2d(inputs, outputs, 1))


class Pyramid(nn.Module):
    """A feature pyramid's top-down path and its extra coarse maps. `block` takes a stride."""

    def __init__(self, spec: ModelSpec, block: Callable[[int], nn.Module]) -> None:
        super().__init__()
        self.smooth = nn.ModuleList(block(1) for _ in spec.backbone_strides)
        self.extra = nn.ModuleList(block(2) for _ in spec.strides[len(self.smooth) :])

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        merged = [maps[-1]]
        for finer in reversed(maps[:-1]):
            merged.insert(0, finer + functional.interpolate(merged[0], scale_factor=2.0))
        outputs = [smooth(level) for smooth, level in zip(self.smooth, merged, strict=True)]
        for index, extra in enumerate(self.extra):
            outputs.append(extra(outputs[-1].relu() if index else outputs[-1]))
        return outputs


class Head(nn.Module):
    """Predicts `values` numbers an anchor, with convolutions that all maps share."""

    def __init__(
        self,
        spec: ModelSpec,
        values: int,
        conv: Callable[[int, int], nn.Module],
        norm: Callable[[], nn.Module],
        last_kernel: int,
    ) -> None:
        super().__init__()
        self.values, channels = values, spec.channels
        self.convs = nn.ModuleList(conv(channels, channels) for _ in range(spec.head_depth))
        self.norms = nn.ModuleList(norm() for _ in range(len(spec.strides) * spec.head_depth))
        outputs = len(spec.anchor_scales) * len(spec.anchor_ratios) * values
        self.predict = nn.Conv2d(channels, outputs, last_kernel, padding=last_kernel // 2)

    def starting_at(self, output: float) -> "Head":
        nn.init.normal_(self.predict.weight, std=0.01)
        self.predict.bias = nn.Parameter(torch.full((self.predict.out_channels,), output))
        return self

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        norms = iter(self.norms)
        outputs = []
        for features in maps:
            for conv in self.convs:
                features = next(norms)(conv(features)).relu()
            predicted = self.predict(features).permute(0, 2, 3, 1)
            outputs.append(predicted.reshape(predicted.shape[0], -1, self.values))
        return torch.cat(outputs, dim=1)
