"""Dividing the rows into folds, by weights alone, so that it works wherever the rows are."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from steepest.arrays import Array, to_host
from steepest.linear.problem import Problem
from steepest.rows.block import Block


class Split(NamedTuple):
    """What turns a block into its training rows, and into its held-out rows: each zeroes the others' weights.

    In a `partition`, the training rows are those that the other splits hold out.
    """

    training: Callable[[Block], Block]
    held_out: Callable[[Block], Block]
    partition: bool


def random_splits(problem: Problem, count: int) -> list[Split]:
    """`count` folds of shuffled rows, with each class spread evenly among them."""
    deal = partial(_dealt, count=count, seed=problem.seed, by_class=problem.family.classes)
    return [
        Split(partial(deal, fold=fold, held=False), partial(deal, fold=fold, held=True), True) for fold in range(count)
    ]


def given_splits(n_rows: int, pairs: Sequence[tuple[Array, Array]]) -> list[Split]:
    """From the row numbers that a scikit-learn splitter gives."""
    counts = np.zeros((len(pairs), 2, n_rows), np.float32)
    for fold, pair in zip(counts, pairs, strict=True):
        for side, rows in zip(fold, pair, strict=True):
            np.add.at(side, rows, 1)
    partition = bool((counts[:, 0] == counts[:, 1].sum(axis=0) - counts[:, 1]).all())
    return [Split(partial(_counted, counts=fold[0]), partial(_counted, counts=fold[1]), partition) for fold in counts]


def _dealt(block: Block, count: int, seed: int, by_class: bool, fold: int, held: bool) -> Block:
    order = np.random.default_rng([seed, block.first_row]).permutation(block.n_rows)
    if by_class:
        order = order[to_host(block.y)[order].astype(np.uint16).argsort(kind="stable")]
    factors = np.full(block.n_rows, float(not held))
    factors[order[(fold - block.first_row) % count :: count]] = held
    return block.reweighted(factors)


def _counted(block: Block, counts: Array) -> Block:
    return block.reweighted(counts[block.first_row : block.first_row + block.n_rows])
