"""A black box with the curvature that solvers ask for, and the hooks by which a subclass offers what it knows."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from steepest.arrays import Mask, Matrix, Vector
from steepest.blackbox.curvature import difference_hessian, even_sizes, hessian_times
from steepest.blackbox.equilibration import measure_diagonal
from steepest.blackbox.function import BlackBox
from steepest.core.objective import Point
from steepest.core.protocols import Stepper
from steepest.core.proximal import Proximal
from steepest.core.run import Run
from steepest.core.settings import Settings
from steepest.solvers.krylov import ritz_values
from steepest.solvers.rule_steps import FirstOrderObjective, Scaling
from steepest.solvers.trust_region import natural_scale

LANCZOS_STEPS = 60


@dataclass(frozen=True)
class Measured:
    """A Hessian by differences at `point`, of the variables that it `covers`, or partly `inferred` from secants."""

    point: Point
    covers: Mask
    matrix: Matrix
    inferred: bool = False


@dataclass
class Clock:
    """The steps taken, and the step at which a rule's progress may next be checked against the curvature."""

    iteration: int = 0
    next_check: int = 0


class SmoothObjective(BlackBox, FirstOrderObjective):
    """`has_curvature` says that `curvature` comes cheaply, and `exact_hessian` that it is the Hessian itself.

    `measured` is the last Hessian that was measured by differences, and `inverse` multiplies by the descent's
    own estimate of the inverse Hessian. `visited` holds its last points, where their gradients are exact.
    """

    has_curvature = False
    exact_hessian = False

    def __init__(self, start: Vector, settings: Settings, bounds: Proximal | None) -> None:
        super().__init__(start, settings, bounds)
        self.clock = Clock()
        self.measured: Measured | None = None
        self.visited: deque[Point] = deque(maxlen=start.size + 5)
        self.inverse: Callable[[Vector], Vector] | None = None
        self._hessian: tuple[Vector, Matrix] | None = None

    def measure_hessian(self, point: Point) -> Matrix:
        return difference_hessian(self, point, np.ones(point.x.size, bool), central=True)

    def measure_rough_hessian(self, point: Point, wanted: Mask) -> Matrix:
        return difference_hessian(self, point, wanted, central=False)

    def hessian(self, point: Point) -> Matrix:
        if self._hessian is None or self._hessian[0] is not point.x:
            matrix = self.measure_hessian(point)
            if not math.isfinite(matrix.sum()):
                matrix = np.where(np.abs(matrix) < 1e300, matrix, 0.0)
            self._hessian = point.x, matrix
            self.learn_sizes(point, matrix.diagonal())
        return self._hessian[1]

    def rough_hessian(self, point: Point, wanted: Mask, *, once: bool = False) -> Matrix:
        """The `wanted` block of the Hessian by forward differences, over steps that suit the sizes which it reveals."""
        for _ in range(4):
            matrix = self.measure_rough_hessian(point, wanted)
            if not self.learn_sizes(point, matrix.diagonal()) or once:
                break
            point = self.refined(point, again=True)
        self.measured = Measured(point, wanted, matrix)
        return matrix

    def curvature(self, point: Point) -> Matrix:
        """The matrix that Newton steps use: the Hessian, or a cheaper stand-in."""
        return self.hessian(point)

    def spectrum(self, point: Point) -> Callable[[], tuple[float, float]]:
        """The extreme eigenvalues of the free variables' Hessian, to be computed on request."""

        def extremes() -> tuple[float, float]:
            with np.errstate(all="ignore"), self.probe():
                free = self.free(point)
                if not free.any():
                    return math.nan, math.nan
                if self.dense:
                    values = np.linalg.eigvalsh(self.hessian(point)[free][:, free])
                else:
                    values = self._ritz_values(point, free.astype(np.float64))
            return float(values[0]), float(values[-1])

        return extremes

    def scaling(self, point: Point) -> Scaling:
        sizes = self.sizes(point)
        if self.dense:
            hessian = self.curvature(point)
            # These units last for the whole run, so they lean on the curvature more than on the start.
            own = np.maximum(np.abs(hessian.diagonal()) ** 0.5, 1e-3 * natural_scale(hessian, point.gradient, sizes))
            scale = 1.0 / _covering_couplings(hessian, own, sizes)
            values = np.linalg.eigvalsh(hessian * scale * scale[:, None])
        else:
            scale = measure_diagonal(self, point).curvatures ** -0.5
            values = self._ritz_values(point, scale)
        reach = float(np.linalg.norm(scale * point.gradient)) or float(np.linalg.norm(sizes / scale))
        return Scaling(scale, max(float(np.abs(values).max()), 1.0), reach, float(sizes.size))

    def _ritz_values(self, point: Point, unit: Vector) -> Vector:
        times = partial(hessian_times, self, point, lengths=even_sizes(self, point))
        start = np.random.default_rng(0).standard_normal(unit.size) * (unit != 0)
        return ritz_values(lambda vector: unit * times(unit * vector), start, LANCZOS_STEPS)

    def own_stepper(self, run: Run) -> Stepper | None:
        """A faster way to take the run's steps, if there is one."""
        return None

    def saturates(self, point: Point, direction: Vector) -> bool:
        """Whether a part of the function is known to change along `direction`, unseen because it has saturated."""
        return False


def _covering_couplings(hessian: Matrix, scale: Vector, sizes: Vector) -> Vector:
    """`scale`, raised for a variable whose own curvature is less than its coupling with a stiffer one."""
    stiffer = scale * sizes > (scale * sizes)[:, None]
    covering: Vector = np.maximum(scale, (np.abs(hessian) / scale * stiffer).max(axis=1))
    return covering
