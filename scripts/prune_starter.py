"""Makes a MobileNet detector quicker, and keeps its outputs as close as it can.

    python scripts/prune_starter.py CONFIG MODEL_FOLDER OUT_FOLDER

It drops the inner channels that the others can best stand in for, then trains the narrow network
to repeat the wide one. It sees only pictures of CONFIG's training data, and no label.
"""

import argparse
import copy
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pack_starter import AS_SHIPPED
from torch import Tensor, nn
from torch.nn import functional

from deep2.detectors.network import stored_detector
from deep2.models.card import DetectorCard
from deep2.models.narrowing import damped, inverted_blocks, keep_channels, refit
from deep2.training.config import TrainConfig
from deep2.training.data.batches import Batches, frames_to_read
from deep2.training.data.sources import load_splits
from endocore.config import load_config
from endocore.crop import find_crop
from endocore.models.folder import read_card, save_model
from endocore.preprocess import Letterbox
from endocore.video import Video

BATCH, MEASURED_BATCHES = 4, 300
# Widths stay multiples of this, which fills the processor's vector registers.
WIDTH_STEP = 8
# A channel's activations and memory traffic cost about as much as this many multiplications.
OVERHEAD = 40
RIDGE = 1e-5


class InMemory:
    def __init__(self, video: Video, frames: np.ndarray, side: int) -> None:
        self.letterbox = Letterbox(find_crop(video), side)
        decoded = video.frames_at(frames)
        self.picture = {frame.index: self.letterbox.picture(frame) for frame in decoded}.__getitem__


