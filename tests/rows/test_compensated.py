"""Compensated products against exact rational arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse

from steepest.rows import compensated
from steepest.rows.storage import Storage

exactly = np.vectorize(Fraction, otypes=[object])


@pytest.mark.parametrize("storage", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_cancellation_loses_no_digits(storage):
    rng = np.random.default_rng(0)
    sent = np.round(1.7e15 + rng.uniform(0, 3e13, 40))
    X = np.column_stack([sent, sent + rng.integers(50, size=40), rng.integers(2, size=40)])
    centre, weights, intercept = X[0], np.array([[-0.17, 0.17, 1.0], [3.0, -3.0, 0.0]]), np.array([0.1, 0.2])
    rows, centred = Storage.of(storage(X)).part(5, 40), (exactly(X) - exactly(centre))[5:]

    scores = (centred @ exactly(weights.T) + exactly(intercept)).astype(float)
    assert sum(compensated.multiply(rows, weights, centre, intercept)) == pytest.approx(scores, rel=1e-14, abs=1e-15)

    factors = np.linalg.qr(np.column_stack([np.ones(35), X[5:]]), mode="complete")[0][:, -2:]
    products, sums = compensated.accumulate(rows, factors, centre)
    assert products == pytest.approx((exactly(factors.T) @ centred).astype(float), rel=1e-12, abs=0)
    assert sums == pytest.approx(exactly(factors).sum(axis=0).astype(float), rel=1e-12, abs=0)
