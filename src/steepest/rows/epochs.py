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
from steepest.jit import by_layout, lean_kernel, share
from steepest.rows.losses import SOFTMAX, apply_softmax, fill_terms
from steepest.rows.walks import Csr, fetch

ROWS_AHEAD = 6
CACHED_ROWS = 32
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
    """A `Stride` and the penalty, shaped like `x`. `l1`, `lower` and `upper` are empty without kinks."""

    tag: int
    constants: Constants
    rate: float
    bias: Vector
    gradient_scale: Matrix
    step_scale: Matrix
    first: Matrix
    second: Matrix
    l2: Matrix
    l1: Matrix
    lower: Matrix
    upper: Matrix


class Work(NamedTuple):
    """Room for some rows' terms, a gradient, and two numbers per score. `z`, `r` and `h` are flat views."""

    scores: Matrix
    residuals: Matrix
    curvatures: Matrix
    z: Vector
    r: Vector
    h: Vector
    losses: Vector
    gradient: Matrix
    by_score: Matrix

    @classmethod
    def of(cls, rows: int, shape: tuple[int, int]) -> "Work":
        terms = np.empty((3, rows, shape[0]))
        rest = np.empty(rows), np.zeros(shape), np.empty((2, shape[0]))
        return cls(*terms, *terms.reshape(3, -1), *rest)  # type: ignore[call-arg]


class Groups(NamedTuple):
    """Variables that move at the same rate and lose the same part of themselves to the penalty each step.

    `centred` lists the variables that every row touches, and `centres` their centres; the intercept's is −1.
    `multipliers` starts and ends as ones, and `pushes` is room to work in.
    """

    member_of: Array
    rates: Vector
    decays: Vector
    centred: Array
    centres: Vector
    multipliers: Vector
    pushes: Vector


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


# Each row is fetched in two halves, one while scoring and one while adding, so that memory is never idle.


