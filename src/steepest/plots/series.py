"""The loss and the gradient norm by iteration, with the scales on which they read best."""

from dataclasses import dataclass

import numpy as np

from steepest.arrays import EPSILON, Matrix, Vector
from steepest.networks.result import TrainingResult
from steepest.plots.scene import Scene

# A line ends before it comes so near to overflow that the ticks of its axis would.
EXTREME = 1e200
TRAINING, HELD_OUT = "training", "held-out"


@dataclass(frozen=True)
class Series:
    """A line of (iteration, value) for each run. `limits` cut off a divergence that would dwarf the rest.

    A network's run has a line for each of its losses instead, and `best` is the point of the weights that were kept.
    """

    name: str
    lines: dict[str, Matrix]
    log: bool
    log_iterations: bool
    limits: tuple[float, float] | None
    best: tuple[float, float] | None = None


def loss_series(scene: Scene) -> Series:
    if isinstance(scene.subject, TrainingResult):
        return _training_series(scene.subject)
    losses = {name: _in_range(run.history.loss) for name, run in scene.runs.items()}
    lowest = min(loss.min() for loss in losses.values())
    start, highest = max(loss[0] for loss in losses.values()), max(loss.max() for loss in losses.values())
    minimum = _known_minimum(scene, lowest) if scene.is_comparison and not 0 <= 1e6 * lowest < start else None
    if minimum is None:
        return _series(scene, scene.quantity, losses, log=0 <= 30 * lowest < highest)
    excess = {name: loss - minimum for name, loss in losses.items()}
    return _series(scene, f"{scene.quantity} above the minimum", excess, log=True)


def _known_minimum(scene: Scene, lowest: float) -> float | None:
    """The value that the best run converges to, unless it reached no minimum or another run went lower.

    Measured from its own last value, a run would seem to plunge at its end. So this lies as far below that value
    as the value may still fall.
    """
    best = scene.result
    remaining = best.diagnosis.remaining if np.isfinite(best.diagnosis.remaining) else 0.0
    margin = max(remaining, 2 * EPSILON * abs(best.fun))
    negligible = np.fmax(best.diagnosis.threshold, 16 * margin)
    return lowest - margin if best.success and best.fun - lowest <= negligible else None


def _training_series(result: TrainingResult) -> Series:
    history = result.history
    losses = {TRAINING: history.loss} | ({} if history.validation_loss is None else {HELD_OUT: history.validation_loss})
    # An epoch that diverged leaves a gap.
    lines = {
        name: np.column_stack([history.iteration, np.where(np.abs(loss) <= EXTREME, loss, np.nan)])
        for name, loss in losses.items()
    }
    every = np.concatenate([line[:, 1] for line in lines.values()])
    log = bool(np.nanmin(every) > 0 and np.nanmax(every) > 10 * np.nanmin(every))
    limits = _limits(every, max(loss[0] for loss in losses.values()), log)
    return Series("loss", lines, log, False, limits, (result.best_epoch, [*losses.values()][-1][result.best_epoch]))


def gradient_series(scene: Scene) -> Series:
    norms = {name: _in_range(run.history.gradient_norm) for name, run in scene.runs.items()}
    return _series(scene, "gradient norm", norms, log=True)


def _in_range(values: Vector) -> Vector:
    last = np.flatnonzero(np.abs(values) <= EXTREME).max(initial=0)
    return np.clip(values[: last + 1], -EXTREME, EXTREME)


def _series(scene: Scene, name: str, values: dict[str, Vector], log: bool) -> Series:
    every = np.concatenate(list(values.values()))
    positive = every[every > 0]
    least = -np.inf
    if log and positive.size:
        # An exact zero has no logarithm, so it is drawn below all else, and below the rounding of the start.
        start = max(line[0] for line in values.values())
        least = max(min(positive.min() / 10, EPSILON * start) if (every <= 0).any() else 0.0, 1 / EXTREME)
    every = np.maximum(every, least)
    log = bool(least > 0 and np.nanmax(every) > 10 * np.nanmin(every))
    lines = {
        label: np.column_stack([scene.runs[label].history.iteration[: len(line)], np.maximum(line, least)])
        for label, line in values.items()
    }
    stable = [line[:, 1].max() for label, line in lines.items() if scene.runs[label].verdict != "diverged"]
    # On a logarithmic axis, a divergence by itself is a line whose slope says how fast it grows.
    highest = max(stable or [line[:, 1].max() if log else line[:10, 1].max() for line in lines.values()])
    limits = _limits(every, highest, log)
    if limits:
        # A line ends at its first point beyond the top from which it never returns.
        lines = {
            label: line[: np.flatnonzero(line[:, 1] <= limits[1]).max(initial=0) + 2] for label, line in lines.items()
        }
    lengths = [max(line[-1, 0], 1) for line in lines.values()]
    return Series(name, lines, log, max(lengths) > 20 * min(lengths), limits)


def _limits(values: Vector, highest: float, log: bool) -> tuple[float, float] | None:
    """A range that shows the values up to `highest` and some more, or None if that is all of them."""
    lowest = float(np.fmin.reduce(values))
    top = 1e3 * highest if log else highest + (highest - lowest)
    if not lowest < top < np.fmax.reduce(values):
        return None
    return lowest / 10 if log else lowest - 0.05 * (top - lowest), top


def is_cut_short(scene: Scene, name: str, line: Matrix) -> bool:
    """Whether the run goes on beyond the end of its line."""
    return name in scene.runs and bool(line[-1, 0] < scene.runs[name].nit)


def frames(iterations: int, most: int) -> list[int]:
    """The iterations to show when a run is played: the first ones singly, since they move the most."""
    if iterations < most:
        return list(range(iterations + 1))
    places = np.arange(most)
    spread = np.geomspace(1, iterations - most + 2, most).round() - 1
    return [int(iteration) for iteration in places + spread]
