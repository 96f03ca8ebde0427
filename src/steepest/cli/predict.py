"""`steepest predict`."""

import math
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import click

from steepest.cli.descent_flags import Flags, json_flag
from steepest.cli.file_flags import describe_reading, every_name, file_flags, request_from
from steepest.cli.loading import load_arrow_alone
from steepest.cli.terminal import LAYOUT, complain, say, say_json, working
from steepest.errors import InputError
from steepest.text import printable

if TYPE_CHECKING:
    from steepest.files.blocks import Extent, Progress
    from steepest.files.model import SavedCurve, SavedModel
    from steepest.files.table import Table


@click.command(short_help="Predict with a saved model.")
@click.argument("model_file", metavar="MODEL")
@click.argument("file")
@click.option("--out", metavar="FILE", help="A .csv, .tsv, .gz or .parquet file; standard output by default.")
@click.option("--keep", multiple=True, metavar="A,B,...", help="Columns to copy beside the predictions.")
@click.option("--offset", metavar="NAME", help="The column of offsets, or one number; by default as in the fit.")
@click.option("--exposure", metavar="NAME", help="The column of exposures, or one number: 1 gives rates.")
@click.option(
    "--interval",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    is_flag=False,
    flag_value=0.95,
    metavar="[LEVEL]",
    help="Add the lower and upper ends of an interval (0.95) for each mean.",
)
@file_flags
@json_flag
def predict(model_file: str, file: str, out: str | None, **flags: Any) -> None:
    """Predict each row of FILE with the MODEL that `fit --out` saved.

    FILE may be a folder, a pattern in quotes, or - for standard input. Columns are matched by name, in any
    order. The output has a column named prediction and, for a classifier, a probability for each class.
    """
    load_arrow_alone()
    from steepest.files.blocks import Extent
    from steepest.files.paths import check_output
    from steepest.files.predictions import Predictions
    from steepest.files.saved import load
    from steepest.files.writing import write_table

    out = None if out == "-" else out
    if out is not None:
        check_output(out, [model_file, file])
    elif flags["as_json"]:
        raise InputError("--json needs --out, since the predictions would otherwise go to standard output")
    model, extent = load(model_file), Extent()
    offsets = _offsets(model, flags)
    predictions = Predictions(model, flags["keep"], offsets, flags["interval"])
    # Progress would be drawn among predictions that go to the terminal.
    with working(f"Reading {file}", quiet=out is None and sys.stdout.isatty()) as progress:
        blocks = predictions.of(_read_for(model, file, offsets, flags, extent, progress))
        first = next(blocks)
        (_print_csv if out is None else partial(write_table, out))(chain([first], blocks))
    notes = [*describe_reading(extent, flags), *predictions.gaps.notes()]
    if out is None:
        complain("\n  ".join(notes))
    elif flags["as_json"]:
        say_json({"rows": extent.rows, "columns": list(first), "notes": notes, "out": out})
    else:
        say("\n  ".join(notes))
        say(f"Wrote {extent.rows:,} predictions to {out}.")


def _offsets(model: "SavedModel | SavedCurve", flags: Flags) -> dict[str, str | float]:
    """Where the "offset" and the "exposure" come from: a column's name, or a number."""
    from steepest.encoding.names import is_number
    from steepest.files.model import SavedModel

    given = {role: text for role in ("offset", "exposure") if (text := flags[role]) is not None}
    if isinstance(model, SavedModel):
        numbers = {role: float(text) for role, text in given.items() if is_number(text)}
        if not all(map(math.isfinite, numbers.values())):
            raise InputError("--offset and --exposure must be finite")
        return {**given, **numbers, **model.offset_columns(given)}
    if given or flags["interval"]:
        raise InputError("--offset, --exposure and --interval are for models, and this file holds a curve")
    return {}


def _read_for(
    model: "SavedModel | SavedCurve",
    file: str,
    offsets: dict[str, str | float],
    flags: Flags,
    extent: "Extent",
    progress: "Progress",
) -> Iterator["Table"]:
    """A file like the training one. If that had no header, this one may lack the target's column too."""
    from steepest.files.model import Reading, SavedModel
    from steepest.files.readers.stream import stream_blocks

    reading = model.reading or Reading()
    names, columns = reading.names, model.encoding.names if isinstance(model, SavedModel) else model.columns
    request = request_from(
        flags,
        wanted=(*columns, *(source for source in offsets.values() if isinstance(source, str))),
        as_written=(*model.text_columns, *every_name(flags["keep"])),
        saved_notation=reading.notation,
        saved_names=(names, tuple(name for name in names if name != model.target)) if names else (),
    )
    for table in stream_blocks(file, request):
        extent.add(table)
        progress(extent.rows)
        yield table


def _print_csv(blocks: Iterable[dict[str, Any]]) -> None:
    from steepest.files.writing import write_csv

    write_csv(_Terminal() if sys.stdout.isatty() else sys.stdout.buffer, blocks)
    sys.stdout.flush()


class _Terminal:
    def write(self, lines: Any) -> None:
        print(printable(bytes(lines).decode(), LAYOUT), end="")
