"""Noticing a row of totals below the data, which would otherwise be fitted as one huge row."""

import math
import re

import numpy as np

from steepest.errors import InputError
from steepest.tables.notation import is_numeric
from steepest.tables.table import Table

_CAPTION = r"(?i)(grand |sub-?)?(totals?|totale|sum|summe|gesamt|average|mean|合计|合計):?"
FEWEST_ROWS = 8


def refuse_totals_row(table: Table) -> None:
    """The last row is refused if it is captioned as a total, or if it sums the rows above it."""
    if table.origin.format in ("Parquet", "LIBSVM") or len(table) < 3:
        return
    sums = others = 0
    for name, cells in table.columns.items():
        if not is_numeric(cells) and _is_caption(table, name) and _any_sum(table):
            break
        if others < 8 and len(table) >= FEWEST_ROWS and (is_sum := _is_sum(table, name)) is not None:
            sums, others = sums + is_sum, others + (not is_sum)
    else:
        if sums < 2 or sums < others:
            return
    raise InputError(
        f"{table.where(-1)}: this looks like a row of totals. "
        f"Pass --skip-lines {table.lines[-1]} to leave it out."
    )


def _is_caption(table: Table, name: str) -> bool:
    if not re.fullmatch(_CAPTION, str(table.columns[name][-1].as_py()).strip()):
        return False
    codes = table.distinct(name).codes
    return bool(np.count_nonzero(codes == codes[-1]) == 1)


def _any_sum(table: Table) -> bool:
    return any(_is_sum(table, name, or_mean=True) for name in table.columns)


def _is_sum(table: Table, name: str, or_mean: bool = False) -> bool | None:
    """Whether the last number is the sum of those above it, or None where that would show nothing."""
    values = table.try_numbers(name).values
    last, above = values[-1], values[:-1]
    if not math.isfinite(last) or last == 0:
        return None
    with np.errstate(all="ignore"):
        total = float(np.nansum(above))
    candidates = [total, total / max(int(np.sum(~np.isnan(above))), 1)] if or_mean else [total]
    if not any(math.isclose(last, candidate, rel_tol=1e-3) for candidate in candidates):
        return False
    sizes = np.abs(np.nan_to_num(above))
    return True if or_mean or (np.count_nonzero(sizes) > 2 and abs(last) > 2 * sizes.max()) else None
