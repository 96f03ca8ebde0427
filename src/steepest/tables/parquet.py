"""Parquet, read by pyarrow."""

from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from steepest.errors import InputError
from steepest.tables.header import name_columns
from steepest.tables.limits import MOST_COLUMNS, check_limit
from steepest.tables.request import Request
from steepest.tables.table import Origin, Table

BLOCK_BYTES = 2**23
# Without a buffer, pyarrow would hold a whole row group, which may be the whole file.
COLUMN_BUFFER_BYTES = 2**14


def read_parquet(name: str, stream: BinaryIO, request: Request) -> Iterator[Table]:
    try:
        file = pyarrow.parquet.ParquetFile(stream, pre_buffer=False, buffer_size=COLUMN_BUFFER_BYTES)
        check_limit(f"columns in {name}", len(file.schema_arrow), MOST_COLUMNS)
        names, notes = name_columns(file.schema_arrow.names, request)
        notation = request.notation.over(request.saved_notation)
        origin = Origin(name, "Parquet", "row", notation, notes=tuple(notes))
        first = 1
        for batch in file.iter_batches(_rows_in_a_block(file.metadata)):
            yield Table(origin, dict(zip(names, batch.columns, strict=True)), np.arange(len(batch)) + first)
            first += len(batch)
    except pa.ArrowException as error:
        raise InputError(f"{name} cannot be read as Parquet: {error}") from None


def _rows_in_a_block(metadata: Any) -> int:
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    row_bytes = sum(group.total_byte_size for group in groups) // max(metadata.num_rows, 1)
    return int(max(BLOCK_BYTES // max(row_bytes, 8 * metadata.num_columns, 1), 256))
