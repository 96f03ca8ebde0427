"""Residuals near a point as a linear function of the step: the QR factors of their Jacobian, and its rank.

A table has a line of derivatives for each parameter, and then the residuals. BLAS and LAPACK are called directly,
since on a few parameters NumPy's wrappers take longer than the work.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dasum, ddot
from scipy.linalg.lapack import dgeqrf, dpotrf, dtrtri

from steepest.arrays import EPSILON, Matrix, Vector
from steepest.core.objective import Point

# Up to this sum of variance inflation factors the normal equations keep half the digits, at a fraction of the cost.
WELL_CONDITIONED = EPSILON**-0.5
# A singular value counts if it is the first multiple of the Jacobian's error, and below the second may be that alone.
RANK_MARGIN, NOISE_MARGIN = 8.0, 2.0
# Steps ignore no direction on account of a larger error than this. Damping makes a doubtful one harmless.
MOST_IGNORED = math.sqrt(EPSILON)
# The rows that are factored at a time.
SHORT_SUM = 64


@dataclass(slots=True, eq=False)
class Factors:
    """`J = Q · triangle`, `projected = Qᵀr` and `square = ‖r‖²`. `inverse` is the triangle's pseudo-inverse.

    The columns of `J` have these `norms` and relative `errors`, which may move the solution by `sensitivity`
    standard errors.
    """

    square: float
    triangle: Matrix
    projected: Vector
    inverse: Matrix
    norms: Vector
    errors: Vector
    sensitivity: float
    has_full_rank: bool

    @property
    def units(self) -> Vector:
        """The norms, with 1 for a column of zeros."""
        return self.norms if self.has_full_rank else self.norms + (self.norms == 0)


@dataclass(slots=True, eq=False)
class Linearization(Point):
    """A point with its model, which within the bounds is least at `target`: the sum of squares less `remaining`.

    `noise` is the norm of the rounding in the residuals, `rounding` what that does to their sum of squares, and
    `resolution` the least change in them that a step can be aimed at.
    """

    factors: Factors
    target: Vector
    remaining: float
    noise: float
    rounding: float
    resolution: float

    @property
    def finite(self) -> bool:
        return True


def gram(table: Matrix) -> Matrix:
    """The products of the table's lines with one another."""
    count, rows = table.shape
    if rows < 200 * count or count > 16:
        return table.dot(table.T)  # type: ignore[no-any-return]
    # BLAS multiplies a few long lines several times faster pair by pair than as one matrix.
    products, lines = np.empty((count, count)), list(table)
    for first in range(count):
        for second in range(first + 1):
            products[first, second] = products[second, first] = lines[first].dot(lines[second])
    return products


def factor(products: Matrix, tables: Iterable[Matrix], errors: Vector) -> Factors | None:
    """From a `gram` or, if that has lost too much, the tables of all the blocks of rows. None unless finite."""
    if not math.isfinite(square := products.item(-1)):
        return None
    triangle, failed = dpotrf(products[:-1, :-1])
    inverse, squares = dtrtri(triangle)[0], products.diagonal()[:-1]
    # This overflows too wherever the squares have overflowed or underflowed.
    inflation = inverse.dot(inverse.T).diagonal() * squares
    if failed or not dasum(inflation) < WELL_CONDITIONED:
        return _by_householder(tables, square, errors)
    projected, sensitivity = products[-1, :-1].dot(inverse), math.sqrt(ddot(errors, errors * inflation))
    return Factors(square, triangle, projected, inverse, np.sqrt(squares), errors, sensitivity, True)


def _by_householder(tables: Iterable[Matrix], square: float, errors: Vector) -> Factors | None:
    whole = _triangle(np.vstack([_triangle(table.T) for table in tables]))
    triangle, norms = whole[:-1, :-1], row_norms(whole.T[:-1])
    if not math.isfinite(whole.sum() + norms.sum()):
        return None
    trusted = np.minimum(errors, MOST_IGNORED)
    units = norms + (norms == 0)
    left, singular, right = np.linalg.svd(triangle / units / trusted)
    kept = singular > RANK_MARGIN
    scaled = (left[:, kept] / singular[kept]).dot(right[kept]) / trusted
    sensitivity = float(np.linalg.norm(scaled * errors))
    return Factors(square, triangle, whole[:-1, -1], (scaled / units).T, norms, errors, sensitivity, bool(kept.all()))


def _triangle(matrix: Matrix) -> Matrix:
    """`R` of `QR`, by a tree of small factorisations: rounding piles up in the long sums of a tall one."""
    width = matrix.shape[1]
    height = max(SHORT_SUM, 4 * width)
    while len(matrix) > 2 * height:
        padded = np.vstack([matrix, np.zeros((-len(matrix) % height, width))])
        matrix = np.reshape(np.linalg.qr(padded.reshape(-1, height, width), mode="r"), (-1, width))
    upper: Matrix = np.triu(dgeqrf(np.vstack([matrix, np.zeros((width, width))]))[0][:width])
    return upper


def row_norms(matrix: Matrix) -> Vector:
    """Without squaring, since the variance of a parameter such as 1e-170 is too small for float64."""
    return np.hypot.reduce(matrix, axis=1, initial=0.0)  # type: ignore[no-any-return]


class Rank(NamedTuple):
    """`root · rootᵀ` is a generalised inverse of `JᵀJ`, with rows of zeros for parameters that are held.

    The `aliased` parameters can move without changing the fit. `is_sharp` is False where rounding, and not the
    curve, may have made them so.
    """

    root: Matrix
    aliased: list[int]
    is_sharp: bool


def find_rank(factors: Factors, held: list[int]) -> Rank:
    if factors.has_full_rank and factors.sensitivity * RANK_MARGIN < 1 and not held:
        return Rank(factors.inverse, [], True)
    with np.errstate(all="ignore"):
        return _rank_by_singular_values(factors, held)


def _rank_by_singular_values(factors: Factors, held: list[int]) -> Rank:
    # In units of its own error, each column is wrong by about 1.
    scaled, free = factors.triangle / factors.units / factors.errors, np.delete(np.arange(factors.norms.size), held)
    _, singular, right = np.linalg.svd(scaled[:, free], full_matrices=False)
    kept = singular > RANK_MARGIN
    root = np.zeros((len(scaled), int(kept.sum())))
    root[free] = right[kept].T / singular[kept] / factors.errors[free, None] / factors.units[free, None]
    if kept.all():
        return Rank(root, [], True)
    # A column is aliased if the others can do without it. A large share in a null vector shows that at once.
    shares, doubt = np.linalg.norm(right[~kept], axis=0), RANK_MARGIN / singular[kept].min(initial=np.inf)
    aliased = [
        index
        for index, share in zip(free.tolist(), shares, strict=True)
        if share > doubt or np.linalg.matrix_rank(scaled[:, free[free != index]], RANK_MARGIN) == kept.sum()
    ]
    return Rank(root, aliased, bool(aliased) and _has_gap(scaled[:, aliased], factors.errors[aliased]))


def _has_gap(scaled: Matrix, errors: Vector) -> bool:
    """Whether a wide gap parts the aliased columns' singular values into true ones and noise."""
    rank = np.linalg.matrix_rank(scaled, NOISE_MARGIN * math.sqrt(errors.size))
    kept = np.linalg.svd(scaled * errors / errors.max(), compute_uv=False)[:rank]
    # The singular values of powers fall geometrically, so the last one kept foretells the next.
    return not kept.size or bool(kept[-1] ** 2 / kept[0] > min(100 * RANK_MARGIN, 1e-4 * kept[0]))
