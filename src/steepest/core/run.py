"""The state of a descent: what the driver keeps, and what its parts may read."""

import math
from dataclasses import dataclass
from enum import StrEnum

from steepest.arrays import Vector
from steepest.core.history import Recorder
from steepest.core.objective import Objective, Point
from steepest.core.settings import Settings
from steepest.errors import InputError


class Stop(StrEnum):
    """Why the loop ended."""

    CONVERGED = "tolerance"
    GRADIENT = "gtol"
    VALUE = "ftol"
    ITERATIONS = "max_iter"
    EVALUATIONS = "max_evaluations"
    NO_STEP = "no_step"
    NOT_FINITE = "not_finite"
    CALLBACK = "callback"
    INTERRUPTED = "interrupted"


@dataclass
class Run:
    """A descent in progress, or ended. Points are in the objective's coordinates, `shown` in the user's.

    `smoothness` is the fastest change of the gradient over any step, and `smoothness_to_best` the same
    over the steps that led to `best`.
    """

    objective: Objective
    settings: Settings
    start: Point
    point: Point
    best: Point
    shown: Point
    recorder: Recorder
    gradient_norm: float
    previous: Point | None = None
    iteration: int = 0
    smoothness: float = 0.0
    smoothness_to_best: float = 0.0
    stop: Stop = Stop.ITERATIONS

    @classmethod
    def begin(cls, objective: Objective, settings: Settings, start: Point) -> "Run":
        if not start.finite:
            part = "gradient" if math.isfinite(start.value) else f"value ({start.value})"
            raise InputError(f"the function's {part} is not finite at the start; choose another start")
        return cls.at(objective, settings, start)

    @classmethod
    def at(cls, objective: Objective, settings: Settings, start: Point) -> "Run":
        shown = objective.present(start)
        run = cls(objective, settings, start, start, start, shown, Recorder(start.x.size), norm(shown.gradient))
        run.recorder.add(0, shown, run.gradient_norm, 0.0, math.nan)
        return run

    def accept(self, point: Point, rate: float) -> None:
        shown = self.objective.present(point)
        step = norm(shown.x - self.shown.x)
        change = norm(shown.gradient - self.shown.gradient)
        if change > self.smoothness * step and step > 1e-10 * norm(shown.x):
            self.smoothness = change / step
        self.previous, self.point, self.shown = self.point, point, shown
        self.gradient_norm = norm(shown.gradient)
        self.iteration += 1
        if point.value <= self.best.value:
            self.best, self.smoothness_to_best = point, self.smoothness
        self.recorder.add(self.iteration, shown, self.gradient_norm, step, rate)

    def return_to_best(self) -> None:
        self.point, self.shown = self.best, self.objective.present(self.best)

    def pass_through(self, count: int, point: Point, best: Point, smoothness: float, to_best: float) -> None:
        """Catch up with `count` steps that a stepper took and recorded by itself, ending at `point`."""
        self.point, self.shown, self.best = point, self.objective.present(point), best
        self.smoothness, self.smoothness_to_best = smoothness, to_best
        self.iteration += count


def norm(vector: Vector) -> float:
    return math.sqrt(vector.dot(vector))
