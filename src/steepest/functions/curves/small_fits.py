"""Fits of a formula to few rows, which are handed to a compiled loop once a program has made enough of them."""

import itertools
import math

import numpy as np

from steepest.arrays import EPSILON
from steepest.core.diagnosis import Diagnosis
from steepest.core.history import History
from steepest.core.result import Result
from steepest.core.run import Stop
from steepest.core.settings import Settings
from steepest.functions.curves.linearization import Factors, Linearization
from steepest.functions.curves.models import FormulaModel
from steepest.functions.curves.objective import CurveProblem
from steepest.functions.curves.optimality import accuracy_of, is_blurred, minimum
from steepest.functions.curves.solve import STAGNANT_STEPS
from steepest.functions.curves.symmetry import in_order_of_start

# Python makes about this many fits in the time that compiling takes, so waiting for it at most doubles a job's time.
FITS_WORTH_COMPILING = 25_000
# With more rows than this, NumPy's loops are as quick.
FEW_ROWS = 1000

_fits = itertools.count()


def solve_compiled(problem: CurveProblem, settings: Settings, first_radius: float) -> Result | None:
    """The result of `solve`, to within rounding, or None if that must be called after all."""
    rows, size, formula = problem.rows, problem.start.size, problem.model
    plain = problem.loss is None and not problem.share and rows.cholesky is None and len(rows) <= FEW_ROWS
    unwatched = not settings.progress and settings.max_evaluations == math.inf
    if not (plain and unwatched and isinstance(formula, FormulaModel)) or next(_fits) < FITS_WORTH_COMPILING:
        return None
    from steepest.functions.curves.compiled import descend

    objective = problem.objective(settings)
    errors, weights = objective.errors, np.ones(len(rows)) if rows.root_weights is None else rows.root_weights
    history, model = np.empty((STAGNANT_STEPS, 4 + size)), np.empty((2 * size + 4, size))
    steps, objective.evaluations, objective.verdict_evaluations, square, remaining, noise, smoothness = descend(
        formula.with_slopes.arrays,
        np.array([*rows.columns, rows.target, weights]),
        np.array([objective.start, objective.lower, objective.upper]),
        objective.linear,
        (EPSILON, float(errors[0]), objective.target_norm, accuracy_of(objective), first_radius),
        history,
        model,
    )
    if steps < 0:
        return None
    history, (norms, projected, gradient, target) = history[: steps + 1], model[-4:]
    x, factors = history[-1, 4:].copy(), Factors(square, norms, model[:size], projected, model[size:-4], errors)
    here = Linearization(x, factors, gradient, target, remaining, noise)
    if is_blurred(objective, here) or in_order_of_start(objective.twins(x), x, objective.start) is not x:
        return None
    objective.judged, point, iterations = here, objective.point(here), np.arange(steps + 1)
    return Result(
        x=x,
        fun=point.value,
        jac=point.gradient,
        nit=steps,
        nfev=objective.evaluations,
        method=settings.method,
        lr=None,
        stop=Stop.CONVERGED,
        names=problem.model.names,
        diagnosis=Diagnosis(minimum(objective, point, here), point.value, float(history[-1, 1]), smoothness),
        history=History(
            iterations, history[:, 0], history[:, 1], history[:, 2], history[:, 3], iterations, history[:, 4:]
        ),
        objective=objective,
        verdict_nfev=objective.verdict_evaluations,
        settings=settings,
    )
