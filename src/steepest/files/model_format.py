"""A saved model to and from plain JSON values. Every released version must stay readable."""

import sys
from dataclasses import asdict
from itertools import pairwise
from typing import Any

import numpy as np

from steepest.arrays import Matrix
from steepest.encoding.columns import Categorical, Encoding, Numeric
from steepest.files.indexed import AnyEncoding, IndexedEncoding
from steepest.files.model import Reading, SavedCurve, SavedModel, Uncertainty
from steepest.files.notation import Notation
from steepest.rows.families import FAMILIES, family_named

FORMAT = "steepest-model"
VERSION = 2
# What version 2 added to each kind of column, with the values that version 1 implies.
_NEW_IN_COLUMNS = {"numeric": {"dates": False}, "categorical": {"pooled": False, "required": False, "exact": False}}
_NUMBER = (int, float)
_NOTHING = type(None)


class DamageError(ValueError):
    """Says what is wrong with a model file's content."""


def encode(saved: SavedModel | SavedCurve) -> dict[str, Any]:
    reading = saved.reading and {**asdict(saved.reading.notation), "names": saved.reading.names}
    common = {"format": FORMAT, "version": VERSION, "target": saved.target, "reading": reading}
    if isinstance(saved, SavedCurve):
        return {**common, "model": "curve", "formula": saved.formula, "params": saved.params}
    encoding: dict[str, Any]
    if isinstance(saved.encoding, IndexedEncoding):
        encoding = {"indices": asdict(saved.encoding)}
    else:
        kinds = {Numeric: "numeric", Categorical: "categorical"}
        encoding = {"columns": [{"kind": kinds[type(each)], **asdict(each)} for each in saved.encoding.columns]}
    return {
        **common,
        "model": saved.model,
        **saved.family.parameters,
        "offsets": saved.offsets,
        "classes": saved.classes,
        "labels": saved.labels,
        **encoding,
        "intercept": saved.intercept.tolist(),
        "coefficients": saved.coef.tolist(),
        "uncertainty": saved.uncertainty
        and {key: np.asarray(value).tolist() for key, value in saved.uncertainty._asdict().items()},
    }


def _from_version_1(content: dict[str, Any]) -> dict[str, Any]:
    _field(content, "reading", dict)
    if content.get("model") != "curve":
        offset = _field(content, "offset", str, _NOTHING)
        content = content | {"offsets": {"offset": offset} if offset else {}, "uncertainty": None}
    if "columns" not in content:
        return content
    columns = _list(content, "columns", dict)
    return content | {"columns": [each | _NEW_IN_COLUMNS.get(_field(each, "kind", str), {}) for each in columns]}


def decode(content: dict[str, Any]) -> SavedModel | SavedCurve:
    content = _from_version_1(content) if content["version"] == 1 else content
    model, target = _field(content, "model", str), _field(content, "target", str, _NOTHING)
    reading = None if _field(content, "reading", dict, _NOTHING) is None else _decode_reading(content["reading"])
    if model == "curve":
        from steepest.functions.curves.curve import Curve

        params = _field(content, "params", dict)
        values = {name: float(_field(params, name, *_NUMBER)) for name in params}
        return SavedCurve(Curve(_field(content, "formula", str), values, target), reading or Reading())
    _require(model in FAMILIES, "'model' is of an unknown kind")
    encoding = _decode_encoding(content)
    classes, labels = _list(content, "classes", str, bool, *_NUMBER), _list(content, "labels", str)
    _require(len(classes) == len(labels) == len(set(labels)), "'classes' and 'labels' do not match")
    parameters = {name: _field(content, name, *_NUMBER) for name in FAMILIES[model].parameters}
    family = family_named(model, len(classes), **parameters)
    _require(len(classes) >= 2 if family.classes else not classes, "'classes' does not suit the model")
    intercept = _list(content, "intercept", *_NUMBER)
    coef = _matrix(content, "coefficients")
    scores = max(len(coef), 1) if family.quadratic else family.width  # Least squares may have several targets.
    fits = len(intercept) == scores and coef.shape == (scores, encoding.width)
    _require(fits, "the coefficients do not match the columns and classes")
    offsets = _field(content, "offsets", dict)
    _require(offsets.keys() <= {"offset", "exposure"}, "'offsets' is of an unknown kind")
    offsets = {role: _field(offsets, role, str, _NOTHING) for role in offsets}
    uncertainty = _decode_uncertainty(_field(content, "uncertainty", dict, _NOTHING), encoding.width)
    return SavedModel(
        family, encoding, coef, np.array(intercept, float), classes, labels, target, offsets, reading, uncertainty
    )


