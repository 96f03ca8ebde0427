"""The report's Plotly charts, as plain data that the page plays step by step."""

from html import escape
from typing import Any

import numpy as np
from matplotlib.colors import to_hex
from matplotlib.ticker import MaxNLocator

from steepest.arrays import Array, Matrix
from steepest.plots.landscape import BOX_HEIGHT, Landscape
from steepest.plots.markup import went_back
from steepest.plots.scene import Scene, shorten
from steepest.plots.series import Series, gradient_series, is_cut_short, loss_series
from steepest.plots.style import BLUE, FAINT, HATCH, INK, MOST_MARKED, MUTED, colours, line_colours, surface_colours

MOST_SIDE = 130
# Lines are raised this much of the box above the surface, which would otherwise cut through them.
LIFT = 0.012
# On a logarithmic axis of iterations, iteration 0 stands this many decades before iteration 1.
ZERO_GAP = 1 / 3
OUTLINE = "0 0 2px white, 0 0 2px white, 0 0 2px white"

Json = dict[str, Any]


class Chart:
    """`moving` lists the traces of runs, and `marks` their symbols. Each names its `line`'s place in the legend."""

    def __init__(self, **layout: Any) -> None:
        self.data: list[Json] = []
        self.moving: list[Json] = []
        self.marks: list[Json] = []
        margin = {"l": 68, "r": 10, "t": 10, "b": 45}
        self.layout = {"margin": margin, "font": {"color": INK}, "showlegend": False, "uirevision": 1, **layout}

    def add_path(self, line: int, iteration: Array | None, points: Matrix, colour: str, mode: str, **more: Any) -> None:
        """With no `iteration`, all of the path is always shown."""
        is_3d = points.shape[1] == 3
        self.moving.append({"trace": len(self.data), "line": line, "iteration": iteration})
        self.data.append(
            {
                "type": "scatter3d" if is_3d else "scatter",
                "mode": mode,
                **dict(zip("xyz", points.T, strict=False)),
                "line": {"color": colour, "width": 6 if is_3d else 2},
                "marker": {"color": colour, "size": 3 if is_3d else 6},
                "hoverinfo": "skip",
                **more,
            }
        )

    def add_mark(self, line: int, iteration: Array, points: Matrix, colour: str, symbol: str, label: str = "") -> None:
        """A symbol that stands at each point from its iteration on, and is hidden where the point is NaN."""
        font = {"color": colour, "size": 20, "shadow": OUTLINE}
        style = {"text": symbol, "font": font, "showarrow": False, "yshift": 1}
        self.marks.append({"line": line, "iteration": iteration, "points": points, "style": style})
        if label:
            beside = {"text": label, "font": {"size": 12}, "bgcolor": "rgba(255,255,255,0.85)", "yshift": 22}
            self.marks.append(self.marks[-1] | {"style": style | beside})

    def add_steps(self, line: int, iteration: Array, points: Matrix, colour: str, leaves: bool) -> None:
        """Dots for the current step, and for earlier ones if they are few. No step lies where a run `leaves`."""
        steps = np.vstack([points[:-1], points[-1:] * np.nan]) if leaves else points
        if len(steps) <= MOST_MARKED:
            self.add_path(line, iteration, steps, colour, "markers")
        self.add_mark(line, iteration, steps, colour, "●")


def charts(scene: Scene) -> dict[str, Chart]:
    found = {}
    if scene.result.objective is not None and scene.dimension == 1:
        found["curve"] = _curve(scene)
    elif scene.result.objective is not None:
        found = {"surface": _surface(scene), "contour": _contour(scene)}
    return found | {"loss": _history(scene, loss_series(scene)), "gradient": _history(scene, gradient_series(scene))}


def _axis(name: str, **more: Any) -> Json:
    # Plotly reads tags in any text, and turns these entities back into the signs.
    title = {"text": escape(shorten(name, 48), quote=False)}
    return {"title": title, "gridcolor": FAINT, "zeroline": False, "exponentformat": "power", **more}


