"""The two ways to put intervals on proportions and rates."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from endocore.errors import InputError
from endocore.stats import Estimate, bootstrap_mean, bootstrap_rate, clustered_wilson, normal_ratio

# Resampling millions of scores is too slow, so intervals pool them into this many bins a class.
BINS = 128
METHODS = {
    "patient": "by patient, to allow for one patient's polyps and videos being alike (Wilson's on "
    "the effective sample size for proportions, and a bootstrap for rates)",
    "normal": "by the normal approximation, which takes polyps and videos as independent",
}


@dataclass(frozen=True)
class Intervals:
    method: str = "patient"

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"Unknown intervals `{self.method}`. Choose {' or '.join(METHODS)}.")

    def share(self, successes: ArrayLike, patients: ArrayLike, trials: ArrayLike = 1) -> Estimate:
        if self.method == "normal":
            return normal_ratio(successes, trials, most=1)
        return clustered_wilson(successes, patients, trials)

    def mean(self, values: ArrayLike, patients: ArrayLike) -> Estimate:
        return normal_ratio(values) if self.method == "normal" else bootstrap_mean(values, patients)

    def rate(self, events: ArrayLike, patients: ArrayLike, exposure: ArrayLike = 1) -> Estimate:
        if self.method == "normal":
            return normal_ratio(events, exposure)
        return bootstrap_rate(events, patients, exposure)


def quantile_edges(ascending: np.ndarray, bins: int = BINS) -> np.ndarray:
    return ascending[np.linspace(0, len(ascending) - 1, min(bins, len(ascending))).astype(int)]
