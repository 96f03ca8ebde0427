"""Columns of predictions as CSV, in which users' text cannot become a spreadsheet formula."""

import gzip
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from steepest.errors import InputError
from steepest.tables.names import PLAIN_NUMBER
from steepest.tables.notation import Cells, is_numeric, matches, to_numpy
from steepest.tables.output import write_atomically

BLOCK_CELLS = 2**20
_FORMULA = r"(?s)\s*[=+@-].+|[\t\r].*"
_HARMLESS = rf"\s*(?:{PLAIN_NUMBER}|[+-][0-9.,' ]+%?)\s*"


def write_table(path: str, columns: Mapping[str, Cells]) -> None:
    """CSV, or as the name ends: `.tsv`, `.gz` or `.parquet`."""
    name = Path(path).name.lower()
    if name.endswith((".xlsx", ".xls", ".ods")):
        raise InputError(
            f"cannot write {path}: name a .csv file, which spreadsheets open, or a .parquet file"
        )
    delimiter = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
    with write_atomically(path) as file:
        if name.endswith(".parquet"):
            import pyarrow.parquet

            pyarrow.parquet.write_table(pa.table(dict(columns)), file)
        elif name.endswith(".gz"):
            with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
                write_csv(packed, columns, delimiter)
        else:
            write_csv(file, columns, delimiter)


def write_csv(file: Any, columns: Mapping[str, Cells], delimiter: str = ",") -> None:
    file.write((delimiter.join(_fields(pa.array(list(columns))).to_pylist()) + "\n").encode())
    table = pa.table(dict(columns))
    for block in table.to_batches(max(BLOCK_CELLS // len(columns), 1)):
        lines = pc.binary_join_element_wise(*map(_fields, block.columns), delimiter)
        if len(columns) == 1:  # An empty line would not count as a row.
            lines = pc.replace_substring_regex(lines, "^$", '""')
        if len(lines):
            whole = pa.ListArray.from_arrays(np.array([0, len(lines)], np.int32), lines)
            file.write(pc.binary_join(whole, "\n")[0].as_buffer())
            file.write(b"\n")


def _fields(cells: Cells) -> Cells:
    if pa.types.is_dictionary(cells.type):
        return _fields(cells.dictionary).take(cells.indices).fill_null("")
    text = cells.cast(pa.string()).fill_null("")
    if is_numeric(cells):
        return text
    formula = matches(text, _FORMULA) & ~matches(text, _HARMLESS)
    text = pc.if_else(formula, pc.binary_join_element_wise("'", text, ""), text)
    needs_quotes = to_numpy(pc.match_substring_regex(text, '[",;\t\r\n]'))
    in_quotes = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(needs_quotes, in_quotes, text)
