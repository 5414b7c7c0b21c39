"""Folds that keep each patient whole and share out the classes."""

import numpy as np
from numpy.typing import ArrayLike


def patient_folds(labels: ArrayLike, patients: ArrayLike, folds: int, seed: int = 0) -> np.ndarray:
    """A fold from 0 for each row, whatever the rows' order. None is empty if patients suffice.

    scikit-learn's `StratifiedGroupKFold` refuses the small sets in which every class is rarer
    than the folds are many, and can leave a fold empty.
    """
    _, patient = np.unique(np.asarray(patients), return_inverse=True)
    _, label = np.unique(np.asarray(labels), return_inverse=True)
    shares = np.zeros((patient.max() + 1, label.max() + 1))
    np.add.at(shares, (patient, label), 1)
    shares /= shares.sum(axis=0)
    shuffled = np.random.default_rng(seed).permutation(len(shares))
    filled, fold_of = np.zeros((folds, shares.shape[1])), np.zeros(len(shares), int)
    # The weightiest patients first, each into the fold that holds the least of their classes.
    for one in shuffled[np.argsort(-shares[shuffled].max(axis=1), kind="stable")]:
        fold_of[one] = np.lexsort((filled.sum(axis=1), filled @ shares[one]))[0]
        filled[fold_of[one]] += shares[one]
    return fold_of[patient]
