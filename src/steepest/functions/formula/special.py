"""The logarithm of the gamma function and its first two derivatives, for one number.

They are written out because Python's and Numba's `lgamma` differ in the last bits, and neither has the others.
Each moves its argument up by the recurrence until Stirling's series is exact (Abramowitz and Stegun, chapter 6).
"""

import math
from typing import Any

# B₂, B₄, ... B₁₄, which suffice from this argument on.
BERNOULLI = 1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6
LARGE = 12.0


def log_gamma(order: int, x: Any, library: Any) -> Any:
    """The derivative of this `order`, from 0 to 2, of `log |Γ(x)|`."""
    if x > 0 or x != x:
        return log_gamma_of_positive(order, x, library)
    # Euler's reflection: Γ(x) Γ(1 − x) = π / sin(πx).
    angle, mirrored = math.pi * (x % 1), log_gamma_of_positive(order, 1 - x, library)
    sine = library.sin(angle)
    if order == 0:
        return library.log(math.pi / sine) - mirrored
    if order == 1:
        return mirrored - math.pi * library.cos(angle) / sine
    return math.pi * math.pi / (sine * sine) - mirrored


def log_gamma_of_positive(order: int, x: Any, library: Any) -> Any:
    if order == 0 and (x == 1 or x == 2):
        return 0 * x
    product, below = 1.0, 0.0
    while x < LARGE:
        product *= x
        below += 1 / x if order == 1 else 1 / (x * x)
        x = x + 1
    series, power = 0.0, 1.0
    for index in range(len(BERNOULLI)):
        degree = 2 * index + 2
        power /= x * x
        series += BERNOULLI[index] * power / (degree * (degree - 1) if order == 0 else degree if order == 1 else 1)
    if order == 0:
        return (x - 0.5) * library.log(x) - x + library.log(math.sqrt(2 * math.pi) / product) + series * x
    if order == 1:
        return library.log(x) - 0.5 / x - series - below
    return (1 + 0.5 / x + series) / x + below
