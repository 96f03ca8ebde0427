"""The terms of a duality gap, for Python and for compiled solvers alike.

A dual point is the rows' residuals after a shift. Its gap is the cost of that shift (`rows.hessians.shift_cost`) plus
the Fenchel-Young gap of the penalty at the slope that the shifted residuals give.
"""

import math

from steepest.arrays import Vector
from steepest.jit import kernel, share


@kernel
def penalty_gap(
    x: Vector, slope: Vector, error: Vector, value: float, l1: Vector, l2: Vector, lower: Vector, upper: Vector
) -> float:
    """`R(x) + s·x − min (R(t) + s·t)` for the penalty `R`, at the worst `s` within `error` of `slope`.

    The optimum's L1 penalty is at most `value`, so `t` is held to that. Without the limit, any slope beyond an L1
    weight would make the gap infinite.
    """
    total = most_excess = 0.0
    for j in range(x.size):
        radius, worst = value / l1[j] if l1[j] > 0 else math.inf, 0.0
        for s in (slope[j] - error[j], slope[j] + error[j]):
            excess = abs(s) - l1[j]
            if math.isnan(excess):
                return math.inf
            best = min(excess / l2[j] if l2[j] > 0 else math.inf, radius) if excess > 0 else 0.0
            best = min(max(-best if s > 0 else best, lower[j]), upper[j])
            if math.isinf(best):
                return math.inf
            if abs(best) == radius and l2[j] == 0 and lower[j] <= 0 <= upper[j]:
                # The variables that run to the limit share it, and the steepest takes it all.
                most_excess, best = max(most_excess, excess / l1[j]), 0.0
            worst = max(worst, (x[j] - best) * (s + 0.5 * l2[j] * (x[j] + best)) + l1[j] * (abs(x[j]) - abs(best)))
        total += worst
    return total + most_excess * value


@share
def combined(gap: float, other: float) -> float:
    """The gap after two shifts that cost this much apart, by the triangle inequality."""
    return (math.sqrt(gap) + math.sqrt(other)) ** 2
