"""Finding the header among the first rows of a text file or a sheet."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, pairwise

from steepest.encoding.names import counted, is_number, name_key, no_such_column, quoted, tidy
from steepest.errors import InputError, check_limit
from steepest.files.limits import MOST_COLUMNS
from steepest.files.readers.request import Request
from steepest.files.table import Origin

Row = tuple[int, list[str]]  # A line's number and its cells.

HEADER_WITHIN = 100
SAMPLE_CELLS = 50_000


@dataclass(frozen=True)
class Header:
    """The columns' names and the line that they are on, which is 0 in a file with no header."""

    names: list[str]
    line: int
    notes: tuple[str, ...] = ()

    def origin(self, name: str, kind: str, unit: str, rows: Sequence[Row], request: Request) -> Origin:
        """How the file is read, with the decimal mark that its first `rows` show."""
        cells = (cell for line, row in rows if line > self.line for cell in row)
        notation = request.notation.as_shown_by(islice(cells, SAMPLE_CELLS)).over(request.saved_notation)
        return Origin(name, kind, unit, notation, self.line == 0, self.notes)


def filled(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def usual_width(rows: Sequence[Row]) -> int:
    widths = Counter(len(cells) for _, cells in rows)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def find_named_row(rows: Sequence[Row], wanted: Sequence[str]) -> Row | None:
    """The fullest early row that holds the most `wanted` names, unless it looks like a row of data."""
    keys = {name_key(name) for name in wanted}
    best, best_score = None, (0, 0)
    for place, (line, cells) in enumerate(rows[:HEADER_WITHIN]):
        hits = [column for column, cell in enumerate(cells) if name_key(cell) in keys]
        score = len(hits), filled(cells)
        if hits and score > best_score and not _looks_like_data(rows, place, hits):
            best, best_score = (line, cells), score
        if best and score[1] >= best_score[1] and any(is_number(cell.strip()) for cell in cells):
            break
    return best


def _looks_like_data(rows: Sequence[Row], place: int, hits: list[int]) -> bool:
    cells = [cell.strip() for cell in rows[place][1]]
    if all(is_number(cells[column]) for column in hits):
        numbers = [float(cell) for cell in cells if is_number(cell)]
        in_sequence = len(numbers) > 1 and all(after - before == 1 for before, after in pairwise(numbers))
        return place > 0 or not in_sequence
    if not any(map(is_number, cells)):
        return False
    alike = [(at, other) for at, (_, other) in enumerate(rows[:HEADER_WITHIN]) if len(other) == len(cells)]
    return any(
        other[hits[0]].strip() == cells[hits[0]] or (at < place and _count_numbers(other) >= _count_numbers(cells))
        for at, other in alike
        if at != place
    )


def _count_numbers(cells: Sequence[str]) -> int:
    return sum(is_number(cell.strip()) for cell in cells)


def find_header(source: str, rows: Sequence[Row], request: Request) -> Header:
    """The header among `rows`, the first of `source` that are not blank."""
    if not rows:
        raise InputError(f"{source} is empty")
    width = usual_width(rows)
    check_limit(f"columns in {source}", width, MOST_COLUMNS)
    if request.header_line is not None:
        row = next((row for row in rows if row[0] == request.header_line), None)
        if row is None:
            raise InputError(f"--header-line: line {request.header_line} of {source} is blank or too far down")
    elif request.no_header or request.names:
        return Header(_given_names(source, width, request), 0)
    else:
        row = find_named_row(rows, request.wanted) if request.wanted else rows[0]
    if row is None:
        return _without_header(source, rows, request)
    line, cells = row
    names, notes = name_columns(_given_names(source, len(cells), request) if request.names else cells, request)
    if above := sum(1 for other, _ in rows if other < line):
        notes.append(f"The header is on line {line}; passed over {counted(above, 'line')} above it.")
    return Header(names, line, tuple(notes))


def _without_header(source: str, rows: Sequence[Row], request: Request) -> Header:
    width = usual_width(rows)
    line, cells = max(rows[:HEADER_WITHIN], key=lambda row: filled(row[1]))
    below = [other for number, other in rows[:HEADER_WITHIN] if number > line]
    has_numbers = any(is_number(cell.strip().replace(",", ".")) for cell in cells)
    if not has_numbers and cells[0] not in (other[0] for other in below):
        raise InputError(no_such_column(source, request.wanted, [tidy(cell) for cell in cells]))
    if request.saved_names:
        return Header(_given_names(source, width, request), 0)
    raise InputError(
        f"{source} has no header that names {quoted(request.wanted[0])}: line {line} looks like data. "
        f"Pass --no-header, which names the columns c1 to c{width}, or --names with a name for each. "
        f"If that line is the header, pass --header-line {line}."
    )


def _given_names(source: str, width: int, request: Request) -> list[str]:
    choices = (request.names,) if request.names else request.saved_names
    if not choices:
        return [f"c{place}" for place in range(1, width + 1)]
    for names in choices:
        if len(names) == width:
            return name_columns(names, request)[0]
    whose = "--names gives" if request.names else "the model's file, which had no header, had"
    raise InputError(f"{source} has {counted(width, 'column')}, but {whose} {len(choices[0])}")


def name_columns(cells: Sequence[str], request: Request) -> tuple[list[str], list[str]]:
    """A name of its own for each column, and notes on those that had to change."""
    names: dict[str, None] = {}
    seen: Counter[str] = Counter()
    notes = []
    for place, cell in enumerate(cells, 1):
        name = written = tidy(cell) or f"unnamed {place}"
        while name in names:
            seen[written] += 1
            name = f"{written} ({seen[written] + 1})"
        if name != written:
            wanted = set(map(name_key, request.wanted))
            if name_key(written) in wanted and name_key(name) not in wanted:
                raise InputError(
                    f"the header has {quoted(written)} twice, again in column {place}. "
                    "Rename one, or pass --names with --header-line."
                )
            notes.append(f"Column {place} repeats the name {quoted(written)}, so it is {quoted(name)}.")
        names[name] = None
    return list(names), notes
