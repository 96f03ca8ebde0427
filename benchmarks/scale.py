"""Fits on a Dask cluster, from a stream and from a large CSV. Each function gives rows of the table."""

import compileall
import json
import pickle
import statistics
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import steepest
from benchmarks import data, peers
from benchmarks.race import ACCURACY, TOLERANCES, Row, race

SGD_PASSES = 3
# A child's peak memory starts at its parent's, so a small process stands between.
MEASURE = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
output = subprocess.run([sys.executable, *sys.argv[1:]], stdout=subprocess.PIPE, check=True).stdout
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(json.dumps([time.perf_counter() - start, peak / 1e6, json.loads(output or "null")]))
"""
# Averaging at a small constant rate comes far closer than the default schedule.
PARTIAL_FIT = """
import json, sys
import numpy as np, pyarrow.parquet
from sklearn.linear_model import SGDClassifier
file = pyarrow.parquet.ParquetFile(sys.argv[1], pre_buffer=False, buffer_size=2**14)
model = SGDClassifier(
    "log_loss", alpha=1 / file.metadata.num_rows, learning_rate="constant", eta0=1e-3, average=True
)
for _ in range(int(sys.argv[2])):
    for batch in file.iter_batches(10_000):
        model.partial_fit(np.asarray(batch.drop_columns("y").to_tensor()), batch["y"].to_numpy(), [0, 1])
print(json.dumps([model.coef_.tolist(), model.intercept_.tolist()]))
"""
PANDAS = """
import sys
import pandas as pd
from sklearn.linear_model import LogisticRegression
X = pd.read_csv(sys.argv[1], engine=sys.argv[2])
y = X.pop("y")
if len(words := X.select_dtypes(exclude="number").columns):
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.preprocessing import OneHotEncoder
    categories = OneHotEncoder(drop="first"), list(words)
    X = make_column_transformer(categories, remainder=SimpleImputer(add_indicator=True)).fit_transform(X)
LogisticRegression().fit(X, y)
"""


def _process(*words, runs=3):
    """The median seconds of a Python process, its peak memory in MB, and the JSON that it prints."""
    command = [sys.executable, "-c", MEASURE, *map(str, words)]
    seconds, peaks, answers = zip(*(json.loads(subprocess.check_output(command)) for _ in range(runs)), strict=True)
    return statistics.median(seconds), max(peaks), answers[0]


def _fit(path, *flags, runs=3):
    # pip leaves bytecode, as the peers have; a checkout under PYTHONDONTWRITEBYTECODE would have none.
    compileall.compile_dir(Path(steepest.__file__).parent, quiet=1)
    return _process("-m", "steepest", "fit", path, "--target", "y", "--json", *flags, runs=runs)


def traffic(fit):
    """For each round of the scheduler, the pickled bytes of one partition's task and of the whole answer."""
    from steepest.rows.sources.partitions import Partitions

    rounds, reduce = [], Partitions.reduce

    def counted(partitions, combine):
        answer = reduce(partitions, combine)
        rounds.append([len(pickle.dumps(each, 5)) for each in (partitions.graph[partitions.keys[0]], answer)])
        return answer

    with mock.patch.object(Partitions, "reduce", counted):
        fit()
    return np.array(rounds)


def _scattered(array, count=8):
    """The partitions are dealt to the workers in turn, so that those of X and y lie together."""
    import dask.array as da
    from distributed import get_client

    client, parts = get_client(), np.array_split(array, count)
    workers = cycle(sorted(client.nthreads()))
    futures = [client.scatter(part, next(workers), hash=False) for part in parts]
    return da.concatenate(
        [da.from_delayed(each, part.shape, part.dtype) for each, part in zip(futures, parts, strict=True)]
    ).persist()


def _on_cluster(workload, X, y, solvers):
    from dask_glm.estimators import LogisticRegression

    rows, targets = _scattered(X), _scattered(y)

    def fit():
        return steepest.LogisticRegression(np.inf).fit(rows, targets)

    # dask-glm's Newton takes no penalty, so nobody has one.
    rivals = {
        f"dask-glm {solver}": lambda tol, solver=solver: LogisticRegression(
            solver=solver, tol=tol * (len(y) / 100 if solver == "lbfgs" else 10), lamduh=0.0
        ).fit(rows, targets)
        for solver in solvers
    }
    row = race(workload, fit, rivals, peers.loss_function("logistic", X, y), 5)
    rounds = traffic(fit)
    row.note += f", {len(rounds)} rounds, {rounds[:, 1].sum() / 1e6:.0f} MB of {X.nbytes / 1e6:.0f} travel"
    return row


def cluster():
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 40}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as workers, Client(workers):
        X, scores = data.columns(1_000_000, 50)
        rows = [_on_cluster("Two Dask workers, logistic, 1,000,000 × 50", X, data.labels(scores), ["newton", "lbfgs"])]
        X, scores = data.columns(1_000_000, 50, "correlated")
        return [*rows, _on_cluster("The same, correlated and unscaled", X, data.labels(scores), ["newton"])]


