import itertools
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import curve_fit

from benchmarks.mgh_functions import MEYER
from steepest import InputError, fit_curve
from steepest.functions.curves.curve import Curve
from steepest.functions.formula.program import Program
from tests.functions.nist import NIST, read_reference

DECAY, FIRST = "a*exp(-b*t) + c", {"a": 1, "b": 1, "c": 1}


def decay(t, a, b, c):
    return a * np.exp(-b * t) + c


def decay_data(rows=60):
    rng = np.random.default_rng(0)
    t = rng.uniform(0, 4, rows)
    return {"t": t, "y": decay(t, 2.5, 1.3, 0.5) + 0.1 * rng.standard_normal(rows)}


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("name", NIST)
def test_nist(shared_data, name, start):
    reference = read_reference(shared_data / "nist" / f"{name}.dat")
    result = fit_curve(reference.formula, reference.data, target="y", start=reference.starts[start])
    assert result.success
    assert result.params == pytest.approx(reference.params, rel=1e-8, abs=0)
    assert result.stderr == pytest.approx(reference.stderr, rel=1e-6, abs=0)


def test_an_ill_conditioned_polynomial_reaches_its_least_error(shared_data):
    y, x = np.loadtxt(shared_data / "nist" / "Filip.dat", skiprows=60, unpack=True)
    formula = " + ".join(f"b{power}*x^{power}" for power in range(11))
    result = fit_curve(formula, {"x": x, "y": y}, "y", {f"b{power}": 1 for power in range(11)})
    assert result.rss == pytest.approx(7.95851382e-4, rel=1e-6)
    assert result.params["b0"] == pytest.approx(-1467.48961, rel=1e-5)


def test_meyer_from_far_away():
    data = {"x": [45 + 5 * i for i, _ in MEYER], "y": [y for _, y in MEYER]}
    result = fit_curve("b1*exp(b2/(x + b3))", data, "y", {"b1": 2, "b2": 4e5, "b3": 25_000})
    assert result.success
    assert result.rss == pytest.approx(87.9458, rel=1e-6)


@pytest.mark.parametrize("formula", ["c + (d - c)/(1 + (conc/e)^b)", "c + (d - c)/(1 + exp(b*(log(conc) - log(e))))"])
@pytest.mark.parametrize("slope", [0.5, 1, 3])
def test_ryegrass_with_its_dose_of_zero(shared_data, formula, slope):
    frame = pd.read_csv(shared_data / "tables" / "ryegrass.csv")
    result = fit_curve(formula, frame, target="rootl", start={"b": slope, "c": 0, "d": 8, "e": 1})
    assert result.params == pytest.approx({"b": 2.982, "c": 0.481, "d": 7.793, "e": 3.058}, abs=5e-4)
    assert result.predict({"conc": [0]}) == pytest.approx([result.params["d"]])


@pytest.mark.parametrize("rows", [60, 50_000])
@pytest.mark.parametrize("weighted", [False, True])
def test_agreement_with_scipy(rows, weighted):
    data = decay_data(rows)
    sigma = 1 + data["t"] if weighted else None
    result = fit_curve(DECAY, data, "y", FIRST, weights=sigma**-2 if weighted else None)
    params, covariance = curve_fit(decay, data["t"], data["y"], sigma=sigma, xtol=1e-14, ftol=1e-14)
    assert result.success
    np.testing.assert_allclose(result.x, params, rtol=1e-5)
    np.testing.assert_allclose(result.covariance, covariance, rtol=1e-4)
    assert rows < 1000 or result.nfev + result.verdict_nfev <= 3


def test_a_row_that_a_sample_misses_still_counts():
    data = decay_data(50_000) | {"flag": np.arange(50_000) == 7}
    data["y"][7] += 100
    result = fit_curve(f"{DECAY} + d*flag", data, "y", FIRST | {"d": 1})
    assert result.success
    assert result.predict(data)[7] == pytest.approx(data["y"][7])


