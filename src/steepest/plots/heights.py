"""How values become heights and colours, so that a narrow valley shows beside steep walls."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from steepest.arrays import Array, Vector

LARGEST = 1e150


@dataclass(frozen=True)
class Heights:
    """Maps `floor` to 0 and `ceiling` to 1: evenly, or by the log of the excess over `floor - cushion`."""

    floor: float
    ceiling: float
    cushion: float | None = None

    @classmethod
    def choose(cls, grid: Array, on_path: Vector, skew: float) -> Self:
        """The logarithm is used if the median of `grid` lies within the lowest `skew` of its range."""
        values = np.clip(grid[np.isfinite(grid)], -LARGEST, LARGEST)
        on_path = np.clip(on_path[np.isfinite(on_path)], -LARGEST, LARGEST)
        if not (values.size and on_path.size):
            values = on_path = np.concatenate([values, on_path]) if values.size + on_path.size else np.zeros(1)
        lowest, low, middle, high, highest = map(float, np.quantile(values, [0, 0.02, 0.5, 0.9, 1]))
        # A pole, up or down, is cut off rather than left to flatten everything else.
        floor = min(max(lowest, low - 2 * (high - low)), max(on_path.min(), 2 * lowest - high))
        top = max(on_path.max(), middle)
        ceiling = max(min(highest, floor + 1e3 * (top - floor) if top > floor else math.inf), top)
        if ceiling - floor <= 1e-13 * abs(floor):
            return cls(floor - (abs(floor) or 1.0), floor + (abs(floor) or 1.0))
        if middle - floor > skew * (ceiling - floor):
            return cls(floor, ceiling)
        cushion = min(low - floor, 0.05 * (on_path.max() - floor) or math.inf)
        return cls(floor, ceiling, max(cushion, 1e-4 * (middle - floor) or 1e-6 * (ceiling - floor)))

    def tones(self, heights: Array) -> Array:
        """Colours and contours lie closer together near the floor, where a bowl is at its flattest."""
        return heights**0.6 if self.cushion is None else heights

    def of(self, values: Array) -> Array:
        excess = np.clip(values, self.floor, self.ceiling) - self.floor
        if self.cushion is None:
            return np.asarray(excess / (self.ceiling - self.floor))
        return np.asarray(np.log1p(excess / self.cushion) / self._depth(self.cushion))

    def value_at(self, heights: Vector) -> Vector:
        if self.cushion is None:
            return self.floor + heights * (self.ceiling - self.floor)
        return self.floor + self.cushion * np.expm1(heights * self._depth(self.cushion))

    def _depth(self, cushion: float) -> float:
        return math.log1p((self.ceiling - self.floor) / cushion)

    def ticks(self) -> tuple[Vector, list[str]]:
        """The heights of a few round values, and those values written out."""
        if self.cushion is None:
            from matplotlib.ticker import MaxNLocator

            values = np.array(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(self.floor, self.ceiling))
            values = values[(values >= self.value_at(np.array([-0.005]))) & (values <= self.ceiling)]
        else:
            edges = self.value_at(np.array([0.0, 0.12, 0.22, 0.36, 0.44, 0.58, 0.66, 0.8, 0.88, 1.0]))
            values = np.array([_roundest(*band) for band in list(pairwise(edges))[::2]])
        return self.of(values), [_written(value) for value in values]


def _roundest(low: float, high: float) -> float:
    """The number in `[low, high]` with the fewest digits."""
    top = math.ceil(math.log10(max(abs(low), abs(high), 1e-300)))
    units = (digit * 10.0**power for power in range(top, top - 16, -1) for digit in (1, 0.5, 0.2))
    return next((math.ceil(low / unit) * unit for unit in units if math.ceil(low / unit) * unit <= high), low)


def _written(value: float) -> str:
    text = f"{value:.14g}"
    if len(text) > 5:
        text = min(text, np.format_float_scientific(float(text), trim="-", exp_digits=1).replace("+", ""), key=len)
    return text.replace("-", "−")
