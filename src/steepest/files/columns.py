"""How a table's columns become a matrix. A plan treats each row alone, so it serves any block of rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from steepest.arrays import Indices, Mask, Matrix, Vector
from steepest.encoding.names import is_number, label_key, listing, quoted
from steepest.errors import InputError
from steepest.files.gaps import Gaps
from steepest.files.notation import Cells, to_numpy
from steepest.files.table import Table
from steepest.lazy import cached_property

Rows = Indices | slice
ALL_ROWS = slice(None)
UNSEEN = -1
# Rows are held sparse when they are wider than this and mostly zeros.
WIDEST_DENSE = 32
SPARSE_BELOW = 0.3


class Entry(NamedTuple):
    """One number a row: `values`, in the feature at `places`."""

    places: Indices | int
    values: Vector | Mask | np.bool


@dataclass(frozen=True)
class Numeric:
    """A missing value becomes `fill`, or is an error if that is None. `flagged` adds a feature for it."""

    name: str
    fill: float | None = None
    flagged: bool = False

    @property
    def features(self) -> list[str]:
        return [self.name, f"{self.name} (missing)"] if self.flagged else [self.name]

    def entries(self, table: Table, column: str, rows: Rows) -> Iterator[Entry]:
        values = table.numbers(column)[rows]
        missing = np.False_ if table.is_complete(column) else np.isnan(values)
        if missing.any():
            if self.fill is None:
                row = int(np.arange(len(table))[rows][np.argmax(missing)])
                raise InputError(f"{table.where(row)}: column {quoted(column)} is missing, and the model has no fill")
            values = np.where(missing, self.fill, values)
        yield Entry(0, values)
        if self.flagged:
            yield Entry(1, missing)


@dataclass(frozen=True)
class Categorical:
    """A feature for each of `levels` but the first, and one for a missing value if `flagged`.

    `shares` is each feature's mean in training, which stands in for a category that was not seen there.
    """

    name: str
    levels: tuple[str, ...]
    shares: tuple[float, ...]
    flagged: bool = False
    merge_case: bool = False

    @property
    def features(self) -> list[str]:
        missing = [f"{self.name} (missing)"] if self.flagged else []
        return [f"{self.name}={level}" for level in self.levels[1:]] + missing

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {label_key(level, self.merge_case): code for code, level in enumerate(self.levels)}

    @cached_property
    def _spellings(self) -> Cells:
        return pa.array(self.levels, pa.string())

    @cached_property
    def _all_numbers(self) -> bool:
        return all(map(is_number, self.levels))

    def codes(self, table: Table, column: str) -> Indices:
        """Each row's place among the levels, with missing after the last, or UNSEEN."""
        labels, held = table.labels(column)
        missing = len(self.levels) if self.flagged else UNSEEN
        known = to_numpy(pc.index_in(labels, self._spellings).fill_null(UNSEEN)).astype(np.intp)
        others = np.flatnonzero(known == UNSEEN)
        gaps = table.origin.notation.missing_words(among_numbers=True) if self._all_numbers else []
        known[others] = [
            missing
            if label is None or label.lower() in gaps
            else self._codes.get(label_key(label, self.merge_case), UNSEEN)
            for label in labels.take(others).to_pylist()
        ]
        return known[held]

    def entries(self, table: Table, column: str, rows: Rows) -> Iterator[Entry]:
        codes = self.codes(table, column)[rows]
        yield Entry(np.maximum(codes - 1, 0), codes > 0)


