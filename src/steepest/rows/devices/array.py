"""An array on a device that answers to NumPy's functions, so that one source serves a task on any device.

NumPy hands its functions over (NEP 13, 18 and 35), and each is carried out by the array API standard. NumPy operands
are sent to the device, and a result of one number comes back. Nothing else moves unless `download` asks for it. Since
JAX's arrays cannot change, an update in place is not seen through other views.
"""

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import array_api_compat as compat
import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from steepest.arrays import Array
from steepest.rows.devices.device import Device

# These take a Python number as it is, which spares making an array of it.
OPERATORS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.power: operator.pow,
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
    np.equal: operator.eq,
    np.not_equal: operator.ne,
}
STANDARD_NAMES = {"absolute": "abs", "invert": "bitwise_invert", "concatenate": "concat", "cumsum": "cumulative_sum"}
# NumPy's functions that the standard has with the same arguments.
ALIKE = {
    np.concatenate,
    np.stack,
    np.cumsum,
    np.count_nonzero,
    np.zeros_like,
    np.ones_like,
    np.tile,
    np.searchsorted,
    np.round,
}


def _reduction(name: str) -> Callable[..., Any]:
    def reduce(self: "DeviceArray", axis: int | None = None, keepdims: bool = False) -> Any:
        data, function = self.data, name
        if self.dtype == bool:  # The standard neither orders booleans nor adds them.
            function = {"min": "all", "max": "any"}.get(name, name)
            data = data if function in ("all", "any") else self.astype(np.int64).data
        return self._wrap(getattr(self.device.xp, function)(data, axis=axis, keepdims=keepdims))

    return reduce


