"""Dask arrays and frames as a source of rows, and lazy predictions. Partitions are checked where they lie."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import repeat
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from steepest.arrays import Array, Matrix
from steepest.errors import InputError
from steepest.linear.estimators import inputs
from steepest.linear.estimators.prediction import predict_rows
from steepest.linear.estimators.targets import MOST_CLASSES, ChooseCoding, Coding, find_classes
from steepest.linear.problem import NO_WEIGHT
from steepest.rows.block import Predictor
from steepest.rows.families import Family
from steepest.rows.sources.cluster import ClusterRows, Size, add_all, first_rows
from steepest.rows.sources.partitions import Partitions


class _Partition(NamedTuple):
    """X as floats, and the rest as the user gave it."""

    X: Any
    y: Any = None
    sample_weight: Any = None
    offset: Any = None
    clusters: Any = None

    def values(self, first_row: int) -> tuple[Any, Any, Any]:
        return inputs.as_row_values(self.X.shape[0], self.y, self.sample_weight, self.offset, first_row)


class _Report(NamedTuple):
    size: Size
    labels: Array | None = None
    faulty: bool = False


def cluster_rows(
    X: Any,
    y: Any,
    weights: Any,
    offset: Any,
    clusters: Any,
    choose_coding: ChooseCoding,
    has_classes: bool,
    threads: int,
) -> tuple[ClusterRows, Family, Any]:
    """`X` comes from `inputs.as_matrix`. The labels in `clusters` come back in the order of the rows."""
    inputs.require_target(y)
    n_columns = len(X.columns) if hasattr(X, "columns") else X.shape[1]
    raw = _partitions(X, y=y, sample_weight=weights, offset=offset, clusters=clusters)[0].kept()
    reports: list[_Report] = raw.map(repeat(partial(_survey, has_classes))).reduce(add_all)[0]
    filled = [place for place, report in enumerate(reports) if report.size.n_rows]
    if not filled:
        raise InputError("X cannot be used: it has no rows")
    raw, reports = raw.only(filled), [reports[place] for place in filled]
    sizes = [report.size for report in reports]
    starts = first_rows(sizes)
    for place in (place for place, report in enumerate(reports) if report.faulty):
        # Only now can the error give the row's place in the whole data.
        raw.only([place]).map([partial(_check, has_classes, starts[place])]).reduce(add_all)
    coding = choose_coding(partial(_all_classes, reports))
    encoded = raw.map(partial(_encode, coding, start) for start in starts).kept()
    if clusters is not None:
        clusters = np.concatenate(raw.map(repeat(_clusters)).reduce(add_all)[0])
    return ClusterRows(encoded, sizes, n_columns, threads), coding.family, clusters


def _clusters(partition: _Partition) -> tuple[list[Array]]:
    return ([inputs.as_column("clusters", partition.clusters, partition.X.shape[0])],)


def predict_lazily(X: Any, offset: Any, predictor: Predictor, finish: Callable[[Matrix], Array]) -> Any:
    """A Dask array with a chunk for each partition of `X`."""
    partitions, lengths = _partitions(X, offset=offset)
    like = finish(np.zeros((1, len(predictor.weights))))[:0]
    starts = np.cumsum([0, *lengths[:-1]])
    places = (
        (0, f", in partition {place}") if np.isnan(start) else (int(start), "") for place, start in enumerate(starts)
    )
    answers = partitions.map(partial(_predict, predictor, finish, like, *place) for place in places)
    return answers.as_array((lengths, *((width,) for width in like.shape[1:])), like)


def _partitions(X: Any, **vectors: Any) -> tuple[Partitions, tuple[float, ...]]:
    """Each partition of `X` with its own rows of the `vectors`, and their lengths, NaN where unknown."""
    X = _whole_rows(X)
    scalars = {name: value for name, value in vectors.items() if np.isscalar(value)}
    vectors = {name: value for name, value in vectors.items() if value is not None and name not in scalars}
    lengths = _lengths(X)
    if not all(_pairs_up(vector, lengths) for vector in vectors.values()):
        lengths = _count_rows(X)
        vectors = {name: _split_like(name, vector, lengths) for name, vector in vectors.items()}
    bundle = partial(_bundle, scalars, list(vectors))
    return Partitions.zipped([X, *map(_whole_rows, vectors.values())], bundle), lengths


def _whole_rows(data: Any) -> Any:
    return data.rechunk({1: -1}) if isinstance(data, da.Array) and data.ndim > 1 else data


def _lengths(data: Any) -> tuple[float, ...]:
    return tuple(data.chunks[0]) if isinstance(data, da.Array) else (np.nan,) * data.npartitions


def _pairs_up(vector: Any, lengths: Sequence[float]) -> bool:
    """Partitions of unknown length are taken to match, as those of one frame do, and are checked later."""
    if not inputs.is_lazy(vector) or not vector.ndim:
        return False
    return np.array_equal(_lengths(vector), lengths, equal_nan=True)


def _count_rows(data: Any) -> tuple[float, ...]:
    if not np.isnan(lengths := _lengths(data)).any():
        return lengths
    return tuple(Partitions.zipped([_whole_rows(data)], _length).reduce(add_all)[0])


def _length(part: Any) -> tuple[list[int]]:
    return ([part.shape[0]],)


def _split_like(name: str, vector: Any, lengths: tuple[float, ...]) -> Any:
    n_rows = int(sum(lengths))
    if not inputs.is_lazy(vector):
        return da.from_array(inputs.as_column(name, vector, n_rows), (lengths,), name=False)
    if not isinstance(vector, da.Array) or np.isnan(vector.shape[:1]).any():
        like = np.asarray(vector._meta)
        chunks = (_count_rows(vector), *((width,) for width in like.shape[1:]))
        vector = Partitions.zipped([_whole_rows(vector)], np.asarray).as_array(chunks, like)
    if vector.shape[:1] != (n_rows,):
        raise inputs.wrong_shape(name, n_rows, vector.shape)
    return vector.rechunk({0: lengths})


def _bundle(scalars: dict[str, Any], names: Sequence[str], X: Any, *vectors: Any) -> _Partition:
    for name, vector in zip(names, vectors, strict=True):
        if len(vector) != X.shape[0]:
            raise InputError(
                f"{name} must have one value for each row of X, but a partition has {len(vector):,} values "
                f"for {X.shape[0]:,} rows; take both from one frame, or partition them alike"
            )
    X = X.tocsr() if hasattr(X, "tocsr") else X
    X = inputs.as_floats(inputs.as_numeric(X)) if X.shape[0] else np.empty(X.shape)
    return _Partition(X, **scalars, **dict(zip(names, vectors, strict=True)))


def _survey(has_classes: bool, partition: _Partition) -> tuple[list[_Report]]:
    size = Size.of(partition.X)
    try:
        return ([_Report(size, _check(has_classes, 0, partition) if size.n_rows else None)],)
    except InputError:
        return ([_Report(size, faulty=True)],)


def _check(has_classes: bool, first_row: int, partition: _Partition) -> Array | None:
    """Refuse bad values, and give a classifier's labels, if any row has weight."""
    y, weights, _ = partition.values(first_row)
    if not has_classes or (weights is not None and not weights.any()):
        return None
    return find_classes(y, weights, first_row)[: 2 * MOST_CLASSES]


def _all_classes(reports: Sequence[_Report]) -> Array:
    found = [report.labels for report in reports if report.labels is not None]
    if not found:
        raise InputError(NO_WEIGHT)
    return find_classes(np.concatenate(found))


def _encode(coding: Coding, first_row: int, partition: _Partition) -> tuple[Any, ...]:
    y, weights, offset = partition.values(first_row)
    return partition.X, coding.encode(y, first_row, weights), weights, offset


def _predict(
    predictor: Predictor,
    finish: Callable[[Matrix], Array],
    empty: Array,
    first_row: int,
    where: str,
    partition: _Partition,
) -> Array:
    if not (n_rows := partition.X.shape[0]):
        return empty
    try:
        offset = inputs.as_offset(partition.offset, n_rows, first_row=first_row, predicting=True)
        return predict_rows(partition.X, offset, predictor, finish, 1, first_row)
    except InputError as error:
        raise InputError(f"{error}{where}") from None
