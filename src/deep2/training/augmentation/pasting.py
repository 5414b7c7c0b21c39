"""Pastes polyps, made small, into other pictures. Public sets show mostly large ones."""

import cv2
import numpy as np

from deep2.training.augmentation.geometry import TRIES, Clip
from endocore.video import resize

# A pasted polyp's longer side, as a share of the picture's.
SIDES = (0.055, 0.2)
# A patch is whole out to SOLID times its box's half sides, and has faded at REACH.
SOLID, REACH = 1.1, 1.7
DARKEST_WALL = 45
# Relit by more than this factor, a patch burns out or turns muddy.
MOST_RELIGHTING = 1.4


def _is_clear(region: np.ndarray, clip: Clip, boxes: np.ndarray) -> bool:
    """Whether a rectangle lies inside the picture and touches none of `boxes`."""
    inside = (region[:2] >= 0).all() and (region[2:] <= clip.size).all()
    touching = (boxes[:, :2] < region[2:]) & (boxes[:, 2:4] > region[:2])
    return bool(inside and not touching.all(axis=1).any())


def _cut(clip: Clip, region: np.ndarray) -> np.ndarray:
    x1, y1, x2, y2 = region
    return clip.pictures[-1][y1:y2, x1:x2]


def polyp_patch(donor: Clip, rng: np.random.Generator) -> tuple[np.ndarray, float] | None:
    """One of the last frame's polyps with the wall around it, and its class, if one has room."""
    truth = donor.truths[-1]
    if truth is None or len(truth) == 0:
        return None
    chosen = rng.integers(len(truth))
    box = truth[chosen, :4]
    middle, half = (box[:2] + box[2:]) / 2, (box[2:] - box[:2]) / 2
    # A box at the picture's edge holds only part of its polyp.
    near = np.concatenate([middle - SOLID * half, middle + SOLID * half])
    if half.min() < 2 or not _is_clear(near, donor, np.delete(truth, chosen, axis=0)):
        return None
    size = np.round(2 * REACH * half).astype(int)
    patch = cv2.getRectSubPix(donor.pictures[-1], size.tolist(), (middle - 0.5).tolist())
    return patch, truth[chosen, 4]


def wall_patch(donor: Clip, rng: np.random.Generator) -> np.ndarray | None:
    """A patch without a polyp. Pasted unboxed, it keeps a seam from giving polyps away."""
    truth = donor.truths[-1]
    size = np.maximum(1, donor.size.min() * rng.uniform(0.2, 0.5, 2)).astype(int)
    corner = rng.integers(donor.size - size + 1)
    region = np.concatenate([corner, corner + size])
    return _cut(donor, region) if truth is not None and _is_clear(region, donor, truth) else None


def _is_wall(colour: np.ndarray) -> bool:
    return bool(colour[0] > max(DARKEST_WALL, *colour[1:]))


def _blended(wall: np.ndarray, patch: np.ndarray) -> np.ndarray | None:
    """The patch, lit as the wall is and faded into it. None where it would not fit in."""
    down, across = (np.linspace(-REACH, REACH, side) for side in wall.shape[:2])
    opacity = ((REACH - np.hypot(down[:, None], across)) / (REACH - SOLID)).clip(0, 1)
    seam = (opacity > 0) & (opacity < 1)
    here, there = wall[seam].mean(axis=0), patch[seam].mean(axis=0)
    gain = (here + 8) / (there + 8)
    lit_alike = 1 / MOST_RELIGHTING < gain[0] < MOST_RELIGHTING
    if not (lit_alike and _is_wall(here) and _is_wall(there)) or (wall.max(axis=2) < 10).any():
        return None
    relit = patch * gain
    return (wall + opacity[..., None] * (relit - wall)).clip(0, 255).astype(np.uint8)


def pasted(clip: Clip, patch: np.ndarray, label: float | None, rng: np.random.Generator) -> Clip:
    """A single annotated picture with the patch on free wall, and boxed if it has a `label`."""
    truth = clip.truths[0]
    if len(clip.pictures) > 1 or truth is None:
        return clip
    shape = np.array(patch.shape[1::-1])
    side = REACH * np.exp(rng.uniform(*np.log(SIDES))) * clip.size.max()
    size = np.maximum(6, shape * min(1, side / shape.max())).astype(int)
    small = resize(
        np.ascontiguousarray(np.rot90(patch, 2 * int(rng.integers(2)))), (size[0], size[1])
    )
    for _ in range(TRIES):
        corner = rng.integers(np.maximum(1, clip.size - size + 1))
        region = np.concatenate([corner, corner + size])
        if not _is_clear(region, clip, truth):
            continue
        if (blend := _blended(_cut(clip, region), small)) is not None:
            middle, half = corner + size / 2, size / 2 / REACH
            boxes = [] if label is None else [[*(middle - half), *(middle + half), label]]
            result = Clip([clip.pictures[0].copy()], [np.vstack([truth, *boxes])])
            _cut(result, region)[:] = blend
            return result
    return clip
