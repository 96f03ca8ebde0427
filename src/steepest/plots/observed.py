"""A fit beside its data: the rows to draw, and the curve through them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from steepest.arrays import Matrix, Vector
from steepest.functions.curves.models import FormulaModel
from steepest.functions.curves.objective import CurveObjective
from steepest.functions.curves.result import CurveResult
from steepest.plots.scene import Scene

if TYPE_CHECKING:
    from steepest.linear.objective import LinearObjective

MOST_ROWS = 10_000


@dataclass(frozen=True)
class Observed:
    """`y` and `predicted` against `x`: the only column, or else the score or the prediction itself.

    `curve(parameters, x)` predicts, and `moves` says whether it heeds the parameters. With classes, `y` holds
    their numbers and `chances` has a column for each.
    """

    x: Vector
    y: Vector
    predicted: Vector
    weights: Vector
    x_name: str
    y_name: str
    curve: Callable[[Vector, Vector], Vector]
    moves: bool
    total_rows: int
    chances: Matrix | None = None


def observe(scene: Scene) -> Observed:
    objective = scene.objective
    if isinstance(objective, CurveObjective) and isinstance(scene.result, CurveResult):
        return _observe_curve(scene.result, objective)
    assert scene.model is not None
    return _observe_model(scene, scene.model)


def _observe_curve(result: CurveResult, objective: CurveObjective) -> Observed:
    rows, total, names = objective.rows, len(objective.rows), result.curve.columns
    model, target = objective.problem.model, result.curve.target
    every = rows.columns
    shown = np.random.default_rng(0).choice(total, MOST_ROWS, replace=False) if total > MOST_ROWS else slice(None)
    rows, predicted = rows[shown], model.values(result.x, every, total)[shown]

    def predict(parameters: Vector, along: Vector) -> Vector:
        if isinstance(model, FormulaModel):
            return model.values(parameters, [along], len(along))
        # A function may depend on all its rows together, so it is drawn through its values at those.
        order = np.argsort(every[0])
        return np.interp(along, every[0][order], model.values(parameters, every, total)[order], np.nan, np.nan)

    weights = np.ones(len(rows)) if rows.root_weights is None else rows.root_weights**2
    observed = Observed(
        predicted, rows.target, predicted, weights, f"predicted {target}", target, lambda _, x: x, False, total
    )
    if len(names) != 1:
        return observed
    return replace(observed, x=rows.columns[0], x_name=names[0], curve=predict, moves=True)


def _observe_model(scene: Scene, objective: "LinearObjective") -> Observed:
    from steepest.linear.landscape import score_rows
    from steepest.rows.losses import fill_probabilities

    problem, target = objective.problem, scene.target
    family, rows = problem.family, score_rows(objective, scene.result.x, MOST_ROWS)

    def mean(_: Vector, scores: Vector) -> Vector:
        return scores if family.width > 1 else family.link.mean(scores)

    def by_column(parameters: Vector, x: Vector) -> Vector:
        return mean(parameters, parameters[0] * x + (parameters[1] if problem.fit_intercept else 0.0))

    chances, scores = None, rows.scores[:, 0]
    if family.classes:
        fill_probabilities(rows.scores, chances := np.empty((len(scores), max(family.width, 2))))
    predicted = mean(scores, scores)
    make = partial(
        Observed,
        y=rows.y,
        predicted=predicted,
        weights=rows.weights,
        y_name=target,
        total_rows=problem.totals.counted,
        chances=chances,
    )
    if rows.column is not None and family.width == 1:
        return make(x=rows.column, x_name=(problem.names or ["x"])[0], curve=by_column, moves=True)
    if family.quadratic:
        return make(x=scores, x_name=f"predicted {target}", curve=mean, moves=False)
    return make(x=scores, x_name="score, w·x + b", curve=mean, moves=False)
