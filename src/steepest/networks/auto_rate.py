"""The optimiser for `lr="auto"`, which needs no rate, schedule or horizon.

1. Each tensor's gradient is divided by its running size, so the loss may be in any units.
2. The rule turns that into a direction. For `method="auto"` it is RMSProp, in each matrix's eigenbasis.
3. An iterate moves along the direction, at the tensor's own rate from `scales.py`.
4. The weights lie between that iterate and the average of all iterates so far, which does the work of both momentum
   and a decaying rate (Schedule-Free; Defazio and others, 2024). They are fit to be used after any step.
"""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from steepest.core.rules import RMSProp
from steepest.networks import eigenbasis
from steepest.networks.input_layer import Standardisation
from steepest.networks.libraries import Library, State, Tensor
from steepest.networks.optimizers import (
    Advance,
    FixedRate,
    Gradient,
    Optimizer,
    Options,
    apply_rule,
    corrections,
    initial_moments,
)

# On normalised gradients this `eps` damps the faintest directions, which are mostly noise and lead to overfitting.
AUTO_RULE = RMSProp(decay=0.99, eps=0.3)
# The running size of a gradient is its mean over about this many steps. No gradient exceeds it by more than `SPIKE`.
NORM_WINDOW, SPIKE = 100, 5.0
WARM_UP_STEPS = 10
# The weights lie this share of the way from the iterate to the average, in which step `t` counts as `t ** POWER`.
INTERPOLATION, POWER = 0.85, 8
# Outside the eigenbasis a step falls on few directions, and must be shorter.
NAMED_RULE_RATE = 0.3
FACTOR_EVERY, FIRST_REFRESH, REFRESH_EVERY = 4, 4, 40
# Stacking saves calls, but needs temporary arrays of the size of the stack.
LARGEST_STACK = 2**24


class Stack:
    """Tensors that step as one array: matrices of one shape as `[count, rows, columns]`, or vectors end to end."""

    def __init__(self, library: Library, parameters: Sequence[Tensor], members: list[int]) -> None:
        self.library, self.members = library, members
        self.shapes = [tuple(parameters[i].shape) for i in members]
        self.matrix = library.matrix_shape(self.shapes[0]) if len(self.shapes[0]) > 1 else None
        sizes = [math.prod(shape) for shape in self.shapes]
        self.ends = list(accumulate(sizes))
        owners = np.array(members)[:, None, None] if self.matrix else np.repeat(members, sizes)
        self.owners = library.from_numpy(owners, library.widened(parameters[0]))

    def joined(self, tensors: Sequence[Tensor]) -> Tensor:
        if self.matrix is None:
            return self.library.xp.concatenate([t if t.ndim == 1 else t.reshape(1) for t in tensors])
        return (tensors[0] if len(tensors) == 1 else self.library.xp.stack(tensors)).reshape(-1, *self.matrix)

    def split(self, joined: Tensor) -> list[Tensor]:
        if self.matrix is None:
            places = zip(self.ends, self.shapes, strict=True)
            return [joined[end - shape[0] : end] if shape else joined[end - 1] for end, shape in places]
        if len(self.members) == 1:
            return [joined.reshape(self.shapes[0])]
        return list(joined.reshape(-1, *self.shapes[0]))

    def spread(self, values: Tensor, joined: Tensor) -> Tensor:
        """From a value for each parameter, the values that go with the entries of `joined`."""
        return self.library.beside(values[self.owners], joined)


def _stacks(library: Library, parameters: Sequence[Tensor]) -> list[Stack]:
    kinds: dict[object, list[list[int]]] = {}
    for i, tensor in enumerate(parameters):
        groups = kinds.setdefault((tensor.ndim > 1 and tuple(tensor.shape), tensor.dtype, tensor.device), [[]])
        if tensor.ndim > 1 and len(groups[-1]) * math.prod(tensor.shape) >= LARGEST_STACK:
            groups.append([])
        groups[-1].append(i)
    return [Stack(library, parameters, members) for groups in kinds.values() for members in groups]


