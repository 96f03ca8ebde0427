"""The first steps of `auto` on a small table, worked out in one compiled call: Python would take longer than the sums.

They are plain Newton steps. At the first sign of trouble they end, and the usual steps go on from there. The verdict
rests on none of this.
"""

import math
from collections import deque

import numpy as np

from steepest.arrays import Matrix, Vector
from steepest.core.objective import Point
from steepest.core.protocols import Stepper
from steepest.jit import kernel, share
from steepest.linear.objective import LinearObjective
from steepest.rows.families import Code
from steepest.rows.losses import apply_terms
from steepest.rows.sources.base import MemoryRows
from steepest.rows.storage import Labels

MOST_PRODUCTS = 2**23
MOST_STEPS = 16
TILE = 64
LONGEST_STEP = 4.0
SMALLEST_PIVOT = 1e-8
# This close to the minimum, as a share of the value, the Hessian has stopped changing.
SETTLED = 1e-7
# Near a minimum a step leaves less of the decrement than this. On the tail of separable rows it leaves more.
SLOWEST_WITHOUT_A_TAIL = 0.01


class Planned:
    """Takes the `points` that lie ahead, each with its rate, and then `usual` steps."""

    def __init__(self, points: deque[tuple[Point, float]], usual: Stepper) -> None:
        self.points, self.usual, self.rate = points, usual, 1.0

    def advance(self, point: Point, iteration: int) -> Point | None:
        if self.points:
            following, self.rate = self.points.popleft()
            return following
        lower, self.rate = self.usual.advance(point, iteration), self.usual.rate
        return lower


def newton_points(objective: LinearObjective, x: Vector, precision: float) -> deque[tuple[Point, float]]:
    """`x` and the points beyond it, until the decrement is `precision` of the value. Empty if it does not apply."""
    problem, rows = objective.problem, objective.problem.rows
    family = problem.family
    smooth = family.convex and not family.quadratic and family.width == 1 and objective.proximal is None
    small = rows.n_rows * max(problem.size, 16) ** 2 <= MOST_PRODUCTS and rows.n_rows > problem.size
    if not (smooth and small and isinstance(rows, MemoryRows) and (rows.whole or len(rows.blocks) == 1)):
        return deque()
    block = rows.whole or rows.blocks[0]
    design = block.X.dense(problem.columns(np.arange(rows.n_columns)))
    labels, path = (block.y, block.weights, block.offset), np.empty((MOST_STEPS, 2 + 2 * x.size))
    ends = precision, SLOWEST_WITHOUT_A_TAIL if objective.may_separate else 1.0
    count = _descend(design, labels, family.code, objective.per_weight, objective.l2, x.copy(), ends, path)
    objective.evaluations += count
    return deque((Point(row[2 : 2 + x.size], float(row[0]), row[2 + x.size :]), float(row[1])) for row in path[:count])


@kernel
def _descend(
    design: Matrix,
    labels: Labels,
    code: Code,
    per_weight: float,
    l2: Vector,
    x: Vector,
    ends: tuple[float, float],
    path: Matrix,
) -> int:
    """Fill rows of `path` with a value, the rate that led to it, the position and the gradient; count them."""
    (y, weights, offset), (n_rows, size), (precision, slowest) = labels, design.shape, ends
    z, losses, r, h = np.empty(n_rows), np.empty(n_rows), np.empty(n_rows), np.empty(n_rows)
    factor, step, scores = np.empty((size, size)), np.zeros(size), np.dot(design, x)
    for i in range(offset.size):
        scores[i] += offset[i]
    moves, rate, value, decrement = np.zeros(n_rows), 0.0, math.inf, math.inf
    for count in range(len(path)):
        # Newton's method along the line. The scores move in proportion, so it reads none of the design.
        for trial in range(8):
            for i in range(n_rows):
                z[i] = scores[i] + rate * moves[i]
            apply_terms(code, y, weights, z, losses, r, h)
            lower = slope = bend = 0.0
            for i in range(n_rows):
                lower, slope, bend = lower + losses[i], slope + r[i] * moves[i], bend + h[i] * moves[i] * moves[i]
            lower, slope, bend = per_weight * lower, per_weight * slope, per_weight * bend
            for j in range(size):
                there = x[j] + rate * step[j]
                lower += 0.5 * l2[j] * there * there
                slope, bend = slope + l2[j] * there * step[j], bend + l2[j] * step[j] * step[j]
            fell = lower <= value * (1 + 1e-14)
            if not count or (fell and (abs(slope) < 0.05 * decrement or trial >= 2 or decrement < SETTLED * value)):
                break
            rate = min(max(rate - slope / bend, rate / 4), LONGEST_STEP) if fell else rate / 4
        else:
            return count
        value, scores, z, gradient = lower, z, scores, np.dot(r, design)
        for j in range(size):
            x[j] += rate * step[j]
            gradient[j] = per_weight * gradient[j] + l2[j] * x[j]
            path[count, 2 + j], path[count, 2 + size + j] = x[j], gradient[j]
        path[count, 0], path[count, 1] = value, rate
        # The decrement at the last point is about the square root of the one here.
        if decrement**2 > SETTLED * value**2 and not _factor_hessian(design, h, per_weight, l2, factor):
            return count + 1
        last, decrement, rate = decrement, _solve(factor, gradient, step), 1.0
        if not decrement > precision * value or slowest * last < decrement < 1e-4 * value or value < 1e-3 * path[0, 0]:
            return count + 1
        np.dot(design, step, moves)
    return len(path)


@share
def _factor_hessian(design: Matrix, h: Vector, per_weight: float, l2: Vector, factor: Matrix) -> bool:
    """Its Cholesky factor, in the lower triangle. False if it is singular, or nearly."""
    size = l2.size
    weighted, part = np.empty((TILE, size)), np.empty((size, size))
    for j in range(size):
        for k in range(size):
            factor[j, k] = l2[j] if j == k else 0.0
    for low in range(0, h.size, TILE):
        rows = design[low : low + TILE]
        for i in range(len(rows)):
            for j in range(size):
                weighted[i, j] = rows[i, j] * h[low + i]
        np.dot(rows.T, weighted[: len(rows)], part)
        for j in range(size):
            for k in range(size):
                factor[j, k] += per_weight * part[j, k]
    for j in range(size):
        for k in range(j + 1):
            left = factor[j, k]
            for m in range(k):
                left -= factor[j, m] * factor[k, m]
            if k == j and not left > SMALLEST_PIVOT * factor[j, j]:
                return False
            factor[j, k] = math.sqrt(left) if k == j else left / factor[k, k]
    return True


@share
def _solve(factor: Matrix, gradient: Vector, step: Vector) -> float:
    """Fill in the Newton step, and give the decrement."""
    decrement = 0.0
    for j in range(step.size):
        left = -gradient[j]
        for k in range(j):
            left -= factor[j, k] * step[k]
        step[j] = left / factor[j, j]
        decrement += step[j] * step[j]
    for j in range(step.size - 1, -1, -1):
        step[j] /= factor[j, j]
        for k in range(j):
            step[k] -= factor[j, k] * step[j]
    return decrement
