"""Compiled loops over a formula's steps. They serve every formula, so a new one compiles nothing."""

import math

import numpy as np

from steepest.arrays import Array, Matrix, Vector
from steepest.descent.rules import Constants, next_bias, update
from steepest.functions.operations import apply, apply_function, execute
from steepest.jit import kernel, lean_kernel, share

TINY = 1e-300

for _function in apply_function, apply, execute, update, next_bias:
    share(_function)


@share
def _compute(quick: Array, careful: Array, slots: Vector, outputs: Array) -> float:
    """Fill the outputs' slots, and return their sum."""
    total = 0.0
    for attempt in range(2):
        execute(careful if attempt else quick, slots)
        total = 0.0
        for place in outputs:
            total += slots[place]
        if total == total:
            break
    return total


@kernel
def run_rows(quick: Array, careful: Array, slots: Vector, outputs: Array, inputs: Matrix, table: Matrix) -> None:
    slots = slots.copy()
    for row in range(len(inputs)):
        for column in range(inputs.shape[1]):
            slots[column] = inputs[row, column]
        _compute(quick, careful, slots, outputs)
        for column in range(len(outputs)):
            table[row, column] = slots[outputs[column]]


@lean_kernel
def take_steps(
    program: tuple[Array, Array, Vector, Array],
    rule: tuple[int, Constants, Vector, Vector, Vector],
    rates: Vector,
    limits: tuple[Vector, Vector, Vector],
    stops: tuple[int, float, float, float, float],
    points: Matrix,
    smoothness: Vector,
    records: tuple[int, int, Matrix],
) -> int:
    """Step at each of `rates` until a step needs the driver's eye, and return how many came before that one.

    The rows of `points` are the current, best and next point, each as value, gradient and x. `smoothness` is
    that of the run, and up to its best point. Every `spacing`-th step is written to a row of `records`.
    """
    quick, careful, slots, outputs = program
    tag, constants, first, second, bias = rule
    lower, upper, least_step = limits
    quiet_steps, negligible, tol, gtol, ftol = stops
    until_record, spacing, table = records
    size, written = len(first), 0
    for count in range(len(rates)):
        corrections = next_bias(constants, bias)
        for i in range(size):
            direction, _, first[i], second[i] = update(
                tag, constants, corrections, points[0, 1 + i], first[i], second[i]
            )
            # A moment that decays for ever would sink into subnormal numbers, which are slow.
            if abs(first[i]) + second[i] < TINY:
                second[i] = 0.0
            if abs(first[i]) < TINY:
                first[i] = 0.0
            moved = points[0, 1 + size + i] - rates[count] * direction
            slots[i] = lower[i] if moved < lower[i] else upper[i] if moved > upper[i] else moved
        finite = math.isfinite(_compute(quick, careful, slots, outputs))
        value, short = slots[outputs[0]], True
        norm = largest = length = turn = extent = 0.0
        for i in range(size):
            x, before = slots[i], points[0, 1 + size + i]
            slope = _within(slots[outputs[1 + i]], x, lower[i], upper[i])
            short &= abs(x - before) <= negligible * abs(x) + least_step[i]
            length, extent = length + (x - before) ** 2, extent + x * x
            turn += (slope - _within(points[0, 1 + i], before, lower[i], upper[i])) ** 2
            norm, largest = norm + slope * slope, max(largest, abs(slope))
        notable = count >= quiet_steps and (short or largest <= tol)
        notable |= norm <= gtol * abs(gtol) or abs(value - points[0, 0]) <= ftol
        if notable or not finite or count == len(rates) - 1:
            _keep(points, 2, slots, outputs)
            return count
        _keep(points, 0, slots, outputs)
        if length > 1e-20 * extent and turn > smoothness[0] ** 2 * length:
            smoothness[0] = np.sqrt(turn / length)
        if value <= points[1, 0]:
            _keep(points, 1, slots, outputs)
            smoothness[1] = smoothness[0]
        until_record -= 1
        if until_record == 0:
            table[written, 0], table[written, 1] = value, np.sqrt(norm)
            table[written, 2], table[written, 3] = np.sqrt(length), rates[count]
            for i in range(size):
                table[written, 4 + i] = slots[i]
            until_record, written = spacing, written + 1
    return 0


@share
def _within(slope: float, x: float, lower: float, upper: float) -> float:
    """The slope, or 0 where it only presses against a bound."""
    return 0.0 if (x <= lower and slope > 0) or (x >= upper and slope < 0) else slope


@share
def _keep(points: Matrix, row: int, slots: Vector, outputs: Array) -> None:
    for i in range(len(outputs)):
        points[row, i] = slots[outputs[i]]
    for i in range(len(outputs) - 1):
        points[row, len(outputs) + i] = slots[i]
