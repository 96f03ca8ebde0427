"""Names for the kinds of array that pass between modules, and where an array lies."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]
Matrix = NDArray[np.float64]
Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]
Array = NDArray[Any]

EPSILON = float(np.finfo(np.float64).eps)


def is_on_device(values: Any) -> bool:
    """Whether `values` is a `DeviceArray`, which takes NumPy's functions but never leaves its device unasked."""
    return type(values) is not np.ndarray and hasattr(type(values), "download")


def to_host(values: Any) -> Any:
    """A `DeviceArray` copied into NumPy. Anything else is returned as it is."""
    return values.download() if is_on_device(values) else values


def largest(vector: Vector) -> float:
    """The largest magnitude. On a short vector `argmax` takes a fifth of the time of `max`."""
    magnitudes = np.abs(vector)
    return float(magnitudes[magnitudes.argmax()])


def some(mask: Mask) -> bool:
    """Whether any entry of a mask that is not empty is true. On a short one, `any` takes five times as long."""
    return bool(mask[mask.argmax()])


def norm(vector: Vector) -> float:
    return math.sqrt(vector.dot(vector))
