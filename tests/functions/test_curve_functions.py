"""Curves that are Python functions, and `curve_fit` beside SciPy's."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from scipy.integrate import solve_ivp

import steepest
from steepest import InputError, curve_fit, fit_curve
from tests.functions.nist import NIST, as_function, read_reference
from tests.functions.test_curves import DECAY, FIRST, decay, decay_data

T, Y = decay_data().values()


def decay_slopes(t, a, b, c):
    return np.column_stack([np.exp(-b * t), -a * t * np.exp(-b * t), np.ones_like(t)])


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("name", NIST)
def test_nist(shared_data, name, start):
    reference = read_reference(shared_data / "nist" / f"{name}.dat")
    result = fit_curve(as_function(reference), reference.data, "y", reference.starts[start])
    assert result.success
    assert result.params == pytest.approx(reference.params, rel=1e-6, abs=0)
    assert result.stderr == pytest.approx(reference.stderr, rel=1e-5, abs=0)


@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_every_call_is_counted_and_they_are_few(loss):
    calls = []

    def counted(t, a, b, c, unit=1.0):
        calls.append(a)
        t *= unit
        return decay(t, a, b, c)

    result, ours = fit_curve(counted, decay_data(), "y", FIRST, loss=loss), len(calls)
    assert ours == result.nfev + result.verdict_nfev
    assert loss == "huber" or ours <= 2 * optimize.curve_fit(decay, T, Y, full_output=True)[2]["nfev"]
    for limit in 2, 3, 12, ours - 2:
        calls.clear()
        assert fit_curve(counted, decay_data(), "y", FIRST, loss=loss, max_evaluations=limit).verdict == "unfinished"
        assert len(calls) == limit


@pytest.mark.parametrize("curve", ["a*exp(b*x)", lambda x, a, b: a * np.exp(b * x)])
def test_growth_over_calendar_years(curve):
    x = np.arange(2008.0, 2020)
    y = 100 * np.exp(0.2 * (x - 2008)) * (1 + 0.01 * np.sin(x))
    result = fit_curve(curve, {"x": x, "y": y}, "y", {"a": 1, "b": 0.01})
    (_, rate), covariance = optimize.curve_fit(lambda x, a, b: a * np.exp(b * x), x - 2008, y, [100, 0.2])
    assert result.success
    assert (result.params["b"], result.stderr["b"]) == pytest.approx((rate, covariance[1, 1] ** 0.5), rel=1e-4)


@pytest.mark.parametrize("curve", ["c + h*exp(-(x - m)^2)", lambda x, c, h, m: c + h * np.exp(-((x - m) ** 2))])
def test_a_peak_whose_height_ends_at_its_bound(curve):
    x = np.linspace(-3, 3, 40)
    data = {"x": x, "y": 2 - np.exp(-(x**2))}
    result = fit_curve(curve, data, "y", {"c": 1, "h": 1, "m": 0.1}, bounds={"h": (0, None), "m": (-0.5, 0.5)})
    assert (result.verdict, result.params["h"], result.diagnosis.unique) == ("minimum", 0, False)


@pytest.mark.parametrize("curve", ["h*exp(-(x - m)^2)", lambda x, h, m: h * np.exp(-((x - m) ** 2))])
def test_midway_between_two_peaks_is_no_minimum(curve):
    x = np.linspace(-6, 6, 61)
    data = {"x": x, "y": np.exp(-((x - 1.2) ** 2)) + np.exp(-((x + 1.2) ** 2))}
    result = fit_curve(curve, data, "y", {"h": 1, "m": 0}, max_iter=100)
    assert result.success
    assert abs(result.params["m"]) > 1
    assert result.history.rate[-1] == 1, "the steps, and not the check, should finish the descent"


@pytest.mark.parametrize("curve", ["a/(1 + (x/w)^2)", lambda x, a, w: a / (1 + (x / w) ** 2)])
def test_a_best_fit_at_infinity_is_no_minimum(curve):
    x = np.linspace(1, 3, 20)
    result = fit_curve(curve, {"x": x, "y": x**-2.5}, "y", {"a": 2, "w": 1}, max_iter=500)
    assert result.verdict == "flat"
    assert "a growing without limit" in result.message
    assert result.nfev + result.verdict_nfev < 500


@pytest.mark.parametrize("curve", ["h*exp(-((x - m)/w)^2)", lambda x, h, m, w: h * np.exp(-(((x - m) / w) ** 2))])
def test_a_peak_far_outside_the_data_is_on_a_plateau(curve):
    x = np.linspace(0, 1, 40)
    arguments = curve, {"x": x, "y": np.exp(-(((x - 0.5) / 0.1) ** 2))}, "y", {"h": 1, "m": -2, "w": 0.001}
    assert fit_curve(*arguments, max_iter=100).verdict == "flat"
    assert fit_curve(*arguments).params == pytest.approx({"h": 1, "m": 0.5, "w": 0.1})


@pytest.mark.parametrize("curve", [DECAY, decay])
def test_a_target_of_zeros(curve):
    result = fit_curve(curve, {"t": T, "y": 0 * T}, "y", FIRST)
    assert (result.verdict, result.params["a"], result.params["c"]) == ("minimum", 0, 0)


@pytest.mark.parametrize("seed", range(4))
def test_a_broken_stick_whose_best_knot_is_on_a_row(seed):
    x = np.arange(11.0)
    y = 1 + 2 * np.maximum(x - 5, 0) - (x == 5) + 0.05 * np.random.default_rng(seed).standard_normal(11)
    start, bounds = {"c": 1.2, "a": 1.5, "k": 4.3}, {"k": (0, 10)} if seed % 2 else None
    result = fit_curve(
        lambda x, c, a, k: c + a * np.maximum(x - k, 0), {"x": x, "y": y}, "y", start, bounds=bounds, max_iter=500
    )
    slope, level = np.polyfit(np.maximum(x - 5, 0), y, 1)
    assert result.success
    assert result.params == pytest.approx({"c": level, "a": slope, "k": 5}, rel=1e-6)


def test_a_solver_that_is_noisy_and_fails_on_a_bound():
    def logistic(t, rate, capacity):
        assert rate > 0 < capacity
        return solve_ivp(lambda _, n: rate * n * (1 - n / capacity), (0, 10), [0.1], t_eval=t, rtol=1e-6).y[0]

    t = np.linspace(0, 10, 20)
    data = {"t": t, "y": 2 / (1 + 19 * np.exp(-0.8 * t)) + 0.02 * np.sin(7 * t)}
    start = {"rate": 4, "capacity": 4}
    result = fit_curve(logistic, data, "y", start, bounds=dict.fromkeys(start, (0, 5)))
    assert result.success
    exact = fit_curve("capacity/(1 + (10*capacity - 1)*exp(-rate*t))", data, "y", start)
    assert result.params == pytest.approx(exact.params, rel=1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_values_that_jump_as_an_adaptive_solvers_do(seed):
    def solved(t, a, b, c):
        return decay(t, a, b, c) * (1 + 1e-5 * np.sin(np.floor(1e4 * (a + b)) * (1000 + 77 * t + seed)))

    result = fit_curve(solved, decay_data(), "y", FIRST, max_iter=500)
    assert result.success
    assert result.params == pytest.approx(fit_curve(DECAY, decay_data(), "y", FIRST).params, rel=3e-3)


def test_a_large_jump_is_not_taken_for_noise():
    x = np.linspace(0, 10, 40)

    def stepped(x, a, c, k):
        return c + a * np.exp(-x * np.floor(4 * k) / 20) + 0.1 * k * x

    for seed in range(3, 48, 4):
        rng = np.random.default_rng(seed)
        y = stepped(x, 2, 1, 5) + 0.05 * rng.standard_normal(40)
        result = fit_curve(
            stepped, {"x": x, "y": y}, "y", {"a": 1.5, "c": 0.5, "k": rng.uniform(3.5, 4.6)}, max_iter=300
        )
        base = stepped(x, 0, 0, k := result.params["k"])
        least = np.polyfit(stepped(x, 1, 0, k) - base, y - base, 1, full=True)[1][0]
        assert not result.success or result.rss == pytest.approx(least, rel=1e-7)


@pytest.mark.parametrize("spoil", [np.float32, lambda values: np.round(values, 7)])
def test_values_of_few_digits(spoil):
    result = fit_curve(lambda t, a, b, c: spoil(decay(t, a, b, c)), decay_data(), "y", FIRST)
    assert result.success
    assert result.params == pytest.approx(fit_curve(DECAY, decay_data(), "y", FIRST).params, rel=1e-3)


@pytest.mark.parametrize("library", ["jax.numpy", "torch"])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_automatic_derivatives(library):
    module = pytest.importorskip(library)
    start = FIRST | {"a": module.asarray(1.0)}
    result = fit_curve(lambda t, a, b, c: a * module.exp(-b * t) + c, decay_data(), "y", start)
    assert result.success
    assert result.stderr == pytest.approx(fit_curve(DECAY, decay_data(), "y", FIRST).stderr, rel=1e-3)


def test_an_error_carries_its_point_and_a_fitted_curve():
    def fragile(t, a, b, c):
        if a > 2:
            raise KeyError("too high")
        return decay(t, a, b, c)

    with pytest.raises(KeyError) as caught:
        fit_curve(fragile, decay_data(), "y", FIRST)
    best = caught.value.result
    assert caught.value.x[0] > 2 >= best.params["a"]
    assert best.rss == pytest.approx(np.sum((best.predict({"t": T}) - Y) ** 2))


def test_it_is_drawn_but_not_saved(tmp_path):
    result = fit_curve(decay, decay_data(), "y", FIRST)
    assert result.plot("fit").axes[0].get_xlabel() == "t"
    with pytest.raises(InputError, match="write it as a formula"):
        steepest.save(result, tmp_path / "curve.json")


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda time, a, b, c: a, "'time', which is neither a column"),
        (lambda t, *p: t, "use steepest.curve_fit"),
        (lambda t, a, b, c: None, "returned None"),
        (lambda t, a, b, c: t[1:], r"shape \(60,\)"),
        (lambda t, a, b, c: 1j * t, "Complex"),
        (lambda t, a, b, c: np.log(t - a), "not finite at the start in"),
    ],
)
def test_bad_functions(function, cause):
    with pytest.raises(InputError, match=cause):
        fit_curve(function, decay_data(), "y", FIRST)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"p0": [2, 1, 0], "sigma": 1 + T, "absolute_sigma": True},
        {"sigma": 0.5 ** np.abs(np.subtract.outer(np.arange(60), np.arange(60)))},
        {"bounds": (0, [3, 1, 0.5])},
        {"bounds": optimize.Bounds([0, 0, 0], np.inf), "method": "dogbox", "max_nfev": 500},
        {"jac": decay_slopes, "maxfev": 5000},
        {"jac": lambda *arguments: decay_slopes(*arguments).T, "col_deriv": True},
        {"xdata": pd.Series(T), "ydata": list(Y), "sigma": 0.1},
        {"ydata": np.where(T > 3.5, np.nan, Y), "sigma": 1 + T, "nan_policy": "omit"},
        {"f": lambda X, a, b: a * X[0] + X[1] ** b, "xdata": (T, 1 + Y**2)},
        {"f": lambda t, *p: np.polyval(p, t), "p0": np.zeros(3)},
    ],
    ids=lambda options: " ".join(options),
)
def test_changing_the_import_is_enough(options):
    arguments = {"f": decay, "xdata": T, "ydata": Y, "xtol": 1e-13, "ftol": 1e-13} | options
    for ours, theirs in zip(curve_fit(**arguments), optimize.curve_fit(**arguments), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4)


def test_full_output_has_minpacks_factors():
    arguments = {"f": decay, "xdata": T, "ydata": Y, "sigma": 1 + T, "full_output": True, "xtol": 1e-13, "ftol": 1e-13}
    ours, theirs = curve_fit(**arguments)[2], optimize.curve_fit(**arguments)[2]
    np.testing.assert_array_equal(ours["ipvt"], theirs["ipvt"])
    assert ours["fjac"].shape == theirs["fjac"].shape
    np.testing.assert_allclose(*(np.abs(np.triu(info["fjac"].T[:3])) for info in (ours, theirs)), rtol=1e-5)
    np.testing.assert_allclose(ours["qtf"], np.zeros(3), atol=1e-6)


def test_a_callback_sees_what_scipys_does():
    calls, seen = [], []

    def watch(intermediate_result):
        seen.append((intermediate_result, len(calls)))

    def counted(t, a, b, c):
        return calls.append(a) or decay(t, a, b, c)

    assert curve_fit(counted, T, Y, sigma=1 + T, callback=watch, full_output=True)[2]["nfev"] == len(calls)
    assert len(seen) > 2
    for iteration, (state, count) in enumerate(seen, 1):
        np.testing.assert_allclose(state.fun, (decay(T, *state.x) - Y) / (1 + T))
        assert (state.cost, state.nit, state.nfev) == (pytest.approx(state.fun @ state.fun / 2), iteration, count)


def fair(z):
    root = np.sqrt(z)
    return np.array([2 * (root - np.log1p(root)), 1 / (1 + root), -0.5 / (root * (1 + root) ** 2)])


@pytest.mark.parametrize("loss", ["huber", "soft_l1", "cauchy", "arctan", fair])
def test_scipys_robust_losses(loss):
    arguments = {"p0": [2, 1, 0.5], "method": "trf", "loss": loss, "f_scale": 0.15, "xtol": 1e-13, "ftol": 1e-13}
    y = Y + 3 * (np.arange(60) % 10 == 0)
    assert curve_fit(decay, T, y, **arguments)[0] == pytest.approx(
        optimize.curve_fit(decay, T, y, **arguments)[0], 1e-5
    )


def test_a_common_factor_is_no_false_alarm():
    for seed in range(8):
        x = np.random.default_rng(seed).uniform(0, 1, 15)
        data = {"x": x, "y": 18 * x / (0.01 + x) + 0.1 * np.sin(40 * x)}
        result = fit_curve(lambda x, a, d, k: a * x / (k + d * x), data, "y", {"a": 28, "d": 2.5, "k": 0.02})
        assert (result.verdict, result.diagnosis.unique) == ("minimum", False)


def test_a_wrong_jacobian_does_not_give_a_wrong_fit():
    found = curve_fit(decay, T, Y, jac=lambda t, a, b, c: decay_slopes(t, a, 2 * b, c))[0]
    assert found == pytest.approx(curve_fit(decay, T, Y)[0], rel=1e-5)


@pytest.mark.parametrize(("options", "most"), [({"maxfev": 10}, 10), ({"max_nfev": 3, "bounds": (0, 9)}, 3 * 4)])
def test_maxfev_limits_calls_as_in_scipy(options, most):
    calls = []
    with pytest.raises(RuntimeError, match="Optimal parameters not found"):
        curve_fit(lambda t, a, b, c: calls.append(a) or decay(t, a, b, c), T, Y, **options)
    assert len(calls) == most


def test_failures_are_reported_as_scipy_reports_them():
    with pytest.raises(ValueError, match="ydata must be finite"):
        curve_fit(decay, T, np.ma.masked_greater(Y, 2))
    with pytest.warns(optimize.OptimizeWarning, match="do not determine 'a', 'b'"):
        covariance = curve_fit(lambda t, a, b, c: (a + b) * t + c, T, Y)[1]
    assert np.isfinite(covariance.diagonal()).tolist() == [False, False, True]
