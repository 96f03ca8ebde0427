"""Steps by a named rule: at the user's rate, or at one that is measured and then kept in check."""

import math
from dataclasses import dataclass, replace

import numpy as np

from steepest.arrays import Vector
from steepest.descent.objective import Frame, Objective, Point
from steepest.descent.proximal import Proximal
from steepest.descent.rules import ADAGRAD, ADAM, Rule, RuleState, next_bias, update
from steepest.descent.settings import Settings
from steepest.errors import check_number

MOST_RETREATS = 60


@dataclass
class Stride:
    """A rule, its memory and its coordinates: all that it takes to turn gradients into steps.

    The rule sees `gradient_scale * gradient`, and `x` moves by `rate * step_scale` times its answer.
    """

    rule: Rule
    state: RuleState
    rate: float
    gradient_scale: Vector
    step_scale: Vector
    proximal: Proximal | None

    def take(self, x: Vector, gradient: Vector) -> Vector:
        state, constants = self.state, self.rule.constants
        bias = next_bias(constants, state.bias)
        direction, gain, state.first, state.second = update(
            self.rule.tag, constants, bias, self.gradient_scale * gradient, state.first, state.second
        )
        length = self.rate * self.step_scale
        moved: Vector = x - length * direction
        if self.proximal is None:
            return moved
        return self.proximal.step(moved, length * gain * self.gradient_scale)

    def halt(self, point: Point) -> None:
        """Drop the momentum, but for the part that only holds a variable against its L1 penalty or bound."""
        if self.proximal is None:
            self.state.first[:] = 0.0
            return
        held = point.gradient - self.proximal.steepest_gradient(point.x, point.gradient)
        steady = self.state.bias[0] if self.rule.tag == ADAM else 1 / (1 - self.rule.constants[0])
        self.state.first[:] = steady * self.gradient_scale * held


class TextbookSteps:
    """The rule as printed: the user's coordinates, rate and schedule."""

    def __init__(self, objective: Objective, settings: Settings, rule: Rule, start: Point) -> None:
        self.objective = objective
        self.settings = settings
        self.rng = np.random.default_rng(settings.seed)
        ones = np.ones(start.x.size)
        self.rate = self.base_rate = settings.lr or 0.0
        self.stride = Stride(rule, RuleState.fresh(ones.size), self.rate, ones, ones, objective.proximal)

    def advance(self, point: Point, iteration: int) -> Point | None:
        return self._try(point, iteration)

    def _try(self, point: Point, iteration: int) -> Point:
        schedule = self.settings.schedule
        factor = 1.0 if schedule is None else check_number("schedule's result", schedule(iteration))
        self.rate = self.stride.rate = self.base_rate * factor
        if self.settings.batch_size is None:
            return self.objective.evaluate(self.stride.take(point.x, point.gradient))
        return self.objective.evaluate(self.objective.epoch(point.x, self.stride, self.settings, self.rng))


class GuidedSteps(TextbookSteps):
    """`lr="auto"`: the same rule in the objective's frame, at a rate that follows how the steps turn out."""

    def __init__(self, objective: Objective, settings: Settings, rule: Rule, start: Point) -> None:
        super().__init__(objective, settings, rule, start)
        frame = objective.frame(start)
        self.stride = replace(
            self.stride, gradient_scale=frame.scale / frame.reach, step_scale=frame.scale * frame.reach
        )
        batch_size = settings.batch_size
        batches = 1 if batch_size is None else objective.batches_per_epoch(batch_size)
        self.rate = self.base_rate = _first_rate(rule, frame, batch_size, batches)
        self.noisy, self.harmless_noise = batches > 1, frame.harmless_noise

    def advance(self, point: Point, iteration: int) -> Point | None:
        for retreats in range(MOST_RETREATS):
            remembered = self.stride.state.copy()
            trial = self._try(point, iteration)
            if self._keep(point, trial):
                return trial
            if retreats and np.array_equal(trial.x, point.x):
                break
            # Go back, and drop the momentum. The first failure may be its fault and not the rate's.
            coasting = not retreats and remembered.first.any()
            self.base_rate *= 0.8 if coasting else 0.5 ** (1 + retreats // 2)
            self.stride.state = remembered
            self.stride.halt(point)
        return None

    def _keep(self, point: Point, trial: Point) -> bool:
        """Whether to keep `trial`. If so, adjust the rate for the next step."""
        change = self.objective.change(point, trial)
        growth = 1.0 if self.settings.schedule else 1.1
        if not self.noisy:
            if change < 0:
                self.base_rate *= growth
            return change < 0
        step = trial.x - point.x
        leaving, arriving = self.objective.slope(point, step), self.objective.slope(trial, step, -1.0)
        harmless = self.harmless_noise * abs(point.value)
        if not change < max(abs(leaving), harmless):
            return False
        # An epoch that ends uphill has carried the noise of its batches further than their signal. That noise
        # lifts the value by about a quarter of the change in slope.
        quiet = arriving < 0.25 * abs(leaving) or arriving - leaving < 4 * harmless
        self.base_rate *= growth if quiet else 0.6
        return True


def _first_rate(rule: Rule, frame: Frame, batch_size: int | None, batches: int) -> float:
    """A rate that is stable on the measured curvature, and no larger than an epoch of `batches` needs."""
    noise = 0.0 if batch_size is None or batches == 1 else frame.row_curvature / batch_size
    limit = rule.stable_limit()
    if limit is not None:
        carry = 1.0 / (1.0 - rule.constants[0])
        return min(min(limit / 2, 1.0) / (frame.curvature + 2 * carry * noise), 20 / (carry * batches))
    # An adaptive rule moves each variable by about the rate, whatever the gradient.
    travel = 1.0 / math.sqrt(frame.scale.size)
    return 0.3 * travel if rule.tag == ADAGRAD else travel * min(0.1, 0.3 / math.sqrt(batches))
