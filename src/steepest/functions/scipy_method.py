"""`minimize` in the form that `scipy.optimize.minimize` takes as its `method`."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any

from steepest.core.verdict import Verdict
from steepest.errors import InputError
from steepest.functions.minimize import minimize

# As in SciPy's BFGS, 0 is success and 1 means that the iterations ran out.
_STATUS = {Verdict.MINIMUM: 0, Verdict.UNFINISHED: 1}
_OTHER_STATUS = 2


def scipy_method(
    fun: Callable[..., Any],
    x0: Any,
    args: Any = (),
    *,
    hess: object = None,
    hessp: object = None,
    constraints: Any = (),
    callback: Callable[..., Any] | None = None,
    maxiter: int | None = None,
    disp: bool = False,
    **options: Any,
) -> Any:
    """Use as `scipy.optimize.minimize(fun, x0, method=steepest.scipy_method, options={...})`.

    `options` are those of `steepest.minimize`, and SciPy's `maxiter` and `disp`. `hess` and `hessp` are not
    needed. The `OptimizeResult` also holds `verdict`, `diagnosis` and `history`.
    """
    from scipy.optimize import OptimizeResult, OptimizeWarning

    if constraints:
        raise InputError("constraints are not supported; only bounds are")
    if unknown := sorted(options.keys() - inspect.signature(minimize).parameters.keys()):
        # SciPy's own methods warn too, and it may pass new arguments to any method.
        warnings.warn(f"Unknown solver options: {', '.join(unknown)}", OptimizeWarning, stacklevel=3)
        options = {name: value for name, value in options.items() if name not in unknown}
    options.setdefault("max_iter", maxiter)
    result = minimize(fun, x0, args=args, callback=callback and _as_in_scipy(callback), **options)
    if disp:
        print(result.diagnosis)
    shared = "x fun jac nit nfev success message verdict diagnosis history"
    fields = {name: getattr(result, name) for name in shared.split()}
    return OptimizeResult(fields, status=_STATUS.get(result.verdict, _OTHER_STATUS))


def _as_in_scipy(callback: Callable[..., Any]) -> Callable[[Any], object]:
    """SciPy passes the point, or a result to a callback whose parameter is named `intermediate_result`."""
    from scipy.optimize import OptimizeResult

    try:
        wants_result = set(inspect.signature(callback).parameters) == {"intermediate_result"}
    except ValueError:
        wants_result = False
    if wants_result:
        return lambda state: callback(intermediate_result=OptimizeResult(state._asdict()))
    return lambda state: callback(state.x)
