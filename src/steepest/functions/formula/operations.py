"""The operations that a formula is made of. `apply` serves numbers, arrays and compiled loops alike."""

import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from steepest.functions.formula.special import log_gamma

# In order of how often they occur, which is the order in which `apply` tries them.
MUL, ADD, SUB, SQUARE, NEG, DIV, EXP, CHAIN, POW, LOG, SQRT, SIN, COS, TAN, ABS, SIGN, MIN, MAX = range(18)
SIGMOID, SOFTPLUS, LOG10, LOG1P, EXPM1, ASIN, ACOS, ATAN, ATAN2 = range(18, 27)
SINH, COSH, TANH, ASINH, ACOSH, ATANH = range(27, 33)
LESS, LESS_OR_EQUAL, EQUAL, KEEP, ERF, ERFC, LGAMMA, DIGAMMA, TRIGAMMA = range(33, 42)
COMPARISONS = LESS, LESS_OR_EQUAL, EQUAL
CONSTANT, INPUT = -1, -2


def _from_libm(name: str) -> Callable[..., Any]:
    function, at_extremes = getattr(math, name), getattr(np, name)

    def call(*numbers: float) -> Any:
        try:
            return np.float64(function(*numbers))
        except (ValueError, OverflowError):
            return at_extremes(*numbers)

    return call


# Compiled loops call the C library's functions, from which NumPy's own differ in the last bit.
_INEXACT = "exp expm1 log log10 log1p sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh"
LIBM = SimpleNamespace(**{name: _from_libm(name) for name in _INEXACT.split()})


def apply(operation: int, a: Any, b: Any, library: Any) -> Any:
    """The result of one operation. Those of one argument ignore `b`. `library` is NumPy or `LIBM`."""
    if operation == MUL:
        return a * b
    if operation == ADD:
        return a + b
    if operation == SUB:
        return a - b
    if operation == SQUARE:
        return a * a
    if operation == NEG:
        return -a
    if operation == DIV:
        return a / b
    if operation == EXP:
        return library.exp(a)
    if operation == CHAIN:
        # A product in the chain rule, where zero times anything is zero: (dose/e)^b at dose 0, or a branch not taken.
        return keep(a, keep(b, a * b))
    if operation == POW:
        return a**b
    if operation == LOG:
        return library.log(a)
    if operation == SQRT:
        return np.sqrt(a)
    if operation == SIN:
        return library.sin(a)
    if operation == COS:
        return library.cos(a)
    if operation == TAN:
        return library.tan(a)
    if operation == ABS:
        return np.abs(a)
    if operation == SIGN:
        return np.sign(a)
    if operation == MIN:
        return np.minimum(a, b)
    if operation == MAX:
        return np.maximum(a, b)
    if operation == SIGMOID:
        return 1.0 / (1.0 + library.exp(-a))
    if operation == SOFTPLUS:
        return np.maximum(a, 0.0) + library.log1p(library.exp(-np.abs(a)))
    if operation == LOG10:
        return library.log10(a)
    if operation == LOG1P:
        return library.log1p(a)
    if operation == EXPM1:
        return library.expm1(a)
    if operation == ASIN:
        return library.asin(a)
    if operation == ACOS:
        return library.acos(a)
    if operation == ATAN:
        return library.atan(a)
    if operation == ATAN2:
        return library.atan2(a, b)
    if operation == SINH:
        return library.sinh(a)
    if operation == COSH:
        return library.cosh(a)
    if operation == TANH:
        return library.tanh(a)
    if operation == ASINH:
        return library.asinh(a)
    if operation == ACOSH:
        return library.acosh(a)
    if operation == ATANH:
        return library.atanh(a)
    if operation == LESS:
        return 1.0 * (a < b)
    if operation == LESS_OR_EQUAL:
        return 1.0 * (a <= b)
    if operation == EQUAL:
        return 1.0 * (a == b)
    if operation == KEEP:
        return keep(a, b)
    return special(operation, a, library)


_OF_TWO = {MUL: np.multiply, ADD: np.add, SUB: np.subtract, SQUARE: np.multiply, DIV: np.divide, POW: np.power}
_OF_ONE = {NEG: np.negative, EXP: np.exp, LOG: np.log, SQRT: np.sqrt, SIN: np.sin, COS: np.cos}
_OF_ONE |= {ABS: np.abs, SIGN: np.sign, LOG10: np.log10, ATAN: np.arctan, COSH: np.cosh, TANH: np.tanh}


def call_into(operation: int, a: Any, b: Any, out: Any) -> tuple[Any, ...]:
    """A function and its arguments that write `apply` into the array `out`: NumPy's own for a common operation."""
    if operation in _OF_TWO:
        return _OF_TWO[operation], a, b, out
    if operation in _OF_ONE:
        return _OF_ONE[operation], a, out
    return (lambda: np.copyto(out, apply(operation, a, b, np)),)


def keep(condition: Any, value: Any) -> Any:
    """`value`, or 0 where `condition` is 0, even if the value is undefined there."""
    return np.where(condition == 0, 0.0, value)[()]


def keep_number(condition: float, value: float) -> float:
    return 0.0 if condition == 0 else value


def special(operation: int, a: Any, library: Any) -> Any:
    if library is LIBM:
        return np.float64(special_of_number(operation, a, library))
    from scipy import special as scipy

    if operation == TRIGAMMA:
        return scipy.polygamma(1, a)
    return {ERF: scipy.erf, ERFC: scipy.erfc, LGAMMA: scipy.gammaln, DIGAMMA: scipy.digamma}[operation](a)


def special_of_number(operation: int, a: Any, library: Any) -> Any:
    if operation == ERF:
        return math.erf(a)
    if operation == ERFC:
        return math.erfc(a)
    return log_gamma(operation - LGAMMA, a, library)


def execute_safely(quick: Any, careful: Any, slots: Any, outputs: Any, library: Any) -> Any:
    """Fill the slots of `outputs` at one point, by the `careful` steps if the `quick` give NaN. Returns their sum."""
    total = 0.0
    for attempt in range(2):
        steps, total = careful if attempt else quick, 0.0
        for index in range(len(steps)):
            step = steps[index]
            slots[step[1]] = apply(step[0], slots[step[2]], slots[step[3]], library)
        for place in outputs:
            total += slots[place]
        if total == total:
            break
    return total
