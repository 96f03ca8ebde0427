"""Which compiled solver, if any, is cheaper for a job than the general one. Costs are in nanoseconds."""

import math

from steepest.arrays import Vector
from steepest.linear.costs import LARGEST_BLOCK, LARGEST_COPY_BYTES, Costs
from steepest.linear.dense import sharing
from steepest.linear.dense.solvers import Accuracy, Gram, GramSolver, NewtonSolver, Solver, factor_cost, step_costs
from steepest.linear.dense.working_set import WorkingSetSolver
from steepest.linear.objective import LinearObjective
from steepest.linear.problem import FEWEST_ROWS_TO_SAMPLE, Problem
from steepest.rows.sources.base import MemoryRows

# What the general solver spends in Python on one fit, and how many times as long it takes with kinks.
GENERAL_OVERHEAD = 1e6
KINKS = 2.5
# What a working set spends in Python on each check of the other columns.
ROUND = 3.5e5
# With fewer columns than this, a working set saves less than it costs to check.
FEWEST_TO_SCREEN = 64


def choose_solver(
    objective: LinearObjective, start: Vector, accuracy: Accuracy, count: int = 1, gram: bool = True
) -> Solver | None:
    """For `count` strengths of the objective's penalty. `gram` allows a solver that has only a Gram matrix."""
    rows, kind = objective.problem.rows, cheapest(objective, accuracy, count, gram)
    if kind is GramSolver:
        return GramSolver(objective, start, accuracy, Gram.measure(objective, start))
    if kind is None:
        return None
    assert issubclass(kind, NewtonSolver) and isinstance(rows, MemoryRows) and rows.whole is not None
    return kind(objective, start, accuracy, rows.whole)


def cheapest(objective: LinearObjective, accuracy: Accuracy, count: int, gram: bool = True) -> type[Solver] | None:
    problem, proximal = objective.problem, objective.proximal
    rows, family, (width, length) = problem.rows, problem.family, problem.shape
    if not family.convex or objective.free_columns >= problem.totals.counted:
        return None
    screened = proximal is not None and length > FEWEST_TO_SCREEN and bool(proximal.l1.any())
    # How many columns an L1 penalty keeps is not known beforehand, but it is seldom near the number of rows.
    used = int(math.sqrt(FEWEST_TO_SCREEN * min(length, rows.n_rows) / 2)) if screened else length
    refactoring = (count - 1) * factor_cost(used * width) if count > 1 and objective.l2.any() else 0.0
    newton = _newton_cost(problem, used, count) + refactoring
    if newton < GENERAL_OVERHEAD / 4 and not screened:
        return NewtonSolver
    costs = Costs(problem)
    curvature = costs.best_plan(used - 1, 4 * costs.sweep + 2e6, 1.0, used).cost
    passes, hessians = (3, 2) if family.quadratic else (14, 4) if accuracy.thorough else (6, 2)
    overhead = GENERAL_OVERHEAD * (2 if rows.n_rows >= FEWEST_ROWS_TO_SAMPLE else 1)  # It fits a pilot sample first.
    general = (overhead + passes * costs.sweep + hessians * curvature) * (1 if proximal is None else KINKS)
    options: dict[type[Solver] | None, float] = {None: (count + 1) / 2 * general}
    checks = 2 * costs.sweep + (3 + count / 3) * (costs.sweep + ROUND) if screened else 0.0
    options[WorkingSetSolver if screened else NewtonSolver] = newton + checks
    if gram and family.quadratic and length <= LARGEST_BLOCK:
        measuring = costs.plan(length - 1, True, math.inf).cost - length**2 * (length / 90 + 10)  # Less its factor.
        if shared := sharing.for_rows(problem):
            measuring = costs.sweep + measuring / shared.targets
        options[GramSolver] = measuring + factor_cost(used) + refactoring + count * length * used / 2
    return min(options, key=options.__getitem__)


def _newton_cost(problem: Problem, columns: int, count: int) -> float:
    rows, width = problem.rows, problem.family.width
    here = isinstance(rows, MemoryRows) and rows.whole is not None
    if not here or columns * width > LARGEST_BLOCK or 8 * columns * rows.n_rows > LARGEST_COPY_BYTES:
        return math.inf
    step, hessian = step_costs(rows.n_rows, columns, width)
    if problem.family.quadratic:
        return rows.n_rows * columns + hessian + (count + 1) * step
    return rows.n_rows * columns + (count + 5) * (hessian / 2.5 + 1.4 * step) + 2 * (count - 1) * step
