"""Printing. Whatever came from a user's file or formula is shown as text, never as markup or escape codes."""

import json
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from steepest.text import is_terminal, printable

if TYPE_CHECKING:
    from rich.console import Console

NOT_A_MINIMUM = 1
BAD_INPUT = 2
LAYOUT = "\n\t"


def _console(stderr: bool = False) -> "Console":
    from rich.console import Console

    # Rich would break figures to fit a narrow terminal, so wrapping is left to the terminal itself.
    width = None if stderr else 10_000
    console = Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False, soft_wrap=True)
    vars(console)["on_broken_pipe"] = _pass_on_broken_pipe
    return console


def _pass_on_broken_pipe() -> None:
    """Rich would exit with status 1, which is a verdict's."""
    raise BrokenPipeError


def say(text: str = "", style: str | None = None) -> None:
    _console().print(printable(text, LAYOUT), style=style)


def complain(text: str) -> None:
    print(printable(text, LAYOUT), file=sys.stderr)


def say_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """The first column holds text and the rest numbers."""
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, padding=(0, 1))
    for place, heading in enumerate(headings):
        table.add_column(Text(printable(heading)), justify="right" if place else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    _console().print(table, soft_wrap=False)


def say_json(content: dict[str, Any]) -> None:
    print(json.dumps(_finite(content), indent=2), flush=True)


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


@contextmanager
def working(task: str, quiet: bool = False) -> Iterator[Callable[[int], object]]:
    """Shows `task` on a terminal, and gives something to tell how many rows are done."""
    if quiet or not is_terminal(sys.stderr):
        yield lambda rows: None
        return
    from rich.text import Text

    with _console(stderr=True).status(Text(printable(task))) as status:
        yield lambda rows: status.update(Text(f"{printable(task)}: {rows:,} rows"))
