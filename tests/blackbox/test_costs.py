"""What a run costs in calls of the user's function, and where it makes them."""

import numpy as np
import pytest
from scipy import optimize
from scipy.optimize import rosen, rosen_der

from benchmarks import function_problems
from benchmarks.mgh_functions import MEYER
from steepest import InputError, minimize
from tests.functions.forms import ROSENBROCK, START, in_every_form, minimize_as


def calls(result):
    return result.nfev + result.verdict_nfev


@pytest.mark.parametrize("options", [{}, {"jac": rosen_der}, {"method": "adam"}, {"starts": 4}, {"bounds": (-2, 0.5)}])
def test_max_evaluations_limits_every_call(options):
    whole = calls(minimize(rosen, START, max_iter=50, **options))
    for limit in 1, 2, 7, whole // 2, whole - 1, whole:
        values = []

        def fun(x, values=values):
            values.append(rosen(x))
            return values[-1]

        result = minimize(fun, START, max_iter=50, max_evaluations=limit, **options)
        assert calls(result) == len(values) <= limit
        assert result.fun == rosen(result.x) <= values[0]
        assert "starts" in options or (result.stop == "max_evaluations") == (limit < whole)


@pytest.mark.parametrize("options", [{}, {"method": "adam", "lr": 1e-3}])
def test_max_evaluations_limits_a_formula(options):
    for limit in 1, 10, 5000 if options else 20:
        result = minimize(ROSENBROCK, START, max_evaluations=limit, **options)
        assert (calls(result), result.verdict) == (limit, "unfinished")
        assert "max_evaluations" in result.message
    with pytest.raises(InputError, match="max_evaluations"):
        minimize(ROSENBROCK, START, max_evaluations=0)


@pytest.mark.parametrize("size", [2, 5, 10])
@pytest.mark.parametrize("jac", [None, rosen_der])
def test_a_clear_minimum_costs_about_as_much_as_bfgs(size, jac):
    ours, theirs = minimize(rosen, np.zeros(size), jac=jac), optimize.minimize(rosen, np.zeros(size), jac=jac)
    assert ours.success and ours.fun < 1e-12
    assert calls(ours) < 1.5 * theirs.nfev + 40


def test_denoising_costs_a_few_times_lbfgsb():
    problem = function_problems.denoising(64)
    ours = minimize(problem.fun, problem.start, jac=True)
    theirs = optimize.minimize(problem.fun, problem.start, jac=True, method="L-BFGS-B")
    assert ours.success and ours.fun <= theirs.fun
    assert calls(ours) < 3 * theirs.nfev


@pytest.mark.parametrize("bounds", [None, (-5, 5), (0, 5)])
@pytest.mark.parametrize("gradient", [False, True])
def test_a_column_of_zeros(bounds, gradient):
    rng = np.random.default_rng(0)
    table, target = rng.random((20, 4)) * [1, 1, 0, 1], rng.random(20)
    jac = (lambda w: 2 * (table @ w - target) @ table) if gradient else None
    result = minimize(lambda w: np.sum((table @ w - target) ** 2), np.zeros(4), jac=jac, bounds=bounds)
    assert result.success
    assert "not unique: f stays level along x[2]." in result.message


@pytest.mark.parametrize("start", [[3, 1], [3, 0], [3, 5]])
def test_an_ignored_variable_within_bounds(start):
    result = minimize(lambda x: (x[0] - 1) ** 2, start, bounds=(0, 5))
    assert result.success and not result.diagnosis.unique
    assert result.x == pytest.approx([1, start[1]])


def test_a_peak_whose_height_ends_at_zero():
    x = np.linspace(0, 10, 50)

    def loss(p):
        return np.sum((p[0] * np.exp(-(((x - p[1]) / p[2]) ** 2)) + 0.5 + 0.1 * np.sin(x)) ** 2)

    result = minimize(loss, [1, 5, 1], bounds=[(0, None), (None, None), (0.1, None)])
    assert (result.verdict, result.x[0], result.diagnosis.unique) == ("minimum", 0, False)


@in_every_form
@pytest.mark.parametrize("bounds", [None, (0, 1), (0, None)])
def test_a_scale_free_ray(form, bounds):
    ratio = "-(0.08*a + 0.05*b)/sqrt(0.04*a^2 + 0.01*b^2 + 0.004*a*b)"
    result = minimize_as(form, ratio, [0.5, 0.5], bounds=bounds)
    best = np.linalg.solve([[0.04, 0.002], [0.002, 0.01]], [0.08, 0.05])
    assert result.success and not result.diagnosis.unique
    assert result.x[0] / result.x[1] == pytest.approx(best[0] / best[1], rel=1e-5)


