"""The yardsticks by which profiles judge a point whose curvature holds in only some directions."""

from functools import partial

import numpy as np

from steepest.arrays import Vector
from steepest.blackbox.curvature import even_sizes
from steepest.blackbox.eigenpairs import Eigenpairs
from steepest.blackbox.noise import measure_noise
from steepest.blackbox.optimality.newton_step import newton_step
from steepest.blackbox.scales import typical
from steepest.blackbox.tolerance import Tolerance, invisible_decrease
from steepest.core.objective import Point

# The budget of calls for each side of a profile, with a gradient and without, unless half the descent's are more.
LEAST_CALLS, LEAST_CALLS_WITHOUT_GRADIENT = 120, 600


class Valley:
    """What is known at `base`, the lowest point within the `positive` subspace, before the `null` one is explored.

    A change of up to `margin` may be noise, or the rest of the way into a minimum. The function has been seen to
    respond by about `energy`, and by `signal` times its noise. Each variable has a size in `sizes`, a weight in angles
    and projections in `scale`, and the share of its own direction that lies in the null space in `shares`.
    """

    def __init__(self, tolerance: Tolerance, base: Point, positive: Eigenpairs, null: Eigenpairs) -> None:
        self.objective = objective = tolerance.objective
        self.base, self.positive = base, positive
        self.shares: Vector = ((null.directions * null.scale) ** 2).sum(axis=0)
        noise = objective.noise or objective.rounding(base)
        stiffest = float(np.max(null.scale * objective.sizes(base)) ** 2)
        energy = abs(objective.progress(base)) or 1e-2 * abs(base.value) or stiffest * bool(positive)
        if objective.dense and energy > 1e6 * noise:
            self._size_small_variables(energy)
        sizes = objective.sizes(base) if objective.dense else even_sizes(objective, base)
        self.sizes = np.maximum(sizes, 0.1 * objective.scales.extent)
        self.scale = np.maximum(null.scale, 0.1 * typical(null.scale * self.sizes) / self.sizes)
        if positive and objective.noise > 16 * objective.precision * abs(base.value):
            # Rounding is less along the floor of a valley than up its sides.
            noise = min(noise, measure_noise(objective, base, null.directions.sum(axis=0)))
        # A run that began at its end has no progress to show how the function responds.
        self.signal = float(max(energy, min(stiffest, abs(base.value))) / (noise or 1e-300))
        # The whole decrease counts here, or a tail would be followed until it underflows.
        invisible = invisible_decrease(max(energy, objective.start_value - base.value))
        self.energy, self.margin = max(energy, 1e6 * invisible), self._doubt(tolerance, noise) + invisible
        least = LEAST_CALLS if objective.exact_gradient else LEAST_CALLS_WITHOUT_GRADIENT
        self.budget = max(least, objective.evaluations // 2)

    def length(self, step: Vector) -> float:
        return float(np.abs(step / self.sizes).max())

    def _size_small_variables(self, energy: float) -> None:
        """A variable next to zero is sized by its effect, unless its own curvature shows that its units are small."""
        objective, base = self.objective, self.base
        faint = (self.shares > 0.5) | ((self.positive.scale * objective.sizes(base)) ** 2 < 1e-6 * energy)
        small = objective.scales.next_to_zero(base.x) & (self.shares > 1e-6) & faint
        objective.scales.size_by_value(base, small, energy, partial(objective.value_near, base.x))

    def _doubt(self, tolerance: Tolerance, noise: float) -> float:
        """How far `base` may seem to lie above the floor."""
        left = newton_step(self.objective, self.base, self.positive)[1]
        if self.objective.dense:
            return 1e-300 + 4 * (noise + left)
        # The few directions at hand show only part of the decrease that is left.
        doubt = 1e-300 + 4 * noise + 100 * left
        return doubt + min(1e3 * doubt, tolerance.threshold(self.base))
