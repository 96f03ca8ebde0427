"""The one loop. It owns stopping, history and callbacks, and asks a stepper for each next point."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from steepest.arrays import Vector
from steepest.core.history import Recorder
from steepest.core.objective import Objective, Point, Stepper
from steepest.core.progress import ProgressLine
from steepest.core.result import Result
from steepest.core.rules import LBFGS
from steepest.core.settings import Settings
from steepest.core.verdict import Stop, judge
from steepest.errors import InputError
from steepest.solvers.preconditioners import BlockDiagonal
from steepest.solvers.quasi_newton import QuasiNewton
from steepest.solvers.rule_steps import rule_steps

AUTO_MEMORY = 10


class Iterate(NamedTuple):
    """What a callback is shown after each iteration. It stops the run by returning True."""

    x: Vector
    fun: float
    jac: Vector
    nit: int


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
        if step > 1e-10 * norm(shown.x):
            self.smoothness = max(self.smoothness, norm(shown.gradient - self.shown.gradient) / step)
        self.previous, self.point, self.shown = self.point, point, shown
        self.gradient_norm = norm(shown.gradient)
        self.iteration += 1
        if point.value <= self.best.value:
            self.best, self.smoothness_to_best = point, self.smoothness
        self.recorder.add(self.iteration, shown, self.gradient_norm, step, rate)

    def pass_through(self, count: int, point: Point, best: Point, smoothness: float, to_best: float) -> None:
        """Catch up with `count` steps that a stepper took and recorded by itself, ending at `point`."""
        self.point, self.shown, self.best = point, self.objective.present(point), best
        self.smoothness, self.smoothness_to_best = smoothness, to_best
        self.iteration += count


def norm(vector: Vector) -> float:
    return math.sqrt(vector.dot(vector))


def descend(objective: Objective, start: Point, settings: Settings, stepper: Stepper | None = None) -> Result:
    """Run from `start` and judge the end. Ctrl-C is raised again, carrying the best point as `result`."""
    with np.errstate(all="ignore"):
        run = Run.begin(objective, settings, start)
        try:
            iterate(run, stepper)
            return Result.of(run, judge(run))
        except KeyboardInterrupt as interrupt:
            run.stop = Stop.INTERRUPTED
            interrupt.result = Result.of(run, judge(run))  # type: ignore[attr-defined]
            raise


def interrupted_at(objective: Objective, point: Point, settings: Settings) -> Result:
    """The result of a run that Ctrl-C stopped at `point`, before its first step."""
    run = Run.at(objective, settings, point)
    run.stop = Stop.INTERRUPTED
    return Result.of(run, judge(run))


def iterate(run: Run, stepper: Stepper | None = None) -> None:
    """Step until there is a reason to stop, and record it. Floating-point warnings should be off."""
    with ProgressLine(run.settings.progress) as progress:
        while True:
            stop = _reason_to_stop(run)
            point = None
            if stop is None:
                stepper = (
                    stepper
                    or run.objective.chunked_stepper(run)
                    or make_stepper(run.objective, run.start, run.settings)
                )
                point = stepper.advance(run.point, run.iteration)
                stop = Stop.NO_STEP if point is None else None
            if stop in (Stop.ARRIVED, Stop.NO_STEP) and _may_escape(run):
                point = run.objective.escape(run.point)
            if point is None or not point.finite:
                run.stop = stop or Stop.NOT_FINITE
                _wait_out(run)
                return
            run.accept(point, stepper.rate if stepper and stop is None else math.nan)
            progress.show(run.iteration, run.shown.value, run.gradient_norm)
            if _callback_stops(run):
                run.stop = Stop.CALLBACK
                return


def _wait_out(run: Run) -> None:
    """With `tol=0` a run takes exactly `max_iter` iterations, even once no step helps."""
    while run.stop is Stop.NO_STEP and run.settings.tol == 0 and run.iteration < run.settings.max_iter:
        run.accept(run.point, 0.0)
        if _callback_stops(run):
            break


def make_stepper(objective: Objective, start: Point, settings: Settings) -> Stepper:
    rule = settings.rule
    if rule is None:
        return objective.auto_stepper(settings) or QuasiNewton(objective, objective.metric, AUTO_MEMORY)
    if isinstance(rule, LBFGS):
        scale = np.ones(start.x.size) if settings.textbook else objective.frame(start).scale
        metric = BlockDiagonal(scale**-2.0)
        return QuasiNewton(objective, lambda _: metric, rule.memory, settings.lr or 1.0)
    return rule_steps(objective, settings, rule, start)


def _reason_to_stop(run: Run) -> Stop | None:
    settings = run.settings
    if settings.gtol is not None and run.gradient_norm <= settings.gtol:
        return Stop.GRADIENT
    if settings.ftol is not None and run.previous and abs(run.point.value - run.previous.value) <= settings.ftol:
        return Stop.VALUE
    if settings.tol != 0 and run.objective.arrived(run.previous, run.point):
        return Stop.ARRIVED
    return Stop.ITERATIONS if run.iteration >= settings.max_iter else None


def _may_escape(run: Run) -> bool:
    return run.settings.rule is None and run.iteration < run.settings.max_iter


def _callback_stops(run: Run) -> bool:
    if run.settings.callback is None:
        return False
    shown = run.shown
    try:
        answer = run.settings.callback(Iterate(shown.x.copy(), shown.value, shown.gradient.copy(), run.iteration))
    except StopIteration:
        return True
    return isinstance(answer, bool | np.bool_) and bool(answer)
