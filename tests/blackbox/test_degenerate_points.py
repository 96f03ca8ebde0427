"""Points that curvature alone cannot judge: plateaus, tails, flat saddles, valleys and kinks, at any angle."""

import re

import numpy as np
import pytest
from scipy import optimize
from scipy.special import expit

from steepest import diagnose, minimize
from tests.blackbox.families import MINIMA, NO_MINIMUM, PLATEAUS, REDUNDANT, SEEDS, Term, descend
from tests.functions.forms import in_every_form, minimize_as

SHAPES = {
    "two variables": {"size": 2},
    "values alone": {"size": 4, "gradient": False},
    "two terms": {"size": 6, "count": 2},
    "forty variables": {"size": 40},
    "three terms among many": {"size": 150, "count": 3},
    "thousands": {"size": 2000},
}
in_every_shape = pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)


def outcomes(term, shape):
    return [descend(term, start, seed=seed, **shape) for start in term.starts for seed in SEEDS]


@in_every_shape
@pytest.mark.parametrize("term", MINIMA.values(), ids=MINIMA)
def test_a_minimum_is_reached_and_named(term, shape):
    for result, value in outcomes(term, shape):
        assert result.success
        assert value == pytest.approx(term.least * shape.get("count", 1), abs=1e-8)


@in_every_shape
def test_a_redundant_direction_makes_a_minimum_that_is_not_unique(shape):
    for result, value in outcomes(REDUNDANT, shape):
        assert result.success and not result.diagnosis.unique
        assert value < 1e-8


@in_every_shape
@pytest.mark.parametrize("term", NO_MINIMUM.values(), ids=NO_MINIMUM)
def test_no_inflection_slope_or_tail_is_a_success(term, shape):
    assert {result.verdict for result, _ in outcomes(term, shape)} <= {"unbounded", "flat"}


@in_every_shape
@pytest.mark.parametrize("term", PLATEAUS.values(), ids=PLATEAUS)
def test_a_saturated_plateau_is_left_or_named(term, shape):
    for result, value in outcomes(term, shape):
        assert value < 1e-8 if result.success else result.verdict == "flat"


@pytest.mark.parametrize("groups", [30, 150])
@pytest.mark.parametrize("empty", [[1], [1, 2, 3], [0, 1, 2]])
def test_groups_without_a_positive_leave_a_log_loss_no_minimum(groups, empty):
    rng, group = np.random.default_rng(empty), np.arange(20 * groups) % groups
    X = np.column_stack([np.ones(group.size), np.eye(groups)[group][:, 1:], rng.standard_normal(group.size)])
    y = (rng.random(group.size) < expit(X[:, -1])) & ~np.isin(group, empty)

    def loss(w):
        return np.sum(np.logaddexp(0, X @ w) - y * (X @ w)), (expit(X @ w) - y) @ X

    assert minimize(loss, np.zeros(groups + 1), jac=True).verdict in ("flat", "unbounded")


@pytest.mark.parametrize("seed", range(1, 4))
def test_a_clipped_log_loss_is_not_said_to_rise_where_it_is_level(seed):
    X = np.random.default_rng(seed).standard_normal((60, 3))
    signed = np.column_stack([np.ones(60), X]) * np.sign(X @ [1, 2, 3])[:, None]
    result = minimize(lambda w: -np.log(np.clip(expit(signed @ w), 1e-7, 1 - 1e-7)).mean(), np.zeros(4))
    assert not result.success or "not unique" in result.message


