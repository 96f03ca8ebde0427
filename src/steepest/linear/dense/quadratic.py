"""The exact minimum of a quadratic with an elastic net and bounds, and the duality gap that goes with it.

It is a primal active-set method. The face is the set of variables that rest on neither a kink nor a bound. Its factor
outlives a call, so the next penalty of a path, or the next Newton step, pays only for the variables that change.
"""

import math
from typing import NamedTuple

from steepest.arrays import EPSILON, Matrix, Vector
from steepest.jit import share, subroutine
from steepest.linear.dense.cholesky import Cholesky, append, remove, solve_lower, solve_upper
from steepest.linear.optimality.fenchel import combined, penalty_gap
from steepest.rows.kernels.products import add_multiple

# The error of a blocked sum of products, over the product of the two vectors' lengths.
ROUNDING = 8 * EPSILON
# Past this norm of its inverse, rounding in a Hessian could hide a direction, and the general solver takes over.
RESOLVED = 1e9


class Terms(NamedTuple):
    """Each variable's penalty at the present strength and at a strength of 1, its bounds, and its column's origin."""

    l1: Vector
    l2: Vector
    unit_l1: Vector
    unit_l2: Vector
    lower: Vector
    upper: Vector
    origins: Vector


class Quadratic(NamedTuple):
    """The loss about `x`, by its `gradient` and `hessian`. `error` bounds the rounding in that gradient.

    `target` is the minimum so far and `slope` the loss's gradient there, to within `blur`. `signs` is the side of zero
    that a variable of the face is on, and 0 off the face. `diagonal` includes the L2 penalty. The rest is scratch.
    """

    hessian: Matrix
    x: Vector
    gradient: Vector
    error: Vector
    target: Vector
    slope: Vector
    blur: Vector
    signs: Vector
    diagonal: Vector
    before: Vector
    pull: Vector
    step: Vector
    room: Vector


@subroutine
def set_strength(terms: Terms, alpha: float) -> bool:
    """Say whether the L2 penalty changed, which outdates the factor."""
    changed = False
    for j in range(terms.l1.size):
        changed |= terms.l2[j] != alpha * terms.unit_l2[j]
        terms.l1[j], terms.l2[j] = alpha * terms.unit_l1[j], alpha * terms.unit_l2[j]
    return changed


@share
def penalty_of(terms: Terms, j: int, value: float) -> float:
    return float(terms.l1[j] * abs(value) + 0.5 * terms.l2[j] * value * value)


@subroutine
def minimise(model: Quadratic, terms: Terms, factor: Cholesky, outdated: bool) -> bool:
    """Move `target` to the minimum, from wherever it is. False if the Hessian cannot resolve the face."""
    size, entrants = model.x.size, 2
    for j in range(size):
        model.diagonal[j] = model.hessian[j, j] + terms.l2[j]
        model.slope[j], model.before[j] = model.gradient[j], model.x[j]
    if outdated and not _factorise(model, terms, factor):
        return False
    _update_slope(model)
    for attempt in range(10 * size):
        dropped = _descend_on_face(model, terms, factor)
        moved = _update_slope(model)
        # Variables enter in growing groups while they stay. Among correlated columns, most of a group would not.
        entrants = max(entrants - dropped, 1) if dropped else 2 * entrants
        if (attempt and not moved) or not _enter(model, terms, factor, entrants):
            # The trace still counts the variables that have left.
            return bool(factor.trace[0] <= RESOLVED) or _factorise(model, terms, factor)
    return False


@subroutine
def _factorise(model: Quadratic, terms: Terms, factor: Cholesky) -> bool:
    factor.size[0], factor.trace[0] = 0, 0.0
    for j in range(model.x.size):
        value = model.target[j]
        free = terms.lower[j] < value < terms.upper[j] and (value != 0 or terms.unit_l1[j] == 0)
        model.signs[j] = math.copysign(1.0, value) if free else 0.0
        if free and not append(factor, j, model.hessian[j], model.diagonal, RESOLVED - factor.trace[0]):
            return False
    return True


@subroutine
def _update_slope(model: Quadratic) -> bool:
    """Catch up with the move from `before` to `target`, and say whether there was one."""
    size, reach, moved = model.x.size, 0.0, False
    for j in range(size):
        if model.target[j] != model.before[j]:
            add_multiple(model.target[j] - model.before[j], model.hessian[j][:size], model.slope)
            model.before[j], moved = model.target[j], True
        model.blur[j] = math.sqrt(model.diagonal[j])
        reach += model.blur[j] * abs(model.target[j] - model.x[j])
    for j in range(size):
        model.blur[j] = model.error[j] + ROUNDING * reach * model.blur[j]
    return moved


@share
def _penalty_slope(model: Quadratic, terms: Terms, j: int) -> float:
    return float(terms.l2[j] * model.target[j] + terms.l1[j] * model.signs[j])


