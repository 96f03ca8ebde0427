"""A program written for scikit-learn runs after a change of import, or is told what to write."""

import inspect

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model

import steepest
from tests.linear.references import small_table

X, y = small_table("linear")
Y = np.column_stack([y, X[:, 0] - y, y**2])
WEIGHTS = np.random.default_rng(0).random(len(y))
LEAST_SQUARES = ["LinearRegression", "Ridge", "Lasso", "ElasticNet"]


def pair(name, **options):
    exact = {"tol": 1e-14} if name in ("Lasso", "ElasticNet") else {}
    return getattr(steepest, name)(**options), getattr(linear_model, name)(**options, **exact)


@pytest.mark.parametrize("name", LEAST_SQUARES)
@pytest.mark.parametrize("target", [y, Y, pd.DataFrame(Y), Y.tolist()], ids=["one", "array", "frame", "list"])
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_the_same_model_on_defaults(name, target, weights):
    ours, theirs = (model.fit(X, target, sample_weight=weights) for model in pair(name))
    assert ours.coef_ == pytest.approx(theirs.coef_, abs=1e-7)
    assert ours.intercept_ == pytest.approx(theirs.intercept_, abs=1e-7)
    assert ours.predict(X) == pytest.approx(theirs.predict(X), abs=1e-6)
    assert ours.score(X, target, weights) == pytest.approx(theirs.score(X, target, weights))


def test_ridge_keeps_its_own_alpha():
    ours, theirs = (model.fit(X, Y) for model in pair("Ridge", alpha=np.array([1.0, 30.0, 900.0])))
    assert ours.coef_ == pytest.approx(theirs.coef_)
    assert ours.alpha_ == pytest.approx([1, 30, 900])
    assert steepest.Ridge().path(X, y**2, [900.0]).coef[0] == pytest.approx(theirs.coef_[2])
    chosen = steepest.Ridge("cv").fit(X, y)
    assert np.isclose(chosen.cv_.alphas, chosen.alpha_).any()
    assert chosen.coef_ == pytest.approx(linear_model.Ridge(chosen.alpha_).fit(X, y).coef_)


def test_each_of_several_targets_has_its_own_summary():
    model = steepest.LinearRegression(standard_errors=True).fit(X, Y)
    alone = steepest.LinearRegression(standard_errors=True).fit(X, Y[:, 2])
    assert model.estimators_[2].summary().stderr == pytest.approx(alone.summary().stderr)
    with pytest.raises(steepest.InputError, match="several targets"):
        model.summary()
    assert model.fit(X, y).summary().estimate.shape == (6,)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        *((name, name) for name in [*LEAST_SQUARES, "LogisticRegression"]),
        *((f"{name}Regression", f"{name}Regressor") for name in ("Poisson", "Gamma", "Tweedie")),
    ],
)
def test_every_argument_is_taken_or_explained(ours, theirs):
    model = getattr(steepest, ours)
    for name in inspect.signature(getattr(linear_model, theirs)).parameters.keys() - model().get_params().keys():
        for call in (model, model().set_params):
            with pytest.raises(steepest.InputError, match=f"{ours} takes no {name}; (write|leave it out)"):
                call(**{name: None})
