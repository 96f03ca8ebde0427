"""`plot`: which panels make a picture, how they are laid out, and where it goes."""

import math
import os
from collections.abc import Callable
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
from steepest.plots.fit_panels import draw_fit, draw_residuals
from steepest.plots.history_panels import draw_gradient, draw_history, draw_loss
from steepest.plots.kinds import DATA_KINDS, FileName, check_kind, picture_format
from steepest.plots.landscape_panels import draw_contour, draw_curve, draw_surface
from steepest.plots.scene import Scene
from steepest.plots.style import INK, MUTED, Animated, legend, method_labels, plain, text_width, wrap
from steepest.plots.sweep import draw_sweep

PANELS: dict[str, Callable[[Any, Scene], list[Animated]]] = {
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
# Inches: beside text, for a legend's sample line and gap, and for an animation's counter beside the title.
MARGIN, HANDLE, COUNTER = 0.15, 0.62, 1.5
# The inches from one line of text to the next, for each point of its size.
LEADING = 0.0205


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
            figure, animated = compose(scene, rows, scene.title if title is None else title, shown=path is None)
        else:
            figure, animated = _draw_on(ax, scene, rows[0][0], title)
        if path is None:
            return figure
        with write_atomically(path) as file:
            if suffix == "gif":
                write_gif(figure, animated, max(run.nit for run in scene.runs.values()), scene.step_name, file)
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
    if kind in LANDSCAPES and scene.dimension == 1:
        return "curve"
    if kind == "curve" and not scene.has_data:
        raise InputError('kind "curve" is for a function of one variable; use "surface" or "contour"')
    return "fit" if kind == "curve" else kind


def _panels(scene: Scene, kind: str, alone: bool) -> list[list[str]]:
    """The rows of a picture. On a given Axes only the first panel is drawn."""
    if kind != "overview":
        return [["loss", "gradient"] if kind == "history" and not alone else [kind]]
    single = scene.dimension == 1
    below = ["fit"] * scene.has_data + ["loss", "gradient"]
    if scene.is_comparison:
        return [["curve" if single else "contour", "loss"]]
    return [["curve"] if single else ["contour"] if alone else ["surface", "contour"], below]


def compose(
    scene: Scene, rows: list[list[str]], title: str, shown: bool = False, size: tuple[float, float] | None = None
) -> tuple[Figure, list[Animated]]:
    """A new figure, as tall as its text needs. An empty `title` leaves out the heading. `size` is a lone panel's."""
    names = [name for row in rows for name in row]
    width = 7.5 if len(names) == 1 else 12.0 if len(rows[0]) > 1 else 10.0
    width, first_row = size or (width, 5.8 if names == ["surface"] else 4.6)
    row_heights, room = [first_row, *[2.9] * (len(rows) - 1)], width - 2 * MARGIN
    heading = wrap(title, room - COUNTER, 14, "bold", most_lines=2)
    outcome = wrap(scene.outcome, room, 11) if title else []
    notes = wrap(_small_print(scene, names), room, 9, most_lines=8)
    labels = method_labels(scene, room - HANDLE, 9) if _names_methods(scene, names) else []
    columns, legend_lines = _legend_shape(labels, room)
    header = MARGIN * bool(title) + LEADING * (14 * len(heading) + 11 * len(outcome))
    small_print = LEADING * 9 * len(notes) + 0.05 * bool(notes)
    footer = small_print + LEADING * 10 * legend_lines
    height = header + sum(row_heights) + footer
    figure = _new_figure((width, height), (footer / height, sum(row_heights) / height), shown)
    axes, animated = _draw_panels(figure, scene, rows, row_heights)
    if names[:2] == ["surface", "contour"]:
        axes[0].set(zlabel="")  # It would run into the contour's label, and the colour bar names it.

    def write(lines: list[str], top: float, **style: Any) -> None:
        figure.text(MARGIN / width, top / height, "\n".join(lines), va="top", linespacing=1.3, **style)

    write(heading, height - MARGIN, size=14, weight="bold", color=INK)
    write(outcome, height - MARGIN - LEADING * 14 * len(heading), size=11, color=MUTED)
    write(notes, small_print, size=9, color=MUTED)
    if labels:
        place = {"loc": "lower center", "bbox_to_anchor": (0.5, small_print / height)}
        legend(figure, handles=_method_lines(axes[0]), labels=labels, ncols=columns, **place)
    elif names[0] in LANDSCAPES:
        _add_legend(axes[len(rows[0]) - 1])
    return figure, animated


def _legend_shape(labels: list[str], inches: float) -> tuple[int, float]:
    """The columns that fit, and the lines of text that the legend is then as tall as."""
    if not labels:
        return 0, 0
    fitting = int(np.clip(inches // (HANDLE + max(text_width(label, 9) for label in labels)), 1, len(labels)))
    columns = math.ceil(len(labels) / math.ceil(len(labels) / fitting))
    lines = np.array_split([1 + label.count("\n") for label in labels], columns)
    return columns, 0.6 + max(map(sum, lines))


def _method_lines(ax: Axes) -> list[Any]:
    return [line for line in ax.lines if line.get_gid() == "run"]


def _draw_panels(
    figure: Figure, scene: Scene, rows: list[list[str]], row_heights: list[float]
) -> tuple[list[Axes], list[Animated]]:
    axes, animated = [], []
    cells = figure.add_gridspec(len(rows), 6, height_ratios=row_heights)
    for level, row in enumerate(rows):
        for place, name in enumerate(row):
            cell = cells[level, 6 * place // len(row) : 6 * (place + 1) // len(row)]
            axes.append(figure.add_subplot(cell, projection="3d" if name == "surface" else None))
            animated += PANELS[name](axes[-1], scene)
    return axes, animated


def _names_methods(scene: Scene, names: list[str]) -> bool:
    return scene.is_comparison and names != ["sweep"]


def _draw_on(ax: Any, scene: Scene, name: str, title: str | None) -> tuple[Figure, list[Animated]]:
    if (name == "surface") != (ax.name == "3d"):
        # An Axes cannot gain or lose a dimension, so another takes its place.
        figure, place = ax.figure, ax.get_subplotspec() or tuple(ax.get_position().bounds)
        add = figure.add_axes if isinstance(place, tuple) else figure.add_subplot
        ax.remove()
        ax = add(place, projection="3d" if name == "surface" else None)
    animated = PANELS[name](ax, scene)
    inches = ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi
    if _names_methods(scene, [name]):
        legend(ax, handles=_method_lines(ax), labels=method_labels(scene, inches - HANDLE, 8), fontsize=8)
    elif name in LANDSCAPES:
        _add_legend(ax)
    notes = wrap(_small_print(scene, [name]), inches, 8, most_lines=8)
    above = {"xycoords": "axes fraction", "textcoords": "offset points", "ha": "center", "va": "bottom"}
    if notes:
        ax.annotate("\n".join(notes), (0.5, 1), (0, 3), size=8, color=MUTED, **above)
    if title:
        ax.set_title(plain(title, 80), y=1, pad=8 + 11 * len(notes)).set_y(1)  # 3D Axes lower it.
    return ax.figure.figure, animated


def _add_legend(ax: Axes) -> None:
    legend(ax, loc="upper right" if ax.name == "3d" else "best")


def _small_print(scene: Scene, names: list[str]) -> str:
    shows_run = set(names) & {*LANDSCAPES, *HISTORIES}
    return " ".join([*(scene.remarks if shows_run else []), *(scene.caveats if set(names) & set(LANDSCAPES) else [])])


def _new_figure(size: tuple[float, float], band: tuple[float, float], shown: bool) -> Figure:
    """`band` is the bottom and the height of the part that holds the panels."""
    layout = ConstrainedLayoutEngine(rect=(0, band[0], 1, band[1]), w_pad=0.12, h_pad=0.08)
    if not shown:  # pyplot would start a window system, and keep the figure in memory.
        return Figure(size, layout=layout, facecolor="white")
    import matplotlib.pyplot as plt

    return plt.figure(figsize=size, layout=layout, facecolor="white")
