"""The few figures about a column's numbers that most decisions need, so that its cells are read only once."""

import math
from typing import NamedTuple

import numpy as np

from steepest.arrays import Vector


class Digest(NamedTuple):
    """Of the values that are not missing: how many are `present`, and whether all are `whole` numbers."""

    present: int = 0
    total: float = 0.0
    lowest: float = math.inf
    highest: float = -math.inf
    whole: bool = True

    @classmethod
    def of(cls, values: Vector) -> "Digest":
        if len(values) and math.isnan(lowest := values.min()):
            return cls.of(values[~np.isnan(values)])
        if not len(values):
            return cls()
        whole = float(values[0]).is_integer() and bool((values == np.floor(values)).all())
        with np.errstate(all="ignore"):
            return cls(len(values), float(values.sum()), float(lowest), float(values.max()), whole)

    def plus(self, other: "Digest") -> "Digest":
        lowest, highest = min(self.lowest, other.lowest), max(self.highest, other.highest)
        whole = self.whole and other.whole
        return Digest(self.present + other.present, self.total + other.total, lowest, highest, whole)

    @property
    def largest(self) -> float:
        """In size, whatever its sign."""
        return max(self.highest, -self.lowest, 0.0)
