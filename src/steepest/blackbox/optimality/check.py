"""The optimality check: Newton's step, the Hessian test, and a profile along the directions that it leaves in doubt."""

import math
from functools import partial

import numpy as np

from steepest.arrays import Mask
from steepest.blackbox.curvature import uneven
from steepest.blackbox.eigenpairs import Eigenpairs, estimates
from steepest.blackbox.noise import measure_noise
from steepest.blackbox.optimality.finding import MINIMA, Finding, Kind
from steepest.blackbox.optimality.hessian_test import HessianTest
from steepest.blackbox.optimality.newton_step import newton_step
from steepest.blackbox.optimality.null_space import NullSpace
from steepest.blackbox.optimality.restart import restart
from steepest.blackbox.smooth import Measured, SmoothObjective
from steepest.blackbox.tolerance import IMMATERIAL, Tolerance, invisible_decrease
from steepest.core.objective import Point
from steepest.solvers.line_search import search_line

# A promised decrease of up to this many noises, which no search can realise, comes from noise in the gradient.
LOST_IN_NOISE = 1e3
MOST_POLISHES = 2


def check(tolerance: Tolerance, point: Point, *, stuck: bool) -> Finding:
    """What kind of point this is. If the run is `stuck` there, also a way on, or why there is none.

    An isolated minimum, which is the usual case, costs one Hessian, one Newton step and two probes.
    """
    objective = tolerance.objective
    point = objective.refined(point)
    if not (free := objective.free(point) | _weakly_active(objective, point)).any():
        return Finding(point, Kind.ISOLATED_MINIMUM, np.zeros(free.size), 0.0, close=True)
    for pairs in estimates(objective, point, free):
        if tolerance.discount_steep_start(point, pairs.scale):
            return _check_afresh(tolerance, point, stuck=stuck)
        finding = _newton_test(tolerance, point, resolved := pairs.resolved(), stuck=stuck)
        base = _polished(objective, finding, resolved) if finding.close and pairs.complete else point
        if finding.close:
            plausible = pairs.complete and pairs.values[0] > pairs.error
            if plausible and HessianTest(objective, base, objective.rounding(point)).confirms_all(pairs):
                return _isolated(objective, finding, pairs)
        # A decrease that only the gradient vouches for may be its noise along a valley.
        unseen = finding.close or finding.lower is None or finding.remaining < objective.rounding(point)
        if unseen and pairs.complete and (valley := _plain_valley(tolerance, point, base, free, pairs)):
            return valley
        # Where the decrease cannot matter and the step is still long, this may be a tail.
        material = finding.remaining > IMMATERIAL * (objective.start_value - point.value)
        if finding.lower is not None and material and not finding.close:
            return finding
    if not (stuck or finding.close) and finding.remaining > objective.rounding(point):
        return finding
    assumed, objective.noise = objective.rounding(point), max(measure_noise(objective, point), objective.negligible)
    if not (objective.exact_gradient or 0.1 * assumed <= objective.rounding(point) <= 10 * assumed):
        if assumed and objective.noise > max(1e6 * assumed, 1e-6 * objective.progress(point)):
            # The sizes of variables that started at zero were learnt from curvature that was only noise.
            energy, value = (
                max(objective.progress(point), 1e3 * objective.noise),
                partial(objective.value_near, point.x),
            )
            objective.scales.size_by_value(point, objective.start == 0, energy, value)
        return _check_afresh(tolerance, point, stuck=stuck)
    return _check_closely(tolerance, point, HessianTest(objective, base, objective.noise), free, pairs, stuck=stuck)


def _check_afresh(tolerance: Tolerance, point: Point, *, stuck: bool) -> Finding:
    """The differences were taken over steps that do not suit the sizes or the noise now known."""
    tolerance.objective.measured = None
    return check(tolerance, tolerance.objective.refined(point, again=True), stuck=stuck)


def _weakly_active(objective: SmoothObjective, point: Point) -> Mask:
    """The variables on a bound whose slope is lost in noise, or changes by half just inside it."""
    box, sizes = objective.proximal, objective.sizes(point)
    if box is None or not (held := ~objective.free(point) & (box.lower < box.upper)).any():
        return np.zeros(point.x.size, bool)
    step = held * objective.away_from_bounds(point, objective.difference_step * np.abs(uneven(sizes.size)) * sizes)
    change = objective.evaluate(objective.inside(point.x + step)).gradient - point.gradient
    # Differences need a far longer step than the distance that counts as just inside.
    change *= 1.0 if objective.exact_gradient else 0.01
    slopes = np.abs(point.gradient)
    weak: Mask = held & ~((slopes * np.abs(step) > objective.rounding(point)) & (np.abs(change) < 0.5 * slopes))
    return weak


