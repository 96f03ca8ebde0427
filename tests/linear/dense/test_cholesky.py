"""The updated Cholesky factor, against a new one."""

import numpy as np
import pytest

from steepest.linear.dense.cholesky import Cholesky, append, remove


def empty_factor(size):
    return Cholesky(np.zeros(size**2), np.zeros(size, np.intp), np.zeros(1, np.intp), np.zeros(1), np.zeros(2 * size))


def test_the_factor_follows_variables_in_and_out_and_bounds_the_inverse():
    rng = np.random.default_rng(0)
    root = (rng.normal(size=(30, 12)) + 3 * rng.normal(size=(30, 1))) * 10 ** rng.uniform(-3, 3, 12)
    matrix, factor, held = root.T @ root, empty_factor(12), []
    for variable in rng.integers(12, size=80).tolist():
        if variable in held:
            remove(factor, held.index(variable))
            held.remove(variable)
        else:
            assert append(factor, variable, matrix[variable], matrix.diagonal().copy(), np.inf)
            held.append(variable)
        part, packed = matrix[np.ix_(held, held)], np.tril_indices(len(held))
        assert factor.order[: factor.size[0]].tolist() == held
        assert factor.triangle[: packed[0].size] == pytest.approx(np.linalg.cholesky(part)[packed], rel=1e-8)
        assert factor.trace[0] >= (1 - 1e-9) * part.diagonal() @ np.linalg.inv(part).diagonal()


def test_a_dependent_variable_is_refused_or_shows_in_the_trace():
    root = np.random.default_rng(0).normal(size=(10, 2)) @ [[1, 0, 1], [0, 1, 1]]
    matrix, factor = root.T @ root, empty_factor(3)
    assert [append(factor, j, matrix[j], matrix.diagonal().copy(), 1e9) for j in range(3)] == [True, True, False]
    assert append(factor, 2, matrix[2], matrix.diagonal().copy(), np.inf) and factor.trace[0] > 1e13
