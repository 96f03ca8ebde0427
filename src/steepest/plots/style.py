"""The look that all pictures share, and the parts of them that move."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Colormap, ListedColormap
from matplotlib.patheffects import withStroke

from steepest.arrays import Array, Matrix
from steepest.plots.scene import Scene, shorten
from steepest.plots.series import Series

INK, MUTED, HATCH, FAINT = "#1f2933", "#5f6b7a", "#c3cad3", "#e3e7ec"
RED, BLUE, GREEN = "#d7301f", "#2166ac", "#009e73"
RACE_COLOURS = (RED, BLUE, "#e69f00", GREEN, "#8e44ad", "#17becf", "#e377c2", "#222222", "#8c564b", "#7f8c00")
MOST_MARKED = 120


@dataclass(frozen=True)
class Mover:
    """Artists that `show` redraws as they were at an iteration, or at infinity as in the still picture."""

    artists: Sequence[Any]
    show: Callable[[float], object]


def colours(scene: Scene) -> dict[str, str]:
    return {name: RACE_COLOURS[place % len(RACE_COLOURS)] for place, name in enumerate(scene.runs)}


def line_colours(scene: Scene, series: Series) -> dict[str, str]:
    return colours(scene) if series.best is None else dict(zip(series.lines, (RED, GREEN), strict=False))


def ground_colours(scene: Scene) -> Colormap:
    """Light enough for a path to stand out, and grey under the many colours of a race."""
    name, darkest = ("Greys", 0.45) if scene.race else ("YlGnBu", 0.8)
    return ListedColormap(colormaps[name](np.linspace(darkest, 0.03, 256)))


def plain(text: object, most: int = 48) -> str:
    """Text that Matplotlib will not read as mathematics."""
    return shorten(text, most).replace("$", r"\$")


def dress(ax: Any, xlabel: str, ylabel: str, *, grid: bool = True) -> None:
    ax.set_xlabel(plain(xlabel), color=INK)
    ax.set_ylabel(plain(ylabel), color=INK)
    ax.tick_params(colors=MUTED, labelsize=9)
    ax.spines[:].set_color(MUTED)
    if grid:
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(color=FAINT)
        ax.set_axisbelow(True)


def legend(ax: Any, **options: Any) -> None:
    key = ax.legend(fontsize=9, framealpha=0.85, edgecolor="none", **options)
    key.set_zorder(10)
    for handle in key.legend_handles:
        handle.set_alpha(max(handle.get_alpha() or 1.0, 0.5))


def legend_entry(scene: Scene, name: str) -> str:
    # The space keeps a name that begins with an underscore in the legend.
    return " " + plain(scene.label(name), 60)


def trace(ax: Any, iteration: Array, points: Matrix, colour: str, *, halo: bool = False, **style: Any) -> Mover:
    """A line through `points`, in two or three dimensions, that can be shown up to any iteration."""
    effects = [withStroke(linewidth=style.get("lw", 1.8) + 1.1, foreground="white", alpha=0.6)] * halo
    (line,) = ax.plot(
        *points.T, color=colour, path_effects=effects, **{"lw": 1.8, "zorder": 5, "in_layout": False} | style
    )
    (head,) = ax.plot(*points[:0].T, "o", color=colour, mec="white", ms=8, zorder=9)

    def show(until: float) -> None:
        seen = points[: max(int(np.searchsorted(iteration, until, "right")), 1)]
        for artist, part in (line, seen), (head, seen[-1:] if until < np.inf else seen[:0]):
            (artist.set_data_3d if points.shape[1] == 3 else artist.set_data)(*part.T)

    return Mover([line, head], show)


def step_marks(count: int) -> dict[str, Any]:
    """A dot for each step, while they can be told apart."""
    return {"marker": "o", "ms": 4.5} if count <= MOST_MARKED else {}
