"""Which ways to walk where curvature is silent, and what the walks' endings say of the terrain."""

import math
from typing import TYPE_CHECKING

import numpy as np

from steepest.arrays import Mask, Matrix, Vector
from steepest.blackbox.eigenpairs import Axes
from steepest.blackbox.optimality.floors import Floor, KnownFloor, SearchedFloor
from steepest.blackbox.optimality.terrain import LOST_IN_NOISE, MINIMA, Finding, Terrain
from steepest.blackbox.optimality.trails import challenge_valley
from steepest.blackbox.optimality.walks import Ending, Walk

if TYPE_CHECKING:
    from steepest.blackbox.smooth import SmoothObjective

MOST_WALKED_AXES = 8
MIXTURES = 4
# Level ground is wide from this share of the variables' sizes.
WIDE = 1e-2
# The two sides of a redundancy stay level for distances within this ratio.
LOPSIDED = 30
_WORST_FIRST = Terrain.EDGE, Terrain.JUMP, Terrain.KINK, Terrain.PLATEAU, *MINIMA


def explore(objective: "SmoothObjective", finding: Finding, firm: Axes, doubtful: Axes) -> None:
    """Walk both ways along each doubtful axis, and along mixtures of them."""
    point, noise, seen = finding.point, finding.noise, []
    if not objective.dense:
        # The point itself lies a little above the floor, by more than the few axes show.
        noise += min(LOST_IN_NOISE * firm.newton(point.gradient)[1], objective.tolerance.enough(point))
    energy = objective.fall(point) or 1e-2 * abs(point.value)
    if objective.dense and energy > 1e6 * noise:
        objective.scales.size_by_value(point, energy, lambda x: objective.value(objective.inside(x)))
    for direction in _directions(doubtful, objective.sizes(point)):
        downhill = -direction if point.gradient @ direction > 0 else direction
        floor: Floor = KnownFloor(objective, firm)
        if firm and not objective.dense:
            floor = SearchedFloor(objective, point, firm.scale, across=direction)
        sides = [Walk(objective, point, sign * downhill, floor, noise) for sign in (1, -1)]
        seen.append((_terrain_along(objective, finding, direction, sides, firm), direction))
        if seen[-1][0] is not Terrain.VALLEY:
            finding.blur = max(finding.blur, min(side.width for side in sides))
        if any(side.ending is Ending.DOWN for side in sides):
            finding.note_lower(min((side.lowest for side in sides), key=lambda lowest: lowest.value))
            finding.terrain, finding.direction = seen[-1]
            return
    kinds = dict(reversed(seen))
    if not firm and Terrain.BOWL not in kinds and Terrain.VALLEY in kinds:
        kinds[Terrain.PLATEAU] = kinds[Terrain.VALLEY]
    if Terrain.KINK in kinds and len(doubtful) == 1:
        # Every other axis is smooth, so no way down can hide along the ridge.
        kinds[Terrain.POINTED_BOWL] = kinds.pop(Terrain.KINK)
    finding.terrain = next(kind for kind in _WORST_FIRST if kind in kinds)
    finding.direction = kinds[finding.terrain]
    if finding.terrain in MINIMA:
        finding.remaining = firm.newton(point.gradient)[1]
    if finding.terrain is Terrain.VALLEY:
        level_ways = [direction for terrain, direction in seen if terrain is Terrain.VALLEY]
        challenge_valley(objective, finding, level_ways, firm.scale, noise)


def _directions(doubtful: Axes, sizes: Vector) -> Matrix:
    rows: Matrix = doubtful.directions / np.abs(doubtful.directions / sizes).max(axis=1)[:, None]
    if len(rows) == 1:
        return rows
    weights = np.random.default_rng(0).standard_normal((MIXTURES, len(rows)))
    weights[0], weights[1] = 1.0, (-1.0) ** np.arange(len(rows))
    # Errors in its couplings can spread a variable that hardly matters over all the axes, so it also goes alone.
    effect = doubtful.scale * sizes
    spread = (np.abs(rows / sizes) > 1e-6).sum(axis=0) > 1
    faint = np.flatnonzero(spread & (effect < 1e-4 * effect.max()))[:MOST_WALKED_AXES]
    alone = np.zeros((faint.size, sizes.size))
    alone[np.arange(faint.size), faint] = sizes[faint]
    return np.vstack([rows[:MOST_WALKED_AXES], weights @ rows, alone])


