"""How near to a minimum is near enough, in terms that no choice of units changes."""

import math
from typing import TYPE_CHECKING

import numpy as np

from steepest.arrays import Vector
from steepest.blackbox.scales import LARGEST_EXTENT, NEGLIGIBLE_STEP
from steepest.core.objective import Point
from steepest.core.settings import Settings

if TYPE_CHECKING:
    from steepest.blackbox.smooth import SmoothObjective

# Shares of each variable's size: after a run, and for a point that is handed in to be judged.
ACCURACY, ACCURACY_OF_OTHERS = 2e-5, 1e-4
# Shares of a run's whole fall: what it may leave undone, and a gain that is not worth a step.
UNDONE, VANISHING_GAIN = 1e-8, 1e-22
STOCHASTIC_TOLERANCE = 1e-3


class Tolerance:
    """`asked` is the accuracy that the user's own `tol`, `gtol` or `ftol` implies. A `share_of_value` above
    zero accepts any point from which the value can fall by less than that share of itself.
    """

    def __init__(self, objective: "SmoothObjective", settings: Settings) -> None:
        self.objective = objective
        self.settings = settings
        self.is_run = settings.max_iter > 0
        self.stochastic = settings.batch_size is not None
        loosest = max(settings.tol or 0.0, settings.gtol or 0.0, math.sqrt(settings.ftol or 0.0))
        self.asked = min(10 * loosest, 0.05)
        self.accuracy = max(ACCURACY if self.is_run else ACCURACY_OF_OTHERS, self.asked)
        self.share_of_value = 0.0
        self.vain_escapes = 0

    def enough(self, point: Point) -> float:
        """The further fall that a run at `point` may leave undone."""
        fall = self.objective.fall(point)
        if self.stochastic:
            share = self.settings.tol or STOCHASTIC_TOLERANCE
            return max(share * max(min(abs(point.value), fall), 1e-6 * fall), self.objective.rounding(point))
        return max(self.objective.rounding(point), max(UNDONE, self.asked) * fall)

    def note_escape(self, point: Point, lower: Point) -> None:
        self.vain_escapes += point.value - lower.value <= VANISHING_GAIN * self.objective.fall(point)

    def negligible(self, point: Point, step: Vector, gain: float, *, strictly: bool = False) -> bool:
        """Whether a `step` that lowers the value by `gain` is too short to matter."""
        scales, size = self.objective.scales, np.abs(point.x)
        # Beside a large origin any step looks small, so a run must also have done nearly all of its fall.
        if self.is_run and gain > self.enough(point):
            return bool((np.abs(step) <= self.objective.precision**0.75 * size).all())
        # Near zero, a minimum as flat as that of x⁴ cannot be located any better than the larger share.
        share = 1e-6 if gain <= VANISHING_GAIN * self.objective.fall(point) else NEGLIGIBLE_STEP
        extent = 10 * scales.least_size
        if self.settings.rule is not None or self.vain_escapes >= 3:
            extent = np.maximum(extent, scales.extent)
        accuracy = 10 * NEGLIGIBLE_STEP if strictly else self.accuracy
        return bool((np.abs(step) <= accuracy * size + share * extent * (size < 1e-3 * extent)).all())

    def close(self, point: Point, step: Vector, gain: float, scale: Vector, *, strictly: bool = False) -> bool:
        """Whether Newton's `step`, in which variables weigh as `scale`, shows `point` to be stationary."""
        if gain < self.share_of_value * point.value or (self.stochastic and gain <= self.enough(point)):
            return True
        if not strictly and (not self.is_run or gain <= self.enough(point)):
            if (np.abs(step) <= self.accuracy * np.abs(point.x)).all():
                return True
            # A variable on its way to zero has no size of its own: it is held to the start's, or the others'.
            target, length = np.abs(point.x + step), np.abs(step)
            others = np.fmin(float((scale * target).max()) / scale, math.inf if self.is_run else LARGEST_EXTENT)
            extent = np.maximum(self.objective.scales.extent if self.is_run else 1.0, others)
            vanishing = (target <= 0.1 * length) & (length <= max(1e-6, self.asked) * extent)
            step = np.where(vanishing | (target + length <= 1e-12 * others), 0.0, step)
        return self.negligible(point, step, gain, strictly=strictly)
