"""The compiled passes over a range of rows. Each adds into arrays that its caller provides."""

from typing import Any

import numpy as np

from steepest.arrays import Indices, Matrix, Vector
from steepest.jit import kernel
from steepest.rows.losses import apply_loss
from steepest.rows.walks import Csr, accumulate, gather, multiply


@kernel
def multiply_range(X: Any, start: int, centre: Vector, square: bool, w: Vector, out: Vector) -> None:
    if square:
        multiply(X, start, start + out.size, centre, True, w, out)
    else:
        multiply(X, start, start + out.size, centre, False, w, out)


@kernel
def accumulate_range(X: Any, start: int, centre: Vector, square: bool, r: Vector, out: Vector) -> None:
    if square:
        accumulate(X, start, start + r.size, centre, True, r, out)
    else:
        accumulate(X, start, start + r.size, centre, False, r, out)


@kernel
def gather_range(
    X: Any, start: int, members: Indices, slots: Indices, centre: Vector, factors: Vector, out: Matrix
) -> None:
    gather(X, start, members, slots, centre, factors, out)


@kernel
def sweep(
    X: Any,
    start: int,
    tile: int,
    labels: tuple[Vector, Vector, Vector],
    tag: int,
    centre: Vector,
    w: Vector,
    intercept: float,
    gradient: Vector,
    precision: Vector,
    survey: Matrix,
) -> tuple[float, float]:
    """The summed loss and residual, and `gradient`, from one read of `X`, a cache-sized tile at a time.

    `labels` holds the targets, weights and offsets; the last two may be empty. Unless `survey` is empty its
    two rows receive each row's curvature and its squared length, with columns weighed by `precision`.
    """
    y, weights, offset = labels
    scores, residuals, curvatures = np.empty((tile, 1)), np.empty((tile, 1)), np.empty((tile, 1))
    z, r, losses = scores.ravel(), residuals.ravel(), np.empty(tile)
    loss = residual = 0.0
    for low in range(0, y.size, tile):
        high = min(low + tile, y.size)
        count = high - low
        for i in range(count):
            z[i] = intercept
        for i, shift in enumerate(offset[low:high]):
            z[i] += shift
        multiply_range(X, start + low, centre, False, w, z[:count])
        loss += apply_loss(tag, y[low:high], weights[low:high], scores, losses, residuals, curvatures)
        accumulate_range(X, start + low, centre, False, r[:count], gradient)
        for i in range(count):
            residual += r[i]
        if survey.size:
            multiply_range(X, start + low, centre, True, precision, survey[1, low:high])
            for i in range(count):
                survey[0, low + i] = curvatures[i, 0]
    return loss, residual


@kernel
def multiply_sparse_many(X: Csr, start: int, weights: Matrix, out: Matrix) -> None:
    """`out += X @ weights`."""
    values, columns, starts = X
    for i in range(out.shape[0]):
        for entry in range(starts[start + i], starts[start + i + 1]):
            value, j = values[entry], columns[entry]
            for k in range(out.shape[1]):
                out[i, k] += value * weights[j, k]


@kernel
def accumulate_sparse_many(X: Csr, start: int, centre: Vector, square: bool, r: Matrix, out: Matrix) -> None:
    """`out += Xᵀ @ r`, with entries read as by the other sparse walks."""
    values, columns, starts = X
    for i in range(r.shape[0]):
        for entry in range(starts[start + i], starts[start + i + 1]):
            j = columns[entry]
            value = values[entry] * (values[entry] - 2 * centre[j]) if square else values[entry]
            for k in range(out.shape[1]):
                out[j, k] += value * r[i, k]


@kernel
def sparse_half_gram(X: Csr, start: int, slots: Indices, centre: Vector, h: Vector, out: Matrix) -> None:
    """Add `A` to `out`, where `A + Aᵀ = Σ h·xxᵀ` over the columns that have a slot, less `centre`.

    A slot with a centre is present in every row, and is mostly non-zero anyway.
    """
    values, columns, starts = X
    longest = 0
    for i in range(h.size):
        longest = max(longest, starts[start + i + 1] - starts[start + i])
    where, what = np.empty(centre.size + longest, np.uint64), np.empty(centre.size + longest)
    place, always = np.empty(centre.size, np.int64), 0
    for slot in range(centre.size):
        place[slot] = always if centre[slot] else -1
        if centre[slot]:
            where[always] = slot
            always += 1
    for i in range(h.size):
        for at in range(always):
            what[at] = -centre[where[at]]
        count = always
        for entry in range(np.uint64(starts[start + i]), np.uint64(starts[start + i + 1])):
            slot = slots[columns[entry]]
            if slot >= 0 and place[slot] >= 0:
                what[place[slot]] += values[entry]
            elif slot >= 0:
                where[count], what[count] = slot, values[entry]
                count += 1
        for a in range(count):
            row, factor = where[a], h[i] * what[a]
            out[row, row] += 0.5 * factor * what[a]
            for b in range(a):
                out[row, where[b]] += factor * what[b]


@kernel
def copy_sparse_rows(X: Csr, rows: Indices, out: Csr) -> None:
    """Fill the values and columns of `out`, whose row starts are already set."""
    values, columns, starts = X
    new_values, new_columns, new_starts = out
    for i in range(rows.size):
        source, target = np.uint64(starts[rows[i]]), np.uint64(new_starts[i])
        for entry in range(np.uint64(new_starts[i + 1] - new_starts[i])):
            new_values[target + entry] = values[source + entry]
            new_columns[target + entry] = columns[source + entry]
