"""The data with the fitted curve, and the residuals, in Matplotlib."""

from typing import Any

import numpy as np

from steepest.arrays import Matrix, Vector
from steepest.plots.observed import Observed, observe
from steepest.plots.scene import Scene
from steepest.plots.style import BLUE, FAINT, INK, MUTED, RED, Mover, dress, legend, plain

MOST_CLASSES_NAMED = 25
FEWEST_ROWS_TO_GROUP = 60


def draw_fit(ax: Any, scene: Scene) -> list[Mover]:
    data = observe(scene)
    if data.chances is not None and data.chances.shape[1] > 2:
        _draw_confusion(ax, scene, data, data.chances)
        return []
    _scatter(ax, data, data.x, data.y)
    if data.chances is not None and len(data.y) >= FEWEST_ROWS_TO_GROUP:
        x, y, _ = _group_means(data.x, data.weights, data.x, data.y)
        ax.plot(x, y, "o", color=INK, mec="white", ms=6, zorder=4, label="group mean")
    along = _span(ax, data)
    history, fitted = scene.result.history, data.curve(scene.result.x, along)
    (line,) = ax.plot(along, fitted, color=RED, lw=2, zorder=3, label="fit")
    low, high = np.fmin(data.y.min(), data.predicted.min()), np.fmax(data.y.max(), data.predicted.max())
    room = (0.3 if len(data.y) < 5 else 0.06) * (high - low) or 1.0
    ax.set_ylim(low - room, high + room)
    if data.moves:
        ax.plot(along, data.curve(history.path[0], along), "--", color=MUTED, lw=1.2, label="start")
    positive = "1" if scene.classes is None else scene.classes[-1]
    dress(ax, data.x_name, data.y_name if data.chances is None else f"chance that {data.y_name} = {positive}")
    if data.chances is None:
        legend(ax, loc="best")
    else:
        side = "left" if fitted[0] < fitted[-1] else "right"
        legend(ax, loc=f"upper {side}", bbox_to_anchor=(0, 0, 1, 0.92), handlelength=1, handletextpad=0.5)

    def show(until: float) -> None:
        line.set_ydata(data.curve(history.path[np.searchsorted(history.path_iteration, until, "right") - 1], along))

    return [Mover([line], show)] if data.moves else []


def draw_residuals(ax: Any, scene: Scene) -> list[Mover]:
    data = observe(scene)
    ax.axhline(0, color=RED, lw=1.5)
    if data.chances is None:
        if data.moves:
            _span(ax, data)
        _scatter(ax, data, data.x if data.moves else data.predicted, data.y - data.predicted)
        dress(ax, data.x_name if data.moves else f"predicted {data.y_name}", "observed − predicted")
        if len(data.y) < data.total_rows:
            legend(ax, loc="best")
        return []
    # A class is right or wrong, so only the residuals of groups say anything.
    classes = np.arange(data.chances.shape[1])[1 if data.chances.shape[1] == 2 else 0 :]
    chances, weights = data.chances[:, classes].ravel(), np.repeat(data.weights, len(classes))
    errors = (data.y[:, None] == classes).ravel() - chances
    x, y, variance, counts = _group_means(chances, weights, chances, errors, chances * (1 - chances))
    band = 2 * np.sqrt(variance / counts)
    ax.fill_between(x, -band, band, color=FAINT, label="two standard errors")
    ax.plot(x, y, "o", color=BLUE, mec="white", ms=7, label=f"group mean ({_rows(data)})")
    dress(ax, "predicted chance", "observed share − predicted chance")
    legend(ax, loc="best")
    return []


def _rows(data: Observed) -> str:
    shown = len(data.y)
    return f"{shown:,} rows" if shown == data.total_rows else f"sample of {shown:,}"


def _scatter(ax: Any, data: Observed, x: Vector, y: Vector) -> None:
    count = len(x)
    size, alpha = np.clip(16 / count**0.2, 2.5, 8), np.clip(12 / count**0.5, 0.2, 0.9)
    ax.plot(x, y, "o", color=BLUE, ms=size, alpha=alpha, mew=0, rasterized=count > 2000, label=_rows(data))


def _span(ax: Any, data: Observed) -> Vector:
    """Places along the horizontal axis, which is made logarithmic if most rows would crowd at one end."""
    low, middle, high = np.quantile(data.x, [0, 0.5, 1])
    if data.moves and low > 0 and middle < 0.05 * high and low < 0.1 * middle:
        ax.set_xscale("log")
        return np.geomspace(low, high, 400)
    ax.locator_params("x", nbins=5)
    room = (0.3 if len(data.x) < 5 else 0.02) * (high - low) or 1.0
    return np.linspace(max(low - room, 0) if low >= 0 else low - room, high + room, 400)


def _group_means(key: Vector, weights: Vector, *columns: Vector) -> Matrix:
    """The columns' means in equal groups of rows, ordered by `key`; then each group's effective size."""
    groups = np.array_split(np.argsort(key, kind="stable"), int(np.clip(np.sqrt(len(key)) / 2, 1, 25)))
    means = [[np.average(column[rows], weights=weights[rows]) for rows in groups] for column in columns]
    return np.array([*means, [weights[rows].sum() ** 2 / (weights[rows] ** 2).sum() for rows in groups]])


def _draw_confusion(ax: Any, scene: Scene, data: Observed, chances: Matrix) -> None:
    count = chances.shape[1]
    table = np.zeros((count, count))
    np.add.at(table, (data.y.astype(np.intp), chances.argmax(axis=1)), data.weights)
    shares = table / np.maximum(table.sum(axis=1, keepdims=True), 1e-300)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    named = scene.classes is not None and count <= MOST_CLASSES_NAMED
    if count <= MOST_CLASSES_NAMED:
        names = [plain(name, 14) for name in (range(count) if scene.classes is None else scene.classes)]
        slant = {"rotation": 30, "ha": "right"} if sum(map(len, names)) > 30 else {}
        ax.set_xticks(range(count), names, **slant)
        ax.set_yticks(range(count), names)
    for (row, column), share in np.ndenumerate(shares if count <= 10 else []):
        text = f"{share:.0%}" if share >= 0.005 else ""
        ax.text(column, row, text, ha="center", va="center", size=8, color="white" if share > 0.5 else INK)
    what = "class" if named else "class number"
    dress(ax, f"predicted {what} ({_rows(data)})", f"observed {what}", grid=False)
