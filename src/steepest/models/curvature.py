"""A model's curvature at one point, measured on a sample or on all the rows."""

import math
from functools import cached_property, partial

import numpy as np

from steepest.arrays import EPSILON, Indices, Matrix, Vector
from steepest.descent.metric import BlockDiagonal, Metric
from steepest.descent.objective import Point
from steepest.models.costs import Plan
from steepest.models.metrics import ByScore, LowRank, denoised
from steepest.models.objective import LinearObjective
from steepest.models.problem import BLUR, Problem
from steepest.rows.block import Predictor
from steepest.rows.hessians import (
    Bend,
    diagonal_sums,
    gram_along,
    joint_gram,
    product_sums,
    separate_grams,
    shared_gram,
    sketch_sums,
)
from steepest.rows.source import Rows
from steepest.rows.storage import Columns

STANDS_OUT = 3.0
FEWEST_TO_DENOISE = 8


class Core:
    """The Hessian of `sample` over some columns and the intercept, across all scores.

    `index` places its variables in `x`. `metric` holds the other variables still.
    """

    def __init__(
        self, objective: LinearObjective, bend: Bend, sample: Rows, members: Indices, gram: Matrix | None = None
    ) -> None:
        problem = objective.problem
        self.columns = Columns.choose(members, problem.origin, problem.fit_intercept)
        (width, length), self.whole = problem.shape, members.size == problem.rows.n_columns
        self.index = np.arange(problem.size)
        if not self.whole:
            self.index = (length * np.arange(width)[:, None] + _with_intercept(objective, members)).ravel()
        if gram is None:
            gram = sample.total(partial(joint_gram, bend=bend, columns=self.columns))[0] * objective.per_weight
        self.gram = gram
        self.l2 = objective.l2[self.index]
        block = gram.copy()
        block.flat[:: len(block) + 1] += self.l2
        _finite(problem, block.diagonal())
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
        if problem.loss.width == 1:
            return None
        gauge: Vector = self.gram.diagonal().reshape(problem.loss.width, -1).mean(axis=0) / problem.loss.width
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
        shared = basis.reshape(problem.loss.width, columns.size, -1).sum(axis=0)
        total += (shared.T * gauge) @ shared
    return total


