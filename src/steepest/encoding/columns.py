"""How a table's columns become a matrix. An encoding treats each row alone, so it serves any block of rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from steepest.arrays import Array, Indices, Mask, Matrix, Vector
from steepest.encoding.gaps import Gaps
from steepest.encoding.names import is_number, label_key, quoted
from steepest.encoding.tabular import ALL_ROWS, Labels, Selection, Tabular, count_selected
from steepest.errors import InputError
from steepest.lazy import cached_property
from steepest.options import option

UNSEEN = -1
# Rows are held sparse when they are wider than this and mostly zeros.
WIDEST_DENSE = 32
SPARSE_BELOW = 0.3


class Entry(NamedTuple):
    """One number a row: `values`, in the feature at `places`."""

    places: Array | int
    values: Vector | Mask | np.bool


class Guess(NamedTuple):
    """The `rows`, among those encoded, that the `column` at `start` had no value or no known level for."""

    column: "Numeric | Categorical"
    name: str
    start: int
    rows: Indices


def refuse_missing(table: Tabular, name: str, rows: Selection, missing: Mask | np.bool) -> None:
    if missing.any():
        row = int(np.arange(len(table))[rows][np.argmax(missing)])
        raise InputError(
            f"{table.where(row)}: column {quoted(name)} is missing (NaN). "
            f"Supply it, or fit with {option('missing', 'fill')} or {option('missing', 'drop')}."
        )


@dataclass(frozen=True)
class Numeric:
    """A missing value becomes `fill`, or is an error if that is None. `flagged` adds a feature for it.

    With `dates`, the numbers are days.
    """

    name: str
    fill: float | None = None
    flagged: bool = False
    dates: bool = False

    @property
    def features(self) -> list[str]:
        return [self.name, f"{self.name} (missing)"] if self.flagged else [self.name]

    def encode(self, table: Tabular, name: str, rows: Selection, start: int) -> tuple[list[Entry], Mask | np.bool]:
        """The entries of features from `start` on, and the rows that were filled."""
        values = (table.days(name) if self.dates else table.numbers(name))[rows]
        missing = np.isnan(values) if self.dates or not table.is_complete(name) else np.False_
        if self.fill is None:
            refuse_missing(table, name, rows, missing)
        elif missing.any():
            values = np.where(missing, self.fill, values)
        return [Entry(start, values), *[Entry(start + 1, missing)] * self.flagged], missing


@dataclass(frozen=True)
class Categorical:
    """A feature for each of `levels` but the first, one for all other values if `pooled`, and one for a missing
    value if `flagged`.

    `shares` is each feature's mean in training, which stands in for a value that has no feature. If the column
    is `required`, a missing value is an error instead. `exact` levels are values of a frame, so one that is
    spelled like a file's missing value, such as NA, is still that level.
    """

    name: str
    levels: tuple[str, ...]
    shares: tuple[float, ...]
    flagged: bool = False
    merge_case: bool = False
    pooled: bool = False
    required: bool = False
    exact: bool = False

    @property
    def features(self) -> list[str]:
        extra = [f"{self.name} (other)"] * self.pooled + [f"{self.name} (missing)"] * self.flagged
        return [f"{self.name}={level}" for level in self.levels[1:]] + extra

    @cached_property
    def _by_spelling(self) -> dict[str, int]:
        return {level: code for code, level in enumerate(self.levels)}

    @cached_property
    def _by_key(self) -> dict[str, int]:
        return {label_key(level, self.merge_case): code for code, level in enumerate(self.levels)}

    @cached_property
    def _all_numbers(self) -> bool:
        return all(map(is_number, self.levels))

    def match(self, labels: Labels) -> tuple[Indices, Mask]:
        """For each of `labels`: its place among the levels, the pool and the flag, or UNSEEN; and if it is missing."""
        codes = np.array([self._by_spelling.get(label, UNSEEN) for label in labels.text], np.intp)
        unknown, other = codes == UNSEEN, len(self.levels) if self.pooled else UNSEEN
        missing = labels.missing & (unknown | (not self.exact)) | labels.doubtful & unknown & self._all_numbers
        for place in np.flatnonzero(unknown & ~missing):
            codes[place] = self._by_key.get(label_key(labels.text[place], self.merge_case), other)
        codes[missing] = len(self.levels) + self.pooled if self.flagged else UNSEEN
        return codes, missing

    def encode(self, table: Tabular, name: str, rows: Selection, start: int) -> tuple[list[Entry], Mask | np.bool]:
        """The entry of features from `start` on, and the rows that have no feature and are not the baseline."""
        labels = table.labels(name)
        (codes, missing), held = self.match(labels), labels.codes[rows]
        unseen = (codes == UNSEEN).take(held) if UNSEEN in codes else np.False_
        if self.required and unseen.any():
            refuse_missing(table, name, rows, missing[held])
        places = (start + np.maximum(codes - 1, 0)).astype(np.int32)
        return [Entry(places.take(held), (codes > 0).take(held))], unseen


@dataclass(frozen=True)
class Encoding:
    """Features from columns that are matched by name."""

    columns: tuple[Numeric | Categorical, ...]

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def features(self) -> list[str]:
        return [feature for column in self.columns for feature in column.features]

    @property
    def width(self) -> int:
        return len(self.features)

    def matrix(self, table: Tabular, rows: Selection = ALL_ROWS, weights: Vector | None = None) -> Any:
        """A dense array, or CSR where there are many categories.

        A row with no known level gets the training shares of all the levels, unless its weight is zero.
        """
        matrix, guesses = self._encode(table, rows)
        for column, _, start, unseen in guesses:
            if isinstance(column, Categorical):
                unseen = unseen if weights is None else unseen[weights[unseen] > 0]
                matrix = _with_shares(matrix, unseen, start, np.array(column.shares))
        return matrix

    def scores(self, table: Tabular, coef: Matrix, gaps: Gaps, rows: Selection = ALL_ROWS) -> Matrix:
        """`matrix @ coef.T`, at no cost for unseen levels. `gaps` counts them, and the values that were filled."""
        matrix, guesses = self._encode(table, rows)
        scores: Matrix = matrix @ coef.T
        for column, name, start, guessed in guesses:
            if isinstance(column, Numeric):
                gaps.filled[name] += len(guessed)
                continue
            scores[guessed] += coef[:, start : start + len(column.shares)] @ np.array(column.shares)
            text, codes, *_ = table.labels(name)
            for code, count in zip(*np.unique(codes[rows][guessed], return_counts=True), strict=True):
                gaps.add(name, text[code], int(count))
        return scores

    def _encode(self, table: Tabular, rows: Selection) -> tuple[Any, list[Guess]]:
        """The matrix in which an unseen level is all zeros."""
        guesses = []

        def entries() -> Iterator[Entry]:
            start = 0
            for column, name in zip(self.columns, table.find_distinct(self.names), strict=True):
                found, guessed = column.encode(table, name, rows, start)
                if guessed.any():
                    guesses.append(Guess(column, name, start, np.flatnonzero(guessed)))
                yield from found
                start += len(column.shares) if isinstance(column, Categorical) else len(found)

        count = count_selected(table, rows)
        per_row = sum(1 + column.flagged if isinstance(column, Numeric) else 1 for column in self.columns)
        if self.width > WIDEST_DENSE and per_row < SPARSE_BELOW * self.width:
            return _sparse(entries(), count, per_row, self.width), guesses
        return _dense(entries(), count, self.width), guesses


def _dense(entries: Iterator[Entry], count: int, width: int) -> Matrix:
    columns = np.zeros((width, count))
    for places, values in entries:
        if isinstance(places, int):
            columns[places] = values
        else:
            columns.ravel()[places * np.intp(count) + np.arange(count)] = values
    return columns.T


def _sparse(entries: Iterator[Entry], count: int, per_row: int, width: int) -> Any:
    from scipy.sparse import csr_array

    index = np.int32 if count * per_row < 2**31 else np.int64
    places, values = np.empty((count, per_row), index), np.empty((count, per_row))
    for slot, entry in enumerate(entries):
        places[:, slot], values[:, slot] = entry
    pointers = np.arange(0, (count + 1) * per_row, per_row, dtype=index)
    matrix = csr_array((values.ravel(), places.ravel(), pointers), shape=(count, width))
    matrix.eliminate_zeros()
    return matrix


def _with_shares(matrix: Any, rows: Indices, start: int, shares: Vector) -> Any:
    if isinstance(matrix, np.ndarray):
        matrix[rows, start : start + len(shares)] = shares
        return matrix
    from scipy.sparse import csr_array

    places = np.repeat(rows, len(shares)), np.tile(start + np.arange(len(shares)), len(rows))
    places = places[0].astype(matrix.indices.dtype), places[1].astype(matrix.indices.dtype)
    return matrix + csr_array((np.tile(shares, len(rows)), places), matrix.shape) if len(rows) else matrix
