import math
import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy import optimize
from scipy.optimize import rosen, rosen_der

import steepest
from steepest import InputError, compare, minimize
from tests.functions.forms import ROSENBROCK, START, in_every_form, minimize_as


def test_a_start_by_name():
    result = minimize("(x10 - 1)^2 + (x2 - 2)^2", {"x10": 0, "x2": 0})
    assert result.params == pytest.approx({"x2": 2, "x10": 1})
    assert result.x == pytest.approx([2, 1])


@pytest.mark.parametrize("shape", [(3,), (2, 3), (2, 1, 2)])
@pytest.mark.parametrize("jac", [None, lambda x, goal: 2 * (x - goal)])
def test_any_shape_with_args(shape, jac):
    goal = np.arange(math.prod(shape)).reshape(shape)
    result = minimize(lambda x, goal: np.sum((x - goal) ** 2), np.ones(shape, int), jac=jac, args=(goal,))
    assert result.x.shape == result.jac.shape == shape
    np.testing.assert_allclose(result.x, goal, atol=1e-7)


@pytest.mark.parametrize(
    "fun",
    [
        lambda x: 10 * x[0] - np.log(x[0]) if x[0] > 0 else np.nan,
        lambda x: 10 * x[0] - np.log(x[0]) if x[0] > 0 else np.inf,
        lambda x: 10 * x[0] - math.log(x[0]),
    ],
)
@pytest.mark.parametrize("method", ["auto", "lbfgs", "gd", "adam"])
def test_backing_out_of_undefined_ground(fun, method):
    result = minimize(fun, 0.7, method)
    assert result.success
    assert result.x == pytest.approx([0.1])


def test_what_a_function_does_with_its_arrays_cannot_corrupt_a_run():
    buffer, start = np.empty(2), np.array(START)

    def careless(x):
        value, buffer[:] = rosen(x), rosen_der(x)
        x[:] = np.nan
        return value, buffer

    result = minimize(careless, start, jac=True, callback=lambda state: state.x.fill(0))
    assert result.x.tolist() == minimize(rosen, START, jac=rosen_der).x.tolist()
    assert start.tolist() == START


def test_a_callback_sees_the_shape_of_the_start():
    shapes = set()
    minimize(lambda x: np.sum(x**2), np.ones((2, 3)), callback=lambda state: shapes.add(state.x.shape))
    assert shapes == {(2, 3)}


def test_every_evaluation_is_counted():
    calls = []
    result = minimize(lambda x: calls.append(x) or rosen(x), START)
    assert result.nfev + result.verdict_nfev == len(calls)


def test_a_fault_in_the_function_is_not_hidden():
    with pytest.raises(ValueError, match="mine"):
        minimize(lambda x: rosen(x) if x[0] < 0 else int("mine"), START)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"fun": lambda x: np.nan}, "not finite at the start"),
        ({"fun": "log(x) + y"}, "not finite at the start"),
        ({"fun": lambda x: math.log(x[0])}, "not finite at the start"),
        ({"fun": lambda x: x}, "one number"),
        ({"fun": lambda x: None}, "one number"),
        ({"fun": lambda x: (rosen(x), rosen_der(x))}, "jac=True"),
        ({"fun": 3}, "fun must be"),
        ({"jac": True}, "pair"),
        ({"jac": lambda x: [1, 2, 3]}, "shape of x0"),
        ({"x0": [1, np.inf]}, "x0 must be finite"),
        ({"x0": []}, "x0 is empty"),
        ({"x0": ["a", "b"]}, "x0 must hold real numbers"),
        ({"fun": ROSENBROCK, "x0": [1]}, "'x', 'y'"),
        ({"fun": ROSENBROCK, "x0": {"x": 1}}, "no value for 'y'"),
        ({"fun": ROSENBROCK, "x0": {"x": 1, "y": 1, "z": 1}}, "'z'"),
        ({"fun": ROSENBROCK, "bounds": {"z": (0, 1)}}, "'z'"),
        ({"bounds": [(0, 1), (2, 1)]}, "x\\[1\\] allow no value"),
        ({"bounds": [(0, 1)] * 3}, "bounds must be"),
        ({"method": "newton"}, "method must be"),
        ({"batch_size": 4}, "needs data"),
        ({"data": (np.ones(3), np.ones(4))}, "same number of rows"),
        ({"data": np.array([1, np.nan])}, "must be finite"),
        ({"starts": 0}, "starts must be"),
    ],
)
def test_bad_input(arguments, cause):
    with pytest.raises(InputError, match=cause):
        minimize(**{"fun": rosen, "x0": START} | arguments)


