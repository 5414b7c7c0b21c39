"""RetinaNet with the LSTM-SSD's memory."""

from deep2.models.architectures.retinanet import RetinaNet
from deep2.models.memory import Memory


class LstmRetinaNet(RetinaNet):
    def memory(self) -> Memory:
        return Memory(self.spec.channels)


Network = LstmRetinaNet
