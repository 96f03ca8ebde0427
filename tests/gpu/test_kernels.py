"""The GPU's walks against plain NumPy, at widths and lengths that fall on each edge of a tile."""

import numpy as np
import pytest
from scipy import special, stats

from steepest.rows.losses import LOGISTIC

pytestmark = pytest.mark.usefixtures("cupy")


@pytest.mark.parametrize(
    ("rows", "columns", "dtype", "order"),
    [
        (4100, 1, "f8", "C"),
        (9001, 7, "f4", "F"),
        (3, 100, "f8", "C"),
        (70_001, 128, "f4", "C"),
        (333, 131, "f8", "F"),
        (205, 601, "f4", "C"),
        (67, 5003, "f8", "C"),
    ],
)
def test_walks(cupy, rows, columns, dtype, order):
    from steepest.rows.gpu.storage import OnGpu

    rng = np.random.default_rng(columns)
    whole = np.asarray(rng.normal(1000, 1, (rows + 5, columns)), dtype, order=order)
    X = OnGpu(cupy.asarray(whole), 0, *whole.shape).part(2, rows + 2)
    centre, w, precision = whole[0].astype(float), rng.normal(size=columns) / columns**0.5, rng.random(columns)
    y, weights, offset = rng.integers(2, size=rows) * 1.0, rng.integers(3, size=rows) * 0.5, rng.normal(size=rows)
    centred = whole[2 : rows + 2] - centre
    scores = centred @ w + 0.3
    p = special.expit(scores + offset)
    residuals = weights * (p - y)

    def check(found, expected):
        np.testing.assert_allclose(cupy.asnumpy(found), expected, rtol=1e-10, atol=1e-10)

    survey = cupy.full((2, rows), np.nan)
    sums = X.sweep(tuple(map(cupy.asarray, (y, weights, offset))), LOGISTIC, centre, w, 0.3, precision, survey)
    check(sums[0], weights @ np.logaddexp(0, (1 - 2 * y) * (scores + offset)))
    check(sums[1], residuals.sum())
    check(sums[2], residuals @ centred)
    check(survey, [weights * p * (1 - p), centred**2 @ precision])
    check(X.multiply(w[None], centre, np.array([0.3])), scores[:, None])
    check(X.squares(cupy.asarray(weights[:, None]), centre), [weights @ centred**2])
    check(X.take(cupy.asarray([rows - 1, 0])).data, whole[[rows + 1, 2]])


def test_random_numbers_are_uniform_and_repeat(cupy):
    from steepest.rows.gpu.storage import GpuGenerator

    first, again, other = (GpuGenerator(seed).random(50_000).get() for seed in ([1, 0], [1, 0], [1, 1]))
    assert np.array_equal(first, again)
    assert stats.kstest(first, "uniform").pvalue > 0.001
    assert np.abs(np.corrcoef([first[1:], first[:-1], other[1:]]) - np.eye(3)).max() < 0.02
