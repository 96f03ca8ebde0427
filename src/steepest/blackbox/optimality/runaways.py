"""The signs that there is no minimum where a run was heading."""

import math
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from steepest.arrays import Vector
from steepest.blackbox.optimality.terrain import MINIMA, Finding, Terrain
from steepest.core.objective import Point

if TYPE_CHECKING:
    from steepest.blackbox.smooth import SmoothObjective

# Multiples of a variable's size at the start.
RAN_OFF, DRIFTED = 1e12, 1e4
# From half of the way to level ground to nine tenths, a tail falls by far more than any low power does.
TAIL_RATIO = 1e4


def endless_direction(objective: "SmoothObjective", finding: Finding) -> Vector | None:
    """A direction in which the value keeps falling, or would but for rounding."""
    point, settings = finding.point, objective.settings
    starting_size = np.maximum(np.abs(objective.start), np.maximum(objective.scales.measured_size, 1.0))
    growth, travelled = np.abs(point.x) / starting_size, point.x - objective.start
    if _has_run_off(objective, finding, growth):
        return point.x * (growth > DRIFTED)
    spent = finding.terrain is Terrain.SLOPE and finding.remaining < 1e-12 * objective.fall(point)
    if spent or finding.terrain in (*MINIMA, Terrain.KINK):
        for direction in travelled, point.x:
            if _is_tail(objective, finding, direction):
                return direction
    if finding.terrain in MINIMA:
        return None
    if finding.terrain is Terrain.SADDLE and (settings.rule or not settings.max_iter):
        return None
    outward = travelled * (travelled * point.x > 0)
    pull = np.maximum(-outward * point.gradient, 0.0)
    leading = outward * (pull > 1e-3 * pull.max())
    return next((way for way in (leading, outward) if _falls_for_ever(objective, point, way)), None)


def _has_run_off(objective: "SmoothObjective", finding: Finding, growth: Vector) -> bool:
    """Whether the run has gone so far along an ever fainter slope that rounding now hides the rest."""
    point, most = finding.point, float(growth.max())
    if most > RAN_OFF:
        on_floor = finding.singular and objective.tolerance.negligible(point, finding.step, 0.0)
        return on_floor or (finding.lower is None and finding.terrain is not Terrain.SLOPE)
    if not (most > DRIFTED and finding.terrain in MINIMA):
        return False
    # The run's own values know a valley that bends, and the straight way back one that it leapt along.
    halfway = min(objective.scales.value_halfway(point.x), objective.value(0.5 * (point.x + objective.start)))
    faint = halfway - point.value < 1e-6 * objective.fall(point) + finding.noise
    # Far out, differences are too coarse to follow a narrow valley.
    coarse = not objective.exact_gradient and finding.terrain is Terrain.BOWL and growth.size > 1
    return faint or (coarse and most > 100 * DRIFTED)


def note_level_cone(objective: "SmoothObjective", finding: Finding) -> None:
    """Make a valley of a bowl that is level on the way outwards: a narrow cone, whose sides were all that walks met."""
    point = finding.point
    for direction in point.x - objective.start, point.x:
        # A short stride would be lost in the blur of any minimum.
        long = np.abs(direction / objective.sizes(point)).max() > 0.1
        changes = (_value_along(objective, point, direction, share) - point.value for share in (1.3, 2.0))
        if long and all(abs(change) <= finding.noise for change in changes):
            finding.terrain, finding.direction = Terrain.VALLEY, direction
            return


def _value_along(objective: "SmoothObjective", point: Point, direction: Vector, share: float) -> float:
    """The value at `share` of a way that reaches `point` at 1; NaN beyond the bounds."""
    x = point.x + (share - 1) * direction
    return objective.value(x) if np.array_equal(objective.inside(x), x) else math.nan


def _is_tail(objective: "SmoothObjective", finding: Finding, direction: Vector) -> bool:
    """Whether the value fades out along `direction` and stays down, as on separable classes.

    Where such a tail underflows, level ground lies between walls, which walks would take for a bowl.
    """
    point = finding.point
    value = partial(_value_along, objective, point, direction)
    if not (direction.any() and value(2.0) <= point.value + finding.noise):
        return False
    sloping, level = 1e-6, 16.0
    floor = value(level)
    if not floor <= point.value + finding.noise:
        return False
    for _ in range(10):
        middle = math.sqrt(sloping * level)
        sloping, level = (sloping, middle) if value(middle) <= floor + finding.noise else (middle, level)
    return value(0.5 * level) - floor > TAIL_RATIO * max(value(0.9 * level) - floor, finding.noise)


def _falls_for_ever(objective: "SmoothObjective", point: Point, direction: Vector) -> bool:
    """Whether the value keeps falling along `direction` as far as numbers reach."""
    reach = float(np.abs(direction / np.maximum(np.abs(point.x), 1e-300)).max())
    if not reach > 0:
        return False
    step, value = direction * (0.1 / min(reach, 1.0)), point.value
    for count in range(100):
        wanted = point.x + step
        if not np.array_equal(objective.inside(wanted), wanted):
            return False
        further = objective.value(wanted)
        if not further < value:
            return value < -1e100
        if further == -math.inf or np.abs(step).max() > 1e100:
            return True
        step, value = step * (3.0 if count < 12 else 1e4), further
    return False


def is_at_pole(objective: "SmoothObjective", start: Point, finding: Finding) -> bool:
    """Whether the slope has grown without limit and, unlike at a cusp, promises as much as ever."""
    point = finding.point
    first, last = (np.abs(objective.shown_gradient(p) * objective.sizes(p)).max() for p in (start, point))
    fall = objective.fall(point)
    return bool(last > 1e6 * first > 0 and fall > 10 * first and finding.remaining > 1e-3 * fall)
