"""A block's columns of floats side by side, so that a model of just those columns needs no copy of them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from steepest.arrays import Array
from steepest.files.notation import Cells

_FLOATS = pa.float32(), pa.float64()


class Grid(NamedTuple):
    """`matrix` lies column by column, with one for each of `names`."""

    names: tuple[str, ...] = ()
    matrix: Array = np.empty((0, 0))

    @classmethod
    def of(cls, columns: Mapping[str, Cells], rows: int) -> "Grid":
        """A copy of those `columns` that are floats with no nulls."""
        floats = {name: cells for name, cells in columns.items() if cells.type in _FLOATS and not cells.null_count}
        single = all(cells.type == pa.float32() for cells in floats.values())
        matrix = np.empty((rows, len(floats)), np.float32 if single else np.float64, "F")
        for column, cells in zip(matrix.T, floats.values(), strict=True):
            np.concatenate([chunk.to_numpy() for chunk in getattr(cells, "chunks", [cells])], out=column)
        return cls(tuple(floats), matrix)

    def cells(self) -> dict[str, Cells]:
        kind, rows = pa.from_numpy_dtype(self.matrix.dtype), len(self.matrix)
        columns = (pa.Array.from_buffers(kind, rows, [None, pa.py_buffer(column)]) for column in self.matrix.T)
        return dict(zip(self.names, columns, strict=True))

    def view(self, names: tuple[str, ...]) -> Array | None:
        """The matrix of `names`, if they are neighbours here and in that order."""
        start = self.names.index(names[0]) if names[0] in self.names else len(self.names)
        chosen = slice(start, start + len(names))
        return self.matrix[:, chosen] if self.names[chosen] == names else None
