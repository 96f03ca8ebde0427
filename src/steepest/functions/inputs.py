"""Checks of the start, the bounds and the data that the calls on functions share."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from steepest.arrays import Array, Vector
from steepest.core.proximal import Proximal
from steepest.errors import InputError
from steepest.options import option
from steepest.validation import as_floats, check_finite, check_row_order, is_missing, listed


def read_start(name: str, x0: Any, names: Sequence[str] | None) -> Array:
    """A copy of the start: in its own shape, or as one value for each of `names`."""
    name = option(name)
    if names is not None and hasattr(x0, "keys"):
        x0 = dict(x0)
        if missing := [variable for variable in names if variable not in x0]:
            raise InputError(f"{name} has no value for {listed(missing)}")
        _refuse_unknown(name, x0, names)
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


def _refuse_unknown(name: str, given: Iterable[str], names: Sequence[str]) -> None:
    known = set(names)
    if unknown := [key for key in given if key not in known]:
        raise InputError(f"{name} names {listed(unknown)}, but the variables are {listed(names)}")


def read_bounds(bounds: Any, size: int, names: Sequence[str] | None, start: Array | None = None) -> Proximal | None:
    """Bounds by name, as one (lower, upper) pair or one for each variable, or as SciPy's `Bounds`."""
    if bounds is None:
        return None
    try:
        box = _box(*_sides(bounds, size, names, start), size)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"bounds must be a (lower, upper) pair for each of {size} variables: {error}") from error
    if (wrong := ~(box.lower <= box.upper) | (box.lower == np.inf) | (box.upper == -np.inf)).any():
        index = int(wrong.argmax())
        where = f"x[{index}]" if names is None else names[index]
        raise InputError(
            f"{option('bounds')} for {where} allow no value: lower {box.lower[index]}, upper {box.upper[index]}"
        )
    return box if np.isfinite(box.lower).any() or np.isfinite(box.upper).any() else None


def _sides(bounds: Any, size: int, names: Sequence[str] | None, start: Array | None) -> tuple[Any, Any]:
    """The lower limits and the upper limits."""
    if hasattr(bounds, "lb"):
        return bounds.lb, bounds.ub
    if isinstance(bounds, Mapping):
        if names is None:
            raise InputError("bounds can be given by name only where the variables have names; give pairs")
        _refuse_unknown(option("bounds"), bounds, names)
        pairs = [bounds.get(name, (None, None)) for name in names]
    else:
        pairs = list(bounds)
        if len(pairs) == 2 and not all(hasattr(pair, "__len__") and len(pair) == 2 for pair in pairs):
            return pairs[0], pairs[1]
        if len(pairs) == size == 2 and _may_be_sides(pairs, isinstance(bounds, list), start):
            raise InputError(
                "bounds is ambiguous: it may be a pair for each variable, or all the lower and then all the upper "
                "limits; write a list of tuples [(lower, upper), (lower, upper)], or SciPy's Bounds(lower, upper)"
            )
    if len(pairs) not in (1, size):
        raise ValueError(f"got {len(pairs)}")
    lower, upper = zip(*pairs, strict=True)
    return lower, upper


def _may_be_sides(pairs: list[Any], is_list: bool, start: Array | None) -> bool:
    """Whether two pairs for two variables look meant as `(lower, upper)`, which SciPy's `curve_fit` takes."""
    as_pairs, as_sides = _box(*zip(*pairs, strict=True), 2), _box(pairs[0], pairs[1], 2)
    if not (as_sides.lower < as_sides.upper).all() or np.array_equal(as_pairs.lower, as_sides.lower):
        return False
    fixed, of_tuples = as_pairs.lower == as_pairs.upper, all(isinstance(pair, tuple) for pair in pairs)

    def holds_start(box: Proximal) -> bool:
        return start is None or np.array_equal(box.clip(start.ravel()), start.ravel())

    if fixed.all():
        return not (is_list and of_tuples and holds_start(as_pairs))
    if is_list and of_tuples and not fixed.any():
        return False
    return holds_start(as_sides) and not (holds_start(as_pairs) and (is_list or of_tuples))


def _box(lower: Any, upper: Any, size: int) -> Proximal:
    return Proximal.box(_side(lower, size, -np.inf), _side(upper, size, np.inf))


def _side(values: Any, size: int, default: float) -> Vector:
    """One limit for each variable, where None stands for `default`. A limit may be an array of one number."""
    if isinstance(values, list | tuple) or getattr(values, "dtype", None) == np.dtype(object):
        values = [default if value is None else value for value in values]
        if any(isinstance(value, np.ndarray | list) for value in values):
            values = [entry for value in values for entry in np.ravel(value)]
    limits = as_floats("bounds", default if values is None else values, exact=False)
    return np.array(np.broadcast_to(limits.ravel(), size))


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
