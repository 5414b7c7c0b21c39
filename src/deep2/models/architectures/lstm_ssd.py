"""LSTM-SSD (Liu and Zhu, CVPR 2018): the SSD with a Bottleneck-LSTM on some of its maps."""

from deep2.models.architectures.ssd import Ssd
from deep2.models.memory import Memory


class LstmSsd(Ssd):
    def memory(self) -> Memory:
        return Memory(self.spec.channels)


Network = LstmSsd
