"""Functions: fixed-rate steps on a formula, and `minimize` on callables."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import optimize

import steepest
from benchmarks.function_problems import denoising, problems
from benchmarks.race import ACCURACY, Limit, Row, once, timed

STEPS = 100_000
SMALL = 100
# Where the least value is zero, no accuracy can be relative to it.
NEAR_ZERO = 1e-10


def _adam(name, formula, function, start):
    import jax
    import optax

    jax.config.update("jax_enable_x64", True)
    adam, options = optax.adam(1e-3), {"method": "adam", "lr": 1e-3, "tol": 0, "max_iter": STEPS}
    # A constant that changes with each call keeps either side from reusing its work.
    constants = itertools.count()

    def rival():
        constant = next(constants)
        gradient = jax.grad(lambda x: function(jax.numpy, *x) + constant)

        def step(carry, _):
            updates, state = adam.update(gradient(carry[0]), carry[1])
            return (optax.apply_updates(carry[0], updates), state), None

        run = jax.jit(lambda x: jax.lax.scan(step, (x, adam.init(x)), length=STEPS)[0][0])
        return np.asarray(run(np.array(start)))

    seconds, result = timed(lambda: steepest.minimize(f"{formula} + {next(constants)}", start, **options))
    peer_seconds, end = timed(rival)
    np.testing.assert_allclose(result.x, end, atol=1e-2)
    return Row(f"{STEPS:,} Adam steps on a new formula, {name}", seconds, "optax", peer_seconds, 5)


def adam_on_formulas():
    return [
        _adam(
            "Rosenbrock",
            "(1 - x)^2 + 100*(y - x^2)^2",
            lambda _, x, y: (1 - x) ** 2 + 100 * (y - x**2) ** 2,
            [-1.2, 1.0],
        ),
        _adam(
            "with exp, log and sin",
            "log(exp(x + 3*y) + exp(x - 3*y) + exp(-x)) + sin(z)^2 + (z - x)^2",
            lambda m, x, y, z: m.log(m.exp(x + 3 * y) + m.exp(x - 3 * y) + m.exp(-x)) + m.sin(z) ** 2 + (z - x) ** 2,
            [1.0, 1.0, 0.5],
        ),
    ]


class Heat(NamedTuple):
    size: int
    seconds: float
    evaluations: int
    evaluations_to_accuracy: int
    verdict_evaluations: int
    peer_seconds: float
    peer_evaluations: int


def _seconds(call):
    """One run is enough for a call that takes long, and there is nothing to warm."""
    seconds, answer = once(call)
    return (seconds if seconds > 0.2 else timed(call)[0]), answer


def _enough(least):
    return least + max(ACCURACY * abs(least), NEAR_ZERO)


def _lbfgsb(problem, least):
    """The time and evaluations of L-BFGS-B, stopped at its first iterate that is accurate enough."""
    enough = _enough(least)

    def stop(intermediate_result):
        if intermediate_result.fun <= enough:
            raise StopIteration

    options = {"ftol": 0, "gtol": 0}
    seconds, result = _seconds(
        lambda: optimize.minimize(
            problem.fun, problem.start, jac=True, method="L-BFGS-B", callback=stop, options=options
        )
    )
    if not abs(result.fun - least) <= enough - least:
        raise AssertionError(f"{problem.name}: we reached {least}, and L-BFGS-B {result.fun}")
    return seconds, result.nfev


def _heat(problem):
    def ours():
        values = []

        def fun(x):
            answer = problem.fun(x)
            values.append(answer[0])
            return answer

        return steepest.minimize(fun, problem.start, jac=True), values

    seconds, (result, values) = _seconds(ours)
    if not result.success:
        raise AssertionError(f"{problem.name}: {result.message}")
    counts = result.nfev, 1 + int(np.argmax(np.array(values) <= _enough(result.fun))), result.verdict_nfev
    return Heat(problem.start.size, seconds, *counts, *_lbfgsb(problem, result.fun))


def _total(sizes, heats, target):
    total = Heat(*map(sum, zip(*heats, strict=True)))
    note = (
        f"{total.evaluations_to_accuracy:,} evaluations against {total.peer_evaluations:,} to equal "
        f"accuracy, where the peer is stopped; we go on to {total.evaluations:,}, and spend "
        f"{total.verdict_evaluations:,} more on verdicts"
    )
    workload = f"minimize, {len(heats)} callables of {sizes} variables, in total"
    return Row(workload, total.seconds, "SciPy L-BFGS-B", total.peer_seconds, target, note)


def callables():
    heats = [_heat(problem) for problem in problems()]
    small = [heat for heat in heats if heat.size <= SMALL]
    return [_total("2 to 1,000,000", heats, 1), _total(f"2 to {SMALL}", small, 1)]


def denoising_calls():
    """One of the `limits`, since it is a count and not a time."""
    ratios = []
    for side, (weight, smoothing) in itertools.product((144, 256), ((0.1, 1e-2), (0.1, 1e-3), (0.3, 1e-4))):
        _, fun, start = denoising(side, weight, smoothing)
        ours, theirs = (
            steepest.minimize(fun, start, jac=True),
            optimize.minimize(fun, start, jac=True, method="L-BFGS-B"),
        )
        if not (ours.success and ours.fun <= theirs.fun):
            raise AssertionError(f"denoising: {ours.message}")
        ratios.append((ours.nfev + ours.verdict_nfev) / theirs.nfev)
    what = "Calls to denoise 20,736 to 65,536 pixels, verdicts included, over L-BFGS-B's: the worst of six"
    return Limit(what, max(ratios), 3, "×")


RACES = [adam_on_formulas, callables]
