"""Columns of predictions as CSV, in which users' text cannot become a spreadsheet formula."""

import gzip
from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from steepest.encoding.names import PLAIN_NUMBER
from steepest.errors import InputError
from steepest.files.notation import Cells, is_numeric, matches, to_numpy
from steepest.files.paths import SPREADSHEET_SUFFIXES
from steepest.output import write_atomically

_FORMULA = r"(?s)\s*[=+@-].+|[\t\r].*"
_HARMLESS = rf"\s*(?:{PLAIN_NUMBER}|[+-][0-9.,' ]+%?)\s*"
Columns = Mapping[str, Cells]


def write_table(path: str, blocks: Iterable[Columns]) -> None:
    """CSV, or as the name ends: `.tsv`, `.gz` or `.parquet`. There must be at least one block."""
    name = Path(path).name.lower()
    if name.endswith((*SPREADSHEET_SUFFIXES, ".json")):  # A .json file may well be a model.
        raise InputError(f"cannot write {path}: name a .csv file, which spreadsheets open, or a .parquet file")
    delimiter = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
    with write_atomically(path) as file:
        if name.endswith(".parquet"):
            _write_parquet(file, blocks)
        elif name.endswith(".gz"):
            with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
                write_csv(packed, blocks, delimiter)
        else:
            write_csv(file, blocks, delimiter)


def _write_parquet(file: Any, blocks: Iterable[Columns]) -> None:
    import pyarrow.parquet

    tables = (pa.table(dict(columns)) for columns in blocks)
    first = next(tables)
    with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def write_csv(file: Any, blocks: Iterable[Columns], delimiter: str = ",") -> None:
    for place, columns in enumerate(blocks):
        if not place:
            file.write((delimiter.join(_fields(pa.array(list(columns))).to_pylist()) + "\n").encode())
        lines = pc.binary_join_element_wise(*map(_fields, columns.values()), delimiter)
        if len(columns) == 1:  # An empty line would not count as a row.
            lines = pc.replace_substring_regex(lines, "^$", '""')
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
