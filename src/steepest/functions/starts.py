"""Several starts for one problem, and the distinct minima that they reach."""

from dataclasses import replace

import numpy as np

from steepest.arrays import Matrix
from steepest.blackbox.smooth import SmoothObjective
from steepest.core.result import Result
from steepest.core.settings import Settings
from steepest.errors import InputError
from steepest.functions.problem import Problem

SPREAD = 3.0


def best_of_starts(problem: Problem, settings: Settings, count: int) -> Result:
    """The lowest minimum found, or the lowest point if there is none, with every minimum in `minima`."""
    results: list[Result] = []
    try:
        results.append(problem.run(settings))
        for start in _scatter(problem, count - 1, np.random.default_rng(settings.seed)):
            try:
                results.append(problem.run(settings, start.copy()))
            except InputError:
                continue  # The function is undefined at this start.
    except KeyboardInterrupt as interrupt:
        if results:
            latest = getattr(interrupt, "result", None)
            interrupt.result = _gather([*results, latest] if latest else results)  # type: ignore[attr-defined]
        raise
    return _gather(results)


def _scatter(problem: Problem, count: int, rng: np.random.Generator) -> Matrix:
    """A Latin hypercube within the bounds; where there are none, within a few times the size of the start."""
    start = problem.start
    reach = SPREAD * np.where(start == 0, 1.0, np.abs(start))
    lower, upper = start - reach, start + reach
    if problem.bounds is not None:
        lower = np.where(np.isfinite(problem.bounds.lower), problem.bounds.lower, lower)
        upper = np.where(np.isfinite(problem.bounds.upper), problem.bounds.upper, upper)
    strata = rng.permuted(np.tile(np.arange(count), (start.size, 1)), axis=1).T
    shares: Matrix = (strata + rng.random(strata.shape)) / count
    return lower + (upper - lower) * shares


def _gather(results: list[Result]) -> Result:
    ranked = sorted(results, key=lambda result: (not result.success, result.fun))
    minima: list[Result] = []
    for result in ranked:
        if result.success and not any(_same_minimum(result, other) for other in minima):
            minima.append(result)
    best = ranked[0]
    lower = min(results, key=lambda result: result.fun)
    if best.success and not lower.success and not _same_minimum(best, lower):
        note = f" Another start ended lower, at f = {lower.fun:.6g}, as {lower.verdict}."
        best.diagnosis.message += note
    total, for_verdicts = (sum(getattr(result, name) for result in results) for name in ("nfev", "verdict_nfev"))
    return replace(best, minima=tuple(minima), nfev=total, verdict_nfev=for_verdicts)


def _same_minimum(one: Result, other: Result) -> bool:
    """Whether the two lie on one floor: equally low, with no ridge between them."""
    objective = one.objective
    assert isinstance(objective, SmoothObjective)
    slack = sum(10 * r.diagnosis.remaining + r.diagnosis.threshold * 1e-3 for r in (one, other) if r.success)
    slack += 64 * objective.precision * abs(one.fun)
    if np.allclose(one.x, other.x, rtol=10 * objective.tolerance.accuracy, atol=0):
        return True
    if abs(one.fun - other.fun) > slack:
        return False
    between = one.x.ravel() + np.outer([0.382, 0.707], (other.x - one.x).ravel())
    return bool((objective.values(between) <= max(one.fun, other.fun) + slack).all())
