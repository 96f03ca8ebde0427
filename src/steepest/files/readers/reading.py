"""A local file or standard input as blocks of rows. Its content decides its format."""

import gzip
import io
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pyarrow as pa

from steepest.errors import InputError
from steepest.files.paths import STANDARD_INPUT
from steepest.files.readers.delimited import read_delimited
from steepest.files.readers.libsvm import is_libsvm, read_libsvm
from steepest.files.readers.request import Request
from steepest.files.readers.text_file import FORMATS, TextFile
from steepest.files.table import Table

LARGEST_COPY_IN_MEMORY = 2**24
_GZIP, _PARQUET, _SPREADSHEETS = b"\x1f\x8b", b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_blocks(path: str, request: Request) -> Iterator[Table]:
    """The file as blocks of rows with the same columns. Only a spreadsheet always comes as one block."""
    name = name_of(path)
    try:
        with ExitStack() as stack:
            stream: Any = sys.stdin.buffer if path == STANDARD_INPUT else stack.enter_context(Path(path).open("rb"))
            stream = stream if hasattr(stream, "peek") else io.BufferedReader(stream)
            plain = path if path != STANDARD_INPUT and stream.seekable() else None
            if stream.peek(2).startswith(_GZIP):
                stream, plain = stack.enter_context(gzip.GzipFile(fileobj=stream)), None
            yield from _read_stream(name, stream, plain, request, stack)
    except (OSError, EOFError, zlib.error) as error:
        local = " Only local files are read." if "://" in path else ""
        raise InputError(f"cannot read {name}: {getattr(error, 'strerror', None) or error}.{local}") from None


def name_of(path: str) -> str:
    return "standard input" if path == STANDARD_INPUT else path


def _read_stream(name: str, stream: Any, path: str | None, request: Request, stack: ExitStack) -> Iterator[Table]:
    """`path` holds the same bytes as `stream`, if any file does."""
    start = stream.peek(8)
    if start.startswith(_PARQUET) and not start[:8].decode("latin-1").isprintable():
        from steepest.files.readers.parquet import read_parquet

        source = _copied(stream, stack) if path is None else stack.enter_context(pa.OSFile(path))
        return read_parquet(name, source, request)
    if start.startswith(_SPREADSHEETS):
        from steepest.files.readers.sheets import read_sheet

        return read_sheet(name, io.BytesIO(stream.read()), request)
    file = TextFile(name, stream, request.encoding)
    first = file.read()
    if first is None:
        raise InputError(f"{name} is empty")
    if request.delimiter is None and re.match(rb'[\s\[]*\{\s*"[^"\n]*"\s*:', first.data):
        raise InputError(f"{name} is JSON. Rows are read from {FORMATS}; if it is delimited text, pass --delimiter.")
    is_sparse = request.delimiter is None and is_libsvm(first)
    return (read_libsvm if is_sparse else read_delimited)(file, first, request)


def _copied(stream: Any, stack: ExitStack) -> Any:
    """Parquet is read from its end, which a pipe does not allow."""
    copy = stack.enter_context(tempfile.SpooledTemporaryFile(LARGEST_COPY_IN_MEMORY))  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    return copy
