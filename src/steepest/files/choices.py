"""The columns that the user named."""

from collections.abc import Sequence
from dataclasses import dataclass

from steepest.files.table import Table


@dataclass(frozen=True)
class Choices:
    """`case` is "merge", "keep" or None for categories in another case."""

    target: str
    weight: str | None = None
    offset: str | None = None
    features: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    case: str | None = None

    @property
    def roles(self) -> list[str]:
        return [name for name in (self.target, self.weight, self.offset) if name is not None]


def find_listed(table: Table, lists: Sequence[str]) -> list[str]:
    """The columns in comma-separated `lists`. A name with a comma in it stays whole."""
    parts = ([text] if table.lookup(text) else text.split(",") for text in lists)
    return table.find(name.strip() for names in parts for name in names if name.strip())