def _fetch_row(X: Array, near: int, far: int, half: int) -> None:
    count = min(X.shape[1] // 2, 256)
    fetch(X, near * X.shape[1] + half * count, count + half * 8)


def _fetch_across(X: Array, near: int, far: int, half: int) -> None:
    for j in range(half, min(X.shape[1], 256), 2):
        fetch(X, j * X.shape[0] + near, 1)


def _fetch_sparse(X: Csr, near: int, far: int, half: int) -> None:
    values, columns, starts = X
    count = min(starts[near + 1] - starts[near], 512) + 8
    if half:
        fetch(starts, far, 2)
        fetch(columns, starts[near], count)
    else:
        fetch(values, starts[near], count)


row_dot = by_layout(_dot_dense, _dot_dense, _dot_sparse)
row_add = by_layout(_add_dense, _add_dense, _add_sparse)
fetch_row = by_layout(_fetch_row, _fetch_across, _fetch_sparse)


@share
def _look_ahead(X: Any, batches: Batches, at: int, half: int) -> None:
    order, ahead = batches.order, min(batches.size, CACHED_ROWS) + ROWS_AHEAD
    if at + 2 * ahead < order.size:
        fetch_row(X, order[at + ahead], order[at + 2 * ahead], half)


@share
def _residuals(tag: int, batches: Batches, low: int, high: int, work: Work) -> None:
    """Turn the scores of these rows into their residuals."""
    y, weights = batches.y, batches.weights
    if tag == SOFTMAX:
        apply_softmax(y[low:high], weights[low:high], work.scores, work.losses, work.residuals, work.curvatures)
    else:
        fill_terms(tag, y, weights, low, high - low, work.z, work.losses, work.r, work.h)


@share
def _step_by(tag: int, rule: Stepping, x: Matrix, gradient: Matrix) -> None:
    """One step on the data's `gradient`, which is left zeroed."""
    bias = next_bias(rule.constants, rule.bias)
    for k in range(x.shape[0]):
        for j in range(x.shape[1]):
            scaled = rule.gradient_scale[k, j] * (gradient[k, j] + rule.l2[k, j] * x[k, j])
            direction, gain, first, second = update(
                tag, rule.constants, bias, scaled, rule.first[k, j], rule.second[k, j]
            )
            if tag != rules.PLAIN:
                rule.first[k, j], rule.second[k, j] = first, second
            length = rule.rate * rule.step_scale[k, j]
            x[k, j] -= length * direction
            gradient[k, j] = length * gain * rule.gradient_scale[k, j] if rule.l1.size else 0.0
        for j in range(rule.l1.shape[1]):
            x[k, j] = shrink(x[k, j], gradient[k, j] * rule.l1[k, j], rule.lower[k, j], rule.upper[k, j])
            gradient[k, j] = 0.0


@share
def step(rule: Stepping, x: Matrix, gradient: Matrix) -> None:
    # A constant tag gives the commonest rules a vectorised loop of their own.
    if rule.tag == rules.PLAIN:
        _step_by(rules.PLAIN, rule, x, gradient)
    elif rule.tag == rules.ADAM:
        _step_by(rules.ADAM, rule, x, gradient)
    else:
        _step_by(rule.tag, rule, x, gradient)


@lean_kernel
def run_batches(X: Any, batches: Batches, tag: int, work: Work, centre: Vector, rule: Stepping, x: Matrix) -> None:
    """A step of any rule for each batch."""
    order, _, _, offset, size, gain = batches
    width, n_columns = x.shape[0], centre.size
    scores, residuals = work.scores, work.residuals
    shift, total, gradient = work.by_score[0], work.by_score[1], work.gradient
    for start in range(0, order.size, size):
        stop = min(start + size, order.size)
        for k in range(width):
            centred = 0.0
            for j in range(n_columns):
                centred += centre[j] * x[k, j]
            shift[k], total[k] = (x[k, n_columns] if x.shape[1] > n_columns else 0.0) - centred, 0.0
        for low in range(start, stop, len(scores)):
            high = min(low + len(scores), stop)
            for at in range(low, high):
                _look_ahead(X, batches, at, 0)
                for k in range(width):
                    scores[at - low, k] = shift[k] + row_dot(X, order[at], x, k) + (offset[at] if offset.size else 0.0)
            _residuals(tag, batches, low, high, work)
            for at in range(low, high):
                _look_ahead(X, batches, at, 1)
                for k in range(width):
                    factor = residuals[at - low, k] * (gain / (stop - start))
                    row_add(X, order[at], factor, gradient, k)
                    total[k] += factor
        for k in range(width):
            for j in range(n_columns):
                gradient[k, j] -= total[k] * centre[j]
            if x.shape[1] > n_columns:
                gradient[k, n_columns] = total[k]
        step(rule, x, gradient)


@lean_kernel
def run_sparse_sgd(X: Csr, batches: Batches, tag: int, work: Work, grouping: Groups, x: Matrix) -> None:
    """Plain steps at the cost of the non-zeros alone.

    Within the loop `x` holds each variable divided by its group's multiplier, so that the penalty touches none.
    """
    order, _, _, offset, size, gain = batches
    values, columns, starts = X
    groups, rates, decays, centred, centres, multipliers, pushes = grouping
    scores, residuals, width, count = work.scores, work.residuals, x.shape[0], centred.size
    for start in range(0, order.size, size):
        stop = min(start + size, order.size)
        for k in range(width):
            shift = 0.0
            for c in range(count):
                shift -= centres[c] * x[k, centred[c]] * multipliers[groups[centred[c]]]
            for at in range(start, stop):
                _look_ahead(X, batches, at, 0)
                score = shift + (offset[at] if offset.size else 0.0)
                for entry in range(np.uint64(starts[order[at]]), np.uint64(starts[order[at] + 1])):
                    score += values[entry] * x[k, columns[entry]] * multipliers[groups[columns[entry]]]
                scores[at - start, k] = score
        _residuals(tag, batches, start, stop, work)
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
                _look_ahead(X, batches, at, 1)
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
