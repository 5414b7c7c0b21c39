"""Random fields from which textures and patches are made."""

import cv2
import numpy as np


def smooth_noise(rng: np.random.Generator, shape: tuple[int, int], grain: float) -> np.ndarray:
    """Float32 noise of mean 0 and deviation 1 that tiles, with blobs about `grain` pixels wide."""
    rows, columns = (max(2, round(side / grain)) for side in shape)
    coarse = np.pad(rng.standard_normal((rows, columns), np.float32), 2, mode="wrap")
    down, across = round(2 * shape[0] / rows), round(2 * shape[1] / columns)
    padded = (shape[1] + 2 * across, shape[0] + 2 * down)
    fine = cv2.resize(coarse, padded, interpolation=cv2.INTER_CUBIC)
    fine = fine[down : down + shape[0], across : across + shape[1]]
    return (fine - fine.mean()) / (fine.std() + 1e-6)
