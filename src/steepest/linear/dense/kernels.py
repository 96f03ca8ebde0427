"""Paths in compiled code: for least squares from its Gram matrix alone, and for any family by proximal Newton steps.

Variables go column by column, with a column's classes side by side, so that more columns can be added at the end.
Each kernel counts the penalties that it has solved and certified, and stops at the first that it cannot.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from steepest.arrays import Matrix, Vector
from steepest.jit import lean_kernel, share, subroutine
from steepest.linear.dense.cholesky import Cholesky
from steepest.linear.dense.quadratic import (
    ROUNDING,
    Quadratic,
    Terms,
    duality_gap,
    left_over,
    minimise,
    penalty_of,
    score_rounding,
    set_strength,
)
from steepest.linear.optimality.fenchel import combined
from steepest.rows.families import Code
from steepest.rows.hessians import shift_cost
from steepest.rows.kernels.products import add_gram, add_multiple, combine, dot, dots
from steepest.rows.losses import apply_softmax, fill_terms

# On the tail of separable rows the steps never end.
MOST_STEPS = 40
MOST_TRIALS = 12
LONGEST_STEP = 4.0
# Where rounding in the scores adds more than this share of the value, the value itself has under nine digits.
PLAIN_SUMS = 1e-18


class Goal(NamedTuple):
    """Steps end at a Newton decrement of `precision` times the value, and the gap must be within `tol` times it.

    `per_weight` turns a sum over rows into the loss. `targets` is the size of the scores to be expected.
    """

    precision: float
    tol: float
    per_weight: float
    targets: float


class Fits(NamedTuple):
    """For each penalty, a row of coefficients, the objective's value, and the duality gap."""

    x: Matrix
    values: Vector
    gaps: Vector


@lean_kernel
def gram_path(
    model: Quadratic,
    terms: Terms,
    factor: Cholesky,
    loss: float,
    loss_scale: float,
    alphas: Vector,
    goal: Goal,
    fits: Fits,
) -> int:
    """`loss` is the value at `model.x` without the penalty, and `loss_scale` the curvature of a constant column."""
    x, target = model.x, model.target
    for j in range(x.size):
        model.error[j] = ROUNDING * math.sqrt(2 * loss * model.hessian[j, j])
    for place, alpha in enumerate(alphas):
        if not minimise(model, terms, factor, set_strength(terms, alpha) or factor.size[0] == 0):
            return place
        value, error = loss, 0.0
        for j in range(x.size):
            move = target[j] - x[j]
            value += 0.5 * (model.gradient[j] + model.slope[j]) * move + penalty_of(terms, j, target[j])
            error += model.blur[j] * abs(move)
            fits.x[place, j] = target[j]
        cost = score_rounding(model, terms, target, loss_scale, goal.targets)
        gap = duality_gap(model, terms, target, value + error, cost, left_over(model, terms, factor)) + error
        if not (gap <= goal.tol * value and cost <= PLAIN_SUMS * value):
            return place
        fits.values[place], fits.gaps[place] = value, gap
    return alphas.size


class Design(NamedTuple):
    """The rows, as `columns` that each lie in one piece, with those columns' Euclidean `lengths`.

    `price` is the cost of a Hessian and its factor, in steps. A `smooth` penalty allows steps longer than whole.
    """

    columns: Matrix
    lengths: Vector
    y: Vector
    weights: Vector
    offset: Vector
    code: Code
    quadratic: bool
    smooth: bool
    price: float


class RowTerms(NamedTuple):
    """Room for a number per class and row. `curvatures` and `measured`, those in the Hessian, go row by row."""

    scores: Matrix
    moves: Matrix
    trial: Matrix
    residuals: Matrix
    curvatures: Vector
    measured: Vector
    losses: Vector
    gram: Matrix
    tile: Matrix


class Trail(NamedTuple):
    """What else a Newton path leaves.

    `steps` has a row for each point on the way to the last fit: its value, the rate that led to it, its coefficients
    and the loss's gradient. `counts` holds how many there are, the passes so far, and the columns in the Hessian.
    Unless empty, `duals` receives each fit's dual point, and `blurs` the error of its slope on a column of length 1.
    """

    steps: Matrix
    counts: Vector
    duals: Matrix
    blurs: Vector