def stream():
    X = np.random.default_rng(0).standard_normal((100, 2_000_000)).T
    y = data.labels(X @ np.random.default_rng(2).normal(0, 0.15, 100))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.parquet")
        columns = {f"x{place}": column for place, column in enumerate(X.T)}
        pyarrow.parquet.write_table(pa.table(columns | {"y": y.astype(int)}), path)
        seconds, peak, fit = _fit(path, "--memory", "300MB")
        peer_seconds, peer_peak, (coef, intercept) = _process("-c", PARTIAL_FIT, path, SGD_PASSES)
    reached = SimpleNamespace(coef_=np.array(coef), intercept_=np.array(intercept))
    excess = peers.loss_function("logistic", X, y, None, 1 / len(y))(reached) / fit["loss"] - 1
    note = (
        f"{fit['evaluations']} passes, {peak:.0f} MB at the peak; the peer is stopped after "
        f"{SGD_PASSES} passes, {excess:.0e} above the optimum, {peer_peak:.0f} MB"
    )
    workload = "1.6 GB of Parquet with --memory 300MB, whole process"
    return Row(workload, seconds, "SGDClassifier.partial_fit", peer_seconds, 1.5, note)


@contextmanager
def _as_csv(columns):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv")
        table = pa.Table.from_pandas(pd.DataFrame(columns).round(6))
        pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_style="none"))
        yield path


def _against_pandas(workload, path, ours, runs):
    seconds, peak, fit = ours
    rivals = {engine: _process("-c", PANDAS, path, engine, runs=runs) for engine in ("c", "pyarrow")}
    engine = min(rivals, key=rivals.get)
    peer_seconds, peer_peak, _ = rivals[engine]
    note = f"{fit['evaluations']} passes, {peak:.0f} MB at the peak against {peer_peak:.0f}"
    return Row(workload, seconds, f"pandas ({engine}) with scikit-learn", peer_seconds, 1.5, note)


def _vowpal_wabbit(path, names, y, *flags):
    """Its seconds and its log loss on the very same CSV. Only the training is timed."""
    model, scores = path.with_suffix(".vw"), path.with_suffix(".scores")
    reading = ["-m", "vowpalwabbit", "--quiet", "--csv", "--csv_header", ",".join([*names, "_label"]), "-d", path]
    logistic = ["--loss_function", "logistic", "--logistic_min", 0, "--logistic_max", 1, "--predict_only_model"]
    seconds = _process(*reading, *logistic, *flags, "-f", model)[0]
    _process(*reading, *logistic, "-t", "-i", model, "-r", scores, runs=1)
    raw = np.loadtxt(scores)
    return seconds, np.mean(np.logaddexp(0, raw) - y * raw)


def _against_vowpal_wabbit(path, names, y, ours):
    """Its L-BFGS at the loosest tolerance that arrives, and its default of one online pass, which does not."""
    seconds, _, fit = ours
    lbfgs = ["--bfgs", "--l2", 1, "--passes", 50, "--holdout_off", "-k", "--cache_file", path.with_suffix(".cache")]
    for tolerance in TOLERANCES:
        peer_seconds, loss = _vowpal_wabbit(path, names, y, *lbfgs, "--termination", tolerance)
        if (excess := loss / fit["log_loss"] - 1) <= ACCURACY:
            break
    note = f"it reads the same CSV, and ends {excess:.0e} above the optimum"
    arrived = Row("The same against Vowpal Wabbit", seconds, "vw --bfgs", peer_seconds, 1.5, note)
    peer_seconds, loss = _vowpal_wabbit(path, names, y)
    note = f"the peer does not arrive: it ends {loss / fit['log_loss'] - 1:.0e} above the optimum"
    return [arrived, Row("The same against one pass of Vowpal Wabbit", seconds, "vw", peer_seconds, None, note)]


def numeric_csv():
    X, scores = data.columns(425_000, 50)
    columns, y = {f"x{place}": column for place, column in enumerate(X.T)}, data.labels(scores)
    with _as_csv(columns | {"y": y}) as path:
        ours = _fit(path, runs=7)
        row = _against_pandas("A 200 MB CSV of numbers to a model, whole process", path, ours, runs=7)
        return [row, *_against_vowpal_wabbit(path, columns, y, ours)]


def mixed_csv():
    X, scores = data.columns(2_150_000, 8)
    rng = np.random.default_rng(2)
    X[rng.random(len(X)) < 0.01, 0] = np.nan
    columns = {f"x{place}": column for place, column in enumerate(X.T)}
    for count in (5, 20, 200):
        codes = rng.integers(count, size=len(X))
        columns[f"c{count}"] = np.array([f"lv{code}" for code in range(count)], object)[codes]
        scores += rng.normal(0, 0.3, count)[codes]
    columns["y"] = np.where(data.labels(scores), "yes", "no")
    with _as_csv(columns) as path:
        return _against_pandas("A 200 MB CSV with categories and missing values", path, _fit(path), runs=2)


RACES = [cluster, stream, numeric_csv, mixed_csv]
