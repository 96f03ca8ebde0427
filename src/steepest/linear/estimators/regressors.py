"""The regressors. Each is a family under a name."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

from sklearn.base import RegressorMixin

from steepest.arrays import Array, Matrix, Vector
from steepest.linear.estimators.base import LinearModel
from steepest.linear.estimators.inputs import as_alpha, as_row_values, gathered
from steepest.linear.estimators.prediction import means
from steepest.linear.estimators.targets import Coding, Numbers
from steepest.linear.problem import Problem
from steepest.rows.families import BINOMIAL, GAMMA, GAUSSIAN, NEURON, POISSON, Family, tweedie
from steepest.rows.links import raw_scores


@dataclass(repr=False, eq=False)
class Regressor(RegressorMixin, LinearModel):  # type: ignore[misc]
    alpha: float | str = 0.0

    @property
    def _family(self) -> Family:
        raise NotImplementedError

    def predict(self, X: Any, offset: Any = None) -> Vector:
        """The predicted mean for each row."""
        self._check_fitted()
        return self._predict(X, offset, partial(means, self.family_.link))

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """D², the share of the deviance that the model explains. For a squared error that is R²."""
        y, scores, weights = gathered(y, self._predict(X, offset, raw_scores), sample_weight)
        y, weights, _ = as_row_values(len(scores), y, weights, None)
        return self.family_.explained(Numbers(self.family_, type(self).__name__).encode(y), scores, weights)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """One more epoch, on these rows. The rule's state carries over from the last call."""
        return self._partial_fit(X, y, sample_weight, offset, None)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self._family.low == 0
        return tags

    def _coding(self, classes: Array | None, find: Callable[[], Array]) -> Coding:
        return Numbers(self._family, type(self).__name__)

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

    _family = GAUSSIAN


class PoissonRegression(Regressor):
    """Counts or rates with mean `exp(w·x + b + offset)`.

    Minimises half the mean deviance, plus the penalty.
    """

    _family = POISSON


class GammaRegression(Regressor):
    """Positive amounts with mean `exp(w·x + b + offset)`, whose spread is in proportion to it.

    Minimises half the mean deviance, plus the penalty.
    """

    _family = GAMMA


@dataclass(repr=False, eq=False)
class TweedieRegression(Regressor):
    """Amounts that may be zero, with mean `exp(w·x + b + offset)` and a variance in proportion to `mean**power`.

    Minimises half the mean deviance, plus the penalty.
    """

    power: float = field(default=1.5, kw_only=True)

    @property
    def _family(self) -> Family:
        return tweedie(self.power)


class BinomialRegression(Regressor):
    """Shares of successes with mean `1 / (1 + exp(−(w·x + b)))`. `sample_weight` is each row's number of trials.

    Minimises half the mean deviance, plus the penalty.
    """

    _family = BINOMIAL


class SigmoidNeuron(Regressor):
    """`p = 1 / (1 + exp(−(w·x + b)))` for targets in [0, 1].

    Minimises the mean of `½(p − y)²`, plus the penalty. The loss is not convex, so a `minimum` is local.
    """

    _family = NEURON
