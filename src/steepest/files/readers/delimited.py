"""CSV and its relatives. pyarrow reads each piece that is regular, and `csv` the rest."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.csv

from steepest.encoding.names import PLAIN_NUMBER, counted, quoted
from steepest.errors import InputError
from steepest.files.notation import may_be_thousands
from steepest.files.readers.header import (
    HEADER_WITHIN,
    Header,
    Row,
    filled,
    find_header,
    find_named_row,
    name_columns,
    usual_width,
)
from steepest.files.readers.records import find_records
from steepest.files.readers.request import Request
from steepest.files.readers.text_file import Piece, TextFile
from steepest.files.table import Table

DELIMITERS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}
SAMPLE_ROWS = 4 * HEADER_WITHIN
SAMPLE_BYTES = 2**20
RETYPINGS = 8
COLUMNS_IN_A_PIECE = 1500
LONGEST_PIECES = 4


def read_delimited(file: TextFile, first: Piece, request: Request) -> Iterator[Table]:
    reader = _Reader(file, first, request)
    # pyarrow spends a while on each column of each piece, however few the rows.
    longer = min(1 + len(reader.names) // COLUMNS_IN_A_PIECE, LONGEST_PIECES)
    piece: Piece | None = first.after(reader.header_lines)
    while piece is not None:
        table, unused = reader.read_regular(piece) or (reader.read_irregular(piece), None)
        yield table
        piece = file.read(unused, longer)


def _split(lines: Iterable[str], delimiter: str, strict: bool = False) -> Iterator[tuple[int, int, list[str]]]:
    """Each record's first and last line, counted from 1, and its cells."""
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    records = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    start = 1
    for cells in records:
        yield start, records.line_num, cells
        start = records.line_num + 1


def _sample(piece: Piece, delimiter: str, request: Request) -> list[Row]:
    count = max(min(int(np.searchsorted(piece.ends, SAMPLE_BYTES)), SAMPLE_ROWS), 8, (request.header_line or 0) + 8)
    records = _split(islice(piece.lines(), count + len(request.skip_lines)), delimiter)
    rows = [(line, cells) for line, _, cells in records if filled(cells) and line not in request.skip_lines]
    # NumPy and gnuplot write the header as a comment.
    return [(line, cells[1:] if delimiter == " " and cells[0] == "#" else cells) for line, cells in rows]


def _has_row_names(piece: Piece, rows: Sequence[Row], header_line: int) -> bool:
    """R's write.table starts each row with a name of its own, in quotes, that the header has no field for."""
    widths = [len(cells) for line, cells in rows if line >= header_line]
    firsts = {line: cells[0] for line, cells in rows if line > header_line}
    if not header_line or set(widths[1:]) != {widths[0] + 1} or len(set(firsts.values())) < len(firsts):
        return False
    if not any(cells[-1].strip() for line, cells in rows if line in firsts):  # That is a spare separator.
        return False
    lines = enumerate(islice(piece.lines(), max(firsts)), 1)
    return all(text.startswith('"') for line, text in lines if line in firsts)


def _choose_delimiter(piece: Piece, request: Request) -> str:
    """The delimiter that shows the wanted names, and failing that the one that splits rows most evenly."""

    def merit(delimiter: str) -> tuple[bool, bool, int]:
        rows = _sample(piece, delimiter, request)
        named = find_named_row(rows, request.wanted)
        width = len(named[1]) if named else usual_width(rows)
        widths = (width, width + 1) if named and _has_row_names(piece, rows, named[0]) else (width,)
        even = sum(len(cells) in widths for _, cells in rows) if width > 1 else 0
        return named is not None and width > 1, 2 * even > len(rows), even

    # On a tie the earlier wins: commas inside a semicolon file are decimal marks.
    merits = {mark: merit(mark) for mark in "\t;,|" if mark.encode() in piece.data[:SAMPLE_BYTES]}
    best = max(merits, key=merits.__getitem__, default=",")
    if merits and merits[best][0]:
        return best
    if find_named_row(_sample(piece, best, request), request.wanted):  # There is one column.
        return ";" if request.notation.over(request.saved_notation).decimal == "," else best
    if merits and merits[best][1]:
        return best
    # Spaces also part words, so they come last.
    return " " if merit(" ")[1] else best


