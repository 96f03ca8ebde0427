"""One function in each of the forms that `minimize` takes."""

import pytest

from steepest import minimize
from steepest.functions.formula.objective import FormulaFunction

ROSENBROCK = "(1 - x)^2 + 100*(y - x^2)^2"
START = [-1.2, 1.0]

in_every_form = pytest.mark.parametrize("form", ["formula", "jac", "differences"])


def minimize_as(form, formula, x0, **options):
    if form == "formula":
        return minimize(formula, x0, **options)
    at = FormulaFunction(formula).with_gradient.at
    return minimize(lambda x: at(x)[0], x0, jac=(lambda x: at(x)[1:]) if form == "jac" else None, **options)
