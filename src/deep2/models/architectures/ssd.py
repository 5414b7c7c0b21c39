"""SSD in its mobile form: depthwise-separable convolutions with batch normalisation."""

from torch import nn

from deep2.models.layers import Head, separable3x3
from deep2.models.network import DetectorNetwork


class Ssd(DetectorNetwork):
    def norm(self) -> nn.Module:
        return nn.BatchNorm2d(self.spec.channels)

    def pyramid_block(self, stride: int) -> nn.Module:
        conv = separable3x3(self.spec.channels, self.spec.channels, stride)
        return nn.Sequential(conv, self.norm(), nn.ReLU())

    def head(self, values: int) -> Head:
        return Head(self.spec, values, separable3x3, self.norm, last_kernel=1)


Network = Ssd
