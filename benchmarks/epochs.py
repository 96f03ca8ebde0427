"""Stochastic epochs at a fixed rate.

Both sides use the same type of number, shuffle the rows for each epoch, and may use every core. Our time also includes
the loss and gradient at the start and after each epoch, and the verdict; no peer computes those.
"""

import tempfile
from pathlib import Path

import numpy as np
from sklearn import datasets, linear_model

import steepest
from benchmarks import data
from benchmarks.race import Row, fastest, timed

EPOCHS = 3


def _ours(X, y, **options):
    return timed(lambda: steepest.LogisticRegression(lr=1e-3, tol=0, max_iter=EPOCHS, **options).fit(X, y))[0]


def _sgd(workload, X, y, target=2, l1_ratio=0.0, note=""):
    options = {"alpha": 1 / len(y), "learning_rate": "constant", "eta0": 1e-3, "tol": None, "max_iter": EPOCHS}
    peer = linear_model.SGDClassifier("log_loss", penalty="l1" if l1_ratio else "l2", **options)
    seconds = _ours(X, y, method="sgd", l1_ratio=l1_ratio)
    rival = fastest({"SGDClassifier": lambda: peer.fit(X, y)})
    return Row(f"{EPOCHS} SGD epochs, {workload}", seconds, *rival, target, note or "the peer has one thread")


def sgd_dense():
    X, scores = data.columns(500_000, 100)
    return _sgd("500,000 × 100", X, data.labels(scores))


def sgd_fortran():
    X, scores = data.columns(500_000, 100)
    note = "the peer copies X, and we copy an eighth at a time"
    return _sgd("500,000 × 100 in Fortran order", np.asfortranarray(X), data.labels(scores), None, note=note)


def sgd_sparse():
    return _sgd("tf-idf CSR, 200,000 × 50,000", *data.words())


def sgd_sparse_l1():
    return _sgd("the same CSR with an L1 penalty", *data.words(), None, l1_ratio=1.0)


def vowpal_wabbit():
    from vowpalwabbit import Workspace

    X, y = data.words()
    with tempfile.TemporaryDirectory() as folder:
        text, cache = Path(folder, "rows"), Path(folder, "cache")
        datasets.dump_svmlight_file(X, 2 * y - 1, str(text))
        with text.open() as lines, text.with_suffix(".vw").open("w") as out:
            out.writelines(line.replace(" ", " | ", 1) for line in lines)
        flags = f"--quiet --sgd --loss_function logistic -l 1e-3 --power_t 0 -b 16 --holdout_off --passes {EPOCHS}"
        arguments = [*flags.split(), "--data", str(text.with_suffix(".vw")), "--cache_file", str(cache)]
        # The warm-up writes the cache, which is all that the timed runs read.
        rival = fastest({"Vowpal Wabbit": lambda: Workspace(arg_list=arguments).finish()})
    seconds = _ours(X, y, method="sgd", shuffle=False, C=np.inf)
    note = "no penalty; the peer takes no arrays, so it decodes its binary cache, on a second thread"
    return Row(f"{EPOCHS} SGD epochs, the same CSR unshuffled", seconds, *rival, None, note)


def _pieces(workload, X, y, size):
    pieces = [(X[low : low + size], y[low : low + size]) for low in range(0, 50 * size, size)]

    def stream(model):
        for rows, labels in pieces:
            model.partial_fit(rows, labels, classes=[0, 1])

    seconds = timed(lambda: stream(steepest.LogisticRegression(method="sgd")))[0]
    rival = fastest({"SGDClassifier": lambda: stream(linear_model.SGDClassifier("log_loss"))})
    return Row(f"50 calls of partial_fit, {workload}", seconds, *rival, None, "each side chooses its own rate")


def partial_fit():
    X, scores = data.columns(50_000, 100)
    dense = _pieces("1,000 × 100 each", X, data.labels(scores), 1000)
    return [dense, _pieces("tf-idf CSR, 1,000 × 50,000 each", *data.words(50_000), 1000)]


def _adam(batch_size):
    import jax
    import optax

    jax.config.update("jax_enable_x64", True)
    X, scores = data.columns(499_968, 100)
    y, adam = data.labels(scores), optax.adam(1e-3)

    def loss(model, rows, labels):
        each = optax.sigmoid_binary_cross_entropy(rows @ model[0] + model[1], labels)
        return each.mean() + 0.5 * model[0] @ model[0] / len(y)

    @jax.jit
    def epoch(carry, X, y, order):
        def step(carry, rows):
            updates, state = adam.update(jax.grad(loss)(carry[0], X[rows], y[rows]), carry[1])
            return (optax.apply_updates(carry[0], updates), state), None

        return jax.lax.scan(step, carry, order.reshape(-1, batch_size))[0]

    on_device = jax.numpy.asarray(X), jax.numpy.asarray(y)

    def rival():
        model = jax.numpy.zeros(100), jax.numpy.zeros(())
        carry, rng = (model, adam.init(model)), np.random.default_rng(0)
        for _ in range(EPOCHS):
            carry = epoch(carry, *on_device, rng.permutation(len(y)))
        return jax.block_until_ready(carry)

    seconds = _ours(X, y, method="adam", batch_size=batch_size)
    workload = f"{EPOCHS} Adam epochs, 499,968 × 100, batches of {batch_size}"
    note = "float64; the peer's compilation and its copy of X are not timed"
    return Row(workload, seconds, *fastest({"optax under jit and scan": rival}), 1.5, note)


def adam_32():
    return _adam(32)


def adam_256():
    return _adam(256)


RACES = [sgd_dense, sgd_fortran, sgd_sparse, sgd_sparse_l1, vowpal_wabbit, adam_32, adam_256, partial_fit]