def _value_ticks(scene: Scene) -> Json:
    return dict(zip(("tickvals", "ticktext"), scene.landscape.scale.ticks(), strict=True))


def _mesh(scene: Scene, landscape: Landscape) -> Json:
    palette = surface_colours(scene)
    return {
        "x": landscape.grid[0],
        "y": landscape.grid[1],
        "z": landscape.z.round(4),
        "text": [[f"{value:.6g}" for value in row] for row in landscape.values.tolist()],
        "hovertemplate": f"%{{x:.5g}}, %{{y:.5g}}<br>{scene.quantity} = %{{text}}<extra></extra>",
        "colorscale": [[share, to_hex(palette(share))] for share in np.linspace(0, 1, 9).tolist()],
    }


def _add_runs(chart: Chart, scene: Scene, landscape: Landscape, with_z: bool) -> None:
    is_3d = with_z and len(landscape.grid) == 2
    lift = np.array([0, 0, LIFT]) if is_3d else 0.0
    for line, (name, colour) in enumerate(colours(scene).items()):
        trajectory = landscape.trajectories[name]
        iteration = trajectory.iteration
        steps = landscape.on_surface(trajectory) + lift if with_z else trajectory.places
        along, path = landscape.line_on_surface(trajectory) if is_3d else (iteration, steps)
        chart.add_path(line, along, path + lift, colour, "lines")
        chart.add_steps(line, iteration, steps, colour, trajectory.leaves)
        if trajectory.leaves:
            chart.add_mark(line, iteration[-1:], steps[-1:], colour, "✕", "leaves the view")
        if went_back(scene.runs[name]) and not scene.is_comparison:
            chart.add_mark(line, iteration[[trajectory.best]], steps[[trajectory.best]], INK, "○", "best point")


def _surface(scene: Scene) -> Chart:
    landscape = scene.landscape.coarsened(MOST_SIDE)
    elevation, azimuth = np.radians(landscape.camera)
    eye = 2.05 * np.array([np.cos(azimuth), np.sin(azimuth), np.tan(elevation)]) * np.cos(elevation)
    # In 3D Plotly shows entities as they are written, so the signs give way to look-alikes.
    names = [name.translate(str.maketrans("<>&", "‹›＆")) for name in scene.axis_names]
    space = {
        "xaxis": _axis(names[0], range=landscape.view[0], nticks=6, gridcolor=HATCH),
        "yaxis": _axis(names[1], range=landscape.view[1], nticks=6, gridcolor=HATCH),
        "zaxis": _axis(scene.value_name, range=[-0.03, 1.05], gridcolor=HATCH, **_value_ticks(scene)),
        "aspectratio": {"x": 1, "y": 1, "z": BOX_HEIGHT},
        "camera": {"eye": dict(zip("xyz", eye, strict=True)), "center": {"x": 0, "y": 0, "z": -0.25}},
    }
    chart = Chart(scene=space, margin=dict.fromkeys("lrtb", 0))
    # A little transparency keeps the path in sight from whichever side it is seen.
    mesh = _mesh(scene, landscape)
    chart.data.append(
        {
            "type": "surface",
            **mesh,
            "surfacecolor": np.nan_to_num(landscape.scale.colour_levels(mesh["z"])).round(3),
            "cmin": 0,
            "cmax": 1,
            "opacity": 0.88,
            "showscale": False,
        }
    )
    _add_runs(chart, scene, landscape, with_z=True)
    return chart


