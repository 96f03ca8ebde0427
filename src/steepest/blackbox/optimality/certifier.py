"""From optimality checks to the way on for `method="auto"`, and to the evidence for a verdict."""

from dataclasses import replace

import numpy as np

from steepest.blackbox.function import FEW_VARIABLES
from steepest.blackbox.optimality.check import check
from steepest.blackbox.optimality.descents import find_decrease
from steepest.blackbox.optimality.finding import MINIMA, Finding, Kind
from steepest.blackbox.optimality.gradient_check import find_gradient_error
from steepest.blackbox.optimality.messages import describe
from steepest.blackbox.optimality.recession import has_outrun_differences, is_at_pole, recession_direction
from steepest.blackbox.optimality.restart import KINK_RADIUS, restart_at_kink
from steepest.blackbox.smooth import SmoothObjective
from steepest.blackbox.tolerance import Tolerance
from steepest.core.objective import Point
from steepest.core.run import Run, Stop
from steepest.core.verdict import Evidence
from steepest.lazy import cached_property

MOST_ESCAPES, MOST_KINK_RESTARTS = 40, 8
_AT_KINKS = Kind.SLOPE, Kind.SADDLE, Kind.KINK, Kind.KINKED_MINIMUM
_AT_POLES = Kind.SLOPE, Kind.SADDLE, Kind.PLATEAU, Kind.JUMP, Kind.EDGE


class FunctionCertifier:
    """Checks the points where one run from `start` pauses, and keeps the last finding for the verdict."""

    def __init__(self, objective: SmoothObjective, start: Point) -> None:
        self.objective, self.start = objective, start
        self.tolerance = Tolerance(objective)
        self.escapes = self.kink_restarts = 0
        self.last: Finding | None = None

    def has_settled(self, point: Point) -> bool:
        return self.last is not None and self.last.point.x is point.x

    def escape(self, point: Point) -> Point | None:
        """A lower point: beyond a saddle or a plateau, or after the last Newton step into a minimum."""
        objective, spent = self.objective, self.objective.verdict_evaluations
        if self.has_settled(point):
            return None
        self.last = finding = self._find(point, stuck=True)
        if (lower := finding.lower) is None or self.escapes >= MOST_ESCAPES:
            return None
        if finding.kind in MINIMA:
            left = abs(float(objective.present(lower).gradient @ finding.step)) / (2 * finding.remaining or 1.0)
            self.last = replace(finding, point=lower, remaining=finding.remaining * min(left, 1.0) ** 2, lower=None)
            return lower
        # This check turned out to be part of the descent.
        objective.evaluations += objective.verdict_evaluations - spent
        objective.verdict_evaluations = spent
        self.escapes += 1
        return lower

    def examine(self, run: Run) -> Evidence:
        stuck = run.stop in (Stop.NO_STEP, Stop.CONVERGED) or run.settings.max_iter == 0
        finding = self.last if self.has_settled(run.point) else None
        finding = finding or self._find(run.point, stuck=stuck)
        if stuck and finding.kind in _AT_POLES and is_at_pole(self.objective, self.start, finding):
            finding.kind = Kind.POLE
        return describe(self.tolerance, finding, run, stuck=stuck)

    def _find(self, point: Point, *, stuck: bool) -> Finding:
        objective, tolerance = self.objective, self.tolerance
        objective.scales.cover(np.abs(point.x), point.value)
        with objective.probe():
            finding = (None if stuck else self._plainly_unfinished(point)) or check(tolerance, point, stuck=stuck)
            # The first few Newton steps that do as they promised leave nothing to explain.
            stepped = (
                finding.kind is Kind.SLOPE
                and finding.lower
                and objective.settings.rule is None
                and tolerance.is_run
                and self.escapes < 2
            )
            if finding.kind is not Kind.ISOLATED_MINIMUM and not stepped:
                self._explain(finding)
            if stuck and finding.kind in _AT_KINKS and self._may_be_kinked(finding):
                self.kink_restarts += 1
                restart_at_kink(tolerance, finding)
            if finding.kind is Kind.DEGENERATE_MINIMUM and has_outrun_differences(objective, finding.point):
                finding.kind, finding.lower, finding.close = Kind.SLOPE, None, False
        return finding

    def _plainly_unfinished(self, point: Point) -> Finding | None:
        """With many variables, a few steps are cheaper than a Hessian as proof that a run is short of a minimum."""
        if point.x.size <= FEW_VARIABLES:
            return None
        threshold = self.tolerance.threshold(point)
        if (lower := find_decrease(self.objective, point, threshold, threshold)) is None:
            return None
        return Finding(point, Kind.SLOPE, lower.x - point.x, point.value - lower.value, close=False)

    def _explain(self, finding: Finding) -> None:
        """Look for a wrong gradient, and for a direction of recession."""
        objective = self.objective
        # The values have borne out every slope at the floor of a valley.
        doubted = objective.users_gradient and finding.kind is not Kind.NON_ISOLATED_MINIMUM
        error = self._error_at_start if doubted else None
        if error is None:
            if (direction := recession_direction(objective, finding)) is not None:
                finding.kind, finding.direction, finding.lower = Kind.RECESSION, direction, None
            elif doubted:
                error = find_gradient_error(objective, finding.point)
        if error is not None:
            finding.kind, finding.detail, finding.lower = Kind.WRONG_GRADIENT, error, None

    @cached_property
    def _error_at_start(self) -> str | None:
        error = find_gradient_error(self.objective, self.start)
        return error and f"at the start, {error}"

    def _may_be_kinked(self, finding: Finding) -> bool:
        """Whether the run's own steps have ended or only creep, with nothing smooth to account for it."""
        objective, lower = self.objective, finding.lower
        if not objective.dense or finding.step.size == 1 or self.kink_restarts >= MOST_KINK_RESTARTS:
            return False
        if lower is None or finding.kind is Kind.KINKED_MINIMUM:
            return True
        creeps = (np.abs(lower.x - finding.point.x) < KINK_RADIUS * objective.sizes(lower)).all()
        return bool(creeps) and self.escapes >= 3
