"""`fit_curve` with the arguments and answers of `scipy.optimize.curve_fit`."""

import inspect
import math
import warnings
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy.linalg import qr

from steepest import validation
from steepest.arrays import Array, Vector
from steepest.core.bounds import read_bounds
from steepest.core.driver import Iterate
from steepest.core.proximal import Proximal
from steepest.core.settings import make_settings
from steepest.core.verdict import Verdict
from steepest.errors import InputError, check_count
from steepest.functions.curves.fit import fit_problem
from steepest.functions.curves.models import FunctionModel, library_of
from steepest.functions.curves.objective import CurveObjective, CurveProblem
from steepest.functions.curves.observations import Observations, with_errors
from steepest.functions.curves.result import CurveResult, covariance_of
from steepest.functions.inputs import read_start
from steepest.functions.scipy_method import as_in_scipy
from steepest.text import listed
from steepest.validation import as_floats, check_row_order

# These tune SciPy's own solvers and differences. Here steps, scales and tolerances follow from the problem.
_IGNORED = {"ftol", "xtol", "gtol", "epsfcn", "diff_step", "factor", "diag", "x_scale", "verbose", "workers"}
_IGNORED |= {"tr_solver", "tr_options", "jac_sparsity"}
_UNBOUNDED = -np.inf, np.inf


def curve_fit(
    f: Callable[..., Any],
    xdata: Any,
    ydata: Any,
    p0: Any = None,
    sigma: Any = None,
    absolute_sigma: bool = False,
    check_finite: bool | None = None,
    bounds: Any = _UNBOUNDED,
    method: str | None = None,
    jac: Callable[..., Any] | str | None = None,
    *,
    full_output: bool = False,
    nan_policy: str | None = None,
    **kwargs: Any,
) -> tuple[Any, ...]:
    """Fit `f(xdata, *parameters)` to `ydata`, as `scipy.optimize.curve_fit` does.

    Parameters
    ----------
    f : callable
        The curve. It returns a value for each of `ydata`.
    xdata : array or object
        Lists, tuples and arrays reach `f` as float64 arrays, and anything else as it is.
    ydata : array of shape (n_rows,)
        The values to fit.
    p0 : array, optional
        The start. By default each parameter of `f` starts at 1, or within its bounds.
    sigma : float, array or matrix, optional
        The standard deviations of `ydata`, or its covariance.
    absolute_sigma : bool, default=False
        Whether `sigma` is the errors' true size. Otherwise it is scaled to match the residuals.
    check_finite : bool, optional
        With False, `xdata` may hold NaN and inf.
    bounds : pair or scipy.optimize.Bounds, default=(-inf, inf)
        The lower limits and the upper limits, each one number or one for each parameter.
    method : {None, "lm", "trf", "dogbox"}
        All run the same method.
    jac : callable, optional
        `jac(xdata, *parameters)` gives the Jacobian. Differences take over if it does not match `f`.
    full_output : bool, default=False
        Also return `infodict`, `mesg` and `ier`.
    nan_policy : {None, "raise", "omit"}
        With "omit", rows with a missing or masked value are left out.
    **kwargs
        `maxfev` or `max_nfev`, `loss`, `f_scale`, `col_deriv` and `callback` as in SciPy, and `starts` as in
        `fit_curve`. SciPy's tolerances, scales and step sizes are accepted and not needed.

    Returns
    -------
    popt : ndarray
        The parameters.
    pcov : ndarray
        Their covariance. It is inf, with an `OptimizeWarning`, for those that the data do not determine.
    infodict : dict
        `nfev`, `fvec`, `fjac`, `ipvt` and `qtf` as in SciPy, and the whole `result` that `fit_curve` would give.
    mesg : str
        The verdict's message.
    ier : int
        1 at a minimum, and otherwise 0.

    Raises
    ------
    RuntimeError
        If the fit is unfinished. Its `result` holds the best point.
    InputError
        For bad input. It is a `ValueError`.

    Examples
    --------
    >>> popt, pcov = curve_fit(lambda t, a, b: a * b**t, [0, 1, 2, 3], [8.0, 4.0, 2.0, 1.0])
    >>> popt.round(6).tolist()
    [8.0, 0.5]
    """
    if method not in (None, "lm", "trf", "dogbox"):
        raise InputError(f"method must be 'lm', 'trf', 'dogbox' or None; got {method!r}")
    options = {name: value for name, value in kwargs.items() if name not in _IGNORED}
    start = None if p0 is None else read_start("p0", p0, None).ravel()
    names = _parameter_names(f, start)
    box = None if bounds is _UNBOUNDED else read_bounds(_as_sides(bounds), len(names), names)
    start = _default_start(box, len(names)) if start is None else start
    xdata, target, sigma = _read_rows(xdata, ydata, sigma, check_finite, nan_policy)
    library = library_of([p0, *p0] if isinstance(p0, list | tuple) else [p0])
    transposed, calls = bool(options.pop("col_deriv", False)), [0]
    slopes = partial(_on_xdata, jac, xdata, transposed, [0]) if callable(jac) else None
    values = partial(_on_xdata, f, xdata, False, calls)
    model = FunctionModel(getattr(f, "__name__", "f"), values, names, (), library, slopes)
    rows = with_errors(_numeric_columns(xdata, target.size), target, None, sigma)
    limit = _most_calls(options, len(names), callable(jac), method == "lm" or (method is None and box is None))
    callback = as_in_scipy(options.pop("callback", None), partial(_progress, model, rows, calls))
    settings = make_settings(max_evaluations=limit, callback=callback)
    loss, f_scale, starts = options.pop("loss", "linear"), options.pop("f_scale", 1.0), options.pop("starts", 1)
    if unknown := sorted(options):
        raise InputError(f"curve_fit does not take {listed(unknown)}")
    problem = CurveProblem(model, rows, start if box is None else box.clip(start), box)
    result = fit_problem(problem, settings, "ydata", absolute_sigma, loss, f_scale, starts)
    answer = result.x, _covariance(result)
    if not full_output:
        return answer
    assert isinstance(result.objective, CurveObjective)
    residuals = result.objective.residuals(result.x)
    details = {"nfev": calls[0], "fvec": residuals, **_pivoted_factors(result, len(rows)), "result": result}
    return *answer, details, result.message, int(result.success)


