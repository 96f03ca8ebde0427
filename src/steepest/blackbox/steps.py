"""`method="auto"` on a function: Newton's steps where the Hessian is exact, and otherwise preconditioned L-BFGS."""

import math
from abc import ABC, abstractmethod

import numpy as np

from steepest.arrays import Mask, Matrix, Vector, largest, norm, some
from steepest.blackbox.curvature import agreed_sizes, even_sizes
from steepest.blackbox.equilibration import measure_diagonal
from steepest.blackbox.function import FEW_VARIABLES, MARGIN
from steepest.blackbox.smooth import Measured, SmoothObjective
from steepest.core.objective import Point
from steepest.core.proximal import Proximal
from steepest.solvers.box_step import box_step
from steepest.solvers.line_search import SUFFICIENT_DECREASE, Trial, search_by_values, search_line
from steepest.solvers.preconditioners import BlockDiagonal, Preconditioner
from steepest.solvers.quasi_newton import QuasiNewton
from steepest.solvers.trust_region import DampedHessian, natural_scale

# Multiples of its size by which a step may move a variable: at the first trial, and at most.
FIRST_REACH, LONGEST_REACH = 3, 30
# The same for the first step. Among many variables, a longer one carries some into another basin.
FIRST_STEP, FIRST_STEP_AMONG_MANY = 0.9, 1 / 3
# A step without a memory must bring this share of what its slope promises, or it may have leapt onto a plateau.
FIRST_DECREASE = 0.25
# A first trial is at most this many times as long as the last step.
MOST_GROWTH = 1e4
# Shares of the variables' sizes: a step that is among a run's last, and the least gap kept to a bound before those.
FINAL_REACH, LEAST_GAP = 1e-3, 1e-10
# A step is as on a parabola if the slopes at its ends predict its decrease to within this share.
PARABOLIC = 0.003
# With more than a few variables, a Hessian pays only once this many such steps in a row suggest that it will stay true.
STEADY_STEPS = 10
FIRST_DIAGONAL = 16
# The ratio of the steepest slope to the median one, beyond which the variables seem to have different units.
UNEVEN_SLOPES = 10
# The least eigenvalue, on a unit diagonal, of an exact Hessian and of one by differences.
LEAST_EXACT, LEAST_MEASURED = 1e-40, 1e-10


class LimitedSteps(QuasiNewton, ABC):
    """Along a nearly level variable a model's step can be of any length, so the variables' sizes limit it.

    A function may also fail on a bound, so steps stop short of it, unless they are the last or `may_land`.
    """

    objective: SmoothObjective
    may_land = True
    last: Trial | None = None
    last_reach = 0.0

    def __init__(self, objective: SmoothObjective, start: Point) -> None:
        self.size = size = start.x.size
        super().__init__(objective, self.preconditioner_for, 30 if objective.dense else 10 if size < 100_000 else 6)
        self.few = size <= FEW_VARIABLES
        objective.scales.size_near_zeros(shown := objective.present(start))
        self.first_sizes = agreed_sizes(objective, shown) if self.few else even_sizes(objective, start)

    @abstractmethod
    def preconditioner_for(self, point: Point) -> Preconditioner: ...

    def sizes(self, point: Point) -> Vector:
        """A variable that has only just left zero keeps the size that it was first given."""
        sizes, unsized = self.objective.sizes(point), self.objective.scales.unsized
        return np.maximum(sizes, self.first_sizes * unsized) if some(unsized) else sizes

    def direction(self, point: Point, preconditioner: Preconditioner) -> Vector:
        if (bounds := self.objective.proximal) is None:
            return self.unbounded_direction(point, preconditioner)
        x, pairs, free = point.x, self.pairs, bounds.movable(point.x, point.gradient)
        if not some(~free):
            direction = self.unbounded_direction(point, preconditioner)
            if bounds.holds(x + direction):
                return direction
        if not pairs:
            return preconditioner.proximal_step(x, point.gradient, bounds)
        if not self.objective.dense:
            return self.direction_within(point, preconditioner, bounds, pairs.sizing(preconditioner.solve))
        # The gradient also changes for the variables that are held, which says nothing of the step's curvature.
        rate = pairs.sizing(preconditioner.among(free | (pairs.steps[pairs.newest] != 0)).solve)
        if isinstance(preconditioner, DampedHessian):
            first_guess = preconditioner.matrix
        else:
            first_guess = np.diag(preconditioner.multiply(np.ones(x.size)))
        return box_step(pairs.matrix(first_guess, rate), x, point.gradient, bounds)

    def search(self, point: Point, direction: Vector, step: float) -> Trial | None:
        objective, longest, reach = self.objective, math.inf, 0.0
        if objective.proximal is not None:
            direction, longest = self._short_of(objective.proximal, point, direction)
        if objective.dense:
            reach = largest(direction / self.sizes(point)) or 1.0
            step, longest = min(step, FIRST_REACH / reach), min(longest, LONGEST_REACH / reach)
        step = min(step, longest)
        if reach and self.last is not None and self.last.point is point:
            # Towards a pole each search would otherwise back out all the way from the variables' sizes.
            step = min(step, MOST_GROWTH * self.last.step * self.last_reach / reach)
        sufficient = SUFFICIENT_DECREASE if self.pairs else FIRST_DECREASE
        search = search_line if objective.exact_gradient else _search_by_values
        self.last = search(objective, point, direction, step=step, longest=longest, sufficient=sufficient)
        self.last_reach = reach
        return self.last

    def _short_of(self, bounds: Proximal, point: Point, direction: Vector) -> tuple[Vector, float]:
        """The direction, and the multiple of it that ends on the first bound or, early in a run, just before it."""
        if self.may_land or largest(direction / (sizes := self.sizes(point))) <= FINAL_REACH:
            return direction, bounds.longest_step(point.x, direction)
        # Rounding would close what is left of a tiny gap.
        gaps = np.where(direction > 0, bounds.upper - point.x, point.x - bounds.lower)
        direction = direction * (gaps > LEAST_GAP * sizes)
        return direction, (1 - MARGIN) * bounds.longest_step(point.x, direction)

    def damped(self, point: Point, hessian: Matrix, covers: Mask, least: float) -> DampedHessian:
        """The Hessian of the variables that it `covers`, damped so that a step is no larger than the point."""
        sizes, gradient = self.objective.sizes(point), self.objective.present(point).gradient
        scale = natural_scale(hessian, gradient, sizes)
        if self.objective.proximal is not None:
            hessian = np.where(np.outer(covers, covers), hessian, np.diag(scale**2))
        return DampedHessian.of(hessian, gradient, scale, norm(scale * sizes), least)


