"""A JAX pytree as a network."""

import inspect
from collections.abc import Callable
from itertools import product
from typing import Any

import jax
import numpy as np

from steepest.errors import InputError
from steepest.networks.batches import arrays_in, map_leaves
from steepest.networks.libraries import Jax, Tensor
from steepest.networks.network import Batch, InputLayer, Network, check_loss, no_gradient
from steepest.networks.optimizers import Gradient
from steepest.networks.scales import root_mean_square
from steepest.validation import is_jax_array


def _is_parameter(path: Any, leaf: Any) -> bool:
    """Arrays of floats are trained. So is a Python float in a dict or list, but not an object's attribute."""
    if isinstance(leaf, jax.Array | np.ndarray | np.generic):
        if jax.dtypes.issubdtype(leaf.dtype, np.complexfloating):
            raise InputError("complex parameters cannot be trained; hold their real and imaginary parts apart")
        return bool(jax.dtypes.issubdtype(leaf.dtype, np.floating)) and leaf.size > 0
    return isinstance(leaf, float) and not (path and isinstance(path[-1], jax.tree_util.GetAttrKey))


class JaxNetwork(Network):
    """A loss with an argument named `key` gets a new random key for each training batch."""

    def __init__(self, tree: Any, loss: Callable[..., Any]) -> None:
        self.library, self.users_loss, self.frozen = Jax(), loss, []
        paths, self.structure = jax.tree_util.tree_flatten_with_path(tree)
        self.leaves = [leaf for _, leaf in paths]
        self.places = [i for i, (path, leaf) in enumerate(paths) if _is_parameter(path, leaf)]
        if not self.places:
            raise InputError(
                f"model must be a torch.nn.Module or a pytree that holds arrays of floats; got {type(tree).__name__}"
            )
        self.names = [jax.tree_util.keystr(paths[i][0]) or "the model" for i in self.places]
        self.parameters = [
            jax.numpy.asarray(self.leaves[i], jax.numpy.result_type(self.leaves[i])) for i in self.places
        ]
        self.key_argument = inspect.signature(loss).parameters.get("key")
        self.draw = np.zeros(2, np.uint32)
        self._loss, self._gradient = _Compiled(self._traced_loss), _Compiled(self._traced_gradient)

    def restore(self, weights: list[Tensor], frozen: list[Tensor] | None = None) -> None:
        self.parameters = list(weights)

    def model(self) -> Any:
        return self._tree(self.parameters)

    def _tree(self, parameters: list[Tensor]) -> Any:
        current = dict(zip(self.places, parameters, strict=True))
        return self.structure.unflatten([current.get(i, leaf) for i, leaf in enumerate(self.leaves)])

    def placed(self, batch: Batch) -> Batch:
        # A DataLoader gives tensors of PyTorch.
        return tuple(map_leaves(lambda leaf: leaf.numpy(force=True) if hasattr(leaf, "detach") else leaf, batch))

    def _value(self, parameters: list[Tensor], batch: Batch, draw: Tensor, training: bool) -> Tensor:
        argument, keywords = self.key_argument, {}
        if argument is not None and (training or argument.default is argument.empty):
            keywords["key"] = jax.random.fold_in(jax.random.key(draw[0]), draw[1])
        value = self.users_loss(self._tree(parameters), *batch, **keywords)
        check_loss(value, is_jax_array, "JAX")
        return value.reshape(()) * 1.0

    def _traced_loss(self, parameters: list[Tensor], batch: Batch, draw: Tensor) -> Tensor:
        return self._value(parameters, batch, draw, False)

    def _traced_gradient(self, parameters: list[Tensor], batch: Batch, draw: Tensor) -> tuple[Tensor, Gradient]:
        value, tensors = jax.value_and_grad(self._value)(parameters, batch, draw, True)
        return value, Gradient.of(self.library, tensors, value)

    def _next_draw(self) -> Tensor:
        self.draw = self.draw + np.array([0, 1], np.uint32)
        return self.draw

    def loss(self, batch: Batch) -> Tensor:
        return self._loss(self.parameters, batch, self._next_draw())

    def gradient(self, batch: Batch) -> tuple[Tensor, Gradient]:
        answer: tuple[Tensor, Gradient] = self._gradient(self.parameters, batch, self._next_draw())
        return answer

    def check_differentiable(self, batch: Batch) -> None:
        # JAX drops a tangent that is known to be zero, so NaN comes through only if there is a way.
        tangents = [jax.numpy.full_like(tensor, np.nan) for tensor in self.parameters]
        try:
            slope = jax.jvp(lambda p: self._value(p, batch, self.draw, True), [self.parameters], [tangents])[1]
        except TypeError:
            return  # A custom gradient has no forward mode.
        if slope == 0 and self.loss(batch) != 0:
            raise no_gradient()

    def input_layer(self, batch: Batch) -> InputLayer | None:
        layers = (self._layer_reading(array, batch) for array in arrays_in(batch) if array.ndim > 1)
        return next(filter(None, layers), None)

    def _layer_reading(self, given: Tensor, batch: Batch) -> InputLayer | None:
        """When every row is the same, the gradient of a dense layer that reads it is its bias's times the row."""
        inputs = np.asarray(given).reshape(-1, given.shape[-1])
        # New weights may saturate on a real row, and trained ones on any other.
        for row in np.linspace(1, 2, inputs.shape[1]).astype(inputs.dtype), inputs[0]:
            rows = np.broadcast_to(row, given.shape)
            same = map_leaves(lambda leaf: rows if leaf is given else leaf, batch)  # noqa: B023
            parts = dict(enumerate(self.gradient(same)[1].tensors))
            matrices, vectors = (
                {i: np.asarray(part) for i, part in parts.items() if part is not None and part.ndim == ndim}
                for ndim in (2, 1)
            )
            for weight, bias, axis in product(matrices, vectors, (0, 1)):
                matrix, vector = matrices[weight].T if axis else matrices[weight], vectors[bias]
                if matrix.shape == (len(row), len(vector)):
                    error = np.abs(matrix - np.outer(row, vector)).max()
                    if error < 0.02 * np.abs(matrix).max():
                        return InputLayer(weight, bias, axis, inputs)
        return None

    def silent_layers(self, sample: list[Batch], share: float) -> list[str]:
        effects = [np.zeros(tensor.shape, np.float32) for tensor in self.parameters]
        # Times the size of the weights, a gradient is in the units of the loss, so layers can be compared.
        sizes = [root_mean_square(self.library, tensor) for tensor in self.parameters]
        for batch in sample:
            for effect, size, part in zip(effects, sizes, self.gradient(batch)[1].tensors, strict=True):
                np.fmax(effect, size * np.abs(np.asarray(part)), out=effect)
        faint = np.finfo(np.float32).eps * max((effect.max() for effect in effects if effect.ndim > 1), default=0.0)
        biases = [effect <= faint for effect in effects if effect.ndim == 1]

        def is_silent(effect: Tensor, axis: int) -> bool:
            units = np.moveaxis(effect, axis, 0).reshape(effect.shape[axis], -1).max(axis=1) <= faint
            # A bias tells units from inputs, such as an embedding's rows. Without one, they are on the last axis.
            matched = [bias[units].mean() >= share for bias in biases if bias.shape == units.shape and units.any()]
            return bool(units.mean() >= share and (any(matched) if matched else axis == -1))

        silent = (
            name
            for name, effect in zip(self.names, effects, strict=True)
            if effect.ndim > 1 and effect.any() and (is_silent(effect, -1) or is_silent(effect, 0))
        )
        return list(silent)

    def seed(self, seed: int) -> None:
        self.draw = np.array([seed, 0], np.uint32)


class _Compiled:
    """A function under `jax.jit`, unless it turns out to need concrete values, as Python's `if` does."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.plain, self.compiled = function, jax.jit(function)

    def __call__(self, *arguments: Any) -> Any:
        if self.compiled is not None:
            try:
                return self.compiled(*arguments)
            except (TypeError, IndexError):
                # Every failure of tracing is one of these. A fault in the loss itself shows again below.
                self.compiled = None
        return self.plain(*arguments)
