"""`fit_curve`: any formula of named columns and parameters, fitted by least squares."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any

import numpy as np

from steepest.arrays import Matrix, Vector
from steepest.blackbox.optimality.terrain import Terrain
from steepest.core.inference import Summary
from steepest.core.result import Result
from steepest.core.settings import make_settings
from steepest.errors import InputError, check_count
from steepest.functions.curves.curve import Curve, column_names, read_column, read_columns
from steepest.functions.curves.least_squares import CurveObjective
from steepest.functions.curves.residuals import CurveFunction, Rows
from steepest.functions.curves.search import fit
from steepest.functions.formula.parser import check_text, parse
from steepest.functions.inputs import read_bounds, read_start
from steepest.validation import listed

MOST_PARAMETERS = 500
REMEMBERED_CURVES = 8

_OPTIONS = inspect.signature(make_settings).parameters.keys()
_HINTS = {"sigma": "; pass weights=1/sigma**2", "maxfev": "; pass max_iter"}


@dataclass(repr=False, eq=False, kw_only=True)
class CurveResult(Result):
    """A fitted curve. `fun` is half the weighted mean squared residual, and `rss` their weighted sum.

    `covariance` is None where standard errors would be invalid, and `withheld` then says why.
    """

    curve: Curve
    rss: float
    degrees_of_freedom: int
    covariance: Matrix | None
    withheld: str | None

    @property
    def params(self) -> dict[str, float]:
        return dict(self.curve.params)

    @property
    def stderr(self) -> dict[str, float] | None:
        """The standard error of each parameter, as SciPy's `curve_fit` gives by default."""
        errors = self.summary().stderr
        return None if errors is None else dict(zip(self.curve.params, errors.tolist(), strict=True))

    def summary(self, level: float = 0.95) -> Summary:
        """The parameters with their standard errors, t statistics, p-values and intervals."""
        errors = None if self.covariance is None else np.sqrt(self.covariance.diagonal())
        return Summary(list(self.curve.params), self.x, errors, self.degrees_of_freedom, self.withheld, level)

    def predict(self, data: Any) -> Vector:
        return self.curve.predict(data)


def fit_curve(
    formula: str,
    data: Any,
    target: str,
    start: Mapping[str, float],
    *,
    weights: Any = None,
    bounds: Any = None,
    starts: int = 1,
    **options: Any,
) -> CurveResult:
    """Choose the parameters in `start` so that `formula` is nearest to the column `target`.

    >>> data = {"t": [0, 1, 2, 3], "y": [8.0, 4.0, 2.0, 1.0]}
    >>> fit_curve("a * b^t", data, target="y", start={"a": 1, "b": 1}).x.round(9).tolist()
    [8.0, 0.5]

    Args:
        formula: An expression in the parameters and the columns. Put an awkward column name in backticks.
        data: A frame or a dict of arrays.
        start: A first value for each parameter, by name.
        weights: A column's name or an array: each row's weight in the sum of squares, such as `1 / sigma²`.
        bounds: `(lower, upper)` pairs by name, with None for no limit.
        starts: How many starts to try, `start` among them. The lowest minimum is returned.
        options: `method`, `lr`, `max_iter` and the other options of `minimize` that steer a run.
    """
    if unknown := sorted(options.keys() - _OPTIONS):
        raise InputError(f"fit_curve does not take {listed(unknown)}" + _HINTS.get(unknown[0], ""))
    settings, count = make_settings(**options), check_count("starts", starts)
    names, columns = _sort_names(_variables(check_text(formula)), column_names(data), target, start)
    x0 = read_start("start", start, names)
    if not (bounds is None or isinstance(bounds, Mapping)):
        raise InputError("bounds must be a dict of (lower, upper) pairs by the parameters' names")
    box = read_bounds(bounds, x0.size, names)
    rows = _read_rows(data, columns, target, weights)
    function = _function(formula, tuple(names), tuple(columns))
    objective = CurveObjective(function, rows, x0 if box is None else box.clip(x0), settings, box)
    try:
        return _complete(fit(objective, count), formula, target)
    except InputError:
        _check_start(objective, columns)
        raise
    except KeyboardInterrupt as interrupt:
        if hasattr(interrupt, "result"):
            interrupt.result = _complete(interrupt.result, formula, target)
        raise


