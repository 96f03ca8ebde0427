"""The ways to walk a matrix: by rows (C order), by columns (Fortran order), or as a CSR triple.

Dense walks subtract `centre` from each entry as they read it. A sparse walk cannot, so its caller corrects
the sums afterwards; with `square` it reads `x² − 2·x·centre`, which leaves `centre²` to be added.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from steepest.arrays import Array, Indices, Matrix, Vector
from steepest.jit import by_layout, share

Csr = tuple[Array, Array, Array]
"""Values, unsigned column indices, and row starts."""

LINE_BYTES = 64


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(context: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(prefetch, [builder.inttoptr(arguments[0], pointer), flag(0), flag(3), flag(1)])

    return types.void(address), emit


@share
def fetch(array: Array, first: int, count: int) -> None:
    """Start loading `count` entries of a contiguous array. It is harmless to ask for some beyond its end."""
    address = np.int64(array.ctypes.data) + first * array.itemsize
    for line in range((count * array.itemsize + LINE_BYTES - 1) // LINE_BYTES):
        _prefetch(address + line * LINE_BYTES)


@share
def _read(value: float, centre: float, square: bool) -> float:
    shifted = value - centre
    return shifted * shifted if square else shifted


@share
def read_stored(value: float, centre: Vector, column: int, square: bool) -> float:
    return value * (value - 2 * centre[column]) if square else np.float64(value)


# multiply: out[i] += Σ_j entry(start + i, j)·w[j], for `count` rows.
# accumulate: out[j] += Σ_i entry(start + i, j)·r[i].
#
# Memory streams only while loads are asked for, so a walk by rows fetches `pace` entries for each four rows
# that it reads, beginning at the entry `ahead`. Over a tile, each of the two fetches half of the next tile.


class Walk(NamedTuple):
    start: int
    count: int  # type: ignore[assignment]
    ahead: int
    pace: int


ONE, TWO, THREE = np.uint64(1), np.uint64(2), np.uint64(3)


def _multiply_rows(X: Array, walk: Walk, centre: Vector, square: bool, w: Vector, out: Vector) -> None:
    start, count, ahead, pace = walk
    for group in range(count // 4):
        i, at = 4 * group, np.uint64(start + 4 * group)
        fetch(X, ahead + group * pace, pace)
        a = b = c = d = 0.0
        for j in range(w.size):
            a += _read(X[at, j], centre[j], square) * w[j]
            b += _read(X[at + ONE, j], centre[j], square) * w[j]
            c += _read(X[at + TWO, j], centre[j], square) * w[j]
            d += _read(X[at + THREE, j], centre[j], square) * w[j]
        out[i] += a
        out[i + 1] += b
        out[i + 2] += c
        out[i + 3] += d
    for i in range(count - count % 4, count):
        a = 0.0
        for j in range(w.size):
            a += _read(X[start + i, j], centre[j], square) * w[j]
        out[i] += a


def _accumulate_rows(X: Array, walk: Walk, centre: Vector, square: bool, r: Vector, out: Vector) -> None:
    start, count, ahead, pace = walk
    for group in range(count // 4):
        i, at = 4 * group, np.uint64(start + 4 * group)
        fetch(X, ahead + group * pace, pace)
        a, b, c, d = r[i], r[i + 1], r[i + 2], r[i + 3]
        for j in range(out.size):
            near = _read(X[at, j], centre[j], square) * a + _read(X[at + ONE, j], centre[j], square) * b
            far = _read(X[at + TWO, j], centre[j], square) * c + _read(X[at + THREE, j], centre[j], square) * d
            out[j] += near + far
    for i in range(count - count % 4, count):
        a = r[i]
        for j in range(out.size):
            out[j] += _read(X[start + i, j], centre[j], square) * a


@share
def _fetch_columns(X: Array, walk: Walk, first: int, count: int) -> None:
    """Half of the next tile's rows in some columns. A long walk streams by itself."""
    for j in range(first, first + count if walk.pace and walk.count <= 1024 else first):
        fetch(X, j * X.shape[0] + walk.ahead // X.shape[1], walk.count // 2)


def _multiply_columns(X: Array, walk: Walk, centre: Vector, square: bool, w: Vector, out: Vector) -> None:
    first, width = np.uint64(walk.start), w.size
    for j in range(0, width - 3, 4):
        _fetch_columns(X, walk, j, 4)
        c0, c1, c2, c3 = centre[j], centre[j + 1], centre[j + 2], centre[j + 3]
        w0, w1, w2, w3 = w[j], w[j + 1], w[j + 2], w[j + 3]
        for i in range(walk.count):
            at = first + np.uint64(i)
            near = _read(X[at, j], c0, square) * w0 + _read(X[at, j + 1], c1, square) * w1
            out[i] += near + _read(X[at, j + 2], c2, square) * w2 + _read(X[at, j + 3], c3, square) * w3
    for j in range(width - width % 4, width):
        c0, w0 = centre[j], w[j]
        for i in range(walk.count):
            out[i] += _read(X[first + np.uint64(i), j], c0, square) * w0


def _accumulate_columns(X: Array, walk: Walk, centre: Vector, square: bool, r: Vector, out: Vector) -> None:
    first, width = np.uint64(walk.start), out.size
    for j in range(0, width - 3, 4):
        _fetch_columns(X, walk, j, 4)
        c0, c1, c2, c3 = centre[j], centre[j + 1], centre[j + 2], centre[j + 3]
        a = b = c = d = 0.0
        for i in range(walk.count):
            at = first + np.uint64(i)
            a += _read(X[at, j], c0, square) * r[i]
            b += _read(X[at, j + 1], c1, square) * r[i]
            c += _read(X[at, j + 2], c2, square) * r[i]
            d += _read(X[at, j + 3], c3, square) * r[i]
        out[j] += a
        out[j + 1] += b
        out[j + 2] += c
        out[j + 3] += d
    for j in range(width - width % 4, width):
        a, c0 = 0.0, centre[j]
        for i in range(walk.count):
            a += _read(X[first + np.uint64(i), j], c0, square) * r[i]
        out[j] += a


def _multiply_sparse(X: Csr, walk: Walk, centre: Vector, square: bool, w: Vector, out: Vector) -> None:
    values, columns, starts = X
    for i in range(walk.count):
        at, end = (np.uint64(starts[np.uint64(walk.start + i)]), np.uint64(starts[np.uint64(walk.start + i + 1)]))
        a = b = 0.0
        # Written by pairs: the vector gathers that a plain loop compiles to are slower.
        while at + ONE < end:
            a += read_stored(values[at], centre, columns[at], square) * w[columns[at]]
            b += read_stored(values[at + ONE], centre, columns[at + ONE], square) * w[columns[at + ONE]]
            at += TWO
        if at < end:
            a += read_stored(values[at], centre, columns[at], square) * w[columns[at]]
        out[i] += a + b


def _accumulate_sparse(X: Csr, walk: Walk, centre: Vector, square: bool, r: Vector, out: Vector) -> None:
    values, columns, starts = X
    for i in range(walk.count):
        at, end = (np.uint64(starts[np.uint64(walk.start + i)]), np.uint64(starts[np.uint64(walk.start + i + 1)]))
        factor = r[i]
        for entry in range(at, end):
            out[columns[entry]] += read_stored(values[entry], centre, columns[entry], square) * factor


# gather: out[i, slot] = (X[start + i, members[slot]] − centre[slot])·factors[i]. `slots` inverts `members`.


def _gather_rows(
    X: Array, start: int, members: Indices, slots: Indices, centre: Vector, factors: Vector, out: Matrix
) -> None:
    for i in range(factors.size):
        factor = factors[i]
        if members.size == X.shape[1]:
            for j in range(members.size):
                out[i, j] = (X[start + i, j] - centre[j]) * factor
        else:
            for slot in range(members.size):
                out[i, slot] = (X[start + i, members[slot]] - centre[slot]) * factor


def _gather_columns(
    X: Array, start: int, members: Indices, slots: Indices, centre: Vector, factors: Vector, out: Matrix
) -> None:
    for slot in range(members.size):
        j, middle = members[slot], centre[slot]
        for i in range(factors.size):
            out[i, slot] = (X[np.uint64(start + i), j] - middle) * factors[i]


def _gather_sparse(
    X: Csr, start: int, members: Indices, slots: Indices, centre: Vector, factors: Vector, out: Matrix
) -> None:
    values, columns, starts = X
    for i in range(factors.size):
        for slot in range(members.size):
            out[i, slot] = -centre[slot]
        for entry in range(starts[start + i], starts[start + i + 1]):
            if slots[columns[entry]] >= 0:
                out[i, slots[columns[entry]]] += values[entry]
        for slot in range(members.size):
            out[i, slot] *= factors[i]


multiply = by_layout(_multiply_rows, _multiply_columns, _multiply_sparse)
accumulate = by_layout(_accumulate_rows, _accumulate_columns, _accumulate_sparse)
gather = by_layout(_gather_rows, _gather_columns, _gather_sparse)
