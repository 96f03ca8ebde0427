"""Sources that fetch each block when a task needs it, and let it go afterwards."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from copy import copy
from functools import reduce
from typing import Any, Protocol, Self

import numpy as np

from steepest.arrays import Array, Vector
from steepest.lazy import cached_property
from steepest.rows.block import Block
from steepest.rows.sources.base import Rows, Sums, add
from steepest.rows.storage import Sparse, Storage, frozen
from steepest.rows.threads import map_in_order

BLOCK_BYTES = 2**22
STRIPS_IN_A_PIECE = 64
MAPPED_SAMPLE_BYTES = 2**27


def float_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """What kernels read such numbers as: float32 where that loses nothing."""
    return np.dtype(np.float32 if dtype.itemsize <= (4 if dtype.kind == "f" else 2) else np.float64)


Changes = tuple[Callable[[Block], Block], ...]


def apply_changes(changes: Changes, block: Block) -> Block:
    return reduce(lambda block, change: change(block), changes, block)


class FetchedRows(Rows):
    """Blocks that are not at hand, so that `changes` to them wait until each is fetched."""

    changes: Changes = ()

    def changed(self, change: Callable[[Block], Block]) -> Self:
        rows = copy(self)
        rows.changes += (change,)
        return rows


class StreamedRows(FetchedRows):
    """Block `i` has rows `edges[i]` to `edges[i + 1]`. While one thread waits for the disk, others work."""

    edges: list[int]

    @abstractmethod
    def _read(self, index: int, low: int, high: int) -> Block:
        """Rows `low` to `high` of the whole data, which lie in block `index`."""

    def _read_ahead(self, index: int) -> None:
        """Block `index` is about to be needed."""

    def total(self, task: Callable[[Block], Sums]) -> Sums:
        def run(index: int) -> Sums:
            self._read_ahead(index + self.threads)
            return task(self._changed_rows(index, *self.edges[index : index + 2]))

        return reduce(add, map_in_order(run, range(len(self.edges) - 1), self.threads))

    def pieces(self, rng: np.random.Generator | None) -> Iterator[Block]:
        """A shuffled piece has a strip from every stretch of the data, so that sorted rows are mixed too."""
        count = int(min(np.ceil(self.nbytes / self.sample_bytes), self.n_rows))
        if count <= 1:
            yield self._whole
            return
        strips = count * STRIPS_IN_A_PIECE if rng else count
        cuts = np.linspace(0, self.n_rows, strips + 1).astype(int)
        stretches = np.arange(strips).reshape(-1, count)
        for chosen in (rng.permuted(stretches, axis=1) if rng else stretches).T:
            if copies := [part for strip in chosen for part in self._copies(*cuts[strip : strip + 2])]:
                yield Block.join(copies)

    @cached_property
    def _whole(self) -> Block:
        return Block.join(list(self._copies(0, self.n_rows)))

    def changed(self, change: Callable[[Block], Block]) -> Self:
        rows = super().changed(change)
        vars(rows).pop("_whole", None)
        return rows

    def _changed_rows(self, index: int, low: int, high: int) -> Block:
        return apply_changes(self.changes, self._read(index, low, high))

    def _copies(self, low: int, high: int) -> Iterator[Block]:
        index = int(np.searchsorted(self.edges, low, "right")) - 1
        while low < high:
            end = min(high, self.edges[index + 1])
            block = self._changed_rows(index, int(low), int(end))
            y, weights, offset = (frozen(each.copy()) for each in (block.y, block.weights, block.offset))
            yield Block(_row_by_row(block.X), y, weights, offset, first_row=block.first_row)
            index, low = index + 1, end


def _row_by_row(X: Storage) -> Storage:
    """A copy in the order that batches read fastest."""
    if isinstance(X, Sparse):
        return X.take(np.arange(X.n_rows))
    return Storage.of(X.data[X.start : X.start + X.n_rows].copy("C"))


class MappedRows(StreamedRows):
    """An array of any numeric type and layout, such as a `np.memmap`, converted a block at a time."""

    sparse = False
    sample_bytes = MAPPED_SAMPLE_BYTES

    def __init__(self, X: Array, y: Vector, weights: Vector | None, offset: Vector | None, threads: int) -> None:
        self.X, self.vectors, self.threads = np.asarray(X), (y, weights, offset), threads
        self.dtype = float_type(X.dtype)
        self.n_rows, self.n_columns = X.shape
        self.entries, self.nbytes = X.size, X.size * self.dtype.itemsize
        self.as_it_is = X.dtype == self.dtype and X.flags.aligned and (X.flags.c_contiguous or X.flags.fnc)
        # Each block returns sums as long as a row, which should stay a small part of its work.
        step = max((4 if self.as_it_is else 1) * BLOCK_BYTES * self.n_rows // self.nbytes, 16)
        self.edges = [*range(0, self.n_rows, step), self.n_rows]

    def _read(self, index: int, low: int, high: int) -> Block:
        if self.as_it_is:
            return Block.of(self.X, *self.vectors).part(low, high)
        y, weights, offset = self.vectors
        weights, offset = (None if vector is None else vector[low:high] for vector in (weights, offset))
        return Block.of(self.X[low:high].astype(self.dtype), y[low:high], weights, offset, low)


class Spilled(Protocol):
    """A `Spill`, or a view of one."""

    def __iter__(self) -> Iterator[Any]: ...
    def __getitem__(self, index: int) -> Any: ...
    def read_ahead(self, index: int) -> None: ...


class SpilledRows(StreamedRows):
    """Items of a spill, none of them empty, that each hold the arguments of `Block.of`."""

    def __init__(self, spill: Spilled, threads: int, sample_bytes: float) -> None:
        self.spill, self.threads, self.sample_bytes = spill, threads, sample_bytes
        self.edges, self.entries, self.nbytes = [0], 0, 0
        for item in spill:
            X = Block.of(*item).X
            self.edges.append(self.edges[-1] + X.n_rows)
            self.entries += X.entries
            self.nbytes += X.nbytes
        self.n_rows, self.n_columns, self.sparse = self.edges[-1], X.n_columns, isinstance(X, Sparse)

    def _read(self, index: int, low: int, high: int) -> Block:
        first = self.edges[index]
        X, y, weights, offset = self.spill[index]
        return Block.of(X, y, weights, offset, first).part(low - first, high - first)

    def _read_ahead(self, index: int) -> None:
        self.spill.read_ahead(index)
