"""An ordinal head on frozen features: one direction of severity, and grades along it.

Ridge regression on the grade gives the direction. Folds inside the training patients choose its
penalty, and their held-out values fit an adjacent-category logit: grade k has the logit
k * slope * value + bias[k]. That is a linear layer, so the result is an ordinary classifier.
"""

import numpy as np
import pandas as pd
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.linear_model import Ridge

from endocore.patients import patient_folds
from ucmayo.rule import GRADES
from ucmayo.training.config import Recipe
from ucmayo.training.examples import draw_chances
from ucmayo.training.features import FrozenBackbone
from ucmayo.training.fitting import Fitted

_PENALTIES = np.geomspace(1, 1e5, 11)
_INNER_FOLDS = 5
# Keeps the slope finite where the grades do not overlap.
_SLOPE_PENALTY = 0.01
_NEVER = -1e4  # the bias of a grade without pictures


def _ridges(features: np.ndarray, grades: np.ndarray, weights: np.ndarray) -> Ridge:
    """A regression for each penalty."""
    return Ridge(_PENALTIES).fit(features, np.tile(grades, (len(_PENALTIES), 1)).T, weights)


def _link(values: np.ndarray, grades: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """The slope and the biases under which the grades are likeliest."""
    absent = np.where(np.isin(GRADES, grades), 0, _NEVER)

    def cost(numbers: np.ndarray) -> float:
        logits = np.outer(numbers[0] * values, GRADES) + numbers[1:] + absent
        chosen = log_softmax(logits, axis=1)[np.arange(len(grades)), grades]
        return (_SLOPE_PENALTY * numbers[0] ** 2 - weights @ chosen) / len(grades)

    bounds = [(0, None)] + [(None, None)] * len(GRADES)
    numbers = minimize(cost, np.r_[1, -np.square(GRADES) / 2], bounds=bounds).x
    return numbers[0], numbers[1:] + absent


def ordinal_head(
    features: np.ndarray, grades: np.ndarray, weights: np.ndarray, patients: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The weight and bias of a linear layer from features to the grades' logits."""
    features, weights = features.astype(float), weights / weights.mean()
    mean, spread = features.mean(axis=0), features.std(axis=0)
    spread += 1e-3 * spread.mean() + 1e-12
    standard = (features - mean) / spread
    folds = patient_folds(grades, patients, min(_INNER_FOLDS, len(set(patients))), seed)
    held_out = np.zeros((len(grades), len(_PENALTIES)))
    for fold in np.unique(folds):
        # A single patient, as at the start of a learning curve, can only be judged on themselves.
        rest = folds != fold if folds.any() else folds == fold
        ridges = _ridges(standard[rest], grades[rest], weights[rest])
        held_out[folds == fold] = ridges.predict(standard[folds == fold])
    best = np.argmin(weights @ (held_out - grades[:, None]) ** 2)
    slope, biases = _link(held_out[:, best], grades, weights)
    ridges = _ridges(standard, grades, weights)
    direction, steps = ridges.coef_[best] / spread, slope * np.array(GRADES)
    return np.outer(steps, direction), steps * (ridges.intercept_[best] - mean @ direction) + biases


def fit_on_features(recipe: Recipe, backbone: FrozenBackbone, train: pd.DataFrame) -> Fitted:
    weight, bias = ordinal_head(
        np.stack(train["features"]),
        train["label"].to_numpy(),
        draw_chances(train, recipe.balance),
        train["patient_id"].to_numpy(),
        recipe.train.seed,
    )
    head = {"weight": torch.tensor(weight).float(), "bias": torch.tensor(bias).float()}
    return Fitted(
        backbone.with_head(head), lambda rows: np.stack(rows["features"]) @ weight.T + bias
    )
