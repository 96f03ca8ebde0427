"""Small cases whose answers are known exactly."""

import numpy as np
import pytest
from scipy import sparse, special
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.exceptions import ConvergenceWarning

from steepest import LinearRegression, LogisticRegression, PoissonRegression, SigmoidNeuron
from tests.linear.references import MODELS, objective_of, small_table

METHODS = ["auto", "gd", "sgd", "momentum", "nesterov", "adagrad", "rmsprop", "adam", "lbfgs"]
TWO_ROWS = [[0.5], [2.5]], [0.2, 0.9]
u, v = np.random.default_rng(0).normal(size=(2, 500))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("rows", "steps", "w", "b"),
    [
        (TWO_ROWS, 1, -1.99450768078436, -1.9922888407847856),
        (TWO_ROWS, 10, -1.9418944876777522, -1.9200053794309366),
        (TWO_ROWS, 1000, 1.7917198301022377, -2.2821180729166732),
        (([[0.5], [2.5], [1]], [0.2, 0.9, 0.6]), 10, -1.8149837860041078, -1.7944801424824497),
    ],
)
def test_textbook_neuron(rows, steps, w, b):
    neuron = SigmoidNeuron(method="gd", lr=1, reduction="sum", tol=0, max_iter=steps)
    neuron.fit(*rows, coef_init=[-2], intercept_init=-2)
    assert (neuron.coef_[0], neuron.intercept_) == pytest.approx((w, b), abs=1e-12)
    assert neuron.n_iter_ == steps


@pytest.mark.parametrize("start", [None, -2, 2, -10, 20, -60, 500])
def test_auto_brings_the_neuron_out_of_saturation(start):
    neuron = SigmoidNeuron(reduction="sum")
    neuron.fit(*TWO_ROWS, coef_init=None if start is None else [start], intercept_init=start)
    assert (neuron.coef_[0], neuron.intercept_) == pytest.approx((np.log(6), -np.log(4) - np.log(6) / 2), abs=1e-9)
    assert neuron.result_.diagnosis.max_stable_lr == pytest.approx(24.87, abs=0.01)


def test_textbook_neuron_in_saturation_is_flat():
    with pytest.warns(ConvergenceWarning, match="saturated"):
        neuron = SigmoidNeuron(lr=1).fit(*TWO_ROWS, coef_init=[20], intercept_init=20)
    assert neuron.result_.verdict == "flat"


@pytest.mark.parametrize("method", ["auto", "gd", "adam"])
def test_neuron_on_a_gate_has_no_minimum(method):
    with pytest.warns(ConvergenceWarning, match="separable"):
        neuron = SigmoidNeuron(method=method).fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1])
    assert neuron.predict([[1, 1], [0, 1]]) == pytest.approx([1, 0], abs=1e-2)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_finds_the_line_without_tuning(method):
    x = np.random.default_rng(1).uniform(30, 200, u.size)
    y = 50 + 3 * x + 5 * u
    least = 0.5 * np.mean((np.polyval(np.polyfit(x, y, 1), x) - y) ** 2)
    model = LinearRegression(method=method).fit(x[:, None], y)
    assert objective_of("linear", model, x[:, None], y) <= least * 1.001


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_timestamps(storage):
    y = np.random.default_rng(1).random(u.size) < special.expit(1.5 * u + v)
    plain, stamped = np.column_stack([u, v]), storage(np.column_stack([1.6e9 + 86400 * u, v]))
    expected = LogisticRegression(C=np.inf).fit(plain, y).predict_proba(plain)
    assert LogisticRegression(C=np.inf).fit(stamped, y).predict_proba(stamped) == pytest.approx(expected, abs=1e-9)


def test_poisson_on_a_wide_range():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 5000, 2000)
    model = PoissonRegression().fit(x[:, None], rng.poisson(np.exp(1 + 0.0006 * x)))
    assert model.coef_[0] == pytest.approx(0.0006, rel=0.03)


@pytest.mark.parametrize("method", ["auto", "gd", "lbfgs", "sgd"])
def test_separable_classes_are_unbounded(method):
    x = np.array([-3, -2, -1, 1, 2, 3.0])
    with pytest.warns(ConvergenceWarning, match="separable by column x0 .complete.*penalty"):
        model = LogisticRegression(C=np.inf, method=method).fit(x[:, None], x > 0)
    assert model.result_.verdict == "unbounded"
    assert (model.predict(x[:, None]) == (x > 0)).all()


def test_breast_cancer_is_separable():
    with pytest.warns(ConvergenceWarning, match="complete separation"):
        LogisticRegression(C=np.inf).fit(*load_breast_cancer(return_X_y=True))


@pytest.mark.parametrize("rows", [300, 50_000])
@pytest.mark.parametrize(("kind", "classes"), [("logistic", 2), ("logistic", 3), ("poisson", 2)])
@pytest.mark.parametrize("flipped", [False, True])
def test_partial_separation_names_its_column(kind, classes, rows, flipped):
    X, y = small_table(kind, rows, classes=classes)
    flag = np.zeros(rows)
    flag[np.flatnonzero(y == 0)[:4]] = 1
    model = LogisticRegression(C=np.inf) if kind == "logistic" else PoissonRegression()
    with pytest.warns(ConvergenceWarning, match=r"by column flag \(partial separation"):
        model.fit(np.column_stack([X, 1 - flag if flipped else flag]), y, feature_names=[*"abcde", "flag"])


