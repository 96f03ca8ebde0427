"""The penalty's share of a duality gap, against a search over a grid."""

import numpy as np
import pytest

from steepest.linear.optimality.fenchel import penalty_gap


def gap(x, slope, error=0.0, value=10.0, l1=0.0, l2=0.0, lower=-np.inf, upper=np.inf):
    x, slope, error, *penalty = np.array(np.broadcast_arrays(np.atleast_1d(x), slope, error, l1, l2, lower, upper))
    return penalty_gap(x, slope, error, value, *penalty)


def test_one_variable_matches_a_grid():
    rng = np.random.default_rng(0)
    for _ in range(200):
        l1, l2, error = rng.integers(2, size=3) * rng.uniform(0.5, 2, 3)
        (lower, x, upper), slope = np.sort(rng.uniform(-3, 3, 3)), rng.normal(0, 2)
        t = np.append(np.linspace(lower, upper, 2001), [np.clip(0, lower, upper), x])
        heights = [l1 * np.abs(t) + l2 * t**2 / 2 + s * t for s in (slope - error, slope + error)]
        expected = max(height[-1] - height.min() for height in heights)
        assert gap(x, slope, error, 10.0, l1, l2, lower, upper) == pytest.approx(expected, abs=1e-5)


def test_slopes_beyond_their_l1_weights_share_one_radius():
    assert gap([0.0, 0.0, 0.0], [1.5, -1.2, 0.9], l1=1.0) == pytest.approx(0.5 * 10)


def test_any_doubt_about_an_unpenalised_slope_leaves_no_bound():
    assert gap(1.0, 0.0) == 0
    assert gap(1.0, 0.0, error=1e-300) == gap(1.0, np.nan, l2=1.0) == np.inf
