"""`steepest minimize`."""

from typing import TYPE_CHECKING, Any

import click

from steepest.cli.descent_flags import (
    Flags,
    FormulaCommand,
    bounds_flag,
    descent_arguments,
    descent_flags,
    json_flag,
    method_flag,
    start_flag,
)
from steepest.cli.outcome import finish, result_fields, say_diagnosis, say_verdict, until_interrupted
from steepest.cli.pictures import check_pictures, picture_flags, pictures
from steepest.cli.terminal import say, say_json, say_table
from steepest.cli.values import named_bounds, start_point

if TYPE_CHECKING:
    from steepest.core.result import Result

_MEASURES = ("remaining", "min_eigenvalue", "max_eigenvalue", "condition_number", "max_stable_lr", "best_lr")


@click.command(cls=FormulaCommand, short_help="Minimise a formula.")
@click.argument("formula")
@start_flag
@click.option("--starts", type=int, help="Try this many seeded starts and list the distinct minima.")
@bounds_flag
@method_flag
@descent_flags
@json_flag
@picture_flags(with_data=False)
def minimize(formula: str, **flags: Any) -> None:
    """Find a minimum of FORMULA, and say whether it is one.

    \b
    steepest minimize "(1 - x)^2 + 100*(y - x^2)^2" --start x=-1.2,y=1
    """
    import steepest

    check_pictures(flags)
    start, arguments = start_point(flags["start"]), formula_arguments(flags)
    result = until_interrupted(lambda: steepest.minimize(formula.strip(), start, **arguments))
    with pictures(result, flags):
        if flags["as_json"]:
            minima = [{"loss": each.fun, "params": each.params} for each in result.minima]
            say_json(formula_fields(result) | ({"minima": minima} if minima else {}))
        else:
            _say_result(result)
    finish(result.success)


def _say_result(result: "Result") -> None:
    say_verdict(result)
    say()
    found = result.minima if len(result.minima) > 1 else (result,)
    headings = [f"minimum {place}" for place in range(1, len(found) + 1)] if len(found) > 1 else ["value"]
    rows = [[name, *(f"{each.x[place]:.15g}" for each in found)] for place, name in enumerate(result.names or ())]
    losses = [["(loss)", *(f"{each.fun:.15g}" for each in found)]] if len(found) > 1 else []
    say_table(["", *headings], rows + losses)
    say()
    say_diagnosis(result)


def formula_fields(result: "Result") -> dict[str, Any]:
    diagnosis = {name: getattr(result.diagnosis, name) for name in _MEASURES}
    return {**result_fields(result), "params": result.params, "diagnosis": diagnosis}


def formula_arguments(flags: Flags) -> dict[str, Any]:
    bounds = {"bounds": named_bounds(flags["bounds"])} if flags["bounds"] else {}
    return descent_arguments(flags) | bounds
