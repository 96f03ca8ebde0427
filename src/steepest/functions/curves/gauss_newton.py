"""Gauss-Newton steps in a trust region, and one descent on a curve's error."""

import math

import numpy as np
from scipy.linalg.blas import ddot, dnrm2

from steepest.arrays import Vector
from steepest.core.driver import descend
from steepest.core.objective import Point
from steepest.core.proximal import Proximal
from steepest.core.result import Result
from steepest.functions.beginning import from_start
from steepest.functions.curves.linearization import Linearization
from steepest.functions.curves.objective import CurveObjective
from steepest.functions.curves.optimality import CurveCertifier
from steepest.functions.curves.subproblem import damped_step, within

MOST_TRIALS = 60
# A curve's error has tails and plateaus, which a bold first step is apt to meet.
FIRST_RADIUS = 0.15
# Once the model promises less than this share of the sum of squares, its error is that of the residuals' curvature.
NEAR = 1e-2
# The linear parameters are solved for only after a step of at most this share of the others' sizes. After a
# longer one that would be too greedy, and lead into the nearest poor valley.
SHORT_STEP = 0.3
# A curve is often undefined on a bound, so a step leaves this share of the way, until that has happened twice.
KEPT_FROM_BOUND = 0.1


def solve(objective: CurveObjective, checked: Vector | None = None) -> Result:
    """Descend from the objective's start. `checked` is a minimum on a sample of the rows."""

    def descent(start: Point) -> Result:
        certifier, settings = CurveCertifier(objective, start, checked), objective.settings
        if settings.rule is not None:
            return descend(objective, start, *certifier.general_parts[:2], certifier, settings)
        stepper = GaussNewton(objective)
        return descend(objective, start, lambda _: stepper, certifier.should_judge, certifier, settings)

    return from_start(objective, descent)


def mixed(target: Vector, last_target: Vector, remaining: float, earlier: float, overlap: float) -> Vector:
    """Anderson's (1965) mixing of two full steps, since with large residuals they shrink only linearly.

    `remaining` and `earlier` are the squares of the changes that they make in the curve, and `overlap` their product.
    """
    return target - (remaining - overlap) / (remaining - 2 * overlap + earlier or math.nan) * (target - last_target)


