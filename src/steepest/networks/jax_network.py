"""A JAX pytree as a network."""

import inspect
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from steepest.errors import InputError
from steepest.networks.batches import map_leaves
from steepest.networks.libraries import Jax, Tensor
from steepest.networks.network import Batch, Network, check_loss, no_gradient
from steepest.networks.optimizers import Gradient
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
