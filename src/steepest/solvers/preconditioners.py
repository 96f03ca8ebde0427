"""Preconditioners: positive stand-ins `P` for the Hessian, in which a step is `−P⁻¹∇f`."""

from typing import Protocol

import numpy as np

from steepest.arrays import Indices, Mask, Matrix, Vector
from steepest.core.proximal import Proximal
from steepest.lazy import cached_property
from steepest.solvers.cholesky import PivotedCholesky, SquareRoot


class Preconditioner(Protocol):
    @property
    def complete(self) -> bool:
        """Whether `P` has the Hessian's size and all of its couplings, so that a full step is trusted."""

    def multiply(self, vector: Vector) -> Vector:
        """`P @ vector`."""

    def solve(self, gradient: Vector) -> Vector:
        """`P⁻¹ @ gradient`, as a new array, with no step along directions where `P` is null."""

    def among(self, free: Mask) -> "Preconditioner":
        """`P` with the other variables held still."""

    def proximal_step(self, x: Vector, gradient: Vector, proximal: Proximal) -> Vector:
        """The step `d` that minimises `gradient·d + ½ dᵀPd + proximal(x + d)`."""


class BlockDiagonal:
    """A dense `block` for the variables in `members`, which rise, and `diagonal` for the rest."""

    def __init__(
        self,
        diagonal: Vector,
        members: Indices | None = None,
        block: Matrix | None = None,
        square_root: SquareRoot | None = None,
    ) -> None:
        self.diagonal = diagonal
        self.members = np.empty(0, np.intp) if members is None else members
        self.block = np.empty((0, 0)) if block is None else block
        self.square_root = square_root
        self._all_in_block = self.members.size == diagonal.size
        # Variables outside the block that have no curvature never move.
        self.complete = self._all_in_block or np.count_nonzero(diagonal) == np.count_nonzero(diagonal[self.members])
        self._last_step: tuple[Vector, Proximal, Vector] | None = None
        self._last_subset: tuple[Mask, BlockDiagonal] | None = None

    @cached_property
    def factor(self) -> PivotedCholesky:
        return PivotedCholesky(self.block, self.square_root)

    @cached_property
    def _reciprocal(self) -> Vector:
        return np.divide(1.0, self.diagonal, out=np.zeros(self.diagonal.size), where=self.diagonal > 0)

    def multiply(self, vector: Vector) -> Vector:
        product = self.diagonal * vector
        product[self.members] = self._block_times(vector[self.members])
        return product

    def solve(self, gradient: Vector) -> Vector:
        if self._all_in_block:
            return self.factor.solve(gradient)
        solution = gradient * self._reciprocal
        if self.members.size:
            solution[..., self.members] = self.factor.solve(gradient[..., self.members])
        return solution

    def among(self, free: Mask) -> "BlockDiagonal":
        if self._last_subset is None or not np.array_equal(self._last_subset[0], free):
            kept = np.flatnonzero(free[self.members])
            subset = self.members[kept], self.block[kept][:, kept], self._square_root_among(kept)
            self._last_subset = free, BlockDiagonal(self.diagonal * free, *subset)
        return self._last_subset[1]

    def proximal_step(self, x: Vector, gradient: Vector, proximal: Proximal) -> Vector:
        if self._last_step is None or self._last_step[0] is not gradient or self._last_step[1] is not proximal:
            step, inside = proximal.step(x - gradient * self._reciprocal, self._reciprocal) - x, self.members
            if inside.size:
                step[inside] = self._block_step(x[inside], gradient[inside], proximal[inside])
            self._last_step = gradient, proximal, step
        return self._last_step[2]

    def _block_times(self, vector: Vector) -> Vector:
        return self.block @ vector

    def _square_root_among(self, kept: Indices) -> SquareRoot | None:
        return None

    def _block_step(self, x: Vector, gradient: Vector, proximal: Proximal) -> Vector:
        from steepest.solvers.active_set import minimise_quadratic  # It loads Numba, which most functions never need.

        return minimise_quadratic(self.block, x, gradient, proximal) - x


class FactoredBlock(BlockDiagonal):
    """`plain`, working from its block's factor throughout. That is slower, but keeps the directions that are weak."""

    def __init__(self, plain: BlockDiagonal) -> None:
        super().__init__(plain.diagonal, plain.members, plain.block)
        self.factor = plain.factor

    def _block_times(self, vector: Vector) -> Vector:
        return (self.factor.upper @ vector) @ self.factor.upper

    def _square_root_among(self, kept: Indices) -> SquareRoot:
        return SquareRoot.of(self.factor.upper[:, kept])

    def _block_step(self, x: Vector, gradient: Vector, proximal: Proximal) -> Vector:
        from steepest.solvers.active_set import minimise_quadratic, step_by_factor

        guess = minimise_quadratic(self.block, x, gradient, proximal)
        return step_by_factor(self.factor.upper, x, gradient, proximal, guess)
