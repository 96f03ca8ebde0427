"""The parameters that the four estimators share, and what each means for a fit."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier

from steepest.arrays import Vector
from steepest.core.settings import Settings, make_settings
from steepest.errors import InputError, check_count
from steepest.functions.inputs import read_bounds
from steepest.linear.estimators import inputs
from steepest.linear.path import Split, given_splits, random_splits
from steepest.linear.penalty import Penalty
from steepest.linear.problem import Problem

_DESCENT_OPTIONS = (
    "method", "lr", "schedule", "batch_size", "shuffle", "max_iter", "tol", "gtol", "ftol", "callback",
    "random_state", "progress",
)  # fmt: skip


@dataclass(repr=False, eq=False, kw_only=True)
class Parameters(BaseEstimator):  # type: ignore[misc]
    """They are described in docs/models.md, and checked when a fit reads them."""

    l1_ratio: float = 0.0
    penalty_weights: Any = None
    bounds: Any = None
    fit_intercept: bool = True
    standard_errors: bool = False
    warm_start: bool = False
    cv: Any = 5
    method: Any = "auto"
    lr: float | str = "auto"
    schedule: Any = None
    batch_size: int | None = None
    shuffle: bool = True
    max_iter: int | None = None
    tol: float | None = None
    gtol: float | None = None
    ftol: float | None = None
    reduction: str = "mean"
    random_state: Any = None
    n_jobs: int | None = None
    callback: Callable[[Any], object] | None = None
    progress: bool = False

    def _alpha(self, weight: float) -> float | None:
        """The penalty's strength on rows of this total weight, or None to cross-validate it."""
        raise NotImplementedError

    def _settings(self, **changes: Any) -> Settings:
        return make_settings(**{name: getattr(self, name) for name in _DESCENT_OPTIONS} | changes)

    def _penalty(self, problem: Problem, weight: float | None = None) -> Penalty:
        count, weights = problem.rows.n_columns, None
        if self.penalty_weights is not None:
            listed = inputs.per_column("penalty_weights", self.penalty_weights, problem.names, count, 1.0)
            weights = inputs.as_numbers("penalty_weights", listed, low=0)
        ratio = float(inputs.as_numbers("l1_ratio", self.l1_ratio, 0, 1).item())
        alpha = self._alpha(weight or problem.totals.weight) or 0.0
        bounds = self.bounds
        if isinstance(bounds, Mapping):
            bounds = inputs.per_column("bounds", bounds, problem.names, count, (None, None))
        box = read_bounds(bounds, count, problem.names)
        return Penalty(alpha, ratio, weights, None if box is None else (box.lower, box.upper))

    def _gain(self, problem: Problem) -> float:
        if self.reduction not in ("mean", "sum"):
            raise InputError(f'reduction must be "mean" or "sum"; got {self.reduction!r}')
        return problem.totals.weight if self.reduction == "sum" else 1.0

    def _splits(self, problem: Problem, X: Any, y: Any) -> list[Split]:
        if isinstance(self.cv, Integral):
            return random_splits(problem, check_count("cv", self.cv, least=2))
        if inputs.is_lazy(X):
            raise InputError("cv must be a number of folds on Dask data, since a splitter would fetch the rows")
        from sklearn.model_selection import check_cv

        try:
            pairs = list(check_cv(self.cv, y, classifier=is_classifier(self)).split(X, y))
            splits = given_splits(problem.rows.n_rows, pairs)
        except (IndexError, TypeError, ValueError) as error:
            advice = "For groups, pass cv=list(splitter.split(X, y, groups))."
            raise InputError(f"cv cannot be used: {str(error).rstrip('.')}. {advice}") from error
        if not splits:
            raise InputError("cv has no folds")
        return splits

    def _start(self, problem: Problem, weights: Any, intercept: Any, warm: bool) -> Vector | None:
        if warm and hasattr(self, "coef_"):
            weights = self.coef_ if weights is None else weights
            intercept = self.intercept_ if intercept is None and problem.fit_intercept else intercept
        if weights is None and intercept is None:
            return None
        if intercept is not None and not problem.fit_intercept:
            raise InputError("intercept_init cannot be used with fit_intercept=False")
        width, count = problem.family.width, problem.rows.n_columns
        weights = inputs.as_numbers("coef_init", np.zeros((width, count)) if weights is None else weights)
        intercept = inputs.as_numbers("intercept_init", 0.0 if intercept is None else intercept).ravel()
        if np.atleast_2d(weights).shape != (width, count) or intercept.size not in (1, width):
            raise InputError(
                f"coef_init (or warm_start's coef_) must have shape {(width, count)} "
                f"and intercept_init {width} value(s); got {weights.shape} and {intercept.size}"
            )
        return problem.flatten(weights, intercept)
