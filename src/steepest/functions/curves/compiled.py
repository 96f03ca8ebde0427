"""A whole Gauss-Newton descent on a formula and few rows, compiled. It serves every formula.

The steps are those of `gauss_newton`. Only the sums over the rows are written again here, as loops. Whatever
needs more than well-conditioned normal equations, or presses on a bound, is given up, and Python then fits it
from the start.
"""

import math
from typing import NamedTuple

import numpy as np

from steepest.arrays import Array, Mask, Matrix, Vector
from steepest.functions.curves import gauss_newton as gn
from steepest.functions.curves import linearization as lin
from steepest.functions.curves.gauss_newton import advance, curves_upward, first_extent, first_radius, has_converged
from steepest.functions.curves.linearization import Factors, Linearization, least_without_bounds, linearization
from steepest.functions.formula import compiled  # noqa: F401  It lets kernels call `apply`.
from steepest.functions.formula import operations as op
from steepest.functions.formula.operations import apply
from steepest.jit import kernel, share, share_unfused

for _function in (
    *(
        lin.length,
        lin.clip,
        lin.within,
        lin.units,
        lin.sensitivity,
        lin.decrease,
        lin.bounded_step,
        lin.damped_solution,
    ),
    *(gn.rounding, gn.resolution, gn.sizes_at, gn.trust_scale, gn.short_of, gn.extrapolated, gn.refitted, gn.accepted),
    *(
        gn.next_radius,
        least_without_bounds,
        linearization,
        advance,
        curves_upward,
        first_extent,
        first_radius,
        has_converged,
    ),
):
    share(_function, inline=False)


class Workspace(NamedTuple):
    """A problem as `gauss_newton` reads it. `products` are those at `known`, and `table` holds the lines behind them.

    `tally` counts the passes, and then the reasons to give up.
    """

    start: Vector
    lower: Vector
    upper: Vector
    linear: Mask
    precision: float
    target_norm: float
    counted: int
    errors: Vector
    program: tuple[Array, Array, Vector, Array]
    rows: Matrix
    slots: Matrix
    table: Matrix
    known: Vector
    products: Matrix
    tally: Array


@kernel
def _execute(steps: Array, slots: Matrix, varies: Mask) -> None:
    """Carry out each step on whole lines. One that does not vary from row to row is computed once."""
    for index in range(len(steps)):
        operation, place, left, right = steps[index, 0], steps[index, 1], steps[index, 2], steps[index, 3]
        varies[place] = varies[left] or varies[right]
        out, a, b = slots[place], slots[left], slots[right]
        # With the operation fixed, the commonest loops are vectorised.
        if not varies[place]:
            out.fill(apply(operation, a[0], b[0], np))
        elif operation == op.MUL or operation == op.SQUARE:
            for row in range(len(out)):
                out[row] = a[row] * b[row]
        elif operation == op.ADD:
            for row in range(len(out)):
                out[row] = a[row] + b[row]
        elif operation == op.DIV:
            for row in range(len(out)):
                out[row] = a[row] / b[row]
        else:
            for row in range(len(out)):
                out[row] = apply(operation, a[row], b[row], np)


@kernel
def _dot(one: Vector, other: Vector) -> float:
    total = 0.0
    for row in range(len(one)):
        total += one[row] * other[row]
    return total


@kernel
def _fill(work: Workspace, x: Vector) -> None:
    """Make `table` and `products` those at `x`. The last two lines of `rows` are the target and the weights' roots."""
    if (work.known == x).all():
        return
    quick, careful, _, outputs = work.program
    size, columns = len(x), len(work.rows) - 2
    for attempt in range(2):
        work.tally[0] += 1
        varies = np.zeros(len(work.slots), np.bool_)
        varies[size : size + columns].fill(True)
        for index in range(size):
            work.known[index] = x[index]
            work.slots[index].fill(x[index])
        _execute(careful if attempt else quick, work.slots, varies)
        trace = 0.0
        for i in range(size + 1):
            line, found, target, weights = work.table[i], work.slots[outputs[i]], work.rows[-2], work.rows[-1]
            for row in range(len(line)):
                line[row] = (found[row] - target[row] if i == size else found[row]) * weights[row]
            for j in range(i + 1):
                work.products[i, j] = work.products[j, i] = _dot(line, work.table[j])
            trace += work.products[i, i]
        if not (math.isnan(trace) and math.isfinite(work.products[size, size])):
            break


@kernel
def _factor(work: Workspace, chosen: Array) -> Factors:
    """`linearization.by_cholesky` for the `chosen` columns."""
    size, products = len(chosen), work.products
    norms, projected = np.empty(size), np.zeros(size)
    triangle, inverse = np.zeros((size, size)), np.zeros((size, size))
    sound = True
    for j in range(size):
        square = products[chosen[j], chosen[j]]
        norms[j], sound = math.sqrt(square), sound and lin.LEAST_SQUARE < square < lin.MOST_SQUARE
        for i in range(j + 1):
            rest = products[chosen[i], chosen[j]] / norms[i] / norms[j]
            for k in range(i):
                rest -= triangle[k, i] * triangle[k, j]
            triangle[i, j] = math.sqrt(rest) if i == j else rest / triangle[i, i]
        for i in range(j, -1, -1):
            rest = 1.0 if i == j else 0.0
            for k in range(i + 1, j + 1):
                rest -= triangle[i, k] * inverse[k, j]
            inverse[i, j] = rest / triangle[i, i]
            projected[j] += inverse[i, j] * products[-1, chosen[i]] / norms[i]
    if not (sound and lin.length(inverse.ravel()) < lin.WELL_CONDITIONED):
        # Harmless stand-ins, until the loop sees the tally.
        work.tally[1] += 1
        norms, projected, triangle, inverse = (
            np.ones(size),
            np.zeros(size),
            np.zeros((size, size)),
            np.zeros((size, size)),
        )
    return Factors(products[-1, -1], norms, triangle, projected, inverse, work.errors[:size])