@pytest.mark.parametrize("units", [(1, 1, 1), (0.01, 1000, 100)])
@pytest.mark.parametrize("start", [(2, 4e5, 25_000), (0.02, 4000, 250)])
def test_meyer_does_not_jump_onto_its_plateau(units, start):
    x, y = np.array([[45 + 5 * i, value] for i, value in MEYER]).T

    def loss(p):
        a, b, c = p * units
        curve = a * np.exp(b / (x + c))
        slopes = np.array([curve / a, curve / (x + c), -curve * b / (x + c) ** 2])
        return np.sum((curve - y) ** 2), 2 * slopes @ (curve - y) * units

    result = minimize(loss, np.divide(start, units), jac=True)
    assert result.success
    assert result.fun == pytest.approx(87.9458, rel=1e-6)


@pytest.mark.parametrize("gradient", [False, True])
@pytest.mark.parametrize("centre", [50, 500, 5000])
def test_a_narrow_peak_is_not_leapt_over(centre, gradient):
    t = centre + np.linspace(-30, 30, 41)

    def loss(p):
        z = (t - p[1]) / p[2]
        shape = np.exp(-0.5 * z**2)
        errors = p[0] * shape - np.exp(-0.5 * ((t - centre) / 4) ** 2)
        slopes = shape * np.array([z**0, p[0] * z / p[2], p[0] * z**2 / p[2]])
        return (errors @ errors, 2 * slopes @ errors) if gradient else errors @ errors

    result = minimize(loss, [2, centre + 9, 6], jac=gradient)
    assert result.success
    assert np.abs(result.x) == pytest.approx([1, centre, 4])


@pytest.mark.parametrize("jac", [None, np.reciprocal])
def test_a_pole_is_named_in_a_few_thousand_calls(jac):
    result = minimize(lambda x: np.log(x[0]), [1.0], jac=jac)
    assert result.verdict in ("stalled", "unbounded")
    assert calls(result) < 3000


@pytest.mark.parametrize("seed", range(3))
def test_a_length_scale_does_not_run_off(seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (30, 3))
    y = np.sin(2 * X[:, 0]) + 0.5 * X[:, 1] + 0.1 * X[:, 2] + 0.1 * rng.standard_normal(30)
    squares = (X[:, None] - X) ** 2

    def negative_log_likelihood(p):
        kernel = np.exp(2 * p[3] - 0.5 * squares @ np.exp(-2 * p[:3])) + np.exp(2 * p[4]) * np.eye(30)
        root = np.linalg.cholesky(kernel)
        return 0.5 * np.sum(np.linalg.solve(root, y) ** 2) + np.log(root.diagonal()).sum()

    ours = minimize(negative_log_likelihood, np.zeros(5))
    theirs = optimize.minimize(negative_log_likelihood, np.zeros(5), method="L-BFGS-B")
    assert ours.success and ours.fun <= theirs.fun + 1e-9
    assert np.abs(ours.history.path).max() < 20
    assert calls(ours) < 2.5 * theirs.nfev


def test_seven_atoms_cost_few_more_calls_to_judge_than_to_place():
    def energy(x):
        gaps = x.reshape(-1, 1, 3) - x.reshape(-1, 3)
        squares = np.sum(gaps**2, axis=2) + 1e9 * np.eye(7)
        pulls = 12 * (squares**-4 - squares**-7)
        return np.sum(squares**-6 / 2 - squares**-3), np.sum(pulls[..., None] * gaps, axis=1).ravel()

    start = np.indices((2, 2, 2)).reshape(3, -1).T[:7] + 0.1 * np.random.default_rng(0).standard_normal((7, 3))
    result = minimize(energy, start.ravel(), jac=True)
    assert result.success and not result.diagnosis.unique
    assert min(abs(result.fun - known) for known in (-16.505384, -15.935043, -15.593211, -15.533060)) < 1e-6
    assert calls(result) < 200


