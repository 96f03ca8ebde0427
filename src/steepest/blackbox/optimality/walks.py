"""Walks along a direction of which the curvature says nothing, until the value itself tells."""

import math
from enum import Enum, auto
from typing import TYPE_CHECKING

import numpy as np

from steepest.arrays import Vector
from steepest.blackbox.curvature import even_sizes
from steepest.blackbox.optimality.floors import Floor
from steepest.core.objective import Point

if TYPE_CHECKING:
    from steepest.blackbox.smooth import SmoothObjective

BISECTIONS = 14
SHARES_OF_WAY_TO_ORIGIN = np.roll(np.arange(1, 17) / 8, -7)


class Ending(Enum):
    """What a walk came to. It is `LOST` when a level valley bends away from it."""

    WALL = auto()
    KINK = auto()
    JUMP = auto()
    LEVEL = auto()
    LOST = auto()
    DOWN = auto()
    BOUND = auto()
    UNDEFINED = auto()


class Walk:
    """Goes ever further along `direction`, keeping to the `floor`, until the value tells.

    `width` is how far the value stayed level, as a multiple of the variables' sizes, and `seen_level`
    how far the floor was actually reached to confirm it.
    """

    def __init__(
        self, objective: "SmoothObjective", point: Point, direction: Vector, floor: Floor, noise: float
    ) -> None:
        self.objective, self.point, self.floor, self.noise = objective, point, floor, noise
        sizes = objective.sizes(point) if objective.dense else even_sizes(objective, point)
        self.sizes = np.maximum(sizes, 0.1 * objective.scales.extent)
        self.lowest, self.width, self.seen_level = point, 0.0, 0.0
        self.ending = self._go(4 * direction / np.abs(direction / objective.resolution(point)).max())
        step, gain = self.lowest.x - point.x, point.value - self.lowest.value
        if self.lowest is not point and not objective.tolerance.negligible(point, step, gain):
            self.ending = Ending.DOWN

    def _distance(self, step: Vector) -> float:
        return float(np.abs(step / self.sizes).max())

    def _go(self, step: Vector) -> Ending:
        objective, point = self.objective, self.point
        last, horizon = point, objective.horizon(point)
        while True:
            distance = self._distance(step)
            wanted = point.x + step
            x = objective.inside(wanted)
            ending, here = self._visit(x, distance)
            if ending is Ending.UNDEFINED and not np.array_equal(x, wanted):
                return Ending.BOUND
            if ending is Ending.WALL and distance < 1e-4:
                return _kind_of_wall(objective, point, step, self.noise)
            if ending in (Ending.WALL, Ending.UNDEFINED) and self.width > 1e-2:
                self._look_for_dip(last.x, x, distance)
            if ending is not Ending.LEVEL:
                return ending
            if self.lowest is point:
                self.width = self._distance(x - point.x)
            if self._distance(wanted - x) > 0.5 * distance:
                return Ending.BOUND
            if distance > horizon:
                self._look_near_origin(step)
                return Ending.LEVEL
            # The floor gives a better heading than the stride, unless it has led most of the way back.
            if 1e-8 < distance < 1.8 * self._distance(here.x - point.x) and np.array_equal(x, wanted):
                step = here.x - point.x
            last, step = here, step * _growth(distance)

    def _visit(self, x: Vector, distance: float) -> tuple[Ending, Point]:
        """`LEVEL` unless the floor near `x` is higher than the lowest point so far, or out of reach."""
        objective, point = self.objective, self.point
        # Rounding grows with the distance, and with the steepness of the valley's sides.
        grain = 4 * objective.precision * np.maximum(np.abs(x), objective.scales.least_size) * self.floor.steepness
        blur = self.noise * (1 + distance) + float(grain @ grain)
        here, slack = self.floor.settle(objective.evaluate(x), self.lowest.value, blur)
        change = here.value - self.lowest.value
        if here.value == -math.inf and distance < 1e-4:
            return Ending.JUMP, here
        if not here.finite:
            return Ending.WALL if here.value == math.inf and self.width else Ending.UNDEFINED, here
        # A small or distant fall that the slope contradicts is rounding; any other is the far side of a dip.
        plain = change < -1e6 * blur and distance < 1e3
        if plain or (change < -2 * blur and not -change <= float(here.gradient @ (here.x - point.x))):
            self.lowest = here
        elif change > 4 * blur + 10 * slack:
            return Ending.WALL, here
        elif slack > 1e3 * blur and distance > 1e-2:
            return Ending.LOST if self.seen_level > 1e-4 else Ending.WALL, here
        if change <= 100 * blur:
            self.seen_level = distance
        return Ending.LEVEL, here

    def _look_near_origin(self, step: Vector) -> None:
        """Long strides can cross a narrow dip in level ground, and most often it lies where the variables are 0."""
        point, moves = self.point, np.abs(step / self.sizes)
        moving = moves > 1e-3 * np.quantile(moves, 0.95)
        way = step * np.median(-point.x[moving] / step[moving])
        for share in SHARES_OF_WAY_TO_ORIGIN if way @ step > 0 else ():
            if self.lowest is point:
                self._visit(self.objective.inside(point.x + share * way), share * self._distance(way))

    def _look_for_dip(self, level: Vector, wall: Vector, distance: float) -> None:
        """Where a plateau ends, as a saturated sigmoid's does, the ground may dip before it rises."""
        for _ in range(BISECTIONS):
            if self.lowest is not self.point:
                return
            middle = 0.5 * (level + wall)
            ending, here = self._visit(middle, distance)
            level, wall = (here.x, wall) if ending is Ending.LEVEL else (level, middle)


def _growth(distance: float) -> float:
    """Strides are shortest at about the variables' own sizes, where a function has its features."""
    return 2.0 if 1e-2 < distance < 30 else 10.0


def _kind_of_wall(objective: "SmoothObjective", point: Point, step: Vector, noise: float) -> Ending:
    """Told from the power of the distance with which the two sides together rise."""
    near, far = (
        sum(objective.value(objective.inside(point.x + side * t * step)) - point.value for side in (1, -1))
        for t in (8, 32)
    )
    if not 20 * noise < far < 4**1.25 * near:
        return Ending.WALL
    if far > 4**0.2 * near:
        return Ending.KINK
    # A tiny jump is a stair of rounding.
    return Ending.JUMP if far > 1e-9 * objective.fall(point) else Ending.WALL
