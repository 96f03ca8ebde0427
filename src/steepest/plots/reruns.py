"""Running a descent again, at another rate or to see the steps that its history has thinned away."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from steepest.arrays import Array, Vector
from steepest.blackbox.smooth import SmoothObjective
from steepest.blackbox.solve import parts, solve
from steepest.core.driver import iterate
from steepest.core.history import History
from steepest.core.objective import Point
from steepest.core.result import Result
from steepest.core.run import Run
from steepest.core.settings import Settings
from steepest.functions.callables.objective import CallableObjective
from steepest.functions.curves.objective import CurveObjective
from steepest.functions.formula.objective import FormulaObjective

REPLAY_SECONDS = 1.0


def _new_objective(old: Any, settings: Settings, x: Vector) -> tuple[SmoothObjective, Point]:
    """An objective for another run, which leaves the `old` one untouched, and its start."""
    new: SmoothObjective
    if isinstance(old, FormulaObjective):
        new = FormulaObjective(old.function, x.copy(), settings, old.proximal)
    elif isinstance(old, CallableObjective):
        new = CallableObjective(old.function, old.data, old.args, x.copy(), settings, old.proximal)
    else:
        assert isinstance(old, CurveObjective)
        new = old.problem.objective(settings, start=x.copy())
    return new, new.begin()


def solve_again(old: Any, settings: Settings, x: Vector) -> Result:
    """Another run from `x`, with its verdict."""
    if not isinstance(old, SmoothObjective):
        from steepest.linear.training import train

        return train(old.problem, old.penalty, settings, old.loss_scale, x)
    objective, start = _new_objective(old, settings, x)
    return solve(objective, start, settings)


def rerun(result: Result, settings: Settings) -> Run:
    """From the same start, without a verdict."""
    old: Any = result.objective
    with np.errstate(all="ignore"):
        if not isinstance(old, SmoothObjective):
            from steepest.linear.landscape import another_run

            return another_run(old, settings, result.history.path[0])
        objective, start = _new_objective(old, settings, result.history.path[0])
        run = Run.begin(objective, settings, start)
        make_stepper, termination, certifier = parts(objective, start)
        iterate(run, make_stepper, termination, certifier.escape)
    return run


def with_early_steps(result: Result) -> Result:
    """A long run keeps only even steps, which hides a zigzag and the first, largest moves."""
    history = result.history
    if result.objective is None or result.settings is None or len(history) > result.nit:
        return result
    deadline = time.perf_counter() + REPLAY_SECONDS
    changes: dict[str, Any] = {"progress": False, "callback": lambda _: time.perf_counter() > deadline}
    run = rerun(result, replace(result.settings, max_iter=len(history.path) - 1, **changes))
    early = run.recorder.history()
    _, ours, theirs = np.intersect1d(early.iteration, history.iteration, return_indices=True)
    # A function that is random, or has changed since, does not repeat its run.
    if not np.allclose(early.loss[ours], history.loss[theirs], rtol=1e-6, atol=0):
        return result
    return replace(result, history=_spliced(early, history))


def _spliced(early: History, whole: History) -> History:
    def joined(name: str) -> Array:
        clock = whole.path_iteration if name.startswith("path") else whole.iteration
        return np.concatenate([getattr(early, name), getattr(whole, name)[clock > early.iteration[-1]]])

    return replace(whole, **{name: joined(name) for name, column in vars(whole).items() if column is not None})
