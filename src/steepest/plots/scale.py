"""How values map to the vertical axis and to colours, so that a narrow valley shows beside steep walls."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from steepest.arrays import Array, Vector

LARGEST = 1e150


@dataclass(frozen=True)
class ValueScale:
    """Maps `bottom` to 0 and `top` to 1: evenly, or by the log of the excess over `bottom - log_offset`."""

    bottom: float
    top: float
    log_offset: float | None = None

    @classmethod
    def choose(cls, grid: Array, on_path: Vector, skew: float) -> Self:
        """The logarithm is used if the median of `grid` lies within the lowest `skew` of its range."""
        values = np.clip(grid[np.isfinite(grid)], -LARGEST, LARGEST)
        on_path = np.clip(on_path[np.isfinite(on_path)], -LARGEST, LARGEST)
        if not (values.size and on_path.size):
            values = on_path = np.concatenate([values, on_path]) if values.size + on_path.size else np.zeros(1)
        lowest, low, middle, high, highest = map(float, np.quantile(values, [0, 0.02, 0.5, 0.9, 1]))
        # A pole, up or down, is cut off rather than left to flatten everything else.
        bottom = min(max(lowest, low - 2 * (high - low)), max(on_path.min(), 2 * lowest - high))
        needed = max(on_path.max(), middle)
        top = max(min(highest, bottom + 1e3 * (needed - bottom) if needed > bottom else math.inf), needed)
        if top - bottom <= 1e-13 * abs(bottom):
            return cls(bottom - (abs(bottom) or 1.0), bottom + (abs(bottom) or 1.0))
        if middle - bottom > skew * (top - bottom):
            return cls(bottom, top)
        log_offset = min(low - bottom, 0.05 * (on_path.max() - bottom) or math.inf)
        return cls(bottom, top, max(log_offset, 1e-4 * (middle - bottom) or 1e-6 * (top - bottom)))

    def colour_levels(self, z: Array) -> Array:
        """Colours and contours lie closer together near the bottom, where a bowl is at its flattest."""
        return z**0.6 if self.log_offset is None else z

    def normalise(self, values: Array) -> Array:
        excess = np.clip(values, self.bottom, self.top) - self.bottom
        if self.log_offset is None:
            return np.asarray(excess / (self.top - self.bottom))
        return np.asarray(np.log1p(excess / self.log_offset) / self._log_range(self.log_offset))

    def value_at(self, z: Vector) -> Vector:
        if self.log_offset is None:
            return self.bottom + z * (self.top - self.bottom)
        return self.bottom + self.log_offset * np.expm1(z * self._log_range(self.log_offset))

    def _log_range(self, log_offset: float) -> float:
        return math.log1p((self.top - self.bottom) / log_offset)

    def ticks(self) -> tuple[Vector, list[str]]:
        """The positions of a few round values, and those values written out."""
        if self.log_offset is None:
            from matplotlib.ticker import MaxNLocator

            values = np.array(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(self.bottom, self.top))
            values = values[(values >= self.value_at(np.array([-0.005]))) & (values <= self.top)]
        else:
            edges = self.value_at(np.array([0.0, 0.12, 0.22, 0.36, 0.44, 0.58, 0.66, 0.8, 0.88, 1.0]))
            values = np.array([_roundest(*band) for band in list(pairwise(edges))[::2]])
        return self.normalise(values), [_written(value) for value in values]


def _roundest(low: float, high: float) -> float:
    """The number in `[low, high]` with the fewest digits."""
    exponent = math.ceil(math.log10(max(abs(low), abs(high), 1e-300)))
    units = (digit * 10.0**power for power in range(exponent, exponent - 16, -1) for digit in (1, 0.5, 0.2))
    return next((math.ceil(low / unit) * unit for unit in units if math.ceil(low / unit) * unit <= high), low)


def _written(value: float) -> str:
    text = f"{value:.14g}"
    if len(text) > 5:
        text = min(text, np.format_float_scientific(float(text), trim="-", exp_digits=1).replace("+", ""), key=len)
    return text.replace("-", "−")