@in_every_form
@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize(
    ("formula", "start", "least"),
    [
        ("u^4 + v^4 - 3*u^2*v^2", [1, 0], None),
        ("(v - u^2)^2 + u^5", [1, 1], None),
        ("(v - u^2)*(v - 2*u^2) + u^6", [0, 1], -1 / 432),
        ("(sigmoid(u) - 0.3)^2 + (v - u^2/60)^2", [45, 35], 0),
        ("tanh(u)^2 + v^2", [60, 1], 0),
        ("10*abs(u) + 0.01*v", [1, 1], None),
        ("abs(u) + 2*abs(v)", [3, 2], 0),
        ("sqrt(u^2 + v^2)", [1, 2], 0),
    ],
)
def test_shifted_and_turned(form, turned, formula, start, least):
    rng = np.random.default_rng(0)
    for offset in (0, 1e3) if turned else (-7,):
        turn = np.linalg.qr(rng.standard_normal((2, 2)))[0] if turned else np.eye(2)
        x, y = centre = 3 * rng.standard_normal(2)
        parts = {name: f"({a}*(x - {x}) + {b}*(y - {y}))" for name, (a, b) in zip("uv", turn, strict=True)}
        moved = re.sub(r"\b[uv]\b", lambda name, parts=parts: parts[name[0]], formula)
        result = minimize_as(form, f"{moved} + {offset}", centre + start @ turn, max_iter=1000)
        assert result.success == (least is not None)
        assert least is None or result.fun - offset == pytest.approx(least, abs=1e-6)


@pytest.mark.parametrize(("atoms", "seed"), [(40, 3), (7, 1), (7, 2), (13, 3)])
def test_a_valley_that_bends_is_not_left_for_a_lower_one(atoms, seed):
    """Every turn of a cluster of atoms is as low, and other clusters are lower."""

    def energy(x):
        gaps = x.reshape(-1, 1, 3) - x.reshape(-1, 3)
        squares = np.sum(gaps**2, axis=2) + 1e9 * np.eye(atoms)
        pulls = 12 * (squares**-4 - squares**-7)
        return np.sum(squares**-6 / 2 - squares**-3), np.sum(pulls[..., None] * gaps, axis=1).ravel()

    lattice = 1.05 * np.indices((4, 4, 4)).reshape(3, -1).T[:atoms].ravel()
    start = lattice + 0.05 * np.random.default_rng(seed).standard_normal(3 * atoms)
    cluster = optimize.minimize(energy, start, jac=True, method="BFGS", tol=1e-9).x
    assert diagnose(energy, cluster, jac=True).success


@pytest.mark.parametrize("size", [2, 5, 20])
def test_least_absolute_deviations_end_at_the_minimum(size):
    rng = np.random.default_rng(size)
    X, y = rng.standard_normal((101, size)), rng.standard_normal(101)
    least = -optimize.linprog(-y, A_eq=X.T, b_eq=np.zeros(size), bounds=(-1, 1)).fun
    result = minimize(lambda w: np.abs(X @ w - y).sum(), np.zeros(size), jac=lambda w: np.sign(X @ w - y) @ X)
    assert result.success
    assert result.fun == pytest.approx(least, rel=1e-9)


@pytest.mark.parametrize(
    ("formula", "success"),
    [
        ("abs(x) + abs(y) + z^2", True),
        ("abs(x) + abs(y) + z^3", False),
        ("abs(x) + abs(y) - abs(z)", False),
        ("10*abs(x - y) + 10*abs(y - z) + z/100", False),
    ],
)
def test_diagnose_on_several_kinks(formula, success):
    assert diagnose(formula, [0, 0, 0]).success == success


@in_every_form
@pytest.mark.parametrize(
    ("formula", "bounds", "least"),
    [
        ("5 + x^2 + y^6 - y^4", (0, 2), 5 - 4 / 27),
        ("(x - 1)^2 + y^2 + 0.4*y - abs(y)", (0, 2), -0.09),
        ("5 + x^2 + y^6", (-2, 2), 5),
    ],
)
def test_a_variable_that_starts_at_zero_with_no_curvature(form, formula, bounds, least):
    result = minimize_as(form, formula, [0.5, 0], bounds=bounds)
    assert result.success
    assert result.fun == pytest.approx(least, abs=1e-9)


@in_every_form
def test_a_valley_far_from_the_start_is_a_minimum(form):
    assert minimize_as(form, "(x + y - 1e6)^2", [1, 1]).success


def test_a_rate_that_failed_on_the_way_is_not_called_stable():
    loss = "(sigmoid(0.5*w + b) - 0.2)^2/2 + (sigmoid(2.5*w + b) - 0.9)^2/2"
    rate = float(re.search(r"Try lr=([\d.]+),", minimize(loss, [-2, -2], "gd", 30, max_iter=1000).message)[1])
    assert minimize(loss, [-2, -2], "gd", rate).success
    assert not minimize(loss, [-2, -2], "gd", 100).success


