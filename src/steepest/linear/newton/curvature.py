"""A model's curvature at one point, measured on a sample or on all the rows."""

import math
from functools import partial

import numpy as np

from steepest.arrays import EPSILON, Indices, Matrix, Vector
from steepest.core.objective import Point
from steepest.lazy import cached_property
from steepest.linear.costs import Plan
from steepest.linear.newton.approximations import approximate
from steepest.linear.newton.preconditioners import denoised
from steepest.linear.objective import LinearObjective
from steepest.rows.hessians import Bend, gram_along, joint_gram, neuron_hessian, product_sums
from steepest.rows.sources.base import Rows
from steepest.rows.storage import Columns
from steepest.solvers.preconditioners import BlockDiagonal, Preconditioner

FEWEST_TO_DENOISE = 8


class Core:
    """The Hessian of `sample` over some columns and the intercept, across all scores.

    `index` places its variables in `x`. `metric` holds the other variables still.
    """

    def __init__(
        self, objective: LinearObjective, bend: Bend, sample: Rows, members: Indices, gram: Matrix | None = None
    ) -> None:
        problem = objective.problem
        self.columns = problem.columns(members)
        (width, length), self.whole = problem.shape, members.size == problem.rows.n_columns
        self.index = np.arange(problem.size)
        if not self.whole:
            self.index = (length * np.arange(width)[:, None] + problem.with_intercept(members)).ravel()
        if gram is None:
            gram = sample.total(partial(joint_gram, bend=bend, columns=self.columns))[0] * objective.per_weight
        self.gram = gram
        self.l2 = objective.l2[self.index]
        block = gram.copy()
        block.flat[:: len(block) + 1] += self.l2
        problem.finite(block.diagonal())
        gauge = self._gauge(objective)
        if gauge is not None:
            slots = np.arange(self.columns.size)
            block.reshape(width, slots.size, width, slots.size)[:, slots, :, slots] += gauge[:, None, None]
        remeasure = partial(_remeasure, objective, bend, self.columns, self.l2, gauge)
        self.metric = BlockDiagonal(np.zeros(problem.size), self.index, block, remeasure)

    @property
    def doubtful(self) -> bool:
        """Whether the matrix is singular, or nearly."""
        return bool(self.index.size) and self.metric.factor.root is not None

    def _gauge(self, objective: LinearObjective) -> Vector | None:
        """Curvature for moving every class's coefficient alike, which the data cannot see.

        The gradient has no part that way, so this changes no step. With kinks that holds for the intercept only.
        """
        problem = objective.problem
        if problem.family.width == 1:
            return None
        gauge: Vector = self.gram.diagonal().reshape(problem.family.width, -1).mean(axis=0) / problem.family.width
        if objective.proximal is not None:
            gauge[: self.columns.members.size] = 0.0
        return gauge


def _remeasure(
    objective: LinearObjective, bend: Bend, columns: Columns, l2: Vector, gauge: Vector | None, basis: Matrix
) -> Matrix:
    """A core's matrix along `basis`. It takes all the rows, since a direction may be null only in the sample."""
    problem = objective.problem
    task = partial(gram_along, bend=bend, columns=columns, basis=basis)
    total = problem.rows.total(task)[0] * objective.per_weight + (basis.T * l2) @ basis
    if gauge is not None:
        shared = basis.reshape(problem.family.width, columns.size, -1).sum(axis=0)
        total += (shared.T * gauge) @ shared
    return total


