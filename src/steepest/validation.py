"""How users' values become numbers. Every entry point reads its arrays through this module.

| Given | Becomes |
| --- | --- |
| A masked entry, `None`, `pd.NA`, `NaT` or an Arrow null | NaN |
| A date or time, of any resolution or time zone | Days since 1970-01-01 UTC |
| A duration | Days |
| A complex number, text, or an integer that float64 would change | An `InputError` |

pandas, Polars, Arrow, PyTorch and JAX are recognised only if the user has imported them.
"""

import datetime
import sys
from collections.abc import Mapping
from numbers import Complex, Integral, Real
from typing import Any

import numpy as np

from steepest.arrays import Array, Mask, is_on_device, to_host
from steepest.errors import InputError

# float64 holds every integer up to this size.
EXACT_INTEGERS = 2**53
_PLAIN = {np.ndarray, list, float, int, type(None)}


def _is_instance(value: object, module: str, *classes: str) -> bool:
    if type(value) in _PLAIN or (library := sys.modules.get(module)) is None:
        return False
    return any(isinstance(value, getattr(library, name, ())) for name in classes)


def is_tensor(value: object) -> bool:
    return _is_instance(value, "torch", "Tensor")


def is_jax_array(value: object) -> bool:
    return _is_instance(value, "jax", "Array")


def as_floats(name: str, values: Any, *, exact: bool = True) -> Array:
    """`as_real`, as float64. The result may share the memory of `values`."""
    return as_real(name, values, exact=exact).astype(np.float64, copy=False)


def as_real(name: str, values: Any, *, exact: bool = True) -> Array:
    """A scalar, list, array, tensor, column or frame as an array of real numbers, with NaN where one is missing.

    An array of booleans, integers or floats is returned as it is. Anything else becomes float64. `name` is
    for messages. Without `exact`, wide integers are rounded, which suits a start or a bound.
    """
    if type(values) is np.ndarray and values.dtype.kind == "f":
        return values
    if _is_instance(values, "pandas", "Series") and values.dtype == np.float64:
        return values.to_numpy()  # type: ignore[no-any-return]
    if is_on_device(values):
        return _convert(name, values, exact)
    try:
        if type(values) not in _PLAIN and (columns := _columns(values)):
            parts = [as_real(f"column {key!r} of {name}", column, exact=exact) for key, column in columns]
            return np.array(parts, np.float64).T
        array, missing = _unwrap(values)
        numbers = _convert(name, array, exact)
    except InputError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must hold real numbers in a regular shape: {error}") from error
    if missing is None:
        return numbers
    filled = np.full(missing.shape, np.nan)
    filled[~missing] = numbers
    return filled


def is_missing(values: Any) -> Mask:
    """Which entries of an array or column of any type, text included, are masked, null, NaN or NaT."""
    array, missing = _unwrap(values)
    gaps = np.vectorize(_is_null, otypes=[bool])(array) if array.dtype == object else np.asarray(array != array)
    if missing is None:
        return gaps
    missing = missing.copy()
    missing[~missing] = gaps
    return missing


def check_finite(name: str, values: Array) -> None:
    if np.count_nonzero(finite := np.isfinite(values)) < finite.size:
        position = int(np.argmin(finite))
        value = values.flat[position]
        found = "a missing value (nan)" if np.isnan(value) else value
        raise InputError(f"{name} must be finite; got {found} at position {position}")


def check_row_order(named: Mapping[str, Any]) -> None:
    """Refuse pandas objects that hold the same rows in different orders.

    Rows are paired by position. Indexes with different labels say nothing against that, but the same labels
    in another order mean either that one object was sorted or that one was renumbered, and only the user
    knows which. Values that are not pandas objects are passed over.
    """
    indexes = [(name, v.index) for name, v in named.items() if _is_instance(v, "pandas", "Series", "DataFrame")]
    for place, (name, index) in enumerate(indexes):
        for earlier, other in indexes[:place]:
            if index.equals(other):
                break
            if len(index) == len(other) and index.isin(other).all() and other.isin(index).all():
                raise InputError(
                    f"{earlier} and {name} have the same index labels in different orders; pair the rows by label "
                    "with .reindex(), or by position with .to_numpy()"
                )


def _columns(values: Any) -> list[tuple[Any, Any]]:
    """The names and columns of a frame, each of which has a type of its own."""
    if _is_instance(values, "pandas", "DataFrame"):
        return list(values.items())
    if _is_instance(values, "polars", "DataFrame"):
        return list(zip(values.columns, values.get_columns(), strict=True))
    if _is_instance(values, "pyarrow", "Table", "RecordBatch"):
        return list(zip(values.column_names, values.columns, strict=True))
    return []


def _unwrap(values: Any) -> tuple[Array, Mask | None]:
    """`values` in NumPy. If their container marks some as missing: the others, and the marks."""
    if type(values) is np.ndarray:
        return values, None
    if isinstance(values, np.ma.MaskedArray):
        return (values.compressed(), np.ma.getmaskarray(values)) if np.ma.is_masked(values) else (values.data, None)
    if isinstance(values, list | tuple):
        return from_sequence(values), None
    if is_tensor(values):
        tensor = values.detach().cpu()
        # NumPy has no bfloat16.
        return np.asarray(tensor.float() if tensor.is_floating_point() and tensor.itemsize < 4 else tensor), None
    if _is_instance(values, "polars", "Series"):
        values = values.to_arrow()
    if _is_instance(values, "pyarrow", "Array", "ChunkedArray"):
        return np.asarray(values.drop_null()), np.asarray(values.is_null()) if values.null_count else None
    if _is_instance(getattr(values, "dtype", None), "pandas.api.extensions", "ExtensionDtype"):
        missing = np.asarray(values.isna())
        return _from_pandas(values[~missing]), missing if missing.any() else None
    return np.asarray(values), None


