"""One epoch of a stochastic rule on a model: the rows in order, handed to the compiled steps in slices."""

import numpy as np

from steepest.arrays import Indices, Vector
from steepest.descent.rule_steps import Stride
from steepest.descent.rules import PLAIN
from steepest.descent.settings import Settings
from steepest.models.objective import LinearObjective
from steepest.rows.block import ABSENT
from steepest.rows.epochs import Batches, Stepping, run_batches, run_sparse_sgd
from steepest.rows.storage import frozen

# Compiled code cannot be interrupted, so it is handed about this many operations at a time.
SLICE_WORK = 5e7


def run_epoch(
    objective: LinearObjective, x: Vector, stride: Stride, settings: Settings, rng: np.random.Generator
) -> Vector:
    problem, size = objective.problem, settings.batch_size or 1
    rows, table = problem.rows, x.reshape(problem.shape).copy()
    size = min(size, rows.n_rows)
    lazy = rows.sparse and stride.rule.tag == PLAIN and stride.proximal is None
    per_batch = size * (20 + rows.entries / rows.n_rows) * problem.loss.width + (0 if lazy else problem.size)
    span = size * max(int(SLICE_WORK / per_batch), 1)
    stepping = _lazy_rates(objective, stride) if lazy else (_stepping(objective, stride),)
    run = run_sparse_sgd if lazy else run_batches
    shuffler = rng if settings.shuffle else None
    for block in rows.pieces(shuffler):
        order, shares = np.arange(block.n_rows), block.weights
        if shares.size and shuffler and not settings.textbook and size < rows.n_rows:
            # A heavy row comes often instead of hitting hard, as repeated rows would.
            visits = np.ceil(shares * (0.75 * rows.n_rows / problem.totals.weight))
            order, shares = np.repeat(order, visits.astype(np.intp)), shares / np.maximum(visits, 1)
        if shuffler:
            shuffler.shuffle(order)
        gain, labels = objective.per_weight * rows.n_rows, (block.y, shares, block.offset)
        for low in range(0, order.size, span):
            chosen = order[low : low + span]
            y, weights, offset = (frozen(label[chosen]) if label.size else ABSENT for label in labels)
            batches = Batches(chosen + block.X.start, y, weights, offset, size, gain)
            run(block.X.data, batches, problem.loss.tag, objective.centre, *stepping, table)  # type: ignore[arg-type]
    return table.ravel()


def _stepping(objective: LinearObjective, stride: Stride) -> Stepping:
    proximal, state, none = stride.proximal, stride.state, np.empty(0)
    kinks = (none, none, none) if proximal is None else (proximal.l1, proximal.lower, proximal.upper)
    scales, memory = (stride.gradient_scale, stride.step_scale), (state.first, state.second, state.bias)
    return Stepping(
        stride.rule.tag, stride.rule.constants, float(stride.rate), *scales, *memory, objective.l2, *kinks
    )


def _lazy_rates(objective: LinearObjective, stride: Stride) -> tuple[Indices, Vector, Vector]:
    """Each variable's group, and each group's rate and decay. All scores share them."""
    own = slice(objective.problem.shape[1])
    rates = stride.rate * stride.gradient_scale[own] * stride.step_scale[own]
    kinds, groups = np.unique(rates + 1j * (rates * objective.l2[own]), return_inverse=True)
    return groups.astype(np.uint32), kinds.real.copy(), kinds.imag.copy()
