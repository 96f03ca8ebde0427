"""Residuals near a point as a linear function of the step, and the steps that this model proposes.

The model is the QR factorisation of the Jacobian, so it resolves whatever a QR solve does. The functions above
`gram` are written in the part of NumPy that Numba compiles.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from steepest.arrays import EPSILON, Mask, Matrix, Vector

# Up to this condition number the normal equations keep half the digits, and they are several times cheaper.
WELL_CONDITIONED = EPSILON**-0.25
# A singular value counts only if it is this many times the error in the Jacobian.
RANK_MARGIN = 8.0
# Steps ignore no direction on account of a larger error than this. Damping makes a doubtful one harmless.
MOST_IGNORED = math.sqrt(EPSILON)
# Sums of squares outside this range may have overflowed, or lost digits to underflow.
LEAST_SQUARE, MOST_SQUARE = 1e-280, 1e280
# The rows that are factored at a time.
SHORT_SUM = 64

Table = Sequence[Vector]
"""A line of derivatives for each parameter, and then the residuals."""


class Factors(NamedTuple):
    """`J = Q · triangle · diag(norms)`, `projected = Qᵀr` and `square = ‖r‖²`.

    `inverse` is the triangle's pseudo-inverse, and `errors` holds the relative error in each column of `J`.
    """

    square: float
    norms: Vector
    triangle: Matrix
    projected: Vector
    inverse: Matrix
    errors: Vector


def unknown_factors(square: float, size: int) -> Factors:
    unknown = np.full((size, size), np.nan)
    return Factors(square, unknown[0], unknown, unknown[0], unknown, unknown[0])


class Linearization(NamedTuple):
    """The model at `x`. Within the bounds it is least at `target`, where the sum of squares is lower by `remaining`.

    `noise` is the norm of the rounding in the residuals, and `gradient` is `Jᵀr`.
    """

    x: Vector
    factors: Factors
    gradient: Vector
    target: Vector
    remaining: float
    noise: float


def length(vector: Vector) -> float:
    return math.sqrt(vector.dot(vector))


def clip(x: Vector, lower: Vector, upper: Vector) -> Vector:
    return np.minimum(np.maximum(x, lower), upper)


def within(x: Vector, lower: Vector, upper: Vector) -> bool:
    return not np.count_nonzero((x < lower) | (x > upper))


def units(factors: Factors) -> Vector:
    """The norms of the columns, with 1 for a column of zeros."""
    return np.where(factors.norms == 0, 1.0, factors.norms)


def sensitivity(factors: Factors) -> float:
    """How many standard errors the errors in the Jacobian may move the solution."""
    return length((factors.inverse.T * factors.errors).ravel())


def decrease(factors: Factors, scaled_step: Vector) -> float:
    """How far the model falls over a step, which is given times the norms of the columns."""
    change = factors.triangle.dot(scaled_step)
    return float(-change.dot(change + 2 * factors.projected))


def least_of_model(factors: Factors, x: Vector, lower: Vector, upper: Vector) -> tuple[Vector, float]:
    """Where the Gauss-Newton step from `x` leads within the bounds, and the decrease that it promises."""
    least = least_without_bounds(factors, x)
    return least if within(least[0], lower, upper) else bounded_step(factors, x, lower, upper, units(factors), math.inf)


def least_without_bounds(factors: Factors, x: Vector) -> tuple[Vector, float]:
    step = -factors.inverse.dot(factors.projected)
    return x + step / units(factors), decrease(factors, step)


def linearization(problem: Any, x: Vector, factors: Factors, least: tuple[Vector, float]) -> Linearization:
    target, remaining = least
    # A residual is a sum of terms of about these sizes, however much they cancel.
    noise = problem.precision * (problem.target_norm + float(np.abs(x).dot(factors.norms)))
    gradient = factors.projected.dot(factors.triangle) * factors.norms
    return Linearization(x, factors, gradient, target, max(remaining, 0.0), noise)


def bounded_step(
    factors: Factors, x: Vector, lower: Vector, upper: Vector, scale: Vector, radius: float
) -> tuple[Vector, float]:
    """`least_of_model` for steps with `‖scale·step‖ ≤ radius`, by an active set (Stark and Parker, 1995)."""
    ratio = factors.norms / scale
    matrix = factors.triangle * ratio
    low, high = (lower - x) * scale, (upper - x) * scale
    step, free = np.zeros(x.size), (low < 0) & (high > 0)
    null = RANK_MARGIN * min(factors.errors.min(), MOST_IGNORED)
    for _ in range(4 * x.size):
        residual = factors.projected + matrix.dot(step * ~free)
        solution, slopes = damped_solution(matrix, free, residual, radius, null)
        wanted = np.where(free, solution, step)
        if not within(wanted, low, high):
            allowed = clip(wanted, low, high)
            room = np.where(allowed != wanted, (allowed - step) / (wanted - step), np.inf)
            first = room.argmin()
            step = clip(step + room[first] * (wanted - step), low, high)
            step[first], free[first] = allowed[first], False
            continue
        step = wanted
        inward = np.abs(slopes) * (~free & np.where(slopes > 0, step > low, step < high))
        if not inward.max() > EPSILON * length(residual):
            break
        free[inward.argmax()] = True
    target = np.where(step <= low, lower, np.where(step >= high, upper, x + step / scale))
    return clip(target, lower, upper), decrease(factors, step * ratio)


def damped_solution(matrix: Matrix, free: Mask, residual: Vector, radius: float, null: float) -> tuple[Vector, Vector]:
    """The `u` of the free columns, about `radius` long at most, that minimises `‖matrix·u + residual‖`.

    Also gives the slope there along each other column. The damping is found as by Moré and Sorensen (1983).
    """
    left, singular, right = np.linalg.svd(matrix * free)
    squares = singular * singular
    kept = (singular > null * min(singular[0], 1.0)) & (squares > 0)
    squares, pull, damping = np.where(kept, squares, 1.0), residual.dot(left) * singular * kept, 0.0
    for _ in range(30):
        lengths = pull / radius / (squares + damping)
        excess = length(lengths)
        if not excess > 1.1:
            break
        if excess == math.inf:
            damping = np.abs(pull).sum() / radius
            break
        lengths /= excess
        damping += (excess - 1) / lengths.dot(lengths / (squares + damping))
    unexplained = residual - left.dot(pull * singular / (squares + damping))
    return -(pull / (squares + damping)).dot(right), unexplained.dot(matrix)


def gram(table: Table) -> Matrix:
    """The products of the table's lines with one another."""
    count = len(table)
    if len(table[0]) < 200 * count or count > 16:
        stacked = np.asarray(table)
        return stacked @ stacked.T
    # BLAS multiplies a few long lines several times faster pair by pair than as one matrix.
    products = np.empty((count, count))
    for first in range(count):
        for second in range(first + 1):
            products[first, second] = products[second, first] = table[first].dot(table[second])
    return products