def at_an_angle(formula, start, seed):
    """`formula` of `u` and `v`, and its start, in coordinates `x` and `y` at a random angle to them."""
    turn = np.linalg.qr(np.random.default_rng(seed).standard_normal((2, 2)))[0]
    parts = {name: f"({a}*x + {b}*y)" for name, (a, b) in zip("uv", turn, strict=True)}
    return re.sub(r"\b[uv]\b", lambda name: parts[name[0]], formula), start @ turn


@pytest.mark.parametrize("floor", ["v^2", "(v - u^2)^2", "(u^2 + v^2 - 2)^2"])
@pytest.mark.parametrize("part", ["-exp(-(u - 1e5)^2)", "tanh(u - 1e5)^2", "-sigmoid(u - 1e5)", "softplus(u - 1e5)"])
def test_a_floor_along_which_a_saturated_part_moves_is_flat(floor, part):
    formula, x = at_an_angle(f"{floor} + {part}", [1, 0 if floor == "v^2" else 1], seed=0)
    assert diagnose(formula, x).verdict == "flat"


@pytest.mark.parametrize(
    ("formula", "start"),
    [
        ("(x + y - 50)^2 + exp(-(x + y)^2)", [20, 10]),
        ("(x^2 + y^2 - 100)^2 + exp(-x^2 - y^2)", [8, 5]),
        ("(1e9*exp(x)*y - 1)^2", [-20, 1]),
    ],
)
def test_a_saturated_part_that_hides_nothing_leaves_a_valley_a_minimum(formula, start):
    assert "not unique" in minimize(formula, start).message


@in_every_form
@pytest.mark.parametrize(("a", "b"), [(1e4, 1e-3), (1e-4, 1e2), (1e5, 1e-4)])
def test_a_flat_saddle_in_variables_that_stay_at_zero_in_odd_units(form, a, b):
    result = minimize_as(form, f"x*({a}*y)*({b}*z) + x^4 + ({a}*y)^4 + ({b}*z)^4 + 1000", [1, 0, 0])
    assert result.fun - 1000 == pytest.approx(-1 / 256, rel=1e-6)


@in_every_form
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("formula", "start"), [("(v - sin(u))^2 + 1000", [2, 3]), ("(u^2 + v^2 - 1)^2", [2, 1])])
def test_a_sharp_bend_is_not_taken_for_the_end_of_a_floor(form, seed, formula, start):
    assert minimize_as(form, *at_an_angle(formula, start, seed)).success


@in_every_form
@pytest.mark.parametrize("seed", range(4))
def test_a_bent_floor_that_ends_one_way_is_a_tail(form, seed):
    formula, start = at_an_angle("(u*v - 1)^2 + exp(-v) + 1000", [1 / 35, 35], seed)
    assert not minimize_as(form, formula, start, max_iter=300).success


@pytest.mark.parametrize("form", ["jac", "differences"])
@pytest.mark.parametrize("seed", range(4))
def test_a_narrow_floor_that_runs_off_is_no_success(form, seed):
    formula, start = at_an_angle("(u*v - 1)^2 + u^2 + 1000", [1 / 1.5e4, 1.5e4], seed)
    assert not minimize_as(form, formula, start, max_iter=100).success


FLOORS = {"v": [10, 1], "v - u^2/60": [10, 2], "v - 5*log(u)": [10, 12], "u*v/10 - 3": [10, 3.3]}
STEPS = ["sigmoid(u - 70)", "sigmoid(150 - u)", "sigmoid(5*(u - 40))"]


@pytest.mark.parametrize("form", ["jac", "differences"])
@pytest.mark.parametrize(("seed", "step"), list(enumerate(STEPS)))
@pytest.mark.parametrize("floor", FLOORS)
def test_a_plateau_that_ends_far_off_is_no_success(form, seed, step, floor):
    formula, start = at_an_angle(f"({floor})^2 + {step} + 7", FLOORS[floor], seed)
    assert not minimize_as(form, formula, start, max_iter=300).success


