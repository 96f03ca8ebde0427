"""Curvature measured from differences of gradients, in steps that suit each variable's own units."""

import math

import numpy as np

from steepest.arrays import Mask, Matrix, Vector, largest
from steepest.blackbox.function import BlackBox
from steepest.blackbox.scales import typical
from steepest.core.objective import Point

STEP_FACTORS = 1.0, 1e-3, 1e3, 1e-6, 1e6, 1e-12, 1e12
# Estimates of the diagonal from random probes scatter by about this factor when variables are coupled.
SCATTER = 30.0

_UNEVEN = np.sin(2.7 * np.arange(1.0, 1010.0) ** 2)
_UNEVEN += np.sign(_UNEVEN)
_UNEVEN.flags.writeable = False


def difference_hessian(objective: BlackBox, point: Point, wanted: Mask, *, central: bool) -> Matrix:
    """The Hessian's `wanted` rows and columns, from one gradient for each or, if `central`, two."""
    steps = objective.difference_step ** (0.85 if central else 1.0) * objective.sizes(point)
    if central:
        columns, unreliable = np.zeros((steps.size, steps.size)), wanted
    else:
        columns, unreliable = _forward_columns(objective, point, objective.away_from_bounds(point, steps * wanted))
    for index in np.flatnonzero(unreliable & wanted).tolist():
        columns[index], steps[index] = _central_column(objective, point, index, steps[index])
    columns[~np.isfinite(columns)] = 0.0
    # Each coupling was measured twice. The step that changed the value more suffered less from rounding.
    weight = np.sqrt(np.abs(columns.diagonal())) * steps
    weight = (weight / (weight.max() or 1.0)) ** 2 + np.where(wanted, 1e-150, 1e-300)
    weighted: Matrix = columns * (weight[:, None] / (weight[:, None] + weight))
    return weighted + weighted.T


def _shifted(objective: BlackBox, point: Point, index: int, step: float) -> tuple[Point, float]:
    """A neighbour and the step really taken, which is 0 where there is no room."""
    x = point.x.copy()
    x[index] += step
    x = objective.inside(x)
    taken = float(x[index] - point.x[index])
    near = objective.evaluate(x) if taken else point
    return (near, taken) if near.finite else (point, 0.0)


def _forward_columns(objective: BlackBox, point: Point, steps: Vector) -> tuple[Matrix, Mask]:
    """Columns from one gradient each, and those for which the step seems to have been too long or too short."""
    positions = objective.inside(point.x + np.diag(steps))
    taken = positions.diagonal() - point.x
    nears = [objective.evaluate(x) if step else point for x, step in zip(positions, taken.tolist(), strict=True)]
    changes = np.array([near.gradient for near in nears]) - point.gradient
    change, slope = changes.diagonal(), np.abs(point.gradient)
    surprise = np.array([near.value for near in nears]) - point.value - (point.gradient + 0.5 * change) * taken
    even = np.abs(surprise) <= 0.1 * (np.abs(change) + slope) * np.abs(taken) + 1e3 * objective.rounding(point)
    # Where a variable has no size yet, its step is a guess, whose effect may be lost in rounding.
    lost = objective.scales.unsized & (point.x == 0) & (np.abs(change) <= 1e3 * objective.precision * slope)
    return changes / taken[:, None], lost | ~even | ~np.isfinite(changes.sum(axis=1))


def _central_column(objective: BlackBox, point: Point, index: int, step: float) -> tuple[Vector, float]:
    """Try longer and shorter steps until the gradient changes alike on both sides."""
    best = math.inf, np.zeros(point.x.size), step
    for factor in STEP_FACTORS:
        (right, up), (left, down) = (_shifted(objective, point, index, s * step * factor) for s in (1, -1))
        if up == down:
            continue
        above, below = right.gradient - point.gradient, left.gradient - point.gradient
        column = (above - below) / (up - down)
        if column[index] == 0:
            asymmetry = 1e9 if point.gradient[index] or not column.any() else 0.0
        else:
            asymmetry = abs((above[index] / up - below[index] / down) / column[index]) if up and down else 0.0
        if asymmetry < 1 and up and down:
            # Both sides can be alike and yet far too steep, which only the values reveal.
            rise = (right.value - point.value) / up - (left.value - point.value) / down
            expected = 0.5 * column[index] * (up - down)
            slack = 1e3 * objective.rounding(point) / up
            asymmetry += bool(abs(rise - expected) > 0.6 * abs(expected) + slack)
        if asymmetry < 0.5 * best[0]:
            best = asymmetry, column, (up - down) / 2
        if asymmetry < 1e-2:
            break
    return best[1:]


def nearly_all(chosen: Mask) -> bool:
    return bool(np.count_nonzero(chosen) > 0.9 * chosen.size)


def even_sizes(objective: BlackBox, point: Point) -> Vector:
    """The variables' sizes, taken as equal unless they clearly differ."""
    sizes = objective.sizes(point)
    usual = typical(sizes)
    sizes = np.where(objective.scales.unsized, np.maximum(sizes, usual), sizes)
    # Among many values, a few lie near zero by chance.
    if nearly_all((sizes > usual / SCATTER) & (sizes < usual * SCATTER)):
        return np.where(sizes < usual * SCATTER, usual, sizes)
    return sizes


def agreed_sizes(objective: BlackBox, point: Point) -> Vector:
    """Sizes that are much alike may differ by chance, so they differ only as far as the slopes bear that out."""
    sizes = objective.sizes(point)
    logs = np.log(sizes)
    logs -= (centre := logs.sum() / logs.size)
    if largest(logs) > math.log(SCATTER) or not np.count_nonzero(sloping := point.gradient != 0):
        return sizes
    # In units that suit them, all variables have about the same slope.
    pulls = np.log(np.abs(point.gradient * sizes), where=sloping, out=np.zeros(sizes.size))
    by_slopes = logs - (pulls - pulls.sum() / np.count_nonzero(sloping)) * sloping
    agreed: Vector = np.exp(centre + np.minimum(np.maximum(by_slopes, np.minimum(logs, 0.0)), np.maximum(logs, 0.0)))
    return agreed


def uneven(size: int) -> Vector:
    """Weights of 1 to 2 with mixed signs and no pattern, so that like terms do not cancel in a sum."""
    return _UNEVEN[:size] if size <= _UNEVEN.size else np.resize(_UNEVEN, size)


def hessian_times(objective: BlackBox, point: Point, vector: Vector, lengths: Vector) -> Vector:
    """The Hessian times `vector`, from one gradient a small fraction of `lengths` away."""
    shares = vector / lengths
    reach = float(max(shares.max(), -shares.min()))
    if not 0 < reach < math.inf:
        return np.zeros(vector.size)
    step = objective.difference_step / reach
    wanted = np.multiply(vector, step, out=shares)
    wanted += point.x
    x = objective.inside(wanted)
    change = objective.evaluate(x).gradient - point.gradient
    if x is not wanted and not np.array_equal(x, wanted):
        # What a bound cut off is measured in the opposite direction.
        change -= objective.evaluate(objective.inside(point.x + (x - wanted))).gradient - point.gradient
    change *= 1 / step
    return change if math.isfinite(change.sum()) else np.nan_to_num(change, posinf=0.0, neginf=0.0)
