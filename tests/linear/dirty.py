"""Large inputs on which a sampled Hessian and a predicted decrease go wrong."""

import numpy as np

from tests.linear.references import draw_targets

DIRT = (
    "clean", "stand_in", "huge_row", "huge_cell", "log_normal", "rare_indicators", "rare_positives", "periodic",
    "heavy_weights", "near_separable", "timestamp", "duplicate", "sorted", "correlated",
)  # fmt: skip


def dirty_table(kind, dirt, rows=200_000, columns=30, seed=0):
    """X, y, weights, and the C for a logistic fit."""
    rng = np.random.default_rng(seed)
    X, coef = rng.normal(size=(rows, columns)), rng.normal(size=columns) / np.sqrt(columns)
    weights, C = None, 1.0
    if dirt == "correlated":
        X = X @ (np.eye(columns) + 3 * rng.normal(size=(columns, 3)) @ rng.normal(size=(3, columns)))
        coef /= 20
    if dirt == "log_normal":
        X = np.exp(2 * X)
        coef /= 20
    if dirt == "rare_indicators":
        X[:, :5] = 0
        X[rng.integers(rows, size=25), np.repeat(np.arange(5), 5)] = 1
    scores = X @ coef
    if dirt == "rare_positives":
        scores -= 9 if kind == "logistic" else 17
    if dirt == "near_separable":
        scores, C = scores * (300 if kind == "logistic" else 4), 1e4
    y = draw_targets(kind, scores, rng)
    if dirt == "stand_in":
        X[rng.integers(rows, size=rows // 1000), 3] = 999999
    if dirt == "huge_row":
        X[rows // 3] = 1e9
    if dirt == "huge_cell":
        X[rows // 3, 2] = 1e9
    if dirt == "periodic":
        y = (np.arange(rows) % 10 == 3) * 1.0
        X[:, 0] += y
    if dirt == "heavy_weights":
        weights = np.ones(rows)
        weights[rng.integers(rows, size=10)] = 1e6
    if dirt == "timestamp":
        X[:, 0] = 1.6e9 + 86400 * X[:, 0]
    if dirt == "duplicate":
        X[:, 1], X[:, 2] = X[:, 0], 7.0
    if dirt == "correlated":
        X = X * 10 ** rng.uniform(-3, 4, columns) + 100
    if dirt == "sorted":
        X, y = X[np.argsort(y)], np.sort(y)
    return X, y, weights, C
