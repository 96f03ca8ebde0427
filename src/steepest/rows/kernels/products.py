"""Products of short contiguous vectors, where a call of BLAS would cost more than the arithmetic."""

import numpy as np

from steepest.arrays import Matrix, Vector
from steepest.jit import subroutine

# Four weighted columns of this many rows stay in the fastest cache, beside the two that they multiply.
TILE = 384


@subroutine
def dot(left: Vector, right: Vector) -> float:
    """Over the length of `left`."""
    total = 0.0
    for i in range(left.size):
        total += left[i] * right[i]
    return total


@subroutine
def add_multiple(factor: float, vector: Vector, out: Vector) -> None:
    """`out += factor·vector`, over the length of `vector`."""
    for i in range(vector.size):
        out[i] += factor * vector[i]


@subroutine
def combine(columns: Matrix, factors: Vector, stride: int, out: Vector) -> None:
    """`out = Σ factors[stride·a]·columns[a]`, four columns at a time."""
    last = len(columns) - 1
    for i in range(out.size):
        out[i] = 0.0
    for a in range(0, last + 1, 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        p, q = factors[stride * a], factors[stride * b] * (b > a)
        r, s = factors[stride * c] * (c > b), factors[stride * d] * (d > c)
        for i in range(out.size if p or q or r or s else 0):
            out[i] += p * columns[a, i] + q * columns[b, i] + r * columns[c, i] + s * columns[d, i]


@subroutine
def dots(columns: Matrix, vector: Vector, stride: int, out: Vector) -> None:
    """`out[stride·a] = columns[a]·vector`, four columns at a time."""
    last = len(columns) - 1
    for a in range(0, last + 1, 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        p = q = r = s = 0.0
        for i in range(vector.size):
            p, q = p + columns[a, i] * vector[i], q + columns[b, i] * vector[i]
            r, s = r + columns[c, i] * vector[i], s + columns[d, i] * vector[i]
        out[stride * a], out[stride * b], out[stride * c], out[stride * d] = p, q, r, s


@subroutine
def add_gram(columns: Matrix, weights: Vector, first: int, out: Matrix, work: Matrix) -> None:
    """`out[a, b] += Σ weights·columns[a]·columns[b]` for `b ≤ a` and `a ≥ first`.

    It goes by blocks of four by two, so it also spoils entries just above the diagonal and up to three rows and one
    column past the last; `out` has room for those. `work` is 4 by `TILE`.
    """
    last = len(columns) - 1
    for low in range(0, weights.size, TILE):
        start, count = np.uint64(low), min(TILE, weights.size - low)
        for a in range(first, last + 1, 4):
            for k in range(4):
                source = min(a + k, last)
                for i in range(count):
                    work[k, i] = weights[start + np.uint64(i)] * columns[source, start + np.uint64(i)]
            for b in range(0, min(a + 4, last + 1), 2):
                c = min(b + 1, last)
                b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = 0.0
                for i in range(count):
                    u, v = columns[b, start + np.uint64(i)], columns[c, start + np.uint64(i)]
                    b0, b1, b2, b3 = b0 + work[0, i] * u, b1 + work[1, i] * u, b2 + work[2, i] * u, b3 + work[3, i] * u
                    c0, c1, c2, c3 = c0 + work[0, i] * v, c1 + work[1, i] * v, c2 + work[2, i] * v, c3 + work[3, i] * v
                for k, (by_b, by_c) in enumerate(((b0, c0), (b1, c1), (b2, c2), (b3, c3))):
                    out[a + k, b] += by_b
                    out[a + k, b + 1] += by_c
