"""A bound on how far a convex model's loss can still fall: the gap to a point of the dual problem.

The residuals at `x` would be such a point if the gradient were zero. A Newton step on the core's variables
tells how to shift the sample's residuals so that their gradient vanishes, and the penalty takes up what is
left in the other variables. Each of the two costs some gap. The bound holds whatever the sample is.
"""

import numpy as np

from steepest.arrays import Vector
from steepest.descent.objective import Point
from steepest.descent.proximal import Proximal, shrink
from steepest.models.curvature import Curvature
from steepest.models.objective import LinearObjective

# The step must remove all but this much of the decrement; a second, smaller shift is then within the margin.
LEFT_OVER = 1e-2
MARGIN = 1.25


def duality_gap(curvature: Curvature, point: Point) -> float:
    """The bound at `point`, or inf if this curvature cannot give one."""
    objective, core = curvature.objective, curvature.core
    proximal, l2, x = objective.proximal, objective.l2, point.x
    if proximal is None:
        step = -core.metric.solve(point.gradient)
    else:
        step = core.metric.proximal_step(x, point.gradient, proximal)
    product, shift_cost = curvature.multiply(step, now=x)
    slope = point.gradient - l2 * x + product

    target = x + step if proximal is None else proximal.clip(x + step)
    left, free = slope + l2 * target, core.metric
    if proximal is not None:
        left = proximal.steepest_gradient(target, left)
        free = core.metric.among(proximal.free(target) | (left != 0))
    allowed = (
        LEFT_OVER * abs(objective.slope(point, step)) + (objective.grain + 1e-12 * np.sqrt(point.value)) ** 2
    )
    if not left @ free.solve(left) <= allowed:
        return np.inf

    if not core.whole:
        outside = np.ones(x.size, bool)
        outside[core.index] = False
        target = np.where(outside, _best_response(objective, point, slope), target)
    return MARGIN * (shift_cost + _penalty_gap(objective, x, target, slope))


def gap_outside(curvature: Curvature, point: Point) -> float:
    """Without a pass over any rows, about what the variables outside the core add to the gap."""
    objective, core = curvature.objective, curvature.core
    if core.whole:
        return 0.0
    slope = point.gradient - objective.l2 * point.x
    target = _best_response(objective, point, slope)
    target[core.index] = point.x[core.index]
    return _penalty_gap(objective, point.x, target, slope)


def _best_response(objective: LinearObjective, point: Point, slope: Vector) -> Vector:
    """Where the penalty plus `slope·x` is least. No optimal weight has an L1 penalty above the present value."""
    l2, proximal = objective.l2, objective.proximal
    if proximal is None:
        return np.where(slope == 0, 0.0, -slope / l2)
    radius = point.value / proximal.l1
    within = Proximal(proximal.l1, np.fmax(proximal.lower, -radius), np.fmin(proximal.upper, radius))
    excess = shrink(-slope, proximal.l1, -np.inf, np.inf)
    return within.clip(np.where(excess == 0, 0.0, excess / l2))


def _penalty_gap(objective: LinearObjective, x: Vector, target: Vector, slope: Vector) -> float:
    gaps = (x - target) * (slope + 0.5 * objective.l2 * (x + target))
    if objective.proximal is not None:
        gaps += objective.proximal.l1 * (np.abs(x) - np.abs(target))
    total = float(np.abs(gaps).sum())
    return total if np.isfinite(total) else np.inf
