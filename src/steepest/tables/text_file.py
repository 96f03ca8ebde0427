"""Decoded text in pieces of whole lines, whatever the line ends."""

import io
import re
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np

from steepest.errors import InputError
from steepest.tables.limits import LONGEST_LINE, check_limit

PIECE_CHARACTERS = 2**24
_ENCODING_ADVICE = "Pass --encoding: cp1252 is usual on Windows, and utf-16 for Excel's Unicode Text."


class Piece(NamedTuple):
    """Lines as UTF-8, each ended by a newline at a place in `ends`, from line number `first`."""

    data: bytes
    first: int
    ends: np.typing.NDArray[np.intp]

    def lines(self) -> Iterator[str]:
        return map(bytes.decode, io.BytesIO(self.data))


class TextFile:
    """Reads forward only, so that a pipe serves as well as a file."""

    def __init__(self, name: str, stream: BinaryIO, encoding: str) -> None:
        self.name = name
        self.encoding = encoding
        self.next_line = 1
        try:
            # Bytes that cannot be decoded are kept, so that the error can name their line.
            self._text = io.TextIOWrapper(stream, encoding, errors="surrogateescape")
        except LookupError:
            raise InputError(f"--encoding: {encoding!r} is not the name of a text encoding") from None

    def read(self, characters: int | None = None) -> Piece | None:
        """At least one line and about `characters` more, or None at the end."""
        try:
            text = self._text.read(PIECE_CHARACTERS if characters is None else characters)
            rest = self._text.readline(LONGEST_LINE + 1)
        except UnicodeError:
            raise InputError(f"{self.name} is not {self.encoding} text. {_ENCODING_ADVICE}") from None
        check_limit(f"characters in a line of {self.name}", len(rest), LONGEST_LINE)
        if not text and not rest:
            return None
        text += rest if (rest or text).endswith("\n") else rest + "\n"
        data = self._encode(text.removeprefix("\ufeff") if self.next_line == 1 else text)
        piece = Piece(data, self.next_line, np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")))
        self.next_line += len(piece.ends)
        return piece

    def more_lines(self) -> Iterator[str]:
        while piece := self.read(0):
            yield piece.data.decode()

    def _encode(self, text: str) -> bytes:
        place = 0
        try:
            # Text with a NUL beside every letter is UTF-16 that happens to be valid UTF-8.
            if not re.match("(?s)(?:.\0){3}|(?:\0.){3}", text):
                return text.encode()
        except UnicodeEncodeError as error:
            place = error.start
        line = self.next_line + text.count("\n", 0, place)
        raise InputError(f"{self.name}, line {line}: this is not {self.encoding} text. {_ENCODING_ADVICE}")
