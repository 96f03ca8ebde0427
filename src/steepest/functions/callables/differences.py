"""Gradients by central differences, with steps that follow each variable's curvature and the noise."""

import math
from collections.abc import Callable

import numpy as np

from steepest.arrays import Vector
from steepest.blackbox.smooth import SmoothObjective
from steepest.core.proximal import Proximal

# The second difference over a step is held below this multiple of the noise in the value, and lower still
# where the noise is large, so that the step is never long beside the function's features.
MOST_SIGNAL = 1e7
MOST_ADJUSTMENTS = 6


class Differences:
    """Remembers each variable's step from one gradient to the next."""

    def __init__(self, size: int, bounds: Proximal | None) -> None:
        self.steps = [0.0] * size
        self.lower = [-math.inf] * size if bounds is None else bounds.lower.tolist()
        self.upper = [math.inf] * size if bounds is None else bounds.upper.tolist()

    def gradient(
        self, objective: SmoothObjective, function: Callable[[Vector], float], x: Vector, value: float
    ) -> Vector:
        gradient, work, precision = np.full(x.size, np.nan), x.copy(), objective.precision
        relief = abs(objective.start_value - value) if objective.start_value > value else abs(value)
        sizes = objective.scales.at(x)
        for index, (centre, size) in enumerate(zip(x.tolist(), sizes.tolist(), strict=True)):
            usual = precision ** (1 / 3) * size
            # A tiny variable may merely be near zero; at zero, its size is a guess that can be wholly wrong.
            shortest = precision**0.72 * size * (1.0 if centre else 1e-12)
            longest = max(0.1 * size, 1e-4) if centre else 1e12 * size
            step = min(max(self.steps[index] or usual, shortest), longest)
            for _ in range(MOST_ADJUSTMENTS):
                slope, bend = self._measure(function, work, index, step, value)
                wanted = step * 1e-3
                if math.isfinite(slope + bend):
                    gradient[index] = slope
                    blur = max(objective.noise, precision * (abs(value) + abs(slope * centre)), 1e-300)
                    wanted = _better_step(step, usual, slope, bend, blur, relief)
                wanted = min(max(wanted, shortest), longest)
                step, settled = wanted, 0.1 < wanted / step < 5
                if settled:
                    break
            self.steps[index] = step
        return gradient

    def forward_gradient(self, objective: SmoothObjective, x: Vector, value: float) -> Vector:
        """A rougher gradient from steps so short that they seldom cross a kink."""
        steps = objective.precision**0.55 * objective.scales.at(x)
        ends = objective.inside(np.where(x + steps <= self.upper, x + steps, x - steps))
        gradient, work = np.zeros(x.size), x.copy()
        for index in np.flatnonzero(ends != x):
            work[index] = ends[index]
            gradient[index] = (objective.value(work) - value) / (ends[index] - x[index])
            work[index] = x[index]
        return gradient

    def _measure(
        self, function: Callable[[Vector], float], work: Vector, index: int, step: float, value: float
    ) -> tuple[float, float]:
        """The first and second derivative of the parabola through three points within the bounds."""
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
        half_bend = (quotients[0] - quotients[1]) / (taken[0] - taken[1] or math.inf)
        return quotients[0] - half_bend * taken[0], 2 * half_bend


def _better_step(step: float, usual: float, slope: float, bend: float, blur: float, relief: float) -> float:
    """The step nearest to `usual` whose signal is within limits. `relief` is the value's known range."""
    most_signal = min(max(10 * (relief / blur) ** (1 / 3), 30.0), MOST_SIGNAL)
    least_signal = min(0.3 * most_signal, 100.0)
    signal = abs(bend) * step * step / blur
    if signal > 4:
        least, most = step * math.sqrt(least_signal / signal), step * math.sqrt(most_signal / signal)
    else:
        least, most = step * (10 if slope else 1e3), max(step * 1e3, usual)
    if slope:
        # Where the function is straight, a step need only be long enough to measure the slope well.
        least = min(least, 1e6 * blur / abs(slope))
    return min(max(usual, least), most)
