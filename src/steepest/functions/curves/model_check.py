"""What the Gauss-Newton model shows of a point: whether the steps have converged, and to an isolated minimum."""

import math
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from scipy.linalg.blas import ddot, dnrm2

from steepest.arrays import Matrix, Vector
from steepest.blackbox.curvature import uneven
from steepest.core.verdict import Evidence, Verdict
from steepest.functions.curves.linearization import Linearization, Rank, find_rank, row_norms
from steepest.functions.curves.objective import CurveObjective
from steepest.functions.curves.subproblem import held_by, within
from steepest.solvers.krylov import conjugate_gradients

# The step left at the end, as a share of each parameter: with exact derivatives, and with differences.
ACCURACY, ACCURACY_OF_DIFFERENCES = 2e-9, 2e-7
# Rounding of this share of the residuals changes their sum of squares by about a thousandth.
TOLERABLE_ROUNDING = 0.03
# Curvature is measured over this many times the resolution, and to within this share.
PROBE_LENGTH, PROBE_TOLERANCE = 300.0, 0.02

ISOLATED = "minimum: the gradient vanishes and f curves upward in every direction."
UNSETTLED = Evidence(
    Verdict.STALLED,
    "Rounding hides the best fit: the curve's terms are so nearly alike that floating point cannot settle it.",
    "Measure each column from an origin near its middle, as in (x - 2000), or use fewer terms.",
)


def accuracy_of(objective: CurveObjective) -> float:
    return max(ACCURACY if objective.exact_gradient else ACCURACY_OF_DIFFERENCES, objective.settings.tol or 0.0)


def is_negligible(objective: CurveObjective, x: Vector, target: Vector, square: float, remaining: float) -> bool:
    """Whether the step left is negligible beside the standard errors or the parameters, or gains too little."""
    problem, accuracy = objective.problem, accuracy_of(objective)
    if remaining <= problem.share * square or remaining * problem.rows.counted <= accuracy * accuracy * square:
        return True
    # Beside a large origin any step looks small, so the decrease must be small too.
    if not remaining <= accuracy * square:
        return False
    for now, end in zip(x.tolist(), target.tolist(), strict=True):  # noqa: SIM110  (a generator takes twice as long)
        if not abs(end - now) <= accuracy * abs(now):
            return False
    return True


def has_converged(objective: CurveObjective, here: Linearization) -> bool:
    hidden = here.remaining <= here.resolution * here.resolution
    return hidden or is_negligible(objective, here.x, here.target, here.factors.square, here.remaining)


def judge(objective: CurveObjective, here: Linearization, checked: Vector | None = None) -> Evidence | None:
    """The verdict where the steps have converged, or None if the model cannot give it.

    The curvature is not checked again near `checked`, a minimum on a sample of the rows.
    """
    factors, held, quadratic = here.factors, held_by(objective.proximal, here.x), objective.is_quadratic()
    rank = find_rank(factors, objective.fixed)
    if not (quadratic or _is_isolated(objective, here, rank, held, checked)):
        return None
    if not is_settled(objective, here, rank):
        return UNSETTLED
    weight, square = 2 * objective.rows.total_weight, factors.square
    # An error in the Jacobian hides a decrease of its own.
    unseen = factors.sensitivity**2 * square / objective.rows.counted
    evidence = Evidence(
        Verdict.MINIMUM,
        f"With {objective.listed(held)} on a bound, a {ISOLATED}" if held else f"A {ISOLATED}",
        remaining=(max(here.remaining, here.noise * here.noise) + unseen) / weight,
        threshold=max(10 * here.rounding, accuracy_of(objective) * square, objective.problem.share * square) / weight,
        spectrum=objective.spectrum(here),
        isolated=True,
    )
    if not (quadratic and rank.aliased):
        return evidence
    objective.redundant = True
    message = f"A minimum, but not unique: f stays level along {objective.listed(rank.aliased)}."
    advice = "Fix or remove one of these parameters if their values matter."
    return replace(evidence, message=message, advice=advice, isolated=False, unique=False)


def is_settled(objective: CurveObjective, here: Linearization, rank: Rank) -> bool:
    """False if terms cancel so much that their rounding matters beside the residuals, and beside the data."""
    rows, tolerable = objective.rows, TOLERABLE_ROUNDING * math.sqrt(here.factors.square)
    unavoidable = 100 * objective.precision * rows.target_norm
    return rank.is_sharp and (here.noise <= tolerable or here.noise <= max(unavoidable, 1e-6 * rows.spread))


def _is_isolated(
    objective: CurveObjective, here: Linearization, rank: Rank, held: list[int], checked: Vector | None
) -> bool:
    factors = here.factors
    if held:
        # A bound that the slope does not press on may hide a way down.
        slopes = np.abs(here.gradient - objective.present(here).gradient) * objective.rows.total_weight
        if not (slopes > 10 * here.resolution * factors.norms)[held].all():
            return False
        rank = find_rank(factors, objective.fixed + held)
    if rank.aliased:
        return False
    near = checked is not None and np.all(
        np.abs(here.x - checked) <= 0.3 * row_norms(rank.root) * math.sqrt(factors.square)
    )
    return bool(near) or _curves_upward(objective, here, rank.root)


def _curves_upward(objective: CurveObjective, here: Linearization, root: Matrix) -> bool:
    """Whether the true Hessian is positive definite on the columns of `root`, along which `JᵀJ` is the identity.

    Conjugate gradients can solve a system with it only if they meet no negative curvature, and most often do so
    in a product or two. A parameter that has saturated fails too: its column changes beyond recognition.
    """
    norms, size = here.factors.norms.tolist(), root.shape[1]
    slopes = here.gradient * objective.rows.total_weight
    distance = max(PROBE_LENGTH * here.resolution, 1e-6 * math.sqrt(here.factors.square))

    def hessian_times(direction: Vector) -> Any:
        step = root.dot(direction) * (stride := distance / dnrm2(direction))
        if not within(x := here.x + step, objective.proximal):
            x, stride = objective.inside(here.x - step), -stride
        for new, old in zip(objective.norms(x), norms, strict=True):
            if not abs(new - old) <= old / 2:
                return -direction
        return (objective.products(x)[-1, :-1] - slopes).dot(root) / stride

    right = uneven(size)  # Saddles come from symmetries among the parameters, and this has none.
    for step in islice(conjugate_gradients(hessian_times, right), size + 1):
        if not step.curvature > PROBE_TOLERANCE * ddot(step.direction, step.direction):
            return False
        if step.residual <= PROBE_TOLERANCE**2 * ddot(right, right):
            return True
    return not size