def test_weights_give_the_optimum_of_repeated_rows():
    frame = pd.DataFrame(decay_data()).assign(count=np.arange(60) % 4)
    weighted = fit_curve(DECAY, frame, "y", FIRST, weights="count")
    repeated = fit_curve(DECAY, frame.loc[frame.index.repeat(frame["count"])], "y", FIRST)
    assert weighted.params == pytest.approx(repeated.params, rel=1e-8)
    assert (weighted.rss, weighted.degrees_of_freedom) == (pytest.approx(repeated.rss), 42)


def test_a_bound_holds_and_withholds_standard_errors():
    data = decay_data()
    result = fit_curve(DECAY, data, "y", FIRST, bounds={"b": (None, 1)})
    fixed = fit_curve("a*exp(-t) + c", data, "y", {"a": 1, "c": 1})
    assert result.success
    assert result.params == pytest.approx(fixed.params | {"b": 1})
    assert result.stderr is None
    assert "'b' ended on a bound" in str(result.summary())


def test_redundant_parameters():
    result = fit_curve("a*d*exp(-b*t) + c", decay_data(), "y", FIRST | {"d": 2})
    assert result.success
    assert "not unique" in result.message
    assert result.nfev < 30, "another run could not have done better"
    plain = fit_curve(DECAY, decay_data(), "y", FIRST)
    assert result.stderr == pytest.approx(plain.stderr | {"a": np.nan, "d": np.nan}, nan_ok=True)
    assert "do not determine 'a', 'd'" in str(result.summary())


def test_a_step_has_no_best_sigmoid():
    result = fit_curve("sigmoid(k*x)", {"x": [-2, -1, 1, 2], "y": [0, 0, 1, 1]}, "y", {"k": 1})
    assert result.verdict in ("unbounded", "flat")
    assert result.stderr is None


def test_a_peak_in_time_stamps():
    seconds = 1.6e9 + np.arange(200.0)
    data = {"t": seconds, "y": 3 * np.exp(-(((seconds - 1.6e9 - 90) / 12) ** 2)) + 0.01 * np.sin(seconds**2)}
    result = fit_curve("a*exp(-((t - m)/s)^2) + c", data, "y", {"a": 1, "m": 1.6e9 + 80, "s": 20, "c": 0})
    assert result.success
    assert result.params["m"] - 1.6e9 == pytest.approx(90, abs=0.1)


@pytest.mark.parametrize("options", [{"method": "lbfgs"}, {"method": "momentum"}, {"batch_size": 10}])
def test_other_methods(options):
    data = decay_data()
    result = fit_curve(DECAY, data, "y", FIRST, **options)
    assert result.success
    assert result.fun == pytest.approx(fit_curve(DECAY, data, "y", FIRST).fun, rel=1e-3)


def test_a_curve_stands_alone():
    polars = pytest.importorskip("polars")
    data = decay_data()
    result = pickle.loads(pickle.dumps(fit_curve(DECAY, polars.DataFrame(data), "y", FIRST)))
    curve = Curve(result.curve.formula, result.params, result.curve.target)
    assert curve.columns == ("t",)
    np.testing.assert_allclose(curve.predict(data), decay(data["t"], *result.x))
    assert fit_curve("m", data, "y", {"m": 0}).predict(data) == pytest.approx([data["y"].mean()] * 60)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"formula": "a*exp(-b*time) + c"}, "'time', which is neither a column"),
        ({"formula": "a*t + b"}, "'c', which the formula does not use"),
        ({"formula": "a*y + b + c"}, "target must name"),
        ({"formula": "a*log(b - t) + c"}, "not finite at the start in .* of 60 rows, first where t = "),
        ({"sigma": 0}, "sigma must be above 0"),
        ({"start": FIRST | {"t": 1}}, "both a column"),
        ({"start": [1, 1, 1]}, "start must be a dict"),
        ({"target": "z"}, "no column 'z'"),
        ({"data": {"t": [1, 2], "y": [1, None]}}, "column 'y' must be finite"),
        ({"data": {"t": ["a"], "y": [1]}}, "column 't' must hold real numbers"),
        ({"data": {"t": [1, 2], "y": [1]}}, "same number of rows"),
        ({"data": {"t": [], "y": []}}, "no rows"),
        ({"data": {"t": [1, 2], "y": [1e-170, 0]}}, "change its units"),
        ({"data": np.ones((3, 2))}, "named columns"),
        ({"weights": -np.ones(60)}, "negative"),
        ({"weights": [1, 2]}, "each of the 60 rows"),
        ({"bounds": {"k": (0, 1)}}, "'k'"),
    ],
)
def test_bad_input(arguments, cause):
    with pytest.raises(InputError, match=cause):
        fit_curve(**{"formula": DECAY, "data": decay_data(), "target": "y", "start": FIRST} | arguments)


