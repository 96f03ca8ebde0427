"""A saved model's answers for a table, as columns to write."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from steepest.encoding.gaps import Gaps
from steepest.files.choices import find_listed
from steepest.files.limits import most_scored_rows
from steepest.files.model import SavedCurve, SavedModel
from steepest.files.notation import Cells
from steepest.files.table import Table
from steepest.files.target import read_offsets
from steepest.rows.links import likeliest, log_probabilities

Offsets = Mapping[str, str | float]


def predict_blocks(
    model: SavedModel | SavedCurve, blocks: Iterable[Table], keep: Sequence[str], offsets: Offsets, gaps: Gaps
) -> Iterator[dict[str, Cells]]:
    """The columns listed in `keep`, `prediction` and any class probabilities, a block at a time."""
    step = most_scored_rows(len(model.labels))
    for table in (part for block in blocks for part in block.cut(step)):
        answers = (
            _of_curve(model, table, gaps) if isinstance(model, SavedCurve) else _of_model(model, table, offsets, gaps)
        )
        kept = find_listed(table, keep)
        yield {f"{name} (input)" if name in answers else name: table.text(name) for name in kept} | answers


def _of_curve(curve: SavedCurve, table: Table, gaps: Gaps) -> dict[str, Cells]:
    values = curve.predict_table(table)
    empty = np.isnan(values)
    gaps.empty += int(empty.sum())
    return {"prediction": pa.array(values, mask=empty)}


def _of_model(model: SavedModel, table: Table, offsets: Offsets, gaps: Gaps) -> dict[str, Cells]:
    scores = model.score_table(table, gaps)
    if (offset := read_offsets(table, offsets)) is not None:
        scores += offset[:, None]
    if not model.classes:
        names = [f"prediction_{place}" for place in range(len(model.coef))] if len(model.coef) > 1 else ["prediction"]
        return dict(zip(names, map(pa.array, model.family.link.mean(scores.T)), strict=True))
    logs = log_probabilities(scores)
    places = likeliest(scores).astype(np.int32)
    columns = {"prediction": pa.DictionaryArray.from_arrays(places, pa.array(model.labels))}
    for place, label in enumerate(model.labels):
        columns[f"probability_{label}"] = pa.array(np.exp(logs[:, place]))
    return columns
