"""Columns as Python holds them: a pandas, Polars or Arrow frame, a dict of columns, or a list of records.

The columns' own types decide everything. No text is read as a number or as a missing value.
"""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from steepest.arrays import Indices, Vector
from steepest.encoding.names import quoted
from steepest.encoding.tabular import Kind, Labels, Tabular
from steepest.errors import InputError
from steepest.validation import as_floats

# What pandas infers of a column of objects. Anything else is read as numbers, or refused.
_INFERRED = {"string": Kind.TEXT, **dict.fromkeys(("date", "datetime", "datetime64", "period"), Kind.DATES)}


def has_names(data: Any) -> bool:
    """Whether `data` names its columns."""
    if isinstance(data, list | tuple):
        return bool(data) and isinstance(data[0], Mapping)
    return hasattr(data, "columns") or (isinstance(data, Mapping) and not hasattr(data, "tocsr"))


def named_columns(data: Any) -> dict[str, Any]:
    """The columns of anything that `has_names`. A record that lacks a key misses that value."""
    if isinstance(data, list | tuple):
        if not all(isinstance(record, Mapping) for record in data):
            raise InputError("a list of records must hold only dicts")
        keys = dict.fromkeys(key for record in data for key in record)
        pairs = [(key, [record.get(key) for record in data]) for key in keys]
    elif hasattr(type(data), "column_names"):
        pairs = list(zip(data.column_names, data.columns, strict=True))
    elif hasattr(type(data), "get_columns"):
        pairs = [(column.name, column) for column in data.get_columns()]
    elif isinstance(data, Mapping):
        pairs = [(key, values if np.ndim(values) else [values]) for key, values in data.items()]
    elif hasattr(data, "items") and not hasattr(type(data), "dask"):
        # Making a series of each column takes pandas a tenth of a small fit.
        arrays = getattr(data, "_iter_column_arrays", None)
        pairs = list(zip(data.columns, arrays(), strict=True) if arrays else data.items())
    else:
        raise InputError(f"the data must be in memory; compute or collect this {type(data).__name__} first")
    columns: dict[str, Any] = {}
    for key, values in pairs:
        if str(key) in columns:
            raise InputError(f"the data has two columns named {quoted(str(key))}")
        columns[str(key)] = values
    return columns