def _terrain_along(
    objective: "SmoothObjective", finding: Finding, direction: Vector, sides: list[Walk], firm: Axes
) -> Terrain:
    endings = {side.ending for side in sides}
    if Ending.DOWN in endings:
        point, lowest = finding.point, min((side.lowest for side in sides), key=lambda lowest: lowest.value)
        sloping = point.gradient @ (lowest.x - point.x) < 0.01 * (lowest.value - point.value)
        if sloping or (not finding.close and finding.remaining > finding.noise):
            return Terrain.SLOPE
        return Terrain.PLATEAU if max(side.width for side in sides) > 1 else Terrain.SADDLE
    if any(side.ending is Ending.UNDEFINED and side.width < WIDE for side in sides):
        return Terrain.EDGE
    if Ending.JUMP in endings:
        return Terrain.JUMP
    if Ending.KINK in endings:
        return Terrain.KINK
    wide = max(side.width for side in sides) > WIDE
    if endings <= {Ending.WALL, Ending.BOUND} and not wide:
        return Terrain.BOWL
    # Between walls, a variable is idle only if it can go far: several on tails wall in a mixed direction.
    walled = all(side.ending is Ending.WALL or (side.ending is Ending.BOUND and side.width < WIDE) for side in sides)
    if (idle := _idle_variables(objective, finding, direction, firm, reach=30 if walled else 0.3)).any():
        return Terrain.VALLEY if objective.ignores(finding.point, idle) else Terrain.PLATEAU
    if walled:
        return Terrain.BOWL
    # A floor that is endless one way and rises the other is the tail of a slope, too faint to measure.
    # A searched floor turns aside from such a rise along other level directions, so that any lopsided end tells.
    short, long = sorted(side.width for side in sides)
    if not objective.dense and Ending.BOUND not in endings and (len(endings) > 1 or long > LOPSIDED * short):
        return Terrain.PLATEAU
    # A bend can look like a wall. Where the floor is a single line, trails will tell which it is.
    if Ending.LEVEL not in endings and len(firm) + 1 == direction.size and objective.dense and not objective.large:
        return Terrain.VALLEY
    wall = min((side.width for side in sides if side.ending is Ending.WALL), default=math.inf)
    return Terrain.PLATEAU if wall < (math.inf if Ending.LEVEL in endings else 0.1) else Terrain.VALLEY


def _idle_variables(
    objective: "SmoothObjective", finding: Finding, direction: Vector, firm: Axes, *, reach: float
) -> Mask:
    """Those that `direction` moves though they have no effect of their own over `reach` times their sizes."""
    point, sizes = finding.point, objective.sizes(finding.point)
    share = np.abs(direction / sizes)
    effect = firm.scale * sizes
    idle: Mask = (share > 0.1 * share.max()) & ((effect <= 1e-4 * effect.max()) | (effect**2 <= 1e3 * finding.noise))
    # With many variables, the scale of one that has no curvature at all is only a stand-in.
    idle[share.argmax()] |= np.count_nonzero(direction) == 1 or not objective.dense
    idle[np.flatnonzero(idle)[MOST_WALKED_AXES:]] = False
    for index in np.flatnonzero(idle):
        step = np.zeros(sizes.size)
        step[index] = reach * sizes[index]
        ends = [objective.inside(point.x + side * step) for side in (1, -1)]
        values = [objective.value(x) for x in ends if abs(x[index] - point.x[index]) > 0.1 * step[index]]
        idle[index] = any(value - point.value <= 100 * finding.noise for value in values)
    return idle
