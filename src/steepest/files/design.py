"""The training rows as numbers, block by block, and a model's quality on them and on held-out rows."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from steepest.arrays import Matrix, Vector
from steepest.encoding.gaps import Gaps
from steepest.files.dataset import Dataset, Part
from steepest.files.indexed import AnyEncoding
from steepest.files.limits import most_scored_rows
from steepest.files.model import SavedModel
from steepest.files.quality import Quality
from steepest.rows.spill import Spill


class Features(NamedTuple):
    """A dense or CSR matrix, and its rows' targets, weights and offsets."""

    X: Any
    y: Vector
    weights: Vector | None
    offset: Vector | None


class _InPlace:
    """Features that are the blocks' own columns, where they lie."""

    def __init__(self, data: Dataset, encoding: AnyEncoding) -> None:
        self.blocks, self.parts, self.names = data.blocks, data.shares["training"], tuple(encoding.features)

    def __len__(self) -> int:
        return len(self.blocks)

    def __getitem__(self, index: int) -> Features:
        part = self.parts[index]
        return Features(self.blocks[index].columns.view(self.names), part.y, part.weights, part.offset)

    def __iter__(self) -> Iterator[Features]:
        return map(self.__getitem__, range(len(self)))

    def read_ahead(self, index: int) -> None:
        self.blocks.read_ahead(index)


Design = Spill[Features] | _InPlace


def _lies_in_place(data: Dataset, encoding: AnyEncoding) -> bool:
    """Whether every row is used, and every feature is a column of its block's grid as it stands."""
    most_rows = most_scored_rows(len(data.target.labels))
    every_row = all(isinstance(part.rows, slice) and len(part.y) <= most_rows for part in data.shares["training"])
    if not (every_row and encoding.names and encoding.names == encoding.features):
        return False
    types = {None if features.X is None else features.X.dtype.name for features in _InPlace(data, encoding)}
    if len(types) > 1 or None in types:
        return False
    return all(table.is_complete(name) for table in data.blocks for name in encoding.names)


def lay_out(data: Dataset, encoding: AnyEncoding) -> Design:
    """If the features must be made, the table is used up, unless held-out rows are still to be scored."""
    if _lies_in_place(data, encoding):
        return _InPlace(data, encoding)
    design: Spill[Features] = Spill(data.blocks.budget.matrix)
    for table, part in data.walk(last_time="holdout" not in data.shares):
        X, part = encoding.matrix(table, part.rows, part.weights), part.copy()
        nbytes = 12 * X.nnz + X.indptr.nbytes if hasattr(X, "nnz") else X.nbytes
        design.append(Features(X, part.y, part.weights, part.offset), nbytes + part.nbytes)
    pa.default_memory_pool().release_unused()
    return design


def measure_shares(model: SavedModel, data: Dataset, design: Design) -> dict[str, dict[str, float]]:
    """Measures by name, and the number of "rows", for "training" and perhaps "holdout"."""
    measures = {}
    for share in data.shares:
        quality = Quality(model.family, data.blocks.budget)
        for scores, part in _scores(model, data, design, share):
            quality.add(scores if part.offset is None else scores + part.offset[:, None], part.y, part.weights)
        measures[share] = {"rows": quality.rows, **quality.measures()}
    return measures


def _scores(model: SavedModel, data: Dataset, design: Design, share: str) -> Iterator[tuple[Matrix, Features | Part]]:
    if share == "training":
        return ((features.X @ model.coef.T + model.intercept, features) for features in design)
    return ((model.score_table(table, Gaps(), part.rows), part) for table, part in data.walk(share))
