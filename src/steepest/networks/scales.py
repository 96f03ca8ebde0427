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
# A pretrained network's rates are this width over its own, so a large one is fine-tuned the more gently.
FINE_TUNING_WIDTH = 16
# Sides are sampled down to the second of these. A narrower matrix than the first shows nothing.
TESTED_SIDES = 16, 256
# A network is pretrained if most of its weights are in matrices with a correlation above this.
PRETRAINED = 0.1
# Training bridges a smaller mismatch of units than this by itself.
MISMATCH = 30.0


def initial_rates(library: Library, trained: Sequence[Tensor], frozen: Sequence[Tensor] = ()) -> list[float]:
    """The rate of each trained tensor. In a pretrained network, all but the new matrices step far less."""
    tensors = [*trained, *frozen]
    correlations = [_correlation(library, tensor) for tensor in tensors]
    tested = [(library.matrix_shape(t.shape), c) for t, c in zip(tensors, correlations, strict=True) if c is not None]
    factor = 1.0
    if sum(math.prod(shape) * (1 if correlation > PRETRAINED else -1) for shape, correlation in tested) > 0:
        factor = FINE_TUNING_WIDTH / max(min(shape) for shape, _ in tested)
    return [
        _rate(library, tensor) * (factor if tensor.ndim < 2 or correlation else 1.0)
        for tensor, correlation in zip(trained, correlations, strict=False)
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


def _correlation(library: Library, tensor: Tensor) -> float | None:
    """How far the matrix is from one of independent entries: 0 within chance, and None if there is no telling.

    Training correlates rows and columns. That raises the fourth moment of the singular values above the value that
    Marchenko and Pastur (1967) give for random matrices, and this is the relative excess.
    """
    least, most = TESTED_SIDES
    if tensor.ndim < 2 or min(shape := library.matrix_shape(tensor.shape)) < least:
        return None
    sample = tensor.reshape(shape)[:: math.ceil(shape[0] / most), :: math.ceil(shape[1] / most)]
    matrix = library.to_numpy(sample).astype(np.float64)
    if not np.ptp(matrix) > 0:
        return None
    matrix -= matrix.mean()
    gram, (rows, columns) = matrix @ matrix.T, matrix.shape
    excess = float(np.vdot(gram, gram) / gram.trace() ** 2 * matrix.size / (rows + columns + 1) - 1)
    return excess if excess > 5 / math.sqrt(matrix.size) else 0.0
