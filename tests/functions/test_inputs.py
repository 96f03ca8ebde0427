"""Starts, bounds, arguments and answers in every form, through `minimize` and SciPy's."""

import math
import pickle
from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from scipy.optimize import rosen, rosen_der

import steepest
from steepest import InputError, minimize

START = [-1.2, 1.0]


def bowl(x):
    return np.sum((x - 3) ** 2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"x0": [1 + 2j, 0]}, "Complex"),
        ({"x0": np.ma.masked_equal([1, -9999], -9999)}, "missing value"),
        ({"bounds": (0, 1j)}, "Complex"),
        ({"data": np.ma.masked_equal([1, -9999], -9999)}, "masked values, first at position 1"),
        ({"data": (pd.Series([1.0, 2]), pd.Series([1.0, 2], [1, 0]))}, "different orders"),
        ({"x0": {"a": [1, np.nan]}}, "a in x0 must be finite"),
        ({"x0": {"a": "one"}}, "a in x0 must hold real numbers"),
        ({"x0": {}}, "empty"),
        ({"x0": {"a": 1}, "bounds": {"b": (0, 1)}}, "bounds names 'b'"),
        ({"x0": {"a": 1}, "bounds": {"a": (2, 1)}}, "bounds for a allow no value"),
        ({"fun": lambda p: p["a"] ** 2, "x0": {"a": 1}, "jac": lambda p: {"b": 1}}, "structure of x0"),
    ],
)
def test_refusals(arguments, cause):
    with pytest.raises(InputError, match=cause):
        minimize(**{"fun": bowl, "x0": [1, 1]} | arguments)


@pytest.mark.parametrize(
    "bounds",
    [([0, 0], [10, 10]), ((0, 0), (10, 10)), [(0, 0), (10, 10)], np.array([[0, 0], [10, 20]]), ([0, 0.5], [5, 9])],
    ids=str,
)
def test_lower_and_upper_limits_are_not_taken_for_pairs(bounds):
    with pytest.raises(InputError, match="ambiguous"):
        minimize(bowl, [1, 1], bounds=bounds)


@pytest.mark.parametrize(
    ("bounds", "expected"),
    [
        ([(0, 1), (2, 2.5)], [1, 2.5]),
        (([0, 2], [0, 2]), [2, 2]),
        ([(1, 1), (0, 2)], [1, 2]),
        ([(0, 2)], [2, 2]),
        (zip([0, 0], [1, 2], strict=True), [1, 2]),
        ([(np.array([0.0]), np.array([0.5])), (None, None)], [0.5, 3]),
        ((0, 10**30), [3, 3]),
    ],
)
def test_bounds_that_are_clear(bounds, expected):
    assert minimize(bowl, [1, 1], bounds=bounds).x == pytest.approx(expected)


def test_a_masked_value_is_undefined_and_not_zero():
    result = minimize(lambda x: 5 + x[0] - 1e-3 * np.ma.log(x)[0], [10.0])
    assert result.x == pytest.approx([1e-3], rel=1e-4)


@pytest.mark.parametrize("how", ["args", "number", "data", "batches"])
def test_jax_does_not_narrow_what_the_function_is_given(how):
    jnp = pytest.importorskip("jax.numpy")
    times = 1_700_000_000_000 + np.arange(64)

    def loss(x, times):
        return jnp.mean((x[0] - (times - 1_700_000_000_000)) ** 2)

    given = {"args": {"args": (times,)}, "number": {"args": (1.7e12 + 31.5,)}, "data": {"data": times}}
    result = minimize(
        loss, jnp.zeros(1), **given.get(how, {"data": times.astype(float), "batch_size": 32, "max_iter": 150})
    )
    assert result.x == pytest.approx([31.5], rel=0.05 if how == "batches" else 1e-4)


Layer = namedtuple("Layer", "weights bias")


@pytest.mark.parametrize("library", ["numpy", "jax.numpy", "torch"])
def test_a_tree_comes_back_in_its_shape(library):
    module = pytest.importorskip(library)
    goal = module.asarray(np.arange(6, dtype=np.float32).reshape(2, 3))

    def loss(tree):
        layer, gain = tree["layers"][0], tree["gain"]
        assert isinstance(layer.weights, getattr(module, "ndarray", type(goal)))
        assert tree["unused"] is None
        return ((layer.weights - goal) ** 2).sum() + ((layer.bias + gain) ** 2).sum() + (gain - 2) ** 2

    start = {"layers": [Layer(module.zeros((2, 3)), module.ones(2))], "gain": 0.5, "unused": None}
    seen = []
    result = minimize(loss, start, bounds={"gain": (None, 1)}, callback=lambda state: seen.append(state.x["gain"]))
    assert result.success
    assert "gain on a bound" in result.message
    assert seen[-1] == result.x["gain"] == result.params["gain"] == 1
    layer = pickle.loads(pickle.dumps(result)).x["layers"][0]
    np.testing.assert_allclose(layer.weights, np.arange(6).reshape(2, 3), atol=1e-3)
    np.testing.assert_allclose(layer.bias, [-1, -1], atol=1e-3)


