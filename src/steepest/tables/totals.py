"""Noticing a row of totals below the data, which would otherwise be fitted as one huge row."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from steepest.arrays import Vector
from steepest.errors import InputError
from steepest.rows.shelf import Shelf
from steepest.tables.notation import is_numeric
from steepest.tables.table import Table

_CAPTION = r"(?i)(grand |sub-?)?(totals?|totale|sum|summe|gesamt|average|mean|合计|合計):?"
FEWEST_ROWS = 8
MOST_COLUMNS = 16


@dataclass
class _Above:
    """The numbers of a column above its `last`."""

    last: float
    total: float = 0.0
    count: int = 0
    nonzero: int = 0
    largest: float = 0.0

    def add(self, values: Vector) -> None:
        if (missing := np.isnan(values)).any():
            values = values[~missing]
        with np.errstate(all="ignore"):
            self.total += float(values.sum())
        self.count += len(values)
        self.nonzero += int(np.count_nonzero(values != 0))
        self.largest = max(self.largest, values.max(initial=0.0), -values.min(initial=0.0))

    def gives(self, divisor: int = 1) -> bool:
        return math.isclose(self.last, self.total / max(divisor, 1), rel_tol=1e-3)

    @property
    def telling(self) -> bool:
        """Whether being the sum would show anything."""
        return self.nonzero > 2 and abs(self.last) > 2 * self.largest


def refuse_totals_row(shelf: Shelf[Table], file: range) -> None:
    """The last row of the blocks in `file` is refused if it is called a total, or sums the rows above."""
    last = shelf[file[-1]]
    if last.origin.format in ("Parquet", "LIBSVM"):
        return
    captioned = any(_is_caption(shelf, file, name) for name in _captions(last))
    columns = dict(islice(_last_numbers(last), None if captioned else MOST_COLUMNS))
    rows = 0
    for index in file:
        table = shelf[index]
        rows += len(table)
        for name, above in columns.items():
            above.add(table.try_numbers(name).values[: len(table) - (index == file[-1])])
    sums = sum(above.gives() and above.telling for above in columns.values())
    others = sum(not above.gives() for above in columns.values())
    named = captioned and rows >= 3 and any(each.gives() or each.gives(each.count) for each in columns.values())
    if named or (rows >= FEWEST_ROWS and sums >= max(others, 2)):
        raise InputError(
            f"{last.where(-1)}: this looks like a row of totals. Pass --skip-lines {last.lines[-1]} to leave it out."
        )


def _last_numbers(table: Table) -> Iterator[tuple[str, _Above]]:
    for name in table.columns:
        if math.isfinite(last := table.try_numbers(name).values[-1]) and last != 0:
            yield name, _Above(last)


def _captions(table: Table) -> Iterator[str]:
    for name, cells in table.columns.items():
        if not is_numeric(cells) and re.fullmatch(_CAPTION, str(cells[-1].as_py()).strip()):
            yield name


def _is_caption(shelf: Shelf[Table], file: range, name: str) -> bool:
    """Whether the column's last cell is the only one like it."""
    text, codes = shelf[file[-1]].distinct(name)
    if np.count_nonzero(codes == codes[-1]) > 1:
        return False
    return all(shelf[index].distinct(name).text.index(text[codes[-1]]).as_py() < 0 for index in file[:-1])
