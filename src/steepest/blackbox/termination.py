"""When a run on a function has arrived: its step is negligible, or rounding has stopped its progress."""

import math
from typing import TYPE_CHECKING

import numpy as np

from steepest.blackbox.scales import NEGLIGIBLE_STEP
from steepest.core.objective import Point
from steepest.core.rules import Rule
from steepest.core.settings import Settings

if TYPE_CHECKING:
    from steepest.blackbox.smooth import SmoothObjective

RUNAWAY = 1e15
CRAWLING_STEP = 1e-5


class Patience:
    """Runs out when a figure has failed to halve in `limit` steps in a row."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.reset()

    def reset(self) -> None:
        self.left, self.least = self.limit, math.inf

    def runs_out(self, figure: float) -> bool:
        self.left -= 1
        if figure < 0.5 * self.least:
            self.left, self.least = self.limit, figure
        if self.left:
            return False
        self.reset()
        return True


class Arrival:
    """Cheap signs of arrival, looked for at each step. They end a run only once a survey agrees."""

    def __init__(self, objective: "SmoothObjective", settings: Settings) -> None:
        self.objective = objective
        self.tol = settings.tol or 0.0
        self.by_rule = isinstance(settings.rule, Rule)
        self.by_auto = settings.rule is None
        self.stochastic = settings.batch_size is not None
        self.iteration = self.next_check = 0
        self.by_newton = objective.has_curvature and objective.dense and self.by_auto
        # After quasi-Newton steps, the survey's own Newton step supplies the last digits.
        self.negligible = NEGLIGIBLE_STEP * (30 if self.by_auto and not self.by_newton else 1)
        self.idling = Patience(2 if not objective.exact_gradient else 4 if self.by_newton else 12)
        self.crawling = Patience(30)
        self.limit = RUNAWAY * max(float(objective.scales.extent.max()), 1.0)

    def __call__(self, previous: Point | None, point: Point) -> bool:
        objective = self.objective
        if previous is None:
            return not self.stochastic and not objective.shown_gradient(point).any()
        self.iteration += 1
        size = np.abs(point.x)
        grew = point.value <= objective.start_value and objective.scales.cover(size, point.value)
        # Beside a large origin any step looks small, so the value must have settled too.
        gain = previous.value - point.value
        settled = gain <= 1e-6 * abs(objective.fall(point))
        # The first few variables most often settle the matter, at no cost however many there are.
        short = settled and self._is_short(previous, point, slice(100))
        short = short and (size.size <= 100 or self._is_short(previous, point, slice(None)))
        if not self.by_rule:
            if grew and size.max() > self.limit:
                self.limit *= RUNAWAY
                return True
            if short or self._idles(previous, point) or self._crawls(previous, point):
                return True
        wanted = self.tol > 0 and np.abs(objective.shown_gradient(point)).max() <= self.tol
        if not (short or wanted or self.stochastic) or self.iteration < self.next_check:
            return False
        # A rule's steps may be short only because its rate is, so the curvature has the last word.
        self.next_check = self.iteration + 1 + self.iteration // 8
        return self._is_near_minimum(point, strictly=not (wanted or self.stochastic))

    def _is_short(self, previous: Point, point: Point, part: slice) -> bool:
        x, least_step = point.x[part], self.objective.scales.least_step[part]
        return not np.count_nonzero(np.abs(x - previous.x[part]) > self.negligible * np.abs(x) + least_step)

    def _is_near_minimum(self, point: Point, *, strictly: bool) -> bool:
        objective = self.objective
        if not objective.shown_gradient(point).any():
            # Momentum may only be passing through, unless the point has come to rest.
            return strictly or self.stochastic or objective.settings.method == "gd"
        with objective.probe():
            axes = objective.rough_axes(point).clear()
        step, gain = axes.newton(point.gradient)
        return bool(axes) and objective.tolerance.close(point, step, 2 * gain, axes.scale, strictly=strictly)

    def _idles(self, previous: Point, point: Point) -> bool:
        """Whether the value has stopped showing progress, and the gradients have too."""
        objective = self.objective
        if previous.value - point.value > objective.rounding(previous):
            self.idling.reset()
            return False
        change = abs(float(previous.gradient @ (point.x - previous.x)))
        # Each survey that has found a way on is a reason to be slower in calling for the next.
        false_alarms = objective.examiner.escapes if objective.exact_gradient and not self.by_newton else 0
        lost = not self.by_newton and change <= objective.precision * objective.fall(previous)
        if false_alarms > 1:
            self.idling.limit, lost = 12 * false_alarms, False
        return lost or self.idling.runs_out(change)

    def _crawls(self, previous: Point, point: Point) -> bool:
        """Whether tiny steps go on and on, as they do along a kink."""
        objective = self.objective
        if (
            self.by_auto
            and objective.dense
            and not np.count_nonzero(np.abs(point.x - previous.x) > CRAWLING_STEP * objective.scales.extent)
        ):
            return self.crawling.runs_out(previous.value - point.value)
        self.crawling.reset()
        return False
