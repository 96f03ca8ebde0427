"""A model under a named rule: its frame, its epochs, and a verdict borrowed from `auto`.

A rule's own gradient says little about how far the minimum is. So once the rule slows down, `auto` finds the
minimum from there, out of sight, and the rule is measured against that.
"""

from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from steepest.arrays import Vector
from steepest.descent.driver import Run, iterate
from steepest.descent.objective import Frame, Point
from steepest.descent.rule_steps import Stride
from steepest.descent.settings import Settings, make_settings
from steepest.descent.verdict import Evidence, Verdict
from steepest.models import neuron
from steepest.models.automatic import SMALL_TABLE_ROWS, TOLERANCE, AutoObjective, describe_gap
from steepest.models.epoch import run_epoch
from steepest.models.objective import LinearObjective
from steepest.models.penalty import Penalty
from steepest.models.problem import Moments, Problem, Totals
from steepest.models.spectrum import largest_eigenvalue
from steepest.rows.hessians import Bend, product_sums
from steepest.rows.losses import SQUARED, Loss
from steepest.rows.sums import loss_sum

STOCHASTIC_TOLERANCE = 1e-3
NEGLIGIBLE_EXCESS = 1e-16
REFERENCE_STEPS = 500
NO_MINIMUM = Verdict.UNBOUNDED, Verdict.FLAT
# These two are odd numbers so that no tidy table lands on them, where its storage would decide the outcome.
WORTH_CENTRING = 0.2371
ROUNDING_POINT = 0.4871


class Reference(NamedTuple):
    """Where `auto` ends, in the rule's coordinates, and what it found there."""

    point: Point
    evidence: Evidence


