"""How well a model's scores fit their targets, added up block by block."""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from steepest.arrays import Indices, Matrix, Vector
from steepest.encoding.names import counted
from steepest.files.budget import Budget
from steepest.files.ranking import Ranking
from steepest.rows.families import Family
from steepest.rows.links import likeliest, log_probabilities
from steepest.rows.spill import Spill

MOST_CLASSES_FOR_AUC = 100
_NAMES = {
    "accuracy": "accuracy",
    "log_loss": "log loss",
    "auc": "AUC",
    "mse": "mean squared error",
    "r2": "R²",
    "deviance": "deviance",
    "mean_deviance": "mean deviance",
}


def describe_quality(quality: dict[str, dict[str, float]], coefficients: int | None, how: str = "") -> list[str]:
    """A line for "training" and perhaps "holdout", and a warning if a model with so many `coefficients` is too good.

    `how` ends the advice to leave columns out.
    """
    lines = []
    for part, measures in quality.items():
        known = {name: value for name, value in measures.items() if name != "rows" and not math.isnan(value)}
        rows = counted(int(measures["rows"]), "held-out row" if part == "holdout" else "training row")
        lines.append(f"On {rows}: " + ", ".join(f"{_NAMES[name]} {value:.6g}" for name, value in known.items()))
    training = quality["training"]
    if coefficients is not None and 1 - training.get("r2", 0) < 1e-12 and training["rows"] > 10 * coefficients:
        lines.append(f"The fit is exact. If some columns give the target away, leave them out{how}.")
    return lines


def measure(family: Family, scores: Matrix, y: Vector, weights: Vector | None) -> dict[str, float]:
    """The measures of rows that are all at hand."""
    quality = Quality(family, Budget())
    quality.add(scores, y, weights)
    return quality.measures()


class Quality:
    """Weighted measures by name. `y` holds the places of a logistic model's classes."""

    def __init__(self, family: Family, budget: Budget) -> None:
        self.family, self.budget = family, budget
        self.rows = 0
        self.weight = self.mean = np.float64(0.0)
        self.sums: dict[str, float] = defaultdict(float)
        self.classes: set[int] = set()
        spill: Spill[Any] = Spill(budget.vectors)
        self.rankings: dict[int, Ranking] = defaultdict(lambda: Ranking(spill))

    @np.errstate(all="ignore")
    def add(self, scores: Matrix, y: Vector, weights: Vector | None) -> None:
        each = np.ones(len(y)) if weights is None else weights
        if self.family.classes:
            terms = self._add_classes(scores, y.astype(np.intp), weights)
        else:
            terms = self._add_numbers(scores[:, 0], y, each)
        for name, values in terms.items():
            self.sums[name] += float(each @ values)
        self.rows += len(y)
        self.weight += each.sum()

    def _add_classes(self, scores: Matrix, y: Indices, weights: Vector | None) -> dict[str, Any]:
        logs = log_probabilities(scores)
        if scores.shape[1] == 1:
            self.classes.add(1)
            self.rankings[1].add(scores[:, 0], y == 1, weights)
        elif scores.shape[1] <= MOST_CLASSES_FOR_AUC:
            self.classes.update(np.unique(y).tolist())
            for place, column in enumerate(logs.T):
                self.rankings[place].add(column, y == place, weights)
        return {"accuracy": likeliest(scores) == y, "log_loss": -logs[np.arange(len(y)), y]}

    def _add_numbers(self, scores: Vector, y: Vector, weights: Vector) -> dict[str, Any]:
        predicted = self.family.link.mean(scores)
        terms = {"mse": (y - predicted) ** 2}
        if not self.family.squared_error:
            return terms | {"deviance": self.family.deviances(y, scores)}
        # Squares about the moving mean, as in Welford's method.
        before = self.mean if self.weight else y[np.argmax(weights)]
        self.mean = before + np.float64(weights @ (y - before)) / (self.weight + weights.sum() or 1.0)
        self.sums["variance"] += float(self.weight * (self.mean - before) ** 2)
        return terms | {"variance": (y - self.mean) ** 2}

    @np.errstate(all="ignore")
    def measures(self) -> dict[str, float]:
        means = {name: float(total / self.weight) for name, total in self.sums.items()}
        if self.family.classes:
            areas = [self.rankings[place].area(self.budget.working) for place in sorted(self.classes)]
            return means | {"auc": sum(areas) / len(areas) if areas else math.nan}
        if not self.family.squared_error:
            return {"deviance": self.sums["deviance"], "mean_deviance": means["deviance"], "mse": means["mse"]}
        variance = means["variance"]
        return {"mse": means["mse"], "r2": 1 - means["mse"] / variance if variance else math.nan}
