"""Curvature measured from differences of gradients, in steps that suit each variable's own units."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from steepest.arrays import Mask, Matrix, Vector
from steepest.blackbox.scales import sample_of, typical
from steepest.core.objective import Point

if TYPE_CHECKING:
    from steepest.blackbox.smooth import SmoothObjective

STEP_FACTORS = 1.0, 1e-3, 1e3, 1e-6, 1e6, 1e-12, 1e12
# Estimates of the diagonal from random probes scatter by about this factor when variables are coupled.
SCATTER = 30.0
LEAST_RELIABILITY = 0.4
PROBES_IN_ROUNDS = 2, 2, 4, 8

_UNEVEN = np.sin(2.7 * np.arange(1.0, 1010.0) ** 2)
_UNEVEN += np.sign(_UNEVEN)
_UNEVEN.flags.writeable = False


def difference_hessian(objective: "SmoothObjective", point: Point, *, central: bool) -> Matrix:
    """The Hessian, from one gradient for each variable or, if `central`, two."""
    steps = objective.curvature_steps(point, central=central)
    if central:
        columns, doubtful = np.zeros((steps.size, steps.size)), np.ones(steps.size, bool)
    else:
        columns, doubtful, taken = _forward_columns(objective, point, steps)
        steps = np.where(doubtful, steps, taken)
    for index in np.flatnonzero(doubtful).tolist():
        columns[index], steps[index] = _central_column(objective, point, index, steps[index])
    columns[~np.isfinite(columns)] = 0.0
    # Each coupling was measured twice. The step that changed the value more was blurred less by rounding.
    weight = np.sqrt(np.abs(columns.diagonal())) * steps
    weight = (weight / (weight.max() or 1.0)) ** 2 + 1e-300
    weighted: Matrix = columns * (weight[:, None] / (weight[:, None] + weight))
    return weighted + weighted.T


def _shifted(objective: "SmoothObjective", point: Point, index: int, step: float) -> tuple[Point, float]:
    """A neighbour and the step really taken, which is 0 where there is no room."""
    x = point.x.copy()
    x[index] += step
    x = objective.inside(x)
    taken = float(x[index] - point.x[index])
    near = objective.evaluate(x) if taken else point
    return (near, taken) if near.finite else (point, 0.0)


def _forward_columns(objective: "SmoothObjective", point: Point, steps: Vector) -> tuple[Matrix, Mask, Vector]:
    """Columns from one gradient each, those that rounding swamps or the value shows to be uneven, and the steps."""
    positions = objective.inside(point.x + np.diag(steps))
    taken = positions.diagonal() - point.x
    # Where a variable has no size yet, its step is a guess that only central differences can correct.
    wanted = (taken != 0) & ~(objective.scales.unsized & (point.x == 0))
    nears = [objective.evaluate(x) if is_wanted else point for x, is_wanted in zip(positions, wanted, strict=True)]
    changes = np.array([near.gradient for near in nears]) - point.gradient
    change, slope = changes.diagonal(), np.abs(point.gradient)
    surprise = np.array([near.value for near in nears]) - point.value - (point.gradient + 0.5 * change) * taken
    even = np.abs(surprise) <= 0.1 * (np.abs(change) + slope) * taken + 1e3 * objective.rounding(point)
    clear = (np.abs(change) >= 100 * objective.precision * slope) & np.isfinite(changes.sum(axis=1))
    return changes / taken[:, None], ~(wanted & even & clear), taken


def _central_column(objective: "SmoothObjective", point: Point, index: int, step: float) -> tuple[Vector, float]:
    """Try longer and shorter steps until the gradient changes alike on both sides."""
    best = math.inf, np.zeros(point.x.size), step
    for factor in STEP_FACTORS:
        (right, up), (left, down) = (_shifted(objective, point, index, s * step * factor) for s in (1, -1))
        if up == down:
            continue
        above, below = right.gradient - point.gradient, left.gradient - point.gradient
        column = (above - below) / (up - down)
        if column[index] == 0:
            bend = 1e9 if point.gradient[index] or not column.any() else 0.0
        else:
            bend = abs((above[index] / up - below[index] / down) / column[index]) if up and down else 0.0
        if bend < 1 and up and down:
            # Both sides can be alike and yet far too steep, which only the values reveal.
            rise = (right.value - point.value) / up - (left.value - point.value) / down
            expected = 0.5 * column[index] * (up - down)
            blur = 1e3 * objective.rounding(point) / up
            bend += bool(abs(rise - expected) > 0.6 * abs(expected) + blur)
        if bend < 0.5 * best[0]:
            best = bend, column, (up - down) / 2
        if bend < 1e-2:
            break
    return best[1:]


class Diagonal(NamedTuple):
    """The size of each variable's curvature, and the variables whose curvature is negative or missing."""

    sizes: Vector
    suspect: Mask


