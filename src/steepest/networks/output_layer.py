"""Fitting the output layer to the targets, where their units or their origin are far from those it was made for.

Every test compares losses on one batch, so the units of the loss itself do not matter.
"""

import math
from collections.abc import Callable

from steepest.networks.input_layer import Standardisation
from steepest.networks.libraries import Tensor
from steepest.networks.network import Batch, Network
from steepest.networks.optimizers import Gradient
from steepest.networks.scales import MISMATCH, root_mean_square

MOST_CANDIDATES = 8
# Scales are tried in steps of 2, out to where their squares overflow in single precision, and refined to its digits.
MOST_DOUBLINGS, MOST_HALVINGS = 60, 24

Weights = list[Tensor]


def fit_output_layer(
    network: Network, batch: Batch, rates: list[float], inputs: Standardisation | None
) -> list[float] | None:
    """The rates for the targets' units, or None if the network suits them as it is.

    An output layer that is far too large for the targets is also shrunk, and its bias is moved to a distant origin.
    """
    weights = network.snapshot()
    try:
        weights, fitted = _Probe(network, batch, rates, inputs).fitted(weights)
    finally:
        network.restore(weights)
    return fitted


def _scaled(tensors: Weights, chosen: list[int], factor: float) -> Weights:
    return [tensor * factor if i in chosen else tensor for i, tensor in enumerate(tensors)]


class _Probe:
    def __init__(self, network: Network, batch: Batch, rates: list[float], inputs: Standardisation | None) -> None:
        self.network, self.batch, self.rates, self.inputs = network, batch, rates, inputs

    def at(self, weights: Weights) -> tuple[float, Gradient]:
        self.network.restore(weights)
        self.network.seed(0)
        loss, gradient = self.network.gradient(self.batch)
        return float(loss), self.inputs.gradient(gradient) if self.inputs else gradient

    def fitted(self, weights: Weights) -> tuple[Weights, list[float] | None]:
        (loss, gradient), every = self.at(weights), list(range(len(self.rates)))
        # What one step at the full rates promises.
        norms = gradient.norms.tolist()
        fall = sum(self.rates[i] * norms[i] * math.sqrt(math.prod(weights[i].shape)) for i in every)
        too_large = loss > MISMATCH**2 * self.at(_scaled(weights, every, 0.0))[0] > 0
        if not (too_large or loss > MISMATCH * fall) or not (layer := self._output_layer(weights)):
            return weights, None
        if too_large and loss > MISMATCH**2 * (silent := self.at(_scaled(weights, layer, 0.0))[0]) > 0:
            factors = (0.5**power for power in range(MOST_DOUBLINGS))
            factor = next((f for f in factors if self.at(_scaled(weights, layer, f))[0] < 1.5 * silent), 1.0)
            return _scaled(weights, layer, factor), _scaled(self.rates, layer, factor)
        if biases := [i for i in layer if weights[i].ndim < 2]:
            weights = self._centred(weights, biases)
        return weights, _scaled(self.rates, layer, self._reach(self._line(weights, layer)) or 1.0)

    def _line(self, weights: Weights, chosen: list[int]) -> Callable[[float], Weights]:
        """The weights after any number of steps down the gradient of the chosen tensors, each at its rate."""
        library, tensors = self.network.library, self.at(weights)[1].tensors
        steps = {i: tensor for i in chosen if (tensor := tensors[i]) is not None}
        steps = {i: step * (-self.rates[i] / (root_mean_square(library, step) or 1.0)) for i, step in steps.items()}
        steps = self.inputs.own(steps) if self.inputs else steps
        return lambda count: [
            library.added([library.copy(tensor)], [count * steps[i]])[0] if i in steps else tensor
            for i, tensor in enumerate(weights)
        ]

    def _reach(self, line: Callable[[float], Weights]) -> float:
        """About how many steps give half of the fall along the line, or 0 if that is no mismatch."""
        losses = [self.at(line(0))[0]]
        for power in range(MOST_DOUBLINGS):
            losses.append(self.at(line(2.0**power))[0])
            if not losses[-1] <= losses[-2] + 1e-6 * abs(losses[0]):
                break
        halfway = (losses[0] + min(losses[:-1])) / 2
        reach = 2.0 ** next((power for power, loss in enumerate(losses) if loss <= halfway), 0)
        return reach if reach > MISMATCH else 0.0

    def _centred(self, weights: Weights, biases: list[int]) -> Weights:
        """Targets such as years lie far from 0 for their spread, and steps that reach them are too coarse to fit."""
        line = self._line(weights, biases)
        if not (count := self._reach(line)):
            return weights
        step, least = 2 * count, self.at(line(count))[0]
        for _ in range(MOST_HALVINGS):
            trials = [(self.at(line(trial))[0], trial) for trial in (count - step, count + step)]
            (least, count), step = min((least, count), *trials), step / 2
        return line(count)

    def _output_layer(self, weights: Weights) -> list[int]:
        """The one matrix, with its bias, that still has a gradient when it is zero. Empty if there is none such.

        A matrix of zeros passes no gradient back to the layers before it.
        """
        count = len(self.rates)
        if not (candidates := [i for i in range(count) if weights[i].ndim > 1]):
            return list(range(count))
        # With biases of zero, the layers after the matrix would get no input, and so no gradient either.
        lifted = [tensor + 0.1 if i < count and tensor.ndim < 2 else tensor for i, tensor in enumerate(weights)]
        for _ in range(MOST_CANDIDATES):
            tried = candidates.pop()
            alive = [i for i, norm in enumerate(self.at(_scaled(lifted, [tried], 0.0))[1].norms.tolist()) if norm > 0]
            if [i for i in alive if weights[i].ndim > 1] == [tried]:
                return alive
            if not (candidates := [i for i in candidates if i in alive]):
                break
        return []
