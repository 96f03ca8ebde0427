"""An objective about which nothing is known in advance, so that scales, noise and curvature are all measured."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from steepest.arrays import EPSILON, Mask, Matrix, Vector
from steepest.descent.arrival import NEGLIGIBLE_STEP, STOCHASTIC_TOLERANCE, Arrival
from steepest.descent.axes import Axes, dense_axes, product_budget, sampled_axes
from steepest.descent.curvature import (
    difference_hessian,
    even_sizes,
    hessian_times,
    lanczos,
    measure_diagonal,
    typical,
)
from steepest.descent.driver import Run
from steepest.descent.examiner import VANISHING_GAIN, Examiner
from steepest.descent.metric import Metric
from steepest.descent.objective import Frame, Objective, Point, Stepper
from steepest.descent.probes import find_firm, measure_noise
from steepest.descent.proximal import Proximal
from steepest.descent.secant_steps import SecantSteps, measured_metric
from steepest.descent.settings import Settings
from steepest.descent.survey import FAINT_CURVATURE
from steepest.descent.trust_region import TrustRegion, natural_scale
from steepest.descent.verdict import Evidence

MOST_DENSE = 100
# How near, relative to its size, each variable must be to a minimum: after a run, and in a point handed in.
ACCURACY, ACCURACY_OF_OTHERS = 2e-5, 1e-4
# However far away a run starts, a variable is not taken for zero on that account alone.
LARGEST_EXTENT = 1e3


class SmoothObjective(Objective):
    """A function in the user's coordinates, for one run from `start`. Subclasses supply `evaluate`.

    No length or level here is absolute: each comes from the variables' own sizes and from measured noise.
    """

    has_curvature = False
    exact_gradient = True
    users_gradient = False
    precision = EPSILON
    noise = 0.0
    probing = False
    start_value = value_at_doubling = math.nan

    def __init__(self, start: Vector, settings: Settings, bounds: Proximal | None) -> None:
        self.proximal = bounds
        self.settings = settings
        self.start = start
        self.dense = start.size <= MOST_DENSE
        self.extent = np.abs(start)
        self._doubled = 2 * self.extent
        self.unsized = start == 0
        self.measured_size = np.zeros(start.size)
        self._set_floors()
        asked = max(settings.tol or 0.0, settings.gtol or 0.0, math.sqrt(settings.ftol or 0.0))
        self.asked_accuracy = min(10 * asked, 0.05)
        self.accuracy = max(ACCURACY if settings.max_iter else ACCURACY_OF_OTHERS, self.asked_accuracy)
        self.arrival = Arrival(self, settings)
        self.examiner = Examiner(self)
        self._hessian: tuple[Vector, Matrix] | None = None

    def begin(self) -> Point:
        """Evaluate the start."""
        with np.errstate(all="ignore"):
            self.examiner.start = point = self.evaluate(self.start)
        self.start_value = point.value
        return point

    def value(self, x: Vector) -> float:
        return self.evaluate(x).value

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
            yield sampled_axes(self, point, free), True
            return
        if not self.has_curvature:
            rough = difference_hessian(self, point, central=False)
            self.learn_sizes(point, rough.diagonal())
            axes = dense_axes(rough, free, self.sizes(point))
            if np.abs(axes.curvatures).min() > 1e3 * self.curvature_fraction(central=False):
                yield axes, False
        yield dense_axes(self.hessian(point), free, self.sizes(point)), True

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
                    values = self._ritz_values(point, free * 1.0)
            return float(values[0]), float(values[-1])

        return extremes

    def _ritz_values(self, point: Point, unit: Vector) -> Vector:
        times = partial(hessian_times, self, point, lengths=even_sizes(self, point))
        start = np.random.default_rng(0).standard_normal(unit.size) * (unit != 0)
        return lanczos(lambda vector: unit * times(unit * vector), start, 2 * product_budget(unit.size))[0]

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

    def feels(self, point: Point, step: Vector) -> bool:
        """Whether the function notices `step`, although its value is unchanged."""
        if not self.exact_gradient:
            return False
        return not np.array_equal(self.evaluate(self.inside(point.x + step)).gradient, point.gradient)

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

    def shown_gradient(self, point: Point) -> Vector:
        return self.present(point).gradient

    def free(self, point: Point) -> Mask:
        """The variables that no bound holds back."""
        if self.proximal is None:
            return np.ones(point.x.size, bool)
        lower, upper, x, gradient = self.proximal.lower, self.proximal.upper, point.x, point.gradient
        free: Mask = (lower < upper) & ~((x <= lower) & (gradient > 0)) & ~((x >= upper) & (gradient < 0))
        return free

    def cover(self, size: Vector, value: float) -> bool:
        """Note how large the variables have been, and the value when one last doubled. Did any grow?"""
        if value > self.start_value or not np.count_nonzero(size > self.extent):
            return False
        np.maximum(self.extent, size, out=self.extent)
        if np.count_nonzero(size > self._doubled):
            self._doubled, self.value_at_doubling = 2 * self.extent, value
            self._set_floors()
        return True

    def learn_sizes(self, point: Point, curvatures: Vector) -> bool:
        """Give the variables that started at zero the size at which they matter as much as the others.

        Returns whether that is far from the size assumed, so that differences should be taken again.
        """
        if not self.unsized.any():
            return False
        slopes, curvatures, sizes = np.abs(point.gradient), np.abs(curvatures), np.abs(point.x)
        energy = typical(sizes**2 * curvatures + sizes * slopes)
        falls = np.where(curvatures > 0, slopes**2 / curvatures, 0.0)
        # A variable far from its origin, such as a time, has a size that says nothing of the function.
        fall = max(float(falls.max()), self.start_value - point.value) if self.settings.max_iter else 0.0
        energy = min(energy, 1e4 * fall or math.inf) or typical(falls)
        lengths = np.fmin(np.sqrt(energy / curvatures), energy / slopes)
        if not energy > 1e3 * self.rounding(point):
            lengths = np.full(sizes.size, 10.0)  # Nothing here sets a scale.
        learnt = self.unsized & (lengths > 0) & (lengths < np.inf)
        surprising = learnt & (np.abs(np.log10(lengths / self.sizes(point))) > 2.5)
        self.measured_size[learnt] = lengths[learnt]
        self.unsized &= surprising | ~learnt
        self._set_floors()
        return bool(surprising.any())

    def _set_floors(self) -> None:
        self.least_size = 0.1 * np.maximum(np.minimum(self.extent, LARGEST_EXTENT), self.measured_size)
        self.least_step = 0.1 * NEGLIGIBLE_STEP * self.least_size

    def sizes(self, point: Point) -> Vector:
        """A length for each variable: its size, kept from vanishing as it passes zero."""
        sizes = np.maximum(np.abs(point.x), self.least_size)
        return sizes if sizes.all() else np.where(sizes > 0, sizes, 1.0)

    def resolution(self, point: Point) -> Vector:
        """Moves that are tiny, yet many times the rounding of each variable."""
        return float(self.precision**0.7) * self.sizes(point)

    def horizon(self, point: Point) -> float:
        """How many times their sizes the variables may be moved in search of a way down."""
        return max(1e3, 10 / float(self.sizes(point).min())) if self.least_size.all() else 1e12

    def curvature_fraction(self, *, central: bool) -> float:
        """The share of a variable's size over which a change of gradient is measured."""
        if not self.exact_gradient:
            return float(self.precision**0.25)
        return float(self.precision ** (0.38 if central else 0.45))

    def curvature_steps(self, point: Point, *, central: bool) -> Vector:
        return self.curvature_fraction(central=central) * self.sizes(point)

    def negligible(self, point: Point, step: Vector, gain: float, *, strictly: bool = False) -> bool:
        """Whether a `step` that lowers the value by `gain` is too short to matter."""
        fall = self.start_value - point.value
        accuracy = 10 * NEGLIGIBLE_STEP if strictly else self.accuracy
        # Beside a large origin any step looks small, so a run must also have done nearly all of its fall.
        if self.settings.max_iter and gain > max(self.rounding(point), max(1e-8, self.asked_accuracy) * fall):
            return bool((np.abs(step) <= self.precision**0.75 * np.abs(point.x)).all())
        # Near zero, a minimum as flat as that of x⁴ cannot be located any better than this.
        share = 1e-6 if gain <= VANISHING_GAIN * fall else NEGLIGIBLE_STEP
        size, extent = np.abs(point.x), 10 * self.least_size
        if self.settings.rule is not None or self.examiner.vain_escapes >= 3:
            extent = np.maximum(extent, self.extent)
        return bool((np.abs(step) <= accuracy * size + share * extent * (size < 1e-3 * extent)).all())

    def close(
        self, point: Point, step: Vector, remaining: float, scale: Vector, *, strictly: bool = False
    ) -> bool:
        """Whether a Newton `step` that promises a fall of `remaining` is too small to matter."""
        if self.arrival.stochastic and remaining <= self.stochastic_threshold(point):
            return True
        if not strictly:
            # A variable on its way to zero has no size of its own: it is held to the start's, or the others'.
            others = float((scale * np.abs(point.x + step)).max()) / scale
            extent = self.extent if self.settings.max_iter else 1.0
            room = max(1e-6, self.asked_accuracy) * np.fmax(extent, others)
            vanishing = (np.abs(point.x + step) <= 0.1 * np.abs(step)) & (np.abs(step) <= room)
            step = np.where(vanishing | (np.abs(step) <= 1e-12 * others), 0.0, step)
        return self.negligible(point, step, remaining, strictly=strictly)

    def stochastic_threshold(self, point: Point) -> float:
        fall = self.start_value - point.value
        share = self.settings.tol or STOCHASTIC_TOLERANCE
        return share * max(min(abs(point.value), fall), 1e-6 * fall)

    def is_near_minimum(self, point: Point, *, strictly: bool) -> bool:
        """Whether the curvature confirms that little is left to do, or that a rule is at rest for good."""
        if not self.shown_gradient(point).any():
            return not self.settings.textbook or self.settings.method == "gd" or self.arrival.iteration > 500
        with self.probe():
            axes = next(self.axes(point, self.free(point)))[0]
            clear = np.abs(axes.curvatures) > FAINT_CURVATURE * np.abs(axes.curvatures).max()
            step, remaining = axes[clear].newton(point.gradient)
        return bool(clear.any()) and self.close(point, step, 2 * remaining, axes.scale, strictly=strictly)

    def rounding(self, point: Point) -> float:
        return max(8 * self.precision * abs(point.value), self.noise)

    def arrived(self, previous: Point | None, point: Point) -> bool:
        return self.examiner.has_settled(point) or self.arrival(previous, point)

    def auto_stepper(self, settings: Settings) -> Stepper:
        return TrustRegion(self) if self.has_curvature and self.dense else SecantSteps(self)

    def metric(self, point: Point) -> Metric:
        return measured_metric(self, point)

    def frame(self, point: Point) -> Frame:
        sizes = self.sizes(point)
        if self.dense:
            hessian = self.curvature(point)
            # These units last for the whole run, so they lean on the curvature more than on the start.
            scale = 1.0 / np.maximum(
                np.abs(hessian.diagonal()) ** 0.5, 1e-3 * natural_scale(hessian, point.gradient, sizes)
            )
            values = np.linalg.eigvalsh(hessian * scale * scale[:, None])
        else:
            scale = measure_diagonal(self, point, np.random.default_rng(0)).sizes ** -0.5
            values = self._ritz_values(point, scale)
        reach = float(np.linalg.norm(scale * point.gradient)) or float(np.linalg.norm(sizes / scale))
        return Frame(scale, max(float(np.abs(values).max()), 1.0), reach, float(sizes.size))

    def escape(self, point: Point) -> Point | None:
        return self.examiner.way_on(point)

    def examine(self, run: Run) -> Evidence:
        return self.examiner.evidence(run)
