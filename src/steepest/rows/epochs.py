"""Compiled stochastic steps. They hold a rule's arithmetic and nothing of stopping or step control.

The coefficients `x` have a row per score: the weights, then the intercept if there is one. Scores are
`(X − centre) @ weights.T + intercept`, with the centre applied to the coefficients so that rows stay sparse.
"""

from typing import Any, NamedTuple

import numpy as np

from steepest.arrays import Array, Indices, Matrix, Vector
from steepest.descent import rules
from steepest.descent.proximal import shrink
from steepest.descent.rules import Constants, next_bias, update
from steepest.jit import by_layout, kernel, share
from steepest.rows.losses import apply_loss
from steepest.rows.walks import Csr, fetch

ROWS_AHEAD = 8
MOST_BUFFERED_ROWS = 64
SMALLEST_MULTIPLIER = 1e-100

share(update)
share(next_bias)
share(shrink)


class Batches(NamedTuple):
    """The rows to visit, with their labels in the same order. `gain` scales a batch's mean gradient."""

    order: Indices
    y: Vector
    weights: Vector
    offset: Vector
    size: int
    gain: float


class Stepping(NamedTuple):
    """A `Stride` and the penalty, as plain flat arrays. `l1`, `lower` and `upper` are empty without kinks."""

    tag: int
    constants: Constants
    rate: float
    gradient_scale: Vector
    step_scale: Vector
    first: Vector
    second: Vector
    bias: Vector
    l2: Vector
    l1: Vector
    lower: Vector
    upper: Vector


def _dot_dense(X: Array, i: int, x: Matrix, k: int) -> float:
    total = 0.0
    for j in range(X.shape[1]):
        total += X[i, j] * x[k, j]
    return total


def _dot_sparse(X: Csr, i: int, x: Matrix, k: int) -> float:
    values, columns, starts = X
    total = 0.0
    for entry in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
        total += values[entry] * x[k, columns[entry]]
    return total


def _add_dense(X: Array, i: int, factor: float, out: Matrix, k: int) -> None:
    for j in range(X.shape[1]):
        out[k, j] += factor * X[i, j]


def _add_sparse(X: Csr, i: int, factor: float, out: Matrix, k: int) -> None:
    values, columns, starts = X
    for entry in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
        out[k, columns[entry]] += factor * values[entry]


def _fetch_row(X: Array, near: int, far: int) -> None:
    fetch(X, near * X.shape[1], min(X.shape[1], 512))


def _fetch_nothing(X: Array, near: int, far: int) -> None:
    pass


def _fetch_sparse(X: Csr, near: int, far: int) -> None:
    values, columns, starts = X
    fetch(starts, far, 2)
    count = min(starts[near + 1] - starts[near], 512)
    fetch(values, starts[near], count)
    fetch(columns, starts[near], count)


row_dot = by_layout(_dot_dense, _dot_dense, _dot_sparse)
row_add = by_layout(_add_dense, _add_dense, _add_sparse)
fetch_row = by_layout(_fetch_row, _fetch_nothing, _fetch_sparse)


@share
def _look_ahead(X: Any, order: Indices, at: int) -> None:
    if at + 2 * ROWS_AHEAD < order.size:
        fetch_row(X, order[at + ROWS_AHEAD], order[at + 2 * ROWS_AHEAD])


@share
def _step_by(tag: int, rule: Stepping, x: Vector, gradient: Vector) -> None:
    first, second, constants, bias = (
        rule.first,
        rule.second,
        rule.constants,
        next_bias(rule.constants, rule.bias),
    )
    l2, gradient_scale, step_scale = rule.l2, rule.gradient_scale, rule.step_scale
    for j in range(x.size):
        scaled = gradient_scale[j] * (gradient[j] + l2[j] * x[j])
        direction, gain, first[j], second[j] = update(tag, constants, bias, scaled, first[j], second[j])
        length = rule.rate * step_scale[j]
        x[j] -= length * direction
        gradient[j] = length * gain * gradient_scale[j]


@kernel
def step(rule: Stepping, x: Vector, gradient: Vector) -> None:
    """One step on the data's `gradient`, which is left zeroed."""
    # A constant tag gives the commonest rules a vectorised loop of their own.
    if rule.tag == rules.PLAIN:
        _step_by(rules.PLAIN, rule, x, gradient)
    elif rule.tag == rules.ADAM:
        _step_by(rules.ADAM, rule, x, gradient)
    else:
        _step_by(rule.tag, rule, x, gradient)
    for j in range(rule.l1.size):
        x[j] = shrink(x[j], gradient[j] * rule.l1[j], rule.lower[j], rule.upper[j])
    for j in range(x.size):
        gradient[j] = 0.0


