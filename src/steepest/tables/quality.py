"""How well a model's scores fit their targets."""

import math

import numpy as np

from steepest.arrays import Mask, Matrix, Vector
from steepest.tables.model import log_probabilities, mean_of

MOST_CLASSES_FOR_AUC = 100


def measure(model: str, scores: Matrix, y: Vector, weights: Vector | None) -> dict[str, float]:
    """Weighted measures by name. `y` holds the places of a logistic model's classes."""
    weights = np.ones(len(y)) if weights is None else weights
    with np.errstate(all="ignore"):
        shares = weights / weights.sum()
        if model == "logistic":
            return _classification(scores, y.astype(np.intp), shares)
        mean = mean_of(model, scores[:, 0])
        error = float(shares @ (y - mean) ** 2)
        if model == "poisson":
            halves = np.where(y > 0, y * (np.log(y) - scores[:, 0]), 0.0) - y + mean
            deviance = 2 * float(weights @ halves)
            return {"deviance": deviance, "mean_deviance": float(deviance / weights.sum()), "mse": error}
        variance = float(shares @ (y - shares @ y) ** 2)
        return {"mse": error, "r2": 1 - error / variance if variance else math.nan}


def _classification(scores: Matrix, y: np.typing.NDArray[np.intp], shares: Vector) -> dict[str, float]:
    logs = log_probabilities(scores)
    if scores.shape[1] == 1:
        areas = [_area(scores[:, 0], y == 1, shares)]
    else:
        present: list[int] = np.unique(y).tolist() if logs.shape[1] <= MOST_CLASSES_FOR_AUC else []
        areas = [_area(logs[:, place], y == place, shares) for place in present]
    return {
        "accuracy": float(shares @ (logs.argmax(axis=1) == y)),
        "log_loss": -float(shares @ logs[np.arange(len(y)), y]),
        "auc": sum(areas) / len(areas) if areas else math.nan,
    }


def _area(scores: Vector, positive: Mask, shares: Vector) -> float:
    """The chance that a positive row outscores another, with a tie counting half."""
    order = np.argsort(scores)
    starts = np.flatnonzero(np.diff(scores[order], prepend=-np.inf) != 0)
    positives = np.add.reduceat((shares * positive)[order], starts)
    others = np.add.reduceat((shares * ~positive)[order], starts)
    return float(positives @ (np.cumsum(others) - others / 2) / (positives.sum() * others.sum()))
