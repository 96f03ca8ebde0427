"""Whether a curve's fit is at a minimum: by its Gauss-Newton model, or else as for any function."""

import math
from dataclasses import replace

import numpy as np

from steepest.arrays import Mask, Matrix, Vector
from steepest.core.objective import Point
from steepest.core.protocols import Certifier
from steepest.core.run import Run
from steepest.core.verdict import Evidence, Verdict
from steepest.functions.curves import gauss_newton as gn
from steepest.functions.curves.linearization import Linearization, sensitivity
from steepest.functions.curves.objective import CurveObjective
from steepest.functions.curves.rank import Rank, find_rank
from steepest.functions.curves.symmetry import in_order_of_start
from steepest.options import option
from steepest.text import printable
from steepest.validation import MOST_LISTED

# The step left at the end, as a share of each parameter: with exact derivatives, and with differences.
ACCURACY, ACCURACY_OF_DIFFERENCES = 2e-9, 2e-7
# Rounding of this share of the residuals changes their sum of squares by about a thousandth.
TOLERABLE_ROUNDING = 0.03

ISOLATED = "minimum: the gradient vanishes and f curves upward in every direction."
UNSETTLED = Evidence(
    Verdict.STALLED,
    "Rounding hides the best fit: the curve's terms are so nearly alike that floating point cannot settle it.",
    "Measure each column from an origin near its middle, as in (x - 2000), or use fewer terms.",
)


def accuracy_of(objective: CurveObjective) -> float:
    return max(ACCURACY if objective.exact_gradient else ACCURACY_OF_DIFFERENCES, objective.settings.tol or 0.0)


def minimum(objective: CurveObjective, point: Point, here: Linearization, message: str = f"A {ISOLATED}") -> Evidence:
    """The evidence for an isolated minimum."""
    weight, share = 2 * objective.rows.total_weight, max(accuracy_of(objective), objective.problem.share)
    # An error in the Jacobian hides a gain of its own.
    unseen = sensitivity(here.factors) ** 2 * here.factors.square / objective.counted
    return Evidence(
        Verdict.MINIMUM,
        message,
        remaining=(max(here.remaining, here.noise * here.noise) + unseen) / weight,
        threshold=max(10 * gn.rounding(objective, here), share * here.factors.square) / weight,
        spectrum=objective.spectrum(point),
        isolated=True,
    )


def is_blurred(objective: CurveObjective, here: Linearization) -> bool:
    """Whether terms cancel so much that their rounding matters beside the residuals, and beside the data."""
    return (
        here.noise > TOLERABLE_ROUNDING * math.sqrt(here.factors.square)
        and here.noise > 100 * objective.precision * objective.target_norm
        and here.noise > 1e-6 * objective.rows.spread
    )


