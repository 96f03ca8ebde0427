"""What the sigmoid neuron needs because its loss is not convex: it has saddles and plateaus."""

from collections.abc import Callable
from functools import partial

import numpy as np

from steepest.arrays import Vector
from steepest.core.objective import Point
from steepest.core.run import Run
from steepest.core.verdict import Verdict
from steepest.linear.optimality.bound import Bound
from steepest.linear.optimality.degeneracy import Finding
from steepest.linear.problem import Problem
from steepest.options import option
from steepest.rows.hessians import count_saturated

SATURATED = 1e-4


def trusted_step(problem: Problem, point: Point, direction: Vector) -> float:
    """The multiple of `direction` to try first. A Newton step from a flank would leap to the far plateau."""
    sizes = problem.flatten((problem.precision * problem.rows.n_columns) ** -0.5, 1.0)
    here, move = (float(np.linalg.norm(sizes * vector)) for vector in (point.x, direction))
    return min(1.0, max(2.0, here / 2) / move) if move else 1.0


class LocalSearch:
    """Looks for a way off saddles and plateaus. `restart` runs another descent from a start, and is used once."""

    def __init__(self, bound: Bound, restart: Callable[[Vector], Run] | None) -> None:
        self.bound, self.objective, self.restart = bound, bound.objective, restart
        self.given_start = False

    def way_down(self, point: Point, stuck: bool) -> Point | None:
        """A lower point than a saddle, or than a plateau of saturated rows. `stuck` says that it is no minimum."""
        objective = self.objective
        if point.value <= 1e-12 * objective.loss_scale:
            return None
        lower = self._down_the_saddle(point)
        if lower is not None or self.restart is None:
            return lower
        if not (stuck or (self.given_start and self._count_saturated(point))):
            return None
        run, self.restart = self.restart(objective.problem.null_model() if self.given_start else point.x / 16), None
        objective.evaluations += run.objective.evaluations
        return run.point if run.point.value < point.value - self.bound.threshold(point) else None

    def classify(self, point: Point) -> Finding | None:
        if self._down_the_saddle(point) is None:
            return None
        return Verdict.SADDLE, "The gradient vanishes, but the loss curves down.", f"Leave {_left_at_auto()}."

    def explain_standstill(self, point: Point) -> Finding | None:
        """Why a named rule has all but stopped away from a minimum, if the neuron's shape is the cause."""
        if self._count_saturated(point) == self.objective.problem.totals.counted:
            message = "The sigmoid is saturated on every row, so the loss has almost no slope."
            return Verdict.FLAT, message, f"Start nearer zero, scale the columns, or leave {_left_at_auto()}."
        return self.classify(point) if self.bound.tracker.decrement <= self.bound.threshold(point) else None

    def _count_saturated(self, point: Point) -> int:
        problem = self.objective.problem
        expansion = self.objective.expansion(point.x)._replace(
            cutoff=SATURATED * problem.totals.weight / problem.totals.counted
        )
        return problem.rows.total(partial(count_saturated, expansion=expansion))[0]

    def _down_the_saddle(self, point: Point) -> Point | None:
        objective, direction = self.objective, self._negative_curvature(point)
        if direction is None:
            return None
        for length in (1.0, -1.0, 0.1, -0.1, 0.01, -0.01):
            trial = objective.evaluate(objective.adopt(point.x + length * direction, objective.centre))
            if trial.value < point.value - self.bound.threshold(point):
                return trial
        return None

    def _negative_curvature(self, point: Point) -> Vector | None:
        objective, curvature = self.objective, self.bound.tracker.curvature
        index, hessian = curvature.hessian.index, curvature.true_hessian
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


def _left_at_auto() -> str:
    return f'{option("method")} and {option("lr")} at "auto"'