class GaussNewton:
    """Steps stay within `‖scale·step‖ ≤ radius`, which at first moves the parameters by `FIRST_RADIUS` of their sizes.

    `extent` is the largest that each parameter has been, and `reached` where the last step led.
    """

    rate = 1.0
    extent: Vector
    sizes: Vector
    scale: Vector
    radius: float
    previous: Linearization
    reached: Point | None = None

    def __init__(self, objective: CurveObjective) -> None:
        self.objective = objective

    def advance(self, here: Point, iteration: int) -> Point | None:
        if not isinstance(here, Linearization):
            return None
        if self.reached is None:
            # A parameter that starts at 0 gets the size at which it could explain the residuals.
            factors, self.extent = here.factors, np.abs(here.x)
            if not all(here.x.tolist()):
                self.extent += (here.x == 0) * np.where(factors.norms, math.sqrt(factors.square) / factors.units, 1.0)
        step = here.target - here.x
        if here is not self.reached:
            self._rescale(here)
            self.previous, self.radius = here, FIRST_RADIUS * dnrm2(self.scale * self.sizes)
        # While full steps succeed, the units are left as they are.
        if (distance := dnrm2(step * self.scale)) > self.radius and here is self.reached:
            self._rescale(here)
            distance = dnrm2(step * self.scale)
        box = self.objective.proximal and self._short_of_bounds(here.x, self.objective.proximal)
        trial = self._mixed(here, step, box) if distance <= self.radius else None
        self.reached, self.previous = trial or self._trusted(here, box, distance), here
        return self.reached

    def _rescale(self, here: Linearization) -> None:
        """Units in which each parameter moves the curve equally, unless that would let it run far beyond its size."""
        self.extent = np.maximum(self.extent, size := np.abs(here.x))
        self.sizes = np.maximum(size, 0.1 * self.extent)
        change = math.sqrt(here.remaining)
        self.scale = np.maximum(here.factors.norms, change / self.sizes) if change else here.factors.units

    def _short_of_bounds(self, x: Vector, box: Proximal) -> Proximal:
        bounds, start = np.array([box.lower, box.upper]), self.objective.start
        room, first_room = x - bounds, np.where(start == bounds, self.extent, np.abs(start - bounds))
        far = np.abs(room) > 1.1 * KEPT_FROM_BOUND**2 * first_room
        return Proximal(box.l1, *np.where(far, bounds + KEPT_FROM_BOUND * room, bounds))

    def _mixed(self, here: Linearization, step: Vector, box: Proximal | None) -> Point | None:
        """The model where the last two steps lead when mixed, if they are near the end and that helps."""
        previous, triangle = self.previous, here.factors.triangle
        if previous is here or max(here.remaining, previous.remaining) >= NEAR * here.factors.square:
            return None
        overlap = ddot(triangle.dot(step), triangle.dot(previous.target - previous.x))
        x = mixed(here.target, previous.target, here.remaining, previous.remaining, overlap)
        if not (math.isfinite(dnrm2(x)) and within(x, box)):
            return None
        trial = self._accepted(here, x, here.factors.square - self.objective.square_at(x), 0.5 * here.remaining)
        return trial if trial and trial.remaining < here.remaining else None

    def _trusted(self, here: Linearization, box: Proximal | None, full_distance: float) -> Point | None:
        """The first step that helps, as the radius shrinks."""
        objective, failures = self.objective, 0
        for _ in range(MOST_TRIALS):
            x, promised, distance = here.target, here.remaining, full_distance
            if (damped := distance > self.radius) or not within(x, box):
                x, promised = damped_step(here.factors, here.x, box, self.scale, self.radius)
                distance = dnrm2((x - here.x) * self.scale)
            if damped and not failures and promised < 10 * here.rounding:
                self.radius *= 10  # So short a step could not be judged.
                continue
            if not (promised > 0 and 0 < distance < math.inf):
                break
            decrease = here.factors.square - objective.square_at(x)
            if -math.inf < decrease < 0.25 * promised - here.rounding:
                x, decrease = self._refitted(here, x, decrease)
            # A pole often lies near a nonlinear parameter's zero, so a step across one must keep most of its promise.
            crosses = decrease < 0.9 * promised and self._crosses_zero(x * here.x)
            trial = self._accepted(here, x, decrease, (0.9 if crosses else 1e-4) * promised)
            if promised < here.rounding:
                return trial
            if trial is not None:
                self._adapt_radius(distance, decrease / promised, 0)
                return trial
            failures += 1
            self._adapt_radius(distance, min(decrease / promised, 0.0) if decrease == decrease else -math.inf, failures)
        return None

    def _crosses_zero(self, products: Vector) -> bool:
        return min(products.tolist()) < 0 and not self.objective.linear[products < 0].all()

    def _refitted(self, here: Linearization, x: Vector, decrease: float) -> tuple[Vector, float]:
        """A trial and its decrease after solving for the linear parameters, which brings it back into a bent valley."""
        objective = self.objective
        far = np.abs(x - here.x) > SHORT_STEP * np.maximum(np.abs(here.x), 0.1 * self.extent)
        if np.count_nonzero(far > objective.linear) or (better := objective.solve_linear(x)) is x:
            return x, decrease
        better_decrease = here.factors.square - objective.square_at(better)
        return (better, better_decrease) if better_decrease > decrease else (x, decrease)

    def _accepted(self, here: Linearization, x: Vector, decrease: float, needed: float) -> Linearization | None:
        """The model at `x`, if the step to it has helped. Where rounding hides that, the slopes may still show it."""
        hidden = abs(decrease) <= here.rounding
        if (hidden or decrease > needed) and isinstance(trial := self.objective.linearize(x), Linearization):
            return None if hidden and trial.remaining >= here.remaining else trial
        return None

    def _adapt_radius(self, distance: float, agreement: float, failures: int) -> None:
        """`agreement` is the share of its promise that a step of this `distance` has kept."""
        if agreement > 0.75:
            # The model's error grows with the square of the step.
            self.radius = max(self.radius, distance / math.sqrt(min(max(abs(agreement - 1), 1e-4), 0.25)))
        elif agreement <= 0.25:
            # The parabola through the two values and the first slope is least at this share of the step.
            self.radius = min(self.radius, distance) * min(max(1 / (2 - agreement), 0.25 ** (1 + failures // 4)), 0.5)