class RuleObjective(LinearObjective):
    """`seen` replaces the problem's own totals and moments when these rows are one part of a stream."""

    def __init__(
        self,
        problem: Problem,
        penalty: Penalty,
        gain: float,
        settings: Settings,
        seen: tuple[Totals, Moments] | None = None,
    ) -> None:
        self.settings = settings
        self.seen = seen if seen or settings.textbook else (problem.totals, problem.moments)
        centre = np.zeros(problem.rows.n_columns)
        if self.seen and problem.fit_intercept and not settings.textbook:
            mean, variance = self.seen[1]
            # A column that is mostly zeros gains little from centring, and would lose its sparsity.
            centre = np.where(mean**2 > WORTH_CENTRING * variance, mean, 0.0)
        super().__init__(problem, penalty, gain, centre)
        self.stochastic = settings.batch_size is not None and settings.batch_size < problem.rows.n_rows
        self.tol = settings.tol or (STOCHASTIC_TOLERANCE if settings.batch_size else TOLERANCE)
        self.small = problem.rows.entries <= 50 * SMALL_TABLE_ROWS and problem.rows.n_rows <= SMALL_TABLE_ROWS
        self.judged = seen is None
        self.reference: Reference | None = None

    def frame(self, point: Point) -> Frame:
        assert self.seen is not None
        problem, (totals, (mean, variance)) = self.problem, self.seen
        bends = self.gain * np.maximum(problem.loss.variance(totals.mean), 1e-12)
        squares = variance + (mean - self.centre) ** 2
        diagonal = problem.flatten(np.outer(bends, squares), bends)
        # A constant column should not move at all.
        stiff = problem.flatten(np.outer(bends, 1e16 * (1 + mean**2)), 0.0)
        scale = np.where(diagonal + self.l2 > 0, diagonal + self.l2, stiff) ** -0.5
        if problem.loss.width > 1:
            scale = np.tile(scale.reshape(problem.shape).min(axis=0), problem.loss.width)
        # Sparse steps shrink variables of one scale together, so keep the scales few.
        rounded = 2.0 ** np.floor(np.log2(scale) + ROUNDING_POINT)
        scale = np.where(problem.flatten(self.centre == 0, 0.0) > 0, rounded, scale)
        # Scores travel about as far as the targets vary, or a couple of units behind a link.
        travel = totals.deviation if problem.loss.quadratic else 2.0
        reach = float(np.sqrt(bends.sum()) * (travel or abs(totals.mean[0]) or 1.0))
        return Frame(scale, self._largest_curvature(scale, bends), reach, float(diagonal @ scale**2), self.tol / 3)

    def _largest_curvature(self, scale: Vector, bends: Vector) -> float:
        """Of the score with the most, as if every row bent alike."""
        problem = self.problem
        single = replace(problem, loss=Loss(SQUARED))
        own = scale[: problem.shape[1]]
        bend = Bend(single.loss, single.predictor(np.zeros(own.size), self.centre))

        def multiply(vector: Vector) -> Vector:
            task = partial(product_sums, bend=bend, step=single.predictor(own * vector, self.centre))
            by_weights, by_intercept, _ = problem.pilot.total(task)
            return own * single.flatten(by_weights, by_intercept) / problem.totals.weight

        coupling = 1 if problem.loss.width == 1 else 2
        return max(coupling * float(bends.max()) * largest_eigenvalue(multiply, 1 + np.cos(np.arange(own.size))), 1.0)

    def batches_per_epoch(self, batch_size: int) -> int:
        return -(-self.problem.rows.n_rows // batch_size)

    def epoch(self, x: Vector, stride: Stride, settings: Settings, rng: np.random.Generator) -> Vector:
        return run_epoch(self, x, stride, settings, rng)

    def arrived(self, previous: Point | None, point: Point) -> bool:
        if self.reference is None:
            slowed = previous is not None and abs(point.value - previous.value) <= 30 * self.tol * point.value
            if not slowed and self.evaluations < 50:
                return False
            auto = self._new_auto()
            self.reference = self._find_reference(auto, auto.evaluate(auto.adopt(point.x, self.centre)))
        best, evidence = self.reference
        excess = self.change(best, point)
        if evidence.verdict is Verdict.UNBOUNDED:
            return excess <= self.tol * self.gain
        thorough = self.small and not self.stochastic and self.settings.tol is None
        if thorough:
            return excess <= NEGLIGIBLE_EXCESS * max(point.value, 1e-4 * self._null_value) + 16 * self.grain**2
        return excess + evidence.remaining <= self._threshold(best)

    def examine(self, run: Run) -> Evidence:
        if not self.judged:
            return Evidence(
                Verdict.UNFINISHED, "partial_fit takes one epoch at a time, and does not judge where it ends."
            )
        point, auto = run.point, self._new_auto()
        here = auto.evaluate(auto.adopt(point.x, self.centre))
        if not here.finite:
            return Evidence()
        local = auto.estimate(here, probe=self.settings.textbook and not self.stochastic)
        # The reference run moves the curvature on, and what a standstill means must be read from here.
        finding = None if self.problem.loss.convex else neuron.explain_standstill(auto, here)
        if self.reference is None:
            # A large fit that is plainly short of the minimum needs no closer look.
            if not (self.small or finding) and local.remaining > 2 * self.tol * point.value and run.iteration < 50:
                return replace(local, threshold=self.tol * point.value)
            self.reference = self._find_reference(auto, here)
        best, found = self.reference
        remaining, threshold = max(point.value - best.value, 0.0) + found.remaining, self._threshold(best)
        evidence = replace(found, remaining=remaining, threshold=threshold, spectrum=local.spectrum)
        if found.verdict is Verdict.MINIMUM and remaining <= threshold:
            closeness = describe_gap(remaining, point.value, found.remaining_is_bound)
            return replace(evidence, message=f"{closeness} {found.message.partition('. ')[2]}".strip())
        level_with_best = point.value <= best.value + self.tol * self.gain
        if (found.verdict is Verdict.UNBOUNDED and not finding) or (found.verdict in NO_MINIMUM and level_with_best):
            return evidence
        verdict, message, advice = finding or (None, "", "")
        return replace(evidence, verdict=verdict, message=message, advice=advice)

    def _new_auto(self) -> AutoObjective:
        auto = AutoObjective(self.problem, self.penalty, self.gain, max(self.tol / 20, 1e-14), self.small)
        auto.restarts = False  # A rule is measured against the minimum of its own basin.
        return auto

    def _find_reference(self, auto: AutoObjective, start: Point) -> Reference:
        if self.problem.loss.convex and not start.value <= self._null_value:
            auto = self._new_auto()
            start = auto.evaluate(auto.adopt(self.problem.null_model(), auto.centre))
        run = Run.begin(auto, make_settings(max_iter=REFERENCE_STEPS), start)
        iterate(run)
        evidence = auto.examine(run)
        self.grain = auto.grain
        x = self.adopt(run.point.x, auto.centre)
        # Only a small table is followed to where the gradient must tell two values apart.
        return Reference(self.evaluate(x) if self.small else Point(x, run.point.value, np.zeros(x.size)), evidence)

    def _threshold(self, best: Point) -> float:
        # Against an exact fit nothing is relatively close, so measure from the loss of the intercept alone.
        return self.tol * max(best.value, 1e-9 * self._null_value) + 32 * self.grain**2

    @cached_property
    def _null_value(self) -> float:
        """About the loss of the intercept alone, from the pilot."""
        task = partial(loss_sum, loss=self.problem.loss, predictor=self.predictor(self.problem.null_model()))
        return self.problem.pilot.total(task)[0] * self.per_weight
