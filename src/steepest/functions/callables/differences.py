"""Derivatives from values alone, with steps that follow each variable's curvature and the noise."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from steepest.arrays import Mask, Matrix, Vector
from steepest.blackbox.function import BlackBox
from steepest.core.objective import Point
from steepest.core.proximal import Proximal

Function = Callable[[Vector], float]

# The second difference over a step is held below this multiple of the noise in the value, and lower still
# where the noise is large, so that the step is never long beside the function's features.
MOST_SIGNAL = 1e7
MOST_ADJUSTMENTS = 6
# A forward step, as a share of the central one: about the ratio of the square root of the precision to its cube root.
FORWARD_SHARE = 1 / 300
# Forward differences suffice while their error is below this share of the slope along the last step.
FORWARD_ERROR = 0.01
# Within this share of the variables' sizes, their curvatures are as good as constant.
NEARBY = 1e-4


@dataclass(slots=True, eq=False)
class CentralPoint(Point):
    """A gradient by central differences, with each variable's curvature and its `rises` over the first `steps`."""

    curvatures: Vector
    steps: Vector
    rises: Vector


class Differences:
    """Remembers each variable's step and curvature from one gradient to the next."""

    def __init__(self, size: int, bounds: Proximal | None) -> None:
        self.steps = [0.0] * size
        self.lower = [-math.inf] * size if bounds is None else bounds.lower.tolist()
        self.upper = [math.inf] * size if bounds is None else bounds.upper.tolist()
        self.curvatures = np.zeros(size)
        self.latest: Point | None = None
        self.centre: CentralPoint | None = None
        self.central_only = False

    def cheapest(self, objective: BlackBox, x: Vector, value: float) -> Point:
        """The point by forward differences, at half the cost of central ones, for as long as they suffice."""
        if self.latest is not None and not self.central_only:
            steps = np.maximum(FORWARD_SHARE * np.array(self.steps), objective.precision**0.72 * np.abs(x))
            move, slopes = x - self.latest.x, self.latest.gradient
            noise = max(objective.noise, objective.precision * (abs(value) + float(np.abs(slopes) @ np.abs(x))))
            errors = 2 * noise / steps + 0.5 * np.abs(self.curvatures) * steps
            if errors @ np.abs(move) < FORWARD_ERROR * abs(slopes @ move):
                self.latest = self.forward(objective, x, value, steps)
                if self.latest.finite:
                    return self.latest
        return self.accurate(objective, x, value)

    def accurate(self, objective: BlackBox, x: Vector, value: float) -> Point:
        """The point by central differences or, close to the last such point, by one side and the curvature there."""
        # The noise is measured only at a degenerate point, whose faint slopes need both sides.
        centre = None if objective.noise else self.centre
        if centre is not None and (np.abs(move := x - centre.x) <= NEARBY * objective.scales.at(x)).all():
            steps = np.copysign(centre.steps, move)
            if np.array_equal(objective.inside(x + steps), x + steps):
                gradient = self.forward(objective, x, value, steps).gradient - 0.5 * centre.curvatures * steps
                # Beside a kink the curvature is false, and the slopes then fail to explain the change in value.
                surprise = value - centre.value - 0.5 * (centre.gradient + gradient) @ move
                if abs(surprise) <= 0.1 * abs((gradient - centre.gradient) @ move) + objective.rounding(centre):
                    self.latest = Point(x, value, gradient)
                    return self.latest
        return self.central(objective, objective.value, x, value)

    def forward(self, objective: BlackBox, x: Vector, value: float, steps: Vector) -> Point:
        ends = objective.inside(np.where(x + steps <= self.upper, x + steps, x - steps))
        gradient, work = np.zeros(x.size), x.copy()
        for index, (centre, end) in enumerate(zip(x.tolist(), ends.tolist(), strict=True)):
            if end != centre:
                work[index] = end
                gradient[index] = (objective.value(work) - value) / (end - centre)
                work[index] = centre
        return Point(x, value, gradient)

    def central(self, objective: BlackBox, function: Function, x: Vector, value: float) -> CentralPoint:
        table, work, precision = np.full((x.size, 4), np.nan), x.copy(), objective.precision
        known_range = abs(objective.start_value - value) if objective.start_value > value else abs(value)
        sizes = objective.scales.at(x)
        for index, (centre, size) in enumerate(zip(x.tolist(), sizes.tolist(), strict=True)):
            usual = precision ** (1 / 3) * size
            # A tiny variable may merely be near zero; at zero, its size is a guess that can be wholly wrong.
            shortest = precision**0.72 * size * (1.0 if centre else 1e-12)
            longest = max(0.1 * size, 1e-4) if centre else 1e12 * size
            step = min(max(self.steps[index] or usual, shortest), longest)
            for _ in range(MOST_ADJUSTMENTS):
                slope, curvature, *_ = measured = self._measure(function, work, index, step, value)
                wanted = step * 1e-3
                if math.isfinite(slope + curvature):
                    table[index] = measured
                    # Where all is zero, the decrease that lies ahead stands in for the size of the terms.
                    terms = abs(value) + abs(slope * centre) or slope * slope / (abs(curvature) or math.inf)
                    noise = max(objective.noise, precision * terms, 1e-300)
                    wanted = _better_step(step, usual, slope, curvature, noise, known_range or terms)
                wanted = min(max(wanted, shortest), longest)
                step, settled = wanted, 0.1 < wanted / step < 5
                if settled:
                    break
            self.steps[index] = step
        self.latest = self.centre = point = CentralPoint(x, value, *table.T.copy())
        self.curvatures = point.curvatures
        return point

    def hessian(self, objective: BlackBox, point: CentralPoint, wanted: Mask) -> Matrix:
        """The Hessian, from one more value for each `wanted` pair. Couplings within the noise are left at 0."""
        matrix, work, moving = np.zeros((point.x.size,) * 2), point.x.copy(), np.flatnonzero(wanted).tolist()
        ends, rises = (point.x + point.steps).tolist(), point.rises.tolist()
        for count, row in enumerate(moving):
            for column in moving[:count]:
                work[row], work[column] = ends[row], ends[column]
                matrix[row, column] = objective.value(work) - point.value - rises[row] - rises[column]
                work[column] = point.x[column]
            work[row] = point.x[row]
        matrix[np.abs(matrix) <= 0.25 * objective.rounding(point)] = 0.0
        matrix /= np.outer(point.steps, point.steps)
        return np.nan_to_num(matrix + matrix.T + np.diag(point.curvatures), posinf=0.0, neginf=0.0)

    def _measure(
        self, function: Function, work: Vector, index: int, step: float, value: float
    ) -> tuple[float, float, float, float]:
        """The first and second derivative of the parabola through three points in the bounds; one step and rise."""
        centre = float(work[index])
        above, below = self.upper[index] - centre, centre - self.lower[index]
        if min(above, below) >= step:
            offsets = step, -step
        else:
            step = math.copysign(min(step, 0.49 * max(above, below)), above - below)
            offsets = step, 2 * step
        quotients, taken = [], []
        for offset in offsets:
            work[index] = centre + offset
            taken.append(centre + offset - centre)
            quotients.append((function(work) - value) / taken[-1] if taken[-1] else 0.0)
        work[index] = centre
        half = (quotients[0] - quotients[1]) / (taken[0] - taken[1] or math.inf)
        return quotients[0] - half * taken[0], 2 * half, taken[0], quotients[0] * taken[0]


def _better_step(step: float, usual: float, slope: float, curvature: float, noise: float, known_range: float) -> float:
    """The step nearest to `usual` whose signal is within limits."""
    most_signal = min(max(10 * (known_range / noise) ** (1 / 3), 30.0), MOST_SIGNAL)
    least_signal = min(0.3 * most_signal, 100.0)
    signal = abs(curvature) * step * step / noise
    if signal > 4:
        least, most = step * math.sqrt(least_signal / signal), step * math.sqrt(most_signal / signal)
    else:
        least, most = step * (10 if slope else 1e3), max(step * 1e3, usual)
    if slope:
        # Where the function is straight, a step need only be long enough to measure the slope well.
        least = min(least, 1e6 * noise / abs(slope))
    return min(max(usual, least), most)
