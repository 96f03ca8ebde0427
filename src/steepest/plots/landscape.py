"""The loss on a grid with the paths over it: computed once, and drawn by either library."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np

from steepest.arrays import Indices, Mask, Matrix, Vector
from steepest.core.result import Result
from steepest.lazy import cached_property
from steepest.plots.plane import DIVERGENT_REACH, Plane, choose_plane, choose_view, cut_at_edge, inside, points_to_show
from steepest.plots.scale import ValueScale
from steepest.plots.surface import LossSurface
from steepest.plots.window import Window

LINE_POINTS = 1500
ELEVATIONS = 30.0, 40.0, 50.0
AZIMUTHS = -60.0, -120.0, -30.0, -150.0, 60.0, 120.0, 30.0, 150.0
# The height of the 3D box, whose sides are 1.
BOX_HEIGHT = 0.62


@dataclass(frozen=True)
class Trajectory:
    """A run's path on the plane. If it `leaves`, its last place is where it crosses the edge of the view."""

    iteration: Indices
    places: Matrix
    loss: Vector
    leaves: bool

    @property
    def best(self) -> int:
        """Which place has the lowest loss."""
        return int(np.argmin(np.nan_to_num(self.loss, nan=np.inf)))


@dataclass(frozen=True)
class Landscape:
    """`values[j, i]` is the loss at `(grid[0][i], grid[1][j])`, or NaN. One variable has one axis."""

    plane: Plane
    view: Matrix
    grid: list[Vector]
    values: Matrix
    trajectories: dict[str, Trajectory]
    scale: ValueScale

    @property
    def projected(self) -> bool:
        return self.plane.axes is not None

    @cached_property
    def z(self) -> Matrix:
        """The values, normalised to lie from 0 to 1."""
        return self.scale.normalise(self.values)

    def coarsened(self, most: int) -> Self:
        """The same on a grid of at most `most` points a side."""
        step = -(-len(self.values) // most)
        return replace(self, grid=[axis[::step] for axis in self.grid], values=self.values[::step, ::step])

    @property
    def visible_curve(self) -> Vector:
        """One variable's normalised curve, broken where a pole is cut off."""
        beyond = (self.values < self.scale.bottom) | (self.values > self.scale.top)
        return np.where(beyond, np.nan, self.z)

    def _z_at(self, places: Matrix) -> Vector:
        return _interpolate(self.grid, self.z, places, self.view)

    def on_surface(self, trajectory: Trajectory) -> Matrix:
        """The trajectory's places with their z, which is NaN for those out of view."""
        z = self._z_at(trajectory.places)
        if not self.projected:
            known = inside(trajectory.places, self.view) & np.isfinite(trajectory.loss)
            exact = np.where(known, self.scale.normalise(trajectory.loss), z)
            # A mesh passes above a valley that is narrower than its cells, and would hide a point at its true value.
            z = exact if len(self.grid) == 1 else np.fmax(exact, z)
        return np.column_stack([trajectory.places, z])

    def line_on_surface(self, trajectory: Trajectory) -> tuple[Vector, Matrix]:
        """Iterations and points of a line through the steps that stays above the surface between them."""
        steps = self.on_surface(trajectory)
        count = len(steps)
        along = np.linspace(0, count - 1, (count - 1) * int(np.clip(LINE_POINTS // count, 1, 24)) + 1)
        iteration, *line = (np.interp(along, np.arange(count), each) for each in (trajectory.iteration, *steps.T))
        points = np.column_stack(line)
        points[:, 2] = np.fmax(points[:, 2], self._z_at(points[:, :2]))
        return iteration, points

    @cached_property
    def camera(self) -> tuple[float, float]:
        """The elevation and azimuth, in degrees, from which the least of the paths and surface is hidden."""
        paths = np.vstack([self.line_on_surface(trajectory)[1] for trajectory in self.trajectories.values()])
        paths = paths[:: 1 + len(paths) // 300]
        spots = _every_place([axis[:: 1 + len(axis) // 12] for axis in self.grid])
        spots = np.column_stack([spots, self._z_at(spots)])

        def cost(camera: tuple[float, float]) -> float:
            unusual = 0.12 * ELEVATIONS.index(camera[0]) + 0.01 * AZIMUTHS.index(camera[1])
            return self._hidden(paths, *camera) + self._hidden(spots, *camera) + unusual

        return min(product(ELEVATIONS, AZIMUTHS), key=cost)

    def _hidden(self, points: Matrix, elevation: float, azimuth: float) -> float:
        # From a little lower than the eye, so that a slope seen edge-on counts as hidden too.
        angle, rise = np.radians(azimuth), np.tan(np.radians(elevation - 8)) / BOX_HEIGHT
        toward = np.array([np.cos(angle), np.sin(angle)]) * np.ptp(self.view, axis=1)
        distance = np.linspace(0.04, 1, 25)
        rays = (points[:, :2] + distance[:, None, None] * toward).reshape(-1, 2)
        z = self._z_at(rays).reshape(len(distance), -1)
        return float((z > points[:, 2] + distance[:, None] * rise).any(axis=0).mean())


def compute_landscape(
    surface: LossSurface, runs: Mapping[str, Result], limits: Matrix | None, free: Mask, window: Window
) -> Landscape:
    """`limits` holds the lower and upper bound of each `free` variable."""
    bounded_runs = [run for run in runs.values() if run.verdict not in DIVERGENT_REACH] or list(runs.values())
    best = min(bounded_runs, key=lambda run: (not run.success, run.fun))
    points = np.vstack([points_to_show(run, surface) for run in bounded_runs])
    anchor = best.flat_x if best.verdict != "unbounded" else points_to_show(best, surface)[-1]
    plane = choose_plane(surface, points, anchor, free)
    view = choose_view(surface, plane, plane.places(surface, points), plane.places(surface, anchor[None])[0])
    if limits is not None and plane.axes is None:
        view = np.clip(view, *(limits + np.outer(np.ptp(view, axis=1), [-0.06, 0.06])).T[:, :, None])
    for axis, chosen in zip(view, window[:2], strict=False):
        axis[:] = chosen or axis
    side = window.resolution or surface.resolution(anchor) * (5 if len(view) == 1 else 1)
    grid = [np.linspace(low, high, side) for low, high in view]
    places = _every_place(grid)
    values = surface.values(plane.frame, places)
    allowed = np.isfinite(values)
    if limits is not None and plane.axes is None:
        # One cell beyond a bound stays, so that the surface reaches a path along the bound.
        allowed &= inside(places, limits + np.outer(np.ptp(view, axis=1) / (side - 1), [-1, 1]))
    values = np.where(allowed, values, np.nan).reshape((side,) * len(grid))
    trajectories = {
        label: _trajectory(run, plane.places(surface, run.history.path), view) for label, run in runs.items()
    }
    on_path = [
        each.loss[inside(each.places, view)] if plane.axes is None else _interpolate(grid, values, each.places, view)
        for each in trajectories.values()
    ]
    scale = ValueScale.choose(values, np.concatenate(on_path), 0.12 if len(grid) == 2 else 0.01)
    return Landscape(plane, view, grid, values, trajectories, scale)


def _interpolate(grid: list[Vector], table: Matrix, places: Matrix, view: Matrix) -> Vector:
    """Linear interpolation, with NaN outside `view`."""
    from scipy.ndimage import map_coordinates

    cells = [np.interp(column, axis, np.arange(len(axis))) for axis, column in zip(grid, places.T, strict=True)]
    return np.where(inside(places, view), map_coordinates(table, cells[::-1], order=1, mode="nearest"), np.nan)


def _every_place(grid: list[Vector]) -> Matrix:
    return np.stack(np.meshgrid(*grid), axis=-1).reshape(-1, len(grid))


def _trajectory(run: Result, places: Matrix, view: Matrix) -> Trajectory:
    history, leaves = run.history, False
    if run.verdict in DIVERGENT_REACH:
        leaves, places = not inside(places, view).all(), cut_at_edge(places, view)
    iteration = history.path_iteration[: len(places)]
    loss = history.loss[np.searchsorted(history.iteration, iteration)]
    if leaves:
        loss[-1] = np.nan
    return Trajectory(iteration, places, loss, leaves)
