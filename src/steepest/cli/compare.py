"""`steepest compare`."""

import time
from typing import TYPE_CHECKING, Any

import click

from steepest.cli.descent_flags import FormulaCommand, bounds_flag, descent_flags, json_flag, read_method, start_flag
from steepest.cli.minimize import formula_arguments, formula_fields
from steepest.cli.outcome import finish
from steepest.cli.pictures import check_pictures, picture_flags, pictures
from steepest.cli.terminal import say, say_json
from steepest.cli.values import start_point

if TYPE_CHECKING:
    from steepest.functions.compare import Comparison


@click.command(cls=FormulaCommand, short_help="Compare several methods on a formula.")
@click.argument("formula")
@start_flag
@click.option("--methods", "--method", multiple=True, metavar="A,B,...", help="Such as gd,adam:beta1=0.8,lbfgs.")
@bounds_flag
@descent_flags
@json_flag
@picture_flags(with_data=False)
def compare(formula: str, methods: tuple[str, ...], **flags: Any) -> None:
    """Run several methods on FORMULA from one start, and tabulate where they ended.

    The exit status is 0 if any of them reached a minimum.
    """
    from steepest.functions.compare import DEFAULT_METHODS

    check_pictures(flags)
    names = ",".join(methods).split(",") if methods else DEFAULT_METHODS
    rules = [read_method(name, "--methods") for name in names]
    comparison = _compare(formula.strip(), start_point(flags["start"]), rules, formula_arguments(flags))
    with pictures(comparison, flags):
        if flags["as_json"]:
            each = {
                row["method"]: formula_fields(result) | {"lr": row["lr"], "coordinates": row["coordinates"]}
                for row, result in zip(comparison.rows(), comparison.results.values(), strict=True)
            }
            say_json({**formula_fields(comparison.best), "first": comparison.first, "results": each})
        else:
            say(str(comparison))
    finish(comparison.best.success)


def _compare(formula: str, start: Any, rules: list[Any], arguments: dict[str, Any]) -> "Comparison":
    """One method at a time, so that Ctrl-C keeps the results of those that have ended."""
    from steepest.functions.compare import Comparison, compare

    done = Comparison({}, {})
    for rule in rules:
        began = time.perf_counter()
        try:
            ended = compare(formula, start, [rule], **arguments)
        except KeyboardInterrupt as interrupt:
            if hasattr(interrupt, "result"):
                done.results[str(rule)], done.seconds[str(rule)] = (interrupt.result, time.perf_counter() - began)
            elif not done.results:
                raise
            break
        done.results.update(ended.results)
        done.seconds.update(ended.seconds)
    return done
