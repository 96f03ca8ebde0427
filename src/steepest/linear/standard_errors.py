"""Standard errors from the Hessian over all the rows, or the reason why they would mislead."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from steepest.arrays import Vector
from steepest.core.inference import Summary
from steepest.core.result import Result
from steepest.core.verdict import Verdict
from steepest.linear.costs import LARGEST_BLOCK
from steepest.linear.newton.automatic import TOLERANCE, AutoObjective
from steepest.linear.newton.curvature import Core
from steepest.linear.objective import LinearObjective
from steepest.linear.penalty import Penalty


@dataclass(frozen=True)
class _ByClass(Sequence[str]):
    """A name for each class and column, made only when read: there may be millions."""

    classes: list[Any]
    names: Sequence[str]

    def __len__(self) -> int:
        return len(self.classes) * len(self.names)

    def __getitem__(self, place: Any) -> Any:
        if isinstance(place, slice):
            return [self[each] for each in range(len(self))[place]]
        label, column = divmod(range(len(self))[place], len(self.names))
        return f"{self.classes[label]}: {self.names[column]}"


def summarise(objective: LinearObjective, result: Result, classes: Any, wanted: bool) -> Summary:
    """The intercept, then the columns. With several classes, each class's difference from the first."""
    problem = objective.problem
    order = np.arange(-problem.fit_intercept, problem.rows.n_columns)
    names: Sequence[str] = ["intercept"] * problem.fit_intercept + list(problem.column_names)
    estimate = result.x.reshape(problem.shape).take(order, axis=1)
    if problem.family.width > 1:
        estimate = estimate[1:] - estimate[0]
        names = _ByClass(list(classes[1:]), names)
    estimated_noise = not problem.family.fixed_dispersion
    freedom = problem.totals.counted - problem.size if estimated_noise else None
    reason = _reason_to_withhold(objective, result, freedom) if wanted else "fit with standard_errors=True for them."
    variances = None if reason else _variances(objective, result.x)
    if variances is None:
        reason = reason or "the columns are collinear or constant, so the coefficients are not unique."
        return Summary(names, estimate.ravel(), None, withheld=reason)
    noise = 1.0 if freedom is None else 2 * result.fun / objective.per_weight / freedom
    return Summary(names, estimate.ravel(), np.sqrt(noise * variances[:, order]).ravel(), freedom)


def _reason_to_withhold(objective: LinearObjective, result: Result, freedom: int | None) -> str | None:
    proximal = objective.proximal
    if objective.l2.any() or (proximal is not None and proximal.l1.any()):
        return "a penalty biases the coefficients; turn it off (alpha=0, or C=inf) to get them."
    if result.verdict is Verdict.UNBOUNDED:
        return "the rows are separable, so some coefficients have no finite estimate."
    if not result.success:
        return f"the fit ended as {result.verdict}, not at a minimum."
    if proximal is not None and not proximal.free(result.x).all():
        return "a coefficient rests on its bound."
    if freedom is not None and freedom < 1:
        return "there are no more rows than coefficients, so none is left to estimate the noise."
    if objective.problem.size > LARGEST_BLOCK:
        return f"they are computed for at most {LARGEST_BLOCK:,} coefficients."
    return None


def _variances(objective: LinearObjective, x: Vector) -> Vector | None:
    """The inverse Hessian's diagonal in the user's coordinates, a row per contrast. None if it is singular."""
    problem = objective.problem
    width, length = problem.shape
    unbounded = AutoObjective(problem, Penalty(0.0), objective.gain, TOLERANCE, thorough=False)
    core = Core(
        unbounded, unbounded.bend(problem.moved(x, problem.origin)), problem.rows, np.arange(problem.rows.n_columns)
    )
    if core.metric.factor.null.size:
        return None
    inverse = core.metric.factor.inverse().reshape(width, length, width, length) * objective.per_weight
    blocks = [inverse[0, :, 0]]
    if width > 1:
        blocks = [inverse[k, :, k] - inverse[k, :, 0] - inverse[0, :, k] + inverse[0, :, 0] for k in range(1, width)]
    variances: Vector = np.array([block.diagonal() for block in blocks])
    if problem.fit_intercept:
        at_zero = np.append(-problem.origin, 1.0)
        variances[:, -1] = [at_zero @ block @ at_zero for block in blocks]
    return np.maximum(variances, 0.0)
