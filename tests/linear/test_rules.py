"""Named rules on models: the iterates of PyTorch, the same model from any storage, and no tuning needed."""

import tracemalloc
from collections import Counter

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_wine

from steepest import LinearRegression, LogisticRegression, PoissonRegression
from steepest.rows.kernels.shuffling import shuffle
from tests.linear.dirty import dirty_table
from tests.linear.references import MODELS, newton_optimum, objective_of, small_table

RULES = ["gd", "momentum", "nesterov", "adagrad", "rmsprop", "adam"]
unfinished_is_fine = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def with_wide_indices(X):
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


STORAGES = [
    np.asfortranarray,
    lambda X: X.astype(np.float32),
    lambda X: X.astype(np.int8),
    lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    read_only,
    sparse.csr_array,
    with_wide_indices,
    sparse.csc_matrix,
]


def torch_fit(torch, rule, X, y, weights, classes, batch_size, alpha):
    width = classes if classes > 2 else 1
    w, b = (torch.zeros(shape, dtype=torch.float64, requires_grad=True) for shape in ((width, X.shape[1]), width))
    kind = {"adagrad": torch.optim.Adagrad, "rmsprop": torch.optim.RMSprop, "adam": torch.optim.Adam}.get(rule)
    options = {"momentum": 0.9, "nesterov": rule == "nesterov"} if rule in ("momentum", "nesterov") else {}
    optimiser = (kind or torch.optim.SGD)([w, b], lr=0.01, **options)
    X, y, weights = torch.tensor(X), torch.tensor(y), torch.tensor(weights / weights.mean())
    for _ in range(3):
        for rows in torch.arange(len(X)).split(batch_size or len(X)):
            scores, losses = X[rows] @ w.T + b, torch.nn.functional
            if classes > 2:
                each = losses.cross_entropy(scores, y[rows], reduction="none")
            else:
                each = losses.binary_cross_entropy_with_logits(scores[:, 0], y[rows], reduction="none")
            optimiser.zero_grad()
            ((each * weights[rows]).mean() + 0.5 * alpha * (w**2).sum()).backward()
            optimiser.step()
    return w.detach().numpy(), b.detach().numpy()


@unfinished_is_fine
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("batch_size", [None, 1, 70])
@pytest.mark.parametrize("classes", [2, 3])
def test_textbook_iterates_are_pytorchs(rule, batch_size, classes):
    torch = pytest.importorskip("torch")
    X, y = small_table("logistic", rows=100, classes=classes)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    for stored in (X, sparse.csr_array(X)):
        model = LogisticRegression(0.1, method=rule, lr=0.01, batch_size=batch_size, shuffle=False, tol=0, max_iter=3)
        model.fit(stored, y, weights)
        coef, intercept = torch_fit(torch, rule, X, y, weights, classes, batch_size, model.alpha_)
        assert model.coef_ == pytest.approx(coef, abs=1e-10)
        assert model.intercept_ == pytest.approx(intercept, abs=1e-10)


@unfinished_is_fine
@pytest.mark.parametrize("alpha", [50.0, 100.0, 150.0])
def test_sparse_sgd_survives_a_decay_that_wipes_the_weights(alpha):
    X, y = small_table("linear", rows=1000)
    model = LinearRegression(alpha, method="sgd", lr=0.01, tol=0, max_iter=1)
    assert clone(model).fit(sparse.csr_array(X / 9), y).coef_ == pytest.approx(model.fit(X / 9, y).coef_, abs=1e-12)


@pytest.mark.parametrize(
    "options", [{"method": method} for method in ["auto", "lbfgs", "sgd", *RULES]] + [{"batch_size": 16}], ids=str
)
def test_storage_never_changes_the_model(options):
    X, y = small_table("logistic")
    expected = LogisticRegression(**options).fit(X, y)
    for store in STORAGES:
        model = LogisticRegression(**options).fit(store(X), y)
        assert model.coef_ == pytest.approx(expected.coef_, abs=1e-7)
        assert model.intercept_ == pytest.approx(expected.intercept_, abs=1e-7)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("batch_size", [None, 1, 32])