def _newton_test(tolerance: Tolerance, point: Point, pairs: Eigenpairs, *, stuck: bool) -> Finding:
    """Whether Newton's step is negligible, and if not, whether it leads down by anything like what it promises."""
    objective = tolerance.objective
    step, remaining = newton_step(objective, point, pairs)
    finding = Finding(point, Kind.SLOPE, step, remaining, tolerance.is_met(point, step, remaining, pairs.scale))
    if not stuck or finding.close:
        return finding
    direction = objective.short_of_bounds(point.x, point.x + step) - point.x
    if trial := search_line(objective, point, direction, longest=math.inf if objective.proximal is None else 1.0):
        # An exact gradient can vouch for a decrease that the noise in the value hides.
        vouched = objective.exact_gradient and trial.change < -0.2 * remaining
        if vouched or point.value - trial.point.value > max(1e-3 * remaining, objective.rounding(point)):
            finding.lower = trial.point
    return finding


def _polished(objective: SmoothObjective, finding: Finding, pairs: Eigenpairs) -> Point:
    """The point after Newton's step, which is the finding's `lower` one if that has helped.

    A rough Hessian can leave a decrease that still shows in the value, and then the step is repeated.
    """
    point, step = finding.point, finding.step
    for _ in range(MOST_POLISHES):
        if not np.count_nonzero(np.abs(step) > 1e-13 * np.abs(point.x)):
            break
        if not objective.change(point, better := objective.evaluate(objective.inside(point.x + step))) < 0:
            break
        finding.lower = point = better
        step, remaining = newton_step(objective, point, pairs)
        if not remaining > 100 * max(objective.rounding(point), invisible_decrease(objective.progress(point))):
            break
    return finding.lower or point


def _isolated(objective: SmoothObjective, finding: Finding, pairs: Eigenpairs) -> Finding:
    reach = np.abs(pairs.directions / objective.sizes(finding.point)).max(axis=1)
    widths = reach * np.sqrt(2 * objective.rounding(finding.point) / pairs.values)
    finding.kind, finding.resolution = Kind.ISOLATED_MINIMUM, float(widths.max(initial=0.0))
    return finding


def _plain_valley(tolerance: Tolerance, point: Point, base: Point, free: Mask, pairs: Eigenpairs) -> Finding | None:
    """A minimum whose clear curvatures hold and whose others are level, as after a redundant variable or a symmetry.

    `base` is the point after any Newton step that has been taken.
    """
    objective = tolerance.objective
    # The null space ends at the widest gap in the spectrum. A negative value shows how large the errors may be.
    sizes = np.maximum.accumulate(np.maximum(np.abs(pairs.values), pairs.error))
    gaps = sizes[1:] / sizes[:-1] * (sizes[:-1] < np.clip(10 * max(-pairs.values[0], pairs.error), 1e-3, 0.05))
    if not gaps.any() or (objective.dense and len(pairs) < free.sum()) or _is_cornered(objective, base, free):
        return None
    null, positive = pairs[: gaps.argmax() + 1], pairs[gaps.argmax() + 1 :]
    if not (finding := _newton_test(tolerance, point, positive, stuck=False)).close:
        return None
    if base is point:
        base = _polished(objective, finding, positive)
    finding.lower = None if base is point else base
    confirmed = HessianTest(objective, base, objective.rounding(base)).confirms_all(positive)
    finding = _isolated(objective, finding, positive)
    return finding if confirmed and NullSpace(tolerance, base, positive, null).is_plain_valley(finding) else None


def _is_cornered(objective: SmoothObjective, point: Point, free: Mask) -> bool:
    """Whether a variable that counts as `free` lies on a bound."""
    return objective.proximal is not None and not objective.proximal.free(point.x)[free].all()


def _check_closely(
    tolerance: Tolerance, point: Point, test: HessianTest, free: Mask, pairs: Eigenpairs, *, stuck: bool
) -> Finding:
    """Find the subspace in which the curvature holds, and profile the rest."""
    objective = tolerance.objective
    pairs, holds = test.positive_subspace(pairs)
    if objective.dense and not objective.has_curvature:
        objective.measured = Measured(point, free, pairs.matrix())
    positive, null = pairs[holds], pairs[~holds]
    finding = _newton_test(tolerance, point, positive, stuck=stuck)
    sloping = not finding.close and finding.remaining > LOST_IN_NOISE * objective.noise
    if finding.lower is not None or (sloping and not (stuck and null)):
        return finding
    base = _polished(objective, _isolated(objective, finding, positive), positive)
    if not null:
        return finding
    polished, finding.lower = finding.lower, None
    (space := NullSpace(tolerance, base, positive[:0] if sloping else positive, null)).classify(finding)
    if finding.kind in MINIMA and sloping:
        # At the edge of level ground, differences that span the edge show a slope where there is none.
        finding.kind, finding.lower = (
            Kind.KINK if finding.kind is Kind.KINKED_MINIMUM else Kind.SLOPE,
            space.level_point(),
        )
    elif finding.kind in MINIMA:
        # Profiles can miss a way down that lies between their directions, or between bounds.
        several = finding.kind is Kind.DEGENERATE_MINIMUM and (len(null) > 1 or not objective.dense)
        if several or _is_cornered(objective, point, free):
            restart(tolerance, finding, free, space.valley)
    if finding.kind in MINIMA:
        finding.lower = polished if space.lowest is base else objective.evaluate(space.lowest.x)
    return finding
