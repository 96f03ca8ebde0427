"""What products with a symmetric matrix reveal of it, when the matrix itself is too large to form."""

from collections.abc import Callable

import numpy as np

from steepest.arrays import Vector

Product = Callable[[Vector], Vector]

# About the chance that a random start is so nearly perpendicular to a direction that it goes unnoticed.
RISK = 0.01


def lanczos(
    multiply: Product, start: Vector, steps: int, *, until_signed: bool = False
) -> tuple[Vector, Callable[[int], Vector]]:
    """Ritz values of a symmetric operator in ascending order, and a function that gives their vectors.

    `until_signed` ends the steps once the sign of the least eigenvalue is known. While all Ritz values are
    positive, the share of `start` on eigenvalues that are not is at most `1 / Σ p(0)²`, over the orthonormal
    polynomials `p` of the recurrence (the Chebyshev-Markov-Stieltjes inequality).
    """
    basis = np.empty((steps, start.size), np.float32)
    triangle = np.zeros((steps + 1, steps + 1))
    vector, before, link = start / (np.linalg.norm(start) or 1.0), start, 0.0
    at_zero, at_zero_before, squares, last = 1.0, 0.0, 1.0, steps
    for count in range(1, steps + 1):
        basis[count - 1] = vector
        image = multiply(vector) - link * before
        triangle[count - 1, count - 1] = along = float(image @ vector)
        image -= along * vector
        following = along * at_zero - link * at_zero_before
        triangle[count, count - 1] = link = float(np.linalg.norm(image))
        if count == last or not link > 1e-5 * np.abs(triangle.diagonal()).max():
            break
        if until_signed and last == steps:
            at_zero, at_zero_before = following / link, at_zero
            squares += at_zero * at_zero
            if at_zero <= 0:
                last = min(2 * count, steps)  # A Ritz value is negative; further steps sharpen its vector.
            elif squares > start.size / RISK**2:
                break
        vector, before = image / link, vector
    values, turns = np.linalg.eigh(triangle[:count, :count])
    return values, lambda which: (turns[:, which].astype(np.float32) @ basis[:count]).astype(np.float64)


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
