"""A fit beside its data: the rows to draw, and the curve through them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from steepest.arrays import Matrix, Vector
from steepest.functions.curves.models import FormulaModel, Model
from steepest.functions.curves.objective import CurveObjective
from steepest.functions.curves.result import CurveResult
from steepest.plots.scene import Scene
from steepest.rows.links import log_probabilities

if TYPE_CHECKING:
    from steepest.linear.objective import LinearObjective

MOST_ROWS = 10_000
RAW_RESIDUAL = "observed − predicted"


@dataclass(frozen=True)
class Observed:
    """`y` and `predicted` against `x`: the only column, or else the score or the prediction itself.

    `curve(parameters, x)` predicts, and heeds the parameters only if `x` `is_column`. `band(x)` gives the limits of
    a 95% confidence band. With classes, `y` holds their numbers and `probabilities` has a column for each. The
    target `is_skewed` unless its errors are taken to be normal.
    """

    x: Vector
    y: Vector
    predicted: Vector
    weights: Vector
    residuals: Vector
    x_name: str
    y_name: str
    residual_name: str
    total_rows: int
    curve: Callable[[Vector, Vector], Vector] = lambda _, x: x
    is_column: bool = False
    is_skewed: bool = False
    probabilities: Matrix | None = None
    sigma: Vector | None = None
    band: Callable[[Vector], tuple[Vector, Vector]] | None = None

    @property
    def is_prediction(self) -> bool:
        return self.x is self.predicted


def observe(scene: Scene) -> Observed:
    objective = scene.objective
    if isinstance(objective, CurveObjective) and isinstance(scene.result, CurveResult):
        return _observe_curve(scene.result, objective)
    assert scene.model is not None
    return _observe_model(scene, scene.model)


def _observe_curve(result: CurveResult, objective: CurveObjective) -> Observed:
    rows, model, target = objective.rows, objective.problem.model, result.curve.target
    weights = np.ones(len(rows)) if rows.root_weights is None else rows.root_weights**2
    shown = np.flatnonzero(weights)
    if len(shown) > MOST_ROWS:
        shown = np.random.default_rng(0).choice(shown, MOST_ROWS, replace=False)
    predicted, y = model.values(result.x, rows.columns, len(rows))[shown], rows.target[shown]
    sigma = None if rows.sigma is None else rows.sigma[shown]
    residuals = _weighted(y - predicted, weights[shown]) if sigma is None else ((y - predicted) / sigma, "residual / σ")
    observed = Observed(
        x=predicted,
        y=y,
        predicted=predicted,
        weights=weights[shown],
        residuals=residuals[0],
        x_name=f"predicted {target}",
        y_name=target,
        residual_name=residuals[1],
        total_rows=rows.counted,
        sigma=sigma,
    )
    if len(model.columns) != 1:
        return observed
    (name,), (column,) = model.columns, rows.columns
    knots = None if isinstance(model, FormulaModel) else _knots(model, result.x, column)

    def at_knots(along: Vector) -> Vector:
        return along if knots is None else knots

    def interpolated(values: Vector, along: Vector) -> Vector:
        order = np.argsort(at_knots(along))
        return np.interp(along, at_knots(along)[order], values[order], np.nan, np.nan)

    def curve(parameters: Vector, along: Vector) -> Vector:
        return interpolated(model.values(parameters, [at_knots(along)], len(at_knots(along))), along)

    def band(along: Vector) -> tuple[Vector, Vector]:
        _, lower, upper = result.confidence_band({name: at_knots(along)})
        return interpolated(lower, along), interpolated(upper, along)

    has_band = result.stderr is not None
    return replace(observed, x=column[shown], x_name=name, curve=curve, is_column=True, band=band if has_band else None)


def _knots(model: Model, parameters: Vector, column: Vector) -> Vector:
    """Where to call a Python function: between its rows too, unless it depends on all its rows together."""
    low, high = column.min(), column.max()
    between = [np.linspace(low, high, 200), np.geomspace(low, high, 200) if low > 0 else column[:0]]
    finer = np.unique(np.concatenate([column, *(each[1:-1] for each in between)]))
    with suppress(Exception):  # Such a function may refuse other rows in any way.
        at_rows = model.values(parameters, [finer], len(finer))[np.searchsorted(finer, column)]
        if np.allclose(at_rows, model.values(parameters, [column], len(column)), rtol=0, atol=1e-4 * np.ptp(at_rows)):
            return finer
    return column


def _weighted(residuals: Vector, weights: Vector) -> tuple[Vector, str]:
    """Residuals whose spread is even if the weights are right, and their name."""
    return (residuals * np.sqrt(weights), "residual × √weight") if np.ptp(weights) else (residuals, RAW_RESIDUAL)


def _observe_model(scene: Scene, objective: "LinearObjective") -> Observed:
    from steepest.linear.landscape import score_rows

    problem, target = objective.problem, scene.target
    family, rows = problem.family, score_rows(objective, scene.result.x, MOST_ROWS)
    scores = rows.scores[:, 0]
    predicted = scores if family.width > 1 else family.link.mean(scores)
    residuals, residual_name = _weighted(rows.y - predicted, rows.weights)
    if not (family.squared_error or family.classes):
        # The variance follows the mean, so raw residuals would fan out even where the model is right.
        deviances = np.maximum(rows.weights * family.deviances(rows.y, scores), 0)
        residuals, residual_name = np.copysign(np.sqrt(deviances), residuals), "deviance residual"
    observed = Observed(
        x=predicted,
        y=rows.y,
        predicted=predicted,
        weights=rows.weights,
        residuals=residuals,
        x_name=f"predicted {target}",
        y_name=target,
        residual_name=residual_name,
        total_rows=problem.totals.counted,
        is_skewed=not family.squared_error,
        probabilities=np.exp(log_probabilities(rows.scores)) if family.classes else None,
    )

    def by_column(parameters: Vector, x: Vector) -> Vector:
        return family.link.mean(parameters[0] * x + (parameters[1] if problem.fit_intercept else 0.0))

    if rows.column is not None and family.width == 1:
        return replace(observed, x=rows.column, x_name=(problem.names or ["x"])[0], curve=by_column, is_column=True)
    if family.quadratic or family.link.multiplicative:
        return observed
    return replace(observed, x=scores, x_name="score (log-odds)", curve=lambda _, x: family.link.mean(x))