@kernel
def run_batches(X: Any, batches: Batches, tag: int, centre: Vector, rule: Stepping, x: Matrix) -> None:
    """A step of any rule for each batch."""
    order, y, weights, offset, size, gain = batches
    width, n_columns = x.shape[0], centre.size
    shape = (MOST_BUFFERED_ROWS, width)
    scores, residuals, curvatures = np.empty(shape), np.empty(shape), np.empty(shape)
    losses, shift, total = np.empty(MOST_BUFFERED_ROWS), np.empty(width), np.empty(width)
    gradient = np.zeros(x.shape)
    flat_x, flat_gradient = x.ravel(), gradient.ravel()
    for start in range(0, order.size, size):
        stop = min(start + size, order.size)
        for k in range(width):
            centred = 0.0
            for j in range(n_columns):
                centred += centre[j] * x[k, j]
            shift[k], total[k] = (x[k, n_columns] if x.shape[1] > n_columns else 0.0) - centred, 0.0
        for low in range(start, stop, MOST_BUFFERED_ROWS):
            high = min(low + MOST_BUFFERED_ROWS, stop)
            for at in range(low, high):
                _look_ahead(X, order, at)
                for k in range(width):
                    scores[at - low, k] = (
                        shift[k] + row_dot(X, order[at], x, k) + (offset[at] if offset.size else 0.0)
                    )
            apply_loss(tag, y[low:high], weights[low:high], scores, losses, residuals, curvatures)
            for at in range(low, high):
                for k in range(width):
                    factor = residuals[at - low, k] * (gain / (stop - start))
                    row_add(X, order[at], factor, gradient, k)
                    total[k] += factor
        for k in range(width):
            for j in range(n_columns):
                gradient[k, j] -= total[k] * centre[j]
            if x.shape[1] > n_columns:
                gradient[k, n_columns] = total[k]
        step(rule, flat_x, flat_gradient)


@kernel
def run_sparse_sgd(
    X: Csr,
    batches: Batches,
    tag: int,
    centre: Vector,
    groups: Array,
    rates: Vector,
    decays: Vector,
    x: Matrix,
) -> None:
    """Plain steps at the cost of the non-zeros alone.

    Variable `j` moves at `rates[groups[j]]` and loses `decays[groups[j]]` of itself each step. Within the loop `x`
    holds the variables divided by their group's product of decays, so that shrinking touches none of them.
    """
    order, y, weights, offset, size, gain = batches
    values, columns, starts = X
    width, n_columns = x.shape[0], centre.size
    shape = (min(size, order.size), width)
    scores, residuals, curvatures = np.empty(shape), np.empty(shape), np.empty(shape)
    losses, multipliers, pushes = np.empty(shape[0]), np.ones(rates.size), np.empty(rates.size)
    # The intercept is an absent column with a centre of −1.
    centred, centres, count = np.empty(x.shape[1], np.uint64), np.empty(x.shape[1]), 0
    for j in range(x.shape[1]):
        if j == n_columns or centre[j]:
            centred[count], centres[count] = j, -1.0 if j == n_columns else centre[j]
            count += 1
    for start in range(0, order.size, size):
        stop = min(start + size, order.size)
        for k in range(width):
            shift = 0.0
            for c in range(count):
                shift -= centres[c] * x[k, centred[c]] * multipliers[groups[centred[c]]]
            for at in range(start, stop):
                _look_ahead(X, order, at)
                score = shift + (offset[at] if offset.size else 0.0)
                for entry in range(np.uint64(starts[order[at]]), np.uint64(starts[order[at] + 1])):
                    score += values[entry] * x[k, columns[entry]] * multipliers[groups[columns[entry]]]
                scores[at - start, k] = score
        apply_loss(tag, y[start:stop], weights[start:stop], scores, losses, residuals, curvatures)
        in_range = True
        for group in range(rates.size):
            multipliers[group] -= multipliers[group] * decays[group]
            in_range &= SMALLEST_MULTIPLIER < abs(multipliers[group]) < 1 / SMALLEST_MULTIPLIER
        if not in_range:
            _settle(x, groups, multipliers)
        for group in range(rates.size):
            pushes[group] = rates[group] * gain / ((stop - start) * multipliers[group])
        for k in range(width):
            total = 0.0
            for at in range(start, stop):
                residual = residuals[at - start, k]
                total += residual
                for entry in range(np.uint64(starts[order[at]]), np.uint64(starts[order[at] + 1])):
                    x[k, columns[entry]] -= residual * values[entry] * pushes[groups[columns[entry]]]
            for c in range(count):
                x[k, centred[c]] += total * centres[c] * pushes[groups[centred[c]]]
    _settle(x, groups, multipliers)


@share
def _settle(x: Matrix, groups: Array, multipliers: Vector) -> None:
    for k in range(x.shape[0]):
        for j in range(x.shape[1]):
            x[k, j] *= multipliers[groups[j]]
    for group in range(multipliers.size):
        multipliers[group] = 1.0
