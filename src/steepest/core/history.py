"""The record of a run, thinned so that its memory stays bounded."""

from dataclasses import dataclass

import numpy as np

from steepest.arrays import Indices, Matrix, Vector
from steepest.core.objective import Point

MOST_RECORDS = 2048
PATH_NUMBERS = 2**19
FEWEST_PATH_POINTS = 4

Row = Vector | tuple[float, ...]


@dataclass(frozen=True, repr=False)
class History:
    """The start, the end, and evenly spaced iterations between them.

    `step` is the distance moved by an iteration and `rate` the rate that it used. With many variables
    `path` is thinned further than the rest; `path_iteration` says which points it holds.

    For a network an iteration is an epoch, there is no path, and `validation_loss` is the held-out loss, if any.
    """

    iteration: Indices
    loss: Vector
    gradient_norm: Vector
    step: Vector
    rate: Vector
    path_iteration: Indices
    path: Matrix
    validation_loss: Vector | None = None

    def __len__(self) -> int:
        return len(self.iteration)

    def __repr__(self) -> str:
        return f"History({len(self)} records of {self.iteration[-1]} iterations)"


class _Thinned:
    """Every `spacing`-th row and the newest. The spacing doubles whenever `capacity` is passed."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.spacing = 1
        self.blocks: list[tuple[Indices, Matrix]] = []
        self.iterations: list[int] = []
        self.rows: list[Row] = []
        self.count = 0

    def add(self, iteration: int, row: Row) -> None:
        self._drop_newest()
        self.iterations.append(iteration)
        self.rows.append(row)
        self.count += 1
        if self.count > self.capacity:
            self._thin()

    def extend(self, iterations: Indices, rows: Matrix) -> None:
        self._drop_newest()
        self.blocks = [self.columns(), self._on_grid(iterations, rows)]
        self.count += len(self.blocks[1][0])

    def _drop_newest(self) -> None:
        if self.iterations and self.iterations[-1] % self.spacing:
            del self.iterations[-1], self.rows[-1]
            self.count -= 1

    def _thin(self) -> None:
        newest, row = self.iterations.pop(), self.rows.pop()
        while self.count > self.capacity:
            self.spacing *= 2
            self.blocks = [self._on_grid(*block) for block in self.blocks]
            self.rows = [r for i, r in zip(self.iterations, self.rows, strict=True) if i % self.spacing == 0]
            self.iterations = [i for i in self.iterations if i % self.spacing == 0]
            self.count = 1 + len(self.iterations) + sum(len(block[0]) for block in self.blocks)
        self.iterations.append(newest)
        self.rows.append(row)

    def _on_grid(self, iterations: Indices, rows: Matrix) -> tuple[Indices, Matrix]:
        kept = iterations % self.spacing == 0
        return iterations[kept], rows[kept]

    def columns(self) -> tuple[Indices, Matrix]:
        if self.iterations:
            self.blocks.append((np.array(self.iterations), np.array(self.rows)))
            self.iterations, self.rows = [], []
        if len(self.blocks) > 1:
            iterations, rows = zip(*self.blocks, strict=True)
            self.blocks = [(np.concatenate(iterations), np.concatenate(rows))]
        return self.blocks[0]


class Recorder:
    """Builds a `History` from points in the user's coordinates."""

    def __init__(self, size: int) -> None:
        self.figures = _Thinned(MOST_RECORDS)
        self.path = _Thinned(min(MOST_RECORDS, max(PATH_NUMBERS // size, FEWEST_PATH_POINTS)))

    def add(self, iteration: int, point: Point, gradient_norm: float, step: float, rate: float) -> None:
        self.figures.add(iteration, (point.value, gradient_norm, step, rate))
        self.path.add(iteration, point.x)

    def extend(self, iterations: Indices, figures: Matrix, path: Matrix) -> None:
        """Add many records, each with the four figures that `add` keeps. A call of `add` must follow."""
        self.figures.extend(iterations, figures)
        self.path.extend(iterations, path)

    def history(self) -> History:
        iterations, figures = self.figures.columns()
        loss, gradient_norm, step, rate = figures.T
        return History(iterations, loss, gradient_norm, step, rate, *self.path.columns())
