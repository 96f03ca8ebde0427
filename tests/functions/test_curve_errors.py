"""Standard errors, bands and robust losses, against statsmodels and closed forms."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

from steepest import InputError, fit_curve
from tests.functions.test_curves import DECAY, FIRST, decay_data

RNG = np.random.default_rng(0)
X = np.linspace(0, 5, 40)
SIGMA = 0.1 + 0.05 * X
DATA = {"x": X, "y": 1 + 2 * X + SIGMA * RNG.standard_normal(40), "s": SIGMA}
NEW, START = {"x": np.array([-1.0, 2, 9])}, {"a": 0, "b": 0}
LINES = pytest.mark.parametrize("line", ["a + b*x", lambda x, a, b: a + b * x], ids=["formula", "function"])


@LINES
def test_bands(line):
    result = fit_curve(line, DATA, "y", START, sigma="s")
    model = sm.WLS(DATA["y"], sm.add_constant(X), SIGMA**-2).fit()
    expected = model.get_prediction(sm.add_constant(NEW["x"]), weights=np.full(3, 4.0)).summary_frame(alpha=0.1)
    np.testing.assert_allclose(result.confidence_band(NEW, 0.9), expected.iloc[:, [0, 2, 3]].T, rtol=1e-6)
    np.testing.assert_allclose(result.prediction_band(NEW, 0.9, sigma=0.5), expected.iloc[:, [0, 4, 5]].T, rtol=1e-6)
    with pytest.raises(InputError, match="sigma or weights of the new rows"):
        result.prediction_band(NEW)


def test_absolute_sigma_gives_normal_intervals():
    result = fit_curve("m", DATA, "y", {"m": 0}, sigma=2.0, absolute_sigma=True)
    error = 2 / 40**0.5
    assert result.stderr == {"m": pytest.approx(error)}
    assert result.summary().to_frame().upper["m"] == pytest.approx(DATA["y"].mean() + stats.norm.ppf(0.975) * error)


@LINES
def test_hubers_loss_finds_its_scale(line):
    y = DATA["y"] + 1e4 * (np.arange(40) % 9 == 0)
    result = fit_curve(line, DATA | {"y": y}, "y", START, loss="huber")
    model = sm.RLM(y, sm.add_constant(X)).fit(conv="coefs", tol=1e-12, maxiter=500)
    assert result.success
    assert [*result.x, result.scale] == pytest.approx([*model.params, model.scale], rel=1e-4)
    assert list(result.stderr.values()) == pytest.approx(model.bse, rel=1e-3)
    assert result.history.path[0].tolist() == [0, 0]


@pytest.mark.parametrize("loss", ["huber", "soft_l1", "cauchy", "arctan"])
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_outliers_are_ignored_in_any_units(loss, unit):
    data = decay_data(100)
    clean = fit_curve(DECAY, data, "y", FIRST)
    data["y"][::20] += 500
    result = fit_curve(DECAY, data | {"y": unit * data["y"]}, "y", {"a": unit, "b": 1, "c": unit}, loss=loss)
    assert result.success
    assert abs(result.params["b"] - clean.params["b"]) < clean.stderr["b"] < 1.2 * result.stderr["b"]


@pytest.mark.parametrize("how", [{"fixed": ["b"]}, {"fixed": {"b": 1}}, {"bounds": {"b": (1, 1)}}])
@pytest.mark.parametrize("curve", [DECAY, lambda t, a, b, c: a * np.exp(-b * t) + c], ids=["formula", "function"])
def test_a_fixed_parameter_leaves_the_others_their_errors(curve, how):
    result = fit_curve(curve, decay_data(), "y", FIRST, **how)
    without = fit_curve("a*exp(-t) + c", decay_data(), "y", {"a": 1, "c": 1})
    assert result.stderr == pytest.approx(without.stderr | {"b": 0}, rel=1e-5)
    assert result.degrees_of_freedom == 58


def test_a_band_is_given_only_where_the_data_determine_the_curve():
    result = fit_curve("a + b*x + c*z", DATA | {"z": 2 * X}, "y", START | {"c": 0})
    band = result.confidence_band({"x": [2, 2], "z": [4, 5]})
    assert band.upper[0] == pytest.approx(fit_curve("a + b*x", DATA, "y", START).confidence_band({"x": [2]}).upper[0])
    assert np.isnan(band.upper[1])


def test_dates_are_days_in_any_unit():
    days = pd.Series(pd.date_range("2024-01-01", periods=40, unit="us"))
    result = fit_curve("a + b*day", {"day": days, "y": 3.0 * np.arange(40)}, "y", START)
    assert result.params["b"] == pytest.approx(3)
    assert result.predict({"day": days.dt.as_unit("ns").dt.tz_localize("UTC")})[10] == pytest.approx(30)


def test_a_hinge_and_a_step():
    y = np.where(X < 2.1, 1, 1 + 3 * (X - 2.1))
    hinge = fit_curve("where(x < k, a, a + b*(x - k))", {"x": X, "y": y}, "y", {"a": 0, "b": 1, "k": 1})
    assert (hinge.success, hinge.params) == (True, pytest.approx({"a": 1, "b": 3, "k": 2.1}))
    step = fit_curve("where(x < k, a, b)", {"x": X, "y": 1.0 + (X > 3)}, "y", {"a": 0, "b": 1, "k": 1})
    assert not step.success or step.rss < 1e-20


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"data": DATA | {"y": np.ma.masked_greater(DATA["y"], 9)}}, "column 'y' must be finite; got a missing"),
        ({"data": pd.DataFrame(DATA), "sigma": pd.Series(SIGMA)[::-1]}, "different orders"),
        ({"sigma": 1, "weights": 1}, "either weights or sigma"),
        ({"sigma": np.ones((40, 40))}, "positive definite"),
        ({"loss": "absolute"}, "loss must be squared, huber"),
        ({"fixed": ["c"]}, "fixed names 'c'"),
        ({"fixed": ["a"], "bounds": {"a": (1, 2)}}, "outside its bounds"),
    ],
)
def test_bad_input(arguments, cause):
    with pytest.raises(InputError, match=cause):
        fit_curve(**{"formula": "a + b*x", "data": DATA, "target": "y", "start": START} | arguments)
