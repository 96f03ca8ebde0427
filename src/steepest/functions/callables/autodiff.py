"""Functions of JAX and PyTorch arrays, differentiated by those libraries."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from steepest.arrays import Array, Vector
from steepest.errors import InputError
from steepest.functions.callables.users_function import Arguments, UsersFunction
from steepest.validation import is_tensor


def to_numpy(x: Any) -> Array:
    return np.asarray(x.detach().cpu().double() if is_tensor(x) else x)


class TorchFunction(UsersFunction):
    """The function gets tensors of the type and device of `x0`."""

    def __init__(self, fun: Callable[..., Any], jac: Any, x0: Any) -> None:
        super().__init__(fun, jac, tuple(x0.shape))
        self.shape, self.is_scalar = tuple(x0.shape), False
        self.torch = sys.modules["torch"]
        self.kind = {"dtype": x0.dtype if x0.is_floating_point() else self.torch.float64, "device": x0.device}
        self.precision = float(self.torch.finfo(self.kind["dtype"]).eps)
        self.has_gradient, self.users_gradient = True, jac is not None

    def convert(self, array: Any) -> Any:
        if not isinstance(array, np.ndarray):
            return array
        return self.torch.tensor(array, **self.kind if array.dtype.kind == "f" else {"device": self.kind["device"]})

    def value_and_gradient(self, x: Vector, arguments: Arguments) -> tuple[float, Vector]:
        if self.users_gradient:
            return super().value_and_gradient(x, arguments)
        leaf = self._own(x).requires_grad_()
        with self.torch.enable_grad():
            value = self.fun(leaf.clone(), *arguments)
        number = self._number(value)
        if not np.isfinite(number):
            return number, np.full(x.size, np.nan)
        tracked = is_tensor(value) and value.requires_grad
        gradient = self.torch.autograd.grad(value, leaf, allow_unused=True)[0] if tracked else None
        if gradient is None:
            raise InputError("fun must compute its value from x with PyTorch operations, or x0 be a NumPy array")
        return number, self._vector(gradient, x.size)

    def _own(self, x: Vector) -> Any:
        return self.torch.tensor(x.reshape(self.shape), **self.kind)

    def _number(self, value: Any) -> float:
        return super()._number(to_numpy(value) if is_tensor(value) else value)

    def _vector(self, gradient: Any, size: int) -> Vector:
        return super()._vector(to_numpy(gradient), size)


class JaxFunction(UsersFunction):
    """The function is compiled by `jax.jit` unless it needs concrete values, as Python's `if` does."""

    def __init__(self, fun: Callable[..., Any], jac: Any, x0: Any) -> None:
        super().__init__(fun, jac, tuple(x0.shape))
        self.shape, self.is_scalar = tuple(x0.shape), False
        self.jax = sys.modules["jax"]
        self.dtype = self.jax.numpy.result_type(x0, float)
        self.precision = float(self.jax.numpy.finfo(self.dtype).eps)
        self.has_gradient, self.users_gradient = True, jac is not None
        self.plain = self.jax.value_and_grad(self._traced)
        self.compiled = self.jax.jit(self.plain)

    def _traced(self, x: Any, *arguments: Any) -> Any:
        value = self.fun(x, *arguments)
        if isinstance(value, tuple) or value is None or np.size(value) != 1:
            self._number(value if isinstance(value, tuple | None) else np.empty(value.shape))
        return self.jax.numpy.reshape(value, ())

    def value(self, x: Vector, arguments: Arguments) -> float:
        return super().value(x, arguments) if self.users_gradient else self.value_and_gradient(x, arguments)[0]

    def value_and_gradient(self, x: Vector, arguments: Arguments) -> tuple[float, Vector]:
        if self.users_gradient:
            return super().value_and_gradient(x, arguments)
        try:
            value, gradient = self.compiled(x.reshape(self.shape).astype(self.dtype), *arguments)
        except (TypeError, IndexError):
            # Every failure of tracing is one of these. A fault in the function itself shows again below.
            self.compiled = lambda x, *rest: self.plain(self.jax.numpy.asarray(x), *rest)
            value, gradient = self.plain(self._own(x), *arguments)
        return self._number(value), self._vector(gradient, x.size)

    def _own(self, x: Vector) -> Any:
        return self.jax.numpy.array(x.reshape(self.shape), self.dtype)
