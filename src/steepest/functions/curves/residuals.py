"""A curve's residuals and their derivatives, summed over blocks of rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from steepest.arrays import Indices, Mask, Matrix, Vector
from steepest.functions.curves.symmetry import find_twins
from steepest.functions.formula.graph import Node
from steepest.functions.formula.parser import Formula
from steepest.functions.formula.program import BLOCK_ROWS, Program, blocks
from steepest.lazy import cached_property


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

    @property
    def target_variance(self) -> float:
        weights = None if self.root_weights is None else self.root_weights**2
        return float(np.average((self.target - np.average(self.target, weights=weights)) ** 2, weights=weights))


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
            products = gram(table)
            if math.isnan(products.trace()) and math.isfinite(products[0, 0]):
                # Few rows have a derivative of zero times infinity, so only those are done again.
                spoilt = np.flatnonzero(np.isnan(products.diagonal()))
                odd = np.flatnonzero(np.isnan(sum(table[index] for index in spoilt)))
                mended = self.table(x, block[odd], careful=True)
                for index in spoilt:
                    table[index][odd] = mended[index]
                products = gram(table)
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


def gram(table: Sequence[Vector] | Matrix) -> Matrix:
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
