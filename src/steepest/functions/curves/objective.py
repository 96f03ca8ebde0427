"""The error of a curve as an objective, and its Gauss-Newton model."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.blas import dasum, dnrm2

from steepest.arrays import EPSILON, Array, Mask, Matrix, Vector
from steepest.blackbox.smooth import SmoothObjective
from steepest.core.objective import Point
from steepest.core.proximal import Proximal
from steepest.core.settings import Settings
from steepest.errors import InputError
from steepest.functions.callables.users_function import guarded
from steepest.functions.curves.differences import Differences
from steepest.functions.curves.linearization import Factors, Linearization, factor, gram, row_norms
from steepest.functions.curves.models import FormulaModel, FunctionModel, Model
from steepest.functions.curves.observations import Observations, sum_of_squares
from steepest.functions.curves.robust import RobustLoss
from steepest.functions.curves.subproblem import fixed_by, full_step
from steepest.lazy import cached_property
from steepest.solvers.rule_steps import OptimizerState
from steepest.text import listed

# Below this a sum of squares may have lost digits to underflow.
TINY = float(np.finfo(np.float64).smallest_normal) / EPSILON


class CurveProblem(NamedTuple):
    """What one run fits, and from where. `loss` is None for squares, and `given` the user's start if this is another.

    A run ends once the loss can fall by less than `share` of itself, or with 0 at full precision.
    """

    model: Model
    rows: Observations
    start: Vector
    bounds: Proximal | None
    loss: RobustLoss | None = None
    share: float = 0.0
    given: Vector | None = None

    def objective(self, settings: Settings, **changes: Any) -> "CurveObjective":
        kind = FormulaCurveObjective if isinstance(self.model, FormulaModel) else FunctionCurveObjective
        return kind(self._replace(**changes) if changes else self, settings)


class CurveObjective(SmoothObjective):
    """Half the weighted mean of the squared residuals, or of their robust loss.

    `errors` are the relative ones in the last derivatives, and `judged` is where a verdict was last sought.
    The curve is `redundant` if it was found to have no unique minimum, whatever the data. It is `linear` in some
    parameters, of which `known_linear` has those that have been found so far.
    """

    has_curvature = True
    judged: Linearization | None = None
    redundant = False
    linear: Mask
    known_linear: Mask

    def __init__(self, problem: CurveProblem, settings: Settings) -> None:
        super().__init__(problem.start, settings, problem.bounds)
        self.problem, self.rows, self.names, self.dense = problem, problem.rows, problem.model.names, True
        self.fixed = fixed_by(problem.bounds)
        # The rounding in a factorisation grows slowly with the rows.
        error = self.precision * max(1.0, math.log10(self.rows.counted) - 1)
        self.errors = self.least_errors = np.array([error] * problem.start.size)
        self._products: tuple[Vector | None, Matrix] = None, self.errors

    @abstractmethod
    def residuals(self, x: Vector) -> Vector:
        """Weighted, and before any robust loss."""

    @abstractmethod
    def table(self, x: Vector, rows: Observations) -> Matrix:
        """The weighted derivatives by each parameter, and then the residuals, before any robust loss.

        A formula's table lasts only until the next pass of any fit in this thread.
        """

    @abstractmethod
    def _linear_factors(self, x: Vector, chosen: list[int]) -> Factors | None:
        """The factors of these linear parameters' columns alone."""

    def is_quadratic(self) -> bool:
        """Whether the loss is squares, and the curve is linear in all the parameters that can move."""
        linear = np.delete(self.linear, self.fixed) if self.fixed else self.linear
        return self.problem.loss is None and all(linear.tolist())

    def listed(self, chosen: list[int]) -> str:
        return listed(chosen, show=self.name)

    def refine(self, x: Vector) -> bool:
        """Make the derivatives more accurate from now on, and say whether that could be done."""
        return False

    def keep(self, judged: Linearization | None) -> None:
        """Keep what standard errors need, so that they cost no call after the run."""
        self.judged = judged

    def square_at(self, x: Vector) -> float:
        return sum_of_squares(self._robust(self.residuals(x)[None])[0])

    def products(self, x: Vector) -> Matrix:
        if self._products[0] is not x:
            self._products = x, self._sum_products(x)
        return self._products[1]

    def norms(self, x: Vector) -> list[float]:
        """Those of the Jacobian's columns."""
        squares = self.products(x).diagonal().tolist()[:-1]
        if min(squares) > TINY and sum(squares) < math.inf:
            return list(map(math.sqrt, squares))
        return list(map(math.hypot, *(row_norms(table[:-1]) for table in self._tables(x))))

    def linearize(self, x: Vector, products: Matrix | None = None) -> Point:
        """A `Linearization`, unless the curve or a derivative is not finite."""
        products, rows = self.products(x) if products is None else products, self.rows
        value = 0.5 * (square := products.item(-1)) / rows.total_weight
        if (factors := factor(products, self._tables(x), self.errors)) is None:
            return Point(x, value, np.full(x.size, np.nan))
        # A residual is a sum of terms of about these sizes, however much they cancel.
        noise = self.precision * (rows.target_norm + dasum(x * factors.norms))
        scatter = math.sqrt(square / rows.counted)
        rounding = noise * (noise + 8 * scatter) + 8 * self.precision * square
        resolution = 0.5 * noise + min(factors.sensitivity, 1e-3) * scatter
        gradient, (target, remaining) = products[-1, :-1] / rows.total_weight, full_step(factors, x, self.proximal)
        return Linearization(x, value, gradient, factors, target, remaining, noise, rounding, resolution)

    def solve_linear(self, x: Vector) -> Vector:
        """`x` with the best values for the parameters in which the curve is linear, or `x` itself."""
        chosen = self.linear.nonzero()[0].tolist()
        if not chosen or (factors := self._linear_factors(x, chosen)) is None:
            return x
        better = x.copy()
        better[chosen] = full_step(factors, x[chosen], self.proximal and self.proximal[chosen])[0]
        return better

    def begin(self) -> Point:
        self.start_value = 0.5 * self.square_at(self.start) / self.rows.total_weight
        if not math.isfinite(self.start_value):
            self._name_undefined_row()
        return self.linearize(self.start) if self.settings.rule is None else self.evaluate(self.start)

    def evaluate(self, x: Vector) -> Point:
        products = self.products(x)[-1] / self.rows.total_weight
        return Point(x, 0.5 * float(products[-1]), products[:-1])

    def value(self, x: Vector) -> float:
        return 0.5 * CurveObjective.square_at(self, x) / self.rows.total_weight

    def curvature(self, point: Point) -> Matrix:
        return self.products(point.x)[:-1, :-1] / self.rows.total_weight

    def rounding(self, point: Point) -> float:
        # Each residual is a difference of two numbers of the target's size.
        resolution = 4 * self.precision * self.rows.target_norm / math.sqrt(self.rows.total_weight)
        return max(super().rounding(point), resolution * (resolution + math.sqrt(2 * point.value / self.rows.counted)))

    def batches_per_epoch(self, batch_size: int) -> int:
        return -(-len(self.rows) // batch_size)

    def epoch(self, x: Vector, optimizer: OptimizerState, settings: Settings, rng: np.random.Generator) -> Vector:
        count, size = len(self.rows), settings.batch_size or 1
        rows = self.rows[rng.permutation(count)] if settings.shuffle else self.rows
        for first in range(0, count, size):
            table = self._robust(self.table(x, rows[first : first + size]))
            x = optimizer.take(x, table[:-1].dot(table[-1]) * count / (self.rows.total_weight * table.shape[1]))
        return x

    def _sum_products(self, x: Vector) -> Matrix:
        return gram(self._robust(self.table(x, self.rows)))

    def _name_undefined_row(self) -> None:
        if (undefined := np.flatnonzero(~np.isfinite(self.residuals(self.start)))).size:
            columns = zip(self.problem.model.columns, self.rows.columns, strict=False)
            example = ", ".join(f"{name} = {column[undefined[0]]:g}" for name, column in columns)
            raise InputError(
                f"the curve is not finite at the start in {undefined.size:,} of {len(self.rows):,} rows"
                f"{example and f', first where {example}'}; choose another start"
            )

    def _robust(self, table: Matrix) -> Matrix:
        return table if self.problem.loss is None else self.problem.loss.transform(table)

    def _tables(self, x: Vector) -> Iterator[Matrix]:
        """The table of each block of rows. Each lasts only until the next."""
        yield self._robust(self.table(x, self.rows))


class FormulaCurveObjective(CurveObjective):
    """An evaluation is a pass over the rows."""

    _careful = False

    def __init__(self, problem: CurveProblem, settings: Settings) -> None:
        super().__init__(problem, settings)
        assert isinstance(problem.model, FormulaModel)
        self.model, self._blocks = problem.model, self.rows.blocks()
        self.linear = self.known_linear = problem.model.linear

    def residuals(self, x: Vector) -> Vector:
        self.count()
        return self.rows.weigh(self.model.values(x, self.rows.columns, len(self.rows)) - self.rows.target)

    def table(self, x: Vector, rows: Observations) -> Matrix:
        table = self.model.with_slopes.bind(x.size, columns := [*rows.columns, rows.target])(x)
        if self._careful:
            self.model.mend(table, x, columns)
        return rows.weigh(table)

    def square_at(self, x: Vector) -> float:
        # Most trials are accepted, and the derivatives share much of their work with the values.
        return self.products(x).item(-1)

    def _sum_products(self, x: Vector) -> Matrix:
        self.count()
        products = gram(self._robust(self.table(x, self._blocks[0])))
        for rows in self._blocks[1:]:
            products += gram(self._robust(self.table(x, rows)))
        if math.isnan(dasum(products[-1])) and math.isfinite(products.item(-1)) and not self._careful:
            self._careful = True
            return self._sum_products(x)
        return products

    def _tables(self, x: Vector) -> Iterator[Matrix]:
        self.count()
        for rows in self._blocks:
            yield self._robust(self.table(x, rows))

    def _linear_factors(self, x: Vector, chosen: list[int]) -> Factors | None:
        lines = [*chosen, x.size]
        products = self.products(x).take(lines, 0).take(lines, 1)
        return factor(products, (table[lines] for table in self._tables(x)), self.errors[: len(chosen)])


class FunctionCurveObjective(CurveObjective):
    """An evaluation is a call of the user's function, or of its Jacobian."""

    def __init__(self, problem: CurveProblem, settings: Settings) -> None:
        assert isinstance(problem.model, FunctionModel)
        self.model, self.exact_gradient = problem.model, bool(problem.model.jac or problem.model.library)
        super().__init__(problem, settings)
        self.differences = Differences(problem.start, problem.bounds)
        self.known_linear = self.differences.linear
        self._values: list[tuple[Vector, Observations, Vector]] = []
        self._last: tuple[Vector, Observations, Matrix] | None = None
        self._kept: tuple[Vector, Matrix] | None = None

    def is_quadratic(self) -> bool:
        # Only central differences test each linear parameter closely.
        return self.differences.central and super().is_quadratic()

    @cached_property
    def linear(self) -> Mask:  # type: ignore[override]
        """Found at the last Jacobian's point when first needed, since that takes a call for each parameter."""
        x = self._last[0] if self._last else self.start
        table = self.table(x, self.rows)
        return self._around(x, table).find_linear(table)

    def keep(self, judged: Linearization | None) -> None:
        if judged is not None and self.problem.loss is not None:
            self._kept = judged.x, self.table(judged.x, self.rows)
        super().keep(judged)

    def residuals(self, x: Vector) -> Vector:
        return self._fitted(x, self.rows) - self.rows.weighted_target

    def table(self, x: Vector, rows: Observations) -> Matrix:
        if self._kept is not None and self._kept[0] is x and rows is self.rows:
            return self._kept[1]
        if self._last is None or self._last[0] is not x or self._last[1] is not rows:
            value, table = self._fitted(x, rows), np.empty((x.size + 1, len(rows.target)))
            np.subtract(value, rows.weighted_target, table[-1])
            if not math.isfinite(dnrm2(value)):
                return table[[-1] * len(table)]
            # Automatic derivatives are not finite at zero times infinity.
            slopes = self._guarded(self.model.slopes, x, rows, self.probing) if self.exact_gradient else None
            if slopes is not None and np.isfinite(slopes).all():
                table[:-1] = rows.weigh(slopes.T)
            else:
                errors = self.differences.at(partial(self._call, rows, self.probing), x, value).jacobian(table)
                self.errors = np.maximum(self.least_errors, errors)
            self._last = x, rows, table
        return self._last[2]

    def evaluate_near_kink(self, x: Vector) -> Point:
        if self.exact_gradient:
            return self.evaluate(x)
        table = self._robust(np.array([*self._around(x).local_slopes(), self.residuals(x)]))
        products = table.dot(table[-1]) / self.rows.total_weight
        return Point(x, 0.5 * float(products[-1]), products[:-1])

    def refine(self, x: Vector) -> bool:
        """Once differences are central, this only looks for more noise: an adaptive solver's values jump in places."""
        if self.model.library:
            return False
        table, was_central = self.table(x, self.rows), self.differences.central
        if self.exact_gradient and self._around(x, table).agrees_with(table):
            return False
        self.linear  # noqa: B018  Central differences take long steps in the linear parameters.
        self._around(x, table).refine()
        if was_central and self.differences.precision <= self.precision:
            return False
        self._set_precision(self.differences.precision)
        self.exact_gradient, self._last, self._kept, self._products = False, None, None, (None, self.errors)
        return True

    def _set_precision(self, precision: float) -> None:
        if precision > self.precision:
            self.errors = self.least_errors = self.least_errors * (precision / self.precision)
            self.precision = self.differences.precision = precision

    def _fitted(self, x: Vector, rows: Observations) -> Vector:
        """The weighted values. The last few are kept, since a trial is evaluated before it is linearised."""
        for known, same_rows, value in self._values:
            if known is x and same_rows is rows:
                return value
        self._values = [(x, rows, self._call(rows, self.probing, x)), *self._values[:7]]
        return self._values[0][2]

    def _guarded(self, method: Callable[..., Array], x: Vector, rows: Observations, lenient: bool) -> Array | None:
        self.count()
        call = partial(method, x, rows.columns, len(rows.target))
        return guarded(call, x, lenient=lenient, at_start=x is self.start and self.evaluations == 1)

    def _call(self, rows: Observations, lenient: bool, x: Vector) -> Vector:
        if (values := self._guarded(self.model.values, x, rows, lenient)) is None:
            return np.full(len(rows), np.nan)
        if values.itemsize != 8:
            self._set_precision(float(np.finfo(values.dtype).eps))
            values = values.astype(np.float64)
        return rows.weigh(values)

    def _around(self, x: Vector, table: Matrix | None = None) -> Differences:
        """For calls that the descent does not need, and that the function may therefore refuse."""
        return self.differences.at(partial(self._call, self.rows, True), x, self._fitted(x, self.rows), table)

    def _linear_factors(self, x: Vector, chosen: list[int]) -> Factors | None:
        secant = self._around(x).secant
        table = self._robust(np.array([*(secant(index)[0] for index in chosen), self.residuals(x)]))
        return factor(gram(table), [table], self.least_errors[: len(chosen)])
