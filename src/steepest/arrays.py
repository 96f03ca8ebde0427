"""Names for the kinds of array that pass between modules, and where an array lies."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]
Matrix = NDArray[np.float64]
Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]
Array = NDArray[Any]

EPSILON = float(np.finfo(np.float64).eps)


def on_gpu(values: Any) -> bool:
    """Whether `values` is a CuPy array, dense or sparse, or a PyTorch tensor on a GPU."""
    return type(values).__module__.startswith("cupy") or getattr(values, "is_cuda", False) is True


def library_of(array: Any) -> Any:
    """NumPy, or CuPy for one of its arrays. NumPy's functions pass those on, except the ones that make an array."""
    return sys.modules["cupy"] if on_gpu(array) else np


def to_host(values: Any) -> Any:
    """`values`, copied from the GPU if that is where they are."""
    if not on_gpu(values):
        return values
    if hasattr(values, "get"):
        return values.get()
    tensor = values.detach().cpu()
    return (tensor.float() if tensor.is_floating_point() and tensor.itemsize < 4 else tensor).numpy()
