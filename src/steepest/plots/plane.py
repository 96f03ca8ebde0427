"""The line or plane on which a run is drawn, and the part of it that is in view."""

from dataclasses import dataclass

import numpy as np

from steepest.arrays import Mask, Matrix, Vector
from steepest.core.result import Result
from steepest.core.verdict import Verdict
from steepest.plots.surface import LossSurface

# A run that diverges or is unbounded is followed for this many times the length of its early moves.
DIVERGENT_REACH = {Verdict.DIVERGED: 3.0, Verdict.UNBOUNDED: 30.0}
FARTHEST = 1e100
MARGIN = 0.3
# Distances to probe, as shares of a size: finely at first, and then down to the rounding.
PROBE_DISTANCES = np.concatenate([np.geomspace(1, 1e-2, 14), np.geomspace(3e-3, 1e-15, 20)])


@dataclass(frozen=True)
class Plane:
    """The points `frame[0] + place @ frame[1:]`. `axes` are those directions, standardised and orthonormal.

    With one or two free variables there are no `axes`, and a place holds their values.
    `share` is the part of the path's squared distance from `frame[0]` that lies in the plane.
    """

    frame: Matrix
    axes: Matrix | None = None
    share: float = 1.0

    def places(self, surface: LossSurface, path: Matrix) -> Matrix:
        if self.axes is None:
            return path[:, self.frame[1:].argmax(axis=1)]
        return np.array([self.axes @ surface.standardise(x - self.frame[0]) for x in path])


def points_to_show(result: Result, surface: LossSurface) -> Matrix:
    """The path, or only its beginning if it diverges, since the rest would shrink that to a dot."""
    history = result.history
    if result.verdict not in DIVERGENT_REACH:
        return history.path
    distances = np.array([np.linalg.norm(surface.standardise(x - history.path[0])) for x in history.path])
    if result.verdict is Verdict.DIVERGED:
        best = np.searchsorted(history.path_iteration, history.iteration[np.argmin(history.loss)])
        early = distances[: max(int(best), 1) + 1].max()
    else:
        early = max(distances[:2].max(), np.linalg.norm(surface.standardise(history.path[0])))
    near = distances <= np.fmin(DIVERGENT_REACH[result.verdict] * early, FARTHEST)
    return history.path[np.logical_and.accumulate(near)]


def choose_plane(surface: LossSurface, points: Matrix, anchor: Vector, free: Mask) -> Plane:
    """The plane through `anchor` that is nearest to `points`, and along which only `free` variables move."""
    if free.sum() <= 2:
        units = (np.eye(1, anchor.size, index) for index in np.flatnonzero(free).tolist())
        return Plane(np.vstack([np.where(free, 0.0, anchor), *units]))
    offsets = np.array([surface.standardise(x - anchor) for x in points])
    _, lengths, directions = np.linalg.svd(offsets, full_matrices=False)
    axes = directions[:2][lengths[:2] > 1e-9 * lengths[0]]
    while len(axes) < 2:
        # A straight path leaves a direction open, so take the variable that has the least part in it.
        spare = np.eye(1, anchor.size, int(np.argmin(np.where(free, np.abs(axes).sum(axis=0), np.inf))))[0]
        spare -= axes.T @ (axes @ spare)
        axes = np.vstack([axes, spare / np.linalg.norm(spare)])
    axes *= np.where(axes @ offsets[0] > 0, -1.0, 1.0)[:, None]
    share = float(np.sum((lengths[:2] / np.linalg.norm(lengths)) ** 2)) if lengths[0] else 1.0
    return Plane(np.vstack([anchor, *map(surface.restore, axes)]), axes, share)


def choose_view(surface: LossSurface, plane: Plane, places: Matrix, centre: Vector) -> Matrix:
    """A `(low, high)` for each axis that holds `places`, and enough around `centre` to show its basin."""
    low, high = places.min(axis=0), places.max(axis=0)
    level, *ends = surface.values(plane.frame, np.array([centre, places[0], places[-1]]))
    sizes = np.maximum(np.abs(centre), (high - low).max())
    if (high - low).max() <= 1e-12 * np.abs(centre).max():
        room = np.tile(np.where(sizes > 0, sizes, 1.0), (2, 1))
    else:
        room = _room(surface, plane, centre, sizes, level, 0.5 * max(abs(end - level) for end in ends))
    low, high = low - MARGIN * (high - low), high + MARGIN * (high - low)
    return np.column_stack([np.minimum(low, centre - room[0]), np.maximum(high, centre + room[1])])


def _room(surface: LossSurface, plane: Plane, centre: Vector, sizes: Vector, level: float, change: float) -> Matrix:
    """How far down and up each axis, at most about its size, the value stays within `change` of `level`."""
    # A single variable has the whole width to itself, and can afford to show more.
    single = centre.size == 1
    distances, rooms = (2.5 if single else 0.7) * PROBE_DISTANCES, []
    for move, size in zip(np.diag(sizes), sizes, strict=True):
        values = surface.values(plane.frame, centre + np.outer([-distances, distances], move)).reshape(2, -1)
        room = np.array([distances[side].min(initial=distances[0]) for side in np.abs(values - level) > change])
        room = np.minimum(room, room.min() * (4 if single else 1))
        # A little of where the function is undefined is enough.
        undefined = np.array([distances[side].min(initial=np.inf) for side in np.isnan(values)])
        rooms.append(size * np.clip(undefined, room.min() / 4, room))
    return np.array(rooms).T


def cut_at_edge(places: Matrix, view: Matrix) -> Matrix:
    """`places` as far as the point where they first leave the view."""
    outside = np.flatnonzero(~inside(places, view))
    if not outside.size or not outside[0]:
        return places
    last, move = places[outside[0] - 1], places[outside[0]] - places[outside[0] - 1]
    reach = np.nanmin(np.abs((np.where(move > 0, view[:, 1], view[:, 0]) - last) / move))
    return np.vstack([places[: outside[0]], np.clip(last + reach * move, *view.T)])


def inside(places: Matrix, view: Matrix) -> Mask:
    low, high = view.T
    return np.asarray(((places >= low) & (places <= high)).all(axis=1))
