"""What kind of point this is, found from its curvature and from probes where curvature is silent."""

import math
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING

import numpy as np

from steepest.arrays import Mask, Matrix, Vector
from steepest.descent.axes import Axes
from steepest.descent.floors import Floor, KnownFloor, SearchedFloor
from steepest.descent.line_search import search_line
from steepest.descent.objective import Point
from steepest.descent.walks import Ending, Walk, walk_inwards

if TYPE_CHECKING:
    from steepest.descent.smooth import SmoothObjective

MOST_WALKED_AXES = 8
MIXTURES = 4
WIDE = 1e-2
# A promised fall of up to this many noises, which no search can realise, comes from noise in the gradient.
LOST_IN_NOISE = 1e3


class Terrain(Enum):
    SLOPE = auto()
    BOWL = auto()
    VALLEY = auto()
    POINTED_BOWL = auto()
    SADDLE = auto()
    PLATEAU = auto()
    KINK = auto()
    JUMP = auto()
    EDGE = auto()
    POLE = auto()
    ENDLESS = auto()
    WRONG_GRADIENT = auto()


MINIMA = Terrain.VALLEY, Terrain.POINTED_BOWL, Terrain.BOWL
_WORST_FIRST = Terrain.EDGE, Terrain.JUMP, Terrain.KINK, Terrain.PLATEAU, *MINIMA


@dataclass
class Finding:
    """The terrain at `point`.

    `step` leads to the nearest stationary point and promises a fall of `remaining`. `direction` is the one
    that decided the matter, `lower` a lower point if one was seen, and `blur` how far, as a multiple of their
    sizes, the variables can move before the value's `noise` lets that show.
    """

    point: Point
    terrain: Terrain
    step: Vector
    remaining: float
    noise: float
    close: bool
    singular: bool = False
    regular: bool = False
    blur: float = 0.0
    direction: Vector | None = None
    lower: Point | None = None
    detail: str = ""

    @property
    def clearly_lower(self) -> float:
        """A value below which neither noise nor the rest of the way into this minimum can lead."""
        return self.point.value - 10 * self.noise - LOST_IN_NOISE * self.remaining

    def note_lower(self, lower: Point) -> None:
        self.lower, self.direction, self.regular = lower, lower.x - self.point.x, False
        self.remaining = max(self.remaining, self.point.value - lower.value)


def survey(objective: "SmoothObjective", point: Point, *, stuck: bool) -> Finding:
    """Survey `point`. If the run is `stuck` there, look for a way on, or for why there is none."""
    noise = objective.noise = objective.measure_noise(point)
    point = objective.lowest_probe = objective.refreshed(point)
    free = objective.free(point)
    if not free.any():
        return Finding(point, Terrain.BOWL, np.zeros(free.size), 0.0, noise, close=True, regular=True)
    for axes, final in objective.axes(point, free):
        clear = axes.clear()
        step, remaining = clear.newton(point.gradient)
        close = objective.tolerance.close(point, step, remaining, axes.scale)
        finding = Finding(point, Terrain.SLOPE, step, remaining, noise, close, singular=len(clear) < len(axes))
        if not close and remaining > noise:
            if not final:
                continue
            finding.lower = _along(objective, point, step, noise) if stuck else None
            if finding.lower is not None or not stuck:
                return finding
        firm = objective.find_firm(point, axes, noise, final=final) & (axes.curvatures > 0)
        if final or firm.all():
            break
    _classify(objective, finding, axes[firm], axes[~firm])
    smooth = finding.terrain in (Terrain.BOWL, Terrain.VALLEY)
    if smooth and not (close or finding.regular) and remaining > LOST_IN_NOISE * noise:
        # Straight walks can all meet walls in a bending valley, whose slope the curvature has already shown.
        finding.terrain, finding.remaining = Terrain.SLOPE, remaining
    fall = point.value - (lowest := objective.lowest_probe).value
    if finding.terrain in MINIMA and not finding.regular and fall > LOST_IN_NOISE * (noise + finding.remaining):
        # A walk along a slightly wrong axis meets a wall at once, though a longer probe has been lower.
        finding.terrain = Terrain.SADDLE
        finding.note_lower(lowest)
    return finding


def _along(objective: "SmoothObjective", point: Point, step: Vector, noise: float) -> Point | None:
    trial = search_line(objective, point, objective.inside(point.x + step) - point.x)
    if trial is None:
        return None
    # An exact gradient can vouch for a fall that the noise in the value hides.
    vouched = objective.exact_gradient and trial.change < 0.1 * float(point.gradient @ step)
    return trial.point if vouched or trial.point.value < point.value - noise else None


def _classify(objective: "SmoothObjective", finding: Finding, firm: Axes, doubtful: Axes) -> None:
    point, noise = finding.point, finding.noise
    step, remaining = firm.newton(point.gradient)
    if firm:
        reach = np.abs(firm.directions / objective.sizes(point)).max(axis=1)
        finding.blur = float((reach * np.sqrt(2 * noise / firm.curvatures)).max())
    sloping = False
    if not objective.tolerance.close(point, step, remaining, firm.scale):
        finding.step, finding.remaining, finding.close = step, remaining, False
        finding.lower = _along(objective, point, step, noise) if remaining > noise else None
        if finding.lower is not None:
            return
        sloping = remaining > LOST_IN_NOISE * noise
    elif not doubtful:
        finding.step, finding.remaining = step, remaining
    if doubtful:
        _explore(objective, finding, firm[:0] if sloping else firm, doubtful)
    else:
        finding.terrain, finding.regular = Terrain.BOWL, not sloping
    if sloping and finding.terrain in MINIMA:
        finding.terrain = Terrain.KINK if finding.terrain is Terrain.POINTED_BOWL else Terrain.SLOPE


def _explore(objective: "SmoothObjective", finding: Finding, firm: Axes, doubtful: Axes) -> None:
    """Walk both ways along each doubtful axis, and along mixtures of them."""
    point, noise, seen = finding.point, finding.noise, []
    if not objective.dense:
        # The point itself lies a little above the floor, by more than the few axes show.
        noise += min(LOST_IN_NOISE * firm.newton(point.gradient)[1], objective.tolerance.enough(point))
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
    if finding.terrain is Terrain.VALLEY and (lower := walk_inwards(objective, point, firm.scale, noise)):
        finding.terrain = Terrain.PLATEAU
        finding.note_lower(lower)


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
    wall = min((side.width for side in sides if side.ending is Ending.WALL), default=math.inf)
    return Terrain.PLATEAU if wall < (math.inf if Ending.LEVEL in endings else 0.1) else Terrain.VALLEY


def _idle_variables(
    objective: "SmoothObjective", finding: Finding, direction: Vector, firm: Axes, *, reach: float
) -> Mask:
    """Those that `direction` moves though they have no effect of their own over `reach` times their sizes."""
    point, sizes = finding.point, objective.sizes(finding.point)
    share = np.abs(direction / sizes)
    idle: Mask = (share > 0.1 * share.max()) & (firm.scale * sizes <= 1e-4 * (firm.scale * sizes).max())
    idle |= (share > 0.1 * share.max()) & ((firm.scale * sizes) ** 2 <= 1e3 * finding.noise)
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
