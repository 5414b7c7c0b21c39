"""Agreement between two sets of Mayo scores, with intervals that treat the patient as the unit."""

from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from endocore.errors import InputError
from endocore.stats import Estimate, bootstrap_sums, clustered_wilson, flat_with_pairs
from ucmayo.rule import FIRST_ACTIVE_GRADE, GRADES

_DISTANCE = abs(np.subtract.outer(GRADES, GRADES))
DISAGREEMENT = {"linear": _DISTANCE, "quadratic": _DISTANCE**2}

Weights = Literal["linear", "quadratic"]


def _grades(scores: ArrayLike) -> np.ndarray:
    values = np.ravel(scores).tolist()
    if wrong := [value for value in values if value not in set(GRADES)]:
        raise InputError(f"{wrong[0]!r} is no Mayo score. Give 0 to 3, or leave the pair out.")
    return np.array(values, int)


def _cells(reference: ArrayLike, predicted: ArrayLike) -> np.ndarray:
    """Each pair of grades as a flattened confusion matrix of its own."""
    cell = _grades(reference) * len(GRADES) + _grades(predicted)
    return np.eye(len(GRADES) ** 2, dtype=int)[cell]


def confusion(reference: ArrayLike, predicted: ArrayLike) -> np.ndarray:
    """Rows are the reference."""
    return _cells(reference, predicted).sum(axis=0).reshape(_DISTANCE.shape)


def _kappa_of_cells(sums: np.ndarray, weights: Weights) -> np.ndarray:
    matrices, cost = sums.reshape(-1, *_DISTANCE.shape), DISAGREEMENT[weights]
    by_chance = np.einsum("ni,ij,nj->n", matrices.sum(axis=2), cost, matrices.sum(axis=1))
    with np.errstate(invalid="ignore"):
        return 1 - matrices.sum(axis=(1, 2)) * (matrices * cost).sum(axis=(1, 2)) / by_chance


def kappa(reference: ArrayLike, predicted: ArrayLike, weights: Weights = "quadratic") -> float:
    """Cohen's weighted kappa on the 0 to 3 scale; NaN if both sides give one and the same grade."""
    return float(_kappa_of_cells(confusion(reference, predicted), weights)[0])


@dataclass(frozen=True)
class Agreement:
    """Two sets of Mayo scores, compared. Intervals are 95%, by patient.

    JSON has `count`, `confusion`, and each estimate as `NAME`, `NAME_low`, `NAME_high` and the pair
    `NAME_interval`.
    """

    confusion: np.ndarray
    """Counts by the reference's score (rows) and the other (columns)."""
    exact: Estimate
    """The share with the same score."""
    within_one: Estimate
    """The share that are at most one grade apart."""
    remission_accuracy: Estimate
    """The share that agree on Mayo 0–1 against 2–3. Reports call it Improvement."""
    kappa_quadratic: Estimate
    """Cohen's kappa with quadratic weights, on the fixed scale 0 to 3. It has no interval if every
    resample gives the same value."""
    kappa_linear: Estimate
    """Likewise with linear weights."""

    @property
    def count(self) -> int:
        """The number of pairs."""
        return int(self.confusion.sum())

    @property
    def summary(self) -> dict[str, Any]:
        return {"count": self.count, "confusion": self.confusion} | flat_with_pairs(
            **{name: getattr(self, name) for name in asdict(self) if name != "confusion"}
        )


def without_empty_interval(estimate: Estimate) -> Estimate:
    """Where every resample gives the same value, a bootstrap knows nothing about the spread."""
    return Estimate(estimate.value) if estimate.low == estimate.high else estimate


def _kappa_estimate(cells: np.ndarray, patients: np.ndarray, weights: Weights) -> Estimate:
    statistic = partial(_kappa_of_cells, weights=weights)
    return without_empty_interval(bootstrap_sums(statistic, cells, patients))


def measure_agreement(
    reference: ArrayLike, predicted: ArrayLike, patients: ArrayLike | None = None
) -> Agreement:
    """Compare two lists of Mayo scores. Without `patients`, each pair counts as a patient."""
    reference, predicted = _grades(reference), _grades(predicted)
    patients = np.arange(len(reference)) if patients is None else np.asarray(patients)
    if not 0 < len(reference) == len(predicted) == len(patients):
        raise InputError("Scores must come in pairs. Give lists of one length, and not empty.")
    cells = _cells(reference, predicted)
    same_state = (reference >= FIRST_ACTIVE_GRADE) == (predicted >= FIRST_ACTIVE_GRADE)
    return Agreement(
        confusion=confusion(reference, predicted),
        exact=clustered_wilson(reference == predicted, patients),
        within_one=clustered_wilson(abs(reference - predicted) <= 1, patients),
        remission_accuracy=clustered_wilson(same_state, patients),
        kappa_quadratic=_kappa_estimate(cells, patients, "quadratic"),
        kappa_linear=_kappa_estimate(cells, patients, "linear"),
    )


def kappa_difference(
    reference: ArrayLike, first: ArrayLike, second: ArrayLike, patients: ArrayLike
) -> Estimate:
    """The quadratic kappa of `first` less that of `second`, on the same resampled patients."""

    def difference(sums: np.ndarray) -> np.ndarray:
        one, other = (_kappa_of_cells(half, "quadratic") for half in np.hsplit(sums, 2))
        return one - other

    cells = np.hstack([_cells(reference, first), _cells(reference, second)])
    return without_empty_interval(bootstrap_sums(difference, cells, patients))
