"""Preconditioned L-BFGS: `method="auto"` and `method="lbfgs"`."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from steepest.arrays import EPSILON, Indices, Matrix, Vector, norm
from steepest.core.objective import Objective, Point
from steepest.core.proximal import Proximal
from steepest.solvers.line_search import Trial, search_line
from steepest.solvers.preconditioners import Preconditioner


class Memory:
    """The last steps `s` and gradient changes `y`, in the compact form of Byrd, Nocedal and Schnabel (1994).

    Rows form a ring. `inverse` is the inverse of the triangle of products `s_i·y_j`, `i` no newer than `j`.
    """

    def __init__(self, length: int, size: int) -> None:
        self._room = np.empty((length, size)), np.empty((length, size)), np.zeros(length), np.zeros((length, length))
        self.length, self.pushed, self.newest = length, 0, -1
        self._hold(0)

    def _hold(self, count: int) -> None:
        steps, changes, products, inverse = self._room
        self.steps, self.changes, self.products = steps[:count], changes[:count], products[:count]
        self.inverse, self.held = inverse[:count, :count], count

    def __len__(self) -> int:
        return self.held

    def push(self, step: Vector, change: Vector) -> None:
        """Add a pair, unless its curvature is negative or lost in rounding."""
        product = float(step.dot(change))
        if not (
            product > 1e-10 * norm(step) * norm(change) > 0 or product > 64 * EPSILON * np.abs(step) @ np.abs(change)
        ):
            return
        slot = self.newest = self.pushed % self.length
        self.pushed += 1
        if self.held < self.length:
            self._hold(self.pushed)
        self.steps[slot], self.changes[slot], self.products[slot] = step, change, product
        self.inverse[slot] = 0.0  # The oldest pair's column holds nothing else.
        column = self.inverse.dot(self.steps.dot(change))
        column[slot] = -1.0
        self.inverse[:, slot] = column / -product

    def conjugate(self, step: Vector, change: Vector, product: float) -> None:
        """Make a new pair conjugate to the newest, in place, if one quadratic fits both (Vlček and Lukšan, 2015).

        The update then keeps the older pair true as well, as it would after an exact line search.
        """
        newest = self.newest
        last_step, last_change, last_product = self.steps[newest], self.changes[newest], self.products[newest]
        along, back = step.dot(last_change) / last_product, change.dot(last_step) / last_product
        ratio = product / last_product
        if (along - back) ** 2 < 1e-4 * ratio and along * back < 0.999 * ratio:
            step -= along * last_step
            change -= back * last_change

    def among(self, free: Indices) -> "Memory":
        """The pairs of some variables alone."""
        slots = np.arange(self.pushed - self.held, self.pushed) % self.length
        steps, changes = self.steps[np.ix_(slots, free)], self.changes[np.ix_(slots, free)]
        table = steps @ changes.T
        kept = table.diagonal() > 64 * EPSILON * np.einsum("ij,ij->i", np.abs(steps), np.abs(changes))
        pairs, count = Memory(self.length, free.size), int(kept.sum())
        if count:
            pairs.pushed, pairs.newest = count, count - 1
            pairs._hold(count)
            pairs.steps[:], pairs.changes[:], pairs.products[:] = steps[kept], changes[kept], table.diagonal()[kept]
            pairs.inverse[:] = lapack.dtrtri(np.triu(table[kept][:, kept]))[0]
        return pairs

    def sizing(self, first_guess: Callable[[Vector], Vector]) -> float:
        """The factor that makes the inverse `first_guess` agree with the newest pair (Shanno and Phua, 1978)."""
        change = self.changes[self.newest]
        return float(self.products[self.newest] / change.dot(first_guess(change)))

    def matrix(self, first_guess: Matrix, rate: float) -> Matrix:
        """The BFGS Hessian itself, built on `first_guess / rate`. It is NaN if rounding defeats the pairs."""
        ages, steps = (np.arange(self.held) - self.pushed) % self.length, self.steps
        changes, images = self.changes / np.sqrt(self.products)[:, None], steps.dot(first_guess / rate)
        older = steps.dot(changes.T) * (ages[:, None] > ages)
        coupled = images + older.dot(changes)
        *_, solved, failed = lapack.dposv(images.dot(steps.T) + older.dot(older.T), coupled)
        matrix: Matrix = first_guess / rate + changes.T.dot(changes) - coupled.T.dot(solved)
        return matrix * np.nan if failed else matrix

    def solve(self, gradient: Vector, first_guess: Callable[[Vector], Vector], rescale: bool) -> Vector:
        """The BFGS inverse Hessian times `gradient`, built on the inverse `first_guess`."""
        if not self.held:
            return first_guess(gradient)
        steps, changes, inverse = self.steps, self.changes, self.inverse
        weights = inverse.dot(steps.dot(gradient))
        solution = first_guess(gradient - weights.dot(changes))
        if rescale:
            solution *= self.sizing(first_guess)
        solution += (self.products * weights - changes.dot(solution)).dot(inverse).dot(steps)
        return solution


class QuasiNewton:
    """Steps `x ← x − η B⁻¹∇f`, where `B` is the preconditioner at `x` corrected by the recent steps.

    `trusted` gives the part of a step that the line search should try first.
    """

    def __init__(
        self,
        objective: Objective,
        preconditioner_at: Callable[[Point], Preconditioner],
        memory: int,
        first_rate: float = 1.0,
        trusted: Callable[[Point, Vector], float] | None = None,
    ) -> None:
        self.objective = objective
        self.preconditioner_at = preconditioner_at
        self.memory = memory
        self.trusted = trusted
        self.first_rate = self.rate = first_rate
        self.preconditioner: Preconditioner | None = None
        self.pairs: Memory | None = None
        self.previous: Point | None = None

    def advance(self, point: Point, iteration: int) -> Point | None:
        preconditioner = self.preconditioner_at(point)
        # The memory would only spoil a complete preconditioner that has just been measured.
        if self.previous is None or (preconditioner is not self.preconditioner and preconditioner.complete):
            self.pairs = None
        else:
            self.remember(point.x - self.previous.x, point.gradient - self.previous.gradient)
        return self.step_from(point, preconditioner)

    def remember(self, step: Vector, change: Vector) -> None:
        self.pairs = self.pairs or Memory(self.memory, step.size)
        self.pairs.push(step, change)

    def step_from(self, point: Point, preconditioner: Preconditioner) -> Point | None:
        """One line search, and another without the memory if that fails."""
        self.previous, self.preconditioner = point, preconditioner
        while True:
            trial = self.search(point, self.direction(point, preconditioner), 1.0 if self.pairs else self.first_rate)
            if trial is not None:
                self.rate = trial.step
                return trial.point
            if not self.pairs:
                self.previous = None
                return None
            self.pairs = None

    def search(self, point: Point, direction: Vector, step: float) -> Trial | None:
        """The line search, whose first trial is at most `step` times the direction."""
        if self.trusted is not None:
            step *= self.trusted(point, direction)
        # A full Newton step that leaves a steep slope is on an exponential tail, where longer steps pay.
        flatness = 0.3 if self.preconditioner and self.preconditioner.complete and not self.pairs else 0.9
        return search_line(self.objective, point, direction, step=step, flatness=flatness)

    def direction(self, point: Point, preconditioner: Preconditioner) -> Vector:
        if (proximal := self.objective.proximal) is not None:
            return self.direction_within(point, preconditioner, proximal, 1.0)
        return self.unbounded_direction(point, preconditioner)

    def unbounded_direction(self, point: Point, preconditioner: Preconditioner) -> Vector:
        if not self.pairs:
            return -preconditioner.solve(point.gradient)
        return -self.pairs.solve(point.gradient, preconditioner.solve, not preconditioner.complete)

    def direction_within(self, point: Point, preconditioner: Preconditioner, box: Proximal, rate: float) -> Vector:
        """The step that stays in `box`, given that the preconditioner's own steps are best taken at `rate`."""
        plain = preconditioner.proximal_step(point.x, point.gradient if rate == 1 else rate * point.gradient, box)
        if not self.pairs:
            return plain
        corrected = _correct_on_face(point, plain, preconditioner, self.pairs, box, rate)
        return corrected if self.objective.slope(point, corrected) < 0 else plain


def _correct_on_face(
    point: Point, plain: Vector, preconditioner: Preconditioner, pairs: Memory, proximal: Proximal, rate: float
) -> Vector:
    """Let the preconditioner's own step choose which variables rest on a kink or bound, and L-BFGS move the rest."""
    target = proximal.clip(point.x + plain)
    free = proximal.free(target)
    moving, on_face, step = np.flatnonzero(free), preconditioner.among(free), np.where(free, 0.0, plain)
    gradient = point.gradient + proximal.l1 * np.sign(target) + preconditioner.multiply(step) / rate

    def first_guess(short: Vector) -> Vector:
        whole = np.zeros(free.size)
        whole[moving] = short
        return on_face.solve(whole)[moving]

    step[moving] = -pairs.among(moving).solve(gradient[moving], first_guess, not preconditioner.complete)
    lower, upper = proximal.face(target)
    return np.minimum(np.maximum(point.x + step, lower), upper) - point.x
