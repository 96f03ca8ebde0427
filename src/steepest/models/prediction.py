"""Scores for new rows, and what they mean."""

from collections.abc import Callable
from typing import Any

import numpy as np

from steepest.arrays import Array, Matrix, Vector
from steepest.models.problem import check_values
from steepest.rows.block import ABSENT, Block, Predictor
from steepest.rows.losses import apply_mean, fill_probabilities
from steepest.rows.source import MemoryRows
from steepest.rows.threads import single_threaded_blas


def predict_rows(
    X: Any, offset: Vector | None, predictor: Predictor, finish: Callable[[Matrix], Array], threads: int
) -> Array:
    rows = MemoryRows.split(Block.of(X, ABSENT, None, offset), threads, len(predictor.weights))

    def task(block: Block) -> tuple[list[Array], float]:
        scores = block.scores(predictor)
        total = float(scores.sum())
        return [finish(scores)], total

    with np.errstate(all="ignore"), single_threaded_blas():
        parts, total = rows.total(task)
        if not np.isfinite(total):
            check_values(rows, None)
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def means(tag: int, scores: Matrix) -> Vector:
    apply_mean(tag, scores.ravel())
    return scores.ravel()


def raw_scores(scores: Matrix) -> Array:
    return scores.ravel() if scores.shape[1] == 1 else scores


def likeliest(scores: Matrix) -> Array:
    return (scores.ravel() > 0).view(np.uint8) if scores.shape[1] == 1 else scores.argmax(axis=1)


def class_probabilities(scores: Matrix) -> Matrix:
    out = np.empty((len(scores), max(scores.shape[1], 2)))
    fill_probabilities(scores, out)
    return out


def log_probabilities(scores: Matrix) -> Matrix:
    from scipy.special import log_softmax

    logs: Matrix = log_softmax(
        np.hstack([np.zeros_like(scores), scores]) if scores.shape[1] == 1 else scores, axis=1
    )
    return logs
