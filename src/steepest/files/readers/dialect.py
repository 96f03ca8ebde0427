"""How delimited text is laid out: its separator and comments, and its records one by one."""

import csv
import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from typing import Final

import numpy as np

from steepest.errors import InputError
from steepest.files.readers.header import HEADER_WITHIN, SAMPLE_ROWS, Row, find_named_row, is_blank, usual_width
from steepest.files.readers.request import Request
from steepest.files.readers.text_file import Piece

SAMPLE_BYTES = 2**20
FEWEST_SAMPLE_LINES = 8
# A bare mark may well be data: #1, #N/A, #ff8000.
_COMMENT = re.compile(r"#[ \n]")
_SPACED_FIELD = re.compile(r'"(?:[^"]|"")*+(?:"[^ \t]*)?|[^ \t]+')


class Dialect:
    """A file split at `delimiter`. `rows` are the first records that are not blank, and so hold its header.

    A file that opens with a comment `has_comments`, which are left out below the header.
    """

    def __init__(self, name: str, first: Piece, delimiter: str, request: Request) -> None:
        self.name, self.first, self.delimiter, self.request = name, first, delimiter, request
        self.has_comments = _COMMENT.match(next(first.lines())) is not None
        self.rows = self._sample()

    def is_comment(self, line: str) -> bool:
        return self.has_comments and _COMMENT.match(line) is not None

    def records(self, lines: Iterable[str], start: int, strict: bool = False) -> Iterator[tuple[int, int, list[str]]]:
        """Each record's first and last line, and its cells. `lines` are numbered from `start`.

        With `strict`, a misplaced quote is an error, and comments are left out.
        """
        end = start - 1

        def cleaned() -> Iterator[str]:
            nonlocal start, end
            for line in lines:
                end += 1
                # The reader asks for a line only when it needs one, so any but a record's first is inside quotes.
                in_quotes = end > start
                if end in self.request.skip_lines or (strict and not in_quotes and self.is_comment(line)):
                    start += not in_quotes
                elif self.delimiter == " ":
                    yield self._single_spaced(line, in_quotes)
                else:
                    yield line if in_quotes or line.strip(" \n") else "\n"

        quoting: Final = csv.QUOTE_NONE if self.request.no_quotes else csv.QUOTE_MINIMAL
        reader = csv.reader(cleaned(), delimiter=self.delimiter, skipinitialspace=True, strict=strict, quoting=quoting)
        try:
            for cells in reader:
                yield start, end, cells
                start = end + 1
        except csv.Error:
            raise InputError(
                f"{self.name}, line {start}: a quote opens a field and does not close at its end. "
                f"Correct it, pass --skip-lines {start}, or pass --no-quotes if quotes are plain text in this file."
            ) from None

    def _single_spaced(self, line: str, in_quotes: bool) -> str:
        if self.request.no_quotes or not (in_quotes or '"' in line):
            return line.replace("\t", " ").strip() + "\n"
        return " ".join(_SPACED_FIELD.findall('"' * in_quotes + line[:-1]))[in_quotes:] + "\n"

    def _sample(self) -> list[Row]:
        start = self.request.header_line or 1
        piece = self.first.after(min(start - 1, len(self.first.ends)))
        count = min(int(np.searchsorted(piece.ends, SAMPLE_BYTES)), HEADER_WITHIN + SAMPLE_ROWS)
        lines = islice(piece.lines(), max(count, FEWEST_SAMPLE_LINES) + len(self.request.skip_lines))
        rows = [(line, cells) for line, _, cells in self.records(lines, start) if not is_blank(cells)]
        if self.delimiter != " ":
            return rows
        # NumPy and gnuplot write the header as a comment, whose mark is no column.
        return [(line, [" ".join(cells[:2]), *cells[2:]] if cells[0] == "#" else cells) for line, cells in rows]

    def data_below(self, line: int) -> list[Row]:
        """Enough of the rows below `line` to show how they are written."""
        below = (row for row in self.rows if row[0] > line and not self.is_comment(row[1][0] + "\n"))
        return list(islice(below, SAMPLE_ROWS))

    def has_row_names(self, header: Row) -> bool:
        """R's write.table starts each row with a name of its own, in quotes, that the header has no field for."""
        data = dict(self.data_below(header[0]))
        if {len(cells) for cells in data.values()} != {len(header[1]) + 1}:
            return False
        ends_in_separator = not any(cells[-1].strip() for cells in data.values())
        if ends_in_separator or len({cells[0] for cells in data.values()}) < len(data):
            return False
        lines = enumerate(islice(self.first.lines(), max(data)), 1)
        return all(text.startswith('"') for line, text in lines if line in data)


def find_dialect(name: str, first: Piece, request: Request) -> Dialect:
    """The delimiter that shows the wanted names above rows as wide, and failing that the one that splits evenly."""

    @cache
    def split_by(delimiter: str) -> tuple[Dialect, Row | None]:
        dialect = Dialect(name, first, delimiter, request)
        return dialect, find_named_row(dialect.rows, request.wanted)

    def merit(delimiter: str) -> tuple[bool, bool, int]:
        """Whether it shows the names, whether most rows are equally wide, and how many are."""
        dialect, named = split_by(delimiter)
        rows = [named, *dialect.data_below(named[0])] if named else dialect.data_below(0)
        width = len(named[1]) if named else usual_width(rows)
        widths = (width, width + 1) if named and dialect.has_row_names(named) else (width,)
        even = sum(len(cells) in widths for _, cells in rows) if width > 1 else 0
        return named is not None and width > 1, 2 * even > len(rows), even

    if request.delimiter:
        return Dialect(name, first, request.delimiter, request)
    # On a tie the earlier wins: commas inside a semicolon file are decimal marks. Spaces also part words.
    merits = {mark: merit(mark) for mark in "\t;,|" if mark.encode() in first.data}
    best = max(merits, key=merits.__getitem__, default=",")
    shows_names, is_even, _ = merits.get(best, (False, False, 0))
    if not is_even and all(merit(" ")):
        best = " "
    elif not shows_names and split_by(best)[1]:  # There is one column.
        best = ";" if request.notation.over(request.saved_notation).decimal == "," else best
    elif not shows_names and not is_even and merit(" ")[1]:
        best = " "
    return split_by(best)[0]
