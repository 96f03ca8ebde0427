"""Directions that the Hessian does not couple: all of them, or with many variables the few that matter."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from steepest.arrays import Mask, Matrix, Vector
from steepest.blackbox.curvature import hessian_times, measure_diagonal
from steepest.blackbox.scales import typical
from steepest.core.objective import Point
from steepest.solvers.krylov import Product, conjugate_gradients, flattest_direction
from steepest.solvers.trust_region import scaled_eigh

if TYPE_CHECKING:
    from steepest.blackbox.smooth import SmoothObjective

FEWEST_PRODUCTS, MOST_PRODUCTS = 16, 30
USUAL_SEARCH, LONGEST_SEARCH = 300, 2000
FAINT_CURVATURE = 1e-9


@dataclass(frozen=True)
class Axes:
    """Rows of `directions`, with the second derivative along each, in ascending order.

    `scale` is the square root of each variable's own curvature, in which units the directions have length 1.
    """

    directions: Matrix
    curvatures: Vector
    scale: Vector

    def __getitem__(self, chosen: Mask | slice) -> "Axes":
        return Axes(self.directions[chosen], self.curvatures[chosen], self.scale)

    def __len__(self) -> int:
        return len(self.curvatures)

    def clear(self) -> "Axes":
        """Those whose curvature is too large to be an error of measurement."""
        bends = np.abs(self.curvatures)
        return self[bends > FAINT_CURVATURE * bends.max()]

    def newton(self, gradient: Vector) -> tuple[Vector, float]:
        """The step to where the slopes vanish, turned downhill, and the fall that it promises."""
        slopes = self.directions @ gradient
        lengths = slopes / np.abs(self.curvatures)
        return -lengths @ self.directions, 0.5 * float(lengths @ slopes)


def dense_axes(hessian: Matrix, free: Mask, sizes: Vector) -> Axes:
    """The eigenvectors of the free variables' Hessian on a unit diagonal."""
    block = hessian if free.all() else hessian[free][:, free]
    scale = np.sqrt(np.abs(hessian.diagonal()))
    unit = scale[free]
    if not unit.all():
        coupling = np.sqrt(np.abs(block * sizes[free]).max(axis=1) / sizes[free])
        unit = np.where(unit > 0, unit, np.where(coupling > 0, coupling, 1.0 / sizes[free]))
    # A variable that hardly matters gets a lower eigenvalue, so that its axis is not mixed into the others.
    unit = np.clip(1e-2 * typical(unit * sizes[free]) / sizes[free], unit, 100 * unit)
    # Nor should equal eigenvalues mix variables that are not coupled.
    unit *= 1 + np.arange(unit.size) * (0.2 / unit.size)
    curvatures, vectors = scaled_eigh(block, unit)
    directions = np.zeros((unit.size, free.size))
    directions[:, free] = vectors.T / unit
    return Axes(directions, curvatures, scale)


def product_budget(size: int) -> int:
    return min(max(3_000_000 // size, FEWEST_PRODUCTS), MOST_PRODUCTS, size)


def sampled_axes(objective: "SmoothObjective", point: Point, free: Mask, *, thorough: bool) -> Axes:
    """Newton's direction, the flattest that a search finds, and that of the variables with no curvature."""
    rng = np.random.default_rng(0)
    diagonal = measure_diagonal(objective, point, rng)
    objective.learn_sizes(point, diagonal.sizes)
    scale, sizes = np.sqrt(diagonal.sizes), objective.sizes(point)
    lengths, unit = typical(sizes * scale) / scale, free / scale

    def multiply(vector: Vector) -> Vector:
        image = hessian_times(objective, point, unit * vector, lengths)
        image *= unit
        return image

    budget = product_budget(free.size)
    # Plain rules leave their error in the flattest directions, which take the most products to reach.
    newton_budget = budget // 3 if objective.settings.rule is None and objective.arrival.iteration else 2 * budget
    downhill = -unit * point.gradient
    suspect = np.copysign(diagonal.suspect & free, downhill)
    # Of many level directions, the one from the origin tells most: tails and plateaus lie along it.
    outward = point.x * scale * free
    outward *= 3 * math.sqrt(free.size) / (np.linalg.norm(outward) or 1.0)
    start = rng.standard_normal(free.size) * free + 10 * suspect + outward
    # Finding the flattest direction takes about as many products as the descent took steps.
    least, most = (USUAL_SEARCH, LONGEST_SEARCH) if thorough else (budget, USUAL_SEARCH)
    search_budget = min(max(2 * objective.arrival.iteration, least), most)
    found = [suspect, flattest_direction(multiply, start, search_budget)]
    found.append(conjugate_gradients(multiply, downhill, newton_budget))
    curvatures, directions = _uncoupled(multiply, found)
    if curvatures[-1] < 1e-3:
        # A faint curvature can be told for what it is only beside an ordinary one.
        curvatures, directions = _uncoupled(multiply, [*directions, start])
    return Axes(directions * unit, curvatures, scale)


def _uncoupled(multiply: Product, vectors: list[Vector]) -> tuple[Vector, Matrix]:
    """The eigenvalues and eigenvectors of a matrix within the span of `vectors`."""
    basis: list[Vector] = []
    for vector in vectors:
        before = np.linalg.norm(vector)
        for other in basis if before else ():
            vector = vector - (vector @ other) * other
        if (length := np.linalg.norm(vector)) > 1e-4 * before:
            basis.append(vector / length)
    rows = np.array(basis)
    projected = np.array([rows @ multiply(vector) for vector in basis])
    curvatures, turn = np.linalg.eigh(0.5 * (projected + projected.T))
    return curvatures, turn.T @ rows
