"""A saved model's answers for a table, as columns to write."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from steepest.tables.dataset import read_complete
from steepest.tables.model import SavedCurve, SavedModel, likeliest, log_probabilities, mean_of
from steepest.tables.names import counted
from steepest.tables.notation import Cells
from steepest.tables.table import Table


def predict_columns(
    model: SavedModel | SavedCurve, table: Table, keep: Sequence[str] = ()
) -> tuple[dict[str, Cells], list[str]]:
    """The `keep` columns, `prediction` and any class probabilities; and notes on what was filled in."""
    answers, notes = _of_curve(model, table) if isinstance(model, SavedCurve) else _of_model(model, table)
    kept = {f"{name} (input)" if name in answers else name: table.text(name) for name in keep}
    return kept | answers, notes


def _of_curve(curve: SavedCurve, table: Table) -> tuple[dict[str, Cells], list[str]]:
    values = curve.predict_table(table)
    gaps = np.isnan(values)
    note = f"{counted(int(gaps.sum()), 'prediction')} left empty: a value is missing or out of range."
    return {"prediction": pa.array(values, mask=gaps)}, [note] if gaps.any() else []


def _of_model(model: SavedModel, table: Table) -> tuple[dict[str, Cells], list[str]]:
    scores, notes = model.score_table(table)
    if (offset := read_complete(table, model.offset)) is not None:
        scores += offset[:, None]
    if not model.classes:
        return {"prediction": pa.array(mean_of(model.model, scores[:, 0]))}, notes
    logs = log_probabilities(scores)
    columns = {"prediction": pa.DictionaryArray.from_arrays(likeliest(scores), pa.array(model.labels))}
    for place, label in enumerate(model.labels):
        columns[f"probability_{label}"] = pa.array(np.exp(logs[:, place]))
    return columns, notes
