"""What products with a symmetric matrix reveal of it, when the matrix itself is too large to form."""

from collections.abc import Callable

import numpy as np

from steepest.arrays import Vector

Product = Callable[[Vector], Vector]

# About the chance that a random start is so nearly perpendicular to a direction that it goes unnoticed.
RISK = 0.01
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


def flattest_direction(multiply: Product, start: Vector, steps: int) -> Vector:
    """The least curved direction that conjugate gradients meet on solving for a `start` of standard normals.

    Each of their directions is `start` with its curved parts filtered out and the others kept whole. The
    squared length left is `1 / Σ 1/‖residual‖²`, so once that is tiny, no eigenvalue is zero or negative.
    """
    solution, residual, direction, flattest = np.zeros(start.size), start.copy(), start, start
    length, reciprocals, least = float(start @ start), 0.0, np.inf
    for _ in range(steps):
        if not length > 0 or (reciprocals := reciprocals + 1 / length) > RISK**-2:
            break
        image = multiply(direction)
        bend = float(direction @ image)
        if (curvature := bend / (length * length * reciprocals)) < least:
            least, flattest = curvature, direction
        if not curvature > NO_CURVATURE:
            return flattest
        solution += length / bend * direction
        residual -= length / bend * image
        length, before = float(residual @ residual), length
        direction = residual + length / before * direction
    # The solution magnifies a faint curvature that stands alone far better than any one direction does.
    return solution if start @ solution < least * (solution @ solution) else flattest


def conjugate_gradients(multiply: Product, right: Vector, steps: int) -> Vector:
    """Roughly `A⁻¹ right`, or a direction along which `A` is not positive."""
    solution, residual, direction = np.zeros(right.size), right.copy(), right
    first = length = float(right @ right)
    for _ in range(steps):
        if not length > 1e-6 * first:
            break
        image = multiply(direction)
        bend = float(direction @ image)
        if not bend > 0:
            return solution if solution.any() else direction
        solution += length / bend * direction
        residual -= length / bend * image
        length, before = float(residual @ residual), length
        direction = residual + length / before * direction
    return solution
