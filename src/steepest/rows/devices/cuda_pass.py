"""The fused pass on an NVIDIA GPU: the loss and its gradient from one read of X, compiled by `cupyx.jit`.

A team of `LANES` threads lies across the columns and takes eight rows at a time. The compiler has no local arrays, so
the eight are spelled out. Every sum is float64 and is added in a fixed order, so a pass repeats to the bit.
"""

import warnings
from collections.abc import Sequence
from functools import cache
from types import FunctionType
from typing import Any, NamedTuple

import cupy
import numpy as np
from cupyx import jit

from steepest.arrays import Vector
from steepest.rows import formulas
from steepest.rows.families import Code

TILE = 8
WARP = 32
EVERY_LANE = 2**WARP - 1
THREADS = 128
BLOCKS_PER_PROCESSOR = 4
SHARED_BYTES = 48 * 1024
UNROLL = 4


class _Variant(NamedTuple):
    """What a kernel is compiled for. As constants these fold into the addresses, which spares registers."""

    COLUMNS: int
    LANES: int
    PADDED: int
    BY_ROWS: bool
    WEIGHTED: bool
    OFFSET: bool
    SURVEY: bool
    SHARED: bool


# Each variant is compiled with its own values of these.
COLUMNS = LANES = PADDED = 0
BY_ROWS = WEIGHTED = OFFSET = SURVEY = SHARED = False
formula = formulas.squared


def suits(X: Any, n_rows: int) -> bool:
    if n_rows < TILE or not str(X.dtype).endswith(("float32", "float64")) or "bfloat" in str(X.dtype):
        return False
    return bool(_view(X).flags.forc)


