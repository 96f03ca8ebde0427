"""What the sigmoid neuron needs because its loss is not convex: it has saddles and plateaus."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from steepest.arrays import Vector
from steepest.core.driver import iterate
from steepest.core.objective import Point
from steepest.core.run import Run
from steepest.core.settings import make_settings
from steepest.core.verdict import Verdict
from steepest.linear.optimality.degeneracy import Finding
from steepest.linear.problem import Problem
from steepest.rows.hessians import count_saturated

if TYPE_CHECKING:
    from steepest.linear.newton.automatic import AutoObjective

RESTART_STEPS = 200
SATURATED = 1e-4


def trusted_step(problem: Problem, point: Point, direction: Vector) -> float:
    """The multiple of `direction` to try first. A Newton step from a flank would leap to the far plateau."""
    sizes = problem.flatten((problem.precision * problem.rows.n_columns) ** -0.5, 1.0)
    here, move = (float(np.linalg.norm(sizes * vector)) for vector in (point.x, direction))
    return min(1.0, max(2.0, here / 2) / move) if move else 1.0


def way_down(objective: "AutoObjective", point: Point, stuck: bool) -> Point | None:
    """A lower point than a saddle, or than a plateau of saturated rows. `stuck` says that it is no minimum."""
    if point.value <= 1e-12 * objective.gain:
        return None
    lower = _down_the_saddle(objective, point)
    if lower is not None or not objective.restarts:
        return lower
    problem = objective.problem
    if objective.given_start:
        start = problem.null_model() if stuck or _count_saturated(objective, point) else None
    else:
        start = point.x / 16 if stuck else None
    if start is None:
        return None
    afresh = type(objective)(problem, objective.penalty, objective.gain, objective.tol, objective.thorough)
    objective.restarts = afresh.restarts = False
    first = afresh.evaluate(afresh.adopt(start, afresh.centre))
    run = Run.begin(afresh, make_settings(max_iter=RESTART_STEPS), first)
    iterate(run, afresh.stepper, afresh.arrived, afresh.escape)
    objective.evaluations += afresh.evaluations
    return run.point if run.point.value < point.value - objective.threshold(point) else None


def _count_saturated(objective: "AutoObjective", point: Point) -> int:
    totals = objective.problem.totals
    bend = objective.bend(point.x)._replace(cutoff=SATURATED * totals.weight / totals.counted)
    return objective.problem.rows.total(partial(count_saturated, bend=bend))[0]


def classify(objective: "AutoObjective", point: Point) -> Finding | None:
    if _down_the_saddle(objective, point) is None:
        return None
    return (Verdict.SADDLE, "The gradient vanishes, but the loss curves down.", 'Leave method and lr at "auto".')


def explain_standstill(objective: "AutoObjective", point: Point) -> Finding | None:
    """Why a named rule has all but stopped away from a minimum, if the neuron's shape is the cause."""
    if _count_saturated(objective, point) == objective.problem.totals.counted:
        message = "The sigmoid is saturated on every row, so the loss has almost no slope."
        return (Verdict.FLAT, message, 'Start nearer zero, scale the columns, or leave method and lr at "auto".')
    return classify(objective, point) if objective.tracker.decrement <= objective.threshold(point) else None


def _down_the_saddle(objective: "AutoObjective", point: Point) -> Point | None:
    direction = _negative_curvature(objective, point)
    if direction is None:
        return None
    for length in (1.0, -1.0, 0.1, -0.1, 0.01, -0.01):
        trial = objective.evaluate(objective.adopt(point.x + length * direction, objective.centre))
        if trial.value < point.value - objective.threshold(point):
            return trial
    return None


def _negative_curvature(objective: "AutoObjective", point: Point) -> Vector | None:
    curvature = objective.tracker.curvature
    index, hessian = curvature.core.index, curvature.true_hessian
    if objective.proximal is not None:
        free = objective.proximal.free(point.x)[index]
        index, hessian = index[free], hessian[free][:, free]
    if not index.size:
        return None
    scale = 1 / np.sqrt(np.maximum(curvature.diagonal[index] + objective.l2[index], 1e-30))
    values, vectors = np.linalg.eigh(hessian * scale * scale[:, None])
    if values[0] > -1e-8:
        return None
    direction = np.zeros(point.x.size)
    direction[index] = vectors[:, 0] * scale * np.sqrt(point.value)
    return direction
