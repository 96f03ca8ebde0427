"""When a curve's fit has converged, and whether to a minimum: by its Gauss-Newton model, or as for any function."""

import math
from dataclasses import replace
from itertools import islice

import numpy as np

from steepest.arrays import Vector
from steepest.blackbox.curvature import uneven
from steepest.blackbox.solve import parts
from steepest.core.objective import Point
from steepest.core.protocols import Certifier, MakeStepper, Termination
from steepest.core.run import Run
from steepest.core.verdict import Evidence, Verdict
from steepest.functions.curves.guesses import draw
from steepest.functions.curves.linearization import Linearization, Rank, find_rank, row_norms
from steepest.functions.curves.model_check import UNSETTLED, has_converged, is_settled, judge
from steepest.functions.curves.objective import CurveObjective
from steepest.functions.curves.symmetry import more_like_start
from steepest.lazy import cached_property
from steepest.options import option

# A run that gains less than this share of its loss in so many steps is judged where it is.
STAGNANT_SHARE, STAGNANT_STEPS, STAGNANT_CHECKS = 1e-4, 25, 4
# A run that only the general check keeps going, this many times over, is creeping. Another start costs less.
MOST_CHECKS = 15
# A parameter has no effect if doubling it moves the residuals by less than this share. So many other values are tried.
NO_EFFECT, SATURATION_DRAWS = 1e-6, 30