# One curve is often fitted to many groups or resamples, and on few rows preparing it is a fifth of the work.
@lru_cache(maxsize=REMEMBERED_CURVES)
def _variables(formula: str) -> tuple[str, ...]:
    return tuple(parse(formula).variables)


@lru_cache(maxsize=REMEMBERED_CURVES)
def _function(formula: str, names: tuple[str, ...], columns: tuple[str, ...]) -> CurveFunction:
    return CurveFunction(parse(formula), names, columns)


def _sort_names(variables: tuple[str, ...], present: list[Any], target: str, start: Any) -> tuple[list[str], list[str]]:
    """The formula's names, as parameters and as columns."""
    if not hasattr(start, "keys") or not len(start):
        raise InputError("start must be a dict with a first value for each parameter")
    given = set(start.keys())
    if len(given) > MOST_PARAMETERS:
        raise InputError(f"start has {len(given):,} parameters; the limit is {MOST_PARAMETERS}")
    if unknown := [name for name in variables if name not in given and name not in present]:
        raise InputError(
            f"the formula uses {listed(unknown)}, which is neither a column of data ({listed(present)}) "
            "nor a parameter in start"
        )
    if unused := sorted(map(str, given - set(variables))):
        raise InputError(f"start names {listed(unused)}, which the formula does not use")
    if both := [name for name in variables if name in given and name in present]:
        raise InputError(f"{listed(both)} is both a column of data and a parameter in start; rename one")
    if not isinstance(target, str) or target in variables:
        found = repr(target) if isinstance(target, str) else type(target).__name__
        raise InputError(f"target must name a column that the formula does not use; got {found}")
    return [n for n in variables if n in given], [n for n in variables if n not in given]


def _read_rows(data: Any, names: list[str], target: str, weights: Any) -> Rows:
    *columns, values = read_columns(data, [*names, target])
    if not len(values):
        raise InputError("data has no rows")
    if weights is None:
        return Rows(columns, values, None)
    weights = read_columns(data, [weights])[0] if isinstance(weights, str) else read_column("weights", weights)
    if len(weights) != len(values):
        raise InputError(f"weights must have one value for each of the {len(values)} rows; got {len(weights)}")
    if weights.min() < 0 or not weights.any():
        raise InputError("weights must not be negative, nor all zero")
    rows = Rows(columns, values, np.sqrt(weights))
    return rows if weights.all() else rows[weights > 0]


def _check_start(objective: CurveObjective, columns: list[str]) -> None:
    """Name a row at which the curve is undefined for the start, if there is one."""
    with np.errstate(all="ignore"):
        residuals = objective.function.residuals(objective.start, objective.rows)
    if (undefined := np.flatnonzero(~np.isfinite(residuals))).size:
        values = zip(columns, objective.rows.columns, strict=True)
        example = ", ".join(f"{name} = {column[undefined[0]]:g}" for name, column in values)
        raise InputError(
            f"the formula is not finite at the start in {undefined.size:,} of {residuals.size:,} rows"
            f"{example and f', first where {example}'}; choose another start"
        ) from None


def _complete(result: Result, formula: str, target: str) -> CurveResult:
    objective = result.objective
    assert isinstance(objective, CurveObjective)
    freedom = len(objective.rows) - result.x.size
    with np.errstate(all="ignore"):
        covariance, withheld = _covariance(result, objective, freedom)
    return CurveResult(
        **{field.name: getattr(result, field.name) for field in fields(result)},
        curve=Curve(formula, result.params or {}, target),
        rss=2 * result.fun * objective.rows.total_weight,
        degrees_of_freedom=freedom,
        covariance=covariance,
        withheld=withheld,
    )


def _covariance(result: Result, objective: CurveObjective, freedom: int) -> tuple[Matrix | None, str | None]:
    """`s² (JᵀWJ)⁻¹`, or why it would mislead."""
    finding = objective.examiner.last
    if not result.success or finding is None:
        return None, f"the fit ended as {result.verdict}, not at a minimum."
    if freedom < 1:
        return None, "there are no more rows than parameters."
    if objective.proximal is not None and not (free := objective.proximal.free(result.x)).all():
        return None, f"{listed(objective.name(int(i)) for i in np.flatnonzero(~free))} ended on a bound."
    factor = objective.factor(result.x, objective.curvature(finding.point))
    if factor.null.size or finding.terrain is Terrain.VALLEY:
        return None, "the data do not determine every parameter."
    return factor.inverse() * (2 * result.fun / freedom), None
