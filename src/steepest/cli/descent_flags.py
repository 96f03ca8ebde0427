"""The flags that every descent shares."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import click

from steepest.cli.values import number, with_settings

Flags = Mapping[str, Any]
Decorator = Callable[[Any], Any]


def together(options: Sequence[Decorator]) -> Decorator:
    """One decorator that adds `options` in this order."""

    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


class FormulaCommand(click.Command):
    """A command whose formula may begin with a minus sign."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        signed = (arg.startswith("-") and not arg.startswith("--") and arg != "-h" for arg in args)
        return super().parse_args(ctx, [" " * sign + arg for sign, arg in zip(signed, args, strict=True)])


json_flag = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
start_flag = click.option(
    "--start", multiple=True, required=True, metavar="x=A,y=B", help="Where to start, by name or in order."
)
bounds_flag = click.option("--bounds", multiple=True, metavar="x=LOW:HIGH,...", help="Limits; either may be left out.")
method_flag = click.option(
    "--method",
    metavar="NAME",
    help="auto (default), gd, sgd, momentum, nesterov, adagrad, rmsprop, adam or lbfgs. "
    "Settings follow colons: adam:beta1=0.8.",
)
descent_flags = together(
    [
        click.option("--lr", metavar="RATE", help="auto (default), or a number for the textbook method."),
        click.option(
            "--schedule",
            metavar="NAME",
            help="step, exponential, inverse_time or cosine. Settings follow colons: step:every=10.",
        ),
        click.option("--max-iter", type=int, help="The most steps, or epochs when there are batches."),
        click.option("--tol", type=float, help="When to stop; 0 runs exactly --max-iter steps."),
        click.option("--gtol", type=float, help="Stop when the gradient's norm is below this."),
        click.option("--ftol", type=float, help="Stop when the loss changes by less than this."),
        click.option("--seed", "--random-state", "random_state", type=int, help="For random choices; 0 by default."),
    ]
)
_PASSED_ON = ("max_iter", "tol", "gtol", "ftol", "random_state", "batch_size", "shuffle", "starts")


def read_method(text: str, flag: str = "--method") -> Any:
    from steepest.core.rules import METHODS

    kinds = {name: type(rule) for name, rule in METHODS.items() if name not in ("gd", "sgd")}
    return with_settings(flag, text, kinds)


def descent_arguments(flags: Flags) -> dict[str, Any]:
    """Keyword arguments for the flags that were given, so that every default is the library's."""
    from steepest.core import schedules

    arguments = {name: flags[name] for name in _PASSED_ON if flags.get(name) is not None}
    if flags.get("method"):
        arguments["method"] = read_method(flags["method"])
    if flags["lr"]:
        arguments["lr"] = number("--lr", flags["lr"], ["auto"])
    if flags["schedule"]:
        kinds = {
            "step": schedules.StepDecay,
            "exponential": schedules.ExponentialDecay,
            "inverse_time": schedules.InverseTimeDecay,
            "cosine": schedules.CosineDecay,
        }
        arguments["schedule"] = with_settings("--schedule", flags["schedule"], kinds)
    return {**arguments, "progress": sys.stderr.isatty()}