class CurveCertifier:
    """The general check judges what the model cannot: saddles, kinks, plateaus, and parameters that act together.

    The curvature is not checked again near `checked`, a minimum on a sample of the rows.
    """

    def __init__(self, objective: CurveObjective, start: Point, checked: Vector | None) -> None:
        self.objective, self.start, self.checked = objective, start, checked
        self.path: list[Vector] = []
        self.values: list[float] = []
        self.pauses: list[float] = []
        self._covered = 0
        self._judged: tuple[Point, Evidence | None] | None = None

    @cached_property
    def general_parts(self) -> tuple[MakeStepper, Termination, Certifier]:
        return parts(self.objective, self.start)

    def should_judge(self, previous: Point | None, point: Point) -> bool:
        """The termination test: the steps have converged, or they stagnate."""
        self.path.append(point.x)
        if _stagnates(self.values, point.value, STAGNANT_STEPS) and len(self.path) % STAGNANT_STEPS == 0:
            return True
        return isinstance(point, Linearization) and has_converged(self.objective, point)

    def escape(self, point: Point) -> Point | None:
        objective = self.objective
        if isinstance(point, Linearization) and (x := more_like_start(objective, point)) is not None:
            return objective.linearize(x)
        refined = not self._derivatives_suffice(point) and objective.refine(point.x)
        if refined and (better := objective.linearize(point.x)).finite:
            return better
        if self._by_model(point, stuck=True) or _stagnates(self.pauses, point.value, STAGNANT_CHECKS):
            return None
        if len(self.pauses) > MOST_CHECKS or (lower := self._general().escape(point)) is None:
            return None
        # The steps can go on only from a model.
        return model if (model := objective.linearize(lower.x)).finite else lower

    def examine(self, run: Run) -> Evidence:
        if evidence := self._by_model(run.point, stuck=False):
            return evidence
        evidence, here = self._general().examine(run), self.objective.judged
        if evidence.verdict is Verdict.UNBOUNDED:
            return _running_away("the parameters")
        with self.objective.probe():
            return self._challenged(here, evidence) if evidence.verdict is Verdict.MINIMUM and here else evidence

    def _general(self) -> Certifier:
        """The general certifier, once it knows how large the parameters have been."""
        for x, value in islice(zip(self.path, self.values, strict=True), self._covered, None):
            self.objective.scales.cover(np.abs(x), value)
        self._covered = len(self.path)
        return self.general_parts[2]

    def _derivatives_suffice(self, here: Point) -> bool:
        """Whether the run has converged with six sure digits in the parameters, and three in their errors."""
        objective = self.objective
        if objective.exact_gradient or not (isinstance(here, Linearization) and has_converged(objective, here)):
            return False
        rank, shift = find_rank(here.factors, objective.fixed), here.factors.sensitivity
        errors = row_norms(rank.root) * math.sqrt(here.factors.square / objective.rows.counted)
        relative = np.count_nonzero(shift * errors > 3e-7 * np.maximum(np.abs(here.x), errors))
        return shift < 1e-3 and not (rank.aliased or relative)

    def _by_model(self, point: Point, *, stuck: bool) -> Evidence | None:
        objective = self.objective
        if self._judged is None or self._judged[0] is not point:
            with objective.probe():
                here = point if isinstance(point, Linearization) else objective.linearize(point.x)
                objective.keep(model := here if isinstance(here, Linearization) else None)
                self._judged = point, self._judge(model, stuck) if model else None
        return self._judged[1]

    def _judge(self, here: Linearization, stuck: bool) -> Evidence | None:
        objective = self.objective
        converged = here.remaining <= 10 * here.rounding or has_converged(objective, here)
        evidence = judge(objective, here, self.checked) if converged else None
        if evidence or not stuck:
            return evidence
        return UNSETTLED if objective.is_quadratic() else self._runaway(here)

    def _runaway(self, here: Linearization) -> Evidence | None:
        """A parameter that still doubles while the loss stands still is on its way to infinity."""
        earlier = next(
            (x for x, value in zip(self.path, self.values, strict=True) if (1 - STAGNANT_SHARE) * value < here.value),
            here.x,
        )
        growing = np.abs(here.x) > 2 * np.abs([earlier, self.start.x]).max(axis=0)
        # One that hardly moves the curve may only be leaving zero.
        growing &= np.abs(here.x) * here.factors.norms > 0.1 * math.sqrt(here.factors.square)
        return _running_away(self.objective.listed(np.flatnonzero(growing).tolist())) if growing.any() else None

    def _challenged(self, here: Linearization, evidence: Evidence) -> Evidence:
        """A minimum by the general check, held against the Jacobian, which resolves directions that a Hessian loses."""
        objective, weight = self.objective, 2 * self.objective.rows.total_weight
        decrease = here.factors.square - objective.square_at(here.target)
        allowed = max(10 * here.rounding, 1e-7 * here.factors.square)
        if objective.settings.rule is not None or objective.settings.tol:
            allowed = max(allowed, weight * evidence.threshold, 4 * weight * evidence.remaining)
        if decrease > allowed:
            return replace(evidence, verdict=None, remaining=decrease / weight, isolated=False)
        if not is_settled(objective, here, rank := find_rank(here.factors, objective.fixed)):
            return UNSETTLED
        if saturated := self._saturated(here):
            message = f"A plateau: the curve responds to {objective.listed(saturated)} elsewhere, but not here."
            return Evidence(Verdict.FLAT, message, "Start nearer to the data's features.")
        objective.redundant = bool(rank.aliased) and self._stays_aliased(here, rank)
        return evidence

    def _stays_aliased(self, here: Linearization, rank: Rank) -> bool:
        """Two terms that have merged come apart again nearby. Parameters such as those of `a*b*x` never do."""
        objective = self.objective
        near = objective.linearize(objective.short_of_bounds(here.x, here.x * (1 + uneven(here.x.size) / 10)))
        if not (isinstance(near, Linearization) and np.delete(here.factors.norms, objective.fixed).all()):
            return False
        return find_rank(near.factors, objective.fixed).root.shape == rank.root.shape

    def _saturated(self, here: Linearization) -> list[int]:
        """The parameters that have no effect here, if other values for them all would have one."""
        objective, square = self.objective, here.factors.square
        idle = here.factors.norms * objective.sizes(here) < NO_EFFECT * math.sqrt(square)
        idle[objective.fixed] = False
        if not idle.any() or square <= here.rounding:
            return []
        for other in objective.start, *draw(objective, SATURATION_DRAWS, np.random.default_rng(0)):
            moved = np.where(idle, objective.short_of_bounds(objective.start, other), here.x)
            if NO_EFFECT * square + here.rounding < abs(objective.square_at(moved) - square) < math.inf:
                return list(np.flatnonzero(idle))
        return []


def _stagnates(values: list[float], value: float, count: int) -> bool:
    """Add `value` to `values`, and say whether the last `count` of them have hardly fallen."""
    values.append(value)
    return len(values) >= count and value > (1 - STAGNANT_SHARE) * values[-count]


def _running_away(names: str) -> Evidence:
    """A sum of squares is never unbounded, but its least value may lie at infinity."""
    message = f"No best fit this way: the loss levels off with {names} growing without limit."
    return Evidence(Verdict.FLAT, message, f"Try another start, add {option('bounds')}, or use a simpler curve.")
