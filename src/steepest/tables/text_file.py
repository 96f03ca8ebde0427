"""Decoded text in pieces of whole lines, whatever the line ends."""

import codecs
import io
import re
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np

from steepest.arrays import Indices
from steepest.errors import InputError
from steepest.tables.limits import LONGEST_LINE, check_limit

FORMATS = "CSV, TSV, Parquet, xlsx or LIBSVM"
PIECE_BYTES = 2**23
CACHED_BYTES = 2**17


class Piece(NamedTuple):
    """Lines as UTF-8, each ended by a newline at a place in `ends`, from line number `first`."""

    data: bytes
    first: int
    ends: Indices

    def lines(self) -> Iterator[str]:
        return map(bytes.decode, io.BytesIO(self.data))


class TextFile:
    """Reads forward only, so that a pipe serves as well as a file."""

    def __init__(self, name: str, stream: BinaryIO, encoding: str) -> None:
        self.name = name
        self.encoding = encoding
        self._stream = stream
        self.next_line = 1
        self._unread = b""
        try:
            "".encode(encoding)
            # Bytes that cannot be decoded are kept, so that the error can name their line.
            decoder = codecs.getincrementaldecoder(encoding)("surrogateescape")
        except LookupError:
            raise InputError(f"--encoding: {encoding!r} is not the name of a text encoding") from None
        self._decoder = io.IncrementalNewlineDecoder(decoder, translate=True)
        self._is_utf8 = codecs.lookup(encoding).name == "utf-8"

    def read(self) -> Piece | None:
        """The next lines, or None at the end."""
        data, end = self._unread, 0
        while not end:
            check_limit(f"bytes in a line of {self.name}", len(data), LONGEST_LINE)
            # Ending on a newline, as this usually does, saves copying the piece twice.
            raw = self._stream.read(PIECE_BYTES) + self._stream.readline(PIECE_BYTES // 64)
            ended = len(raw) < PIECE_BYTES
            data += self._as_utf8(raw, ended)
            if ended and not data:
                return None
            if ended and not data.endswith(b"\n"):
                data += b"\n"
            end = data.rfind(b"\n") + 1
        data, self._unread = data[:end], data[end:]
        return self._piece(data.removeprefix(codecs.BOM_UTF8) if self.next_line == 1 else data)

    def _piece(self, data: bytes) -> Piece:
        piece = Piece(data, self.next_line, _line_ends(data))
        self.next_line += len(piece.ends)
        return piece

    def _as_utf8(self, raw: bytes, ended: bool) -> bytes:
        # UTF-16 without its mark is valid UTF-8, with a NUL beside every letter.
        if self._is_utf8 and self.next_line == 1 and re.match(b"(?s)(?:.\0){3}|(?:\0.){3}", raw):
            raise self._wrong_encoding(1)
        if self._is_utf8 and raw.isascii() and b"\r" not in raw and self._decoder.getstate() == (b"", 0):
            return raw
        try:
            return self._decoder.decode(raw, final=ended).encode()
        except UnicodeEncodeError as error:
            raise self._wrong_encoding(self.next_line + error.object.count("\n", 0, error.start)) from None
        except UnicodeError:
            raise self._wrong_encoding(self.next_line) from None

    def _wrong_encoding(self, line: int) -> InputError:
        return InputError(
            f"{self.name}, line {line}: this is not {self.encoding} text. "
            "Pass --encoding: cp1252 is usual on Windows, and utf-16 for Excel's Unicode Text. "
            f"If the file is not text at all, save it as {FORMATS}."
        )


def _line_ends(data: bytes) -> Indices:
    """Found a stretch at a time, since a mask as long as the piece would cost more than the search."""
    codes, starts = np.frombuffer(data, np.uint8), range(0, len(data) + 1, CACHED_BYTES)
    return np.concatenate([low + np.flatnonzero(codes[low : low + CACHED_BYTES] == ord("\n")) for low in starts])
