"""Probes close to a point: the value's noise, and whether it follows its curvature."""

import math
from typing import TYPE_CHECKING

import numpy as np

from steepest.arrays import Mask, Vector
from steepest.blackbox.curvature import uneven
from steepest.blackbox.eigenpairs import Axes
from steepest.core.objective import Point

if TYPE_CHECKING:
    from steepest.blackbox.smooth import SmoothObjective

# Uneven, so that the staircase of rounding cannot look like a straight line.
_STENCIL = np.array([1.0, 2.13, 2.91, 4.27, 5.06, 6.19, 6.83, 8.0])
_ROUGH_PART = np.linalg.qr(np.vander(_STENCIL / 4 - 1, 5), mode="complete")[0][:, 5:].T

RISE_IN_NOISES = 100.0
AGREEMENT = 0.25
NEAR = 1e-3
FEW_AXES = 10


def measure_noise(objective: "SmoothObjective", point: Point) -> float:
    """A change in the value that may be noise alone: what no polynomial explains over a tiny distance."""
    step = objective.away_from_bounds(point, objective.resolution(point) * (np.abs(uneven(point.x.size)) - 0.5))
    for _ in range(3):
        values = np.array([objective.value(objective.inside(point.x + t * step)) for t in _STENCIL])
        if not math.isfinite(values.sum()):
            step *= -1.0
        elif values.min() == values.max() and not _rightly_level(objective, point, 8 * step):
            step *= 1e3
        else:
            break
    floor = 2 * objective.precision * abs(point.value)
    if not math.isfinite(values.sum()):
        return floor
    return max(floor, 4 * float(np.abs(_ROUGH_PART @ (values - values[0])).max()))


def _rightly_level(objective: "SmoothObjective", point: Point, step: Vector) -> bool:
    """Whether the gradient notices `step`, and agrees that it is too short to change the value."""
    if not objective.exact_gradient:
        return False
    gradient = objective.evaluate(objective.inside(point.x + step)).gradient
    hidden = abs(gradient @ step) <= 8 * objective.precision * abs(point.value)
    return bool(hidden) and not np.array_equal(gradient, point.gradient)


def find_firm(objective: "SmoothObjective", point: Point, axes: Axes, noise: float, *, one_by_one: bool) -> Mask:
    """The axes along which the function is the parabola that they predict, well beyond its lowest point."""
    slopes, bends = axes.directions @ point.gradient, np.abs(axes.curvatures)
    reach = np.abs(axes.directions / objective.sizes(point)).max(axis=1)
    lengths = np.sqrt(2 * RISE_IN_NOISES * noise / bends)
    if objective.exact_gradient:
        # The slopes can testify alone where a large constant drowns the values.
        lengths = np.fmin(lengths, NEAR / reach)
    least = 4 / np.abs(axes.directions / objective.resolution(point)).max(axis=1)
    lengths = np.maximum(np.maximum(lengths, least), 8 * np.abs(slopes) / bends)
    usable: Mask = np.isfinite(lengths) & (reach * lengths < 1e12) & (bends > 0)
    if not objective.dense:
        # A curvature this faint may belong to the error in the axis, and not to the function along it.
        usable &= bends > 1e-6 * bends.max()

    # Differences give a bent level floor a faint curvature, which can fit by chance at one length but not at two.
    faint = objective.dense and not objective.has_curvature and bends.min() < 1e-8 * bends.max()

    def follows(steps: Vector) -> bool:
        return all(
            _follows(objective, point, axes, slopes, times * steps, noise) for times in ((1, 2) if faint else (1,))
        )

    # Each part goes the way of Newton's step, or the parts could cancel in the one variable that is still moving.
    mixture = uneven(len(axes))
    mixture = np.copysign(mixture, np.where(slopes == 0, mixture, slopes))
    # Curvature from values alone can be wholly wrong along one axis, which a mixture may hardly touch.
    suspect = not objective.exact_gradient and len(axes) <= FEW_AXES
    if not suspect and usable.all() and follows(lengths * mixture):
        return usable
    if not (one_by_one or suspect):
        return np.zeros(len(axes), bool)
    alone = np.diag(np.where(usable, lengths, 0.0))
    return np.array([ok and follows(steps) for ok, steps in zip(usable, alone, strict=True)], bool)


def _follows(
    objective: "SmoothObjective", point: Point, axes: Axes, slopes: Vector, steps: Vector, noise: float
) -> bool:
    """Whether value and slopes are as predicted on both sides, `steps` along the axes."""
    turn, moved = axes.curvatures * steps, steps != 0
    for side in 1.0, -1.0:
        wanted = point.x + side * steps @ axes.directions
        if objective.proximal is not None and not np.array_equal(objective.inside(wanted), wanted):
            return False
        near = objective.evaluate(wanted)
        if near.finite and near.value < objective.lowest_probe.value:
            objective.lowest_probe = near
        surprise = near.value - point.value - side * slopes @ steps - 0.5 * turn @ steps
        if not abs(surprise) <= AGREEMENT * 0.5 * np.abs(turn) @ np.abs(steps) + 2 * noise:
            return False
        error = axes.directions @ near.gradient - slopes - side * turn
        if not (np.abs(error) <= 2 * AGREEMENT * np.abs(turn))[moved].all():
            return False
    return True
