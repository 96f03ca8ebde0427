"""The centred, scaled coordinates in which a named rule fits a model at `lr="auto"`."""

from dataclasses import replace
from functools import partial

import numpy as np

from steepest.arrays import Vector
from steepest.core.rules import Rule
from steepest.core.settings import Settings
from steepest.linear.objective import LinearObjective
from steepest.linear.optimality.spectrum import largest_eigenvalue
from steepest.linear.problem import Moments, Totals
from steepest.rows.families import GAUSSIAN
from steepest.rows.hessians import Expansion, diagonal_sums, product_sums
from steepest.solvers.rule_steps import Scaling

# Thresholds that round data cannot hit exactly, where rounding, and so the storage, would decide the outcome.
WORTH_CENTRING = 0.2371
ROUNDING_POINT = 0.4871
WORTH_RESCALING = 2.371
EXPONENT_BITS = 0x7FF << 52
# Saturated rows have no curvature, but a long step would bring it back.
LEAST_CURVATURE_LEFT = 1e-4


def choose_centre(moments: Moments) -> Vector:
    """A column that is mostly zeros gains little from centring, and would lose its sparsity."""
    return np.where(moments.mean**2 > WORTH_CENTRING * moments.variance, moments.mean, 0.0)


def first_scaling(
    objective: LinearObjective, totals: Totals, moments: Moments, settings: Settings, tol: float
) -> Scaling:
    """From the columns' moments, as if every row had the same curvature, for a run that should end within `tol`."""
    problem, (mean, variance) = objective.problem, moments
    curvatures = objective.loss_scale * np.maximum(problem.family.information(totals.mean), 1e-12)
    diagonal = problem.flatten(curvatures[:, None] * (variance + (mean - objective.centre) ** 2), curvatures)
    penalised = diagonal + objective.l2
    if not penalised.all():
        # A constant column should not move at all.
        penalised += (penalised == 0) * problem.flatten(np.outer(curvatures, 1e16 * (1 + mean**2)), 0.0)
    scale = _quantised(objective, 1 / np.sqrt(penalised))
    # Scores travel about as far as the targets vary, or a couple of units behind a link.
    travel = totals.deviation if problem.family.quadratic else 2.0
    reach = float(np.sqrt(curvatures.sum()) * (travel or abs(totals.mean[0]) or 1.0))
    # The largest curvature limits neither a rule that rescales its steps, nor one whose single rows are steeper.
    limiting = isinstance(settings.rule, Rule) and settings.rule.stable_limit() and settings.batch_size != 1
    curvature = _largest_curvature(objective, scale, float(curvatures.max())) if limiting else 1.0
    return Scaling(scale, curvature, reach, float(diagonal @ scale**2), tol / 3)


def scale_at(objective: LinearObjective, x: Vector, scale: Vector, first_scale: Vector) -> Vector:
    """A scale from the Hessian's diagonal at `x`, or `scale` if that is near enough. Both suit the same rate.

    Rows that saturate lose their curvature, and the columns may spread quite differently over the others.
    """
    problem = objective.problem
    expansion = Expansion(problem.family, objective.predictor(x))
    total, _, squares = problem.rows.total(partial(diagonal_sums, expansion=expansion))
    diagonal = problem.flatten(squares, total) * objective.per_weight + objective.l2
    diagonal = np.maximum(diagonal, LEAST_CURVATURE_LEFT / first_scale**2)
    fresh = _quantised(objective, np.sqrt(np.mean(diagonal * scale**2) / diagonal))
    ratio = fresh / scale
    return fresh if WORTH_RESCALING * ratio.min() < ratio.max() < np.inf else scale


def _quantised(objective: LinearObjective, scale: Vector) -> Vector:
    """Give all scores one scale, and keep the scales few: sparse steps shrink variables of one scale together."""
    problem = objective.problem
    scale = scale.reshape(problem.shape).min(axis=0)
    # Clearing the mantissa rounds down to a power of two.
    rounded = ((scale * 2**ROUNDING_POINT).view(np.int64) & EXPONENT_BITS).view(np.float64)
    count = objective.centre.size
    np.copyto(scale[:count], rounded[:count], where=objective.centre == 0)
    return np.concatenate([scale] * problem.family.width)


def _largest_curvature(objective: LinearObjective, scale: Vector, curvature: float) -> float:
    """Of a score whose rows all have this `curvature`."""
    problem, centre = objective.problem, objective.centre
    single = replace(problem, family=GAUSSIAN)
    own = scale[: problem.shape[1]]
    even = Expansion(single.family, single.predictor(np.zeros(own.size), centre))

    def multiply(vector: Vector) -> Vector:
        task = partial(product_sums, expansion=even, step=single.predictor(own * vector, centre))
        by_weights, by_intercept, _ = problem.pilot.total(task)
        return own * single.flatten(by_weights, by_intercept) / problem.totals.weight

    coupling = 1 if problem.family.width == 1 else 2
    return max(coupling * curvature * largest_eigenvalue(multiply, 1 + np.cos(np.arange(own.size))), 1.0)
