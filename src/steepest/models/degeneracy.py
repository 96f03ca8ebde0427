"""What it means when the Hessian at the end of a fit is singular.

A null direction that moves no score comes from collinear or constant columns: the minimum is not unique.
One that moves only saturated rows comes from separation: there is no minimum.
"""

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from steepest.arrays import Mask, Matrix, Vector
from steepest.descent.objective import Point
from steepest.descent.verdict import Verdict
from steepest.models.problem import Problem
from steepest.rows.hessians import count_saturated, gram_along
from steepest.rows.losses import NEURON, POISSON, SQUARED, Loss

if TYPE_CHECKING:
    from steepest.models.automatic import AutoObjective

MOST_NAMES = 8
Finding = tuple[Verdict, str, str]


class NullSpace(NamedTuple):
    """Directions by column: `idle` ones move no score, and `saturated` ones only saturated rows'."""

    idle: Matrix
    saturated: Matrix


def null_space(objective: "AutoObjective", point: Point) -> NullSpace:
    problem, curvature = objective.problem, objective.tracker.curvature
    none = np.empty((problem.size, 0))
    if not curvature.plan.joint:
        return NullSpace(none, none)
    metric = curvature.core.metric
    if objective.proximal is not None:
        metric = metric.among(objective.proximal.free(point.x))
    if not metric.members.size or not metric.factor.null.size:
        return NullSpace(none, none)
    null = np.zeros((problem.size, metric.factor.null.shape[1]))
    null[metric.members] = metric.factor.null
    if problem.loss.quadratic:
        return NullSpace(null, none)
    # Measure the scores' movement on every row alike, along a basis that is orthonormal when standardised.
    scale = problem.flatten(problem.spread, 1.0)[:, None]
    null = np.linalg.qr(null * scale)[0] / scale
    flat = objective.bend(np.zeros(problem.size))._replace(cutoff=0.0)
    flat = flat if problem.loss.width > 1 else flat._replace(loss=Loss(SQUARED))
    task = partial(gram_along, bend=flat, columns=curvature.core.columns, basis=null[curvature.core.index])
    movement, turn = np.linalg.eigh(problem.rows.total(task)[0] / problem.totals.weight)
    return NullSpace(null @ turn[:, movement <= 1e-14], null @ turn[:, movement > 1e-14])


def least_norm(objective: "AutoObjective", point: Point) -> Point | None:
    """The same fit with the least norm in standardised columns, if there is a choice."""
    idle = null_space(objective, point).idle if objective.proximal is None else None
    if idle is None or not idle.size:
        return None
    tidied = objective.evaluate(point.x - _part_along(objective.problem, idle, point.x, intercept=0.0))
    return tidied if tidied.value <= point.value + objective.threshold(point) else None


def classify(objective: "AutoObjective", point: Point) -> Finding:
    """The verdict on a point whose loss can fall no further to speak of."""
    problem = objective.problem
    if not objective.tracker.curvature.plan.joint:
        return _classify_wide(objective, point)
    idle, saturated = null_space(objective, point)
    if saturated.size:
        away = _part_along(problem, saturated, point.x, intercept=1.0)
        if objective.proximal is None or objective.proximal.longest_step(point.x, away) == np.inf:
            return _classify_saturation(objective, point, away)
    if not idle.size:
        return Verdict.MINIMUM, "", ""
    if problem.shape[1] > problem.totals.counted:
        return Verdict.MINIMUM, "It is not unique: there are more coefficients than rows.", "Add a penalty."
    if problem.loss.width > 1 and objective.proximal is not None:
        return Verdict.MINIMUM, "It is not unique: some coefficients can move together at no cost.", ""
    involved = np.linalg.qr(idle * problem.flatten(problem.spread, 0.0)[:, None])[0]
    involved = _by_column(problem, np.linalg.norm(involved, axis=1)) > 1e-6
    constant = involved & (problem.moments.variance == 0)
    causes = [
        f"{_listed(problem, columns)} {'is' if columns.sum() == 1 else 'are'} {kind}"
        for columns, kind in ((involved & ~constant, "collinear"), (constant, "constant"))
        if columns.any()
    ]
    advice = "Drop the redundant columns, or add an L2 penalty, if the coefficients matter."
    return Verdict.MINIMUM, f"It is not unique: {', and '.join(causes)}.", advice