class DeviceArray(NDArrayOperatorsMixin):
    """`data` is the library's own array."""

    __slots__ = "data", "device"

    def __init__(self, data: Any, device: Device) -> None:
        self.data, self.device = data, device

    @classmethod
    def upload(cls, values: Any, device: Device) -> Any:
        return values if isinstance(values, cls) else cls(device.upload(np.asarray(values)), device)

    def download(self) -> Array:
        return np.array(self.device.download(self.data))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        raise TypeError(f"an array of shape {self.shape} would have left the device {self.device.place} unasked")

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape)

    @property
    def ndim(self) -> int:
        return int(self.data.ndim)

    @property
    def size(self) -> int:
        return math.prod(self.data.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.device.numpy_type(self.data) or np.dtype(np.float32)

    @property
    def T(self) -> "DeviceArray":
        return self.transpose(*reversed(range(self.ndim)))

    def __len__(self) -> int:
        return int(self.data.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.data)

    sum, max, min, any, all, argmax, argmin = map(_reduction, ("sum", "max", "min", "any", "all", "argmax", "argmin"))

    def astype(self, dtype: Any, copy: bool = False) -> "DeviceArray":
        return DeviceArray(self.device.xp.astype(self.data, self.device.dtype(dtype), copy=copy), self.device)

    def copy(self) -> "DeviceArray":
        return DeviceArray(self.device.xp.asarray(self.data, copy=True), self.device)

    def reshape(self, *shape: int) -> "DeviceArray":
        return DeviceArray(self.device.xp.reshape(self.data, shape), self.device)

    def ravel(self) -> "DeviceArray":
        return self.reshape(self.size)

    def transpose(self, *axes: int) -> "DeviceArray":
        return DeviceArray(self.device.xp.permute_dims(self.data, axes), self.device)

    def take(self, places: Any, axis: int = 0) -> "DeviceArray":
        return DeviceArray(self.device.xp.take(self.data, self._own(places, np.intp), axis=axis), self.device)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, DeviceArray | np.ndarray):
            return self._wrap(self.data[self._own(key)]) if key.dtype == bool else self.take(key)
        return self._wrap(self.data[self._standard_key(key)])

    def __setitem__(self, key: Any, values: Any) -> None:
        key, values = self._standard_key(key), self._own(values, self.dtype)
        if compat.is_writeable_array(self.data):
            self.data[key] = values
        else:
            self.data = self.data.at[key].set(values)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None, **others: Any) -> Any:
        if ufunc is np.add and method == "reduceat":
            return self._sums_of_runs(inputs[1])
        if method != "__call__" or others:
            return NotImplemented
        given = (getattr(each, "dtype", np.dtype(bool) if isinstance(each, bool) else type(each)) for each in inputs)
        # The standard mixes no kinds of number, so the operands are cast as NumPy would cast them.
        typed = list(zip(inputs, ufunc.resolve_dtypes((*given, None)), strict=False))
        if ufunc in OPERATORS:
            operands = (self._own(each, dtype) if np.ndim(each) else dtype.type(each).item() for each, dtype in typed)
            answer = OPERATORS[ufunc](*operands)
        else:
            answer = self._standard(ufunc)(*(self._own(each, dtype) for each, dtype in typed))
        if out is None:
            return self._wrap(answer)
        if isinstance(out[0], DeviceArray):
            out[0].data = answer
        else:
            out[0][...] = self.device.download(answer)
        return out[0]

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        xp, name = self.device.xp, function.__name__
        if function in ALIKE:
            first = list(map(self._own, args[0])) if isinstance(args[0], list | tuple) else self._own(args[0])
            others = (self._own(each) if isinstance(each, DeviceArray | np.ndarray) else each for each in args[1:])
            return self._wrap(self._standard(function)(first, *others, **kwargs))
        if function in (np.empty, np.zeros, np.ones):
            return DeviceArray(getattr(xp, name)(*args, dtype=xp.float64, device=self.device.place), self.device)
        if function is np.arange:
            return DeviceArray(xp.arange(*args, dtype=xp.int64, device=self.device.place), self.device)
        if function is np.full:
            return args[1] + np.zeros(args[0], like=self)
        if function in (np.asarray, np.ascontiguousarray):
            return self.upload(args[0], self.device)
        if function in (np.ndim, np.shape):
            return getattr(self, name)
        if function in (np.argmin, np.argmax):
            return getattr(self, name)(**kwargs)
        if function is np.unique:
            return DeviceArray(xp.sort(xp.unique_values(self.data)), self.device)
        if function is np.isin:
            return np.asarray(args[1], like=self)[np.minimum(np.searchsorted(args[1], self), len(args[1]) - 1)] == self
        if function is np.flatnonzero:
            return DeviceArray(xp.nonzero(self.ravel().data)[0], self.device)
        if function is np.bincount:
            labels, weights, count = args
            return np.array([np.where(labels == label, weights, 0.0).sum() for label in range(count)])
        if function is np.where:
            dtype = np.result_type(*(getattr(each, "dtype", each) for each in args[1:]))
            return self._wrap(xp.where(self._own(args[0], bool), *(self._own(each, dtype) for each in args[1:])))
        return NotImplemented

    def _sums_of_runs(self, starts: Array) -> Array:
        """`np.add.reduceat` down the rows. These are sums, so they come back."""
        ends = np.cumsum(self, axis=0).take(np.append(starts[1:], len(self)) - 1).download()
        return np.asarray(np.diff(ends, axis=0, prepend=0.0))

    def _standard(self, function: Any) -> Any:
        return getattr(self.device.xp, STANDARD_NAMES.get(function.__name__, function.__name__))

    def _standard_key(self, key: Any) -> tuple[Any, ...]:
        """The standard wants every axis indexed, and no slice past an end."""
        parts = key if isinstance(key, tuple) else (key,)
        lengths = iter(self.shape)
        cut = (part if part is None else _within(part, next(lengths)) for part in parts)
        return (*cut, ...)

    def _own(self, values: Any, dtype: Any = None) -> Any:
        """The library's array for an operand."""
        if isinstance(values, DeviceArray):
            return values.data if dtype is None or values.dtype == dtype else values.astype(dtype).data
        values = np.asarray(values, dtype)
        if values.ndim:
            return self.device.upload(values)
        # Filling does not wait for the device, as a transfer would.
        return self.device.xp.full((), values.item(), dtype=self.device.dtype(values.dtype), device=self.device.place)

    def _wrap(self, data: Any) -> Any:
        return DeviceArray(data, self.device) if data.ndim else self.device.download(data)[()]


def _within(part: slice | int, length: int) -> slice | int:
    return slice(*part.indices(length)) if isinstance(part, slice) else int(part)
