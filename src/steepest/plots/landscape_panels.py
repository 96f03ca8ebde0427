"""The landscape in Matplotlib: a surface, contours, or the curve of one variable."""

from typing import Any

import numpy as np
from matplotlib.colors import LightSource
from matplotlib.ticker import MaxNLocator

from steepest.arrays import Matrix
from steepest.plots.landscape import BOX_HEIGHT
from steepest.plots.markup import went_back
from steepest.plots.scene import Scene
from steepest.plots.style import (
    BLUE,
    FAINT,
    HATCH,
    INK,
    MOST_MARKED,
    MUTED,
    Animated,
    colours,
    from_iteration,
    plain,
    step_marks,
    style_axes,
    surface_colours,
    trace,
)

LEVELS = np.linspace(0, 1, 21)
MOST_FACETS = 121


def draw_surface(ax: Any, scene: Scene) -> list[Animated]:
    landscape, palette = scene.landscape, surface_colours(scene)
    z = landscape.z
    ax.computed_zorder = False  # Depth sorting would put the paths behind the surface.
    ax.view_init(*landscape.camera)
    ax.set_box_aspect((1, 1, BOX_HEIGHT))
    mesh = np.meshgrid(*landscape.grid)
    light, cell = LightSource(90 - landscape.camera[1] + 40, 55), 1 / (BOX_HEIGHT * len(z))
    shade = light.hillshade(np.nan_to_num(z[::-1], nan=1.0), dx=cell, dy=cell)[::-1]
    faces = palette(landscape.scale.colour_levels(z))
    faces[..., :3] *= 0.78 + 0.22 * shade[..., None]
    sides = {"rcount": MOST_FACETS, "ccount": MOST_FACETS}
    ax.plot_surface(*mesh, z, facecolors=faces, shade=False, lw=0.3, zorder=1, rasterized=True, **sides)
    animated = []
    for name, colour in colours(scene).items():
        trajectory = landscape.trajectories[name]
        steps = landscape.on_surface(trajectory)
        animated.append(trace(ax, *landscape.line_on_surface(trajectory), colour, **_line_style(scene, name)))
        if len(steps) <= MOST_MARKED:
            animated.append(
                trace(
                    ax,
                    trajectory.iteration,
                    steps,
                    colour,
                    leaves=trajectory.leaves,
                    ls="",
                    zorder=6,
                    **step_marks(len(steps)),
                )
            )
        animated += _mark_ends(ax, scene, name, steps)
    ax.set(xlim=landscape.view[0], ylim=landscape.view[1], zlim=(0, 1))
    _style_3d_axes(ax, scene)
    return animated


def _style_3d_axes(ax: Any, scene: Scene) -> None:
    ticks, labels = scene.landscape.scale.ticks()
    ax.set_zticks(ticks, labels)
    for axis, name in zip((ax.xaxis, ax.yaxis, ax.zaxis), (*scene.axis_names, scene.value_name), strict=True):
        axis.set_label_text(plain(name, 32), color=INK)
        axis.set_pane_color((1, 1, 1, 0))
        axis.line.set_color(MUTED)
        axis._axinfo["grid"]["color"] = FAINT  # Matplotlib has no public way to colour a 3D grid.
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    ax.zaxis.set_rotate_label(False)
    ax.zaxis.label.set_rotation(90)
    ax.tick_params(colors=MUTED, labelsize=9, pad=1)
    # These labels are centred on a point beside the axis, so long ones need more room.
    ax.zaxis.labelpad = 2.6 * (longest := max(map(len, labels), default=2)) - 3
    ax.tick_params("z", pad=1.5 * longest - 2)


