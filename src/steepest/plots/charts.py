"""The report's Plotly charts, as plain data. `moving` lists the traces that the page plays step by step."""

import math
from html import escape
from typing import Any

import numpy as np
from matplotlib.colors import to_hex

from steepest.arrays import Array, Matrix
from steepest.plots.landscape import BOX_HEIGHT
from steepest.plots.scene import Scene, shorten
from steepest.plots.series import Series, gradient_series, loss_series
from steepest.plots.style import BLUE, FAINT, HATCH, INK, MOST_MARKED, MUTED, colours, ground_colours, line_colours

MOST_SIDE = 130
# Lines are raised this much of the box above the surface, which would otherwise cut through them.
LIFT = 0.012

Json = dict[str, Any]


class Chart:
    def __init__(self, **layout: Any) -> None:
        self.data: list[Json] = []
        self.moving: list[Json] = []
        margin = {"l": 70, "r": 20, "t": 10, "b": 50}
        self.layout = {"margin": margin, "font": {"color": INK}, "showlegend": False, "uirevision": 1, **layout}

    def add_path(self, iteration: Array, points: Matrix, colour: str, mode: str, **more: Any) -> None:
        """`more` with `head=True` shows only the newest point."""
        solid, head = points.shape[1] == 3, more.pop("head", False)
        size = (7 if head else 3) if solid else (12 if head else 6)
        self.moving.append({"trace": len(self.data), "iteration": iteration, "head": head})
        self.data.append(
            {
                "type": "scatter3d" if solid else "scatter",
                "mode": mode,
                **dict(zip("xyz", points.T, strict=False)),
                "line": {"color": colour, "width": 6 if solid else 2},
                "marker": {"color": colour, "size": size, "line": {"color": "white", "width": 1 * head}},
                "hoverinfo": "skip" if solid else "x+y",
                **more,
            }
        )

    def add_run(self, iteration: Array, points: Matrix, colour: str, joined: bool = True) -> None:
        modes = ["lines"] * joined + ["markers"] * (len(points) <= MOST_MARKED)
        if modes:
            self.add_path(iteration, points, colour, "+".join(modes))
        self.add_path(iteration, points, colour, "markers", head=True)


def charts(scene: Scene) -> dict[str, Chart]:
    found = {}
    if scene.result.objective is not None and scene.result.flat_x.size == 1:
        found["curve"] = _curve(scene)
    elif scene.result.objective is not None:
        found = {"surface": _surface(scene), "contour": _contour(scene)}
    return found | {"loss": _progress(scene, loss_series(scene)), "gradient": _progress(scene, gradient_series(scene))}


def _axis(name: str, **more: Any) -> Json:
    # Plotly reads tags in any text, and turns these entities back into the signs.
    title = {"text": escape(shorten(name, 48), quote=False)}
    return {"title": title, "gridcolor": FAINT, "zeroline": False, "exponentformat": "power", **more}


def _height_ticks(scene: Scene) -> Json:
    return dict(zip(("tickvals", "ticktext"), scene.landscape.scale.ticks(), strict=True))


def _ground(scene: Scene) -> Json:
    landscape, palette = scene.landscape, ground_colours(scene)
    kept = np.arange(0, len(landscape.values), math.ceil(len(landscape.values) / MOST_SIDE))
    grid = np.ix_(kept, kept)
    return {
        "x": landscape.grid[0][kept],
        "y": landscape.grid[1][kept],
        "z": landscape.heights[grid].round(4),
        "text": [[f"{value:.6g}" for value in row] for row in landscape.values[grid].tolist()],
        "hovertemplate": f"%{{x:.5g}}, %{{y:.5g}}<br>{scene.quantity} = %{{text}}<extra></extra>",
        "colorscale": [[share, to_hex(palette(share))] for share in np.linspace(0, 1, 9).tolist()],
    }


