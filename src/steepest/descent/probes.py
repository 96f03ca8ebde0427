"""Finite probes: the value's noise, whether it follows its curvature, and what lies beyond."""

import math
from enum import Enum, auto
from typing import TYPE_CHECKING

import numpy as np

from steepest.arrays import Mask, Vector
from steepest.descent.axes import Axes
from steepest.descent.curvature import uneven
from steepest.descent.objective import Point

if TYPE_CHECKING:
    from steepest.descent.smooth import SmoothObjective

# Uneven, so that the staircase of rounding cannot look like a straight line.
_STENCIL = np.array([1.0, 2.13, 2.91, 4.27, 5.06, 6.19, 6.83, 8.0])
_ROUGH_PART = np.linalg.qr(np.vander(_STENCIL / 4 - 1, 5), mode="complete")[0][:, 5:].T

RISE_IN_NOISES = 100.0
AGREEMENT = 0.25
NEAR = 1e-3
BISECTIONS = 14


def measure_noise(objective: "SmoothObjective", point: Point) -> float:
    """A change in the value that may be noise alone: what no polynomial explains over a tiny distance."""
    step = objective.resolution(point) * (1.0 + 0.5 * np.sin(np.arange(1.0, point.x.size + 1)))
    if objective.proximal is not None:
        step = np.where(objective.proximal.upper - point.x < point.x - objective.proximal.lower, -step, step)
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


def find_firm(
    objective: "SmoothObjective", point: Point, axes: Axes, noise: float, *, one_by_one: bool
) -> Mask:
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

    def follows(steps: Vector) -> bool:
        return _follows(objective, point, axes, slopes, steps, noise)

    if usable.all() and follows(lengths * uneven(len(axes))):
        return usable
    if not one_by_one:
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
        surprise = near.value - point.value - side * slopes @ steps - 0.5 * turn @ steps
        if not abs(surprise) <= AGREEMENT * 0.5 * np.abs(turn) @ np.abs(steps) + 2 * noise:
            return False
        error = axes.directions @ near.gradient - slopes - side * turn
        if not (np.abs(error) <= 2 * AGREEMENT * np.abs(turn))[moved].all():
            return False
    return True


class Ending(Enum):
    """What a walk came to. It is `LOST` when a level valley bends away from it."""

    WALL = auto()
    KINK = auto()
    JUMP = auto()
    LEVEL = auto()
    LOST = auto()
    DOWN = auto()
    BOUND = auto()
    UNDEFINED = auto()


