"""A Python function's Jacobian by differences: forward ones, until they no longer suffice."""

import math
from collections.abc import Callable

import numpy as np
from scipy.linalg.blas import dnrm2

from steepest.arrays import EPSILON, Mask, Vector
from steepest.functions.curves.gauss_newton import sizes_at

Values = Callable[[Vector], Vector]

# Rounding is taken to be at most this share of a parameter's effect, so that no step is long beside its size.
MOST_ROUNDING = 1e-4
# A difference is taken again if it shows that its step should have been this many times longer or shorter.
MISJUDGED = 30.0


class Differences:
    """Chooses each step from what the last Jacobian showed, to balance rounding against curvature.

    `precision` is the relative noise in the values, and `errors` that in each column of the last Jacobian.
    """

    def __init__(self, start: Vector, lower: Vector, upper: Vector) -> None:
        self.lower, self.upper = lower, upper
        self.extent = np.abs(start)
        self.norms = np.zeros(start.size)
        self.linear = np.zeros(start.size, bool)
        self.central = False
        self.precision, self.errors = EPSILON, np.zeros(start.size)

    def jacobian(self, function: Values, x: Vector, value: Vector) -> list[Vector]:
        np.maximum(self.extent, np.abs(x), out=self.extent)
        size, lines, self.errors = dnrm2(value), [], np.zeros(x.size)
        assumed = self._magnitude(x, size)
        for index in range(x.size):
            line = np.zeros(value.size)
            if self.lower[index] < self.upper[index]:
                line, self.errors[index] = self._column(function, x, value, size, index)
            lines.append(line)
        # Terms that cancel leave more rounding than the values show, and the first steps did not allow for it.
        return (
            self.jacobian(function, x, value) if math.inf > self._magnitude(x, size) > MISJUDGED**2 * assumed else lines
        )

    def secant(self, function: Values, x: Vector, value: Vector, index: int) -> Vector:
        """The slope over a long step, which is exact for a parameter in which the curve is linear."""
        return self._quotient(function, x, value, index, self._long_step(x, index, dnrm2(value)))[0]

    def find_linear(self, function: Values, x: Vector, value: Vector, lines: list[Vector]) -> Mask:
        """Parameters in which, taken together, the curve is linear: their slopes, given in `lines`, hold far away.

        Each is tried from where the long steps in those already found have led.
        """
        tolerance, size = min(max(10 * self.errors.max(), 1e-3), 0.3), dnrm2(value)
        for index, line in enumerate(lines):
            if norm := dnrm2(line):
                slope, taken = self._quotient(function, x, value, index, self._long_step(x, index, size))
                if dnrm2(slope - line) < tolerance * norm:
                    self.linear[index] = True
                    x, value = x + taken * (np.arange(x.size) == index), value + taken * slope
        return self.linear

    def refine(self, function: Values, x: Vector, value: Vector) -> None:
        """Go over to central differences, and measure the noise by a third difference (Moré and Wild, 2011)."""
        self.central, size = True, dnrm2(value)
        step = self.short_step(x, size)
        first, second, third = (function(x + multiple * step) for multiple in (1, 2, 3))
        noise = dnrm2(third - 3 * second + 3 * first - value) / math.sqrt(20)
        if 10 * self.precision * self._magnitude(x, size) < noise < size:
            self.precision = noise / size

    def short_step(self, x: Vector, size: float) -> Vector:
        """A step in every parameter, long beside the rounding in values of this `size` and still nearly linear."""
        steps = [self._inward(x, i, self.precision ** (1 / 3) * self._length(x, i, size), 3) for i in range(x.size)]
        # Rounded so that the parameters can take it exactly.
        return (x + steps) - x

    def _magnitude(self, x: Vector, size: float) -> float:
        """The size of the terms that make up values of this `size`."""
        return size + float(np.abs(x).dot(self.norms))

    def _length(self, x: Vector, index: int, size: float) -> float:
        """How far a parameter can move before its slope may be quite different."""
        reach = size / self.norms[index] if size and self.norms[index] else math.inf
        if not self.extent[index] and reach < math.inf:
            self.extent[index] = reach
        return float(min(reach, sizes_at(x[index], self.extent[index]) or 1.0))

    def _plan(self, x: Vector, index: int, size: float) -> tuple[float, float]:
        """The best step as far as is known, and the relative error that it should give."""
        span, share = self._length(x, index, size), self.precision
        if self.norms[index]:
            share = max(share, share * self._magnitude(x, size) / (self.norms[index] * span))
        step = span * min(share, MOST_ROUNDING) ** (1 / 3 if self.central else 1 / 2)
        return max(step, 4 * self.precision * abs(x[index])), share * span / step

    def _column(self, function: Values, x: Vector, value: Vector, size: float, index: int) -> tuple[Vector, float]:
        if self.central and self.linear[index]:
            magnitude = self._magnitude(x, size)
            step = self._inward(x, index, self._long_step(x, index, magnitude), 2)
            (short, _), (line, taken) = (self._quotient(function, x, value, index, k * step) for k in (1, 2))
            error = self.precision * (1 + magnitude / (abs(taken) * dnrm2(line) or math.nan))
            if dnrm2(line - short) <= 8 * error * dnrm2(line):
                self.norms[index] = dnrm2(line)
                return line, error
            self.linear[index] = False
        step, line = self._plan(x, index, size)[0], np.zeros(value.size)
        longest, found = self._length(x, index, size) * math.sqrt(MOST_ROUNDING), 0.0
        for _ in range(3):
            slope = self._slope(function, x, value, index, step)
            if not math.isfinite(norm := dnrm2(slope)):
                return slope, 0.0
            if not norm:
                if found or step >= longest:
                    break
                step = longest  # Rounding may have hidden the whole effect.
                continue
            line, found, self.norms[index] = slope, step, norm
            if 1 / MISJUDGED < (step := self._plan(x, index, size)[0]) / found < MISJUDGED:
                break
        if not found:
            self.norms[index] = 0.0
            return line, 0.0
        best, error = self._plan(x, index, size)
        return line, min(error * max(found / best, best / found), 1.0)

    def _slope(self, function: Values, x: Vector, value: Vector, index: int, step: float) -> Vector:
        """From one side if the other is out of bounds or undefined."""
        has_room = self.lower[index] <= x[index] - step and x[index] + step <= self.upper[index]
        step = self._inward(x, index, step, 1 + (self.central and not has_room))
        first, near = self._quotient(function, x, value, index, step)
        if not np.isfinite(first).all():
            return self._quotient(function, x, value, index, -step)[0] if has_room else first
        if not self.central:
            return first
        second, far = self._quotient(function, x, value, index, -step if has_room else 2 * step)
        # The slope of the parabola through the three points.
        return (first * far - second * near) / (far - near) if np.isfinite(second).all() and far != near else first

    def _long_step(self, x: Vector, index: int, size: float) -> float:
        """A step that changes the values by about `size`, away from zero where the bounds allow."""
        step = 0.5 * max(abs(x[index]), size / self.norms[index] if self.norms[index] else 0.0) or 1.0
        return self._inward(x, index, math.copysign(step, x[index]), 1)

    def _inward(self, x: Vector, index: int, step: float, count: int) -> float:
        """`step`, reversed or shortened so that `count` of them stay clear of the bounds."""
        ahead, behind = self.upper[index] - x[index], self.lower[index] - x[index]
        if step < 0:
            ahead, behind = behind, ahead
        room = (ahead if abs(ahead) >= min(2 * count * abs(step), abs(behind)) else behind) / (2 * count)
        return math.copysign(min(abs(step), abs(room)), room)

    def _quotient(self, function: Values, x: Vector, value: Vector, index: int, step: float) -> tuple[Vector, float]:
        """The difference quotient, and the step as it was rounded."""
        moved = x.copy()
        moved[index] += step
        taken = float(moved[index] - x[index])
        return (function(moved) - value) / (taken or math.inf), taken
