"""A bound on how far a convex model's loss can still fall: the gap to a point of the dual problem.

The residuals at `x` would be such a point if the gradient were zero. A Newton step on the core's variables
tells how to shift the sample's residuals so that their gradient vanishes, and the penalty takes up what is
left in the other variables. Each of the two costs some gap. The bound holds whatever the sample is.
"""

import numpy as np

from steepest.arrays import Vector
from steepest.core.objective import Point
from steepest.core.proximal import shrink
from steepest.linear.newton.curvature import Curvature
from steepest.linear.objective import LinearObjective

# The step must remove all but this much of the decrement. The rest is charged as a second, smaller shift.
LEFT_OVER = 1e-4


def duality_gap(curvature: Curvature, point: Point) -> float:
    """The bound at `point`, or inf if this curvature cannot give one."""
    objective, core = curvature.objective, curvature.core
    proximal, l2, x = objective.proximal, objective.l2, point.x
    if proximal is None:
        step = -core.metric.solve(point.gradient)
    else:
        step = core.metric.proximal_step(x, point.gradient, proximal)
    if objective.problem.family.quadratic and abs(objective.slope(point, step)) < 1e-20 * point.value:
        # All of so small a step can be left over, which spares two reads. Only other losses have edges to check.
        step, product, shift_cost = np.zeros(x.size), np.zeros(x.size), 0.0
    else:
        product, shift_cost = curvature.multiply(step, now=x)
    slope = point.gradient - l2 * x + product

    target = x + step if proximal is None else proximal.clip(x + step)
    left, free = slope + l2 * target, core.metric
    if proximal is not None:
        left = proximal.steepest_gradient(target, left)
        if (left * proximal.l1)[core.index[core.metric.block.diagonal() == 0]].any():
            return np.inf  # Saturated rows pull on a variable, and have no curvature left to shift.
        free = core.metric.among(proximal.free(target) | (left != 0))
    # What is left of the tail of a separated row is very little indeed.
    negligible = 1e-18 if objective.may_separate else 1e-13
    allowed = LEFT_OVER * abs(objective.slope(point, step)) + objective.floor + negligible * point.value
    left_over = abs(float(left @ free.solve(left)))
    if not left_over <= allowed:
        return np.inf

    if not core.whole:
        inside = target[core.index]
        target = _best_response(curvature, point, slope)
        target[core.index] = inside
    gap = shift_cost + _penalty_gap(objective, x, target, slope)
    return float((np.sqrt(gap) + np.sqrt(left_over / curvature.plan.share)) ** 2)


def gap_outside(curvature: Curvature, point: Point) -> float:
    """Without a pass over any rows, about what the variables outside the core add to the gap."""
    objective, core = curvature.objective, curvature.core
    if core.whole:
        return 0.0
    slope = point.gradient - objective.l2 * point.x
    target = _best_response(curvature, point, slope)
    target[core.index] = point.x[core.index]
    return _penalty_gap(objective, point.x, target, slope)


def _best_response(curvature: Curvature, point: Point, slope: Vector) -> Vector:
    """Where the penalty plus `slope·x` is least, among the `x` whose L1 penalty is at most the present value.

    The optimum is among them. Without that limit, any slope beyond an L1 weight would make the gap infinite.
    """
    l2, proximal = curvature.objective.l2, curvature.objective.proximal
    if proximal is None:
        return np.where(slope == 0, 0.0, -slope / l2)
    excess, radius = shrink(-slope, proximal.l1, -np.inf, np.inf), point.value / proximal.l1
    excess[curvature.core.index] = 0.0
    target = proximal.clip(np.fmin(np.fmax(np.where(excess == 0, 0.0, excess / l2), -radius), radius))
    # Those that run to the limit share it, so the most eager takes all.
    racing = np.flatnonzero((np.abs(target) == radius) & (l2 == 0) & (proximal.lower <= 0) & (proximal.upper >= 0))
    if racing.size and np.isfinite(radius[racing]).all():
        target[np.delete(racing, np.argmax(np.abs(excess[racing]) * radius[racing]))] = 0.0
    return target


def _penalty_gap(objective: LinearObjective, x: Vector, target: Vector, slope: Vector) -> float:
    gap = float((x - target) @ (slope + 0.5 * objective.l2 * (x + target)))
    if objective.proximal is not None:
        gap += float(objective.proximal.l1 @ (np.abs(x) - np.abs(target)))
    return abs(gap) if np.isfinite(gap) else np.inf