class Curvature:
    """The metric at `point` that `plan` pays for, and the `core` of it that a bound can rest on.

    A joint plan covers `members`, and holds the other columns still.
    """

    def __init__(self, objective: LinearObjective, point: Point, sample: Rows, plan: Plan, members: Indices) -> None:
        self.objective = objective
        self.point = point
        self.sample = sample
        self.plan = plan
        self.bend = objective.bend(point.x)
        self._members = members
        self._gram: Matrix | None = None
        self.metric: Preconditioner
        if plan.joint:
            self.metric = self._joint()
        else:
            self.metric, self.diagonal, self._members, self._gram = approximate(objective, self.bend, sample, plan)
            if self._gram is None and objective.few_are_free:
                self._members = np.flatnonzero(objective.unpenalised[: objective.problem.rows.n_columns])

    @cached_property
    def core(self) -> Core:
        return Core(self.objective, self.bend, self.sample, self._members, self._gram)

    @cached_property
    def diagonal(self) -> Vector:
        """The data's part of the Hessian's diagonal."""
        diagonal = np.zeros(self.objective.problem.size)
        diagonal[self.core.index] = self.core.gram.diagonal()
        return diagonal

    @property
    def true_hessian(self) -> Matrix:
        """The neuron's Hessian over the core, of which the metric holds only the Gauss-Newton part."""
        return self.core.metric.block + self._beyond_gauss_newton

    @cached_property
    def _beyond_gauss_newton(self) -> Matrix:
        task = partial(neuron_hessian, bend=self.bend, columns=self.core.columns)
        return self.sample.total(task)[0] * self.objective.per_weight

    def repenalise(self) -> None:
        """Rebuild a joint metric for the objective's new penalty."""
        self.core = Core(self.objective, self.bend, self.sample, self._members, self.core.gram)
        self.metric = self._joint()

    def grain(self, x: Vector) -> float:
        """How far rounding may move the scores at `x`, in units where a move `d` costs about `d²/2`."""
        by_variable, least, most = self._sensitivity
        # Coefficients that have run off must not excuse whatever they do to the loss.
        return EPSILON * least + min(EPSILON * float(np.abs(x) @ by_variable), most)

    @cached_property
    def _sensitivity(self) -> tuple[Vector, float, float]:
        objective, problem = self.objective, self.objective.problem
        roots, totals = np.sqrt(np.abs(self.diagonal)).reshape(problem.shape), problem.totals
        if problem.fit_intercept and (problem.rows.sparse or problem.family.width > 1):
            roots[:, :-1] += roots[:, -1:] * np.abs(problem.origin)
        # The least is the rounding of the targets, or of the link.
        if problem.family.quadratic:
            least = math.sqrt(totals.squares * objective.per_weight)
            spread = math.sqrt(objective.gain) * totals.deviation
        else:
            spread = math.sqrt(objective.gain * problem.family.information(totals.mean).sum())
            # Far from the optimum the curvature can be any size, and says nothing of the rounding there.
            least = min(float(roots[:, -1].sum()), len(roots) * spread or math.inf) if problem.fit_intercept else 0.0
        return roots.ravel(), least, 1e-7 * spread + EPSILON * least

    def decrement(self, point: Point) -> float:
        """Twice the fall in the value that the metric predicts for a full step."""
        proximal = self.objective.proximal
        if proximal is None:
            return float(point.gradient @ self.metric.solve(point.gradient))
        return max(-self.objective.slope(point, self.metric.proximal_step(point.x, point.gradient, proximal)), 0.0)

    def multiply(self, step: Vector, now: Vector) -> tuple[Vector, float]:
        """The sample's Hessian times `step`, and the duality gap that this shift costs at `now`."""
        objective = self.objective
        there = self.bend.at if now is self.point.x else objective.predictor(now)
        task = partial(product_sums, bend=self.bend, step=objective.predictor(step), now=there)
        by_weights, by_intercept, cost = self.sample.total(task)
        return objective.problem.flatten(by_weights, by_intercept) * objective.per_weight, cost * objective.per_weight

    def _joint(self) -> BlockDiagonal:
        core, problem = self.core, self.objective.problem
        if self.plan.share < 1 and problem.family.width == 1 and core.index.size > FEWEST_TO_DENOISE:
            noise = (1 - self.plan.share) / self.sample.n_rows
            block = denoised(core.metric, core.l2, noise, self.point.x[core.index], problem.fit_intercept)
            if block is not None:
                return BlockDiagonal(core.metric.diagonal, core.index, block)
        return core.metric
