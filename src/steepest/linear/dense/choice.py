"""Which compiled solver, if any, is cheaper for a job than the general one. Costs are in nanoseconds."""

import math

from steepest.arrays import Vector
from steepest.linear.costs import LARGEST_BLOCK, Costs
from steepest.linear.dense.solvers import Accuracy, Gram, GramSolver, NewtonSolver, Solver, factor_cost, step_costs
from steepest.linear.dense.working_set import LARGEST_COPY_BYTES, WorkingSetSolver
from steepest.linear.objective import LinearObjective
from steepest.rows.sources.base import MemoryRows

# What the general solver spends in Python on one fit, and how many times that with kinks.
GENERAL_OVERHEAD = 5e5
KINKS = 4
# With fewer columns than this, a working set saves less than it costs to check.
FEWEST_TO_SCREEN = 64


def choose_solver(objective: LinearObjective, start: Vector, accuracy: Accuracy, count: int = 1) -> Solver | None:
    """For `count` strengths of the objective's penalty."""
    rows, kind = objective.problem.rows, cheapest(objective, accuracy, count)
    if kind is GramSolver:
        return GramSolver(objective, start, accuracy, Gram.measure(objective, start))
    if kind is None:
        return None
    assert issubclass(kind, NewtonSolver) and isinstance(rows, MemoryRows) and rows.whole is not None
    return kind(objective, start, accuracy, rows.whole)


def cheapest(objective: LinearObjective, accuracy: Accuracy, count: int) -> type[Solver] | None:
    problem, proximal = objective.problem, objective.proximal
    rows, family, (width, length) = problem.rows, problem.family, problem.shape
    if not family.convex or objective.free_columns >= problem.totals.counted:
        return None
    screened = proximal is not None and length > FEWEST_TO_SCREEN and bool(proximal.l1.any())
    # How many columns an L1 penalty keeps is not known beforehand, but it is seldom near the number of rows.
    used = min(length, int(math.sqrt(FEWEST_TO_SCREEN * min(length, rows.n_rows)))) if screened else length
    costs, factors = Costs(problem), count if objective.l2.any() else 1
    curvature = costs.best_plan(used - 1, 4 * costs.sweep + 2e6, 1.0, used).cost
    passes = (3 if family.quadratic else 6) * (2 if accuracy.thorough else 1)
    general = GENERAL_OVERHEAD * (1 if proximal is None else KINKS) + passes * costs.sweep + 2 * curvature
    options: dict[type[Solver] | None, float] = {None: (count + 1) / 2 * general}
    if family.quadratic and length <= LARGEST_BLOCK:
        gram = costs.plan(length - 1, True, math.inf).cost - length**3 / 90
        options[GramSolver] = gram + factors * factor_cost(used) + count * 3 * length * used
    here = isinstance(rows, MemoryRows) and rows.whole is not None
    if here and used * width <= LARGEST_BLOCK and 8 * used * rows.n_rows <= LARGEST_COPY_BYTES:
        step, hessian = step_costs(rows.n_rows, used, width)
        first, later = (
            (hessian + 2 * step, step) if family.quadratic else (4 * hessian + 8 * step, 4 * step + hessian / 2)
        )
        cost = rows.n_rows * used + first + (count - 1) * later + (factors - 1) * factor_cost(used * width)
        checks = (4 + count / 3) * costs.sweep if screened else 0.0
        options[WorkingSetSolver if screened else NewtonSolver] = cost + checks
    return min(options, key=options.__getitem__)
