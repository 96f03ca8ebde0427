"""The few figures about a column's numbers that most decisions need, so that its cells are read only once."""

import math
from typing import NamedTuple

import numpy as np

from steepest.arrays import Array


class Digest(NamedTuple):
    """Of the values that are not missing: how many are `present`, and whether all are `whole` numbers."""

    present: int = 0
    total: float = 0.0
    lowest: float = math.inf
    highest: float = -math.inf
    whole: bool = True

    @classmethod
    def of(cls, values: Array) -> "Digest":
        return cls.of_columns(values[:, None])[0]

    @classmethod
    @np.errstate(all="ignore")
    def of_columns(cls, matrix: Array) -> list["Digest"]:
        """All at once, since many short calls would keep the other threads waiting for the GIL."""
        if not len(matrix):
            return [cls()] * matrix.shape[1]
        figures = matrix.sum(0, np.float64), matrix.min(0), matrix.max(0)
        digests = []
        for values, total, lowest, highest in zip(matrix.T, *(each.tolist() for each in figures), strict=True):
            if math.isnan(lowest):
                digests.append(cls.of(values[~np.isnan(values)]))
            else:
                whole = float(values[0]).is_integer() and bool((values == np.floor(values)).all())
                digests.append(cls(len(values), total, lowest, highest, whole))
        return digests

    def plus(self, other: "Digest") -> "Digest":
        lowest, highest = min(self.lowest, other.lowest), max(self.highest, other.highest)
        whole = self.whole and other.whole
        return Digest(self.present + other.present, self.total + other.total, lowest, highest, whole)

    @property
    def largest(self) -> float:
        """In size, whatever its sign."""
        return max(self.highest, -self.lowest, 0.0)
