"""A model never silently loses the offset or exposure that it was fitted with."""

import numpy as np
import pytest
import sklearn
from sklearn.model_selection import KFold, cross_val_score

from steepest import GammaRegression, InputError, LinearRegression, LogisticRegression, PoissonRegression
from tests.linear.references import small_table

X, rates = small_table("gamma")
TIME = np.random.default_rng(0).uniform(1, 50, len(X))
y = np.random.default_rng(1).poisson(rates * TIME)


@pytest.mark.parametrize(
    "given", [{"exposure": TIME}, {"offset": np.log(TIME)}, {"exposure": TIME / 2, "offset": np.log(2)}]
)
def test_exposure_scales_the_mean(given):
    model, by_rate = PoissonRegression().fit(X, y, **given), PoissonRegression().fit(X, y / TIME, TIME)
    assert model.predict(X, **given) == pytest.approx(TIME * by_rate.predict(X))
    assert model.predict(X, offset=0, exposure=1) == pytest.approx(by_rate.predict(X))
    assert not model.predict(X, offset=0, exposure=0).any()


@pytest.mark.parametrize("model", [PoissonRegression(), LinearRegression(), LogisticRegression()], ids=str)
def test_nothing_goes_on_without_the_offset(model):
    target = y > 10 if isinstance(model, LogisticRegression) else y
    model.fit(X, target, offset=np.log(TIME))
    for name in ("predict", "predict_proba", "predict_log_proba", "decision_function", "score", "partial_fit", "plot"):
        if hasattr(model, name):
            with pytest.raises(InputError, match=r"fitted with an offset.*offset=0"):
                getattr(model, name)(*(X, target)[: 1 if name.startswith(("predict", "decision")) else 2])
    assert model.fit(X, target).predict(X).shape == y.shape


def test_both_are_needed_where_both_were_given():
    with pytest.raises(InputError, match="fitted with an exposure"):
        PoissonRegression().fit(X, y, offset=1.0, exposure=TIME).predict(X, offset=1.0)


def test_cross_validation_asks_for_it_or_routes_it():
    with pytest.raises(InputError, match="fitted with an exposure"):
        cross_val_score(PoissonRegression(), X, y, params={"exposure": TIME}, error_score="raise")
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_val_score(PoissonRegression(), X, y, params={"exposure": TIME}, cv=2)
    train, test = next(KFold(2).split(X))
    fold = PoissonRegression().fit(X[train], y[train], exposure=TIME[train])
    assert scores[0] == pytest.approx(fold.score(X[test], y[test], exposure=TIME[test]))


@pytest.mark.parametrize("value", [-np.inf, np.inf, np.nan, 1e9])
def test_a_row_without_weight_may_hold_anything(value):
    kept, offset, target = np.arange(len(y)) > 2, np.log(TIME), rates.copy()
    offset[:3] = target[:3] = value
    expected = GammaRegression().fit(X[kept], target[kept], offset=offset[kept])
    assert GammaRegression().fit(X, target, kept, offset=offset).coef_ == pytest.approx(expected.coef_)


def test_rows_without_exposure_are_left_out_by_their_weight():
    time = TIME * (np.arange(len(y)) > 2)
    model = PoissonRegression().fit(X, y, time > 0, exposure=time)
    assert model.score(X, y, time > 0, exposure=time) == pytest.approx(model.score(X[3:], y[3:], exposure=time[3:]))
    with pytest.raises(InputError, match="exposure 0, at position 0"):
        PoissonRegression().fit(X, y, exposure=time)


@pytest.mark.parametrize(
    ("model", "exposure", "message"),
    [
        (PoissonRegression(), -TIME, "exposure must not be negative"),
        (PoissonRegression(), TIME * np.nan, "exposure contains"),
        (PoissonRegression(), TIME[1:], "exposure must have one value for each"),
        (LinearRegression(), TIME, "exposure needs a model with a log link"),
    ],
)
def test_a_bad_exposure_is_named(model, exposure, message):
    with pytest.raises(InputError, match=message):
        model.fit(X, y, exposure=exposure)


@pytest.mark.parametrize("value", [np.nan, -np.inf, -1.0])
@pytest.mark.parametrize(
    ("model", "name"), [(PoissonRegression(), "exposure"), (LogisticRegression(), "offset")], ids=str
)
def test_a_row_without_weight_is_left_out_of_the_score_too(model, name, value):
    kept, target = np.arange(len(y)) > 2, (y > 10) * 1
    given, rest = {name: np.where(kept, TIME / 50, value)}, {name: TIME[kept] / 50}
    expected = model.fit(X[kept], target[kept], **rest).score(X[kept], target[kept], **rest)
    assert model.fit(X, target, kept, **given).score(X, target, kept, **given) == pytest.approx(expected)
