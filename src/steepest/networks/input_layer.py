"""Inputs in large units: the layer that reads them starts and steps as it would if they were standardised.

The inputs themselves are left alone, since the loss may use them elsewhere, and the model must take them afterwards.
"""

import numpy as np

from steepest.arrays import Array
from steepest.networks.libraries import Library, Tensor
from steepest.networks.network import Batch, InputLayer, Network
from steepest.networks.optimizers import Gradient
from steepest.networks.scales import MISMATCH
from steepest.validation import is_tensor

# A feature's scale is at least this share of its range, or one that is seldom set would be blown up.
LEAST_SPREAD = 0.1
# Weights have learned something if their loss is lower by this share than on inputs from the wrong rows.
LEARNED = 0.1

Tensors = dict[int, Tensor]


def size_of(inputs: Array) -> float:
    """The root mean square of the largest feature, in `[rows, features]`."""
    return float(np.sqrt(np.square(np.nan_to_num(inputs, posinf=0.0, neginf=0.0), dtype=float).mean(axis=0)).max())


def size_of_array(array: Tensor) -> float:
    """The same for an array of a batch, or 0 if it is not a dense one of real numbers."""
    try:
        values = np.asarray(array.detach().cpu().double() if is_tensor(array) else array)
    except (TypeError, RuntimeError):
        return 0.0
    return size_of(values.reshape(len(values), -1)) if values.dtype.kind in "iuf" and values.size else 0.0


class Standardisation:
    """The linear map between the layer's own weights and those that give the same outputs on standardised inputs."""

    def __init__(self, network: Network, layer: InputLayer) -> None:
        self.library: Library = network.library
        self.weight, self.bias = layer.weight, layer.bias
        inputs = layer.inputs[np.isfinite(layer.inputs).all(axis=1)].astype(float)
        mean = inputs.mean(axis=0) * (self.bias is not None)
        spread = np.maximum(np.sqrt(np.square(inputs - mean).mean(axis=0)), LEAST_SPREAD * np.ptp(inputs, axis=0))
        # A feature that is constant in the sample may be as large as any other elsewhere.
        spread[np.ptp(inputs, axis=0) == 0] = size_of(inputs)
        like = self.library.widened(network.parameters[self.weight])
        shape = [-1 if axis == layer.axis else 1 for axis in range(like.ndim)]
        self.mean, self.spread = (self.library.from_numpy(values.reshape(shape), like) for values in (mean, spread))
        self.summed = tuple(axis for axis in range(like.ndim) if axis != 1 - layer.axis)
        self.bias_shape = [1 if axis in self.summed else -1 for axis in range(like.ndim)]

    def standard(self, own: Tensors) -> Tensors:
        return self._mapped(own, self.spread, self.mean)

    def own(self, standard: Tensors) -> Tensors:
        return self._mapped(standard, 1 / self.spread, -self.mean / self.spread)

    def _mapped(self, tensors: Tensors, factor: Tensor, shift: Tensor) -> Tensors:
        if (weight := tensors.get(self.weight)) is None:
            return tensors
        mapped = {**tensors, self.weight: weight * factor}
        if self.bias in tensors:
            mapped[self.bias] = tensors[self.bias] + (weight * shift).sum(axis=self.summed)
        return mapped

    def gradient(self, gradient: Gradient) -> Gradient:
        """By the standard weights. The whole norm stays, since `clip` is in the user's units."""
        tensors = list(gradient.tensors)
        if (part := tensors[self.weight]) is None:
            return gradient
        if self.bias is not None and (by_bias := tensors[self.bias]) is not None:
            part = part - by_bias.reshape(self.bias_shape) * self.mean
        tensors[self.weight] = part / self.spread
        return Gradient(tensors, Gradient.of(self.library, tensors).norms, gradient.norm)

    def converted(self, weights: list[Tensor], to_standard: bool) -> list[Tensor]:
        """A snapshot, mapped one way or the other."""
        library = self.library
        given = {i: library.widened(weights[i]) for i in (self.weight, self.bias) if i is not None}
        mapped = self.standard(given) if to_standard else self.own(given)
        return [library.from_numpy(library.to_numpy(mapped[i]), t) if i in mapped else t for i, t in enumerate(weights)]

    def fit_start(self, network: Network, batch: Batch) -> None:
        """Take new weights to be meant for standardised inputs. Those trained on these inputs stay as they are."""
        weights = network.snapshot()
        standard = self.library.to_numpy(self.converted(weights, to_standard=True)[self.weight])
        # Each unit's input is of about this size, and an initialisation makes it about 1.
        if np.square(standard, dtype=float).sum(axis=self.summed).mean() < MISMATCH:
            return
        loss, mixed = float(network.loss(batch)), network.loss_on_wrong_rows(batch)
        network.restore(self.converted(weights, to_standard=False))
        rival = min(float(network.loss(batch)), np.inf if mixed is None else mixed)
        if loss < rival - LEARNED * abs(rival):
            network.restore(weights)
