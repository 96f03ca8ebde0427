"""Newton steps in the span of the rows, for a table with fewer rows than columns.

The Hessian is `D + AᵀWA`, for the L2 weights `D` and the rows `A`. By the Woodbury identity a step needs only the
small matrix `K = A D⁻¹Aᵀ`, which is found once. The bound rests on none of this.
"""

from functools import partial

import numpy as np
from scipy.linalg import lapack

from steepest.arrays import Mask, Matrix, Vector
from steepest.core.proximal import Proximal
from steepest.lazy import cached_property
from steepest.linear.objective import LinearObjective
from steepest.rows.block import Block
from steepest.rows.hessians import Expansion, row_curvatures
from steepest.rows.sampling import glimpse
from steepest.solvers.cholesky import PivotedCholesky, solve_by

# The identity loses as many digits as a column's curvature is above its part of `D`, so `D` is at least this share.
# A column with no penalty loses only half as many.
LEAST_DAMPING = 1e-12
# With kinks, the damping starts at this share of the rows' mean eigenvalue and falls by the next.
FIRST_DAMPING, DAMPING_FALL = 1e-3, 0.05
MOST_DAMPINGS, MOST_DUAL_STEPS = 20, 40


class RowSpace:
    """What one fit keeps from step to step: the rows that have weight, about the origin, and `K`.

    It is `damped` if some penalty is too weak beside its column for the identity, so that steps are inexact.
    """

    def __init__(self, objective: LinearObjective) -> None:
        problem = objective.problem
        block = Block.join(*problem.rows.total(partial(glimpse, spacing=1)))
        if not block.weights.all():
            block = block.take(kept := np.flatnonzero(block.weights), np.ones(kept.size))
        self.block, self.rows = block, block.X.dense(problem.all_columns)
        self.squared_rows = np.square(self.rows)
        expected = objective.per_weight * (problem.family.information(problem.totals.mean).mean() or 1.0)
        squares = problem.finite(expected * block.weights @ self.squared_rows)
        self.squares = np.where(squares > 0, squares, 1.0)
        self.l2 = objective.l2[: problem.shape[1]]
        self.ridge = np.maximum(self.l2, np.where(self.l2 > 0, LEAST_DAMPING, LEAST_DAMPING**0.5) * self.squares)
        if problem.fit_intercept:
            # Far looser than all the columns together is as good as free, and costs fewer digits.
            self.ridge[-1] = self.squares[-1] / np.clip(
                100 * (self.squares / self.ridge)[:-1].sum(), 1e6, 1 / LEAST_DAMPING
            )
        self.damped = bool(((self.ridge > self.l2) & (self.l2 > 0) & (squares > 0)).any())
        self.damping = self.first_damping = FIRST_DAMPING * self.squares.size / block.n_rows

    @cached_property
    def kernel(self) -> Matrix:
        return _kernel(self.rows, self.ridge)


