import pickle

import numpy as np
import pytest
from scipy import sparse
from scipy.interpolate import RegularGridInterpolator
from scipy.special import log_softmax

import steepest
from steepest.linear import landscape as model_landscape
from steepest.linear.estimators.offsets import Offsets
from steepest.plots.charts import charts
from steepest.plots.scale import ValueScale
from steepest.plots.scene import Scene
from steepest.plots.sweep import sweep
from steepest.rows.sources.base import MemoryRows

ROSENBROCK = "(1 - x)^2 + 100*(y - x^2)^2"


def points_of(landscape):
    places = np.stack(np.meshgrid(*landscape.grid), axis=-1)
    return landscape.plane.frame[0] + places @ landscape.plane.frame[1:]


def scene_of(model, X, y, weights=None, offset=None, **options):
    model.fit(X, y, weights, offset=offset)
    return Scene.of(model._result_on(X, y, weights, Offsets(offset)), **options)


def test_the_grid_holds_the_function_and_the_view_holds_the_path(valley):
    landscape = Scene.of(valley).landscape
    x, y = np.meshgrid(*landscape.grid)
    assert landscape.values == pytest.approx((1 - x) ** 2 + 100 * (y - x**2) ** 2)
    assert (valley.history.path > landscape.view[:, 0]).all()
    assert (valley.history.path < landscape.view[:, 1]).all()
    assert landscape.scale.log_offset is not None


def test_the_line_never_passes_under_the_surface(valley):
    landscape = Scene.of(valley).landscape
    x, y, height = landscape.line_on_surface(landscape.trajectories["auto"])[1].T
    assert (height >= landscape.scale.normalise((1 - x) ** 2 + 100 * (y - x**2) ** 2) - 0.01).all()


def test_the_reports_dot_stays_above_its_coarser_mesh():
    chart = charts(Scene.of(steepest.minimize(ROSENBROCK, [-1.2, 1], "adam", 0.1), resolution=201))["surface"]
    mesh, (dot,) = chart.data[0], chart.marks
    x, y, z = dot["points"].T
    assert (z > RegularGridInterpolator((mesh["y"], mesh["x"]), mesh["z"])((y, x))).all()


def test_the_plane_holds_what_it_says_and_the_true_values():
    curvatures = np.array([1, 3, 9, 27, 50.0])
    result = steepest.minimize(lambda x: curvatures @ x**2 / 2, np.ones(5), "gd", 0.03, max_iter=60)
    scene = Scene.of(result, resolution=9)
    variances = np.linalg.eigvalsh((offsets := result.history.path - result.x).T @ offsets)
    share = variances[-2:].sum() / variances.sum()
    assert scene.landscape.plane.share == pytest.approx(share)
    assert f"{np.floor(1000 * share) / 10:g}%" in scene.caveats[0]
    assert scene.landscape.values == pytest.approx(points_of(scene.landscape) ** 2 @ curvatures / 2)


def test_a_fixed_variable_takes_no_axis():
    bounds = {"y": (2, 2)}
    scene = Scene.of(steepest.minimize("x^2 + y^2 + 3*z^2", [1, 2, 3], bounds=bounds), resolution=5)
    x, z = np.meshgrid(*scene.landscape.grid)
    assert scene.axis_names == ["x", "z"]
    assert scene.landscape.values == pytest.approx(x**2 + 4 + 3 * z**2)


def test_a_divergence_shows_its_zigzag_and_leaves_the_view():
    result = steepest.minimize("x^2 + 10*y^2", [3, 1], "gd", 0.105)
    assert result.history.iteration[1] > 1
    trajectory = Scene.of(result).landscape.trajectories["gd"]
    assert trajectory.places[:6, 1] == pytest.approx((-1.1) ** np.arange(6))
    assert trajectory.leaves
    assert np.abs(trajectory.places).max() < 20


def test_each_axis_gets_a_range_of_its_own_scale():
    view = Scene.of(steepest.minimize("(x - 1e4)^2 + (1e9*y - 1)^2", [0, 0])).landscape.view
    assert np.ptp(view[1]) < 1e-4 < 1e4 < np.ptp(view[0])


def test_a_run_that_does_not_repeat_keeps_its_record():
    factor = [1.0]
    options = {"jac": lambda x: 2 * factor[0] * x, "tol": 0, "max_iter": 2500}
    result = steepest.minimize(lambda x: factor[0] * x @ x, [1.0], "gd", 1e-3, **options)
    factor[0] = 2.0
    assert Scene.of(result).result.history is result.history


