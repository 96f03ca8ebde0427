import numpy as np
import pytest
from scipy.optimize import rosen, rosen_der

import steepest
from steepest import minimize
from steepest.core import rules
from steepest.core.history import MOST_RECORDS
from steepest.functions.formula import chunks
from tests.functions.forms import ROSENBROCK, START

IN_TORCH = {
    "gd": ("SGD", {}),
    "sgd": ("SGD", {}),
    "momentum": ("SGD", {"momentum": 0.9}),
    "nesterov": ("SGD", {"momentum": 0.9, "nesterov": True}),
    "adagrad": ("Adagrad", {}),
    "rmsprop": ("RMSprop", {}),
    "adam": ("Adam", {}),
    steepest.Adam(0.5, 0.9, 1e-3): ("Adam", {"betas": (0.5, 0.9), "eps": 1e-3}),
}


def use_chunks(monkeypatch, compiled):
    monkeypatch.setattr(chunks, "compiler_is_running", lambda: compiled)


@pytest.mark.parametrize("form", ["formula", "compiled formula", "callable"])
@pytest.mark.parametrize("schedule", [None, steepest.StepDecay(30), lambda taken: taken / (taken + 5)])
@pytest.mark.parametrize("method", IN_TORCH, ids=str)
def test_every_rule_matches_pytorch_step_for_step(method, schedule, form, monkeypatch):
    torch = pytest.importorskip("torch")
    use_chunks(monkeypatch, form == "compiled formula")
    x = torch.tensor(START, dtype=torch.float64, requires_grad=True)
    name, options = IN_TORCH[method]
    optimiser, path = getattr(torch.optim, name)([x], lr=5e-4, **options), [START]
    for taken in range(100):
        optimiser.param_groups[0]["lr"] = 5e-4 * (schedule(taken) if schedule else 1)
        x.grad = torch.tensor(rosen_der(x.detach().numpy()))
        optimiser.step()
        path.append(x.tolist())
    fun, jac = (rosen, rosen_der) if form == "callable" else (ROSENBROCK, None)
    result = minimize(fun, START, method, 5e-4, jac=jac, schedule=schedule, max_iter=100)
    np.testing.assert_allclose(result.history.path, path, rtol=1e-11)
    np.testing.assert_allclose(result.x, path[-1], rtol=1e-11)


def test_batches_match_pytorch():
    torch = pytest.importorskip("torch")
    rows = torch.linspace(0, 3, 10, dtype=torch.float64)
    x = torch.zeros(1, dtype=torch.float64, requires_grad=True)

    def loss(x, part):
        return torch.mean(torch.cosh(x - part))

    result = minimize(loss, x, lr=0.05, data=rows, batch_size=4, shuffle=False, max_iter=3, tol=0)
    optimiser = torch.optim.Adam([x], lr=0.05)
    for part in 3 * rows.split(4):
        optimiser.zero_grad()
        loss(x, part).backward()
        optimiser.step()
    assert result.x == pytest.approx(x.tolist(), rel=1e-12)


def test_rmsprop_keeps_epsilon_outside_the_root():
    result = minimize("1e-5*x", [0], steepest.RMSProp(decay=0.9), 0.01, max_iter=1)
    assert result.x[0] == pytest.approx(-0.0315231, abs=1e-7)


@pytest.mark.parametrize("method", ["gd", "momentum", "nesterov", "adagrad", "rmsprop", "adam", "lbfgs"])
def test_every_rule_finds_its_own_rate_and_scales(method):
    result = minimize("1e-7*((x - 300)^2/1e4 + 1e6*(y - 2e-3)^2 + exp(x*y))", [50, 0], method)
    assert (result.success, result.method) == (True, method)
    assert result.x == pytest.approx([283.7, 1.7655e-3], rel=1e-2)


@pytest.mark.parametrize("method", ["gd", "adagrad", "rmsprop"])
def test_a_measured_rate_crosses_a_narrow_valley_and_never_climbs(method):
    result = minimize(ROSENBROCK, START, method)
    assert result.success
    assert result.nit < 2500
    assert (np.diff(result.history.loss) <= 0).all()