class Curvature:
    """The metric at `point` that `plan` pays for, and the `core` of it that a bound can rest on.

    A joint plan covers `members`, and holds the other columns still. Otherwise the block takes the columns
    with the most curvature, and the rest get their diagonal.
    """

    def __init__(self, objective: LinearObjective, point: Point, sample: Rows, plan: Plan, members: Indices) -> None:
        self.objective = objective
        self.point = point
        self.sample = sample
        self.plan = plan
        self.bend = objective.bend(point.x)
        self._members, self._gram = members, None
        self.metric: Metric = self._joint() if plan.joint else self._shared() if plan.shared else self._by_score()

    @cached_property
    def core(self) -> Core:
        return Core(self.objective, self.bend, self.sample, self._members, self._gram)

    @cached_property
    def diagonal(self) -> Vector:
        """The data's part of the Hessian's diagonal."""
        diagonal = np.zeros(self.objective.problem.size)
        diagonal[self.core.index] = self.core.gram.diagonal()
        return diagonal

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
        if problem.fit_intercept and (problem.rows.sparse or problem.loss.width > 1):
            roots[:, :-1] += roots[:, -1:] * np.abs(problem.origin)
        # The least is the rounding of the targets, or of the link.
        if problem.loss.quadratic:
            least = math.sqrt(totals.squares * objective.per_weight)
            spread = math.sqrt(objective.gain) * totals.deviation
        else:
            spread = math.sqrt(objective.gain * problem.loss.variance(totals.mean).sum())
            least = float(roots[:, -1].sum()) if problem.fit_intercept else 0.0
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
        if self.plan.share < 1 and problem.loss.width == 1 and core.index.size > FEWEST_TO_DENOISE:
            noise = (1 - self.plan.share) / self.sample.n_rows
            block = denoised(core.metric, noise, self.point.x[core.index], problem.fit_intercept)
            if block is not None:
                return BlockDiagonal(core.metric.diagonal, core.index, block)
        return core.metric

    def _shared(self) -> ByScore:
        """One Hessian for all the classes, scaled to each one's curvature. Classes within a factor of two share it."""
        objective, problem = self.objective, self.objective.problem
        columns, l2 = (
            Columns.choose(self._members, problem.origin, problem.fit_intercept),
            objective.l2[: problem.shape[1]],
        )
        gram, totals = self.sample.total(partial(shared_gram, bend=self.bend, columns=columns))
        gram *= objective.per_weight / len(totals)
        sizes = np.maximum(totals / (totals.mean() or 1.0), 1e-9)
        self.diagonal = _finite(problem, np.outer(sizes, gram.diagonal()).ravel())
        self._members, sizes = self._members[:0], np.exp2(np.round(np.log2(sizes))).tolist()
        parts = {size: BlockDiagonal(l2, np.arange(l2.size), size * gram + np.diag(l2)) for size in set(sizes)}
        return ByScore([parts[size] for size in sizes], None, objective.proximal is None)

    def _by_score(self) -> ByScore:
        objective, problem = self.objective, self.objective.problem
        l2, members = objective.l2[: problem.shape[1]], self._members
        diagonals, shifts = np.ones(problem.shape), None
        if self.plan.columns < problem.rows.n_columns:
            ridge = l2[: problem.rows.n_columns]
            total, means, variances = self._measure_columns()
            members = _stiffest(variances.sum(axis=0) / np.maximum(ridge, 1e-200), self.plan.columns)
            means[:, members] = 0.0
            shifts = problem.flatten(means, 0.0).reshape(problem.shape) if problem.fit_intercept else None
            if self.plan.rank:
                self._members = members
                return ByScore(self._low_rank(total, means, variances), shifts, len(total) > 1)
            diagonals = problem.flatten(_levelled(variances, ridge, problem.totals.counted), total).reshape(
                problem.shape
            )
        columns = Columns.choose(members, problem.origin, problem.fit_intercept)
        index = _with_intercept(objective, members)
        grams = self.sample.total(partial(separate_grams, bend=self.bend, columns=columns))[0] * objective.per_weight
        if members.size == problem.rows.n_columns:
            self.diagonal = _finite(problem, np.einsum("kjj->kj", grams).flatten())
        self._members, self._gram = (members, grams[0]) if len(grams) == 1 else (members[:0], None)
        blocks = grams + np.diag(l2[index])
        parts = [BlockDiagonal(own + l2, index, block) for own, block in zip(diagonals, blocks, strict=True)]
        return ByScore(parts, shifts, len(parts) > 1 and objective.proximal is None)

    def _measure_columns(self) -> tuple[Vector, Matrix, Matrix]:
        """From all the rows, for each score: its curvature, and the columns' means and spreads under that."""
        objective, problem = self.objective, self.objective.problem
        sums = problem.rows.total(partial(diagonal_sums, bend=self.bend))
        total, first, second = (_finite(problem, part * objective.per_weight) for part in sums)
        means = first / np.where(total > 0, total, 1.0)[:, None] * problem.fit_intercept
        variances = second - means * first
        variances[variances <= BLUR * second] = 0.0
        self.diagonal = problem.flatten(variances, total)
        return total, means, variances

    def _low_rank(self, total: Vector, means: Matrix, variances: Matrix) -> list[BlockDiagonal]:
        """A Nyström sketch of the scores' summed Hessian, and for each score the diagonal that this leaves."""
        objective, problem = self.objective, self.objective.problem
        l2, spread, sizes = objective.l2[: problem.shape[1]], variances.sum(axis=0), total / (total.sum() or 1.0)
        ridge = l2[: spread.size]
        scale = np.where(spread > 0, spread + ridge, np.inf) ** -0.5
        probes = np.random.default_rng(problem.seed).choice([-1.0, 1.0], (self.plan.rank, spread.size)) * scale
        moves = Predictor(probes, -probes @ (sizes @ means), problem.origin)
        (images,) = problem.rows.total(partial(sketch_sums, bend=self.bend, probes=moves))
        images *= objective.per_weight * (spread > 0)
        values, vectors = np.linalg.eigh(images @ probes.T)
        kept = values > 1e-10 * abs(values[-1])
        roots = (vectors[:, kept] / np.sqrt(values[kept])).T @ images
        left = np.maximum(1 - np.square(roots).sum(axis=0) / np.where(spread > 0, spread, 1.0), 1e-6)
        rest = problem.flatten(_levelled(variances * left, ridge, problem.totals.counted), total).reshape(problem.shape)
        # A row of zeros keeps the matrices from being empty.
        roots = np.pad(roots, ((0, 1), (0, problem.fit_intercept)))
        return [LowRank(own + l2, roots, size) for own, size in zip(rest, sizes, strict=True)]


def _levelled(variances: Matrix, ridge: Vector, n_rows: int) -> Matrix:
    """With far more columns than rows, the optimum lies in the span of the rows.

    Scaling columns apart leaves it, for directions where only the penalty pulls. So all but the stiffest columns,
    as many as there are rows, share out their curvature.
    """
    if not ridge.any() or 2 * n_rows >= ridge.size:
        return variances
    stiffness = variances.sum(axis=0) / np.maximum(ridge, 1e-200)
    level = np.minimum(stiffness, np.partition(stiffness, -n_rows)[-n_rows]).sum() / n_rows / len(variances)
    levelled: Matrix = np.maximum(variances, level * ridge)
    return levelled


def _finite(problem: Problem, sums: Vector) -> Vector:
    if not np.isfinite(sums.sum()):
        problem.refuse_values()
    return sums


def _with_intercept(objective: LinearObjective, members: Indices) -> Indices:
    problem = objective.problem
    return np.append(members, problem.rows.n_columns) if problem.fit_intercept else members


def _stiffest(stiffness: Vector, count: int) -> Indices:
    """Up to `count` columns. Where all are alike, a block of a few would only add its sample's noise."""
    if count >= stiffness.size or not count:
        return np.arange(min(count, stiffness.size))
    top = np.argpartition(-stiffness, [count, stiffness.size // 2])
    return np.sort(top[:count][stiffness[top[:count]] > STANDS_OUT * stiffness[top[stiffness.size // 2]]])
