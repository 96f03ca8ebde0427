"""The objective of `method="auto"`: a pass may draw a sample, and its sums may be compensated."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from steepest.arrays import EPSILON, Vector
from steepest.core.objective import Point
from steepest.lazy import cached_property
from steepest.linear.objective import LinearObjective
from steepest.linear.penalty import Penalty
from steepest.linear.problem import Problem
from steepest.rows import compensated
from steepest.rows.block import Block
from steepest.rows.hessians import Expansion
from steepest.rows.sampling import Draw

# Plain sums will do while they keep this many digits of the scores.
COARSEST_SCORES = 1e-9
# The most that rounding may excuse, as a share of the loss of the intercept alone.
ROUNDING_SHARE = 1e-7


class NewtonObjective(LinearObjective):
    """About the problem's origin. Each pass draws `share` of the rows into `drawn`, unless that is 1.

    It is `coarse` where plain sums lose too many digits. They are then to be `compensated`. `resolution` is the
    most that the rounding of the coefficients may cost.
    """

    def __init__(self, problem: Problem, penalty: Penalty, loss_scale: float) -> None:
        super().__init__(problem, penalty, loss_scale, problem.origin)
        self.share = 1.0
        self.drawn: tuple[Point, float, list[Block]] | None = None
        self.coarse = self.compensated = False
        self.blocks = 1
        self._draws = 0
        self.resolution = self._floor = 0.0

    def evaluate(self, x: Vector) -> Point:
        if not self.compensated:
            return self.sweep(x, None)[0] if self.share == 1 else self.draw(x, self.share)
        self.evaluations += 1
        task = partial(compensated.gradient_sums, family=self.problem.family, predictor=self.predictor(x))
        loss, by_weights, by_intercept, self.blocks = self.problem.rows.total(task)
        if len(by_weights) > 1:
            by_weights -= by_weights.mean(axis=0)  # A row's residuals sum to zero, but for their rounding.
        return self.point_from(x, loss, by_weights, by_intercept)

    def draw(self, x: Vector, share: float) -> Point:
        self._draws += 1
        self.drawn = None
        point, rows = self.sweep(x, Draw(share, (self.problem.seed, self._draws), self.problem.precision))
        self.drawn = point, share, rows
        return point

    def loss_at(self, x: Vector) -> float:
        if not self.compensated:
            return super().loss_at(x)
        return self.evaluate(x).value - self.penalty_at(x)

    def expansion(self, x: Vector) -> Expansion:
        return super().expansion(x)._replace(compensated=self.compensated)

    def adopt(self, x: Vector, centre: Vector | None = None) -> Vector:
        """Also makes the classes' coefficients sum to zero, where the optimum is and the steps stay."""
        table = super().adopt(x, centre).reshape(self.problem.shape)
        return (table - table.mean(axis=0) if len(table) > 1 and self.proximal is None else table).ravel()

    def present(self, point: Point) -> Point:
        shown = super().present(point)
        if self.compensated and self.problem.fit_intercept:
            shown.x.reshape(self.problem.shape)[:, -1] = np.add(*self._intercepts_at_zero(point.x))
        return shown

    @property
    def floor(self) -> float:
        """The `resolution`, as far as that is excused."""
        return self._floor

    def allowance(self, point: Point) -> float:
        """The most gap that rounding may excuse."""
        return ROUNDING_SHARE * max(point.value, self._baseline)

    def note_rounding(self, point: Point, of_terms: float, of_loss: float) -> None:
        """Take up how far rounding moves the scores at `point`, in adding their terms and in the loss itself."""
        plain = of_terms + of_loss
        self.resolution = self._floor = 16 * plain**2
        self.coarse = plain**2 > COARSEST_SCORES**2 * point.value
        if self.coarse:
            self.coarse = plain**2 > COARSEST_SCORES**2 * self._baseline
            self._floor = min(self._floor, self.allowance(point))
        self.score_rounding = plain
        if self.compensated:
            self.score_rounding = EPSILON * (plain + math.sqrt(point.value)) + 16 * of_loss * (
                not self.problem.family.quadratic
            )

    def intercept_rounding(self, point: Point, curvatures: Vector) -> float:
        """What it costs to give the intercepts, whose `curvatures` these are, at zero and not at the origin."""
        weights, intercept, centre = self.predictor(np.abs(point.x))
        errors = EPSILON * (intercept + weights @ np.abs(centre))
        if curvatures @ errors**2 > ROUNDING_SHARE**2 * point.value:
            high, low = self._intercepts_at_zero(point.x)
            errors = np.abs(self.predictor(self.present(point).x).intercept - high - low)
            if high.size > 1:
                errors += EPSILON / 2 * np.abs(high - high.mean())  # A classifier centres them, and so rounds again.
        return float(curvatures @ errors**2)

    def _intercepts_at_zero(self, x: Vector) -> tuple[Vector, Vector]:
        weights, intercept, centre = self.predictor(x)
        return compensated.shifted(intercept, weights, -centre)

    @cached_property
    def _baseline(self) -> float:
        """The loss of the best constant, even where the model has no intercept. Equal targets leave their rounding."""
        problem = replace(self.problem, fit_intercept=True)
        constant = LinearObjective(problem, Penalty(0.0), self.loss_scale, self.centre).null_value
        return max(constant, EPSILON**2 * (problem.totals.squares * self.per_weight if problem.family.quadratic else 0))
