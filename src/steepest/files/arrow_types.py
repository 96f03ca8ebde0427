"""Arrow's less usual types, as the text and numbers that a table holds."""

import json
from contextlib import suppress
from typing import Any
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc

from steepest.files.notation import Cells

_DESCRIPTIONS = {"arrow.uuid": "an identifier (UUID)", "pandas.period": "dates or times (periods)"}
# These mean what they store.
_PLAIN_EXTENSIONS = ("", "arrow.bool8", "arrow.json")
_TICKS_IN_A_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


def set_apart(schema: Any) -> dict[str, str]:
    """The fields that are not data unless they are asked for, and what each is."""
    apart = {
        field.name: _DESCRIPTIONS.get(extension, f"of the type {extension!r}")
        for field in schema
        if (extension := _extension(field)) not in _PLAIN_EXTENSIONS
    }
    with suppress(ValueError, LookupError, TypeError):  # pandas did not write the file, or something garbled its note.
        index = [name for name in schema.pandas_metadata["index_columns"] if isinstance(name, str)]
        apart |= dict.fromkeys(index, "the index of the frame that was saved")
    return apart


def coded_categories(schema: Any) -> set[str]:
    """The fields of numbers that pandas held as categories. Parquet's own types keep no trace of that."""
    with suppress(ValueError, LookupError, TypeError):
        columns = schema.pandas_metadata["columns"]
        declared = {each["field_name"] for each in columns if each["pandas_type"] == "categorical"}
        return {field.name for field in schema if field.name in declared and not pa.types.is_dictionary(field.type)}
    return set()


def plain_cells(cells: Cells, field: Any) -> Cells:
    """Durations become days, bytes and periods become text, and any other extension what it stores."""
    if pa.types.is_dictionary(cells.type) and cells.type.value_type != pa.string():
        cells = cells.dictionary_decode()
    cells, extension = getattr(cells, "storage", cells), _extension(field)
    if extension == "pandas.period":
        return _periods(cells, field)
    if pa.types.is_duration(cells.type):
        ticks = cells.cast(pa.int64()).cast(pa.float64(), safe=False)
        return pc.divide(ticks, 86_400 * _TICKS_IN_A_SECOND[cells.type.unit])
    if extension == "arrow.uuid":
        return pa.array([value and str(UUID(bytes=value)) for value in cells.to_pylist()], pa.string())
    if cells.type in (pa.binary(), pa.large_binary(), pa.binary_view()) or pa.types.is_fixed_size_binary(cells.type):
        with suppress(pa.ArrowInvalid):  # Older writers store text so.
            return cells.cast(pa.string())
        return pa.array([value and value.decode(errors="backslashreplace") for value in cells.to_pylist()], pa.string())
    return cells.cast(pa.string()) if cells.type == pa.string_view() else cells


def _extension(field: Any) -> str:
    """An extension whose library is not loaded is known only from the field's metadata."""
    stated = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode(errors="replace")
    return str(getattr(field.type, "extension_name", stated))


def _periods(ordinals: Cells, field: Any) -> Cells:
    import pandas as pd

    frequency = getattr(field.type, "freq", None) or json.loads(field.metadata[b"ARROW:extension:metadata"])["freq"]
    periods = pd.PeriodIndex.from_ordinals(ordinals.fill_null(0).to_numpy(), freq=frequency)
    return pc.if_else(ordinals.is_valid(), pa.array(list(map(str, periods)), pa.string()), None)
