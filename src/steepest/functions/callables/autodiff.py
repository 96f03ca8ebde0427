"""Functions of JAX and PyTorch arrays, differentiated by those libraries."""

import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from steepest.arrays import Vector
from steepest.errors import InputError
from steepest.functions.callables.users_function import Arguments, UsersFunction
from steepest.validation import is_jax_array, is_tensor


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


class JaxFunction(UsersFunction):
    """The function is compiled by `jax.jit` unless it needs concrete values, as Python's `if` does.

    `jit` narrows its arguments to 32 bits, which can make it another function. So whatever it would change is
    compiled in as a constant. Batches cannot be, and are compiled only if that leaves the first one's answer alone.
    """

    def __init__(self, fun: Callable[..., Any], jac: Any, x0: Any) -> None:
        super().__init__(fun, jac, tuple(x0.shape))
        self.shape, self.is_scalar = tuple(x0.shape), False
        self.jax = sys.modules["jax"]
        self.dtype = self.jax.numpy.result_type(x0, float)
        self.precision = float(self.jax.numpy.finfo(self.dtype).eps)
        self.has_gradient, self.users_gradient = True, jac is not None
        self.plain = self.jax.value_and_grad(self._traced)
        self.whole: Arguments | None = None
        self.compiled: dict[tuple[bool, ...], Callable[[Any, Arguments], Any]] = {}

    def _traced(self, x: Any, arguments: Arguments) -> Any:
        value = self.fun(x, *arguments)
        if isinstance(value, tuple) or value is None or np.size(value) != 1:
            self._number(value if isinstance(value, tuple | None) else np.empty(value.shape))
        return self.jax.numpy.reshape(value, ())

    def value(self, x: Vector, arguments: Arguments) -> float:
        return super().value(x, arguments) if self.users_gradient else self.value_and_gradient(x, arguments)[0]

    def value_and_gradient(self, x: Vector, arguments: Arguments) -> tuple[float, Vector]:
        if self.users_gradient:
            return super().value_and_gradient(x, arguments)
        self.whole = self.whole or arguments
        own, in_batch = x.reshape(self.shape).astype(self.dtype), tuple(map(operator.is_not, arguments, self.whole))
        if in_batch not in self.compiled:
            self.compiled[in_batch] = self._compile(own, arguments, in_batch)
        value, gradient = self.compiled[in_batch](own, arguments)
        return self._number(value), self._vector(gradient, x.size)

    def _compile(self, x: Any, first: Arguments, in_batch: tuple[bool, ...]) -> Callable[[Any, Arguments], Any]:
        unchanged = [all(map(self._survives_jit, self.jax.tree.leaves(argument))) for argument in first]
        passed = [place for place, flags in enumerate(zip(unchanged, in_batch, strict=True)) if any(flags)]

        @self.jax.jit  # type: ignore[untyped-decorator]
        def with_constants(x: Any, varying: dict[int, Any]) -> Any:
            return self.plain(x, tuple(varying.get(place, constant) for place, constant in enumerate(first)))

        def compiled(x: Any, arguments: Arguments) -> Any:
            return with_constants(x, {place: arguments[place] for place in passed})

        def uncompiled(x: Any, arguments: Arguments) -> Any:
            return self.plain(self.jax.numpy.asarray(x), arguments)

        try:
            answer = compiled(x, first)
        except (TypeError, IndexError, OverflowError):
            # Every failure of tracing is one of these. A fault in the function itself shows again without it.
            return uncompiled
        if all(unchanged[place] for place in passed):
            return compiled
        pairs = zip(answer, uncompiled(x, first), strict=True)
        agree = all(abs(found - true).max() <= 100 * self.precision * abs(true).max() for found, true in pairs)
        return compiled if agree else uncompiled

    def _survives_jit(self, leaf: Any) -> bool:
        if is_jax_array(leaf):
            return True
        is_numeric = type(leaf) is np.ndarray and leaf.dtype.kind in "biuf"
        return is_numeric and self.jax.dtypes.canonicalize_dtype(leaf.dtype) == leaf.dtype

    def _own(self, x: Vector) -> Any:
        return self.jax.numpy.array(x.reshape(self.shape), self.dtype)