@in_every_form
@pytest.mark.parametrize(
    ("bounds", "answer"),
    [
        ([(-2, 0.5), (None, None)], [0.5, 0.25]),
        ([(1.5, 3), (0, 2)], [1.5, 2]),
        ([(0, 0), (-1, 4)], [0, 0]),
        ((-2, 1), [1, 1]),
        (optimize.Bounds([-5, -5], [5, 5]), [1, 1]),
    ],
)
def test_bounds(form, bounds, answer):
    result = minimize_as(form, ROSENBROCK, START, bounds=bounds)
    assert result.success
    np.testing.assert_allclose(result.x, answer, atol=1e-6)


@pytest.mark.parametrize("method", ["auto", "lbfgs", "momentum"])
def test_a_function_is_never_called_outside_its_bounds(method):
    rng = np.random.default_rng(0)
    table, target = rng.standard_normal((30, 6)), rng.standard_normal(30)

    def fun(x):
        assert x.min() >= 0
        return np.sum((table @ x - target) ** 2)

    result = minimize(fun, np.ones(6), method, bounds=(0, None))
    assert result.success
    np.testing.assert_allclose(result.x, optimize.nnls(table, target)[0], atol=1e-6)


def test_a_maximum_on_a_bound_is_left():
    assert minimize("-x^2 - y^2", [0, 0], bounds={"x": (0, 1), "y": (-2, 0)}).params == {"x": 1, "y": -2}


def test_several_starts_list_the_distinct_minima():
    result = minimize("(x^2 + y - 11)^2 + (x + y^2 - 7)^2", [1, 1], starts=20, bounds=(-5, 5))
    assert sorted(round(found.x[0], 4) for found in result.minima) == [-3.7793, -2.8051, 3, 3.5844]
    tilted = minimize("(x^2 - 1)^2 + 0.3*x + log(x + 2)/100", [1], starts=8)
    assert [found.x[0] < 0 for found in tilted.minima] == [True, False]
    assert tilted.x[0] < 0
    assert len(minimize("x^4 + y^2", [1, 1], starts=5).minima) == 1


def test_tol_trades_accuracy_for_steps():
    loose, tight = (minimize("(x - 1)^2 + y^2", [3, 2], lr=0.1, tol=tol) for tol in (1e-3, 1e-7))
    assert loose.success and tight.success
    assert loose.nit < tight.nit
    assert 1e-4 < np.abs(loose.jac).max() <= 1e-3
    assert minimize(f"1e-9*({ROSENBROCK})", START, tol=1e-6).x == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("options", [{}, {"method": "lbfgs"}, {"method": "gd"}, {"lr": 0.5}])
def test_tol_zero_takes_every_step(options):
    result = minimize("(x - 1)^2", [3], tol=0, max_iter=300, **options)
    assert (result.nit, result.verdict) == (300, "minimum")


def test_the_reason_to_stop_is_recorded():
    stops = [{"gtol": 1e-2}, {"ftol": 1e-4}, {"max_iter": 3}, {"callback": lambda state: state.nit == 5}, {}]
    results = [minimize("(x - 1)^2", [3], lr=0.1, **options) for options in stops]
    assert [result.stop for result in results] == ["gtol", "ftol", "max_iter", "callback", "tolerance"]
    assert (results[3].nit, results[3].verdict) == (5, "unfinished")


def test_ctrl_c_carries_the_best_point():
    values = []

    def fun(x):
        if len(values) == 20:
            raise KeyboardInterrupt
        values.append(rosen(x.ravel()))
        return values[-1], rosen_der(x.ravel())

    with pytest.raises(KeyboardInterrupt) as caught:
        minimize(fun, [START], "adam", 0.3, jac=True)
    result = caught.value.result
    assert (result.verdict, result.fun, result.x.shape) == ("unfinished", min(values), (1, 2))


