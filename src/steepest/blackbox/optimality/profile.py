"""The profile of a function along a direction in its Hessian's null space: its least value across that direction.

It is traced by predictor and corrector, in strides that grow until the value shows something.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from steepest.arrays import Vector
from steepest.blackbox.eigenpairs import Eigenpairs
from steepest.blackbox.optimality.descents import Clipped, Descent
from steepest.blackbox.scales import typical
from steepest.blackbox.smooth import SmoothObjective
from steepest.core.objective import Point
from steepest.solvers.line_search import Trial

# Distances are multiples of the variables' sizes. A profile that stays level for this one is wide.
WIDE = 1e-2
# A profile is followed until it is seen to be straight, until it has led well away downhill, or else to the horizon.
SEEN_STRAIGHT, WELL_AWAY, HORIZON = 0.1, 1.5, 1e3
# A profile bends where the predicted point is this many times as high as what counts as level.
BENT = 1e4
CLEAR_RISE = 30
SHORTER_TRIES = 8
# With many variables, or well away from its Hessian, the corrector is slow and stops at this share of a stiff rise.
LEVEL_SHARE = 1e-13


class End(Enum):
    """How one side of a profile ends. At a `FOLD`, a level valley turns away from the direction."""

    RISES = auto()
    LEVEL = auto()
    FOLD = auto()
    BOUND = auto()
    UNDEFINED = auto()


@dataclass
class Side:
    """The `last` point that was no higher, at `distance`. The value neither rose nor fell for a `width`.

    `end` is what stopped the profile near the base. `wall` is the point at which it rose, however far off.
    """

    last: Point
    end: End = End.LEVEL
    distance: float = 0.0
    width: float = 0.0
    bends: bool = False
    wall: Point | None = None


def further(distance: float) -> float:
    """Strides are shortest near the variables' own sizes, where a function has its features."""
    return distance * (2.0 if 3 * WIDE < distance < 20 else 10.0)


class Corrector(Descent):
    """Descends across a `heading`, that is at right angles to it when variables weigh as `scale`."""

    def __init__(self, view: Clipped, inverse: Callable[[Vector], Vector], heading: Vector, scale: Vector) -> None:
        super().__init__(view, self.step_across)
        self.inverse, self.scale = inverse, scale
        self.turn(heading)

    def turn(self, heading: Vector) -> None:
        self.heading, self.normal = heading, heading * self.scale**2 / np.sum((heading * self.scale) ** 2)

    def step_across(self, gradient: Vector) -> Vector:
        return self._projected(self.inverse(gradient - self.normal * (self.heading @ gradient)))

    def search(self, point: Point, direction: Vector, step: float) -> Trial | None:
        return super().search(point, self._projected(direction), step)

    def _projected(self, step: Vector) -> Vector:
        across: Vector = step - self.heading * (self.normal @ step)
        return across


