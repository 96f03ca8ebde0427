"""Checks of the start, the bounds and the data that the calls on functions share."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from steepest.arrays import Array, Vector
from steepest.core.proximal import Proximal
from steepest.errors import InputError
from steepest.functions.callables.autodiff import to_numpy

MOST_LISTED = 10


def listed(names: Iterable[object]) -> str:
    names = list(names)
    return ", ".join(map(repr, names[:MOST_LISTED])) + ", ..." * (len(names) > MOST_LISTED)


def as_numbers(name: str, values: Any) -> Array:
    """`values` as float64, which may share their memory."""
    try:
        array = to_numpy(values)
        if array.dtype.kind in "biuf" or (array.dtype.kind == "O" and not any(isinstance(v, str) for v in array.flat)):
            return np.asarray(array, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must hold real numbers in a regular shape: {error}") from error
    raise InputError(f"{name} must hold real numbers; got values of type {array.dtype}")


def check_finite(name: str, values: Array) -> None:
    if not np.isfinite(values).all():
        position = int(np.argmin(np.isfinite(values)))
        raise InputError(f"{name} must be finite; got {values.flat[position]} at position {position}")


def read_start(name: str, x0: Any, names: Sequence[str] | None) -> Array:
    """A copy of the start: in its own shape, or as one value for each of `names`."""
    if names is not None and hasattr(x0, "keys"):
        x0 = dict(x0)
        if missing := [variable for variable in names if variable not in x0]:
            raise InputError(f"{name} has no value for {listed(missing)}")
        _refuse_unknown(name, x0, names)
        x0 = [x0[variable] for variable in names]
    elif isinstance(x0, Mapping) or x0 is None:
        raise InputError(f"{name} must be a number or an array of them; got {type(x0).__name__}")
    start = as_numbers(name, x0).copy()
    if names is not None and start.size != len(names):
        raise InputError(f"{name} must have one value for each of {listed(names)}; got {start.size}")
    if not start.size:
        raise InputError(f"{name} is empty")
    check_finite(name, start)
    return start if names is None else start.ravel()


def _refuse_unknown(name: str, given: Iterable[str], names: Sequence[str]) -> None:
    known = set(names)
    if unknown := [key for key in given if key not in known]:
        raise InputError(f"{name} names {listed(unknown)}, but the variables are {listed(names)}")


def read_bounds(bounds: Any, size: int, names: Sequence[str] | None) -> Proximal | None:
    """Bounds by name, as one (lower, upper) pair or one for each variable, or as SciPy's `Bounds`."""
    if bounds is None:
        return None
    if isinstance(bounds, Mapping):
        if names is None:
            raise InputError("bounds can be given by name only for a formula; give (lower, upper) pairs")
        _refuse_unknown("bounds", bounds, names)
        bounds = [bounds.get(name, (None, None)) for name in names]
    try:
        if hasattr(bounds, "lb"):
            lower, upper = bounds.lb, bounds.ub
        elif len(bounds) == 2 and not all(np.shape(side) == (2,) for side in bounds):
            lower, upper = bounds
        else:
            lower, upper = zip(*bounds, strict=True)
            if len(lower) != size:
                raise ValueError(f"got {len(lower)}")
        box = Proximal.box(_side(lower, size, -np.inf), _side(upper, size, np.inf))
    except (TypeError, ValueError) as error:
        raise InputError(f"bounds must be a (lower, upper) pair for each of {size} variables: {error}") from error
    if (wrong := ~(box.lower <= box.upper) | (box.lower == np.inf) | (box.upper == -np.inf)).any():
        index = int(wrong.argmax())
        where = f"x[{index}]" if names is None else names[index]
        raise InputError(f"bounds for {where} allow no value: lower {box.lower[index]}, upper {box.upper[index]}")
    return box if np.isfinite(box.lower).any() or np.isfinite(box.upper).any() else None


def _side(values: Any, size: int, default: float) -> Vector:
    side = np.asarray(values).ravel()
    if side.dtype == object:
        side = np.array([default if value is None else value for value in side])
    return np.array(np.broadcast_to(side, size), np.float64)


def read_rows(data: Any) -> tuple[Any, ...]:
    """`data` as arrays with the same number of rows. NumPy's become read-only: every call shares them."""
    arrays = []
    for place, array in enumerate(data if isinstance(data, tuple | list) else (data,)):
        if isinstance(array, np.ndarray) or not hasattr(array, "shape"):
            array = np.asarray(array).view()
            array.flags.writeable = False
            if array.dtype.kind == "f":
                check_finite(f"data[{place}]", array)
        arrays.append(array.tocsr() if hasattr(array, "tocsr") else array)
    counts = [array.shape[0] if array.shape else None for array in arrays]
    if not arrays or None in counts:
        raise InputError("data must be an array, or a tuple of arrays with one row for each example")
    if len(set(counts)) > 1 or not counts[0]:
        raise InputError(f"the arrays in data must have the same number of rows, at least one; got {counts}")
    return tuple(arrays)
