"""How `method="auto"` fits a curve: from a sample of many rows, and again if a first try ends badly."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from steepest.descent.driver import descend, interrupted_at
from steepest.descent.result import Result
from steepest.descent.trust_region import TrustRegion
from steepest.functions.least_squares import CurveObjective

# A curve's error has tails and plateaus, and which one a path meets depends on how boldly it sets out.
# These are first radii, as multiples of the parameters' sizes.
RADII = 1.0, 0.03, 0.2, 5.0
RETRY_ITERATIONS = 1000
SAMPLE_ROWS = 2000
SAMPLE_TOLERANCE = 1e-4


def fit(objective: CurveObjective) -> Result:
    """The run that ends at a clear minimum, or else the one that ends lowest."""
    settings = objective.settings
    # Someone who watches or limits the steps expects one run, from their own start.
    watched = settings.callback or settings.tol == 0 or settings.gtol or settings.ftol
    if settings.rule is not None or watched or settings.max_iter < RETRY_ITERATIONS:
        return descend(objective, objective.begin(), settings)
    runs = _runs(objective)
    best = next(runs)
    spent = best.nfev
    while not _is_clear(best) and (result := next(runs, None)):
        spent += result.nfev
        margin = (1 if _is_clear(result) else -1) * (1e-9 * best.fun + 1e-28 * objective.rows.target_size**2)
        best = result if result.fun < best.fun + margin else best
    best.nfev = spent
    return best


def _runs(objective: CurveObjective) -> Iterator[Result]:
    settings, radii = objective.settings, RADII[:1] if objective.large else RADII
    if objective.large and (sample := _fit_sample(objective)):
        warm = objective.anew(objective.rows, settings, sample.x)
        warm.vouched_for = sample.x if _is_clear(sample) else None
        if (start := warm.begin()).finite:
            yield descend(warm, start, settings)
    for radius in radii:
        attempt = objective.anew(objective.rows, settings)
        yield descend(attempt, attempt.begin(), settings, TrustRegion(attempt, radius))
        settings = replace(settings, max_iter=RETRY_ITERATIONS)


def _is_clear(result: Result) -> bool:
    assert isinstance(result.objective, CurveObjective)
    finding = result.objective.examiner.last
    return result.success and finding is not None and finding.regular


def _fit_sample(objective: CurveObjective) -> Result | None:
    settings = objective.settings
    chosen = np.random.default_rng(settings.seed).integers(len(objective.rows), size=SAMPLE_ROWS)
    sample = objective.anew(
        objective.rows[chosen], replace(settings, progress=False, max_iter=RETRY_ITERATIONS)
    )
    sample.tolerance.share_of_value = SAMPLE_TOLERANCE
    try:
        result = fit(sample)
    except KeyboardInterrupt as interrupt:
        # What has been found so far is shown on all the rows, by a run of no steps.
        if hasattr(interrupt, "result"):
            whole = objective.anew(objective.rows, settings, interrupt.result.x)
            interrupt.result = interrupted_at(whole, whole.begin(), settings)
        raise
    return result if result.success else None
