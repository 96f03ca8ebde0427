"""How large each variable is: the yardstick that makes steps and tolerances independent of its units."""

import math
from collections.abc import Callable

import numpy as np

from steepest.arrays import Array, Mask, Vector, largest, some
from steepest.core.objective import Point

NEGLIGIBLE_STEP = 1e-9
# However far away a run starts, a variable is not taken for zero on that account alone.
LARGEST_EXTENT = 1e3
# A variable this much smaller than another may be a rounded zero, whose size says nothing of its units.
NEXT_TO_ZERO = 1e-6
SIZES_TRIED = 1e-9, 1e9


def sample_of(values: Array) -> Array:
    """At most a thousand rows, at an odd spacing so that alternating kinds of variable are both met."""
    return values[:: len(values) // 1000 * 2 + 1]


def typical(values: Vector) -> float:
    """The median of the positive values, from a sample of them; 0 if there are none."""
    sample = sample_of(values)
    positive = np.sort(sample[sample > 0] if sample.any() else values[values > 0])
    return float(positive[positive.size // 2]) if positive.size else 0.0


def _longest(short: Vector, long: Vector, is_modest: Callable[[Vector], bool]) -> Vector:
    """Lengths between `short` and `long` over which the value changes modestly, by bisecting their logarithms.

    On a tail or in a flat bowl a variable has no curvature to speak of, and yet matters greatly further out.
    """
    if is_modest(long):
        return long
    while (long > 3 * short).any():
        middle = np.sqrt(short) * np.sqrt(long)
        short, long = (middle, long) if is_modest(middle) else (short, middle)
    return short


class Scales:
    """`extent` is the largest that each variable has been. One that starts at zero is `unsized` until its
    curvature has given it a `measured_size`. Near zero, `least_size` and `least_step` stand in for its own.
    No measured size exceeds the `widths` of the bounds.
    """

    def __init__(self, start: Vector, widths: Vector | float) -> None:
        self._widths = widths
        self.extent = np.abs(start)
        self.unsized = start == 0
        self.measured_size = np.zeros(start.size)
        self._doubled = 2 * self.extent
        self._first_sizes = np.where(self.unsized, 1.0, self.extent)
        self._milestones: list[tuple[float, float]] = []
        self._set_floors()

    def _set_floors(self) -> None:
        self.least_size = 0.1 * np.maximum(np.minimum(self.extent, LARGEST_EXTENT), self.measured_size)
        self.all_known = not some(self.least_size == 0)

    @property
    def least_step(self) -> Vector:
        return 0.1 * NEGLIGIBLE_STEP * self.least_size

    def at(self, x: Vector) -> Vector:
        """A length for each variable: its size, kept from vanishing as it passes zero."""
        sizes = np.maximum(np.abs(x), self.least_size)
        return sizes if self.all_known else np.where(sizes > 0, sizes, 1.0)

    def cover(self, size: Vector, value: float) -> bool:
        """Note the variables' absolute values, and `value` if one has doubled. Returns whether one has doubled."""
        np.maximum(self.extent, size, out=self.extent)
        if not some(size > self._doubled):
            return False
        self._doubled = 2 * self.extent
        self._milestones.append((largest(size / self._first_sizes), value))
        self._set_floors()
        return True

    def forget_measured(self) -> bool:
        """Leave the measured sizes to be learnt again. Returns whether there were any."""
        measured = self.measured_size > 0
        self.unsized |= measured
        self.measured_size[:] = 0.0
        self._set_floors()
        return bool(measured.any())

    def value_halfway(self, x: Vector) -> float:
        """The value when the run had last grown no more than half as much as it has at `x`; inf if unknown."""
        half = 0.5 * largest(x / self._first_sizes)
        return next((value for growth, value in reversed(self._milestones) if growth <= half), math.inf)

    def next_to_zero(self, x: Vector) -> Mask:
        """The variables that have stayed at or next to zero."""
        # A far excursion of one variable does not make the others small.
        others = np.minimum(self.extent, np.maximum(np.abs(x), LARGEST_EXTENT)).max()
        small: Mask = self.extent <= NEXT_TO_ZERO * np.maximum(self.measured_size, others)
        return small

    def size_near_zeros(self, start: Point) -> None:
        """Guess a size for the variables that start next to zero, and matter as little there.

        One whose units really are so small has a slope that is larger in proportion.
        """
        if some(tiny := (self.extent < NEXT_TO_ZERO * max(largest(self.extent), 1.0)) > self.unsized):
            slopes, others = np.abs(start.gradient), self.extent * ~tiny
            change, usual = (typical(slopes * others), typical(others)) if others.any() else (abs(start.value), 1.0)
            sizes = np.minimum(np.minimum(change / slopes, usual), self._widths)
            tiny &= (slopes > 0) & (slopes * self.extent < NEXT_TO_ZERO * change) & (self.extent < sizes)
            self.measured_size = np.where(tiny, sizes, self.measured_size)
            self.unsized |= tiny
            self._set_floors()

    def size_by_value(self, point: Point, chosen: Mask, energy: float, value: Callable[[Vector], float]) -> None:
        """Give each `chosen` variable the length that changes f by `energy`."""

        def is_modest(step: Vector) -> bool:
            return all(abs(value(point.x + side * step) - point.value) < energy for side in (1, -1))

        for index in np.flatnonzero(chosen):
            short, long = (length * (np.arange(point.x.size) == index) for length in SIZES_TRIED)
            if short[index] < (length := _longest(short, long, is_modest)[index]) < long[index]:
                self.measured_size[index], self.unsized[index] = length, False
        self.measured_size = np.minimum(self.measured_size, self._widths)
        self._set_floors()

    def learn(
        self,
        point: Point,
        curvatures: Vector,
        progress: float | None,
        rounding: float,
        value: Callable[[Vector], float],
    ) -> bool:
        """Give each unsized variable the size at which it matters as much as the others.

        `progress` is the run's so far. Returns whether a size is so far from the one assumed that differences
        should be taken again.
        """
        slopes, curvatures, sizes = np.abs(point.gradient), np.abs(curvatures), np.abs(point.x)
        sizes *= sizes > NEXT_TO_ZERO * self.measured_size
        energy = typical(sizes**2 * curvatures + sizes * slopes)
        decreases = np.where(curvatures > 0, slopes**2 / curvatures, 0.0)
        if progress is not None:
            # A variable far from its origin, such as a time, has a size that says nothing of the function.
            energy = min(energy, 1e4 * max(float(decreases.max()), progress) or math.inf)
        energy = energy or typical(decreases)
        lengths = np.fmin(np.sqrt(energy / curvatures), energy / slopes)
        if not energy > 1e3 * rounding:
            lengths = np.full(sizes.size, 10.0)  # Nothing here sets a scale.
        learnt = self.unsized & (lengths > 0) & (lengths < np.inf) & (self._widths > 0)
        lengths = np.minimum(lengths, self._widths)
        assumed = np.where(self.extent > 0, self.extent, 1.0)
        if (far := learnt & (lengths > 100 * assumed)).any():
            most_change = 1e3 * max(energy, 1e3 * rounding) * far.sum()

            def is_modest(trial: Vector) -> bool:
                return all(abs(value(point.x + side * trial) - point.value) < most_change for side in (1, -1))

            lengths[far] = _longest(np.where(far, assumed, 0.0), np.where(far, lengths, 0.0), is_modest)[far]
        surprising = learnt & (np.abs(np.log10(lengths / self.at(point.x))) > 2.5)
        self.measured_size[learnt] = lengths[learnt]
        self.unsized &= surprising | ~learnt
        self._set_floors()
        return bool(surprising.any())