def by_cholesky(products: Matrix, errors: Vector) -> Factors | None:
    """The factors from a table's `gram`, or None if that has lost too much."""
    squares = products.diagonal()[:-1]
    if not (squares.min() > LEAST_SQUARE and squares.max() < MOST_SQUARE):
        return None
    norms = np.sqrt(squares)
    triangle, failed = lapack.dpotrf(products[:-1, :-1] / norms / norms[:, None])
    inverse = lapack.dtrtri(triangle)[0]
    if failed or not length(inverse.ravel()) < WELL_CONDITIONED:
        return None
    return Factors(float(products[-1, -1]), norms, triangle, (products[-1, :-1] / norms).dot(inverse), inverse, errors)


def by_householder(tables: Iterable[Table], square: float, errors: Vector) -> Factors | None:
    """The factors from the tables of all the blocks of rows, or None if a derivative is not finite."""
    size = errors.size
    whole = _triangle(np.vstack([_triangle(np.asarray(table).T) for table in tables]))[:size]
    norms = np.hypot.reduce(whole[:, :size], axis=0, initial=0.0)
    if not np.isfinite(whole).all() or norms.max() == math.inf:
        return None
    triangle, trusted = whole[:, :size] / (norms + (norms == 0)), np.minimum(errors, MOST_IGNORED)
    left, singular, right = np.linalg.svd(triangle / trusted)
    kept = singular > RANK_MARGIN
    inverse = (right[kept].T / singular[kept] / trusted[:, None]) @ left[:, kept].T
    return Factors(square, norms, triangle, whole[:, size].copy(), inverse, errors)


def _triangle(matrix: Matrix) -> Matrix:
    """`R` of `QR`, by a tree of small factorisations: rounding piles up in the long sums of a tall one."""
    width = matrix.shape[1]
    height = max(SHORT_SUM, 4 * width)
    while True:
        padded = np.vstack([matrix, np.zeros((-len(matrix) % height, width))])
        matrix = np.reshape(np.linalg.qr(padded.reshape(-1, height, width), mode="r"), (-1, width))
        if len(matrix) == width:
            return matrix
