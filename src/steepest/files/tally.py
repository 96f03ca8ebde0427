"""Fill values and categories, learned from the training rows a block at a time."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from steepest.arrays import Vector
from steepest.encoding.names import is_number, label_key, listing, natural_order, quoted, tidy
from steepest.files.columns import Categorical, Numeric, Rows
from steepest.files.limits import MOST_CATEGORIES, check_limit
from steepest.files.table import Table


class NumberTally:
    """The weighted mean of a column, and how many of its values are missing."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.total = self.weight = 0.0
        self.missing = 0

    def add(self, table: Table, rows: Rows, weights: Vector | None) -> None:
        if isinstance(rows, slice) and weights is None and table.is_complete(self.name):
            self.total, self.weight = self.total + table.digest(self.name).total, self.weight + len(table)
            return
        values = table.numbers(self.name)[rows]
        if (missing := np.isnan(values)).any():
            self.missing += int(missing.sum())
            values, weights = values[~missing], None if weights is None else weights[~missing]
        with np.errstate(over="ignore"):
            self.total += float(values.sum() if weights is None else values @ weights)
        self.weight += len(values) if weights is None else float(weights.sum())

    def column(self) -> Numeric | None:
        """None if there is nothing to learn from."""
        return Numeric(self.name, self.total / self.weight, self.missing > 0) if self.weight else None


class LabelTally:
    """The weight of each category of a column, under its most usual spelling."""

    def __init__(self, name: str, merge_case: bool, limit: int = MOST_CATEGORIES, advice: str = "") -> None:
        self.name = name
        self.merge_case = merge_case
        self.limit, self.advice = limit, advice
        self.spellings: dict[str, float] = defaultdict(float)
        self.missing = 0
        self.missing_weight = 0.0
        self.doubtful: Counter[str] = Counter()

    def add(self, table: Table, rows: Rows, weights: Vector | None) -> None:
        self._check(len(table.distinct(self.name).text) // 2)
        labels, codes = table.labels(self.name)
        counts = np.bincount(codes[rows], minlength=len(labels))
        totals = counts if weights is None else np.bincount(codes[rows], weights, len(labels))
        gaps = set(table.origin.notation.missing_words(among_numbers=True))
        for label, count, total in zip(labels.to_pylist(), counts.tolist(), totals.tolist(), strict=True):
            if label is None:
                self.missing += count
                self.missing_weight += total
            elif count:
                self.spellings[label] += total
                if label.lower() in gaps:
                    self.doubtful[label] += count
        self._check(len(self.spellings))

    def _settle(self) -> None:
        """A word such as None is a missing value among numbers, and a category among other words."""
        if all(is_number(label) or label in self.doubtful for label in self.spellings):
            while self.doubtful:
                label, count = self.doubtful.popitem()
                self.missing += count
                self.missing_weight += self.spellings.pop(label)

    def _check(self, count: int) -> None:
        check_limit(f"different values in column {quoted(self.name)}", count, self.limit, self.advice)

    def levels(self) -> dict[str, float]:
        """Each category's weight, in natural order, once all the blocks are in."""
        self._settle()
        spelling: dict[str, str] = {}
        weight: dict[str, float] = defaultdict(float)
        for label in sorted(self.spellings, key=lambda label: (-self.spellings[label], label)):
            key = label_key(label, self.merge_case)
            spelling.setdefault(key, tidy(label))
            weight[key] += self.spellings[label]
        return {spelling[key]: weight[key] for key in sorted(spelling, key=natural_order)}

    def column(self) -> Categorical | None:
        """None if all rows are alike."""
        levels = {level: weight for level, weight in self.levels().items() if weight > 0}
        flagged = self.missing_weight > 0
        weights = [*levels.values(), *[self.missing_weight] * flagged]
        if len(weights) < 2:
            return None
        total = sum(weights)
        shares = tuple(weight / total for weight in weights[1:])
        return Categorical(self.name, tuple(levels), shares, flagged, self.merge_case)


def near_duplicates(name: str, levels: Iterable[str]) -> str | None:
    """A sentence on levels that differ only in letter case or a final period, if there are any."""
    keys = {level: label_key(level, merge_case=True) for level in levels}
    counts = Counter(keys.values())
    alike = sorted((level for level, key in keys.items() if counts[key] > 1), key=keys.__getitem__)
    return f"{quoted(name)} has {listing(alike, 4)}, alike but for letter case or a final period." if alike else None
