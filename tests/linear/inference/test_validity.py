"""On defaults, a column of noise is significant about 5% of the time. STEEPEST_SIMULATIONS makes the run longer."""

import os

import numpy as np
import pytest
from scipy import special, stats

from tests.linear.references import draw_targets, unpenalised

RUNS = int(os.environ.get("STEEPEST_SIMULATIONS", "60"))
ROWS = 400


def plain(kind, z, rng):
    if kind == "binomial":
        return precise(kind, z, rng)
    if kind == "neuron":
        return {"y": np.clip(special.expit(z / 2) + rng.normal(0, 0.05, ROWS), 0, 1)}
    return {"y": draw_targets(kind, z, rng)}


def precise(kind, z, rng):
    """Each target is the mean of as many as its weight."""
    count = rng.integers(1, 12, ROWS)
    draws = draw_targets("logistic" if kind == "binomial" else kind, z.repeat(count), rng)
    return {"y": np.add.reduceat(draws, count.cumsum() - count) / count, "sample_weight": count}


def sampled(kind, z, rng):
    return plain(kind, z, rng) | {"sample_weight": rng.lognormal(0, 0.7, ROWS)}


def surveyed(kind, z, rng):
    return plain(kind, z, rng) | {"sample_weight": rng.integers(50, 3000, ROWS)}


def overdispersed(kind, z, rng):
    return (precise if kind == "binomial" else plain)(kind, z + rng.normal(0, 1.2, ROWS) + 2 * (kind == "poisson"), rng)


def clustered(kind, z, rng):
    return plain(kind, z + rng.normal(size=ROWS // 8).repeat(8), rng) | {"clusters": np.arange(ROWS) // 8}


def balanced(kind, z, rng):
    return plain(kind, z - 1.5, rng)


def tabulated(kind, z, rng):
    """The rows are counted up afterwards."""
    return plain(kind, z, rng)


DESIGNS = {
    plain: "linear logistic poisson gamma tweedie binomial neuron",
    precise: "linear poisson gamma tweedie",
    sampled: "linear logistic poisson gamma tweedie binomial",
    surveyed: "linear logistic poisson",
    overdispersed: "poisson binomial",
    clustered: "linear logistic poisson gamma",
    balanced: "logistic",
    tabulated: "logistic poisson",
}


def p_value_of_noise(design, kind, rng):
    X = rng.integers(-1, 2, (ROWS, 2)) * 1.0 if design is tabulated else rng.normal(size=(ROWS, 2))
    if design is clustered:
        X[:, 1] = X[::8, 1].repeat(8)
    data = design(kind, 0.7 * X[:, 0], rng)
    if design is tabulated:
        table, counts = np.unique(np.column_stack([X, data["y"]]), axis=0, return_counts=True)
        X, data = table[:, :2], {"y": table[:, 2], "sample_weight": counts}
    model = unpenalised(kind, **({"class_weight": "balanced"} if design is balanced else {}))
    return model.fit(X, **data).summary().columns()["p_value"][2]


@pytest.mark.parametrize(
    ("design", "kind"), [(each, kind) for each, kinds in DESIGNS.items() for kind in kinds.split()]
)
def test_noise_is_significant_one_time_in_twenty(design, kind, record_property):
    rng = np.random.default_rng(0)
    p = np.array([p_value_of_noise(design, kind, rng) for _ in range(RUNS)])
    record_property("share significant", float(np.mean(p < 0.05)))
    # A sandwich from a few hundred rows is a little small, so up to 7.5% is allowed, besides chance.
    assert np.sum(p < 0.05) <= stats.binom.ppf(0.995, RUNS, 0.075)
    assert np.std(special.ndtri(p / 2) * rng.choice([-1, 1], RUNS)) == pytest.approx(1, abs=0.08 + 2 / RUNS**0.5)