@pytest.mark.parametrize(
    "options",
    [
        {"method": "momentum", "lr": 1e-3},
        {"method": "gd", "lr": 1e-3, "max_iter": 5001, "tol": 0},
        {"method": "gd", "lr": 1e-3, "gtol": 0.1},
        {"method": "gd", "lr": 1e-3, "ftol": 1e-4},
        {"method": "nesterov", "lr": 1e-3, "tol": 1e-3},
        {"method": "momentum", "lr": 1e-3, "bounds": (-2, 0.5), "schedule": "cosine"},
        {"method": "gd", "lr": 0.01},
    ],
)
def test_compiled_chunks_change_nothing(options, monkeypatch):
    results = []
    for compiled in False, True:
        use_chunks(monkeypatch, compiled)
        results.append(minimize(ROSENBROCK, START, **options))
    plain, chunked = results
    assert (chunked.nit, chunked.nfev, chunked.stop) == (plain.nit, plain.nfev, plain.stop)
    assert chunked.message == plain.message
    assert chunked.diagnosis.smoothness == pytest.approx(plain.diagnosis.smoothness)
    for name in "iteration", "loss", "gradient_norm", "step", "rate", "path":
        np.testing.assert_allclose(getattr(chunked.history, name), getattr(plain.history, name), 1e-7, 1e-10)


def test_history_is_thinned_evenly_and_keeps_both_ends():
    result = minimize(ROSENBROCK, START, "adam", 1e-5, max_iter=300_001, tol=0)
    history = result.history
    assert MOST_RECORDS / 2 <= len(history) <= MOST_RECORDS
    assert (history.iteration[0], history.iteration[-1]) == (0, 300_001)
    assert len(set(np.diff(history.iteration[:-1]))) == 1
    np.testing.assert_allclose(history.loss, rosen(history.path.T), atol=1e-12)


def test_the_path_of_many_variables_stays_small():
    history = minimize(lambda x: (x @ x, 2 * x), np.ones(100_000), lr=0.01, jac=True, max_iter=40).history
    assert len(history) == 41
    assert len(history.path) <= 5
    np.testing.assert_allclose(history.path[:, 0], 0.98**history.path_iteration)


@pytest.mark.parametrize(
    ("schedule", "factors"),
    [
        (steepest.StepDecay(2, 0.1), [1, 1, 0.1, 0.1]),
        (steepest.ExponentialDecay(0.5), [1, 0.5, 0.25, 0.125]),
        (steepest.InverseTimeDecay(1), [1, 1 / 2, 1 / 3, 1 / 4]),
        (steepest.CosineDecay(2, floor=0.2), [1, 0.6, 0.2, 0.2]),
    ],
)
def test_schedules(schedule, factors):
    history = minimize("x", [0], lr=2, schedule=schedule, max_iter=4).history
    np.testing.assert_allclose(history.step[1:], 2 * np.array(factors))


@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
@pytest.mark.parametrize("name", [name for name, rule in rules.METHODS.items() if isinstance(rule, rules.Rule)])
def test_the_arithmetic_runs_on_other_arrays(name, library):
    def directions(library):
        rule, bias = rules.METHODS[name], np.zeros(2)
        first, second = library.zeros(3), library.zeros(3)
        for gradient in np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32):
            corrections = tuple(map(float, rules.next_bias(rule.constants, bias)))
            direction, _, first, second = rules.update(
                rule.tag, rule.constants, corrections, library.asarray(gradient), first, second, library
            )
            assert type(direction) is type(first)
            yield direction.tolist()

    np.testing.assert_allclose(list(directions(pytest.importorskip(library))), list(directions(np)), rtol=1e-4)


def test_an_unknown_rule_raises():
    class Unknown(rules.Rule):
        name, tag = "unknown", 99

    with pytest.raises(steepest.InputError, match="method must be"):
        minimize("x^2", [1], Unknown(), 0.1)
    with pytest.raises(ValueError, match="unknown rule"):
        rules.update(Unknown.tag, (0.9, 0.9, 1e-8), (1.0, 1.0), 1.0, 0.0, 0.0, np)
