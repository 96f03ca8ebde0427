"""`steepest predict`."""

import io
import sys
from typing import TYPE_CHECKING, Any

import click

from steepest.cli.descent_flags import Flags, json_flag
from steepest.cli.file_flags import describe_reading, every_name, file_flags, read_file
from steepest.cli.loading import load_arrow_alone
from steepest.cli.terminal import complain, printable, say, say_json
from steepest.errors import InputError

if TYPE_CHECKING:
    from steepest.tables.model import SavedCurve, SavedModel
    from steepest.tables.table import Table


@click.command(short_help="Predict with a saved model.")
@click.argument("model_file", metavar="MODEL")
@click.argument("file")
@click.option("--out", metavar="FILE", help="A .csv, .tsv, .gz or .parquet file; standard output by default.")
@click.option("--keep", multiple=True, metavar="A,B,...", help="Columns to copy beside the predictions.")
@file_flags
@json_flag
def predict(model_file: str, file: str, out: str | None, **flags: Any) -> None:
    """Predict each row of FILE (- for standard input) with the MODEL that `fit --out` saved.

    Columns are matched by name, in any order. The output has a column named prediction and, for a
    classifier, a probability for each class.
    """
    load_arrow_alone()
    from steepest.tables.features import find_listed
    from steepest.tables.output import check_output
    from steepest.tables.predictions import predict_columns
    from steepest.tables.saved import load
    from steepest.tables.writing import write_table

    out = None if out == "-" else out
    if out is not None:
        check_output(out, [model_file, file])
    elif flags["as_json"]:
        raise InputError("--json needs --out, since the predictions would otherwise go to standard output")
    model = load(model_file)
    table = _read_for(model, file, flags)
    columns, notes = predict_columns(model, table, find_listed(table, flags["keep"]))
    notes = [*describe_reading(table, flags), *notes]
    if out is None:
        complain("\n  ".join(notes))
        _print_csv(columns)
        return
    write_table(out, columns)
    if flags["as_json"]:
        say_json({"rows": len(table), "columns": list(columns), "notes": notes, "out": out})
    else:
        say("\n  ".join(notes))
        say(f"Wrote {len(table):,} predictions to {out}.")


def _read_for(model: "SavedModel | SavedCurve", file: str, flags: Flags) -> "Table":
    """A file like the training one. If that had no header, this one may lack the target's column too."""
    names = model.reading.names
    return read_file(
        file,
        flags,
        wanted=tuple(model.columns),
        as_written=(*model.text_columns, *every_name(flags["keep"])),
        saved_notation=model.reading.notation,
        saved_names=(names, tuple(name for name in names if name != model.target)) if names else (),
    )


def _print_csv(columns: dict[str, Any]) -> None:
    from steepest.tables.writing import write_csv

    if sys.stdout.isatty():
        write_csv(text := io.BytesIO(), columns)
        print(printable(text.getvalue().decode()), end="")
    else:
        write_csv(sys.stdout.buffer, columns)
        sys.stdout.buffer.flush()
