"""Logistic regression, for two classes or many."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from steepest.arrays import Array, Matrix, Vector
from steepest.errors import InputError, check_number
from steepest.models import inputs, prediction
from steepest.models.estimator import LinearModel
from steepest.models.problem import Problem
from steepest.rows.losses import LOGISTIC, SOFTMAX, Loss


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
        return self._predict(X, offset, prediction.raw_scores)

    def predict(self, X: Any, offset: Any = None) -> Array:
        """The likeliest class for each row."""
        places = self._predict(X, offset, prediction.likeliest)
        return self.classes_[places]

    def predict_proba(self, X: Any, offset: Any = None) -> Matrix:
        """A column of probabilities for each of `classes_`."""
        return self._predict(X, offset, prediction.class_probabilities)

    def predict_log_proba(self, X: Any, offset: Any = None) -> Matrix:
        return self._predict(X, offset, prediction.log_probabilities)

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, offset: Any = None
    ) -> Self:
        """One more epoch, on these rows. The first call needs `classes` if its `y` lacks any of them."""
        known = getattr(self, "classes_", None)
        if classes is not None:
            classes = inputs.find_classes(np.asarray(classes))
            if known is not None and not np.array_equal(classes, known):
                raise InputError(
                    f"classes={classes.tolist()} is not the same as on the last call, {known.tolist()}"
                )
        if self.class_weight == "balanced":
            raise InputError(
                "partial_fit cannot see the whole data to balance it; give class_weight as a dict"
            )
        return self._partial_fit(X, y, sample_weight, offset, known if classes is None else classes)

    def _labels(
        self, y: Array, weights: Vector | None, classes: Array | None
    ) -> tuple[Loss, Vector, Vector | None]:
        if classes is None:
            classes = inputs.find_classes(y, weights)
        elif not (known := np.isin(y, classes)).all():
            raise InputError(
                f"y holds {y[~known].tolist()[0]!r}, which is not among the classes {classes.tolist()}"
            )
        inputs.check_classes(classes)
        self.classes_ = classes
        targets = inputs.number_labels(y, classes)
        if self.class_weight is not None:
            places = targets.astype(np.intp)
            factors = self._class_factors(np.bincount(places, weights, classes.size))[places]
            weights = factors if weights is None else weights * factors
        return Loss(LOGISTIC) if classes.size == 2 else Loss(SOFTMAX, classes.size), targets, weights

    def _class_factors(self, class_totals: Array) -> Vector:
        labels = self.classes_.tolist()
        if self.class_weight == "balanced":
            return np.asarray(class_totals.mean() / class_totals, np.float64)
        if not isinstance(self.class_weight, Mapping):
            raise InputError(f'class_weight must be "balanced" or a dict by class; got {self.class_weight!r}')
        # A fold may lack a class, so a stray key is a mistake only when some class is left without a weight.
        strays = [label for label in self.class_weight if label not in labels]
        if strays and any(label not in self.class_weight for label in labels):
            raise InputError(f"class_weight names {strays[0]!r}, which is not among the classes {labels}")
        return inputs.as_numbers(
            "class_weight", [self.class_weight.get(label, 1.0) for label in labels], low=0
        )

    def _alpha(self, weight: float) -> float | None:
        if self.C == "cv":
            return None
        return 0.0 if np.inf == self.C else 1 / (check_number("C", self.C, above_zero=True) * weight)

    def _store(self, weights: Matrix, intercept: Vector, problem: Problem) -> None:
        self.coef_, self.intercept_ = weights, intercept.copy()
        self.C_ = 1 / (self.alpha_ * problem.totals.weight) if self.alpha_ else np.inf
