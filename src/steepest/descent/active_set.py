"""The minimum of a quadratic with an L1 penalty and bounds.

Coordinate steps find which variables rest on a kink or a bound; Newton steps on the others finish the job
where correlation would make coordinate steps crawl.
"""

import numpy as np
from scipy.linalg import lapack

from steepest.arrays import Matrix, Vector
from steepest.descent.proximal import Proximal, shrink
from steepest.jit import kernel, share

MOST_ROUNDS = 40
SETTLED = 1e-20
# On a singular face this turns a slope without curvature into a long step, which ends on a kink.
JITTER = 1e-12

share(shrink)


def minimise_quadratic(matrix: Matrix, x: Vector, gradient: Vector, proximal: Proximal) -> Vector:
    """The `z` that minimises `gradient·(z − x) + ½ (z − x)ᵀ matrix (z − x) + proximal(z)`.

    `matrix` is positive semi-definite.
    """
    matrix, target, slope = np.ascontiguousarray(matrix), x.copy(), gradient.copy()
    sweeps = 8 + x.size // 8
    exact_on = np.empty(0)
    for _ in range(MOST_ROUNDS):
        if _coordinate_steps(matrix, target, slope, proximal.l1, proximal.lower, proximal.upper, sweeps):
            break
        if np.array_equal(_pattern(target, proximal), exact_on):
            break
        reached = False
        while not reached and (free := proximal.free(target)).any():
            target[free], reached = _face_step(
                matrix[free][:, free], target[free], slope[free], proximal[free]
            )
            slope = gradient + matrix @ (target - x)
        exact_on, sweeps = _pattern(target, proximal), 1
    return target


def _pattern(x: Vector, proximal: Proximal) -> Vector:
    """Which face `x` is on."""
    return np.where(proximal.free(x), 2 + np.sign(x) * (proximal.l1 > 0), 0.0)


def _face_step(matrix: Matrix, x: Vector, slope: Vector, proximal: Proximal) -> tuple[Vector, bool]:
    """Move towards the minimum on the face of `x`. Also say whether it lies on that face."""
    gradient = slope + proximal.l1 * np.sign(x)
    diagonal = matrix.diagonal()
    damped = matrix + np.diag(np.where(diagonal > 0, JITTER * diagonal, 1.0))
    _, step, failed = lapack.dposv(damped, -gradient)
    if failed or not np.isfinite(step).all():
        return x, True
    lower, upper = proximal.face(x)
    room = np.divide(np.where(step > 0, upper, lower) - x, step, out=np.full(x.size, np.inf), where=step != 0)
    shortest = float(room.min())
    if shortest >= 1:
        return x + step, True

    def reach(length: float) -> Vector:
        return np.where(room <= length, np.where(step > 0, upper, lower), x + length * step)

    def change(target: Vector) -> float:
        return float((target - x) @ (gradient + 0.5 * (matrix @ (target - x))))

    # Stopping at the first edge always helps; going further may settle many variables at once.
    return min((reach(length) for length in (shortest, shortest**0.6, shortest**0.3, 1.0)), key=change), False


@kernel
def _coordinate_steps(
    matrix: Matrix, x: Vector, slope: Vector, l1: Vector, lower: Vector, upper: Vector, sweeps: int
) -> bool:
    """Sweep over the variables, updating `x` and `slope` in place. True once they no longer move."""
    first_motion = 0.0
    for sweep in range(sweeps):
        motion = 0.0
        for j in range(x.size):
            curvature = matrix[j, j]
            if curvature > 0:
                moved = shrink(x[j] - slope[j] / curvature, l1[j] / curvature, lower[j], upper[j])
            else:
                moved = shrink(x[j], np.inf if l1[j] > abs(slope[j]) else 0.0, lower[j], upper[j])
            step = moved - x[j]
            if step != 0:
                x[j] = moved
                motion += curvature * step * step
                for i in range(x.size):
                    slope[i] += step * matrix[j, i]
        if sweep == 0:
            first_motion = motion
        if motion <= SETTLED * first_motion:
            return True
    return False
