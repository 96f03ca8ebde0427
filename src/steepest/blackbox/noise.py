"""The noise in a function's values, from rounding or from anything else (after Moré and Wild, 2011)."""

import math

import numpy as np

from steepest.arrays import Vector
from steepest.blackbox.curvature import uneven
from steepest.blackbox.function import BlackBox
from steepest.core.objective import Point

# A function is noisy if it has been seen to respond by less than this many times its noise.
NOISY = 1e7
# Uneven, so that the staircase of rounding cannot look like a straight line.
_STENCIL = np.array([64, 137, 186, 273, 324, 397, 437, 512]) / 64
_ROUGH_PART = np.linalg.qr(np.vander(_STENCIL / 4 - 1, 5), mode="complete")[0][:, 5:].T


def measure_noise(objective: BlackBox, point: Point, direction: Vector | None = None) -> float:
    """A change in the value that may be noise alone: what no polynomial explains over a tiny distance."""
    step = objective.away_from_bounds(point, objective.shortest_steps(point) * (np.abs(uneven(point.x.size)) - 0.5))
    if direction is not None:
        step = direction / np.abs(direction / step).max()
    # The points lie exactly on a line, or the rounding of a stiff variable would pass for noise in the others.
    grain = 128 * np.spacing(np.abs(point.x))
    step = np.where(np.abs(step) < 1e15 * grain, np.round(step / grain) * grain, step)
    for _ in range(3):
        values = np.array([objective.value_near(point.x, point.x + t * step) for t in _STENCIL])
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


def _rightly_level(objective: BlackBox, point: Point, step: Vector) -> bool:
    """Whether the gradient notices `step`, and agrees that it is too short to change the value."""
    if not objective.exact_gradient:
        return False
    gradient = objective.evaluate(objective.inside(point.x + step)).gradient
    hidden = abs(gradient @ step) <= 8 * objective.precision * abs(point.value)
    return bool(hidden) and not np.array_equal(gradient, point.gradient)
