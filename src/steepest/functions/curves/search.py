"""How `method="auto"` fits a curve: directly on few rows, from a sample of many, and again after a bad end."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from steepest.arrays import Vector
from steepest.core.driver import interrupted_at
from steepest.core.objective import OutOfEvaluations
from steepest.core.result import Result
from steepest.core.settings import Settings
from steepest.errors import InputError
from steepest.functions.curves.gauss_newton import solve
from steepest.functions.curves.guesses import promising_starts
from steepest.functions.curves.models import FormulaModel
from steepest.functions.curves.objective import CurveProblem, FormulaCurveObjective
from steepest.functions.curves.small_fits import fit_directly, is_small
from steepest.functions.starts import Starts

# Guesses that nobody asked for, and the steps from each. One that needs more is almost always running away.
RESCUES, RESCUE_ITERATIONS = 4, 200
# A fit that leaves this share of the variance gives way to one from another start that halves its loss.
POOR_FIT, DECISIVE = 0.75, 0.5
RETRY_ITERATIONS = 1000
MANY_ROWS, SAMPLE_ROWS = 16_000, 2000
# Fits to many rows, and to a sample of them, end when the loss can fall by no more than this share of itself.
LARGE_FIT_TOLERANCE, SAMPLE_TOLERANCE = 5e-11, 5e-5


class Search:
    """Runs on one curve, of which `best` is the lowest."""

    best: Result

    def __init__(self, problem: CurveProblem, settings: Settings) -> None:
        self.problem, self.settings, self.starts = problem, settings, Starts(settings)
        self.can_sample = isinstance(problem.model, FormulaModel) and problem.rows.cholesky is None
        self.large = self.can_sample and len(problem.rows) >= MANY_ROWS
        if self.large and settings.rule is None:
            self.problem = problem._replace(share=LARGE_FIT_TOLERANCE)
        self.may_retry = _may_retry(settings)

    def run(self, count: int) -> Result:
        """From `count` starts. With one, from others too if that ends badly."""
        self._from_start()
        if count > 1:
            for start in self._guesses(count - 1):
                self._from_guess(start)
            return self.starts.lowest_minimum()
        if self.may_retry and not self.large:
            self._rescue()
        return self.starts.counted(self.best)

    def _from_start(self) -> None:
        with suppress(InputError):  # The curve is undefined at some row.
            if self.may_retry and self.large and (sample := self._fit_sample()).success:
                checked = sample.x if sample.diagnosis.isolated else None
                if self._offer(self._descend(self.settings, checked, start=sample.x)):
                    return
        self._offer(self._descend(self.settings))

    def _fit_sample(self) -> Result:
        try:
            return fit(self._sample(), replace(self._shortened(), progress=False))
        except KeyboardInterrupt as interrupt:
            # The best point is shown on all the rows.
            start = interrupt.result.x if hasattr(interrupt, "result") else self.problem.start
            whole = self.problem.objective(self.settings, start=start)
            interrupt.result = interrupted_at(whole, whole.begin(), self.settings)  # type: ignore[attr-defined]
            raise

    def _rescue(self) -> None:
        """Look elsewhere if the best run is not conclusive, or misses the data's features altogether."""
        below = math.inf
        if _is_conclusive(self.best):
            if _explains_enough(self.problem, self.best):
                return
            below = DECISIVE * self.best.fun
        for start in self._guesses(RESCUES):
            result = self._from_guess(start, RESCUE_ITERATIONS)
            if result and result.success and result.fun < below and self._offer(result) and below == math.inf:
                return

    def _guesses(self, count: int) -> list[Vector]:
        objective = self._sample().objective(self.starts.within_limit(self.settings))
        try:
            return promising_starts(objective, count)
        except KeyboardInterrupt as interrupt:
            interrupt.result = self.starts.counted(self.best)  # type: ignore[attr-defined]
            raise
        except (OutOfEvaluations, Exception):
            return []  # The user's function may refuse points that nobody asked for.
        finally:
            self.starts.evaluations += objective.evaluations + objective.verdict_evaluations

    def _from_guess(self, start: Vector, steps: int = RETRY_ITERATIONS) -> Result | None:
        if (result := self._descend(self._shortened(steps), start=start, given=self.problem.start)) is not None:
            result.diagnosis.message += " It was reached from another start than the one given."
        return result

    def _descend(self, settings: Settings, checked: Vector | None = None, **changes: Any) -> Result | None:
        return self.starts.run(lambda limited: solve(self.problem.objective(limited, **changes), checked), settings)

    def _offer(self, result: Result | None) -> bool:
        """Keep `result` if it is the lowest, or ties with a better verdict. Returns whether the best is conclusive."""
        if result is not None:
            best, rows = getattr(self, "best", result), self.problem.rows
            margin = 1e-9 * best.fun + 1e-28 * rows.target_norm * rows.target_norm / rows.total_weight
            wins_a_tie = (result.success, result.diagnosis.isolated) > (best.success, best.diagnosis.isolated)
            self.best = result if result.fun < best.fun + (margin if wins_a_tie else -margin) else best
        return _is_conclusive(self.best)

    def _shortened(self, steps: int = RETRY_ITERATIONS) -> Settings:
        return replace(self.settings, max_iter=min(self.settings.max_iter, steps))

    def _sample(self) -> CurveProblem:
        """The same curve on few enough rows to be cheap, and to a tolerance that suits them."""
        rows = self.problem.rows
        if len(rows) > SAMPLE_ROWS and self.can_sample:
            rows = rows[np.random.default_rng(self.settings.seed).integers(len(rows), size=SAMPLE_ROWS)]
        return self.problem._replace(rows=rows, share=SAMPLE_TOLERANCE)


def fit(problem: CurveProblem, settings: Settings, starts: int = 1) -> Result:
    passes = 0
    if starts == 1 and is_small(problem) and _may_retry(settings) and settings.max_evaluations == math.inf:
        result = fit_directly(objective := FormulaCurveObjective(problem, settings))
        if result is not None and _explains_enough(problem, result):
            return result
        passes = objective.evaluations + objective.verdict_evaluations
    search = Search(problem, settings)
    search.starts.evaluations += passes
    return search.run(starts)


def _may_retry(settings: Settings) -> bool:
    """Someone who watches or limits the steps expects one run, from their own start."""
    watched = settings.callback or settings.tol == 0 or settings.gtol or settings.ftol
    return settings.rule is None and not watched and settings.max_iter >= RETRY_ITERATIONS


def _explains_enough(problem: CurveProblem, result: Result) -> bool:
    rows = problem.rows
    return bool(problem.share) or 2 * result.fun * rows.total_weight <= POOR_FIT * rows.spread * rows.spread


def _is_conclusive(result: Result) -> bool:
    """Whether it is a minimum that is exact, or as nearly isolated as any of this curve's can be."""
    redundant = getattr(result.objective, "redundant", False)
    return result.diagnosis.isolated or (result.success and (redundant or result.fun == 0))
