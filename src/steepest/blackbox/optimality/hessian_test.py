"""The second-order test: along which eigenvectors the function really is the upward parabola that they predict.

A positive eigenvalue alone proves nothing, since `x³` and `exp(-x)` have one wherever a run stops on them. So value
and slopes are probed on both sides, well beyond the predicted minimum.
"""

import numpy as np

from steepest.arrays import Mask, Matrix, Vector
from steepest.blackbox.curvature import uneven
from steepest.blackbox.eigenpairs import Eigenpairs
from steepest.blackbox.smooth import SmoothObjective
from steepest.core.objective import Point

# A probe should rise by this many times the noise, and the decrease that Newton's step still promises.
RISE = 200.0
AGREEMENT, CLOSE_AGREEMENT = 0.25, 0.03
# The share of the variables' sizes beyond which no function is expected to be a parabola.
NEAR = 1e-3
# Eigenvalues below this are probed one by one, since errors in the others would swamp them in a mixture.
WEAK = 1e-4
MOST_PROBED_ALONE = 25


class HessianTest:
    """Probes around `point`, where the value has this much `noise`."""

    def __init__(self, objective: SmoothObjective, point: Point, noise: float) -> None:
        self.objective, self.point, self.noise = objective, point, noise
        self.sizes = objective.sizes(point)

    def confirms_all(self, pairs: Eigenpairs) -> bool:
        """Whether one probe on each side, along a mixture of the directions, bears them all out.

        The noise need not have been measured: values that agree show that it is smaller than the rise.
        """
        lengths, reach = self._lengths(pairs), self._reach(pairs)
        hidden_noise = 1e-12 * self.objective.progress(self.point) or np.inf
        lengths = np.maximum(lengths, np.minimum(1e-6 / reach, np.sqrt(abs(hidden_noise) / pairs.values)))
        return bool(self._probe(pairs, lengths * self._mixture(pairs))[0].all())

    def positive_subspace(self, pairs: Eigenpairs) -> tuple[Eigenpairs, Mask]:
        """Better pairs, from the gradients that the probes meet, and those along which a positive value holds."""
        objective = self.objective
        lengths = self._lengths(pairs, 0.0 if objective.exact_gradient else pairs.error)
        holds, bowls, rows = self._probe_each(pairs, lengths, suspects=0)
        if not ((holds | bowls).all() or objective.exact_hessian) and objective.dense:
            better = pairs.remeasured(~holds, rows[~holds])
            # A curvature that the probes did not find shows how wrong the others may be.
            error = np.max(np.abs(pairs.values) - np.abs(rows.diagonal()))
            suspects = max(np.sum(~holds), min(np.sum(better.values < error), MOST_PROBED_ALONE))
            confirmed = self._probe_each(better, 1.7 * self._lengths(better), suspects=int(suspects))[0]
            if confirmed.sum() >= max(holds.sum(), 1):
                pairs, holds = better, confirmed
        # A curvature must show above the noise, or where slopes vouch for it, above the rounding of the progress.
        unseen = min(self.noise, objective.precision * objective.progress(self.point))
        faintest = 2 * (unseen if objective.exact_gradient else self.noise) * (self._reach(pairs) / (100 * NEAR)) ** 2
        least = objective.precision if objective.dense else pairs.error
        return pairs, holds & (pairs.values > np.maximum(faintest, least))

    def _probe_each(self, pairs: Eigenpairs, lengths: Vector, suspects: int) -> tuple[Mask, Mask, Matrix]:
        """The pairs that hold, those that rise too fast to, and the Hessian's rows. The lowest are `suspects`."""
        rows = np.diag(pairs.values)
        weak = (np.abs(pairs.values) < max(WEAK, pairs.error)) | (np.arange(len(pairs)) < suspects)
        holds, mixture = ~weak, lengths * self._mixture(pairs)
        if holds.any() and not (agree := self._probe(pairs, holds * mixture)[0]).all():
            # One bad direction can spoil the mixture for others, so those that agreed are tried again without it.
            holds &= agree[1:]
            holds &= holds.any() and self._probe(pairs, holds * mixture)[0].all()
        bowls = ~holds
        for index in np.flatnonzero(~holds)[:MOST_PROBED_ALONE]:
            steps = lengths * (np.arange(len(pairs)) == index)
            if self._rises_faster(steps @ pairs.directions):
                continue
            bowls[index] = False
            agree, change = self._probe(pairs, steps)
            if np.isfinite(change).all():
                rows[index] = change / lengths[index]
            holds[index] = agree.all()
        # Directions that each curve upward can still be mixtures of a level one with others.
        # Those that were probed together hold only to within twice the agreement, so no less proves anything.
        measured = rows / np.sqrt(np.abs(pairs.values)) / np.sqrt(np.abs(pairs.values))[:, None]
        while holds.any():
            values, vectors = np.linalg.eigh(measured[holds][:, holds], "U")
            if values[0] > 2 * AGREEMENT:
                break
            holds[np.flatnonzero(holds)[np.abs(vectors[:, 0]).argmax()]] = False
        return holds, bowls, rows

    def _rises_faster(self, move: Vector) -> bool:
        """Whether two values show a rise too fast for any parabola, which spares two gradients by differences."""
        objective, point = self.objective, self.point
        if objective.exact_gradient:
            return False
        slope = point.gradient @ move
        half, whole = (objective.value_near(point.x, point.x + t * move) - point.value - t * slope for t in (-0.5, -1))
        return bool(whole > 8 * (abs(half) + self.noise))

    def _reach(self, pairs: Eigenpairs) -> Vector:
        reach: Vector = np.abs(pairs.directions / self.sizes).max(axis=1)
        return reach

    def _lengths(self, pairs: Eigenpairs, least_curvature: float = 0.0) -> Vector:
        objective, reach, curvatures = self.objective, self._reach(pairs), np.abs(pairs.values)
        gradient = objective.present(self.point).gradient
        rise, slopes = RISE * self.noise, pairs.directions @ gradient
        # Exact slopes can testify alone where a large constant drowns the values.
        longest = (NEAR if objective.exact_gradient else 100 * NEAR) / reach
        lengths = np.fmin(np.sqrt(2 * rise / np.maximum(curvatures, least_curvature)), longest)
        # Beside a bent valley, or on a tail, the curvature lasts only as far as the decrease that is left.
        remaining = np.maximum(pairs.resolved().newton(gradient)[1], 0.5 * slopes**2 / curvatures)
        beyond_minimum = np.fmin(np.sqrt(2 * RISE * remaining / curvatures), 1 / reach)
        # A weak curvature shows in the gradient only over a step that is longer than usual.
        shortest = np.where(curvatures < WEAK, objective.precision ** (1 / 3), 4 * objective.precision**0.7) / reach
        chosen: Vector = np.max([lengths, shortest, np.where(curvatures > 0, beyond_minimum, 0.0)], axis=0)
        return chosen

    def _mixture(self, pairs: Eigenpairs) -> Vector:
        """Each part goes the way of Newton's step, or the parts could cancel in the one variable that still moves."""
        slopes, weights = pairs.directions @ self.point.gradient, uneven(len(pairs))
        mixture: Vector = np.copysign(weights, np.where(slopes == 0, weights, slopes))
        return mixture

    def _probe(self, pairs: Eigenpairs, steps: Vector) -> tuple[Mask, Vector]:
        """Whether the value and each slope are as predicted `steps` along the directions, and the slopes' change.

        Next to a bound, the probes are centred just far enough inside it.
        """
        objective, point, move = self.objective, self.point, steps @ pairs.directions
        if (box := objective.interior(point.x)) is not None:
            centre = np.minimum(np.maximum(point.x, box.lower + np.abs(move)), box.upper - np.abs(move))
            point = point if np.array_equal(centre, point.x) else objective.evaluate(box.clip(centre))
        slopes, turn = pairs.directions @ point.gradient, pairs.values * steps
        agree, changes = np.ones(1 + len(pairs), bool), []
        # A level valley that bends rises as the fourth power, which can fit at one length but not at two.
        for side in 0.5, -1.0:
            near = objective.evaluate(objective.short_of_bounds(self.point.x, point.x + side * move))
            changes.append((pairs.directions @ near.gradient - slopes) / side)
            surprise = near.value - point.value - side * slopes @ steps - 0.5 * side**2 * turn @ steps
            agree[0] &= abs(surprise) <= AGREEMENT * 0.5 * side**2 * np.abs(turn) @ np.abs(steps) + 2 * self.noise
            agree[1:] &= (
                np.abs(changes[-1] - turn) < (CLOSE_AGREEMENT if pairs.inferred else 2 * AGREEMENT) * np.abs(turn)
            ) | (steps == 0)
        return agree, (2 * changes[0] + changes[1]) / 3
