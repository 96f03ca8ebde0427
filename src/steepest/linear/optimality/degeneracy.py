"""Collinear and constant columns: directions that move no score, so that the minimum is not unique."""

import numpy as np

from steepest.arrays import Mask, Matrix, Vector
from steepest.core.objective import Point
from steepest.core.verdict import Verdict
from steepest.linear.newton.curvature import Core, Curvature
from steepest.linear.objective import LinearObjective
from steepest.linear.problem import Problem

MOST_NAMES = 8
Finding = tuple[Verdict, str, str]
"""A verdict, its message, and advice."""


def null_directions(objective: LinearObjective, core: Core, point: Point) -> Matrix:
    """The directions, by column, that have no curvature and leave no kink or bound."""
    metric = core.metric
    if objective.proximal is not None and not (free := objective.proximal.free(point.x)).all():
        metric = metric.among(free)
    null = np.zeros((point.x.size, metric.factor.null.shape[1] if metric.members.size else 0))
    if null.size:
        null[metric.members] = metric.factor.null
    return null


def least_norm(curvature: Curvature, point: Point, slack: float) -> Point | None:
    """The same fit with the least norm in standardised columns, if there is a choice and it is allowed."""
    objective, proximal = curvature.objective, curvature.objective.proximal
    if not curvature.plan.joint or not (null := null_directions(objective, curvature.core, point)).size:
        return None
    x = point.x - part_along(objective.problem, null, point.x, intercept=0.0)
    if proximal is not None and (proximal.l1.any() or (proximal.clip(x) != x).any()):
        return None
    tidied = objective.evaluate(x)
    return tidied if tidied.value <= point.value + slack else None


def uniqueness(curvature: Curvature, point: Point) -> tuple[str, str]:
    """What to say of a minimum that is not unique, and what to do about it."""
    objective, problem = curvature.objective, curvature.objective.problem
    if objective.free_columns + problem.fit_intercept > problem.totals.counted:
        return "It is not unique: there are more coefficients than rows.", "Add a penalty."
    if not curvature.plan.joint:
        return "Whether it is unique was not checked." if objective.free_columns else "", ""
    null = null_directions(objective, curvature.core, point)
    if not null.size or objective.l2[: problem.rows.n_columns].all():
        return "", ""
    if problem.family.width > 1 and objective.proximal is not None:
        return "It is not unique: some coefficients can move together at no cost.", ""
    involved = np.linalg.qr(null * problem.flatten(problem.spread, 0.0)[:, None])[0]
    involved = by_column(problem, np.linalg.norm(involved, axis=1)) > 1e-6
    constant = involved & (problem.moments.variance == 0)
    causes = [
        f"{listed(problem, columns)} {'is' if columns.sum() == 1 else 'are'} {kind}"
        for columns, kind in ((involved & ~constant, "collinear"), (constant, "constant"))
        if columns.any()
    ]
    blur = " Any difference between them past the eleventh digit was ignored." if (involved & ~constant).any() else ""
    advice = "Drop the redundant columns, or add an L2 penalty, if the coefficients matter."
    return f"It is not unique: {', and '.join(causes)}.{blur}", advice


def part_along(problem: Problem, directions: Matrix, x: Vector, intercept: float) -> Vector:
    """The projection of `x` on `directions`, in standardised columns, with that weight on the intercept."""
    scale = problem.flatten(problem.spread, intercept)
    scaled = directions * scale[:, None]
    lengths = np.maximum(np.linalg.norm(scaled, axis=0), 1e-300)
    part: Vector = directions @ (np.linalg.lstsq(scaled / lengths, x * scale)[0] / lengths)
    return part


def by_column(problem: Problem, sizes: Vector) -> Vector:
    """The largest of `sizes` among each column's coefficients."""
    largest: Vector = sizes.reshape(problem.shape)[:, : problem.rows.n_columns].max(axis=0)
    return largest


def listed(problem: Problem, chosen: Mask, sizes: Vector | None = None) -> str:
    columns = np.flatnonzero(chosen)
    if sizes is not None:
        columns = columns[np.argsort(-sizes[columns], kind="stable")]
    names = ", ".join(problem.column_names[column] for column in columns[:MOST_NAMES])
    more = f" and {columns.size - MOST_NAMES:,} more" if columns.size > MOST_NAMES else ""
    return f"{'column' if columns.size == 1 else 'columns'} {names}{more}"
