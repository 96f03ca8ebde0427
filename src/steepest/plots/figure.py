"""`plot`: which panels make a picture, how they are laid out, and where it goes."""

import math
import os
import textwrap
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from steepest.core.result import Result
from steepest.errors import InputError
from steepest.files.paths import check_output
from steepest.functions.compare import Comparison
from steepest.output import write_atomically
from steepest.plots.animation import write_gif
from steepest.plots.fits import draw_fit, draw_residuals
from steepest.plots.kinds import DATA_KINDS, FileName, check_kind, picture_format
from steepest.plots.progress import draw_gradient, draw_history, draw_loss
from steepest.plots.scene import Scene
from steepest.plots.style import INK, MUTED, Mover, legend, plain
from steepest.plots.sweep import draw_sweep
from steepest.plots.terrain import draw_contour, draw_curve, draw_surface

PANELS: dict[str, Callable[[Any, Scene], list[Mover]]] = {
    "surface": draw_surface,
    "contour": draw_contour,
    "curve": draw_curve,
    "history": draw_history,
    "loss": draw_loss,
    "gradient": draw_gradient,
    "fit": draw_fit,
    "residuals": draw_residuals,
    "sweep": draw_sweep,
}
LANDSCAPES = "surface", "contour", "curve"
HISTORIES = "history", "loss", "gradient"
DPI = 150
# Inches kept for the title, and for each line of small print.
HEADER, LINE = 0.72, 0.2


def plot(
    subject: Result | Comparison,
    kind: str | FileName | None = None,
    ax: Axes | None = None,
    *,
    path: FileName | None = None,
    title: str | None = None,
    **options: Any,
) -> Figure:
    if path is None and isinstance(kind, str | os.PathLike) and Path(kind).suffix:
        kind, path = None, kind
    scene = Scene.of(subject, **options)
    kind = check_kind(kind)
    suffix = None if path is None else picture_format(path, kind)
    if path is not None:
        check_output(os.fspath(path), [])
    if ax is not None and not isinstance(ax, Axes):
        raise InputError(f"ax must be one Matplotlib Axes; got {type(ax).__name__}")
    with np.errstate(all="ignore"):
        rows = _panels(scene, _resolve(scene, kind), alone=ax is not None)
        if ax is None:
            figure, movers = compose(scene, rows, scene.title if title is None else title, shown=path is None)
        else:
            figure, movers = _draw_on(ax, scene, rows[0][0], title)
        if path is None:
            return figure
        with write_atomically(path) as file:
            if suffix == "gif":
                write_gif(figure, movers, max(run.nit for run in scene.runs.values()), scene.step_name, file)
            else:
                figure.savefig(file, format=suffix, dpi=DPI)
    return figure


def _resolve(scene: Scene, kind: str) -> str:
    """The kind that suits this scene, or an error before anything is drawn."""
    if scene.result.objective is None and kind not in HISTORIES:
        if kind == "overview":
            return "history"
        if scene.is_training:
            raise InputError(f'a network has no {kind} picture; use kind="history", "loss" or "gradient"')
        raise InputError(
            f"the {kind} picture needs the function or the data, which a model's result_ and a pickled "
            'result do not keep; use model.plot(X, y), or kind="history"'
        )
    if kind in DATA_KINDS and not scene.has_data:
        raise InputError(f"the {kind} picture is for a curve or a model; this function has no data")
    if kind in LANDSCAPES and scene.result.flat_x.size == 1:
        return "curve"
    if kind == "curve" and not scene.has_data:
        raise InputError('kind "curve" is for a function of one variable; use "surface" or "contour"')
    return "fit" if kind == "curve" else kind


def _panels(scene: Scene, kind: str, alone: bool) -> list[list[str]]:
    """The rows of a picture. On a given Axes only the first panel is drawn."""
    if kind != "overview":
        return [["loss", "gradient"] if kind == "history" and not alone else [kind]]
    single = scene.result.flat_x.size == 1
    below = ["fit"] * scene.has_data + ["loss", "gradient"]
    if scene.race:
        return [["curve" if single else "contour", "loss"]]
    return [["curve"] if single else ["contour"] if alone else ["surface", "contour"], below]


