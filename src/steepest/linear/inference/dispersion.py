"""What the weights stand for, how far the rows scatter, and so whether classical standard errors hold."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from steepest.arrays import Mask, Vector
from steepest.linear.problem import Problem
from steepest.rows.block import Block, Predictor
from steepest.rows.families import Family

# Classical errors are given up on evidence at this level.
SIGNIFICANCE = 0.01
# Weights stay precisions unless that understates a variance by this factor, at which a 5% test rejects in 7%.
MATERIAL = 1.2
# Rows that nearly all differ in their columns are not a table of frequencies if their mean weight is above this.
MOST_COPIES = 10
MOSTLY_DIFFERENT = 0.9
# A count that was stored as a share or a rate, even in float32, comes back whole to within this.
WHOLE = 1e-6


class Weighting(NamedTuple):
    """How rows count as observations.

    With `frequencies`, a row stands for as many as its weight less its class's factor; otherwise it is one.
    `counts` says whether each weight times its target is a count that the family could have given.
    """

    weighted: bool
    frequencies: bool
    counts: bool
    class_factors: Vector | None

    @classmethod
    def of(cls, problem: Problem, at: Predictor, class_factors: Vector | None) -> "Weighting":
        family = problem.family
        uneven, weights, targets, products = problem.rows.total(partial(_count_fractions, factors=class_factors))
        frequencies = family.fixed_dispersion and not weights and not targets
        # Trials must be whole, but exposure need not be.
        counts = not products and not (weights and family.high < np.inf)
        if frequencies and uneven and _look_sampled(problem, at, class_factors):
            frequencies = counts = False
        return cls(bool(uneven), frequencies, counts, class_factors)

    def repeats(self, block: Block) -> Vector:
        """How many observations each row is."""
        if self.frequencies:
            return np.round(_own_weights(block, self.class_factors))
        return np.sign(block.row_weights())


def _look_sampled(problem: Problem, at: Predictor, factors: Vector | None) -> bool:
    """Whether whole weights are a survey's. Many observations with the same columns would not all have one target."""
    weight, scores = problem.rows.total(partial(_weight_and_scores, at=at, factors=factors))
    count = problem.totals.counted
    # A small table may well have one row for each combination of its columns.
    many = count > MOST_COPIES * problem.size and weight > MOST_COPIES * count
    return many and np.unique(np.concatenate(scores)).size > MOSTLY_DIFFERENT * count


def _weight_and_scores(block: Block, at: Predictor, factors: Vector | None) -> tuple[float, list[Vector]]:
    weights = _own_weights(block, factors)
    return float(weights.sum()), [block.scores(at)[:, -1][weights > 0]]


def _own_weights(block: Block, factors: Vector | None) -> Vector:
    if factors is None:
        return block.row_weights()
    divisors: Vector = np.asarray(np.where(factors > 0, factors, 1.0), like=block.y)[block.y.astype(np.intp)]
    return block.row_weights() / divisors


def _count_fractions(block: Block, factors: Vector | None) -> tuple[int, ...]:
    """The rows whose weight is neither 0 nor 1; and whose weight, target, or their product, is not whole."""

    def fractional(values: Vector) -> Mask:
        return np.abs(values - np.round(values)) > WHOLE * values

    if not block.weights.size:
        targets = int(np.count_nonzero(block.y != np.round(block.y)))
        return 0, 0, targets, targets
    weights = _own_weights(block, factors)
    y = np.where(weights > 0, block.y, 0.0)
    found = (weights != 0) & (weights != 1), fractional(weights), fractional(y), fractional(weights * y)
    return tuple(int(np.count_nonzero(each)) for each in found)


class Scatter(NamedTuple):
    """Pearson's statistic over so many `observations`, and the sums for the family's check of classical errors."""

    observations: float
    pearson: float
    check: Vector

    @classmethod
    def of(cls, problem: Problem, predictor: Predictor, weighting: Weighting, deviance: float) -> "Scatter":
        if not weighting.weighted and (problem.family.classes or problem.family.squared_error):
            return cls(problem.totals.counted, deviance, np.zeros(3))  # There is nothing to check.
        return cls(*problem.rows.total(partial(_scatter, family=problem.family, at=predictor, weighting=weighting)))


def _scatter(block: Block, family: Family, at: Predictor, weighting: Weighting) -> tuple[float, float, Vector]:
    repeats = weighting.repeats(block)
    if family.classes:  # A class cannot scatter more than its probability says.
        return float(repeats.sum()), math.nan, np.zeros(3)
    kept, scores = repeats > 0, block.scores(at)[:, 0]
    y, weights = block.y, block.row_weights()
    if not kept.all():
        y, scores, weights, repeats = y[kept], scores[kept], weights[kept], repeats[kept]
    # The weight, residual and information of one observation.
    weights, mean = weights / repeats, family.link.mean(scores)
    residuals, information = weights * family.terms(y, scores)[1], weights * family.information(mean)
    squares = np.where(information > 0, residuals / information * residuals, 0.0)
    if family.fixed_dispersion:
        # Less the part that is linear in the residual, which only adds noise (Farrington, 1996). Each row counts
        # as in Pearson's statistic where its count is large, and in proportion to its mean where that is small.
        excess = (residuals * (residuals + 1 - 2 * mean / family.high) - information) / (1 + information)
        expected = information / (1 + information)
        terms = [expected, excess, 2 * expected**2 * (1 - 1 / weights if family.high < np.inf else 1.0)]
    else:
        terms = [information, information**2, information * squares, squares**2] if weighting.weighted else []
    return float(repeats.sum()), float(repeats @ squares), np.array([float(repeats @ term) for term in terms])


def objection_to_classical(family: Family, weighting: Weighting, scatter: Scatter, freedom: float) -> str | None:
    """Why the sandwich is needed, if it is."""
    if weighting.class_factors is not None:
        return "the classes are weighted"
    if not family.fixed_dispersion:
        return "the weights are not precisions" if weighting.weighted and _scatter_follows_weights(scatter) else None
    if not weighting.counts:
        return "the weights look like sampling weights" if weighting.weighted else "the targets are not counts"
    if freedom >= 1 and _overdispersed(scatter, freedom):
        return f"the targets are overdispersed (dispersion {scatter.pearson / freedom:.3g})"
    return None


def _overdispersed(scatter: Scatter, freedom: float) -> bool:
    """By the χ² law with the statistic's mean and variance. For large counts this is Pearson's test."""
    from scipy.special import chdtrc

    expected, excess, variance = scatter.check
    if not variance > 0:
        return False
    per_unit = 2 * expected / variance
    return bool(
        chdtrc(per_unit * expected * freedom / scatter.observations, per_unit * (expected + excess)) < SIGNIFICANCE
    )


def _scatter_follows_weights(scatter: Scatter) -> bool:
    """Whether the rows that count most also have the largest Pearson residuals, as under sampling weights.

    This is the test of Breusch and Pagan in Koenker's form (1981), against each row's information.
    """
    from scipy.special import ndtr

    count, mean_square = scatter.observations, scatter.pearson / scatter.observations
    total, squares, products, fourth = scatter.check
    variance = (squares - total**2 / count) * (fourth / count - mean_square**2)
    if not (variance > 0 and products > MATERIAL * total * mean_square):
        return False
    return bool(ndtr((total * mean_square - products) / math.sqrt(variance)) < SIGNIFICANCE)
