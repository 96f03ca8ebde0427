import numpy as np
import pytest

from steepest.solvers.krylov import conjugate_gradients, flattest_direction, ritz_values, solve_roughly


def with_eigenvalues(values):
    rng = np.random.default_rng(0)
    vectors = np.linalg.qr(rng.standard_normal((len(values),) * 2))[0]
    return (vectors * values) @ vectors.T, vectors, rng.standard_normal(len(values))


def test_conjugate_gradients_take_one_step_for_each_distinct_eigenvalue():
    matrix, _, right = with_eigenvalues(np.repeat([1.0, 3.0, 10.0], 10))
    steps = conjugate_gradients(matrix.dot, right)
    assert [next(steps).residual > 1 for _ in range(2)] == [True, True]
    np.testing.assert_allclose(next(steps).solution, np.linalg.solve(matrix, right), atol=1e-12)


def test_a_rough_solution():
    matrix, _, right = with_eigenvalues(np.geomspace(1, 100, 60))
    assert np.linalg.norm(matrix @ solve_roughly(matrix.dot, right, 60) - right) < 1e-3 * np.linalg.norm(right)
    assert solve_roughly(lambda vector: -vector, right, 5).tolist() == right.tolist()


@pytest.mark.parametrize("least", [-1e-3, 0.0, 1e-4])
def test_the_flattest_direction_shows_the_sign_of_the_least_eigenvalue(least):
    matrix, vectors, start = with_eigenvalues(np.append(least, np.geomspace(0.1, 10, 199)))
    direction, positive = flattest_direction(matrix.dot, start, 300)
    assert positive == (least > 0)
    assert abs(direction @ vectors[:, 0]) > 0.99 * np.linalg.norm(direction)


def test_ritz_values_find_the_extremes():
    matrix, _, start = with_eigenvalues(np.concatenate([[-2], np.linspace(0, 1, 98), [5]]))
    assert ritz_values(matrix.dot, start, 20)[[0, -1]] == pytest.approx([-2, 5])
