"""One descent on a curve's error."""

import math

import numpy as np

from steepest.arrays import Vector
from steepest.blackbox.solve import parts
from steepest.core.driver import descend
from steepest.core.objective import Point
from steepest.core.result import Result
from steepest.functions.beginning import from_start
from steepest.functions.curves import gauss_newton as gn
from steepest.functions.curves.linearization import Linearization
from steepest.functions.curves.objective import CurveObjective
from steepest.functions.curves.optimality import CurveCertifier, accuracy_of

# A run that gains less than this share of its loss in so many steps is handed to the certifier.
STAGNANT_SHARE, STAGNANT_STEPS = 1e-4, 25


class GaussNewton:
    """The stepper and the termination test. The first radius is `first_radius` times the parameters' sizes."""

    rate = 1.0

    def __init__(self, objective: CurveObjective, certifier: CurveCertifier, first_radius: float) -> None:
        self.objective, self.certifier, self.first_radius = objective, certifier, first_radius
        self.extent: Vector | None = None
        self.last_step: tuple[Linearization, Point, float] | None = None
        self.steps = 0
        self.milestone: Point | None = None

    def advance(self, point: Point, iteration: int) -> Point | None:
        here = self.objective.model_at(point)
        self.extent = gn.first_extent(here) if self.extent is None else np.maximum(self.extent, np.abs(here.x))
        if self.last_step is not None and self.last_step[1] is point:
            previous, _, radius = self.last_step
        else:
            previous, radius = here, self.first_radius * gn.first_radius(here, self.extent)
        if math.isnan(here.remaining):
            return None
        following, radius = gn.advance(self.objective, previous, here, self.extent, radius)
        if following is here:
            return None
        self.last_step = here, self.objective.point(following), radius
        return self.last_step[1]

    def has_converged(self, previous: Point | None, point: Point) -> bool:
        objective = self.objective
        objective.scales.cover(np.abs(point.x), point.value)
        if self.steps % STAGNANT_STEPS == 0:
            earlier, self.milestone = self.milestone, point
            if earlier is not None and point.value > (1 - STAGNANT_SHARE) * earlier.value:
                self.steps += 1
                self.certifier.note_stagnation(earlier, point)
                return True
        self.steps += 1
        return gn.has_converged(objective, objective.model_at(point), accuracy_of(objective), objective.problem.share)


def solve(objective: CurveObjective, first_radius: float, checked: Vector | None = None) -> Result:
    """Descend from the objective's start. `checked` is a minimum on a sample of the rows."""

    def descent(start: Point) -> Result:
        make_stepper, termination, general = parts(objective, start)
        certifier = CurveCertifier(objective, general, checked)
        if objective.settings.rule is None:
            steps = GaussNewton(objective, certifier, first_radius)
            make_stepper, termination = lambda _: steps, steps.has_converged
        return descend(objective, start, make_stepper, termination, certifier, objective.settings)

    return from_start(objective, descent)
