"""The exact area under the ROC curve, of more scores than memory holds."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from steepest.arrays import Mask, Vector
from steepest.rows.spill import Spill

LANDMARK_SPACING = 1024
BYTES_TO_MERGE_A_SCORE = 32


class _Run(NamedTuple):
    """Scores in rising order, and the weight at each."""

    scores: Vector
    weights: Vector

    @classmethod
    def of(cls, scores: Vector, weights: Vector | None) -> "_Run":
        """With each score once, so that ties take no room."""
        if weights is None:
            distinct, counts = np.unique(scores, return_counts=True)
            return cls(distinct, counts.astype(float))
        distinct, places = np.unique(scores, return_inverse=True)
        return cls(distinct, np.bincount(places, weights, len(distinct)).astype(float))

    def between(self, low: float, high: float) -> "_Run":
        """A copy of the scores from `low` and below `high`."""
        chosen = slice(*np.searchsorted(self.scores, [low, high]))
        return _Run(self.scores[chosen].copy(), self.weights[chosen].copy())

    @classmethod
    def merge(cls, runs: tuple["_Run", ...]) -> "_Run":
        scores, weights = map(np.concatenate, zip(*runs, strict=True))
        order = np.argsort(scores, kind="stable")
        return cls(scores[order], weights[order])


class Ranking:
    """Each block's scores are sorted on their own, and then merged, one range of scores at a time."""

    def __init__(self, spill: Spill[tuple[_Run, _Run]]) -> None:
        self.spill = spill
        self.places: list[int] = []
        self.landmarks: list[Vector] = []
        self.rng = np.random.default_rng(0)

    def add(self, scores: Vector, positive: Mask, weights: Vector | None) -> None:
        ours, others = (
            _Run.of(scores[rows], None if weights is None else weights[rows]) for rows in (positive, ~positive)
        )
        self.places.append(len(self.spill))
        self.spill.append((ours, others), 2 * (ours.scores.nbytes + others.scores.nbytes))
        for run in (ours, others):
            self.landmarks.append(run.scores[self.rng.integers(LANDMARK_SPACING) :: LANDMARK_SPACING].copy())

    def area(self, room: float) -> float:
        """The chance that a positive row outscores another, with a tie counting half."""
        landmarks = np.sort(np.concatenate(self.landmarks))
        step = int(min(room / BYTES_TO_MERGE_A_SCORE / LANDMARK_SPACING, len(landmarks))) + 1
        wins = our_weight = their_weight = np.float64(0.0)
        # NaN sorts after infinity.
        for low, high in pairwise([-np.inf, *landmarks[step::step], np.nan]):
            pairs = ([run.between(low, high) for run in self.spill[place]] for place in self.places)
            ours, others = map(_Run.merge, zip(*pairs, strict=True))
            below = their_weight + np.concatenate([[0.0], np.cumsum(others.weights)])
            for side in ("left", "right"):
                wins += ours.weights @ below[others.scores.searchsorted(ours.scores, side)] / 2
            our_weight, their_weight = our_weight + ours.weights.sum(), below[-1]
        return float(wins / (our_weight * their_weight))
