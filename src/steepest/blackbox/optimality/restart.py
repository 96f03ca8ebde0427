"""Descents from beside a doubtful minimum, which find the bent and narrow ways down that a profile misses."""

import math
from collections.abc import Iterator

import numpy as np

from steepest.arrays import Mask, Vector
from steepest.blackbox.curvature import SCATTER, uneven
from steepest.blackbox.function import FEW_VARIABLES
from steepest.blackbox.optimality.descents import Clipped, Descent, by_sizes
from steepest.blackbox.optimality.finding import Finding, Kind
from steepest.blackbox.optimality.valley import Valley
from steepest.blackbox.scales import typical
from steepest.blackbox.smooth import SmoothObjective
from steepest.blackbox.tolerance import Tolerance
from steepest.core.objective import Point
from steepest.solvers.trust_region import DampedHessian

# Shares of the variables' sizes by which the start is moved: at a kink, usually, and at most.
KINK_RADIUS, USUAL_RADIUS, LONGEST_RADIUS = 1e-3, 1e-2, 0.15
# A descent on the sphere ends once this many steps have removed no more than this share of its height.
PATIENCE, STAGNANT = 6, 0.02


class Sphere(Clipped):
    """The function where each ray from `centre` meets the ellipsoid with these `radii`."""

    def __init__(self, objective: SmoothObjective, centre: Point, radii: Vector) -> None:
        super().__init__(objective, centre)
        self.centre, self.radii = centre.x, radii

    def place(self, x: Vector) -> Vector:
        move = self.inside(x) - self.centre
        return self.inside(self.centre + move / np.linalg.norm(move / self.radii))

    def evaluate_below(self, x: Vector, ceiling: float) -> Point:
        move = (x := self.inside(x)) - self.centre
        if not (length := np.linalg.norm(move / self.radii)) > 0:
            return Point(x, math.nan, move)
        point = super().evaluate_below(self.place(x), ceiling)
        outward = move / (self.radii * length) ** 2
        return Point(x, point.value, (point.gradient - outward * (move @ point.gradient)) / length)


def restart(tolerance: Tolerance, finding: Finding, moved: Mask, valley: Valley) -> None:
    """Make a saddle of a minimum if a descent on a small sphere around it, in the `moved` variables, ends lower.

    A free descent would head straight back to the centre, past any narrow cone in which the value falls. With few
    null directions it is cheap to start from the opposite side too, which an odd power may need.
    """
    objective, point, sizes = tolerance.objective, finding.point, tolerance.objective.sizes(finding.point)
    # A variable's size is partly chance, so its curvature shapes the sphere as far as it can.
    radii = np.clip(typical(valley.scale * sizes) / valley.scale, sizes / SCATTER, sizes * SCATTER)
    radii *= min(max(300 * finding.resolution, USUAL_RADIUS), LONGEST_RADIUS) * math.sqrt(finding.nullity)
    margin, sphere = 10 * objective.noise + 4 * finding.remaining, Sphere(objective, point, radii)
    for sign in (1, -1) if objective.dense and finding.nullity <= FEW_VARIABLES else (1,):
        heights: list[float] = []
        for end in _descent_on(sphere, valley, _beside(objective, point, sign * radii * moved), margin):
            heights.append(height := end.value - point.value)
            if height < -margin and tolerance.leads_down(point, end):
                finding.note_lower(Kind.SADDLE, objective.evaluate(end.x))
                return
            if abs(height) <= margin or _gain(heights, PATIENCE) < STAGNANT * height:
                break


def _descent_on(sphere: Sphere, valley: Valley, x: Vector, margin: float) -> Iterator[Point]:
    """With few variables it starts in the null space, whose curvature it takes from the rise there."""
    positive, dense, radii = valley.positive, valley.objective.dense, sphere.radii
    if dense:
        x = x - positive.coordinates(x - sphere.centre) @ positive.directions
    descent = Descent(sphere, by_sizes(start := sphere.evaluate(sphere.place(x)), radii / 3))
    if dense and positive and start.finite:
        matrix = positive.matrix() + np.diag(8 * (abs(start.value - valley.base.value) + margin) / radii**2)
        hessian = DampedHessian.of(matrix, start.gradient, matrix.diagonal() ** 0.5, math.inf, 1e-15)
        hessian.complete, descent.preconditioner_at = True, lambda _: hessian
    for point in descent.points(start, 30 + 2 * min(x.size, 100)):
        yield Point(sphere.place(point.x), point.value, point.gradient)


def restart_at_kink(tolerance: Tolerance, finding: Finding) -> None:
    """Find a way on along kinks, or else make a minimum of a point to which the descent comes back."""
    objective, point = tolerance.objective, finding.point
    reach, view = KINK_RADIUS * objective.sizes(point), Clipped(objective, point, kinked=True)
    start = end = view.evaluate(_beside(objective, point, reach))
    values: list[float] = []
    for end in Descent(view, by_sizes(start, reach)).points(start, 60 + 40 * reach.size):
        values.append(end.value)
        if _gain(values, 5 + reach.size) <= objective.rounding(end):
            break
    if values and tolerance.leads_down(point, end):
        if finding.lower is None or end.value < finding.lower.value:
            finding.note_lower(Kind.SADDLE if finding.kind is Kind.SADDLE else Kind.SLOPE, objective.evaluate(end.x))
        return
    rise = start.value - point.value
    # Beside a pole or a jump, the value has risen by far more than the slope accounts for.
    convex = 100 * objective.noise < rise < 4 * start.gradient @ (start.x - point.x)
    if convex and np.linalg.norm((end.x - point.x) / reach) < 0.01 and abs(end.value - point.value) < 0.01 * rise:
        finding.kind, finding.lower, finding.close = Kind.KINKED_MINIMUM, None, True
        finding.step, finding.remaining = end.x - point.x, abs(end.value - point.value)


def _gain(values: list[float], steps: int) -> float:
    """What the last `steps` of a descent through these `values` have gained; inf if there are not so many."""
    return values[-1 - steps] - values[-1] if len(values) > steps else math.inf


def _beside(objective: SmoothObjective, point: Point, reach: Vector) -> Vector:
    """A fixed random place at about `reach`, mirrored in any bound that is in the way."""
    x = point.x + 0.5 * reach * uneven(reach.size)
    mirrored: Vector = 2 * objective.inside(x) - x
    return mirrored