@pytest.mark.parametrize("kind", ["linear", "logistic", "poisson"])
def test_auto_rate_needs_no_scaling(kind, batch_size, rule):
    X, y = small_table(kind, rows=2000, seed=3)
    X = X * [1e-3, 1, 1e4, 30, 86400] + [0, 0, 0, 500, 1.6e9]
    model = MODELS[kind](method=rule, batch_size=batch_size).fit(X, y)
    excess = objective_of(kind, model, X, y) - newton_optimum(kind, X, y, model.alpha_)
    assert excess <= min(model.result_.diagnosis.remaining + 1e-11, (1e-3 if batch_size else 1e-8) * model.result_.fun)
    assert "proven to be within" in model.result_.message


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("batch_size", [None, 32])
@pytest.mark.parametrize("table", [load_breast_cancer, load_wine])
def test_auto_rate_finishes_on_correlated_tables(table, batch_size, rule):
    X, y = table(return_X_y=True)
    result = LogisticRegression(method=rule, batch_size=batch_size).fit(X, y).result_
    assert result.success
    assert result.fun == pytest.approx(LogisticRegression().fit(X, y).result_.fun, rel=1e-3 if batch_size else 1e-8)


@pytest.mark.parametrize("options", [{"method": "sgd"}, {"batch_size": 32}], ids=str)
def test_uneven_weights_do_not_strengthen_the_penalty(options):
    X, y = small_table("linear", rows=2049)
    weights = np.random.default_rng(0).uniform(0.1, 3, len(y))
    model = LinearRegression(5.0, **options).fit(X, y, weights)
    assert objective_of("linear", model, X, y, weights) <= 1.001 * newton_optimum("linear", X, y, 5.0, weights)


def mostly_useless_columns(rows=4000):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 40)) * (rng.random((rows, 40)) < 0.3)
    return X, X[:, :4] @ [2, -2, 1, -1] + rng.normal(size=rows)


@unfinished_is_fine
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("rate", [{}, {"lr": 1e-3, "max_iter": 20}], ids=str)
@pytest.mark.parametrize("batch_size", [1, 32])
def test_batches_leave_exact_zeros(batch_size, rate, rule):
    X, y = mostly_useless_columns()
    model = LinearRegression(0.05, l1_ratio=1.0, method=rule, batch_size=batch_size, **rate).fit(X, y)
    assert np.flatnonzero(model.coef_).tolist() == [0, 1, 2, 3]


def test_batches_end_exactly_on_bounds():
    X, y = mostly_useless_columns()
    model = LinearRegression(bounds=(-0.5, 0.5), batch_size=16).fit(X, y)
    assert model.coef_[:4].tolist() == [0.5, -0.5, 0.5, -0.5]


@unfinished_is_fine
@pytest.mark.parametrize("lr", ["auto", 0.01])
@pytest.mark.parametrize("batch_size", [1, 7])
@pytest.mark.parametrize(("alpha", "l1_ratio"), [(0.02, 1.0), (0.05, 0.5), (20, 0.001), (150, 0.0001)])
def test_sparse_sgd_puts_off_the_l1_penalty_and_loses_none(alpha, l1_ratio, batch_size, lr):
    X, y = mostly_useless_columns()
    model = LinearRegression(alpha, l1_ratio=l1_ratio, method="gd", batch_size=batch_size, lr=lr, tol=0, max_iter=2)
    assert clone(model).fit(sparse.csr_array(X), y).coef_ == pytest.approx(model.fit(X, y).coef_, abs=1e-10)


