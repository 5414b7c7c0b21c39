"""The unrolled wall of the tube: columns run around it, rows along it, and both wrap."""

import cv2
import numpy as np

from endocore.image.noise import smooth_noise

WALL_SHAPE = (1024, 512)


def make_wall(rng: np.random.Generator, vessels: float = 1.0) -> np.ndarray:
    """Healthy mucosa as an RGB uint8 tile. `vessels` fades their pattern, from 1 to 0."""
    red = rng.uniform(205, 232)
    green = red * rng.uniform(0.56, 0.68)
    blue = green * rng.uniform(0.74, 0.98)
    flush = 0.035 * smooth_noise(rng, WALL_SHAPE, 60) + 0.015 * smooth_noise(rng, WALL_SHAPE, 4)
    flush += _vessels(rng) * (0.3 * vessels / 255)
    planes = [red * (1 - 0.35 * flush), green * (1 - flush), blue * (1 - 0.85 * flush)]
    return cv2.convertScaleAbs(cv2.merge(planes))


def _vessels(rng: np.random.Generator) -> np.ndarray:
    """Wandering trunks, each with finer branches."""
    canvas = np.zeros(WALL_SHAPE, np.uint8)
    starts = rng.uniform(0, WALL_SHAPE[::-1], (130, 2))
    for steps, shade, branches in [(22, 255, 3), (10, 170, 2), (5, 110, 1)]:
        turns = rng.normal(0, 0.45, (len(starts), steps)).cumsum(axis=1)
        headings = rng.uniform(0, 2 * np.pi, (len(starts), 1)) + turns
        moves = 3 * np.stack([np.cos(headings), np.sin(headings)], axis=2)
        paths = starts[:, None] + moves.cumsum(axis=1) - moves[:, :1]
        for shift in (-WALL_SHAPE[1], 0, WALL_SHAPE[1]):
            lines = list(np.round(paths + np.array([shift, 0])).astype(np.int32))
            cv2.polylines(canvas, lines, False, (shade,))
        starts = paths[:, rng.choice(steps, branches, replace=False)].reshape(-1, 2)
    return cv2.GaussianBlur(canvas, (0, 0), 0.7).astype(np.float32)


def make_relief(rng: np.random.Generator) -> np.ndarray:
    """Two float32 channels: the light and shade of the folds, and how much the wall glints."""
    rows, columns = WALL_SHAPE
    around = np.linspace(0, 2 * np.pi, columns, endpoint=False, dtype=np.float32)
    along = np.arange(rows, dtype=np.float32)[:, None]
    shade = 1 + 0.04 * smooth_noise(rng, WALL_SHAPE, 40)
    crests = np.zeros(WALL_SHAPE, np.float32)
    reach = np.arange(-60, 60)
    places = rng.uniform(24, 52, rows // 38).cumsum()
    for place in places * rows / places[-1]:
        # Haustral rings are tilted, roughly triangular, and higher on one side.
        tilt, lobes, ripple, side = rng.uniform(0, 2 * np.pi, 4)
        bow = 11 * np.cos(around + tilt) + 4.5 * np.cos(3 * around + lobes)
        bow += 1.2 * np.cos(5 * around + ripple)
        height = (rng.uniform(0.55, 0.9) + 0.55 * np.cos(around + side)).clip(0, 1)
        past = (along[: len(reach)] + reach[0] - bow).astype(np.float32)
        behind = 1 / (1 + np.exp(-1.3 * past.clip(-30, 30)))
        face = np.exp(-np.square((past + 4) / 6))
        band = (int(place) + reach) % rows
        shade[band] *= 1 + height * (0.2 * face - 0.5 * behind * np.exp(-np.abs(past) / 13))
        crests[band] += height * face
    glint = smooth_noise(rng, WALL_SHAPE, 3.5) + 0.6 * smooth_noise(rng, WALL_SHAPE, 30) + crests
    return cv2.merge([shade, glint])