class RowSpaceHessian:
    """The Hessian over the `free` variables. Softmax follows Rasmussen and Williams (2006), section 3.5."""

    complete = True

    def __init__(self, space: RowSpace, curvatures: Matrix, free: Mask | None = None) -> None:
        self.space, self.curvatures, self.free = space, curvatures, free
        self.roots = np.sqrt(curvatures.T)
        self._last_step: tuple[Vector, Vector] | None = None

    @classmethod
    def at(cls, space: RowSpace, expansion: Expansion, per_weight: float) -> "RowSpaceHessian":
        return cls(space, per_weight * row_curvatures(space.block, expansion))

    @property
    def diagonal(self) -> Vector:
        """The data's part of it."""
        own = self.curvatures
        if own.shape[1] > 1:
            own = own * (1 - own / np.maximum(own.sum(axis=1, keepdims=True), 1e-300))
        diagonal: Vector = (own.T @ self.space.squared_rows).ravel()
        return diagonal

    def multiply(self, vector: Vector) -> Vector:
        """For one score, as are `among` and `proximal_step`."""
        rows = self.space.rows
        product: Vector = self.space.ridge * vector + (self.curvatures[:, 0] * (rows @ vector)) @ rows
        return product

    def among(self, free: Mask) -> "RowSpaceHessian":
        return RowSpaceHessian(self.space, self.curvatures, free)

    def solve(self, gradient: Vector) -> Vector:
        rows, reach = self.space.rows, (1.0 if self.free is None else self.free) / self.space.ridge
        table = gradient.reshape(len(self.roots), -1)
        shifts = self._by_score((table * reach) @ rows.T)
        if len(table) == 1:
            step: Vector = (gradient - shifts[0] @ rows) * reach
            return step
        shifts -= self._by_score(np.broadcast_to(self._coupling.solve(shifts.sum(axis=0)), shifts.shape))
        steps = (table - shifts @ rows) * reach
        return np.ravel(steps - steps.mean(axis=0))

    def _by_score(self, scores: Matrix) -> Matrix:
        """`(K + W⁻¹)⁻¹` times each row of `scores`, for that score's own weights `W`."""
        pieces = zip(self._triangles, self.roots * scores, strict=True)
        return self.roots * [solve_by(triangle, right) for triangle, right in pieces]

    @cached_property
    def _triangles(self) -> list[Matrix]:
        space, free = self.space, self.free
        kernel = space.kernel if free is None else _kernel(space.rows[:, free], space.ridge[free])
        return [_triangle(kernel, roots) for roots in self.roots]

    @cached_property
    def _coupling(self) -> PivotedCholesky:
        """The sum of those matrices over the classes."""
        half = np.zeros(self._triangles[0].shape, order="F")
        for triangle, roots in zip(self._triangles, self.roots, strict=True):
            inverse = lapack.dpotri(triangle, lower=True)[0]
            inverse *= roots
            inverse *= roots[:, None]
            half += inverse
        return PivotedCholesky(half + np.tril(half, -1).T)

    def proximal_step(self, x: Vector, gradient: Vector, proximal: Proximal) -> Vector:
        """By proximal points with a falling damping, as in Li, Sun and Toh (2018). The next call goes on from it."""
        if self._last_step is None or self._last_step[0] is not gradient:
            space = self.space
            kinked = (proximal.l1 > 0) | np.isfinite(proximal.lower) | np.isfinite(proximal.upper)
            dual = _DualNewton(space.rows * self.roots.T, x, proximal)
            begun = False
            for _ in range(MOST_DAMPINGS):
                extra = np.maximum(space.damping * space.squares * kinked - space.ridge, 0.0)
                solved = dual.solve(gradient - extra * dual.step, space.ridge + extra)
                if (solved and not extra.any()) or (begun and not solved):
                    break
                begun = solved
                space.damping *= DAMPING_FALL if solved else DAMPING_FALL**-2
            space.damping = min(space.damping / DAMPING_FALL ** (1 if solved else 2), space.first_damping)
            self._last_step = gradient, dual.step
        return self._last_step[1]


class _DualNewton:
    """Minimises `gradient·step + ½ Σ ridge·step² + ½ |rows @ step|² + proximal(x + step)`.

    Given the `moves` of the rows' scores, each variable is solved by itself. Semismooth Newton steps find the moves.
    """

    def __init__(self, rows: Matrix, x: Vector, proximal: Proximal) -> None:
        self.rows, self.x, self.proximal = rows, x, proximal
        self.moves, self.step = np.zeros(len(rows)), np.zeros(x.size)

    def solve(self, gradient: Vector, ridge: Vector) -> bool:
        """From the last solution. It keeps that if it fails."""
        rows, x, proximal, reach = self.rows, self.x, self.proximal, 1 / ridge
        moves, slope = self.moves, gradient + self.moves @ rows
        kernel, free = np.zeros((len(rows), len(rows))), np.zeros(x.size, bool)

        def best(slope: Vector) -> Vector:
            return proximal.step(x - slope * reach, reach)

        target = best(slope)
        for _ in range(MOST_DUAL_STEPS):
            was_free, free = free, proximal.free(target)
            for sign, changed in ((1, free & ~was_free), (-1, was_free & ~free)):
                kernel += sign * _kernel(rows[:, changed], ridge[changed])
            miss = rows @ (target - x) - moves
            change = solve_by(_triangle(kernel, np.ones(len(rows))), miss)
            turn, length, before = change @ rows, 1.0, target
            target = best(slope + turn)
            if np.array_equal(proximal.free(target), free) and np.array_equal(target[~free], before[~free]):
                self.moves, self.step = moves + change, target - x
                return True
            # The dual is concave, so its slope along the line says whether the step has gone too far.
            while turn @ (target - x) < change @ (moves + length * change) - 0.5 * (change @ miss) and length > 1e-12:
                length /= 2
                target = best(slope + length * turn)
            moves, slope = moves + length * change, slope + length * turn
        return False


def _kernel(rows: Matrix, ridge: Vector) -> Matrix:
    scaled = rows / np.sqrt(ridge)
    return scaled @ scaled.T


def _triangle(kernel: Matrix, roots: Vector) -> Matrix:
    """The Cholesky factor of `I + diag(roots)·kernel·diag(roots)`, with zeros above it."""
    matrix = kernel * roots
    matrix *= roots[:, None]
    matrix.flat[:: len(matrix) + 1] += 1.0
    triangle: Matrix = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)[0]
    return triangle
