"""The minimum of a quadratic with kinks and bounds, against SciPy and the optimality conditions."""

import numpy as np
import pytest
from scipy import optimize

from steepest.core.proximal import Proximal
from steepest.solvers.active_set import minimise_quadratic, step_by_factor


def by_matrix(A, x, gradient, proximal):
    return minimise_quadratic(A.T @ A, x, gradient, proximal)


def by_factor(A, x, gradient, proximal):
    return proximal.clip(x + step_by_factor(A, x, gradient, proximal, x))


@pytest.mark.parametrize("solver", [by_matrix, by_factor])
@pytest.mark.parametrize("rows", [5, 30])
def test_the_optimality_conditions_hold(solver, rows):
    rng = np.random.default_rng(0)
    for _ in range(20):
        A, b = rng.normal(size=(rows, 8)) + 3 * rng.normal(size=(rows, 1)), rng.normal(size=rows)
        proximal = Proximal(rng.uniform(0.01, 1, 8), rng.choice([-np.inf, -0.25, 0], 8), rng.choice([np.inf, 0.25], 8))
        target = solver(A, np.zeros(8), -A.T @ b, proximal)
        assert proximal.steepest_gradient(target, A.T @ (A @ target - b)) == pytest.approx(0, abs=1e-7)


def test_the_factor_follows_a_weak_direction_to_its_bound():
    u, v, w = np.random.default_rng(0).normal(size=(3, 40))
    A, b, limits = np.column_stack([u, u + 1e-9 * v, w]), v + w, np.array([1e12, 5e8, 0.5])
    target = by_factor(A, np.zeros(3), -A.T @ b, Proximal.box(-limits, limits))
    expected = optimize.lsq_linear(A, b, (-limits, limits), "bvls", tol=1e-30).x
    assert target == pytest.approx(expected) and target[1] == 5e8
