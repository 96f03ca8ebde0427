"""The features of a LIBSVM file, which has indices in place of names."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from steepest.arrays import Matrix, Vector
from steepest.encoding.columns import Categorical, Encoding, Numeric
from steepest.encoding.gaps import Gaps
from steepest.encoding.tabular import ALL_ROWS, Selection
from steepest.errors import InputError
from steepest.files.table import Table
from steepest.lazy import cached_property


@dataclass(frozen=True)
class IndexedEncoding:
    """`span` indices from `base` or, if few of those occur, only `used`."""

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

    def matrix(self, table: Table, rows: Selection = ALL_ROWS, weights: Vector | None = None) -> Any:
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

    def scores(self, table: Table, coef: Matrix, gaps: Gaps, rows: Selection = ALL_ROWS) -> Matrix:
        matrix = self.matrix(table, rows)
        gaps.beyond += int(np.count_nonzero(table.sparse[rows].data) - np.count_nonzero(matrix.data))
        return np.asarray(matrix @ coef.T)


AnyEncoding = Encoding | IndexedEncoding
