"""Where the linear model of the residuals is least, within the bounds and a trust region."""

import math

import numpy as np
from scipy.linalg.blas import ddot, dnrm2
from scipy.linalg.lapack import dgesdd

from steepest.arrays import EPSILON, Matrix, Vector
from steepest.core.proximal import Proximal
from steepest.functions.curves.linearization import MOST_IGNORED, RANK_MARGIN, Factors


def within(x: Vector, box: Proximal | None) -> bool:
    return box is None or box.holds(x)


def fixed_by(box: Proximal | None) -> list[int]:
    return [] if box is None else np.flatnonzero(box.lower == box.upper).tolist()


def held_by(box: Proximal | None, x: Vector) -> list[int]:
    """The parameters that are on a bound, and not fixed."""
    return [] if box is None else np.flatnonzero((x == box.lower) != (x == box.upper)).tolist()


def full_step(factors: Factors, x: Vector, box: Proximal | None) -> tuple[Vector, float]:
    """Where the Gauss-Newton step from `x` leads, and the decrease that it promises."""
    step = factors.inverse.dot(factors.projected)
    if not within(target := x - step, box):
        return damped_step(factors, x, box, factors.units, math.inf)
    explained = factors.projected if factors.has_full_rank else factors.triangle.dot(step)
    if (decrease := ddot(explained, explained)) > (1 - MOST_IGNORED) * factors.square:
        # A parameter that an exact fit cancels is zero. Its rounding would shrink step by step until it underflowed.
        least = min(100 * factors.sensitivity, 1e-6) * np.minimum(np.abs(x), math.sqrt(decrease) / factors.units)
        zeroed = np.where(np.abs(target) < least, 0.0, target)
        target = zeroed if within(zeroed, box) else target
    return target, decrease


def damped_step(
    factors: Factors, x: Vector, box: Proximal | None, scale: Vector, radius: float
) -> tuple[Vector, float]:
    """`full_step` with `‖scale·step‖ ≤ radius`."""
    matrix, null = factors.triangle / scale, RANK_MARGIN * min(*factors.errors.tolist(), MOST_IGNORED)
    step, change = _damped(matrix, factors.projected, radius, null)
    if not within(target := x + step / scale, box) and box is not None:
        low, high = (box.lower - x) * scale, (box.upper - x) * scale
        step = _bounded(matrix, factors.projected, radius, null, low, high)
        target = np.where(step <= low, box.lower, np.where(step >= high, box.upper, box.clip(x + step / scale)))
        change = matrix.dot(step)
    return target, max(-ddot(change, change) - 2 * ddot(change, factors.projected), 0.0)


def _bounded(matrix: Matrix, projected: Vector, radius: float, null: float, low: Vector, high: Vector) -> Vector:
    """`_damped` for steps from `low` to `high`, by an active set (Stark and Parker, 1995)."""
    step, free = np.zeros(low.size), (low < 0) & (high > 0)
    for _ in range(4 * low.size):
        residual = projected + matrix.dot(step * ~free)
        solution, explained = _damped(matrix * free, residual, radius, null)
        wanted = np.where(free, solution, step)
        if (outside := (allowed := wanted.clip(low, high)) != wanted).any():
            room = np.where(outside, (allowed - step) / (wanted - step), np.inf)
            first = room.argmin()
            step = (step + room[first] * (wanted - step)).clip(low, high)
            step[first], free[first] = allowed[first], False
            continue
        step, slopes = wanted, (residual + explained).dot(matrix)
        inward = np.abs(slopes) * (~free & np.where(slopes > 0, step > low, step < high))
        if not inward.max() > EPSILON * dnrm2(residual):
            break
        free[inward.argmax()] = True
    return step


def _damped(matrix: Matrix, residual: Vector, radius: float, null: float) -> tuple[Vector, Vector]:
    """The `u`, about `radius` long at most, that minimises `‖matrix·u + residual‖` (Moré, 1978); and `matrix·u`."""
    left, singular, right, _ = dgesdd(matrix)
    if singular[-1] <= (least := max(null * min(singular.item(0), 1.0), 1e-150)):
        left, singular = left * (singular > least), np.where(singular > least, singular, 1.0)
    pull, curvatures = residual.dot(left) * -singular, singular * singular
    for _ in range(30):
        if not (length := dnrm2(step := pull / curvatures)) > 1.1 * radius:
            break
        direction = step / length
        curvatures += (length / radius - 1) / (ddot(direction, direction / curvatures) or math.nan)
    return step.dot(right), left.dot(step * singular)