@pytest.mark.parametrize(
    ("formula", "truth", "x"),
    [
        ("a*exp(b*x)", {"a": 3, "b": 0.05}, np.linspace(0, 100, 50)),
        ("t*x^n/(k^n + x^n)", {"t": 100, "k": 3e-7, "n": 1.5}, np.geomspace(1e-9, 1e-4, 20)),
        ("K/(1 + exp(-r*(x - m)))", {"K": 5e4, "r": 0.15, "m": 1985}, np.arange(1950.0, 2021)),
        ("a*exp(-((x - m)/s)^2) + c", {"a": 40, "m": 520, "s": 17, "c": 3}, np.linspace(400, 700, 150)),
    ],
)
def test_a_start_of_all_ones(formula, truth, x):
    y = Curve(formula, truth, "y").predict({"x": x})
    result = fit_curve(formula, {"x": x, "y": y}, "y", dict.fromkeys(truth, 1))
    assert result.success
    assert result.params == pytest.approx(truth, rel=1e-6, abs=0)


@pytest.mark.parametrize("formula", ["a*exp(-k*x) + b*exp(-m*x)", "a*exp(-k*x) + exp(-x*m)*b"])
def test_twin_terms_end_in_the_order_of_their_starts(formula):
    x = np.linspace(0, 5, 50)
    data = {"x": x, "y": 3 * np.exp(-4 * x) + np.exp(-x / 2)}
    for seed in range(10):
        (a, b), (k, m) = np.sort(np.random.default_rng(seed).uniform(0.1, 10, (2, 2)))
        result = fit_curve(formula, data, "y", {"a": a, "b": b, "k": k, "m": m})
        assert result.params == pytest.approx({"a": 1, "b": 3, "k": 0.5, "m": 4})


def test_twin_terms_of_three_parameters_are_put_back_too():
    x = np.linspace(0, 5, 50)
    data = {"x": x, "y": np.exp(-((x / 0.5) ** 1.2)) + 3 * np.exp(-((x / 3) ** 2))}
    for seed in 0, 27, 51:  # From these starts the terms cross on the way.
        (a, b), (k, m), (p, q) = np.sort(np.random.default_rng(seed).uniform(0.8, 2.5, (3, 2)))
        start = {"a": a, "k": k, "p": p, "b": b, "m": m, "q": q}
        result = fit_curve("a*exp(-(x/k)^p) + b*exp(-(x/m)^q)", data, "y", start)
        assert result.params == pytest.approx({"a": 1, "k": 0.5, "p": 1.2, "b": 3, "m": 3, "q": 2})


def test_several_starts_find_the_higher_peak():
    x = np.linspace(0, 100, 200)
    data = {"x": x, "y": 4 * np.exp(-((x - 20) ** 2) / 30) + 5 * np.exp(-((x - 70) ** 2) / 30)}
    arguments = "a*exp(-(x - m)^2/v)", data, "y", {"a": 4, "m": 21, "v": 20}
    assert fit_curve(*arguments).params["m"] == pytest.approx(20)
    result = fit_curve(*arguments, starts=8)
    assert result.params["m"] == pytest.approx(70)
    assert "another start" in result.message


@pytest.mark.parametrize(("rows", "calls"), [(60, 2), (60, 5), (50_000, 4)])
def test_ctrl_c_carries_a_curve_on_all_the_rows(monkeypatch, rows, calls):
    bind, count = Program.bind, itertools.count(1)

    def interrupting(table, x):
        if next(count) == calls:
            raise KeyboardInterrupt
        return table(x)

    monkeypatch.setattr(Program, "bind", lambda *arguments: partial(interrupting, bind(*arguments)))
    data = decay_data(rows)
    with pytest.raises(KeyboardInterrupt) as caught:
        fit_curve(DECAY, data, "y", FIRST)
    result = caught.value.result
    assert result.verdict == "unfinished"
    assert result.rss == pytest.approx(np.sum((result.predict(data) - data["y"]) ** 2))