def _classify_wide(objective: "AutoObjective", point: Point) -> Finding:
    """Without the whole Hessian, separation shows as a loss of zero, or as columns left with no curvature."""
    problem = objective.problem
    if not objective.free_columns:
        return Verdict.MINIMUM, "", ""
    if _saturated_rows(objective) and (objective.at_floor(point) or not objective.provable):
        whole = objective.at_floor(point)
        away = point.x * (whole or objective.tracker.curvature.diagonal == 0) * objective.unpenalised
        return _classify_saturation(objective, point, away)
    if objective.free_columns >= problem.totals.counted:
        return Verdict.MINIMUM, "It is not unique: there are more coefficients than rows.", "Add a penalty."
    return Verdict.MINIMUM, "" if objective.provable else "Whether it is unique was not checked.", ""


def _classify_saturation(objective: "AutoObjective", point: Point, away: Vector) -> Finding:
    problem = objective.problem
    penalty = "a finite C" if problem.loss.tag not in (POISSON, NEURON) else "alpha above 0"
    advice = f"Add a penalty ({penalty}), or drop the columns named."
    whole = point.value <= 1e-12 * objective.gain and problem.loss.tag != POISSON
    runs_off = away.any() and objective.values((point.x + away)[None])[0] <= point.value * (1 + 1e-8)
    if not runs_off or (problem.loss.tag == NEURON and not whole):
        message = (
            "Some rows are saturated and may be separable: some coefficients have no slope and no minimum."
        )
        return Verdict.FLAT, message, f"Add a penalty ({penalty}), or start nearer zero."
    sizes = _by_column(problem, np.abs(away) * problem.flatten(problem.spread, 0.0))
    by = _listed(problem, sizes >= 0.1 * sizes.max(), sizes) if sizes.max() > 1e-6 else "the intercept"
    if problem.loss.tag == POISSON:
        cause = f"Rows with a count of zero are separable from the rest by {by} (partial separation)"
    elif whole:
        cause = f"The classes are separable{', chiefly' * (sizes.size > 1)} by {by} (complete separation)"
    else:
        cause = f"Some rows are separable from the other classes by {by} (partial separation)"
    return Verdict.UNBOUNDED, f"{cause}: the loss keeps falling as the coefficients grow.", advice


def _saturated_rows(objective: "AutoObjective") -> int:
    if objective.problem.loss.quadratic:
        return 0
    return objective.problem.rows.total(partial(count_saturated, bend=objective.tracker.curvature.bend))[0]


def _part_along(problem: Problem, directions: Matrix, x: Vector, intercept: float) -> Vector:
    """The projection of `x` on `directions`, in standardised columns, with that weight on the intercept."""
    scale = problem.flatten(problem.spread, intercept)
    scaled = directions * scale[:, None]
    lengths = np.maximum(np.linalg.norm(scaled, axis=0), 1e-300)
    part: Vector = directions @ (np.linalg.lstsq(scaled / lengths, x * scale)[0] / lengths)
    return part


def _by_column(problem: Problem, sizes: Vector) -> Vector:
    largest: Vector = sizes.reshape(problem.shape)[:, : problem.rows.n_columns].max(axis=0)
    return largest


def _listed(problem: Problem, chosen: Mask, sizes: Vector | None = None) -> str:
    columns = np.flatnonzero(chosen)
    if sizes is not None:
        columns = columns[np.argsort(-sizes[columns], kind="stable")]
    names = ", ".join(problem.column_names[column] for column in columns[:MOST_NAMES])
    more = f" and {columns.size - MOST_NAMES:,} more" if columns.size > MOST_NAMES else ""
    return f"{'column' if columns.size == 1 else 'columns'} {names}{more}"
