"""The middle of the sandwich: the scatter of the gradients of independent units, which are rows or clusters.

It is measured in the `basis` in which the information is the identity, so that close columns do not spoil it.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from steepest.arrays import EPSILON, Indices, Matrix, Vector, to_host
from steepest.linear.inference.dispersion import Weighting
from steepest.linear.problem import Problem
from steepest.rows.block import Block, Predictor
from steepest.rows.families import Family
from steepest.rows.sources.base import SMALLEST_BLOCK_BYTES
from steepest.rows.storage import Columns

# The clusters' gradients are added up in as many turns as keep them to this many numbers.
MOST_HELD = 2**24
ACCURATE = 1e-8


def scatter_of_rows(problem: Problem, at: Predictor, weighting: Weighting, basis: Matrix) -> Matrix:
    columns = problem.columns(np.arange(problem.rows.n_columns))
    task = partial(_row_scatter, family=problem.family, at=at, weighting=weighting, columns=columns)
    if problem.family.width == 1:
        # A Gram matrix costs far less, above all on sparse rows, but its rounding grows with the condition number.
        (gram,) = problem.rows.total(partial(task, basis=None))
        scatter = basis.T @ gram @ basis
        if (EPSILON * (np.sqrt(gram.diagonal()) @ np.abs(basis)) ** 2 <= ACCURATE * scatter.diagonal().mean()).all():
            return scatter
    return problem.rows.total(partial(task, basis=basis))[0]


def _row_scatter(
    block: Block, family: Family, at: Predictor, weighting: Weighting, columns: Columns, basis: Matrix | None
) -> tuple[Matrix]:
    residuals = block.terms(family, at)[1] / np.sqrt(np.maximum(weighting.repeats(block), 1.0))[:, None]
    if basis is None:
        return (block.X.gram(columns, residuals[:, 0] ** 2),)
    total = np.zeros((basis.shape[1],) * 2)
    for _, gradients in _gradients(block, residuals, columns):
        whitened = gradients @ basis
        total = total + whitened.T @ whitened
    return (total,)


def _gradients(block: Block, residuals: Matrix, columns: Columns) -> Iterator[tuple[slice, Matrix]]:
    """Each row's gradient, some rows at a time."""
    for rows, chunk in block.X.chunks(columns, np.ones(block.n_rows, like=block.y), copies=residuals.shape[1]):
        yield rows, (residuals[rows, :, None] * chunk[:, None, :]).reshape(len(chunk), -1)


def scatter_of_clusters(problem: Problem, at: Predictor, clusters: Indices, basis: Matrix) -> tuple[Matrix, int]:
    """Also the number of clusters that have any weight."""
    rows, columns = problem.rows, problem.columns(np.arange(problem.rows.n_columns))
    pieces = np.minimum(np.bincount(clusters), 1 + rows.nbytes // SMALLEST_BLOCK_BYTES).sum()
    turns, total, count = 1 + int(pieces) * problem.size // MOST_HELD, np.zeros((basis.shape[1],) * 2), 0
    for turn in range(turns):
        task = partial(_cluster_sums, family=problem.family, at=at, columns=columns, turns=turns, turn=turn)
        labels, parts = rows.total_with(task, clusters)
        if labels:
            order = np.argsort(joined := np.concatenate(labels), kind="stable")
            whitened = _sum_runs(joined[order], np.concatenate(parts)[order])[1] @ basis
            total, count = total + whitened.T @ whitened, count + len(whitened)
    return total, count


def _cluster_sums(
    block: Block, clusters: Indices, family: Family, at: Predictor, columns: Columns, turns: int, turn: int
) -> tuple[list[Indices], list[Matrix]]:
    """The clusters of this turn that the block has, and their gradients. One may be listed more than once."""
    rows = np.flatnonzero((clusters % turns == turn) & to_host(block.row_weights() > 0))
    if not rows.size:
        return [], []
    rows = rows[np.argsort(clusters[rows], kind="stable")]
    ones: Vector = np.ones(rows.size, like=block.y)
    block, clusters = block.take(rows, ones), clusters[rows]
    gradients = _gradients(block, block.terms(family, at)[1], columns)
    labels, sums = zip(*(_sum_runs(clusters[some], each) for some, each in gradients), strict=True)
    return list(labels), list(sums)


def _sum_runs(labels: Indices, table: Matrix) -> tuple[Indices, Matrix]:
    """Add up the rows of `table` over each run of equal `labels`."""
    starts = np.flatnonzero(np.diff(labels, prepend=-1))
    return labels[starts], np.add.reduceat(table, starts)
