"""The first seam: what the descent needs from anything that it minimises."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

from steepest.arrays import EPSILON, Matrix, Vector
from steepest.core.proximal import Proximal

if TYPE_CHECKING:
    from steepest.core.driver import Run
    from steepest.core.settings import Settings
    from steepest.core.verdict import Evidence
    from steepest.solvers.preconditioners import Preconditioner
    from steepest.solvers.rule_steps import OptimizerState


@dataclass(frozen=True, slots=True, eq=False)
class Point:
    """An evaluated position. `value` includes any L1 penalty; `gradient` is that of the smooth part."""

    x: Vector
    value: float
    gradient: Vector

    @property
    def finite(self) -> bool:
        # The sum of squares is the quicker test, but it can overflow by itself.
        return math.isfinite(self.value) and (
            math.isfinite(np.vdot(self.gradient, self.gradient)) or bool(np.isfinite(self.gradient).all())
        )


@dataclass(frozen=True)
class Scaling:
    """The coordinates `z = x / scale` in which a named rule runs at `lr="auto"`, and what was measured there.

    The Hessian by `z` has about a unit diagonal and `curvature` as its largest eigenvalue. `row_curvature`
    is the like for the loss of a single row. `reach` is the distance in `z` that the run expects to travel.
    `harmless_noise` is the share of the value that batches may add and still let the run arrive.
    """

    scale: Vector
    curvature: float
    reach: float
    row_curvature: float = 0.0
    harmless_noise: float = 0.0


class Stepper(Protocol):
    """Takes the driver from one point to the next. `rate` is the rate or step multiple last used."""

    rate: float

    def advance(self, point: Point, iteration: int) -> Point | None:
        """The next point, or None when no step helps."""


class Objective(ABC):
    """A function of a flat float64 vector, in coordinates of its own choosing."""

    names: Sequence[str] | None = None
    proximal: Proximal | None = None
    evaluations: int = 0
    verdict_evaluations: int = 0

    @abstractmethod
    def evaluate(self, x: Vector) -> Point:
        """The value and gradient at `x`, not finite where the function is undefined. `x` is never changed."""

    @abstractmethod
    def arrived(self, previous: Point | None, point: Point) -> bool:
        """Whether `point` meets the run's tolerance. `previous` is None at the start."""

    @abstractmethod
    def examine(self, run: "Run") -> "Evidence":
        """What can be shown about the point where `run` ended."""

    def metric(self, point: Point) -> "Preconditioner":
        """The curvature for `method="auto"`. Returning the same object keeps the L-BFGS pairs."""
        raise NotImplementedError

    def frame(self, point: Point) -> Scaling:
        """The coordinates for a named rule at `lr="auto"`."""
        raise NotImplementedError

    def rescale(self, point: Point, scale: Vector) -> Vector | None:
        """The frame's scale for `point`, which is `scale` itself if that still suits. None if it cannot be told."""
        return None

    def auto_stepper(self, settings: "Settings") -> Stepper | None:
        """A stepper for `method="auto"` to use in place of quasi-Newton steps in `metric`."""
        return None

    def chunked_stepper(self, run: "Run") -> Stepper | None:
        """A stepper that may take many steps at once, and tells `run` of all but the last."""
        return None

    def escape(self, point: Point) -> Point | None:
        """A lower point from which `method="auto"` should go on, when it has stopped short of a minimum."""
        return None

    def batches_per_epoch(self, batch_size: int) -> int:
        raise NotImplementedError

    def epoch(self, x: Vector, stride: "OptimizerState", settings: "Settings", rng: np.random.Generator) -> Vector:
        """Where `stride`, taken once for each batch of rows, leads from `x`."""
        raise NotImplementedError

    def values(self, positions: Matrix) -> Vector:
        """The value at each row of `positions`."""
        return np.array([self.evaluate(x).value for x in positions])

    def rounding(self, point: Point) -> float:
        """A change in the value near `point` that may be rounding alone."""
        return 16 * EPSILON * abs(point.value)

    def present(self, point: Point) -> Point:
        """`point` in the user's coordinates, with the gradient that vanishes at a minimum."""
        if self.proximal is None:
            return point
        return Point(point.x, point.value, self.proximal.steepest_gradient(point.x, point.gradient))

    def slope(self, point: Point, direction: Vector, side: float = 1.0) -> float:
        """The derivative along `direction` as it leaves `point`, or with `side=-1` as it arrives."""
        slope = float(point.gradient.dot(direction))
        return slope if self.proximal is None else slope + self.proximal.slope(point.x, direction, side)

    def slopes(self, before: Point, after: Point) -> tuple[float, float]:
        """The derivative along the step between two points, as it leaves one and as it arrives at the other."""
        step = after.x - before.x
        return self.slope(before, step), self.slope(after, step, -1.0)

    def change(self, before: Point, after: Point) -> float:
        """How much the value rose: from the gradients where rounding hides it, and inf where undefined."""
        if not after.finite:
            return np.inf
        change = after.value - before.value
        if abs(change) > self.rounding(before):
            return change
        change = 0.5 * float((before.gradient + after.gradient) @ (after.x - before.x))
        if self.proximal is not None:
            change += float(self.proximal.l1 @ (np.abs(after.x) - np.abs(before.x)))
        return change
