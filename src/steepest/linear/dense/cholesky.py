"""A Cholesky factor that gains and loses one variable at a time, each at the cost of a triangular solve."""

import math
from typing import NamedTuple

from steepest.arrays import Indices, Vector
from steepest.jit import subroutine
from steepest.rows.kernels.products import add_multiple, dot

# A pivot this small, for the combination of columns that it measures, is nothing but rounding.
LOST_PIVOT = 1e-14


class Cholesky(NamedTuple):
    """The factor of a matrix over the variables `order[:size[0]]`, its rows packed one after another in `triangle`.

    `trace[0]` is at least the trace of the inverse of that matrix on a unit diagonal, and so bounds its norm.
    """

    triangle: Vector
    order: Indices
    size: Indices
    trace: Vector
    work: Vector


@subroutine
def solve_lower(triangle: Vector, vector: Vector) -> None:
    """In place, with as many rows as `vector` has entries."""
    for i in range(vector.size):
        start = i * (i + 1) // 2
        vector[i] = (vector[i] - dot(triangle[start : start + i], vector)) / triangle[start + i]


@subroutine
def solve_upper(triangle: Vector, vector: Vector) -> None:
    """As `solve_lower`, with the transpose."""
    for i in range(vector.size - 1, -1, -1):
        start = i * (i + 1) // 2
        vector[i] /= triangle[start + i]
        add_multiple(-vector[i], triangle[start : start + i], vector)


@subroutine
def append(factor: Cholesky, variable: int, couplings: Vector, diagonal: Vector, most: float) -> bool:
    """Add `variable`, whose row of the matrix is `couplings`, unless the trace would grow by more than `most`.

    A variable that depends on the others gets a pivot of the size of rounding. Steps then run along the null
    direction, and the trace shows that the factor proves nothing.
    """
    triangle, order, size = factor.triangle, factor.order, factor.size[0]
    start = size * (size + 1) // 2
    row, combination = triangle[start : start + size], factor.work[:size]
    for i in range(size):
        row[i] = couplings[order[i]]
    solve_lower(triangle, row)
    for i in range(size):
        combination[i] = row[i]
    solve_upper(triangle, combination)
    length = diagonal[variable]
    for i in range(size):
        length += diagonal[order[i]] * combination[i] * combination[i]
    pivot = max(diagonal[variable] - dot(row, row), LOST_PIVOT * length)
    if not length / pivot <= most:
        return False
    triangle[start + size], order[size] = math.sqrt(pivot), variable
    factor.size[0] += 1
    factor.trace[0] += length / pivot
    return True


@subroutine
def remove(factor: Cholesky, place: int) -> None:
    """Drop the variable at `place`. Later rows move up, and Givens rotations make them triangular again."""
    triangle, order, size = factor.triangle, factor.order, factor.size[0]
    cosines, sines = factor.work[:size], factor.work[size : 2 * size]
    for i in range(place + 1, size):
        old, new = triangle[i * (i + 1) // 2 :], triangle[i * (i - 1) // 2 :]
        for k in range(place):
            new[k] = old[k]
        carried = old[place]
        for k in range(place, i - 1):
            following = old[k + 1]
            new[k], carried = cosines[k] * carried + sines[k] * following, cosines[k] * following - sines[k] * carried
        new[i - 1] = length = math.sqrt(carried * carried + old[i] * old[i])
        cosines[i - 1], sines[i - 1], order[i - 1] = carried / length, old[i] / length, order[i]
    factor.size[0] -= 1
