"""What a descent's own gradients show of the Hessian where it ends, so that fewer columns need be measured."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from steepest.arrays import Mask, Matrix
from steepest.blackbox.function import BlackBox
from steepest.core.objective import Point

# The share by which the curvature may change along a secant.
SECANT_ERROR = 1e-3
# A secant adds to the others if this share of it lies outside their span.
INDEPENDENT = 0.01


class Secants(NamedTuple):
    """Rows of `steps` and of the gradient's `changes`, which stand in for the columns of the `known` variables."""

    steps: Matrix
    changes: Matrix
    known: Mask

    def complete(self, hessian: Matrix) -> Matrix:
        """`hessian` with the block of the known variables, which is all that its other columns leave open."""
        known, whole = self.known.nonzero()[0], hessian.copy()
        block = lapack.dgesv(self.steps.take(known, 1), (self.changes - self.steps.dot(hessian)).take(known, 1))[2]
        whole[known[:, None], known] = 0.5 * (block + block.T)
        return whole


def find_secants(objective: BlackBox, point: Point, earlier: Sequence[Point], free: Mask) -> Secants | None:
    """Independent secants to `point` from those `earlier` ones that are near it, or on one parabola with it."""
    if not earlier:
        return None
    steps = np.array([other.x for other in earlier]) - point.x
    changes = np.array([other.gradient for other in earlier]) - point.gradient
    shares, bends = steps / objective.sizes(point), (steps * changes).sum(axis=1)
    lengths = np.sqrt((shares * shares).sum(axis=1))
    surprises = np.array([other.value for other in earlier]) - point.value - steps.dot(point.gradient) - 0.5 * bends
    # On a cubic, the trapezoid rule misses a twelfth of the change in curvature.
    usable = (lengths < SECANT_ERROR) | (12 * np.abs(surprises) < SECANT_ERROR * bends)
    usable &= (lengths > objective.difference_step) & ~steps[:, ~free].any(axis=1)
    if not (rows := usable.nonzero()[0]).size:
        return None
    # Pivoted QR picks the secants, and then the variables that they determine best.
    units = shares[rows] / lengths[rows, None]
    triangle, order, *_ = lapack.dgeqp3(units.T)
    chosen = order[: np.count_nonzero(np.abs(triangle.diagonal()) > INDEPENDENT)] - 1
    known = np.zeros(free.size, bool)
    known[lapack.dgeqp3(units[chosen])[1][: chosen.size] - 1] = True
    return Secants(steps[rows[chosen]], changes[rows[chosen]], known)
