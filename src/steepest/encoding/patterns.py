"""Rows that repeat. A table of categories and small counts has few different rows, however long it is."""

import math

import numpy as np

from steepest.arrays import Indices, Vector
from steepest.encoding.columns import Categorical, Encoding
from steepest.encoding.tabular import Tabular

# A continuous column shows itself in this many values.
GLIMPSE = 64


def find_patterns(
    table: Tabular, encoding: Encoding, y: Vector, weights: Vector | None
) -> tuple[Indices, Vector] | None:
    """One row for each combination of values and target, and the total weight of the rows like it.

    None unless there can be at most half as many combinations as rows.
    """
    digits, numbers = [], [y]
    for column, name in zip(encoding.columns, table.find(encoding.names), strict=True):
        if isinstance(column, Categorical):
            labels = table.labels(name)
            digits.append((labels.codes, len(labels.text)))
        else:
            numbers.append(table.days(name) if column.dates else table.numbers(name))
    room = len(y) / 2
    size = math.prod(float(base) for _, base in digits)
    if size * math.prod(_span(values[:GLIMPSE]) for values in numbers) > room:
        return None
    for values in numbers:
        if (size := size * (base := _span(values))) > room:
            return None
        digits.append(((values - values.min()).astype(np.intp), int(base)))
    keys = np.zeros(len(y), np.intp)
    for codes, base in digits:
        keys *= base
        keys += codes
    rows = np.full(int(size), -1)
    rows[keys] = np.arange(len(y))
    return rows[rows >= 0], np.bincount(keys, weights, len(rows))[rows >= 0].astype(np.float64)


def _span(values: Vector) -> float:
    """How many whole numbers lie from the least value to the greatest, or infinity if any is not whole."""
    return float(np.ptp(values)) + 1 if (values == np.rint(values)).all() else math.inf