def _progress(model: FunctionModel, rows: Observations, calls: list[int], state: Iterate) -> dict[str, Any]:
    """What `least_squares` shows its callback."""
    residuals = rows.weigh(model.values(state.x, rows.columns, len(rows)) - rows.target)
    cost = state.fun * rows.total_weight
    return {"x": state.x, "fun": residuals, "cost": cost, "nit": state.nit, "nfev": calls[0]}


def _pivoted_factors(result: CurveResult, rows: int) -> dict[str, Array]:
    """MINPACK's form of `J[:, ipvt] = QR`: `Rᵀ` in the first columns of `fjac`, and `Qᵀ·fvec`."""
    if (factors := result._factors) is None:
        return {}
    rotation, triangle, order = qr(factors.triangle, pivoting=True)
    transposed = np.zeros((order.size, max(order.size, rows)))
    transposed[:, : order.size] = triangle.T
    return {"fjac": transposed, "ipvt": order, "qtf": factors.projected.dot(rotation)}


def _parameter_names(f: Callable[..., Any], start: Vector | None) -> tuple[str, ...]:
    try:
        parameters = list(inspect.signature(f).parameters.values())[1:]
    except (TypeError, ValueError):
        parameters = []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    count = len(names) if start is None else start.size
    if not count:
        raise InputError("f does not show how many parameters it has; give p0")
    return tuple(names[:count]) + tuple(f"p[{index}]" for index in range(len(names), count))


