"""Unscaled inputs: the layer that reads them starts and steps as it would if they were standardised.

The inputs themselves are left alone, since the loss may use them elsewhere, and the model must take them afterwards.
"""

import numpy as np

from steepest.networks.libraries import Library, Tensor
from steepest.networks.network import Batch, InputLayer, Network
from steepest.networks.optimizers import Gradient
from steepest.networks.scales import MISMATCH
from steepest.validation import is_tensor

# A feature is unscaled if its size is over `LARGE`, its spread under `NARROW`, or its mean `FAR` spreads from 0.
LARGE, NARROW, FAR = 5.0, 0.02, 10.0
# Fewer rows than this do not show a spread.
FEWEST_ROWS = 16
# A feature's scale is at least this share of its range, or one that is seldom set would be blown up.
LEAST_SPREAD = 0.1
# Weights have learned something if their loss is lower by this share than on inputs from the wrong rows.
LEARNED = 0.1

Tensors = dict[int, Tensor]


def is_unscaled(array: Tensor) -> bool:
    """Whether any feature is large, or varies little by itself or for its distance from 0. Rows are the first axis."""
    try:
        values = np.asarray(array.detach().cpu().double() if is_tensor(array) else array)
    except (TypeError, RuntimeError):
        return False  # A sparse tensor.
    if values.dtype.kind not in "iuf" or not values.size:
        return False
    rows = values.reshape(len(values), -1).astype(float)
    if not len(rows := rows[np.isfinite(rows).all(axis=1)]):
        return False
    mean, spread = rows.mean(axis=0), rows.std(axis=0)
    narrow = rows[:, (spread > 0) & (spread < np.maximum(NARROW, np.abs(mean) / FAR))]
    # A feature that is seldom set, such as a pixel in a corner, has a small spread in any units.
    varies = np.median(np.abs(narrow - np.median(narrow, axis=0)), axis=0).any() if narrow.size else False
    return bool(np.hypot(mean, spread).max() > LARGE or (varies and len(rows) >= FEWEST_ROWS))


class Standardisation:
    """The linear map between the layer's own weights and those that give the same outputs on standardised inputs."""

    def __init__(self, network: Network, layer: InputLayer) -> None:
        self.library: Library = network.library
        self.weight, self.bias = layer.weight, layer.bias
        inputs = layer.inputs[np.isfinite(layer.inputs).all(axis=1)].astype(float)
        mean = inputs.mean(axis=0) * (self.bias is not None)
        spread = np.maximum(np.sqrt(np.square(inputs - mean).mean(axis=0)), LEAST_SPREAD * np.ptp(inputs, axis=0))
        # A feature that is constant in the sample may be as large as any other elsewhere.
        spread[np.ptp(inputs, axis=0) == 0] = np.abs(inputs).max()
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
        standard = self.converted(weights, to_standard=True)
        layer = [self.library.to_numpy(standard[i]) for i in (self.weight, self.bias) if i is not None]
        squares = [np.square(tensor, dtype=float) for tensor in layer]
        # Each unit's input is of about this size, and an initialisation makes it about 1.
        if sum(map(np.sum, squares)) / len(squares[0].sum(axis=self.summed)) < MISMATCH:
            return
        loss, mixed = float(network.loss(batch)), network.loss_on_wrong_rows(batch)
        network.restore(self.converted(weights, to_standard=False))
        rival = min(float(network.loss(batch)), np.inf if mixed is None else mixed)
        if loss < rival - LEARNED * abs(rival):
            network.restore(weights)
