"""From pictures to logits, and from logits to calibrated probabilities."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from endocore.runtime import Runner

_BATCH_SIZE = 16
# A level is a score before rounding. The chance that the score is above k is the logistic
# function of SLOPE * (level - k - 0.5), and no level is further than LEVEL_MARGIN off the scale.
SLOPE, LEVEL_MARGIN = 4.0, 0.49
_TEMPERATURES = np.geomspace(0.1, 10, 201)


def logits_of(runner: Runner, pictures: Iterator[np.ndarray]) -> np.ndarray:
    batches = iter(lambda: list(islice(pictures, _BATCH_SIZE)), [])
    return np.concatenate([runner.run(np.stack(batch))[0] for batch in batches])


def _log_softmax(logits: np.ndarray, temperature: float) -> np.ndarray:
    scaled = logits.astype(float) / temperature
    return scaled - np.logaddexp.reduce(scaled, axis=1, keepdims=True)


def softmax(logits: np.ndarray, temperature: float = 1.0) -> np.ndarray:
    return np.exp(_log_softmax(logits, temperature))


def level_chances(levels: np.ndarray, top: int) -> np.ndarray:
    """The chances of the scores from 0 to `top`, on a new last axis."""
    above = 1 / (1 + np.exp(-SLOPE * (levels.astype(float)[..., None] - np.arange(top) - 0.5)))
    return -np.diff(above, prepend=1, append=0)


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """The divisor of the logits with the best likelihood. It never changes the likeliest class."""
    count, classes = logits.shape
    # One imagined example of each class keeps a small, faultless set from proving certainty.
    targets = (count * np.eye(classes)[labels] + 1) / (count + classes)
    return float(
        max(_TEMPERATURES, key=lambda value: (targets * _log_softmax(logits, value)).sum())
    )
