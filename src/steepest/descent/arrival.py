"""When a run on a function has arrived: its step is negligible in `x`, or rounding has stopped its progress."""

import math
from typing import TYPE_CHECKING

import numpy as np

from steepest.descent.objective import Point
from steepest.descent.rules import Rule
from steepest.descent.settings import Settings

if TYPE_CHECKING:
    from steepest.descent.smooth import SmoothObjective

NEGLIGIBLE_STEP = 1e-9
MOST_CRAWLING_STEPS = 50
STOCHASTIC_TOLERANCE = 1e-3
RUNAWAY = 1e15


class Arrival:
    """Cheap signs of arrival, looked for at each step. A rule's short steps prove little, so they are checked."""

    def __init__(self, objective: "SmoothObjective", settings: Settings) -> None:
        self.objective = objective
        self.tol = settings.tol or 0.0
        self.by_rule = isinstance(settings.rule, Rule)
        self.stochastic = settings.batch_size is not None
        self.patience = 4 if objective.has_curvature and settings.rule is None else 12
        self.iteration = self.next_check = self.idle_steps = self.crawling_steps = 0
        self.least_change = math.inf
        self.limit = RUNAWAY * max(float(objective.extent.max()), 1.0)

    def __call__(self, previous: Point | None, point: Point) -> bool:
        objective = self.objective
        if previous is None:
            return not self.stochastic and not objective.shown_gradient(point).any()
        self.iteration += 1
        size = np.abs(point.x)
        objective.cover(size, point.value)
        step = np.abs(point.x - previous.x)
        # Beside a large origin any step looks small, so the value must have settled too.
        settled = previous.value - point.value <= 1e-6 * abs(objective.start_value - point.value)
        crawling = settled and bool((step <= NEGLIGIBLE_STEP * objective.extent + objective.least_step).all())
        short = crawling and bool((step <= NEGLIGIBLE_STEP * size + objective.least_step).all())
        if not self.by_rule:
            if size.max() > self.limit:
                self.limit *= RUNAWAY
                return True
            self.crawling_steps += crawling
            if short or self.crawling_steps >= MOST_CRAWLING_STEPS or self._idle(previous, point):
                self.crawling_steps = 0
                return True
        wanted = self.tol > 0 and np.abs(objective.shown_gradient(point)).max() <= self.tol
        if not (short or wanted or self.stochastic) or self.iteration < self.next_check:
            return False
        self.next_check = self.iteration + 1 + self.iteration // 8
        return objective.is_near_minimum(point, strictly=not (wanted or self.stochastic))

    def _idle(self, previous: Point, point: Point) -> bool:
        """Whether the value has stopped showing progress, and the gradients have too."""
        objective = self.objective
        if previous.value - point.value > objective.rounding(point):
            self.idle_steps, self.least_change = 0, math.inf
            return False
        change = abs(float(previous.gradient @ (point.x - previous.x)))
        if not objective.dense and change <= objective.precision * (objective.start_value - point.value):
            return True
        self.idle_steps += 1
        if change < 0.5 * self.least_change:
            self.idle_steps, self.least_change = 0, change
        if self.idle_steps < (self.patience if objective.exact_gradient else 2):
            return False
        self.idle_steps, self.least_change = 0, math.inf
        return True