def pictures(config: TrainConfig, card: DetectorCard) -> Iterator[Tensor]:
    """Half as training shows them, and half whole, as the shipped model meets them."""
    train, _ = load_splits(config)
    settings = config.train.model_copy(update={"batch_size": BATCH // 2})
    config = config.model_copy(update={"model": card.model, "train": settings})
    negatives = {name: train.negative_frames(name) for name in train.videos["video_id"]}
    read, side = frames_to_read(train, negatives, config), card.model.size
    varied = Batches(train, negatives, config, lambda n: InMemory(train.open(n), read[n], side))
    plain = {"crop_area": (0.9, 1), "crop_aspect": (1.1, 1.35), "zoom": (1, 1), "mosaic": 0}
    augment = config.augment.model_copy(update=plain | {"transpose": False})
    whole = copy.copy(varied)
    whole.config, rng = config.model_copy(update={"augment": augment}), np.random.default_rng(0)
    while True:
        yield torch.tensor(np.concatenate([draw(rng)["clips"][0] for draw in (varied, whole)]))


def relevance(logits: Tensor) -> Tensor:
    """How much an anchor's outputs matter: those that score near 0 never become a box."""
    return logits.detach().sigmoid().amax(-1, keepdim=True)


def rows(maps: Tensor) -> Tensor:
    return maps.detach().movedim(1, -1).flatten(0, 2)


def with_ones(values: Tensor) -> Tensor:
    return functional.pad(values, (0, 1), value=1)


def measure(network: Any, batches: Iterator[Tensor]) -> list[dict[str, Tensor]]:
    """For each block: how its inner channels vary together, where that matters to the boxes."""
    blocks, seen = inverted_blocks(network.backbone), {}
    hooks = [
        layer.register_forward_hook(lambda layer, given, out: seen.update({layer: (given[0], out)}))
        for block in blocks
        for layer in (block.conv_pw, block.conv_pwl, block.se)
    ]
    sums: list[dict[str, Tensor]] = [defaultdict(float) for _ in blocks]
    for _ in range(MEASURED_BATCHES):
        network.requires_grad_(False).backbone.conv_stem.requires_grad_(True)
        logits, offsets = network(next(batches))
        outputs = torch.cat([logits, 3 * offsets], -1) * relevance(logits).sqrt()
        probe = (outputs * torch.randn_like(outputs)).sum()
        slopes = torch.autograd.grad(probe, [seen[block.conv_pwl][1] for block in blocks])
        for block, slope, total in zip(blocks, slopes, sums, strict=True):
            inner, slope = seen[block.conv_pwl][0], rows(slope)
            weight = slope.norm(dim=1, keepdim=True) + 1e-12
            weighted = with_ones(rows(inner)) * weight
            pooled = with_ones(seen[block.se][0].detach().mean((2, 3)))
            total["inner"] += (weighted.T @ weighted).double()
            total["pooled"] += (pooled.T @ pooled).double()
            total["slopes"] += (slope.T @ slope).double()
            before, after = seen[block.conv_pw][0][0], seen[block.conv_pwl][1][0]
            per_pixel = len(after) + 2 * block.conv_dw.weight[0].numel() + OVERHEAD / 2
            total["cost"] = before.numel() + before[0].numel() * OVERHEAD / 2
            total["cost"] += after[0].numel() * per_pixel
    for hook in hooks:
        hook.remove()
    return sums


def dropping_order(block: Any, sums: dict[str, Tensor]) -> tuple[list[int], np.ndarray]:
    """The channels, least needed first, and the error that dropping each one adds."""
    inverse = torch.linalg.inv(damped(sums["inner"], RIDGE))
    metric = torch.linalg.cholesky(damped(sums["slopes"] / sums["slopes"].trace(), RIDGE)).T
    weights = functional.pad(metric @ block.conv_pwl.weight.flatten(1).double(), (0, 1))
    order, errors = [], []
    for _ in range(len(inverse) - 1 - WIDTH_STEP):
        added = (weights.square().sum(0) / inverse.diag())[:-1]
        added[order] = torch.inf
        channel = int(added.argmin())
        stand_ins = inverse[channel] / inverse[channel, channel]
        weights -= weights[:, channel].outer(stand_ins)
        inverse -= inverse[:, channel].outer(stand_ins)
        order.append(channel)
        errors.append(float(added[channel]))
    return order, np.maximum.accumulate(np.reshape(errors, (-1, WIDTH_STEP)).sum(1))


@torch.no_grad()
def pruned(network: Any, sums: list[dict[str, Tensor]], share: float) -> Any:
    """A copy whose blocks cost `share` of what they did."""
    network = copy.deepcopy(network)
    blocks = inverted_blocks(network.backbone)
    orders, errors = zip(*map(dropping_order, blocks, sums), strict=True)
    costs = [total["cost"] for total in sums]
    left = (1 - share) * np.dot(costs, [block.conv_pwl.in_channels for block in blocks])
    dropped = [0] * len(blocks)
    for _, place in sorted((e / costs[i], i) for i, own in enumerate(errors) for e in own):
        if left > 0:
            dropped[place] += WIDTH_STEP
            left -= WIDTH_STEP * costs[place]
    for block, total, order, count in zip(blocks, sums, orders, dropped, strict=True):
        kept = torch.tensor(np.setdiff1d(range(block.conv_pwl.in_channels), order[:count]))
        block.bn3.running_mean -= refit(block.conv_pwl, damped(total["inner"], RIDGE), kept)
        if reduce := getattr(block.se, "conv_reduce", None):
            reduce.bias += refit(reduce, damped(total["pooled"], 100 * RIDGE), kept)
        keep_channels(block, kept)
    return network


def imitate(student: Any, teacher: Any, batches: Iterator[Tensor], steps: int, rate: float) -> None:
    """Both stay in eval mode, so that small batches disturb no normalisation."""
    maps: dict[nn.Module, Tensor] = {}
    for network in (student, teacher):
        network.pyramid.register_forward_hook(lambda layer, _, out: maps.update({layer: out}))
    student.requires_grad_(True)
    student.freeze(8, depthwise=True)
    trained = [weights for weights in student.parameters() if weights.requires_grad]
    # Each tensor moves in proportion to its own size.
    rates = [rate * float(weights.detach().square().mean().sqrt()) for weights in trained]
    optimiser = torch.optim.Adam([{"params": [weights]} for weights in trained], fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rates, steps, pct_start=0.05)
    losses = []
    for step, batch in zip(range(1, steps + 1), batches, strict=False):
        with torch.no_grad():
            logits, offsets = teacher(batch)
        own_logits, own_offsets = student(batch)
        matters = torch.maximum(relevance(logits), relevance(own_logits))
        gaps = torch.cat([own_logits - logits, 3 * (own_offsets - offsets)], -1)
        loss = (matters * gaps.square()).sum() / (matters.sum() + 10 * BATCH)
        loss += sum(map(functional.mse_loss, maps[student.pyramid], maps[teacher.pyramid]))
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(trained, 1)
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
        if step % 100 == 0:
            print(f"Step {step}: loss {np.mean(losses[-100:]):.4f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("config", "model", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--share", type=float, default=0.65, help="of the blocks' cost to keep")
    parser.add_argument("--steps", type=int, default=3500)
    parser.add_argument("--rate", type=float, default=0.0012)
    given = parser.parse_args()
    torch.manual_seed(0)
    card = read_card(given.model, DetectorCard)
    card = card.model_copy(update={"model": card.model.model_copy(update=AS_SHIPPED)})
    teacher = stored_detector(given.model, card).in_torch().to(memory_format=torch.channels_last)
    batches = pictures(load_config(TrainConfig, given.config), card)
    student = pruned(teacher, measure(teacher, batches), given.share)
    imitate(
        student.to(memory_format=torch.channels_last), teacher, batches, given.steps, given.rate
    )
    widths = tuple(block.conv_pwl.in_channels for block in inverted_blocks(student.backbone))
    spec = card.model.model_copy(update={"block_widths": widths})
    save_model(given.out, card.model_copy(update={"model": spec}), student.state_dict())


if __name__ == "__main__":
    main()
