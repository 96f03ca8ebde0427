"""Fits on a GPU reach an independent optimum, or else the CPU's, and say the same of it."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import sparse, special
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import StratifiedKFold

from steepest import LinearRegression, LogisticRegression, PoissonRegression, SigmoidNeuron
from steepest.cli import main
from steepest.errors import InputError
from tests.models.dirty import DIRT, dirty_table
from tests.models.references import MODELS, draw_targets, newton_optimum, objective_of, small_table

pytestmark = pytest.mark.usefixtures("cupy")


def on_both(model, *data, **more):
    return (replace(model, device=device).fit(*data, **more) for device in ("cpu", "cuda"))


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize(("dtype", "order"), [("f8", "C"), ("f4", "F"), ("i1", "C")])
def test_every_model_matches_the_cpu(cupy, kind, dtype, order):
    X, y = small_table(kind)
    rng = np.random.default_rng(0)
    weights, offset = rng.integers(4, size=len(y)), rng.normal(0, 0.1, len(y))
    cpu = MODELS[kind]().fit(X, y, weights, offset=offset)
    there = cupy.asarray(np.asarray(X, dtype, order=order))
    gpu = MODELS[kind]().fit(there, cupy.asarray(y), cupy.asarray(weights), offset=offset)
    assert gpu.result_.verdict == "minimum"
    np.testing.assert_allclose(gpu.coef_, cpu.coef_, rtol=1e-7)
    np.testing.assert_allclose(gpu.predict(there, offset).get(), cpu.predict(X, offset), rtol=1e-6)
    assert gpu.score(there, cupy.asarray(y)) == pytest.approx(cpu.score(X, y))
    assert np.array_equal(there.get(), X)


@pytest.mark.parametrize(
    ("kind", "dirt"),
    [
        *(("logistic", dirt) for dirt in DIRT),
        ("linear", "timestamp"),
        ("linear", "duplicate"),
        ("poisson", "log_normal"),
    ],
)
def test_dirty_columns(kind, dirt):
    X, y, weights, C = dirty_table(kind, dirt, 60_000, seed=1)
    model = (LogisticRegression(C) if kind == "logistic" else MODELS[kind]()).set_params(device="cuda")
    model.fit(X, y, weights)
    least = newton_optimum(kind, X, y, model.alpha_, weights)
    assert objective_of(kind, model, X, y, weights) <= least * (1 + 1e-8)
    assert model.result_.diagnosis.remaining_is_bound
    assert model.result_.nfev < 50


@pytest.mark.parametrize(
    ("model", "rows", "columns", "classes"),
    [
        (LogisticRegression(), 40_000, 30, 4),
        (LogisticRegression(class_weight="balanced"), 3000, 100, 60),
        (LogisticRegression(), 300, 5003, 2),
        (LogisticRegression(0.02, l1_ratio=1), 2000, 601, 2),
        (LinearRegression(bounds=(0, None)), 40_000, 30, 0),
        (SigmoidNeuron(), 40_000, 30, 0),
        (PoissonRegression(fit_intercept=False), 40_000, 30, 0),
        (LogisticRegression(method="lbfgs"), 2000, 30, 2),
        (LogisticRegression(method="nesterov"), 2000, 30, 3),
    ],
)
def test_shapes_penalties_and_rules(model, rows, columns, classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns)).astype(np.float32)
    scores = X[:, :20] @ rng.normal(0, 0.3, (20, classes or 1))
    kind = next(name for name, kind in MODELS.items() if type(model) is kind)
    y = np.argmax(scores + rng.gumbel(size=scores.shape), axis=1) if classes else draw_targets(kind, scores[:, 0], rng)
    cpu, gpu = on_both(model, X, y)
    assert gpu.result_.verdict == "minimum"
    assert gpu.result_.fun == pytest.approx(cpu.result_.fun, rel=2e-8)
    assert np.array_equal(replace(gpu).fit(X, y).coef_, gpu.coef_)


def test_the_founding_neuron_takes_the_textbook_steps():
    model = SigmoidNeuron(method="gd", lr=1, reduction="sum", tol=0, max_iter=10, device="cuda")
    with pytest.warns(ConvergenceWarning):
        model.fit([[0.5], [2.5]], [0.2, 0.9], coef_init=[-2], intercept_init=-2)
    assert [*model.coef_, model.intercept_] == pytest.approx([-1.9418944876777522, -1.9200053794309366], rel=1e-12)


def test_verdicts_and_standard_errors():
    X, y = small_table("logistic")
    with pytest.warns(ConvergenceWarning, match="complete separation"):
        LogisticRegression(np.inf, device="cuda").fit(X, X[:, 4] > 2)
    X[:, 0] = y * (np.arange(len(y)) < 30)
    with pytest.warns(ConvergenceWarning, match=r"x0 \(partial separation"):
        LogisticRegression(np.inf, device="cuda").fit(X, y)
    X[:, 0] = X[:, 1]
    assert "x0, x1 are collinear" in LogisticRegression(np.inf, device="cuda").fit(X, y).result_.message
    cpu, gpu = on_both(LogisticRegression(np.inf, standard_errors=True), *small_table("logistic", classes=3))
    np.testing.assert_allclose(gpu.summary().stderr, cpu.summary().stderr, rtol=1e-7)


def test_cross_validation(cupy):
    X, y = small_table("logistic")
    cpu, gpu = (
        LogisticRegression("cv", cv=StratifiedKFold(3)).fit(place(X), place(y)) for place in (np.array, cupy.asarray)
    )
    np.testing.assert_allclose(gpu.cv_.losses, cpu.cv_.losses, rtol=1e-3)
    assert LogisticRegression("cv", device="cuda").fit(X, y).cv_.losses.min() == pytest.approx(
        cpu.cv_.losses.min(), 0.05
    )


@pytest.mark.parametrize("classes", [2, 3])
def test_predictions_stay_where_the_rows_are(cupy, classes):
    X, y = small_table("logistic", classes=classes)
    there, words = cupy.asarray(np.repeat(X, 2, axis=1))[:, ::2], np.array(["a", "b", "c"])[y.astype(int)]
    model = pickle.loads(pickle.dumps(LogisticRegression().fit(there, words)))
    scores = X @ model.coef_.T + model.intercept_
    expected = special.softmax(scores if classes > 2 else np.hstack([0 * scores, scores]), axis=1)
    np.testing.assert_allclose(model.predict_proba(there).get(), expected, rtol=1e-10)
    np.testing.assert_allclose(model.predict_log_proba(there).get(), np.log(expected), rtol=1e-9)
    assert np.array_equal(model.predict(there), model.predict(X))
    np.testing.assert_allclose(
        LogisticRegression(device="cpu").fit(there, cupy.asarray(y)).coef_, model.coef_, atol=1e-8
    )


@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16"])
def test_tensors(torch, dtype):
    X, y = small_table("logistic")
    there = torch.tensor(X, dtype=getattr(torch, dtype), device="cuda", requires_grad=True)
    cpu, gpu = LogisticRegression().fit(X, y), LogisticRegression().fit(there, torch.tensor(y, device="cuda").long())
    np.testing.assert_allclose(gpu.coef_, cpu.coef_, rtol=1e-7)
    assert gpu.predict(there).is_cuda
    np.testing.assert_allclose(gpu.predict_proba(there).cpu(), cpu.predict_proba(X), rtol=1e-7)
    assert gpu.score(there, y) == cpu.score(X, y)
    with pytest.raises(InputError, match="sparse"):
        gpu.fit(there.detach().to_sparse(), y)


def test_rows_on_the_gpu_are_not_copied(torch, cupy):
    X = torch.randn((4_000_000, 128), device="cuda", generator=torch.Generator("cuda").manual_seed(0))
    y = X[:, 0] + X[:, 1] * X[:, 2] > 0
    pool = cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(pool.malloc):
        assert LogisticRegression().fit(X, y).result_.success
    assert pool.total_bytes() < 0.15 * X.nbytes + 8 * 8 * len(y)


def test_pictures(cupy):
    X, y = small_table("logistic", columns=1)
    model = LogisticRegression().fit(cupy.asarray(X), y)
    here, there = (model.plot(place(X), place(y), "fit").axes[0].lines for place in (np.array, cupy.asarray))
    np.testing.assert_allclose(here[0].get_xydata(), there[0].get_xydata())


def test_bad_input_is_named(cupy):
    X, y = map(cupy.asarray, small_table("poisson"))
    model = PoissonRegression().fit(X, y)
    with pytest.raises(InputError, match="y must not be negative"):
        model.fit(X, y - 1)
    with pytest.raises(InputError, match="one value for each"):
        model.fit(X, y[1:])
    with pytest.raises(InputError, match="rows and columns"):
        model.fit(y, y)
    with pytest.raises(ValueError, match="4 features"):
        model.predict(X[:, 1:])
    with pytest.raises(InputError, match="one class"):
        LogisticRegression().fit(X, 0 * y)
    with pytest.raises(InputError, match="mini-batches"):
        model.partial_fit(X, y)
    with pytest.raises(InputError, match="names GPU 99"):
        PoissonRegression(device="cuda:99").fit(X, y)
    with pytest.raises(InputError, match="sparse"):
        PoissonRegression(device="cuda").fit(sparse.csr_array(X.get()), y)
    X[17, 2] = np.nan
    for call in (lambda: model.fit(X, y), lambda: model.predict(X)):
        with pytest.raises(InputError, match="NaN at row 17, column 2"):
            call()


@pytest.mark.parametrize("room", [0.5, 1.02])
def test_too_little_memory_is_an_error(cupy, room):
    X, y = small_table("linear", rows=100_000, columns=100)
    pool = cupy.cuda.MemoryPool()
    pool.set_limit(int(room * X.nbytes))
    with cupy.cuda.using_allocator(pool.malloc), pytest.raises(InputError, match="too little free memory"):
        LinearRegression(device="cuda").fit(X, y)


def test_the_command_line(tmp_path):
    X, y = small_table("logistic")
    pd.DataFrame(X, columns=list("abcde")).assign(y=y).to_csv(tmp_path / "t.csv", index=False)
    words = ["fit", str(tmp_path / "t.csv"), "--target", "y", "--json", "--report", str(tmp_path / "t.html")]
    cpu, gpu = (
        json.loads(CliRunner().invoke(main, [*words, "--device", device], catch_exceptions=False).stdout)
        for device in ("cpu", "cuda")
    )
    assert gpu["coefficients"] == pytest.approx(cpu["coefficients"], rel=1e-7)
