"""The squared error of a curve as an objective, with Gauss-Newton curvature from the same pass."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from steepest.arrays import EPSILON, Mask, Matrix, Vector
from steepest.blackbox.eigenpairs import Axes, dense_axes
from steepest.blackbox.smooth import SmoothObjective
from steepest.core.objective import Point
from steepest.core.proximal import Proximal
from steepest.core.run import Run
from steepest.core.settings import Settings
from steepest.core.verdict import Evidence, Verdict
from steepest.functions.curves.residuals import CurveFunction, Rows
from steepest.functions.curves.symmetry import in_order_of_start
from steepest.solvers.cholesky import PivotedCholesky, SquareRoot
from steepest.solvers.rule_steps import OptimizerState

MANY_ROWS = 16_000
# With many rows, a fit ends when the loss can fall by no more than this share of itself.
LARGE_FIT_TOLERANCE = 1e-10
SHORT_STEP = 0.3
FAINT_STEP_INTERVAL = 50
BLURRED_SHARE = 1e-7


class CurveObjective(SmoothObjective):
    """Half the weighted mean of the squared residuals."""

    has_curvature = True

    def __init__(
        self, function: CurveFunction, rows: Rows, start: Vector, settings: Settings, bounds: Proximal | None
    ) -> None:
        super().__init__(start, settings, bounds)
        self.function = function
        self.rows = rows
        self.names = function.names
        self.dense = True
        self.large = len(rows) >= MANY_ROWS
        self.tolerance.share_of_value = LARGE_FIT_TOLERANCE if self.large and settings.rule is None else 0.0
        self.vouched_for: Vector | None = None

    @property
    def enough(self) -> float:
        """The share of the loss that a fit may leave undone; 0 where it goes on to full precision."""
        return self.tolerance.share_of_value

    def anew(self, rows: Rows, settings: Settings, start: Vector | None = None) -> "CurveObjective":
        """The objective for another run."""
        other = CurveObjective(self.function, rows, self.start if start is None else start, settings, self.proximal)
        other.tolerance.share_of_value = self.enough
        return other

    def evaluate(self, x: Vector) -> "CurvePoint":
        self.evaluations += 1
        products = self.function.products(x, self.rows) / self.rows.total_weight
        finite = math.isfinite(products.trace())
        return CurvePoint(x, 0.5 * float(products[0, 0]) if finite else math.nan, products[0, 1:], products[1:, 1:])

    def value(self, x: Vector) -> float:
        self.evaluations += 1
        parts = (self.function.residuals(x, block) for block in self.rows.blocks)
        return 0.5 * sum(float(part @ part) for part in parts) / self.rows.total_weight

    def curvature(self, point: Point) -> Matrix:
        matrix = (point if isinstance(point, CurvePoint) else self.evaluate(point.x)).gauss_newton
        self.learn_sizes(point, matrix.diagonal())
        return matrix

    def refitted(self, point: Point, trial: Point) -> Point:
        """Solve for the linear parameters, which turns a step along a curved valley back to its floor."""
        linear = self.function.linear
        # After a long step this would be too greedy, and lead into the nearest poor valley.
        if not linear.any() or np.abs((trial.x - point.x) / self.sizes(point)).max() > SHORT_STEP:
            return trial
        x = trial.x.copy()
        x[linear] -= PivotedCholesky(self.curvature(trial)[linear][:, linear]).solve(trial.gradient[linear])
        better = self.evaluate(self.inside(x))
        return better if better.value < trial.value else trial

    def axes(self, point: Point, free: Mask) -> Iterator[tuple[Axes, bool]]:
        yield dense_axes(self.curvature(point), free, self.sizes(point)), False
        yield from super().axes(point, free)

    def rounding(self, point: Point) -> float:
        # Each residual is a difference of two numbers of the target's size.
        blur = 4 * EPSILON * self.rows.target_size
        return max(super().rounding(point), blur * (blur + math.sqrt(2 * point.value / len(self.rows))))

    def measure_noise(self, point: Point) -> float:
        return 4 * self.rounding(point) if self.enough else super().measure_noise(point)

    def find_firm(self, point: Point, axes: Axes, noise: float, *, final: bool) -> Mask:
        """Near a point that a sample of the rows has `vouched_for`, probes would only repeat its own."""
        if self.vouched_for is not None and not final:
            shift = (point.x - self.vouched_for) / self.sizes(point)
            if np.abs(shift).max() < SHORT_STEP and axes.curvatures[0] > 1e-6:
                return np.ones(len(axes), bool)
        return super().find_firm(point, axes, noise, final=final)

    def arrived(self, previous: Point | None, point: Point) -> bool:
        if super().arrived(previous, point):
            return True
        # A trust region only crawls along curvatures that it cannot see.
        if self.settings.rule is None and self.arrival.iteration % FAINT_STEP_INTERVAL == FAINT_STEP_INTERVAL - 1:
            return self._along_faint_axes(point) is not None
        if not self.enough or not (free := self.free(point)).any():
            return False
        slopes = point.gradient[free]
        return bool(
            slopes @ PivotedCholesky(self.curvature(point)[free][:, free]).solve(slopes) < self.enough * point.value
        )

    def escape(self, point: Point) -> Point | None:
        if self.function.twins and not self.examiner.has_settled(point):
            x = in_order_of_start(self.function.twins, point.x, self.start)
            if not np.array_equal(x, point.x) and np.array_equal(x, self.inside(x)):
                return self.evaluate(x)
        lower = self._along_faint_axes(point)
        return lower or self.examiner.way_on(point, polish=not self.enough)

    def _along_faint_axes(self, point: Point) -> Point | None:
        """Newton's step where the matrix has lost curvatures to rounding, as a high polynomial's does."""
        if not self.free(point).all():
            return None
        factor = self.factor(point.x, self.curvature(point))
        if factor.root is None:
            return None
        step = factor.solve(point.gradient)
        promised = float(step @ point.gradient)
        if not promised > 1e-14 * point.value + self.rounding(point):
            return None
        trial = self.evaluate(self.inside(point.x - step))
        if trial.value < point.value * (1 - BLURRED_SHARE):
            return trial
        # Such a fit cancels many digits, so that only the slopes can show the last of its progress.
        level = trial.value < point.value * (1 + BLURRED_SHARE)
        return trial if level and factor.solve(trial.gradient) @ trial.gradient < 0.01 * promised else None

    def examine(self, run: Run) -> Evidence:
        evidence, finding = super().examine(run), self.examiner.last
        if evidence.verdict is Verdict.MINIMUM and finding and finding.singular and not self.tolerance.stochastic:
            with self.probe():
                lower = self._along_faint_axes(run.point)
            if lower and run.point.value - lower.value > max(self.tolerance.asked, BLURRED_SHARE) * lower.value:
                return replace(evidence, verdict=None, remaining=run.point.value - lower.value)
        return evidence

    def ignores(self, point: Point, chosen: Mask) -> bool:
        return all(self.function.slopes[index].number == 0 for index in np.flatnonzero(chosen))

    def factor(self, x: Vector, gauss_newton: Matrix) -> PivotedCholesky:
        """The Gauss-Newton matrix, with its small eigenvalues measured from the derivatives themselves."""

        tables = [self.function.table(x, block, careful=True)[1:] for block in self.rows.blocks]
        return PivotedCholesky(gauss_newton, SquareRoot.of(np.hstack(tables).T / np.sqrt(self.rows.total_weight)))

    def batches_per_epoch(self, batch_size: int) -> int:
        return -(-len(self.rows) // batch_size)

    def epoch(self, x: Vector, optimizer: OptimizerState, settings: Settings, rng: np.random.Generator) -> Vector:
        count, size = len(self.rows), settings.batch_size or 1
        rows = self.rows[rng.permutation(count)] if settings.shuffle else self.rows
        for first in range(0, count, size):
            batch = rows[first : first + size]
            weight = self.rows.total_weight * len(batch) / count
            x = optimizer.take(x, self.function.products(x, batch)[0, 1:] / weight)
        return x


@dataclass(frozen=True, slots=True, eq=False)
class CurvePoint(Point):
    gauss_newton: Matrix
