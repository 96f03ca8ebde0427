"""The estimators as scikit-learn's citizens, and what they say to bad input."""

import gc
import pickle
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import steepest
from steepest import InputError, LinearRegression, LogisticRegression, PoissonRegression, SigmoidNeuron
from steepest.linear.estimators.inputs import as_numbers
from steepest.linear.estimators.targets import Numbers
from tests.linear.dirty import dirty_table
from tests.linear.references import small_table

X, y = small_table("logistic")
ESTIMATORS = [each for name in steepest.__all__ if hasattr(each := getattr(steepest, name), "partial_fit")]


def with_cell(value, rows=300):
    table = small_table("logistic", rows)[0]
    table[rows - 7, 2] = value
    return table


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", ESTIMATORS)
def test_scikit_learn_checks(model, monkeypatch):
    if model in (steepest.BinomialRegression, SigmoidNeuron):
        # No tag asks the checks for shares, so their targets are scaled into that range as they are read.
        encode = Numbers.encode
        monkeypatch.setattr(
            Numbers, "encode", lambda self, y, *more: encode(self, expit(as_numbers("y", y) - 3), *more)
        )
    outcomes = check_estimator(model(), on_fail=None)
    assert len(outcomes) > 50
    assert not {outcome["check_name"]: outcome["exception"] for outcome in outcomes if outcome["status"] == "failed"}


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frames_and_text_labels(library):
    frames = pytest.importorskip(library)
    frame = frames.DataFrame(dict(zip("abcde", X.T, strict=True)))
    labels = frames.Series(np.where(y > 0, "yes", "no").tolist())
    model = LogisticRegression(penalty_weights={"b": 1.0}).fit(frame, labels)
    assert model.coef_ == pytest.approx(LogisticRegression().fit(X, y).coef_)
    assert set(model.predict(frame)) == {"yes", "no"}
    assert list(model.result_.params) == [*"abcde", "intercept"]
    with pytest.raises(ValueError, match="order"):
        model.predict(frame[list("edcba")])


def test_grid_search_through_a_pipeline():
    search = GridSearchCV(make_pipeline(StandardScaler(), LogisticRegression()), {"logisticregression__C": [1e-6, 1]})
    assert search.set_params(scoring="neg_log_loss").fit(X, y).best_params_ == {"logisticregression__C": 1}


@pytest.mark.parametrize("options", [{}, {"batch_size": 32}], ids=str)
def test_a_model_keeps_no_data(options):
    data, labels, _, _ = dirty_table("logistic", "clean", rows=30_000)
    gc.disable()
    try:
        model, watch = LogisticRegression(**options).fit(data, labels), weakref.ref(data)
        del data
        assert watch() is None
    finally:
        gc.enable()
    saved = pickle.dumps(model)
    assert len(saved) < 30_000
    assert str(pickle.loads(saved).result_.diagnosis) == str(model.result_.diagnosis)


