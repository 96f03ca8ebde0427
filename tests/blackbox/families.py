"""Functions whose verdict is known by construction: one odd term in `u`, among variables that are well behaved.

Each is drawn at a random angle, origin, factor and offset, and in random units.
"""

import os
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from steepest import minimize

SEEDS = range(int(os.environ.get("STEEPEST_SEEDS", "1")))


class Term(NamedTuple):
    """`least` is the value at the minimum nearest to the `starts`, or None if there is no minimum."""

    value: object
    slope: object
    starts: tuple
    least: float | None


def _rise(u):
    return expit(u) * expit(-u)


MINIMA = {
    "parabola": Term(lambda u: u * u, lambda u: 2 * u, (3,), 0),
    "quartic": Term(lambda u: u**4, lambda u: 4 * u**3, (0, 2, 30), 0),
    "sixth power": Term(lambda u: u**6, lambda u: 6 * u**5, (0, 2), 0),
    "maximum between wells": Term(lambda u: (u * u - 1) ** 2, lambda u: 4 * u * (u * u - 1), (0,), 0),
    "flat maximum": Term(lambda u: u**6 - u**4, lambda u: 6 * u**5 - 4 * u**3, (0,), -4 / 27),
    "inflection before a well": Term(lambda u: u**3 + u**4, lambda u: 3 * u**2 + 4 * u**3, (0, 1), -27 / 256),
}
REDUNDANT = Term(lambda u: 0.0, lambda u: 0.0, (0.5, 40), 0)
NO_MINIMUM = {
    "inflection": Term(lambda u: u**3, lambda u: 3 * u**2, (0, 1), None),
    "faint inflection": Term(lambda u: u**5, lambda u: 5 * u**4, (0, 1), None),
    "slope": Term(lambda u: u / 1000, lambda u: 1e-3, (1,), None),
    "exponential tail": Term(lambda u: np.exp(-u), lambda u: -np.exp(-u), (0, 30, 60), None),
    "log loss": Term(lambda u: np.logaddexp(0, -u), lambda u: -expit(-u), (0, 50), None),
    "gaussian tail": Term(lambda u: np.exp(-u * u), lambda u: -2 * u * np.exp(-u * u), (1, 8), None),
    "algebraic tail": Term(lambda u: 1 / (1 + u * u), lambda u: -2 * u / (1 + u * u) ** 2, (2,), None),
    "sigmoid": Term(expit, _rise, (-40, 25, 300), None),
}
PLATEAUS = {
    "neuron": Term(lambda u: (expit(u) - 0.3) ** 2, lambda u: 2 * (expit(u) - 0.3) * _rise(u), (-60, 25, 300), 0),
    "off-centre neuron": Term(
        lambda u: np.tanh(u / 2 + 15) ** 2, lambda u: 4 * np.tanh(u / 2 + 15) * _rise(u + 30), (45,), 0
    ),
    "tanh squared": Term(lambda u: np.tanh(u) ** 2, lambda u: 8 * np.tanh(u) * _rise(2 * u), (25, 60), 0),
    "gaussian well": Term(lambda u: 1 - np.exp(-u * u), lambda u: 2 * u * np.exp(-u * u), (8, 20), 0),
}


class Outcome(NamedTuple):
    """`value` is without the factor and the offset."""

    result: object
    value: float


def descend(term, start, size, seed, *, gradient=True, condition=100, bend=0.0, count=1):
    """`count` copies of `term` in oblique directions, plus a quadratic across them whose floor may `bend`."""
    rng = np.random.default_rng([size, seed, int(abs(start))])
    rows = np.linalg.qr(rng.standard_normal((size, count + 1)))[0].T
    odd, sideways, stiffness = rows[:count], rows[count], np.geomspace(1, condition, size)
    origin, factor, offset = rng.standard_normal(size), 10 ** rng.uniform(-9, 9), rng.choice([0, -7, 1e3])
    units = 10 ** rng.uniform(-4, 4, size if size <= 100 else 1)

    def across(vector):
        return vector - odd @ vector @ odd

    def both(x):
        u = odd @ (x / units - origin)
        gap = across(x / units - origin) - bend * (u @ u) * sideways
        pull = across(stiffness * gap)
        value = sum(map(term.value, u)) + 0.5 * stiffness @ gap**2
        slopes = np.array([term.slope(each) for each in u]) - 2 * bend * u * (sideways @ pull)
        return factor * (value + offset), factor * (slopes @ odd + pull) / units

    x0 = origin + start * odd.sum(axis=0) + bend * count * start**2 * sideways + across(rng.standard_normal(size))
    result = minimize(both if gradient else lambda x: both(x)[0], x0 * units, jac=gradient, max_iter=1500)
    return Outcome(result, result.fun / factor - offset)
