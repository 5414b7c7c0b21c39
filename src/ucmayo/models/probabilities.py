"""From pictures to logits, and from logits to calibrated probabilities."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from endocore.runtime import Runner

_BATCH_SIZE = 16
_TEMPERATURES = np.geomspace(0.1, 10, 201)


def logits_of(runner: Runner, pictures: Iterator[np.ndarray]) -> np.ndarray:
    batches = iter(lambda: list(islice(pictures, _BATCH_SIZE)), [])
    return np.concatenate([runner.run(np.stack(batch))[0] for batch in batches])


def _log_softmax(logits: np.ndarray, temperature: float) -> np.ndarray:
    scaled = logits.astype(float) / temperature
    return scaled - np.logaddexp.reduce(scaled, axis=1, keepdims=True)


def softmax(logits: np.ndarray, temperature: float = 1.0) -> np.ndarray:
    return np.exp(_log_softmax(logits, temperature))


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """The divisor of the logits with the best likelihood. It never changes the likeliest class."""
    count, classes = logits.shape
    # One imagined example of each class keeps a small, faultless set from proving certainty.
    targets = (count * np.eye(classes)[labels] + 1) / (count + classes)
    return float(
        max(_TEMPERATURES, key=lambda value: (targets * _log_softmax(logits, value)).sum())
    )