class AutoRate(Optimizer):
    """The state is one entry for each stack, then the figures of each tensor, then the remainders."""

    def __init__(
        self,
        library: Library,
        options: Options,
        parameters: Sequence[Tensor],
        rates: Sequence[float],
        inputs: Standardisation | None,
    ) -> None:
        super().__init__(library, options)
        self.inputs = inputs
        self.rule, self.counts = options.rule or AUTO_RULE, [0]
        self.stacks = _stacks(library, parameters)
        matrices = [stack.matrix for stack in self.stacks if stack.matrix for _ in stack.members]
        block = eigenbasis.affordable_block(matrices) if options.rule is None else 1
        self.state = []
        for stack in self.stacks:
            zeros = library.xp.zeros_like(stack.joined([library.widened(parameters[i]) for i in stack.members]))
            bases = eigenbasis.initial_state(library, zeros, block) if stack.matrix else {}
            self.state.append({"offset": zeros, **initial_moments(library, self.rule, zeros), **bases})
        if options.rule is not None:
            # Adagrad's steps shrink as 1/√t, so they start at the size that the others have after `NORM_WINDOW`.
            boost = math.sqrt(NORM_WINDOW) if self.rule.anneals else 1 / self.rule.steady_momentum(np.ones(2))
            rates = [rate * NAMED_RULE_RATE * boost for rate in rates]
        roots = [math.sqrt(math.prod(tensor.shape)) for tensor in parameters]
        figures = {"rate": rates, "root of size": roots, "norm": np.zeros(len(roots)), "count": np.zeros(len(roots))}
        like = library.widened(parameters[0])
        self.state.append({name: library.from_numpy(np.array(values), like) for name, values in figures.items()})
        self.state.append(self._remainders(parameters))
        self._advance: Advance = library.compiled(self._advanced, static=["accumulate"])
        self._refresh = library.compiled(self._refreshed)

    def step(self, parameters: list[Tensor], gradient: Gradient, rate: float) -> list[Tensor]:
        count = self.counts[0] = self.counts[0] + 1
        # A plain mean at first leaves no bias in the second moment to correct.
        decay = min(self.rule.constants[1], 1 - 1 / count)
        scalars = (
            rate * min(1.0, count / WARM_UP_STEPS),
            decay,
            corrections(self.rule, count)[0],
            (POWER + 1) / (count + POWER),
        )
        parameters, self.state = self._advance(
            self.state, parameters, gradient, scalars, accumulate=count % FACTOR_EVERY == 0 or count < FIRST_REFRESH
        )
        # The factors change fast at first.
        if count % REFRESH_EVERY == 0 or (FIRST_REFRESH <= count < REFRESH_EVERY and count.bit_count() == 1):
            self.state = self._refresh(self.state)
        return parameters

    def restart(self) -> None:
        for state in self.state:
            state.update({name: 0 * state[name] for name in ("offset", "first") if name in state})

    def _advanced(
        self, state: list[State], parameters: list[Tensor], gradient: Gradient, scalars: Any, accumulate: bool
    ) -> tuple[list[Tensor], list[State]]:
        library, xp, rule = self.library, self.library.xp, self.rule
        rate, decay, correction, newest = scalars
        constants = rule.constants[0], decay, rule.constants[2]
        gradient = self.inputs.gradient(gradient) if self.inputs else gradient
        multipliers, lengths = self._normalisers(state[-2], gradient), state[-2]["rate"] * -rate
        changes = {}
        for stack, own in zip(self.stacks, state, strict=False):
            parts = [gradient.tensors[i] for i in stack.members]
            if all(part is None for part in parts):
                continue
            joined = stack.joined(
                [
                    xp.zeros_like(library.widened(parameters[i])) if part is None else part
                    for i, part in zip(stack.members, parts, strict=True)
                ]
            )
            bases = eigenbasis.bases(own)
            rotated = eigenbasis.into(library.finite(joined * stack.spread(multipliers, joined)), *bases)
            direction = apply_rule(library, rule.tag, constants, (correction, 1.0), rotated, own)
            if accumulate and any(basis is not None for basis in bases):
                eigenbasis.accumulate(own, rotated, decay**FACTOR_EVERY)
            # `offset` is the iterate less the average, which is all that need be kept of either.
            step = eigenbasis.out_of(direction, *bases) * stack.spread(lengths, joined)
            own["offset"] += step
            step *= 1 - INTERPOLATION
            step += (INTERPOLATION * newest) * own["offset"]
            own["offset"] *= 1 - newest
            each = zip(stack.members, stack.split(step), parts, strict=True)
            changes.update({i: change for i, change, part in each if part is not None})
        if shrink := self.options.weight_decay:
            weights = {i: library.widened(parameters[i]) for i in changes}
            for i, weight in (self.inputs.standard(weights) if self.inputs else weights).items():
                changes[i] = changes[i] + library.beside(shrink * lengths[i], changes[i]) * weight
        return self._moved(parameters, self.inputs.own(changes) if self.inputs else changes, state[-1]), state

    def _normalisers(self, figures: State, gradient: Gradient) -> Tensor:
        """For each tensor, the factor that gives its gradient entries of about 1. It is 0 for an unusable batch."""
        xp, usual = self.library.xp, figures["norm"]
        given = self.library.beside(gradient.norms, usual)
        norms = self.library.finite(given * self.library.beside(self._weight(gradient.norm), usual))
        norms = xp.where(usual > 0, xp.minimum(norms, SPIKE * usual), norms)
        active = xp.sign(norms)
        figures["count"] += active
        figures["norm"] = usual + (norms - usual) * active / figures["count"].clip(1, NORM_WINDOW)
        return self.library.finite(norms / figures["norm"] / given * figures["root of size"])

    def _refreshed(self, state: list[State]) -> list[State]:
        for own in state:
            if any(basis is not None for basis in eigenbasis.bases(own)):
                eigenbasis.refresh(self.library, own)
        return state


def new_optimizer(
    library: Library,
    options: Options,
    parameters: Sequence[Tensor],
    rates: Sequence[float],
    inputs: Standardisation | None = None,
) -> Optimizer:
    """`rates` are those of `scales.py`, which a numeric `lr` does not need."""
    if options.lr is not None and options.rule is not None:
        return FixedRate(library, options, parameters, options.rule)
    return AutoRate(library, options, parameters, rates, inputs)
