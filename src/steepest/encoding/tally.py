"""One column's fill value or levels, counted over any number of blocks. Rows of no weight do not count."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import numpy as np

from steepest.arrays import Array, Mask, Vector
from steepest.encoding.names import is_number, label_key, natural_order, quoted, tidy
from steepest.encoding.tabular import Selection, Tabular
from steepest.errors import check_limit

MOST_CATEGORIES = 1_000_000
MOST_CLASSES = 10_000
# The usual least number of rows for each coefficient.
RARE_BELOW = 10
NEW_LEVEL_CHANCE = 0.01
# Words are faults in a column that is mostly numbers, unless it has so few values that it may be categories.
MOSTLY = 0.9
FEW_VALUES = 13


def automatic_frequency(counts: Array) -> int:
    """The least number of rows that a level of text needs to stay out of the pool, from all the levels' `counts`.

    The share of rows whose level occurs once estimates the chance that the next row brings a new one
    (Good, 1953). Only such open-ended columns are pooled, so a design with a few rows in each group is not.
    """
    singles = np.count_nonzero(counts == 1)
    return RARE_BELOW if singles >= max(RARE_BELOW, NEW_LEVEL_CHANCE * counts.sum()) else 1


@dataclass
class NumberTally:
    """The weighted sum of a column, and the number of values that are `missing`."""

    name: str
    dates: bool = False
    total: float = 0.0
    weight: float = 0.0
    missing: int = 0

    def add(self, table: Tabular, rows: Selection, weights: Vector | None) -> Mask | None:
        """Gives the rows that miss a value, if there are any."""
        if isinstance(rows, slice) and weights is None and not self.dates and table.is_complete(self.name):
            self.total, self.weight = self.total + table.total(self.name), self.weight + len(table)
            return None
        values = (table.days(self.name) if self.dates else table.numbers(self.name))[rows]
        missing = gaps = np.isnan(values)
        if gaps.any():
            missing = gaps if weights is None else gaps & (weights > 0)
            values, weights = values[~gaps], None if weights is None else weights[~gaps]
        with np.errstate(over="ignore"):
            self.total += float(values.sum() if weights is None else values @ weights)
        self.weight += len(values) if weights is None else float(weights.sum())
        self.missing += int(np.count_nonzero(missing))
        return missing if missing.any() else None

    def merge(self, other: Self) -> None:
        self.total += other.total
        self.weight += other.weight
        self.missing += other.missing


@dataclass
class LabelTally:
    """The rows and the weight of each spelling in a column. None stands for the missing cells.

    Unless they are `exact`, spellings such as 1 and 1.0 are one level. Levels follow `order`, and then natural order.
    """

    name: str
    merge_case: bool = False
    exact: bool = False
    order: Sequence[str] = ()
    limit: int = MOST_CATEGORIES
    counts: dict[str | None, int] = field(default_factory=lambda: defaultdict(int))
    weights: dict[str | None, float] = field(default_factory=lambda: defaultdict(float))
    doubtful: set[str] = field(default_factory=set)

    @property
    def missing(self) -> int:
        return self.counts.get(None, 0)

    def add(self, table: Tabular, rows: Selection, weights: Vector | None) -> Mask | None:
        """Gives the rows that miss a value, if there are any."""
        text, codes, missing, doubtful = table.labels(self.name)
        codes = codes[rows]
        counts = np.bincount(codes if weights is None or weights.all() else codes[weights > 0], minlength=len(text))
        totals = counts if weights is None else np.bincount(codes, weights, len(text))
        used = np.flatnonzero(counts)
        labels = [None if gap else text[code] for code, gap in zip(used.tolist(), missing[used].tolist(), strict=True)]
        self._count(zip(labels, counts[used].tolist(), totals[used].tolist(), strict=True))
        self.doubtful.update(text[code] for code in np.flatnonzero(doubtful & ~missing))
        if not counts[missing].any():
            return None
        return missing[codes] if weights is None else missing[codes] & (weights > 0)

    def merge(self, other: Self) -> None:
        self._count((label, count, other.weights[label]) for label, count in other.counts.items())
        self.doubtful |= other.doubtful

    def _count(self, spellings: Iterable[tuple[str | None, int, float]]) -> None:
        for label, count, weight in spellings:
            self.counts[label] += count
            self.weights[label] += weight
        check_limit(
            f"different values in column {quoted(self.name)}", len(self.counts) - bool(self.missing), self.limit
        )

    def settle(self) -> None:
        """Once all the blocks are in, move each level's counts to its most usual spelling."""
        if self.exact:
            return
        labels = [label for label in self.counts if label is not None]
        among_numbers = all(is_number(label) or label in self.doubtful for label in labels)
        spelling: dict[str, str] = {}
        for label in sorted(labels, key=lambda label: (-self.weights[label], label)):
            gap = among_numbers and label in self.doubtful
            level = None if gap else spelling.setdefault(label_key(label, self.merge_case), tidy(label))
            if level != label:
                self.counts[level] += self.counts.pop(label)
                self.weights[level] += self.weights.pop(label)

    def levels(self, min_frequency: int = 1) -> list[str]:
        """Those with at least `min_frequency` rows, in order."""
        key = str if self.exact else partial(label_key, merge_case=self.merge_case)
        found = {key(level): level for level, n in self.counts.items() if level is not None and n >= min_frequency}
        first = [found.pop(label) for label in map(key, self.order) if label in found]
        return first + [found[label] for label in sorted(found, key=natural_order)]
