"""One fit by a compiled solver. The driver would take longer to record its steps than the solver does to take them."""

import math
from functools import partial

import numpy as np

from steepest.arrays import Indices, Matrix, Vector
from steepest.core.diagnosis import Diagnosis
from steepest.core.history import History
from steepest.core.objective import Point
from steepest.core.result import Result
from steepest.core.run import Stop
from steepest.core.settings import Settings
from steepest.core.verdict import Evidence, Verdict
from steepest.linear.dense.choice import choose_solver
from steepest.linear.dense.kernels import MOST_STEPS
from steepest.linear.dense.solvers import Accuracy, Descent, Solver
from steepest.linear.objective import LinearObjective
from steepest.linear.optimality.duality_gap import describe_gap
from steepest.linear.optimality.spectrum import extremes_of


def runs_to_the_end(settings: Settings) -> bool:
    """Whether `auto` is asked for the minimum, with nothing that may stop it on the way."""
    watched = settings.callback is not None or settings.gtol is not None or settings.ftol is not None
    return settings.rule is None and not watched and settings.tol != 0 and settings.max_iter >= MOST_STEPS


def fit_densely(
    objective: LinearObjective, start: Vector | None, settings: Settings, accuracy: Accuracy
) -> Result | None:
    """`start` is in the user's coordinates. None if the general solver would be faster, or is needed."""
    solver = choose_solver(objective, objective.null_point() if start is None else _adopt(objective, start), accuracy)
    if solver is None or (descent := solver.descend()) is None:
        return None
    shown = objective.present(Point(descent.x, math.nan, descent.gradients + objective.l2 * descent.x))
    x, gradients, value, count = shown.x, shown.gradient, float(descent.values[-1]), len(descent.x)
    # Each step's length and its change in the gradient, and each point's and gradient's length.
    table = np.zeros((4, *x.shape))
    table[0, 1:], table[1, 1:], table[2], table[3] = x[1:] - x[:-1], gradients[1:] - gradients[:-1], x, gradients
    steps, changes, lengths, gradient_norms = np.sqrt(np.vecdot(table, table))
    smoothness = float((changes / steps).max(initial=0.0, where=steps > 1e-10 * lengths))
    iterations = np.arange(count)
    history = History(iterations, descent.values, gradient_norms, steps, descent.rates, iterations, x)
    diagnosis = Diagnosis(_evidence(solver, descent), value, float(gradient_norms[-1]), smoothness)
    ending = count - 1, objective.evaluations, settings.method, None, Stop.CONVERGED, None
    return Result(x[-1].copy(), value, gradients[-1], *ending, diagnosis, history, objective, settings=settings)


def _adopt(objective: LinearObjective, start: Vector) -> Vector:
    """Steps keep the sum of a column's coefficients over the classes. Without a kink, it is zero at the optimum."""
    table, proximal = objective.adopt(start).reshape(objective.problem.shape), objective.proximal
    if len(table) == 1:
        return table.ravel()
    smooth = proximal is None or (proximal.l1 == 0) & (proximal.upper == np.inf) & (proximal.lower == -np.inf)
    centred: Vector = table.ravel() - smooth * np.tile(table.mean(axis=0), len(table))
    return centred


def _evidence(solver: Solver, descent: Descent) -> Evidence:
    objective, size, value = solver.objective, solver.model.x.size, float(descent.values[-1])
    problem = objective.problem
    origin = problem.origin if problem.fit_intercept else None
    spectrum = partial(_spectrum, solver.model.hessian[:size, :size], solver.index, objective.l2, origin, problem.shape)
    message = describe_gap(descent.gap, value, True)
    return Evidence(Verdict.MINIMUM, message, "", descent.gap, True, solver.goal.tol * value, spectrum)


def _spectrum(
    hessian: Matrix, index: Indices, l2: Vector, origin: Vector | None, shape: tuple[int, int]
) -> tuple[float, float]:
    """Over the variables that the solver held, which are put back in their flat order."""
    (width, length), order = shape, np.argsort(index)
    if width > 1:
        by_class = hessian.reshape(index.size, -1, width)
        hessian = (by_class - by_class.mean(axis=2, keepdims=True)).reshape(index.size, -1)  # Without the gauge.
    hessian = hessian[order][:, order] + np.diag(l2[index[order]])
    return extremes_of(hessian, None if origin is None else origin[np.sort(index[index < length - 1])], width)
