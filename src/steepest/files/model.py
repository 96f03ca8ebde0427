"""A fitted model together with its column handling: what a model file holds."""

import warnings
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from steepest.arrays import Array, Matrix, Vector
from steepest.encoding.columns import Categorical, Numeric
from steepest.encoding.frame import has_names
from steepest.encoding.gaps import Gaps
from steepest.encoding.names import listing
from steepest.encoding.tabular import ALL_ROWS, Selection
from steepest.errors import InputError
from steepest.files.indexed import AnyEncoding, IndexedEncoding
from steepest.files.notation import Notation
from steepest.files.table import Table, from_frame
from steepest.files.target import read_complete
from steepest.rows.families import Family
from steepest.rows.links import likeliest_class, log_probabilities, raw_scores

Label = str | int | float | bool


@dataclass(frozen=True)
class Reading:
    """How the training file was written. `names` are its columns if it had no header."""

    notation: Notation = field(default_factory=Notation)
    names: tuple[str, ...] = ()

    @classmethod
    def of(cls, table: Table) -> "Reading":
        return cls(table.origin.notation, tuple(table.columns) if table.origin.headerless else ())


@dataclass(frozen=True, eq=False, repr=False)
class SavedModel:
    """Predicts from a frame or a dict by column name, or from an array with the columns in order.

    `coef` has a row for each class, or one row for two classes and for a regression. `labels` spells
    `classes` as the training file did. `offset` names a column that is added to the score.
    """

    family: Family
    encoding: AnyEncoding
    coef: Matrix
    intercept: Vector
    classes: tuple[Label, ...] = ()
    labels: tuple[str, ...] = ()
    target: str | None = None
    offset: str | None = None
    reading: Reading = field(default_factory=Reading)

    @property
    def model(self) -> str:
        """The family's name."""
        return self.family.name

    @property
    def columns(self) -> list[str]:
        """The columns that a prediction needs."""
        return [*self.encoding.names, *([self.offset] if self.offset else [])]

    @property
    def text_columns(self) -> list[str]:
        """The columns that hold categories."""
        return [column.name for column in self.encoding.columns if isinstance(column, Categorical)]

    @property
    def feature_names(self) -> list[str]:
        """A name for each coefficient."""
        return self.encoding.features

    @property
    def coef_(self) -> Array:
        return self.coef if self.classes else self.coef[0]

    @property
    def intercept_(self) -> Vector | float:
        return self.intercept if self.classes else float(self.intercept[0])

    @property
    def classes_(self) -> Array:
        if not self.classes:
            raise AttributeError(f"a {self.model} model has no classes")
        return np.array(self.classes)

    @property
    def n_features_in_(self) -> int:
        return self.encoding.span if isinstance(self.encoding, IndexedEncoding) else len(self.encoding.names)

    def decision_function(self, data: Any, offset: Any = None) -> Array:
        return raw_scores(self._scores(data, offset))

    def predict(self, data: Any, offset: Any = None) -> Array:
        scores = self._scores(data, offset)
        if self.classes:
            return likeliest_class(self.classes_, scores)
        return self.family.link.mean(scores[:, 0])

    def predict_proba(self, data: Any, offset: Any = None) -> Matrix:
        if not self.classes:
            raise InputError(f"a {self.model} model has no class probabilities; use predict")
        return np.exp(log_probabilities(self._scores(data, offset)))

    def score_table(self, table: Table, gaps: Gaps, rows: Selection = ALL_ROWS) -> Matrix:
        """Scores without the offset. `gaps` counts missing values and unseen categories."""
        if table.sparse is not None and self.encoding.names:
            raise InputError(f"{table.title} is a LIBSVM file, but the model needs {listing(self.encoding.names)}")
        return self.encoding.scores(table, self.coef, gaps, rows) + self.intercept

    def _scores(self, data: Any, offset: Any) -> Matrix:
        by_name = has_names(data)
        data = data if by_name else self._check_array(data)
        if not by_name and self._takes_as_is(data):
            data = self.encoding.narrow(data) if isinstance(self.encoding, IndexedEncoding) else data
            scores = data @ self.coef.T + self.intercept
        elif isinstance(self.encoding, IndexedEncoding):
            raise InputError("a model from a LIBSVM file predicts from a finite array or a sparse matrix")
        else:
            if not by_name:
                data = dict(
                    zip(self.encoding.names, (data.toarray() if hasattr(data, "tocsr") else data).T, strict=True)
                )
            table = from_frame(data, self.columns if offset is None else self.encoding.names, self.reading.notation)
            scores = self.score_table(table, gaps := Gaps())
            offset = read_complete(table, self.offset) if offset is None else offset
            for note in gaps.unseen_notes():
                warnings.warn(note, stacklevel=3)
        return np.asarray(scores + self._check_offset(offset, scores))

    def _check_array(self, data: Any) -> Any:
        if hasattr(data, "tocsr"):
            data = data.tocsr()
        elif not isinstance(data, np.ndarray):
            data = np.array(data, object if self.text_columns else None)
        if data.ndim != 2 or data.shape[1] != self.n_features_in_:
            raise InputError(f"data must have shape (rows, {self.n_features_in_}); got {data.shape}")
        return data

    def _takes_as_is(self, data: Any) -> bool:
        plain = all(isinstance(column, Numeric) and not column.flagged for column in self.encoding.columns)
        if data.dtype.kind not in "biuf" or not plain:
            return False
        return bool(np.isfinite(data.data if hasattr(data, "tocsr") else data).all())

    def _check_offset(self, offset: Any, scores: Matrix) -> Matrix | float:
        if offset is None and self.offset:
            raise InputError(f"the model was fitted with the offset {self.offset!r}; pass offset=")
        if offset is None:
            return 0.0
        values = np.asarray(offset, float)
        if values.shape not in ((), scores.shape[:1], scores.shape) or not np.isfinite(values).all():
            raise InputError(f"offset must be {len(scores)} finite numbers; got shape {values.shape}")
        return values[:, None] if values.ndim == 1 else values

    def __repr__(self) -> str:
        return f"SavedModel({self.model!r}, target={self.target!r}, features={self.encoding.width})"


@dataclass(frozen=True, eq=False)
class SavedCurve:
    """A formula with fitted parameters. A row that misses a value is predicted as NaN."""

    curve: Any
    reading: Reading = field(default_factory=Reading, repr=False)
    text_columns: ClassVar[tuple[str, ...]] = ()
    labels: ClassVar[tuple[str, ...]] = ()

    @property
    def formula(self) -> str:
        return str(self.curve.formula)

    @property
    def params(self) -> dict[str, float]:
        return dict(self.curve.params)

    @property
    def target(self) -> str | None:
        return None if self.curve.target is None else str(self.curve.target)

    @property
    def columns(self) -> list[str]:
        return list(self.curve.columns)

    def predict(self, data: Any) -> Vector:
        return self.predict_table(from_frame(data, self.columns, self.reading.notation))

    def predict_table(self, table: Table) -> Vector:
        values = {
            name: table.numbers(column) for name, column in zip(self.columns, table.find(self.columns), strict=True)
        }
        complete = np.ones(len(table), bool)
        for column in values.values():
            complete &= ~np.isnan(column)
        predictions = np.full(len(table), np.nan)
        if complete.any():
            predictions[complete] = self.curve.predict({name: column[complete] for name, column in values.items()})
        return predictions
