"""Augmentation for what differs between scopes and recorders: colour, light, blur, compression."""

import cv2
import numpy as np

from endocore.image.effects import compressed, defocus, motion_blur

LUMA = np.array([0.299, 0.587, 0.114])
# The cross product with the grey axis: adding a little of it turns every hue.
HUE_TURN = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / np.sqrt(3)


def recoloured(pictures: list[np.ndarray], rng: np.random.Generator) -> list[np.ndarray]:
    """One draw of white balance, hue, saturation, exposure and gamma for all the pictures."""
    saturation = np.exp(rng.uniform(-0.6, 0.4))
    mixing = saturation * np.eye(3) + (1 - saturation) * LUMA + rng.normal(0, 0.12) * HUE_TURN
    mixing *= np.exp(rng.uniform(-0.3, 0.25) + rng.normal(0, 0.06, (3, 1)))
    curve = (255 * np.linspace(0, 1, 256) ** np.exp(rng.uniform(-0.35, 0.35))).astype(np.uint8)
    return [cv2.LUT(cv2.transform(picture, mixing), curve) for picture in pictures]


def motion_blurred(picture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    reach = int(rng.integers(1, max(2, len(picture) // 40) + 1))
    return motion_blur(picture, 2 * reach, rng.uniform(0, np.pi))


def _defocused(picture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return defocus(picture, rng.uniform(0.4, 1.5) * len(picture) / 256)


def _sharpened(picture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    amount = rng.uniform(0.3, 1.2)
    return cv2.addWeighted(picture, 1 + amount, _defocused(picture, rng), -amount, 0)


def _compressed(picture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return compressed(picture, int(rng.integers(30, 85)))


def degraded(picture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    changes = (motion_blurred, _defocused, _sharpened, _compressed)
    return changes[rng.integers(len(changes))](picture, rng)


def spoiled(pictures: list[np.ndarray], rng: np.random.Generator) -> list[np.ndarray]:
    """Blur a run of a clip's later frames, often past recognition.

    Where each frame alone shows the answer, an LSTM learns to ignore its state.
    """
    start = int(rng.integers(1, len(pictures)))
    stop = start + int(rng.integers(2, len(pictures) + 1))
    sigma = rng.uniform(0.02, 0.07) * len(pictures[0])
    if rng.random() < 0.5:
        blurred = [defocus(picture, sigma) for picture in pictures[start:stop]]
    else:
        angle = rng.uniform(0, np.pi)
        blurred = [motion_blur(picture, 5 * sigma, angle) for picture in pictures[start:stop]]
    return [*pictures[:start], *blurred, *pictures[stop:]]
