"""A Python function as an objective, on all of its data or in batches."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from steepest.arrays import EPSILON, Mask, Matrix, Vector
from steepest.blackbox.smooth import SmoothObjective
from steepest.core.objective import Point
from steepest.core.proximal import Proximal
from steepest.core.settings import Settings
from steepest.functions.callables.differences import CentralPoint, Differences
from steepest.functions.callables.users_function import Answer, Arguments, UsersFunction, guarded
from steepest.solvers.rule_steps import OptimizerState

SINGLE_PRECISION = float(np.finfo(np.float32).eps)


class CallableObjective(SmoothObjective):
    """`fun(x, *data, *args)`. Without a gradient of its own, it gets one by differences."""

    def __init__(
        self,
        function: UsersFunction,
        data: Arguments,
        args: Arguments,
        start: Vector,
        settings: Settings,
        bounds: Proximal | None,
    ) -> None:
        self.exact_gradient = function.has_gradient
        super().__init__(start, settings, bounds)
        self.function = function
        self.data, self.args = data, args
        self.arguments = (*data, *args)
        self.users_gradient = function.has_gradient and function.users_gradient
        self.differences = None if function.has_gradient else Differences(start.size, bounds)
        self.begun = self.may_be_single = False

    def begin(self) -> Point:
        with np.errstate(all="ignore"):
            try:
                first = self._first_call()
            except TypeError:
                self.function.check_signature(self.arguments)
                if not self.function.is_scalar:
                    raise
                self.function.shape = ()
                first = self._first_call()
            self.start_value, self.begun, self.precision = first.value, True, self.function.precision
            self.may_be_single = self.precision == EPSILON and _fits_single(first.value)
            if self.differences is None or not math.isfinite(first.value):
                return first
            self._settle_precision()
            return self.differences.accurate(self, self.start, first.value)

    def _first_call(self) -> Point:
        """The start, or only its value where differences must wait until the precision is known."""
        if self.differences is None:
            return self.evaluate(self.start)
        return Point(self.start, self.value(self.start), np.full(self.start.size, np.nan))

    @property
    def difference_step(self) -> float:
        self._settle_precision()
        return super().difference_step

    def _settle_precision(self) -> None:
        """Find whether values are in single precision although they arrive in double, if none has shown otherwise."""
        if self.may_be_single:
            self.may_be_single, sizes = False, np.where(self.start == 0, 1.0, self.start)
            with self.probe():
                near = self.value(self.inside(self.start + sizes * (math.pi * 1e-3)))
            if near != self.start_value and _fits_single(near):
                self.precision = SINGLE_PRECISION

    def _call(self, method: Callable[[Vector, Arguments], Answer], x: Vector, arguments: Arguments) -> Answer | None:
        self.count()
        return guarded(partial(method, x, arguments), x, lenient=self.probing, at_start=not self.begun)

    def value(self, x: Vector, arguments: Arguments | None = None) -> float:
        value = self._call(self.function.value, x, self.arguments if arguments is None else arguments)
        return math.nan if value is None else value

    def evaluate(self, x: Vector) -> Point:
        if self.differences is not None:
            return self._by_differences(self.differences, x, self.arguments)
        answer = self._call(self.function.value_and_gradient, x, self.arguments)
        if answer is None:
            return Point(x, math.nan, np.full(x.size, np.nan))
        if self.may_be_single and math.isfinite(answer[0]):
            self.may_be_single = _fits_single(answer[0])
            self._settle_precision()
        return Point(x, *answer)

    def evaluate_below(self, x: Vector, ceiling: float) -> Point:
        if self.differences is None:
            return self.evaluate(x)
        if not (math.isfinite(value := self.value(x)) and value <= ceiling):
            return Point(x, value, np.full(x.size, np.nan))
        return self.with_gradient(x, value)

    def with_gradient(self, x: Vector, value: float) -> Point:
        return self.evaluate(x) if self.differences is None else self.differences.cheapest(self, x, value)

    def evaluate_near_kink(self, x: Vector) -> Point:
        if self.differences is None:
            return self.evaluate(x)
        return self.differences.forward(self, x, self.value(x), self.precision**0.55 * self.scales.at(x))

    def _by_differences(self, differences: Differences, x: Vector, arguments: Arguments) -> Point:
        value = self.value(x, arguments)
        if not math.isfinite(value):
            return Point(x, value, np.full(x.size, np.nan))
        if arguments is self.arguments:
            return differences.accurate(self, x, value)
        return differences.central(self, lambda near: self.value(near, arguments), x, value)

    def refined(self, point: Point, *, again: bool = False) -> Point:
        if self.differences is None:
            return point
        # Once a run has been checked, it is near a minimum or forward differences have failed it.
        self.differences.central_only |= self.probing
        if isinstance(point, CentralPoint) and not again:
            return point
        central = self.differences.central(self, self.value, point.x, point.value)
        return central if central.finite else point

    def known_diagonal(self, point: Point) -> Vector | None:
        central = self.refined(point)
        return np.nan_to_num(central.curvatures) if isinstance(central, CentralPoint) else None

    def measure_rough_hessian(self, point: Point, wanted: Mask) -> Matrix:
        if self.differences is not None and isinstance(central := self.refined(point), CentralPoint):
            return self.differences.hessian(self, central, wanted)
        return super().measure_rough_hessian(point, wanted)

    def sums_rows(self, point: Point) -> bool:
        """Whether the value, but for terms that ignore the data, is a sum over its rows and not their mean."""
        if not self.data:
            return True
        count = self.data[0].shape[0]
        twice = (*(_rows(column, np.tile(np.arange(count), 2)) for column in self.data), *self.args)
        with np.errstate(all="ignore"), self.probe():
            return not math.isclose(self.value(point.x, twice), point.value, rel_tol=self.precision**0.5)

    def batches_per_epoch(self, batch_size: int) -> int:
        return -(-int(self.data[0].shape[0]) // batch_size)

    def epoch(self, x: Vector, optimizer: OptimizerState, settings: Settings, rng: np.random.Generator) -> Vector:
        count, size = self.data[0].shape[0], settings.batch_size or 1
        order = rng.permutation(count) if settings.shuffle else np.arange(count)
        for first in range(0, count, size):
            arguments = (*(_rows(column, order[first : first + size]) for column in self.data), *self.args)
            if self.differences is None:
                gradient = self._call(self.function.gradient, x, arguments)
            else:
                gradient = self._by_differences(self.differences, x, arguments).gradient
            if gradient is None or not math.isfinite(gradient.sum()):
                return np.full(x.size, np.nan)
            x = optimizer.take(x, gradient)
        return x


def _fits_single(value: float) -> bool:
    return math.isfinite(value) and float(np.float32(value)) == value


def _rows(column: Any, chosen: Any) -> Any:
    return column.iloc[chosen] if hasattr(column, "iloc") else column[chosen]
