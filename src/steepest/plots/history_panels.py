"""The loss and the gradient norm by iteration, in Matplotlib."""

from typing import Any

from matplotlib.ticker import MaxNLocator

from steepest.plots.scene import Scene
from steepest.plots.series import Series, gradient_series, is_cut_short, loss_series
from steepest.plots.style import (
    BLUE,
    INK,
    RED,
    Animated,
    from_iteration,
    legend,
    line_colours,
    step_marks,
    style_axes,
    trace,
)


def draw_loss(ax: Any, scene: Scene) -> list[Animated]:
    return _draw(ax, scene, loss_series(scene), RED)


def draw_gradient(ax: Any, scene: Scene) -> list[Animated]:
    return _draw(ax, scene, gradient_series(scene), BLUE)


def draw_history(ax: Any, scene: Scene) -> list[Animated]:
    """Both on one Axes, each with a scale of its own. A comparison or a network has too many lines for that."""
    if scene.is_comparison or scene.is_training:
        return draw_loss(ax, scene)
    twin = ax.twinx()
    animated = draw_loss(ax, scene) + draw_gradient(twin, scene)
    twin.grid(False)
    twin.spines["right"].set_visible(True)
    ax.yaxis.label.set_color(RED)
    twin.yaxis.label.set_color(BLUE)
    return animated


def _draw(ax: Any, scene: Scene, series: Series, single: str) -> list[Animated]:
    animated = []
    for name, colour in line_colours(scene, series).items():
        line = series.lines[name]
        style = {"gid": "run", "lw": 1.4} if scene.is_comparison else step_marks(3 * len(line))
        if series.best:
            style["label"] = name
        colour = colour if scene.is_comparison or series.best else single
        animated.append(trace(ax, line[:, 0], line, colour, leaves=is_cut_short(scene, name, line), **style))
    if series.best:
        ring = ax.plot(*series.best, "o", mfc="none", mec=INK, ms=11, zorder=8, label="weights kept")
        animated.append(from_iteration(int(series.best[0]), *ring))
        legend(ax)
    if series.log:
        ax.set_yscale("log")
    if series.limits:
        ax.set_ylim(series.limits)
    if series.log_iterations:
        ax.set_xscale("symlog", linthresh=1, linscale=0.3)
        ax.set_xlim(left=0)
        ax.xaxis.set_major_formatter("{x:,.0f}")
    else:
        ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    style_axes(ax, scene.step_name, series.name)
    ax.tick_params(which="minor", left=False, right=False, labelleft=False, labelright=False)
    return animated
