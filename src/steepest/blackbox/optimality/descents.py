"""The short descents of the optimality check. All are the ordinary quasi-Newton solver on a view of the function."""

import math
from collections.abc import Iterator

import numpy as np

from steepest.arrays import Vector
from steepest.blackbox.curvature import even_sizes
from steepest.blackbox.function import BlackBox
from steepest.core.objective import Objective, Point
from steepest.solvers.line_search import Trial, search_line
from steepest.solvers.preconditioners import BlockDiagonal
from steepest.solvers.quasi_newton import QuasiNewton

QUICK_STEPS = 8
# A search that needs more trials than this is lost in noise.
MOST_TRIALS = 20


class Clipped(Objective):
    """The function at the nearest point short of the bounds, so that a solver need not know of them."""

    def __init__(self, objective: BlackBox, origin: Point, *, kinked: bool = False) -> None:
        self.objective, self.box, self.kinked = objective, objective.interior(origin.x), kinked

    def evaluate(self, x: Vector) -> Point:
        return self.evaluate_below(x, math.inf)

    def evaluate_below(self, x: Vector, ceiling: float) -> Point:
        objective, box = self.objective, self.box
        x = self.inside(x)
        point = objective.evaluate_near_kink(x) if self.kinked else objective.evaluate_below(x, ceiling)
        return point if box is None else Point(x, point.value, box.steepest_gradient(x, point.gradient))

    def inside(self, x: Vector) -> Vector:
        return x if self.box is None else self.box.clip(x)

    def rounding(self, point: Point) -> float:
        return self.objective.rounding(point)


class Descent(QuasiNewton):
    """Full BFGS with a weak line search, as suits a `kinked` function (Lewis and Overton, 2013), or else L-BFGS."""

    objective: Clipped

    def __init__(self, view: Clipped, diagonal: Vector) -> None:
        preconditioner, size = BlockDiagonal(diagonal), diagonal.size
        preconditioner.complete = kinked = view.kinked  # So that no pair that spans a kink resizes it.
        super().__init__(view, lambda _: preconditioner, 60 + 40 * min(size, 10) if kinked else 30 if size < 1e4 else 6)

    def search(self, point: Point, direction: Vector, step: float) -> Trial | None:
        kinked = self.objective.kinked
        return search_line(
            self.objective,
            point,
            direction,
            step=step,
            flatness=0.5 if kinked else 0.9,
            weak=kinked,
            trials=MOST_TRIALS,
        )

    def points(self, start: Point, steps: int) -> Iterator[Point]:
        """`start` and the iterates after it. The memory of earlier descents is kept."""
        self.previous = start
        point: Point | None = start
        for iteration in range(steps + 1):
            if point is None or not point.finite:
                return
            yield point
            point = self.advance(point, iteration) if iteration < steps else None


def by_sizes(point: Point, lengths: Vector) -> Vector:
    """A diagonal preconditioner whose first step from `point` is about `lengths` long."""
    return (np.linalg.norm(lengths * point.gradient) or 1.0) / lengths**2


def find_decrease(objective: BlackBox, point: Point, wanted: float, least: float) -> Point | None:
    """A point `wanted` lower, or failing that one at `least` lower, if a few steps come to it."""
    view, sizes = Clipped(objective, point), even_sizes(objective, point)
    lowest = start = objective.present(point)
    slope = float(np.linalg.norm(sizes * start.gradient))
    lengths = sizes * min(max(2 * wanted / slope if slope else math.inf, 1e-4), 0.1)
    for lowest in Descent(view, by_sizes(start, lengths)).points(start, QUICK_STEPS):
        if point.value - lowest.value > wanted:
            break
    return lowest if point.value - lowest.value > least else None
