"""The data with the fitted curve, and the residuals, in Matplotlib."""

from typing import Any

import numpy as np

from steepest.arrays import Matrix, Vector
from steepest.plots.observed import Observed, observe
from steepest.plots.scene import Scene
from steepest.plots.style import BLUE, FAINT, INK, MUTED, RED, Animated, from_iteration, legend, plain, style_axes

MOST_CLASSES_NAMED = 25
FEWEST_ROWS_TO_GROUP = 60
MOST_ERROR_BARS = 300
MOST_DECADES = 4


def draw_fit(ax: Any, scene: Scene) -> list[Animated]:
    data = observe(scene)
    if data.probabilities is not None and data.probabilities.shape[1] > 2:
        _draw_confusion(ax, scene, data, data.probabilities)
        return []
    _scatter(ax, data, data.x, data.y, by_weight=data.sigma is None and bool(np.ptp(data.weights)))
    bars = data.sigma if data.sigma is not None and len(data.y) <= MOST_ERROR_BARS else None
    if bars is not None:
        ax.errorbar(data.x, data.y, bars, fmt="none", color=BLUE, lw=1, alpha=0.6, label="± σ")
    # Among zeros, classes or a long tail, the eye cannot find the mean that the model fits.
    if data.is_skewed and len(data.y) >= FEWEST_ROWS_TO_GROUP:
        x, y, _ = _group_means(data.x, data.weights, data.x, data.y)
        ax.plot(x, y, "o", color=INK, mec="white", ms=6, zorder=4, label="group mean")
    along = _span(ax, data)
    history, fitted = scene.result.history, data.curve(scene.result.x, along)
    (line,) = ax.plot(
        along, fitted, color=RED, lw=2, zorder=3, label="observed = predicted" if data.is_prediction else "fit"
    )
    style = {"color": RED, "alpha": 0.15, "lw": 0, "label": "95% confidence"}
    band = [ax.fill_between(along, *data.band(along), **style)] if data.band else []
    reach = 0.0 if bars is None else np.minimum(bars, np.ptp(data.y))
    low = np.fmin((data.y - reach).min(), data.predicted.min())
    high = np.fmax((data.y + reach).max(), data.predicted.max())
    room = (0.3 if len(data.y) < 5 else 0.06) * (high - low) or 1.0
    ax.set_ylim(low - room, high + room)
    if _has_log_target(data):
        linear = _make_logarithmic(ax.yaxis, ax.set_yscale, data)
        ax.set_ylim(low / 1.5 if low > linear else -0.3 * linear, 1.5 * high)
    if data.is_column:
        ax.plot(along, data.curve(history.path[0], along), "--", color=MUTED, lw=1.2, label="start")
    positive = "1" if scene.classes is None else scene.classes[-1]
    style_axes(
        ax, data.x_name, data.y_name if data.probabilities is None else f"probability that {data.y_name} = {positive}"
    )
    if data.probabilities is None:
        legend(ax, loc="best")
    else:
        side = "left" if fitted[0] < fitted[-1] else "right"
        legend(ax, loc=f"upper {side}", bbox_to_anchor=(0, 0, 1, 0.92), handlelength=1, handletextpad=0.5)

    def show(until: float) -> None:
        line.set_ydata(data.curve(history.path[np.searchsorted(history.path_iteration, until, "right") - 1], along))

    return [Animated([line], show), from_iteration(scene.result.nit, *band)] if data.is_column else []