def measure_diagonal(objective: "SmoothObjective", point: Point, rng: np.random.Generator) -> Diagonal:
    """Equilibrate the Hessian with a few random probes (Bradley and Murray, 2011).

    Differences within the scatter of the estimate count only as far as separate probes agree on them, so that
    a well-scaled function is left alone.
    """
    # L-BFGS treats like variables as one, and an error in their scales would part them.
    slopes = sample_of(point.gradient)
    in_lockstep = 2 * np.unique(slopes).size <= slopes.size
    lengths = even_sizes(objective, point)
    for count in PROBES_IN_ROUNDS:
        energies = np.array([_probe_energies(objective, point, lengths, rng) for _ in range(count)])
        energy = np.abs(energies).mean(axis=0)
        usual = typical(energy)
        faint = energy < 1e-5 * usual
        suspect = faint | (energies.max(axis=0) <= 0)
        if not usual:
            return Diagonal(lengths**-2.0, suspect)
        if _nearly_all(np.abs(energies[0] - energies[1]) <= 0.1 * energy):
            # The variables are not coupled, so each probe has measured the diagonal itself.
            return Diagonal(np.where(energy > 0, np.maximum(energy, 1e-12 * usual), usual) / lengths**2, suspect)
        ordinary = (energy > usual / SCATTER) & (energy < usual * SCATTER)
        settled = _nearly_all(ordinary)
        reliability = 0.0 if in_lockstep else _reliability(energies)
        if settled:
            # A low reading is most often terms that cancelled.
            believed = usual * np.maximum(energy / usual, 1 / SCATTER) ** reliability if reliability else usual
            energy = np.where(ordinary | ((energy < usual) & ~faint), believed, energy)
        sizes = np.where(energy > 1e-12 * usual, energy, usual) / lengths**2
        if settled and not reliability and energy.max() < 1e3 * usual:
            break
        lengths = np.sqrt(usual / sizes)
    return Diagonal(sizes, suspect)


def _probe_energies(objective: "SmoothObjective", point: Point, lengths: Vector, rng: np.random.Generator) -> Vector:
    """One reading of each variable's curvature times its squared length, blurred by the couplings."""
    # Uneven sizes keep the terms of a regular stencil from cancelling exactly.
    weights = rng.random(lengths.size) - 0.5
    weights += np.copysign(0.75, weights)
    return hessian_times(objective, point, lengths * weights, lengths) * lengths / weights


def _reliability(energies: Matrix) -> float:
    """The share of the spread in the log readings that is real, from the correlation of two halves of them."""
    readings = np.abs(sample_of(energies.T)) + 1e-300
    halves = np.log([readings[:, ::2].mean(axis=1), readings[:, 1::2].mean(axis=1)])
    halves -= halves.mean(axis=1)[:, None]
    (first, both), (_, second) = halves @ halves.T
    correlation = both / np.sqrt(first * second) - len(readings) ** -0.5
    reliability = float(2 * correlation / (1 + correlation))
    return reliability if correlation > 0 and reliability > LEAST_RELIABILITY else 0.0


def _nearly_all(chosen: Mask) -> bool:
    return bool(np.count_nonzero(chosen) > 0.9 * chosen.size)


def even_sizes(objective: "SmoothObjective", point: Point) -> Vector:
    """The variables' sizes, taken as equal unless they clearly differ."""
    sizes = objective.sizes(point)
    usual = typical(sizes)
    sizes = np.where(objective.scales.unsized, np.maximum(sizes, usual), sizes)
    # Among many values, a few lie near zero by chance.
    if _nearly_all((sizes > usual / SCATTER) & (sizes < usual * SCATTER)):
        return np.where(sizes < usual * SCATTER, usual, sizes)
    return sizes


def uneven(size: int) -> Vector:
    """Weights of 1 to 2 with mixed signs and no pattern, so that like terms do not cancel in a sum."""
    return _UNEVEN[:size] if size <= _UNEVEN.size else np.resize(_UNEVEN, size)


def hessian_times(objective: "SmoothObjective", point: Point, vector: Vector, lengths: Vector) -> Vector:
    """The Hessian times `vector`, from one gradient a small fraction of `lengths` away."""
    shares = vector / lengths
    reach = float(max(shares.max(), -shares.min()))
    if not reach:
        return np.zeros(vector.size)
    step = objective.curvature_fraction(central=False) / reach
    wanted = np.multiply(vector, step, out=shares)
    wanted += point.x
    x = objective.inside(wanted)
    change = objective.evaluate(x).gradient - point.gradient
    if x is not wanted and not np.array_equal(x, wanted):
        # What a bound cut off is measured in the opposite direction.
        change -= objective.evaluate(objective.inside(point.x + (x - wanted))).gradient - point.gradient
    change *= 1 / step
    return change if math.isfinite(change.sum()) else np.nan_to_num(change, posinf=0.0, neginf=0.0)
