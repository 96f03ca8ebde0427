"""From a problem and settings to a result: choose the objective and the start, then descend."""

from functools import partial

import numpy as np

from steepest.arrays import Vector
from steepest.core.driver import descend, iterate
from steepest.core.objective import Point
from steepest.core.result import Result
from steepest.core.run import Run
from steepest.core.settings import Settings, make_settings
from steepest.linear.first_order.objective import RuleObjective
from steepest.linear.first_order.overlap import OverlappedSteps
from steepest.linear.newton.automatic import SMALL_TABLE_ROWS, TOLERANCE, AutoObjective
from steepest.linear.objective import LinearObjective
from steepest.linear.penalty import Penalty
from steepest.linear.problem import Problem

PILOT_ROWS_PER_COLUMN = 8
PILOT_STEPS = 12
PRIOR_ROWS = 3
_PILOT_SETTINGS = make_settings(max_iter=PILOT_STEPS)


def train(
    problem: Problem, penalty: Penalty, settings: Settings, gain: float, start: Vector | None, thorough: bool = False
) -> Result:
    """`start` is in the user's coordinates. Without one, a textbook run starts at zero and others where they like."""
    objective: AutoObjective | RuleObjective
    if settings.rule is None:
        thorough = thorough or (settings.tol is None and problem.rows.n_rows <= SMALL_TABLE_ROWS)
        objective = AutoObjective(problem, penalty, gain, settings.tol or TOLERANCE, thorough)
    else:
        objective = RuleObjective(problem, penalty, gain, settings)
    if start is None and settings.textbook:
        start = np.zeros(problem.size)
    stepper = OverlappedSteps.suited(objective, settings)
    evaluate = objective.start_from_given if stepper is None else partial(stepper.evaluate, taken=0)
    point = first_point(objective) if start is None else evaluate(objective.adopt(start))
    if not point.finite:
        problem.refuse_values()
    return descend(
        objective, point, lambda run: stepper or objective.stepper(run), objective.arrived, objective, settings
    )


def first_point(objective: LinearObjective) -> Point:
    """For `auto` on many rows, a fit to the pilot sample, unless the intercept alone does better."""
    problem = objective.problem
    null = objective.adopt(problem.null_model(), objective.centre)
    enough = PILOT_ROWS_PER_COLUMN * problem.shape[1] <= problem.pilot.n_rows < problem.rows.n_rows
    if not (enough and isinstance(objective, AutoObjective)):
        return objective.start_at(null)
    pilot = _pilot_objective(objective)
    pilot_null = pilot.start_at(null)
    if not pilot_null.finite:
        problem.refuse_values()
    run = Run.begin(pilot, _PILOT_SETTINGS, pilot_null)
    iterate(run, pilot.stepper, pilot.arrived)
    warm = objective.evaluate(run.point.x)
    if warm.finite and warm.value <= pilot_null.value:
        return warm
    cold = objective.evaluate(null)
    return warm if warm.finite and warm.value < cold.value else cold


def _pilot_objective(whole: AutoObjective) -> "RoughObjective":
    """It need only come closer to the pilot's optimum than that is to the whole data's."""
    problem, rows = whole.problem.on(whole.problem.pilot), whole.problem.pilot.n_rows
    pilot = RoughObjective(problem, whole.penalty, whole.gain, 0.3 * problem.size / rows, thorough=False)
    pilot.tracker.budget = max(pilot.tracker.budget, whole.tracker.costs.sweep)
    if not problem.family.quadratic:
        # A rare column has too few rows in the pilot to be believed, so hold each as a few more rows would.
        (extents,) = problem.rows.total(lambda block: ([block.X.extent(problem.origin)] if block.n_rows else [],))
        bend = whole.gain * problem.family.information(whole.problem.totals.mean).mean()
        pilot.l2 = pilot.l2 + problem.flatten(PRIOR_ROWS * bend / rows * np.max(extents, axis=0) ** 2, 0.0)
    return pilot


class RoughObjective(AutoObjective):
    """A fit that is a means to another, such as a start or a fold, and so need prove nothing."""

    def repenalise(self, penalty: Penalty, point: Point) -> Point:
        """Change the penalty, and give `point` under the new one. The curvature of the data is kept."""
        loss, slope = point.value - self.penalty_at(point.x), point.gradient - self.l2 * point.x
        self.set_penalty(penalty)
        self.tracker.repenalise()
        return Point(point.x, loss + self.penalty_at(point.x), slope + self.l2 * point.x)

    def _close_enough(self, point: Point) -> bool:
        self.metric(point)
        return self.tracker.decrement <= self.threshold(point)
