"""Who solves CUTEst's problems on defaults, who only says so, and at how many calls.

Run `python -m benchmarks.cutest`; it needs `optiprofiler`. `CUTEST` in benchmarks/page.py defines the columns.
SciPy's runs are kept under `build/`.
"""

import pickle
import warnings
import zlib
from typing import NamedTuple

import numpy as np
from scipy import optimize

import steepest
from benchmarks.cutest_problems import CACHE, problems

ACCURACY = 1e-6
MOST_WITHOUT_GRADIENT = 30
RUN_OFF = 1e8
# Of the perturbed starts. Choose another after tuning on them.
SEED = 1
TRIALS = {
    "With gradients": (True, False),
    "With gradients, perturbed starts": (True, True),
    "Without gradients": (False, False),
    "Without gradients, perturbed starts": (False, True),
}


class Outcome(NamedTuple):
    """`polished` is the value after a long further descent by SciPy, and `calls` includes a verdict's.

    A claim that polishing seems to refute is `upheld` if it is a success at a strict minimum, or a failure on a tail.
    """

    value: float
    success: bool
    calls: int
    polished: float
    upheld: bool = False


def start_of(problem, perturbed):
    noise = np.random.default_rng([SEED, zlib.crc32(problem.name.encode())]).standard_normal((2, problem.start.size))
    moved = problem.start * (1 + 0.1 * noise[0]) + 0.1 * noise[1] * (problem.start == 0)
    return np.clip(moved, problem.lower, problem.upper) if perturbed else problem.start


def is_near(value, least):
    return value <= least + ACCURACY * max(abs(least), 0.01)


def polish(problem, x):
    """The least value that L-BFGS-B finds with no tolerance, from a nudge to one side of `x`."""
    nudge = 1e-6 * np.maximum(np.abs(x), 1e-3) * np.random.default_rng(0).standard_normal(x.size)
    options = {"ftol": 0, "gtol": 0, "maxfun": 500, "maxcor": 20}
    start = np.clip(x + nudge, problem.lower, problem.upper)
    found = optimize.minimize(
        problem.value_and_gradient, start, jac=True, method="L-BFGS-B", bounds=problem.bounds, options=options
    )
    return float(np.fmin(problem.value(found.x), problem.value(x)))


def _hessian(problem, x):
    steps = np.diag(1e-9 * np.maximum(np.abs(x), 1e-3))
    columns = [problem.value_and_gradient(x + step)[1] - problem.value_and_gradient(x - step)[1] for step in steps]
    return np.array(columns) / (2 * steps.diagonal()[:, None])


def is_strict_minimum(problem, x):
    """Whether the Hessian is clearly positive definite, and stays the same well beyond Newton's negligible step.

    Among wells that are narrower than its nudge, `polish` leaves a true minimum for a lower one.
    """
    (value, gradient), hessian = problem.value_and_gradient(x), _hessian(problem, x)
    scales = np.outer(*[np.sqrt(hessian.diagonal())] * 2)
    if not (np.isfinite(hessian / scales).all() and (least := np.linalg.eigvalsh(hessian / scales)[0]) > 1e-3):
        return False
    step = -np.linalg.solve(hessian, gradient)
    change = np.linalg.norm(np.nan_to_num((_hessian(problem, x + 4 * step) - hessian) / scales, nan=1.0), 2)
    return bool(change < 0.5 * least and is_near(value, value + gradient @ step))


def is_on_tail(problem, start, x):
    """Whether the least value with one variable held falls as that variable goes from half to twice as far out.

    The variable is one of the three that have grown most, and BFGS or L-BFGS-B minimises over the others. Beyond
    `RUN_OFF` times its start, rounding defeats that, and the distance is evidence enough.
    """
    sizes = np.where(x == 0, 1.0, np.abs(x))
    growth = np.abs(x) / np.where(start == 0, 1.0, np.abs(start))

    def least_at(index, share):
        place, moving = x.copy(), sizes * (np.arange(x.size) != index)
        for part in np.linspace(1, share, 6)[1:]:
            place[index] = start[index] + part * (x[index] - start[index])

            def scaled(z, place=place):
                value, gradient = problem.value_and_gradient(place + moving * z)
                return value, moving * gradient

            box = problem.bounds and optimize.Bounds((problem.lower - place) / sizes, (problem.upper - place) / sizes)
            options = {"gtol": 0, "maxiter": 200} | ({"ftol": 0, "maxcor": 20} if box else {})
            found = optimize.minimize(scaled, 0 * x, jac=True, bounds=box, options=options)
            place = place + moving * found.x
        return found.fun

    if growth.max() > RUN_OFF:
        return True
    value = problem.value(x)
    for index in np.argsort(-growth)[:3]:
        if growth[index] > 2 and problem.lower[index] <= 2 * x[index] - start[index] <= problem.upper[index]:
            rounding = 1e-14 * abs(value)
            if (outer := least_at(index, 2)) <= value + rounding and least_at(index, 0.5) > max(
                value, outer
            ) + rounding:
                return True
    return False


