"""A block's columns of numbers side by side, so that a model of just those columns needs no copy of them."""

from collections import UserDict
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from steepest.arrays import Array
from steepest.files.notation import Cells

LARGEST_EXACT_INTEGER = 2**53


class Grid(UserDict[str, Cells]):
    """Columns by name. Those in `places` lie in `matrix`, and become Arrow arrays only when they are asked for."""

    matrix: Array = np.empty((0, 0))
    places: Mapping[str, int] = {}

    @classmethod
    def packed(cls, columns: Mapping[str, Cells], apart: set[str | None], rows: int) -> "Grid":
        """A copy with each column in one piece. Numbers with no nulls go in the matrix, except those kept `apart`."""
        complete = {name: cells for name, cells in columns.items() if name not in apart and not cells.null_count}
        types = {cells.type for cells in complete.values()}
        single = pa.float32() in types and pa.float64() not in types
        chosen = [name for name, cells in complete.items() if _fits(cells, single)]
        grid = cls(dict.fromkeys(columns))
        grid.places = {name: place for place, name in enumerate(chosen)}
        grid.matrix = np.empty((rows, len(chosen)), np.float32 if single else np.float64, "F")
        for name, cells in columns.items():
            chunks = getattr(cells, "chunks", [cells])
            if name in grid.places:
                np.concatenate([chunk.to_numpy() for chunk in chunks], out=grid.matrix[:, grid.places[name]])
            else:
                grid[name] = pa.concat_arrays(chunks)
        return grid

    def __getitem__(self, name: str) -> Cells:
        if name not in self.places:
            return self.data[name]
        column = self.matrix[:, self.places[name]]
        return pa.Array.from_buffers(pa.from_numpy_dtype(column.dtype), len(column), [None, pa.py_buffer(column)])

    @property
    def others(self) -> dict[str, Cells]:
        """The columns that are not in the matrix."""
        return {name: cells for name, cells in self.data.items() if name not in self.places}

    @property
    def nbytes(self) -> int:
        return int(self.matrix.nbytes + sum(cells.get_total_buffer_size() for cells in self.others.values()))

    def view(self, names: tuple[str, ...]) -> Array | None:
        """The matrix of `names`, if they are neighbours here and in that order."""
        start = self.places.get(names[0], len(self.places))
        chosen = slice(start, start + len(names))
        return self.matrix[:, chosen] if tuple(self.places)[chosen] == names else None


def _fits(cells: Cells, single: bool) -> bool:
    """Whether the matrix holds these cells exactly."""
    if pa.types.is_integer(cells.type) and not single:
        return all(abs(end) <= LARGEST_EXACT_INTEGER for end in pc.min_max(cells).as_py().values())
    return bool(pa.types.is_float64(cells.type) or pa.types.is_float32(cells.type))