@pytest.mark.parametrize("size", [6, 150])
@pytest.mark.parametrize("side", [1, -1])
def test_a_bent_plateau_among_other_variables_is_no_success(size, side):
    step = Term(lambda u: expit(side * (u - 70)), lambda u: side * expit(u - 70) * expit(70 - u), (10,), None)
    assert not descend(step, 10, size, 0, condition=10, bend=1 / 60).result.success


@in_every_form
@pytest.mark.parametrize("seed", range(1, 3))
@pytest.mark.parametrize(
    "formula", ["(u*exp(v) - 3)^2 + (u*exp(v) - 4)^2", "(v - u^2)^2 + (abs(u) - 3 + abs(abs(u) - 3))^2"]
)
def test_a_bent_floor_with_shoulders_or_with_ends_is_a_minimum(form, seed, formula):
    assert minimize_as(form, *at_an_angle(formula, [1, 0.5], seed)).success


@in_every_form
def test_the_vertex_of_a_parabolic_floor_is_not_its_end(form):
    assert minimize_as(form, "(y - 3.408 - (x - 1.261)^2)^2", [3.261, 7.408]).success


def test_a_hessian_from_the_start_does_not_vouch_for_a_saddle_at_the_end():
    normal = np.append(0, np.random.default_rng(0).standard_normal(11))

    def fun(x):
        u = normal @ x / np.linalg.norm(normal)
        slopes = 2 * x + (2 * (x[0] - 2) * u + 4 * u**3) * normal / np.linalg.norm(normal)
        return x @ x + (x[0] - 2) * u**2 + u**4, slopes + np.eye(12)[0] * u**2

    assert minimize(fun, 2 * np.eye(12)[0], jac=True).fun < -0.25


@in_every_form
@pytest.mark.parametrize("bounds", [None, (0, None)])
def test_a_start_at_a_rounded_zero_does_not_hide_a_slope(form, bounds):
    result = minimize_as(form, "(x - 2)^2 + (y - 1)^2 + (z - y)^2", [1, np.sin(np.pi), np.sin(np.pi)], bounds=bounds)
    assert result.x == pytest.approx([2, 1, 1])


@pytest.mark.parametrize("seed", range(8))
def test_a_valley_that_falls_for_ever_is_no_minimum_once_the_differences_span_it(seed):
    start = np.random.default_rng(seed).uniform(5, 15, 3)
    assert not minimize(lambda x: 2 * x[0] + (x[0] + x[1]) ** 4 + x.sum() ** 10, start, max_evaluations=5000).success


def test_a_flat_bowl_far_from_the_start_is_a_minimum():
    result = minimize(lambda x: (x[0] + x[1] - 1e7) ** 4 + (x[0] - x[1]) ** 2, [1, 2])
    assert result.success and result.x == pytest.approx([5e6, 5e6])


@pytest.mark.parametrize("gradient", [True, False])
@pytest.mark.parametrize("seed", range(4))
def test_a_narrow_cone_between_two_flat_directions_is_found(seed, gradient):
    formula, start = at_an_angle("(u^2 + v^2)^2 - 1.1*u^4 + (u^2 + v^2)^3 + (z - u^2)^2", [0, 0], seed)
    result = minimize_as("jac" if gradient else "differences", formula, [*start, 0])
    assert result.fun == pytest.approx(-4 / 27_000, rel=1e-5)


@pytest.mark.parametrize("seed", range(6))
def test_level_ground_is_a_minimum_even_where_differences_span_its_edge(seed):
    X = np.random.default_rng(seed).standard_normal((30, 3))
    signed = X * np.sign(X @ [1, 2, 3])[:, None]
    result = minimize(lambda w: np.sum(np.maximum(1 - signed @ w, 0) ** 2), np.zeros(3))
    assert result.success and result.fun < 1e-20


@pytest.mark.parametrize("seed", range(6))
def test_a_run_that_wanders_along_a_ray_is_not_unbounded(seed):
    rng = np.random.default_rng(seed)
    matrix = rng.standard_normal((8, 8))
    matrix += matrix.T
    result = minimize(lambda x: x @ matrix @ x / (x @ x), rng.standard_normal(8))
    assert result.success
    assert result.fun == pytest.approx(np.linalg.eigvalsh(matrix)[0])