def _contour(scene: Scene) -> Chart:
    landscape = scene.landscape.coarsened(MOST_SIDE)
    chart = Chart(
        xaxis=_axis(scene.axis_names[0], range=landscape.view[0]),
        yaxis=_axis(scene.axis_names[1], range=landscape.view[1]),
    )
    title = {"text": scene.value_name, "side": "right"}
    mesh, ticks = _mesh(scene, landscape), _value_ticks(scene)
    mesh["z"], ticks["tickvals"] = map(landscape.scale.colour_levels, (mesh["z"], ticks["tickvals"]))
    style = {
        "contours": {"start": 0.05, "end": 0.95, "size": 0.05},
        "line": {"color": "rgba(255,255,255,0.5)", "width": 0.5},
        "colorbar": {"title": title, "thickness": 12, "outlinewidth": 0, **ticks},
    }
    chart.data.append({"type": "contour", **mesh, "zmin": 0, "zmax": 1, **style})
    _add_runs(chart, scene, landscape, with_z=False)
    return chart


def _curve(scene: Scene) -> Chart:
    landscape = scene.landscape
    chart = Chart(
        xaxis=_axis(scene.axis_names[0], range=landscape.view[0]),
        yaxis=_axis(scene.value_name, range=[-0.05, 1.05], **_value_ticks(scene)),
        hovermode=False,
    )
    line = {"color": MUTED if scene.is_comparison else BLUE}
    chart.data.append({"x": landscape.grid[0], "y": landscape.visible_curve, "mode": "lines", "line": line})
    _add_runs(chart, scene, landscape, with_z=True)
    return chart


def _history(scene: Scene, series: Series) -> Chart:
    def position(iteration: Array) -> Array:
        """Plotly's logarithmic axis would leave out the start."""
        return np.where(iteration > 0, np.log10(iteration), -ZERO_GAP) if series.log_iterations else iteration

    def in_axis_units(points: Matrix) -> Matrix:
        return np.column_stack([points[:, 0], np.log10(points[:, 1])]) if series.log else points

    last = max(max(line[-1, 0] for line in series.lines.values()), 1)
    ticks = np.array([0, *10 ** np.arange(int(np.log10(last)) + 1)])
    if not series.log_iterations:
        ticks = np.arange(
            0, last + 1, np.diff(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True).tick_values(0, last))[0]
        )
    every = np.concatenate([line[:, 1] for line in series.lines.values()])
    limits = np.array(series.limits or (np.fmin.reduce(every), np.fmax.reduce(every)))
    # Fixed ranges hold the axes still while the run is played and lines are hidden.
    chart = Chart(
        xaxis=_axis(
            scene.step_name,
            range=_padded(position(np.array([0, last]))),
            tickvals=position(ticks),
            ticktext=[f"{tick:,.0f}" for tick in ticks],
        ),
        yaxis=_axis(
            series.name,
            type="log" if series.log else "linear",
            range=_padded(np.log10(limits) if series.log else limits),
        ),
    )
    chart.layout["yaxis"]["title"]["standoff"] = 8  # Otherwise long exponents run into the title.
    chart.layout["yaxis"]["automargin"] = True
    for line, (name, colour) in enumerate(line_colours(scene, series).items()):
        iteration, values = series.lines[name].T
        points = np.column_stack([position(iteration), values])
        hover = f"{scene.step_name} %{{customdata:,}}: %{{y:.5g}}"
        described = {"name": escape(shorten(name, 40), quote=False), "hoverlabel": {"namelength": -1}}
        chart.add_path(line, None, points, colour, "lines", opacity=0.2)
        mode = "lines+markers" if len(points) <= MOST_MARKED else "lines"
        chart.add_path(
            line,
            iteration,
            points,
            colour,
            mode,
            customdata=iteration,
            hovertemplate=hover,
            hoverinfo="all",
            **described,
        )
        heads = in_axis_units(points).copy()
        heads[(values > limits[1]) | ((iteration == iteration[-1]) & is_cut_short(scene, name, series.lines[name]))] = (
            np.nan
        )
        chart.add_mark(line, iteration, heads, colour, "●")
    if series.best:
        best = np.array([series.best])
        chart.add_mark(len(series.lines) - 1, best[:, 0], in_axis_units(best), INK, "○", "weights kept")
    return chart


def _padded(limits: Array) -> Array:
    return np.asarray(limits + np.array([-0.05, 0.05]) * (np.ptp(limits) or abs(limits[0]) or 1.0))
