"""Geometric augmentation. One draw moves a whole clip's pictures and boxes together."""

from dataclasses import dataclass

import numpy as np

from deep2.training.config import AugmentSettings
from endocore.video import resize

MIN_VISIBLE_SHARE = 0.15
MIN_BOX_SIDE = 2
TRIES = 20


@dataclass(frozen=True)
class Clip:
    """Pictures of one size, each with rows of x1, y1, x2, y2, class, or None if not annotated."""

    pictures: list[np.ndarray]
    truths: list[np.ndarray | None]

    @property
    def size(self) -> np.ndarray:
        return np.array(self.pictures[0].shape[1::-1])


def _moved(truth: np.ndarray | None, scale: np.ndarray, shift: np.ndarray) -> np.ndarray | None:
    if truth is None:
        return None
    corners = truth[:, :4].reshape(-1, 2, 2) * scale + shift
    return np.column_stack([np.sort(corners, axis=1).reshape(-1, 4), truth[:, 4]])


def _visible(truth: np.ndarray | None, size: np.ndarray) -> np.ndarray | None:
    if truth is None:
        return None
    inside = np.column_stack([truth[:, :4].clip(0, np.tile(size, 2)), truth[:, 4]])
    sides, whole = inside[:, 2:4] - inside[:, :2], truth[:, 2:4] - truth[:, :2]
    enough = sides.prod(axis=1) >= MIN_VISIBLE_SHARE * whole.prod(axis=1)
    return inside[enough & (sides.min(axis=1) >= MIN_BOX_SIDE)]


def window(clip: Clip, corner: np.ndarray, size: np.ndarray) -> Clip:
    """The part of a clip from `corner` on. What lies outside its pictures is black."""
    start, stop = corner.clip(0, clip.size), (corner + size).clip(0, clip.size)
    (left, top), (right, bottom) = start - corner, stop - corner
    pictures = [np.zeros((size[1], size[0], 3), np.uint8) for _ in clip.pictures]
    for canvas, picture in zip(pictures, clip.pictures, strict=True):
        canvas[top:bottom, left:right] = picture[start[1] : stop[1], start[0] : stop[0]]
    return Clip(pictures, [_visible(_moved(t, np.ones(2), -corner), size) for t in clip.truths])


def _scaled(clip: Clip, factor: float) -> Clip:
    size = np.maximum(1, np.round(clip.size * factor)).astype(int)
    pictures = [resize(picture, (size[0], size[1])) for picture in clip.pictures]
    return Clip(pictures, [_moved(t, size / clip.size, np.zeros(2)) for t in clip.truths])


def _mirrored(clip: Clip, axes: np.ndarray) -> Clip:
    steps = np.where(axes, -1, 1)
    pictures = [picture[:: steps[1], :: steps[0]] for picture in clip.pictures]
    return Clip(pictures, [_moved(truth, steps, clip.size * axes) for truth in clip.truths])


def _transposed(clip: Clip) -> Clip:
    truths = [None if truth is None else truth[:, [1, 0, 3, 2, 4]] for truth in clip.truths]
    return Clip([picture.swapaxes(0, 1) for picture in clip.pictures], truths)


def _random_crop(clip: Clip, settings: AugmentSettings, rng: np.random.Generator) -> Clip:
    for _ in range(TRIES):
        area = rng.uniform(*settings.crop_area) * clip.size.prod()
        aspect = np.exp(rng.uniform(*np.log(settings.crop_aspect)))
        size = np.maximum(1, np.sqrt([area * aspect, area / aspect])).astype(int)
        if (size <= clip.size).all():
            return window(clip, rng.integers(clip.size - size + 1), size)
    return clip


def place(clip: Clip, side: int, settings: AugmentSettings, rng: np.random.Generator) -> Clip:
    """Crop, mirror and zoom a clip at random, and set it on a square of `side` pixels."""
    rng.random()  # unused, but stored runs resume exactly only with this draw
    if settings.flips:
        clip = _mirrored(clip, rng.random(2) < 0.5)
    if settings.transpose and rng.random() < 0.5:
        clip = _transposed(clip)
    clip = _random_crop(clip, settings, rng)
    clip = _scaled(clip, np.exp(rng.uniform(*np.log(settings.zoom))) * side / clip.size.max())
    corner = np.round((clip.size - side) * rng.random(2)).astype(int)
    return window(clip, corner, np.array([side, side]))


def mosaic(tiles: list[Clip]) -> Clip:
    """Four square clips as one, which shows smaller polyps, and more of them a step."""
    corners = np.array([(0, 0), (1, 0), (0, 1), (1, 1)]) * tiles[0].size
    pictures, truths = [], []
    for frame in range(len(tiles[0].pictures)):
        parts = [tile.pictures[frame] for tile in tiles]
        pictures.append(np.vstack([np.hstack(parts[:2]), np.hstack(parts[2:])]))
        moved = [
            _moved(tile.truths[frame], np.ones(2), corner)
            for tile, corner in zip(tiles, corners, strict=True)
        ]
        known = [truth for truth in moved if truth is not None]
        truths.append(np.concatenate(known) if len(known) == len(tiles) else None)
    return Clip(pictures, truths)


def drifting(still: Clip, frames: int, rng: np.random.Generator) -> Clip:
    """A still as a clip: the camera pans across it at up to 3% of its size a frame."""
    travel = still.size * rng.uniform(-0.03, 0.03, 2) * min(frames - 1, 8)
    path = np.linspace(np.maximum(-travel, 0), np.maximum(travel, 0), frames).astype(int)
    views = [window(still, corner, still.size - path.max(axis=0)) for corner in path]
    return Clip([view.pictures[0] for view in views], [view.truths[0] for view in views])
