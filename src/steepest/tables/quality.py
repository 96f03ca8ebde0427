"""How well a model's scores fit their targets."""

import math

import numpy as np

from steepest.arrays import Indices, Mask, Matrix, Vector
from steepest.tables.model import likeliest, log_probabilities, mean_of

MOST_CLASSES_FOR_AUC = 100


def measure(model: str, scores: Matrix, y: Vector, weights: Vector | None) -> dict[str, float]:
    """Weighted measures by name. `y` holds the places of a logistic model's classes."""
    weighted = weights is not None
    weights = np.ones(len(y)) if weights is None else weights
    with np.errstate(all="ignore"):
        shares = weights / weights.sum()
        if model == "logistic":
            return _classification(scores, y.astype(np.intp), shares, weighted)
        mean = mean_of(model, scores[:, 0])
        error = float(shares @ (y - mean) ** 2)
        if model == "poisson":
            halves = np.where(y > 0, y * (np.log(y) - scores[:, 0]), 0.0) - y + mean
            deviance = 2 * float(weights @ halves)
            return {"deviance": deviance, "mean_deviance": float(deviance / weights.sum()), "mse": error}
        variance = float(shares @ (y - shares @ y) ** 2)
        return {"mse": error, "r2": 1 - error / variance if variance else math.nan}


def _classification(scores: Matrix, y: Indices, shares: Vector, weighted: bool) -> dict[str, float]:
    logs = log_probabilities(scores)
    ranked = {1: scores[:, 0]}
    if scores.shape[1] > 1:
        ranked = (
            {place: logs[:, place] for place in np.unique(y)} if logs.shape[1] <= MOST_CLASSES_FOR_AUC else {}
        )
    areas = [_area(each, y == place, shares if weighted else None) for place, each in ranked.items()]
    return {
        "accuracy": float(shares @ (likeliest(scores) == y)),
        "log_loss": -float(shares @ logs[np.arange(len(y)), y]),
        "auc": sum(areas) / len(areas) if areas else math.nan,
    }


def _area(scores: Vector, positive: Mask, weights: Vector | None) -> float:
    """The chance that a positive row outscores another, with a tie counting half."""

    def in_order(chosen: Mask) -> tuple[Vector, Vector]:
        if weights is None:
            return np.sort(scores[chosen]), np.ones(np.count_nonzero(chosen))
        order = np.argsort(scores[chosen])
        return scores[chosen][order], weights[chosen][order]

    (ours, our_weights), (others, other_weights) = in_order(positive), in_order(~positive)
    below = np.concatenate([[0.0], np.cumsum(other_weights)])
    beaten = below[np.searchsorted(others, ours, "left")] + below[np.searchsorted(others, ours, "right")]
    return float(our_weights @ beaten / (2 * our_weights.sum() * below[-1]))
