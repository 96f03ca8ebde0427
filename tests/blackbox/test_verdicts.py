import math
import re

import numpy as np
import pytest
from scipy import optimize
from scipy.optimize import rosen, rosen_der
from scipy.special import expit

from steepest import diagnose, minimize
from steepest.functions.formula.objective import FormulaFunction
from tests.functions.forms import ROSENBROCK, START, in_every_form, minimize_as

SADDLE = "x^2 + (y^2 - 1)^2"
NEURON = "(sigmoid(0.5*w + b) - 0.2)^2 + (sigmoid(2.5*w + b) - 0.9)^2"


@in_every_form
@pytest.mark.parametrize("factor", [1, 1e-9, 1e9, 1e-200])
def test_rosenbrock(form, factor):
    result = minimize_as(form, f"{factor}*({ROSENBROCK})", START)
    assert result.success
    np.testing.assert_allclose(result.x, 1, rtol=1e-7)
    diagnosis = result.diagnosis
    assert diagnosis.min_eigenvalue / factor == pytest.approx(0.39936, rel=1e-3)
    assert diagnosis.max_eigenvalue / factor == pytest.approx(1001.6, rel=1e-5)
    assert diagnosis.max_stable_lr * factor == pytest.approx(0.0019968, rel=1e-4)


@pytest.mark.parametrize(("method", "lr"), [("gd", 0.0021), ("momentum", 0.01), ("nesterov", 0.01)])
def test_an_unstable_rate_is_answered_with_one_that_works(method, lr):
    result = minimize(ROSENBROCK, START, method, lr)
    assert result.verdict == "diverged"
    assert result.fun <= result.history.loss.min()
    rate = float(re.search(r"lr=([\d.e-]+) would be stable", result.message)[1])
    assert minimize(ROSENBROCK, START, method, rate, max_iter=200_000).success


@in_every_form
@pytest.mark.parametrize(
    ("formula", "start", "least"),
    [
        (SADDLE, [3, 0], 0),
        (SADDLE, [0, 0], 0),
        (f"{SADDLE} + 1e9", [3, 0], 1e9),
        ("cos(x)", [0], -1),
        ("x^4", [1], 0),
        ("x^4", [0], 0),
        ("x^4 + 1e6", [1], 1e6),
        ("(x - 1)^4", [1e12], 0),
        ("(x - 3)^6 + (y + 1)^2", [1, 1], 0),
        ("x^3 + x^4", [1], -27 / 256),
        ("(y - x^2)*(y - 2*x^2) + x^6", [0, 0], -1 / 432),
        ("10*x - log(x)", [0.7], 1 + math.log(10)),
        ("exp(x) - 1 - x", [1], 0),
        ("1 - cos(x)", [1], 0),
        ("cosh(x) + cosh(y)", [50, -30], 2),
        ("cosh(x - 1.6e9) + (y - 1)^2", [1.6e9 + 5, 0], 1),
        ("sqrt(1 + (x - 1)^2)", [1e12], 1),
        ("(x - 1)^2 + (y - 2)^2", [1e-12, 1e-9], 0),
        ("abs(x)^1.5", [2], 0),
        (NEURON, [-2, -2], 0),
    ],
)
def test_minima_are_found(form, formula, start, least):
    result = minimize_as(form, formula, start)
    assert result.verdict == "minimum"
    assert result.fun == pytest.approx(least, rel=1e-9, abs=1e-9)


@in_every_form
@pytest.mark.parametrize(
    ("formula", "start"),
    [
        ("(x + y - 1)^2", [0, 0]),
        ("(x + y + z - 1)^2 + 3", [5, 1, 2]),
        ("(x*y - 1)^2", [3, 2]),
        ("(x^2 + y^2 - 1)^2 + 1", [2, 1]),
        ("(x^2 + y^2 - 1)^2", [0, 0]),
        ("(x - 1)^2 + 0*y", [3, 1]),
    ],
)
def test_a_valley_is_a_minimum_that_is_not_unique(form, formula, start):
    result = minimize_as(form, formula, start)
    assert result.success
    assert "not unique" in result.message


