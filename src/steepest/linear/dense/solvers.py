"""The two compiled solvers, each of which walks down a path and keeps its factor from one call to the next."""

import math
from abc import ABC, abstractmethod
from functools import partial
from typing import NamedTuple

import numpy as np

from steepest.arrays import Indices, Matrix, Vector
from steepest.linear.dense import kernels, sharing
from steepest.linear.dense.cholesky import Cholesky
from steepest.linear.dense.kernels import Design, Fits, Goal, RowTerms, Trail
from steepest.linear.dense.quadratic import Quadratic, Terms
from steepest.linear.objective import LinearObjective
from steepest.rows.block import Block, Predictor
from steepest.rows.families import Family
from steepest.rows.kernels.products import TILE
from steepest.rows.sources.base import Rows
from steepest.rows.storage import Columns
from steepest.rows.sums import gradient_sums, weighted_rows

TERMS = len(Terms._fields)
VECTORS = TERMS + len(Quadratic._fields) - 1
AS_IT_IS = np.ones(1)


class Accuracy(NamedTuple):
    """The Newton decrement at which steps end, and the duality gap that certifies a fit, as shares of the value."""

    precision: float
    tol: float

    @property
    def thorough(self) -> bool:
        """Whether the steps go on past the point that can be certified, for the coefficients' own digits."""
        return self.precision < self.tol


class Descent(NamedTuple):
    """A row for each point of one fit, with the loss's gradient and the rate that led there; and the last one's gap."""

    x: Matrix
    gradients: Matrix
    values: Vector
    rates: Vector
    gap: float


class Solver(ABC):
    """Minimises `objective` with its penalty multiplied by each of some strengths.

    It holds the variables at `index` in the flat `x`, and the others stay at zero.
    """

    index: Indices
    terms: Terms
    model: Quadratic

    def __init__(self, objective: LinearObjective, start: Vector, accuracy: Accuracy) -> None:
        problem, totals = objective.problem, objective.problem.totals
        self.objective, self.start, self.accuracy = objective, start, accuracy
        targets = math.sqrt(totals.squares / totals.weight) if problem.family.quadratic else 1.0
        self.goal = Goal(*accuracy, objective.per_weight, targets)
        self._vectors, self._origins = np.zeros((VECTORS, start.size)), problem.flatten(problem.origin, 0.0)
        self._face = np.empty(start.size, np.intp), np.zeros(1, np.intp), np.zeros(1), np.empty(2 * start.size)

    @abstractmethod
    def solve(self, strengths: Vector) -> Fits:
        """The fits at the first of `strengths`, as many as can be certified. After a failure the solver is spent."""

    @abstractmethod
    def descend(self) -> Descent | None:
        """From the start to the objective's own minimum, if that can be certified."""

    def _hold(self, index: Indices, known: int, hessian: Matrix, triangle: Vector) -> None:
        """Hold the variables at `index`, of which the first `known` are held already."""
        vectors, new, proximal = list(self._vectors[:, : index.size]), index[known:], self.objective.proximal
        terms, model = Terms(*vectors[:TERMS]), Quadratic(hessian, *vectors[TERMS:])
        terms.unit_l2[known:], terms.origins[known:] = self.objective.l2[new], self._origins[new]
        model.x[known:] = model.target[known:] = self.start[new]
        if proximal is None:
            terms.lower[known:], terms.upper[known:] = -np.inf, np.inf
        else:
            terms.unit_l1[known:] = proximal.l1[new]
            terms.lower[known:], terms.upper[known:] = proximal.lower[new], proximal.upper[new]
        self.index, self.terms, self.model, self.factor = index, terms, model, Cholesky(triangle, *self._face)


def empty_fits(count: int, size: int) -> Fits:
    return Fits(np.empty((count, size)), np.empty(count), np.empty(count))


def first_fits(fits: Fits, count: int) -> Fits:
    return Fits(fits.x[:count], fits.values[:count], fits.gaps[:count])


