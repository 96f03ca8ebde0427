"""`method="auto"` from gradients alone: L-BFGS in a metric that is measured now and then."""

from typing import TYPE_CHECKING

import numpy as np

from steepest.blackbox.curvature import difference_hessian, even_sizes, measure_diagonal
from steepest.core.objective import Point
from steepest.solvers.preconditioners import BlockDiagonal, Preconditioner
from steepest.solvers.quasi_newton import QuasiNewton
from steepest.solvers.trust_region import Quadratic, TrustRegion, natural_scale

if TYPE_CHECKING:
    from steepest.blackbox.smooth import SmoothObjective

# Up to this many variables, measuring the Hessian at the start costs less than learning it on the way.
FEW_VARIABLES = 12
FIRST_REVIEW = 16
# With more, a measured Hessian pays only once this many steps in a row suggest that it will stay true.
STEADY_STEPS = 10
# Longer would not help: on the worst conditioning, pairs see curvatures that differences cannot.
NEWTON_SPELL = 15


class SecantSteps:
    """Quasi-Newton steps, with a spell of Newton's own wherever those give up on a small function."""

    def __init__(self, objective: "SmoothObjective") -> None:
        self.objective = objective
        self.size = objective.start.size
        self.metrics = ReviewedMetric(objective)
        memory = 30 if objective.dense else 10 if self.size < 100_000 else 6
        self.quasi_newton = QuasiNewton(objective, self.metrics.at, memory)
        self.newton = TrustRegion(objective)
        self.newton_until = 0
        self.reached: Point | None = None
        self.rate = 1.0

    def advance(self, point: Point, iteration: int) -> Point | None:
        metrics, dense = self.metrics, self.objective.dense
        metrics.iteration = iteration
        if iteration and point is not self.reached:
            metrics.next_review, self.quasi_newton.previous = iteration, None
            self.newton_until = iteration + NEWTON_SPELL * dense
        stepper = self.newton if iteration < self.newton_until else self.quasi_newton
        self.reached = stepper.advance(point, iteration)
        self.rate = stepper.rate
        if self.reached is not None and dense and self.size > FEW_VARIABLES:
            metrics.steady_steps = metrics.steady_steps + 1 if _is_parabolic(point, self.reached) else 0
        return self.reached


class ReviewedMetric:
    """The Hessian or its diagonal, measured again at intervals."""

    def __init__(self, objective: "SmoothObjective") -> None:
        self.objective = objective
        self.size = self.hessian_due = objective.start.size
        self.rng = np.random.default_rng(0)
        self.metric: BlockDiagonal | None = None
        self.iteration = self.next_review = self.steady_steps = 0

    def at(self, point: Point) -> Preconditioner:
        if self.objective.dense and self._hessian_would_pay():
            self.metric = _measured_metric(self.objective, point)
            self.hessian_due = self.next_review = self.iteration + 40 + 4 * self.size
        elif self.metric is None or self.iteration >= self.next_review:
            self.metric = self._review_diagonal(point)
        return self.metric

    def _hessian_would_pay(self) -> bool:
        if self.size <= FEW_VARIABLES:
            return self.iteration >= self.next_review
        return self.iteration >= self.hessian_due and self.steady_steps >= STEADY_STEPS

    def _review_diagonal(self, point: Point) -> BlockDiagonal:
        """The metric to go on with. Each review costs a small share of the steps since the last."""
        objective, iteration = self.objective, self.iteration
        self.next_review = max(FIRST_REVIEW, 3 * iteration)
        lengths = even_sizes(objective, point)
        if iteration:
            diagonal = measure_diagonal(objective, point, self.rng).sizes
            if self.metric is not None and np.ptp(np.log(diagonal / self.metric.diagonal)) < 1.0:
                return self.metric
        else:
            diagonal = lengths**-2.0
        # With no pairs yet to size it, the first step should move no variable by more than its size.
        reach = float(np.abs(point.gradient / diagonal / lengths).max())
        return BlockDiagonal(diagonal * (max(reach, 1.0) if iteration else 3 * reach or 1.0))


def _is_parabolic(before: Point, after: Point) -> bool:
    step = after.x - before.x
    expected = 0.5 * float(before.gradient.dot(step) + after.gradient.dot(step))
    return abs(after.value - before.value - expected) <= -0.003 * expected


def _measured_metric(objective: "SmoothObjective", point: Point) -> BlockDiagonal:
    """The Hessian by differences, made positive and damped so that a step is no larger than the point."""
    for _ in range(4):
        hessian = difference_hessian(objective, point, central=False)
        if not objective.learn_sizes(point, hessian.diagonal()):
            break
        point = objective.refreshed(point)
    sizes = objective.sizes(point)
    scale = natural_scale(hessian, point.gradient, sizes)
    if objective.proximal is not None:
        return BlockDiagonal(scale**2)
    model = Quadratic(hessian, point.gradient, scale)
    model.curvatures = np.maximum(model.curvatures, 1e-8)
    block = model.damped_matrix(float(np.linalg.norm(scale * sizes)))
    metric = BlockDiagonal(block.diagonal(), np.arange(sizes.size), block)
    # It goes stale as the point moves, so the pairs should resize it.
    metric.complete = False
    return metric
