"""The kernels that give each thread one row or one number. They run on the GPU."""

from typing import Any

import numpy as np
from cupyx import jit

from steepest.rows.elementary import exp
from steepest.rows.losses import below_top, log_loss, mean_of, share_out, sigmoids, squared, weighed

formula = squared
"""Each launch of `terms` puts its own loss here."""

# The constants of SplitMix64 (Steele, Lea and Flood, 2014).
STRIDE, FIRST_MIXER, SECOND_MIXER = map(np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))


def _number() -> int:
    return int(jit.blockIdx.x) * int(jit.blockDim.x) + int(jit.threadIdx.x)


def terms(y: Any, weights: Any, scores: Any, losses: Any, residuals: Any, curvatures: Any) -> None:
    i = _number()
    if i < y.size:
        loss, r, h = formula(y[i], scores[i, 0])
        weight = weights[i] if weights.size else 1.0
        losses[i], residuals[i, 0], curvatures[i, 0] = weighed(loss, weight), weighed(r, weight), weighed(h, weight)


def _exp_below_top(scores: Any, i: int, out: Any) -> float:
    top = below_top(scores, i, out)
    for k in range(out.shape[1]):
        out[i, k] = exp(out[i, k])
    return top


def softmax_terms(y: Any, weights: Any, scores: Any, losses: Any, residuals: Any, shares: Any) -> None:
    i = _number()
    if i < y.size:
        label, weight = int(y[i]), weights[i] if weights.size else 1.0
        below = _exp_below_top(scores, i, shares) - scores[i, label]
        losses[i] = weighed(log_loss(share_out(label, below, i, residuals, shares)), weight)
        for k in range(scores.shape[1] if weights.size else 0):
            residuals[i, k], shares[i, k] = weighed(residuals[i, k], weight), weighed(shares[i, k], weight)


def means(tag: int, scores: Any) -> None:
    i = _number()
    if i < scores.size:
        scores[i] = mean_of(tag, scores[i])


def probabilities(scores: Any, out: Any) -> None:
    """As the CPU's `fill_probabilities`."""
    i = _number()
    if i < scores.shape[0] and scores.shape[1] == 1:
        out[i, 1], out[i, 0], _ = sigmoids(scores[i, 0])
    elif i < scores.shape[0]:
        _exp_below_top(scores, i, out)
        total = 0.0
        for k in range(out.shape[1]):
            total += out[i, k]
        for k in range(out.shape[1]):
            out[i, k] /= total


def take(X: Any, rows: Any, out: Any) -> None:
    at = _number()
    if at < out.size:
        i = at // X.shape[1]
        out[i, at - i * X.shape[1]] = X[rows[i], at - i * X.shape[1]]


def gather(X: Any, members: Any, centre: Any, factors: Any, out: Any) -> None:
    """`out[i, slot] = (X[i, members[slot]] − centre[slot])·factors[i]`, for at most 2³² numbers."""
    at = _number()
    if at < factors.size * members.size:
        i = int(np.uint32(at) // np.uint32(members.size))
        slot = at - i * members.size
        out[i, slot] = (X[i, members[slot]] - centre[slot]) * factors[i]


def uniform(seed: Any, out: Any) -> None:
    """Random numbers in [0, 1), each a function of its place alone."""
    i = _number()
    if i < out.size:
        bits = seed + np.uint64(i) * STRIDE
        bits = (bits ^ (bits >> np.uint64(30))) * FIRST_MIXER
        bits = (bits ^ (bits >> np.uint64(27))) * SECOND_MIXER
        out[i] = float((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53