def from_sequence(values: list[Any] | tuple[Any, ...]) -> Array:
    """NumPy would drop the masks of a list's items, round its integers among floats, and spell NaN among text."""
    kinds = set(map(type, values))
    if kinds <= {float} or kinds == {int}:
        return np.asarray(values)
    if any(issubclass(kind, np.ma.MaskedArray) for kind in kinds) or any(map(is_tensor, values[:1])):
        return np.array([as_floats("an item", item) for item in values])
    array = np.asarray(values)
    if array.dtype == np.float64 and (np.abs(array) >= EXACT_INTEGERS).any():
        return np.array(values, object)
    return np.array(values, object) if array.dtype.kind in "SU" and any(issubclass(k, float) for k in kinds) else array


def _from_pandas(values: Any) -> Array:
    pandas = sys.modules["pandas"]
    if isinstance(values.dtype, pandas.PeriodDtype):
        return np.asarray(pandas.PeriodIndex(values).to_timestamp())
    if values.dtype.kind == "M":
        return np.asarray(pandas.DatetimeIndex(pandas.to_datetime(values, utc=True)).tz_convert(None))
    return np.asarray(values)


def _convert(name: str, array: Array, exact: bool) -> Array:
    kind = array.dtype.kind
    if kind in "iu" and exact:
        _check_width(name, array)
    if kind in "biuf":
        return array
    if kind in "mM":
        return _days(array)
    if kind == "O":
        return np.array([_number(name, item, exact) for item in array.flat], np.float64).reshape(array.shape)
    if kind == "c":
        raise _complex_error(name)
    if np.can_cast(array.dtype, np.float64):  # JAX's bfloat16 and its like
        return array.astype(np.float64)
    raise InputError(f"{name} must hold real numbers; got values of type {array.dtype}")


def _check_width(name: str, integers: Array) -> None:
    if (
        integers.dtype.itemsize < 8
        or not integers.size
        or max(int(integers.max()), -int(integers.min())) <= EXACT_INTEGERS
    ):
        return
    integers = to_host(integers)
    # The largest integers round up to a float that is out of their type's range.
    rounded = np.minimum(integers.astype(np.float64), np.nextafter(float(np.iinfo(integers.dtype).max), 0))
    if (changed := rounded.astype(integers.dtype) != integers).any():
        raise _width_error(name, int(integers[changed][0]))


def _days(times: Array) -> Array:
    """Whole days and the rest are converted apart, so that every resolution gives the same bits."""
    unit, _ = np.datetime_data(times.dtype)
    if unit in ("Y", "M") and times.dtype.kind == "m":
        raise ValueError("a duration in months or years has no fixed number of days")
    unit = "D" if unit in ("Y", "M", "W", "generic") else "ns" if unit in ("ps", "fs", "as") else unit
    per_day = np.timedelta64(1, "D") // np.timedelta64(1, unit)  # type: ignore[call-overload]
    whole, rest = np.divmod(times.astype(f"{times.dtype.kind}8[{unit}]", copy=False).view(np.int64), per_day)
    return np.where(np.isnat(times), np.nan, whole + rest / per_day)


def _is_null(item: Any) -> bool:
    if item is None or item is np.ma.masked or item is getattr(sys.modules.get("pandas"), "NA", None):
        return True
    return bool(item != item)


def _number(name: str, item: Any, exact: bool) -> float:
    """One entry of an array of objects."""
    if isinstance(item, float):
        return item
    if isinstance(item, str | bytes):
        raise InputError(f"{name} must hold real numbers; got the text {item[:40]!r}")
    if _is_null(item):
        return np.nan
    if (time := _as_time(item)) is not None:
        return float(_days(np.asarray(time)))
    if isinstance(item, Complex) and not isinstance(item, Real):
        raise _complex_error(name)
    if exact and isinstance(item, Integral) and int(float(item)) != int(item):
        raise _width_error(name, int(item))
    return float(item)


def _as_time(item: Any) -> Any:
    """NumPy's form of a date or duration, or None for anything else."""
    if _is_instance(item, "pandas", "Period"):
        item = item.to_timestamp()
    if _is_instance(item, "pandas", "Timestamp", "Timedelta"):
        return item.to_numpy()
    if isinstance(item, datetime.datetime) and item.tzinfo is not None:
        item = item.astimezone(datetime.UTC).replace(tzinfo=None)
    if isinstance(item, datetime.date | np.datetime64):
        return np.datetime64(item)
    return np.timedelta64(item) if isinstance(item, datetime.timedelta | np.timedelta64) else None


def _complex_error(name: str) -> InputError:
    # scikit-learn's checks look for the first four words.
    return InputError(
        f"Complex data not supported: {name} must hold real numbers; give the real and imaginary parts separately"
    )


def _width_error(name: str, integer: int) -> InputError:
    return InputError(
        f"{name} holds the integer {integer}, which float64 would round; subtract an origin, such as the first "
        "value, or convert to float to accept the rounding"
    )
