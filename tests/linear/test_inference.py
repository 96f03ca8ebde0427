"""Standard errors agree with statsmodels, and are withheld where they would mislead."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

from steepest import LinearRegression, LogisticRegression, PoissonRegression, SigmoidNeuron
from tests.linear.references import small_table

sm = pytest.importorskip("statsmodels.api")


@pytest.mark.parametrize("kind", ["linear", "logistic", "poisson"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("rows", "intercept"), [(200, True), (200, False), (40_000, True)])
def test_the_table_is_statsmodels(kind, weighted, rows, intercept):
    X, y = small_table(kind, rows)
    X, weights = (X + 3 * intercept, np.random.default_rng(0).integers(1, 4, rows) if weighted else np.ones(rows))
    design = sm.add_constant(X) if intercept else X
    options = {"standard_errors": True, "fit_intercept": intercept}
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
        (LinearRegression(), [[0, 0], [2, 4], [1, 2], [3, 6]], "collinear"),
        (LinearRegression(bounds=(None, 0)), [[0], [1], [2], [3]], "bound"),
        (LinearRegression(), np.eye(4)[:, :3], "no more rows"),
        (LinearRegression(lr=0.01, max_iter=2), [[0], [1], [2], [3]], "unfinished"),
    ],
)
def test_withheld_with_the_reason(model, X, reason):
    summary = model.set_params(standard_errors=True).fit(X, [0, 0, 1, 1]).summary()
    assert summary.stderr is None
    assert reason in repr(summary)