class CurveCertifier:
    """`general` judges what the model cannot: saddles, kinks, plateaus and parameters that act only together.

    The curvature is not checked again near `checked`, a minimum on a sample of the rows.
    """

    def __init__(self, objective: CurveObjective, general: Certifier, checked: Vector | None = None) -> None:
        self.objective, self.general, self.checked = objective, general, checked
        self.movable = objective.lower < objective.upper
        self._last: tuple[Point, Linearization, Evidence | None] | None = None

    def note_stagnation(self, earlier: Point, point: Point) -> None:
        """A parameter that still doubles while the loss stands still is on its way to infinity."""
        growing = np.abs(point.x) > 2 * np.maximum(np.abs(earlier.x), np.abs(self.objective.start))
        if growing.any():
            self._last = point, self.objective.model_at(point), _running_away(self._names(growing))

    def escape(self, point: Point) -> Point | None:
        objective = self.objective
        if self._last is not None and self._last[0] is point and self._last[2] is not None:
            return None
        x = in_order_of_start(objective.twins(point.x), point.x, objective.start)
        if x is not point.x and np.array_equal(x, objective.inside(x)):
            return objective.point(objective.linearize(x))
        if not self._derivatives_suffice(objective.model_at(point)) and objective.refine(point.x):
            better = objective.point(objective.linearize(point.x))
            if better.finite:
                return better
        return None if self._judge(point, stuck=True)[1] else self.general.escape(point)

    def examine(self, run: Run) -> Evidence:
        here, evidence = self._judge(run.point, stuck=False)
        if evidence is not None:
            return evidence
        evidence = self.general.examine(run)
        if evidence.verdict is Verdict.UNBOUNDED:
            return _running_away("the parameters")
        if evidence.verdict is Verdict.MINIMUM and not math.isnan(here.remaining):
            return self._challenged(here, evidence)
        return evidence

    def _derivatives_suffice(self, here: Linearization) -> bool:
        """Whether the run has converged with six sure digits in the parameters, and three in their errors."""
        objective, factors = self.objective, here.factors
        if objective.exact_gradient or not self._has_converged(here):
            return False
        rank, shift = find_rank(factors, self.movable), sensitivity(factors)
        errors = _row_norms(rank.root) * math.sqrt(factors.square / objective.counted)
        relative = np.fmin(errors / np.abs(here.x), 1.0)[self.movable].max(initial=0.0)
        return not rank.aliased.any() and shift < 1e-3 and shift * relative < 3e-7

    def _has_converged(self, here: Linearization) -> bool:
        return gn.has_converged(self.objective, here, accuracy_of(self.objective), self.objective.problem.share)

    def _judge(self, point: Point, *, stuck: bool) -> tuple[Linearization, Evidence | None]:
        if self._last is None or self._last[0] is not point:
            with self.objective.probe():
                here = self.objective.judged = self.objective.model_at(point)
                self._last = point, here, None if math.isnan(here.remaining) else self._by_model(point, here, stuck)
        return self._last[1:]

    def _by_model(self, point: Point, here: Linearization, stuck: bool) -> Evidence | None:
        objective = self.objective
        quadratic = objective.problem.loss is None and objective.is_linear()
        if not (self._has_converged(here) or here.remaining <= 10 * gn.rounding(objective, here)):
            return UNSETTLED if quadratic and stuck else None
        held = self.movable & ((here.x == objective.lower) | (here.x == objective.upper))
        if not (quadratic or self._is_isolated(here, held)):
            return None
        rank = find_rank(here.factors, self.movable)
        if not self._is_settled(here, rank):
            return UNSETTLED
        if quadratic and rank.aliased.any():
            message = f"A minimum, but not unique: f stays level along {self._names(rank.aliased)}."
            advice = "Fix or remove one of these parameters if their values matter."
            return replace(minimum(objective, point, here, message), advice=advice, isolated=False, unique=False)
        if held.any():
            return minimum(objective, point, here, f"With {self._names(held)} on a bound, a {ISOLATED}")
        return minimum(objective, point, here)

    def _is_settled(self, here: Linearization, rank: Rank) -> bool:
        return rank.is_sharp and not is_blurred(self.objective, here)

    def _is_isolated(self, here: Linearization, held: Mask) -> bool:
        objective, rank = self.objective, find_rank(here.factors, self.movable & ~held)
        # A bound that the slope does not press on may hide a way down.
        pressure = np.where(here.x == objective.lower, here.gradient, -here.gradient)
        if rank.aliased.any() or (held & ~(pressure > 10 * gn.resolution(objective, here) * here.factors.norms)).any():
            return False
        if self.checked is not None:
            reach = gn.SHORT_STEP * _row_norms(rank.root) * math.sqrt(here.factors.square)
            if (np.abs(here.x - self.checked) <= reach).all():
                return True
        return gn.curves_upward(objective, here, rank.root)

    def _challenged(self, here: Linearization, evidence: Evidence) -> Evidence:
        """The Jacobian resolves directions that a Hessian loses, and a way down may lie along one."""
        objective, weight = self.objective, 2 * self.objective.rows.total_weight
        with objective.probe():
            decrease = here.factors.square - objective.square_at(here.target)
        allowed = max(10 * gn.rounding(objective, here), 1e-7 * here.factors.square)
        if objective.settings.rule is not None or objective.settings.tol:
            allowed = max(allowed, weight * evidence.threshold, 4 * weight * evidence.remaining)
        if decrease > allowed:
            return replace(evidence, verdict=None, remaining=decrease / weight, isolated=False)
        return evidence if self._is_settled(here, find_rank(here.factors, self.movable)) else UNSETTLED

    def _names(self, chosen: Mask) -> str:
        names = [printable(self.objective.name(int(index))) for index in np.flatnonzero(chosen)]
        return ", ".join(names[:MOST_LISTED]) + ", ..." * (len(names) > MOST_LISTED)


def _running_away(names: str) -> Evidence:
    """A sum of squares is never unbounded, but its least value may lie at infinity."""
    message = f"No best fit this way: the loss levels off with {names} growing without limit."
    return Evidence(Verdict.FLAT, message, f"Try another start, add {option('bounds')}, or use a simpler curve.")


def _row_norms(matrix: Matrix) -> Vector:
    return np.hypot.reduce(matrix, axis=1, initial=0.0)  # type: ignore[no-any-return]