@pytest.mark.parametrize(("gradient", "most"), [(True, 40), (False, 200)])
def test_a_redundant_variable_costs_a_few_strides_to_judge(gradient, most):
    table = np.column_stack([np.ones(60), np.eye(4)[np.arange(60) % 4]])
    counts = np.random.default_rng(0).poisson(4, 60)

    def loss(w):
        value = np.sum(np.exp(table @ w) - counts * (table @ w))
        return (value, (np.exp(table @ w) - counts) @ table) if gradient else value

    result = minimize(loss, np.zeros(5), jac=gradient)
    assert result.success and not result.diagnosis.unique
    assert np.exp(table[:4] @ result.x) == pytest.approx(counts.reshape(-1, 4).mean(axis=0))
    assert result.verdict_nfev < most


def test_early_steps_stay_inside_the_bounds():
    """A predator-prey model whose solver, like many, fails at a rate of exactly 0."""

    def populations(rates):
        if not rates.all():
            raise RuntimeError("the solver failed")
        prey, predators, path = 2.0, 1.0, []
        for _ in range(40):
            prey *= np.exp(0.1 * (rates[0] - rates[1] * predators))
            predators *= np.exp(0.1 * (rates[2] * prey - rates[3]))
            path.append((prey, predators))
        return np.array(path)

    truth = np.array([1.1, 0.4, 0.1, 0.4])
    observed, solved = populations(truth), 0
    for seed in range(0, 16, 2):
        start = truth * np.random.default_rng(seed).uniform(0.5, 3, 4)
        result = minimize(lambda rates: np.sum((populations(rates) - observed) ** 2), start, bounds=(0, 5))
        assert result.success
        solved += np.allclose(result.x, truth, rtol=1e-5)
    assert solved >= 7  # There is another local minimum.


@pytest.mark.parametrize("jac", [None, lambda x: -np.prod(x) / x])
def test_the_last_steps_land_on_the_bounds(jac):
    result = minimize(lambda x: 0.1 - np.prod(x), np.full(4, 0.9), jac=jac, bounds=(0.5, [1, 2, 3, 4]))
    assert result.success and result.x.tolist() == [1, 2, 3, 4]
    assert result.nit <= 5


@pytest.mark.parametrize("size", [5, 30])
def test_a_quadratic_takes_about_a_step_for_each_variable(size):
    problem = function_problems.quadratic(size, 1e4)
    result = minimize(problem.fun, problem.start, jac=True)
    assert result.success and result.fun < 1e-15
    assert result.nit < 1.5 * size + 10


def test_an_unfinished_stochastic_run_is_judged_in_a_few_passes():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 10))
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2]

    def loss(w, X, y):
        hidden = np.tanh(X @ w[:10])
        errors = (hidden @ w[10] - y) / len(y)
        first = X.T @ (np.outer(errors, w[10]) * (1 - hidden**2))
        return 0.5 * len(y) * errors @ errors, np.vstack([first, errors @ hidden])

    start = 0.3 * rng.standard_normal((11, 20))
    result = minimize(loss, start, "adam", 0.01, jac=True, data=(X, y), batch_size=32, max_iter=30)
    assert result.verdict == "unfinished"
    assert result.verdict_nfev <= 10


@pytest.mark.parametrize("size", [2, 6, 40])
def test_bounds_that_are_never_near_change_no_step(size):
    free, boxed = (minimize(rosen, np.full(size, 0.5), jac=rosen_der, bounds=b) for b in (None, (-1e3, 1e3)))
    assert free.history.path == pytest.approx(boxed.history.path, abs=1e-5)


def test_a_bent_valley_is_followed_to_its_bound():
    bounds = [(None, None), (1.5, None)]
    result = minimize(rosen, [-2, 1.5], jac=rosen_der, bounds=bounds)
    theirs = optimize.minimize(rosen, [-2, 1.5], jac=rosen_der, bounds=bounds)
    assert result.success and result.x[1] == 1.5
    assert calls(result) < 2 * theirs.nfev


@pytest.mark.parametrize("size", [6, 20])
@pytest.mark.parametrize("bounds", [None, (0, None)])
def test_a_rounded_zero_starts_as_well_as_any_other_number(size, bounds):
    problem, start = function_problems.quadratic(size, 10), np.sin(np.linspace(np.pi, 0.5, size))
    rounded, plain = (minimize(problem.fun, x0, jac=True, bounds=bounds) for x0 in (start, np.maximum(start, 0.1)))
    assert 0 < start[0] < 1e-15
    assert rounded.success and rounded.fun == pytest.approx(plain.fun, abs=1e-12)
    assert calls(rounded) < 1.5 * calls(plain)


