"""A saved model's answers for a table, as columns to write."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from steepest.encoding.gaps import Gaps
from steepest.files.choices import find_listed
from steepest.files.limits import most_scored_rows
from steepest.files.model import MOST_COVARIED, SavedCurve, SavedModel
from steepest.files.notation import Cells
from steepest.files.table import Table
from steepest.files.target import read_offsets
from steepest.rows.links import likeliest, log_probabilities


@dataclass(frozen=True)
class Predictions:
    """`offsets` has a column's name or a number under "offset" and "exposure". A `level` asks for intervals."""

    model: SavedModel | SavedCurve
    keep: Sequence[str]
    offsets: Mapping[str, str | float]
    level: float | None = None
    gaps: Gaps = field(default_factory=Gaps)

    def of(self, blocks: Iterable[Table]) -> Iterator[dict[str, Cells]]:
        """The columns listed in `keep`, `prediction`, and any probabilities and intervals, a block at a time."""
        model = self.model
        step = most_scored_rows(len(model.labels) if self.level is None else MOST_COVARIED)
        for table in (part for block in blocks for part in block.cut(step)):
            answers = self._of_curve(model, table) if isinstance(model, SavedCurve) else self._of_model(model, table)
            kept = find_listed(table, self.keep)
            yield {f"{name} (input)" if name in answers else name: table.text(name) for name in kept} | answers

    def _of_curve(self, curve: SavedCurve, table: Table) -> dict[str, Cells]:
        values = curve.predict_table(table)
        empty = np.isnan(values)
        self.gaps.empty += int(empty.sum())
        return {"prediction": pa.array(values, mask=empty)}

    def _of_model(self, model: SavedModel, table: Table) -> dict[str, Cells]:
        offset = read_offsets(table, self.offsets)
        added = 0.0 if offset is None else offset[:, None]
        scores = model.score_table(table, self.gaps) + added
        if model.classes:
            places, chances = likeliest(scores).astype(np.int32), np.exp(log_probabilities(scores).T)
            columns = {"prediction": pa.DictionaryArray.from_arrays(places, pa.array(model.labels))}
            columns |= {
                f"probability_{label}": pa.array(each) for label, each in zip(model.labels, chances, strict=True)
            }
        else:
            means = model.family.link.mean(scores.T)
            suffixes = [f"_{place}" for place in range(len(means))] if len(means) > 1 else [""]
            columns = {f"prediction{suffix}": pa.array(each) for suffix, each in zip(suffixes, means, strict=True)}
        if self.level is not None:
            spread, ends = model.intervals(self.level, "mean")
            for name, end in zip(("lower", "upper"), ends(spread.score_table(table, Gaps()) + added).T, strict=True):
                columns[name] = pa.array(end, mask=np.isnan(end))
        return columns
