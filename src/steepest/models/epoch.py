"""One epoch of a stochastic rule on a model: the rows in order, handed to the compiled steps in slices."""

from collections.abc import Callable

import numpy as np

from steepest.arrays import Vector
from steepest.descent.rule_steps import Stride
from steepest.descent.rules import PLAIN
from steepest.descent.settings import Settings
from steepest.models.objective import LinearObjective
from steepest.rows.block import ABSENT
from steepest.rows.epochs import CACHED_ROWS, Batches, Groups, Stepping, Work, run_batches, run_sparse_sgd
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
    stepping = (_groups if lazy else _stepping)(objective, stride)
    run: Callable[..., None] = run_sparse_sgd if lazy else run_batches
    work = Work.of(size if lazy else min(size, CACHED_ROWS), problem.shape)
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
            y, weights, offset = (frozen(label.take(chosen)) if label.size else ABSENT for label in labels)
            batches = Batches(chosen + block.X.start, y, weights, offset, size, gain)
            run(block.X.data, batches, problem.loss.tag, work, *stepping, table)
    return table.ravel()


def _stepping(objective: LinearObjective, stride: Stride) -> tuple[Vector, Stepping]:
    proximal, state, width = stride.proximal, stride.state, objective.problem.loss.width
    kinks = 3 * [np.empty(0)] if proximal is None else [proximal.l1, proximal.lower, proximal.upper]
    flat = stride.gradient_scale, stride.step_scale, state.first, state.second, objective.l2, *kinks
    tables = [vector.reshape(width, vector.size // width) for vector in flat]
    return objective.centre, Stepping(stride.rule.tag, stride.rule.constants, float(stride.rate), state.bias, *tables)


def _groups(objective: LinearObjective, stride: Stride) -> tuple[Groups]:
    """All scores share the first one's rates."""
    own = slice(objective.problem.shape[1])
    rates = stride.rate * stride.gradient_scale[own] * stride.step_scale[own]
    kinds, member_of = np.unique(rates + 1j * (rates * objective.l2[own]), return_inverse=True)
    centres = objective.problem.flatten(objective.centre, -1.0)[own]
    centred = np.flatnonzero(centres).astype(np.uint64)
    multipliers, pushes = np.ones((2, kinds.size))
    rates, decays = kinds.real.copy(), kinds.imag.copy()
    return (Groups(member_of.astype(np.uint32), rates, decays, centred, centres[centred], multipliers, pushes),)
