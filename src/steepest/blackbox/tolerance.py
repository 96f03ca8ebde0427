"""How near to a minimum is near enough, in terms that no choice of units changes."""

import math

import numpy as np

from steepest.arrays import Vector, largest
from steepest.blackbox.curvature import uneven
from steepest.blackbox.scales import LARGEST_EXTENT, NEGLIGIBLE_STEP
from steepest.blackbox.smooth import SmoothObjective
from steepest.core.objective import Point

# Shares of each variable's size: after a run, and for a point that is handed in to be judged.
ACCURACY, ACCURACY_OF_OTHERS = 2e-5, 1e-4
# The share of its former size at which a variable that tends to zero has got there.
VANISHED = 1e-6
# Shares of a run's progress: what it may leave undone, and a decrease that cannot matter.
UNDONE, IMMATERIAL = 1e-8, 1e-20
# A decrease that rounding would hide in a value of about 1.
INVISIBLE = 1e-14
STOCHASTIC_TOLERANCE = 1e-3
# Progress counts up to this multiple of the change in value over a third of the variables' sizes.
MOST_PROGRESS = 1e8


def invisible_decrease(progress: float) -> float:
    """A decrease that rounding would hide, had the value been moved up by the run's `progress`.

    That counts only up to 1, since the fall of one stiff term must not excuse the creeping of the others.
    """
    return INVISIBLE * min(progress, 1.0)


class Tolerance:
    """The one test of convergence: whether the step to the minimum, and the decrease that it brings, are negligible.

    `asked` is the accuracy that the user's own `tol`, `gtol` or `ftol` implies.
    """

    def __init__(self, objective: SmoothObjective) -> None:
        self.objective = objective
        self.settings = settings = objective.settings
        self.is_run = settings.max_iter > 0
        self.stochastic = settings.batch_size is not None
        loosest = max(settings.tol or 0.0, settings.gtol or 0.0, math.sqrt(settings.ftol or 0.0))
        self.asked = min(10 * loosest, 0.05)
        self.accuracy = max(ACCURACY if self.is_run else ACCURACY_OF_OTHERS, self.asked)

    def threshold(self, point: Point) -> float:
        """The further decrease that a run at `point` may leave undone."""
        progress, rounding = self.objective.progress(point), self.objective.rounding(point)
        if self.stochastic:
            share = self.settings.tol or STOCHASTIC_TOLERANCE
            return max(share * max(min(abs(point.value), progress), 1e-6 * progress), rounding)
        return max(rounding, max(UNDONE, self.asked) * progress)

    def discount_steep_start(self, point: Point, scale: Vector) -> bool:
        """Tolerances are shares of the progress, so limit that by how much the function changes around `point`.

        The fall from high up an exponential wall would otherwise excuse any slope, saddle or shallow basin below.
        Returns whether sizes that were measured up there have been dropped, so that differences must be taken again.
        """
        objective, scales, before = self.objective, self.objective.scales, self.objective.progress(point)
        lengths = np.maximum(np.abs(point.x), 0.1 * np.minimum(scales.extent, LARGEST_EXTENT)) / 3
        change, fall = max(abs(point.value), largest((scale * lengths) ** 2)), objective.start_value - point.value
        if fall > MOST_PROGRESS * change:
            # A flat bowl has no curvature to show for its depth.
            step = 0.5 * lengths * uneven(lengths.size)
            sides = [abs(objective.value_near(point.x, point.x + side * step) - point.value) for side in (1, -1)]
            change = max(change, float(np.fmin(sides[0], sides[1])))
        objective.ceiling = point.value + MOST_PROGRESS * change if change else math.inf
        return before > 100 * objective.progress(point) > 0 and scales.forget_measured()

    def is_met(self, point: Point, step: Vector, decrease: float, scale: Vector, *, strictly: bool = False) -> bool:
        """Whether a `step` that lowers the value by `decrease` is too short to matter.

        Variables weigh as `scale`. A rule is held `strictly` to the digits that a last Newton step would supply.
        """
        objective, size, length = self.objective, np.abs(point.x), np.abs(step)
        if decrease < objective.negligible:
            return True
        if self.is_run and decrease > self.threshold(point):
            # Beside a large origin any step looks short, so only the rounding of x excuses such a decrease.
            return bool((length <= objective.precision**0.75 * size).all())
        accuracy = 10 * NEGLIGIBLE_STEP if strictly else self.accuracy
        if self.stochastic or (length <= accuracy * size).all():
            return True
        # A variable near zero has no size of its own: it is held to its former size, or to that of the others.
        target = np.abs(point.x + step)
        others = np.fmin(float((scale * target).max()) / scale, math.inf if self.is_run else LARGEST_EXTENT)
        former = np.maximum(objective.scales.extent if self.is_run else 1.0, 10 * objective.scales.least_size)
        if self.settings.rule is None:
            former = np.minimum(former, np.maximum(LARGEST_EXTENT, 10 * objective.scales.least_size))
        immaterial = decrease <= IMMATERIAL * objective.progress(point)
        allowed = (VANISHED if immaterial else NEGLIGIBLE_STEP) * former * (size < 1e-3 * former)
        if not strictly:
            # Along a direction as flat as x⁴, steps stay long when the decrease has long ceased to matter.
            if immaterial and decrease <= min(IMMATERIAL * (scale * objective.sizes(point)).max() ** 2, INVISIBLE):
                allowed = 0.01 * objective.sizes(point)
            vanishing = (target <= 0.1 * length) * max(VANISHED, self.asked) * np.maximum(former, others)
            allowed = np.maximum(allowed, np.maximum(vanishing, 1e-12 * others - target))
            if not objective.dense:
                allowed = np.maximum(allowed, accuracy * np.minimum(np.median(scale * size) / scale, former))
        return bool((length <= accuracy * size + allowed).all())

    def leads_down(self, point: Point, other: Point) -> bool:
        """Whether `other` is clearly lower, and further away than the rest of the way into a minimum."""
        objective, decrease = self.objective, point.value - other.value
        near = self.is_met(point, other.x - point.x, decrease, 1 / objective.sizes(point))
        return decrease > 10 * objective.noise and not near