def test_a_result_pickles_without_its_function():
    result = pickle.loads(pickle.dumps(minimize(lambda x: rosen(x), START)))
    assert result.objective is None
    assert result.diagnosis.max_eigenvalue == pytest.approx(1001.6, rel=1e-4)


@in_every_form
def test_values_for_a_picture(form):
    grid = np.array([[0.0, 0.0], [1.0, 1.0], [2.0, -1.0]])
    assert minimize_as(form, ROSENBROCK, START).objective.values(grid).tolist() == [1, 0, 2501]


@pytest.mark.parametrize("options", [{"batch_size": 32}, {"method": "sgd"}, {"method": "momentum", "batch_size": 16}])
def test_stochastic_descent_on_the_users_rows(options):
    rng = np.random.default_rng(0)
    table = rng.standard_normal((300, 3)) * [1, 10, 0.1]
    target = table @ [1, 2, 3] + rng.standard_normal(300)

    def loss(w, rows, wanted):
        errors = rows @ w - wanted
        return np.mean(errors**2), 2 * errors @ rows / len(wanted)

    result, again = (minimize(loss, np.zeros(3), jac=True, data=(table, target), **options) for _ in range(2))
    assert result.success
    assert result.fun < 1.001 * np.linalg.lstsq(table, target)[1][0] / 300
    assert result.x.tolist() == again.x.tolist()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_pytorch(dtype):
    torch = pytest.importorskip("torch")
    start = torch.tensor(START, dtype=getattr(torch, dtype), requires_grad=True)
    result = minimize(lambda x: (1 - x[0]) ** 2 + 100 * (x[1] - x[0] ** 2) ** 2, start)
    assert result.success
    assert result.x == pytest.approx(1, abs=1e-4)
    rows = np.linspace(0, 2, 50)
    centre = minimize(lambda x, part: torch.mean((x - part) ** 2), start[:1], data=rows, batch_size=10)
    assert centre.x == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("branching", [False, True])
def test_jax(branching):
    jnp = pytest.importorskip("jax.numpy")

    def fun(x):
        return jnp.sum((x - 2) ** 2 + jnp.cosh(x - 2)) if not branching or x[0, 0] < 100 else jnp.sum(x)

    result = minimize(fun, jnp.zeros((2, 2)))
    assert result.success
    np.testing.assert_allclose(result.x, np.full((2, 2), 2), atol=1e-4)


def test_as_a_method_of_scipy():
    seen = []
    answer = optimize.minimize(
        lambda x, k: (k * rosen(x), k * rosen_der(x)),
        START,
        args=(1e-9,),
        jac=True,
        method=steepest.scipy_method,
        bounds=[(None, 0.5), (None, None)],
        callback=seen.append,
        tol=1e-8,
    )
    assert (answer.success, answer.status, len(seen)) == (True, 0, answer.nit)
    assert answer.x == pytest.approx([0.5, 0.25], abs=1e-5)
    assert optimize.minimize(rosen, START, method=steepest.scipy_method, options={"maxiter": 3}).status == 1
    with pytest.raises(InputError, match="constraints"):
        optimize.minimize(rosen, START, method=steepest.scipy_method, constraints={"type": "eq", "fun": sum})


def test_compare():
    methods = ["auto", "gd", steepest.Adam(beta1=0.5), {"method": "gd", "lr": 2}]
    table = compare("(x - 1)^2 + y^2", [3, 2], methods, lr=0.1)
    assert [result.method for result in table.results.values()] == ["auto", "gd", "adam", "gd"]
    assert table["gd"].x.tolist() == minimize("(x - 1)^2 + y^2", [3, 2], "gd", 0.1).x.tolist()
    assert table["gd lr=2"].verdict == "diverged"
    assert table.best.success
    assert len(str(table).splitlines()) == 6


