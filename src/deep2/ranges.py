"""From ranges of whole numbers, such as frames, to their members and back."""

from collections.abc import Iterable

import numpy as np


def expand(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every number in each half-open range, as (which range, number)."""
    lengths = (stops - starts).clip(0)
    owner = np.repeat(np.arange(len(starts)), lengths)
    return owner, np.arange(len(owner)) + (starts + lengths - np.cumsum(lengths))[owner]


def run_bounds(joined: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """First and last index of each run of `count` items; `joined[i]` ties item i + 1 to item i."""
    breaks = np.flatnonzero(~joined)
    return np.append(0, breaks + 1)[:count], np.append(breaks, count - 1)[:count]


def runs_of(frames: Iterable[int] | np.ndarray) -> list[tuple[int, int]]:
    """(first, last) of each run of consecutive frames."""
    ordered = np.unique(np.fromiter(frames, dtype=int))
    runs = np.split(ordered, np.flatnonzero(np.diff(ordered) > 1) + 1)
    return [(int(run[0]), int(run[-1])) for run in runs if len(run)]