@pytest.mark.parametrize("size", [6, 25])
def test_raw_columns_from_a_start_of_zeros_cost_two_hessians(size):
    rng = np.random.default_rng(size)
    X, y = (2 + rng.standard_normal((200, size))) * np.logspace(-2, 4, size), rng.standard_normal(200)
    result = minimize(lambda w: (np.sum((X @ w - y) ** 2), 2 * (X @ w - y) @ X), np.zeros(size), jac=True)
    assert result.success and result.x == pytest.approx(np.linalg.lstsq(X, y)[0], rel=1e-6)
    assert calls(result) < 2 * size + 25


@pytest.mark.parametrize("gradient", [False, True])
def test_digits_that_cannot_matter_are_not_polished(gradient):
    """The valley to the origin bends, and its floor falls as the sixth power."""

    def loss(p):
        x, y = p
        first, second = 2 * x**3 * y - y**3, 6 * x - y**2 + y
        slopes = [12 * first * x**2 * y + 12 * second, 2 * first * (2 * x**3 - 3 * y**2) + 2 * second * (1 - 2 * y)]
        return (first**2 + second**2, np.array(slopes)) if gradient else first**2 + second**2

    result = minimize(loss, [0.1, 0.3], jac=gradient)
    assert result.success and result.fun < 1e-13
    assert calls(result) < (400 if gradient else 1500)


def test_a_stiff_term_excuses_no_creeping_in_the_others():
    def loss(x):
        return 1e16 * (x[0] - 1) ** 2 + rosen(x[1:]), np.append(2e16 * (x[0] - 1), rosen_der(x[1:]))

    assert minimize(loss, [50, -1.2, 1], jac=True).x == pytest.approx(1)


@pytest.mark.parametrize("size", [4, 12, 25])
def test_the_steps_on_a_quadratic_spare_most_of_the_hessian(size):
    problem = function_problems.quadratic(size, 100)
    result = minimize(problem.fun, problem.start, jac=True)
    assert result.success and result.fun < 1e-15
    assert result.verdict_nfev <= 4 + size // 3


@pytest.mark.parametrize("size", [2, 5, 12])
@pytest.mark.parametrize("seed", range(5))
def test_a_saddle_that_the_steps_could_not_see_is_left(size, seed):
    """The function is a quadratic bowl, except that one direction curves downward very near its centre."""
    rng = np.random.default_rng(seed)
    turn, weights = np.linalg.qr(rng.standard_normal((size, size)))[0], rng.uniform(1, 3, size)

    def loss(x):
        z = turn @ (x - 1)
        dip = 4 * np.exp(-1e4 * z @ z)
        slopes = 2 * weights * z + 2e4 * z[0] ** 2 * dip * z - 2 * z[0] * dip * np.eye(size)[0]
        return weights @ z**2 - z[0] ** 2 * dip, slopes @ turn

    result = minimize(loss, 1 + rng.uniform(1, 3, size), jac=True)
    assert result.success and result.fun < -1e-7


@pytest.mark.parametrize("gradient", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_nearly_collinear_columns_within_bounds_reach_their_minimum(seed, gradient):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((15, 6)) + 30 * rng.standard_normal((15, 1))
    y, units = X @ rng.standard_normal(6) + 0.1 * rng.standard_normal(15), 10 ** rng.uniform(-3, 3, 6)
    best = optimize.lsq_linear(X, y, (-0.5, 1), "bvls", tol=1e-15)

    def loss(w):
        errors = X @ (w / units) - y
        root = np.sqrt(1 + errors @ errors)
        return (root, errors @ X / units / root) if gradient else root

    result = minimize(loss, np.zeros(6), jac=gradient, bounds=optimize.Bounds(-0.5 * units, units))
    assert result.success and result.x / units == pytest.approx(best.x, abs=1e-5)
    assert calls(result) < (120 if gradient else 800)


@in_every_form
@pytest.mark.parametrize(("centre", "least"), [(-1, 0), (2, 2)])
def test_a_start_just_inside_a_bound_of_zero_says_nothing_of_the_units(form, centre, least):
    result = minimize_as(form, f"3 + (x - {centre})^2", [1e-12], bounds=(0, None))
    assert result.success and result.x == pytest.approx([least])
    assert calls(result) < 40
