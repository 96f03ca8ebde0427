"""The inverse of a fit's information matrix, as a square root, which close columns do not spoil."""

from functools import partial
from typing import NamedTuple

import numpy as np

from steepest.arrays import EPSILON, Indices, Matrix, Vector
from steepest.linear.newton.hessian import DenseHessian
from steepest.linear.objective import LinearObjective
from steepest.linear.optimality.separation import EARLY
from steepest.linear.penalty import Penalty
from steepest.linear.problem import Problem
from steepest.rows.block import Block, Predictor
from steepest.rows.families import Family
from steepest.rows.storage import frozen


class InverseInformation(NamedTuple):
    """`root @ root.T` is a generalised inverse, about the origin. `null` holds the directions that it leaves out.

    Those move no score, or only the scores of separated rows. They are scaled so that a combination of coefficients is
    undetermined if `null` moves it further than `root` does. `rank` counts the directions that are left.
    """

    root: Matrix
    null: Matrix
    rank: int

    @classmethod
    def of(cls, problem: Problem, x: Vector, members: Indices, separated: bool = False) -> "InverseInformation":
        """At `x`, which is about the origin. The columns that are not `members` are held, and have rows of zeros."""
        summed = LinearObjective(problem, Penalty(0.0), problem.totals.weight, problem.origin)
        expansion = summed.expansion(x)
        hessian = DenseHessian(
            summed, expansion._replace(cutoff=EARLY * expansion.cutoff * separated), problem.rows, members
        )
        factor = hessian.factor
        root, null = np.zeros((problem.size, factor.root.shape[1])), np.zeros((problem.size, factor.null.shape[1]))
        root[hessian.index], null[hessian.index] = factor.root, factor.null / (8 * max(factor.null_rounding, EPSILON))
        # Moving every class's coefficients alike changes nothing.
        independent = max(problem.family.width - 1, 1) * (members.size + problem.fit_intercept)
        return cls(root, null, independent - null.shape[1])


def as_expected(problem: Problem, at: Predictor) -> Problem:
    """A problem whose curvature is the expected information. The curvature is linear in the target."""
    if not problem.family.curvature_has_target:
        return problem
    return problem.on(problem.rows.changed(partial(_with_means, family=problem.family, at=at)))


def _with_means(block: Block, family: Family, at: Predictor) -> Block:
    return block._replace(y=frozen(np.where(block.row_weights() > 0, family.link.mean(block.scores(at)[:, 0]), 1.0)))
