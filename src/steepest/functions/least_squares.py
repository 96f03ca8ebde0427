"""The squared error of a curve as an objective, with Gauss-Newton curvature from the same pass."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from steepest.arrays import EPSILON, Indices, Mask, Matrix, Vector
from steepest.descent.axes import Axes, dense_axes
from steepest.descent.metric import Factor
from steepest.descent.objective import Point
from steepest.descent.proximal import Proximal
from steepest.descent.rule_steps import Stride
from steepest.descent.settings import Settings
from steepest.descent.smooth import SmoothObjective
from steepest.functions.curve import BLOCK_ROWS, blocks
from steepest.functions.graph import Node
from steepest.functions.parser import Formula
from steepest.functions.program import Program
from steepest.functions.twins import find_twins, in_order_of_start

MANY_ROWS = 16_000
# With many rows, a fit ends when the loss can fall by no more than this share of itself.
LARGE_FIT_TOLERANCE = 1e-10
SHORT_STEP = 0.3


@dataclass(frozen=True)
class Rows:
    """The columns that a curve reads, its target, and the square roots of the weights."""

    columns: list[Vector]
    target: Vector
    root_weights: Vector | None

    def __len__(self) -> int:
        return len(self.target)

    def __getitem__(self, chosen: slice | Indices | Mask) -> "Rows":
        weights = None if self.root_weights is None else self.root_weights[chosen]
        return Rows([column[chosen] for column in self.columns], self.target[chosen], weights)

    @cached_property
    def blocks(self) -> list["Rows"]:
        return [self] if len(self) <= BLOCK_ROWS else [self[rows] for rows in blocks(len(self))]

    @cached_property
    def total_weight(self) -> float:
        return len(self) if self.root_weights is None else _sum_of_squares(self.root_weights)

    @cached_property
    def target_size(self) -> float:
        weighted = self.target if self.root_weights is None else self.target * self.root_weights
        return math.sqrt(_sum_of_squares(weighted) / self.total_weight)


def _sum_of_squares(values: Vector) -> float:
    # In blocks, because BLAS would wake its threads for one long vector, which takes longer than the sum.
    return sum(float(values[rows].dot(values[rows])) for rows in blocks(len(values)))


class CurveFunction:
    """A curve's programs, which take the parameters and then the columns."""

    def __init__(self, formula: Formula, names: Sequence[str], columns: Sequence[str]) -> None:
        self.names = names
        inputs = [formula.variables[name] for name in (*names, *columns)]
        self.slopes = formula.graph.gradient(formula.output, inputs[: len(names)])
        self.with_slopes = Program(inputs, [formula.output, *self.slopes])
        self.alone = Program(inputs, [formula.output])
        self.twins = find_twins(formula.output, inputs[: len(names)])
        self.linear = _linear_parameters(inputs[: len(names)], self.slopes)

    def table(self, x: Vector, rows: Rows, *, careful: bool) -> list[Vector]:
        """The weighted residuals, and their derivatives by each parameter."""
        value, *slopes = self.with_slopes.run([*x, *rows.columns], careful=careful)
        table = [value - rows.target, *slopes]
        if rows.root_weights is not None:
            return [line * rows.root_weights for line in table]
        return [line if line.ndim else np.full(len(rows), line) for line in table]

    def products(self, x: Vector, rows: Rows) -> Matrix:
        """The products of that table's lines with one another, summed over `rows`."""
        total = np.zeros((1 + x.size, 1 + x.size))
        for block in rows.blocks:
            table = self.table(x, block, careful=False)
            products = _gram(table)
            if math.isnan(products.trace()) and math.isfinite(products[0, 0]):
                # Few rows have a derivative of zero times infinity, so only those are done again.
                spoilt = np.flatnonzero(np.isnan(products.diagonal()))
                odd = np.flatnonzero(np.isnan(sum(table[index] for index in spoilt)))
                mended = self.table(x, block[odd], careful=True)
                for index in spoilt:
                    table[index][odd] = mended[index]
                products = _gram(table)
            total += products
        return total

    def residuals(self, x: Vector, rows: Rows) -> Vector:
        residuals: Vector = self.alone.run([*x, *rows.columns])[0] - rows.target
        return residuals if rows.root_weights is None else residuals * rows.root_weights


