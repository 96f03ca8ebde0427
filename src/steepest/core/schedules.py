"""Schedules: functions from the number of steps (or epochs) already taken to a factor on the rate."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from steepest.arrays import Vector
from steepest.errors import InputError, check_count, check_number
from steepest.options import option

Schedule = Callable[[Any], Any]


@dataclass(frozen=True)
class StepDecay:
    """Multiply the rate by `factor` after each `every` steps.

    Parameters
    ----------
    every : int
        The number of steps, or with batches of epochs, between changes.
    factor : float, default 0.5
        What each change multiplies the rate by.
    """

    every: int
    factor: float = 0.5

    def __post_init__(self) -> None:
        check_count("every", self.every)
        check_number("factor", self.factor, above_zero=True)

    def __call__(self, taken: Any) -> Any:
        return float(self.factor) ** (taken // self.every)


@dataclass(frozen=True)
class ExponentialDecay:
    """Multiply the rate by `factor` after every step.

    Parameters
    ----------
    factor : float
        What each step, or with batches each epoch, multiplies the rate by.
    """

    factor: float

    def __post_init__(self) -> None:
        check_number("factor", self.factor, above_zero=True)

    def __call__(self, taken: Any) -> Any:
        return float(self.factor) ** taken


@dataclass(frozen=True)
class InverseTimeDecay:
    """Divide the rate by `1 + decay * steps`.

    Parameters
    ----------
    decay : float
        The rate is halved after `1 / decay` steps, or with batches epochs.
    """

    decay: float

    def __post_init__(self) -> None:
        check_number("decay", self.decay)

    def __call__(self, taken: Any) -> Any:
        return 1.0 / (1.0 + self.decay * taken)


@dataclass(frozen=True)
class CosineDecay:
    """Follow half a cosine from the full rate down to `floor` times it, reached after `steps`.

    Parameters
    ----------
    steps : int
        The number of steps, or with batches of epochs, that the decay lasts.
    floor : float, default 0
        The factor on the rate from then on.
    """

    steps: int
    floor: float = 0.0

    def __post_init__(self) -> None:
        check_count("steps", self.steps)
        check_number("floor", self.floor)

    def __call__(self, taken: Any) -> Any:
        wave = 0.5 * (1.0 + np.cos(np.pi * np.minimum(taken, self.steps) / self.steps))
        return self.floor + (1.0 - self.floor) * wave


BuiltIn = StepDecay | ExponentialDecay | InverseTimeDecay | CosineDecay


def factors(schedule: Schedule | None, taken: int, count: int) -> Vector:
    """The factors on the rate for the `count` steps that follow the first `taken`."""
    if schedule is None:
        return np.ones(count)
    if isinstance(schedule, BuiltIn):
        return np.asarray(schedule(np.arange(taken, taken + count)), np.float64)
    return np.array([check_number("schedule's result", schedule(i)) for i in range(taken, taken + count)])


# A schedule given by name spreads its decay over the whole run.
_BY_NAME: dict[str, Callable[[int], Schedule]] = {
    "step": lambda steps: StepDecay(max(steps // 5, 1)),
    "exponential": lambda steps: ExponentialDecay(0.01 ** (1 / steps)),
    "inverse_time": lambda steps: InverseTimeDecay(99 / steps),
    "cosine": CosineDecay,
}


def resolve_schedule(schedule: object, max_iter: int) -> Schedule | None:
    """The schedule that a user's `schedule` argument stands for."""
    if schedule is None or callable(schedule):
        return schedule
    name = schedule.replace("-", "_").replace(" ", "_") if isinstance(schedule, str) else None
    if name not in _BY_NAME:
        raise InputError(f"{option('schedule')} must be a callable or one of {', '.join(_BY_NAME)}; got {schedule!r}")
    return _BY_NAME[name](max(max_iter, 1))
