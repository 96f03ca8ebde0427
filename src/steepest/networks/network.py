"""What training needs from a model and its loss, whichever library they are written in."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from steepest.arrays import Array
from steepest.errors import InputError
from steepest.networks.libraries import Library, Tensor
from steepest.networks.optimizers import Gradient

Batch = tuple[Any, ...]
"""The arguments of the loss that follow the model."""


class Activation(NamedTuple):
    """What a nonlinearity gave on one batch. `kind` is relu, sigmoid or tanh."""

    layer: str
    kind: str
    outputs: Array


class InputLayer(NamedTuple):
    """The first layer: its places among the parameters, the weight's axis of features, and `[rows, features]` read."""

    weight: int
    bias: int | None
    axis: int
    inputs: Array


class Network(ABC):
    """`parameters` are the tensors to train, and `names` their names. `buffers` change by themselves in training,
    as batch norm's statistics do, and `frozen` tensors never change.
    """

    library: Library
    users_loss: Callable[..., Any]
    names: list[str]
    parameters: list[Tensor]
    frozen: list[Tensor]

    @property
    def buffers(self) -> list[Tensor]:
        return []

    @property
    def weights(self) -> list[Tensor]:
        """All that training changes."""
        return [*self.parameters, *self.buffers]

    def snapshot(self) -> list[Tensor]:
        return [self.library.copy(tensor) for tensor in self.weights]

    @abstractmethod
    def restore(self, weights: list[Tensor], frozen: list[Tensor] | None = None) -> None:
        """Take the values of a snapshot."""

    @abstractmethod
    def model(self) -> Any:
        """The user's kind of model, with the current weights."""

    @abstractmethod
    def placed(self, batch: Batch) -> Batch:
        """`batch` with its arrays as the library's own, on the parameters' device."""

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor:
        """The loss in evaluation mode."""

    @abstractmethod
    def gradient(self, batch: Batch) -> tuple[Tensor, Gradient]:
        """The loss in training mode, and its gradient."""

    @abstractmethod
    def seed(self, seed: int) -> None:
        """Fix the random numbers that the library draws from here on."""

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """A context in which the library's generators and the model's modes may be changed."""
        yield

    def check_differentiable(self, batch: Batch) -> None:  # noqa: B027
        """Raise if a gradient of zero is so because nothing links the loss to the parameters."""

    def activations(self, batch: Batch) -> list[Activation]:
        return []

    def silent_layers(self, sample: list[Batch], share: float) -> list[str]:
        """Where activations cannot be seen: the matrices in which this share of units have next to no gradient."""
        return []

    @abstractmethod
    def input_layer(self, batch: Batch) -> InputLayer | None:
        """The first layer, if it can be found."""

    def loss_on_wrong_rows(self, batch: Batch) -> float | None:
        """The loss when the batch's first part, if that is an array, is matched with other rows."""
        if not getattr(batch[0], "ndim", 0):
            return None
        return float(self.loss((batch[0][np.roll(np.arange(len(batch[0])), 1)], *batch[1:])))


def check_arguments(loss: Callable[..., Any], batch: Batch, source: str) -> None:
    try:
        signature = inspect.signature(getattr(loss, "forward", loss))
        signature.bind(None, *batch, **dict.fromkeys(signature.parameters.keys() & {"key"}))
    except ValueError:
        return  # A built-in function may have no signature.
    except TypeError:
        raise InputError(
            f"loss is called as loss(model, *batch), and cannot take a batch of {source}, whose length is "
            f"{len(batch)}. For example: lambda model, X, y: cross_entropy(model(X), y)"
        ) from None


def check_loss(value: Any, is_array: Callable[[Any], bool], library: str) -> None:
    if not is_array(value):
        raise InputError(
            f"loss must return one number as a {library} array, computed from the model; got {type(value).__name__}"
        )
    if any(side != 1 for side in value.shape):
        raise InputError(f"loss must return a scalar, such as the mean over the batch; got shape {tuple(value.shape)}")


def no_gradient() -> InputError:
    return InputError(
        "the loss has no gradient by the model's parameters. Compute it from the model that it is given, with no "
        "detach, argmax, rounding or conversion to NumPy on the way"
    )
