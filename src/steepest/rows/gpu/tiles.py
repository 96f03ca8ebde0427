"""The kernels that read all of X, a tile of rows at a time. They run on the GPU.

A block's threads form lanes across the columns and slots down the rows. In a round, each takes four columns of
`DEPTH` rows. A tile is read twice, the second time from the cache. Every sum is float64, and is added in a fixed
order.

X comes flat, from its first row on; `gap` is the distance between its columns if it is stored by them. `vectors`
holds the centre, then any weights and precision, each padded with zeros to a whole number of rounds. Shared memory
holds a line for each lane, with its part of each row's product, and then a line of row factors.
"""

from typing import Any

import numpy as np
from cupyx import jit

from steepest.rows.losses import squared, weighed

# Each launch sets these. As constants they fold into the addresses, and a thread needs a third of the registers.
COLUMNS = PADDED = LANES = SLOTS = DEPTH = TILE = LINES = 1
BY_COLUMNS = False
formula = squared


def _place() -> tuple[int, int]:
    """This thread's lane and slot. Neighbouring threads read neighbouring memory."""
    if BY_COLUMNS:
        return int(jit.threadIdx.x // np.uint32(SLOTS)), int(jit.threadIdx.x % np.uint32(SLOTS))
    return int(jit.threadIdx.x % np.uint32(LANES)), int(jit.threadIdx.x // np.uint32(LANES))


def _four(values: Any, first: int) -> tuple[float, float, float, float]:
    return values[first], values[first + LANES], values[first + 2 * LANES], values[first + 3 * LANES]


def _read(X: Any, gap: int, inside: Any, i: int, j: int, centre: float, square: bool) -> float:
    if PADDED > COLUMNS:
        inside = inside and j < COLUMNS
    at = i * COLUMNS + j
    if BY_COLUMNS:
        at = j * gap + i
    shifted = float(X[at] if inside else 0) - centre
    return shifted * shifted if square else shifted


def _multiply_tile(X: Any, gap: int, top: int, count: Any, vectors: Any, which: int, square: bool) -> None:
    shared = jit.shared_memory(np.float64, None)
    lane, slot = _place()
    for first in jit.range(0, PADDED, 4 * LANES, unroll=False):
        j = first + lane
        c0, c1, c2, c3 = _four(vectors, j)
        w0, w1, w2, w3 = _four(vectors, which * PADDED + j)
        for down in jit.range(0, TILE, SLOTS, unroll=True):
            i, inside, at = top + slot + down, np.int32(slot + down) < count, lane * (TILE + 1) + slot + down
            part = _read(X, gap, inside, i, j, c0, square) * w0
            part += _read(X, gap, inside, i, j + LANES, c1, square) * w1
            part += _read(X, gap, inside, i, j + 2 * LANES, c2, square) * w2
            part += _read(X, gap, inside, i, j + 3 * LANES, c3, square) * w3
            shared[at] = shared[at] + part if first else part
    jit.syncthreads()
    if LINES < LANES:
        # So many lines would take one thread too long, so all threads first add them into fewer.
        row, line = int(jit.threadIdx.x % np.uint32(TILE)), int(jit.threadIdx.x // np.uint32(TILE))
        if line < LINES:
            total = 0.0
            for skip in jit.range(0, LANES, LINES, unroll=True):
                total += shared[(line + skip) * (TILE + 1) + row] if line + skip < LANES else 0.0
            shared[line * (TILE + 1) + row] = total
        jit.syncthreads()


def _product(row: int) -> float:
    shared = jit.shared_memory(np.float64, None)
    total = 0.0
    for line in jit.range(LINES, unroll=8):
        total += shared[line * (TILE + 1) + row]
    return total


def _accumulate_tile(X: Any, gap: int, top: int, count: Any, vectors: Any, square: bool, sums: Any) -> None:
    """Add the rows, each times its factor, to this slot's own line of `sums`."""
    shared = jit.shared_memory(np.float64, None)
    lane, slot = _place()
    jit.syncthreads()
    for first in jit.range(0, PADDED, 4 * LANES, unroll=False):
        j, at = first + lane, _own_sums() + first
        c0, c1, c2, c3 = _four(vectors, j)
        s0, s1, s2, s3 = _four(sums, at)
        for down in jit.range(0, TILE, SLOTS, unroll=True):
            i, inside, factor = (
                top + slot + down,
                np.int32(slot + down) < count,
                shared[LANES * (TILE + 1) + slot + down],
            )
            s0 += _read(X, gap, inside, i, j, c0, square) * factor
            s1 += _read(X, gap, inside, i, j + LANES, c1, square) * factor
            s2 += _read(X, gap, inside, i, j + 2 * LANES, c2, square) * factor
            s3 += _read(X, gap, inside, i, j + 3 * LANES, c3, square) * factor
        sums[at], sums[at + LANES], sums[at + 2 * LANES], sums[at + 3 * LANES] = s0, s1, s2, s3


def _own_sums() -> int:
    """A slot's line has the gradient, then each lane's loss, then each lane's residual."""
    lane, slot = _place()
    return (int(jit.blockIdx.x) * SLOTS + slot) * (PADDED + 2 * LANES) + lane


def multiply(X: Any, gap: int, n_rows: int, vectors: Any, square: bool, shift: float, out: Any) -> None:
    for top in range(jit.blockIdx.x * TILE, n_rows, jit.gridDim.x * TILE):
        count = np.int32(min(n_rows - top, TILE))
        _multiply_tile(X, gap, top, count, vectors, 1, square)
        for row in range(jit.threadIdx.x, count, LANES * SLOTS):
            out[top + row] = shift + _product(row)
        jit.syncthreads()


def accumulate(X: Any, gap: int, n_rows: int, vectors: Any, square: bool, factors: Any, sums: Any) -> None:
    shared = jit.shared_memory(np.float64, None)
    for top in range(jit.blockIdx.x * TILE, n_rows, jit.gridDim.x * TILE):
        count = np.int32(min(n_rows - top, TILE))
        for row in range(jit.threadIdx.x, TILE, LANES * SLOTS):
            shared[LANES * (TILE + 1) + row] = factors[top + row] if row < count else 0.0
        _accumulate_tile(X, gap, top, count, vectors, square, sums)
        jit.syncthreads()


def sweep(
    X: Any, gap: int, n_rows: int, vectors: Any, shift: float, y: Any, weights: Any, offset: Any, survey: Any, sums: Any
) -> None:
    """As the CPU's `kernels.sweep`."""
    shared = jit.shared_memory(np.float64, None)
    total, residuals = 0.0, 0.0
    for top in range(jit.blockIdx.x * TILE, n_rows, jit.gridDim.x * TILE):
        count = np.int32(min(n_rows - top, TILE))
        _multiply_tile(X, gap, top, count, vectors, 1, False)
        for row in range(jit.threadIdx.x, TILE, LANES * SLOTS):
            i, r = top + row, 0.0
            if row < count:
                target, weight = y[i], weights[i] if weights.size else 1.0
                loss, r, h = formula(target, shift + (offset[i] if offset.size else 0.0) + _product(row))
                r = weighed(r, weight)
                total, residuals = total + weighed(loss, weight), residuals + r
                if survey.size:
                    survey[0, i] = weighed(h, weight)
            shared[LANES * (TILE + 1) + row] = r
        _accumulate_tile(X, gap, top, count, vectors, False, sums)
        if survey.size:
            _multiply_tile(X, gap, top, count, vectors, 2, True)
            for row in range(jit.threadIdx.x, count, LANES * SLOTS):
                survey[1, top + row] = _product(row)
            jit.syncthreads()
    sums[_own_sums() + PADDED], sums[_own_sums() + PADDED + LANES] = total, residuals
