"""Users' arrays as a source of rows: in memory, or mapped from a file."""

from typing import Any

import numpy as np

from steepest.arrays import Vector
from steepest.linear.estimators import inputs
from steepest.linear.estimators.targets import ChooseCoding, find_classes
from steepest.rows.block import Block
from steepest.rows.families import Family
from steepest.rows.sources.base import MemoryRows, Rows
from steepest.rows.sources.streamed import BLOCK_BYTES, MappedRows

NO_BATCHES_ON_DASK = (
    "mini-batches (batch_size, sgd and partial_fit) cannot be used on Dask data, since every step would wait "
    'for the network; leave method at "auto", or name a rule with no batch_size'
)


def local_rows(
    X: Any, y: Any, weights: Any, offset: Any, choose_coding: ChooseCoding, threads: int
) -> tuple[Rows, Family]:
    """`X` comes from `inputs.as_matrix`."""
    y, weights, offset, family = read_targets(X.shape[0], y, weights, offset, choose_coding)
    return rows_of(X, y, weights, offset, threads, family.width), family


def read_targets(
    n_rows: int, y: Any, weights: Any, offset: Any, choose_coding: ChooseCoding
) -> tuple[Vector, Vector | None, Vector | None, Family]:
    y, weights, offset = inputs.as_row_values(n_rows, y, weights, offset)
    coding = choose_coding(lambda: find_classes(y, weights))
    return coding.encode(y, 0, weights), weights, offset, coding.family


def rows_of(X: Any, y: Vector, weights: Vector | None, offset: Vector | None, threads: int, width: int) -> Rows:
    """For a loss with `width` scores."""
    if isinstance(X, np.memmap):
        mapped = MappedRows(X, y, weights, offset, threads)
        if mapped.nbytes > (mapped.sample_bytes if mapped.as_it_is else BLOCK_BYTES):
            return mapped
    return MemoryRows.split(Block.of(inputs.as_floats(X), y, weights, offset), threads, width)
