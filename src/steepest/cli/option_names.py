"""The flags by which a command's messages name the library's options."""

import click

from steepest.options import Option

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