def _square_at(work: Workspace, x: Vector) -> float:
    _fill(work, x)
    return work.products[-1, -1]  # type: ignore[no-any-return]


@kernel
def _least(work: Workspace, x: Vector, chosen: Array) -> tuple[Factors, Vector, float]:
    """`x` after a Gauss-Newton step in the `chosen` parameters. The fit is given up if that leaves the bounds."""
    _fill(work, x)
    factors, target, part = _factor(work, chosen), x.copy(), np.empty(len(chosen))
    for index in range(len(chosen)):
        part[index] = x[chosen[index]]
    part, remaining = least_without_bounds(factors, part)
    for index in range(len(chosen)):
        target[chosen[index]] = part[index]
    work.tally[1] += not lin.within(target, work.lower, work.upper)
    return factors, target, remaining


def _linearize(work: Workspace, x: Vector) -> Linearization:
    factors, target, remaining = _least(work, x, np.arange(len(x)))
    return linearization(work, x, factors, (target, remaining))


def _solve_linear(work: Workspace, x: Vector) -> Vector:
    return _least(work, x, np.flatnonzero(work.linear))[1]


def _probe(work: Workspace, x: Vector, near: Vector) -> tuple[Vector, Vector]:
    _fill(work, x)
    residuals = work.table[-1].copy()
    _fill(work, near)
    gradient, norms = np.empty(len(x)), np.empty(len(x))
    for index in range(len(x)):
        gradient[index], norms[index] = _dot(work.table[index], residuals), math.sqrt(work.products[index, index])
    return gradient, norms


for _name, _loop in (
    (gn.square_at, _square_at),
    (gn.linearize, _linearize),
    (gn.solve_linear, _solve_linear),
    (gn.probe, _probe),
):
    share_unfused(_name, _loop)


@kernel
def descend(
    program: tuple[Array, Array, Vector, Array],
    rows: Matrix,
    limits: Matrix,
    linear: Mask,
    figures: tuple[float, float, float, float, float],
    history: Matrix,
    model: Matrix,
) -> tuple[int, int, int, float, float, float, float]:
    """Fit from `limits[0]` within the bounds `limits[1:]`, and fill `history` and `model`.

    Returns the steps, or -1 unless they end at an isolated minimum inside the bounds; the passes for them and
    for the check; and the model's `square`, `remaining` and `noise`, and the run's smoothness. A row of
    `history` has the loss, the gradient's norm, the step, the rate and the point. `model` gets the triangle,
    its inverse, and then the norms, the projected residuals, the gradient and the target.
    """
    precision, error, target_norm, accuracy, share_of_sizes = figures
    size, count, constants = limits.shape[1], rows.shape[1], program[2]
    start, lower, upper, slots = limits[0], limits[1], limits[2], np.empty((len(constants), count))
    for index in range(len(slots)):
        for row in range(count):
            slots[index, row] = rows[index - size, row] if size <= index < size + len(rows) - 2 else constants[index]
    work = Workspace(
        start, lower, upper, linear, precision, target_norm, count, np.full(size, error), program, rows, slots,
        np.empty((size + 1, count)), np.full(size, np.nan), np.empty((size + 1, size + 1)), np.zeros(2, np.int64),
    )  # fmt: skip
    previous = here = gn.linearize(work, start.copy())
    extent, weight, smoothness = first_extent(here), _dot(rows[-1], rows[-1]), 0.0
    radius = share_of_sizes * first_radius(here, extent)
    for steps in range(len(history)):
        if work.tally[1] or not math.isfinite(here.factors.square) or (steps and (here.x == previous.x).all()):
            break
        moved = lin.length(here.x - previous.x)
        if moved > 1e-10 * lin.length(here.x):
            smoothness = max(smoothness, lin.length(here.gradient - previous.gradient) / weight / moved)
        record = history[steps]
        record[0], record[1] = 0.5 * here.factors.square / weight, lin.length(here.gradient) / weight
        record[2], record[3] = moved, 1.0 if steps else np.nan
        for index in range(size):
            record[4 + index] = here.x[index]
        if has_converged(work, here, accuracy, 0.0):
            passes, factors = work.tally[0], here.factors
            root = np.empty((size, size))
            for i in range(size):
                for j in range(size):
                    root[i, j] = factors.inverse[i, j] / factors.norms[i]
                    model[i, j], model[size + i, j] = factors.triangle[i, j], factors.inverse[i, j]
                model[-4, i], model[-3, i] = factors.norms[i], factors.projected[i]
                model[-2, i], model[-1, i] = here.gradient[i], here.target[i]
            if ((lower < here.x) & (here.x < upper)).all() and curves_upward(work, here, root):
                return steps, passes, work.tally[0] - passes, factors.square, here.remaining, here.noise, smoothness
            break
        extent = np.maximum(extent, np.abs(here.x))
        following, radius = advance(work, previous, here, extent, radius)
        previous, here = here, following
    return -1, 0, 0, 0.0, 0.0, 0.0, 0.0
