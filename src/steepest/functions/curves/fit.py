"""`fit_curve`: a formula or a Python function of named columns and parameters, fitted by least squares."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from steepest.arrays import Vector
from steepest.core.bounds import read_bounds, refuse_unknown
from steepest.core.proximal import Proximal
from steepest.core.result import Result
from steepest.core.settings import Settings, make_settings
from steepest.errors import InputError, check_count, check_number
from steepest.functions.curves.models import (
    FunctionModel,
    Model,
    arguments_of,
    call_by_name,
    formula_model,
    library_of,
    variables_of,
)
from steepest.functions.curves.objective import CurveObjective, CurveProblem
from steepest.functions.curves.observations import column_names, named_column, read_columns, with_errors
from steepest.functions.curves.result import CurveResult, complete
from steepest.functions.curves.robust import RobustLoss, loss_named
from steepest.functions.curves.robust_fit import fit_robustly
from steepest.functions.curves.search import fit
from steepest.functions.formula.parser import check_text
from steepest.functions.inputs import read_start
from steepest.options import option
from steepest.text import listed

MOST_PARAMETERS = 500
# The norms of a target whose residuals can be squared.
SQUARABLE = 1e-150, 1e154
DEFAULTS = make_settings()

_OPTIONS = inspect.signature(make_settings).parameters.keys()
_HINTS = {"maxfev": "; pass max_evaluations", "p0": "; pass start"}


def fit_curve(
    formula: str | Callable[..., Any],
    data: Any,
    target: str,
    start: Mapping[str, float],
    *,
    sigma: Any = None,
    absolute_sigma: bool = False,
    weights: Any = None,
    loss: str = "squared",
    f_scale: float | None = None,
    bounds: Any = None,
    fixed: Any = (),
    starts: int = 1,
    **options: Any,
) -> CurveResult:
    """Choose the parameters in `start` so that a curve is nearest to the column `target`.

    Parameters
    ----------
    formula : str or callable
        An expression in the parameters and the columns, with an awkward column name in backticks. Or a function
        that takes them by name, such as `def peak(x, area, centre, width)`, and returns a value for each row.
    data : frame or dict of arrays
        The columns. Dates and durations count as days.
    target : str
        The name of the column to fit.
    start : dict
        A first value for each parameter, by name. If one is a JAX or PyTorch array, that library finds a
        function's derivatives; otherwise differences do.
    sigma : str, float or array, optional
        The standard deviation of the target's errors, for all rows or for each, or the name of a column that
        holds it. A square matrix is their covariance.
    absolute_sigma : bool, default=False
        Whether `sigma` is the errors' true size. Otherwise it is scaled to match the residuals.
    weights : str or array, optional
        In place of `sigma`: each row's weight in the sum of squares, `1 / sigma²`. Rows of weight 0 are left out.
    loss : {"squared", "huber", "soft_l1", "cauchy", "arctan"}, default="squared"
        Each heeds outliers less than the one before.
    f_scale : float, optional
        The size of residual, over its `sigma`, at which a robust loss leaves the parabola. By default it is found
        from the data.
    bounds : dict, optional
        `(lower, upper)` pairs by name, with None for no limit.
    fixed : list of str or dict, optional
        Parameters that keep their values in `start`, or a dict of values for them.
    starts : int, default=1
        How many starts to try, `start` among them. The lowest minimum is returned.
    **options
        `method`, `lr`, `max_iter`, `max_evaluations` and the other options of `minimize` that steer a run.

    Returns
    -------
    CurveResult
        With `params`, `stderr`, `summary`, `predict`, bands, and the verdict.

    Raises
    ------
    InputError
        For bad input, or if the curve is not finite at the start.

    Examples
    --------
    >>> data = {"t": [0, 1, 2, 3], "y": [8.0, 4.0, 2.0, 1.0]}
    >>> fit_curve("a * b^t", data, target="y", start={"a": 1, "b": 1}).x.round(9).tolist()
    [8.0, 0.5]
    >>> fit_curve(lambda t, a, b: a * b**t, data, target="y", start={"a": 1, "b": 1}).x.round(6).tolist()
    [8.0, 0.5]
    """
    if options and (unknown := sorted(options.keys() - _OPTIONS)):
        raise InputError(f"fit_curve does not take {listed(unknown)}" + _HINTS.get(unknown[0], ""))
    settings = make_settings(**options) if options else DEFAULTS
    if not hasattr(start, "keys") or not len(start):
        raise InputError(f"{option('start')} must be a dict with a first value for each parameter")
    start = {**start, **fixed} if isinstance(fixed, Mapping) else dict(start)
    model = _read_model(formula, present := column_names(data), target, start)
    x0 = read_start("start", [start[name] for name in model.names], model.names)
    box = _read_limits(bounds, fixed, model, x0)
    *columns, values = read_columns(data, [*model.columns, target], present, weights=weights, sigma=sigma)
    rows = with_errors(columns, values, named_column(data, weights), named_column(data, sigma))
    if rows.counted < len(rows) and rows.root_weights is not None and isinstance(formula, str):
        rows = rows[rows.root_weights > 0]
    problem = CurveProblem(model, rows, x0 if box is None else box.clip(x0), box)
    return fit_problem(problem, settings, target, absolute_sigma, loss, f_scale, starts)


def fit_problem(
    problem: CurveProblem,
    settings: Settings,
    target: str,
    absolute_sigma: bool,
    loss: object,
    f_scale: object,
    starts: object,
) -> CurveResult:
    robust, count = loss_named(loss), check_count("starts", starts)
    if problem.rows.cholesky is not None and settings.batch_size is not None:
        raise InputError("batch_size cannot be used with a covariance matrix, which ties the rows together")
    if not SQUARABLE[0] < problem.rows.target_norm < SQUARABLE[1] and problem.rows.weighted_target.any():
        raise InputError(f"{target!r} is too small or too large for float64 to hold its squares; change its units")
    if robust is not None and (f_scale is not None or absolute_sigma):
        threshold = robust.tuning if f_scale is None else check_number("f_scale", f_scale, above_zero=True)
        problem = problem._replace(loss=RobustLoss(robust, threshold))
    try:
        if robust is not None and problem.loss is None:
            result = fit_robustly(problem, settings, count, robust)
        else:
            result = fit(problem, settings, count)
    except (KeyboardInterrupt, Exception) as error:
        best = getattr(error, "result", None)
        if isinstance(best, Result) and isinstance(best.objective, CurveObjective):
            with suppress(AttributeError):
                error.result = complete(best, target, bool(absolute_sigma))  # type: ignore[union-attr]
        raise
    return complete(result, target, bool(absolute_sigma))


def _read_model(formula: Any, present: list[Any], target: str, start: dict[str, Any]) -> Model:
    if len(start) > MOST_PARAMETERS:
        raise InputError(f"{option('start')} has {len(start):,} parameters; the limit is {MOST_PARAMETERS}")
    if callable(formula):
        kind, (variables, positional) = "function", arguments_of(formula, [*present, *start], list(start))
    else:
        kind, variables = "formula", variables_of(check_text(formula))
    if unknown := [name for name in variables if name not in start and name not in present]:
        raise InputError(
            f"the {kind} uses {listed(unknown)}, which is neither a column of data ({listed(present)}) "
            f"nor a parameter in {option('start')}"
        )
    if unused := [name for name in start if name not in variables]:
        raise InputError(f"{option('start')} names {listed(unused)}, which the {kind} does not use")
    if both := [name for name in start if name in present]:
        raise InputError(f"{listed(both)} is both a column of data and a parameter in {option('start')}; rename one")
    if not isinstance(target, str) or target in variables:
        found = repr(target) if isinstance(target, str) else type(target).__name__
        raise InputError(f"target must name a column that the {kind} does not use; got {found}")
    names = tuple(name for name in variables if name in start)
    if kind == "formula":
        return formula_model(formula, names)
    columns = tuple(name for name in variables if name not in start)
    function = partial(call_by_name, formula, columns + names, positional)
    return FunctionModel(getattr(formula, "__name__", "f"), function, names, columns, library_of(start.values()))


def _read_limits(bounds: Any, fixed: Iterable[str] | None, model: Model, x0: Vector) -> Proximal | None:
    """The bounds, which are equal for a fixed parameter."""
    if not (bounds is None or isinstance(bounds, Mapping)):
        raise InputError(f"{option('bounds')} must be a dict of (lower, upper) pairs by the parameters' names")
    box, held = read_bounds(bounds, x0.size, model.names), [fixed] if isinstance(fixed, str) else list(fixed or ())
    if not held:
        return box
    refuse_unknown(option("fixed"), held, model.names)
    is_held, box = np.isin(model.names, held), box or Proximal.box(x0 - np.inf, x0 + np.inf)
    if outside := np.compress(is_held & (box.clip(x0) != x0), model.names).tolist():
        raise InputError(f"{listed(outside)} is fixed at a value outside its bounds")
    return Proximal.box(np.where(is_held, x0, box.lower), np.where(is_held, x0, box.upper))
