"""From surveys of a function to the way on for `method="auto"`, and to the evidence for a verdict."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from steepest.blackbox.gradient_check import find_gradient_error
from steepest.blackbox.optimality.explanations import describe
from steepest.blackbox.optimality.loose_bounds import find_loose, release
from steepest.blackbox.optimality.restarts import KINK_RADIUS, look_around_bowl, look_around_kink
from steepest.blackbox.optimality.runaways import endless_direction, is_at_pole, note_level_cone
from steepest.blackbox.optimality.survey import survey
from steepest.blackbox.optimality.terrain import MINIMA, Finding, Terrain
from steepest.core.objective import Point
from steepest.core.run import Stop
from steepest.core.verdict import Evidence
from steepest.lazy import cached_property

if TYPE_CHECKING:
    from steepest.blackbox.smooth import SmoothObjective
    from steepest.core.run import Run

MOST_ESCAPES, MOST_KINK_SEARCHES = 40, 8
_AT_KINKS = Terrain.SLOPE, Terrain.SADDLE, Terrain.KINK, Terrain.POINTED_BOWL
_AT_POLES = Terrain.SLOPE, Terrain.SADDLE, Terrain.PLATEAU, Terrain.JUMP, Terrain.EDGE


class Examiner:
    """Surveys the points where one run pauses, and keeps the last finding for the verdict."""

    start: Point

    def __init__(self, objective: "SmoothObjective") -> None:
        self.objective = objective
        self.escapes = self.kink_searches = 0
        self.last: Finding | None = None

    def has_settled(self, point: Point) -> bool:
        return self.last is not None and self.last.point.x is point.x

    def way_on(self, point: Point, *, polish: bool = True) -> Point | None:
        """A lower point: beyond a saddle or a plateau, or after the last Newton step into a minimum."""
        if self.has_settled(point):
            return None
        objective, spent = self.objective, self.objective.verdict_evaluations
        finding = self._find(point, stuck=True)
        if finding.terrain is Terrain.BOWL and finding.regular:
            return self._polish(finding) if polish else None
        if finding.lower is None or self.escapes >= MOST_ESCAPES:
            return None
        # This survey turned out to be part of the descent.
        objective.evaluations += objective.verdict_evaluations - spent
        objective.verdict_evaluations = spent
        self.escapes += 1
        objective.tolerance.note_escape(point, finding.lower)
        return finding.lower

    def _polish(self, finding: Finding) -> Point | None:
        objective, point = self.objective, finding.point
        if objective.tolerance.asked or (np.abs(finding.step) <= 1e-13 * np.abs(point.x)).all():
            return None
        better = objective.evaluate(objective.inside(point.x + finding.step))
        if not objective.change(point, better) < 0:
            return None
        if finding.close or self.escapes >= 3:
            left = abs(float(objective.shown_gradient(better) @ finding.step)) / (2 * finding.remaining or 1.0)
            self.last = replace(finding, point=better, remaining=finding.remaining * min(left, 1.0) ** 2)
        self.escapes += 1
        return better

    @cached_property
    def _error_at_start(self) -> str | None:
        error = find_gradient_error(self.objective, self.start)
        return error and f"at the start, {error}"

    def _find(self, point: Point, *, stuck: bool) -> Finding:
        objective = self.objective
        with objective.probe():
            finding = survey(objective, point, stuck=stuck)
            error = self._error_at_start if objective.users_gradient else None
            if not (error or finding.regular):
                if (direction := endless_direction(objective, finding)) is not None:
                    finding.terrain, finding.direction, finding.lower = Terrain.ENDLESS, direction, None
                elif objective.users_gradient:
                    error = find_gradient_error(objective, point)
            if error:
                finding.terrain, finding.detail, finding.lower = Terrain.WRONG_GRADIENT, error, None
            if stuck and finding.terrain in _AT_KINKS:
                self._follow_kinks(finding)
            if finding.terrain in MINIMA:
                self._challenge(finding)
        self.last = finding
        return finding

    def _follow_kinks(self, finding: Finding) -> None:
        """Try descents that kinks do not stop, where the run's own steps have ended or only creep."""
        objective, lower = self.objective, finding.lower
        if not objective.dense or finding.step.size == 1 or self.kink_searches >= MOST_KINK_SEARCHES:
            return
        step = 0.0 if lower is None else np.abs((lower.x - finding.point.x) / objective.sizes(lower)).max()
        if lower is None or (self.escapes and step < KINK_RADIUS):
            self.kink_searches += 1
            look_around_kink(objective, finding)

    def _challenge(self, finding: Finding) -> None:
        """Look for what a survey misses at a minimum that curvature alone has not shown."""
        objective = self.objective
        if finding.terrain is Terrain.BOWL and not finding.regular:
            note_level_cone(objective, finding)
        if doubtful := (loose := find_loose(objective, finding)).any():
            release(objective, finding, loose)
        doubtful |= not finding.regular and loose.size > 1
        if doubtful and objective.dense and finding.terrain in (Terrain.BOWL, Terrain.VALLEY):
            look_around_bowl(objective, finding, loose)

    def evidence(self, run: "Run") -> Evidence:
        stuck = run.stop in (Stop.NO_STEP, Stop.CONVERGED) or run.settings.max_iter == 0
        finding = self.last if self.has_settled(run.point) else None
        finding = finding or self._find(run.point, stuck=stuck)
        if stuck and finding.terrain in _AT_POLES and is_at_pole(self.objective, self.start, finding):
            finding.terrain = Terrain.POLE
        return describe(self.objective, finding, run, stuck=stuck)
