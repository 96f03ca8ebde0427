"""Refusing rows of totals and subtotals, each of which would otherwise pass for one huge row of data."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from steepest.arrays import Indices, Vector
from steepest.errors import InputError
from steepest.tables.digest import Digest
from steepest.tables.notation import matches
from steepest.tables.table import Table

_TOTAL = r"(?:sub-? ?)?(?:totals?|totale|sum|summe|gesamt|ergebnis|合计|合計)"
_CAPTION = rf"(?i:(?:.* )?{_TOTAL}(?: .*)?:?|(?:average|mean):?)"
FEWEST_ROWS = 7
FEWEST_TERMS = 5
MOST_COLUMNS = 32
GLIMPSE_ROWS = 64
ROUNDING = 1e-3


def refusing_totals(blocks: Iterable[Table]) -> Iterator[Table]:
    """One file's `blocks`. The last is held back until the rows at both ends of the file are cleared."""
    top = None
    below_top: dict[str, Digest] = defaultdict(Digest)
    above_bottom: dict[str, Digest] = defaultdict(Digest)
    for place, (table, following) in enumerate(pairwise(chain(blocks, [None]))):
        assert table is not None
        top = top or _End.of(table, 0, islice(_columns_of_numbers(table), MOST_COLUMNS))
        for name in top.numbers:
            below_top[name] = below_top[name].plus(_digest(table, name, None if place else 0))
            above_bottom[name] = above_bottom[name].plus(_digest(table, name, -1 if following is None else None))
        if following is None:
            _End.of(table, -1, top.numbers).check(above_bottom)
            top.check(below_top)
        _refuse_subtotals(table, top.numbers)
        yield table


class _End(NamedTuple):
    """The first or the last row of a file."""

    numbers: dict[str, float]
    captioned: bool
    refusal: InputError

    @classmethod
    def of(cls, table: Table, row: int, names: Iterable[str]) -> "_End":
        numbers = {name: float(table.try_numbers(name).values[row]) for name in names}
        return cls(numbers, _has_own_caption(table, row), _refusal(table, [row]))

    def check(self, rest: Mapping[str, Digest]) -> None:
        """It is refused if it sums the `rest` in most columns or, under a caption, sums or averages any."""
        pairs = [(value, rest[name]) for name, value in self.numbers.items() if 0 < abs(value) < math.inf]
        sums = [(value, others) for value, others in pairs if others.present > 1 and _is_near(value, others.total)]
        varied = ((value, others) for value, others in pairs if others.lowest < others.highest)
        averages = any(_is_near(value, others.total / others.present) for value, others in varied)
        # A sum of a few rows, or of mixed signs, may be an ordinary value.
        striking = sum(others.present >= FEWEST_ROWS and abs(value) > 2 * others.largest for value, others in sums)
        if striking >= max(len(pairs) - len(sums), 2) or (self.captioned and (sums or averages)):
            raise self.refusal


def _columns_of_numbers(table: Table) -> Iterator[str]:
    glimpse = table.part(0, min(len(table), GLIMPSE_ROWS))
    return (name for name in table.columns if glimpse.digest(name).present)


def _digest(table: Table, name: str, without_row: int | None) -> Digest:
    if without_row is None:
        return table.digest(name)
    return Digest.of(np.delete(table.try_numbers(name).values, without_row))


def _is_near(value: float, total: float) -> bool:
    return math.isclose(value, total, rel_tol=ROUNDING)


def _has_own_caption(table: Table, row: int) -> bool:
    """A caption that other rows have too is a category."""
    for name, cells in table.columns.items():
        if cells.type == pa.string() and re.fullmatch(_CAPTION, str(cells[row].as_py()).strip()):
            codes = table.distinct(name).codes
            if np.count_nonzero(codes == codes[row]) == 1:
                return True
    return False


def _refuse_subtotals(table: Table, numbers: Collection[str]) -> None:
    for name, cells in table.columns.items():
        if cells.type == pa.string() and name not in numbers:
            text, codes = table.distinct(name)
            if (captions := matches(text, _CAPTION)).any():
                rows = np.flatnonzero(captions[codes])
                if any(_are_subtotals(table.try_numbers(each).values, rows) for each in numbers):
                    raise _refusal(table, rows.tolist())


@np.errstate(all="ignore")
def _are_subtotals(values: Vector, rows: Indices) -> bool:
    """Whether most of the `rows` hold the sum of the group above them, of the group below, or of all groups."""
    terms = np.nan_to_num(values)
    terms[rows] = 0.0
    groups = np.append(0, rows)
    sums, counts = np.add.reduceat(terms, groups), np.add.reduceat(terms != 0, groups, dtype=int)
    summed = np.zeros(len(rows), int)
    for total, count in ((sums[:-1], counts[:-1]), (sums[1:], counts[1:]), (sums.sum(), counts.sum())):
        summed = np.maximum(summed, count * np.isclose(values[rows], total, ROUNDING, 0))
    summed = summed[summed > 1]
    return bool(2 * len(summed) > len(rows) and summed.sum() >= FEWEST_TERMS)


def _refusal(table: Table, rows: Sequence[int]) -> InputError:
    lines = ",".join(str(table.lines[row]) for row in rows)
    them = "it" if len(rows) == 1 else "all such rows"
    return InputError(
        f"{table.where(rows[0])}: this looks like a row of totals. Pass --skip-lines {lines} to leave {them} out."
    )