@in_every_form
@pytest.mark.parametrize(
    ("formula", "start", "verdicts"),
    [
        ("y^2 + 3*x", [1, 1], "unbounded"),
        ("-log(x)", [1], "unbounded"),
        ("x^3", [1], "unbounded"),
        ("x^3 + 1e9", [1], "unbounded"),
        ("(x - 1)^3 + y^2", [2, 1], "unbounded"),
        ("x^3 - 3*x*y^2", [0, 0], "unbounded"),
        ("x*y*z", [0, 0, 0], "unbounded"),
        ("(x - y)^2 + x", [1, 2], "unbounded"),
        ("-abs(x)", [0], "unbounded"),
        ("exp(-x)", [0], "unbounded flat"),
        ("exp(-x) + 1", [0], "unbounded flat"),
        ("softplus(-x - y) + (x - y)^2 + 1", [0, 0], "unbounded flat"),
        ("y^2 + sigmoid(x - 1000)", [1, 1], "flat"),
        ("0*x + 1", [1], "flat"),
        ("-1/x^2", [1], "stalled unbounded flat"),
        ("log(x)", [1], "stalled unbounded"),
    ],
)
def test_no_minimum_is_no_success(form, formula, start, verdicts):
    assert minimize_as(form, formula, start).verdict in verdicts.split()


@in_every_form
@pytest.mark.parametrize("start", [[50, 50], [-50, 100], [10, -8], [-300, -300]])
def test_a_saturated_neuron_gets_out_or_says_flat(form, start):
    result = minimize_as(form, NEURON, start)
    assert result.fun < 1e-15 if result.success else result.verdict == "flat"


@in_every_form
@pytest.mark.parametrize(
    ("formula", "start"),
    [
        ("abs(x - 1) + y^2", [3, 2]),
        ("10*abs(x - y) + (x + y - 4)^2", [0, 1]),
        ("abs(1 - x) + 10*abs(y - x^2)", START),
        ("max(x, y, -x - y)", [1, 2]),
    ],
)
def test_a_kink_is_solved_or_named(form, formula, start):
    result = minimize_as(form, formula, start)
    assert result.fun < 1e-7 if result.success else (result.verdict == "stalled" and "kink" in result.message)


def test_a_textbook_run_is_explained_but_not_helped():
    result = minimize(SADDLE, [3, 0], "gd", 0.1)
    assert (result.verdict, result.x[1]) == ("saddle", 0)
    assert (result.diagnosis.min_eigenvalue, result.diagnosis.max_eigenvalue) == pytest.approx((-4, 2))
    assert result.diagnosis.convex is False


@pytest.mark.parametrize(
    ("formula", "start", "lr", "verdict"),
    [
        ("y^2 + 3*x", [3, 1], 0.1, "unbounded"),
        ("x^3", [-1], 0.1, "unbounded"),
        ("x^3", [1], 0.1, "unfinished"),
        ("(sigmoid(x) - 0.5)^2", [60], 1, "flat"),
        ("x^2", [1], 1, "diverged"),
        ("10*x - log(x)", [0.7], 0.1, "diverged"),
        ("(x - 1e9)^2", [1e9 + 100], 1e-6, "unfinished"),
        ("(x - 1)^2 + 1e18", [3], 1e-4, "unfinished"),
        ("x^2 + y^2", [1, 2], 0.1, "minimum"),
    ],
)
def test_verdicts_at_a_fixed_rate(formula, start, lr, verdict):
    assert minimize(formula, start, lr=lr, max_iter=200).verdict == verdict


@pytest.mark.parametrize(
    ("formula", "x", "verdict"),
    [
        ("x^3", [0], "saddle"),
        ("cos(x)", [0], "saddle"),
        ("x^4", [0], "minimum"),
        ("x^2 + y^2", [1e-9, -1e-8], "minimum"),
        (ROSENBROCK, START, "unfinished"),
        ("1e-30*(x - 1)^2", [3], "unfinished"),
        ("sigmoid(x)", [-800], "flat"),
    ],
)
def test_diagnose(formula, x, verdict):
    diagnosis = diagnose(formula, x)
    assert (diagnosis.verdict, diagnosis.success) == (verdict, verdict == "minimum")


def test_diagnose_tells_true_successes_of_scipy_from_false():
    for factor in 1, 1e-9:
        answer = optimize.minimize(lambda x, k: k * rosen(x), START, args=(factor,))
        assert answer.success
        assert diagnose(lambda x, k: k * rosen(x), answer.x, args=factor).success == (factor == 1)


@pytest.mark.parametrize("options", [{}, {"lr": 0.1}])
@pytest.mark.parametrize(
    ("start", "jac"),
    [(10, lambda x: 2 * (x - 4) + x), (10, lambda x: 8 - 4 * x), (1e4, lambda x: 4 * x - 7.9), (10, np.zeros_like)],
)
def test_a_wrong_gradient_is_blamed(start, jac, options):
    result = minimize(lambda x: (x - 4) ** 2 + x**2, start, jac=jac, max_iter=500, **options)
    assert not result.success
    assert "gradient from jac does not match" in result.message


