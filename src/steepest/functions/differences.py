"""Gradients by central differences, with a step for each variable that follows its curvature and the noise."""

import math
from collections.abc import Callable

import numpy as np

from steepest.arrays import Vector
from steepest.descent.proximal import Proximal

# The second difference over a step should be between these multiples of the noise in the value:
# enough to be measured, and not so much that the step is long beside the function's features.
LEAST_SIGNAL, MOST_SIGNAL = 1e2, 1e7
MOST_ADJUSTMENTS = 6


class Differences:
    """Remembers each variable's step from one gradient to the next."""

    def __init__(self, size: int, bounds: Proximal | None) -> None:
        self.steps = [0.0] * size
        unbounded = [math.inf] * size
        self.lower = [-math.inf] * size if bounds is None else bounds.lower.tolist()
        self.upper = unbounded if bounds is None else bounds.upper.tolist()

    def gradient(
        self,
        function: Callable[[Vector], float],
        x: Vector,
        value: float,
        sizes: Vector,
        precision: float,
        noise: float,
    ) -> Vector:
        gradient, work = np.zeros(x.size), x.copy()
        for index, (centre, size) in enumerate(zip(x.tolist(), sizes.tolist(), strict=True)):
            usual, shortest = precision ** (1 / 3) * size, precision**0.72 * size
            # A tiny variable may merely be near zero; at zero, its size is a guess that can be wholly wrong.
            longest = max(0.1 * size, 1e-4) if centre else 1e12 * size
            shortest *= 1.0 if centre else 1e-12
            gradient[index] = math.nan
            step = min(max(self.steps[index] or usual, shortest), longest)
            for _ in range(MOST_ADJUSTMENTS):
                slope, bend = self._measure(function, work, index, step, value)
                if not math.isfinite(slope + bend):
                    wanted = step * 1e-3
                else:
                    gradient[index] = slope
                    blur = max(noise, precision * (abs(value) + abs(slope * centre)), 1e-300)
                    wanted = _better_step(step, usual, slope, bend, blur)
                wanted = min(max(wanted, shortest), longest)
                step, settled = wanted, 0.05 < wanted / step < 20
                if settled:
                    break
            self.steps[index] = step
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


def _better_step(step: float, usual: float, slope: float, bend: float, blur: float) -> float:
    """The step nearest to `usual` whose signal is within limits."""
    signal = abs(bend) * step * step / blur
    if signal > 4:
        least, most = step * math.sqrt(LEAST_SIGNAL / signal), step * math.sqrt(MOST_SIGNAL / signal)
    else:
        least, most = step * (10 if slope else 1e3), max(step * 1e3, usual)
    if slope:
        # Where the function is straight, a step need only be long enough to measure the slope well.
        least = min(least, 1e6 * blur / abs(slope))
    return min(max(usual, least), most)