@pytest.mark.parametrize("seed", range(8))
def test_an_exact_fit_on_bounds_has_no_kink(seed):
    rng = np.random.default_rng(seed)
    table = rng.random((15, 8))
    target = table @ (truth := rng.random(8) * (rng.random(8) < 0.5))

    def loss(w):
        return np.sum((table @ w - target) ** 2), 2 * (table @ w - target) @ table

    result = minimize(loss, np.ones(8), jac=True, bounds=(0, None))
    assert result.diagnosis.isolated and result.verdict_nfev < 60
    assert result.x == pytest.approx(truth, abs=1e-7)


@pytest.mark.parametrize("seed", range(8))
def test_a_noisy_valley_that_runs_off_is_no_minimum(seed):
    rng, noise = np.random.default_rng(seed), 10.0 ** -(3 + seed % 4)
    assert not minimize(lambda x: (x[0] * x[1] - 1) ** 2 + x[0] ** 2 + noise * rng.standard_normal(), [1, 2]).success


@pytest.mark.parametrize("seed", range(4))
def test_a_very_stiff_variable_is_not_taken_for_noise_in_the_others(seed):
    start = [50, -1.2, 1] + 0.3 * np.random.default_rng(seed).standard_normal(3)
    result = minimize(lambda x: 1e20 * (x[0] - 1) ** 2 + optimize.rosen(x[1:]), start)
    assert result.success and result.fun < 1e-8


@pytest.mark.parametrize("seed", range(12))
def test_a_monkey_saddle_is_not_judged_along_its_level_axis_alone(seed):
    rng = np.random.default_rng(seed)
    centre, units = 3 * rng.standard_normal(6), 10 ** rng.uniform(-3, 3, 6)

    def fun(x):
        u, v, *rest = z = x / units - centre
        slopes = [3 * u**2 - 3 * v**2, -6 * u * v, *(2 * z[2:])]
        return u**3 - 3 * u * v**2 + np.dot(rest, rest) - 7, slopes / units

    assert not minimize(fun, (centre + np.array([0, 0, 1, 1, 1, 1])) * units, jac=True, max_iter=300).success


@pytest.mark.parametrize("seed", [14, 39])
def test_an_inflection_among_many_is_not_missed_by_chance(seed):
    """With one seed the flattest direction found is impure, and with the other the search starts nearly across it."""
    assert not descend(NO_MINIMUM["inflection"], 1, 120, seed, condition=10).result.success


@pytest.mark.parametrize("seed", range(3))
def test_a_value_that_is_mostly_rounding_shows_no_minimum_among_flat_directions(seed):
    """Sums of twenty powers are fitted exactly by (1, 2, 3, 2) and zeros, but are rounded to about 1e-6."""
    powers = np.arange(1, 21)[:, None]
    sums = np.sum(np.array([1.0, 2, 3, 2]) ** powers, axis=1)
    start = np.append([1, 2, 3.6, 2], 0.01 * np.random.default_rng(seed).standard_normal(8))
    result = minimize(lambda x: np.sum((np.sum(x**powers, axis=1) - sums) ** 2), start, max_evaluations=20_000)
    assert result.fun < 1e-8 or not result.success


@pytest.mark.parametrize("seed", range(6))
def test_coefficients_that_grow_from_a_small_start_have_not_run_off(seed):
    """Watson's polynomial: its last large moves gain next to nothing, and end at a true minimum."""
    t = np.arange(1, 30)[:, None] / 29
    values = t ** np.arange(12)
    slopes = np.arange(12) * values / t

    def loss(x):
        errors, last = slopes @ x - (values @ x) ** 2 - 1, x[1] - x[0] ** 2 - 1
        gradient = 2 * errors @ (slopes - 2 * (values @ x)[:, None] * values)
        gradient[:2] += 2 * x[0] - 4 * last * x[0], 2 * last
        return errors @ errors + x[0] ** 2 + last**2, gradient

    start = 0.1 * np.random.default_rng(seed).standard_normal(12)
    start[8] = 0.004
    result = minimize(loss, start, jac=True)
    assert result.success and result.fun == pytest.approx(4.72238e-10, rel=1e-4)
