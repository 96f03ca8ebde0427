"""The three regressors. Each is a loss and a range of targets."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin

from steepest.arrays import Array, Matrix, Vector
from steepest.linear.estimators.base import LinearModel
from steepest.linear.estimators.inputs import as_alpha, gathered
from steepest.linear.estimators.prediction import means
from steepest.linear.estimators.targets import Coding, Numbers
from steepest.linear.problem import Problem
from steepest.rows.losses import NEURON, POISSON, SQUARED, Loss


@dataclass(repr=False, eq=False)
class Regressor(RegressorMixin, LinearModel):  # type: ignore[misc]
    alpha: float | str = 0.0

    _loss: ClassVar[Loss]
    _targets: ClassVar[tuple[float, float]] = (-np.inf, np.inf)

    def predict(self, X: Any, offset: Any = None) -> Vector:
        """The predicted mean for each row."""
        return self._predict(X, offset, partial(means, self._loss.tag))

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """R², the share of the variance that the model explains."""
        from sklearn.metrics import r2_score

        y, predictions, sample_weight = gathered(y, self.predict(X, offset), sample_weight)
        return float(r2_score(y, predictions, sample_weight=sample_weight))

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """One more epoch, on these rows. The rule's state carries over from the last call."""
        return self._partial_fit(X, y, sample_weight, offset, None)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self._targets[0] == 0
        return tags

    def _coding(self, classes: Array | None, find: Callable[[], Array]) -> Coding:
        return Numbers(self._loss, *self._targets, type(self).__name__)

    def _alpha(self, weight: float) -> float | None:
        return as_alpha("alpha", self.alpha)

    def _store(self, weights: Matrix, intercept: Vector, problem: Problem) -> None:
        self.coef_, self.intercept_ = weights[0], float(intercept[0])


class LinearRegression(Regressor):
    """Least squares: minimises the mean of `½(w·x + b − y)²`, plus the penalty.

    >>> model = LinearRegression().fit([[0], [1], [2]], [1, 3, 5])
    >>> round(float(model.coef_[0]), 9), round(model.intercept_, 9)
    (2.0, 1.0)
    """

    _loss = Loss(SQUARED)


class PoissonRegression(Regressor):
    """Counts or rates with mean `exp(w·x + b + offset)`.

    Minimises half the mean deviance, plus the penalty.
    """

    _loss = Loss(POISSON)
    _targets = (0.0, np.inf)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """D², the share of the deviance that the model explains, as for scikit-learn's `PoissonRegressor`."""
        from sklearn.metrics import d2_tweedie_score

        y, predictions, sample_weight = gathered(y, self.predict(X, offset), sample_weight)
        return float(d2_tweedie_score(y, predictions, sample_weight=sample_weight, power=1))


class SigmoidNeuron(Regressor):
    """`p = 1 / (1 + exp(−(w·x + b)))` for targets in [0, 1].

    Minimises the mean of `½(p − y)²`, plus the penalty. The loss is not convex, so a `minimum` is local.
    """

    _loss = Loss(NEURON)
    _targets = (0.0, 1.0)
