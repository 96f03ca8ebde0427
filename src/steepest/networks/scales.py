"""The size of each tensor's steps, from the weights that training starts with."""

import math
from collections.abc import Sequence

import numpy as np

from steepest.networks.libraries import Library, Tensor

# A matrix's rate is this share of the root mean square of its entries.
RELATIVE_RATE = 0.25
VECTOR_RATE = 0.025
# A step's effect on a layer's outputs grows with its width, so wider layers than this step less.
BASE_WIDTH = 96
FINE_TUNING = 1 / 30
# The largest singular value of a matrix of independent entries is close to `std * (√rows + √columns)`
# (Marchenko and Pastur, 1967). Training lifts it well above that.
RANDOM, LEARNED = 1.1, 1.5
NARROWEST_TESTED = 16
POWER_ITERATIONS = 6


def initial_rates(library: Library, trained: Sequence[Tensor], frozen: Sequence[Tensor] = ()) -> list[float]:
    """The rate of each trained tensor. In a pretrained network, all but the new matrices step far less."""
    tensors = [*trained, *frozen]
    spikes = [_spike(library, tensor) for tensor in tensors]
    votes = [
        math.prod(t.shape) * (1 if spike > LEARNED else -1) for t, spike in zip(tensors, spikes, strict=True) if spike
    ]
    pretrained = sum(votes) > 0
    return [
        _rate(library, tensor) * (FINE_TUNING if pretrained and (tensor.ndim < 2 or spike > RANDOM) else 1)
        for tensor, spike in zip(trained, spikes, strict=False)
    ]


def root_mean_square(library: Library, tensor: Tensor) -> float:
    return float(library.norms([library.widened(tensor)])[0]) / math.sqrt(math.prod(tensor.shape))


def _rate(library: Library, tensor: Tensor) -> float:
    size = root_mean_square(library, tensor)
    if tensor.ndim < 2:
        return VECTOR_RATE * max(size, 1.0)
    narrow, wide = sorted(library.matrix_shape(tensor.shape))
    # Few of a vocabulary's rows take part in any one step, so the long side counts only up to a point.
    width = math.sqrt(narrow * min(wide, 4 * narrow))
    # A matrix that starts at or near zero takes the size of a cautious initialisation.
    return RELATIVE_RATE * max(size, 0.3 / math.sqrt(wide)) * min(1.0, BASE_WIDTH / width)


def _spike(library: Library, tensor: Tensor) -> float:
    """The largest singular value over that of a random matrix, or 0 for a tensor too small or constant to tell."""
    if tensor.ndim < 2 or min(shape := library.matrix_shape(tensor.shape)) < NARROWEST_TESTED:
        return 0.0
    matrix = library.widened(tensor).reshape(shape)
    matrix = matrix - matrix.mean()
    if not (deviation := root_mean_square(library, matrix)) > 1e-4 * root_mean_square(library, tensor):
        return 0.0
    matrix /= deviation * sum(map(math.sqrt, shape))
    vector = library.from_numpy(np.random.default_rng(0).normal(size=shape[1]), matrix)
    for _ in range(POWER_ITERATIONS):
        vector = (matrix @ (vector / library.xp.linalg.norm(vector))) @ matrix
    return math.sqrt(float(library.xp.linalg.norm(vector)))