def test_a_step_does_not_jump_the_pole_of_a_saturation_curve():
    rng = np.random.default_rng(1)
    for _ in range(60):
        x = rng.uniform(0, 1.1, 30)
        y = 200 * x / (0.06 + x)
        result = fit_curve(
            "V*x/(K + x)", {"x": x, "y": y + 0.1 * y.std() * rng.standard_normal(30)}, "y", {"K": 0.2, "V": 100}
        )
        assert result.params["K"] == pytest.approx(0.06, rel=0.5)
        assert "another start" not in result.message


@pytest.mark.parametrize("sigma", [None, np.linspace(1, 3, 60)])
def test_a_small_fit_is_that_of_a_watched_run(sigma):
    small, watched = (fit_curve(DECAY, decay_data(), "y", FIRST, sigma=sigma, callback=f) for f in (None, id))
    assert small.params == pytest.approx(watched.params, rel=1e-8)
    assert small.stderr == pytest.approx(watched.stderr, rel=1e-7)
    assert small.diagnosis.min_eigenvalue == pytest.approx(watched.diagnosis.min_eigenvalue, rel=1e-5)
    end, small.x[:] = small.x.copy(), 0
    history = pickle.loads(pickle.dumps(small)).history
    np.testing.assert_array_equal(history.path[[0, small.nit]], [[1, 1, 1], end])
    assert history.loss[[0, -1]] == pytest.approx([watched.history.loss[0], watched.fun])


def test_a_small_fit_with_a_fixed_parameter_needs_one_short_run():
    data = decay_data()
    result = fit_curve(DECAY, data, "y", FIRST, fixed={"c": 0.4})
    best, covariance = curve_fit(partial(decay, c=0.4), data["t"], data["y"], [2, 1], ftol=1e-14, xtol=1e-14)
    assert result.x == pytest.approx([*best, 0.4], rel=1e-6)
    assert list(result.stderr.values()) == pytest.approx([*covariance.diagonal() ** 0.5, 0], rel=1e-5)
    assert result.jac[2] == 0
    assert result.history.gradient_norm[-1] == result.diagnosis.gradient_norm < 1e-8
    assert result.nfev == result.nit + 1


def test_a_peak_that_starts_midway_between_two_does_not_stay_there():
    x = np.linspace(-4, 4, 81)
    data = {"x": x, "y": np.exp(-((x - 1.3) ** 2)) + np.exp(-((x + 1.3) ** 2))}
    result = fit_curve("a*exp(-(x - m)^2)", data, "y", {"a": 1, "m": 0})
    assert result.success
    assert abs(result.params["m"]) > 1


def test_fits_of_one_formula_do_not_disturb_each_other():
    samples = [decay_data() | {"y": decay_data()["y"] * factor} for factor in np.linspace(1, 2, 40)]

    def fitted(data, callback=None):
        return fit_curve(DECAY, data, "y", FIRST, callback=callback).params

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fitted, samples)) == list(map(fitted, samples))
    assert fitted(samples[0], lambda _: fitted(samples[1])) == fitted(samples[0], id)


@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_a_result_outlasts_later_fits_of_its_formula(loss):
    def figures(result):
        return [*result.stderr.values(), *result.confidence_band(decay_data()).upper, result.diagnosis.max_eigenvalue]

    expected = figures(fit_curve(DECAY, decay_data(), "y", FIRST, loss=loss))
    result = fit_curve(DECAY, decay_data(), "y", FIRST, loss=loss)
    fit_curve(DECAY, decay_data() | {"y": 3 * decay_data()["y"]}, "y", FIRST, loss=loss)
    assert figures(result) == expected


def test_a_band_over_many_rows_leaves_no_memory_held():
    result, grid = fit_curve(DECAY, decay_data(), "y", FIRST), {"t": np.linspace(0, 4, 200_000)}
    result.confidence_band(decay_data())
    tracemalloc.start()
    result.confidence_band(grid)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < grid["t"].nbytes
