"""The library's messages name Python's arguments. These name the flags, and leave users' own names alone."""

import re
from typing import TYPE_CHECKING

import click

from steepest.options import Option

if TYPE_CHECKING:
    from steepest.core.result import Result

_NAMED_ALIKE = (
    *("batch_size", "bounds", "cv", "ftol", "gtol", "lr", "max_iter", "method", "n_jobs"),
    *("schedule", "start", "starts", "tol"),
)
_FLAGS = {name: "--" + name.replace("_", "-") for name in _NAMED_ALIKE}
_FLAGS |= {"random_state": "--seed", "x0": "--start"}
_PHRASES = {
    "add a schedule": "add a --schedule",
    "leave method": "leave --method",
    ' at "auto"': " at auto",
    ", compute it in float64, or supply jac": "",
}
_WITH_VALUE = re.compile(r'\b(lr|method)="?([\w.+-]*\w)"?')
_BARE = re.compile(r"(?<![\w-])(max_iter|lr|gtol|ftol|tol|batch_size)\b")


# Keywords whose flag has another name, and arguments that a command takes from its file.
_RENAMED = {"random_state": "seed", "x0": "start", "coef_init": "start", "sample_weight": "weight"}
_FROM_THE_FILE = {"X": "the features", "y": "the target"}


def as_flag(option: Option) -> str | None:
    """`option` as the running command takes it, or None if it has no such flag."""
    name, value = option
    if name in _FROM_THE_FILE:
        return _FROM_THE_FILE[name]
    if name == "C":  # Advice names --alpha, which every model takes.
        return None
    flag = "--" + _RENAMED.get(name, name).replace("_", "-")
    offered = {each for known in click.get_current_context().command.params for each in known.opts}
    if flag not in offered and f"{flag}s" not in offered:  # `compare` takes --methods.
        return None
    flag += "s" * (flag not in offered)
    if value is None or value is True:
        return flag
    return f"{flag} {value:g}" if isinstance(value, float) else f"{flag} {value}"


def _advice_in_flags(advice: str) -> str:
    """For text that holds none of the user's names."""
    advice = re.sub("|".join(map(re.escape, _PHRASES)), lambda found: _PHRASES[found[0]], advice)
    return _BARE.sub(lambda found: _FLAGS[found[0]], _WITH_VALUE.sub(r"--\1 \2", advice))


def reword_result(result: "Result") -> "Result":
    """In place, so that pictures and reports say the same as the terminal."""
    diagnosis = result.diagnosis
    message = re.sub(
        r"^(Reached |The [\w ]+ fell below )(max_iter|gtol|ftol)\b",
        lambda found: found[1] + _FLAGS[found[2]],
        diagnosis.message,
    )
    diagnosis.conclude(diagnosis.verdict, message, _advice_in_flags(diagnosis.advice))
    return result