@pytest.mark.parametrize("store", [np.asarray, np.asfortranarray, np.float32, sparse.csr_array])
def test_x_is_neither_copied_nor_changed(store):
    data, labels, _, _ = dirty_table("logistic", "clean", rows=100_000, columns=100)
    stored = store(data)
    LogisticRegression().fit(stored, labels)
    tracemalloc.start()
    LogisticRegression().fit(stored, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    size = 1.5 * stored.data.nbytes if sparse.issparse(stored) else stored.nbytes
    assert peak < 0.15 * size + 4 * labels.nbytes
    assert (stored != store(data)).sum() == 0


def test_fits_from_several_threads():
    data, labels, _, _ = dirty_table("logistic", "clean", rows=30_000)
    with ThreadPoolExecutor(4) as pool:
        fits = list(pool.map(lambda _: LogisticRegression().fit(data, labels).coef_, range(8)))
    assert all((coef == fits[0]).all() for coef in fits)


def test_warm_start_resumes():
    model = LogisticRegression(warm_start=True).fit(X, y)
    assert model.n_iter_ > 2 > model.fit(X, y).n_iter_


def test_weights_have_no_scale_without_a_penalty():
    weights = np.random.default_rng(0).random(len(y))
    small, large = (LogisticRegression(np.inf).fit(X, y, weights * scale).coef_ for scale in (1e-30, 1e30))
    assert small == pytest.approx(large)


def test_a_row_without_weight_is_not_there():
    data, counts = small_table("poisson")
    expected = PoissonRegression().fit(data[1:], counts[1:]).coef_
    data[0] = 1e9 * np.sign(expected)
    assert PoissonRegression().fit(data, counts, np.arange(len(counts)) > 0).coef_ == pytest.approx(expected)


def test_an_interrupt_leaves_the_best_model():
    def interrupt(state):
        if state.nit == 3:
            raise KeyboardInterrupt

    model = LogisticRegression(callback=interrupt)
    with pytest.raises(KeyboardInterrupt) as caught:
        model.fit(X, y)
    assert caught.value.result.verdict == "unfinished"
    assert model.coef_[0].tolist() == caught.value.result.x[:-1].tolist()


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("rows", [300, 40_000])
@pytest.mark.parametrize("options", [{}, {"method": "sgd"}, {"lr": 0.1}, {"C": "cv"}], ids=str)
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_a_bad_cell_is_named(value, rows, options, store):
    with pytest.raises(InputError, match=f"X contains (NaN|infinity) at row {rows - 7}, column 2"):
        LogisticRegression(**options).fit(store(with_cell(value, rows)), np.arange(rows) % 2)


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (LinearRegression(), (X[:0], y[:0]), "X cannot be used.*0 sample"),
        (LinearRegression(), (X[:, 0], y), "X cannot be used.*2D"),
        (LinearRegression(), (np.array([["a"], ["b"]]), [1, 2]), "X must hold real numbers"),
        (LinearRegression(), (with_cell(1e200), y), "overflows"),
        (LinearRegression(), (X * 1e-200, y), "values of X are so small"),
        (LinearRegression(), (X, y * 1e-170), "values of y are so small"),
        (LinearRegression("cv", cv=[]), (X, y), "cv has no folds"),
        (LinearRegression("cv", cv=[([0, 999], [1])]), (X, y), "cv cannot be used"),
        (LogisticRegression(np.ones(2)), (X, y), "C must be"),
        (LinearRegression(), (X, y[1:]), "y must have one value for each of X's 300 rows"),
        (LinearRegression(), (X, np.where(y, np.nan, 1)), "y contains NaN"),
        (LinearRegression(), (X, y, -y), "sample_weight must not be negative"),
        (LinearRegression(), (X, y, 0 * y), "sample_weight is zero"),
        (LinearRegression(), (X, y, None, [1, 2]), "coef_init"),
        (LinearRegression(-1), (X, y), "alpha must be"),
        (LinearRegression(l1_ratio=2), (X, y), "l1_ratio must"),
        (LinearRegression(bounds=(1, 0)), (X, y), "bounds"),
        (LinearRegression(penalty_weights={"z": 1}), (X, y), "penalty_weights names 'z'"),
        (LinearRegression(method="newton"), (X, y), "method must be"),
        (LinearRegression(method="lbfgs", batch_size=8), (X, y), "batch_size cannot"),
        (LinearRegression(reduction="max"), (X, y), "reduction must"),
        (PoissonRegression(), (X, y - 1), "y must be at least 0"),
        (SigmoidNeuron(), (X, y + 1), "y must be from 0 to 1"),
        (LogisticRegression(), (X, 0 * y), "only one class"),
        (LogisticRegression(), (X, y, y), "only one class"),
        (LogisticRegression(), (X[:2], ["a", None]), "missing labels"),
        (LogisticRegression(0), (X, y), "C must be"),
        (LogisticRegression(class_weight={7: 1}), (X, y), "class_weight names 7"),
    ],
)
def test_bad_input_is_named_and_leaves_no_trace(model, arguments, message):
    before = dict(vars(model))
    with pytest.raises(InputError, match=message):
        model.fit(*arguments)
    assert vars(model) == before


def test_a_prediction_names_the_column_with_a_gap():
    frame = pd.DataFrame({"dose": [0.0, 1, 2, 3], "age": [30.0, 20, 50, 40]})
    model = LinearRegression().fit(frame, [1, 2, 3, 5])
    with pytest.raises(ValueError, match="NaN at row 2, column 'age'"):
        model.predict(frame.replace(50.0, np.nan))
