"""Printing. Whatever came from a user's file or formula is shown as text, never as markup or escape codes."""

import json
import math
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import Console

NOT_A_MINIMUM = 1
BAD_INPUT = 2
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """`text` with control characters spelled out, line ends and tabs excepted."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def _console(stderr: bool = False) -> "Console":
    from rich.console import Console

    # Rich would break figures to fit a narrow terminal, so wrapping is left to the terminal itself.
    width = None if stderr else 10_000
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False, soft_wrap=True)


def say(text: str = "", style: str | None = None) -> None:
    _console().print(printable(text), style=style)


def complain(text: str) -> None:
    print(printable(text), file=sys.stderr)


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
    print(json.dumps(_finite(content), indent=2))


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
    if quiet or not sys.stderr.isatty():
        yield lambda rows: None
        return
    from rich.text import Text

    with _console(stderr=True).status(Text(printable(task))) as status:
        yield lambda rows: status.update(Text(f"{printable(task)}: {rows:,} rows"))
