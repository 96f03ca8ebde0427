"""Trails of short strides, which keep to a level floor where it bends away from a straight walk."""

from typing import TYPE_CHECKING

import numpy as np

from steepest.arrays import Vector
from steepest.blackbox.curvature import even_sizes
from steepest.blackbox.optimality.floors import SearchedFloor
from steepest.blackbox.optimality.terrain import Finding, Terrain
from steepest.core.objective import Point

if TYPE_CHECKING:
    from steepest.blackbox.smooth import SmoothObjective

MOST_INWARD_STRIDES, MOST_ONWARD_STRIDES, MOST_STEPS = 40, 100, 500
# Shares of the variables' sizes. Only a stride as short as the safe one is taken not to have crossed a ridge.
SHORTEST_STRIDE, SAFE_STRIDE, ONWARD_STRIDE, INWARD_STRIDE = 1e-3, 0.06, 0.1, 0.25
FAR = 100
RISES_OF_A_SLOPE, LABOURED_STEPS = 4, 8


def challenge_valley(
    objective: "SmoothObjective", finding: Finding, level_ways: list[Vector], scale: Vector, noise: float
) -> None:
    """Make a plateau of a valley whose floor slopes, falls or ends on one side, or is level through saturation."""
    point = finding.point
    trails = Trails(objective, point, scale, noise)
    end = trails.inwards()
    if objective.dense and not objective.large:
        end = end or trails.onwards(level_ways[0]) or trails.onwards(-level_ways[0])
    if (
        end is not None
        or (trails.ends_near and trails.runs_off)
        or any(objective.saturates(point, way) for way in level_ways)
    ):
        finding.terrain = Terrain.PLATEAU
    if end is not None and end.value < point.value:
        finding.note_lower(end)


class Trails:
    """Each starts at `point`, and gives the place where the floor is no longer level, if it comes to one.

    `ends_near` and `runs_off` say whether an onward trail did so. A floor that does both is a tail.
    """

    def __init__(self, objective: "SmoothObjective", point: Point, scale: Vector, noise: float) -> None:
        self.objective, self.point, self.scale, self.noise = objective, point, scale, noise
        self.ends_near = self.runs_off = False

    def _stride(self, floor: SearchedFloor, wanted: Vector) -> tuple[Vector, Point, float, bool]:
        """Where a stride lands, the floor near that, the height there that is still level, and whether it is lower."""
        objective, level = self.objective, self.point.value
        landing = objective.evaluate(objective.inside(wanted))
        blur = 1e3 * self.noise + 1e-8 * abs(landing.value - level)
        there = floor.settle(landing, level, blur)[0]
        lower = there.finite and there.value < level - blur - objective.tolerance.enough(self.point)
        return landing.x, there, blur, lower

    def inwards(self) -> Point | None:
        """Shrink the point while that leads anywhere: functions most often leave saturation near the origin."""
        objective, point = self.objective, self.point
        floor = SearchedFloor(objective, point, 1 / objective.sizes(point) if objective.dense else self.scale)
        here, stride, rises = point, INWARD_STRIDE, 0
        for _ in range(MOST_INWARD_STRIDES):
            steps_before = floor.steps
            landing, there, blur, lower = self._stride(floor, (1 - stride) * here.x)
            height = there.value - point.value
            if lower or not height < 1e4 * blur:
                if stride < SAFE_STRIDE:
                    return there if lower else None
                stride /= 2
                continue
            moved, pushed = (np.linalg.norm((x - here.x) * floor.steepness) for x in (there.x, landing))
            if not moved > 0.02 * pushed or floor.steps > MOST_STEPS:
                break
            # A floor that climbs steadily out of the noise is a slope, which runs off the other way.
            laboured = height > 0.5 * blur and floor.steps - steps_before >= LABOURED_STEPS
            if rises >= RISES_OF_A_SLOPE and (height > blur or laboured) and objective.dense:
                return there
            here, rises = there, rises + 1 if height > 1.2 * abs(here.value - point.value) else 0
        return None

    def onwards(self, heading: Vector) -> Point | None:
        """Go on as the floor leads, by shorter strides where it bends."""
        objective, here, stride, gone = self.objective, self.point, ONWARD_STRIDE, 0.0
        sizes = np.maximum(objective.sizes(here), even_sizes(objective, here))
        floor = SearchedFloor(objective, here, 1 / sizes)
        for _ in range(MOST_ONWARD_STRIDES):
            sizes = np.maximum(sizes, np.abs(here.x))
            wanted = here.x + stride * heading / np.abs(heading / sizes).max()
            landing, there, blur, lower = self._stride(floor, wanted)
            if lower and stride < SAFE_STRIDE:
                return there
            pushed, moved = (wanted - here.x) / sizes, (there.x - here.x) / sizes
            kept_on = moved @ pushed > 0.2 * pushed @ pushed and np.abs(moved - pushed).max() < stride
            if kept_on and not lower and there.value < self.point.value + 1e4 * blur:
                gone += stride
                here, heading, stride = there, there.x - here.x, min(1.5 * stride, ONWARD_STRIDE)
            else:
                stride /= 2
            if stride < SHORTEST_STRIDE or floor.steps > MOST_STEPS:
                self.ends_near |= gone < 1 and np.array_equal(landing, wanted)
                break
        self.runs_off |= bool((np.abs(here.x) > FAR * objective.sizes(self.point)).any())
        return None
