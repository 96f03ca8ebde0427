"""A formula on few rows, fitted by the normal equations alone.

Such a fit would spend longer in the driver, and in measuring rank and rounding at each step, than in its passes. These
steps measure neither, and go on only while all goes well. Their end is judged like any other run's, and whatever is
not shown to be an isolated minimum is left to the trust region, from the same start.
"""

import math
from functools import partial
from operator import truediv

import numpy as np
from scipy.linalg.blas import ddot
from scipy.linalg.lapack import dposv

from steepest.arrays import EPSILON, Matrix, Vector, norm
from steepest.core.diagnosis import Diagnosis
from steepest.core.driver import interrupted_at
from steepest.core.history import Recorder
from steepest.core.objective import Point
from steepest.core.result import Result
from steepest.core.run import Stop
from steepest.core.verdict import Evidence
from steepest.errors import attach
from steepest.functions.curves.gauss_newton import NEAR, mixed
from steepest.functions.curves.linearization import Linearization
from steepest.functions.curves.model_check import has_converged, is_negligible, judge
from steepest.functions.curves.models import FormulaModel
from steepest.functions.curves.objective import CurveProblem, FormulaCurveObjective
from steepest.functions.curves.subproblem import within
from steepest.functions.curves.symmetry import more_like_start
from steepest.functions.formula.program import BLOCK_ROWS

MOST_PASSES, MOST_FAILURES = 25, 3
# Steps are damped to this share of the parameters' sizes, give or take the slack, so that none changes its sign.
REACH, SLACK = 0.6, 1.1
# A full step of this many times the sizes shows a start that needs the trust region's caution.
FAR = 20.0
# A parameter's size is at least this multiple of its first. The model is exact in a linear one, which may go further.
LEAST_SIZE, LEAST_LINEAR_SIZE = 0.1, 10.0

Path = list[tuple[Vector, Matrix]]
"""Each point reached, with its `products`."""


def is_small(problem: CurveProblem) -> bool:
    """Whether it is least squares of a formula, on one block of rows."""
    plain = isinstance(problem.model, FormulaModel) and problem.loss is None
    return plain and len(problem.rows.target) <= BLOCK_ROWS


def fit_directly(objective: FormulaCurveObjective) -> Result | None:
    """An isolated minimum, or None."""
    path: Path = []
    with np.errstate(all="ignore"):
        try:
            here = objective.linearize(*path[-1]) if _descend(objective, path) else None
            if not (isinstance(here, Linearization) and has_converged(objective, here)):
                return None
            with objective.probe():
                objective.keep(here)
                evidence = judge(objective, here) if more_like_start(objective, here) is None else None
        except KeyboardInterrupt as interrupt:
            best = objective.evaluate(path[-1][0] if path else objective.start)
            attach(interrupt, "result", interrupted_at(objective, best, objective.settings))
            raise
        return _result(objective, path, here, evidence) if evidence and evidence.isolated else None


def _result(objective: FormulaCurveObjective, path: Path, here: Point, evidence: Evidence) -> Result:
    """The history is recorded only if it is asked for."""
    path[-1] = here.x.copy(), path[-1][1]  # The user gets `x` itself, and may change it.
    recorded, gradient = partial(_recorded, objective, path), objective.present(here).gradient
    return Result(
        x=here.x,
        fun=here.value,
        jac=gradient,
        nit=len(path) - 1,
        nfev=objective.evaluations,
        method="auto",
        lr=None,
        stop=Stop.CONVERGED,
        names=objective.problem.model.names,
        diagnosis=Diagnosis(evidence, here.value, norm(gradient), lambda: recorded().smoothness()),
        history=lambda: recorded().history(),
        objective=objective,
        verdict_nfev=objective.verdict_evaluations,
        settings=objective.settings,
    )


def _descend(objective: FormulaCurveObjective, path: Path) -> bool:
    """Add each point reached to `path`, and say whether the steps converged at the last."""
    trial, rows = objective.start, objective.rows
    table_at = objective.model.with_slopes.bind(trial.size, [*rows.columns, rows.target])
    least, noise = _least_sizes(objective), objective.precision * rows.target_norm
    reach, length, failures, ceiling = REACH, REACH, 0, math.inf
    # What the last step promised, if it was a full one; that step, and where it led.
    earlier, last_step, last_target = math.inf, trial, trial
    for _ in range(MOST_PASSES):
        objective.evaluations += 1
        table = rows.weigh(table_at(trial))
        if (products := table.dot(table.T)).item(-1) < ceiling:
            path.append((x := trial, products))
            square, matrix, slopes = products.item(-1), products[:-1, :-1], products[-1, :-1]
            if objective.fixed:  # Infinite curvature leaves a parameter where it is.
                (matrix := matrix.copy())[objective.fixed, objective.fixed] = math.inf
            _, step, singular = dposv(matrix, slopes)
            remaining, target = ddot(step, slopes), x - step
            if singular or not remaining >= 0:
                return False
            near = remaining < NEAR * NEAR * square
            if remaining <= noise * noise or (near and is_negligible(objective, x, target, square, remaining)):
                return True
        elif path and length > EPSILON and (failures := failures + 1) <= MOST_FAILURES:
            reach, earlier = 0.4 * min(reach, length), math.inf
        else:
            return False
        trial, promised, is_full = target, remaining, True
        if remaining < earlier < NEAR * square:
            trial = mixed(target, last_target, remaining, earlier, ddot(slopes, last_step))
        elif not (length := _length(step, sizes := list(map(math.hypot, x.tolist(), least)))) < FAR:
            return False
        elif length > SLACK * reach:
            shorter, promised = _damped(matrix, slopes, step, sizes, reach)
            trial, is_full = x - shorter, False
        if not within(trial, objective.proximal):
            return False
        earlier, last_step, last_target = remaining if is_full else math.inf, step, target
        # A trial must keep a tenth of its promise, as far as rounding lets that be seen.
        ceiling = square - 0.1 * promised + 32 * noise * math.sqrt(square)
    return False


def _least_sizes(objective: FormulaCurveObjective) -> list[float]:
    """A parameter that starts at 0 shows no size, and is not held back."""
    pairs = zip(objective.start.tolist(), objective.linear.tolist(), strict=True)
    return [(LEAST_LINEAR_SIZE if linear else LEAST_SIZE) * first or math.inf for first, linear in pairs]


def _length(step: Vector, sizes: list[float]) -> float:
    return math.hypot(*map(truediv, step.tolist(), sizes))


def _damped(matrix: Matrix, slopes: Vector, step: Vector, sizes: list[float], reach: float) -> tuple[Vector, float]:
    """Levenberg's step of about `reach`, and its promise. Each guess at the damping is exact for one parameter."""
    damping, damped, length = 0.0, matrix.copy(), _length(step, sizes)
    for _ in range(3):
        damping += (more := ddot(step, slopes) / length / length * (length / reach - 1))
        for index, size in enumerate(sizes):
            damped[index, index] += more / size / size
        step = dposv(damped, slopes)[1]
        if not (length := _length(step, sizes)) > SLACK * reach:
            break
    return step, ddot(step, slopes) + damping * length * length


def _recorded(objective: FormulaCurveObjective, path: Path) -> Recorder:
    weight = objective.rows.total_weight
    with np.errstate(all="ignore"):
        points = (Point(x, 0.5 * sums.item(-1) / weight, sums[-1, :-1] / weight) for x, sums in path)
        start, *others = map(objective.present, points)
    recorder = Recorder(start)
    for iteration, point in enumerate(others, 1):
        recorder.add(iteration, point, 1.0, True)
    return recorder
