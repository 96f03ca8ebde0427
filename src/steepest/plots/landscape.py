"""The loss on a grid with the paths over it: computed once, and drawn by either library."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np

from steepest.arrays import Indices, Matrix, Vector
from steepest.core.result import Result
from steepest.lazy import cached_property
from steepest.plots.ground import Ground
from steepest.plots.heights import Heights
from steepest.plots.plane import RUNAWAY_REACH, Plane, choose_plane, choose_view, cut_at_edge, inside, points_to_show
from steepest.plots.window import Window

DRAPE_POINTS = 1500
ELEVATIONS = 30.0, 40.0, 50.0
AZIMUTHS = -60.0, -120.0, -30.0, -150.0, 60.0, 120.0, 30.0, 150.0
# The height of the 3D box, whose sides are 1.
BOX_HEIGHT = 0.62


@dataclass(frozen=True)
class Track:
    """A run's path on the plane. If it `leaves`, its last place is where it crosses the edge of the view."""

    iteration: Indices
    places: Matrix
    loss: Vector
    leaves: bool


@dataclass(frozen=True)
class Landscape:
    """`values[j, i]` is the loss at `(grid[0][i], grid[1][j])`, or NaN. One variable has one axis."""

    plane: Plane
    view: Matrix
    grid: list[Vector]
    values: Matrix
    tracks: dict[str, Track]

    @property
    def projected(self) -> bool:
        return self.plane.axes is not None

    @cached_property
    def scale(self) -> Heights:
        on_path = [track.loss[inside(track.places, self.view)] for track in self.tracks.values()]
        known = np.concatenate(on_path)
        if self.projected:
            known = self._interpolate(self.values, np.vstack([track.places for track in self.tracks.values()]))
        return Heights.choose(self.values, known, 0.12 if len(self.grid) == 2 else 0.01)

    @cached_property
    def heights(self) -> Matrix:
        return self.scale.of(self.values)

    @property
    def visible_curve(self) -> Vector:
        """The heights of one variable's curve, broken where a pole is cut off."""
        beyond = (self.values < self.scale.floor) | (self.values > self.scale.ceiling)
        return np.where(beyond, np.nan, self.heights)

    def _interpolate(self, table: Matrix, places: Matrix) -> Vector:
        from scipy.ndimage import map_coordinates

        shares = (places - self.view[:, 0]) / np.ptp(self.view, axis=1)
        cells = np.clip(shares, 0, 1) * (len(table) - 1)
        found = map_coordinates(table, cells.T[::-1], order=1, mode="nearest")
        return np.where(inside(places, self.view), found, np.nan)

    def on_surface(self, track: Track) -> Matrix:
        """The track's places with their heights. Those out of view have none."""
        heights = self._interpolate(self.heights, track.places)
        if not self.projected:
            exact = inside(track.places, self.view) & np.isfinite(track.loss)
            heights = np.where(exact, self.scale.of(track.loss), heights)
        return np.column_stack([track.places, heights])

    def draped(self, track: Track) -> tuple[Vector, Matrix]:
        """Iterations and points of a line through the steps that goes over any hill between them."""
        steps = self.on_surface(track)
        count = len(steps)
        along = np.linspace(0, count - 1, (count - 1) * int(np.clip(DRAPE_POINTS // count, 1, 24)) + 1)
        iteration, *line = (np.interp(along, np.arange(count), each) for each in (track.iteration, *steps.T))
        points = np.column_stack(line)
        points[:, 2] = np.fmax(points[:, 2], self._interpolate(self.heights, points[:, :2]))
        return iteration, points

    @cached_property
    def camera(self) -> tuple[float, float]:
        """The elevation and azimuth, in degrees, from which hills hide least of the paths and surface."""
        paths = np.vstack([self.draped(track)[1] for track in self.tracks.values()])
        paths = paths[:: 1 + len(paths) // 300]
        spots = _every_place([axis[:: 1 + len(axis) // 12] for axis in self.grid])
        spots = np.column_stack([spots, self._interpolate(self.heights, spots)])

        def fault(camera: tuple[float, float]) -> float:
            unusual = 0.12 * ELEVATIONS.index(camera[0]) + 0.01 * AZIMUTHS.index(camera[1])
            return self._hidden(paths, *camera) + self._hidden(spots, *camera) + unusual

        return min(product(ELEVATIONS, AZIMUTHS), key=fault)

    def _hidden(self, points: Matrix, elevation: float, azimuth: float) -> float:
        # From a little lower than the eye, so that a slope seen edge-on counts as hidden too.
        angle, rise = np.radians(azimuth), np.tan(np.radians(elevation - 8)) / BOX_HEIGHT
        toward = np.array([np.cos(angle), np.sin(angle)]) * np.ptp(self.view, axis=1)
        gone = np.linspace(0.04, 1, 25)
        rays = (points[:, :2] + gone[:, None, None] * toward).reshape(-1, 2)
        hills = self._interpolate(self.heights, rays).reshape(len(gone), -1)
        return float((hills > points[:, 2] + gone[:, None] * rise).any(axis=0).mean())


def survey(ground: Ground, runs: Mapping[str, Result], limits: Matrix | None, window: Window) -> Landscape:
    """`limits` holds each variable's lower and upper bound."""
    settled = [run for run in runs.values() if run.verdict not in RUNAWAY_REACH] or list(runs.values())
    best = min(settled, key=lambda run: (not run.success, run.fun))
    points = np.vstack([points_to_show(run, ground) for run in settled])
    anchor = best.flat_x if best.verdict != "unbounded" else points_to_show(best, ground)[-1]
    plane = choose_plane(ground, points, anchor)
    view = choose_view(ground, plane, plane.places(ground, points), plane.places(ground, anchor[None])[0])
    if limits is not None and plane.axes is None:
        view = np.clip(view, *(limits + np.outer(np.ptp(view, axis=1), [-0.06, 0.06])).T[:, :, None])
    for axis, chosen in zip(view, window[:2], strict=False):
        axis[:] = chosen or axis
    side = window.resolution or ground.resolution(anchor) * (5 if anchor.size == 1 else 1)
    grid = [np.linspace(low, high, side) for low, high in view]
    places = _every_place(grid)
    values = ground.values(plane.frame, places)
    allowed = np.isfinite(values)
    if limits is not None and plane.axes is None:
        # One cell beyond a bound stays, so that a path along the bound has ground beneath it.
        allowed &= inside(places, limits + np.outer(np.ptp(view, axis=1) / (side - 1), [-1, 1]))
    values = np.where(allowed, values, np.nan).reshape((side,) * len(grid))
    tracks = {label: _track(run, plane.places(ground, run.history.path), view) for label, run in runs.items()}
    return Landscape(plane, view, grid, values, tracks)


def _every_place(grid: list[Vector]) -> Matrix:
    return np.stack(np.meshgrid(*grid), axis=-1).reshape(-1, len(grid))


def _track(run: Result, places: Matrix, view: Matrix) -> Track:
    history, leaves = run.history, False
    if run.verdict in RUNAWAY_REACH:
        leaves, places = not inside(places, view).all(), cut_at_edge(places, view)
    iteration = history.path_iteration[: len(places)]
    loss = history.loss[np.searchsorted(history.iteration, iteration)]
    if leaves:
        loss[-1] = np.nan
    return Track(iteration, places, loss, leaves)
