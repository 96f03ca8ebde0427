"""A family gets everything from the shared code: the proof, penalties, every source of rows, saving and pictures."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import steepest
from steepest.rows.families import FAMILIES, family_named, softmax, tweedie
from tests.linear.dirty import dirty_table
from tests.linear.references import EVERY_MODEL, newton_optimum, objective, objective_of, small_table

NEWER = ["gamma", "tweedie", "binomial"]


@pytest.mark.parametrize("family", [*FAMILIES.values(), tweedie(1.01), tweedie(1.99)], ids=repr)
def test_a_family_keeps_its_promises(family):
    rng = np.random.default_rng(0)
    z, y = rng.normal(0, 3, 500), family.link.mean(rng.normal(0, 3, 500))
    y = np.round(y) if family.classes else np.where(family.separable & (rng.random(500) < 0.2), 0.0, y)
    (loss, residual, curvature), ahead, behind = (family.terms(y, z + step) for step in (0, 1e-5, -1e-5))
    slopes = [(after - before) / 2e-5 for after, before in zip(ahead, behind, strict=True)]
    assert (loss >= 0).all()
    assert slopes[0] == pytest.approx(residual, rel=1e-6, abs=1e-9)
    if family.convex:
        assert slopes[1] == pytest.approx(curvature, rel=1e-5, abs=1e-9)
        assert np.all(np.abs(slopes[2]) <= curvature * (1 + 1e-5))
    if not family.classes:
        mean = family.link.mean(z)
        assert family.deviances(mean, z) == pytest.approx(0, abs=1e-20)
        assert family.terms(mean, z)[2] == pytest.approx(family.information(mean))
        assert family.curvature_has_target != np.allclose(curvature, family.information(mean))


@pytest.mark.parametrize("family", [*FAMILIES.values(), tweedie(1), tweedie(1.2), softmax(2), softmax(5)], ids=repr)
def test_a_family_travels_to_other_processes(family):
    copy = pickle.loads(pickle.dumps(family))
    assert (copy.name, copy.code, copy.width) == (family.name, family.code, family.width)


def test_an_unknown_family_or_parameter_is_refused():
    for name, parameters in (("probit", {}), ("gamma", {"power": 2}), ("tweedie", {"power": 3})):
        with pytest.raises(steepest.InputError, match=r"probit|power"):
            family_named(name, **parameters)


@pytest.mark.parametrize("kind", NEWER)
@pytest.mark.parametrize("dirt", ["stand_in", "heavy_weights", "timestamp", "duplicate", "sorted", "correlated"])
def test_the_proof_holds_on_dirty_columns(kind, dirt):
    X, y, weights, _ = dirty_table(kind, dirt, 20_500, columns=8)
    model, least = EVERY_MODEL[kind]().fit(X, y, weights), newton_optimum(kind, X, y, 0.0, weights)
    assert model.result_.diagnosis.remaining_is_bound
    assert objective_of(kind, model, X, y, weights) - least <= model.result_.diagnosis.remaining + 1e-10 * least
    assert model.result_.nfev < 50


@pytest.mark.parametrize("kind", NEWER)
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_no_move_improves_on_a_penalised_and_bounded_fit(kind, store):
    X, y = small_table(kind)
    model = EVERY_MODEL[kind](0.05, l1_ratio=0.7, bounds=(-0.03, None)).fit(store(X), y)
    assert "proven" in model.result_.message
    assert model.result_.fun == pytest.approx(objective_of(kind, model, X, y))
    for move in 1e-5 * np.vstack([np.eye(6), -np.eye(6)]):
        coef = np.maximum(model.coef_ + move[:5], -0.03)
        assert objective(kind, X, y, coef, model.intercept_ + move[5], 0.05, 0.7) >= model.result_.fun * (1 - 1e-13)


@pytest.mark.parametrize("kind", NEWER)
@pytest.mark.parametrize("options", [{"method": "adam"}, {"batch_size": 32}, {"alpha": "cv"}], ids=str)
def test_other_ways_to_fit(kind, options):
    X, y = small_table(kind)
    model = EVERY_MODEL[kind](**options).fit(X, y)
    assert model.result_.fun == pytest.approx(newton_optimum(kind, X, y, model.alpha_), rel=2e-3)


@pytest.mark.parametrize("power", [1, 1.2, 1.9, 2])
@pytest.mark.parametrize("unit", [1e-9, 1e12])
def test_the_unit_of_the_target_moves_only_the_intercept(power, unit):
    X, y = small_table("gamma" if power == 2 else "tweedie")
    plain, scaled = (steepest.TweedieRegression(power=power, standard_errors=True).fit(X, y * c) for c in (1, unit))
    assert scaled.coef_ == pytest.approx(plain.coef_)
    assert scaled.summary().stderr == pytest.approx(plain.summary().stderr)


@pytest.mark.parametrize(("kind", "end"), [("tweedie", 0), ("binomial", 0), ("binomial", 1)])
def test_rows_at_an_end_of_the_range_can_be_separable(kind, end):
    X, y = small_table(kind)
    apart = np.isin(np.arange(len(y)), np.flatnonzero(y == end)[:2])
    with pytest.warns(ConvergenceWarning, match="unbounded.*x5"):
        EVERY_MODEL[kind]().fit(np.column_stack([X, apart]), y)


@pytest.mark.parametrize("kind", NEWER)
def test_saved_and_drawn(kind, tmp_path):
    X, y = small_table(kind)
    model = EVERY_MODEL[kind](**{"power": 1.2} if kind == "tweedie" else {}).fit(X, y)
    steepest.save(model, tmp_path / "model.json")
    loaded = steepest.load(tmp_path / "model.json")
    assert loaded.predict(X) == pytest.approx(model.predict(X))
    assert loaded.family.code == model.family_.code
    assert model.plot(X, y, "fit").axes


def test_the_families_load_no_numba():
    script = "import sys, steepest.rows.families; print({'numba', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