@pytest.mark.parametrize("rows", [300, 50_000])
@pytest.mark.parametrize(("kind", "classes"), [(kind, 2) for kind in MODELS] + [("logistic", 3)])
def test_redundant_columns_change_no_prediction(kind, classes, rows):
    X, y = small_table(kind, rows, classes=classes)
    padded = np.column_stack([X, 10 * X[:, 1], np.full(rows, 0.3)])
    model = LogisticRegression(C=np.inf, tol=1e-14) if kind == "logistic" else MODELS[kind](tol=1e-14)
    predict = model.predict_proba if kind == "logistic" else model.predict
    model.fit(X, y)
    expected = predict(X)
    model.fit(padded, y)
    assert predict(padded) == pytest.approx(expected, abs=1e-5)
    assert "not unique: columns x1, x5 are collinear, and column x6 is constant" in model.result_.message
    # The least norm in standardised columns splits a doubled column evenly.
    assert model.coef_[..., 1] == pytest.approx(10 * model.coef_[..., 5])
    assert model.coef_[..., 6] == pytest.approx(0, abs=1e-12)


def test_nearly_collinear_columns_are_still_told_apart():
    model = LinearRegression().fit(np.column_stack([u, u + 1e-8 * v]), v)
    assert model.coef_ == pytest.approx([-1e8, 1e8], rel=1e-6)


@pytest.mark.parametrize("columns", [60, 3000])
def test_more_columns_than_rows_gives_the_least_norm(columns):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, columns)) * rng.uniform(1, 100, columns), rng.normal(size=40)
    model = LinearRegression().fit(X, y)
    standard = (X - X.mean(axis=0)) / X.std(axis=0)
    assert model.coef_ * X.std(axis=0) == pytest.approx(np.linalg.pinv(standard, 1e-10) @ (y - y.mean()), abs=1e-9)
    assert "not unique" in model.result_.message


@pytest.mark.parametrize("method", METHODS)
def test_weights_are_repeated_rows(method):
    model = LogisticRegression(C=np.inf, method=method)
    model.fit([[0], [0], [1], [1]], [0, 1, 0, 1], sample_weight=[300, 100, 50, 200])
    close = 0.15 if method == "sgd" else 1e-6
    assert (model.intercept_[0], model.coef_[0, 0]) == pytest.approx((-np.log(3), np.log(12)), abs=close)


def test_the_intercept_is_not_penalised():
    y = np.arange(u.size) % 20 == 0
    useless = (np.arange(u.size) // 20 % 5)[:, None]
    assert LogisticRegression(C=0.01).fit(useless, y).predict_proba([[1]])[0, 1] == pytest.approx(0.05)


def test_a_softmax_start_need_not_be_balanced():
    X, y = small_table("logistic", classes=3)
    expected = LogisticRegression().fit(X, y).coef_
    assert LogisticRegression().fit(X, y, coef_init=expected + 5).coef_ == pytest.approx(expected)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_counts_that_are_all_zero_have_no_minimum(fit_intercept):
    with pytest.warns(ConvergenceWarning, match="unbounded"):
        PoissonRegression(fit_intercept=fit_intercept).fit([[0], [1], [2]], [0, 0, 0])


def test_extreme_class_scores():
    model = LogisticRegression().fit([[0], [1], [2]], [0, 1, 2])
    model.coef_[:], model.intercept_[:] = 0, [-900, -800, -1000]
    assert model.predict_proba([[0]])[0] == pytest.approx([0, 1, 0], abs=1e-40)


def test_a_diverged_run_names_a_rate_that_works():
    X, y = small_table("linear")
    with pytest.warns(ConvergenceWarning, match="diverged"):
        diagnosis = LinearRegression(lr=1.0).fit(X, y).result_.diagnosis
    design = np.column_stack([X, np.ones(len(X))])
    smallest, *_, largest = np.linalg.eigvalsh(design.T @ design / len(X))
    assert (diagnosis.min_eigenvalue, diagnosis.max_stable_lr) == pytest.approx((smallest, 2 / largest))
    assert LinearRegression(lr=0.95 * diagnosis.max_stable_lr).fit(X, y).result_.success


@pytest.mark.parametrize("method", ["auto", "gd"])
def test_a_narrow_timestamp_among_many_sparse_columns(method):
    groups = 5000 if method == "auto" else 1
    levels, noise = np.arange(20_000) % groups, np.random.default_rng(3).normal(size=(2, 20_000))
    indicators = sparse.csr_array((np.ones(levels.size), (np.arange(levels.size), levels)))
    X = sparse.hstack([indicators, 1.7e9 + 60 * noise[0][:, None]], format="csr")
    assert LinearRegression(method=method).fit(X, noise.sum(axis=0)).coef_[-1] == pytest.approx(1 / 60, rel=0.03)


def test_separable_digits_end_early():
    with pytest.warns(ConvergenceWarning, match="complete separation"):
        assert LogisticRegression(np.inf).fit(*load_digits(return_X_y=True)).n_iter_ < 100


def test_a_penalty_gives_a_minimum_in_any_units():
    assert LogisticRegression().fit(np.arange(1.0, 7)[:, None] * 1e9, [0, 0, 0, 1, 1, 1]).result_.success


def test_eigenvalues_are_those_at_the_end():
    X, y = small_table("poisson")
    model, design = PoissonRegression().fit(X, y), np.column_stack([X, np.ones(len(X))])
    smallest, *_, largest = np.linalg.eigvalsh((design.T * model.predict(X)) @ design / len(X))
    diagnosis = model.result_.diagnosis
    assert (diagnosis.min_eigenvalue, diagnosis.max_eigenvalue) == pytest.approx((smallest, largest), rel=1e-2)
