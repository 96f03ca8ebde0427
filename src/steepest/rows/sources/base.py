"""The second seam: a source of rows runs a task on each of its blocks and adds up the answers."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import pairwise
from typing import Any, TypeVar, cast

import numpy as np

from steepest.arrays import Array
from steepest.rows.block import Block
from steepest.rows.storage import Dense, Sparse
from steepest.rows.threads import map_in_order

Sums = TypeVar("Sums", bound=tuple[Any, ...])

# The split depends on the data alone, so that any number of threads adds the same sums in the same order.
SMALLEST_BLOCK_BYTES = 2**20
LARGE_BLOCK_BYTES = 2**24
BLOCKS_BEFORE_GROWING = 8
# Below this share of non-zeros a CSR copy takes a tenth of the memory, and pays for itself within a few passes.
SPARSE_ENOUGH = 0.07


def add(left: Sums, right: Sums) -> Sums:
    """Add two answers of one task, field by field. Lists are thereby joined."""
    return tuple(map(operator.add, left, right))  # type: ignore[return-value]


class Rows(ABC):
    """`entries` counts the stored numbers of X, `nbytes` their size, and `sample_bytes` the most to hold of them."""

    n_rows: int
    n_columns: int
    entries: int
    nbytes: int
    sparse: bool
    sample_bytes: float = np.inf
    threads: int = 1
    is_local: bool = True

    @abstractmethod
    def total(self, task: Callable[[Block], Sums]) -> Sums:
        """`task` on every block, combined by `add` in an order that is always the same. Tasks can be pickled."""

    def total_with(self, task: Callable[[Block, Array], Sums], values: Array) -> Sums:
        """As `total`, for a task that also takes its block's part of `values`, which has one for each row."""
        return self.total(lambda block: task(block, values[block.first_row : block.first_row + block.n_rows]))

    @abstractmethod
    def pieces(self, rng: np.random.Generator | None) -> Iterator[Block]:
        """The rows for one epoch, in pieces as large as memory allows, shuffled if there is an `rng`."""

    @abstractmethod
    def changed(self, change: Callable[[Block], Block]) -> "Rows":
        """The same rows with other labels, such as new weights. `change` can be pickled."""

    def compressed(self) -> "Rows":
        """The same rows in a form that is quicker to read many times, or these themselves."""
        return self

    def sample_of(self, blocks: Sequence[Block], smallest: int = 2**17) -> "Rows":
        """The rows that a task drew, as a source of their own, joined into blocks of `smallest` bytes or more."""
        groups: list[list[Block]] = [[]]
        room = smallest
        for block in blocks:
            if room <= 0:
                groups.append([])
                room = smallest
            groups[-1].append(block)
            room -= block.X.nbytes
        return MemoryRows(list(map_in_order(Block.join, groups, self.threads)), self.threads)


class MemoryRows(Rows):
    """Blocks in this process, shared among threads."""

    def __init__(self, blocks: Sequence[Block], threads: int, whole: Block | None = None) -> None:
        self.blocks = blocks
        self.threads = threads
        self.whole = whole
        self.n_rows = sum(block.n_rows for block in blocks)
        self.n_columns = blocks[0].X.n_columns
        self.sparse = isinstance(blocks[0].X, Sparse)
        self.entries = sum(block.X.entries for block in blocks)
        self.nbytes = sum(block.X.nbytes for block in blocks)

    @classmethod
    def split(cls, whole: Block, threads: int, width: int = 1) -> "MemoryRows":
        """`whole` cut into blocks, for a loss with `width` scores."""
        work = (whole.X.nbytes + 32 * whole.n_rows) * (1 + width // 4)
        count = max(min(work // SMALLEST_BLOCK_BYTES, BLOCKS_BEFORE_GROWING), work // LARGE_BLOCK_BYTES)
        # Each block returns sums as long as a row, which should stay a small part of its work.
        count = min(count, whole.X.entries // (16 * whole.X.n_columns))
        if count < 2:
            return cls([whole], threads, whole)
        edges = np.linspace(0, whole.n_rows, count - count % 2 + 1).astype(int).tolist()
        return cls([whole.part(low, high) for low, high in pairwise(edges)], threads, whole)

    def total(self, task: Callable[[Block], Sums]) -> Sums:
        return reduce(add, map_in_order(task, self.blocks, self.threads))

    def compressed(self) -> "MemoryRows":
        whole = self.whole
        if whole is None or not isinstance(whole.X, Dense) or self.nbytes < 4 * SMALLEST_BLOCK_BYTES:
            return self
        some = whole.X.take(np.arange(0, self.n_rows, max(self.n_rows // 64, 1))).data
        if np.count_nonzero(some) > SPARSE_ENOUGH * some.size:
            return self
        first, *others = map_in_order(
            Dense.without_zeros, [cast(Dense, block.X) for block in self.blocks], self.threads
        )
        return MemoryRows.split(whole._replace(X=first.join(others)), self.threads)

    def pieces(self, rng: np.random.Generator | None) -> Iterator[Block]:
        return iter(self.blocks if self.whole is None else [self.whole])

    def changed(self, change: Callable[[Block], Block]) -> "MemoryRows":
        if self.whole is None:
            return MemoryRows([change(block) for block in self.blocks], self.threads)
        whole = change(self.whole)
        starts = [block.first_row - whole.first_row for block in self.blocks]
        return MemoryRows([whole.part(*edges) for edges in pairwise([*starts, self.n_rows])], self.threads, whole)
