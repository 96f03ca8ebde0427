"""`partial_fit` shares `C` among the rows of the data, however often and in whatever pieces it sees them."""

import numpy as np
import pytest
from scipy import sparse

from steepest import LogisticRegression

ROWS = 120


def rows_counted(X, y, pieces):
    model = LogisticRegression()
    for rows in pieces:
        model.partial_fit(X[rows], y[rows], classes=[0, 1])
    return 1 / model.alpha_


def table(kind):
    rng = np.random.default_rng(0)
    levels, y = rng.integers(6, size=ROWS), rng.integers(2, size=ROWS)
    order = np.lexsort([y, levels]) if kind == "sorted" else np.arange(ROWS)
    X = rng.normal(size=(ROWS, 3)) if kind == "numbers" else np.eye(6)[levels[order]]
    return sparse.csr_array(X) if kind == "sparse" else X, y[order]


@pytest.mark.parametrize("kind", ["one-hot", "sorted", "sparse", "numbers"])
@pytest.mark.parametrize(("size", "passes"), [(1, 1), (1, 2), (7, 3), (50, 3)])
def test_shuffled_passes_count_the_rows_once(kind, size, passes):
    rng = np.random.default_rng(1)
    orders = [np.arange(ROWS), *(rng.permutation(ROWS) for _ in range(passes - 1))]
    pieces = [order[low : low + size] for order in orders for low in range(0, ROWS, size)]
    assert rows_counted(*table(kind), pieces) == pytest.approx(ROWS)


def test_a_piece_that_returns_counts_once_among_new_ones():
    first, second, third = np.split(np.arange(ROWS), 3)
    assert rows_counted(*table("numbers"), [first, first, first, second, first, third]) == pytest.approx(ROWS)
