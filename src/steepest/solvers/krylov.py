"""What products with a symmetric matrix reveal of it, when the matrix itself is too large to form."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from steepest.arrays import Vector

Product = Callable[[Vector], Vector]

# About the chance that a random start is so nearly perpendicular to a direction that it goes unnoticed.
RISK = 0.01
# Within this many products, the search goes on towards a far smaller chance.
CHEAP_SEARCH, SMALL_RISK = 12, 1e-4
# On a unit diagonal, products from differences cannot tell a smaller curvature from none.
NO_CURVATURE = 1e-9


def ritz_values(multiply: Product, start: Vector, steps: int) -> Vector:
    """Lanczos estimates of the eigenvalues in ascending order, of which the extreme ones are the best."""
    triangle = np.zeros((steps + 1, steps + 1))
    vector, before, link = start / (np.linalg.norm(start) or 1.0), start, 0.0
    for count in range(1, steps + 1):
        image = multiply(vector) - link * before
        triangle[count - 1, count - 1] = along = float(image @ vector)
        image -= along * vector
        triangle[count, count - 1] = link = float(np.linalg.norm(image))
        if not link > 1e-5 * np.abs(triangle.diagonal()).max():
            break
        vector, before = image / link, vector
    return np.asarray(np.linalg.eigvalsh(triangle[:count, :count]), np.float64)


class Iteration(NamedTuple):
    """A step of conjugate gradients along `direction`, whose `curvature` is `dᵀAd`.

    `solution` and the residual's squared length are those after the step, unless the curvature is not positive.
    """

    direction: Vector
    curvature: float
    solution: Vector
    residual: float


def conjugate_gradients(multiply: Product, right: Vector) -> Iterator[Iteration]:
    """The steps towards `A⁻¹ right`, one for each product. They end at a direction along which `A` is not positive."""
    solution, residual, direction = np.zeros(right.size), right.copy(), right
    length = float(right.dot(right))
    while length > 0:
        image = multiply(direction)
        if not (curvature := float(direction.dot(image))) > 0:
            yield Iteration(direction, curvature, solution, length)
            return
        solution += length / curvature * direction
        residual -= length / curvature * image
        length, before = float(residual.dot(residual)), length
        yield Iteration(direction, curvature, solution, length)
        direction = residual + length / before * direction


def solve_roughly(multiply: Product, right: Vector, steps: int) -> Vector:
    """`A⁻¹ right` to about three digits within `steps` products, or a direction along which `A` is not positive."""
    solution, enough = right, 1e-6 * float(right @ right)
    for step in islice(conjugate_gradients(multiply, right), steps):
        solution = step.solution if step.solution.any() else step.direction
        if step.residual <= enough:
            break
    return solution


def flattest_direction(multiply: Product, start: Vector, steps: int) -> tuple[Vector, bool]:
    """The least curved direction met on solving for a `start` of standard normals, and whether `A` is shown positive.

    Each direction of conjugate gradients is `start` with its curved parts filtered out and the others kept whole.
    The squared length left is `1 / Σ 1/‖residual‖²`, so once that is tiny, no eigenvalue is zero or negative.
    """
    length = float(start @ start)
    reciprocals, least, flattest, solution, positive = 1 / length, np.inf, start, start, False
    for count, step in enumerate(islice(conjugate_gradients(multiply, start), steps), 1):
        if (curvature := step.curvature / (length * length * reciprocals)) < least:
            least, flattest = curvature, step.direction
        if not curvature > NO_CURVATURE:
            return flattest, False
        length, solution = step.residual, step.solution
        reciprocals += 1 / length if length > 0 else np.inf
        if (positive := reciprocals > RISK**-2) and (count >= CHEAP_SEARCH or reciprocals > SMALL_RISK**-2):
            break
    # The solution magnifies a faint curvature that stands alone far better than any one direction does.
    return solution if start @ solution < least * (solution @ solution) else flattest, positive
