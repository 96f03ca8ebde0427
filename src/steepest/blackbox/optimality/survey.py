"""What kind of point this is, found from its curvature and from probes where curvature is silent."""

from typing import TYPE_CHECKING

import numpy as np

from steepest.arrays import EPSILON, Vector
from steepest.blackbox.eigenpairs import Axes
from steepest.blackbox.optimality.exploration import explore
from steepest.blackbox.optimality.terrain import LOST_IN_NOISE, MINIMA, Finding, Terrain
from steepest.core.objective import Point
from steepest.solvers.line_search import search_line

if TYPE_CHECKING:
    from steepest.blackbox.smooth import SmoothObjective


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
        if not (sloping or doubtful) and firm.curvatures[0] < 8 * EPSILON * firm.curvatures[-1]:
            # A curvature within rounding of zero cannot vouch for a point that Newton's step still moves.
            firm, doubtful = firm[1:], firm[:1]
    elif not doubtful:
        finding.step, finding.remaining = step, remaining
    if doubtful:
        explore(objective, finding, firm[:0] if sloping else firm, doubtful)
    else:
        finding.terrain, finding.regular = Terrain.BOWL, not sloping
    if sloping and finding.terrain in MINIMA:
        finding.terrain = Terrain.KINK if finding.terrain is Terrain.POINTED_BOWL else Terrain.SLOPE