def _decode_uncertainty(record: dict[str, Any] | None, width: int) -> Uncertainty | None:
    if record is None:
        return None
    root, null = _matrix(record, "root"), _matrix(record, "null")
    _require(len(root) == len(null) and len(root) in (width, width + 1), "'uncertainty' does not match the columns")
    return Uncertainty(root, null, *(_field(record, key, *_NUMBER, _NOTHING) for key in Uncertainty._fields[2:]))


def _decode_reading(reading: dict[str, Any]) -> Reading:
    decimal, thousands = (_field(reading, key, str, _NOTHING) for key in ("decimal", "thousands"))
    _require(decimal in (None, ".", ",") and (thousands is None or len(thousands) == 1), "a number mark is unknown")
    notation = Notation(decimal, thousands, _list(reading, "missing", str), _list(reading, "not_missing", str))
    return Reading(notation, _list(reading, "names", str))


def _decode_encoding(content: dict[str, Any]) -> AnyEncoding:
    if "indices" in content:
        indices = _field(content, "indices", dict)
        base, span, used = (_field(indices, "base", int), _field(indices, "span", int), _list(indices, "used", int))
        in_order = all(before < after for before, after in pairwise((base - 1, *used, base + span)))
        _require(base in (0, 1) and 0 < span < 2**31 and in_order, "'indices' is out of range")
        return IndexedEncoding(base, span, used)
    encoding = Encoding(tuple(map(_decode_column, _list(content, "columns", dict))))
    _require(0 < len(encoding.names) == len(set(encoding.names)), "'columns' is empty or names a column twice")
    return encoding


def _decode_column(column: dict[str, Any]) -> Numeric | Categorical:
    kind, name, flagged = (_field(column, "kind", str), _field(column, "name", str), _field(column, "flagged", bool))
    if kind == "numeric":
        return Numeric(name, _field(column, "fill", *_NUMBER, _NOTHING), flagged, _field(column, "dates", bool))
    _require(kind == "categorical", "a column is of an unknown kind")
    levels, shares = _list(column, "levels", str), _list(column, "shares", *_NUMBER)
    switches = {key: _field(column, key, bool) for key in ("merge_case", "pooled", "required", "exact")}
    decoded = Categorical(name, levels, shares, flagged, **switches)
    fits = 0 < len(levels) == len(set(levels)) and 0 < len(shares) == len(decoded.features)
    _require(fits, "'levels' and 'shares' do not match")
    return decoded


def _require(condition: bool, otherwise: str) -> None:
    if not condition:
        raise DamageError(otherwise)


def _is_of(value: object, kinds: tuple[type, ...]) -> bool:
    """A number must be one that float64 can hold."""
    return type(value) in kinds and (not isinstance(value, _NUMBER) or abs(value) <= sys.float_info.max)


def _field(record: dict[str, Any], key: str, *kinds: type) -> Any:
    _require(key in record, f"{key!r} is missing")
    _require(_is_of(record[key], kinds), f"{key!r} holds the wrong kind of value")
    return record[key]


def _list(record: dict[str, Any], key: str, *kinds: type) -> tuple[Any, ...]:
    values = tuple(_field(record, key, list))
    _require(all(_is_of(value, kinds) for value in values), f"{key!r} holds the wrong kind of value")
    return values


def _matrix(record: dict[str, Any], key: str) -> Matrix:
    rows = [_list({key: row}, key, *_NUMBER) for row in _list(record, key, list)]
    _require(len(set(map(len, rows))) == 1, f"the rows of {key!r} do not match")
    return np.array(rows, float)
