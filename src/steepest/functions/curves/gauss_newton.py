"""Gauss-Newton steps in a trust region, the test of their convergence, and the check that they ended at a minimum.

Python and Numba both run this module. It reaches the curve only through the first four functions, which
`compiled` replaces, and through a `problem`'s bounds, `start`, `linear`, `precision`, `target_norm` and `counted`.
"""

import math
from typing import Any

import numpy as np

from steepest.arrays import Matrix, Vector
from steepest.functions.curves.linearization import (
    Linearization,
    bounded_step,
    clip,
    length,
    sensitivity,
    units,
    within,
)

MOST_TRIALS = 60
# Once the model promises less than this share of the sum of squares, its error is that of the residuals' curvature.
NEAR = 1e-2
# The linear parameters are solved for only after a step of at most this share of the others' sizes. After a
# longer one that would be too greedy, and lead into the nearest poor valley.
SHORT_STEP = 0.3
# A curve is often undefined on a bound, so a step leaves this share of the way, until that has happened twice.
KEPT_FROM_BOUND = 0.1
# Curvature is measured over this many times the uncertainty in the point, and to within this share.
PROBE_LENGTH, PROBE_TOLERANCE = 300.0, 0.02


def square_at(problem: Any, x: Vector) -> float:
    """The sum of squares."""
    return problem.square_at(x)  # type: ignore[no-any-return]


def linearize(problem: Any, x: Vector) -> Linearization:
    """The model at `x`, whose `remaining` is NaN if there is none."""
    return problem.linearize(x)  # type: ignore[no-any-return]


def solve_linear(problem: Any, x: Vector) -> Vector:
    """`x` with the best values for the parameters in which the curve is linear."""
    return problem.solve_linear(x)  # type: ignore[no-any-return]


def probe(problem: Any, x: Vector, near: Vector) -> tuple[Vector, Vector]:
    """`J(near)ᵀ r(x)`, and the norms of the columns of `J(near)`."""
    return problem.probe_near(x, near)  # type: ignore[no-any-return]


def rounding(problem: Any, here: Linearization) -> float:
    """A change in the sum of squares that may be rounding alone."""
    square = here.factors.square
    return float(here.noise * (here.noise + 8 * math.sqrt(square / problem.counted)) + 8 * problem.precision * square)


def resolution(problem: Any, here: Linearization) -> float:
    """The least change in the residuals that a step can be aimed at."""
    return 0.5 * here.noise + min(sensitivity(here.factors), 1e-3) * math.sqrt(here.factors.square / problem.counted)


def has_converged(problem: Any, here: Linearization, accuracy: float, share: float) -> bool:
    """Whether the step left is below `accuracy` of each parameter or standard error, or gains under `share`."""
    square, remaining = here.factors.square, here.remaining
    if remaining <= max(share, accuracy * accuracy / problem.counted) * square:
        return True
    if math.sqrt(remaining) <= resolution(problem, here):
        return True
    # Beside a large origin any step looks small, so the decrease must be small too.
    return remaining <= accuracy * square and not np.count_nonzero(
        np.abs(here.target - here.x) > accuracy * np.abs(here.x)
    )


def first_extent(here: Linearization) -> Vector:
    """The parameters' sizes at the start. One that is 0 gets the size at which it could explain the residuals."""
    reach = np.where(here.factors.norms > 0, math.sqrt(here.factors.square) / units(here.factors), 1.0)
    return np.where(here.x == 0, reach, np.abs(here.x))


def sizes_at(x: Vector, extent: Vector) -> Vector:
    """Each parameter's size, kept from vanishing as it passes zero. `extent` is the largest that it has been."""
    return np.maximum(np.abs(x), 0.1 * extent)


def trust_scale(here: Linearization, sizes: Vector) -> Vector:
    """Units in which each parameter moves the curve equally, unless that would let it run far beyond its size."""
    pull = np.abs(here.gradient)
    decrease = np.minimum(pull * sizes, (pull / units(here.factors)) ** 2).max()
    scale: Vector = np.maximum(here.factors.norms, math.sqrt(decrease) / sizes)
    return np.where(scale == 0, 1.0, scale)


def first_radius(here: Linearization, extent: Vector) -> float:
    """The length of a step that changes each parameter by its size."""
    sizes = sizes_at(here.x, extent)
    return length(trust_scale(here, sizes) * sizes)


