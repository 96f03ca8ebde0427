"""The loss and the gradient norm by iteration, with the scales on which they read best."""

from dataclasses import dataclass

import numpy as np

from steepest.arrays import Matrix, Vector
from steepest.networks.result import TrainingResult
from steepest.plots.scene import Scene

# A line ends before it comes so near to overflow that the ticks of its axis would.
EXTREME = 1e200
TRAINING, HELD_OUT = "training", "held-out"


@dataclass(frozen=True)
class Series:
    """A line of (iteration, value) for each run. `top` cuts off a blow-up that would dwarf the other runs.

    A network's run has a line for each of its losses instead, and `best` is the point of the weights that were kept.
    """

    name: str
    lines: dict[str, Matrix]
    log: bool
    log_iterations: bool
    top: float | None
    best: tuple[float, float] | None = None

    @property
    def lowest(self) -> float:
        return min(float(np.nanmin(line[:, 1])) for line in self.lines.values())


def loss_series(scene: Scene) -> Series:
    if isinstance(scene.subject, TrainingResult):
        return _training_series(scene.subject)
    losses = {name: _in_range(run.history.loss) for name, run in scene.runs.items()}
    lowest = min(loss.min() for loss in losses.values())
    highest = max(loss[0] if scene.race else loss.max() for loss in losses.values())
    if lowest >= 0 and highest > (1e6 if scene.race else 30) * lowest:
        return _series(scene, scene.quantity, losses, log=True)
    blows_up = highest - lowest > 1e3 * abs(scene.result.history.loss[0] - lowest)
    if not (scene.race or blows_up) or scene.result.verdict == "unbounded":
        return _series(scene, scene.quantity, losses, log=False)
    excess = {name: loss - lowest for name, loss in losses.items()}
    return _series(scene, f"{scene.quantity} above the lowest found", excess, log=True)


def _training_series(result: TrainingResult) -> Series:
    history = result.history
    losses = {TRAINING: history.loss} | ({} if history.validation_loss is None else {HELD_OUT: history.validation_loss})
    # An epoch that blew up leaves a gap.
    lines = {
        name: np.column_stack([history.iteration, np.where(np.abs(loss) <= EXTREME, loss, np.nan)])
        for name, loss in losses.items()
    }
    every = np.concatenate([line[:, 1] for line in lines.values()])
    log, start = bool(np.nanmin(every) > 0), max(loss[0] for loss in losses.values())
    top = 1e3 * start if log and np.nanmax(every) > 1e3 * start else None
    return Series("loss", lines, log, False, top, (result.best_epoch, [*losses.values()][-1][result.best_epoch]))


def gradient_series(scene: Scene) -> Series:
    norms = {name: _in_range(run.history.gradient_norm) for name, run in scene.runs.items()}
    return _series(scene, "gradient norm", norms, log=True)


def _in_range(values: Vector) -> Vector:
    last = np.flatnonzero(np.abs(values) <= EXTREME).max(initial=0)
    return np.clip(values[: last + 1], -EXTREME, EXTREME)


def _series(scene: Scene, name: str, values: dict[str, Vector], log: bool) -> Series:
    every = np.concatenate(list(values.values()))
    log = log and bool((every > 0).any())
    # An exact zero has no logarithm, so it is drawn a little below everything else.
    least = max(every[every > 0].min() / 10, 1 / EXTREME) if log else -np.inf
    lines = {
        label: np.column_stack([scene.runs[label].history.iteration[: len(line)], np.maximum(line, least)])
        for label, line in values.items()
    }
    lengths = [max(run.nit, 1) for run in scene.runs.values()]
    tame = [line.max() for label, line in values.items() if scene.runs[label].verdict != "diverged"]
    top = 1e3 * max(tame) if log and tame and every.max() > 1e3 * max(tame) > 0 else None
    return Series(name, lines, log, max(lengths) > 20 * min(lengths), top)


def moments(iterations: int, most: int) -> list[int]:
    """The iterations to show when a run is played: the first ones singly, since they move the most."""
    if iterations < most:
        return list(range(iterations + 1))
    places = np.arange(most)
    spread = np.geomspace(1, iterations - most + 2, most).round() - 1
    return [int(moment) for moment in places + spread]
