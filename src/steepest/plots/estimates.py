"""The table of coefficients as text, for a terminal or a page. It loads no drawing library."""

import math
from collections.abc import Callable

import numpy as np

from steepest.core.inference import Summary

_HEADINGS = {"stderr": "std. error", "p_value": "p", "upper": "to"}
_TESTS = "t", "z", "p_value"


def tabulate(summary: Summary, most: int, write: Callable[[float], str]) -> tuple[list[str], list[list[str]]]:
    """Headings, and a row for each of the `most` largest estimates. `write` spells a value in their units."""
    columns, count = summary.columns(), len(summary.names)
    shown = np.arange(count) if count <= most else np.argsort(-np.abs(summary.estimate), kind="stable")[:most]
    headings = _HEADINGS | {"lower": f"{100 * summary.level:g}% from"}

    def figure(column: str, value: float) -> str:
        return "" if math.isnan(value) else f"{value + 0.0:.3g}" if column in _TESTS else write(value)

    rows = [[summary.names[row], *(figure(name, values[row]) for name, values in columns.items())] for row in shown]
    return ["", *(headings.get(name, name) for name in columns)], rows
