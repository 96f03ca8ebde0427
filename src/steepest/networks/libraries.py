"""The few array operations that PyTorch and JAX spell differently. The rest go through `xp`."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

import numpy as np

from steepest.arrays import Array
from steepest.errors import InputError

Tensor = Any
"""An array of PyTorch or JAX. Augmented assignment changes the first in place, and rebinds the second."""

State = dict[str, Tensor]


class Library(Protocol):
    xp: Any

    def widened(self, tensor: Tensor) -> Tensor:
        """`tensor` in at least single precision, in which the optimiser works."""

    def beside(self, tensor: Tensor, other: Tensor) -> Tensor:
        """`tensor` on the device of `other`."""

    def norms(self, tensors: Sequence[Tensor]) -> Tensor:
        """The Euclidean norm of each tensor, as one vector."""

    def matrix_shape(self, shape: Sequence[int]) -> tuple[int, int]:
        """The matrix that a kernel stands for: its outputs against all its other axes."""

    def added(self, tensors: Sequence[Tensor], changes: Sequence[Tensor]) -> list[Tensor]:
        """Each tensor plus its change, in its own type, and in place if that can be."""

    def copy(self, tensor: Tensor) -> Tensor:
        """A tensor that changes in place do not reach."""

    def to_numpy(self, tensor: Tensor) -> Array:
        """The same numbers in host memory."""

    def scalars(self, tensors: Sequence[Tensor]) -> list[float]:
        """The values of many single numbers, read at once."""

    def from_numpy(self, array: Array, like: Tensor) -> Tensor:
        """A copy of `array` on the device of `like`, and if both hold floats, in its type."""

    def compiled(self, function: Callable[..., Any], static: Sequence[str] = ()) -> Callable[..., Any]:
        """A faster form of a function of tensors. Its `static` arguments take few values."""


class Torch:
    def __init__(self) -> None:
        import torch

        self.xp: Any = torch

    def widened(self, tensor: Tensor) -> Tensor:
        return tensor if tensor.itemsize >= 4 else tensor.float()

    def beside(self, tensor: Tensor, other: Tensor) -> Tensor:
        return tensor.to(other.device)

    def norms(self, tensors: Sequence[Tensor]) -> Tensor:
        norms = self.xp._foreach_norm(tensors)
        return self.xp.stack([norm.to(tensors[0].device) for norm in norms])

    def matrix_shape(self, shape: Sequence[int]) -> tuple[int, int]:
        return shape[0], math.prod(shape[1:])

    def added(self, tensors: Sequence[Tensor], changes: Sequence[Tensor]) -> list[Tensor]:
        self.xp._foreach_add_(tensors, changes)
        return list(tensors)

    def copy(self, tensor: Tensor) -> Tensor:
        return tensor.detach().clone()

    def to_numpy(self, tensor: Tensor) -> Array:
        return np.asarray((self.widened(tensor) if tensor.is_floating_point() else tensor).numpy(force=True))

    def scalars(self, tensors: Sequence[Tensor]) -> list[float]:
        return list(self.xp.stack(tensors).tolist())

    def from_numpy(self, array: Array, like: Tensor) -> Tensor:
        dtype = like.dtype if array.dtype.kind == "f" and like.is_floating_point() else None
        return self.xp.tensor(array, dtype=dtype).to(like.device, non_blocking=True)

    def compiled(self, function: Callable[..., Any], static: Sequence[str] = ()) -> Callable[..., Any]:
        return function

    def check_real(self, parameters: Iterable[Tensor]) -> None:
        if any(parameter.dtype.is_complex for parameter in parameters):
            raise InputError("complex parameters cannot be trained; hold them as real ones, with torch.view_as_real")

    def gradient_of(self, parameter: Tensor) -> Tensor | None:
        gradient = parameter.grad
        return gradient.to_dense() if gradient is not None and gradient.is_sparse else gradient


class Jax:
    def __init__(self) -> None:
        import jax

        self.jax = jax
        self.xp: Any = jax.numpy

    def widened(self, tensor: Tensor) -> Tensor:
        return tensor if tensor.dtype.itemsize >= 4 else tensor.astype(np.float32)

    def beside(self, tensor: Tensor, other: Tensor) -> Tensor:
        return tensor

    def norms(self, tensors: Sequence[Tensor]) -> Tensor:
        return self.xp.stack([self.xp.linalg.norm(tensor.ravel()) for tensor in tensors])

    def matrix_shape(self, shape: Sequence[int]) -> tuple[int, int]:
        return math.prod(shape[:-1]), shape[-1]

    def added(self, tensors: Sequence[Tensor], changes: Sequence[Tensor]) -> list[Tensor]:
        return [(tensor + change).astype(tensor.dtype) for tensor, change in zip(tensors, changes, strict=True)]

    def copy(self, tensor: Tensor) -> Tensor:
        return tensor

    def to_numpy(self, tensor: Tensor) -> Array:
        return np.asarray(self.widened(tensor) if self.xp.issubdtype(tensor.dtype, self.xp.floating) else tensor)

    def scalars(self, tensors: Sequence[Tensor]) -> list[float]:
        return [float(value) for value in self.jax.device_get(tensors)]

    def from_numpy(self, array: Array, like: Tensor) -> Tensor:
        # Left uncommitted, an array follows the parameters to their device.
        return self.jax.device_put(np.array(array, like.dtype if array.dtype.kind == "f" else None))

    def compiled(self, function: Callable[..., Any], static: Sequence[str] = ()) -> Callable[..., Any]:
        compiled: Callable[..., Any] = self.jax.jit(function, static_argnames=static)
        return compiled
