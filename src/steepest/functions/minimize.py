"""`minimize` and `diagnose`."""

from collections.abc import Callable
from typing import Any

from steepest.core.diagnosis import Diagnosis
from steepest.core.settings import make_settings
from steepest.errors import InputError, check_count
from steepest.functions.problem import Function, Problem
from steepest.functions.result import FunctionResult
from steepest.functions.starts import best_of_starts


def minimize(
    fun: Function,
    x0: Any,
    method: object = "auto",
    lr: float | str = "auto",
    *,
    jac: Callable[..., Any] | bool | str | None = None,
    args: Any = (),
    bounds: Any = None,
    schedule: object = None,
    data: Any = None,
    batch_size: int | None = None,
    shuffle: bool = True,
    starts: int = 1,
    tol: float | None = None,
    gtol: float | None = None,
    ftol: float | None = None,
    max_iter: int | None = None,
    max_evaluations: int | None = None,
    callback: Callable[[Any], object] | None = None,
    random_state: object = None,
    progress: bool = False,
) -> FunctionResult:
    """Descend from `x0` to a local minimum of `fun`, and say truthfully where the run ended.

    Parameters
    ----------
    fun : str or callable
        A formula, or a function `fun(x, *data, *args)` that returns one number.
    x0 : array, dict, list or pytree
        The start. For a formula, a dict by name or values in the natural order of the names. For a function, an
        array of any shape, or nested dicts, lists and tuples of arrays, which it gets in the same form. JAX or
        PyTorch arrays have that library find the gradient.
    method : str or rule, default="auto"
        `auto`, `gd`, `sgd`, `momentum`, `nesterov`, `adagrad`, `rmsprop`, `adam`, `lbfgs`, or a rule such as
        `Adam(beta1=0.8)`.
    lr : float or "auto", default="auto"
        A number gives the textbook iterates. `auto` scales the variables and chooses the rate.
    jac : callable or bool, optional
        The gradient as a function like `fun`, or True if `fun` returns the value and the gradient.
    args : tuple, default=()
        Further arguments for `fun` and `jac`, passed as they are.
    bounds : pair, list of pairs, dict or scipy.optimize.Bounds, optional
        A `(lower, upper)` pair for all variables, for each, or by name, with None for no limit.
    schedule : str or callable, optional
        `step`, `exponential`, `inverse_time`, `cosine`, or a function from the number of iterations taken to a
        factor on the rate.
    data : array or tuple of arrays, optional
        Rows that are passed to `fun`, `batch_size` at a time.
    batch_size : int, optional
        The rows of `data` that each step sees. By default, all.
    shuffle : bool, default=True
        Whether each epoch takes the rows in a new order.
    starts : int, default=1
        How many starts to try, `x0` among them. The lowest minimum is returned.
    tol : float, optional
        Stop once no entry of the gradient exceeds this and the minimum is close. By default the run goes on
        until its step is negligible. With 0 it takes exactly `max_iter` steps.
    gtol : float, optional
        Stop as soon as the gradient's norm is at most this.
    ftol : float, optional
        Stop as soon as a step changes the value by at most this.
    max_iter : int, optional
        The most steps (10,000), or with batches the most epochs (1,000).
    max_evaluations : int, optional
        The most evaluations of `fun`, over all the starts and the verdict.
    callback : callable, optional
        Called after each iteration with `x`, `fun`, `jac` and `nit` as attributes of its one argument.
        Returning True stops the run.
    random_state : int or numpy.random.Generator, optional
        Seeds the batches and the other starts. A run is repeatable without it.
    progress : bool, default=False
        Show a line of progress.

    Returns
    -------
    Result
        With `x`, `fun` and the `verdict`. `hess`, `hess_inv` and `stderr` are measured when asked for.

    Raises
    ------
    InputError
        For bad input, or if the function is not finite at the start.
    KeyboardInterrupt
        On Ctrl-C, with the best point so far as its `result`. An error that `fun` raises has that too, and the
        point of the call as its `x`.

    Examples
    --------
    >>> result = minimize("(1 - x)^2 + 100*(y - x^2)^2", {"x": -1.2, "y": 1})
    >>> result.success, result.x.round(9).tolist()
    (True, [1.0, 1.0])
    """
    settings = make_settings(
        method=method,
        lr=lr,
        schedule=schedule,
        batch_size=batch_size,
        shuffle=shuffle,
        max_iter=max_iter,
        max_evaluations=max_evaluations,
        tol=tol,
        gtol=gtol,
        ftol=ftol,
        callback=callback,
        random_state=random_state,
        progress=progress,
    )
    if batch_size is not None and data is None:
        raise InputError("batch_size needs data=, the rows that batches are drawn from")
    count = check_count("starts", starts)
    problem = Problem(fun, x0, jac=jac, args=args, bounds=bounds, data=data)
    return problem.run(settings) if count == 1 else best_of_starts(problem, settings, count)


def diagnose(
    fun: Function,
    x: Any,
    *,
    jac: Callable[..., Any] | bool | str | None = None,
    args: Any = (),
    bounds: Any = None,
    data: Any = None,
    method: object = "gd",
    tol: float | None = None,
) -> Diagnosis:
    """Judge the point `x`, wherever it came from, without moving it.

    Parameters
    ----------
    fun : str or callable
        As for `minimize`.
    x : array, dict, list or pytree
        The point, in any form that `minimize` takes for its start.
    jac, args, bounds, data
        As for `minimize`.
    method : str or rule, default="gd"
        The rule whose stable and best rates are reported.
    tol : float, optional
        Loosens how near `x` must be to the minimum.

    Returns
    -------
    Diagnosis
        The verdict and the measures behind it. Printing it gives a report.

    Examples
    --------
    >>> print(diagnose("x^2 - y^2", [0, 0]).verdict)
    saddle
    """
    problem = Problem(fun, x, jac=jac, args=args, bounds=bounds, data=data, start_name="x")
    if problem.moved_into_bounds:
        raise InputError("x lies outside the bounds")
    return problem.run(make_settings(method=method, tol=tol, max_iter=0)).diagnosis
