"""What scores mean, in plain NumPy: a saved model must predict without waiting for Numba to start."""

import numpy as np

from steepest.arrays import Array, Matrix, Vector


def mean_of(model: str, scores: Vector) -> Vector:
    with np.errstate(over="ignore"):
        if model == "neuron":
            return np.asarray(1 / (1 + np.exp(-scores)))
        return np.exp(scores) if model == "poisson" else scores


def raw_scores(scores: Matrix) -> Array:
    return scores.ravel() if scores.shape[1] == 1 else scores


def likeliest(scores: Matrix) -> Array:
    """The place of each row's likeliest class."""
    return (scores.ravel() > 0).view(np.int8) if scores.shape[1] == 1 else scores.argmax(axis=1)


def likeliest_class(classes: Array, scores: Matrix) -> Array:
    return np.asarray(classes[likeliest(scores)])


def log_probabilities(scores: Matrix) -> Matrix:
    """One column a class. A single column of scores is the second class's against the first."""
    if scores.shape[1] == 1:
        both = scores.T * np.array([[-1.0], [1.0]])
        return np.asarray((np.minimum(both, 0.0) - np.log1p(np.exp(-np.abs(scores.T)))).T)
    shifted = scores - scores.max(axis=1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))
