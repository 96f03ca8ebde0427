"""Parquet, read by pyarrow."""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from steepest.errors import InputError
from steepest.tables.header import name_columns
from steepest.tables.limits import MOST_COLUMNS, check_limit
from steepest.tables.request import Request
from steepest.tables.table import Origin, Table

BLOCK_CELLS = 2**22


def read_parquet(name: str, stream: BinaryIO, request: Request) -> Iterator[Table]:
    try:
        file = pyarrow.parquet.ParquetFile(stream, pre_buffer=False)
        check_limit(f"columns in {name}", len(file.schema_arrow), MOST_COLUMNS)
        names, notes = name_columns(file.schema_arrow.names, request)
        notation = request.notation.over(request.saved_notation)
        origin = Origin(name, "Parquet", "row", notation, notes=tuple(notes))
        first = 1
        for batch in file.iter_batches(max(BLOCK_CELLS // max(len(names), 1), 1024)):
            yield Table(origin, dict(zip(names, batch.columns, strict=True)), np.arange(len(batch)) + first)
            first += len(batch)
    except pa.ArrowException as error:
        raise InputError(f"{name} cannot be read as Parquet: {error}") from None
