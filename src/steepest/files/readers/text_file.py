"""Decoded text in pieces of whole lines, whatever the line ends."""

import io
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np

from steepest.arrays import Indices
from steepest.errors import InputError, check_limit
from steepest.files.limits import LONGEST_LINE

FORMATS = "CSV, TSV, Parquet, xlsx or LIBSVM"
PIECE_BYTES = 2**23
STRETCHES = 32


class Piece(NamedTuple):
    """Lines as UTF-8, each ended by a newline at a place in `ends`, from line number `first`."""

    data: bytes
    first: int
    ends: Indices

    def lines(self) -> Iterator[str]:
        return map(bytes.decode, io.BytesIO(self.data))

    def start_of(self, line_count: int) -> int:
        """The place in `data` after that many lines."""
        return int(self.ends[line_count - 1]) + 1 if line_count else 0

    def after(self, line_count: int) -> "Piece":
        start = self.start_of(line_count)
        return Piece(self.data[start:], self.first + line_count, self.ends[line_count:] - start)


class TextFile:
    """Reads forward only, so that a pipe serves as well as a file."""

    def __init__(self, name: str, stream: BinaryIO, encoding: str) -> None:
        self.name = name
        self.next_line = 1
        self.ended = False
        try:
            # Bytes that cannot be decoded are kept, so that the error can name their line.
            self._text = io.TextIOWrapper(stream, encoding, "surrogateescape")
        except LookupError:
            raise InputError(f"--encoding: {encoding!r} is not the name of a text encoding") from None

    def read(self, unused: Piece | None = None, longer: int = 1) -> Piece | None:
        """The next lines, after any `unused` end of the last piece, or None if there are none."""
        data, first, old_ends = unused or (b"", self.next_line, np.arange(0))
        stretches, ends, size = [data], [old_ends], len(data)
        while size < len(data) + longer * PIECE_BYTES and (stretch := self._read_stretch()):
            stretches.append(stretch)
            ends.append(size + np.flatnonzero(np.frombuffer(stretch, np.uint8) == ord("\n")))
            size, self.next_line = size + len(stretch), self.next_line + len(ends[-1])
        return Piece(b"".join(stretches), first, np.concatenate(ends)) if size else None

    def _read_stretch(self) -> bytes:
        """Whole lines, few enough to stay in the processor's cache while they are decoded and searched."""
        try:
            start, rest = self._text.read(PIECE_BYTES // STRETCHES), self._text.readline(LONGEST_LINE + 1)
            check_limit(f"characters in a line of {self.name}", len(rest), LONGEST_LINE)
            data = (start + rest).removeprefix("\ufeff").encode()
        except UnicodeEncodeError as error:
            raise self._wrong_encoding(self.next_line + error.object.count("\n", 0, error.start)) from None
        except UnicodeError:
            raise self._wrong_encoding(self.next_line) from None
        # Without a BOM, UTF-16 passes for UTF-8 with a null beside each letter.
        if self.next_line == 1 and "\0" in start.partition("\n")[0]:
            raise self._wrong_encoding(1)
        self.ended = not data
        return data + b"\n" if data and not data.endswith(b"\n") else data

    def _wrong_encoding(self, line: int) -> InputError:
        return InputError(
            f"{self.name}, line {line}: this is not {self._text.encoding} text. "
            "Pass --encoding: cp1252 is usual on Windows, utf-16 for Excel's Unicode Text, and utf-16-le or "
            f"utf-16-be for UTF-16 with no BOM. If the file is not text at all, save it as {FORMATS}."
        )
