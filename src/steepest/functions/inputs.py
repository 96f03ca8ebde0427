"""Checks of the start and the data that the calls on functions share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from steepest.arrays import Array
from steepest.core.bounds import refuse_unknown
from steepest.errors import InputError
from steepest.options import option
from steepest.text import listed
from steepest.validation import as_floats, check_finite, check_row_order, is_missing


def read_start(name: str, x0: Any, names: Sequence[str] | None) -> Array:
    """A copy of the start: in its own shape, or as one value for each of `names`."""
    if type(x0) is list and len(x0) == len(names or x0) > 0 and all(map(_is_plain_number, x0)):
        return np.array(x0, np.float64)
    name = option(name)
    if names is not None and hasattr(x0, "keys"):
        x0 = dict(x0)
        if missing := [variable for variable in names if variable not in x0]:
            raise InputError(f"{name} has no value for {listed(missing)}")
        refuse_unknown(name, x0, names)
        x0 = [x0[variable] for variable in names]
    elif isinstance(x0, Mapping) or x0 is None:
        raise InputError(f"{name} must be a number or an array of them; got {type(x0).__name__}")
    start = as_floats(name, x0, exact=False).copy()
    if names is not None and start.size != len(names):
        raise InputError(f"{name} must have one value for each of {listed(names)}; got {start.size}")
    if not start.size:
        raise InputError(f"{name} is empty")
    check_finite(name, start)
    return start if names is None else start.ravel()


def _is_plain_number(value: Any) -> bool:
    """Such a start needs none of the general checks, which take a tenth of a small fit's time."""
    return isinstance(value, (float, int)) and abs(value) < 1e308


def read_rows(data: Any) -> tuple[Any, ...]:
    """`data` as arrays with the same number of rows. NumPy's become read-only: every call shares them."""
    named = {f"data[{i}]": array for i, array in enumerate(data if isinstance(data, tuple | list) else (data,))}
    check_row_order(named)
    arrays = []
    for name, array in named.items():
        if isinstance(array, np.ndarray) or not hasattr(array, "shape"):
            if np.ma.is_masked(array):
                raise InputError(f"{name} has masked values, first at position {is_missing(array).argmax()}")
            array = np.asarray(array).view()
            array.flags.writeable = False
            if array.dtype.kind == "f":
                check_finite(name, array)
        arrays.append(array.tocsr() if hasattr(array, "tocsr") else array)
    counts = [array.shape[0] if array.shape else None for array in arrays]
    if not arrays or None in counts:
        raise InputError("data must be an array, or a tuple of arrays with one row for each example")
    if len(set(counts)) > 1 or not counts[0]:
        raise InputError(f"the arrays in data must have the same number of rows, at least one; got {counts}")
    return tuple(arrays)
