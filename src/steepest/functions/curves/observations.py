"""The rows that a curve is fitted to, and the reading of them from a user's columns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.blas import ddot

from steepest.arrays import Array, Indices, Mask, Matrix, Vector
from steepest.errors import InputError
from steepest.functions.formula.program import BLOCK_ROWS, blocks
from steepest.lazy import cached_property
from steepest.text import listed
from steepest.validation import as_floats, check_finite, check_row_order


@dataclass(eq=False)
class Observations:
    """The columns that a curve reads, and its target. `counted` rows have any weight.

    Residuals are weighted by `root_weights` or, where errors are correlated, by the inverse of `cholesky`, the
    factor of their covariance. `sigma` is each row's standard deviation, if that was given.
    """

    columns: list[Vector]
    target: Vector
    root_weights: Vector | None = None
    cholesky: Matrix | None = None
    sigma: Vector | None = None

    def __post_init__(self) -> None:
        weights = self.root_weights
        self.is_weighted = weights is not None or self.cholesky is not None
        self.counted = len(self.target) if weights is None else int(np.count_nonzero(weights))
        self.total_weight = len(self.target) if weights is None else sum_of_squares(weights)
        self.weighted_target = self.weigh(self.target)
        self.target_norm = math.sqrt(sum_of_squares(self.weighted_target))

    def __len__(self) -> int:
        return len(self.target)

    def __getitem__(self, chosen: slice | Indices | Mask) -> "Observations":
        weights = None if self.root_weights is None else self.root_weights[chosen]
        return Observations([column[chosen] for column in self.columns], self.target[chosen], weights)

    def weigh(self, lines: Array) -> Array:
        """One or more lines with a value for each row, weighted. A row of no weight gives 0 whatever its value."""
        if self.cholesky is not None:
            return solve_triangular(self.cholesky, lines.T, lower=True, check_finite=False).T  # type: ignore[no-any-return]
        if self.root_weights is None:
            return lines
        weighted = lines * self.root_weights
        return weighted if self.counted == len(self) else np.where(self.root_weights > 0, weighted, 0.0)

    def with_weight(self, line: Vector) -> Vector:
        """The values of the rows that have any weight."""
        return line if self.root_weights is None else line[self.root_weights > 0]

    def blocks(self) -> list["Observations"]:
        whole = len(self) <= BLOCK_ROWS or self.cholesky is not None
        return [self] if whole else [self[rows] for rows in blocks(len(self))]

    @cached_property
    def spread(self) -> float:
        """The norm of the residuals that the best constant leaves."""
        if not self.is_weighted:
            return math.sqrt(sum_of_squares(self.target - np.add.reduce(self.target) / len(self.target)))
        target, ones = self.weighted_target, self.weigh(np.ones(len(self)))
        return math.sqrt(sum_of_squares(target - ones * (ones.dot(target) / ones.dot(ones))))


def sum_of_squares(values: Vector) -> float:
    if 0 < len(values) <= BLOCK_ROWS:
        return ddot(values, values)  # type: ignore[no-any-return]
    # In blocks, because BLAS would wake its threads for one long vector, which takes longer than the sum.
    return sum(sum_of_squares(values[rows]) for rows in blocks(len(values)))


def column_names(data: Any) -> list[Any]:
    if isinstance(data, np.ndarray):
        names = data.dtype.names
    elif hasattr(type(data), "column_names"):
        names = data.column_names
    else:
        names = data.keys() if hasattr(data, "keys") else getattr(data, "columns", None)
    if names is None or not len(names):
        raise InputError(f"data must be a frame or a dict of arrays, with named columns; got {type(data).__name__}")
    return list(names.tolist() if hasattr(names, "tolist") else names)


def read_columns(data: Any, names: Sequence[str], present: list[Any], **others: Any) -> list[Vector]:
    """The named columns, of those `present`, as finite vectors of one length. `others` must be in the same order."""
    if missing := [name for name in names if name not in present]:
        raise InputError(f"data has no column {listed(missing)}; its columns are {listed(present)}")
    given = {f"column {name!r}": data[name] for name in names}
    check_row_order(given | others)
    columns = [_read_column(label, values) for label, values in given.items()]
    if len({len(column) for column in columns}) > 1:
        lengths = ", ".join(f"{name!r} has {len(column)}" for name, column in zip(names, columns, strict=True))
        raise InputError(f"the columns of data must have the same number of rows; {lengths}")
    return columns


def _read_column(label: str, values: Any) -> Vector:
    column = np.ascontiguousarray(as_floats(label, values))
    if column.ndim != 1:
        raise InputError(f"{label} must have one number in each row; got shape {column.shape}")
    if not math.isfinite(sum_of_squares(column)):  # The quicker test, but it can overflow by itself.
        check_finite(label, column)
    return column


def named_column(data: Any, given: Any) -> Any:
    """A column of `data` if `given` is its name, or else `given` itself."""
    return read_columns(data, [given], column_names(data))[0] if isinstance(given, str) else given


def with_errors(columns: list[Vector], target: Vector, weights: Any, sigma: Any) -> Observations:
    """Rows with `weights`, or with `sigma`: a standard deviation for all or for each, or a covariance matrix."""
    count = len(target)
    if not count:
        raise InputError("data has no rows")
    if weights is None and sigma is None:
        return Observations(columns, target)
    if weights is not None and sigma is not None:
        raise InputError("give either weights or sigma; a row's weight is 1/sigma²")
    if weights is not None:
        weights = _for_each_row("weights", as_floats("weights", weights), count)
        check_finite("weights", weights)
        if weights.min() < 0 or not weights.any():
            raise InputError("weights must not be negative, nor all zero")
        return Observations(columns, target, np.sqrt(weights))
    sigma = as_floats("sigma", sigma)
    if sigma.shape == (count, count) and count > 1:
        return Observations(columns, target, None, _factor_covariance(sigma), np.sqrt(sigma.diagonal()))
    sigma = _for_each_row("sigma", sigma, count)
    if not (positive := sigma > 0).all():
        raise InputError(f"sigma must be above 0; got {sigma[positive.argmin()]} at position {positive.argmin()}")
    if np.isinf(sigma).all():
        raise InputError("sigma must not be infinite in every row")
    return Observations(columns, target, 1 / sigma, None, sigma)


def _for_each_row(name: str, values: Vector, count: int) -> Vector:
    if not values.ndim or values.shape == (1,):
        return np.full(count, values.item())
    if values.shape != (count,):
        raise InputError(f"{name} must have one value for each of the {count} rows; got shape {values.shape}")
    return values


def _factor_covariance(sigma: Matrix) -> Matrix:
    check_finite("sigma", sigma)
    try:
        return np.linalg.cholesky(sigma).astype(np.float64, copy=False)
    except np.linalg.LinAlgError:
        raise InputError("sigma is a covariance matrix here, so it must be positive definite") from None