def run(problem, solver, gradient, perturbed):
    """The outcome and the solver's own result."""
    calls, function = 0, problem.value_and_gradient if gradient else problem.value

    def counted(x):
        nonlocal calls
        calls += 1
        return function(x)

    arguments = {"fun": counted, "x0": start_of(problem, perturbed), "jac": gradient, "bounds": problem.bounds}
    with warnings.catch_warnings(action="ignore"):
        if solver == "steepest":
            result = steepest.minimize(**arguments)
        else:
            result = optimize.minimize(**arguments, method="L-BFGS-B" if problem.bounds else solver)
        value = float(np.nan_to_num(problem.value(result.x), nan=np.inf, posinf=np.inf))
        polished = polish(problem, result.x)
        if is_near(value, polished):
            upheld = not result.success and is_on_tail(problem, arguments["x0"], result.x)
        else:
            upheld = result.success and is_strict_minimum(problem, result.x)
        return Outcome(value, bool(result.success), calls, polished, bool(upheld)), result


def chosen(gradient, perturbed):
    for problem in problems():
        small = gradient or problem.start.size <= MOST_WITHOUT_GRADIENT
        if small and np.isfinite(np.append(*problem.value_and_gradient(start_of(problem, perturbed)))).all():
            yield problem


def peers(gradient, perturbed):
    """Each problem's outcome by BFGS and by L-BFGS-B. With bounds, both are L-BFGS-B's."""
    saved = CACHE / f"scipy-{gradient}-{SEED if perturbed else False}.pickle"
    if not saved.exists():
        found = {}
        for problem in chosen(gradient, perturbed):
            limited = run(problem, "L-BFGS-B", gradient, perturbed)[0]
            full = limited if problem.bounds else run(problem, "BFGS", gradient, perturbed)[0]
            found[problem.name] = tuple(full), tuple(limited)
        saved.write_bytes(pickle.dumps(found))
    return {name: [Outcome(*fields) for fields in pair] for name, pair in pickle.loads(saved.read_bytes()).items()}


def tabulate(outcomes):
    """A row for each solver, from each problem's outcomes by steepest, BFGS and L-BFGS-B."""
    least = [min(outcome.polished for outcome in three) for three in outcomes]
    solved = np.array([[is_near(o.value, low) for o in three] for three, low in zip(outcomes, least, strict=True)])
    settled = np.array([[is_near(o.value, o.polished) for o in three] for three in outcomes])
    success = np.array([[o.success for o in three] for three in outcomes])
    upheld = np.array([[o.upheld for o in three] for three in outcomes])
    calls = np.array([[o.calls for o in three] for three in outcomes])
    for column, solver in enumerate(("steepest", "BFGS", "L-BFGS-B")):
        both = solved[:, column] & solved[:, 1]
        yield {
            "solver": solver,
            "problems": len(outcomes),
            "solved": int(solved[:, column].sum()),
            "false minima": int((success & ~settled & ~upheld)[:, column].sum()),
            "false alarms": int((solved & ~success & ~upheld)[:, column].sum()),
            "tails": int((solved & ~success & upheld)[:, column].sum()),
            "calls, median": round(float(np.median(calls[both, column] / calls[both, 1])), 2),
            "calls, in total": round(float(calls[both, column].sum() / calls[both, 1].sum()), 2),
        }


def rows():
    table = []
    for trial, options in TRIALS.items():
        theirs = peers(*options)
        found = [[run(problem, "steepest", *options)[0], *theirs[problem.name]] for problem in chosen(*options)]
        table += [{"trial": trial} | row for row in tabulate(found)]
    return table


if __name__ == "__main__":
    import pandas as pd

    print(pd.DataFrame(rows()).to_string(index=False))
