"""The look that all pictures share, and the parts of them that move."""

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Colormap, ListedColormap
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke
from matplotlib.textpath import text_to_path

from steepest.arrays import Array, Matrix
from steepest.plots.scene import Scene, shorten
from steepest.plots.series import Series

INK, MUTED, HATCH, FAINT = "#1f2933", "#5f6b7a", "#c3cad3", "#e3e7ec"
RED, BLUE, GREEN = "#d7301f", "#2166ac", "#009e73"
METHOD_COLOURS = (RED, BLUE, "#e69f00", GREEN, "#8e44ad", "#17becf", "#e377c2", "#222222", "#8c564b", "#7f8c00")
MOST_MARKED = 120


@dataclass(frozen=True)
class Animated:
    """Artists that `show` redraws as they were at an iteration, or at infinity as in the still picture."""

    artists: Sequence[Any]
    show: Callable[[float], object]


def colours(scene: Scene) -> dict[str, str]:
    return {name: METHOD_COLOURS[place % len(METHOD_COLOURS)] for place, name in enumerate(scene.runs)}


def line_colours(scene: Scene, series: Series) -> dict[str, str]:
    return colours(scene) if series.best is None else dict(zip(series.lines, (RED, GREEN), strict=False))


def surface_colours(scene: Scene) -> Colormap:
    """Light enough for a path to stand out, and grey under the many colours of a comparison."""
    name, darkest = ("Greys", 0.45) if scene.is_comparison else ("YlGnBu", 0.8)
    return ListedColormap(colormaps[name](np.linspace(darkest, 0.03, 256)))


def plain(text: object, most: int = 48) -> str:
    """Text that Matplotlib will not read as mathematics."""
    return shorten(text, most).replace("$", r"\$")


def text_width(text: str, size: float, weight: str = "normal") -> float:
    """The inches that the longest line of `text` takes."""
    font = FontProperties(size=size, weight=weight)
    return max(text_to_path.get_text_width_height_descent(line, font, False)[0] for line in text.split("\n")) / 72


def wrap(text: str, inches: float, size: float, weight: str = "normal", most_lines: int = 4) -> list[str]:
    """Plain text in lines no wider than `inches`."""
    text = shorten(text, 1000)
    lines, length = [text] * bool(text), len(text)
    while lines and length > 2 and (width := text_width("\n".join(lines), size, weight)) > inches:
        length = max(int(length * inches / width), 2)
        lines = textwrap.wrap(text, length, max_lines=most_lines, placeholder="…")
    return [plain(line, 1000) for line in lines]


def style_axes(ax: Any, xlabel: str, ylabel: str, *, grid: bool = True) -> None:
    ax.set_xlabel(plain(xlabel), color=INK)
    ax.set_ylabel(plain(ylabel), color=INK)
    ax.tick_params(colors=MUTED, labelsize=9)
    ax.spines[:].set_color(MUTED)
    if grid:
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(color=FAINT)
        ax.set_axisbelow(True)


def legend(ax: Any, **options: Any) -> None:
    drawn = ax.legend(**{"fontsize": 9, "framealpha": 0.85, "edgecolor": "none"} | options)
    drawn.set_zorder(10)
    for handle in drawn.legend_handles:
        if not isinstance(handle, Patch):  # One of many faint dots would not show by itself.
            handle.set_alpha(max(handle.get_alpha() or 1.0, 0.5))


def method_labels(scene: Scene, inches: float, size: float) -> list[str]:
    """A comparison's entries in a legend, wrapped to fit."""
    return ["\n".join(wrap(scene.label(name), inches, size)) for name in scene.runs]


def trace(
    ax: Any, iteration: Array, points: Matrix, colour: str, *, halo: bool = False, leaves: bool = False, **style: Any
) -> Animated:
    """A line through `points`, in two or three dimensions, that can be shown up to any iteration.

    If the run `leaves` the picture at the last point, no dot is put there.
    """
    if leaves:
        style["markevery"] = slice(len(points) - 1)
    effects = [withStroke(linewidth=style.get("lw", 1.8) + 1.1, foreground="white", alpha=0.6)] * halo
    (line,) = ax.plot(
        *points.T, color=colour, path_effects=effects, **{"lw": 1.8, "zorder": 5, "in_layout": False} | style
    )
    (head,) = ax.plot(*points[:0].T, "o", color=colour, mec="white", ms=8, zorder=9)

    def show(until: float) -> None:
        seen = points[: max(int(np.searchsorted(iteration, until, "right")), 1)]
        hidden = until == np.inf or (leaves and len(seen) == len(points))
        for artist, part in (line, seen), (head, seen[:0] if hidden else seen[-1:]):
            (artist.set_data_3d if points.shape[1] == 3 else artist.set_data)(*part.T)

    return Animated([line, head], show)


def from_iteration(iteration: int, *artists: Any) -> Animated:
    """Artists that appear once a run has got so far."""
    return Animated(artists, lambda until: [artist.set_visible(until >= iteration) for artist in artists])


def step_marks(count: int) -> dict[str, Any]:
    """A dot for each step, while they can be told apart."""
    return {"marker": "o", "ms": 4.5} if count <= MOST_MARKED else {}