@pytest.mark.parametrize("size", [1, 2, 3])
def test_bounds_are_respected_and_the_landscape_is_computed_once(size):
    calls = []

    def bowl(x):
        calls.append(x.min())
        return ((x + 1) ** 2).sum()

    result = steepest.minimize(bowl, np.arange(1.0, 1 + size), jac=lambda x: 2 * (x + 1), bounds=(0, None))
    result.plot("contour", resolution=15)
    result.diagnosis.measures()
    count = len(calls)
    result.report("run.html", resolution=15)
    assert len(calls) == count
    assert min(calls) >= 0


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_softmax_on_a_plane_with_weights_and_both_penalties(storage):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(5, [1, 10, 100], (90, 3)), rng.integers(3, size=90), rng.random(90)
    model = steepest.LogisticRegression(C=0.5, l1_ratio=0.3)
    landscape = scene_of(model, storage(X), y, weights, resolution=4).landscape
    for x, value in zip(points_of(landscape).reshape(-1, 3, 4), landscape.values.ravel(), strict=True):
        losses = -log_softmax(X @ x[:, :3].T + x[:, 3], axis=1)[np.arange(90), y]
        penalty = 0.3 * np.abs(x[:, :3]).sum() + 0.35 * (x[:, :3] ** 2).sum()
        assert value == pytest.approx((weights @ losses + penalty / 0.5) / weights.sum())


def test_an_offset_enters_the_plane_once():
    rng = np.random.default_rng(0)
    x, y, offset = rng.normal(size=(3, 30))
    landscape = scene_of(steepest.LinearRegression(), x[:, None], y, offset=offset, resolution=5).landscape
    w, b = (each[..., None] for each in np.meshgrid(*landscape.grid))
    assert landscape.values == pytest.approx(((w * x + b + offset - y) ** 2).mean(axis=-1) / 2)


def test_a_sample_is_owned_up_to_and_keeps_the_minimum_in_place(monkeypatch):
    monkeypatch.setattr(model_landscape, "MOST_SCORES", 1e6)
    total = MemoryRows.total
    monkeypatch.setattr(MemoryRows, "total", lambda rows, task: total(rows, pickle.loads(pickle.dumps(task))))
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 4))
    scene = scene_of(steepest.LogisticRegression(), X, X[:, 0] + rng.logistic(size=5000) > 0)
    assert "sample of" in " ".join(scene.caveats)
    around = np.array([[0, 0], [1e-3, 0], [-1e-3, 0], [0, 1e-3], [0, -1e-3]])
    centre, *others = scene.surface.values(scene.landscape.plane.frame, around)
    assert centre == pytest.approx(scene.result.fun)
    assert min(others) > centre


@pytest.mark.parametrize("log_offset", [None, 1e-3])
@pytest.mark.parametrize(("bottom", "top"), [(0, 2500), (-7.3, -2.1), (0.24232, 0.2431), (1e9, 1e9 + 3)])
def test_ticks_stand_at_the_values_they_name(bottom, top, log_offset):
    scale = ValueScale(bottom, top, log_offset)
    positions, labels = scale.ticks()
    assert len(set(labels)) == len(labels) >= 3
    assert scale.normalise(np.array([float(label.replace("−", "-")) for label in labels])) == pytest.approx(positions)


def test_the_sweep_is_textbook_descent():
    result = steepest.minimize("2*x^2", [1], "gd", 0.1, max_iter=10, tol=0)
    (found,) = sweep(Scene.of(result))
    assert found.stable_limit == pytest.approx(0.5)
    assert found.losses == pytest.approx(2 * (1 - 4 * found.rates) ** (2 * found.settings.max_iter))


def test_the_stable_limit_is_that_of_the_minimum_even_after_a_divergence(monkeypatch):
    monkeypatch.setattr("steepest.plots.sweep.MOST_STEPS", 100)
    (found,) = sweep(Scene.of(steepest.minimize(ROSENBROCK, [-1.2, 1], "gd", 0.01)))
    assert found.stable_limit == pytest.approx(0.0019968, rel=1e-4)
    assert np.isinf(found.losses[-1])
    neuron = steepest.SigmoidNeuron(reduction="sum")
    (found,) = sweep(scene_of(neuron, [[0.5], [2.5]], [0.2, 0.9]))
    assert found.stable_limit == pytest.approx(24.87, abs=0.01)
