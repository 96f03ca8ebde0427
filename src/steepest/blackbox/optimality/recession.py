"""The signs that there is no minimum where a run was heading."""

import math

import numpy as np

from steepest.arrays import Vector
from steepest.blackbox.curvature import SCATTER
from steepest.blackbox.function import BlackBox
from steepest.blackbox.noise import NOISY
from steepest.blackbox.optimality.finding import MINIMA, Finding, Kind
from steepest.blackbox.scales import typical
from steepest.core.objective import Point

# Multiples of a variable's size at the start.
RAN_OFF, DRIFTED = 1e12, 1e3


def recession_direction(objective: BlackBox, finding: Finding) -> Vector | None:
    """A direction in which the value keeps decreasing, or would but for rounding."""
    point, settings = finding.point, objective.settings
    if finding.kind is Kind.NON_ISOLATED_MINIMUM and _has_wandered(objective, finding):
        return None
    if finding.kind in MINIMA and _has_drifted(objective, finding):
        return finding.direction
    far = np.abs(point.x) > RAN_OFF * np.maximum(_first_sizes(objective), 1.0)
    if far.any() and (finding.close or (finding.lower is None and finding.kind is not Kind.SLOPE)):
        return np.where(far, point.x, 0.0)
    if finding.kind in MINIMA or (finding.kind is Kind.SADDLE and (settings.rule or not settings.max_iter)):
        return None
    travelled = point.x - objective.start
    outward = travelled * (travelled * point.x > 0)
    pull = np.maximum(-outward * point.gradient, 0.0)
    leading = outward * (pull > 1e-3 * pull.max())
    return next((way for way in (leading, outward) if _decreases_for_ever(objective, point, way)), None)


def _first_sizes(objective: BlackBox) -> Vector:
    sizes: Vector = np.maximum(np.abs(objective.start), objective.scales.measured_size)
    return sizes


def _growth(objective: BlackBox, point: Point) -> Vector:
    """Each variable as a multiple of its first size, or 0 where that may have been a rounded zero."""
    first = _first_sizes(objective)
    # Among starts of like size, one may be small by chance.
    usual = np.clip(typical(first), first, SCATTER * first)
    return np.where(first > first.max() / RAN_OFF, np.abs(point.x) / usual, 0.0)


def _has_wandered(objective: BlackBox, finding: Finding) -> bool:
    """Whether the run has gone far out along a ray whose near end is just as low, as where only ratios matter."""
    point, growth = finding.point, float(_growth(objective, finding.point).max())
    rounding = objective.rounding(point)
    if finding.direction is None or not (growth > DRIFTED ** (1 / 3) and objective.progress(point) > 1e4 * rounding):
        return False
    share = np.abs(finding.direction / objective.sizes(point))
    ends = (np.where(share >= least * share.max(), point.x / growth, point.x) for least in (0.0, 0.01))
    return any(objective.value_near(point.x, end) <= point.value + 10 * rounding for end in ends)


def _has_drifted(objective: BlackBox, finding: Finding) -> bool:
    """Whether the run has gone so far along an ever fainter slope that rounding now hides the rest."""
    point, progress = finding.point, objective.progress(finding.point)
    if finding.direction is None:
        return False
    share = np.abs(finding.direction / objective.sizes(point))
    growth = _growth(objective, point)[share > 0.1 * share.max()].max(initial=0.0)
    # Noise hides a slope sooner. So does a valley too narrow to follow, which then passes for a bowl.
    blind = progress < NOISY * objective.noise or finding.kind is Kind.DEGENERATE_MINIMUM
    if not growth > (DRIFTED ** (1 / 3) if blind else DRIFTED):
        return False
    # The run's own values know a valley that bends, and the straight way back one that it leapt along.
    halfway = min(objective.scales.value_halfway(point.x), objective.value(0.5 * (point.x + objective.start)))
    return bool(halfway - point.value < 1e-6 * progress * (growth > DRIFTED) + 10 * objective.noise)


def has_outrun_differences(objective: BlackBox, point: Point) -> bool:
    """Whether the variables have grown until the differences, which grow with them, span the run's whole valley.

    Both of their ends are then higher than the start, so that the rise shows nothing about the valley's floor.
    """
    x, growth = point.x, _growth(objective, point)
    if not growth.max() > DRIFTED:
        return False
    step = objective.difference_step * x * (np.arange(x.size) == growth.argmax())
    return all(objective.value_near(x, x + side * step) > objective.start_value for side in (1, -1))


def _decreases_for_ever(objective: BlackBox, point: Point, direction: Vector) -> bool:
    """Whether the value keeps decreasing along `direction` as far as numbers reach."""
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


def is_at_pole(objective: BlackBox, start: Point, finding: Finding) -> bool:
    """Whether the slope has grown without limit and, unlike at a cusp, promises as much as ever."""
    first, last = (np.abs(objective.present(p).gradient * objective.sizes(p)).max() for p in (start, finding.point))
    progress = objective.progress(finding.point)
    if not (last > 1e6 * first > 0 and progress > 10 * first):
        return False
    if (promising := finding.remaining > 1e-3 * progress) or finding.kind is not Kind.EDGE:
        return promising
    # At the edge of the domain there is no Newton step, but the last sliver of the way shows how much it still gives.
    point = finding.point
    back = point.x + np.sign(start.x - point.x) * objective.shortest_steps(point)
    with objective.probe():
        return objective.value_near(point.x, back) - point.value > 0.1 * progress
