"""RetinaNet (Lin et al., ICCV 2017): plain convolutions, without normalisation."""

from torch import nn

from deep2.models.layers import Head, conv3x3
from deep2.models.network import DetectorNetwork


class RetinaNet(DetectorNetwork):
    def norm(self) -> nn.Module:
        return nn.Identity()

    def pyramid_block(self, stride: int) -> nn.Module:
        return conv3x3(self.spec.channels, self.spec.channels, stride)

    def head(self, values: int) -> Head:
        head = Head(self.spec, values, conv3x3, self.norm, last_kernel=3)
        for conv in head.convs.modules():
            if isinstance(conv, nn.Conv2d):
                nn.init.kaiming_normal_(conv.weight, nonlinearity="linear")
        return head


Network = RetinaNet
