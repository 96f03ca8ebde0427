"""An L1 penalty on many columns: Newton steps on the few that are wanted, and one product to check all the others."""

import math
from functools import partial

import numpy as np

from steepest.arrays import Array, Indices, Matrix, Vector
from steepest.linear.dense.kernels import Fits
from steepest.linear.dense.solvers import (
    AS_IT_IS,
    Accuracy,
    Descent,
    NewtonSolver,
    empty_fits,
    empty_triangle,
    first_fits,
    one_step,
)
from steepest.linear.objective import LinearObjective
from steepest.linear.optimality.fenchel import combined, penalty_gap
from steepest.rows.block import Block
from steepest.rows.storage import Columns

FEWEST_ENTRANTS = 32
FIRST_SPAN = 8
# A column whose slope is this close to its L1 weight is likely to be wanted.
CLOSE = 0.9


class WorkingSetSolver(NewtonSolver):
    """The set only grows, so its Hessian gains rows and its factor is kept. Fits are checked a span at a time."""

    def __init__(
        self,
        objective: LinearObjective,
        start: Vector,
        accuracy: Accuracy,
        block: Block,
        most_columns: float = math.inf,
    ) -> None:
        self.most_columns = most_columns
        super().__init__(objective, start, accuracy, block)

    def _begin(self) -> None:
        objective, problem, n_rows = self.objective, self.objective.problem, self.block.n_rows
        assert objective.proximal is not None
        self.kinks = objective.proximal[: problem.rows.n_columns]
        # What turns a slope into a share of the L1 weight, in each direction that the bounds leave open.
        self.rising, self.falling = (self.kinks.upper > 0) / self.kinks.l1, (self.kinks.lower < 0) / self.kinks.l1
        self.first = objective.evaluate(self.start)
        self.slope = self._by_column(self.first.gradient)
        # A product with several vectors subtracts the origin only afterwards, so the origin counts in its rounding.
        squares = problem.rows.total(partial(_squares, centre=problem.origin))[0]
        self.sizes = np.sqrt(squares) + math.sqrt(n_rows) * np.abs(problem.origin)
        self.outside, self.span = np.ones(problem.rows.n_columns, bool), FIRST_SPAN
        self.needed = np.flatnonzero((self.kinks.l1 == 0) | self._by_column(self.start).any(axis=0))
        self.columns, self.lengths = np.empty((0, n_rows)), np.empty(0)
        self._hold(np.arange(0), 0, np.empty((0, 0)), np.empty(0))

    def solve(self, strengths: Vector) -> Fits:
        fits, done = empty_fits(strengths.size, self.start.size), 0
        while done < strengths.size and self._grow(ahead := strengths[done : done + self.span]):
            batch, trail = self._run(ahead, ahead.size)
            if not batch.gaps.size:
                break
            count = self._check(batch, ahead, trail.duals, trail.blurs)
            passed, places = first_fits(batch, count), slice(done, done + count)
            fits.x[places], fits.values[places], fits.gaps[places] = self._flat(passed.x), passed.values, passed.gaps
            done += count
            if count < batch.gaps.size:
                self.span, self.model.x[:] = max(count, FIRST_SPAN // 2), batch.x[count]
            elif count < ahead.size:
                break
            else:
                self.span = max(self.span, 3 * count // 2)
        return first_fits(fits, done)

    def descend(self) -> Descent | None:
        fits, objective, first = self.solve(AS_IT_IS), self.objective, self.first
        if not fits.gaps.size:
            return None
        gradient = objective.problem.flatten(self.slope, 0.0)
        gradient[self.index] = self.model.gradient
        return one_step(self.start, first.gradient - objective.l2 * self.start, first.value, fits, gradient)

    def _by_column(self, flat: Vector) -> Matrix:
        return flat.reshape(self.width, -1)[:, : self.kinks.l1.size]

    def _grow(self, ahead: Vector) -> bool:
        """Take in the columns that are needed, and those with the steepest slopes. False if there is no room."""
        eagerness = np.maximum(-self.slope * self.rising, self.slope * self.falling).max(axis=0)
        wanted: Indices = np.flatnonzero(self.outside & (eagerness > CLOSE * ahead[-1]))
        # A path can learn from each span which columns are next. One fit must guess, and each guess costs a pass.
        face = int(self.factor.size[0])
        most = max(FEWEST_ENTRANTS, face // 3 if ahead.size > 1 else max(face, eagerness.size // 64))
        # Under an L2 part, most of the columns that pull past their L1 weight will stay.
        if wanted.size > 4 * self.most_columns and self.objective.l2.any():
            return False
        if wanted.size > most:
            wanted = wanted[np.argpartition(-eagerness[wanted], most)[:most]]
        members = np.sort(np.array(list({*wanted.tolist(), *self.needed.tolist()}), np.intp))
        if self.lengths.size + members.size > self.most_columns:
            return False
        if members.size or not self.index.size:
            self._include(members)
        self.outside[members], self.needed = False, members[:0]
        return bool(self.index.size and np.isfinite(self.sizes.sum()))

    def _include(self, members: Indices) -> None:
        """Add some columns, in rising order. The intercept comes with the first."""
        problem, first, known = self.objective.problem, self.lengths.size, self.index.size
        columns = Columns.choose(members, problem.origin, problem.fit_intercept and not first)
        count, hessian, triangle = first + columns.size, self.model.hessian, self.factor.triangle
        if count > len(self.columns):
            room = min(2 * count, problem.shape[1])
            self.columns = _enlarged(self.columns[:first], (room, self.block.n_rows))
            hessian = _enlarged(hessian[:known, :known], (room * self.width,) * 2)
            triangle = _enlarged(triangle, empty_triangle(len(hessian)).shape)
        added = self.columns[first:count]
        self.block.X.dense(columns, added.T)
        self.lengths = np.concatenate([self.lengths, np.sqrt(np.vecdot(added, added))])
        places = problem.with_intercept(members) if columns.ones else members
        index = (places[:, None] + problem.shape[1] * np.arange(self.width)).ravel()
        self._hold(np.concatenate([self.index, index]), known, hessian, triangle)

    def _check(self, batch: Fits, strengths: Vector, duals: Matrix, blurs: Vector) -> int:
        """Add the other columns' part to each gap, and count the fits that pass before one fails."""
        objective, count = self.objective, batch.gaps.size
        objective.evaluations += 1
        task = partial(_slopes, duals=duals[:, : count * self.width], centre=objective.centre)
        slopes = objective.problem.rows.total(task)[0].reshape(count, self.width, -1)
        limits = np.where(self.outside, self.kinks.l1, np.inf)
        steepest = np.maximum(slopes.max(axis=1), -slopes.min(axis=1)) if self.width > 1 else np.abs(slopes[:, 0])
        steepest += blurs[:count, None] * self.sizes
        near = steepest > strengths[:count, None] * limits
        for place in np.flatnonzero(near.any(axis=1)).tolist():
            columns, strength, value = np.flatnonzero(near[place]), strengths[place], batch.values[place]
            slope, columns = slopes[place][:, columns].ravel(), np.tile(columns, self.width)
            kinks, errors, zeros = self.kinks[columns], blurs[place] * self.sizes[columns], np.zeros(columns.size)
            penalty = strength * kinks.l1, strength * objective.l2[columns], kinks.lower, kinks.upper
            batch.gaps[place] = combined(batch.gaps[place], penalty_gap(zeros, slope, errors, value, *penalty))
            # A slope beyond its L1 weight means a coefficient that is not zero, however little it would gain.
            excess = strength * np.abs(kinks.steepest_gradient(zeros, slope / strength))
            if not batch.gaps[place] <= self.goal.tol * value or (excess > 2 * errors).any():
                self.slope, self.needed = slopes[place], columns[[np.argmax(excess / kinks.l1)]]
                return int(place)
        self.slope = slopes[-1]
        return count


def _squares(block: Block, centre: Vector) -> tuple[Vector]:
    return (block.X.squares(np.ones((block.n_rows, 1)), centre)[0],)


def _slopes(block: Block, duals: Matrix, centre: Vector) -> tuple[Matrix]:
    return (block.X.accumulate(np.ascontiguousarray(duals[block.first_row :][: block.n_rows]), centre),)


def _enlarged(array: Array, shape: tuple[int, ...]) -> Array:
    larger = np.empty(shape)
    larger[tuple(map(slice, array.shape))] = array
    return larger
