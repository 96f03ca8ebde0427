"""Fitting the output layer's scale to the targets, where their units are far from those that it was made for."""

import math

from steepest.networks.libraries import Tensor
from steepest.networks.network import Batch, Network
from steepest.networks.scales import root_mean_square

# Training bridges a smaller mismatch than this by itself.
MISMATCH = 30.0
MOST_CANDIDATES = 8
# Scales are tried in steps of 2, out to the limits of single precision's squares.
MOST_DOUBLINGS = 60


def fit_output_scale(network: Network, batch: Batch, rates: list[float]) -> list[float]:
    """The rates for the targets' units. An output layer that is far too large for them is shrunk as well.

    Both tests are ratios of losses, so the units of the loss itself do not matter.
    """
    start = network.snapshot()
    try:
        layer, shrink, growth = _measured(network, batch, start, rates)
    finally:
        network.restore(start)
    network.restore(_scaled(start, layer, shrink))
    return [rate * shrink * growth if i in layer else rate for i, rate in enumerate(rates)]


def _scaled(weights: list[Tensor], chosen: list[int], factor: float) -> list[Tensor]:
    return [tensor * factor if i in chosen else tensor for i, tensor in enumerate(weights)]


def _measured(
    network: Network, batch: Batch, start: list[Tensor], rates: list[float]
) -> tuple[list[int], float, float]:
    """The tensors of the output layer, the factor on their values, and a further factor on their rates."""

    def loss_at(weights: list[Tensor]) -> float:
        network.restore(weights)
        network.seed(0)
        return float(network.gradient(batch)[0])

    network.seed(0)
    value, gradient = network.gradient(batch)
    loss, norms = float(value), gradient.norms.tolist()
    # The fall of the loss that one step at the full rate promises.
    fall = sum(rate * norm * math.sqrt(math.prod(t.shape)) for rate, norm, t in zip(rates, norms, start, strict=False))
    too_small = loss > MISMATCH * fall
    too_large = loss > MISMATCH**2 * loss_at(_scaled(start, list(range(len(rates))), 0.0)) > 0
    layer = _output_layer(network, batch, start) if too_small or too_large else []
    if not layer:
        return [], 1.0, 1.0
    silent = loss_at(_scaled(start, layer, 0.0))
    if too_large and loss > MISMATCH**2 * silent > 0:
        factors = (0.5**power for power in range(MOST_DOUBLINGS))
        return layer, next((f for f in factors if loss_at(_scaled(start, layer, f)) < 1.5 * silent), 1.0), 1.0
    # Step on that layer alone, doubling for as long as the loss falls. A large constant in the loss stops this early.
    network.restore(start)
    network.seed(0)
    library, tensors = network.library, network.gradient(batch)[1].tensors
    steps = {i: tensors[i] * (rates[i] / (root_mean_square(library, tensors[i]) or 1.0)) for i in layer}
    losses = [loss]
    for power in range(MOST_DOUBLINGS):
        moved = library.added([library.copy(start[i]) for i in layer], [steps[i] * -(2.0**power) for i in layer])
        losses.append(loss_at([moved[layer.index(i)] if i in layer else t for i, t in enumerate(start)]))
        if not losses[-1] <= losses[-2] + 1e-6 * abs(loss):
            break
    halfway = (loss + min(losses[:-1])) / 2
    reach = 2.0 ** next(power for power, each in enumerate(losses) if each <= halfway)
    return layer, 1.0, reach if reach > MISMATCH else 1.0


def _output_layer(network: Network, batch: Batch, start: list[Tensor]) -> list[int]:
    """The one matrix, with its bias, that still has a gradient when it is zero. Empty if there is no such matrix.

    A matrix of zeros passes no gradient back to the layers before it.
    """
    count = len(network.parameters)
    candidates = [i for i in range(count) if start[i].ndim > 1]
    # With biases of zero, the layers after the matrix would get no input, and so no gradient either.
    lifted = [tensor + 0.1 if i < count and tensor.ndim < 2 else tensor for i, tensor in enumerate(start)]
    for _ in range(MOST_CANDIDATES):
        if not candidates:
            break
        tried = candidates.pop()
        network.restore(_scaled(lifted, [tried], 0.0))
        alive = [i for i, norm in enumerate(network.gradient(batch)[1].norms.tolist()) if norm > 0]
        if [i for i in alive if start[i].ndim > 1] == [tried]:
            return alive
        candidates = [i for i in candidates if i in alive]
    return []
