"""Why a run stopped, and whether that is a minimum: two separate answers."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING

from steepest.descent.diagnosis import Diagnosis
from steepest.descent.rules import GD, Rule

if TYPE_CHECKING:
    from steepest.descent.driver import Run


class Verdict(StrEnum):
    """Where a run ended. Only `minimum` is a success."""

    MINIMUM = "minimum"
    SADDLE = "saddle"
    FLAT = "flat"
    UNBOUNDED = "unbounded"
    DIVERGED = "diverged"
    STALLED = "stalled"
    UNFINISHED = "unfinished"


class Stop(StrEnum):
    """Why the loop ended."""

    ARRIVED = "tolerance"
    GRADIENT = "gtol"
    VALUE = "ftol"
    ITERATIONS = "max_iter"
    NO_STEP = "no_step"
    NOT_FINITE = "not_finite"
    CALLBACK = "callback"
    INTERRUPTED = "interrupted"


@dataclass(frozen=True)
class Evidence:
    """What an objective can show about a point.

    `verdict` is None when the point is nothing special, so that the course of the run must explain it.
    `remaining` is how far the value may still fall, and `threshold` how little counts as arrived.
    `spectrum` gives the smallest and largest Hessian eigenvalue in the user's coordinates, on request.
    """

    verdict: Verdict | None = None
    message: str = ""
    advice: str = ""
    remaining: float = math.inf
    remaining_is_bound: bool = False
    threshold: float = math.nan
    spectrum: Callable[[], tuple[float, float]] | None = None


def judge(run: "Run") -> Diagnosis:
    """The verdict on an ended run. A run that diverged or was interrupted is moved back to its best point."""
    diverged = _diverged(run)
    if diverged or run.stop is Stop.INTERRUPTED:
        run.point = run.best
        run.shown = run.objective.present(run.best)
    evidence = Evidence() if run.stop is Stop.INTERRUPTED else run.objective.examine(run)
    rule = run.settings.rule if isinstance(run.settings.rule, Rule) else GD()
    if evidence.verdict is not None:
        verdict, message, advice = evidence.verdict, evidence.message, evidence.advice
    elif diverged:
        verdict, message, advice = _explain_divergence(run, rule, evidence)
    else:
        verdict, message, advice = _explain_stop(run)
    return Diagnosis(verdict, message, advice, run.shown.gradient, run.smoothness, rule, evidence)


def _diverged(run: "Run") -> bool:
    if not run.settings.textbook:
        return False
    rise = run.point.value - run.best.value
    return run.stop is Stop.NOT_FINITE or rise > max(run.start.value - run.best.value, 0.0)


def _explain_divergence(run: "Run", rule: Rule, evidence: Evidence) -> tuple[Verdict, str, str]:
    limit, largest = rule.stable_limit(), evidence.spectrum()[1] if evidence.spectrum else math.nan
    rate = (run.settings.lr or 1.0) / 10 if limit is None or not largest > 0 else 0.5 * limit / largest
    message = f"The steps blew up at lr={run.settings.lr:g}; lr={rate:.2g} would be stable."
    return Verdict.DIVERGED, message, f'Use lr={rate:.2g}, or lr="auto".'


def _explain_stop(run: "Run") -> tuple[Verdict, str, str]:
    if run.stop in (Stop.NO_STEP, Stop.ARRIVED):
        return (
            Verdict.STALLED,
            "No step helps, though this is not shown to be a minimum.",
            "Try another start.",
        )
    cause, advice = {
        Stop.CALLBACK: ("The callback stopped the run", "Let it run longer."),
        Stop.INTERRUPTED: ("Interrupted", "Start again from this point, the best so far."),
        Stop.GRADIENT: ("The gradient fell below gtol", "Lower gtol, or leave it out."),
        Stop.VALUE: ("The change in the value fell below ftol", "Lower ftol, or leave it out."),
    }.get(run.stop, ("Reached max_iter", 'Raise max_iter, or leave method and lr at "auto".'))
    return Verdict.UNFINISHED, f"{cause} after {run.iteration:,} iterations, short of a minimum.", advice
