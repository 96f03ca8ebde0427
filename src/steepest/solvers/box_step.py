"""The minimum of a positive definite quadratic within bounds, by projected Newton steps (Moré and Toraldo, 1991)."""

import math

import numpy as np
from scipy.linalg import lapack

from steepest.arrays import EPSILON, Matrix, Vector
from steepest.core.proximal import Proximal

MOST_FACES = 20


def box_step(matrix: Matrix, x: Vector, gradient: Vector, box: Proximal) -> Vector:
    """The step `d` that minimises `gradient·d + ½ dᵀ matrix d` with `x + d` in `box`, or at least lowers it.

    It stops short where rounding has left `matrix` indefinite.
    """
    # A hair too far, so that rounding leaves no variable just short of its bound.
    lower, upper = (1 + 2 * EPSILON) * (box.lower - x), (1 + 2 * EPSILON) * (box.upper - x)
    step, slope, free = np.zeros(x.size), gradient, box.movable(x, gradient)
    for _ in range(MOST_FACES):
        move = np.zeros(x.size)
        if (moving := free.nonzero()[0]).size:
            *_, move[moving], failed = lapack.dposv(matrix.take(moving, 0).take(moving, 1), -slope[moving])
            if failed or not math.isfinite(move.dot(move)):
                break
        end = np.minimum(np.maximum(step + move, lower), upper)
        if (blocked := end != step + move).any():
            # Going as far as the first bound always helps; cutting across may settle many variables at once.
            room = np.divide(end - step, move, out=np.ones(x.size), where=blocked)
            trials = np.minimum(np.maximum(step + np.outer((room.min(), 0.25, 0.5, 1.0), move), lower), upper)
            trials[0] = np.where(room == room.min(), end, trials[0])
            moves = trials - step
            step = trials[((0.5 * moves.dot(matrix) + slope) * moves).sum(axis=1).argmin()]
            free = free & ~(blocked & (step == end))
            slope = gradient + matrix.dot(step)
            continue
        step, slope = end, gradient + matrix.dot(end)
        if not (released := ~free & np.where(slope > 0, step > lower, (step < upper) & (slope < 0))).any():
            break
        free = free | released
    return step
