"""Descents from around a point, which find the bent and narrow ways down that straight walks miss."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from steepest.arrays import Mask, Vector
from steepest.blackbox.optimality.terrain import Finding, Terrain
from steepest.core.objective import Point

if TYPE_CHECKING:
    from steepest.blackbox.smooth import SmoothObjective

PAIRS_OF_STARTS = 2
# Shares of the variables' sizes: how far the starts lie at least, from a kink, where nothing else tells, and at most.
SHORTEST_RADIUS, KINK_RADIUS, USUAL_RADIUS, LONGEST_RADIUS = 1e-4, 1e-3, 1e-2, 0.15
MOST_EVALUATIONS = 20_000
MOST_TRIALS = 30


def look_around_bowl(objective: "SmoothObjective", finding: Finding, loose: Mask) -> None:
    """Make a saddle of a doubtful minimum if a descent from its walls ends lower. `loose` variables move too."""
    point, sizes = finding.point, objective.sizes(finding.point)
    # The blur says nothing of a valley's floor, nor of the variables on bounds.
    least_radius = USUAL_RADIUS if loose.any() or finding.terrain is Terrain.VALLEY else SHORTEST_RADIUS
    radius = min(max(300 * finding.blur, least_radius), LONGEST_RADIUS)
    reach = radius * sizes
    for start in _starts(objective, point, reach * (loose | objective.free(point))):
        for here in _descent(objective, start, reach, 30 + 2 * sizes.size, kinked=False):
            if (lower := here.value < finding.clearly_lower) and _is_way_down(objective, finding, here):
                finding.terrain = Terrain.SADDLE
                finding.note_lower(here)
                return
            if not (lower or 0.1 < np.abs((here.x - point.x) / reach).max() < 100):
                break


def look_around_kink(objective: "SmoothObjective", finding: Finding) -> None:
    """Find a way on along kinks, or else make a minimum of a point to which every descent comes back."""
    point, reach = finding.point, KINK_RADIUS * objective.sizes(finding.point)
    all_back = True
    for start in _starts(objective, point, reach):
        *_, end = _descent(objective, start, reach, 60 + 40 * reach.size, kinked=True)
        if _is_way_down(objective, finding, end):
            if finding.lower is None or end.value < finding.lower.value:
                finding.terrain = Terrain.SLOPE if finding.terrain is Terrain.POINTED_BOWL else finding.terrain
                finding.note_lower(end)
            return
        rise = start.value - point.value
        # Beside a pole or a jump, the value has risen by far more than the slope accounts for.
        bowl = 100 * finding.noise < rise < 4 * start.gradient @ (start.x - point.x)
        near = np.linalg.norm((end.x - point.x) / reach) < 0.01
        all_back &= bool(bowl and near and abs(end.value - point.value) < 0.01 * rise)
        if not all_back:
            return
    finding.terrain, finding.lower, finding.close = Terrain.POINTED_BOWL, None, True
    finding.step, finding.remaining = end.x - point.x, abs(end.value - point.value)


def _is_way_down(objective: "SmoothObjective", finding: Finding, here: Point) -> bool:
    point = finding.point
    gain = point.value - here.value
    return gain > 10 * finding.noise and not objective.tolerance.negligible(point, here.x - point.x, gain)


def _starts(objective: "SmoothObjective", point: Point, reach: Vector) -> Iterator[Point]:
    for shift in np.random.default_rng(0).standard_normal((PAIRS_OF_STARTS, reach.size)):
        shift *= reach / np.abs(shift[reach > 0]).max()
        for x in point.x + shift, point.x - shift:
            mirrored_in_bounds = 2 * objective.inside(x) - x
            yield objective.evaluate(objective.inside(mirrored_in_bounds))


def _descent(objective: "SmoothObjective", here: Point, reach: Vector, steps: int, *, kinked: bool) -> Iterator[Point]:
    """`here`, then the points of BFGS with a weak line search, which follows kinks (Lewis and Overton, 2013)."""
    yield here
    inverse = np.diag(reach**2) / np.linalg.norm(reach * objective.shown_gradient(here))
    last_evaluation = objective.evaluations + MOST_EVALUATIONS
    for _ in range(steps):
        free = objective.free(here)
        there = _weak_wolfe(objective, here, -(inverse @ (free * here.gradient)) * free, kinked=kinked)
        if there is None or objective.evaluations > last_evaluation:
            return
        step, change = there.x - here.x, (there.gradient - here.gradient) * free
        if (product := float(step @ change)) > 0:
            step /= product
            image = inverse @ change
            inverse += np.outer(step, (product + change @ image) * step - image) - np.outer(image, step)
        yield (here := there)


def _weak_wolfe(objective: "SmoothObjective", here: Point, direction: Vector, *, kinked: bool) -> Point | None:
    """A lower point at which the slope has eased or turned, as it has just past a kink."""
    slope = float(here.gradient @ direction)
    low, high, length, lower = 0.0, math.inf, 1.0, None
    for _ in range(MOST_TRIALS):
        if not 0.1 * objective.noise < -slope * length < math.inf:
            break
        x = objective.inside(here.x + length * direction)
        trial = objective.evaluate_sharply(x) if kinked else objective.evaluate(x)
        if not (trial.finite and trial.value < here.value + 1e-4 * min(float(here.gradient @ (x - here.x)), 0.0)):
            high = length
        elif objective.shown_gradient(trial) @ direction < 0.5 * slope:
            low, lower = length, trial
        else:
            return trial
        length = min(0.5 * (low + high), 2 * length)
    return lower
