"""A descent on a function of which nothing is known in advance."""

from functools import partial

from steepest.blackbox.smooth import SmoothObjective
from steepest.core.driver import descend
from steepest.core.objective import Point
from steepest.core.result import Result
from steepest.core.settings import Settings


def solve(objective: SmoothObjective, start: Point, settings: Settings, first_radius: float = 1.0) -> Result:
    """Descend from `start`. A trust region begins at `first_radius` times the variables' sizes."""
    make_stepper = partial(objective.stepper, first_radius=first_radius)
    return descend(objective, start, make_stepper, objective.arrived, objective, settings)
