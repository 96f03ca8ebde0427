"""One descent from beside a doubtful minimum, which finds the bent and narrow ways down that a profile misses."""

from collections.abc import Iterator

import numpy as np

from steepest.arrays import Mask, Vector
from steepest.blackbox.curvature import uneven
from steepest.blackbox.function import FEW_VARIABLES
from steepest.blackbox.optimality.descents import Clipped, Descent, by_sizes
from steepest.blackbox.optimality.finding import Finding, Kind
from steepest.blackbox.smooth import SmoothObjective
from steepest.blackbox.tolerance import Tolerance
from steepest.core.objective import Point

# Shares of the variables' sizes by which the start is moved: at a kink, usually, and at most.
KINK_RADIUS, USUAL_RADIUS, LONGEST_RADIUS = 1e-3, 1e-2, 0.15


def restart(tolerance: Tolerance, finding: Finding, moved: Mask) -> None:
    """Make a saddle of a minimum if a descent ends lower, after the `moved` variables have been perturbed.

    With few variables it is cheap to descend from the opposite side too, which an odd power may need.
    """
    objective, point = tolerance.objective, finding.point
    reach = min(max(300 * finding.resolution, USUAL_RADIUS), LONGEST_RADIUS) * objective.sizes(point)
    margin, steps = 10 * objective.noise + 100 * finding.remaining, 30 + 2 * min(reach.size, 100)
    for sign in (1, -1) if moved.sum() <= FEW_VARIABLES else (1,):
        for end in _descent_from_beside(objective, point, sign * reach * moved, steps):
            away = np.sqrt(np.mean(((end.x - point.x) / reach)[moved] ** 2))
            if end.value < point.value - margin and tolerance.leads_down(point, end):
                finding.note_lower(Kind.SADDLE, objective.evaluate(end.x))
                return
            if abs(end.value - point.value) <= margin or (end.value > point.value and not 0.1 < away < 100):
                break


def restart_at_kink(tolerance: Tolerance, finding: Finding) -> None:
    """Find a way on along kinks, or else make a minimum of a point to which the descent comes back."""
    objective, point = tolerance.objective, finding.point
    reach = KINK_RADIUS * objective.sizes(point)
    path = []
    for end in _descent_from_beside(objective, point, reach, 60 + 40 * reach.size, kinked=True):
        path.append(end)
        if len(path) > 5 + reach.size and path[-6 - reach.size].value - end.value <= objective.rounding(end):
            break
    if not path:
        return
    start = path[0]
    if tolerance.leads_down(point, end):
        if finding.lower is None or end.value < finding.lower.value:
            finding.note_lower(Kind.SADDLE if finding.kind is Kind.SADDLE else Kind.SLOPE, objective.evaluate(end.x))
        return
    rise = start.value - point.value
    # Beside a pole or a jump, the value has risen by far more than the slope accounts for.
    convex = 100 * objective.noise < rise < 4 * start.gradient @ (start.x - point.x)
    if convex and np.linalg.norm((end.x - point.x) / reach) < 0.01 and abs(end.value - point.value) < 0.01 * rise:
        finding.kind, finding.lower, finding.close = Kind.KINKED_MINIMUM, None, True
        finding.step, finding.remaining = end.x - point.x, abs(end.value - point.value)


def _descent_from_beside(
    objective: SmoothObjective, point: Point, reach: Vector, steps: int, *, kinked: bool = False
) -> Iterator[Point]:
    """It starts from a fixed random place at about `reach`, mirrored in any bound that is in the way."""
    view, x = Clipped(objective, point, kinked=kinked), point.x + 0.5 * reach * uneven(reach.size)
    start = view.evaluate(2 * objective.inside(x) - x)
    lengths = (KINK_RADIUS if kinked else USUAL_RADIUS) * objective.sizes(point)
    return Descent(view, by_sizes(start, lengths)).points(start, steps)
