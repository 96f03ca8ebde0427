import math
import time

import mpmath
import numpy as np
import pytest
from scipy import special

from steepest import InputError, minimize
from steepest.functions.formula import program
from steepest.functions.formula.objective import FormulaFunction
from steepest.functions.formula.operations import LIBM
from steepest.functions.formula.parser import parse
from steepest.functions.formula.special import log_gamma


def value_of(text, *x):
    return minimize(text, x, max_iter=0).fun


@pytest.mark.parametrize("name", ["E", "I", "S", "e", "beta", "lambda", "gamma", "η", "exp", "`dose (mM)`"])
def test_any_name_but_pi_is_a_variable(name):
    assert minimize(f"({name} - 2)^2", [0]).params == {name.strip("`"): pytest.approx(2)}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2^3^2 + 0*x", 512),
        ("-x^2", -9),
        ("2^-x", 0.125),
        ("x**2**-1", math.sqrt(3)),
        ("1 - x - 1", -3),
        ("18/x/2", 3),
        ("pi*[x + 1.5e1]", 18 * math.pi),
        ("x − 2×x\n + .5", -2.5),
        ("max(1, x, 2) + min(x, 7)", 6),
        ("x*(x - 1 < 1 + 2) + (x <= 3) + (x > 3) + 10*(x ≥ 3) + 100*(x == 3) + (x != 3)", 114),
        ("x*(1 < x < 2) + 5*(1 < x < 4)", 5),
        ("where(x < 0, sqrt(-x), x^2)", 9),
    ],
)
def test_precedence(text, expected):
    assert value_of(text, 3) == pytest.approx(expected, rel=1e-15)


def test_names_are_in_natural_order():
    assert list(parse("x10 + x2 + b + x1 + a").variables) == ["a", "b", "x1", "x2", "x10"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("2x", "write \\* to multiply"),
        ("x.real", "unexpected '.'"),
        ("9^9^9^9", "too large"),
        ("2^3^2", "constant 512"),
        ("x + log(-1)", "undefined"),
        ("x/0", "division by zero"),
        ("(x", "'\\)' is missing"),
        ("x +", "a value is missing"),
        ("", "a value is missing"),
        ("x²", "before '²'"),
        ("sinn(x)", "did you mean sin"),
        ("where(x, 2)", "a condition and two values"),
        ("y = x", "only the right-hand side"),
        ("log(x, 2)", "takes one argument"),
        ("__import__('os')", "not a known function"),
        ("x if x else 1", "operator is missing"),
        pytest.param("(" * 500 + "x" + ")" * 500, "nested", id="deep"),
        pytest.param("x+" * 600_000 + "x", "limit", id="long"),
    ],
)
def test_broken_formulas_get_a_quick_clear_error(text, cause):
    began = time.process_time()
    with pytest.raises(InputError, match=cause):
        minimize(text, [1.0])
    assert time.process_time() - began < 5


def test_any_text_is_read_or_refused():
    rng = np.random.default_rng(0)
    pieces = [*"xy0129.e+-*/^(),[]` ", "exp", "max", "pi", "**"]
    for length in rng.integers(13, size=3000):
        try:
            formula = parse("".join(rng.choice(pieces, length)))
        except InputError as error:
            assert str(error).startswith("formula")
        else:
            assert formula.output in formula.graph.nodes


PLAIN = "exp expm1 log log2 log10 log1p sqrt abs sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arctanh"
FUNCTIONS = {f"{name}(x*y)": lambda x, y, name=name: getattr(np, name)(x * y) for name in PLAIN.split()} | {
    "acosh(1 + x/y)": lambda x, y: np.arccosh(1 + x / y),
    "atan2(x, y)": np.arctan2,
    "sec(x) + cot(y) + asech(x)": lambda x, y: 1 / np.cos(x) + 1 / np.tan(y) + np.arccosh(1 / x),
    "sigmoid(x - y)": lambda x, y: 1 / (1 + np.exp(y - x)),
    "softplus(x*y)": lambda x, y: np.logaddexp(0, x * y),
    "x^y + y^-3 + x^2.5": lambda x, y: x**y + y**-3 + x**2.5,
    "erf(x*y) + erfc(x - y)^2": lambda x, y: special.erf(x * y) + special.erfc(x - y) ** 2,
    "lgamma(x*y) + lgamma(x - 4*y) + lgamma(50*x)": lambda x, y: special.gammaln([x * y, x - 4 * y, 50 * x]).sum(),
    "where(x > y, y*log(x - y)^2, x*y^3)": lambda x, y: x * y**3,
    "max(x^2, y^2) - min(x, y)^3": lambda x, y: max(x**2, y**2) - min(x, y) ** 3,
}


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("text", FUNCTIONS)
def test_values_and_derivatives(text, compiled, monkeypatch):
    monkeypatch.setattr(program, "compiler_is_running", lambda: compiled)
    function, x, steps = FormulaFunction(text), np.array([0.4, 0.7]), 1e-6 * np.eye(2)
    at, reference = function.with_gradient.at, FUNCTIONS[text]
    assert at(x)[0] == pytest.approx(reference(*x), rel=1e-14)
    slopes = [(reference(*x + step) - reference(*x - step)) / 2e-6 for step in steps]
    np.testing.assert_allclose(at(x)[1:], slopes, rtol=1e-7)
    table = function.with_gradient.bind(1, [np.full(3, x[1])])(x[:1])
    np.testing.assert_allclose(table.T, [function.with_gradient.run(x)] * 3, rtol=1e-12)
    bends = [(at(x + step) - at(x - step))[1:] / 2e-6 for step in steps]
    np.testing.assert_allclose(function.hessian_times.over(x, np.eye(2)), bends, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("order", [0, 1, 2])
def test_log_gamma_is_accurate_everywhere(order):
    x = np.concatenate([np.geomspace(1e-12, 1e12, 300), np.linspace(-30, 30, 299) + 0.01])
    exact = [mpmath.loggamma(at).real if order == 0 else mpmath.psi(order - 1, at) for at in x.tolist()]
    found = [log_gamma(order, at, LIBM) for at in x]
    np.testing.assert_allclose(found, np.array(exact, float), rtol=1e-12, atol=1e-13)


def test_a_formula_of_a_thousand_variables():
    result = minimize(" + ".join(f"(x{i} - {i})^2" for i in range(1000)), np.ones(1000))
    assert result.success
    np.testing.assert_allclose(result.x, np.arange(1000), atol=1e-7)
