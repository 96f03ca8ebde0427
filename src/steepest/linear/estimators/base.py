"""What the estimators share: the road from `fit` to a trained model."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from steepest.arrays import Array, Matrix, Vector
from steepest.core.inference import Summary
from steepest.core.result import Result
from steepest.core.settings import Settings
from steepest.errors import InputError
from steepest.linear.estimators import inputs
from steepest.linear.estimators.parameters import Parameters
from steepest.linear.estimators.prediction import predict_rows
from steepest.linear.estimators.sources import NO_BATCHES_ON_DASK, local_rows
from steepest.linear.estimators.targets import Coding
from steepest.linear.first_order.incremental import AUTO_BATCH_SIZE, Stream
from steepest.linear.first_order.objective import RuleObjective
from steepest.linear.path import PenaltyPath, candidate_alphas, cross_validate
from steepest.linear.problem import Problem
from steepest.linear.standard_errors import summarise
from steepest.linear.training import train
from steepest.rows.block import Predictor
from steepest.rows.families import Family
from steepest.rows.sources.base import Rows
from steepest.rows.threads import count_threads, single_threaded_blas


class LinearModel(Parameters):
    """The base of the estimators."""

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        coef_init: Any = None,
        intercept_init: Any = None,
        offset: Any = None,
        feature_names: Sequence[str] | None = None,
    ) -> Self:
        """Train on `X` of shape (rows, columns): dense, sparse, a `np.memmap`, or a Dask array or frame.

        `offset` is added to each row's score. `feature_names` names the columns of an array in messages and
        in `summary()`. Any verdict but `minimum` raises a `ConvergenceWarning`. If the input is refused, the
        estimator is left as it was.
        """
        with self._transaction():
            settings = self._settings()
            problem = self._problem(X, y, sample_weight, offset, feature_names, settings)
            penalty = self._penalty(problem)
            self.__dict__.pop("cv_", None)
            if self._alpha(problem.totals.weight) is None:
                self.cv_ = cross_validate(problem, penalty, self._splits(problem, X, y))
                penalty = replace(penalty, alpha=self.cv_.best)
            start = self._start(problem, coef_init, intercept_init, self.warm_start)
            self.__dict__.pop("_stream", None)
            self._keep(partial(train, problem, penalty, settings, self._gain(problem), start, self.standard_errors))
        if not self.result_.success:
            warnings.warn(f"{self.result_.verdict}: {self.result_.message}", ConvergenceWarning, stacklevel=2)
        return self

    def path(self, X: Any, y: Any, alphas: Any = None, sample_weight: Any = None, offset: Any = None) -> PenaltyPath:
        """Fit at each of `alphas`, or at a range chosen from the data. The estimator does not change."""
        model, fits = clone(self).set_params(standard_errors=False), []
        with model._transaction():
            settings = model._settings()
            problem = model._problem(X, y, sample_weight, offset, None, settings)
            penalty = model._penalty(problem)
            if alphas is None:
                alphas = candidate_alphas(problem, penalty)
            alphas = np.sort(inputs.as_numbers("alphas", alphas, low=0).ravel())[::-1]
            for alpha in alphas:
                start = model._start(problem, None, None, warm=True)
                model._keep(
                    partial(train, problem, replace(penalty, alpha=alpha), settings, self._gain(problem), start)
                )
                fits.append((model.coef_, model.intercept_, model.result_.verdict))
        if not fits:
            raise InputError("alphas is empty")
        coef, intercept, verdicts = zip(*fits, strict=True)
        return PenaltyPath(alphas, np.array(coef), np.array(intercept), verdicts)

    def summary(self, level: float = 0.95) -> Summary:
        """The coefficients and, after a fit with `standard_errors=True`, their tests and intervals."""
        self._check_fitted()
        return replace(self.summary_, level=level)

    def plot(
        self, X: Any, y: Any, kind: str | None = None, *, sample_weight: Any = None, offset: Any = None, **options: Any
    ) -> Any:
        """Draw the fit on the data that it was trained on, as `Result.plot` does, and return the figure."""
        return self._result_on(X, y, sample_weight, offset).plot(kind, **self._labels_of(y) | options)

    def report(self, path: Any, X: Any, y: Any, *, sample_weight: Any = None, offset: Any = None) -> Any:
        """Write the fit on the data that it was trained on to one self-contained HTML page."""
        return self._result_on(X, y, sample_weight, offset).report(path, summary=self.summary_, **self._labels_of(y))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    # What each kind of model says for itself.

    def _coding(self, classes: Array | None, find: Callable[[], Array]) -> Coding:
        """How targets are read. Unless `classes` are known, a classifier can `find` those in the rows."""
        raise NotImplementedError

    def _weighted(self, rows: Rows) -> Rows:
        """`rows` with any weights that the model itself puts on them."""
        return rows

    def _store(self, weights: Matrix, intercept: Vector, problem: Problem) -> None:
        """Set the coefficients in scikit-learn's shapes."""
        raise NotImplementedError

    # The steps of a fit.

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        """Undo a fit that fails. One that is interrupted keeps the best point, if it has reached any."""
        before = dict(self.__dict__)
        try:
            with np.errstate(all="ignore"), single_threaded_blas():
                yield
        except BaseException as error:
            if not hasattr(error, "result"):
                self.__dict__ = before
            raise

    def _problem(
        self,
        X: Any,
        y: Any,
        weights: Any,
        offset: Any,
        names: Sequence[str] | None,
        settings: Settings,
        classes: Array | None = None,
        reset: bool = True,
    ) -> Problem:
        if settings.batch_size and inputs.is_lazy(X):
            raise InputError(NO_BATCHES_ON_DASK)
        rows, family = self._rows(X, y, weights, offset, classes, reset)
        if names is None and hasattr(self, "feature_names_in_"):
            names = self.feature_names_in_.tolist()
        if names is not None and len(names) != rows.n_columns:
            raise InputError(f"feature_names has {len(names)} names for the {rows.n_columns} columns of X")
        return Problem.survey(
            rows, family, bool(self.fit_intercept), None if names is None else list(map(str, names)), settings.seed
        )

    def _rows(
        self, X: Any, y: Any, weights: Any, offset: Any, classes: Array | None, reset: bool
    ) -> tuple[Rows, Family]:
        X, threads = inputs.as_matrix(self, X, reset), count_threads(self.n_jobs)
        coding = partial(self._coding, classes)
        rows: Rows
        if inputs.is_lazy(X):
            from steepest.linear.estimators.on_dask import cluster_rows

            rows, family = cluster_rows(X, y, weights, offset, coding, is_classifier(self), threads)
        else:
            rows, family = local_rows(X, y, weights, offset, coding, threads)
        if offset is not None and family.width > 1:
            raise InputError("offset cannot be used with more than two classes")
        return self._weighted(rows), family

    def _keep(self, run: Callable[[], Result]) -> None:
        """Run a descent and become its model, even if it is interrupted."""
        try:
            result = run()
        except KeyboardInterrupt as interrupt:
            if hasattr(interrupt, "result"):
                self._become(interrupt.result)
            raise
        self._become(result)

    def _become(self, result: Result) -> None:
        objective: Any = result.objective
        problem: Problem = objective.problem
        self.summary_ = summarise(objective, result, getattr(self, "classes_", None), self.standard_errors)
        result.objective, self._names, self.family_ = None, problem.names, problem.family
        if problem.family.width == 1:
            result.names = (*problem.column_names, "intercept")[: problem.size]
        self.result_, self.n_iter_, self.alpha_ = result, result.nit, objective.penalty.alpha
        weights, intercept, _ = problem.predictor(result.x.copy(), problem.origin)
        self._store(weights, intercept, problem)

    def _partial_fit(self, X: Any, y: Any, weights: Any, offset: Any, classes: Array | None) -> Self:
        with self._transaction():
            settings = self._settings()
            if inputs.is_lazy(X):
                raise InputError(NO_BATCHES_ON_DASK)
            if settings.rule is None:
                settings = self._settings(batch_size=AUTO_BATCH_SIZE)
            fitted = hasattr(self, "coef_")
            problem = self._problem(X, y, weights, offset, None, settings, classes, reset=not fitted)
            if self._alpha(1.0) is None:
                raise InputError('partial_fit needs a number for the penalty, not "cv"')
            self._stream: Stream = getattr(self, "_stream", None) or Stream(problem, settings.seed)
            problem = self._stream.admit(problem)
            penalty, start = (
                self._penalty(problem, self._stream.totals.weight),
                self._start(problem, None, None, True),
            )
            self._keep(partial(self._stream.advance, problem, penalty, settings, self._gain(problem), start))
        self.n_iter_ = self._stream.epochs
        return self

    def _result_on(self, X: Any, y: Any, weights: Any, offset: Any) -> Result:
        """`result_` with its objective back, in the user's coordinates. A model keeps no data of its own."""
        self._check_fitted()
        model = copy(self)
        with model._transaction():
            settings = self._settings(method="gd", lr=1.0)
            classes = getattr(self, "classes_", None)
            problem = model._problem(X, y, weights, offset, self._names, settings, classes, reset=False)
            penalty = replace(self._penalty(problem), alpha=self.alpha_)
            objective = RuleObjective(problem, penalty, self._gain(problem), settings)
            if not objective.evaluate(self.result_.x).finite:
                problem.refuse_values()
        return replace(self.result_, objective=objective)

    def _labels_of(self, y: Any) -> dict[str, Any]:
        """What a picture should call the target and its classes."""
        name = getattr(y, "name", None)
        return {"classes": getattr(self, "classes_", None)} | (
            {"target": name} if isinstance(name, str) and name and not inputs.is_lazy(y) else {}
        )

    def _check_fitted(self) -> None:
        if not hasattr(self, "coef_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first")

    def _predict(self, X: Any, offset: Any, finish: Callable[[Matrix], Array]) -> Array:
        """`finish` applied to the scores of each block of rows."""
        self._check_fitted()
        X = inputs.as_matrix(self, X, reset=False)
        weights = np.array(self.coef_, np.float64, ndmin=2, order="C")
        predictor = Predictor(weights, np.array(self.intercept_, np.float64, ndmin=1), np.zeros(weights.shape[1]))
        if inputs.is_lazy(X):
            from steepest.linear.estimators.on_dask import predict_lazily

            lazy: Array = predict_lazily(X, offset, predictor, finish)
            return lazy
        offset = inputs.as_row_numbers("offset", offset, X.shape[0])
        return predict_rows(
            X, offset, predictor, finish, count_threads(self.n_jobs), names=getattr(self, "_names", None)
        )