@dataclass(frozen=True)
class NamedPlan:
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

    def _placed(self, table: Table) -> Iterator[tuple[Numeric | Categorical, str, int]]:
        """Each column, its name in `table`, and where its features start."""
        if table.sparse is not None:
            raise InputError(f"{table.origin.name} is a LIBSVM file, but the model needs {listing(self.names)}")
        start = 0
        for column, name in zip(self.columns, table.find(self.names), strict=True):
            yield column, name, start
            start += len(column.features)

    def matrix(self, table: Table, rows: Rows = ALL_ROWS) -> Any:
        """A dense array, or CSR where there are many categories. An unseen category is all zeros."""
        entries = (
            Entry(start + entry.places, entry.values)
            for column, name, start in self._placed(table)
            for entry in column.entries(table, name, rows)
        )
        count = len(table.lines[rows])
        per_row = sum(len(column.features) if isinstance(column, Numeric) else 1 for column in self.columns)
        if self.width > WIDEST_DENSE and per_row < SPARSE_BELOW * self.width:
            return _sparse(entries, count, per_row, self.width)
        matrix = np.zeros((count, self.width), order="F")
        for places, values in entries:
            matrix[ALL_ROWS if isinstance(places, int) else np.arange(count), places] = values
        return matrix

    def scores(self, table: Table, coef: Matrix, gaps: Gaps, rows: Rows = ALL_ROWS) -> Matrix:
        """`matrix @ coef.T` with the average effect for an unseen category. `gaps` counts such guesses."""
        scores: Matrix = self.matrix(table, rows) @ coef.T
        for column, name, start in self._placed(table):
            if isinstance(column, Numeric):
                if not table.is_complete(name) and (filled := int(np.isnan(table.numbers(name)[rows]).sum())):
                    gaps.filled[name] += filled
            elif (unseen := column.codes(table, name)[rows] == UNSEEN).any():
                scores[unseen] += coef[:, start : start + len(column.shares)] @ np.array(column.shares)
                labels, held = table.labels(name)
                examples = (labels[code].as_py() or "" for code in np.unique(held[rows][unseen]))
                gaps.add_unseen(name, int(unseen.sum()), examples)
        return scores


def _sparse(entries: Iterator[Entry], count: int, per_row: int, width: int) -> Any:
    from scipy.sparse import csr_array

    index = np.int32 if count * per_row < 2**31 else np.int64
    places, values = np.empty((count, per_row), index), np.empty((count, per_row))
    for slot, entry in enumerate(entries):
        places[:, slot], values[:, slot] = entry
    pointers = np.arange(count + 1, dtype=index) * per_row
    matrix = csr_array((values.ravel(), places.ravel(), pointers), shape=(count, width))
    matrix.eliminate_zeros()
    return matrix


@dataclass(frozen=True)
class IndexedPlan:
    """The features of a LIBSVM file: `span` indices from `base` or, if few of those occur, only `used`."""

    base: int
    span: int
    used: tuple[int, ...] = ()
    columns: ClassVar[tuple[Numeric | Categorical, ...]] = ()

    @property
    def names(self) -> list[str]:
        return []

    @cached_property
    def features(self) -> list[str]:
        return list(map(str, self.used or range(self.base, self.base + self.span)))

    @property
    def width(self) -> int:
        return len(self.used) or self.span

    def matrix(self, table: Table, rows: Rows = ALL_ROWS) -> Any:
        if table.sparse is None:
            raise InputError(f"the model was fitted on a LIBSVM file, but {table.origin.name} is not one")
        matrix = table.sparse[:, self.base : self.base + self.span]
        matrix.resize(len(table), self.span)
        return self.narrow(matrix if isinstance(rows, slice) else matrix[rows])

    def narrow(self, matrix: Any) -> Any:
        """The features, from a matrix with a column for each index of the span."""
        if not self.used:
            return matrix
        from scipy.sparse import csr_array

        matrix, used = csr_array(matrix), np.array(self.used) - self.base
        places = np.minimum(np.searchsorted(used, matrix.indices), len(used) - 1).astype(matrix.indices.dtype)
        values = matrix.data * (used[places] == matrix.indices)
        narrowed = csr_array((values, places, matrix.indptr.copy()), shape=(matrix.shape[0], len(used)))
        narrowed.eliminate_zeros()
        return narrowed

    def scores(self, table: Table, coef: Matrix, gaps: Gaps, rows: Rows = ALL_ROWS) -> Matrix:
        matrix = self.matrix(table, rows)
        gaps.beyond += int(np.count_nonzero(table.sparse[rows].data) - np.count_nonzero(matrix.data))
        return np.asarray(matrix @ coef.T)


Plan = NamedPlan | IndexedPlan
