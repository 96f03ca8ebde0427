"""What to write in place of a scikit-learn argument that these estimators do not take."""

import inspect
from collections.abc import Iterable

from steepest.errors import InputError

_NO_SOLVER = 'leave it out: the default, method="auto", suits every penalty and kind of input'
_INSTEAD = {
    "solver": _NO_SOLVER,
    "dual": _NO_SOLVER,
    "precompute": _NO_SOLVER,
    "selection": _NO_SOLVER,
    "penalty": 'write l1_ratio=1 for "l1", a share for "elasticnet", nothing for "l2", C=np.inf or alpha=0 for None',
    "positive": "write bounds=(0, None)",
    "copy_X": "leave it out: X is never changed",
    "normalize": "write standardize=True",
    "intercept_scaling": "leave it out: the intercept is never penalised",
    "multi_class": "leave it out: several classes use softmax, and OneVsRestClassifier fits each against the rest",
    "verbose": "write progress=True",
    "link": "leave it out: GammaRegression and TweedieRegression have the log link, LinearRegression the identity",
    "alpha": "write C=1 / (alpha * total sample weight), or C=np.inf for no penalty",
    "alphas": 'write alpha="cv", which finds its own range, or call path(X, y, alphas)',
    "Cs": 'write C="cv", which finds its own range',
}


class UnneededArgumentError(InputError, TypeError):
    """Also a `TypeError`, as Python raises for any other unknown keyword."""


def refuse_unneeded(estimator: type, keywords: Iterable[str]) -> None:
    """A subclass may take any of them after all."""
    unknown = [name for name in keywords if name in _INSTEAD and name not in inspect.signature(estimator).parameters]
    if unknown:
        raise UnneededArgumentError(". ".join(f"{estimator.__name__} takes no {n}; {_INSTEAD[n]}" for n in unknown))