def _search_by_values(
    objective: SmoothObjective, start: Point, direction: Vector, *, step: float, longest: float, sufficient: float
) -> Trial | None:
    """By differences a gradient costs many values, so an accurate search that saves steps is worth its calls."""
    slope, rounding = objective.slope(start, direction), objective.rounding(start)
    # Measured noise sets no such limit, since differences over long steps can see beneath it.
    if not -slope * step > (0.0 if objective.noise else rounding):
        return None

    def place(length: float) -> Vector:
        return objective.inside(start.x + length * direction)

    best, value = search_by_values(lambda t: objective.value(place(t)), start.value, slope, step, longest, rounding)
    if (
        value - start.value < sufficient * slope * best
        and (reached := objective.with_gradient(place(best), value)).finite
    ):
        return Trial(best, value - start.value, objective.slope(reached, direction), reached)
    return search_line(objective, start, direction, step=step, longest=longest, sufficient=sufficient)


class NewtonSteps(LimitedSteps):
    """The memory serves only where the Hessian misses most of the change in the gradient, as it does at kinks."""

    def advance(self, point: Point, iteration: int) -> Point | None:
        if (previous := self.previous) is not None:
            step, change = point.x - previous.x, point.gradient - previous.gradient
            if step.dot(change) > 100 * abs(step.dot(self.objective.curvature(point)).dot(step)):
                self.remember(step, change)
            elif self.rate == 1:
                self.pairs = None
        return self.step_from(point, self.preconditioner_for(point))

    def preconditioner_for(self, point: Point) -> Preconditioner:
        return self.damped(point, self.objective.curvature(point), self.objective.free(point), LEAST_EXACT)


