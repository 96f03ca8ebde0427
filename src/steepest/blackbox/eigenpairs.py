"""Eigenpairs of the scaled Hessian: all of them, or with many variables the few that decide what a point is."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from steepest.arrays import Mask, Matrix, Vector
from steepest.blackbox.curvature import hessian_times, uneven
from steepest.blackbox.equilibration import measure_diagonal
from steepest.blackbox.scales import typical
from steepest.blackbox.secants import SECANT_ERROR, find_secants
from steepest.blackbox.smooth import Measured, SmoothObjective
from steepest.core.objective import Point
from steepest.solvers.krylov import Product, flattest_direction, solve_roughly
from steepest.solvers.trust_region import scaled_eigh

NEWTON_PRODUCTS = 60
USUAL_SEARCH, LONGEST_SEARCH = 300, 2000
# A Hessian is used again within this share of the variables' sizes of where it was measured.
NEARBY = 1e-2
# A Ritz value below this share of the largest may belong to the error in its direction.
FAINT = 1e-6


@dataclass(frozen=True)
class Eigenpairs:
    """Rows of `directions`, with the second derivative along each in `values`, in ascending order.

    The directions are orthonormal once multiplied by `scale`, which is about the square root of each variable's
    own curvature. A value within `error` of zero may be an error of measurement. Only `complete` pairs include the
    smallest. Those that are partly `inferred` from the descent's steps must be confirmed more closely.
    """

    directions: Matrix
    values: Vector
    scale: Vector
    error: float
    complete: bool = True
    inferred: bool = False

    def __getitem__(self, chosen: Mask | slice) -> "Eigenpairs":
        return Eigenpairs(self.directions[chosen], self.values[chosen], self.scale, self.error, self.complete)

    def __len__(self) -> int:
        return len(self.values)

    def resolved(self) -> "Eigenpairs":
        return self[np.abs(self.values) > self.error]

    def newton(self, gradient: Vector) -> tuple[Vector, float]:
        """The step to where the slopes vanish, turned downhill, and the decrease that it promises."""
        slopes = self.directions @ gradient
        lengths = slopes / np.abs(self.values)
        return -lengths @ self.directions, 0.5 * float(lengths @ slopes)

    def remeasured(self, chosen: Mask, rows: Matrix) -> "Eigenpairs":
        """The pairs, given better `rows` of the Hessian in their own basis for the `chosen` ones."""
        matrix = np.diag(self.values)
        matrix[chosen], matrix[:, chosen] = rows, rows.T
        # Each coupling among the chosen was measured twice, and the flatter direction's longer step did better.
        block = np.triu(rows[:, chosen])
        matrix[np.ix_(chosen, chosen)] = block + np.triu(block, 1).T
        values, turn = scaled_eigh(matrix, np.ones(len(self)))
        return replace(self, directions=turn.T @ self.directions, values=values)

    def coordinates(self, x: Vector) -> Vector:
        return self.directions @ (x * self.scale**2)

    def matrix(self) -> Matrix:
        dual = self.directions * self.scale**2
        return (dual.T * self.values) @ dual


def first_estimate(objective: SmoothObjective, point: Point, free: Mask) -> Eigenpairs:
    """Pairs that are good enough to tell the distance to a minimum."""
    if not objective.dense:
        return next(_from_products(objective, point, free, search=0))
    matrix = objective.curvature(point) if objective.has_curvature else objective.rough_hessian(point, free)
    return _from_matrix(objective, point, free, matrix)


def estimates(objective: SmoothObjective, point: Point, free: Mask) -> Iterator[Eigenpairs]:
    """Ever dearer estimates. Probes must confirm any of them, so a cheap one can do no harm."""
    steps, count = objective.clock.iteration, int(np.count_nonzero(free))
    if not objective.dense:
        # Finding the flattest direction takes about as many products as the descent took steps.
        yield from _from_products(objective, point, free, min(max(2 * steps, USUAL_SEARCH), LONGEST_SEARCH))
        return
    if objective.has_curvature:
        yield _from_matrix(objective, point, free, objective.curvature(point))
    elif (measured := objective.measured) is not None and _still_holds(objective, point, free, measured):
        yield replace(_from_matrix(objective, point, free, measured.matrix), inferred=measured.inferred)
    elif objective.exact_gradient and steps and count > 20 + steps:
        # A short descent shows a well-conditioned Hessian, for which a few products are as good as the matrix.
        yield from _from_products(objective, point, free, count // 2)
    if not objective.exact_hessian:
        yield from _from_columns(objective, point, free)


def _from_columns(objective: SmoothObjective, point: Point, free: Mask) -> Iterator[Eigenpairs]:
    """Pairs of the measured Hessian, and before those, of one in which the descent's secants replace some columns."""
    if (secants := find_secants(objective, point, objective.visited, free)) is not None:
        partial = objective.measure_rough_hessian(point, free & ~secants.known)
        matrix = secants.complete(partial)
        if not objective.learn_sizes(point, matrix.diagonal()):
            if (pairs := _from_matrix(objective, point, free, matrix)).values[0] > SECANT_ERROR:
                objective.measured = Measured(point, free, matrix, inferred=True)
                yield replace(pairs, inferred=True)
            rest = objective.measure_rough_hessian(point, secants.known)
            matrix = np.where(np.outer(secants.known, secants.known), rest, partial)
            objective.measured = Measured(point, free, matrix)
            yield _from_matrix(objective, point, free, matrix)
            return
    yield _from_matrix(objective, point, free, objective.rough_hessian(point, free))


