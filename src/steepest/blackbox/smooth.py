"""An objective of which nothing is known in advance, so that scales, noise and curvature are measured."""

import math
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from steepest.arrays import EPSILON, Mask, Matrix, Vector
from steepest.blackbox.curvature import difference_hessian, even_sizes, hessian_times, measure_diagonal
from steepest.blackbox.eigenpairs import Axes, dense_axes, product_budget, sampled_axes
from steepest.blackbox.optimality.examiner import Examiner
from steepest.blackbox.probes import find_firm, measure_noise
from steepest.blackbox.scales import Scales
from steepest.blackbox.secant_steps import SecantSteps
from steepest.blackbox.termination import Arrival
from steepest.blackbox.tolerance import Tolerance
from steepest.core.objective import Point
from steepest.core.protocols import Stepper
from steepest.core.proximal import Proximal
from steepest.core.run import Run
from steepest.core.settings import Settings
from steepest.core.verdict import Evidence
from steepest.solvers.krylov import ritz_values
from steepest.solvers.methods import named_steps
from steepest.solvers.rule_steps import FirstOrderObjective, Scaling
from steepest.solvers.trust_region import TrustRegion, natural_scale

MOST_DENSE = 100


class SmoothObjective(FirstOrderObjective):
    """A function in the user's coordinates, for one run from `start`. Subclasses supply `evaluate`.

    No length or level here is absolute: each comes from the variables' own sizes and from measured noise.
    A `large` one passes over many rows in each evaluation.
    """

    has_curvature = False
    large = False
    exact_gradient = True
    users_gradient = False
    precision = EPSILON
    noise = 0.0
    probing = False
    start_value = math.nan
    lowest_probe: Point

    def __init__(self, start: Vector, settings: Settings, bounds: Proximal | None) -> None:
        self.proximal = bounds
        self.settings = settings
        self.max_evaluations = settings.max_evaluations
        self.start = start
        self.dense = start.size <= MOST_DENSE
        self.scales = Scales(start, math.inf if bounds is None else bounds.upper - bounds.lower)
        # A cycle of references would keep large vectors alive until the next full garbage collection.
        owner: SmoothObjective = weakref.proxy(self)
        self.tolerance = Tolerance(owner, settings)
        self.arrival = Arrival(owner, settings)
        self.examiner = Examiner(owner)
        self._hessian: tuple[Vector, Matrix] | None = None

    def begin(self) -> Point:
        """Evaluate the start."""
        with np.errstate(all="ignore"):
            self.examiner.start = point = self.evaluate(self.start)
        self.start_value = point.value
        return point

    def value(self, x: Vector) -> float:
        return self.evaluate(x).value

    def evaluate_sharply(self, x: Vector) -> Point:
        """The point, with a gradient that a kink nearby does not blur."""
        return self.evaluate(x)

    def values(self, positions: Matrix) -> Vector:
        with np.errstate(all="ignore"), self.probe():
            return np.array([self.value(x) for x in np.asarray(positions, np.float64)])

    def measure_hessian(self, point: Point) -> Matrix:
        return difference_hessian(self, point, central=True)

    def hessian(self, point: Point) -> Matrix:
        if self._hessian is None or self._hessian[0] is not point.x:
            matrix = self.measure_hessian(point)
            if not math.isfinite(matrix.sum()):
                matrix = np.where(np.abs(matrix) < 1e300, matrix, 0.0)
            self._hessian = point.x, matrix
            self.learn_sizes(point, matrix.diagonal())
        return self._hessian[1]

    def forget_hessian(self) -> None:
        self._hessian = None

    def curvature(self, point: Point) -> Matrix:
        """The matrix that Newton steps use: the Hessian, or a cheaper stand-in."""
        return self.hessian(point)

    def axes(self, point: Point, free: Mask) -> Iterator[tuple[Axes, bool]]:
        """Ever better axes at `point`, and whether they are the best to be had."""
        if not self.dense:
            yield sampled_axes(self, point, free, thorough=True), True
            return
        if not self.has_curvature:
            rough = difference_hessian(self, point, central=False)
            self.learn_sizes(point, rough.diagonal())
            axes = dense_axes(rough, free, self.sizes(point))
            if np.abs(axes.curvatures).min() > 1e3 * self.curvature_fraction(central=False):
                yield axes, False
        yield dense_axes(self.hessian(point), free, self.sizes(point)), True

    def rough_axes(self, point: Point) -> Axes:
        """Axes that are good enough to tell when a survey is due."""
        free = self.free(point)
        return next(self.axes(point, free))[0] if self.dense else sampled_axes(self, point, free, thorough=False)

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

    def _ritz_values(self, point: Point, unit: Vector) -> Vector:
        times = partial(hessian_times, self, point, lengths=even_sizes(self, point))
        start = np.random.default_rng(0).standard_normal(unit.size) * (unit != 0)
        return ritz_values(lambda vector: unit * times(unit * vector), start, 2 * product_budget(unit.size))

    def refitted(self, point: Point, trial: Point) -> Point:
        """`trial`, a step from `point` that fell short of its promise, or a lower point known beside it."""
        return trial

    def measure_noise(self, point: Point) -> float:
        return measure_noise(self, point)

    def find_firm(self, point: Point, axes: Axes, noise: float, *, final: bool) -> Mask:
        return find_firm(self, point, axes, noise, one_by_one=final)

    def refreshed(self, point: Point) -> Point:
        """`point` with the best gradient to be had, now that the noise has been measured."""
        return point

    def ignores(self, point: Point, chosen: Mask) -> bool:
        """Whether the function provably makes no use of the chosen variables."""
        return False

    def saturates(self, point: Point, direction: Vector) -> bool:
        """Whether a part of the function is known to change along `direction`, unseen because it has saturated."""
        return False

    @contextmanager
    def probe(self) -> Iterator[None]:
        """Count the evaluations made within this block as the verdict's."""
        before, nested, self.probing = self.evaluations, self.probing, True
        try:
            yield
        finally:
            self.probing = nested
            self.verdict_evaluations += self.evaluations - before
            self.evaluations = before

    def name(self, index: int) -> str:
        return f"x[{index}]" if self.names is None else self.names[index]

    def inside(self, x: Vector) -> Vector:
        return x if self.proximal is None else self.proximal.clip(x)

    def away_from_bounds(self, point: Point, lengths: Vector) -> Vector:
        """`lengths`, each with the sign that leads away from its variable's nearer bound."""
        if self.proximal is None:
            return lengths
        return np.where(self.proximal.upper - point.x < point.x - self.proximal.lower, -lengths, lengths)

    def shown_gradient(self, point: Point) -> Vector:
        return self.present(point).gradient

    def free(self, point: Point) -> Mask:
        """The variables that no bound holds back."""
        if self.proximal is None:
            return np.ones(point.x.size, bool)
        lower, upper, x, gradient = self.proximal.lower, self.proximal.upper, point.x, point.gradient
        free: Mask = (lower < upper) & ~((x <= lower) & (gradient > 0)) & ~((x >= upper) & (gradient < 0))
        return free

    def fall(self, point: Point) -> float:
        """How far the value has fallen since the start."""
        return self.start_value - point.value

    def sizes(self, point: Point) -> Vector:
        return self.scales.at(point.x)

    def learn_sizes(self, point: Point, curvatures: Vector) -> bool:
        if not self.scales.unsized.any():
            return False
        fall = self.fall(point) if self.tolerance.is_run else None
        return self.scales.learn(point, curvatures, fall, self.rounding(point), lambda x: self.value(self.inside(x)))

    def resolution(self, point: Point) -> Vector:
        """Moves that are tiny, yet many times the rounding of each variable."""
        return float(self.precision**0.7) * self.sizes(point)

    def horizon(self, point: Point) -> float:
        """How many times their sizes the variables may be moved in search of a way down."""
        return max(1e3, 10 / float(self.sizes(point).min())) if self.scales.all_known else 1e12

    def curvature_fraction(self, *, central: bool) -> float:
        """The share of a variable's size over which a change of gradient is measured."""
        if not self.exact_gradient:
            return float(self.precision**0.25)
        return float(self.precision ** (0.38 if central else 0.45))

    def curvature_steps(self, point: Point, *, central: bool) -> Vector:
        return self.curvature_fraction(central=central) * self.sizes(point)

    def rounding(self, point: Point) -> float:
        return max(8 * self.precision * abs(point.value), self.noise)

    def arrived(self, previous: Point | None, point: Point) -> bool:
        return self.examiner.has_settled(point) or self.arrival(previous, point)

    def stepper(self, run: Run, first_radius: float = 1.0) -> Stepper:
        if run.settings.rule is not None:
            return named_steps(run)
        return TrustRegion(self, first_radius) if self.has_curvature and self.dense else SecantSteps(self)

    def scaling(self, point: Point) -> Scaling:
        sizes = self.sizes(point)
        if self.dense:
            hessian = self.curvature(point)
            # These units last for the whole run, so they lean on the curvature more than on the start.
            own = np.maximum(np.abs(hessian.diagonal()) ** 0.5, 1e-3 * natural_scale(hessian, point.gradient, sizes))
            scale = 1.0 / _covering_couplings(hessian, own, sizes)
            values = np.linalg.eigvalsh(hessian * scale * scale[:, None])
        else:
            scale = measure_diagonal(self, point, np.random.default_rng(0)).sizes ** -0.5
            values = self._ritz_values(point, scale)
        reach = float(np.linalg.norm(scale * point.gradient)) or float(np.linalg.norm(sizes / scale))
        return Scaling(scale, max(float(np.abs(values).max()), 1.0), reach, float(sizes.size))

    def escape(self, point: Point) -> Point | None:
        return self.examiner.way_on(point)

    def examine(self, run: Run) -> Evidence:
        return self.examiner.evidence(run)


def _covering_couplings(hessian: Matrix, scale: Vector, sizes: Vector) -> Vector:
    """`scale`, raised for a variable that bends the function less by itself than with a stiffer one."""
    stiffer = scale * sizes > (scale * sizes)[:, None]
    covering: Vector = np.maximum(scale, (np.abs(hessian) / scale * stiffer).max(axis=1))
    return covering
