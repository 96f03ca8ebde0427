"""`minimize` in the form that `scipy.optimize.minimize` takes as its `method`."""

import functools
import inspect
import math
import warnings
from collections import Counter
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy.optimize import Bounds, OptimizeResult, OptimizeWarning

from steepest.core.driver import Iterate
from steepest.core.run import Stop
from steepest.core.verdict import Verdict
from steepest.errors import InputError
from steepest.functions.minimize import minimize

# As in SciPy's BFGS: 0 is success, 1 means that the iterations ran out, and 99 that the callback stopped the run.
_STATUS = {Verdict.MINIMUM: 0, Verdict.UNFINISHED: 1}
_OTHER_STATUS, _STOPPED_STATUS = 2, 99
_LIMITS = {"maxiter": "max_iter", "maxfun": "max_evaluations", "maxfev": "max_evaluations"}


class _Answer(OptimizeResult):  # type: ignore[misc]
    def __missing__(self, name: str) -> Any:
        if name not in ("hess", "hess_inv"):
            raise KeyError(name)
        return getattr(self["result"], name)


def scipy_method(
    fun: Callable[..., Any],
    x0: Any,
    args: Any = (),
    *,
    jac: Any = None,
    hess: object = None,
    hessp: object = None,
    bounds: Any = None,
    constraints: Any = (),
    callback: Callable[..., Any] | None = None,
    disp: bool = False,
    **options: Any,
) -> Any:
    """Use as `scipy.optimize.minimize(fun, x0, method=steepest.scipy_method, options={...})`.

    Parameters
    ----------
    fun, x0, args, jac
        As in SciPy.
    hess, hessp
        Not needed, and ignored.
    bounds : sequence of pairs or scipy.optimize.Bounds, optional
        A `(lower, upper)` pair for each variable, or one for all, with None for no limit.
    constraints
        Refused, unless empty.
    callback : callable, optional
        Called after each iteration with the point, or with a result if its one parameter is named
        `intermediate_result`. Raising `StopIteration` ends the run.
    disp : bool, default=False
        Print the diagnosis.
    **options
        SciPy's `maxiter`, `maxfun` and `maxfev`, and any option of `steepest.minimize`. Others get a warning.

    Returns
    -------
    scipy.optimize.OptimizeResult
        It also holds `verdict`, `diagnosis`, `history` and the whole `result`. `nfev` and `njev` count every call
        of `fun` and `jac`. `hess` and `hess_inv` are measured when asked for.
    """
    if constraints:
        raise InputError("constraints are not supported; only bounds are")
    for theirs, ours in _LIMITS.items():
        if (limit := options.pop(theirs, None)) is not None:
            options.setdefault(ours, np.iinfo(np.int64).max if limit == math.inf else math.ceil(limit))
    if unknown := sorted(options.keys() - inspect.signature(minimize).parameters.keys()):
        # SciPy's own methods warn too, and it may pass new arguments to any method.
        warnings.warn(f"Unknown solver options: {', '.join(unknown)}", OptimizeWarning, stacklevel=3)
        options = {name: value for name, value in options.items() if name not in unknown}
    calls: Counter[str] = Counter()
    fun, jac = _counted(fun, calls, "nfev"), _counted(jac, calls, "njev")
    result = minimize(fun, x0, jac=jac, args=args, bounds=_as_sides(bounds), callback=as_in_scipy(callback), **options)
    if disp:
        print(result.diagnosis)
    shared = "x fun jac nit success message verdict diagnosis history"
    answer = _Answer({name: getattr(result, name) for name in shared.split()}, result=result)
    answer.update(nfev=calls["nfev"], njev=calls["njev"], status=_STATUS.get(result.verdict, _OTHER_STATUS))
    if result.stop is Stop.CALLBACK:
        answer.update(success=False, status=_STOPPED_STATUS, message="`callback` raised `StopIteration`.")
    return answer


def as_in_scipy(
    callback: Callable[..., Any] | None, fields: Callable[[Iterate], dict[str, Any]] = Iterate._asdict
) -> Callable[[Any], None] | None:
    """SciPy passes the point, or a result to a parameter named `intermediate_result`, and ignores the answer."""
    if not callable(callback):
        return callback
    try:
        wants_result = set(inspect.signature(callback).parameters) == {"intermediate_result"}
    except ValueError:
        wants_result = False

    def call(state: Any) -> None:
        if wants_result:
            callback(intermediate_result=OptimizeResult(fields(state)))
        else:
            callback(state.x)

    return call


def _counted(function: Any, calls: Counter[str], key: str) -> Any:
    def call(*arguments: Any) -> Any:
        calls[key] += 1
        return function(*arguments)

    return functools.wraps(function, updated=())(call) if callable(function) else function


def _as_sides(bounds: Any) -> Any:
    """SciPy always reads a sequence as pairs, so none is ambiguous."""
    if bounds is None or isinstance(bounds, Bounds):
        return bounds
    pairs = list(bounds)
    if not all(hasattr(pair, "__len__") and len(pair) == 2 for pair in pairs):
        return pairs
    return SimpleNamespace(lb=[pair[0] for pair in pairs], ub=[pair[1] for pair in pairs]) if pairs else None
