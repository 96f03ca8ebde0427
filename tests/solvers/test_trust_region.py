import numpy as np
import pytest

from steepest.core.proximal import Proximal
from steepest.solvers.quasi_newton import Memory
from steepest.solvers.trust_region import DampedHessian

HESSIAN, GRADIENT, SCALE = np.array([[4.0, 1.0], [1.0, 300.0]]), np.array([3.0, -20.0]), np.array([2.0, 17.0])


def damped(radius, hessian=HESSIAN, gradient=GRADIENT, scale=SCALE):
    return DampedHessian.of(hessian, gradient, scale, radius, 1e-15)


def test_a_wide_region_gives_newtons_step():
    assert damped(1e3).solve(GRADIENT) == pytest.approx(np.linalg.solve(HESSIAN, GRADIENT))
    assert damped(1e3).matrix == pytest.approx(HESSIAN)


@pytest.mark.parametrize("radius", [1e-8, 0.01, 1])
def test_a_narrow_region_gives_the_best_step_of_about_its_radius(radius):
    step = -damped(radius).solve(GRADIENT)
    length, angles = np.linalg.norm(step * SCALE), np.linspace(0, 2 * np.pi, 1000)
    steps = np.vstack([step, length * np.column_stack([np.cos(angles), np.sin(angles)]) / SCALE])
    assert 0.99 * radius < length < 1.1 * radius
    assert np.argmin(steps @ GRADIENT + 0.5 * np.sum(steps @ HESSIAN * steps, axis=1)) == 0


def test_negative_curvature_leads_downhill():
    step = -damped(10, np.diag([1.0, -2.0]), np.ones(2), np.ones(2)).solve(np.ones(2))
    assert step == pytest.approx([-1, -0.5])


def test_a_variable_is_held_at_the_bound_in_its_way():
    box = Proximal.box(np.array([-0.25, -1]), np.ones(2))
    assert damped(1e3).proximal_step(np.zeros(2), GRADIENT, box) == pytest.approx([-0.25, 20.25 / 300])


@pytest.mark.parametrize("count", [1, 3, 8])
def test_the_memory_of_lbfgs_gives_the_textbook_update(count):
    rng = np.random.default_rng(0)
    steps, pairs, inverse = rng.standard_normal((count, 6)), Memory(4, 6), np.eye(6)
    changes = steps * np.arange(1, 7)
    for step, change in zip(steps, changes, strict=True):
        pairs.push(step, change)
    for step, change in zip(steps[-4:], changes[-4:], strict=True):
        shear = np.eye(6) - np.outer(step, change) / (step @ change)
        inverse = shear @ inverse @ shear.T + np.outer(step, step) / (step @ change)
    gradient = rng.standard_normal(6)
    assert pairs.solve(gradient, np.copy, rescale=False) == pytest.approx(inverse @ gradient)
    assert pairs.among(np.arange(6)).solve(gradient, np.copy, rescale=False) == pytest.approx(inverse @ gradient)
    assert pairs.matrix(2 * np.eye(6), 2.0) == pytest.approx(np.linalg.inv(inverse))
