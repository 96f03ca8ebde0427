"""The three parts that a caller hands to the driver, beside the objective."""

from collections.abc import Callable
from typing import Protocol

from steepest.core.objective import Point
from steepest.core.run import Run
from steepest.core.verdict import Evidence


class Stepper(Protocol):
    """Takes the driver from one point to the next. `rate` is the rate or step multiple last used."""

    rate: float

    def advance(self, point: Point, iteration: int) -> Point | None:
        """The next point, or None when no step helps."""


MakeStepper = Callable[[Run], Stepper]
"""Called just before the first step, since preparing a stepper may cost evaluations."""

Termination = Callable[[Point | None, Point], bool]
"""Whether a run has converged, given its last two points. The first is None at the start."""

Escape = Callable[[Point], Point | None]


class Certifier(Protocol):
    """Checks the points at which a run converges or can find no step."""

    def escape(self, point: Point) -> Point | None:
        """A lower point from which `method="auto"` should go on, or None to end the run."""

    def examine(self, run: Run) -> Evidence:
        """What can be shown about the point where `run` ended."""
