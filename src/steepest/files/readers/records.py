"""Where the records of delimited text start, in a piece that is plain enough to tell without parsing it."""

import csv
from typing import NamedTuple

import numpy as np

from steepest.arrays import Indices
from steepest.files.readers.dialect import Dialect
from steepest.files.readers.text_file import Piece

QUOTE, NEWLINE = b'"\n'


class Records(NamedTuple):
    """The whole records fill the piece's first `line_count` lines. Those that are not blank start on `lines`."""

    lines: Indices
    line_count: int
    span_lines: bool


def find_records(piece: Piece, dialect: Dialect) -> Records | None:
    """None where there are comments, or the fields are padded or quoted in a way that pyarrow would misread."""
    delimiter = dialect.delimiter
    if dialect.has_comments and (piece.data.startswith(b"#") or b"\n#" in piece.data):
        return None
    if delimiter == " " and _is_padded(piece.data):
        return None
    last_lines = np.arange(len(piece.ends))
    if QUOTE in piece.data and not dialect.request.no_quotes:
        codes = np.frombuffer(piece.data, np.uint8)
        quotes = np.flatnonzero(codes == QUOTE)
        if _enclose_fields(codes, quotes, delimiter):
            last_lines = np.flatnonzero(quotes.searchsorted(piece.ends) % 2 == 0)
        elif _may_mislead(piece.data, delimiter):
            return None
    filled = np.diff(piece.ends[last_lines], prepend=-1) > 1
    if not filled.any():
        return None
    line_count = int(last_lines[-1]) + 1
    return Records(piece.first + np.append(0, last_lines[:-1] + 1)[filled], line_count, len(last_lines) < line_count)


def _is_padded(data: bytes) -> bool:
    return data.startswith(b" ") or any(gap in data for gap in (b"\t", b"  ", b" \n", b"\n "))


def _enclose_fields(codes: np.typing.NDArray[np.uint8], quotes: Indices, delimiter: str) -> bool:
    """Whether the quotes in turn open and close fields. A doubled one counts as closing and opening."""
    # The piece ends in a newline, which thus also stands before its start.
    beside = np.append(codes[quotes[::2] - 1], codes[quotes[1::2] + 1])
    return bool(np.isin(beside, [ord(delimiter), NEWLINE, QUOTE], kind="table").all())


def _may_mislead(data: bytes, delimiter: str) -> bool:
    """An inch sign is harmless. A quote after a padding space, or one that stays open past the end, is not."""
    last_line = data.rstrip(b"\n").rpartition(b"\n")[2].decode() + "\n"
    stays_open = next(csv.reader([last_line], delimiter=delimiter))[-1].endswith("\n")
    return stays_open or data.startswith(b' "') or any(f'{mark} "'.encode() in data for mark in (delimiter, "\n"))