@pytest.mark.parametrize("jac", [None, lambda x: rosen_der(x.astype(np.float32))])
@pytest.mark.parametrize("finish", [lambda f: f, float, lambda f: 1.1e-9 * float(f), lambda f: f + np.float32(1)])
def test_single_precision(finish, jac):
    factor = finish(np.float32(1)) - finish(np.float32(0))
    result = minimize(lambda x: finish(rosen(x.astype(np.float32))), START, jac=jac and (lambda x: factor * jac(x)))
    assert result.success
    np.testing.assert_allclose(result.x, 1, atol=2e-3)


@pytest.mark.parametrize("noise", [1e-10, 1e-6, 1e-3, 1])
@pytest.mark.parametrize("jac", [None, rosen_der])
def test_noise_never_passes_for_a_minimum(noise, jac):
    rng = np.random.default_rng(1)
    result = minimize(lambda x: rosen(x) + noise * rng.standard_normal(), START, jac=jac)
    assert rosen(result.x) < 30 * noise if result.success else noise > 1e-6


@pytest.mark.parametrize("seed", range(6))
def test_a_noisy_valley_is_followed_down_to_the_noise_and_is_no_plateau(seed):
    rng = np.random.default_rng(seed)
    result = minimize(lambda x: rosen(x) + 1e-3 * rng.standard_normal(), START)
    assert rosen(result.x) < 0.01
    assert result.success or (result.verdict == "stalled" and "noise" in result.message.lower())


@in_every_form
@pytest.mark.parametrize("height", [45, 60, 79.5])
@pytest.mark.parametrize(("term", "least"), [("(u^2 - 1)^2 + v^2", 1), ("(v - u)^2 - exp(-(u - 3)^2)", 0)])
def test_a_start_high_on_a_wall_excuses_nothing_below(form, height, term, least):
    result = minimize_as(form, f"{term} + cosh(w - 1)", [0, 3, height])
    assert result.success
    assert result.fun == pytest.approx(least, abs=1e-10)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("start", [[0, 3], [0, 0]])
def test_noise_does_not_size_a_variable_that_starts_at_zero(start, seed):
    rng = np.random.default_rng(seed)
    result = minimize(lambda x: (x[0] - 2) ** 2 + (x[1] - 1) ** 2 + 1e-3 * rng.standard_normal(), start)
    assert result.success
    np.testing.assert_allclose(result.x, [2, 1], atol=0.1)


@pytest.mark.parametrize("seed", range(4))
def test_a_noisy_tail_is_no_minimum(seed):
    rng = np.random.default_rng(seed)
    assert not minimize(lambda x: np.exp(-x[0]) + (x[1] - 1) ** 2 + 1e-3 * rng.standard_normal(), [0, 3]).success


def test_a_pole_at_the_edge_of_the_domain_is_told_from_a_cusp():
    assert minimize(lambda x: np.log(x[0]), [1.0]).verdict == "unbounded"
    assert minimize(lambda x: np.sqrt(x[0]), [1.0]).verdict != "unbounded"


def test_a_bent_valley_after_a_steep_start_is_followed_to_its_end():
    t, rng = np.linspace(0, 10, 30), np.random.default_rng(3)
    y = 2 * np.exp(0.2 * t) + 1 + rng.normal(0, 0.1, 30)
    result = minimize(lambda p: np.sum((np.exp(p[0] + p[1] * t) + p[2] - y) ** 2), [1, rng.uniform(20, 80) / 20, 2])
    least = 2 * optimize.least_squares(lambda p: np.exp(p[0] + p[1] * t) + p[2] - y, [0.7, 0.2, 1]).cost
    assert result.fun == pytest.approx(least)


def test_rounding_that_hides_the_answer_is_named():
    hidden = minimize(lambda x: rosen(x) + 1e15, START)
    assert not hidden.success
    assert "rounding" in hidden.message.lower()
    assert "Rounding" in minimize(lambda x: rosen(x) + 1e9, START).message
    assert minimize(lambda x: rosen(x) + 1e15, START, jac=rosen_der).x == pytest.approx(1)


@pytest.mark.parametrize("size", [50, 5000])
@pytest.mark.parametrize(
    ("term", "slope", "start", "success"),
    [
        (lambda t: (t * t - 1) ** 2, lambda t: 4 * t * (t * t - 1), 0.0, True),
        (lambda t: t**4, lambda t: 4 * t**3, 2.0, True),
        (lambda t: t**3, lambda t: 3 * t**2, 2.0, False),
        (lambda t: t**3, lambda t: 3 * t**2, 0.0, False),
        (lambda t: 1 / (1 + t * t), lambda t: -2 * t / (1 + t * t) ** 2, 2.0, False),
        (lambda t: 3 * t, lambda t: 3.0, 2.0, False),
    ],
)
def test_one_odd_variable_among_many(size, term, slope, start, success):
    weights = np.geomspace(1, 100, size - 1)

    def fun(x):
        return term(x[0]) + weights @ (x[1:] - 1) ** 2, np.append(slope(x[0]), 2 * weights * (x[1:] - 1))

    result = minimize(fun, np.append(start, np.full(size - 1, 2.0)), jac=True, max_iter=1000)
    assert result.success == success
    assert not success or (result.fun < 1e-16 and result.verdict_nfev < 1000)


