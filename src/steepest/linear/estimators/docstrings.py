"""The text of the estimators' parameters and attributes, written once, and the docstrings that are made from it."""

import inspect
import re
import textwrap
from typing import Any, TypeVar

Documented = TypeVar("Documented")

_PARAMETERS = """
alpha : float or "cv"
    The strength of the penalty beside the mean loss. "cv" chooses it by cross-validation.
l1_ratio : float
    The share of the penalty that is L1, from 0 to 1. Its zeros are exact.
penalty_weights : sequence or dict, optional
    A factor on each column's penalty; a dict is by name or position. 0 exempts a column.
standardize : bool
    Whether to penalise the coefficients of standardised columns, so that units do not matter. `coef_` is in
    your units either way.
bounds : pair, sequence of pairs or dict of pairs, optional
    `(low, high)` for all coefficients, or for each. `None` is no limit, and equal limits hold a coefficient fixed.
fit_intercept : bool
    Whether the score has an intercept. It is never penalised.
standard_errors : bool, "classical" or "robust"
    Whether to compute them, with the rest of `summary()`. True gives classical errors where they hold and the
    sandwich elsewhere, and the summary says which.
missing : {"error", "fill", "drop"}
    What a missing value in `X` does to a fit. "fill" gives it the column's mean and a feature that flags it, and
    "drop" leaves its row out. Both leave out a row with no target, and fill the gaps in rows to predict.
min_frequency : int or "auto"
    Levels with fewer rows than this share one feature. "auto" is 10 for text in which new values keep coming, such
    as job titles, and 1 for other text and for declared categories.
warm_start : bool
    Whether `fit` starts from the last coefficients.
cv : int, splitter or iterable
    The folds for choosing the penalty: their number, a scikit-learn splitter, or pairs of row numbers.
method : str or rule
    "auto", which needs no tuning, or a rule such as "sgd", "adam" or `Adam(...)`.
lr : float or "auto"
    A rule's learning rate. A number runs the textbook rule in your units.
schedule : str, schedule or callable, optional
    How the learning rate changes from one epoch to the next.
batch_size : int, optional
    Rows in a mini-batch. By default a step takes all of them.
shuffle : bool
    Whether each epoch of mini-batches takes the rows in a new order.
max_iter : int, optional
    The most steps, or epochs of mini-batches.
tol : float, optional
    How near the loss must come to its minimum, relatively. The default is 1e-8, or 1e-3 on mini-batches.
gtol : float, optional
    Stop when the gradient's norm is below this.
ftol : float, optional
    Stop when the loss changes by less than this in a step.
reduction : {"mean", "sum"}
    "sum" multiplies the objective by the total weight. It moves no optimum, only what a fixed `lr` means.
random_state : int or generator, optional
    Seeds samples, folds and shuffling. Without it a fit is still repeatable.
n_jobs : int, optional
    Threads; by default one for each core. Their number never changes the result.
device : {"cuda", "cuda:N", "cpu"}, optional
    Copies dense data from the host to that GPU for the fit. By default the fit runs where X lies.
callback : callable, optional
    Called with the state after each step. A true answer stops the fit.
progress : bool
    Whether a long fit shows its progress on standard error.
X : array, frame, sparse matrix or Dask collection of shape (rows, columns)
    The features. A frame may hold text, categories, booleans and dates, and may be a dict of columns or a list of
    records. A `np.memmap` is streamed, and Dask's partitions stay where they are.
y : array-like of shape (rows,)
    The targets.
sample_weight : array-like of shape (rows,), optional
    Each row's weight in the loss. A weight of 0 leaves a row out.
coef_init : array-like, optional
    The coefficients to start from, in the shape of `coef_`.
intercept_init : float or array-like, optional
    The intercept to start from.
offset : float or array-like of shape (rows,), optional
    Added to each row's score. A model that was fitted with one needs one to predict.
exposure : float or array-like of shape (rows,), optional
    With a log link, what each row's mean is in proportion to, such as time at risk. Its log is an offset.
clusters : array-like of shape (rows,), optional
    A label for each row. Standard errors then allow for any dependence among rows that share one.
feature_names : sequence of str, optional
    Names for the columns of an array, in messages and in `summary()`.
level : float
    The confidence of the intervals.
"""

_ATTRIBUTES = """\
coef_ : ndarray
    The coefficients, in your units and in scikit-learn's shape.
intercept_ : float or ndarray
    The intercept.
covariance_ : ndarray or None
    With standard errors, the covariance of the estimates in the order of `summary().names`.
summary_ : ModelSummary
    What `summary()` gives at its default level.
alpha_ : float
    The strength of the penalty that was used.
cv_ : CrossValidation
    After a choice by cross-validation, the penalties that were tried and their held-out losses.
result_ : Result
    The descent: its verdict, message, loss and history.
n_iter_ : int
    Its steps or epochs.
family_ : Family
    The loss and the link.
offsets_ : tuple of str
    Which of `offset` and `exposure` the fit was given, and so a prediction needs.
encoding_ : Encoding or None
    How a frame's columns became features, unless they were all plain numbers. Its `features` name `coef_`.
n_features_in_ : int
    The number of columns of `X`.
feature_names_in_ : ndarray of str
    Their names, if `X` had any."""

_SECTIONS = "Parameters", "Attributes", "Returns", "Raises", "Warns", "See Also", "Notes", "Examples"


def documented(subject: Documented) -> Documented:
    """Complete a docstring's Parameters from the signature, and a class's Attributes. Its own entries win."""
    if subject.__doc__ is None:  # Under `python -OO`.
        return subject
    head, *rest = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(subject.__doc__), flags=re.MULTILINE)
    sections = dict(zip(rest[::2], rest[1::2], strict=True))
    entries = _entries(_PARAMETERS) | _entries(sections.get("Parameters", ""))
    call: Any = getattr(subject, "__init__") if inspect.isclass(subject) else subject  # noqa: B009
    parameters = list(inspect.signature(call).parameters.values())[1:]
    sections["Parameters"] = "\n".join(_described(each, entries) for each in parameters)
    if inspect.isclass(subject):
        sections["Attributes"] = f"{_ATTRIBUTES}\n{sections.get('Attributes', '')}"
    parts = (f"{name}\n{'-' * len(name)}\n{sections[name].strip()}" for name in _SECTIONS if sections.get(name))
    subject.__doc__ = "\n\n".join([head.strip(), *parts]) + "\n"
    return subject


def _entries(text: str) -> dict[str, tuple[str, str]]:
    """Each parameter's type and description."""
    found = re.findall(r"^\**(\w+)(?: : (.*))?\n((?:    .*\n?)+)", textwrap.dedent(text), flags=re.MULTILINE)
    return {name: (kind, description.rstrip()) for name, kind, description in found}


def _described(parameter: inspect.Parameter, entries: dict[str, tuple[str, str]]) -> str:
    kind, description = entries[parameter.name]
    if parameter.kind is parameter.VAR_KEYWORD:
        return f"**{parameter.name}\n{description}"
    default = "" if parameter.default in (None, parameter.empty) else f", default={parameter.default!r}"
    return f"{parameter.name} : {kind}{default}\n{description}"
