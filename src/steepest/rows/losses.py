"""The losses, each written once against the raw score `z`.

A formula returns the loss, its derivative by `z` (the residual), and a curvature that is never negative.
"""

from dataclasses import dataclass

import numpy as np

from steepest.arrays import Matrix, Vector
from steepest.jit import kernel, share
from steepest.rows.elementary import exp, expm1, log, log1p

SQUARED, LOGISTIC, POISSON, NEURON, SOFTMAX = range(5)

Terms = tuple[float, float, float]


@share
def sigmoids(z: float) -> tuple[float, float, float]:
    """`σ(z)`, `σ(−z)` and `exp(−|z|)`, each to full relative precision."""
    small = exp(-abs(z))
    large = 1.0 / (1.0 + small)
    return (large if z > 0 else small * large), (small * large if z > 0 else large), small


@share
def squared(y: float, z: float) -> Terms:
    """Half the squared error."""
    return 0.5 * (z - y) * (z - y), z - y, 1.0


@share
def logistic(y: float, z: float) -> Terms:
    """The log loss, for `y` of 0 or 1."""
    sign = 1.0 - 2.0 * y
    error = sign * z
    wrong, right, small = sigmoids(error)
    # The last term is zero, or NaN for an infinite score, which is how an infinite input is noticed.
    return (error if error > 0 else 0.0) + log1p(small) + (z - z), sign * wrong, wrong * right


@share
def poisson(y: float, z: float) -> Terms:
    """Half the deviance, `μ − y − y·log(μ/y)` with `μ = exp(z)`, kept precise for large counts."""
    log_ratio = z - log(y if y > 0 else 1.0)
    excess, mean = expm1(log_ratio), exp(z)
    return (y * (excess - log_ratio) if y > 0 else mean), (y * excess if y > 0 else mean), mean


@share
def neuron(y: float, z: float) -> Terms:
    """Half the squared error of `σ(z)`, with the Gauss-Newton curvature."""
    on, off, _ = sigmoids(z)
    error, slope = (1.0 - y) - off if z > 0 else on - y, on * off
    return 0.5 * error * error, error * slope, slope * slope


# Softmax is the log loss over classes numbered by `y`. Its curvature is `diag(p) − ppᵀ`, so `p` stands for it.
# A row goes through four stages, so that `exp` and `log` can be vectorised: below_top, exp, share_out, log_loss.


@share
def _below_top(scores: Matrix, i: int, out: Matrix) -> float:
    """Row `i`'s highest score. `out` receives each score less that."""
    top = float(scores[i, 0])
    for k in range(1, scores.shape[1]):
        top = max(top, scores[i, k])
    for k in range(scores.shape[1]):
        out[i, k] = scores[i, k] - top
    return top


@share
def _share_out(label: int, below: float, i: int, residuals: Matrix, shares: Matrix) -> float:
    """Scale row `i`'s shares to sum to one, and give the odds against `label`, whose score is `below` the top.

    Where those would overflow, it gives the loss itself, negated.
    """
    own, others = shares[i, label], 0.0
    shares[i, label] = 0.0
    for k in range(shares.shape[1]):
        others += shares[i, k]
    shares[i, label] = own
    inverse = 1.0 / (own + others)
    for k in range(shares.shape[1]):
        share = shares[i, k] * inverse
        shares[i, k], residuals[i, k] = share, share
    residuals[i, label] = -others * inverse
    return float(others / own) if own > 1e-300 else -below - log(others)


@share
def _log_loss(odds: float) -> float:
    return -odds if odds < 0 else log1p(odds) if not odds > 1 else log(1.0 + odds)


@share
def _exp_below_top(scores: Matrix, count: int, tops: Vector, out: Matrix) -> None:
    for i in range(count):
        tops[i] = _below_top(scores, i, out)
    flat = out.reshape(-1)
    for at in range(count * scores.shape[1]):
        flat[at] = exp(flat[at])


@share
def fill_terms(
    tag: int, y: Vector, weights: Vector, start: int, count: int, z: Vector, losses: Vector, r: Vector, h: Vector
) -> None:
    """The terms of `count` rows with one score each, weighted unless `weights` is empty.

    `y` and `weights` are read from `start`, and the other arrays from their beginning.
    """
    first = np.uint64(start)
    # One loop per loss, so that each is vectorised on its own.
    if tag == SQUARED:
        for i in range(count):
            losses[i], r[i], h[i] = squared(y[first + np.uint64(i)], z[i])
    elif tag == LOGISTIC:
        for i in range(count):
            losses[i], r[i], h[i] = logistic(y[first + np.uint64(i)], z[i])
    elif tag == POISSON:
        for i in range(count):
            losses[i], r[i], h[i] = poisson(y[first + np.uint64(i)], z[i])
    else:
        for i in range(count):
            losses[i], r[i], h[i] = neuron(y[first + np.uint64(i)], z[i])
    for i in range(count if weights.size else 0):
        weight = weights[first + np.uint64(i)]
        losses[i], r[i], h[i] = _weighed(losses[i], weight), _weighed(r[i], weight), _weighed(h[i], weight)


