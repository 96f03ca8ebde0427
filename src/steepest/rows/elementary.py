"""`exp` and `log` in arithmetic that the compiler can vectorise, within two units in the last place.

A call to the C library inside a loop over rows stops vectorisation and costs more than a narrow row itself.
"""

import math

import numpy as np

from steepest.jit import share

LOG_2 = math.log(2.0)
LOG_2_HIGH = float.fromhex("0x1.62e42fee00000p-1")
LOG_2_LOW = float.fromhex("0x1.a39ef35793c76p-33")
ROOT_2 = math.sqrt(2.0)
# Adding this leaves the nearest integer in a float's lowest bits.
ROUNDER = 1.5 * 2.0**52
MANTISSA = 2**52 - 1
ONE_BITS = 1023 << 52
TWO_52_BITS = 1075 << 52
TAYLOR = tuple(1 / math.factorial(power) for power in range(14))


@share
def exp_parts(x: float) -> tuple[float, float]:
    """`(s, u)` with `exp(x) = s + s·u`, `s` a power of two, for `x` between −708 and 709."""
    rounded = x * (1 / LOG_2) + ROUNDER
    twos = rounded - ROUNDER
    r = (x - twos * LOG_2_HIGH) - twos * LOG_2_LOW
    c, square = TAYLOR, r * r
    even = c[2] + square * (c[4] + square * (c[6] + square * (c[8] + square * (c[10] + square * c[12]))))
    odd = c[3] + square * (c[5] + square * (c[7] + square * (c[9] + square * (c[11] + square * c[13]))))
    scale = np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64)
    return scale, r + square * (even + r * odd)


@share
def exp(x: float) -> float:
    scale, rest = exp_parts(x)
    return 0.0 if x < -708 else (math.inf if x > 709 else scale + scale * rest)


@share
def expm1(x: float) -> float:
    scale, rest = exp_parts(x)
    return -1.0 if x < -708 else (math.inf if x > 709 else (scale - 1.0) + scale * rest)


@share
def _log_of_ratio(s: float) -> float:
    """`log((1 + s) / (1 − s))` for `|s|` up to 0.172."""
    t = s * s
    u = t * t
    first = 1 / 3 + u * (1 / 7 + u * (1 / 11 + u * (1 / 15 + u * (1 / 19))))
    second = 1 / 5 + u * (1 / 9 + u * (1 / 13 + u * (1 / 17 + u * (1 / 21))))
    return 2.0 * s + 2.0 * s * (t * first + u * second)


@share
def log(x: float) -> float:
    """For positive, finite `x`."""
    bits = np.float64(x).view(np.int64)
    twos = np.int64((bits >> 52) | TWO_52_BITS).view(np.float64) - (2.0**52 + 1023)
    mantissa = np.int64((bits & MANTISSA) | ONE_BITS).view(np.float64)
    high = mantissa > ROOT_2
    pivot = 2.0 if high else 1.0
    return float((twos + 1.0 if high else twos) * LOG_2 + _log_of_ratio((mantissa - pivot) / (mantissa + pivot)))


@share
def log1p(u: float) -> float:
    """For `u` between 0 and 1."""
    high = u > ROOT_2 - 1
    return (LOG_2 if high else 0.0) + _log_of_ratio((u - 1.0 if high else u) / (u + (3.0 if high else 2.0)))
