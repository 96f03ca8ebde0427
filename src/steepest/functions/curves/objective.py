"""The error of a curve as an objective, and its Gauss-Newton model."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg.blas import dnrm2

from steepest.arrays import Array, Mask, Matrix, Vector
from steepest.blackbox.smooth import SmoothObjective
from steepest.core.objective import Point
from steepest.core.proximal import Proximal
from steepest.core.settings import Settings
from steepest.functions.callables.users_function import guarded
from steepest.functions.curves import linearization as lin
from steepest.functions.curves.differences import Differences
from steepest.functions.curves.linearization import Factors, Linearization, Table
from steepest.functions.curves.models import FormulaModel, FunctionModel, Model
from steepest.functions.curves.observations import Observations, sum_of_squares
from steepest.functions.curves.robust import RobustLoss
from steepest.functions.curves.symmetry import Twins, swapped_twins
from steepest.lazy import cached_property
from steepest.solvers.rule_steps import OptimizerState


@dataclass(frozen=True)
class CurveProblem:
    """What one run fits, and from where. `loss` is None for squares.

    A run ends once the loss can fall by less than `share` of itself, or with 0 at full precision.
    """

    model: Model
    rows: Observations
    start: Vector
    bounds: Proximal | None
    loss: RobustLoss | None = None
    share: float = 0.0

    def objective(self, settings: Settings, **changes: Any) -> "CurveObjective":
        problem = replace(self, **changes) if changes else self
        return (FormulaCurveObjective if isinstance(problem.model, FormulaModel) else FunctionCurveObjective)(
            problem, settings
        )


@dataclass(frozen=True, slots=True, eq=False)
class CurvePoint(Point):
    linearization: Linearization


class CurveObjective(SmoothObjective):
    """Half the weighted mean of the squared residuals, or of their robust loss.

    `judged` is the model at the last point that a verdict was sought for.
    """

    has_curvature = True
    judged: Linearization | None = None
    linear: Mask
    lower: Vector
    upper: Vector

    def __init__(self, problem: CurveProblem, settings: Settings) -> None:
        super().__init__(problem.start, settings, problem.bounds)
        self.problem, self.rows, self.names = problem, problem.rows, problem.model.names
        self.dense = True
        unbounded = np.full(problem.start.size, np.inf)
        box = problem.bounds
        self.lower, self.upper = (-unbounded, unbounded) if box is None else (box.lower, box.upper)
        self.counted, self.target_norm = self.rows.counted, self.rows.target_norm

    @abstractmethod
    def fitted(self, x: Vector, rows: Observations) -> Vector:
        """The weighted values of the curve."""

    @abstractmethod
    def slopes_and_fitted(self, x: Vector, rows: Observations) -> Table:
        """The weighted derivatives by each parameter, and then the weighted values."""

    @property
    def errors(self) -> Vector:
        """The relative error in each of the last derivatives. Their factorisation's grows slowly with the rows."""
        return np.full(self.start.size, self.precision * max(1.0, math.log10(self.counted) - 1))

    def is_linear(self) -> bool:
        """Whether the curve is known to be linear in all the parameters that can move."""
        return bool(self.linear[self.lower < self.upper].all())

    @abstractmethod
    def twins(self, x: Vector) -> list[Twins]:
        """Terms that can trade places."""

    def refine(self, x: Vector) -> bool:
        """Make the derivatives more accurate from now on, and say whether that could be done."""
        return False

    def residuals(self, x: Vector) -> Vector:
        """Weighted, and before any robust loss."""
        return np.concatenate([self.fitted(x, rows) - rows.weighted_target for rows in self._pass()])

    def square_at(self, x: Vector) -> float:
        return sum(sum_of_squares(self._robust([self.fitted(x, rows)], rows)[0]) for rows in self._pass())

    def products(self, x: Vector) -> Matrix:
        return sum(map(lin.gram, self._tables(x)))  # type: ignore[return-value]

    def linearize(self, x: Vector) -> Linearization:
        products = self.products(x)
        square = float(products[-1, -1])
        factors = _factor(products, self._tables(x), self.errors) if math.isfinite(square) else None
        if factors is None:
            factors = lin.unknown_factors(square, x.size)
            return Linearization(x, factors, factors.norms, factors.norms, math.nan, math.nan)
        return lin.linearization(self, x, factors, lin.least_of_model(factors, x, self.lower, self.upper))

    def plain_factors(self, x: Vector) -> Factors:
        """The factors of the residuals themselves, before any robust loss."""
        tables = [self.slopes_and_fitted(x, rows) for rows in self._pass()]
        square = sum_of_squares(self.residuals(x))
        return lin.by_householder(tables, square, self.errors) or lin.unknown_factors(square, x.size)

    def accurate_slopes(self, x: Vector) -> tuple[Matrix, Vector]:
        """The Jacobian as well as it can be had, and the values."""
        self.products(x)
        self.refine(x)
        *slopes, values = self.slopes_and_fitted(x, self.rows)
        return np.column_stack(slopes), values

    def solve_linear(self, x: Vector) -> Vector:
        linear, better = self.linear, x.copy()
        if (factors := self._linear_factors(x)) is not None:
            better[linear] = lin.least_of_model(factors, x[linear], self.lower[linear], self.upper[linear])[0]
        return better

    def probe_near(self, x: Vector, near: Vector) -> tuple[Vector, Vector]:
        residuals = [self._robust([self.fitted(x, rows)], rows)[0] for rows in self._pass()]
        gradient, norms = np.zeros(x.size), np.zeros(x.size)
        for line, table in zip(residuals, self._tables(near), strict=True):
            gradient += [slopes.dot(line) for slopes in table[:-1]]
            norms = np.hypot(norms, [dnrm2(slopes) for slopes in table[:-1]])
        return gradient, norms

    def point(self, here: Linearization) -> CurvePoint:
        weight = self.rows.total_weight
        return CurvePoint(here.x, 0.5 * here.factors.square / weight, here.gradient / weight, here)

    def model_at(self, point: Point) -> Linearization:
        return point.linearization if isinstance(point, CurvePoint) else self.linearize(point.x)

    def begin(self) -> Point:
        point = super().begin()
        return self.point(self.linearize(self.start)) if self.settings.rule is None else point

    def evaluate(self, x: Vector) -> Point:
        products = self.products(x)[-1] / self.rows.total_weight
        return Point(x, 0.5 * float(products[-1]), products[:-1])

    def value(self, x: Vector) -> float:
        return 0.5 * CurveObjective.square_at(self, x) / self.rows.total_weight

    def curvature(self, point: Point) -> Matrix:
        return self.products(point.x)[:-1, :-1] / self.rows.total_weight

    def rounding(self, point: Point) -> float:
        # Each residual is a difference of two numbers of the target's size.
        resolution = 4 * self.precision * self.target_norm / math.sqrt(self.rows.total_weight)
        return max(super().rounding(point), resolution * (resolution + math.sqrt(2 * point.value / self.counted)))

    def batches_per_epoch(self, batch_size: int) -> int:
        return -(-len(self.rows) // batch_size)

    def epoch(self, x: Vector, optimizer: OptimizerState, settings: Settings, rng: np.random.Generator) -> Vector:
        count, size = len(self.rows), settings.batch_size or 1
        rows = self.rows[rng.permutation(count)] if settings.shuffle else self.rows
        for first in range(0, count, size):
            batch = rows[first : first + size]
            weight = self.rows.total_weight * len(batch) / count
            x = optimizer.take(x, lin.gram(self._robust(self.slopes_and_fitted(x, batch), batch))[-1, :-1] / weight)
        return x

    def _pass(self) -> list[Observations]:
        """The blocks of rows, for one pass over them."""
        return [self.rows]

    def _robust(self, table: Table, rows: Observations) -> Table:
        """`table` with residuals in place of its last line, the values, under the run's loss."""
        table = [*table[:-1], table[-1] - rows.weighted_target]
        return table if self.problem.loss is None else self.problem.loss.transform(table)

    def _tables(self, x: Vector) -> Iterator[Table]:
        for rows in self._pass():
            yield self._robust(self.slopes_and_fitted(x, rows), rows)

    @abstractmethod
    def _linear_factors(self, x: Vector) -> Factors | None:
        """The factors of the linear parameters' columns alone."""


class FormulaCurveObjective(CurveObjective):
    """An evaluation is a pass over the rows."""

    def __init__(self, problem: CurveProblem, settings: Settings) -> None:
        super().__init__(problem, settings)
        assert isinstance(problem.model, FormulaModel)
        self.model, self.linear = problem.model, problem.model.linear
        self._careful = False
        self._last: tuple[Vector, Matrix] | None = None

    def fitted(self, x: Vector, rows: Observations) -> Vector:
        return rows.weigh(self.model.values(x, rows.columns, len(rows)))

    def slopes_and_fitted(self, x: Vector, rows: Observations) -> Table:
        return list(map(rows.weigh, self.model.table(x, rows.columns, len(rows), careful=self._careful)))

    def twins(self, x: Vector) -> list[Twins]:
        return self.model.twins

    def square_at(self, x: Vector) -> float:
        # Most trials are accepted, and the derivatives share much of their work with the values.
        return float(self.products(x)[-1, -1])

    def products(self, x: Vector) -> Matrix:
        if self._last is None or self._last[0] is not x:
            products = super().products(x)
            if not self._careful and math.isnan(products.trace()) and math.isfinite(products[-1, -1]):
                self._careful = True
                products = super().products(x)
            self._last = x, products
        return self._last[1]

    def _pass(self) -> list[Observations]:
        self.count()
        return self.rows.blocks

    def _linear_factors(self, x: Vector) -> Factors | None:
        chosen = [*np.flatnonzero(self.linear), x.size]
        tables = ([table[index] for index in chosen] for table in self._tables(x))
        return _factor(self.products(x)[chosen][:, chosen], tables, self.errors[self.linear])


class FunctionCurveObjective(CurveObjective):
    """An evaluation is a call of the user's function, or of its Jacobian."""

    def __init__(self, problem: CurveProblem, settings: Settings) -> None:
        assert isinstance(problem.model, FunctionModel)
        self.model = problem.model
        self.exact_gradient = self.model.has_slopes
        super().__init__(problem, settings)
        self.differences = Differences(problem.start, self.lower, self.upper)
        self._values: list[tuple[Vector, Observations, Vector]] = []
        self._last: tuple[Vector, Observations, Table] | None = None

    @property
    def errors(self) -> Vector:
        return np.maximum(super().errors, self.differences.errors)

    def is_linear(self) -> bool:
        # Central differences test each linear parameter again.
        return self.differences.central and bool(self.differences.linear[self.lower < self.upper].all())

    @cached_property
    def linear(self) -> Mask:  # type: ignore[override]
        """Found at the last Jacobian's point when first needed, since that takes a call for each parameter."""
        x, _, (*lines, value) = self._last or (self.start, None, self.slopes_and_fitted(self.start, self.rows))
        self.differences.norms[:] = list(map(dnrm2, lines))
        return self.differences.find_linear(self._far_off, x, value, lines) & (self.lower < self.upper)

    def twins(self, x: Vector) -> list[Twins]:
        # A run that never needed to know its linear parameters was too easy to have crossed two terms.
        if "linear" not in vars(self):
            return []
        value = self.fitted(x, self.rows)
        resolution = self.precision**0.5 * dnrm2(value)
        return swapped_twins(
            x, self.start, self.linear, lambda other: dnrm2(self._far_off(self.inside(other)) - value) <= resolution
        )

    def begin(self) -> Point:
        self.start_value = self.value(self.start)
        return super().begin()

    def fitted(self, x: Vector, rows: Observations) -> Vector:
        # The last few are kept: a trial is evaluated before it is linearised, and a point is probed after.
        for known, same_rows, value in self._values:
            if known is x and same_rows is rows:
                return value
        self._values = [(x, rows, self._call(x, rows)), *self._values[:7]]
        return self._values[0][2]

    def slopes_and_fitted(self, x: Vector, rows: Observations) -> Table:
        if self._last is None or self._last[0] is not x or self._last[1] is not rows:
            value = self.fitted(x, rows)
            if not np.isfinite(value).all():
                return [value] * (x.size + 1)
            lines = self._given_slopes(x, rows) if self.exact_gradient else None
            self._last = (
                x,
                rows,
                [*(lines or self.differences.jacobian(lambda near: self._call(near, rows), x, value)), value],
            )
        return self._last[2]

    def refine(self, x: Vector) -> bool:
        if self.differences.central or (self.exact_gradient and self._slopes_hold(x)):
            return False
        self.slopes_and_fitted(x, self.rows)
        self.linear  # noqa: B018  Central differences take long steps in the linear parameters.
        self.differences.refine(self._far_off, x, self.fitted(x, self.rows))
        self.precision, self.exact_gradient, self._last = self.differences.precision, False, None
        return True

    def _slopes_hold(self, x: Vector) -> bool:
        """Whether the user's `jac` agrees with a difference along one direction."""
        if self.model.jac is None:
            return True
        *lines, value = self.slopes_and_fitted(x, self.rows)
        self.differences.norms[:] = list(map(dnrm2, lines))
        step = self.differences.short_step(x, dnrm2(value))
        expected = step.dot(lines)
        return bool(dnrm2(self._call(x + step, self.rows) - value - expected) <= 1e-2 * dnrm2(expected) / x.size)

    def _guarded(self, method: Callable[..., Array], x: Vector, rows: Observations) -> Array | None:
        self.count()
        at_start = self.evaluations == 1 and x is self.start
        return guarded(lambda: method(x, rows.columns, len(rows)), x, lenient=self.probing, at_start=at_start)

    def _call(self, x: Vector, rows: Observations) -> Vector:
        values = self._guarded(self.model.values, x, rows)
        if values is None:
            return np.full(len(rows), np.nan)
        if values.dtype != np.float64:
            self.precision = self.differences.precision = max(self.precision, float(np.finfo(values.dtype).eps))
        return rows.weigh(values.astype(np.float64, copy=False))

    def _far_off(self, x: Vector) -> Vector:
        """A call that the descent does not need, and that the function may therefore refuse."""
        probing, self.probing = self.probing, True
        try:
            return self._call(x, self.rows)
        finally:
            self.probing = probing

    def _given_slopes(self, x: Vector, rows: Observations) -> list[Vector] | None:
        """None where they are not finite, as automatic ones are at zero times infinity."""
        slopes = self._guarded(self.model.slopes, x, rows)
        if slopes is None or not np.isfinite(slopes).all():
            return None
        return [rows.weigh(line) for line in np.ascontiguousarray(slopes.T, np.float64)]

    def _linear_factors(self, x: Vector) -> Factors | None:
        value = self.fitted(x, self.rows)
        lines = [self.differences.secant(self._far_off, x, value, int(index)) for index in np.flatnonzero(self.linear)]
        table = self._robust([*lines, value], self.rows)
        return _factor(lin.gram(table), [table], super().errors[self.linear])


def _factor(products: Matrix, tables: Iterable[Table], errors: Vector) -> Factors | None:
    return lin.by_cholesky(products, errors) or lin.by_householder(tables, float(products[-1, -1]), errors)