@lean_kernel
def newton_path(
    design: Design,
    rows: RowTerms,
    shares: Matrix | None,
    model: Quadratic,
    terms: Terms,
    factor: Cholesky,
    alphas: Vector,
    goal: Goal,
    fits: Fits,
    trail: Trail,
) -> int:
    """`shares` is softmax's view of the curvatures. It is None otherwise, so that softmax is compiled only on need."""
    x, counts = model.x, trail.counts
    _multiply(design, x, rows.scores)
    for i in range(design.offset.size):
        rows.scores[0, i] += design.offset[i]
    loss = _evaluate(design, rows, shares, rows.scores, goal.per_weight)
    noise = _differentiate(design, rows, model, goal.per_weight)
    counts[1] += 1
    fresh = outdated = counts[2] == 0
    _measure(design, rows, shares, model, terms, goal.per_weight, int(counts[2]))
    counts[2] = len(design.columns)
    for place, alpha in enumerate(alphas):
        outdated |= set_strength(terms, alpha)
        last, rate, taken, gap = math.inf, math.nan, 0, math.inf
        while True:
            if not minimise(model, terms, factor, outdated):
                return place
            value, decrement = _record(model, terms, loss, rate, trail.steps[taken])
            heaviest, curvature = _curvature(rows, goal.per_weight)
            left, floor = left_over(model, terms, factor), score_rounding(model, terms, x, curvature, goal.targets)
            to_go = decrement / (goal.precision * value + left + floor)
            outdated = not (fresh or design.quadratic) and to_go * (decrement / last) ** (2 + design.price) > 1
            if not outdated:
                _multiply(design, model.step, rows.moves)
            if to_go <= 1 and not outdated:
                if not floor <= PLAIN_SUMS * value:
                    return place
                cost = combined(_shift(design, rows, shares, goal.per_weight), floor)
                gap = duality_gap(model, terms, x, value, cost, left)
                if gap <= goal.tol * value:
                    break
                outdated = not (fresh or design.quadratic) and cost == math.inf
                if not outdated and decrement <= left + floor:
                    return place
                _record(model, terms, loss, rate, trail.steps[taken])
            if outdated:
                _measure(design, rows, shares, model, terms, goal.per_weight, np.intp(0))
                fresh = True
                continue
            slack = ROUNDING * value + math.sqrt(2 * value * floor)
            loss, rate = _search_line(design, rows, shares, model, terms, goal.per_weight, value + slack, decrement)
            last, fresh, taken = decrement, False, taken + 1
            if taken == MOST_STEPS or not rate > 0:
                return place
            noise = _differentiate(design, rows, model, goal.per_weight)
            counts[1] += 1
        fits.values[place], fits.gaps[place], counts[0] = value, gap, taken + 1
        for j in range(x.size):
            fits.x[place, j] = x[j]
        if trail.duals.size:
            trail.blurs[place] = noise + math.sqrt(heaviest * left)
            for k in range(len(rows.trial)):
                for i in range(design.y.size):
                    trail.duals[i, place * len(rows.trial) + k] = goal.per_weight * rows.trial[k, i]
    return alphas.size


@subroutine
def _record(model: Quadratic, terms: Terms, loss: float, rate: float, record: Vector) -> tuple[float, float]:
    """Note the point, put the way to the target in `step`, and give the value and the Newton decrement."""
    value, decrement, size = loss, 0.0, model.x.size
    for j in range(size):
        here, there = model.x[j], model.target[j]
        model.step[j], record[2 + j], record[2 + size + j] = there - here, here, model.gradient[j]
        value += penalty_of(terms, j, here)
        decrement -= _rise(terms, j, here, there, model.gradient[j])
    record[0], record[1] = value, rate
    return value, max(decrement, 0.0)


@share
def _rise(terms: Terms, j: int, here: float, there: float, gradient: float) -> float:
    """To first order. The differences must be taken first, so this is kept from being reordered."""
    return float((gradient + terms.l2[j] * here) * (there - here) + terms.l1[j] * (abs(there) - abs(here)))


@subroutine
def _multiply(design: Design, x: Vector, out: Matrix) -> None:
    for k in range(len(out)):
        combine(design.columns, x[k:], len(out), out[k])


@subroutine
def _evaluate(design: Design, rows: RowTerms, shares: Matrix | None, scores: Matrix, per_weight: float) -> float:
    """The loss at `scores`, which also sets the residuals and the curvatures."""
    if shares is None:
        y, residuals = design.y, rows.residuals[0]
        fill_terms(design.code, y, design.weights, 0, y.size, scores[0], rows.losses, residuals, rows.curvatures)
    else:
        apply_softmax(design.y, design.weights, scores.T, rows.losses, rows.residuals.T, shares)
    total = 0.0
    for i in range(design.y.size):
        total += rows.losses[i]
    return per_weight * total


