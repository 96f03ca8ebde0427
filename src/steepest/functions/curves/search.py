"""How `method="auto"` fits a curve: from a sample of many rows, and again if a first try ends badly."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from steepest.blackbox.solve import solve
from steepest.core.driver import interrupted_at
from steepest.core.result import Result
from steepest.core.settings import Settings
from steepest.functions.curves.guesses import promising_starts
from steepest.functions.curves.least_squares import CurveObjective

# A curve's error has tails and plateaus, and which one a path meets depends on how boldly it sets out.
# These are first radii, as multiples of the parameters' sizes.
RADII = 1.0, 0.03, 0.2, 5.0
RESCUES = 4
# A fit that leaves this share of the variance gives way to one from another start that halves its loss.
POOR_FIT, DECISIVE = 0.75, 0.5
RETRY_ITERATIONS = 1000
SAMPLE_ROWS = 2000
SAMPLE_TOLERANCE = 1e-4


class Search:
    """Runs on one curve, of which `best` is the lowest. On a tie, a clear minimum wins."""

    def __init__(self, objective: CurveObjective) -> None:
        self.objective = objective
        self.best: Result | None = None
        self.spent = 0

    def from_start(self) -> None:
        for result in _runs(self.objective):
            if _is_clear(self.offer(result)):
                break

    def rescue(self, result: Result) -> None:
        """Look elsewhere if `result` is no clear minimum, or misses the data's features altogether."""
        objective = self.objective
        if not _is_clear(result):
            self.from_guesses(RESCUES, until_clear=True)
        elif not objective.enough and 2 * result.fun > POOR_FIT * objective.rows.target_variance:
            self.from_guesses(RESCUES, until_clear=False, below=DECISIVE * result.fun)

    def from_guesses(self, count: int, *, until_clear: bool, below: float = math.inf) -> None:
        objective, settings = self.objective, self.objective.settings
        sample = _sample(objective)
        starts = promising_starts(sample, count)
        self.spent += sample.evaluations
        for start in starts:
            attempt = objective.anew(objective.rows, _shortened(settings), start)
            if not (first := attempt.begin()).finite:
                continue
            result = solve(attempt, first, attempt.settings)
            result.diagnosis.message += " It was reached from another start than the one given."
            if not (result.success and result.fun < below):
                self.spent += result.nfev
            elif _is_clear(self.offer(result)) and until_clear:
                break

    def offer(self, result: Result) -> Result:
        """Count `result` and keep it if it is the best so far. Returns the best."""
        self.spent += result.nfev
        best = self.best or result
        margin = 1e-9 * best.fun + 1e-28 * self.objective.rows.target_size**2
        wins_a_tie = _is_clear(result) and not _is_clear(best)
        self.best = result if result.fun < best.fun + (margin if wins_a_tie else -margin) else best
        return self.best


def fit(objective: CurveObjective, starts: int = 1) -> Result:
    """The run that ends at a clear minimum, or else the one that ends lowest."""
    search = Search(objective)
    try:
        search.from_start()
        assert search.best is not None
        if starts > 1:
            search.from_guesses(starts - 1, until_clear=False)
        elif _may_retry(objective.settings) and not objective.large:
            search.rescue(search.best)
    except KeyboardInterrupt as interrupt:
        # The best point may be that of an earlier run, or of a sample; it is shown on all the rows.
        latest = getattr(interrupt, "result", None)
        if search.best is not None or latest is None or latest.objective.rows is not objective.rows:
            found = [result for result in (search.best, latest) if result is not None]
            x = min(found, key=lambda result: result.fun).x if found else objective.start
            whole = objective.anew(objective.rows, objective.settings, x)
            interrupt.result = interrupted_at(whole, whole.begin(), whole.settings)  # type: ignore[attr-defined]
        raise
    search.best.nfev = search.spent
    return search.best


def _may_retry(settings: Settings) -> bool:
    """Someone who watches or limits the steps expects one run, from their own start."""
    watched = settings.callback or settings.tol == 0 or settings.gtol or settings.ftol
    return settings.rule is None and not watched and settings.max_iter >= RETRY_ITERATIONS


def _shortened(settings: Settings) -> Settings:
    return replace(settings, max_iter=min(settings.max_iter, RETRY_ITERATIONS))


def _runs(objective: CurveObjective) -> Iterator[Result]:
    settings = objective.settings
    if not _may_retry(settings):
        yield solve(objective, objective.begin(), settings)
        return
    if objective.large and (sample := fit(_sample(objective))).success:
        warm = objective.anew(objective.rows, settings, sample.x)
        warm.vouched_for = sample.x if _is_clear(sample) else None
        if (start := warm.begin()).finite:
            yield solve(warm, start, settings)
    for radius in RADII[:1] if objective.large else RADII:
        attempt = objective.anew(objective.rows, settings)
        yield solve(attempt, attempt.begin(), settings, radius)
        settings = _shortened(settings)


def _is_clear(result: Result) -> bool:
    return result.success and result.diagnosis.isolated


def _sample(objective: CurveObjective) -> CurveObjective:
    """The same curve on few enough rows to be cheap, and to a tolerance that suits them."""
    rows, settings = objective.rows, _shortened(objective.settings)
    if len(rows) > SAMPLE_ROWS:
        rows = rows[np.random.default_rng(settings.seed).integers(len(rows), size=SAMPLE_ROWS)]
    sample = objective.anew(rows, replace(settings, progress=False))
    sample.tolerance.share_of_value = SAMPLE_TOLERANCE
    return sample