def empty_triangle(size: int) -> Vector:
    return np.empty(size * (size + 1) // 2)


class Gram(NamedTuple):
    """Least squares on some rows, about one point: sums of the weight, the loss, its gradient and its Hessian."""

    weight: float
    loss: float
    gradient: Vector
    hessian: Matrix

    @classmethod
    def measure(cls, objective: LinearObjective, x: Vector, rows: Rows | None = None) -> "Gram":
        """One pass over the objective's rows, or over others like them."""
        problem = objective.problem
        shared = None if rows else sharing.for_rows(problem)
        columns = problem.all_columns if shared is None or shared.hessian is None else None
        task = partial(_gram_sums, family=problem.family, predictor=objective.predictor(x), columns=columns)
        objective.evaluations += 1
        weight, loss, gradient, hessian = (rows or problem.rows).total(task)
        if shared is not None:
            hessian = shared.hessian = hessian if shared.hessian is None else shared.hessian
        return cls(weight, loss, gradient[: x.size], hessian)

    def losses(self, moves: Matrix) -> Vector:
        """The summed loss after each row of `moves`."""
        losses: Vector = self.loss + np.einsum("kj,kj->k", moves, self.gradient + 0.5 * moves @ self.hessian)
        return losses


def _gram_sums(
    block: Block, family: Family, predictor: Predictor, columns: Columns | None
) -> tuple[float, float, Vector, Matrix]:
    block = weighted_rows(block)
    loss, by_weights, by_intercept, _ = gradient_sums(block, family, predictor)
    weights, gradient = block.row_weights(), np.concatenate([by_weights[0], by_intercept])
    return float(weights.sum()), loss, gradient, np.zeros(0) if columns is None else block.X.gram(columns, weights)


class GramSolver(Solver):
    """Least squares from `gram`, which was measured at `start`. It reads no row again, unless to refine a fit."""

    # A gap above this share of the value shows rounding in the Gram matrix that a pass at the fit would remove.
    WORTH_REFINING = 1e-12

    def __init__(self, objective: LinearObjective, start: Vector, accuracy: Accuracy, gram: Gram) -> None:
        super().__init__(objective, start, accuracy)
        scale = objective.loss_scale / gram.weight
        self._hold(np.arange(start.size), 0, scale * gram.hessian, empty_triangle(start.size))
        self.loss, self.model.gradient[:] = scale * gram.loss, scale * gram.gradient

    def solve(self, strengths: Vector) -> Fits:
        fits, loss_scale = empty_fits(strengths.size, self.start.size), float(self.objective.loss_scale)
        count = kernels.gram_path(
            self.model, self.terms, self.factor, self.loss, loss_scale, strengths, self.goal, fits
        )
        return first_fits(fits, count)

    def descend(self) -> Descent | None:
        objective, model = self.objective, self.model
        first_gradient, first_value = model.gradient.copy(), self.loss + objective.penalty_at(self.start)
        fits = self.solve(AS_IT_IS)
        if fits.gaps.size and self.accuracy.thorough and fits.gaps[0] > self.WORTH_REFINING * fits.values[0]:
            point = objective.evaluate(fits.x[0])
            self.loss = point.value - objective.penalty_at(point.x)
            model.x[:], model.gradient[:] = point.x, point.gradient - objective.l2 * point.x
            fits = self.solve(AS_IT_IS)
        return one_step(self.start, first_gradient, first_value, fits, model.slope) if fits.gaps.size else None


def one_step(start: Vector, first_gradient: Vector, first_value: float, fits: Fits, gradient: Vector) -> Descent:
    x, gradients = np.array([[start, fits.x[0]], [first_gradient, gradient]])
    values, rates = np.array([[first_value, fits.values[0]], [math.nan, 1.0]])
    return Descent(x, gradients, values, rates, float(fits.gaps[0]))


class NewtonSolver(Solver):
    """Proximal Newton steps on a dense copy of the columns, for rows in this process."""

    def __init__(self, objective: LinearObjective, start: Vector, accuracy: Accuracy, block: Block) -> None:
        super().__init__(objective, start, accuracy)
        self.block, self.width, self.counts = block, objective.problem.family.width, np.zeros(3)
        table = np.empty((6, self.width, block.n_rows))
        self._rows = table[0], table[1], table[2], table[3], table[4].ravel(), table[5].ravel(), np.empty(block.n_rows)
        self._begin()

    def _begin(self) -> None:
        problem, size = self.objective.problem, self.start.size
        self.columns = np.empty((problem.shape[1], self.block.n_rows))
        self.block.X.dense(problem.all_columns, self.columns.T)
        self.lengths = np.sqrt(np.vecdot(self.columns, self.columns))
        self._hold(np.arange(size).reshape(problem.shape).T.ravel(), 0, np.empty((size, size)), empty_triangle(size))

    def solve(self, strengths: Vector) -> Fits:
        fits = self._run(strengths, 0)[0]
        return fits._replace(x=self._flat(fits.x))

    def descend(self) -> Descent | None:
        fits, trail = self._run(AS_IT_IS, 0)
        if not fits.gaps.size:
            return None
        steps, size = trail.steps[: int(self.counts[0])].copy(), self.index.size
        x, gradients = self._flat(steps[:, 2 : 2 + size]), self._flat(steps[:, 2 + size :])
        return Descent(x, gradients, steps[:, 0], steps[:, 1], float(fits.gaps[0]))

    def _flat(self, held: Matrix) -> Matrix:
        """Rows of the variables that are held, as rows of the flat `x`."""
        flat = np.zeros((len(held), self.start.size))
        flat[:, self.index] = held
        return flat

    def _run(self, strengths: Vector, duals: int) -> tuple[Fits, Trail]:
        """With room for so many dual points."""
        objective, block, size, count = self.objective, self.block, self.index.size, self.lengths.size
        family, passes = objective.problem.family, self.counts[1]
        step, hessian = step_costs(block.n_rows, count, self.width)
        # However dear a Hessian is, the steps must end in time.
        traits = family.code, family.quadratic, objective.proximal is None, min(hessian / step, kernels.MOST_STEPS / 4)
        design = Design(self.columns[:count], self.lengths, block.y, block.weights, block.offset, *traits)
        rows = RowTerms(*self._rows, np.empty((count + 3, count + 1)), np.empty((4, TILE)))
        shares = rows.curvatures.reshape(-1, self.width) if self.width > 1 else None
        steps, fits = np.empty((kernels.MOST_STEPS, 2 + 2 * size)), empty_fits(strengths.size, size)
        trail = Trail(steps, self.counts, np.empty((block.n_rows, duals * self.width)), np.empty(duals))
        state = self.model, self.terms, self.factor
        solved = kernels.newton_path(design, rows, shares, *state, strengths, self.goal, fits, trail)
        objective.evaluations += int(self.counts[1] - passes)
        return first_fits(fits, solved), trail


def step_costs(rows: int, columns: int, width: int) -> tuple[float, float]:
    """In nanoseconds: a step of `NewtonSolver` with the factor that it has, and a new Hessian with its factor."""
    size = columns * width
    step = rows * width * (6 + columns / 2.5) + size * (size / 2 + 60)
    return step, rows * width * (width + 1) * columns * (columns + 8) / 56 + factor_cost(size)


def factor_cost(size: int) -> float:
    return size**2 * (size / 12 + 10)