class Frame(Tabular):
    """Each column is converted when it is first asked for."""

    title = "the data"

    def __init__(self, data: Any) -> None:
        self.columns = {name: _as_column(values) for name, values in named_columns(data).items()}
        if len(lengths := set(map(len, self.columns.values()))) > 1:
            raise InputError(f"the data's columns must have one length; got {sorted(lengths)}")
        self._length = max(lengths, default=0)
        self._numbers: dict[str, tuple[Vector, bool]] = {}
        self._labels: dict[str, Labels] = {}

    def __len__(self) -> int:
        return self._length

    def where(self, row: int) -> str:
        return f"{self.title}, row {row}"

    def kind(self, name: str) -> Kind:
        values = self.columns[name]
        if _is_arrow(values):
            return _arrow_kind(values.type)
        if values.dtype.kind in "biufcm":
            return Kind.NUMBERS
        if _is_categorical(values):
            return Kind.CATEGORIES
        from pandas.api.types import infer_dtype

        return Kind.DATES if values.dtype.kind == "M" else _INFERRED.get(infer_dtype(values), Kind.NUMBERS)

    def declared_levels(self, name: str) -> tuple[str, ...]:
        """The levels of a column whose type puts them in an order."""
        values = self.columns[name]
        ordered = getattr(values.type, "ordered", False) if _is_arrow(values) else _is_categorical(values)
        return tuple(level for level in self.labels(name).text if level is not None) if ordered else ()

    def holds_times(self, name: str) -> bool:
        return self.kind(name) is Kind.DATES

    def days(self, name: str) -> Vector:
        return self._read(name)[0] if self.holds_times(name) else super().days(name)

    def numbers(self, name: str) -> Vector:
        self.refuse_dates(name)
        return self._read(name)[0]

    def refuse_dates(self, name: str) -> None:
        """A model that was fitted on numbers, such as years or seconds, cannot know their origin or unit."""
        if self.holds_times(name):
            raise InputError(f"column {quoted(name)} holds dates, but held numbers in the fit; convert it")

    def is_complete(self, name: str) -> bool:
        return self._read(name)[1]

    def _read(self, name: str) -> tuple[Vector, bool]:
        if name not in self._numbers:
            values = as_floats(f"column {quoted(name)}", self.columns[name])
            if values.ndim != 1:
                raise InputError(f"column {quoted(name)} must be one sequence; got shape {values.shape}")
            complete = bool(np.isfinite(values).all())
            if not complete and (infinite := np.isinf(values)).any():
                raise InputError(f"{self.where(int(np.argmax(infinite)))}: column {quoted(name)} holds infinity")
            self._numbers[name] = values, complete
        return self._numbers[name]

    def labels(self, name: str) -> Labels:
        """A last label of None stands for the missing cells, if there are any."""
        if name not in self._labels:
            values = self.columns[name]
            try:
                levels, codes = _factorize_arrow(values) if _is_arrow(values) else _factorize(values)
            except (TypeError, ValueError, NotImplementedError) as error:
                raise InputError(f"column {quoted(name)} cannot be read as categories: {error}") from error
            text: list[str | None] = list(map(str, levels))
            if codes.min(initial=0) < 0:
                codes = np.where(codes < 0, len(text), codes.astype(np.intp))
                text.append(None)
            missing = np.arange(len(text)) == len(levels)
            self._labels[name] = Labels(text, codes.astype(np.intp, copy=False), missing, missing)
        return self._labels[name]


def _is_arrow(values: Any) -> bool:
    arrow = sys.modules.get("pyarrow")
    return arrow is not None and isinstance(values, arrow.Array | arrow.ChunkedArray)


def _is_categorical(values: Any) -> bool:
    return hasattr(values.dtype, "categories")


def _as_column(values: Any) -> Any:
    """An Arrow array, or something with a NumPy or pandas `dtype`."""
    if hasattr(type(values), "to_arrow"):
        return values.to_arrow()
    dtype = getattr(values, "dtype", None)
    if hasattr(type(values), "array"):  # What a pandas series holds is quicker to use than the series.
        values = values.to_numpy() if isinstance(dtype, np.dtype) else values.array
    if hasattr(dtype, "pyarrow_dtype"):
        return values.__arrow_array__()
    if np.ma.is_masked(values) and values.dtype.kind in "OU":
        return np.array(values.tolist(), object)
    return values if hasattr(dtype, "kind") or _is_arrow(values) else np.fromiter(values, object)


def _arrow_kind(stored: Any) -> Kind:
    from pyarrow import types

    if types.is_dictionary(stored):
        return Kind.CATEGORIES
    if types.is_string(stored) or types.is_large_string(stored) or types.is_string_view(stored):
        return Kind.TEXT
    return Kind.DATES if types.is_timestamp(stored) or types.is_date(stored) else Kind.NUMBERS


def _factorize(values: Any) -> tuple[list[Any], Indices]:
    """The different values, and each row's place among them. A missing value's is -1."""
    import pandas as pd

    if _is_categorical(values):
        codes, levels = values.codes, values.categories
    else:
        codes, levels = pd.factorize(pd.Series(values) if np.ma.isMaskedArray(values) else values)
    return levels.tolist(), codes


def _factorize_arrow(values: Any) -> tuple[list[Any], Indices]:
    import pyarrow as pa

    encoded = pa.chunked_array(values).dictionary_encode().combine_chunks()
    codes = encoded.indices.cast(pa.int64()).fill_null(-1)
    return encoded.dictionary.to_pylist(), codes.to_numpy()
