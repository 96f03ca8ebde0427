"""The record of a run, thinned so that its memory stays bounded."""

from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from steepest.arrays import Indices, Matrix, Vector
from steepest.descent.objective import Point

MOST_RECORDS = 2048
PATH_NUMBERS = 2**19
FEWEST_PATH_POINTS = 4

Record = TypeVar("Record")


@dataclass(frozen=True, repr=False)
class History:
    """The start, the end, and evenly spaced iterations between them.

    `step` is the distance moved by an iteration and `rate` the rate that it used. With many variables
    `path` is thinned further than the rest; `path_iteration` says which points it holds.
    """

    iteration: Indices
    loss: Vector
    gradient_norm: Vector
    step: Vector
    rate: Vector
    path_iteration: Indices
    path: Matrix

    def __len__(self) -> int:
        return len(self.iteration)

    def __repr__(self) -> str:
        return f"History({len(self)} records of {self.iteration[-1]} iterations)"


class _Thinned(Generic[Record]):
    """Every `spacing`-th record and the newest. The spacing doubles whenever `capacity` is passed."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.spacing = 1
        self.records: list[tuple[int, Record]] = []

    def add(self, iteration: int, record: Record) -> None:
        if self.records and self.records[-1][0] % self.spacing:
            self.records.pop()
        if len(self.records) >= self.capacity:
            self.spacing *= 2
            self.records = [entry for entry in self.records if entry[0] % self.spacing == 0]
        self.records.append((iteration, record))

    def columns(self) -> tuple[Indices, Matrix]:
        iterations, records = zip(*self.records, strict=True)
        return np.array(iterations), np.array(records)


class Recorder:
    """Builds a `History` from points in the user's coordinates."""

    def __init__(self, size: int) -> None:
        self.figures: _Thinned[tuple[float, float, float, float]] = _Thinned(MOST_RECORDS)
        self.path: _Thinned[Vector] = _Thinned(
            min(MOST_RECORDS, max(PATH_NUMBERS // size, FEWEST_PATH_POINTS))
        )

    def add(self, iteration: int, point: Point, gradient_norm: float, step: float, rate: float) -> None:
        self.figures.add(iteration, (point.value, gradient_norm, step, rate))
        self.path.add(iteration, point.x)

    def history(self) -> History:
        iterations, figures = self.figures.columns()
        loss, gradient_norm, step, rate = figures.T
        return History(iterations, loss, gradient_norm, step, rate, *self.path.columns())
