"""When a run on a function should pause for the optimality check: its steps have become short, or it stagnates."""

import math

import numpy as np

from steepest.arrays import largest, some
from steepest.blackbox.eigenpairs import first_estimate
from steepest.blackbox.optimality.certifier import FunctionCertifier
from steepest.blackbox.optimality.descents import find_decrease
from steepest.blackbox.scales import NEGLIGIBLE_STEP
from steepest.blackbox.tolerance import IMMATERIAL, invisible_decrease
from steepest.core.objective import Point
from steepest.core.rules import Rule

# A run that has grown by this factor is checked for a direction of recession.
DIVERGENCE = 1e15
# Shares of each variable's size. After such a step the check's own Newton steps supply the last digits.
SHORT_STEP, SHORT_STEP_AMONG_MANY = 1e-4, 3e-7
# The share of the value by which a step may lower it and yet change nothing that matters.
NEGLIGIBLE_DECREASE, NEGLIGIBLE_DECREASE_AMONG_MANY = 1e-11, 1e-12
# A run may seek negligible or invisible decreases for this share of its calls, and this many steps more.
VAIN_SHARE, VAIN_STEPS = 0.25, 15


class Convergence:
    """The termination test. It only looks for cheap signs, and the certifier has the last word."""

    def __init__(self, certifier: FunctionCertifier) -> None:
        self.certifier, self.tolerance = certifier, certifier.tolerance
        self.objective = objective = certifier.objective
        self.by_rule = isinstance(objective.settings.rule, Rule)
        short_step = SHORT_STEP if objective.dense else SHORT_STEP_AMONG_MANY
        self.short_step = short_step if objective.settings.rule is None else NEGLIGIBLE_STEP
        self.limit = DIVERGENCE * max(float(objective.scales.extent.max()), 1.0)
        self.stagnant_steps, self.least_slope, self.slope_at_alarm = 0, math.inf, math.inf
        self.lowest_value = math.inf
        self.gained, self.last_call = math.inf, math.inf

    def __call__(self, previous: Point | None, point: Point) -> bool:
        objective = self.objective
        if self.certifier.has_settled(point):
            return True
        if previous is None:
            return not self.tolerance.stochastic and not objective.present(point).gradient.any()
        objective.clock.iteration += 1
        size = np.abs(point.x)
        grew = point.value <= objective.start_value and objective.scales.cover(size, point.value)
        if grew and largest(size) > self.limit:
            self.limit *= DIVERGENCE
            return not self.by_rule
        if not self.by_rule and self._solver_is_done(previous, point):
            return True
        tol = objective.settings.tol
        wanted = bool(tol) and np.abs(objective.present(point).gradient).max() <= tol
        due = wanted or self.tolerance.stochastic or (self.by_rule and self._is_short(previous, point, NEGLIGIBLE_STEP))
        return due and self._is_near_minimum(point, strictly=not (wanted or self.tolerance.stochastic))

    def _solver_is_done(self, previous: Point, point: Point) -> bool:
        objective = self.objective
        decrease, progress = previous.value - point.value, objective.progress(point)
        if decrease > 1e-6 * progress and decrease > objective.rounding(previous):
            self.stagnant_steps, self.least_slope, self.gained = 0, math.inf, math.inf
            return False
        if self._polishes_in_vain(previous, point, progress):
            return True
        # The slope along the step shows progress even where a large constant hides it in the value.
        slope = abs(float(previous.gradient.dot(point.x - previous.x)))
        negligible = slope <= (NEGLIGIBLE_DECREASE if objective.dense else NEGLIGIBLE_DECREASE_AMONG_MANY) * min(
            abs(point.value), progress
        )
        short = 0.02 if slope <= 0.01 * IMMATERIAL * progress else self.short_step
        # After a false alarm, the run must get well beyond it before the next.
        if slope < 1e-3 * self.slope_at_alarm and (negligible or self._is_short(previous, point, short)):
            self.slope_at_alarm = slope
            return True
        creeps = objective.dense and (negligible or self._is_short(previous, point, 1e-5))
        if not (creeps or decrease <= objective.rounding(previous)) or slope < 0.5 * self.least_slope:
            self.stagnant_steps, self.least_slope = 0, slope
            return False
        self.stagnant_steps += 1
        patience = 4 if objective.has_curvature or not objective.exact_gradient else 12
        return self.stagnant_steps % (patience * (1 + self.certifier.escapes // 2)) == 0

    def _polishes_in_vain(self, previous: Point, point: Point, progress: float) -> bool:
        """Whether the run has long gained nothing that can matter. From then on, such changes count as noise."""
        objective, level = self.objective, invisible_decrease(progress)
        if not objective.exact_gradient:
            # Differences can barely see such a decrease, so they seek it at great cost.
            level = max(level, NEGLIGIBLE_DECREASE * min(progress, abs(point.value)))
        self.gained -= objective.change(previous, point)
        if self.gained > level:
            spare = VAIN_SHARE + VAIN_STEPS / objective.clock.iteration
            self.gained, self.last_call = 0.0, objective.evaluations * (1 + spare)
        elif objective.evaluations > self.last_call and not objective.negligible:
            objective.negligible = level
            return level > 0
        return False

    def _is_short(self, previous: Point, point: Point, share: float) -> bool:
        objective = self.objective
        if previous.value - point.value > 1e-6 * abs(objective.progress(point)):
            return False
        # A variable near zero is held to a share of its former size, and among many some always are near zero.
        floor = share if not (objective.dense or self.by_rule) else 1e-7 if share > NEGLIGIBLE_STEP else 0.1 * share
        longest = share * np.abs(point.x) + floor * objective.scales.least_size
        return not some(np.abs(point.x - previous.x) > longest)

    def _is_near_minimum(self, point: Point, *, strictly: bool) -> bool:
        """A rule's steps may be short only because its rate is, so the curvature decides, at growing intervals."""
        objective, clock = self.objective, self.objective.clock
        threshold, stochastic = self.tolerance.threshold(point), self.tolerance.stochastic
        before, self.lowest_value = self.lowest_value, min(self.lowest_value, point.value)
        if clock.iteration < clock.next_check or (stochastic and abs(point.value - before) > threshold):
            return False
        clock.next_check = clock.iteration + 1 + clock.iteration // 8
        if not objective.present(point).gradient.any():
            # Momentum may only be passing through, unless the point has come to rest.
            return strictly or stochastic or objective.settings.method == "gd"
        with objective.probe():
            if stochastic and (lower := find_decrease(objective, point, 10 * threshold, threshold)):
                self.lowest_value = min(self.lowest_value, lower.value)
                return False
            return self._is_within_tolerance(point, strictly=strictly)

    def _is_within_tolerance(self, point: Point, *, strictly: bool) -> bool:
        if not (free := self.objective.free(point)).any():
            return True
        pairs = first_estimate(self.objective, point, free).resolved()
        step, decrease = pairs.newton(point.gradient)
        return bool(pairs) and self.tolerance.is_met(point, step, 2 * decrease, pairs.scale, strictly=strictly)