def _surface(scene: Scene) -> Chart:
    landscape = scene.landscape
    elevation, azimuth = np.radians(landscape.camera)
    eye = 2.05 * np.array([np.cos(azimuth), np.sin(azimuth), np.tan(elevation)]) * np.cos(elevation)
    # In 3D Plotly shows entities as they are written, so the signs give way to look-alikes.
    names = [name.translate(str.maketrans("<>&", "‹›＆")) for name in scene.axis_names]
    space = {
        "xaxis": _axis(names[0], range=landscape.view[0], nticks=6, gridcolor=HATCH),
        "yaxis": _axis(names[1], range=landscape.view[1], nticks=6, gridcolor=HATCH),
        "zaxis": _axis(scene.height_name, range=[-0.03, 1.05], gridcolor=HATCH, **_height_ticks(scene)),
        "aspectratio": {"x": 1, "y": 1, "z": BOX_HEIGHT},
        "camera": {"eye": dict(zip("xyz", eye, strict=True)), "center": {"x": 0, "y": 0, "z": -0.25}},
    }
    chart = Chart(scene=space, margin=dict.fromkeys("lrtb", 0))
    # A little transparency keeps the path in sight from whichever side it is seen.
    ground = _ground(scene)
    tones = landscape.scale.tones(ground["z"])
    chart.data.append(
        {
            "type": "surface",
            **ground,
            "surfacecolor": np.nan_to_num(tones).round(3),
            "cmin": 0,
            "cmax": 1,
            "opacity": 0.88,
            "showscale": False,
        }
    )
    for name, colour in colours(scene).items():
        track, lift = landscape.tracks[name], np.array([0, 0, LIFT])
        iteration, line = landscape.draped(track)
        chart.add_path(iteration, line + lift, colour, "lines")
        chart.add_run(track.iteration, landscape.on_surface(track) + lift, colour, joined=False)
    return chart


def _contour(scene: Scene) -> Chart:
    landscape = scene.landscape
    chart = Chart(
        xaxis=_axis(scene.axis_names[0], range=landscape.view[0]),
        yaxis=_axis(scene.axis_names[1], range=landscape.view[1]),
    )
    title = {"text": scene.height_name, "side": "right"}
    ground, ticks = _ground(scene), _height_ticks(scene)
    ground["z"], ticks["tickvals"] = map(landscape.scale.tones, (ground["z"], ticks["tickvals"]))
    style = {
        "contours": {"start": 0.05, "end": 0.95, "size": 0.05},
        "line": {"color": "rgba(255,255,255,0.5)", "width": 0.5},
        "colorbar": {"title": title, "thickness": 12, "outlinewidth": 0, **ticks},
    }
    chart.data.append({"type": "contour", **ground, "zmin": 0, "zmax": 1, **style})
    for name, colour in colours(scene).items():
        chart.add_run(landscape.tracks[name].iteration, landscape.tracks[name].places, colour)
    return chart


def _curve(scene: Scene) -> Chart:
    landscape = scene.landscape
    chart = Chart(
        xaxis=_axis(scene.axis_names[0], range=landscape.view[0]),
        yaxis=_axis(scene.height_name, range=[-0.05, 1.05], **_height_ticks(scene)),
        hovermode=False,
    )
    line = {"color": MUTED if scene.race else BLUE}
    chart.data.append({"x": landscape.grid[0], "y": landscape.visible_curve, "mode": "lines", "line": line})
    for name, colour in colours(scene).items():
        chart.add_run(landscape.tracks[name].iteration, landscape.on_surface(landscape.tracks[name]), colour)
    return chart


def _progress(scene: Scene, series: Series) -> Chart:
    limits = {"range": np.log10([series.lowest / 10, series.top])} if series.top else {}
    chart = Chart(
        xaxis=_axis(scene.step_name, **({"type": "log", "dtick": 1} if series.log_iterations else {})),
        yaxis=_axis(series.name, type="log" if series.log else "linear", **limits),
    )
    for name, colour in line_colours(scene, series).items():
        line = series.lines[name]
        # The whole line stays, faintly, so that the axes hold still while the run is played.
        whole = {"x": line[:, 0], "y": line[:, 1], "mode": "lines", "opacity": 0.2, "hoverinfo": "skip"}
        chart.data.append({**whole, "line": {"color": colour}})
        chart.add_run(line[:, 0], line, colour)
    if series.best:
        ring = {"symbol": "circle-open", "size": 14, "color": INK}
        chart.data.append({"x": series.best[:1], "y": series.best[1:], "marker": ring, "name": "weights kept"})
    return chart
