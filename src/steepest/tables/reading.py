"""A local file or standard input as a table, whole or block by block. Its content decides its format."""

import gzip
import io
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from steepest.errors import InputError
from steepest.tables.delimited import read_delimited
from steepest.tables.libsvm import is_libsvm, read_libsvm
from steepest.tables.notation import matches
from steepest.tables.request import Request
from steepest.tables.table import Table, join
from steepest.tables.text_file import TextFile

STANDARD_INPUT = "-"
_GZIP, _PARQUET, _SPREADSHEETS = b"\x1f\x8b", b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(path: str, request: Request, progress: Callable[[int], object] | None = None) -> Table:
    """The whole file. `progress` is told the number of rows read so far."""
    blocks, rows = [], 0
    for block in read_blocks(path, request):
        blocks.append(block)
        rows += len(block)
        if progress:
            progress(rows)
    table = _without_blank_end(join(blocks)) if rows else None
    if not table:
        raise InputError(f"{_name(path)} has a header but no rows")
    return table


def read_blocks(path: str, request: Request) -> Iterator[Table]:
    """The file as blocks of rows with the same columns. Only a spreadsheet always comes as one block."""
    name = _name(path)
    try:
        with ExitStack() as stack:
            stream: Any = (
                sys.stdin.buffer if path == STANDARD_INPUT else stack.enter_context(Path(path).open("rb"))
            )
            stream = stream if hasattr(stream, "peek") else io.BufferedReader(stream)
            can_seek = stream.seekable()
            if stream.peek(2).startswith(_GZIP):
                stream, can_seek = stack.enter_context(gzip.GzipFile(fileobj=stream)), False
            yield from _read_stream(name, stream, can_seek, request)
    except (OSError, EOFError, zlib.error) as error:
        local = " Only local files are read." if "://" in path else ""
        raise InputError(f"cannot read {name}: {getattr(error, 'strerror', None) or error}.{local}") from None


def _name(path: str) -> str:
    return "standard input" if path == STANDARD_INPUT else path


def _read_stream(name: str, stream: Any, can_seek: bool, request: Request) -> Iterator[Table]:
    start = stream.peek(8)
    if start.startswith(_PARQUET) and not start[:8].decode("latin-1").isprintable():
        from steepest.tables.parquet import read_parquet

        return read_parquet(name, stream if can_seek else io.BytesIO(stream.read()), request)
    if start.startswith(_SPREADSHEETS):
        from steepest.tables.sheets import read_sheet

        return read_sheet(name, io.BytesIO(stream.read()), request)
    file = TextFile(name, stream, request.encoding)
    first = file.read()
    if first is None:
        raise InputError(f"{name} is empty")
    is_sparse = request.delimiter is None and is_libsvm(first)
    return (read_libsvm if is_sparse else read_delimited)(file, first, request)


def _without_blank_end(table: Table) -> Table:
    """Spreadsheets export rows of bare separators below the data."""
    if table.origin.format in ("Parquet", "LIBSVM"):
        return table
    used = 0
    for name, cells in table.columns.items():
        if str(cells[-1].as_py() if cells[-1].is_valid else "").strip():
            return table
        used = max(used, int(np.flatnonzero(~matches(table.text(name), r"\s*")).max(initial=-1)) + 1)
    return table.head(used)
