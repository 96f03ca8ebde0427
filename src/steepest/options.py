"""Options as messages name them: as keywords in Python, and as a front end such as the command line spells them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple


class Option(NamedTuple):
    """A keyword of the Python interface, and the value that a message suggests for it, if any."""

    name: str
    value: object = None

    def as_keyword(self) -> str:
        if self.value is None:
            return self.name
        shown = f"{self.value:g}" if isinstance(self.value, float) else repr(self.value).replace("'", '"')
        return f"{self.name}={shown}"


Spelling = Callable[[Option], str | None]
"""Gives None for an option that the front end does not offer."""

_spelling: ContextVar[Spelling] = ContextVar("spelling", default=Option.as_keyword)


def option(name: str, value: object = None) -> str:
    """How the user would write this option: `option("lr", 0.5)` is `lr=0.5`, or `--lr 0.5` in a command.

    Call it when the message is made, not at import.
    """
    wanted = Option(name, value)
    return _spelling.get()(wanted) or wanted.as_keyword()


def is_offered(name: str) -> bool:
    """Whether the user can set this option at all. A command has no `jac`, for instance."""
    return _spelling.get()(Option(name)) is not None


@contextmanager
def spelled_by(spelling: Spelling) -> Iterator[None]:
    token = _spelling.set(spelling)
    try:
        yield
    finally:
        _spelling.reset(token)
