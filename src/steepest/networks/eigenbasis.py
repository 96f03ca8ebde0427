"""The eigenbasis of a weight matrix's Kronecker factors, in which its gradients are nearly uncorrelated.

An adaptive rule that runs in this basis is SOAP (Vyas and others, 2024). Each factor is the covariance of the
gradient's rows or columns, whitened on the other side as in KL-Shampoo (Lin and others, 2025).

Matrices of one shape are stacked as `[count, rows, columns]`. A side is cut into equal blocks that are rotated
separately, so a basis is `[count * blocks, size, size]`. A side with no basis is treated as diagonal.
"""

from collections.abc import Sequence

import numpy as np

from steepest.networks.libraries import Library, State, Tensor

SIDES = "rows", "columns"
# Rotating by a block costs as much as a batch of that many rows.
LARGEST_BLOCK = 64
# Beyond this many blocks a side is a vocabulary or the like, with little correlation inside any one block.
MOST_BLOCKS = 16
# The factors and bases together hold at most this many numbers for each weight, unless they are few anyway.
MEMORY_PER_WEIGHT, FEW_NUMBERS = 2, 2**17
# Added to the variances by which a side is whitened, as a share of their mean.
WHITENING_DAMPING = 0.1


def block_size(side: int, largest: int) -> int:
    """The size of the equal blocks into which `side` is cut, or 0 if it is left diagonal."""
    size = max(size for size in range(1, largest + 1) if side % size == 0)
    return size if size > 1 and side <= MOST_BLOCKS * size else 0


def affordable_block(shapes: Sequence[tuple[int, int]]) -> int:
    """The largest block that keeps the memory for matrices of these shapes within bounds."""
    budget = max(MEMORY_PER_WEIGHT * sum(rows * columns for rows, columns in shapes), FEW_NUMBERS)
    largest = LARGEST_BLOCK
    while sum(2 * side * block_size(side, largest) for shape in shapes for side in shape) > budget:
        largest //= 2
    return largest


def initial_state(library: Library, stack: Tensor, largest: int) -> State:
    state, (count, *shape) = {}, stack.shape
    for name, side in zip(SIDES, shape, strict=True):
        if size := block_size(side, largest):
            identity = library.from_numpy(np.tile(np.eye(size), (count * side // size, 1, 1)), stack)
            state[f"{name} basis"], state[f"{name} factor"] = identity, 0 * identity
    return state


def bases(state: State) -> list[Tensor | None]:
    return [state.get(f"{name} basis") for name in SIDES]


def _multiplied(blocks: Tensor, stack: Tensor) -> Tensor:
    """A block-diagonal matrix times each matrix of the stack."""
    if blocks.shape[0] == stack.shape[0]:
        return blocks @ stack
    return (blocks @ stack.reshape(*blocks.shape[:2], -1)).reshape(stack.shape)


def into(stack: Tensor, left: Tensor | None, right: Tensor | None) -> Tensor:
    """`leftᵀ @ stack @ right`."""
    if left is not None:
        stack = _multiplied(left.mT, stack)
    return stack if right is None else _times(stack, right)


def out_of(stack: Tensor, left: Tensor | None, right: Tensor | None) -> Tensor:
    """`left @ stack @ rightᵀ`."""
    if right is not None:
        stack = _times(stack, right.mT)
    return stack if left is None else _multiplied(left, stack)


def _times(stack: Tensor, blocks: Tensor) -> Tensor:
    return stack @ blocks if blocks.shape[0] == stack.shape[0] else _multiplied(blocks.mT, stack.mT).mT


def accumulate(state: State, gradient: Tensor, decay: float) -> None:
    """Add a rotated gradient to the factors, which are kept in the current basis too."""
    second = state["second"]
    for name, view, variances in (("rows", gradient, second), ("columns", gradient.mT, second.mT)):
        if (factor := state.get(f"{name} factor")) is not None:
            # Gradients are normalised, so the mean variance is about 1.
            whitened = view * (variances.sum(axis=1, keepdims=True) / view.shape[1] + WHITENING_DAMPING) ** -0.5
            blocks = whitened.reshape(*factor.shape[:2], -1)
            state[f"{name} factor"] = decay * factor + blocks @ blocks.mT


def refresh(library: Library, state: State) -> None:
    """Turn each basis to the eigenvectors of its factor, and carry the second moments over."""
    xp = library.xp
    turns: list[Tensor | None] = []
    for name in SIDES:
        if (factor := state.get(f"{name} factor")) is None:
            turns.append(None)
            continue
        # A graded diagonal separates equal eigenvalues, on which single-precision solvers can fail to converge.
        grades = np.diag(np.linspace(1e-6, 2e-6, factor.shape[1]))
        size = xp.amax(factor, axis=(1, 2), keepdims=True) + 1e-30
        turn = xp.linalg.eigh(factor / size + library.from_numpy(grades, factor))[1]
        basis = state[f"{name} basis"] @ turn
        # One Newton-Schulz step keeps rounding from adding up over the turns.
        state[f"{name} basis"] = 1.5 * basis - 0.5 * basis @ (basis.mT @ basis)
        state[f"{name} factor"] = turn.mT @ factor @ turn
        turns.append(turn * turn)
    state["second"] = into(state["second"], *turns)
