"""Calls to a user's function: it gets arrays of its own, and whatever it returns is checked and copied."""

import inspect
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np

from steepest.arrays import EPSILON, Array, Vector
from steepest.errors import InputError
from steepest.validation import as_real, is_tensor

Arguments = tuple[Any, ...]
Answer = TypeVar("Answer")

_DOMAIN_ERRORS = (
    *("math domain error", "expected a positive", "expected a nonnegative", "expected a number"),  # math
    *("must not contain infs or NaNs", "symmetric positive"),  # SciPy
    "but found invalid values",  # torch.distributions
)


def guarded(call: Callable[[], Answer], x: Vector, *, lenient: bool, at_start: bool) -> Answer | None:
    """The answer of a call at `x`, or None where Python's arithmetic refuses what NumPy's would call NaN.

    If `lenient`, any `ValueError` is such a refusal. Other errors pass on, with the point as their `x`.
    """
    try:
        return call()
    except InputError:
        raise
    except Exception as error:
        undefined = _is_domain_error(error)
        if undefined and at_start:
            raise InputError(f"the function is not finite at the start ({error}); choose another start") from error
        if undefined or (lenient and isinstance(error, ValueError)):
            return None
        with suppress(AttributeError):  # An exception may be frozen.
            error.x = x.copy()  # type: ignore[attr-defined]
            if not at_start:
                point = np.array2string(x, threshold=10, separator=", ")
                error.add_note(f"Raised at x = {point}. The exception's `result` holds the best point so far.")
        raise


def _is_domain_error(error: Exception) -> bool:
    """Whether a numerical library is saying that its argument is outside its domain."""
    if isinstance(error, ArithmeticError) or type(error).__name__.endswith("LinAlgError"):
        return True
    return isinstance(error, ValueError) and any(words in str(error) for words in _DOMAIN_ERRORS)


class UsersFunction:
    """`fun(x, *arguments)` on NumPy arrays of one `shape`, with the gradient that `jac` describes."""

    users_gradient = True

    def __init__(self, fun: Callable[..., Any], jac: Any, shape: tuple[int, ...]) -> None:
        self.fun = fun
        self.jac = jac
        # As in SciPy, one number is passed as an array of one, unless the function turns out to refuse that.
        self.shape, self.is_scalar = shape or (1,), not shape
        self.has_gradient = jac is not None
        self.precision = EPSILON

    def convert(self, array: Any) -> Any:
        """Rows of data, as the kind of array that the function works on."""
        return array

    def check_signature(self, arguments: Arguments) -> None:
        """Explain a `TypeError` that came from calling with the wrong number of arguments."""
        for name, function in ("fun", self.fun), ("jac", self.jac):
            try:
                signature = inspect.signature(function)
            except (TypeError, ValueError):
                continue
            try:
                signature.bind(None, *arguments)
            except TypeError as error:
                raise InputError(
                    f"{name} is called with all the variables in one array, then with {len(arguments)} more "
                    f"from data and args, but it takes {signature}"
                ) from error

    def value(self, x: Vector, arguments: Arguments) -> float:
        answer = self.fun(self._own(x), *arguments)
        return self._number(self._pair(answer)[0] if self.jac is True else answer)

    def value_and_gradient(self, x: Vector, arguments: Arguments) -> tuple[float, Vector]:
        if self.jac is True:
            value, gradient = self._pair(self.fun(self._own(x), *arguments))
            return self._number(value), self._vector(gradient, x.size)
        value = self.value(x, arguments)
        return value, self.gradient(x, arguments) if math.isfinite(value) else np.full(x.size, np.nan)

    def gradient(self, x: Vector, arguments: Arguments) -> Vector:
        if callable(self.jac):
            return self._vector(self.jac(self._own(x), *arguments), x.size)
        return self.value_and_gradient(x, arguments)[1]

    def _own(self, x: Vector) -> Any:
        return x.reshape(self.shape).copy() if self.shape else x[0]

    def _pair(self, answer: Any) -> Any:
        if not (isinstance(answer, tuple | list) and len(answer) == 2):
            raise InputError("with jac=True, fun must return a pair: the value and the gradient")
        return answer

    def _number(self, value: Any) -> float:
        if isinstance(value, float):
            return float(value)
        if isinstance(value, tuple) and len(value) == 2:
            raise InputError("fun returned a pair; if that is the value and the gradient, pass jac=True")
        if value is None or isinstance(value, str | bool | np.bool_):
            raise InputError(f"fun must return one number; got {value!r}")
        array = _returned("fun must return one number", value)
        if array.size != 1:
            raise InputError(f"fun must return one number; got an array of shape {array.shape}")
        if array.dtype.kind == "f":
            self.precision = max(self.precision, float(np.finfo(array.dtype).eps))
        return float(array.item())

    def _vector(self, gradient: Any, size: int) -> Vector:
        if type(gradient) is np.ndarray and gradient.shape == self.shape and gradient.dtype == np.float64:
            return gradient.flatten()
        wanted = f"jac must give numbers in the shape of x0, {self.shape}"
        if gradient is None:
            raise InputError(f"{wanted}; got None")
        array = _returned(wanted, gradient)
        if not (array.shape == self.shape or (array.size == size and min(array.squeeze().ndim, len(self.shape)) < 2)):
            raise InputError(f"{wanted}; got shape {array.shape}")
        return array.astype(np.float64, order="C").ravel()


def _returned(wanted: str, answer: Any) -> Array:
    """A function's answer as real numbers. One that is masked or complex is undefined."""
    if not is_tensor(answer) and np.iscomplexobj(answer):
        # Python takes a fractional power of a negative number to be complex.
        answer = np.where(np.imag(answer) == 0, np.real(answer), np.nan)
    try:
        return as_real("it", answer, exact=False)
    except InputError as error:
        raise InputError(f"{wanted}: {error}") from None
