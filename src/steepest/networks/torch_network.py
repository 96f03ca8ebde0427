"""A `torch.nn.Module` as a network."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np
import torch
from torch.nn.parameter import is_lazy

from steepest.errors import InputError
from steepest.lazy import cached_property
from steepest.networks.batches import map_leaves
from steepest.networks.libraries import Tensor, Torch, torch_library
from steepest.networks.network import Activation, Batch, InputLayer, Network, check_loss, no_gradient
from steepest.networks.optimizers import Gradient

# The rows, or places in images, of one batch from which the size of the inputs is taken.
MOST_SAMPLED = 1024


class TorchNetwork(Network):
    """A tensor that several layers share counts once. Parts that the user left in evaluation mode stay in it."""

    def __init__(self, module: Any, loss: Callable[..., Any]) -> None:
        self.module, self.users_loss = module, loss
        named = {name: p for name, p in module.named_parameters() if p.requires_grad and (is_lazy(p) or p.numel())}
        if not named:
            raise InputError("the model has no parameters to train: it has none, or all have requires_grad=False")
        Torch().check_real(named.values())
        self.names, self.parameters = list(named), list(named.values())
        self.frozen = [p for p in module.parameters() if not p.requires_grad and p.dtype.is_floating_point]
        self.devices = {p.device for p in module.parameters() if p.device.type != "cpu"}
        self.users_modes = {part: part.training for part in module.modules()}
        self.training: bool | None = None
        self.differentiates = False

    @cached_property
    def library(self) -> Torch:  # type: ignore[override]
        # Chosen late, since a lazy layer has no size before its first call.
        return torch_library(self.parameters)

    @property
    def buffers(self) -> list[Tensor]:
        # Those that a module does not save are caches, whose shapes may change.
        named = dict(self.module.named_buffers())
        saved = named and self.module.state_dict(keep_vars=True)
        return [buffer for name, buffer in named.items() if name in saved]

    def restore(self, weights: list[Tensor], frozen: list[Tensor] | None = None) -> None:
        for tensor, values in zip([*self.weights, *self.frozen], [*weights, *(frozen or [])], strict=False):
            tensor.detach().copy_(values)

    def model(self) -> Any:
        return self.module

    def placed(self, batch: Batch) -> Batch:
        return tuple([map_leaves(self._placed, part) for part in batch])

    def _placed(self, leaf: Any) -> Any:
        first = self.parameters[0]
        if isinstance(leaf, np.ndarray) and leaf.dtype.kind in "biuf":
            # PyTorch's losses take classes as int64 only.
            leaf = torch.tensor(leaf, dtype={"f": first.dtype, "i": torch.int64}.get(leaf.dtype.kind))
        if not isinstance(leaf, torch.Tensor) or leaf.device == first.device:
            return leaf
        return leaf.to(first.device, non_blocking=first.device.type == "cuda")

    def _set_mode(self, training: bool) -> None:
        if training != self.training:
            self.training = training
            self.module.train(training)
            if training and self.users_modes[self.module]:
                self._restore_modes()

    def _restore_modes(self) -> None:
        for part, mode in self.users_modes.items():
            if part.training != mode:
                part.train(mode)

    def _value(self, batch: Batch) -> Tensor:
        value = self.users_loss(self.module, *batch)
        check_loss(value, torch.is_tensor, "PyTorch")
        return value.reshape(()) if value.ndim else value

    def loss(self, batch: Batch) -> Tensor:
        self._set_mode(False)
        if not self.differentiates:
            try:
                with torch.no_grad():
                    return self._value(batch)
            except RuntimeError as error:
                # A loss may itself take gradients, as a physics-informed one does.
                if "require grad" not in str(error):
                    raise
                self.differentiates = True
        with torch.enable_grad():
            return self._value(batch).detach()

    def gradient(self, batch: Batch) -> tuple[Tensor, Gradient]:
        self._set_mode(True)
        for parameter in self.parameters:
            parameter.grad = None
        with torch.enable_grad():
            value = self._value(batch)
        if not value.requires_grad:
            raise no_gradient()
        value.backward()
        tensors = [self.library.gradient_of(parameter) for parameter in self.parameters]
        if all(tensor is None for tensor in tensors):
            raise no_gradient()
        value = value.detach()
        return value, Gradient.of(self.library, tensors, value)

    def seed(self, seed: int) -> None:
        torch.default_generator.manual_seed(seed)
        for device in self.devices:
            state = torch.Generator(device).manual_seed(seed).get_state()
            torch.get_device_module(device).set_rng_state(state, device)

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        with ExitStack() as undo:
            undo.callback(torch.set_rng_state, torch.get_rng_state())
            for device in self.devices:
                module = torch.get_device_module(device)
                undo.callback(module.set_rng_state, module.get_rng_state(device), device)
            undo.callback(self._hand_back)
            undo.enter_context(torch.no_grad())
            yield

    def _hand_back(self) -> None:
        self.training = None
        self._restore_modes()
        for parameter in self.parameters:
            parameter.grad = None

    def input_layer(self, batch: Batch) -> InputLayer | None:
        places = {id(parameter): i for i, parameter in enumerate(self.parameters)}
        found: list[InputLayer] = []

        def record(part: Any, arguments: Any) -> None:
            if found or not arguments or id(part.weight) not in places:
                return
            if arguments[0].requires_grad:
                return  # They come from an earlier layer, so their size changes in training.
            # A sparse or nested tensor cannot be sampled so, nor one inside `vmap` and its kin.
            with suppress(RuntimeError):
                inputs = arguments[0].detach().movedim(1 - part.weight.ndim, -1).reshape(-1, part.weight.shape[1])
                sample = inputs[:: len(inputs) // MOST_SAMPLED + 1].float().cpu().numpy().copy()
                found.append(InputLayer(places[id(part.weight)], places.get(id(part.bias)), 1, sample))

        kinds = torch.nn.Linear, torch.nn.Conv1d, torch.nn.Conv2d, torch.nn.Conv3d
        with ExitStack() as hooks:
            for part in self.module.modules():
                if isinstance(part, kinds) and getattr(part, "groups", 1) == 1:
                    hooks.enter_context(part.register_forward_pre_hook(record))
            self._set_mode(False)
            with torch.enable_grad():
                self._value(batch)
        return found[0] if found else None

    def activations(self, batch: Batch) -> list[Activation]:
        spy = _ActivationSpy()
        with ExitStack() as hooks, spy:
            for name, part in self.module.named_modules():
                if any(p.ndim > 1 for p in part.parameters(recurse=False)) and not isinstance(
                    part, torch.jit.ScriptModule
                ):
                    hooks.enter_context(part.register_forward_hook(lambda *_, name=name: spy.layers.append(name)))
            self.loss(batch)
        # What follows the last layer belongs to the loss, and saturates in any confident classifier.
        return [activation for depth, activation in spy.seen if depth < len(spy.layers)]


class _ActivationSpy(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Records what each ReLU, sigmoid and tanh gives, be it a module or a function, and the layer before it."""

    def __init__(self) -> None:
        super().__init__()
        self.layers: list[str] = []
        self.seen: list[tuple[int, Activation]] = []

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        outputs = function(*args, **(kwargs or {}))
        kind = getattr(function, "__name__", "").rstrip("_")
        if kind in ("relu", "sigmoid", "tanh") and self.layers and outputs.ndim > 1:
            # A thousand units, evenly spaced, show as much as all of them.
            units = outputs.flatten(1)
            sample = units[:, :: -(-units.shape[1] // 1000)].detach().float().cpu().numpy().copy()
            self.seen.append((len(self.layers), Activation(self.layers[-1], kind, sample)))
        return outputs