class Walk:
    """Goes ever further along `direction`, keeping to the floor of the `firm` axes, until the value tells.

    `width` is how far the value stayed level, as a multiple of the variables' sizes, and `seen_level`
    how far the floor was actually reached to confirm it.
    """

    def __init__(
        self, objective: "SmoothObjective", point: Point, direction: Vector, firm: Axes, noise: float
    ) -> None:
        self.objective, self.point, self.firm, self.noise = objective, point, firm, noise
        self.sizes = np.maximum(objective.sizes(point), 0.1 * objective.scales.extent)
        self.steepness = firm.scale**2 * np.abs(firm.directions).max(axis=0, initial=0.0)
        self.lowest, self.width, self.seen_level = point, 0.0, 0.0
        self.ending = self._go(4 * direction / np.abs(direction / objective.resolution(point)).max())
        step, gain = self.lowest.x - point.x, point.value - self.lowest.value
        if self.lowest is not point and not objective.tolerance.negligible(point, step, gain):
            self.ending = Ending.DOWN

    def _go(self, step: Vector) -> Ending:
        objective, point = self.objective, self.point
        last, horizon = point, objective.horizon(point)
        while True:
            distance = float(np.abs(step / self.sizes).max())
            wanted = point.x + step
            x = objective.inside(wanted)
            ending, here = self._visit(x, distance)
            if ending is Ending.UNDEFINED and not np.array_equal(x, wanted):
                return Ending.BOUND
            if ending is Ending.WALL and distance < 1e-4:
                return _kind_of_wall(objective, point, step, self.noise)
            if ending in (Ending.WALL, Ending.UNDEFINED) and self.width > 1e-2:
                self._look_for_dip(last.x, x, distance)
            if ending is not Ending.LEVEL:
                return ending
            if self.lowest is point:
                self.width = distance
            if np.abs((wanted - x) / self.sizes).max() > 0.5 * distance:
                return Ending.BOUND
            if distance > horizon:
                return Ending.LEVEL
            if self.firm and distance > 1e-8 and np.array_equal(x, wanted):
                step = here.x - point.x
            last, step = here, step * (2.0 if 1e-2 < distance < 30 else 10.0)

    def _visit(self, x: Vector, distance: float) -> tuple[Ending, Point]:
        """`LEVEL` unless the floor near `x` is higher than the lowest point so far, or out of reach."""
        objective, point = self.objective, self.point
        # Rounding grows with the distance, and with the steepness of the valley's sides.
        grain = 4 * objective.precision * np.maximum(np.abs(x), objective.scales.least_size) * self.steepness
        blur = self.noise * (1 + distance) + float(grain @ grain)
        here, slack = _settle(objective, objective.evaluate(x), self.firm, point.value, blur)
        change = here.value - self.lowest.value
        if here.value == -math.inf and distance < 1e-4:
            return Ending.JUMP, here
        if not here.finite:
            return Ending.WALL if here.value == math.inf and self.width else Ending.UNDEFINED, here
        # A fall that the slope contradicts is rounding.
        if change < -2 * blur and not -change <= float(here.gradient @ (here.x - point.x)):
            self.lowest = here
        elif change > 4 * blur + 10 * slack:
            return Ending.WALL, here
        elif slack > 1e3 * blur and distance > 1e-2:
            return Ending.LOST if self.seen_level > 1e-4 else Ending.WALL, here
        if change <= 100 * blur:
            self.seen_level = distance
        return Ending.LEVEL, here

    def _look_for_dip(self, level: Vector, wall: Vector, distance: float) -> None:
        """Where a plateau ends, as a saturated sigmoid's does, the ground may dip before it rises."""
        for _ in range(BISECTIONS):
            if self.lowest is not self.point:
                return
            middle = 0.5 * (level + wall)
            ending, here = self._visit(middle, distance)
            level, wall = (here.x, wall) if ending is Ending.LEVEL else (level, middle)


def _settle(
    objective: "SmoothObjective", here: Point, firm: Axes, level: float, blur: float
) -> tuple[Point, float]:
    """Descend along the firm axes. Also returns how much further that might lower the value."""
    for _ in range(8):
        step, slack = firm.newton(here.gradient)
        if not slack > max(blur, 0.02 * abs(here.value - level)):
            break
        if np.abs(step / objective.sizes(here)).max() > 10:
            break
        for fraction in 1.0, 0.25:
            lower = objective.evaluate(objective.inside(here.x + fraction * step))
            if lower.finite and lower.value < here.value:
                break
        else:
            # Nothing helps, so these axes no longer describe the valley; or a bound or a kink is in the way.
            return here, slack if objective.proximal is None else 0.0
        here = lower
    return here, slack


def _kind_of_wall(objective: "SmoothObjective", point: Point, step: Vector, noise: float) -> Ending:
    """Told from the power of the distance with which the two sides together rise."""
    near, far = (
        sum(objective.value(objective.inside(point.x + side * t * step)) - point.value for side in (1, -1))
        for t in (8, 32)
    )
    if not 20 * noise < far < 4**1.25 * near:
        return Ending.WALL
    if far > 4**0.2 * near:
        return Ending.KINK
    # A tiny jump is a stair of rounding.
    return Ending.JUMP if far > 1e-9 * objective.fall(point) else Ending.WALL


def falls_for_ever(objective: "SmoothObjective", point: Point, direction: Vector) -> bool:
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