class Profile:
    """Starts from `base`, and corrects by the `positive` eigenpairs, or with many variables by their scale.

    A change of up to `doubt` may come from noise, or from the rest of the way into a minimum.
    """

    def __init__(
        self,
        objective: SmoothObjective,
        base: Point,
        direction: Vector,
        positive: Eigenpairs,
        sizes: Vector,
        doubt: float,
    ) -> None:
        self.objective, self.base, self.positive, self.sizes, self.doubt = objective, base, positive, sizes, doubt
        self.direction = direction / self.length(direction)
        self.view = Clipped(objective, objective.interior(base.x))
        self.scale = np.maximum(positive.scale, 0.1 * typical(positive.scale * sizes) / sizes)
        # What a unit stride would add to the value if the direction were as stiff as its variables.
        self.stiff_rise = 0.5 * float(np.sum((self.direction * self.scale) ** 2)) if positive else 0.0
        self.corrector = Corrector(self.view, self._inverse, self.direction, self.scale)
        self.lowest = base

    def side(self, sign: float, first: float) -> Side:
        """Follow the profile one way, from a stride of `first`."""
        side, heading, distance = Side(self.base), sign * self.direction, first
        tries = iter(range(SHORTER_TRIES, 0, -1))
        while side.distance < self._horizon(side):
            stride, slack = distance - side.distance, self.slack(distance)
            self.corrector.turn(heading)
            wanted = side.last.x + stride * heading
            landing = self.inside(wanted)
            predicted = self.view.evaluate(landing)
            point, settled = self.corrected(predicted, slack)
            height = point.value - self.lowest.value
            correction = np.linalg.norm((point.x - landing) * self.scale) / np.linalg.norm(
                stride * heading * self.scale
            )
            if not point.finite:
                side.end = End.RISES if point.value == math.inf and side.distance else End.UNDEFINED
            elif correction > 1 and side.distance >= WIDE:
                side.end = End.FOLD  # The corrector has left this valley, perhaps for another.
            elif height > CLEAR_RISE * slack:
                turns = not settled or (side.distance >= WIDE and self._is_stiff(point, heading, height))
                side.end, side.wall = (End.FOLD, None) if turns else (End.RISES, point)
            falls = side.end is End.LEVEL and height < -slack
            # A long stride can overshoot a level floor, and land on its shoulder or in another valley.
            overshot = (falls or side.end is End.RISES) and min(side.distance, 2 * stride) >= WELL_AWAY
            if overshot or (side.end is End.FOLD and side.distance >= WIDE and next(tries, 0)):
                side.end, side.wall, distance = End.LEVEL, None, side.distance + stride / 2
                continue
            if side.end is not End.LEVEL:
                break
            self.lowest = point if falls else self.lowest
            if self.length(wanted - landing) > 0.5 * stride:
                side.end = End.BOUND
                break
            if correction < 1 and np.array_equal(wanted, landing):
                heading = (point.x - side.last.x) / self.length(point.x - side.last.x)
            side.bends |= predicted.value - point.value > BENT * slack and side.distance > 0
            side.last, side.distance = point, distance
            distance = further(distance) if stride > 0.4 * distance and distance < WELL_AWAY else distance + 2 * stride
            if side.bends and side.distance >= WIDE and self.base.value - self.lowest.value > BENT**2 * slack:
                break  # The ordinary solver follows a bent way down at less cost.
            side.width = side.distance if self.lowest is self.base and height <= slack else side.width
        if side.distance >= WELL_AWAY:
            side.end = End.LEVEL
        return side

    def _horizon(self, side: Side) -> float:
        """With many variables the corrector is too rough to keep to one valley for long."""
        if self.lowest is not self.base:
            return WELL_AWAY
        return (HORIZON if self.objective.dense else WELL_AWAY) if side.bends else SEEN_STRAIGHT

    def slack(self, distance: float) -> float:
        """The height that counts as level. Rounding `x` alone lifts the value, the more the steeper the sides."""
        share = (8 * self.objective.precision * (1 + distance)) ** 2
        share += 0.0 if self.objective.dense and distance < 2 * WELL_AWAY else LEVEL_SHARE * distance**2
        return self.doubt * (1 + distance) + share * self.stiff_rise

    def _is_stiff(self, point: Point, heading: Vector, height: float) -> bool:
        """Whether a rise curves as the sides of the valley do, so that it is one of them."""
        curvature = (point.gradient @ heading) ** 2 / (2 * height)
        return bool(self.positive and curvature > 1e-3 * self.positive.values[0] * self.stiff_rise)

    def corrected(self, point: Point, slack: float) -> tuple[Point, bool]:
        """The end of a descent from `point` across the direction, and whether it has settled there."""
        objective, level = self.objective, self.lowest.value
        values = [point.value]

        def is_settled() -> bool:
            small = 0.01 * abs(point.value - level)
            if objective.dense and point.gradient @ self.corrector.step_across(point.gradient) < max(
                small, 0.1 * slack
            ):
                return True
            if len(values) > 10 and values[len(values) // 2] - point.value < small:
                return True
            return point.value <= level + slack and not objective.dense

        if not (self.positive and point.finite) or is_settled():
            return point, True
        steps = 15 + 2 * len(self.positive) if objective.dense else min(max(2 * objective.clock.iteration, 100), 1000)
        for point in self.corrector.points(point, steps):  # noqa: B020
            values.append(point.value)
            if is_settled():
                break
        return point, len(values) <= steps

    def _inverse(self, gradient: Vector) -> Vector:
        if self.objective.dense:
            return -self.positive.newton(gradient)[0]
        step: Vector = gradient * self.objective.free(self.base) / self.scale**2
        return step

    def inside(self, x: Vector) -> Vector:
        return x if self.view.box is None else self.view.box.clip(x)

    def length(self, step: Vector) -> float:
        return float(np.abs(step / self.sizes).max())
