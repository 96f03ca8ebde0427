"""Other parameters for the same curve: two decays can trade places, and a width that is squared can change sign."""

from collections.abc import Iterator
from itertools import combinations, islice, product

from scipy.linalg.blas import dnrm2

from steepest.arrays import Vector
from steepest.functions.curves.linearization import Linearization
from steepest.functions.curves.models import FormulaModel
from steepest.functions.curves.objective import CurveObjective
from steepest.functions.curves.subproblem import within
from steepest.functions.formula.twins import Twins

# Enough for three terms in reverse order.
MOST_SWAPS = 12


def more_like_start(objective: CurveObjective, here: Linearization) -> Vector | None:
    """The same curve with a sign, or the order of two terms, put back as the user gave it; or None."""
    residuals = None
    for other in _candidates(objective, here.x):
        # Where a parameter has no effect, all its values give the same curve.
        if within(other, objective.proximal) and here.factors.norms.all():
            with objective.probe():
                residuals = objective.residuals(here.x) if residuals is None else residuals
                if dnrm2(objective.residuals(other) - residuals) <= 100 * here.noise:
                    return other
    return None


def _candidates(objective: CurveObjective, x: Vector) -> Iterator[Vector]:
    """`x` with a nonlinear parameter's first sign, or with twins that have wholly reversed their order put back."""
    model, start = objective.problem.model, objective.problem.given
    now, given = x.tolist(), (objective.start if start is None else start).tolist()
    for index, value in enumerate(now):
        if value * given[index] < 0 and not objective.known_linear[index]:
            (flipped := x.copy())[index] = -value
            yield flipped
    shown = model.twins if isinstance(model, FormulaModel) else None
    for one, other in shown or _possible_twins(objective, now, given):
        agreement = [(now[i] - now[j]) * (given[i] - given[j]) for i, j in zip(one, other, strict=True)]
        if min(agreement) < 0 >= max(agreement):
            (swapped := x.copy())[one + other] = x[other + one]
            yield swapped


def _possible_twins(objective: CurveObjective, now: list[float], given: list[float]) -> Iterator[Twins]:
    """Where no formula shows them, terms are guessed at, as one parameter that is linear and one that is not."""
    # A function's run that never needed to know its linear parameters was too easy to have crossed two terms.
    linear = objective.known_linear.tolist()
    if not 2 <= sum(linear) <= len(linear) - 2:
        return
    pairs = [
        (i, j) if now[i] < now[j] else (j, i) for i, j in combinations(range(len(now)), 2) if linear[i] == linear[j]
    ]
    amplitudes = [(i, j) for i, j in pairs if linear[i] and given[i] >= given[j]]
    others = [(i, j) for i, j in pairs if not linear[i] and given[i] > given[j]]
    for (a, b), (k, m) in islice(product(amplitudes, others), MOST_SWAPS):
        yield [a, k], [b, m]
