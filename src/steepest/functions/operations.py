"""The operations that a formula is made of. `apply` serves numbers, arrays and compiled loops alike."""

from typing import Any

import numpy as np

# In order of how often they occur, which is the order in which `apply` tries them.
MUL, ADD, SUB, SQUARE, NEG, DIV, EXP, CHAIN, POW, LOG, SQRT, SIN, COS, TAN, ABS, SIGN, MIN, MAX = range(18)
SIGMOID, SOFTPLUS, LOG10, LOG1P, EXPM1, ASIN, ACOS, ATAN, ATAN2 = range(18, 27)
SINH, COSH, TANH, ASINH, ACOSH, ATANH = range(27, 33)
CONSTANT, INPUT = -1, -2

LARGEST = float(np.finfo(np.float64).max)


def apply(operation: int, a: Any, b: Any) -> Any:
    """The result of one operation. Those of one argument ignore `b`."""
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
    return apply_function(operation, a, b)


def apply_function(operation: int, a: Any, b: Any) -> Any:
    if operation == EXP:
        return np.exp(a)
    if operation == CHAIN:
        # A product in the chain rule, where zero times infinity is zero: (dose/e)^b at dose 0.
        return np.minimum(np.maximum(a, -LARGEST), LARGEST) * np.minimum(np.maximum(b, -LARGEST), LARGEST)
    if operation == POW:
        return a**b
    if operation == LOG:
        return np.log(a)
    if operation == SQRT:
        return np.sqrt(a)
    if operation == SIN:
        return np.sin(a)
    if operation == COS:
        return np.cos(a)
    if operation == TAN:
        return np.tan(a)
    if operation == ABS:
        return np.abs(a)
    if operation == SIGN:
        return np.sign(a)
    if operation == MIN:
        return np.minimum(a, b)
    if operation == MAX:
        return np.maximum(a, b)
    if operation == SIGMOID:
        return 1.0 / (1.0 + np.exp(-a))
    if operation == SOFTPLUS:
        return np.maximum(a, 0.0) + np.log1p(np.exp(-np.abs(a)))
    if operation == LOG10:
        return np.log10(a)
    if operation == LOG1P:
        return np.log1p(a)
    if operation == EXPM1:
        return np.expm1(a)
    if operation == ASIN:
        return np.arcsin(a)
    if operation == ACOS:
        return np.arccos(a)
    if operation == ATAN:
        return np.arctan(a)
    if operation == ATAN2:
        return np.arctan2(a, b)
    if operation == SINH:
        return np.sinh(a)
    if operation == COSH:
        return np.cosh(a)
    if operation == TANH:
        return np.tanh(a)
    if operation == ASINH:
        return np.arcsinh(a)
    if operation == ACOSH:
        return np.arccosh(a)
    return np.arctanh(a)


def execute(steps: Any, slots: Any) -> None:
    """Carry out rows of (operation, target, left, right) on `slots`."""
    for index in range(len(steps)):
        step = steps[index]
        slots[step[1]] = apply(step[0], slots[step[2]], slots[step[3]])
