"""The floor of a valley, to which a walk returns after each stride so that it does not climb the sides."""

import math
from typing import TYPE_CHECKING, Protocol

import numpy as np

from steepest.arrays import Vector
from steepest.blackbox.curvature import even_sizes
from steepest.blackbox.eigenpairs import Axes
from steepest.core.objective import Point
from steepest.solvers.line_search import search_line
from steepest.solvers.quasi_newton import Pairs

if TYPE_CHECKING:
    from steepest.blackbox.smooth import SmoothObjective

NEWTON_STEPS = 8
LEASH = 0.02
FEWEST_STEPS, MOST_STEPS = 30, 300
# A descent that can remove no more than this share of its height above the level has reached the floor.
NEGLIGIBLE_SHARE = 0.02


class Floor(Protocol):
    """`steepness` is the square root of the curvature with which the sides rise along each variable."""

    steepness: Vector

    def settle(self, here: Point, level: float, blur: float) -> tuple[Point, float]:
        """A point on the floor near `here`, and how much lower than that the floor may still lie."""


class KnownFloor:
    """Reached by Newton's steps along the `firm` axes, which are all of the valley's sides."""

    def __init__(self, objective: "SmoothObjective", firm: Axes) -> None:
        self.objective, self.firm = objective, firm
        self.steepness: Vector = firm.scale**2 * np.abs(firm.directions).max(axis=0, initial=0.0)

    def settle(self, here: Point, level: float, blur: float) -> tuple[Point, float]:
        objective = self.objective
        for _ in range(NEWTON_STEPS):
            step, slack = self.firm.newton(here.gradient)
            if not slack > max(blur, NEGLIGIBLE_SHARE * abs(here.value - level)):
                break
            if np.abs(step / objective.sizes(here)).max() > 10:
                break
            for fraction in 1.0, 0.25:
                lower = objective.evaluate(objective.inside(here.x + fraction * step))
                if lower.finite and lower.value < here.value:
                    break
            else:
                # Nothing helps, so these axes no longer describe the valley; or a bound or a kink is in the way.
                return here, slack if objective.proximal is None else 0.0
            here = lower
        return here, slack


class SearchedFloor:
    """Reached by L-BFGS steps, where the sides are too many to know. No step undoes the stride `across`."""

    def __init__(self, objective: "SmoothObjective", point: Point, scale: Vector, across: Vector | None = None) -> None:
        self.objective, self.point, self.sizes = objective, point, even_sizes(objective, point)
        self.steepness = scale
        self.softness = objective.free(point) / scale**2
        self.along = np.zeros(scale.size) if across is None else across / np.linalg.norm(across * scale)
        self.normal = self.along * scale**2
        self.pairs = Pairs(30 if objective.dense else 6, scale.size)
        self.steps = 0
        self.most_steps = min(max(objective.arrival.iteration or MOST_STEPS, FEWEST_STEPS), MOST_STEPS)

    def _across(self, gradient: Vector) -> Vector:
        across: Vector = self.softness * gradient - self.along.dot(gradient) * self.along
        return across

    def _leash(self, stride: Vector) -> float:
        """How far a descent may stray. A long stride that needs more has left a bent valley, perhaps for another."""
        if not (self.along.any() and np.abs(stride / self.sizes).max() > 1e-2):
            return math.inf
        return LEASH * min(float(np.linalg.norm(lengths * self.steepness)) for lengths in (stride, self.sizes))

    def settle(self, here: Point, level: float, blur: float) -> tuple[Point, float]:
        objective, landing, values, slack = self.objective, here.x, [here.value], 0.0
        leash = self._leash(landing - self.point.x)
        for count in range(1, self.most_steps + 1):
            if not (here.finite and here.value > level + blur):
                return here, 0.0
            step = self.pairs.solve(here.gradient, self._across, rescale=True)
            step -= self.normal.dot(step) * self.along  # Rounding alone, unless the slope is all along the walk.
            trial = search_line(objective, here, objective.inside(here.x - step) - here.x)
            if trial is None:
                return here, 0.0
            self.pairs.push(trial.point.x - here.x, trial.point.gradient - here.gradient)
            here, self.steps = trial.point, self.steps + 1
            if np.linalg.norm((here.x - landing) * self.steepness) > leash:
                return here, math.inf
            values.append(here.value)
            # No prediction can be trusted here, but the later half of the steps shows what more would gain.
            slack = values[count // 2] - here.value
            if 3 * count >= self.most_steps and slack < NEGLIGIBLE_SHARE * (here.value - level):
                break
        return here, slack
