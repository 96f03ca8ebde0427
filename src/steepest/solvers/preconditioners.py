"""Metrics: positive stand-ins `P` for the Hessian, in which a step is `−P⁻¹∇f`."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from scipy.linalg import lapack

from steepest.arrays import Indices, Mask, Matrix, Vector
from steepest.core.proximal import Proximal
from steepest.lazy import cached_property

# On a unit diagonal, rounding in the matrix blurs eigenvalues below about 1e-14. Low ones are
# measured again from the matrix's square root, where there is one, which resolves them down to NULL_IN_ROOT.
DOUBTFUL = 1e-9
NULL = 1e-13
NULL_IN_ROOT = 1e-22
REMEASURED_BELOW = 1e-6, 1e-13


class Preconditioner(Protocol):
    @property
    def complete(self) -> bool:
        """Whether `P` has the Hessian's size and all of its couplings, so that a full step is trusted."""

    def multiply(self, vector: Vector) -> Vector:
        """`P @ vector`."""

    def solve(self, gradient: Vector) -> Vector:
        """`P⁻¹ @ gradient`, as a new array, with no step along directions where `P` is null."""

    def among(self, free: Mask) -> "Preconditioner":
        """The metric with the other variables held still."""

    def proximal_step(self, x: Vector, gradient: Vector, proximal: Proximal) -> Vector:
        """The step `d` that minimises `gradient·d + ½ dᵀPd + proximal(x + d)`."""


class Factor:
    """A positive semi-definite matrix, factored on a unit diagonal so that units do not matter.

    If the matrix is `AᵀA`, `remeasure(V)` should return `(AV)ᵀ(AV)`.
    """

    def __init__(self, matrix: Matrix, remeasure: Callable[[Matrix], Matrix] | None = None) -> None:
        diagonal = matrix.diagonal()
        self.scale = 1.0 / np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
        unit = matrix * self.scale
        unit *= self.scale[:, None]
        self.triangle, failed = lapack.dpotrf(unit.T, lower=True, clean=False)
        self.root: Matrix | None = None
        self.null = np.empty((len(matrix), 0))
        if failed or not self._well_conditioned():
            self._decompose(unit, remeasure)

    def _well_conditioned(self) -> bool:
        pivot = float(self.triangle.diagonal().min()) ** 2
        # Large pivots all but rule out a tiny eigenvalue, and spare the estimate.
        return pivot > 1e-3 or (pivot > DOUBTFUL and lapack.dpocon(self.triangle, 1.0, "L")[0] > DOUBTFUL / 100)

    def _decompose(self, unit: Matrix, remeasure: Callable[[Matrix], Matrix] | None) -> None:
        """Eliminate the variables that are clearly independent, and look closely at the directions left."""
        triangle, pivots, rank, _ = lapack.dpstrf(unit.T, tol=REMEASURED_BELOW[0], lower=True)
        clear, rest = pivots[:rank] - 1, pivots[rank:] - 1
        root, left = np.zeros((len(unit), rank)), np.zeros((len(unit), rest.size))
        if rank:
            root[clear] = np.tril(lapack.dtrtri(triangle[:rank, :rank], lower=True)[0]).T
        left[clear], left[rest] = -root[clear] @ triangle[rank:, :rank].T, np.eye(rest.size)
        left, values = np.linalg.qr(left)[0], np.zeros(rest.size)
        for ceiling in REMEASURED_BELOW:
            low = values < ceiling
            if low.any():
                basis = left[:, low]
                small = basis.T @ unit @ basis if remeasure is None else remeasure(basis * self.scale[:, None])
                values[low], turn = np.linalg.eigh(small)
                left[:, low] = basis @ turn
            if remeasure is None or not (values > NULL_IN_ROOT / 100).any():
                break
        kept = values > (NULL if remeasure is None else NULL_IN_ROOT)
        root, null = np.hstack([root, left[:, kept] / np.sqrt(values[kept])]), left[:, ~kept]
        root -= null @ (null.T @ root)
        self.root, self.null = root * self.scale[:, None], null * self.scale[:, None]

    def solve(self, right: Vector) -> Vector:
        """For one vector, or for each row of a table."""
        if self.root is not None:
            return (right @ self.root) @ self.root.T
        solution: Vector = lapack.dpotrs(self.triangle, (right * self.scale).T, lower=True)[0].T * self.scale
        return solution

    def inverse(self) -> Matrix:
        """The inverse on the directions that are not null."""
        root = self.root
        if root is None:
            root = (np.tril(lapack.dtrtri(self.triangle, lower=True)[0]) * self.scale).T
        return root @ root.T


class BlockDiagonal:
    """A dense `block` for the variables in `members`, which rise, and `diagonal` for the rest."""

    def __init__(
        self,
        diagonal: Vector,
        members: Indices | None = None,
        block: Matrix | None = None,
        remeasure: Callable[[Matrix], Matrix] | None = None,
    ) -> None:
        self.diagonal = diagonal
        self.members = np.empty(0, np.intp) if members is None else members
        self.block = np.empty((0, 0)) if block is None else block
        self.remeasure = remeasure
        self._all_in_block = self.members.size == diagonal.size
        # Variables outside the block that have no curvature never move.
        self.complete = self._all_in_block or not np.delete(diagonal, self.members).any()
        self._last_step: tuple[Vector, Vector] | None = None
        self._last_subset: tuple[Mask, BlockDiagonal] | None = None

    @cached_property
    def factor(self) -> Factor:
        return Factor(self.block, self.remeasure)

    @cached_property
    def _reciprocal(self) -> Vector:
        return np.divide(1.0, self.diagonal, out=np.zeros(self.diagonal.size), where=self.diagonal > 0)

    def multiply(self, vector: Vector) -> Vector:
        product = self.diagonal * vector
        product[self.members] = self.block @ vector[self.members]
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
            subset = BlockDiagonal(self.diagonal * free, self.members[kept], self.block[kept][:, kept])
            self._last_subset = free, subset
        return self._last_subset[1]

    def proximal_step(self, x: Vector, gradient: Vector, proximal: Proximal) -> Vector:
        if self._last_step is None or self._last_step[0] is not gradient:
            self._last_step = gradient, self._proximal_target(x, gradient, proximal) - x
        return self._last_step[1]

    def _proximal_target(self, x: Vector, gradient: Vector, proximal: Proximal) -> Vector:
        target = proximal.step(x - gradient * self._reciprocal, self._reciprocal)
        if self.members.size:
            from steepest.solvers.active_set import minimise_quadratic

            inside = self.members
            target[inside] = minimise_quadratic(self.block, x[inside], gradient[inside], proximal[inside])
        return target
