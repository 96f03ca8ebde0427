"""Whether a curve's fit is at a minimum: by its Gauss-Newton model, or else as for any function."""

import math
from dataclasses import replace

import numpy as np

from steepest.arrays import Mask, Vector
from steepest.core.objective import Point
from steepest.core.protocols import Certifier
from steepest.core.run import Run, Stop
from steepest.core.verdict import Evidence, Verdict
from steepest.functions.curves import gauss_newton as gn
from steepest.functions.curves.linearization import Linearization, subspaces
from steepest.functions.curves.models import FormulaModel
from steepest.functions.curves.objective import CurveObjective
from steepest.functions.curves.symmetry import in_order_of_start
from steepest.validation import listed

# The step left at the end, as a share of each parameter: with exact derivatives, and with differences.
ACCURACY, ACCURACY_OF_DIFFERENCES = 2e-9, 2e-7
# Rounding of this share of the residuals changes their sum of squares by about a thousandth.
TOLERABLE_ROUNDING = 0.03

ISOLATED = "minimum: the gradient vanishes and f curves upward in every direction."


def accuracy_of(objective: CurveObjective) -> float:
    return max(ACCURACY if objective.exact_gradient else ACCURACY_OF_DIFFERENCES, objective.settings.tol or 0.0)


class CurveCertifier:
    """`general` judges what the model cannot: saddles, kinks, plateaus and parameters that act only together.

    The curvature is not checked again near `checked`, a minimum on a sample of the rows.
    """

    def __init__(self, objective: CurveObjective, general: Certifier, checked: Vector | None = None) -> None:
        self.objective, self.general, self.checked = objective, general, checked
        model = objective.problem.model
        self.twins = model.twins if isinstance(model, FormulaModel) else []
        self.quadratic = isinstance(model, FormulaModel) and model.linear.all() and objective.problem.loss is None
        self._last: tuple[Point, Linearization, Evidence | None] | None = None

    def escape(self, point: Point) -> Point | None:
        objective = self.objective
        x = in_order_of_start(self.twins, point.x, objective.start)
        if x is not point.x and np.array_equal(x, objective.inside(x)):
            return objective.point(objective.linearize(x))
        here = objective.model_at(point)
        if not self._derivatives_suffice(here) and objective.refine(point.x):
            better = objective.point(objective.linearize(point.x))
            if better.finite:
                return better
        return None if self._judge(point)[1] or self.quadratic else self.general.escape(point)

    def examine(self, run: Run) -> Evidence:
        here, evidence = self._judge(run.point)
        if evidence is not None:
            return evidence
        if self.quadratic and run.settings.rule is None and run.stop in (Stop.CONVERGED, Stop.NO_STEP):
            return self._unsettled(here)
        evidence = self.general.examine(run)
        if evidence.verdict is Verdict.UNBOUNDED:
            message = "No best fit this way: the loss levels off as the parameters run away."
            return Evidence(Verdict.FLAT, message, "Add bounds, or use a simpler curve.", spectrum=evidence.spectrum)
        if evidence.verdict is Verdict.MINIMUM and not math.isnan(here.remaining):
            return self._doubt(here, evidence) or evidence
        return evidence

    def _derivatives_suffice(self, here: Linearization) -> bool:
        """Whether the run has converged with six sure digits in the parameters, and three in their errors."""
        objective, factors = self.objective, here.factors
        if objective.exact_gradient or not self._has_converged(here):
            return False
        sensitivity, movable = gn.sensitivity(here), objective.lower < objective.upper
        spaces = subspaces(factors, movable)
        errors = np.hypot.reduce(spaces.root, axis=1, initial=0.0) * math.sqrt(factors.square / objective.counted)
        relative = np.fmin(errors / np.abs(here.x), 1.0)[movable].max(initial=0.0)
        return not spaces.aliased.any() and sensitivity < 1e-3 and sensitivity * relative < 1e-6

    def _has_converged(self, here: Linearization) -> bool:
        return gn.has_converged(self.objective, here, accuracy_of(self.objective), self.objective.problem.share)

    def _judge(self, point: Point) -> tuple[Linearization, Evidence | None]:
        if self._last is None or self._last[0] is not point:
            with self.objective.probe():
                here = self.objective.judged = self.objective.model_at(point)
                self._last = point, here, self._by_model(point, here)
        return self._last[1:]

    def _by_model(self, point: Point, here: Linearization) -> Evidence | None:
        objective = self.objective
        if not (self._has_converged(here) or here.remaining <= 10 * gn.rounding(objective, here)):
            return None
        movable = objective.lower < objective.upper
        free = (objective.lower < here.x) & (here.x < objective.upper)
        whole = subspaces(here.factors, movable)
        if not (self.quadratic or self._is_isolated(here, free, movable)):
            return None
        if not whole.is_sharp or self._is_blurred(here):
            return self._unsettled(here)
        if self.quadratic and whole.aliased.any():
            message = f"A minimum, but not unique: f stays level along {self._names(whole.aliased)}."
            advice = "Fix or remove one of these parameters if their values matter."
            return replace(minimum(objective, point, here, message), advice=advice, isolated=False, unique=False)
        held = movable & ~free
        return minimum(
            objective,
            point,
            here,
            f"With {self._names(held)} on a bound, a {ISOLATED}" if held.any() else f"A {ISOLATED}",
        )

    def _is_isolated(self, here: Linearization, free: Mask, movable: Mask) -> bool:
        objective, spaces = self.objective, subspaces(here.factors, free)
        # A bound that the slope does not press on may hide a way down.
        pressed = (
            np.where(here.x <= objective.lower, 1, -1) * here.gradient
            > 10 * gn.resolution(objective, here) * here.factors.norms
        )
        if spaces.aliased.any() or (movable & ~free & ~pressed).any():
            return False
        if self.checked is not None and (np.abs(here.x - self.checked) <= self._reach(spaces.root, here)).all():
            return True
        return gn.curves_upward(objective, here, spaces.root)

    def _reach(self, root: Vector, here: Linearization) -> Vector:
        """How far each parameter may lie from a sample's and be in the same valley."""
        return gn.SHORT_STEP * np.hypot.reduce(root, axis=1, initial=0.0) * math.sqrt(here.factors.square)

    def _is_blurred(self, here: Linearization) -> bool:
        """Whether terms cancel so much that their rounding matters beside the residuals, and beside the data."""
        objective = self.objective
        harmless = max(
            TOLERABLE_ROUNDING * math.sqrt(here.factors.square), 100 * objective.precision * objective.target_norm
        )
        return here.noise > harmless and here.noise > 1e-6 * objective.rows.spread

    def _doubt(self, here: Linearization, evidence: Evidence) -> Evidence | None:
        """The Jacobian resolves directions that a Hessian loses, and a way down may lie along one."""
        objective = self.objective
        weight = 2 * objective.rows.total_weight
        with objective.probe():
            gain = (here.factors.square - objective.square_at(here.target)) / weight
        allowed = max(evidence.threshold, 10 * gn.rounding(objective, here) / weight, 4 * evidence.remaining)
        if (
            gain > max(1e-7 * here.factors.square / weight, 0.0 if objective.settings.rule is None else allowed)
            and gain > 10 * gn.rounding(objective, here) / weight
        ):
            return replace(evidence, verdict=None, remaining=gain, isolated=False)
        if not subspaces(here.factors, objective.lower < objective.upper).is_sharp or self._is_blurred(here):
            return self._unsettled(here)
        return None

    def _unsettled(self, here: Linearization) -> Evidence:
        return Evidence(
            Verdict.STALLED,
            "Rounding hides the best fit: the curve's terms are so nearly alike that floating point cannot settle it.",
            "Measure each column from an origin near its middle, as in (x - 2000), or use fewer terms.",
        )

    def _names(self, chosen: Mask) -> str:
        return listed(np.array(self.objective.names)[chosen].tolist()).replace("'", "")


def minimum(objective: CurveObjective, point: Point, here: Linearization, message: str) -> Evidence:
    """The evidence for an isolated minimum."""
    weight, accuracy = 2 * objective.rows.total_weight, accuracy_of(objective)
    blur = gn.rounding(objective, here)
    threshold = max(10 * blur, max(accuracy, objective.problem.share) * here.factors.square)
    remaining = max(here.remaining, here.noise * here.noise)
    return Evidence(
        Verdict.MINIMUM,
        message,
        "",
        remaining / weight,
        False,
        threshold / weight,
        objective.spectrum(point),
        isolated=True,
    )
