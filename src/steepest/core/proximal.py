"""The part of an objective that has kinks: an L1 penalty and bounds, each per variable."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from steepest.arrays import Indices, Mask, Vector, some
from steepest.lazy import cached_property


def shrink(x: Any, threshold: Any, lower: Any, upper: Any) -> Any:
    """Move `x` towards zero by `threshold`, then into its bounds. Works on vectors and on single numbers."""
    toward_zero = x - np.minimum(np.maximum(x, -threshold), threshold)
    return np.minimum(np.maximum(toward_zero, lower), upper)


@dataclass(frozen=True)
class Proximal:
    """`Σ l1·|x|` on the box `lower ≤ x ≤ upper`."""

    l1: Vector
    lower: Vector
    upper: Vector

    @classmethod
    def box(cls, lower: Vector, upper: Vector) -> "Proximal":
        return cls(np.zeros(lower.size), lower, upper)

    @cached_property
    def has_kinks(self) -> bool:
        return bool(np.count_nonzero(self.l1))

    def __getitem__(self, chosen: Indices | list[int] | Mask | slice) -> "Proximal":
        return Proximal(self.l1[chosen], self.lower[chosen], self.upper[chosen])

    def value(self, x: Vector) -> float:
        return float(self.l1 @ np.abs(x))

    def clip(self, x: Vector) -> Vector:
        return np.minimum(np.maximum(x, self.lower), self.upper)

    def holds(self, x: Vector) -> bool:
        return not some((x < self.lower) | (x > self.upper))

    def step(self, x: Vector, rate: Vector | float) -> Vector:
        """The proximal map after a gradient step of size `rate`."""
        shrunk: Vector = shrink(x, rate * self.l1, self.lower, self.upper)
        return shrunk

    def free(self, x: Vector) -> Mask:
        """The variables that sit on neither a kink nor a bound."""
        free: Mask = (x > self.lower) & (x < self.upper) & ((x != 0) | (self.l1 == 0))
        return free

    def movable(self, x: Vector, gradient: Vector) -> Mask:
        """The variables that are off their bounds, or that the gradient leads off them."""
        movable: Mask = ((x > self.lower) | (gradient < 0)) & ((x < self.upper) | (gradient > 0))
        return movable & (self.lower < self.upper)

    def face(self, x: Vector) -> tuple[Vector, Vector]:
        """The box around `x` in which the penalty is linear."""
        if not self.has_kinks:
            return self.lower, self.upper
        kinked = self.l1 > 0
        lower = np.where(kinked & (x >= 0), np.maximum(self.lower, 0.0), self.lower)
        upper = np.where(kinked & (x <= 0), np.minimum(self.upper, 0.0), self.upper)
        return lower, upper

    def slope(self, x: Vector, direction: Vector, side: float = 1.0) -> float:
        """The penalty's derivative along `direction` as it leaves `x`, or with `side=-1` as it arrives."""
        if not self.has_kinks:
            return 0.0
        weighed = self.l1 * direction
        return float(np.sign(x) @ weighed + side * (np.abs(weighed) @ (x == 0)))

    def steepest_gradient(self, x: Vector, gradient: Vector) -> Vector:
        """The shortest subgradient of the whole objective: zero exactly at a minimum."""
        if not self.has_kinks:
            return np.where(((x <= self.lower) & (gradient > 0)) | ((x >= self.upper) & (gradient < 0)), 0.0, gradient)
        low = np.where(x <= self.lower, -np.inf, gradient + np.where(x > 0, self.l1, -self.l1))
        high = np.where(x >= self.upper, np.inf, gradient + np.where(x < 0, -self.l1, self.l1))
        return np.minimum(np.maximum(0.0, low), high)

    def longest_step(self, x: Vector, direction: Vector) -> float:
        """The multiple of `direction`, at least 1, that reaches the edge of the face of `x + direction`."""
        lower, upper = self.face(x + direction)
        moving = direction != 0
        room = (np.where(direction > 0, upper, lower) - x)[moving] / direction[moving]
        return max(1.0, float(room[room.argmin()])) if room.size else np.inf
