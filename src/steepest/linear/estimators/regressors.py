"""The generalised linear regressors and the neuron. Each is a family under a name."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, Self

from sklearn.base import RegressorMixin

from steepest.arrays import Array, Vector
from steepest.errors import InputError
from steepest.linear.estimators import inputs
from steepest.linear.estimators.base import LinearModel
from steepest.linear.estimators.docstrings import documented
from steepest.linear.estimators.offsets import Offsets
from steepest.linear.estimators.prediction import means
from steepest.linear.estimators.targets import Coding, Numbers
from steepest.linear.problem import NO_WEIGHT
from steepest.rows.families import BINOMIAL, GAMMA, GAUSSIAN, NEURON, POISSON, Family, tweedie
from steepest.rows.links import raw_scores


@dataclass(repr=False, eq=False)
class Regressor(RegressorMixin, LinearModel):  # type: ignore[misc]
    """The base of the regressors, which name their `_family`."""

    alpha: float | str = 0.0

    __metadata_request__score: ClassVar = {"exposure": True}
    __metadata_request__predict: ClassVar = {"exposure": True}

    @documented
    def predict(self, X: Any, offset: Any = None, exposure: Any = None) -> Vector:
        """The predicted mean of each row.

        Returns
        -------
        ndarray of shape (rows,)
        """
        self._check_fitted()
        return self._predict(X, Offsets(offset, exposure), partial(means, self.family_.link))

    @documented
    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, exposure: Any = None) -> float:
        """D², the share of the deviance that the model explains. For a squared error that is R².

        Returns
        -------
        float
            1 for an exact fit, and 0 for one that is no better than the mean of `y`.
        """
        return self._explained(*self._beside_targets(X, y, sample_weight, Offsets(offset, exposure), raw_scores))

    @documented
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, exposure: Any = None) -> Self:
        """Take one more epoch, on these rows. The rule's state carries over from the last call.

        Returns
        -------
        self
        """
        return self._partial_fit(X, y, sample_weight, Offsets(offset, exposure), None)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags

    def _explained(self, y: Any, scores: Vector, weights: Any) -> float:
        y, weights, _ = inputs.as_row_values(len(scores), y, weights, None)
        # A squared error can be measured on any targets.
        family = self.family_
        y = Numbers(GAUSSIAN if family.squared_error else family, type(self).__name__).encode(y, 0, weights)
        if weights is None:
            return family.explained(y, scores, None)
        if not (counted := weights > 0).any():
            raise InputError(NO_WEIGHT)
        return family.explained(y[counted], scores[counted], weights[counted])

    def _coding(self, classes: Array | None, find: Callable[[], Array]) -> Coding:
        return Numbers(self._family, type(self).__name__)

    def _strength(self, weight: float) -> float | None:
        alpha = inputs.as_alpha("alpha", self.alpha)
        return alpha and alpha / self._alpha_unit(weight)

    def _shaped(self, weights: Array, intercept: Array) -> tuple[Array, Any]:
        return weights[..., 0, :], intercept[:, 0] if intercept.ndim > 1 else float(intercept[0])


@documented
class PoissonRegression(Regressor):
    """Counts or rates, with mean `exposure · exp(w·x + b)`.

    Minimises half the mean deviance, plus the penalty.

    Examples
    --------
    >>> model = PoissonRegression().fit([[0], [1]], [10, 60], exposure=[100, 200])
    >>> model.predict([[0], [1]], exposure=1).round(6).tolist()
    [0.1, 0.3]
    """

    _family = POISSON


@documented
class GammaRegression(Regressor):
    """Positive amounts, with mean `exp(w·x + b)` and a standard deviation in proportion to it.

    Minimises half the mean deviance, plus the penalty.

    Examples
    --------
    >>> GammaRegression().fit([[0], [0], [1], [1]], [1, 3, 10, 30]).predict([[1]]).round(6).tolist()
    [20.0]
    """

    _family = GAMMA


@documented
@dataclass(repr=False, eq=False)
class TweedieRegression(Regressor):
    """Amounts that are often zero, with mean `exp(w·x + b)` and a variance in proportion to `mean**power`.

    Minimises half the mean deviance, plus the penalty.

    Parameters
    ----------
    power : float
        From 1 (Poisson, with its dispersion estimated) to 2 (gamma, which allows no zeros).

    Examples
    --------
    >>> TweedieRegression().fit([[0], [0], [1], [1]], [0, 2, 0, 30]).predict([[1]]).round(6).tolist()
    [15.0]
    """

    power: float = field(default=1.5, kw_only=True)

    @property
    def _family(self) -> Family:
        return tweedie(self.power)


@documented
class BinomialRegression(Regressor):
    """Shares of successes, with mean `1 / (1 + exp(−(w·x + b)))`. `sample_weight` is each row's number of trials.

    Minimises half the mean deviance, plus the penalty.

    Examples
    --------
    >>> model = BinomialRegression().fit([[0], [0], [1]], [1 / 10, 9 / 30, 4 / 5], sample_weight=[10, 30, 5])
    >>> model.predict([[0]]).round(6).tolist()
    [0.25]
    """

    _family = BINOMIAL


@documented
class SigmoidNeuron(Regressor):
    """`p = 1 / (1 + exp(−(w·x + b)))`, for targets from 0 to 1.

    Minimises the mean of `½(p − y)²`, plus the penalty. The loss is not convex, so a `minimum` is local.
    """

    _family = NEURON