def advance(
    problem: Any, previous: Linearization, here: Linearization, extent: Vector, radius: float
) -> tuple[Linearization, float]:
    """The next point, which is `here` if no step helps, and the next radius. `previous` may be `here`."""
    square, unresolved = here.factors.square, rounding(problem, here)
    sizes = sizes_at(here.x, extent)
    scale = trust_scale(here, sizes)
    lower = short_of(problem.lower, here.x, problem.start, extent)
    upper = short_of(problem.upper, here.x, problem.start, extent)
    near = here.remaining < NEAR * square and previous.remaining < NEAR * previous.factors.square
    if near and previous.remaining != here.remaining:
        x = extrapolated(previous, here)
        if within(x, lower, upper) and length((here.target - here.x) * scale) <= radius:
            trial = accepted(problem, here, x, square - square_at(problem, x), 0.5 * here.remaining, unresolved)
            if trial.remaining < here.remaining:
                return trial, radius
    failures = 0
    for _ in range(MOST_TRIALS):
        x, promised = here.target, here.remaining
        damped = length((x - here.x) * scale) > radius
        if damped or not within(x, lower, upper):
            x, promised = bounded_step(here.factors, here.x, lower, upper, scale, radius)
        if damped and not failures and promised < 10 * unresolved:
            radius *= 10  # So short a step could not be judged.
            continue
        distance = length((x - here.x) * scale)
        if not (promised > 0 and 0 < distance < math.inf):
            break
        decrease = square - square_at(problem, x)
        if -math.inf < decrease < (0.75 if damped else 0.0) * promised - unresolved:
            x, decrease = refitted(problem, here, x, decrease, sizes)
        # A pole often lies near a nonlinear parameter's zero, so a step across one must keep most of its promise.
        flipped = x * here.x < 0
        doubtful = decrease < 0.9 * promised and flipped.any() and (flipped & ~problem.linear).any()
        trial = accepted(problem, here, x, decrease, (0.9 if doubtful else 1e-4) * promised, unresolved)
        if not math.isnan(trial.remaining):
            return trial, radius if promised < unresolved else next_radius(radius, distance, decrease / promised, 0)
        if promised < unresolved:
            break
        failures += 1
        radius = next_radius(
            radius, distance, min(decrease / promised, 0.0) if decrease == decrease else -math.inf, failures
        )
    return here, radius


def short_of(bound: Vector, x: Vector, start: Vector, extent: Vector) -> Vector:
    """How near to `bound` a step from `x` may go."""
    if not np.count_nonzero(np.isfinite(bound)):
        return bound
    room, first_room = x - bound, np.where(start == bound, extent, np.abs(start - bound))
    far = np.abs(room) > 1.1 * KEPT_FROM_BOUND**2 * first_room
    return np.where(far, bound + KEPT_FROM_BOUND * room, bound)


def extrapolated(previous: Linearization, here: Linearization) -> Vector:
    """Anderson's (1965) mixing of the last two steps, since with large residuals they shrink only linearly."""
    triangle, norms = here.factors.triangle, here.factors.norms
    step = triangle.dot((here.target - here.x) * norms)
    change = step - triangle.dot((previous.target - previous.x) * norms)
    mixed: Vector = here.target - step.dot(change) / change.dot(change) * (here.target - previous.target)
    return mixed


def refitted(problem: Any, here: Linearization, x: Vector, decrease: float, sizes: Vector) -> tuple[Vector, float]:
    """A trial and its decrease after solving for the linear parameters, which brings it back into a curved valley."""
    linear = problem.linear
    if linear.any() and not np.count_nonzero(~linear & (np.abs(x - here.x) > SHORT_STEP * sizes)):
        better = solve_linear(problem, x)
        better_decrease = here.factors.square - square_at(problem, better)
        if better_decrease > decrease:
            return better, better_decrease
    return x, decrease


def accepted(
    problem: Any, here: Linearization, x: Vector, decrease: float, needed: float, unresolved: float
) -> Linearization:
    """The model at `x` if the step to it has helped; otherwise one whose `remaining` is NaN."""
    if decrease > max(needed, unresolved):
        return linearize(problem, x)
    if abs(decrease) <= unresolved:
        # Rounding hides the decrease, but the slopes still show progress.
        trial = linearize(problem, x)
        if trial.remaining < here.remaining:
            return trial
    return Linearization(here.x, here.factors, here.gradient, here.target, math.nan, here.noise)


def next_radius(radius: float, distance: float, agreement: float, failures: int) -> float:
    """`agreement` is the share of its promise that a step of this `distance` has kept."""
    if agreement > 0.75:
        # The model's error grows with the square of the step.
        return max(radius, distance / math.sqrt(min(max(abs(agreement - 1), 1e-4), 0.25)))
    if agreement > 0.25:
        return radius
    # The parabola through the two values and the first slope is least at this share of the step.
    return min(radius, distance) * min(max(1 / (2 - agreement), 0.25 ** (1 + failures // 4)), 0.5)


def curves_upward(problem: Any, here: Linearization, root: Matrix) -> bool:
    """Whether the true Hessian is positive definite on the columns of `root`, along which `JᵀJ` is the identity.

    Conjugate gradients can solve a system with it only if they meet no negative curvature, and most often do so
    in a product or two. A parameter that has saturated fails too: its column changes beyond recognition.
    """
    size, norms = root.shape[1], here.factors.norms
    distance = max(PROBE_LENGTH * resolution(problem, here), 1e-6 * math.sqrt(here.factors.square))
    # No entry is small, and no two are alike, since saddles come from symmetries among the parameters.
    residual = 1 + np.sqrt(np.arange(2.0, size + 2) * math.pi) % 1
    direction, enough = residual.copy(), (PROBE_TOLERANCE * length(residual)) ** 2
    for _ in range(size + 1):
        square = residual.dot(residual)
        if square <= enough:
            return True
        stride = distance / length(direction)
        if not within(here.x + stride * root.dot(direction), problem.lower, problem.upper):
            stride = -stride
        near = clip(here.x + stride * root.dot(direction), problem.lower, problem.upper)
        gradient, norms_near = probe(problem, here.x, near)
        product = direction + (gradient - here.gradient).dot(root) / stride
        curvature = direction.dot(product)
        changed = np.count_nonzero((near != here.x) & ~(np.abs(norms_near - norms) < 0.5 * norms))
        if changed or not curvature > PROBE_TOLERANCE * direction.dot(direction):
            return False
        residual = residual - square / curvature * product
        direction = residual + residual.dot(residual) / square * direction
    return False
