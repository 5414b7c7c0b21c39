"""Severity, which has more than one digit, and where in a video it is worst."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ucmayo.data.frame_table import GRADE_CHANCES
from ucmayo.rule import GRADES

DIGITS = 6


@dataclass(frozen=True)
class Stretch:
    start_s: float
    end_s: float
    mean_grade: float


def expected_grades(graded: pd.DataFrame) -> np.ndarray:
    """Each frame's mean grade under its probabilities, or its `mayo` where a table has none."""
    chances = graded.reindex(columns=GRADE_CHANCES).to_numpy(float)
    with np.errstate(invalid="ignore"):
        expected = chances @ GRADES / chances.sum(axis=1)
    return np.where(np.isnan(expected), graded["mayo"].to_numpy(float), expected)


def severity_of(graded: pd.DataFrame) -> float | None:
    return round(float(expected_grades(graded).mean()), DIGITS) if len(graded) else None


def worst_stretch(graded: pd.DataFrame, grades: np.ndarray, length_s: float) -> Stretch | None:
    """The stretch with the highest mean of `grades`, among those at least half informative."""
    times, steps = graded["time_s"].to_numpy(), graded["step_s"].to_numpy()
    starts = np.arange(len(times))
    # Half a step keeps a timestamp's jitter from adding a frame to the window.
    ends = np.searchsorted(times, times + length_s - steps / 2).clip(starts + 1)

    def window_sums(values: np.ndarray) -> np.ndarray:
        running = np.concatenate([[0], values.cumsum()])
        return running[ends] - running[starts]

    means, covered = window_sums(grades) / (ends - starts), window_sums(steps).round(2)
    candidates = np.flatnonzero(covered >= length_s / 2)
    if not len(candidates):
        return None
    best = candidates[np.lexsort((-covered[candidates], -means[candidates].round(DIGITS)))[0]]
    return Stretch(float(times[best]), float(times[best] + length_s), float(means[best]))
