"""Variables on a bound with next to no slope to hold them there, which may hide a way down."""

from typing import TYPE_CHECKING

import numpy as np

from steepest.arrays import Mask
from steepest.blackbox.curvature import uneven
from steepest.blackbox.optimality.terrain import LOST_IN_NOISE, Finding, Terrain

if TYPE_CHECKING:
    from steepest.blackbox.smooth import SmoothObjective

MOST_RELEASED = 8
# Shares of the variables' sizes.
INWARD_STEP = 1e-2
RELEASES = 1e-4, 1e-3, 1e-2, 0.1, 1.0


def find_loose(objective: "SmoothObjective", finding: Finding) -> Mask:
    """The variables on a bound whose slope is lost in noise, or turns or changes tenfold just inside it."""
    point, box = finding.point, objective.proximal
    if box is None or not (bound := ~box.free(point.x) & (box.lower < box.upper)).any():
        return np.zeros(point.x.size, bool)
    lengths = 0.5 * INWARD_STEP * np.abs(uneven(point.x.size)) * objective.sizes(point)
    inner = objective.evaluate(objective.inside(point.x + objective.away_from_bounds(point, lengths))).gradient
    slopes = np.abs(point.gradient)
    faint = slopes * objective.curvature_steps(point, central=True) <= LOST_IN_NOISE * finding.noise
    loose: Mask = bound & (faint | (np.sign(inner) != np.sign(point.gradient)) | (np.abs(inner) > 10 * slopes))
    return loose


def release(objective: "SmoothObjective", finding: Finding, loose: Mask) -> None:
    """Make a saddle of a minimum if the value falls as one of the `loose` variables leaves its bound."""
    point = finding.point
    inwards = objective.away_from_bounds(point, objective.sizes(point))
    for index in np.flatnonzero(loose)[:MOST_RELEASED]:
        for share in RELEASES:
            x = point.x.copy()
            x[index] += share * inwards[index]
            here = objective.evaluate(objective.inside(x))
            if not (here.finite and here.value <= point.value + 10 * finding.noise):
                break
            if here.value < finding.clearly_lower:
                finding.terrain = Terrain.SADDLE
                finding.note_lower(here)
                return