def _still_holds(objective: SmoothObjective, point: Point, free: Mask, measured: Measured) -> bool:
    """Whether a Hessian was measured nearby, or accounts for the gradient's change since, and in a random direction."""
    step, hessian, sizes = point.x - measured.point.x, measured.matrix, objective.sizes(point)

    def explains(move: Vector, change: Vector) -> bool:
        errors = np.abs(hessian @ move - change) / (np.abs(hessian) @ np.abs(move))
        return not (errors[free] > max(1e-5, 10 * objective.difference_step)).any()

    if not measured.covers[free].all():
        return False
    if (np.abs(step) <= NEARBY * sizes).all():
        return True
    other = free * sizes * uneven(sizes.size)
    return explains(step, point.gradient - measured.point.gradient) and explains(
        other, hessian_times(objective, point, other, sizes)
    )


def _from_matrix(objective: SmoothObjective, point: Point, free: Mask, hessian: Matrix) -> Eigenpairs:
    """The eigenpairs of the free variables' Hessian on a unit diagonal."""
    block, sizes = hessian if free.all() else hessian[free][:, free], objective.sizes(point)
    scale = np.sqrt(np.abs(hessian.diagonal()))
    if not scale.all():
        coupling = np.sqrt(np.abs(hessian * sizes).max(axis=1) / sizes)
        scale = np.where(scale > 0, scale, np.where(coupling > 0, coupling, (typical(scale * sizes) or 1.0) / sizes))
    # A variable that hardly matters gets a lower eigenvalue, so that it is not mixed into the other directions.
    scale = np.minimum(np.maximum(1e-2 * typical(scale * sizes) / sizes, scale), 100 * scale)
    # Nor should equal eigenvalues mix variables that are not coupled.
    scale *= 1 + np.arange(scale.size) * (0.2 / scale.size)
    values, vectors = scaled_eigh(block, scale[free])
    directions = np.zeros((values.size, free.size))
    directions[:, free] = vectors.T / scale[free]
    measured = 10 * objective.difference_step if objective.exact_gradient else 2 * objective.precision ** (1 / 3)
    error = 1e-9 if objective.has_curvature else measured
    return Eigenpairs(directions, values, scale, min(error, 1e-2))


def _from_products(objective: SmoothObjective, point: Point, free: Mask, search: int) -> Iterator[Eigenpairs]:
    """Ritz pairs of Newton's direction and the level variables; then of the flattest that `search` products find."""
    diagonal = measure_diagonal(objective, point)
    objective.learn_sizes(point, diagonal.curvatures)
    scale = np.sqrt(diagonal.curvatures)
    lengths, unit = typical(objective.sizes(point) * scale) / scale, free / scale

    def multiply(vector: Vector) -> Vector:
        image = hessian_times(objective, point, unit * vector, lengths)
        image *= unit
        return image

    downhill = -unit * point.gradient
    suspect = np.copysign(diagonal.suspect & free, downhill)
    # A rule leaves its error in the flattest directions, which take the most products to reach.
    after_auto = objective.settings.rule is None and objective.clock.iteration
    newton = solve_roughly(multiply, downhill, NEWTON_PRODUCTS // (12 if after_auto else 1))
    span = _Span(multiply)
    span.add(suspect, newton)
    if span.basis:
        values, directions = span.ritz_pairs()
        yield Eigenpairs(directions * unit, values, scale, FAINT * abs(values[-1]), complete=False)
    # Of many level directions, the one from the origin tells most: tails and plateaus lie along it.
    outward = point.x * scale * free
    outward *= 3 * math.sqrt(free.size) / (np.linalg.norm(outward) or 1.0)
    start = np.random.default_rng(0).standard_normal(free.size) * free + 10 * suspect + np.nan_to_num(outward)
    flattest, positive = flattest_direction(multiply, start, search) if search else (start, False)
    span.add(flattest)
    if not span.basis or span.ritz_pairs()[0][-1] < 1e-3:
        span.add(start)  # A faint curvature can be told for what it is only beside an ordinary one.
    values, directions = span.ritz_pairs()
    # A faint curvature may all come from a trace of stiff directions, which shows in the residual.
    if values[0] < 0.01 and span.residual(directions[0], values[0]) > 0.1 * values[0] * values[-1]:
        positive = False
    # A search that ran out has not shown its flattest direction to be the flattest there is.
    unproven = 0.0 if positive else min(1.01 * values[0], math.inf if objective.dense else 1e-3)
    yield Eigenpairs(directions * unit, values, scale, max(FAINT * abs(values[-1]), unproven))


class _Span:
    """An orthonormal basis of some vectors, with the matrix's product with each."""

    def __init__(self, multiply: Product) -> None:
        self.multiply = multiply
        self.basis: list[Vector] = []
        self.images: list[Vector] = []

    def add(self, *vectors: Vector) -> None:
        for vector in vectors:
            before = np.linalg.norm(vector)
            for other in self.basis if before else ():
                vector = vector - (vector @ other) * other
            if (length := np.linalg.norm(vector)) > 1e-4 * before:
                self.basis.append(vector / length)
                self.images.append(self.multiply(self.basis[-1]))

    def residual(self, direction: Vector, value: float) -> float:
        """The squared length by which a Ritz pair fails to be an eigenpair."""
        image = sum((direction @ vector) * image for vector, image in zip(self.basis, self.images, strict=True))
        return float(np.sum((image - value * direction) ** 2))

    def ritz_pairs(self) -> tuple[Vector, Matrix]:
        projected = np.array([[vector @ image for image in self.images] for vector in self.basis])
        values, turn = scaled_eigh(0.5 * (projected + projected.T), np.ones(len(projected)))
        return values, turn.T @ np.array(self.basis)