def test_a_comparison_says_who_was_first_at_what_rate_and_in_which_coordinates():
    methods = {"slow": {"method": "gd", "lr": 0.01}, "exact": {"method": "gd", "lr": 0.5}, "free": "adam"}
    table = compare("x^2 + y^2", [3, 2], methods)
    rates = table["free"].history.rate[1:]
    assert [(row["lr"], row["coordinates"]) for row in table.rows()] == [
        ("0.01", "original"),
        ("0.5", "original"),
        (f"{rates.min():.2g} to {rates.max():.2g}", "scaled"),
    ]
    assert table.first == ["exact"]
    for text in str(table), table._repr_html_():
        assert "First to a minimum: exact" in text and "coordinates scaled" in text


def test_a_comparison_crowns_no_run_that_failed_and_names_a_lower_minimum():
    assert "No method reached a minimum" in str(compare("x^2", [1], ["gd", "adam"], lr=1e-3, max_iter=3))
    methods = {"near": {"bounds": (0, 3)}, "far": {"method": "momentum", "lr": 0.01, "bounds": (-3, -0.5)}}
    table = compare("(x^2 - 1)^2 + x/4", [2], methods)
    assert table["far"].x < 0 < table["near"].x
    assert (table.first, table.remarks()[0].endswith("A lower minimum: far.")) == (["near"], True)


def test_a_short_run_does_not_start_numba():
    code = (
        "import sys, steepest\n"
        f"steepest.minimize({ROSENBROCK!r}, [-1.2, 1], bounds=(-2, 0.5))\n"
        f"steepest.minimize({ROSENBROCK!r}, [-1.2, 1], 'adam', 0.01, max_iter=2000)\n"
        "steepest.minimize(lambda x: x @ x, [1, 2], bounds=(0.5, 3))\n"
        "steepest.fit_curve('a*x^b', {'x': [1, 2, 3], 'y': [2, 8, 19]}, 'y', {'a': 1, 'b': 1})\n"
        "sys.exit('numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_one_number_as_the_start():
    assert minimize(math.cos, 3).x == pytest.approx([math.pi])
    assert minimize(math.cos, 3, jac=lambda x: -math.sin(x)).x == pytest.approx([math.pi])
    assert minimize(lambda x: math.cos(x[0]), 3).x == pytest.approx([math.pi])


def test_a_function_of_separate_variables_is_explained():
    with pytest.raises(InputError, match=r"all the variables in one array.*takes \(x, y\)"):
        minimize(lambda x, y: x**2 + y**2, [3, 4])


def test_the_search_backs_out_of_a_distribution_that_refuses_its_parameters():
    torch = pytest.importorskip("torch")
    sample = torch.tensor([1.0, 2.0, 4.0], dtype=torch.float64) / 100
    start = torch.tensor([0.0, 30.0], dtype=torch.float64)
    result = minimize(lambda p: -torch.distributions.Normal(*p).log_prob(sample).sum(), start)
    assert result.x == pytest.approx([sample.numpy().mean(), sample.numpy().std()])


def test_ctrl_c_before_the_first_gradient_carries_the_start():
    def fun(x):
        if x.any():
            raise KeyboardInterrupt
        return 0.1

    with pytest.raises(KeyboardInterrupt) as caught:
        minimize(fun, np.zeros((2, 2)))
    result = caught.value.result
    assert (result.verdict, result.fun, result.x.tolist()) == ("unfinished", 0.1, [[0, 0], [0, 0]])


@pytest.mark.parametrize("method", ["gd", "momentum", "nesterov", "adagrad", "rmsprop", "adam"])
def test_a_rule_from_a_start_where_a_variable_has_no_curvature(method):
    beale = "(1.5 - x + x*y)^2 + (2.25 - x + x*y^2)^2 + (2.625 - x + x*y^3)^2"
    assert minimize(beale, [1, 1], method).x == pytest.approx([3, 0.5], rel=1e-4)


def test_scipy_options_of_other_methods_only_warn():
    with pytest.warns(optimize.OptimizeWarning, match="maxcor"):
        result = optimize.minimize(rosen, START, method=steepest.scipy_method, options={"maxcor": 10})
    assert result.success
