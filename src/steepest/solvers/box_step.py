"""The minimum of a positive definite quadratic within bounds, by projected Newton steps (Moré and Toraldo, 1991)."""

import math

import numpy as np
from scipy.linalg import lapack

from steepest.arrays import EPSILON, Matrix, Vector, some
from steepest.core.proximal import Proximal

MOST_FACES = 20


def box_step(matrix: Matrix, x: Vector, gradient: Vector, box: Proximal) -> Vector:
    """The step `d` that minimises `gradient·d + ½ dᵀ matrix d` with `x + d` in `box`.

    It is NaN where rounding has left `matrix` indefinite.
    """
    # A hair too far, so that rounding leaves no variable just short of its bound.
    lower, upper = (1 + 2 * EPSILON) * (box.lower - x), (1 + 2 * EPSILON) * (box.upper - x)
    if some(~(matrix.diagonal() > 0)):
        return np.full(x.size, np.nan)
    # The first guess holds each variable that would reach its bound if it moved alone.
    alone = -gradient / matrix.diagonal()
    free = (alone > lower) & (alone < upper)
    step = np.where(free, 0.0, np.where(alone < upper, lower, upper))
    for _ in range(MOST_FACES):
        slope, move = gradient + matrix.dot(step), np.zeros(x.size)
        if (moving := free.nonzero()[0]).size:
            *_, move[moving], failed = lapack.dposv(matrix.take(moving, 0).take(moving, 1), -slope[moving])
            if failed or not math.isfinite(move.dot(move)):
                return np.full(x.size, np.nan)
        end = np.minimum(np.maximum(target := step + move, lower), upper)
        if some(blocked := end != target):
            # Going as far as the first bound always helps; cutting across may settle many variables at once.
            room = np.divide(end - step, move, out=np.ones(x.size), where=blocked)
            first = np.where(room == room.min(), end, step + room.min() * move)
            moves = np.array([first, end]) - step
            step = (first, end)[((0.5 * moves.dot(matrix) + slope) * moves).sum(axis=1).argmin()]
            free = free > (blocked & (step == end))
            continue
        step, slope = end, gradient + matrix.dot(end)
        if not some(released := (((slope > 0) & (step > lower)) | ((slope < 0) & (step < upper))) > free):
            break
        free = free | released
    return step
