"""Logistic regression, for two classes or many."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from steepest.arrays import Array, Matrix, Vector
from steepest.errors import InputError
from steepest.linear.estimators import inputs, prediction
from steepest.linear.estimators.base import LinearModel
from steepest.linear.estimators.targets import Classes, Coding, find_classes, weigh_classes
from steepest.linear.problem import Problem
from steepest.rows import links
from steepest.rows.sources.base import Rows


@dataclass(repr=False, eq=False)
class LogisticRegression(ClassifierMixin, LinearModel):  # type: ignore[misc]
    """Minimises the mean log loss plus the penalty at `alpha = 1 / (C · total weight)`, as scikit-learn does.

    `C=inf` is no penalty, and `C="cv"` chooses it by cross-validation. More than two classes use softmax.

    >>> model = LogisticRegression().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
    >>> model.predict([[2.5]]).tolist(), model.result_.success
    (['yes'], True)
    """

    C: float | str = 1.0
    class_weight: Any = field(default=None, kw_only=True)

    def decision_function(self, X: Any, offset: Any = None) -> Array:
        """The log odds of the second class; or, with more than two, each class's score."""
        return self._predict(X, offset, links.raw_scores)

    def predict(self, X: Any, offset: Any = None) -> Array:
        """The likeliest class for each row."""
        self._check_fitted()
        return self._predict(X, offset, partial(links.likeliest_class, self.classes_))

    def predict_proba(self, X: Any, offset: Any = None) -> Matrix:
        """A column of probabilities for each of `classes_`."""
        return self._predict(X, offset, prediction.class_probabilities)

    def predict_log_proba(self, X: Any, offset: Any = None) -> Matrix:
        return self._predict(X, offset, links.log_probabilities)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The share of rows whose class is predicted."""
        from sklearn.metrics import accuracy_score

        y, predictions, sample_weight = inputs.gathered(y, self.predict(X, offset), sample_weight)
        return float(accuracy_score(y, predictions, sample_weight=sample_weight))

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, offset: Any = None) -> Self:
        """One more epoch, on these rows. The first call needs `classes` if its `y` lacks any of them."""
        known = getattr(self, "classes_", None)
        if classes is not None:
            classes = find_classes(np.asarray(classes))
            if known is not None and not np.array_equal(classes, known):
                raise InputError(f"classes={classes.tolist()} is not the same as on the last call, {known.tolist()}")
        if isinstance(self.class_weight, str):
            raise InputError("partial_fit cannot see the whole data to balance it; give class_weight as a dict")
        return self._partial_fit(X, y, sample_weight, offset, known if classes is None else classes)

    def _coding(self, classes: Array | None, find: Callable[[], Array]) -> Coding:
        self.classes_ = find() if classes is None else classes
        return Classes(self.classes_, given=classes is not None)

    def _weighted(self, rows: Rows) -> Rows:
        return weigh_classes(rows, self.classes_.tolist(), self.class_weight)

    def _alpha(self, weight: float) -> float | None:
        return inputs.as_alpha("C", self.C, weight)

    def _store(self, weights: Matrix, intercept: Vector, problem: Problem) -> None:
        self.coef_, self.intercept_ = (
            weights,
            intercept - (intercept.mean() if len(weights) > 1 and self.lr == "auto" else 0.0),
        )
        self.C_ = 1 / (self.alpha_ * problem.totals.weight) if self.alpha_ else np.inf
