"""Running a descent to its end or to Ctrl-C, and telling how it ended."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

import click

from steepest.cli.terminal import NOT_A_MINIMUM, say

if TYPE_CHECKING:
    from steepest.core.result import Result


def until_interrupted(descend: Callable[[], Any]) -> Any:
    """What `descend` returns or, after Ctrl-C, its best result so far."""
    try:
        return descend()
    except KeyboardInterrupt as interrupt:
        if not hasattr(interrupt, "result"):
            raise
        return interrupt.result


def result_fields(result: "Result") -> dict[str, Any]:
    return {
        "verdict": str(result.verdict),
        "message": result.message,
        "loss": float(result.fun),
        "method": result.method,
        "iterations": int(result.nit),
        "evaluations": int(result.nfev),
        "gradient_norm": float(result.diagnosis.gradient_norm),
    }


def say_verdict(result: "Result") -> None:
    say(f"Verdict: {result.verdict}", style="bold green" if result.success else "bold yellow")
    say(result.message)
    steps = f"{result.nit:,} iteration{'s' * (result.nit != 1)} of {result.method}"
    # A run that diverged gives its best point, not its last.
    diverged = result.verdict == "diverged"
    say(f"Best loss {result.fun:.10g} in {steps}." if diverged else f"Loss {result.fun:.10g} after {steps}.")


def say_diagnosis(result: "Result") -> None:
    for name, value, note in result.diagnosis.measures():
        say(f"{name:<24}{value:<13}{note}".rstrip())


def finish(success: bool) -> NoReturn:
    click.get_current_context().exit(0 if success else NOT_A_MINIMUM)
