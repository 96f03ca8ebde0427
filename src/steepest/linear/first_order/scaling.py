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
from steepest.rows.hessians import Bend, diagonal_sums, product_sums
from steepest.solvers.rule_steps import Scaling

# These are odd numbers so that no tidy table lands on them, where its storage would decide the outcome.
WORTH_CENTRING = 0.2371
ROUNDING_POINT = 0.4871
WORTH_RESCALING = 2.371
# Saturated rows have no curvature, but a long step would bring it back.
LEAST_CURVATURE_LEFT = 1e-4


def choose_centre(moments: Moments) -> Vector:
    """A column that is mostly zeros gains little from centring, and would lose its sparsity."""
    return np.where(moments.mean**2 > WORTH_CENTRING * moments.variance, moments.mean, 0.0)


def first_scaling(
    objective: LinearObjective, totals: Totals, moments: Moments, settings: Settings, tol: float
) -> Scaling:
    """From the columns' moments, as if every row bent alike, for a run that should end within `tol`."""
    problem, (mean, variance) = objective.problem, moments
    bends = objective.gain * np.maximum(problem.family.information(totals.mean), 1e-12)
    diagonal = problem.flatten(np.outer(bends, variance + (mean - objective.centre) ** 2), bends)
    # A constant column should not move at all.
    stiff = problem.flatten(np.outer(bends, 1e16 * (1 + mean**2)), 0.0)
    scale = _tidy(objective, np.where(diagonal + objective.l2 > 0, diagonal + objective.l2, stiff) ** -0.5)
    # Scores travel about as far as the targets vary, or a couple of units behind a link.
    travel = totals.deviation if problem.family.quadratic else 2.0
    reach = float(np.sqrt(bends.sum()) * (travel or abs(totals.mean[0]) or 1.0))
    # The largest curvature limits neither a rule that rescales its steps, nor one whose single rows are steeper.
    limiting = isinstance(settings.rule, Rule) and settings.rule.stable_limit() and settings.batch_size != 1
    curvature = _largest_curvature(objective, scale, float(bends.max())) if limiting else 1.0
    return Scaling(scale, curvature, reach, float(diagonal @ scale**2), tol / 3)


def scale_at(objective: LinearObjective, x: Vector, scale: Vector, first_scale: Vector) -> Vector:
    """A scale from the Hessian's diagonal at `x`, or `scale` if that is near enough. Both suit the same rate.

    As rows become sure they stop bending the loss, and the others may spread quite differently.
    """
    problem = objective.problem
    bend = Bend(problem.family, objective.predictor(x))
    total, _, squares = problem.rows.total(partial(diagonal_sums, bend=bend))
    diagonal = problem.flatten(squares, total) * objective.per_weight + objective.l2
    diagonal = np.maximum(diagonal, LEAST_CURVATURE_LEFT / first_scale**2)
    fresh = _tidy(objective, np.sqrt(np.mean(diagonal * scale**2) / diagonal))
    ratio = fresh / scale
    return fresh if WORTH_RESCALING * ratio.min() < ratio.max() < np.inf else scale


def _tidy(objective: LinearObjective, scale: Vector) -> Vector:
    """Give all scores one scale, and keep the scales few: sparse steps shrink variables of one scale together."""
    problem = objective.problem
    scale = np.tile(scale.reshape(problem.shape).min(axis=0), problem.family.width)
    rounded = 2.0 ** np.floor(np.log2(scale) + ROUNDING_POINT)
    return np.where(problem.flatten(objective.centre == 0, 0.0) > 0, rounded, scale)


def _largest_curvature(objective: LinearObjective, scale: Vector, bend: float) -> float:
    """Of a score whose rows all have the curvature `bend`."""
    problem, centre = objective.problem, objective.centre
    single = replace(problem, family=GAUSSIAN)
    own = scale[: problem.shape[1]]
    even = Bend(single.family, single.predictor(np.zeros(own.size), centre))

    def multiply(vector: Vector) -> Vector:
        task = partial(product_sums, bend=even, step=single.predictor(own * vector, centre))
        by_weights, by_intercept, _ = problem.pilot.total(task)
        return own * single.flatten(by_weights, by_intercept) / problem.totals.weight

    coupling = 1 if problem.family.width == 1 else 2
    return max(coupling * bend * largest_eigenvalue(multiply, 1 + np.cos(np.arange(own.size))), 1.0)
