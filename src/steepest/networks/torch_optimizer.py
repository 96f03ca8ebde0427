"""`TorchOptimizer`: the steps of `train`, for a loop of the user's own."""

import warnings
import weakref
from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import asdict
from typing import Any

import numpy as np

from steepest.core.rules import METHODS
from steepest.errors import InputError
from steepest.networks.auto_rate import REFRESH_EVERY, new_optimizer
from steepest.networks.libraries import Tensor, Torch, torch_library
from steepest.networks.optimizers import Gradient, Optimizer, Options
from steepest.networks.scales import initial_rates

try:
    from torch.optim import Optimizer as Base
except ImportError:
    # `from steepest import *` works without PyTorch. Making an instance raises.
    Base = object


class TorchOptimizer(Base):  # type: ignore[misc]
    """A `torch.optim.Optimizer` that needs no learning rate, schedule or number of steps.

    Call `zero_grad`, `backward` and `step` as usual. There is nothing to call before evaluating or saving the
    model: its weights are fit for use after every step. A gradient that is not finite is skipped.

    Parameters
    ----------
    params : iterable
        Tensors, or dicts that define parameter groups. A group may set any of the options below.
    method : str or rule, default "auto"
        `auto`, `gd`, `sgd`, `momentum`, `nesterov`, `adagrad`, `rmsprop`, `adam`, or a rule such as `Adam(beta1=0.8)`.
    lr : float or "auto", default "auto"
        A number gives the steps of `torch.optim`, those of AdamW unless `method` says otherwise. With `auto`, a
        group's `"lr"` reads 1.0 and is a factor on the optimiser's own rates, which a scheduler may change.
    weight_decay : float, default 0
        Each step multiplies the weights by `1 - rate * weight_decay`.
    clip : float, optional
        The largest norm of the gradient, over all groups together.

    Examples
    --------
    >>> import torch
    >>> model = torch.nn.Linear(3, 1)
    >>> optimizer = TorchOptimizer(model.parameters())
    >>> optimizer.zero_grad()
    >>> model(torch.ones(3)).square().sum().backward()
    >>> optimizer.step()
    """

    def __init__(
        self,
        params: Iterable[Any],
        method: object = "auto",
        lr: float | str = "auto",
        weight_decay: float = 0.0,
        clip: float | None = None,
    ) -> None:
        if Base is object:
            raise ImportError("TorchOptimizer needs PyTorch; install it with: pip install torch")
        self._forget()
        super().__init__(params, {"method": method, "lr": lr, "weight_decay": weight_decay, "clip": clip})

    def _forget(self) -> None:
        self._library, self._steps, self._unusable = Torch(), 0, 0
        # By the first tensor of each cohort: those of one group whose first gradient came in the same step.
        self._cohorts: dict[Tensor, Optimizer] = {}
        # One of the last step's gradients, and how often it had been written to.
        self._used: tuple[Callable[[], Tensor], int] = (lambda: None), 0

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._forget()

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Add tensors to be trained, with options of their own.

        Parameters
        ----------
        param_group : dict
            `params`, and any of `method`, `lr`, `weight_decay` and `clip`.
        """
        given = {**self.defaults, **param_group}
        if foreign := sorted(given.keys() & {"betas", "eps", "momentum", "nesterov", "alpha", "amsgrad"}):
            raise InputError(f"a group has no option {foreign[0]!r}; give it a rule, such as method=Adam(beta1=0.8)")
        options = Options.checked(given["method"], given["lr"], given["weight_decay"], given["clip"])
        # Plain values only, so that `torch.load` accepts the state with `weights_only`.
        plain = {"method": options.method, "settings": asdict(options.rule) if options.rule else {}}
        rate = {"auto_rate": options.lr is None, "lr": 1.0 if options.lr is None else options.lr}
        super().add_param_group({**given, **plain, **rate})
        self._library.check_real(self.param_groups[-1]["params"])

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Take one step on the gradients that `backward` left.

        Parameters
        ----------
        closure : callable, optional
            Evaluates the loss and its gradients first. Its answer is returned.
        """
        torch = self._library.torch
        with torch.enable_grad():
            loss = closure() if closure else None
        with torch.no_grad(), np.errstate(all="ignore"):
            self._enrol()
            cohorts = [(group, *cohort) for group in self.param_groups for cohort in self._cohorts_of(group)]
            tensors = [self._library.gradient_of(p) for _, members, _ in cohorts for p in members]
            if all(tensor is None for tensor in tensors):
                warnings.warn("step() found no gradients, so nothing was trained; call backward() first", stacklevel=3)
                return loss
            gradient, first = Gradient.of(self._library, tensors), 0
            for group, members, optimizer in cohorts:
                own = slice(first, first := first + len(members))
                optimizer.options = _options(group)
                optimizer.step(
                    members, Gradient(gradient.tensors[own], gradient.norms[own], gradient.norm), float(group["lr"])
                )
                self.state[members[0]].update(counts=optimizer.counts, tensors=optimizer.state)
            self._warn_of_skips(gradient.norm)
            self._warn_of_old_gradient(next(p.grad for _, members, _ in cohorts for p in members if p.grad is not None))
        return loss

    def _enrol(self) -> None:
        """Make state for the tensors that have a gradient for the first time. Frozen ones so need none."""
        for group in self.param_groups:
            parameters = group["params"]
            known = {i for p in parameters if p in self.state for i in self.state[p].get("members", ())}
            new = [i for i, p in enumerate(parameters) if p.grad is not None and i not in known and p.numel()]
            if new:
                self.state[parameters[new[0]]]["members"] = new
                self._cohorts.clear()
        if not self._cohorts:
            self._library = torch_library([p for group in self.param_groups for p in group["params"]])

    def _cohorts_of(self, group: dict[str, Any]) -> Iterable[tuple[list[Tensor], Optimizer]]:
        for first in group["params"]:
            if state := self.state.get(first):
                members = [group["params"][i] for i in state["members"]]
                if first not in self._cohorts:
                    self._cohorts[first] = self._optimizer(_options(group), members)
                    if "counts" in state:
                        self._cohorts[first].load(state["counts"], self._as_tensors(state)["tensors"])
                yield members, self._cohorts[first]

    def _optimizer(self, options: Options, members: list[Tensor]) -> Optimizer:
        own = set(members)
        others = [p for group in self.param_groups for p in group["params"] if p not in own]
        rates = initial_rates(self._library, members, others) if options.lr is None else []
        return new_optimizer(self._library, options, members, rates)

    def _warn_of_skips(self, norm: Tensor) -> None:
        """Warn when most gradients were skipped. The count is read seldom, since that waits for a GPU."""
        self._steps += 1
        self._unusable += ~self._library.xp.isfinite(norm)
        if self._steps % REFRESH_EVERY == 0:
            if 2 * self._unusable > REFRESH_EVERY:
                message = (
                    f"{int(self._unusable)} of the last {REFRESH_EVERY} gradients were not finite, and were skipped"
                )
                warnings.warn(message, stacklevel=4)
            self._unusable = 0

    def _warn_of_old_gradient(self, gradient: Tensor) -> None:
        # Zeroing either replaces the tensor or writes to it, so a single write is `backward` adding to the old values.
        if self._used[0]() is gradient and gradient._version == self._used[1] + 1:
            warnings.warn("the last step's gradient was added to this one; call zero_grad() each step", stacklevel=4)
        elif self._used[0]() is gradient and gradient._version == self._used[1]:
            warnings.warn("the last step's gradient was used again; call backward() before each step", stacklevel=4)
        self._used = weakref.ref(gradient), gradient._version

    def _as_tensors(self, state: dict[str, Any]) -> dict[str, Any]:
        convert = self._library.torch.as_tensor
        return {**state, "tensors": [{name: convert(t) for name, t in own.items()} for own in state["tensors"]]}

    def state_dict(self) -> dict[str, Any]:
        """The options and the state, as tensors and plain values that `torch.load` accepts with `weights_only`."""
        whole = super().state_dict()
        return {**whole, "state": {i: self._as_tensors(state) for i, state in whole["state"].items()}}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Continue from what `state_dict` returned.

        Parameters
        ----------
        state_dict : dict
            From a `TorchOptimizer` with the same groups of parameters.
        """
        if not all("auto_rate" in group for group in state_dict["param_groups"]):
            raise InputError("this state is from another kind of optimiser")
        # PyTorch would round the state to each parameter's type, and share its memory with `state_dict`.
        super().load_state_dict({**state_dict, "state": {}})
        saved = (i for group in state_dict["param_groups"] for i in group["params"])
        parameters = dict(zip(saved, (p for group in self.param_groups for p in group["params"]), strict=True))
        self.state.update({parameters[i]: deepcopy(state) for i, state in state_dict["state"].items()})


def _options(group: dict[str, Any]) -> Options:
    method = group["method"]
    rule: Any = None if method == "auto" else type(METHODS[method])(**group["settings"])
    return Options(rule, None if group["auto_rate"] else group["lr"], group["weight_decay"], group["clip"])
