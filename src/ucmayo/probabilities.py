"""From pictures to logits, and from logits to calibrated probabilities."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

import numpy as np

from endocore.runtime import Runner

BATCH_SIZE = 8
_TEMPERATURES = np.geomspace(0.1, 10, 201)

ItemT = TypeVar("ItemT")


def batches(items: Iterable[ItemT]) -> Iterator[list[ItemT]]:
    remaining = iter(items)
    while batch := list(islice(remaining, BATCH_SIZE)):
        yield batch


def logits_of(runner: Runner, pictures: Iterable[np.ndarray]) -> np.ndarray:
    return np.concatenate([runner.run(np.stack(batch))[0] for batch in batches(pictures)])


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
