"""Intervals for predictions. They are made for the score and passed through the link, so they stay in range."""

import numpy as np

from steepest.arrays import Matrix
from steepest.errors import InputError
from steepest.linear.inference.summary import ModelSummary
from steepest.rows.block import Predictor
from steepest.rows.families import Family

# One row may be rounded by this much more than is typical of them all.
LEEWAY = 100.0


class Intervals:
    """`predictor` gives each row's score, its offset, and its parts along the covariance's root and null directions."""

    def __init__(self, summary: ModelSummary, family: Family, n_columns: int, kind: str) -> None:
        if kind not in ("mean", "observation"):
            raise InputError(f'kind must be "mean" or "observation"; got {kind!r}')
        if summary.root is None or summary.null is None:
            raise InputError(f"there are no intervals without standard errors: {summary.withheld}")
        if family.width > 1:
            raise InputError("intervals cannot be given for more than two classes")
        if kind == "observation" and not family.quadratic:
            raise InputError('kind="observation" needs least squares; other models have intervals for the mean')
        self.link, self.reach, self.rank = family.link, summary.critical_value, summary.root.shape[1]
        self.noise = (summary.dispersion or 0.0) * (kind == "observation")
        table = np.column_stack([summary.estimate, np.zeros(summary.estimate.size), summary.root, summary.null]).T
        intercept = table[:, 0] if table.shape[1] > n_columns else np.zeros(len(table))
        self.predictor = Predictor(np.ascontiguousarray(table[:, -n_columns:]), intercept.copy(), np.zeros(n_columns))

    def ends(self, scores: Matrix) -> Matrix:
        """The lower and upper end for each row, or NaN where the fit does not determine its mean."""
        score, offset = scores[:, :1], scores[:, 1:2]
        # A row without exposure has a mean of exactly zero.
        parts = np.where(offset == -np.inf, 0.0, scores[:, 2:] - offset)
        halves = parts[:, : self.rank], parts[:, self.rank :]
        errors, unknown = (np.sqrt(np.square(half).sum(axis=1, keepdims=True)) for half in halves)
        errors = np.where(unknown > LEEWAY * errors, np.nan, np.sqrt(errors**2 + self.noise))
        return self.link.mean(score + self.reach * errors * np.array([-1.0, 1.0]))