def compose(scene: Scene, rows: list[list[str]], title: str, shown: bool = False) -> tuple[Figure, list[Mover]]:
    """A new figure. An empty `title` leaves out the heading."""
    names = [name for row in rows for name in row]
    width = 7.5 if len(names) == 1 else 12.0 if len(rows[0]) > 1 else 10.0
    heights = [5.8 if names == ["surface"] else 4.6, *[2.9] * (len(rows) - 1)]
    notes = _small_print(scene, names, int(14.5 * width))
    key_columns = 4 if width > 10 else 2
    key_lines = 0.6 + 1.1 * math.ceil(len(scene.runs) / key_columns) if _needs_race_key(scene, names) else 0
    bottom = LINE * (len(notes) + key_lines)
    height = HEADER * bool(title) + sum(heights) + bottom
    figure = _new_figure((width, height), (bottom / height, sum(heights) / height), shown)
    axes, movers = _draw_panels(figure, scene, rows, heights)
    if names[:2] == ["surface", "contour"]:
        axes[0].set(zlabel="")  # It would run into the contour's label, and the colour bar names it.
    write = partial(figure.text, 0.15 / width, color=MUTED)
    if title:
        write(1 - 0.3 / height, plain(title, int(7.5 * width)), size=14, weight="bold", color=INK)
        write(1 - 0.56 / height, scene.outcome, size=11)
    write(0.08 / height, "\n".join(notes), size=9, va="bottom")
    if key_lines:
        place = {"loc": "lower center", "bbox_to_anchor": (0.5, LINE * len(notes) / height)}
        legend(figure, handles=axes[0].get_legend_handles_labels()[0], ncols=key_columns, **place)
    elif names[0] in LANDSCAPES:
        _add_key(axes[len(rows[0]) - 1])
    return figure, movers


def _draw_panels(
    figure: Figure, scene: Scene, rows: list[list[str]], heights: list[float]
) -> tuple[list[Axes], list[Mover]]:
    axes, movers = [], []
    cells = figure.add_gridspec(len(rows), 6, height_ratios=heights)
    for level, row in enumerate(rows):
        for place, name in enumerate(row):
            cell = cells[level, 6 * place // len(row) : 6 * (place + 1) // len(row)]
            axes.append(figure.add_subplot(cell, projection="3d" if name == "surface" else None))
            movers += PANELS[name](axes[-1], scene)
    return axes, movers


def _needs_race_key(scene: Scene, names: list[str]) -> bool:
    return scene.race and names != ["sweep"]


def _draw_on(ax: Any, scene: Scene, name: str, title: str | None) -> tuple[Figure, list[Mover]]:
    if (name == "surface") != (ax.name == "3d"):
        # An Axes cannot gain or lose a dimension, so another takes its place.
        figure, place = ax.figure, ax.get_subplotspec() or tuple(ax.get_position().bounds)
        add = figure.add_axes if isinstance(place, tuple) else figure.add_subplot
        ax.remove()
        ax = add(place, projection="3d" if name == "surface" else None)
    movers = PANELS[name](ax, scene)
    if name in LANDSCAPES or _needs_race_key(scene, [name]):
        _add_key(ax)
    notes = _small_print(scene, [name], 70)
    above = {"xycoords": "axes fraction", "textcoords": "offset points", "ha": "center", "va": "bottom"}
    if notes:
        ax.annotate("\n".join(notes), (0.5, 1), (0, 3), size=8, color=MUTED, **above)
    if title:
        ax.set_title(plain(title, 80), y=1, pad=8 + 11 * len(notes)).set_y(1)  # 3D Axes lower it.
    return ax.figure.figure, movers


def _add_key(ax: Axes) -> None:
    legend(ax, loc="upper right" if ax.name == "3d" else "best")


def _small_print(scene: Scene, names: list[str], width: int) -> list[str]:
    return textwrap.wrap(" ".join(scene.caveats), width) if set(names) & set(LANDSCAPES) else []


def _new_figure(size: tuple[float, float], band: tuple[float, float], shown: bool) -> Figure:
    """`band` is the bottom and the height of the part that holds the panels."""
    layout = ConstrainedLayoutEngine(rect=(0, band[0], 1, band[1]), w_pad=0.12, h_pad=0.08)
    if not shown:  # pyplot would start a window system, and keep the figure in memory.
        return Figure(size, layout=layout, facecolor="white")
    import matplotlib.pyplot as plt

    return plt.figure(figsize=size, layout=layout, facecolor="white")
