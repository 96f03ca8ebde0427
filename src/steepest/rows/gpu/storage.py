"""A dense matrix in a GPU's memory. The tasks that run on it are the CPU's; only the walks are its own."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, ClassVar, NamedTuple

import cupy
import numpy as np

from steepest.arrays import Array, Indices, Matrix, Vector, to_host
from steepest.rows.gpu import rowwise, tiles
from steepest.rows.gpu.compiler import launch
from steepest.rows.losses import FORMULAS, SOFTMAX
from steepest.rows.storage import Columns, Dense, Labels, Storage

THREADS = 256
DEPTH = 8
BLOCKS_PER_PROCESSOR = 4
FEWEST_SLOTS_BY_COLUMNS = 8
STRIP_ROWS = 2048


class Tiling(NamedTuple):
    """How the threads of `tiles` are laid over a matrix: the constants of that module."""

    COLUMNS: int
    BY_COLUMNS: bool
    PADDED: int
    LANES: int
    SLOTS: int
    DEPTH: int
    TILE: int
    LINES: int


@cache
def _tiling(columns: int, by_columns: bool) -> Tiling:
    most = THREADS // FEWEST_SLOTS_BY_COLUMNS if by_columns else THREADS
    rounds = -(-columns // (4 * most))
    lanes = -(-columns // (4 * rounds))
    slots, lines = THREADS // lanes, lanes if lanes <= 32 else lanes // DEPTH
    return Tiling(columns, by_columns, 4 * lanes * rounds, lanes, slots, DEPTH, DEPTH * slots, lines)


@cache
def _processors(device: int) -> int:
    return int(cupy.cuda.Device(device).attributes["MultiProcessorCount"])


def for_each(count: int, kernel: Callable[..., None], *arguments: Any, **settings: Any) -> None:
    """Run a kernel of `rowwise` on `count` threads."""
    launch(kernel, count // THREADS + 1, THREADS, arguments, **settings)


def apply_mean(tag: int, scores: Vector) -> None:
    for_each(scores.size, rowwise.means, tag, scores)


def fill_probabilities(scores: Matrix, out: Matrix) -> None:
    for_each(len(scores), rowwise.probabilities, scores, out)


def _present(array: Any) -> Any:
    """Kernels take only the GPU's arrays, even for one that is absent."""
    return array if array.size else cupy.empty(array.shape)


class GpuGenerator:
    """Starting one of cuRAND's takes longer than a pass."""

    def __init__(self, seed: Sequence[int]) -> None:
        self.seeds = np.random.default_rng(seed)

    def random(self, size: int) -> Vector:
        out: Vector = cupy.empty(size)
        for_each(size, rowwise.uniform, self.seeds.integers(2**64, dtype=np.uint64), out)
        return out

    def permutation(self, size: int) -> Indices:
        return self.random(size).argsort()


