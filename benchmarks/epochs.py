"""Stochastic epochs at a fixed rate. Our time includes the loss after each epoch and the verdict."""

import numpy as np
from sklearn import linear_model

import steepest
from benchmarks import data
from benchmarks.race import Row, fastest, timed

EPOCHS = 3


def _ours(X, y, **options):
    return timed(lambda: steepest.LogisticRegression(lr=1e-3, tol=0, max_iter=EPOCHS, **options).fit(X, y))[0]


def _sgd(workload, X, y):
    options = {"alpha": 1 / len(y), "learning_rate": "constant", "eta0": 1e-3, "tol": None, "max_iter": EPOCHS}
    rivals = {"SGDClassifier": lambda: linear_model.SGDClassifier("log_loss", **options).fit(X, y)}
    return Row(f"{EPOCHS} SGD epochs, {workload}", _ours(X, y, method="sgd"), *fastest(rivals), 2)


def sgd_dense():
    X, scores = data.columns(500_000, 100)
    return _sgd("500,000 × 100", X, data.labels(scores))


def sgd_sparse():
    return _sgd("tf-idf CSR, 200,000 × 50,000", *data.words())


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
    return Row(workload, seconds, *fastest({"optax under jit and scan": rival}), 1.5)


def adam_32():
    return _adam(32)


def adam_256():
    return _adam(256)


RACES = [sgd_dense, sgd_sparse, adam_32, adam_256]
