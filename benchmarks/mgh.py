"""Who solves the Moré-Garbow-Hillstrom functions on defaults, in any units, and who only says so.

Run `python -m benchmarks.mgh`. A run is solved if f ends within 1e-5 (relative) of a published local minimum,
or under 1e-10 where that is zero. A false success is a run that reports success and is not solved.
"""

import re
import time
import warnings
from functools import cache

import numpy as np
from scipy import optimize

import steepest
from benchmarks.mgh_functions import FUNCTIONS
from steepest.functions.formula.objective import FormulaFunction

# The factor on f, and the factors on the variables, repeated as needed.
UNITS = {
    "as published": (1.0, [1.0]),
    "f x 1e-9": (1e-9, [1.0]),
    "f x 1e9": (1e9, [1.0]),
    "x x 1e6": (1.0, [1e6]),
    "x x 1e-6": (1.0, [1e-6]),
    "mixed": (1e-4, [1e5, 1e-4, 1.0, 1e-6, 1e3]),
}


@cache
def _programs(formula):
    return FormulaFunction(formula)


class Case:
    """A function in one choice of units, as a formula and as callables."""

    def __init__(self, function, factor, scales):
        self.function, self.factor = function, factor
        self.scales = np.resize(scales, len(function.start))
        self.start = self.scales * function.start
        rescaled = re.sub(r"x(\d+)", lambda m: f"({m[0]}/{self.scales[int(m[1]) - 1]})", function.formula)
        self.formula = f"{factor}*({rescaled})"
        self.programs = _programs(function.formula)

    def fun(self, x):
        return self.factor * self.programs.value.at(x / self.scales)[0]

    def jac(self, x):
        return self.factor * self.programs.with_gradient.at(x / self.scales)[1:] / self.scales

    def hess(self, x):
        hessian = self.programs.hessian_times.over(x / self.scales, np.eye(x.size))
        return self.factor * hessian / np.outer(self.scales, self.scales)

    def is_solved(self, x):
        value = self.fun(x) / self.factor
        return any(abs(value - least) <= (1e-5 * least or 1e-10) for least in self.function.minima)


def _scipy(method):
    def solve(case):
        hess = case.hess if method == "trust-exact" else None
        try:
            return optimize.minimize(case.fun, case.start, jac=case.jac, hess=hess, method=method)
        except ValueError:  # trust-exact meets a Hessian that is not finite.
            return optimize.OptimizeResult(x=case.start, success=False, nfev=0)

    return solve


OURS = {
    "steepest, formula": lambda case: steepest.minimize(case.formula, case.start),
    "steepest, callable with jac": lambda case: steepest.minimize(case.fun, case.start, jac=case.jac),
    "steepest, callable alone": lambda case: steepest.minimize(case.fun, case.start),
}
SOLVERS = OURS | {f"SciPy {method}": _scipy(method) for method in ("BFGS", "L-BFGS-B", "trust-exact")}


def rows(units=UNITS):
    """One plain dict for each solver, summed over all functions in all `units`."""
    cases = [Case(function, *choice) for function in FUNCTIONS for choice in units.values()]
    table = []
    for name, solve in SOLVERS.items():
        with warnings.catch_warnings(action="ignore"):
            solve(cases[0])
            began = time.perf_counter()
            results = [solve(case) for case in cases]
            seconds = time.perf_counter() - began
            solved = [case.is_solved(result.x) for case, result in zip(cases, results, strict=True)]
        table.append(
            {
                "solver": name,
                "runs": len(cases),
                "solved": sum(solved),
                "false successes": sum(bool(r.success) and not ok for r, ok in zip(results, solved, strict=True)),
                "evaluations": sum(int(result.nfev) for result in results),
                "verdict evaluations": sum(getattr(result, "verdict_nfev", 0) for result in results),
                "seconds": round(seconds, 2),
            }
        )
    return table


if __name__ == "__main__":
    import pandas as pd

    print(pd.DataFrame(rows()).to_string(index=False))
