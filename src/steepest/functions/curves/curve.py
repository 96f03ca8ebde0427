"""A formula of named columns and parameters, and the reading of those columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from steepest.arrays import Vector
from steepest.errors import InputError
from steepest.functions.formula.parser import parse
from steepest.functions.formula.program import Program, blocks
from steepest.validation import as_floats, check_finite, listed


@dataclass(frozen=True)
class Curve:
    """A fitted curve: `target` is about `formula` with these `params`. It holds no data."""

    formula: str
    params: dict[str, float]
    target: str

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns that the formula reads."""
        return tuple(name for name in parse(self.formula).variables if name not in self.params)

    def predict(self, data: Any) -> Vector:
        """The curve at each row of `data`, a frame or a dict of arrays. It is NaN where it is undefined."""
        formula = parse(self.formula)
        names = [name for name in formula.variables if name not in self.params]
        fitted = [name for name in formula.variables if name in self.params]
        columns = read_columns(data, names)
        count = len(columns[0]) if columns else np.size(data[next(iter(column_names(data)))])
        program = Program([formula.variables[name] for name in fitted + names], [formula.output])
        params, prediction = [np.float64(self.params[name]) for name in fitted], np.empty(count)
        with np.errstate(all="ignore"):
            for rows in blocks(count):
                prediction[rows] = program.run(params + [column[rows] for column in columns])[0]
        return prediction


def column_names(data: Any) -> list[Any]:
    if isinstance(data, np.ndarray):
        names = data.dtype.names
    else:
        names = data.keys() if isinstance(data, dict) else getattr(data, "column_names", None)
        if names is None:
            names = data.keys() if hasattr(data, "keys") else getattr(data, "columns", None)
    if names is None or not len(names):
        raise InputError(f"data must be a frame or a dict of arrays, with named columns; got {type(data).__name__}")
    return list(names)


def read_columns(data: Any, names: Sequence[str]) -> list[Vector]:
    """The named columns as finite vectors of one length."""
    present = column_names(data)
    if missing := [name for name in names if name not in present]:
        raise InputError(f"data has no column {listed(missing)}; its columns are {listed(present)}")
    columns = [read_column(f"column {name!r}", data[name]) for name in names]
    if len({len(column) for column in columns}) > 1:
        lengths = ", ".join(f"{name!r} has {len(column)}" for name, column in zip(names, columns, strict=True))
        raise InputError(f"the columns of data must have the same number of rows; {lengths}")
    return columns


def read_column(label: str, values: Any) -> Vector:
    column = np.ascontiguousarray(as_floats(label, values))
    if column.ndim != 1:
        raise InputError(f"{label} must have one number in each row; got shape {column.shape}")
    check_finite(label, column)
    return column
