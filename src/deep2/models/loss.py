"""Matches anchors to truth and scores a batch. Every anchor of a polyp-free frame counts."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_convert, generalized_box_iou_loss, sigmoid_focal_loss

from deep2.geometry import iou
from deep2.models.boxes import MAX_LOG_SCALE, anchors_by_level
from deep2.models.network import DetectorNetwork

BACKGROUND, UNDECIDED = -1, -2
POSITIVE_IOU, NEGATIVE_IOU = 0.5, 0.4
CANDIDATES_PER_LEVEL = 9
NORMALISER_MOMENTUM = 0.1


def match_by_iou(truth: Tensor, anchors: Tensor) -> Tensor:
    """RetinaNet's rule. Returns each anchor's truth box, `BACKGROUND` or `UNDECIDED`."""
    overlaps = iou(truth[:, None], box_convert(anchors, "cxcywh", "xyxy"))
    best, matches = overlaps.max(dim=0)
    matches[best < POSITIVE_IOU] = UNDECIDED
    matches[best < NEGATIVE_IOU] = BACKGROUND
    matches[overlaps.argmax(dim=1)] = torch.arange(len(truth), device=truth.device)
    return matches


def match_adaptively(truth: Tensor, anchors: Tensor, level_sizes: list[int]) -> Tensor:
    """ATSS (Zhang et al., CVPR 2020): each box sets its own IoU bar from its nearest anchors."""
    overlaps = iou(truth[:, None], box_convert(anchors, "cxcywh", "xyxy"))
    centres = anchors[None, :, :2]
    distances = (centres - (truth[:, None, :2] + truth[:, None, 2:]) / 2).norm(dim=2)
    starts = np.cumsum([0, *level_sizes])
    nearest = torch.cat(
        [
            level.topk(min(CANDIDATES_PER_LEVEL, level.shape[1]), largest=False).indices + start
            for level, start in zip(distances.split(level_sizes, dim=1), starts, strict=False)
        ],
        dim=1,
    )
    near_overlaps = overlaps.gather(1, nearest)
    bar = near_overlaps.mean(dim=1, keepdim=True) + near_overlaps.std(dim=1, keepdim=True)
    chosen = torch.zeros_like(overlaps, dtype=torch.bool).scatter(1, nearest, near_overlaps >= bar)
    chosen &= ((centres > truth[:, None, :2]) & (centres < truth[:, None, 2:])).all(dim=2)
    # A polyp smaller than the stride may hold no anchor's centre.
    chosen.scatter_(1, (overlaps - 1e-4 * distances).argmax(dim=1, keepdim=True), True)
    best, matches = torch.where(chosen, overlaps, -1.0).max(dim=0)
    return torch.where(best >= 0, matches, BACKGROUND)


def _corners(offsets: Tensor, anchors: Tensor) -> Tensor:
    centres = anchors[:, :2] + offsets[:, :2] * anchors[:, 2:]
    sides = anchors[:, 2:] * offsets[:, 2:].clamp(max=MAX_LOG_SCALE).exp()
    return torch.cat([centres - sides / 2, centres + sides / 2], dim=1)


def _offsets(boxes: Tensor, anchors: Tensor) -> Tensor:
    boxes = box_convert(boxes, "xyxy", "cxcywh")
    shifts = (boxes[:, :2] - anchors[:, :2]) / anchors[:, 2:]
    return torch.cat([shifts, (boxes[:, 2:] / anchors[:, 2:]).log()], dim=1)


class DetectionLoss:
    """`focal` is RetinaNet's loss. `quality` trains scores towards the box's IoU (Li et al.,
    NeurIPS 2020), with adaptive matching and a GIoU box loss."""

    def __init__(
        self,
        network: DetectorNetwork,
        kind: Literal["focal", "quality"],
        alpha: float,
        gamma: float,
    ) -> None:
        levels = anchors_by_level(network.spec)
        self.anchors = torch.from_numpy(np.concatenate(levels))
        self.level_sizes = [len(level) for level in levels]
        self.network, self.kind, self.alpha, self.gamma = network, kind, alpha, gamma

    def _match(self, truth: Tensor) -> Tensor:
        boxes = truth[truth[:, 4] >= 0, :4]
        if len(boxes) == 0:
            return torch.full((len(self.anchors),), BACKGROUND, device=truth.device)
        if self.kind == "focal":
            return match_by_iou(boxes, self.anchors)
        return match_adaptively(boxes, self.anchors, self.level_sizes)

    def _normaliser(self, positives: int, frames: int) -> Tensor:
        """The number of positives to divide the loss by.

        Smoothed over batches, so a polyp-free batch weighs as much as any other.
        """
        running = self.network.positives_per_frame
        running.lerp_(running.new_tensor(positives / frames), NORMALISER_MOMENTUM if running else 1)
        return running.clamp(min=1) * frames

    def __call__(self, logits: Tensor, offsets: Tensor, truth: Tensor) -> dict[str, Tensor]:
        """The loss's terms.

        `truth` is (frames, boxes, 5): corners and class, padded at the end with class -1.
        """
        logits, offsets = logits.float(), offsets.float()
        self.anchors = self.anchors.to(logits.device)
        matches = torch.stack([self._match(frame) for frame in truth])
        frames, places = torch.nonzero(matches >= 0, as_tuple=True)
        wanted = truth[frames, matches[frames, places]]
        boxes, labels = wanted[:, :4], wanted[:, 4].long()
        anchors, offsets = self.anchors[places], offsets[frames, places]
        targets = torch.zeros_like(logits)
        if self.kind == "focal":
            targets[frames, places, labels] = 1
            by_anchor = sigmoid_focal_loss(logits, targets, self.alpha, self.gamma)
            classes = by_anchor[matches != UNDECIDED].sum()
            box = functional.smooth_l1_loss(
                offsets, _offsets(boxes, anchors), reduction="sum", beta=0.1
            )
        else:
            predicted = _corners(offsets, anchors)
            targets[frames, places, labels] = iou(predicted.detach(), boxes)
            entropy = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
            classes = (entropy * (logits.sigmoid() - targets).abs() ** self.gamma).sum()
            box = generalized_box_iou_loss(predicted, boxes, reduction="sum")
        normaliser = self._normaliser(len(places), len(truth))
        return {"class": classes / normaliser, "box": box / normaliser}