@pytest.mark.parametrize("together", [False, True])
def test_a_gradient_is_a_tree_too(together, tmp_path):
    def value(parts):
        return bowl(parts[0]) + (parts[1] + 1) ** 2

    def gradient(parts):
        return 2 * (parts[0] - 3), 2 * (parts[1] + 1)

    fun, jac = (lambda parts: (value(parts), gradient(parts)), True) if together else (value, gradient)
    result = minimize(fun, [np.zeros(3), 0.0], jac=jac, starts=2)
    assert isinstance(result.x, list)
    assert [*result.x[0], result.x[1]] == pytest.approx([3, 3, 3, -1])
    assert result.stderr[1] == pytest.approx(0.5**0.5)
    assert "x[0][2]" in result.report(tmp_path / "report.html").read_text("utf-8")


def test_a_registered_pytree():
    jax = pytest.importorskip("jax")
    from dataclasses import dataclass

    @jax.tree_util.register_dataclass
    @dataclass
    class Line:
        slope: object
        level: object

    result = minimize(lambda line: (line.slope - 2) ** 2 + (line.level + 1) ** 2, Line(jax.numpy.array(0.0), 1.0))
    assert (result.x.slope, result.x.level) == pytest.approx((2, -1), abs=1e-4)


@pytest.mark.parametrize("starts", [1, 3])
@pytest.mark.parametrize("failing_call", [3, 40])
def test_an_error_carries_its_point_and_the_best_so_far(starts, failing_call):
    calls = []

    def fun(p):
        calls.append(p)
        if len(calls) == failing_call:
            raise KeyError("the solver failed")
        return rosen([p["a"], p["b"]])

    with pytest.raises(KeyError, match="the solver failed") as caught:
        minimize(fun, {"a": -1.2, "b": 1}, starts=starts)
    best = caught.value.result
    assert caught.value.x == calls[-1]
    assert best.fun == rosen([best.x["a"], best.x["b"]]) <= rosen(START)


@pytest.mark.parametrize("limit", [1, 2, 30, 400])
def test_the_limit_on_calls_covers_every_start(limit):
    calls = []
    minimize(lambda x: calls.append(x) or rosen(x), START, starts=5, max_evaluations=limit)
    assert len(calls) == limit


def through_scipy(**arguments):
    return optimize.minimize(**{"fun": rosen, "x0": START, "method": steepest.scipy_method} | arguments)


@pytest.mark.parametrize(
    "bounds",
    [
        lambda: [(np.array([0.0]), np.array([0.5])), (None, None)],
        lambda: zip([0, 0], [0.5, 10], strict=True),
        lambda: [(0, 0.5)],
        lambda: ([0, 0.5], [0.6, 10]),
        lambda: np.array([[-2, 0.5], [0.6, 3]]),
        lambda: optimize.Bounds(0, 0.5),
    ],
)
def test_bounds_are_read_as_scipy_reads_them(bounds):
    theirs = through_scipy(x0=[0.4, 0.7], jac=rosen_der, method="L-BFGS-B", bounds=bounds())
    assert through_scipy(x0=[0.4, 0.7], bounds=bounds()).x == pytest.approx(theirs.x, abs=1e-4)


def test_scipys_limits_callbacks_and_counts():
    calls = []
    answer = through_scipy(
        fun=lambda x: calls.append("fun") or rosen(x),
        jac=lambda x: calls.append("jac") or rosen_der(x),
        callback=lambda x: True,
        options={"maxiter": math.inf},
    )
    assert (answer.status, answer.nfev, answer.njev) == (0, calls.count("fun"), calls.count("jac"))
    np.testing.assert_allclose(answer.hess_inv, np.linalg.inv(optimize.rosen_hess(answer.x)), rtol=1e-5)
    assert not hasattr(answer, "allvecs")
    assert through_scipy(options={"maxfun": 20.0}).nfev == 20

    def stop(intermediate_result):
        raise StopIteration

    stopped = through_scipy(callback=stop)
    assert (stopped.status, stopped.success, stopped.nit) == (99, False, 1)