class SecantSteps(LimitedSteps):
    """The preconditioner is at first the variables' sizes, and then the Hessian or its diagonal.

    Those are measured at intervals that make their cost a small share of the run's, and by each optimality check.
    """

    def __init__(self, objective: SmoothObjective, start: Point) -> None:
        super().__init__(objective, start)
        objective.inverse = self.inverse
        self.adopted: Measured | None = None
        self.iteration = self.adopted_at = self.steady_steps = 0
        self.misjudged = objective.dense and self._sizes_seem_wrong(start)
        self.hessian_due = 0 if self.misjudged else STEADY_STEPS
        self.diagonal_due = FIRST_DIAGONAL if objective.exact_gradient else 0
        self.current: Preconditioner = self._sized(start, self.first_sizes**-2.0, self.first_sizes)

    def _sizes_seem_wrong(self, start: Point) -> bool:
        """A start of zero says nothing of the units. They are taken as equal, unless the slopes are far from that."""
        free = self.objective.free(start)
        if 2 * np.count_nonzero(self.objective.scales.unsized & free) <= np.count_nonzero(free):
            return False
        slopes = np.sort(np.abs(start.gradient * self.first_sizes)[free])
        slopes = slopes[slopes >= 1e-10 * slopes[-1]]
        return bool(slopes[-1] > UNEVEN_SLOPES * slopes[(slopes.size - 1) // 2])

    def advance(self, point: Point, iteration: int) -> Point | None:
        self.iteration = iteration
        if self.objective.dense and self.objective.exact_gradient:
            self.objective.visited.append(point)
        if self.previous is not None:
            self._learn(self.previous, point)
        self.may_land = self.steady_steps >= iteration > 0  # A quadratic fails nowhere.
        return self.step_from(point, self.preconditioner_for(point))

    def inverse(self, vector: Vector) -> Vector:
        """The product with the inverse Hessian, as far as the steps have learnt it."""
        return self.pairs.solve(vector, self.current.solve, True) if self.pairs else self.current.solve(vector)

    def _learn(self, before: Point, after: Point) -> None:
        """Remember a step with the curvature at its end, which the cubic through both points gives (Biggs, 1971)."""
        step, change = after.x - before.x, after.gradient - before.gradient
        curvature, decrease = float(step.dot(change)), before.value - after.value
        surprise = decrease + float(step.dot(before.gradient)) + 0.5 * curvature
        steady = abs(surprise) <= PARABOLIC * decrease
        self.steady_steps = self.steady_steps + 1 if steady else 0
        # The sum over many variables hides the few that a longer step would carry too far, and no reach limits those.
        bent = self.objective.dense and not steady and abs(surprise) > 1e3 * self.objective.rounding(before)
        if bent and curvature > 0:
            change *= min(max(1 + 6 * surprise / curvature, 0.1), 10)
        elif self.pairs and self.steady_steps > 1:
            self.pairs.conjugate(step, change, curvature)
        self.remember(step, change)

    def preconditioner_for(self, point: Point) -> Preconditioner:
        objective = self.objective
        if self.iteration >= self.hessian_due and objective.measured is self.adopted and objective.dense:
            self._measure_if_due(point)
        if objective.measured is not None and objective.measured is not self.adopted:
            self.adopted = objective.measured
            self.current = self.damped(point, self.adopted.matrix, self.adopted.covers, LEAST_MEASURED)
            self.adopted_at, self.diagonal_due = self.iteration, self.iteration + 40 + 4 * self.size
        elif self.iteration >= self.diagonal_due and not self.few:
            self.diagonal_due = max(3 * self.iteration, FIRST_DIAGONAL // 4)
            diagonal, current = measure_diagonal(objective, point).curvatures, self.current
            if not (isinstance(current, BlockDiagonal) and np.ptp(np.log(diagonal / current.diagonal)) < 1.0):
                self.current = self._sized(point, diagonal, even_sizes(objective, point))
        return self.current

    def _measure_if_due(self, point: Point) -> None:
        """Measure the Hessian of the variables that are free or have lately been, if that now pays."""
        objective, waited = self.objective, self.iteration - self.adopted_at
        wanted = free = objective.free(point)
        if self.pairs and objective.proximal is not None:
            wanted = free | self.pairs.steps.any(axis=0)
        covered = self.adopted is not None and not some(free > self.adopted.covers)
        cost = int(np.count_nonzero(wanted))
        wait = (STEADY_STEPS + cost) * (4 if covered else 1) if self.iteration else 0
        if waited < wait:
            self.hessian_due = self.iteration + min(wait - waited, STEADY_STEPS)
        elif cost <= FEW_VARIABLES or self.misjudged or self.steady_steps >= STEADY_STEPS:
            # An exact gradient shows a step that is far too long or short, and that column is taken again.
            objective.rough_hessian(point, wanted, once=objective.exact_gradient)
        else:
            self.hessian_due = self.iteration + STEADY_STEPS - self.steady_steps

    def _sized(self, point: Point, diagonal: Vector, sizes: Vector) -> BlockDiagonal:
        """A multiple of `diagonal` for a step that has no memory to size it."""
        reach = largest(self.objective.present(point).gradient / diagonal / sizes)
        reach /= FIRST_STEP if self.objective.dense else FIRST_STEP_AMONG_MANY
        return BlockDiagonal(diagonal * (max(reach, 1.0) if self.iteration else reach or 1.0))
