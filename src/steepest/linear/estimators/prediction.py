"""Scores for new rows, and the compiled ways to read them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from steepest.arrays import Array, Matrix, Vector
from steepest.linear.estimators.sources import rows_of
from steepest.linear.problem import check_values
from steepest.rows.block import ABSENT, Block, Predictor
from steepest.rows.links import Link, raw_scores
from steepest.rows.losses import fill_probabilities
from steepest.rows.threads import single_threaded_blas


def predict_rows(
    X: Any,
    offset: Vector | None,
    predictor: Predictor,
    finish: Callable[[Matrix], Array],
    threads: int,
    first_row: int = 0,
    names: Sequence[str] | None = None,
) -> Array:
    rows = rows_of(X, ABSENT, None, offset, threads, len(predictor.weights))

    def task(block: Block) -> tuple[list[Array], float]:
        scores = block.scores(predictor)
        total = float(scores.sum())
        return [finish(scores)], total

    with np.errstate(all="ignore"), single_threaded_blas():
        parts, total = rows.total(task)
        if not np.isfinite(total):
            check_values(rows.changed(lambda block: block._replace(first_row=first_row + block.first_row)), names)
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def means(link: Link, scores: Matrix) -> Vector:
    return link.mean(raw_scores(scores))


def class_probabilities(scores: Matrix) -> Matrix:
    out = np.empty((len(scores), max(scores.shape[1], 2)))
    fill_probabilities(scores, out)
    return out