def draw_residuals(ax: Any, scene: Scene) -> list[Animated]:
    data = observe(scene)
    ax.axhline(0, color=RED, lw=1.5)
    if data.probabilities is None:
        _scatter(ax, data, data.x if data.is_column else data.predicted, data.residuals, by_weight=False)
        if data.is_column or data.is_prediction:
            _span(ax, data)
        style_axes(ax, data.x_name if data.is_column else f"predicted {data.y_name}", data.residual_name)
        if len(data.y) < data.total_rows:
            legend(ax, loc="best")
        return []
    # A class is right or wrong, so only the residuals of groups say anything.
    classes = np.arange(data.probabilities.shape[1])[1 if data.probabilities.shape[1] == 2 else 0 :]
    probabilities, weights = data.probabilities[:, classes].ravel(), np.repeat(data.weights, len(classes))
    errors = (data.y[:, None] == classes).ravel() - probabilities
    x, y, variance, counts = _group_means(
        probabilities, weights, probabilities, errors, probabilities * (1 - probabilities)
    )
    band = 2 * np.sqrt(variance / counts)
    ax.fill_between(x, -band, band, color=FAINT, label="two standard errors")
    ax.plot(x, y, "o", color=BLUE, mec="white", ms=7, label=f"group mean ({_rows(data)})")
    style_axes(ax, "predicted probability", "observed share − predicted probability")
    ax.set_ylim(top=ax.get_ylim()[1] + 0.25 * np.ptp(ax.get_ylim()))
    legend(ax, loc="upper center")
    return []


def _rows(data: Observed) -> str:
    shown = len(data.y)
    return f"{shown:,} rows" if shown == data.total_rows else f"sample of {shown:,}"


def _scatter(ax: Any, data: Observed, x: Vector, y: Vector, by_weight: bool) -> None:
    count = len(x)
    size, alpha = np.clip(16 / count**0.2, 2.5, 8), np.clip(12 / count**0.5, 0.2, 0.9)
    style = {"color": BLUE, "alpha": alpha, "rasterized": count > 2000}
    if by_weight:
        areas = size**2 * np.clip(data.weights / data.weights.mean(), 0.1, 6)
        ax.scatter(x, y, areas, lw=0, label=f"{_rows(data)}, sized by weight", **style)
    else:
        ax.plot(x, y, "o", ms=size, mew=0, label=_rows(data), **style)


def _has_log_target(data: Observed) -> bool:
    """Whether most predictions of a count or an amount would crowd at the bottom of a linear axis."""
    low, middle, high = np.quantile(data.predicted, [0, 0.5, 1])
    return data.is_skewed and data.probabilities is None and bool(low > 0 and middle < 0.1 * max(high, data.y.max()))


def _make_logarithmic(axis: Any, set_scale: Any, data: Observed) -> float:
    """Targets may be zero and predictions vanish, so the axis is linear below the value that this returns."""
    linear = float(10 ** np.floor(np.log10(max(data.predicted.min(), data.predicted.max() / 10**MOST_DECADES))))
    set_scale("symlog", linthresh=linear, linscale=0.5)
    axis.set_major_formatter("{x:,g}")
    return linear


def _span(ax: Any, data: Observed) -> Vector:
    """Places along the horizontal axis, which is made logarithmic if most rows would crowd at one end."""
    low, middle, high = np.quantile(data.x, [0, 0.5, 1])
    if data.is_column and low > 0 and middle < 0.05 * high and low < 0.1 * middle:
        ax.set_xscale("log")
        return np.geomspace(low, high, 400)
    if data.is_prediction and _has_log_target(data) and 10 * low < high:
        return np.geomspace(max(low, _make_logarithmic(ax.xaxis, ax.set_xscale, data) / 100), high, 400)
    ax.locator_params("x", nbins=5)
    room = (0.3 if len(data.x) < 5 else 0.02) * (high - low) or 1.0
    return np.linspace(max(low - room, 0) if low >= 0 else low - room, high + room, 400)


def _group_means(key: Vector, weights: Vector, *columns: Vector) -> Matrix:
    """The columns' means in equal groups of rows, ordered by `key`; then each group's effective size."""
    groups = np.array_split(np.argsort(key, kind="stable"), int(np.clip(np.sqrt(len(key)) / 2, 1, 25)))
    means = [[np.average(column[rows], weights=weights[rows]) for rows in groups] for column in columns]
    return np.array([*means, [weights[rows].sum() ** 2 / (weights[rows] ** 2).sum() for rows in groups]])


def _draw_confusion(ax: Any, scene: Scene, data: Observed, probabilities: Matrix) -> None:
    count = probabilities.shape[1]
    table = np.zeros((count, count))
    np.add.at(table, (data.y.astype(np.intp), probabilities.argmax(axis=1)), data.weights)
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
    style_axes(ax, f"predicted {what} ({_rows(data)})", f"observed {what}", grid=False)