def test_the_report():
    report = str(minimize(ROSENBROCK, START, "momentum", 1e-5, max_iter=10).diagnosis).splitlines()
    assert report[0].startswith("unfinished: Reached max_iter after 10 iterations")
    assert any("an estimate; negligible below" in line for line in report)
    assert report[-1].startswith("Next: Rates below")
    adaptive = minimize(ROSENBROCK, START, "adam", max_iter=10).diagnosis
    assert (adaptive.max_stable_lr, adaptive.best_lr) == (None, None)


@pytest.mark.parametrize("method", ["gd", "momentum", "nesterov"])
def test_the_stable_rate_is_the_true_limit(method):
    formula = "2*x^2 + x*y + y^2"
    limit = diagnose(formula, [0, 0], method=method).max_stable_lr
    verdicts = [minimize(formula, [1, 1], method, share * limit).verdict for share in (0.97, 1.03)]
    assert verdicts == ["minimum", "diverged"]


@pytest.mark.parametrize("size", [1, 2, 4, 150])
@pytest.mark.parametrize("bias", [1e-2, 1e-3])
def test_a_slightly_wrong_gradient_is_no_success(size, bias):
    result = minimize(lambda x: np.sum((x - 1) ** 2), np.full(size, 3.0), jac=lambda x: 2 * (x - 1) + bias)
    assert "gradient from jac does not match" in result.message


def test_a_right_gradient_is_not_blamed_for_ripples_far_from_the_origin():
    for start in np.geomspace(1e9, 1e12, 25):
        diagnosis = diagnose(lambda x: 1e-11 * x**2 + np.sin(x), start, jac=lambda x: 2e-11 * x + np.cos(x))
        assert "does not match" not in diagnosis.message


@pytest.mark.parametrize(
    ("formula", "verdict"),
    [("(u^2 - 1)^2/1000", "minimum"), ("u^3", "unbounded"), ("-u^4", "unbounded"), ("u/1000", "unbounded")],
)
def test_one_oblique_way_down_among_many_ill_conditioned_variables(formula, verdict):
    rng, stiffness = np.random.default_rng(0), np.geomspace(1, 1e3, 300)
    normal, at = rng.standard_normal(300), FormulaFunction(formula).with_gradient.at
    normal[0] = 10

    def reflect(x):
        return x - 2 * normal * (normal @ x) / (normal @ normal)

    def fun(x):
        z = reflect(x)
        value, slope = at(z[:1])
        return value + stiffness[1:] @ z[1:] ** 2, reflect(np.append(slope, 2 * stiffness[1:] * z[1:]))

    result = minimize(fun, reflect(np.append(0, np.ones(299))), jac=True)
    assert result.verdict == verdict
    assert result.fun < 1e-12
    assert result.verdict_nfev < 2000


@pytest.mark.parametrize(
    ("loss", "verdict"),
    [
        (lambda margins: -np.log(expit(margins) + 1e-15), "flat unbounded"),
        (lambda margins: -np.log(np.clip(expit(margins), 1e-15, 1 - 1e-15)), "flat unbounded"),
        (lambda margins: np.maximum(1 - margins, 0) ** 2, "minimum"),
    ],
)
def test_separable_classes_under_a_loss_of_ones_own(loss, verdict):
    X = np.random.default_rng(0).standard_normal((60, 3))
    signed = X * np.sign(X @ [1, 2, 3])[:, None]
    assert minimize(lambda w: loss(signed @ w).sum(), np.zeros(3)).verdict in verdict.split()


def test_a_network_in_single_precision():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((100, 2), np.float32)
    y = np.sin(X[:, 0]) + X[:, 1] ** 2 / 3

    def loss(w):
        w = w.astype(np.float32)
        hidden = np.tanh(X @ w[:2] + w[2])
        errors = hidden @ w[3] - y
        inner = np.outer(errors, w[3]) * (1 - hidden**2)
        slopes = np.vstack([X.T @ inner, inner.sum(axis=0), errors @ hidden])
        return np.mean(errors**2) + 1e-3 * np.sum(w**2), slopes / 50 + 2e-3 * w

    result = minimize(loss, 0.5 * rng.standard_normal((4, 30)), jac=True)
    assert result.success or "rounding" in result.message
    assert result.diagnosis.remaining < 1e-5 * result.fun
