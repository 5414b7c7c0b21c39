"""The frame classifier and its losses."""

from typing import Self

import torch
from torch import Tensor, nn

from endocore.errors import InputError, some_of
from endocore.models.backbones import ScalePixels, create_backbone


class Classifier(nn.Module):
    """Square RGB byte pictures to logits, on any timm backbone."""

    def __init__(self, backbone: str, classes: int, size: int, pretrained: bool = False) -> None:
        super().__init__()
        self.backbone = create_backbone(backbone, pretrained=pretrained, size=size, num_classes=0)
        self.scale = ScalePixels(self.backbone)
        width = getattr(self.backbone, "head_hidden_size", None) or self.backbone.num_features
        self.head = nn.Linear(width, classes)

    def forward(self, pictures: Tensor) -> Tensor:
        return self.head(self.backbone(self.scale(pictures)))

    def freeze_before(self, block: str) -> None:
        """Keep the weights before `block` as they are, which saves their backward pass."""
        names = [name for name, _ in self.backbone.named_parameters()]
        first = next((i for i, name in enumerate(names) if name.startswith(f"{block}.")), None)
        if first is None:
            blocks = some_of(dict.fromkeys(name.split(".")[0] for name in names), 20)
            raise InputError(
                f"`freeze_before`: the backbone has no block `{block}`. Use null, or {blocks}."
            )
        for name in names[:first]:
            self.backbone.get_parameter(name).requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        """Frozen blocks keep their normalisation statistics too."""
        super().train(mode)
        for module in self.modules():
            if any(not weight.requires_grad for weight in module.parameters(recurse=False)):
                module.training = False
        return self


def class_distance_loss(logits: Tensor, grades: Tensor, power: float) -> Tensor:
    """Class-distance weighted cross-entropy: -sum over i of log(1 - p_i) |i - grade|^power."""
    logits = logits.float()
    classes = torch.arange(logits.shape[1], device=logits.device)
    # 1 - p_i as the sum of the other classes, which stays finite when p_i rounds to 1.
    others = logits.log_softmax(1)[:, None].masked_fill(classes[:, None] == classes, -torch.inf)
    distance = (classes - grades[:, None]).abs().float()
    return -(others.logsumexp(2) * distance**power).sum(1).mean()