@subroutine
def _differentiate(design: Design, rows: RowTerms, model: Quadratic, per_weight: float) -> float:
    """Set the gradient and its error, and give that error for a column of length 1."""
    width, squares = len(rows.residuals), 0.0
    for k in range(width):
        squares += dot(rows.residuals[k], rows.residuals[k])
        dots(design.columns, rows.residuals[k], width, model.gradient[k:])
    noise = ROUNDING * per_weight * math.sqrt(squares)
    for j in range(model.x.size):
        model.gradient[j] *= per_weight
        model.error[j] = noise * design.lengths[j // width]
    return noise


@subroutine
def _curvature(rows: RowTerms, per_weight: float) -> tuple[float, float]:
    """Bounds on the Hessian's diagonal for a column of length 1, and for a column of ones."""
    squares = dot(rows.measured, rows.measured)
    return per_weight * math.sqrt(squares), per_weight * math.sqrt(squares * rows.measured.size)


@subroutine
def _measure(
    design: Design, rows: RowTerms, shares: Matrix | None, model: Quadratic, terms: Terms, per_weight: float, first: Any
) -> None:
    """The Hessian at the present curvatures; or its rows from the column `first` on, at those measured before."""
    width, count, hessian, gram = len(rows.scores), len(design.columns), model.hessian, rows.gram
    for i in range(0 if first else rows.measured.size):
        rows.measured[i] = rows.curvatures[i]
    for k in range(width):
        for other in range(k + 1):
            for a in range(first, count):
                for b in range(a + 1):
                    gram[a, b] = 0.0
            if shares is not None:
                _softmax_weights(design, rows, k, other)
            add_gram(design.columns, rows.losses if width > 1 else rows.measured, first, gram, rows.tile)
            for a in range(first, count):
                for b in range(a + 1):
                    entry = per_weight * gram[a, b]
                    hessian[a * width + k, b * width + other] = hessian[b * width + other, a * width + k] = entry
                    hessian[a * width + other, b * width + k] = hessian[b * width + k, a * width + other] = entry
    if shares is None:
        return
    for j in range(first * width, count * width, width):
        # The data cannot see all classes move alike. Without a kink the optimum has no such part, so give it curvature.
        if terms.unit_l1[j] == 0 and terms.upper[j] == -terms.lower[j] == math.inf:
            gauge = hessian[j, j] / width
            for a in range(j, j + width):
                for b in range(j, j + width):
                    hessian[a, b] += gauge


@subroutine
def _softmax_weights(design: Design, rows: RowTerms, k: int, other: int) -> None:
    """Put each row's curvature between two classes in `losses`. `p − p²` would cancel where `p` is near 1."""
    width, measured = len(rows.scores), rows.measured
    for i in range(design.y.size):
        partner = -measured[i * width + other]
        if k == other:
            partner = 0.0
            for each in range(width):
                partner += measured[i * width + each] if each != k else 0.0
        weight = design.weights[i] if design.weights.size else 1.0
        rows.losses[i] = measured[i * width + k] * partner / weight if weight else 0.0


@subroutine
def _shift(design: Design, rows: RowTerms, shares: Matrix | None, per_weight: float) -> float:
    """Put in `trial` the residuals as the Hessian predicts them after the moves, and give the cost of that shift."""
    width, measured, chi_square, quartic = len(rows.moves), rows.measured, 0.0, 0.0
    if shares is None:
        for i in range(design.y.size):
            shift = measured[i] * rows.moves[0, i]
            relative = shift / rows.curvatures[i] if shift else 0.0
            chi_square, quartic = chi_square + relative * shift, quartic + relative**4
            rows.trial[0, i] = rows.residuals[0, i] + shift
    else:
        for i in range(design.y.size):
            mean = weight = 0.0
            for k in range(width):
                mean, weight = mean + measured[i * width + k] * rows.moves[k, i], weight + measured[i * width + k]
            for k in range(width):
                shift = measured[i * width + k] * (rows.moves[k, i] - mean / weight) if weight else 0.0
                relative = shift / rows.curvatures[i * width + k] if shift else 0.0
                chi_square, quartic = chi_square + relative * shift, quartic + relative**4
                rows.trial[k, i] = rows.residuals[k, i] + shift
    # The 4-norm bounds the largest relative shift, and unlike a maximum it is vectorised.
    return shift_cost(per_weight * chi_square, 0.0 if design.quadratic else quartic**0.25)


@subroutine
def _search_line(
    design: Design,
    rows: RowTerms,
    shares: Matrix | None,
    model: Quadratic,
    terms: Terms,
    per_weight: float,
    ceiling: float,
    decrement: float,
) -> tuple[float, float]:
    """Move `x` and the scores along `step`, to a value under `ceiling`. Give the loss, and the rate or else 0."""
    x, step, rate = model.x, model.step, 1.0
    for trial in range(MOST_TRIALS):
        for k in range(len(rows.scores)):
            for i in range(design.y.size):
                rows.trial[k, i] = rows.scores[k, i] + rate * rows.moves[k, i]
        loss = value = _evaluate(design, rows, shares, rows.trial, per_weight)
        slope, may_lengthen = 0.0, design.smooth and not trial and decrement > 1e-6 * ceiling
        for k in range(len(rows.scores) if may_lengthen else 0):
            slope += per_weight * dot(rows.residuals[k], rows.moves[k])
        for j in range(x.size):
            value += penalty_of(terms, j, x[j] + rate * step[j])
            slope += terms.l2[j] * (x[j] + rate * step[j]) * step[j]
        if not value <= ceiling:
            rate = 1.0 if rate > 1 else rate / 4
        elif may_lengthen and slope < -0.1 * decrement:
            # On an exponential tail a whole step falls short, and the secant says by how much.
            rate = decrement / max(decrement + slope, decrement / LONGEST_STEP)
        else:
            for k in range(len(rows.scores)):
                add_multiple(rate, rows.moves[k], rows.scores[k])
            for j in range(x.size):
                x[j] = model.target[j] if rate == 1 else x[j] + rate * step[j]
            return loss, rate
    return math.nan, 0.0