def draw_contour(ax: Any, scene: Scene) -> list[Animated]:
    landscape = scene.landscape
    z = np.ma.masked_invalid(landscape.scale.colour_levels(landscape.z))
    _hatch_undefined(ax, scene)
    filled = ax.contourf(*landscape.grid, z, LEVELS, cmap=surface_colours(scene))
    ax.contour(*landscape.grid, z, LEVELS[1:-1], colors="white", linewidths=0.5, alpha=0.5)
    bar = ax.figure.colorbar(filled, cax=ax.inset_axes((1.02, 0, 0.03, 1)))
    ticks, labels = landscape.scale.ticks()
    bar.set_ticks(landscape.scale.colour_levels(ticks), labels=labels)
    bar.set_label(scene.value_name, color=INK)
    bar.outline.set_visible(False)
    bar.ax.tick_params(colors=MUTED, labelsize=9)
    animated = _draw_paths(ax, scene, {name: trajectory.places for name, trajectory in landscape.trajectories.items()})
    ax.set(xlim=landscape.view[0], ylim=landscape.view[1])
    style_axes(ax, *scene.axis_names, grid=False)
    return animated


def draw_curve(ax: Any, scene: Scene) -> list[Animated]:
    landscape = scene.landscape
    _hatch_undefined(ax, scene)
    ax.plot(landscape.grid[0], landscape.visible_curve, color=MUTED if scene.is_comparison else BLUE, lw=2)
    paths = {name: landscape.on_surface(trajectory) for name, trajectory in landscape.trajectories.items()}
    animated = _draw_paths(ax, scene, paths)
    ax.set(xlim=landscape.view[0], ylim=(-0.05, 1.05))
    ax.set_yticks(*landscape.scale.ticks())
    style_axes(ax, scene.axis_names[0], scene.value_name)
    return animated


def _draw_paths(ax: Any, scene: Scene, paths: dict[str, Matrix]) -> list[Animated]:
    animated = []
    for name, colour in colours(scene).items():
        points, iteration = paths[name], scene.landscape.trajectories[name].iteration
        animated.append(trace(ax, iteration, points, colour, **_line_style(scene, name), **step_marks(len(points))))
        animated += _mark_ends(ax, scene, name, points)
    return animated


def _line_style(scene: Scene, name: str) -> dict[str, Any]:
    leaves = scene.landscape.trajectories[name].leaves
    if not scene.is_comparison:
        return {"lw": 2, "halo": True, "leaves": leaves}
    # Paths often share a valley, so the longer ones are wider and lie underneath.
    rank = sorted(scene.runs, key=lambda each: scene.runs[each].nit).index(name) / len(scene.runs)
    return {"lw": 1.2 + 2.6 * rank, "zorder": 6 - rank, "gid": "run", "leaves": leaves}


def _hatch_undefined(ax: Any, scene: Scene) -> None:
    landscape = scene.landscape
    undefined = np.isnan(landscape.values)
    if undefined.any():
        style = {"fc": "none", "ec": HATCH, "hatch": "///", "lw": 0, "zorder": 0}
        low, high = landscape.view[1] if undefined.ndim == 2 else (-1, 2)
        ax.fill_between(landscape.grid[0], low, high, where=undefined if undefined.ndim == 1 else None, **style)


def _mark_ends(ax: Any, scene: Scene, name: str, points: Matrix) -> list[Animated]:
    run, trajectory = scene.runs[name], scene.landscape.trajectories[name]

    def mark(place: int, marker: str, label: str, **style: Any) -> Animated:
        drawn = ax.plot(*points[[place]].T, marker, label=None if scene.is_comparison else label, **style)
        return from_iteration(trajectory.iteration[place], *drawn)

    ending = str(run.verdict) if run.verdict in ("minimum", "saddle") else "end"
    marker, size, layer = ("*", 16, 8.5) if run.success else ("X", 10, 8)
    style = {"mfc": colours(scene)[name], "mec": "white", "ms": size, "zorder": layer, "in_layout": False}
    marks = [
        mark(0, "o", "start", mfc="white", mec=INK, mew=1.5, ms=8, zorder=7),
        mark(-1, marker, "leaves the view" if trajectory.leaves else ending, clip_on=not trajectory.leaves, **style),
    ]
    if went_back(run) and not scene.is_comparison:
        marks.append(mark(trajectory.best, "o", "best point", mfc="none", mec=INK, ms=15, zorder=8))
    return marks