def _as_sides(bounds: Any) -> Any:
    if hasattr(bounds, "lb"):
        return bounds
    if not hasattr(bounds, "__len__") or len(bounds) != 2:
        raise InputError("bounds must be a pair: all the lower limits, and then all the upper ones")
    return SimpleNamespace(lb=bounds[0], ub=bounds[1])


def _most_calls(options: dict[str, Any], size: int, has_jac: bool, is_lm: bool) -> int | None:
    """SciPy's limit leaves out the calls of `jac` and, but for `lm`, those of differences. Ours is on all calls."""
    limits = {name: options.pop(name, None) for name in ("max_nfev", "maxfev")}
    share = 2 if has_jac else 1 if is_lm else 1 + size
    return next((share * check_count(name, limit) for name, limit in limits.items() if limit), None)


def _default_start(box: Proximal | None, size: int) -> Vector:
    if box is None:
        return np.ones(size)
    # The middle of the bounds, or 1 inside the only one.
    sides = zip(box.lower.tolist(), box.upper.tolist(), strict=True)
    return np.array([next(filter(math.isfinite, ((low + high) / 2, low + 1, high - 1, 1.0))) for low, high in sides])


def _read_rows(xdata: Any, ydata: Any, sigma: Any, check: bool | None, nan_policy: object) -> tuple[Any, Vector, Any]:
    if nan_policy not in (None, "raise", "omit"):
        raise InputError(f"nan_policy must be None, 'raise' or 'omit'; got {nan_policy!r}")
    parts = xdata if isinstance(xdata, list | tuple) and len(xdata) < 100 else [xdata]
    check_row_order(
        {f"xdata[{i}]" if len(parts) > 1 else "xdata": part for i, part in enumerate(parts)}
        | {"ydata": ydata, "sigma": sigma}
    )
    target = np.atleast_1d(as_floats("ydata", ydata))
    if target.ndim != 1:
        raise InputError(f"ydata must have one number in each row; got shape {target.shape}")
    is_array = isinstance(xdata, list | tuple | np.ndarray)
    xdata = as_floats("xdata", xdata) if is_array else xdata
    if nan_policy == "omit":
        missing = validation.is_missing(xdata)
        kept = ~(np.isnan(target) | missing.any(axis=tuple(range(missing.ndim - 1))))
        xdata, target = xdata[..., kept] if is_array else xdata[kept], target[kept]
        if sigma is not None and (sigma := as_floats("sigma", sigma)).size > 1:
            sigma = sigma[np.ix_(*[kept] * sigma.ndim)]
    validation.check_finite("ydata", target)
    if is_array and (check is None or check or nan_policy == "raise"):
        validation.check_finite("xdata", xdata)
    return xdata, target, sigma


def _on_xdata(function: Callable[..., Any], xdata: Any, transposed: bool, calls: list[int], *parameters: Any) -> Any:
    calls[0] += 1
    answer = function(xdata.copy() if isinstance(xdata, np.ndarray) else xdata, *parameters)
    return np.transpose(answer) if transposed else answer


def _numeric_columns(xdata: Any, count: int) -> list[Vector]:
    """Whatever columns of numbers `xdata` has. Their scales suggest other starts."""
    try:
        array: Array = as_floats("xdata", xdata, exact=False)
    except InputError:
        return []
    lines = array if array.shape[-1:] == (count,) else array.T
    return [line for line in np.atleast_2d(lines) if line.shape == (count,) and np.isfinite(line).all()]


def _covariance(result: CurveResult) -> Array:
    from scipy.optimize import OptimizeWarning

    if result.verdict in (Verdict.UNFINISHED, Verdict.DIVERGED):
        error = RuntimeError(f"Optimal parameters not found: {result.message}")
        error.result = result  # type: ignore[attr-defined]
        raise error
    covariance = covariance_of(result)
    if not result.success or np.isnan(covariance).any():
        reason = result.withheld if result.success else result.message
        warnings.warn(f"Covariance of the parameters could not be estimated: {reason}", OptimizeWarning, stacklevel=3)
    return np.where(np.isnan(covariance) | (not result.success), np.inf, covariance)