@share
def _edge(model: Quadratic, terms: Terms, j: int, direction: float) -> float:
    """The bound or kink that a variable of the face meets in this direction."""
    kinked = terms.unit_l1[j] > 0 and model.signs[j] * direction < 0
    if direction > 0:
        return float(min(terms.upper[j], 0.0) if kinked else terms.upper[j])
    return float(max(terms.lower[j], 0.0) if kinked else terms.lower[j])


@subroutine
def _descend_on_face(model: Quadratic, terms: Terms, factor: Cholesky) -> int:
    """Newton steps on the face, dropping the variables that meet an edge, until one is whole. Count those dropped."""
    order, target, pull, room, first_size = factor.order, model.target, model.pull, model.room, factor.size[0]
    for j in order[:first_size]:
        pull[j] = -model.slope[j] - _penalty_slope(model, terms, j)
    length = 0.0
    while length < 1:
        step, length = model.step[: factor.size[0]], 1.0
        for i in range(step.size):
            step[i] = pull[order[i]]
        solve_lower(factor.triangle, step)
        solve_upper(factor.triangle, step)
        for i in range(step.size):
            room[i] = (_edge(model, terms, order[i], step[i]) - target[order[i]]) / step[i] if step[i] else math.inf
            length = max(room[i], 0.0) if room[i] < length else length
        for i in range(step.size - 1, -1, -1):
            j = order[i]
            if room[i] <= length * (1 + ROUNDING):
                target[j], model.signs[j] = _edge(model, terms, j, step[i]), 0.0
                remove(factor, i)
            else:
                target[j] += length * step[i]
                pull[j] *= 1 - length
    return int(first_size - factor.size[0])


@subroutine
def _enter(model: Quadratic, terms: Terms, factor: Cholesky, most: int) -> bool:
    """Add up to `most` of the variables that gain most by moving. False if none does."""
    target, gains, sides, entered = model.target, model.room, model.step, False
    for j in range(target.size):
        slope, l1, value = model.slope[j] + terms.l2[j] * target[j], terms.l1[j], target[j]
        up = -slope - (l1 if value >= 0 else -l1) if value < terms.upper[j] else 0.0
        down = slope - (l1 if value <= 0 else -l1) if value > terms.lower[j] else 0.0
        excess = max(up, down) - 4 * model.blur[j]
        gains[j] = excess * excess / model.diagonal[j] if excess > 0 and model.signs[j] == 0 else 0.0
        sides[j] = math.copysign(1.0, value if value else up - down)
    for _ in range(most):
        best = 0
        for j in range(target.size):
            best = j if gains[j] > gains[best] else best
        if not gains[best] > 0:
            break
        # Only a variable that enters alone may depend on the face: it then takes the place of another.
        if append(factor, best, model.hessian[best], model.diagonal, RESOLVED / 100 if entered else math.inf):
            model.signs[best], entered = sides[best], True
        gains[best] = 0.0
        if factor.trace[0] > RESOLVED:
            break
    return entered


@subroutine
def left_over(model: Quadratic, terms: Terms, factor: Cholesky) -> float:
    """A bound on the squared length, under the inverse Hessian, of the gradient that rounding leaves on the face."""
    total = 0.0
    for j in factor.order[: factor.size[0]]:
        left = abs(model.slope[j] + _penalty_slope(model, terms, j)) + model.blur[j]
        total += left * left / model.diagonal[j]
    return float(total * factor.trace[0])


@subroutine
def score_rounding(model: Quadratic, terms: Terms, x: Vector, curvature: float, targets: float) -> float:
    """The loss that rounding may add to the scores of `x`, also in the user's coordinates.

    `curvature` is that of a constant column, and `targets` the size of the scores to be expected.
    """
    reach = math.sqrt(curvature) * targets
    for j in range(x.size):
        reach += abs(x[j]) * (math.sqrt(model.diagonal[j]) + math.sqrt(curvature) * abs(terms.origins[j]))
    return (ROUNDING * reach) ** 2


@subroutine
def duality_gap(model: Quadratic, terms: Terms, x: Vector, value: float, cost: float, left: float) -> float:
    """The gap at `x` to the dual point whose slope is `slope`, which took `cost` to reach.

    A second shift, which costs `left`, makes that slope exact on the face and blurs it elsewhere.
    """
    slopes, errors = model.step, model.room
    for j in range(x.size):
        if model.signs[j]:
            slopes[j], errors[j] = -_penalty_slope(model, terms, j), 0.0
        else:
            slopes[j], errors[j] = model.slope[j], model.blur[j] + math.sqrt(model.diagonal[j] * left)
    return combined(cost + penalty_gap(x, slopes, errors, value, terms.l1, terms.l2, terms.lower, terms.upper), left)
