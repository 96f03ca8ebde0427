"""A Python function's Jacobian by differences: forward ones, until they no longer suffice."""

import math
from collections.abc import Callable
from operator import mul
from typing import Self

import numpy as np
from scipy.linalg.blas import dnrm2

from steepest.arrays import EPSILON, Mask, Matrix, Vector
from steepest.core.proximal import Proximal

Values = Callable[[Vector], Vector]

# Rounding is taken to be at most this share of a parameter's effect, so that no step is long beside its size.
MOST_ROUNDING = 1e-4
# A difference is taken again if it shows that its step should have been this many times longer or shorter.
MISJUDGED = 30.0


class Differences:
    """Chooses each step from the `norms` of the last Jacobian's columns, to balance rounding against curvature.

    `precision` is the relative noise in the values, and `extent` the largest that each parameter has been.
    At the point in hand, `size` is the norm of the values and `magnitude` that of the terms which make them up.
    """

    central, precision, size, magnitude = False, EPSILON, 0.0, 0.0
    stride: float

    def __init__(self, start: Vector, box: Proximal | None) -> None:
        self.lower: list[float] = [-math.inf] * start.size if box is None else box.lower.tolist()
        self.upper: list[float] = [math.inf] * start.size if box is None else box.upper.tolist()
        self.extent: list[float] = np.abs(start).tolist()
        self.norms, self.linear = [0.0] * start.size, np.zeros(start.size, bool)

    def at(self, function: Values, x: Vector, value: Vector, table: Matrix | None = None) -> Self:
        """Take a point in hand, with its `table` of slopes if that is known."""
        self.function, self.x, self.value, self.centre = function, x, value, x.tolist()
        self.norms, self.size = self.norms if table is None else list(map(dnrm2, table[:-1])), dnrm2(value)
        self.magnitude = self._magnitude()
        return self

    def jacobian(self, table: Matrix) -> list[float]:
        """Fill a line of `table` for each parameter, and return their relative errors."""
        for _ in range(3):
            errors = [self._column(index, table[index]) for index in range(self.x.size)]
            # The steps allowed for the rounding of the terms at the last point, which may have been far off.
            assumed, self.magnitude = self.magnitude, self._magnitude()
            if not max(assumed, self.magnitude) > MISJUDGED**2 * min(assumed, self.magnitude):
                break
        return errors

    def secant(self, index: int) -> tuple[Vector, float]:
        """The slope over a long step, which is exact for a parameter in which the curve is linear; and that step."""
        return self._quotient(index, self._long_step(index, self.size, 1))

    def local_slopes(self) -> list[Vector]:
        """Forward differences over steps so short that they seldom span a kink."""
        lines = []
        for index, centre in enumerate(self.centre):
            step = max(self.precision ** (2 / 3) * self._span(index), 4 * math.ulp(centre))
            lines.append(self._quotient(index, self._inward(index, step, 1))[0])
        return lines

    def find_linear(self, table: Matrix) -> Mask:
        """Parameters in which, taken together, the curve is linear: their slopes in `table` hold far away.

        Each is tried from where the long steps in those already found have led.
        """
        tolerance = min(max(10 * max(self._plan(index)[1] for index in range(self.x.size)), 1e-3), 0.3)
        for index, norm in enumerate(self.norms):
            if norm and self.lower[index] < self.upper[index]:
                slope, taken = self.secant(index)
                if dnrm2(slope - table[index]) < tolerance * norm:
                    self.linear[index] = True
                    self.x, self.value = self._moved(index, taken), self.value + taken * slope
        return self.linear

    def refine(self) -> None:
        """Go over to central differences, and measure the noise by a third difference (Moré and Wild, 2011)."""
        if not self.central:  # A stretch that grew with the noise would take the curve's own bends for more of it.
            self.central, self.stride = True, self.precision ** (1 / 3)
        smoother, rougher = sorted(map(self._roughness, (self.stride, -self.stride)), key=dnrm2)
        least = 10 * self.precision * self.magnitude
        # On one side alone, roughness in few rows is a kink, and a large jump is part of the curve.
        widespread = max(dnrm2(smoother), np.median(np.abs(rougher)) * math.sqrt(rougher.size)) > least
        noise = dnrm2(rougher if widespread and dnrm2(rougher) < MOST_ROUNDING * self.size else smoother)
        if least < noise < self.size:
            self.precision = noise / self.size

    def agrees_with(self, table: Matrix) -> bool:
        """Whether the slopes in `table` foretell a difference along one direction."""
        expected = (step := self._short_step(self.precision ** (1 / 3))).dot(table[:-1])
        return bool(dnrm2(self.function(self.x + step) - self.value - expected) <= 1e-2 * dnrm2(expected) / step.size)

    def _roughness(self, share: float) -> Vector:
        """Each row's third difference, scaled to the size of its noise; or 0 where the function is undefined."""
        step = self._short_step(share)
        first, second, third = (self.function(self.x + multiple * step) for multiple in (1, 2, 3))
        return np.nan_to_num(third - 3 * second + 3 * first - self.value, posinf=0.0, neginf=0.0) / math.sqrt(20)

    def _magnitude(self) -> float:
        return self.size + sum(map(abs, map(mul, self.centre, self.norms)))

    def _span(self, index: int) -> float:
        """How far a parameter can move before its slope may be quite different."""
        size, norm = abs(self.centre[index]), self.norms[index]
        reach = self.size / norm if self.size and norm else math.inf
        self.extent[index] = extent = max(self.extent[index], size) or (reach if reach < math.inf else 0.0)
        return min(reach, max(size, 0.1 * extent) or 1.0)

    def _plan(self, index: int) -> tuple[float, float]:
        """The best step as far as is known, and the relative error that it should give."""
        span, share = self._span(index), self.precision
        if effect := self.norms[index] * span:
            share = max(share, share * self.magnitude / effect)
        relative = min(share, MOST_ROUNDING) ** (1 / 3 if self.central else 1 / 2)
        return max(span * relative, 4 * self.precision * abs(self.centre[index]), 1e-320), share / relative

    def _column(self, index: int, line: Vector) -> float:
        """Fill `line` with one parameter's slopes, and return their relative error."""
        if self.central and self.linear[index]:
            step = self._long_step(index, self.magnitude, 2)
            (short, _), (line[:], taken) = self._quotient(index, step), self._quotient(index, 2 * step)
            error = self.precision * (1 + self.magnitude / (abs(taken) * dnrm2(line) or math.nan))
            if dnrm2(line - short) <= 8 * error * dnrm2(line):
                self.norms[index] = dnrm2(line)
                return error
            self.linear[index] = False
        (step, error), found = self._plan(index), 0.0
        for _ in range(3 if self.lower[index] < self.upper[index] else 0):
            if norm := dnrm2(slopes := self._slope(index, step)):
                line[:] = slopes
                if not math.isfinite(norm):
                    return 0.0
                expected, self.norms[index], taken = self.norms[index], norm, step
                if not 0.5 * expected < norm < 2 * expected:
                    step, error = self._plan(index)
                found = min(error * (misjudged := max(taken / step, step / taken)), 1.0)
                if misjudged < MISJUDGED:
                    break
            # Rounding may have hidden the whole effect.
            elif found or step >= (step := self._span(index) * math.sqrt(MOST_ROUNDING)):
                break
        if not found:
            line[:] = self.norms[index] = 0.0
        return found

    def _slope(self, index: int, step: float) -> Vector:
        """From one side if the other is out of bounds or undefined."""
        centre = self.centre[index]
        if not (has_room := self.lower[index] <= centre - 2 * step and centre + 2 * step <= self.upper[index]):
            step = self._inward(index, step, 1 + self.central)
        line, near = self._quotient(index, step)
        if has_room and not math.isfinite(dnrm2(line)):
            return self._quotient(index, -step)[0]
        if self.central:
            second, far = self._quotient(index, -step if has_room else 2 * step)
            if math.isfinite(dnrm2(second)) and far != near:
                return (line * far - second * near) / (far - near)  # That of the parabola through the three points.
        return line

    def _quotient(self, index: int, step: float) -> tuple[Vector, float]:
        """The difference quotient, and the step as it was rounded."""
        taken = self.centre[index] + step - self.centre[index]
        return (self.function(self._moved(index, step)) - self.value) / (taken or math.inf), taken

    def _moved(self, index: int, step: float) -> Vector:
        moved = self.x.copy()
        moved[index] = self.centre[index] + step
        return moved

    def _short_step(self, share: float) -> Vector:
        """A step in every parameter, long beside the rounding and still nearly linear, that `x` can take exactly."""
        steps = [self._inward(index, share * self._span(index), 3) for index in range(self.x.size)]
        return (self.x + steps) - self.x

    def _long_step(self, index: int, size: float, count: int) -> float:
        """A step that changes the values by about `size`, away from zero where the bounds allow."""
        step = 0.5 * max(abs(self.centre[index]), size / self.norms[index] if self.norms[index] else 0.0) or 1.0
        return self._inward(index, math.copysign(step, self.centre[index]), count)

    def _inward(self, index: int, step: float, count: int) -> float:
        """`step`, reversed or shortened so that `count` of them stay clear of the bounds."""
        ahead, behind = self.upper[index] - self.centre[index], self.lower[index] - self.centre[index]
        if step < 0:
            ahead, behind = behind, ahead
        room = (ahead if abs(ahead) >= min(2 * count * abs(step), abs(behind)) else behind) / (2 * count)
        return math.copysign(min(abs(step), abs(room)), room)