def sweep(
    X: Any, rows: range, by_row: Sequence[Any], code: Code, vectors: Sequence[Vector], shift: float
) -> tuple[float, float, Vector]:
    """As the CPU's `sweep`, over `rows` of an `X` that `suits`.

    `by_row` holds the targets, weights, offsets and survey, or None for each that is absent. `vectors` holds the
    centre, the coefficients and the precision.
    """
    with cupy.cuda.Device(int(X.__dlpack_device__()[1])) as device, warnings.catch_warnings():
        # The compiler says that it is experimental, and that it passes over decorators.
        warnings.filterwarnings("ignore", "cupyx.jit.rawkernel is experimental|Decorator formula")
        X, n_rows, columns = _view(X), len(rows), X.shape[1]
        lanes = min(max(1 << ((columns - 1) // 4).bit_length(), TILE), WARP)
        padded, teams = -(-columns // lanes) * lanes, THREADS // lanes
        shared = 8 * teams * padded if 8 * teams * padded <= SHARED_BYTES else 0
        weighted, offset, survey = (part is not None for part in by_row[1:])
        variant = _Variant(columns, lanes, padded, X.flags.c_contiguous, weighted, offset, survey, bool(shared))
        flat = X.ravel()[rows.start * columns :] if variant.BY_ROWS else X.T.ravel()[rows.start :]
        table = np.zeros((3, padded))
        table[:, :columns] = vectors
        # Each team returns sums as long as a row, which should stay a small part of X.
        blocks = min(n_rows // (16 * TILE * teams) + 1, BLOCKS_PER_PROCESSOR * _processors(device.id))
        sums = cupy.zeros((blocks * teams, padded + 2 * TILE))
        y, *others = (None if part is None else _view(part).ravel() for part in by_row)
        others = [y if part is None else part for part in others]
        arguments = flat, len(X), n_rows, cupy.asarray(table.ravel()), float(shift), code[1], y, *others, sums.ravel()
        _kernel(variant, code[0])((blocks,), (THREADS,), arguments, shared)
        total = (cupy.ones(len(sums)) @ sums).get()
    loss, residual = total[padded:].reshape(2, TILE).sum(axis=1)
    return loss, residual, total[:columns]


def _view(array: Any) -> Any:
    """DLPack shares the memory, and makes our stream wait for the owner's."""
    return array if isinstance(array, cupy.ndarray) else cupy.from_dlpack(array)


@cache
def _processors(device: int) -> int:
    return int(cupy.cuda.Device(device).attributes["MultiProcessorCount"])


@cache
def _kernel(variant: _Variant, tag: int) -> Any:
    # In this mode a Python float is a float64.
    device_function = jit.rawkernel(mode="numpy", device=True)
    primitives = {name: getattr(cupy, name) for name in ("abs", "exp", "expm1", "log", "log1p")}
    compiled = formulas.rebound(primitives | {"where": device_function(_where)}, device_function)
    scope = globals() | variant._asdict() | {"formula": compiled[formulas.FORMULAS[tag].__name__]}
    for function in (_entry, _entries, _fold, _products, _add_to_gradient):
        scope[function.__name__] = device_function(FunctionType(function.__code__, scope))
    return jit.rawkernel(mode="numpy")(FunctionType(_sweep.__code__, scope))


# What follows runs on the GPU. X comes flat, and `gap` is the distance between its columns if it is stored by them.


def _where(condition: bool, then: float, otherwise: float) -> float:
    return then if condition else otherwise


def _entry(X: Any, gap: int, i: int, j: int, centre: float, square: bool) -> float:
    if PADDED > COLUMNS:
        j = min(j, COLUMNS - 1)
    at = i * COLUMNS + j
    if not BY_ROWS:
        at = j * gap + i
    shifted = float(X[at]) - centre
    return shifted * shifted if square else shifted


def _entries(X: Any, gap: int, i: int, j: int, centre: float, square: bool) -> tuple[float, float, float, float]:
    """Column `j` of four rows, less its centre."""
    return (
        _entry(X, gap, i, j, centre, square),
        _entry(X, gap, i + 1, j, centre, square),
        _entry(X, gap, i + 2, j, centre, square),
        _entry(X, gap, i + 3, j, centre, square),
    )


def _fold(low: float, high: float, lane: int, bit: int) -> float:
    """Two lanes that differ in `bit` add their `low`s in the first and their `high`s in the second."""
    upper = (lane & bit) != 0
    return (high if upper else low) + float(jit.shfl_xor_sync(EVERY_LANE, low if upper else high, bit))


def _products(X: Any, gap: int, top: int, lane: int, vectors: Any, square: bool) -> float:
    """Row `top + lane % TILE` times the weights, or its squares times the precision."""
    p0, p1, p2, p3, p4, p5, p6, p7 = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    for first in jit.range(0, PADDED, LANES, unroll=UNROLL):
        j = first + lane
        w = vectors[(2 * PADDED if square else PADDED) + j]
        x0, x1, x2, x3 = _entries(X, gap, top, j, vectors[j], square)
        x4, x5, x6, x7 = _entries(X, gap, top + 4, j, vectors[j], square)
        p0, p1, p2, p3 = p0 + w * x0, p1 + w * x1, p2 + w * x2, p3 + w * x3
        p4, p5, p6, p7 = p4 + w * x4, p5 + w * x5, p6 + w * x6, p7 + w * x7
    low = _fold(_fold(p0, p1, lane, 1), _fold(p2, p3, lane, 1), lane, 2)
    high = _fold(_fold(p4, p5, lane, 1), _fold(p6, p7, lane, 1), lane, 2)
    total = _fold(low, high, lane, 4)
    if LANES > 8:
        total += jit.shfl_xor_sync(EVERY_LANE, total, 8)
    if LANES > 16:
        total += jit.shfl_xor_sync(EVERY_LANE, total, 16)
    return total


def _add_to_gradient(X: Any, gap: int, top: int, lane: int, vectors: Any, r: float, gradient: Any, at: int) -> None:
    r0, r1 = jit.shfl_sync(EVERY_LANE, r, 0, width=TILE), jit.shfl_sync(EVERY_LANE, r, 1, width=TILE)
    r2, r3 = jit.shfl_sync(EVERY_LANE, r, 2, width=TILE), jit.shfl_sync(EVERY_LANE, r, 3, width=TILE)
    r4, r5 = jit.shfl_sync(EVERY_LANE, r, 4, width=TILE), jit.shfl_sync(EVERY_LANE, r, 5, width=TILE)
    r6, r7 = jit.shfl_sync(EVERY_LANE, r, 6, width=TILE), jit.shfl_sync(EVERY_LANE, r, 7, width=TILE)
    for first in jit.range(0, PADDED, LANES, unroll=UNROLL):
        j = first + lane
        x0, x1, x2, x3 = _entries(X, gap, top, j, vectors[j], False)
        x4, x5, x6, x7 = _entries(X, gap, top + 4, j, vectors[j], False)
        gradient[at + j] += r0 * x0 + r1 * x1 + r2 * x2 + r3 * x3 + r4 * x4 + r5 * x5 + r6 * x6 + r7 * x7


def _sweep(
    X: Any,
    gap: int,
    n_rows: int,
    vectors: Any,
    shift: float,
    power: float,
    y: Any,
    weights: Any,
    offset: Any,
    survey: Any,
    sums: Any,
) -> None:
    """A team's line of `sums` gets the gradient, then the losses and the residuals of each of its eight rows."""
    thread = int(jit.blockIdx.x) * THREADS + int(jit.threadIdx.x)
    lane, team = thread & (LANES - 1), thread // LANES
    line, own = team * (PADDED + 2 * TILE), int(jit.threadIdx.x) // LANES * PADDED
    shared = jit.shared_memory(np.float64, None)
    if SHARED:
        for j in range(lane, PADDED, LANES):
            shared[own + j] = 0.0
    losses, residuals = 0.0, 0.0
    # A warp's teams loop together, since they shuffle together.
    for warp_top in range(thread // WARP * (WARP // LANES * TILE), n_rows, jit.gridDim.x * (THREADS // LANES * TILE)):
        wanted = warp_top + (team & (WARP // LANES - 1)) * TILE
        # The last tile moves back to stay inside X, and leaves out the rows that it meets again.
        top = min(wanted, n_rows - TILE)
        i = top + (lane & (TILE - 1))
        target, z, weight = y[i], shift, 1.0 if i >= wanted else 0.0
        if WEIGHTED:
            weight *= weights[i]
        if OFFSET:
            z += offset[i]
        z += _products(X, gap, top, lane, vectors, False)
        if SURVEY:
            length = _products(X, gap, top, lane, vectors, True)
        loss, r, h = formula(target, z, power)
        r = r * weight if weight else 0.0
        losses, residuals = losses + (loss * weight if weight else 0.0), residuals + r
        if SHARED:
            _add_to_gradient(X, gap, top, lane, vectors, r, shared, own)
        else:
            _add_to_gradient(X, gap, top, lane, vectors, r, sums, line)
        if SURVEY:  # noqa: SIM102  (the outer test is settled when compiling)
            if lane < TILE and i >= wanted:
                survey[i], survey[n_rows + i] = h * weight if weight else 0.0, length
    if SHARED:
        for j in range(lane, PADDED, LANES):
            sums[line + j] = shared[own + j]
    if lane < TILE:
        sums[line + PADDED + lane], sums[line + PADDED + TILE + lane] = losses, residuals
