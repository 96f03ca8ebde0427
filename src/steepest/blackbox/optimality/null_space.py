"""What a stationary point is, where the Hessian test has confirmed the curvature in only some directions."""

import math

import numpy as np

from steepest.arrays import Vector
from steepest.blackbox.eigenpairs import Eigenpairs
from steepest.blackbox.noise import NOISY
from steepest.blackbox.optimality.finding import MINIMA, Finding, Kind
from steepest.blackbox.optimality.profile import NEARBY, WELL_AWAY, WIDE, Profile
from steepest.blackbox.optimality.valley import Valley
from steepest.blackbox.tolerance import Tolerance
from steepest.core.objective import Point

FLATTEST, RESCALINGS = 2, 12
FIRST_STRIDE = 1e-4
# Level ground is plain only where the function has responded by this many times its noise.
PLAIN_SIGNAL = 1e5
_WORST_FIRST = Kind.EDGE, Kind.JUMP, Kind.KINK, Kind.PLATEAU, *MINIMA


class NullSpace:
    """The `null` directions at `base`, which is the lowest point known within the `positive` subspace.

    Profiles note the `lowest` point that they meet, whether level ground `has_end`, and a `level_way` along it.
    """

    def __init__(self, tolerance: Tolerance, base: Point, positive: Eigenpairs, null: Eigenpairs) -> None:
        self.tolerance, self.objective, self.base, self.null = tolerance, tolerance.objective, base, null
        self.valley, self.lowest = Valley(tolerance, base, positive, null), base
        # The more dimensions a valley has, the less of it one long curve shows.
        self.allowance = self.valley.budget / len(null)
        self.has_end = False
        self.level_way: Vector | None = None

    def is_plain_valley(self, finding: Finding) -> bool:
        """Whether rough profiles find nothing but level ground. If so, that is the finding."""
        if self.valley.signal < PLAIN_SIGNAL:
            return False
        for count, direction in enumerate(self._directions()[:2]):
            allowance = 0 if count else self.allowance / 2
            sides = (Profile(self.valley, way, NEARBY, allowance, rough=True) for way in (direction, -direction))
            if not all(side.stays_level() for side in sides) or self.objective.saturates(self.base, direction):
                return False
        if self._response_elsewhere() is not None:
            return False
        finding.kind, finding.direction, finding.nullity = Kind.NON_ISOLATED_MINIMUM, direction, len(self.null)
        return True

    def classify(self, finding: Finding) -> None:
        """Profile two generic directions and, unless those are level, the flattest ones."""
        found: dict[Kind, Vector] = {}
        finding.nullity = len(self.null)
        last_call = self.objective.evaluations + 4 * self.valley.budget
        for count, direction in enumerate(self._directions()):
            kind = self._profile(finding, direction, 0 if Kind.NON_ISOLATED_MINIMUM in found else self.allowance)
            if finding.lower is not None:
                return
            found.setdefault(kind, direction)
            # A direction of clearly negative curvature deserves its own profile, whatever the generic ones showed.
            level = kind is Kind.NON_ISOLATED_MINIMUM and self.null.values[0] > -0.1
            if count and (level or kind is Kind.PLATEAU or self.objective.evaluations > last_call):
                break
        finding.kind = next(kind for kind in _WORST_FIRST if kind in found)
        finding.direction = found[finding.kind]
        if finding.kind is Kind.NON_ISOLATED_MINIMUM and not self.has_end:
            finding.kind = self._kind_of_endless_ground(finding)
        elif finding.kind is Kind.KINK and len(self.null) == 1:
            # Every other direction is smooth, so no way down can hide along the kink.
            finding.kind = Kind.KINKED_MINIMUM

    def level_point(self) -> Point | None:
        """A point a little way onto level ground that has been profiled, if it has no slope at all."""
        if self.level_way is None:
            return None
        objective, x = self.objective, self.base.x
        point = objective.evaluate(objective.short_of_bounds(x, x + WIDE * self.level_way))
        return point if point.value <= self.base.value and not point.gradient.any() else None

    def _directions(self) -> list[Vector]:
        """The one most nearly away from the origin, as tails and plateaus lie; a random one; and the flattest."""
        valley = self.valley
        units = np.array([row / valley.length(row) for row in self.null.directions])
        if len(units) == 1:
            return list(units)
        weighted = np.nan_to_num(np.vstack([units, self.base.x]) * valley.scale).clip(-1e150, 1e150)
        outward = np.linalg.lstsq(weighted[:-1].T, weighted[-1])[0] @ units
        rng, positive = np.random.default_rng(0), valley.positive
        if len(units) + len(positive) == np.count_nonzero(moved := units.any(axis=0) | positive.directions.any(axis=0)):
            # One variable with no curvature at all can swamp every null direction, but not what the others leave.
            mixture = rng.standard_normal(moved.size) * moved * valley.sizes
            mixture -= positive.coordinates(mixture) @ positive.directions
        else:
            mixture = rng.standard_normal(len(units)) @ units
        generic = [outward, mixture] if valley.length(outward) > WIDE else [mixture]
        return [direction / valley.length(direction) for direction in (*generic, *units[:FLATTEST])]

    def _profile(self, finding: Finding, direction: Vector, allowance: float) -> Kind:
        objective, base, valley = self.objective, self.base, self.valley
        # The first stride is where the measured curvature would just show, if that is near.
        shows = float(np.sqrt(valley.margin / (np.abs(self.null.values) @ self.null.coordinates(direction) ** 2)))
        # A variable may have come from much further away than the features that are left to see.
        shows = min(shows, FIRST_STRIDE / np.abs(direction / objective.sizes(base)).max())
        first = max(min(FIRST_STRIDE, shows), float(4 / np.abs(direction / objective.shortest_steps(base)).max()))
        downhill = -direction if base.gradient @ direction > 0 else direction
        sides = [Profile(valley, way, first, allowance) for way in (downhill, -downhill)]
        for side in sides:
            side.follow()
            while side.lowest is not base:
                if not self._is_negligible(side):
                    return self._falls(finding, side.lowest, far=side.width > 10 * WIDE)
                # That was only the rest of the way into this minimum.
                self.lowest = min(self.lowest, side.lowest, key=lambda point: point.value)
                valley.margin, side.lowest = valley.margin + 2 * (base.value - side.lowest.value), base
                if side.wall is None:
                    side.follow()
        self.level_way = next((side.direction for side in sides if side.width > WIDE), self.level_way)
        return self._kind_of_ground(finding, sides, direction)

    def _kind_of_ground(self, finding: Finding, sides: list[Profile], direction: Vector) -> Kind:
        """What a profile shows that falls on neither side."""
        objective, base, first = self.objective, self.base, sides[0].first
        rises = {side: side.wall.rise for side in sides if side.wall is not None}
        for side, rise in rises.items():
            # A value may overflow some way up a steep bowl, but is not undefined there.
            if not rise < math.inf and side.width < (WIDE if math.isnan(rise) else first):
                return Kind.EDGE
        narrowest, widest = sorted(side.width for side in sides)
        # The sides of a bowl emerge from the noise by degrees, unlike the ends of a level floor.
        bowl = all(side.rises and side.width < max(WIDE, 0.9 * side.last.distance) for side in sides)
        if bowl or widest < WIDE:
            finding.resolution = max(finding.resolution, narrowest / 2)  # Level ground is four noises deep.
        if (reach := max(first, *(side.last.distance for side in sides))) <= FIRST_STRIDE:
            # Away from a bound the value may rise in proportion to the distance, with no kink.
            return self._kind_of_rise(direction * reach) if len(rises) == 2 else Kind.DEGENERATE_MINIMUM
        if widest >= WIDE and objective.saturates(base, direction):
            return Kind.PLATEAU
        if widest < (WELL_AWAY if bowl else WIDE):
            return Kind.DEGENERATE_MINIMUM
        kind = Kind.DEGENERATE_MINIMUM if bowl else Kind.NON_ISOLATED_MINIMUM
        if self.valley.signal < NOISY:
            # Noise hides the shape of a rise, so it may be the near end of a tail.
            if any(side.rises or (side.last.settled and side.last.rise > side.last.slack) for side in sides):
                return Kind.PLATEAU
        elif walls := [side for side, rise in rises.items() if rise < math.inf]:
            self.has_end = True
            return kind if any(side.rises_as_power() for side in walls) else Kind.PLATEAU
        return Kind.NON_ISOLATED_MINIMUM

    def _kind_of_endless_ground(self, finding: Finding) -> Kind:
        if (other := self._response_elsewhere()) is not None:
            return Kind.PLATEAU if other.value > self.base.value else self._falls(finding, other, far=True)
        # A function that has responded to nothing gives no evidence of a minimum.
        return Kind.NON_ISOLATED_MINIMUM if self.valley.positive or self.objective.proximal else Kind.PLATEAU

    def _response_elsewhere(self) -> Point | None:
        """A point where variables that have no effect here change the value: at their start, or rescaled at random."""
        objective, base, sizes, rng = self.objective, self.base, self.valley.sizes, np.random.default_rng(0)
        inert = self.valley.shares > 1 - 1e-6

        def moved(place: Vector) -> Vector:
            return objective.short_of_bounds(base.x, np.where(inert, place, base.x))

        def responds(x: Vector) -> bool:
            margin = 1e3 * self.valley.margin * (1 + self.valley.length(x - base.x) ** 2)
            margin = max(margin, 1e-6 * min(self.valley.energy, abs(base.value)))
            return bool(margin < abs(objective.value(x) - base.value) < math.inf)

        if not inert.any() or responds(moved(base.x + 0.1 * sizes)):
            return None
        # A variable that has run off is rescaled from its size at the start too.
        lengths = np.array([sizes, np.where(objective.start, np.abs(objective.start), sizes)] * (RESCALINGS // 2))
        factors = rng.choice([-1, 1, 1], lengths.shape) * 10 ** rng.uniform(-3, 3, lengths.shape)
        places = map(moved, [objective.start, *(factors * lengths)])
        return next(map(objective.evaluate, filter(responds, places)), None)

    def _is_negligible(self, side: Profile) -> bool:
        """A short way down a bent valley may be the start of a long one, so its decrease must be tiny too."""
        tolerance, base, valley = self.tolerance, self.base, self.valley
        step, decrease = side.lowest.x - base.x, base.value - side.lowest.value
        invisible = max(1e-10 * abs(base.value), 10 * valley.margin)
        # The value does not tell where in a flat bowl its bottom is.
        if decrease <= invisible and side.wall and (np.abs(step) < 3 * WIDE * self.objective.sizes(base)).all():
            return True
        tiny = decrease <= max(invisible, 1e-17 * min(valley.energy, side.stiff_rise))
        loose = tolerance.asked or tolerance.stochastic or not tolerance.is_run
        return bool(loose or tiny) and tolerance.is_met(base, step, decrease, self.null.scale)

    def _falls(self, finding: Finding, lower: Point, far: bool) -> Kind:
        point = finding.point
        sloping = not finding.close or point.gradient @ (lower.x - point.x) < 0.01 * (lower.value - point.value)
        kind = Kind.SLOPE if sloping else Kind.PLATEAU if far else Kind.SADDLE
        finding.note_lower(kind, self.objective.evaluate(lower.x))
        return kind

    def _kind_of_rise(self, step: Vector) -> Kind:
        """Told from the power of the distance with which the two sides together rise."""
        objective, base = self.objective, self.base
        near, far = (
            sum(objective.value_near(base.x, base.x + side * length * step) - base.value for side in (1, -1))
            for length in (16, 64)
        )
        if not 20 * objective.noise < far < 4**1.25 * near:
            return Kind.DEGENERATE_MINIMUM
        if far > 4**0.2 * near:
            return Kind.KINK
        # A tiny jump is a stair of rounding.
        return Kind.JUMP if far > 1e-9 * objective.progress(base) else Kind.DEGENERATE_MINIMUM
