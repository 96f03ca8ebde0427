"""A dense Hessian as a preconditioner: made positive, and damped so that Newton's step stays in a trust region."""

import math

import numpy as np
from scipy.linalg import lapack

from steepest.arrays import Mask, Matrix, Vector, largest
from steepest.core.proximal import Proximal
from steepest.solvers.box_step import box_step


class DampedHessian:
    """A positive definite `matrix`, with its `inverse` on the `free` variables."""

    # It goes stale as the point moves, so an L-BFGS memory should resize it.
    complete = False

    def __init__(self, matrix: Matrix, inverse: Matrix, free: Mask) -> None:
        self.matrix, self.inverse, self.free = matrix, inverse, free
        self._face = self

    @classmethod
    def of(cls, hessian: Matrix, gradient: Vector, scale: Vector, radius: float, least: float) -> "DampedHessian":
        """The matrix whose step is at most about `radius` long, with each variable in units of `1 / scale`.

        Negative curvature is taken as positive, which turns the step away from saddles, and none is below `least`.
        """
        curvatures, vectors = scaled_eigh(hessian, scale)
        slopes, curvatures = (gradient / scale).dot(vectors), np.maximum(np.abs(curvatures), least)
        # Along a level direction, a slope that is only rounding would send the point wandering.
        curvatures[(curvatures < 1e-14) & (np.abs(slopes) < 1e-13 * largest(slopes))] = 1.0
        curvatures += _damping(curvatures, slopes, radius)
        rows, columns = vectors.T * scale, vectors.T / scale
        return cls((rows.T * curvatures).dot(rows), (columns.T / curvatures).dot(columns), np.ones(scale.size, bool))

    def multiply(self, vector: Vector) -> Vector:
        return self.matrix @ vector

    def solve(self, gradient: Vector) -> Vector:
        solution: Vector = self.inverse.dot(gradient)
        return solution

    def among(self, free: Mask) -> "DampedHessian":
        if free.all():
            return self
        if not np.array_equal(free, self._face.free):
            inverse, block, scale = np.zeros_like(self.matrix), np.ix_(free, free), self.matrix.diagonal()[free] ** 0.5
            if scale.size:
                scales = np.outer(scale, scale)
                inverse[block] = lapack.dposv(self.matrix[block] / scales, np.eye(scale.size))[1] / scales
            self._face = DampedHessian(self.matrix, inverse, free)
        return self._face

    def proximal_step(self, x: Vector, gradient: Vector, proximal: Proximal) -> Vector:
        return box_step(self.matrix, x, gradient, proximal)


def _damping(curvatures: Vector, slopes: Vector, radius: float) -> float:
    """What to add to each curvature for the step to be about `radius` long (Moré and Sorensen, 1983)."""
    damping = 0.0
    for _ in range(30):
        damped = curvatures + damping
        lengths = slopes / radius / damped
        square = float(lengths.dot(lengths))
        if not 1.2 < square < math.inf:
            return damping if square <= 1.2 else float(np.abs(slopes).sum()) / radius
        damping += (math.sqrt(square) - 1) / float(lengths.dot(lengths / square / damped))
    return damping


def scaled_eigh(matrix: Matrix, scale: Vector) -> tuple[Vector, Matrix]:
    """The eigenvalues and eigenvectors of `matrix` with its rows and columns divided by `scale`."""
    scaled = matrix / scale / scale[:, None]
    if not abs(scaled.sum()) < 1e150:
        scaled = np.clip(np.nan_to_num(scaled), -1e150, 1e150)
    return np.linalg.eigh(scaled)


def natural_scale(hessian: Matrix, gradient: Vector, sizes: Vector) -> Vector:
    """Units in which each variable has unit curvature, unless that would let it run far beyond its size."""
    own = np.sqrt(np.abs(hessian.diagonal()))
    pull = np.abs(gradient)
    energy = float(np.fmin(pull * sizes, (pull / own) ** 2).max())
    scale = np.maximum(own, math.sqrt(energy) / sizes)
    return scale if energy else np.where(own > 0, own, 1.0)
