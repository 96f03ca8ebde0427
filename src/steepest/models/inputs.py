"""Users' arrays, checked and put in the form that kernels take. X is copied only if it has to be."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import validate_data

from steepest.arrays import Array, Vector
from steepest.errors import InputError

MOST_CLASSES = 10_000


def as_matrix(estimator: Any, X: Any, reset: bool) -> Any:
    """A contiguous float array or a CSR matrix. Records the columns on `estimator`, or checks them against it.

    NaN and inf are left for the first pass over the rows to find.
    """
    plain = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biuf"
    if (
        plain
        and not hasattr(estimator, "feature_names_in_")
        and (reset or X.shape[1] == estimator.n_features_in_)
    ):
        estimator.n_features_in_ = X.shape[1]
    else:
        if np.ma.is_masked(X):
            raise InputError("X contains masked values; fill or drop them")
        try:
            X = validate_data(
                estimator, X, reset=reset, accept_sparse="csr", dtype=_dtype(X), ensure_all_finite=False
            )
        except ValueError as error:
            raise InputError(f"X cannot be used: {_text_column(X) or error}") from error
    if X.dtype not in (np.float64, np.float32):
        X = X.astype(np.float32 if X.dtype.itemsize <= 2 else np.float64)
    if sparse.issparse(X):
        return X if X.data.flags.c_contiguous and X.indices.flags.c_contiguous else X.copy()
    return X if (X.flags.c_contiguous or X.flags.f_contiguous) and X.flags.aligned else X.copy(order="K")


def _dtype(X: Any) -> Any:
    """Arrays of numbers keep their type; frames and lists become floats."""
    return None if getattr(getattr(X, "dtype", None), "kind", "O") in "biuf" else [np.float64, np.float32]


def _text_column(X: Any) -> str | None:
    if hasattr(X, "select_dtypes") and len(others := X.select_dtypes(exclude=["number", "bool"]).columns):
        return f"column {others[0]!r} is not numeric; encode it first, as with pandas.get_dummies"
    return None


def as_column(name: str, values: Any, n_rows: int) -> Array:
    """One value per row, of any type."""
    if values is None:
        raise InputError(f"fit requires {name} to be passed, but the target {name} is None")
    if sparse.issparse(values) or np.ma.is_masked(values):
        raise InputError(f"{name} must be a plain array, not sparse or masked")
    column = np.asarray(values)
    if column.ndim == 2 and column.shape[1] == 1 and name == "y":
        message = "A column-vector y was passed when a 1d array was expected; it is taken as y.ravel()."
        warnings.warn(message, DataConversionWarning, stacklevel=4)
        column = column.ravel()
    if column.shape != (n_rows,):
        raise InputError(
            f"{name} must have one value for each of X's {n_rows} rows; got shape {column.shape}"
        )
    return column


def as_numbers(name: str, values: Any, low: float = -np.inf, high: float = np.inf, why: str = "") -> Vector:
    """Contiguous, finite floats from `low` to `high`."""
    try:
        if np.iscomplexobj(values):
            raise ValueError("Complex data not supported")
        numbers = np.ascontiguousarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from error
    least, most = numbers.min(initial=np.inf), numbers.max(initial=-np.inf)
    if least >= low and most <= high and least > -np.inf and most < np.inf:
        return numbers
    position = int(np.argmin(np.isfinite(numbers) & (numbers >= low) & (numbers <= high)))
    value = numbers.flat[position]
    if not np.isfinite(value):
        raise InputError(f"{name} contains {'NaN' if np.isnan(value) else 'infinity'} at position {position}")
    allowed = "not be negative" if (low, high) == (0, np.inf) else f"lie between {low:g} and {high:g}"
    raise InputError(f"{name} must {allowed}{why}; got {value:g} at position {position}")


def as_row_numbers(name: str, values: Any, n_rows: int, low: float = -np.inf) -> Vector | None:
    """An optional number for each row; one number stands for all of them."""
    if values is None:
        return None
    return as_numbers(
        name, np.full(n_rows, values) if np.isscalar(values) else as_column(name, values, n_rows), low
    )


def find_classes(y: Array, weights: Vector | None = None) -> Array:
    """The sorted labels of the rows that have any weight."""
    if weights is not None and weights.any() and not weights.all():
        y = y[weights > 0]
    if y.dtype.kind in "fc":
        as_numbers("y", y)
    if y.dtype.kind in "biuf":
        low, high = y.min(), y.max()
        if np.count_nonzero(y == low) + np.count_nonzero(y == high) == y.size:
            return np.array([low, high])
    try:
        classes = np.array(sorted(set(y)), object) if y.dtype == object else np.unique(y)
        missing = any(label is None or label != label for label in classes[:MOST_CLASSES])
    except TypeError as error:
        raise InputError(
            "Unknown label type: y has missing labels, or mixes labels of different types"
        ) from error
    if missing:
        raise InputError("y has missing labels; drop those rows")
    if y.dtype.kind == "f" and (classes != np.round(classes)).any() and classes.size > 2:
        raise InputError(
            "Unknown label type: y is continuous, and a classifier needs classes; use a regressor"
        )
    return classes


def check_classes(classes: Array) -> None:
    if classes.size < 2:
        raise InputError(f"y has only one class, {classes.tolist()[0]!r}; a classifier needs at least two")
    if classes.size > MOST_CLASSES:
        raise InputError(f"y has {classes.size:,} classes, and the limit is {MOST_CLASSES:,}")


def number_labels(y: Array, classes: Array) -> Vector:
    """Each label's place in `classes`. A label that is not there gets some place: its row has no weight."""
    if classes.size == 2:
        return np.asarray(y == classes[1], np.float64)
    return np.minimum(np.searchsorted(classes, y), classes.size - 1).astype(np.float64)


def per_column(name: str, values: Any, names: Sequence[str] | None, count: int, default: Any) -> list[Any]:
    """A value for each column, from a sequence of them or a mapping by name or position."""
    if not isinstance(values, Mapping):
        if not hasattr(values, "__len__") or len(values) != count:
            raise InputError(
                f"{name} must have one entry for each of the {count} columns, or be a dict by column"
            )
        return list(values)
    places: dict[Any, int] = {key: j for keys in (range(count), names or ()) for j, key in enumerate(keys)}
    filled = [default] * count
    for key, value in values.items():
        if key not in places:
            raise InputError(f"{name} names {key!r}, which is not a column of X")
        filled[places[key]] = value
    return filled