@unfinished_is_fine
@pytest.mark.parametrize("options", [{"method": "sgd"}, {"batch_size": 100}, {"batch_size": 40_000}], ids=str)
def test_fortran_order_gives_the_same_epochs_without_a_copy(options):
    X, y, _, _ = dirty_table("logistic", "clean", rows=200_001, columns=27)
    model, by_columns = LogisticRegression(lr=1e-3, tol=0, max_iter=2, **options), np.asfortranarray(X)
    assert clone(model).fit(by_columns, y).coef_ == pytest.approx(model.fit(X, y).coef_, abs=1e-12)
    tracemalloc.start()
    model.fit(by_columns, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.15 * X.nbytes + 5 * y.nbytes


@unfinished_is_fine
@pytest.mark.parametrize(
    "options",
    [
        {"method": "sgd", "tol": 0, "max_iter": 3},
        {"batch_size": 50, "tol": 0, "max_iter": 4, "schedule": "cosine"},
        {"batch_size": 50, "tol": 1e-9, "callback": lambda state: state.nit == 6},
    ],
)
def test_running_an_epoch_ahead_changes_nothing(options):
    X, y, _, _ = dirty_table("logistic", "clean", rows=30_000)
    alone, ahead = (LogisticRegression(lr=1e-3, n_jobs=n_jobs, **options).fit(X, y).result_ for n_jobs in (1, 2))
    assert (ahead.nit, ahead.nfev, ahead.message) == (alone.nit, alone.nfev, alone.message)
    for name in "loss", "rate", "path":
        np.testing.assert_array_equal(getattr(ahead.history, name), getattr(alone.history, name))


@unfinished_is_fine
@pytest.mark.parametrize("dirt", ["clean", "stand_in", "huge_cell", "rare_indicators", "timestamp", "duplicate"])
def test_the_verdict_after_a_few_epochs_is_true_both_ways(dirt):
    X, y, _, _ = dirty_table("logistic", dirt, rows=30_000, columns=12)
    least = newton_optimum("logistic", X, y, 1 / len(y))
    for epochs in 1, 2, 4, 8:
        result = LogisticRegression(batch_size=64, tol=0, max_iter=epochs).fit(X, y).result_
        excess = result.fun / least - 1
        assert excess <= 1e-3 if result.success else excess > 0.9e-3


def test_every_order_is_as_likely():
    counts = Counter()
    for seed in np.random.default_rng(0).integers(2**63, size=24_000):
        shuffle(order := np.arange(4), seed)
        counts[tuple(order)] += 1
    assert len(counts) == 24
    assert 880 < min(counts.values()) <= max(counts.values()) < 1120


@pytest.mark.parametrize("options", [{}, {"method": "adam", "batch_size": 64}, {"l1_ratio": 1.0}], ids=str)
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_the_same_bits_on_any_number_of_threads(options, storage):
    X, y, _, _ = dirty_table("logistic", "stand_in", rows=60_000)
    one, *others = (LogisticRegression(n_jobs=n_jobs, **options).fit(storage(X), y) for n_jobs in (1, 2, 5))
    assert all((one.coef_ == other.coef_).all() and one.result_.fun == other.result_.fun for other in others)


@unfinished_is_fine
@pytest.mark.parametrize(
    "options", [{"method": "adam"}, {"method": "momentum", "batch_size": 10, "schedule": lambda t: 0.9**t}]
)
def test_partial_fit_continues_where_it_stopped(options):
    X, y = small_table("logistic")
    whole = LogisticRegression(lr=0.01, tol=0, max_iter=4, **options).fit(X, y)
    stepwise = clone(whole)
    for _ in range(4):
        stepwise.partial_fit(X, y)
    assert stepwise.coef_ == pytest.approx(whole.coef_, abs=1e-14)


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("piece", [7, 500])
def test_partial_fit_on_pieces_needs_no_tuning(kind, piece):
    X, y = small_table(kind, rows=4000)
    X = X * [1e-1, 1, 1e4, 30, 86400] + [0, 0, 0, 500, 1.6e9]
    model, extra = MODELS[kind](), {"classes": [0, 1]} if kind == "logistic" else {}
    for _ in range(2 if piece == 7 else 6):
        for low in range(0, len(y), piece):
            model.partial_fit(X[low : low + piece], y[low : low + piece], **extra)
    assert objective_of(kind, model, X, y) <= 1.02 * MODELS[kind]().fit(X, y).result_.fun


def test_partial_fit_one_row_at_a_time():
    (X, y), model = load_breast_cancer(return_X_y=True), LogisticRegression()
    for row in range(len(y)):
        model.partial_fit(X[row : row + 1], y[row : row + 1], classes=[0, 1])
    assert model.score(X, y) > 0.9


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("method", ["lbfgs", "adam"])
def test_a_huge_loss_at_zero_does_not_pass_any_fit_for_exact(method):
    rng = np.random.default_rng(0)
    X, y, offset = rng.normal(5, 1, (500, 4)), rng.poisson(2, 500), rng.uniform(0, 100, 500)
    best = PoissonRegression(fit_intercept=False).fit(X, y, offset=offset).result_
    result = PoissonRegression(fit_intercept=False, method=method).fit(X, y, offset=offset).result_
    assert best.success
    assert not result.success or result.fun == pytest.approx(best.fun, rel=1e-6)
