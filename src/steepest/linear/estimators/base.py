"""What the estimators share: scikit-learn's interface to the fit in `fitting`."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from steepest.arrays import Array, Matrix, Vector
from steepest.core.result import Result
from steepest.encoding.encoder import Policy, check_missing, separable_targets
from steepest.encoding.frame import has_names
from steepest.errors import InputError
from steepest.linear.estimators import inputs
from steepest.linear.estimators.docstrings import documented
from steepest.linear.estimators.fitting import Fitted, Training, conclude, fit_rows, pose
from steepest.linear.estimators.frames import Batch, Reader, blank_encoder, frame_to_encode
from steepest.linear.estimators.offsets import Offsets
from steepest.linear.estimators.on_device import is_foreign, on_host, where_x_lies
from steepest.linear.estimators.parameters import Parameters, Start
from steepest.linear.estimators.prediction import Prediction
from steepest.linear.estimators.sources import NO_BATCHES_ON_DASK
from steepest.linear.estimators.switching import refuse_unneeded
from steepest.linear.estimators.targets import Coding, number_clusters
from steepest.linear.first_order.incremental import AUTO_BATCH_SIZE, Stream
from steepest.linear.first_order.objective import RuleObjective
from steepest.linear.folds import Split, given_splits
from steepest.linear.inference.intervals import Intervals
from steepest.linear.inference.summary import ModelSummary
from steepest.linear.path import PenaltyPath, candidate_alphas, fit_path
from steepest.linear.problem import Problem
from steepest.rows.block import Predictor
from steepest.rows.families import Family
from steepest.rows.sources.base import Rows
from steepest.rows.threads import count_threads, single_threaded_blas
from steepest.validation import check_row_order


class LinearModel(Parameters, BaseEstimator):  # type: ignore[misc]
    """The base of the estimators."""

    # With scikit-learn's metadata routing on, these reach each fold's fit and score unasked.
    __metadata_request__fit: ClassVar = {"offset": True, "exposure": True, "clusters": True}
    __metadata_request__score: ClassVar = {"offset": True}
    __metadata_request__predict: ClassVar = {"offset": True}

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        refuse_unneeded(cls, keywords)
        return object.__new__(cls)

    def set_params(self, **params: Any) -> Self:
        """Change parameters, as for any scikit-learn estimator.

        Parameters
        ----------
        **params
            The new values, by name.

        Returns
        -------
        self
        """
        refuse_unneeded(type(self), params)
        super().set_params(**params)
        return self

    @documented
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        coef_init: Any = None,
        intercept_init: Any = None,
        offset: Any = None,
        feature_names: Sequence[str] | None = None,
        exposure: Any = None,
        clusters: Any = None,
    ) -> Self:
        """Train the model. Refused input leaves the estimator as it was; after Ctrl-C it holds the best point.

        Returns
        -------
        self

        Warns
        -----
        ConvergenceWarning
            If the verdict is not `minimum`.
        """
        if feature_names is None and hasattr(X, "design_info"):  # A matrix from patsy.
            feature_names = X.design_info.column_names
        with self._transaction():
            self._fit(
                X,
                y,
                sample_weight,
                Start(coef_init, intercept_init),
                Offsets(offset, exposure),
                feature_names,
                clusters,
            )
        if not self.result_.success:
            warnings.warn(f"{self.result_.verdict}: {self.result_.message}", ConvergenceWarning, stacklevel=2)
        return self

    @documented
    def path(
        self, X: Any, y: Any, alphas: Any = None, sample_weight: Any = None, offset: Any = None, exposure: Any = None
    ) -> PenaltyPath:
        """Fit at each of several penalties. The estimator does not change.

        Parameters
        ----------
        alphas : array-like, optional
            The strengths. By default a range is chosen from the data.

        Returns
        -------
        PenaltyPath
            The `alphas`, strongest first, and the `coef`, `intercept` and `verdicts` at each.
        """
        model = copy(self)
        with model._transaction():
            problem = pose(model._training(X, y, sample_weight, Offsets(offset, exposure)), self)[0]
            penalty, unit = self._penalty(problem), self._alpha_unit(problem.totals.weight)
            alphas = unit * candidate_alphas(problem, penalty) if alphas is None else alphas
            alphas = np.sort(inputs.as_numbers("alphas", alphas, low=0).ravel())[::-1]
            if not alphas.size:
                raise InputError("alphas is empty")
            x, verdicts = fit_path(problem, penalty, alphas / unit, self._settings(), self._gain(problem))
        weights, intercept, _ = problem.predictor(x, problem.origin)
        shape = alphas.size, problem.family.width
        return PenaltyPath(alphas, *self._shaped(weights.reshape(*shape, -1), intercept.reshape(shape)), verdicts)

    @documented
    def summary(self, level: float = 0.95) -> ModelSummary:
        """The coefficients and, after a fit with `standard_errors`, their tests, intervals and the fit's statistics.

        Returns
        -------
        ModelSummary
            It prints as a table, and `to_frame()` makes it a pandas frame.
        """
        self._check_single()
        return replace(self.summary_, level=level)

    @property
    def covariance_(self) -> Matrix | None:
        """With standard errors, the covariance of the estimates in the order of `summary().names`."""
        return self.summary_.covariance

    @documented
    def predict_interval(
        self, X: Any, level: float = 0.95, kind: str = "mean", offset: Any = None, exposure: Any = None
    ) -> Matrix:
        """An interval for each row's mean, or for the probability of the second of two classes.

        Parameters
        ----------
        kind : {"mean", "observation"}
            For least squares, "observation" adds the noise of a new row of weight 1.

        Returns
        -------
        ndarray of shape (rows, 2)
            The lower and upper ends, from the fit's standard errors. NaN where the fit does not determine the mean.
        """
        intervals = Intervals(self.summary(level), self.family_, np.shape(self.coef_)[-1], kind)
        return self._predict(X, Offsets(offset, exposure), intervals.ends, intervals.predictor)

    @documented
    def plot(
        self,
        X: Any,
        y: Any,
        kind: str | None = None,
        *,
        sample_weight: Any = None,
        offset: Any = None,
        exposure: Any = None,
        **options: Any,
    ) -> Any:
        """Draw the fit on the data that it was trained on.

        Parameters
        ----------
        kind : str, optional
            Which picture, as for `Result.plot`.
        **options
            As for `Result.plot`.

        Returns
        -------
        matplotlib.figure.Figure
        """
        result = self._result_on(X, y, sample_weight, Offsets(offset, exposure))
        return result.plot(kind, **self._labels_of(y) | options)

    @documented
    def report(
        self, path: Any, X: Any, y: Any, *, sample_weight: Any = None, offset: Any = None, exposure: Any = None
    ) -> Any:
        """Write the fit on the data that it was trained on to one self-contained HTML page.

        Parameters
        ----------
        path : str or path
            The file to write.

        Returns
        -------
        pathlib.Path
        """
        result = self._result_on(X, y, sample_weight, Offsets(offset, exposure))
        return result.report(path, summary=self.summary_, **self._labels_of(y))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = True, self.missing in ("fill", "drop")
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    # What each kind of model says for itself.

    @property
    def _family(self) -> Family:
        """The family that the parameters ask for. A classifier's is that of two classes."""
        raise NotImplementedError

    def _coding(self, classes: Array | None, find: Callable[[], Array]) -> Coding:
        """How targets are read. Unless `classes` are known, a classifier can `find` those in the rows."""
        raise NotImplementedError

    def _strength(self, weight: float) -> float | None:
        """The penalty beside the mean loss of rows of this total weight, or None to cross-validate it."""
        raise NotImplementedError

    def _alpha_unit(self, weight: float) -> float:
        """What the user's `alpha` is when that strength is 1."""
        return 1.0

    def _shaped(self, weights: Array, intercept: Array) -> tuple[Array, Any]:
        """Coefficients with a row for each score, or a stack of them, in scikit-learn's shapes."""
        raise NotImplementedError

    def _store(self, weights: Matrix, intercept: Vector, problem: Problem) -> None:
        self.coef_, self.intercept_ = self._shaped(weights, intercept)

    # The steps of a fit.

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        """Undo a fit that fails. One that is interrupted keeps the best point, if it has reached any."""
        before = dict(self.__dict__)
        try:
            with np.errstate(all="ignore"), single_threaded_blas():
                yield
        except BaseException as error:
            if not (isinstance(error, KeyboardInterrupt) and hasattr(error, "result")):
                self.__dict__ = before
            raise

    def _fit(
        self, X: Any, y: Any, weights: Any, start: Start, offsets: Offsets, names: Sequence[str] | None, clusters: Any
    ) -> None:
        data = self._training(X, y, weights, offsets, names, clusters=on_host(clusters), merge=clusters is None)
        splits = None if isinstance(self.cv, Integral) else partial(self._splits, X, y)
        fitted = fit_rows(data, self, self._strength, self._start(start, self.warm_start), splits)
        self.__dict__.pop("_stream", None)
        self._become(fitted)

    @where_x_lies
    def _training(
        self,
        X: Any,
        y: Any,
        weights: Any,
        offsets: Offsets,
        names: Sequence[str] | None = None,
        classes: Array | None = None,
        reset: bool = True,
        clusters: Any = None,
        batch_by_batch: bool = False,
        merge: bool = False,
    ) -> Training:
        """The user's arguments as rows. Unless it may `reset` them, they must be like those of the last fit."""
        if inputs.is_lazy(X) and self._settings().batch_size:
            raise InputError(NO_BATCHES_ON_DASK)
        if reset:
            self.offsets_ = offsets.given
        offsets.require(self.offsets_)
        batch = self._batch(X, y, weights, offsets, clusters)
        if reset:
            batch = self._learn_columns(batch, names, batch_by_batch)
        elif batch_by_batch:
            batch = batch._replace(X=self._reader.table(X))
            self._reader.refuse_new_levels(batch.X)
        rows, family, clusters = self._rows(batch, classes, reset, merge)
        offsets.check(family)
        if self.encoding_ is not None:
            names = self.encoding_.features
        elif names is None and hasattr(self, "feature_names_in_"):
            names = self.feature_names_in_.tolist()
        names = None if names is None else list(map(str, names))
        labels = self.classes_.tolist() if family.classes else ()
        return Training(
            rows, family, names, labels, getattr(self, "class_weight", None), number_clusters(clusters, rows.n_rows)
        )

    def _batch(self, X: Any, y: Any, weights: Any, offsets: Offsets, clusters: Any = None) -> Batch:
        inputs.require_target(y)
        batch = Batch(X, y, weights, offsets.total(self._family, X, gaps=self.missing == "drop"), clusters)
        check_row_order(batch._asdict())
        return batch

    def _learn_columns(self, batch: Batch, names: Sequence[str] | None, batch_by_batch: bool) -> Batch:
        """Choose how to read X, and learn its encoding if it needs one."""
        X, self._reader, self.encoding_ = batch.X, Reader(check_missing(self.missing)), None
        if inputs.is_lazy(X):
            from steepest.linear.estimators import on_dask
        frame = frame_to_encode(on_dask.specimen(X) if inputs.is_lazy(X) else X, self.missing, names)
        if frame is None:
            return batch
        separable = separable_targets(self._family) if self._strength(1.0) == 0 else ()
        policy = Policy(self.missing, self.min_frequency, exact=True, separable=separable, all_declared=batch_by_batch)
        blank = blank_encoder(frame, policy)
        reader = Reader(self.missing, blank.kinds)
        if inputs.is_lazy(X):
            encoder = on_dask.tally(batch, reader, blank)
        else:
            encoder = reader.tally(blank, batch := batch._replace(X=frame))
        self._reader = reader.taught_by(encoder)
        self.encoding_, self.n_features_in_ = self._reader.encoding, len(frame.columns)
        self.__dict__.pop("feature_names_in_", None)
        if has_names(X):
            self.feature_names_in_ = np.array(list(frame.columns), object)
        return batch

    def _checked(self, batch: Batch, reset: bool = False) -> Batch:
        """Columns of numbers must come in the order of the fit. Those that are encoded are found by name."""
        return batch._replace(X=inputs.as_matrix(self, batch.X, reset)) if self.encoding_ is None else batch

    def _rows(self, batch: Batch, classes: Array | None, reset: bool, merge: bool) -> tuple[Rows, Family, Any]:
        batch, threads = self._checked(batch, reset), count_threads(self.n_jobs)
        coding = partial(self._coding, classes)
        if inputs.is_lazy(batch.X):
            from steepest.linear.estimators.on_dask import cluster_rows

            return cluster_rows(batch, self._reader, coding, is_classifier(self), threads)
        return self._reader.rows(batch, coding, threads, merge and self.encoding_ is not None and self._needs_only_loss)

    @property
    def _needs_only_loss(self) -> bool:
        """Batches, folds and standard errors depend on the rows themselves, so equal rows cannot be merged."""
        return self._settings().rule is None and self._errors(False) is None and self._strength(1.0) is not None

    def _splits(self, X: Any, y: Any, problem: Problem) -> list[Split]:
        """The folds of a scikit-learn splitter, or of pairs of row numbers."""
        if inputs.is_lazy(X):
            raise InputError("cv must be a number of folds on Dask data, since a splitter would fetch the rows")
        from sklearn.model_selection import check_cv

        # A splitter needs only the number of X's rows.
        X, y = (np.empty((X.shape[0], 0)) if is_foreign(X) else X), on_host(y)
        try:
            pairs = list(check_cv(self.cv, y, classifier=is_classifier(self)).split(X, y))
            splits = given_splits(problem.rows.n_rows, pairs)
        except (IndexError, TypeError, ValueError) as error:
            advice = "For groups, pass cv=list(splitter.split(X, y, groups))."
            raise InputError(f"cv cannot be used: {str(error).rstrip('.')}. {advice}") from error
        if not splits:
            raise InputError("cv has no folds")
        return splits

    def _start(self, given: Start, warm: bool) -> Start | None:
        coef, intercept = given
        if warm and hasattr(self, "coef_"):
            coef = self.coef_ if coef is None else coef
            intercept = self.intercept_ if intercept is None and self.fit_intercept else intercept
        return None if coef is None and intercept is None else Start(coef, intercept)

    def _become(self, fitted: Fitted) -> None:
        """Take on a fit, less its rows. If it was interrupted, the interrupt then goes on."""
        problem, result = fitted.problem, fitted.result
        unit, result.objective = self._alpha_unit(problem.totals.weight), None
        self.result_, self.n_iter_, self.summary_ = result, result.nit, fitted.summary
        self.family_, self.alpha_, self._names = problem.family, unit * fitted.penalty.alpha, problem.names
        self.__dict__.pop("cv_", None)
        if fitted.cv is not None:
            self.cv_ = replace(fitted.cv, alphas=unit * fitted.cv.alphas)
        self._store(fitted.coef, fitted.intercept, problem)
        for doubt in fitted.doubts:
            warnings.warn(doubt, stacklevel=4)
        if fitted.interrupt:
            raise fitted.interrupt

    def _partial_fit(self, X: Any, y: Any, weights: Any, offsets: Offsets, classes: Array | None) -> Self:
        with self._transaction():
            settings = self._settings()
            if inputs.is_lazy(X):
                raise InputError(NO_BATCHES_ON_DASK)
            if hasattr(self, "coef_"):
                self._check_single()
            if settings.rule is None:
                settings = self._settings(batch_size=AUTO_BATCH_SIZE)
            data = self._training(
                X, y, weights, offsets, None, classes, not hasattr(self, "coef_"), batch_by_batch=True
            )
            problem = pose(data, self)[0]
            self._stream: Stream = getattr(self, "_stream", None) or Stream(problem, settings.seed)
            problem, weight = self._stream.admit(problem), self._stream.totals.weight
            if (alpha := self._strength(weight)) is None:
                raise InputError('partial_fit needs a number for the penalty, not "cv"')
            penalty, start = replace(self._penalty(problem), alpha=alpha), self._start(Start(None, None), warm=True)
            x = None if start is None else start.flattened(problem)
            run = partial(self._stream.advance, problem, penalty, settings, self._gain(problem), x)
            self._become(conclude(run, data, self._errors(clustered=False)))
        self.n_iter_, self.alpha_ = self._stream.epochs, alpha * self._alpha_unit(weight)
        return self

    def _result_on(self, X: Any, y: Any, weights: Any, offsets: Offsets) -> Result:
        """`result_` with its objective back, in the user's coordinates. A model keeps no data of its own."""
        self._check_single()
        model = copy(self)
        with model._transaction():
            data = model._training(X, y, weights, offsets, self._names, getattr(self, "classes_", None), reset=False)
            problem = pose(data, self)[0]
            penalty = replace(self._penalty(problem), alpha=self.alpha_ / self._alpha_unit(problem.totals.weight))
            objective = RuleObjective(problem, penalty, self._gain(problem), self._settings(method="gd", lr=1.0))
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

    def _check_single(self) -> None:
        """Refuse unless this is one fit, to one target."""
        self._check_fitted()

    @where_x_lies
    def _predict(
        self, X: Any, offsets: Offsets, finish: Callable[[Matrix], Array], predictor: Predictor | None = None
    ) -> Array:
        """`finish` applied to the scores of each block of rows: the model's own, or those of `predictor`."""
        prediction = self._prediction(offsets, finish, predictor)
        batch = Batch(X, offset=offsets.total(self.family_, X))
        check_row_order(batch._asdict())
        if inputs.is_lazy(X):
            from steepest.linear.estimators.on_dask import predict_lazily

            lazy: Array = predict_lazily(self._checked(batch), prediction)
            return lazy
        return prediction.of(self._checked(batch), count_threads(self.n_jobs))

    @where_x_lies
    def _beside_targets(
        self, X: Any, y: Any, weights: Any, offsets: Offsets, finish: Callable[[Matrix], Array]
    ) -> tuple[Any, Array, Vector | None]:
        """The targets, predictions and weights to score, in this process's memory."""
        prediction, batch = self._prediction(offsets, finish), self._checked(self._batch(X, y, weights, offsets))
        if inputs.is_lazy(X):
            from steepest.linear.estimators.on_dask import gather_beside_targets

            return gather_beside_targets(batch, prediction)
        return prediction.beside_targets(batch, count_threads(self.n_jobs))

    def _prediction(
        self, offsets: Offsets, finish: Callable[[Matrix], Array], predictor: Predictor | None = None
    ) -> Prediction:
        self._check_fitted()
        offsets.require(self.offsets_)
        if predictor is None:
            weights = np.array(self.coef_, np.float64, ndmin=2, order="C")
            predictor = Predictor(weights, np.array(self.intercept_, np.float64, ndmin=1), np.zeros(weights.shape[1]))
        return Prediction(self._reader, predictor, finish, self._names, self.family_.link.multiplicative)
