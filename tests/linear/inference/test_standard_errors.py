"""Standard errors agree with statsmodels, and are withheld where they would mislead."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse, special, stats

from steepest import InputError, LinearRegression, LogisticRegression, PoissonRegression, SigmoidNeuron
from tests.linear.references import small_table, unpenalised

sm = pytest.importorskip("statsmodels.api")
PEERS = {
    "linear": sm.families.Gaussian(),
    "logistic": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
    "tweedie": sm.families.Tweedie(var_power=1.5),
    "binomial": sm.families.Binomial(),
}


def peer_of(kind, X, y, weights=None, offset=None, **covariance):
    if kind == "binomial":
        y, weights = np.column_stack([y * weights, (1 - y) * weights]), None
    model = sm.GLM(y, sm.add_constant(X), PEERS[kind], var_weights=weights, offset=offset)
    return model.fit(tol=1e-12, tol_criterion="params", **covariance)


@pytest.mark.parametrize("kind", ["linear", "logistic", "poisson"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("rows", "intercept"), [(200, True), (200, False), (40_000, True)])
def test_the_table_is_statsmodels(kind, weighted, rows, intercept):
    X, y = small_table(kind, rows)
    X, weights = (X + 3 * intercept, np.random.default_rng(0).integers(1, 4, rows) if weighted else np.ones(rows))
    design = sm.add_constant(X) if intercept else X
    options = {"standard_errors": "classical" if kind == "linear" else True, "fit_intercept": intercept}
    if kind == "linear":
        model, peer = LinearRegression(**options), sm.WLS(y, design, weights).fit()
    else:
        model = LogisticRegression(np.inf, **options) if kind == "logistic" else PoissonRegression(**options)
        family = sm.families.Binomial() if kind == "logistic" else sm.families.Poisson()
        peer = sm.GLM(y, design, family, freq_weights=weights).fit(tol=1e-14)
    table = model.fit(X, y, weights if weighted else None).summary(level=0.9).to_frame().to_numpy()
    expected = np.column_stack([peer.params, peer.bse, peer.tvalues, peer.pvalues, peer.conf_int(0.1)])
    assert table == pytest.approx(expected, rel=1e-5, abs=1e-9)


def test_classes_are_compared_with_the_first():
    X, y = small_table("logistic", classes=3)
    summary = LogisticRegression(np.inf, standard_errors=True).fit(X, y).summary()
    peer = sm.MNLogit(y, sm.add_constant(X)).fit(disp=0)
    assert summary.estimate == pytest.approx(peer.params.T.ravel())
    assert summary.stderr == pytest.approx(peer.bse.T.ravel())
    assert summary.names[7] == "2: x0"


def test_the_neuron_is_a_least_squares_curve():
    rng = np.random.default_rng(0)
    x = rng.normal(size=100)
    y = np.clip(special.expit(2 * x - 1) + rng.normal(0, 0.05, 100), 0, 1)
    expected, covariance = optimize.curve_fit(lambda x, b, w: special.expit(w * x + b), x, y, xtol=1e-14, ftol=1e-14)
    summary = SigmoidNeuron(standard_errors=True).fit(x[:, None], y).summary()
    assert summary.estimate == pytest.approx(expected, rel=1e-6)
    assert summary.stderr == pytest.approx(np.sqrt(covariance.diagonal()), rel=1e-5)


def test_published_admissions_fit(shared_data):
    table = pd.get_dummies(pd.read_csv(shared_data / "tables" / "binary.csv"), columns=["rank"], drop_first=True)
    summary = LogisticRegression(np.inf).fit(table.drop(columns="admit"), table["admit"]).summary()
    assert summary.estimate.round(6).tolist() == [-3.989979, 0.002264, 0.804038, -0.675443, -1.340204, -1.551464]
    assert list(summary.names) == ["intercept", "gre", "gpa", "rank_2", "rank_3", "rank_4"]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("model", "X", "reason"),
    [
        (LogisticRegression(), [[0], [2], [1], [3]], "penalty"),
        (LogisticRegression(np.inf), [[0], [1], [2], [3]], "separable"),
        (LinearRegression(fit_intercept=False), [[0, 0], [2, 4], [1, 2], [3, 6]], "collinear"),
        (LinearRegression(), [[0, 1], [0, 2], [1, 3], [1, 9]], "exact"),
        (LinearRegression(bounds=(None, 0)), [[0], [1], [2], [3]], "bound"),
        (LinearRegression(), np.eye(4)[:, :3], "no more rows"),
        (LinearRegression(lr=0.01, max_iter=2), [[0], [1], [2], [3]], "unfinished"),
    ],
)
def test_withheld_with_the_reason(model, X, reason):
    summary = model.set_params(standard_errors=True).fit(X, [0, 0, 1, 1]).summary()
    assert summary.stderr is None
    assert reason in repr(summary)


@pytest.mark.parametrize("kind", PEERS)
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_every_statistic_is_statsmodels(kind, store):
    (X, y), rng = small_table(kind), np.random.default_rng(0)
    offset, weights = rng.normal(0, 0.3, len(y)), rng.integers(1, 4, len(y)) * 5.0
    model = unpenalised(kind, standard_errors="classical").fit(store(X), y, weights, offset=offset)
    summary, peer = model.summary(), peer_of(kind, X, y, weights, offset)
    assert model.covariance_ == pytest.approx(peer.cov_params(), rel=1e-6)
    ours = summary.log_likelihood, summary.deviance, summary.null_deviance, summary.aic
    assert ours == pytest.approx((peer.llf, peer.deviance, peer.null_deviance, peer.aic), rel=1e-8)
    if kind in ("linear", "gamma", "tweedie"):
        assert summary.dispersion == pytest.approx(peer.scale)
    scores = peer.get_prediction(sm.add_constant(X), offset=offset, which="linear")
    reach = stats.t.ppf([0.05, 0.95], summary.degrees_of_freedom or np.inf)
    expected = peer.family.link.inverse(scores.predicted[:, None] + scores.se[:, None] * reach)
    assert model.predict_interval(store(X), 0.9, offset=offset) == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:cov_type not fully supported")
@pytest.mark.parametrize("kind", sorted(PEERS.keys() - {"binomial"}))
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_the_sandwich_is_statsmodels(kind, store):
    (X, y), rng = small_table(kind), np.random.default_rng(0)
    weights, groups = rng.uniform(0.5, 4, len(y)), rng.integers(0, 40, len(y))
    robust = unpenalised(kind, standard_errors="robust").fit(store(X), y, weights)
    expected = peer_of(kind, X, y, weights, cov_type="HC0").cov_params() * 300 / 294
    assert robust.covariance_ == pytest.approx(expected, rel=1e-6)
    clustered = unpenalised(kind).fit(store(X), y, weights, clusters=[f"town {group}" for group in groups])
    expected = peer_of(kind, X, y, weights, cov_type="cluster", cov_kwds={"groups": groups}).cov_params()
    assert clustered.covariance_ == pytest.approx(expected, rel=1e-6)
    assert (robust.summary().kind, clustered.summary().kind) == ("robust", "clustered")
    assert clustered.summary().degrees_of_freedom == 39


def test_the_sandwich_of_several_classes():
    X, y = small_table("logistic", classes=3)
    summary = unpenalised("logistic", standard_errors="robust").fit(X, y).summary()
    peer = sm.MNLogit(y, sm.add_constant(X)).fit(disp=0, cov_type="HC0")
    assert summary.stderr == pytest.approx(peer.bse.T.ravel() * np.sqrt(300 / 288))
    assert (summary.log_likelihood, summary.aic, summary.bic) == pytest.approx((peer.llf, peer.aic, peer.bic))
    assert summary.null_deviance == pytest.approx(-2 * peer.llnull)


def test_intervals_for_new_observations():
    X, y = small_table("linear")
    expected = sm.OLS(y, sm.add_constant(X)).fit().get_prediction(sm.add_constant(X))
    model = unpenalised("linear").fit(X, y)
    assert model.predict_interval(X) == pytest.approx(expected.conf_int())
    assert model.predict_interval(X, kind="observation") == pytest.approx(expected.conf_int(obs=True))
    with pytest.raises(InputError, match="standard_errors=True"):
        LinearRegression().fit(X, y).predict_interval(X)


@pytest.mark.parametrize(("kind", "options"), [("poisson", {}), ("logistic", {"class_weight": "balanced"})])
def test_frequencies_count_as_repeated_rows_in_the_sandwich(kind, options):
    (X, y), rng = small_table(kind), np.random.default_rng(0)
    y, repeats = y * (rng.integers(1, 9, len(y)) if kind == "poisson" else 1), rng.integers(0, 4, len(y))
    short = unpenalised(kind, **options).fit(X, y, repeats).summary()
    long = unpenalised(kind, **options).fit(X.repeat(repeats, axis=0), y.repeat(repeats)).summary()
    assert short.kind == long.kind == "robust"
    assert short.to_frame().to_numpy() == pytest.approx(long.to_frame().to_numpy())
    assert (short.aic, short.observations) == pytest.approx((long.aic, long.observations))


@pytest.mark.parametrize("kind", ["linear", "logistic", "gamma"])
@pytest.mark.parametrize("errors", ["classical", "robust"])
@pytest.mark.parametrize(
    ("extra", "bounds", "unknown"),
    [
        (lambda X: X[:, 0] - 0.1 * X[:, 1], None, [1, 2, 6]),
        (lambda X: 0 * X[:, 0] + 7, None, [6]),
        (lambda X: 0 * X[:, 0], None, [6]),
        (lambda X: 1 - X[:, 2], None, [0, 3, 6]),
        (lambda X: X[:, 0] ** 2, {5: (0, 0)}, [6]),
    ],
    ids=["aliased", "constant", "zero", "aliased with the intercept", "fixed"],
)
def test_determined_coefficients_keep_their_errors(kind, errors, extra, bounds, unknown):
    X, y = small_table(kind)
    expected = np.append(unpenalised(kind, standard_errors=errors).fit(X, y).summary().stderr, 0)
    expected[unknown] = np.nan
    summary = unpenalised(kind, standard_errors=errors, bounds=bounds).fit(np.column_stack([X, extra(X)]), y).summary()
    assert summary.stderr == pytest.approx(expected, nan_ok=True)
    assert "'x5'" in summary.notes[-1]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("kind", "classes"), [("logistic", 2), ("logistic", 3), ("poisson", 2), ("tweedie", 2)])
def test_separation_costs_only_the_coefficient_that_runs_off(kind, classes):
    X, y = small_table(kind, classes=classes)
    apart = np.isin(np.arange(len(y)), np.flatnonzero(y == 0)[:4])
    model = unpenalised(kind, standard_errors="classical").fit(np.column_stack([X, apart]), y)
    rest = unpenalised(kind, standard_errors="classical").fit(X[~apart], y[~apart]).summary()
    errors = model.summary().stderr.reshape(-1, 7)
    assert model.result_.verdict == "unbounded"
    assert np.isnan(errors[:, -1]).all()
    assert errors[:, :-1].ravel() == pytest.approx(rest.stderr, rel=1e-2 if kind == "tweedie" else 1e-4)
    if classes == 2:
        assert np.isnan(model.predict_interval(np.column_stack([X, apart]))[:, 0]).tolist() == apart.tolist()


def test_the_sandwich_does_not_vouch_for_a_level_with_one_row():
    X, y = small_table("linear")
    summary = (
        unpenalised("linear", standard_errors="robust").fit(np.column_stack([X, np.arange(300) == 7]), y).summary()
    )
    assert np.isnan(summary.stderr).tolist() == [False] * 6 + [True]


@pytest.mark.parametrize("errors", ["classical", "robust"])
def test_close_columns_keep_their_digits(errors):
    rng = np.random.default_rng(0)
    sent, delay = np.round(1.7e12 + rng.uniform(0, 3e10, 200)), rng.integers(0, 50, 200)
    y = delay / 6 + rng.normal(size=200)
    close = unpenalised("linear", standard_errors=errors).fit(np.column_stack([sent, sent + delay]), y)
    apart = unpenalised("linear", standard_errors=errors).fit(np.column_stack([sent, delay]), y)
    assert close.summary().stderr[2] == pytest.approx(apart.summary().stderr[2], rel=1e-5)


@pytest.mark.parametrize("kind", ["linear", "gamma"])
@pytest.mark.parametrize("seed", range(8))
def test_an_exact_fit_has_no_tests(kind, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(int(10 ** rng.uniform(1, 4.5)), 4)) + rng.normal(size=4) * 10 ** rng.uniform(
        0, 6 if kind == "linear" else 1, 4
    )
    scores = X[:, :3] @ rng.normal(size=3) + rng.normal()
    summary = unpenalised(kind).fit(X, scores if kind == "linear" else np.exp(scores)).summary()
    assert summary.stderr is None
    assert "exact" in summary.withheld


def test_a_saturated_table_of_counts_keeps_its_errors():
    assert unpenalised("poisson").fit([[0], [1]], [25, 100]).summary().stderr == pytest.approx([0.2, 0.05**0.5])


def test_a_small_column_among_aliased_timestamps_is_not_determined():
    rng = np.random.default_rng(0)
    sent, delay, other = np.round(1.7e12 + rng.uniform(0, 3e10, 200)), rng.integers(0, 50, 200), rng.normal(size=200)
    X = np.column_stack([sent, delay, sent + delay, other])
    model = unpenalised("linear").fit(X, delay / 6 + rng.normal(size=200))
    assert np.isnan(model.summary().stderr).tolist() == [False, True, True, True, False]
    assert np.isfinite(model.predict_interval(X)).all()
    assert np.isnan(model.predict_interval(X + np.array([0, 9, 0, 0]))).all()


def test_a_total_of_two_columns_is_an_exact_fit(shared_data):
    table = pd.read_csv(shared_data / "tables" / "bike-day.csv").select_dtypes("number")
    assert "exact" in unpenalised("linear").fit(table.drop(columns="cnt"), table.cnt).summary().withheld


def test_clusters_with_effects_of_their_own_leave_only_the_slope_an_error():
    (X, y), groups = small_table("linear"), np.arange(300) % 20
    design = np.column_stack([X[:, 4], groups[:, None] == np.arange(1, 20)])
    errors = unpenalised("linear").fit(design, y, clusters=groups).summary().stderr
    peer = peer_of("linear", design, y, cov_type="cluster", cov_kwds={"groups": groups})
    assert errors[1] == pytest.approx(peer.bse[1])
    assert np.isnan(errors[2:]).all()
    assert np.isfinite(unpenalised("linear").fit(X, y, clusters=groups % 3).summary().stderr).all()