def _linear_parameters(parameters: Sequence[Node], slopes: Sequence[Node]) -> Mask:
    """Parameters in which, taken together, the curve is linear: no slope of one depends on any of them."""
    linear = np.zeros(len(parameters), bool)
    for index, (parameter, slope) in enumerate(zip(parameters, slopes, strict=True)):
        chosen = [parameter, *(parameters[other] for other in np.flatnonzero(linear).tolist())]
        linear[index] = slope not in parameter.graph.dependents(chosen)
    return linear


def _gram(table: Sequence[Vector] | Matrix) -> Matrix:
    count = len(table)
    if len(table[0]) < 200 * count or count > 16:
        stacked = np.asarray(table)
        return stacked @ stacked.T
    # BLAS multiplies a few long lines several times faster pair by pair than as one matrix.
    products = np.empty((count, count))
    for first in range(count):
        for second in range(first + 1):
            products[first, second] = products[second, first] = table[first].dot(table[second])
    return products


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
        return self.tolerance.share_of_value

    def anew(self, rows: Rows, settings: Settings, start: Vector | None = None) -> "CurveObjective":
        """The objective for another run."""
        other = CurveObjective(
            self.function, rows, self.start if start is None else start, settings, self.proximal
        )
        other.tolerance.share_of_value = self.enough
        return other

    def evaluate(self, x: Vector) -> "CurvePoint":
        self.evaluations += 1
        products = self.function.products(x, self.rows) / self.rows.total_weight
        finite = math.isfinite(products.trace())
        return CurvePoint(
            x, 0.5 * float(products[0, 0]) if finite else math.nan, products[0, 1:], products[1:, 1:]
        )

    def value(self, x: Vector) -> float:
        self.evaluations += 1
        parts = (self.function.residuals(x, block) for block in self.rows.blocks)
        return 0.5 * sum(float(part @ part) for part in parts) / self.rows.total_weight

    def values(self, positions: Matrix) -> Vector:
        with np.errstate(all="ignore"), self.probe():
            return np.array([self.value(x) for x in np.asarray(positions, np.float64)])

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
        x[linear] -= Factor(self.curvature(trial)[linear][:, linear]).solve(trial.gradient[linear])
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
        if not self.enough or not (free := self.free(point)).any():
            return False
        slopes = point.gradient[free]
        return bool(
            slopes @ Factor(self.curvature(point)[free][:, free]).solve(slopes) < self.enough * point.value
        )

    def escape(self, point: Point) -> Point | None:
        if self.function.twins and not self.examiner.has_settled(point):
            x = in_order_of_start(self.function.twins, point.x, self.start)
            if not np.array_equal(x, point.x) and np.array_equal(x, self.inside(x)):
                return self.evaluate(x)
        return self.examiner.way_on(point, polish=not self.enough)

    def ignores(self, point: Point, chosen: Mask) -> bool:
        return all(self.function.slopes[index].number == 0 for index in np.flatnonzero(chosen))

    def factor(self, x: Vector, gauss_newton: Matrix) -> Factor:
        """The Gauss-Newton matrix, with its small eigenvalues measured from the derivatives themselves."""

        def remeasure(vectors: Matrix) -> Matrix:
            tables = (self.function.table(x, block, careful=True)[1:] for block in self.rows.blocks)
            total: Matrix = np.sum([_gram(vectors.T @ table) for table in tables], axis=0)
            return total / self.rows.total_weight

        return Factor(gauss_newton, remeasure)

    def batches_per_epoch(self, batch_size: int) -> int:
        return -(-len(self.rows) // batch_size)

    def epoch(self, x: Vector, stride: Stride, settings: Settings, rng: np.random.Generator) -> Vector:
        count, size = len(self.rows), settings.batch_size or 1
        rows = self.rows[rng.permutation(count)] if settings.shuffle else self.rows
        for first in range(0, count, size):
            batch = rows[first : first + size]
            weight = self.rows.total_weight * len(batch) / count
            x = stride.take(x, self.function.products(x, batch)[0, 1:] / weight)
        return x


@dataclass(frozen=True, slots=True, eq=False)
class CurvePoint(Point):
    gauss_newton: Matrix
