import numpy as np
import pytest
from scipy import optimize

from steepest.core.proximal import Proximal
from steepest.solvers.box_step import box_step


@pytest.mark.parametrize("seed", range(20))
def test_the_step_is_that_of_bounded_least_squares(seed):
    rng = np.random.default_rng(seed)
    size = 1 + seed
    A, b = rng.standard_normal((size + 3, size)) + rng.standard_normal(size), 3 * rng.standard_normal(size + 3)
    box = Proximal.box(np.where(rng.random(size) < 0.8, -0.3, -np.inf), rng.uniform(0.1, 1, size))
    x = box.clip(rng.standard_normal(size))
    best = optimize.lsq_linear(A, b, (box.lower, box.upper), "bvls", tol=1e-14)
    end = box.clip(x + box_step(A.T @ A, x, A.T @ (A @ x - b), box))
    assert end == pytest.approx(best.x, abs=1e-9)
    assert np.array_equal(box.free(end), best.active_mask == 0)


def test_an_indefinite_matrix_gives_no_step():
    box = Proximal.box(-np.ones(2), np.ones(2))
    for matrix in np.diag([1.0, -1.0]), np.array([[1.0, 2], [2, 1]]):
        assert np.isnan(box_step(matrix, np.zeros(2), np.full(2, 0.1), box)).all()
