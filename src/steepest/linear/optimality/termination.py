"""When the steps of `method="auto"` on a model should end, and the certifier take over."""

import math

from steepest.core.objective import Point
from steepest.linear.newton.tracking import Phase, Tracker
from steepest.linear.optimality.bound import Bound
from steepest.linear.optimality.separation import SeparationSearch

# A decrement this far below the value leaves the coefficients right to about ten digits.
NEGLIGIBLE_DECREMENT = 1e-20
# Steps without progress, by a whole Hessian and by a part of one.
NEWTON_PATIENCE, QUASI_NEWTON_PATIENCE = 6, 40


class Convergence:
    """Ends the steps at a bound, at separation, or when they have no more to give in this phase.

    A `thorough` run goes on past its bound, until the step is negligible.
    """

    def __init__(self, bound: Bound, separation: SeparationSearch, thorough: bool) -> None:
        self.bound, self.separation, self.thorough = bound, separation, thorough
        self.stagnation = Stagnation(bound.tracker)

    def __call__(self, previous: Point | None, point: Point) -> bool:
        tracker, objective = self.bound.tracker, self.bound.objective
        tracker.follow(point)
        if self.separation.found_at(point) or tracker.needs_compensation or self.stagnation.reached_at(point):
            return True
        if tracker.curvature.plan.joint:
            slowed = tracker.decrement > tracker.last_decrement / 4
            if tracker.decrement <= NEGLIGIBLE_DECREMENT * point.value + slowed * objective.resolution:
                return True
            if self.thorough and not (slowed and tracker.decrement <= objective.rounding(point)):
                return False
        return self.bound.is_met(point)


class Stagnation:
    """Counts the steps since the value last fell, or the decrement halved."""

    def __init__(self, tracker: Tracker) -> None:
        self.tracker = tracker
        self.value = self.decrement = math.inf
        self.steps = self.widest = 0

    def reached_at(self, point: Point) -> bool:
        tracker, objective = self.tracker, self.tracker.objective
        plan = tracker.curvature.plan
        # With kinks, a weak direction makes the steps crawl rather than stop, until a later phase resolves it.
        may_crawl = tracker.phase is Phase.SAMPLED and plan.joint and objective.proximal is not None
        least_fall = max(objective.rounding(point), (0.01 if may_crawl else 1e-13) * point.value)
        self.steps += 1
        if plan.columns > self.widest:
            self.widest, self.decrement = plan.columns, math.inf
        if point.value < self.value - least_fall or tracker.decrement < self.decrement / 2:
            self.value, self.decrement = min(point.value, self.value), min(tracker.decrement, self.decrement)
            self.steps = 0
        if self.steps < (NEWTON_PATIENCE if plan.joint else QUASI_NEWTON_PATIENCE):
            return False
        self.value = self.decrement = math.inf
        return True
