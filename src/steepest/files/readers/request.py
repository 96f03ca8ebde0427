"""What a caller knows about a file before it is read."""

from dataclasses import dataclass, field

from steepest.files.budget import Budget
from steepest.files.notation import Notation


@dataclass(frozen=True)
class Request:
    """The reading flags, and what the caller is looking for.

    The header is the row that holds the `wanted` names. Columns in `as_written` are kept as text.
    A column that a format sets apart from the data is read only if it is among either, or `listed` by some flag.
    `saved_notation` and `saved_names` come from a model, for what the file itself leaves open:
    `saved_names` has a list of names for each width that a file with no header may have.
    """

    encoding: str = "utf-8"
    delimiter: str | None = None
    sheet: str | None = None
    no_header: bool = False
    header_line: int | None = None
    names: tuple[str, ...] = ()
    skip_lines: frozenset[int] = frozenset()
    no_quotes: bool = False
    ragged: bool = False
    keep_totals: bool = False
    notation: Notation = field(default_factory=Notation)
    wanted: tuple[str, ...] = ()
    as_written: tuple[str, ...] = ()
    listed: tuple[str, ...] = ()
    saved_notation: Notation = field(default_factory=Notation)
    saved_names: tuple[tuple[str, ...], ...] = ()
    budget: Budget = field(default_factory=Budget)

    @property
    def mentioned(self) -> tuple[str, ...]:
        return *self.wanted, *self.as_written, *self.listed
