"""Newton's step along some eigenpairs of the Hessian, within the bounds."""

import numpy as np

from steepest.arrays import Vector
from steepest.blackbox.eigenpairs import Eigenpairs
from steepest.blackbox.smooth import SmoothObjective
from steepest.core.objective import Point
from steepest.solvers.box_step import box_step


def newton_step(objective: SmoothObjective, point: Point, pairs: Eigenpairs) -> tuple[Vector, float]:
    """The step and the decrease that it promises. Cut off at a bound, it might not lead down, so it is bent."""
    box, present = objective.proximal, objective.present(point).gradient
    step, remaining = pairs.newton(present)
    if box is None or not objective.dense or box.holds(point.x + step):
        return step, remaining
    # The directions that the pairs leave out are given a unit curvature and no slope.
    dual = pairs.directions * pairs.scale**2
    matrix = np.diag(pairs.scale**2) + (dual.T * (np.maximum(np.abs(pairs.values), 1e-14) - 1)) @ dual
    gradient = pairs.directions @ present @ dual + (point.gradient - present)
    if np.isnan(bent := box_step(matrix, point.x, gradient, box)).any():
        return step, remaining
    return bent, max(-float(bent @ (gradient + 0.5 * matrix @ bent)), 0.0)
