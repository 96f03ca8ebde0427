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
from steepest.functions.parser import Formula
from steepest.functions.program import Program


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
        return float(len(self) if self.root_weights is None else self.root_weights @ self.root_weights)


class CurveFunction:
    """A curve's programs, which take the parameters and then the columns."""

    def __init__(self, formula: Formula, names: Sequence[str], columns: Sequence[str]) -> None:
        self.names = names
        inputs = [formula.variables[name] for name in (*names, *columns)]
        self.slopes = formula.graph.gradient(formula.output, inputs[: len(names)])
        self.with_slopes = Program(inputs, [formula.output, *self.slopes])
        self.alone = Program(inputs, [formula.output])

    def table(self, x: Vector, rows: Rows, *, careful: bool) -> Matrix:
        """A row of weighted residuals, and one of their derivatives by each parameter."""
        table = np.empty((1 + x.size, len(rows)))
        for place, output in enumerate(self.with_slopes.run([*x, *rows.columns], careful=careful)):
            table[place] = output
        table[0] -= rows.target
        if rows.root_weights is not None:
            table *= rows.root_weights
        return table

    def products(self, x: Vector, rows: Rows) -> Matrix:
        """The products of that table's rows with one another, summed over `rows`."""
        total = np.zeros((1 + x.size, 1 + x.size))
        for block in rows.blocks:
            table = self.table(x, block, careful=False)
            products = _gram(table)
            if math.isfinite(products[0, 0]) and math.isnan(products.trace()):
                # Few rows have a derivative of zero times infinity, so only those are done again.
                odd = np.flatnonzero(np.isnan(table.sum(axis=0)))
                table[:, odd] = self.table(x, block[odd], careful=True)
                products = _gram(table)
            total += products
        return total

    def residuals(self, x: Vector, rows: Rows) -> Vector:
        residuals: Vector = self.alone.run([*x, *rows.columns])[0] - rows.target
        return residuals if rows.root_weights is None else residuals * rows.root_weights


def _gram(table: Matrix) -> Matrix:
    return table @ table.T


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
        weighted = rows.target if rows.root_weights is None else rows.target * rows.root_weights
        self.target_size = math.sqrt(weighted @ weighted / rows.total_weight)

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

    def axes(self, point: Point, free: Mask) -> Iterator[tuple[Axes, bool]]:
        yield dense_axes(self.curvature(point), free, self.sizes(point)), False
        yield from super().axes(point, free)

    def rounding(self, point: Point) -> float:
        # Each residual is a difference of two numbers of the target's size.
        blur = 4 * EPSILON * self.target_size
        return max(super().rounding(point), blur * (blur + math.sqrt(2 * point.value / len(self.rows))))

    def ignores(self, point: Point, chosen: Mask) -> bool:
        return all(self.function.slopes[index].number == 0 for index in np.flatnonzero(chosen))

    def factor(self, x: Vector, gauss_newton: Matrix) -> Factor:
        """The Gauss-Newton matrix, with its small eigenvalues measured from the derivatives themselves."""

        def remeasure(vectors: Matrix) -> Matrix:
            tables = (self.function.table(x, block, careful=True)[1:] for block in self.rows.blocks)
            return np.sum([_gram(vectors.T @ table) for table in tables], axis=0) / self.rows.total_weight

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
