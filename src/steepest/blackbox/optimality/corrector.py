"""The way back onto the floor of a valley after a stride along it: the ordinary solver, kept to a hyperplane."""

import math
from dataclasses import replace

import numpy as np

from steepest.arrays import Vector
from steepest.blackbox.eigenpairs import Eigenpairs
from steepest.blackbox.optimality.descents import Clipped, Descent
from steepest.blackbox.smooth import SmoothObjective
from steepest.core.objective import Point
from steepest.solvers.line_search import Trial, search_line
from steepest.solvers.preconditioners import Preconditioner

# The descent has settled once its next and its last steps are worth this share of its height above the floor.
SETTLED = 0.01
# Steps that say whether a descent has stagnated, when no Hessian says how much is left.
PATIENCE = 10
# A step that needs more trials than this is lost in noise, or came from too long a stride.
MOST_TRIALS = 4


class Across(Clipped):
    """The function as a descent to within `slack` of `level` needs it.

    Without a gradient, that is the slopes along the `pairs` alone, and none once the descent is there. They take two
    values each, or one if they may be `rough`.
    """

    level = slack = 0.0

    def __init__(self, objective: SmoothObjective, base: Point, pairs: Eigenpairs, *, rough: bool) -> None:
        super().__init__(objective, base)
        self.pairs, self.rough, self.stiff_rise = pairs, rough, float(np.sum((base.x * pairs.scale) ** 2))

    def evaluate_below(self, x: Vector, ceiling: float) -> Point:
        if self.objective.exact_gradient:
            return super().evaluate_below(x, ceiling)
        value = self.objective.value(x := self.inside(x))
        if not (math.isfinite(value) and value <= ceiling):
            return Point(x, value, np.full(x.size, np.nan))
        return Point(x, value, 0 * x) if abs(value - self.level) <= self.slack else self.with_gradient(x, value)

    def with_gradient(self, x: Vector, value: float) -> Point:
        """Differences, over steps whose rise is midway between the noise and the slack."""
        objective, pairs = self.objective, self.pairs
        if not objective.dense:
            return objective.with_gradient(x, value)
        # Off the floor, the rounding of x adds to the noise.
        terms = abs(value) + math.sqrt(self.stiff_rise) * math.sqrt(abs(value - self.level))
        noise = max(min(objective.noise, self.slack), objective.precision * terms)
        rise = math.sqrt(noise) * math.sqrt(max(noise, self.slack))
        steps = np.sqrt(2 * rise / pairs.values)

        def values(side: int) -> Vector:
            moves = side * steps[:, None] * pairs.directions
            return np.array([objective.value(self.inside(x + move)) for move in moves])

        changes = values(1) - value - rise if self.rough else (values(1) - values(-1)) / 2
        return Point(x, value, changes / steps @ pairs.directions * pairs.scale**2)


class Corrector(Descent):
    """Preconditioned by the `positive` eigenpairs at `base`, or with many variables by their `scale`."""

    objective: Across

    def __init__(
        self, objective: SmoothObjective, base: Point, positive: Eigenpairs, way: Vector, scale: Vector, *, rough: bool
    ) -> None:
        # The first direction joins the positive ones, since it comes to lie across a valley that turns.
        first = way / np.linalg.norm(way * positive.scale)
        values = np.append(np.sum((first * scale) ** 2), positive.values)
        pairs = replace(positive, directions=np.vstack([first, positive.directions]), values=values)
        super().__init__(Across(objective, base, pairs, rough=rough), scale**2)
        self.function, self.positive, self.scale, self.free = objective, positive, scale, objective.free(base)
        self.heading = self.normal = way
        slopes = len(pairs) * (1 if rough else 2) if objective.dense else 2 * way.size
        self.calls_per_step = 1 if objective.exact_gradient else 1 + slopes

    def begin(self, x: Vector) -> Point:
        """The point nearest to `x` that is short of the bounds, with its gradient only if that costs nothing more."""
        x, function = self.objective.inside(x), self.function
        return self.objective.evaluate(x) if function.exact_gradient else Point(x, function.value(x), 0 * x)

    def descend(self, start: Point, heading: Vector, level: float, slack: float, reach: float) -> tuple[Point, bool]:
        """Go from `start` across `heading` until within `slack` of `level`, and say whether the descent has settled.

        It is given up once it has gone further than `reach`.
        """
        function, view = self.function, self.objective
        self.heading, view.level, view.slack = heading, level, slack
        self.normal = heading * self.scale**2 / np.sum((heading * self.scale) ** 2)
        point = start = start if function.exact_gradient else view.with_gradient(start.x, start.value)
        steps = PATIENCE + (len(self.positive) // 4 if function.dense else max(function.clock.iteration, 4 * PATIENCE))
        settled, values = False, []
        for point in self.points(start, steps):
            values.append(point.value)
            height, promised = abs(point.value - level), float(point.gradient @ self._step_across(point.gradient))
            # The preconditioner may be stale or rough, so the last steps must bear out its promise.
            slow = len(values) > 1 and values[len(values) // 2 - 1] - point.value < SETTLED * height
            settled = promised < SETTLED * height
            stagnant = slow and (
                len(values) > (PATIENCE if function.exact_gradient else 4) or (settled and function.dense)
            )
            if height <= slack or stagnant or promised < 1e-7 * height:
                return point, True
            if point.value > level and np.linalg.norm((point.x - start.x) * self.scale) > reach:
                return point, False
        return point, settled

    def direction(self, point: Point, preconditioner: Preconditioner) -> Vector:
        gradient, pairs = point.gradient, self.pairs
        return -self._projected(
            pairs.solve(gradient, self._step_across, True) if pairs else self._step_across(gradient)
        )

    def search(self, point: Point, direction: Vector, step: float) -> Trial | None:
        """A step beyond the parabola that ends at the floor's level could reach another valley."""
        expected = float(2 * (self.objective.level - point.value) / (point.gradient @ direction))
        step = min(step, expected) if expected > 0 else step
        return search_line(self.objective, point, direction, step=step, trials=MOST_TRIALS)

    def _step_across(self, gradient: Vector) -> Vector:
        gradient = gradient - self.normal * (self.heading @ gradient)
        if not self.function.dense:
            return self._projected(gradient * self.free / self.scale**2)
        return self._projected(-self.objective.pairs.newton(gradient)[0])

    def _projected(self, step: Vector) -> Vector:
        across: Vector = step - self.heading * (self.normal @ step)
        return across
