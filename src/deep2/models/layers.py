"""The parts of a detector above its backbone."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

CELL_LIMIT = 6.0
FORGET_BIAS = 1.0
LONGEST_FIRST_SPAN = 30
SETTLING_STEPS = 16


def conv3x3(inputs: int, outputs: int, *, separable: bool, stride: int = 1) -> nn.Sequential:
    if not separable:
        return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1))
    depthwise = nn.Conv2d(inputs, inputs, 3, stride, 1, groups=inputs, bias=False)
    return nn.Sequential(depthwise, nn.Conv2d(inputs, outputs, 1))


class BottleneckLSTM(nn.Module):
    """The cell of Liu and Zhu (CVPR 2018). Its state stacks the cell on the hidden channels."""

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.bottleneck = conv3x3(inputs + hidden, hidden, separable=True)
        self.gates = conv3x3(hidden, 4 * hidden, separable=True)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
        # Channels start as running means over 2 frames and up (Tallec and Ollivier, ICLR 2018).
        # With one bias for all, they forget a polyp before a blur has passed.
        spans = torch.linspace(0, math.log(LONGEST_FIRST_SPAN), hidden)
        biases = [-spans, torch.zeros(hidden), spans - FORGET_BIAS, torch.zeros(hidden)]
        self.gates[-1].bias = nn.Parameter(torch.cat(biases))

    def forward(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        cell, hidden = state.chunk(2, dim=1)
        bottleneck = functional.relu6(self.bottleneck(torch.cat([features, hidden], dim=1)))
        admit, candidate, forget, show = self.gates(bottleneck).chunk(4, dim=1)
        kept = (forget + FORGET_BIAS).sigmoid() * cell
        cell = kept + admit.sigmoid() * functional.relu6(candidate)
        # ReLU6 candidates only ever add, so an unclipped cell can grow for a whole procedure.
        cell = cell.clamp(max=CELL_LIMIT)
        hidden = show.sigmoid() * cell
        return hidden, torch.cat([cell, hidden], dim=1)


class Memory(nn.Module):
    """Adds an LSTM's output to a map. It starts at zero, so a trained model loses nothing."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.lstm = BottleneckLSTM(channels, channels // 2)
        self.expand = nn.Conv2d(channels // 2, channels, 1, bias=False)
        nn.init.zeros_(self.expand.weight)

    @torch.no_grad()
    def _settled(self, first: Tensor) -> Tensor:
        """A start for training clips: empty for half, and as after a long steady view for half.

        Clips are a few frames long, and without this the LSTM would never meet a full state.
        """
        state = torch.zeros_like(first)
        for _ in range(SETTLING_STEPS):
            _, state = self.lstm(first, state)
        state[::2] = 0
        return state

    def forward(self, maps: Tensor, frames: int, state: Tensor | None) -> tuple[Tensor, Tensor]:
        """`maps` holds `frames` consecutive batches, the earliest first."""
        steps = maps.chunk(frames)
        if state is None:
            # Autocast would otherwise cache the weights as cast here, without their gradients.
            with torch.autocast(
                maps.device.type, torch.bfloat16, maps.dtype == torch.bfloat16, False
            ):
                state = self._settled(steps[0])
        outputs = []
        for features in steps:
            hidden, state = self.lstm(features, state)
            outputs.append(hidden)
        return maps + self.expand(torch.cat(outputs)), state


class Pyramid(nn.Module):
    """A feature pyramid's top-down path and its extra coarse maps. `light` is the SSD's kind."""

    def __init__(self, levels: int, extra_levels: int, channels: int, *, light: bool) -> None:
        super().__init__()

        def block(stride: int) -> nn.Sequential:
            conv = conv3x3(channels, channels, separable=light, stride=stride)
            return nn.Sequential(conv, nn.BatchNorm2d(channels), nn.ReLU()) if light else conv

        self.smooth = nn.ModuleList(block(1) for _ in range(levels))
        self.extra = nn.ModuleList(block(2) for _ in range(extra_levels))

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
        levels: int,
        channels: int,
        depth: int,
        anchors: int,
        values: int,
        *,
        light: bool,
        bias: float = 0.0,
    ) -> None:
        super().__init__()
        self.values = values
        self.convs = nn.ModuleList(
            conv3x3(channels, channels, separable=light) for _ in range(depth)
        )
        self.norms = nn.ModuleList(
            nn.BatchNorm2d(channels) if light else nn.Identity() for _ in range(levels * depth)
        )
        self.predict = nn.Conv2d(
            channels, anchors * values, 1 if light else 3, padding=0 if light else 1
        )
        for conv in self.convs.modules():
            if isinstance(conv, nn.Conv2d) and not light:
                nn.init.kaiming_normal_(conv.weight, nonlinearity="linear")
        nn.init.normal_(self.predict.weight, std=0.01)
        self.predict.bias = nn.Parameter(torch.full((anchors * values,), bias))

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        norms = iter(self.norms)
        outputs = []
        for features in maps:
            for conv in self.convs:
                features = next(norms)(conv(features)).relu()
            predicted = self.predict(features).permute(0, 2, 3, 1)
            outputs.append(predicted.reshape(predicted.shape[0], -1, self.values))
        return torch.cat(outputs, dim=1)
