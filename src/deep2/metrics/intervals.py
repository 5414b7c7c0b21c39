"""The two ways to put intervals on proportions and rates, and how tables hold them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from endocore.errors import InputError
from endocore.stats import Estimate, bootstrap_rate, clustered_wilson, normal_ratio

METHODS = {
    "patient": "by patient: Wilson on the effective sample size for proportions, "
    "a bootstrap for rates",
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

    def rate(self, events: ArrayLike, patients: ArrayLike, exposure: ArrayLike = 1) -> Estimate:
        if self.method == "normal":
            return normal_ratio(events, exposure)
        return bootstrap_rate(events, patients, exposure)


def flat(**estimates: Estimate) -> dict[str, float | None]:
    """Each estimate as `name`, `name_low` and `name_high`, the form that JSON and CSV hold."""
    return {
        name + suffix: number
        for name, estimate in estimates.items()
        for suffix, number in (
            ("", estimate.value),
            ("_low", estimate.low),
            ("_high", estimate.high),
        )
    }


def estimate_of(row: Mapping[str, Any], name: str) -> Estimate:
    return Estimate(row.get(name), row.get(f"{name}_low"), row.get(f"{name}_high"))