@share
def _weighed(term: float, weight: float) -> float:
    """A row without weight counts for nothing, even where its loss overflows."""
    return term * weight if weight else 0.0


@kernel
def apply_softmax(
    y: Vector, weights: Vector, scores: Matrix, losses: Vector, residuals: Matrix, shares: Matrix
) -> None:
    """As `fill_terms`, for the first `y.size` rows of scores."""
    _exp_below_top(scores, y.size, losses, shares)
    for i in range(y.size):
        losses[i] = _share_out(int(y[i]), losses[i] - scores[i, int(y[i])], i, residuals, shares)
    for i in range(y.size):
        losses[i] = _log_loss(losses[i])
    for i in range(weights.size):
        losses[i] = _weighed(losses[i], weights[i])
        for k in range(scores.shape[1]):
            residuals[i, k], shares[i, k] = (_weighed(residuals[i, k], weights[i]), _weighed(shares[i, k], weights[i]))


@kernel
def apply_terms(tag: int, y: Vector, weights: Vector, z: Vector, losses: Vector, r: Vector, h: Vector) -> None:
    fill_terms(tag, y, weights, 0, y.size, z, losses, r, h)


def apply_loss(
    tag: int, y: Vector, weights: Vector, scores: Matrix, losses: Vector, residuals: Matrix, curvatures: Matrix
) -> None:
    """Fill the first `y.size` rows of the last three arrays, weighted unless `weights` is empty."""
    if tag == SOFTMAX:
        apply_softmax(y, weights, scores, losses, residuals, curvatures)
    else:
        apply_terms(tag, y, weights, scores.ravel(), losses, residuals.ravel(), curvatures.ravel())


@share
def _mean_of(tag: int, z: float) -> float:
    """What a score predicts."""
    return z if tag == SQUARED else exp(z) if tag == POISSON else sigmoids(z)[0]


@kernel
def apply_mean(tag: int, scores: Vector) -> None:
    """Turn scores of one column into predicted means, in place."""
    for i in range(scores.size):
        scores[i] = _mean_of(tag, scores[i])


@kernel
def fill_probabilities(scores: Matrix, out: Matrix) -> None:
    """Each class's probability, from a score per class or from the log odds of the second of two."""
    if scores.shape[1] == 1:
        z, flat = scores.ravel(), out.ravel()
        for i in range(z.size):
            flat[2 * i + 1], flat[2 * i], _ = sigmoids(z[i])
        return
    _exp_below_top(scores, len(scores), np.empty(len(scores)), out)
    for i in range(len(scores)):
        total = 0.0
        for k in range(out.shape[1]):
            total += out[i, k]
        for k in range(out.shape[1]):
            out[i, k] /= total


@dataclass(frozen=True)
class Loss:
    """A loss by its tag. `width` is the number of scores that a row has."""

    tag: int
    width: int = 1

    @property
    def convex(self) -> bool:
        return self.tag != NEURON

    @property
    def quadratic(self) -> bool:
        return self.tag == SQUARED

    def link(self, mean: Vector) -> Vector:
        """The scores that predict `mean`, kept finite."""
        if self.tag == SQUARED:
            return mean
        logs: Vector = np.log(np.maximum(mean, 1e-300))
        if self.tag == POISSON:
            return logs
        return logs - (logs.mean() if self.tag == SOFTMAX else np.log(np.maximum(1 - mean, 1e-300)))

    def variance(self, mean: Vector) -> Vector:
        """A row's curvature by each score, where the model predicts `mean`."""
        if self.tag in (SQUARED, POISSON):
            return np.ones(1) if self.tag == SQUARED else mean
        return (mean * (1 - mean)) ** (2 if self.tag == NEURON else 1)

    def rarity(self, y: Vector, mean: Vector) -> Vector:
        """How much each row's target stands out, so that a sample can hold enough of the rare ones."""
        if self.tag == SOFTMAX:
            return (1 / np.maximum(mean, 1e-300))[y.astype(np.intp)]
        if self.tag == SQUARED or not self.variance(mean)[0] > 0:
            return np.ones_like(y)
        rest = 1.0 if self.tag == POISSON else (1 - y) * (1 / (1 - mean[0]))
        rarity: Vector = y * (1 / mean[0]) + rest
        return rarity