class OnGpu(Dense):
    """`data` is a contiguous CuPy array of float32 or float64."""

    xp: ClassVar[Any] = cupy
    chunk_bytes: ClassVar[int] = 2**28

    @property
    def _rows(self) -> Any:
        return self.data[self.start : self.start + self.n_rows]

    def take(self, rows: Indices) -> Storage:
        taken = cupy.empty((rows.size, self.n_columns), self.data.dtype)
        for_each(taken.size, rowwise.take, self._rows, rows, taken)
        return OnGpu(taken, 0, *taken.shape)

    def on_host(self) -> Storage:
        return Storage.of(self._rows.get())

    def generator(self, seed: Sequence[int]) -> GpuGenerator:
        return GpuGenerator(seed)

    def inner(self, left: Matrix, right: Array) -> Matrix:
        """cuBLAS shares a product out by its answer, which is small, so the rows are cut into strips too."""
        strips = min(len(left) // STRIP_ROWS, 2**23 // max(left.shape[1] * right.shape[1], 1))
        if strips < 2:
            return left.T @ right
        end = len(left) - len(left) % strips
        lefts, rights = (table[:end].reshape(strips, end // strips, -1) for table in (left, right))
        total: Matrix = (lefts.transpose(0, 2, 1) @ rights).sum(axis=0)
        return total + left[end:].T @ right[end:] if end < len(left) else total

    def class_sums(self, y: Vector, weights: Vector, count: int) -> Vector:
        """CuPy's `bincount` adds weights in whatever order its threads arrive."""
        total: Vector = cupy.zeros(count)
        step = self.chunk_bytes // (8 * count)
        for low in range(0, y.size, step):
            total += weights[low : low + step] @ (y[low : low + step, None] == cupy.arange(count))
        return total

    def sweep(
        self, labels: Labels, tag: int, centre: Vector, w: Vector, shift: float, precision: Vector, survey: Matrix
    ) -> tuple[float, float, Vector]:
        sums, others = self._new_sums(), map(_present, (*labels, survey))
        self._walk(tiles.sweep, (centre, w, precision), float(shift), *others, sums.ravel(), formula=FORMULAS[tag])
        total = to_host(self.sum_rows(sums))
        loss, residual = total[self._tiling.PADDED :].reshape(2, -1).sum(axis=1)
        return loss, residual, total[: self.n_columns]

    def terms(self, tag: int, y: Vector, weights: Vector, scores: Matrix) -> tuple[Vector, Matrix, Matrix]:
        answers = cupy.empty(y.size), cupy.empty(scores.shape), cupy.empty(scores.shape)
        if tag == SOFTMAX:
            for_each(y.size, rowwise.softmax_terms, y, _present(weights), scores, *answers)
        else:
            for_each(y.size, rowwise.terms, y, _present(weights), scores, *answers, formula=FORMULAS[tag])
        return answers

    def _slice_rows(self, width: int) -> int:
        return max(self.chunk_bytes // (8 * self.n_columns), 1)

    def _multiply_one(self, w: Vector, centre: Vector, square: bool, shift: float) -> Vector:
        out: Vector = cupy.empty(self.n_rows)
        self._walk(tiles.multiply, (centre, w), square, float(shift), out)
        return out

    def _accumulate_one(self, factors: Vector, centre: Vector, square: bool) -> Vector:
        sums = self._new_sums()
        self._walk(tiles.accumulate, (centre,), square, factors, sums.ravel())
        return self.sum_rows(sums)[: self.n_columns]

    def _gather(self, low: int, columns: Columns, factors: Vector, out: Matrix) -> None:
        members, centre = cupy.asarray(columns.members), cupy.asarray(columns.centre)
        for_each(factors.size * members.size, rowwise.gather, self._rows[low:], members, centre, factors, out)

    @property
    def _tiling(self) -> Tiling:
        return _tiling(self.n_columns, not self.data.flags.c_contiguous)

    @property
    def _blocks(self) -> int:
        """Each slot returns sums as long as a row, which should stay a small part of X."""
        return min(self.n_rows // (4 * self._tiling.TILE) + 1, BLOCKS_PER_PROCESSOR * _processors(self.data.device.id))

    def _new_sums(self) -> Any:
        tiling = self._tiling
        return cupy.zeros((self._blocks * tiling.SLOTS, tiling.PADDED + 2 * tiling.LANES))

    def _walk(self, kernel: Callable[..., None], vectors: Sequence[Vector], *others: Any, **settings: Any) -> None:
        tiling = self._tiling
        table = np.zeros((len(vectors), tiling.PADDED))
        table[:, : self.n_columns] = vectors
        flat = self.data.T.ravel()[self.start :] if tiling.BY_COLUMNS else self._rows.ravel()
        arguments = flat, len(self.data), self.n_rows, cupy.asarray(table.ravel()), *others
        shared = 8 * (tiling.LANES + 1) * (tiling.TILE + 1)
        launch(kernel, self._blocks, tiling.LANES * tiling.SLOTS, arguments, shared, **tiling._asdict(), **settings)
