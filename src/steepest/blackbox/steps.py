"""`method="auto"` from gradients alone: L-BFGS with a preconditioner that is measured now and then."""

import math

import numpy as np

from steepest.arrays import Mask, Matrix, Vector
from steepest.blackbox.curvature import even_sizes
from steepest.blackbox.equilibration import measure_diagonal
from steepest.blackbox.function import FEW_VARIABLES, MARGIN
from steepest.blackbox.smooth import Measured, SmoothObjective
from steepest.core.objective import Point
from steepest.core.proximal import Proximal
from steepest.solvers.line_search import Trial, search_line
from steepest.solvers.preconditioners import BlockDiagonal, Preconditioner
from steepest.solvers.quasi_newton import QuasiNewton
from steepest.solvers.trust_region import Quadratic, follow_to_bounds, natural_scale

FIRST_REVIEW = 16
# With more than a few variables, a Hessian pays only once this many steps in a row suggest that it will stay true.
STEADY_STEPS = 10
# Multiples of its size by which a step may move a variable: at the first trial, and at most.
FIRST_REACH, LONGEST_REACH = 3, 30
# With many variables, some are always about to land on a bound, and only the first steps can afford to wait.
EARLY_STEPS = 10


class SecantSteps(QuasiNewton):
    """The preconditioner is the Hessian or its diagonal, measured again at intervals and by each optimality check."""

    objective: SmoothObjective

    def __init__(self, objective: SmoothObjective) -> None:
        self.size = size = objective.start.size
        memory = 30 if objective.dense else 10 if size < 100_000 else 6
        super().__init__(objective, self._preconditioner, memory)
        self.current: Preconditioner | None = None
        self.adopted: Measured | None = None
        self.last_x = objective.start
        self.iteration = self.next_review = self.steady_steps = 0
        self.hessian_due = 0 if size <= FEW_VARIABLES else size

    def advance(self, point: Point, iteration: int) -> Point | None:
        self.iteration = iteration
        reached = super().advance(point, iteration)
        self.last_x = point.x
        if reached is not None and (self.objective.proximal is not None or self.size > FEW_VARIABLES):
            self.steady_steps = self.steady_steps + 1 if _is_parabolic(point, reached) else 0
        return reached

    def search(self, point: Point, direction: Vector, step: float) -> Trial | None:
        """Along a nearly level variable the model's step can be of any length, so its size limits the step."""
        objective = self.objective
        longest = math.inf
        if objective.dense:
            reach = float((np.abs(direction) / objective.sizes(point)).max()) or 1.0
            step, longest = min(step, FIRST_REACH / reach), LONGEST_REACH / reach
        if objective.proximal is not None and (objective.dense or self.iteration < EARLY_STEPS):
            box = self._short_of_bounds(point, objective.proximal)
            inside = box.clip(point.x + direction) - point.x
            direction = inside if point.gradient @ inside < 0.5 * point.gradient @ direction else direction
            room = np.where(direction > 0, box.upper, box.lower) - point.x
            longest = float((room / direction).min(initial=longest, where=room * direction > 0))
        return search_line(objective, point, direction, step=step, longest=longest)

    def _short_of_bounds(self, point: Point, box: Proximal) -> Proximal:
        """A function may fail on a bound, so a variable lands on one only if the last step has brought it close.

        Unless that step was as a parabola predicts, it must have come very close.
        """
        x, share = point.x, 2 * MARGIN if self.steady_steps else 0.0
        very_close = 2 * MARGIN**2 * np.maximum(self.objective.scales.extent, self.objective.sizes(point))

        def limit(edge: Vector) -> Vector:
            near = np.abs(edge - x) <= very_close + share * np.abs(edge - self.last_x)
            return np.where(near, edge, x + (1 - MARGIN) * (edge - x))

        return Proximal(box.l1, limit(box.lower), limit(box.upper))

    def _preconditioner(self, point: Point) -> Preconditioner:
        objective = self.objective
        steady = self.size <= FEW_VARIABLES or self.steady_steps >= STEADY_STEPS
        if objective.dense and objective.measured is self.adopted and steady and self.iteration >= self.hessian_due:
            objective.rough_hessian(point, objective.free(point))
        if objective.measured is not None and objective.measured is not self.adopted:
            self.adopted = objective.measured
            self.current = _damped(objective, point, objective.measured)
            self.hessian_due = self.next_review = self.iteration + 40 + 4 * self.size
        elif self.current is None or self.iteration >= self.next_review:
            self.current = self._review_diagonal(point)
        return self.current

    def _review_diagonal(self, point: Point) -> Preconditioner:
        """Each review costs a small share of the steps since the last."""
        objective, iteration = self.objective, self.iteration
        self.next_review = max(FIRST_REVIEW, 3 * iteration)
        lengths = even_sizes(objective, point)
        diagonal = measure_diagonal(objective, point).curvatures if iteration else lengths**-2.0
        if isinstance(self.current, BlockDiagonal) and np.ptp(np.log(diagonal / self.current.diagonal)) < 1.0:
            return self.current
        # With no pairs yet to size it, the first step should move no variable by more than its size.
        reach = float(np.abs(point.gradient / diagonal / lengths).max())
        return BlockDiagonal(diagonal * (max(reach, 1.0) if iteration else 3 * reach or 1.0))


class DampedHessian:
    """A positive definite matrix as a preconditioner, with its inverse on the `free` variables."""

    # It goes stale as the point moves, so the L-BFGS memory should resize it.
    complete = False

    def __init__(self, matrix: Matrix, free: Mask | None = None) -> None:
        self.matrix, self.scale = matrix, np.sqrt(matrix.diagonal())
        self.free = np.ones(len(matrix), bool) if free is None else free
        self.inverse = np.zeros_like(matrix)
        if self.free.any():
            block = np.ix_(self.free, self.free)
            self.inverse[block] = Quadratic(matrix[block], self.scale[self.free], self.scale[self.free]).inverse()
        self._face = self

    def multiply(self, vector: Vector) -> Vector:
        return self.matrix @ vector

    def solve(self, gradient: Vector) -> Vector:
        solution: Vector = self.inverse.dot(gradient)
        return solution

    def among(self, free: Mask) -> "DampedHessian":
        if not np.array_equal(free, self._face.free):
            self._face = DampedHessian(self.matrix, free)
        return self._face

    def proximal_step(self, x: Vector, gradient: Vector, proximal: Proximal) -> Vector:
        return follow_to_bounds(x, gradient, self.matrix, proximal, lambda free, g: -self.among(free).solve(g)) - x


def _damped(objective: SmoothObjective, point: Point, measured: Measured) -> DampedHessian:
    """The Hessian, made positive and damped so that a step is no larger than the point."""
    hessian, sizes, gradient = measured.matrix, objective.sizes(point), objective.present(point).gradient
    scale = natural_scale(hessian, gradient, sizes)
    if objective.proximal is not None:
        hessian = np.where(np.outer(measured.covers, measured.covers), hessian, np.diag(scale**2))
    model = Quadratic(hessian, gradient, scale)
    model.curvatures = np.maximum(model.curvatures, 1e-10)
    return DampedHessian(model.damped_matrix(float(np.linalg.norm(scale * sizes))))


def _is_parabolic(before: Point, after: Point) -> bool:
    step = after.x - before.x
    expected = 0.5 * float(before.gradient.dot(step) + after.gradient.dot(step))
    return abs(after.value - before.value - expected) <= -0.003 * expected
