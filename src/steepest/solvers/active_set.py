"""The minimum of a quadratic with an L1 penalty and bounds.

Coordinate steps find which variables rest on a kink or a bound; Newton steps on the others finish the job
where correlation would make coordinate steps crawl.
"""

import numpy as np
from scipy.linalg import lapack

from steepest.arrays import Matrix, Vector
from steepest.core.proximal import Proximal, shrink
from steepest.jit import kernel, share
from steepest.solvers.cholesky import PivotedCholesky, SquareRoot

FEWEST_FACE_STEPS = 12
MOST_FACE_STEPS = 300
WORK = 2e9
SETTLED = 1e-20
# On a singular face this turns a slope without curvature into a long step, which ends on a kink.
JITTER = 1e-12
MOST_RELEASES = 3

share(shrink)


def minimise_quadratic(matrix: Matrix, x: Vector, gradient: Vector, proximal: Proximal) -> Vector:
    """The `z` that minimises `gradient·(z − x) + ½ (z − x)ᵀ matrix (z − x) + proximal(z)`.

    `matrix` is positive semi-definite. Along directions that it barely resolves, `z` falls short.
    """
    matrix, target, slope = np.ascontiguousarray(matrix), x.copy(), gradient.copy()
    sweeps, exact_on = 8 + x.size // 8, np.empty(0)
    # A step need not be exact to be useful, so a large problem gets few factorisations.
    steps_left = int(min(FEWEST_FACE_STEPS + WORK / max(x.size, 1) ** 3, MOST_FACE_STEPS))
    while not _coordinate_steps(matrix, target, slope, proximal.l1, proximal.lower, proximal.upper, sweeps):
        if steps_left <= 0 or np.array_equal(_pattern(target, proximal), exact_on):
            break
        reached, steps_left = False, steps_left - 1
        while not reached and steps_left >= 0 and (free := proximal.free(target)).any():
            target[free], reached = _face_step(matrix[free][:, free], target[free], slope[free], proximal[free])
            slope, steps_left = gradient + matrix @ (target - x), steps_left - (not reached)
        exact_on, sweeps = _pattern(target, proximal), 1
    return target


def step_by_factor(upper: Matrix, x: Vector, gradient: Vector, proximal: Proximal, guess: Vector) -> Vector:
    """The step from `x` to that minimum for the matrix `upperᵀ upper`, with no damping, from the face of `guess`.

    It is the primal active-set method of Lawson and Hanson (1974). The step is kept apart from `x`, whose rounding
    would swamp the slope along a weak direction.
    """
    free, signs = proximal.free(guess), np.sign(guess)
    target = np.where(free, np.clip(x, *proximal.face(guess)), guess)
    step, releases, sizes = target - x, np.zeros(x.size), np.linalg.norm(upper, axis=0)
    while True:
        moving, columns, pull = np.flatnonzero(free), upper[:, free], proximal.l1 * signs
        slope = gradient + (upper @ step) @ upper
        if moving.size:
            face = PivotedCholesky(columns.T @ columns, SquareRoot.of(columns))
            ray = face.down_the_null(pull[free])
            move = -face.solve((slope + pull)[free]) if ray is None else ray
            edges, room = _edges(target[free], move, *proximal[free].face(signs[free]))
            length = max(min(room.min(), 1.0 if ray is None else np.inf), 0.0)
            step[free] += length * move
            target[free] = x[free] + step[free]
            if (blocked := moving[room <= length]).size:
                target[blocked], free[blocked] = edges[room <= length], False
                step[blocked] = target[blocked] - x[blocked]
                continue
            # The step's own rounding leaves slopes that would hide those of the held variables.
            slope = gradient + (upper @ step) @ upper
            slope -= (columns @ face.solve((slope + pull)[free])) @ upper
        wants = proximal.steepest_gradient(target, slope) * (~free & (releases < MOST_RELEASES) & (sizes > 0))
        if not wants.any():
            return step
        j = np.argmax(np.abs(wants) / np.where(sizes > 0, sizes, 1.0))
        free[j], releases[j], signs[j] = True, releases[j] + 1, np.sign(target[j] or -wants[j])


def _pattern(x: Vector, proximal: Proximal) -> Vector:
    """Which face `x` is on."""
    return np.where(proximal.free(x), 2 + np.sign(x) * (proximal.l1 > 0), 0.0)


def _face_step(matrix: Matrix, x: Vector, slope: Vector, proximal: Proximal) -> tuple[Vector, bool]:
    """Move towards the minimum on the face of `x`. Also say whether it lies on that face."""
    gradient = slope + proximal.l1 * np.sign(x)
    diagonal = matrix.diagonal()
    damped = matrix + np.diag(np.where(diagonal > 0, JITTER * diagonal, 1.0))
    triangle, step, failed = lapack.dposv(damped.T, -gradient, overwrite_a=True)
    if failed or not np.isfinite(step).all():
        return x, True
    lower, upper = proximal.face(x)
    edges, room = _edges(x, step, lower, upper)
    if room.min() >= 1:
        return x + step, True

    def change(target: Vector) -> float:
        return float((target - x) @ (gradient + 0.5 * (matrix @ (target - x))))

    # Stopping at the first edge always helps; cutting across may settle many variables at once.
    across = [np.where(room <= length, edges, x + length * step) for length in room.min() ** np.linspace(1, 0, 5)]
    return min((*across, _slide(triangle, x, step, lower, upper)), key=change), False


def _edges(x: Vector, step: Vector, lower: Vector, upper: Vector) -> tuple[Vector, Vector]:
    """The edge that each variable is heading for, and the multiple of `step` that takes it there."""
    edges = np.where(step > 0, upper, lower)
    return edges, np.divide(edges - x, step, out=np.full(x.size, np.inf), where=step != 0)


def _slide(triangle: Matrix, x: Vector, step: Vector, lower: Vector, upper: Vector) -> Vector:
    """Follow `step` from edge to edge, pinning each variable that meets one, on the one factorisation."""
    pins, pinned = np.zeros((8 + x.size // 8, x.size)), np.zeros(x.size, bool)
    for count in range(len(pins)):
        edges, room = _edges(x, step, lower, upper)
        j = int(room.argmin())
        if room[j] >= 1:
            return x + step
        x, step = np.where(room <= room[j], edges, x + room[j] * step), (1 - room[j]) * step
        # Column j of the inverse, less what the earlier pins have taken out of it.
        column = lapack.dpotrs(triangle, np.eye(1, x.size, j)[0])[0] - pins[:count, j] @ pins[:count]
        if not column[j] > 0:
            break
        pins[count], pinned[j] = column / np.sqrt(column[j]), True
        step = np.where(pinned, 0.0, step - column * (step[j] / column[j]))
    return x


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