class _Reader:
    def __init__(self, file: TextFile, first: Piece, request: Request) -> None:
        self.file = file
        self.skip_lines = request.skip_lines
        self.delimiter = request.delimiter or _choose_delimiter(first, request)
        rows = _sample(first, self.delimiter, request)
        header = find_header(file.name, rows, request)
        if _has_row_names(first, rows, header.line):
            note = "Each row starts with a name that the header has no field for, as R writes them."
            names = name_columns([*header.names, "rownames"], request)[0]
            header = Header([names[-1], *names[:-1]], header.line, (*header.notes, note))
        self.names = header.names
        kind = f"text separated by {DELIMITERS.get(self.delimiter, repr(self.delimiter))}"
        self.origin = header.origin(file.name, kind, "line", rows, request)
        records = _split(first.lines(), self.delimiter)
        self.header_lines = next(end for line, end, _ in records if line == header.line) if header.line else 0
        data = [cells for line, cells in rows if line > header.line]
        if self.delimiter == ";" and self.origin.notation.decimal is None:
            self._refuse_doubtful_points(rows, header.line)
        self.widths = self._allowed_widths(rows, header.line)
        self.nulls = self._null_spellings(data)
        self.types = self._column_types(data, request.as_written)

    def _refuse_doubtful_points(self, rows: Sequence[Row], header_line: int) -> None:
        """Semicolons are the custom where a point separates thousands."""
        for line, cells in rows:
            if line > header_line and (cell := next(filter(may_be_thousands, cells), None)):
                raise InputError(
                    f"{self.file.name}, line {line}: no number shows what the point in {quoted(cell)} means. "
                    "Pass --thousands '.' if it separates thousands, or --decimal '.' if not."
                )

    def _allowed_widths(self, rows: Sequence[Row], header_line: int) -> set[int]:
        """The header's width and, where it or the rows all end in a spare separator, the rows' too."""
        data = [row for row in rows if row[0] > header_line]
        width, count = usual_width(data), len(self.names)
        spare = all(not filled(cells[min(width, count) :]) for line, cells in rows if line >= header_line)
        return {count, width or count} if spare else {count}

    def _null_spellings(self, data: Sequence[list[str]]) -> list[str]:
        """pyarrow pays for each spelling in every column, so it is told only the likely ones."""
        words = set(self.origin.notation.missing_words(among_numbers=True))
        return [cell for cell in {"", "NA"}.union(*data) if cell.lower() in words]

    def _column_types(self, data: Sequence[list[str]], as_written: Sequence[str]) -> dict[str, pa.DataType]:
        """Columns that start as plain numbers are parsed as they are read, which saves a pass."""
        header = Table(self.origin, dict.fromkeys(self.names), np.arange(0))
        text = set(map(header.lookup, as_written))
        # A leading zero may be part of a code, so such a column keeps its spelling.
        number = re.compile("(?!0[0-9])" + PLAIN_NUMBER.replace(r"\.", re.escape(self.origin.notation.decimal or ".")))
        nulls = set(self.nulls)
        types = dict.fromkeys(self.names, pa.string())
        for name, *cells in zip(self.names, *(row for row in data if len(row) in self.widths), strict=False):
            present = [cell for cell in cells if cell not in nulls]
            if name not in text and present and all(map(number.fullmatch, present)):
                types[name] = pa.float64()
        return types

    def read_regular(self, piece: Piece) -> tuple[Table, Piece] | None:
        """The whole records by pyarrow and the lines left over, or None if a careful reading might differ."""
        records = find_records(piece, self.delimiter) if len(self.names) > 1 else None
        if records is None:
            return None
        unused = piece.after(records.line_count)
        # A line that is to be skipped may be the one with a stray quote.
        if self.skip_lines and (records.span_lines or unused.data):
            return None
        whole = pa.py_buffer(piece.data)[: piece.start_of(records.line_count)]
        cells = self._parse_retyping(whole, records.span_lines)
        if cells is None or len(cells) != len(records.lines):
            return None
        table = Table(self.origin, dict(zip(self.names, cells.columns, strict=True)), records.lines)
        return table.without(self.skip_lines), unused

    def _parse_retyping(self, data: pa.Buffer, span_lines: bool) -> pa.Table | None:
        """A column that turns out not to be plain numbers is text from then on; after a few, all are."""
        for attempt in range(RETYPINGS + 2):
            try:
                return self._parse(data, span_lines)
            except pa.ArrowInvalid as error:
                column = re.match(r"In CSV column #(\d+)", str(error))
                if column is None:
                    break
                failed = [self.names[int(column[1])]] if attempt < RETYPINGS else self.names
                self.types.update(dict.fromkeys(failed, pa.string()))
        return None

    def _parse(self, data: pa.Buffer, span_lines: bool) -> pa.Table:
        return pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=self.names, block_size=max(2**20, 4096 * len(self.names))),
            pyarrow.csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=span_lines),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=self.types,
                null_values=self.nulls,
                decimal_point=self.origin.notation.decimal or ".",
            ),
        )

    def read_irregular(self, piece: Piece) -> Table:
        """The piece record by record, reading on for as long as a record runs past a piece's end."""
        rows: list[tuple[int, Sequence[str | None]]] = []
        line = piece.first
        try:
            for _, end, cells in _split(self._lines_from(piece), self.delimiter, strict=True):
                # With one column, an empty line is how a missing value is written.
                if len(self.names) == 1 and not cells and line not in self.skip_lines:
                    rows.append((line, [None]))
                elif len(cells) in self.widths:
                    rows.append((line, self._fitted(line, cells)))
                elif filled(cells):
                    raise self._ragged(line, cells)
                line = piece.first + end
                if line == self.file.next_line:
                    break
        except csv.Error:
            raise InputError(
                f"{self.file.name}, line {line}: a quote opens a field and does not close at its end. "
                f"Correct it, or pass --skip-lines {line}."
            ) from None
        by_column = zip(self.names, zip(*(cells for _, cells in rows), strict=True), strict=False)
        columns = {name: pa.array(cells, pa.string()) for name, cells in by_column}
        return Table(self.origin, columns, np.array([line for line, _ in rows], np.intp))

    def _lines_from(self, first: Piece) -> Iterator[str]:
        for piece in chain([first], iter(self.file.read, None)):
            for number, text in enumerate(piece.lines(), piece.first):
                yield "\n" if number in self.skip_lines or not text.strip(" \n") else text

    def _fitted(self, line: int, cells: list[str]) -> list[str]:
        count = len(self.names)
        if len(cells) == count:
            return cells
        if filled(cells[count:]):
            raise self._ragged(line, cells)
        return cells[:count] + [""] * (count - len(cells))

    def _ragged(self, line: int, cells: list[str]) -> InputError:
        expected = "the other rows have" if self.origin.headerless else "the header has"
        comma = " If that is a decimal comma, pass --decimal ','." if len(self.names) == 1 else ""
        return InputError(
            f"{self.file.name}, line {line}: this row has {counted(len(cells), 'field')}, but {expected} "
            f"{len(self.names)}. Correct it, or pass --skip-lines {line} to leave it out.{comma}"
        )
