"""Whether level ground is a redundancy, or saturation: a function that responds elsewhere but not here."""

import math
from collections.abc import Iterator

import numpy as np

from steepest.arrays import Mask, Vector
from steepest.blackbox.optimality.profile import HORIZON, WIDE, Profile, Side, further
from steepest.blackbox.smooth import SmoothObjective
from steepest.core.objective import Point

BISECTIONS = 12
RESCALINGS = 12
# Shares of the way to the origin, around which a saturating function most often has its transition.
AROUND_ORIGIN = tuple(eighths / 8 for eighths in range(4, 19))


class Line:
    """The values along the line through a profile's base and the end of its level `side`, with no corrector.

    `lowest` is the distance and height of the lowest place met, if that is clearly below the base.
    """

    def __init__(self, profile: Profile, side: Side) -> None:
        self.profile, self.objective, self.base = profile, profile.objective, profile.base
        self.heading = (side.last.x - self.base.x) / profile.length(side.last.x - self.base.x)
        # Both points are off the floor by up to the profile's slack, which tilts the line.
        self.tilt = 10 * profile.slack(side.distance) / side.distance**2
        self.lowest = 0.0, 0.0

    def at(self, distance: float) -> Vector:
        return self.base.x + distance * self.heading

    def value(self, x: Vector, slack: float) -> float:
        return self.objective.value(x)

    def height(self, distance: float) -> float:
        """The rise above the base, as a multiple of what counts as level there; NaN beyond a bound."""
        x = self.at(distance)
        if not np.array_equal(self.profile.inside(x), x):
            return math.nan
        slack = self._slack(distance)
        rise = self.value(x, slack) - self.base.value
        if -math.inf < rise < min(self.lowest[1], -slack):
            self.lowest = distance, rise
        return rise / slack

    def _slack(self, distance: float) -> float:
        return self.profile.slack(abs(distance)) + self.tilt * distance**2 * bool(self.profile.positive)

    def wall(self, sign: float) -> tuple[float, float] | None:
        """The last level distance on one side and the first that is clearly higher, if there is one."""
        level = 0.0
        for distance in self._distances(sign):
            lowest, height = self.lowest, self.height(distance)
            if self.lowest[1] and self.lowest is lowest:
                break
            if 100 < height < math.inf:
                return level, distance
            if not height <= 100:
                break
            level = distance if height <= 10 else level
        return None

    def _distances(self, sign: float) -> Iterator[float]:
        """Growing strides, which also visit the places nearest to the origin and to the start."""
        sizes, objective = self.profile.sizes, self.objective
        way, weights = sign * self.heading, self.heading * self.profile.scale**2 * sign
        origin, start = (float((x - self.base.x) @ weights / (way @ weights)) for x in (0.0, objective.start))
        landmarks = sorted([start, *(share * origin for share in AROUND_ORIGIN)])
        horizon = max(HORIZON, 10 / float(sizes.min())) if objective.scales.all_known else HORIZON**4
        distance = 4 * WIDE
        while distance < 10 * horizon:
            yield sign * distance
            ahead = further(distance)
            distance = next((mark for mark in landmarks if 1.001 * distance < mark < 1.3 * ahead), ahead)

    def rises_as_power(self, level: float, wall: float) -> bool:
        """Whether the rise between two distances is a power of the distance from its foot, as where a floor ends.

        Saturation shows instead as a step, or as a rise that sets out exponentially and then eases off.
        """
        for _ in range(BISECTIONS):
            middle = 0.5 * (level + wall)
            level, wall = (middle, wall) if self.height(middle) <= 10 else (level, middle)
        # Each exponent is that of the rise as the distance from the foot doubles.
        near, exponents = math.inf, [0.0, 0.0]
        for doublings in range(2, BISECTIONS + 7):
            distance = level + (wall - level) * 2.0**doublings
            if math.isnan(far := max(self.height(distance), 1.0) * self._slack(distance)):
                return True
            exponents.append(math.log2(max(far / near, 1.0)))
            near, (first, second, third) = far, exponents[-3:]
            if second > 1.5 and not 0.75 < third / second < 1.75:
                return False
            if first > 0.9 and abs(second / first - 1) < 0.2 and abs(third / second - 1) < 0.1:
                return True
        return False


class Arc(Line):
    """The corrected values along the last stride of a bent `side`, which ended at `wall`."""

    def __init__(self, profile: Profile, side: Side, wall: Point) -> None:
        super().__init__(profile, side)
        self.side, self.stride, self.tilt = side, profile.length(wall.x - side.last.x), 0.0
        self.heading = (wall.x - side.last.x) / self.stride

    def at(self, distance: float) -> Vector:
        return self.side.last.x + (distance - self.side.distance) * self.heading

    def value(self, x: Vector, slack: float) -> float:
        self.profile.corrector.turn(self.heading)
        return self.profile.corrected(self.profile.view.evaluate(x), slack)[0].value

    def is_saturated(self) -> bool:
        return not self.rises_as_power(self.side.distance, self.side.distance + self.stride)


def is_scale_free(objective: SmoothObjective, base: Point, moving: Mask, doubt: float) -> bool:
    """Whether only the ratios of the `moving` variables matter. Such a level ray ends at the origin."""
    places = (np.where(moving, factor * base.x, base.x) for factor in (0.3, 7.0, 1e-3, 1e-9))
    inside = [x for x in places if np.array_equal(objective.inside(x), x)]
    level = (abs(objective.value(x) - base.value) <= 10 * doubt for x in inside)
    return bool(np.count_nonzero(base.x[moving]) > 1 and inside) and all(level)


def response_elsewhere(objective: SmoothObjective, base: Point, inert: Mask, doubt: float) -> Point | None:
    """A point at which `inert` variables, which have no effect here, do change the value once rescaled at random."""
    rng, sizes = np.random.default_rng(0), objective.sizes(base)
    for _ in range(RESCALINGS if inert.any() else 0):
        factors = rng.choice([-1, 1, 1], inert.size) * 10 ** rng.uniform(-3, 3, inert.size)
        x = objective.short_of_bounds(base.x, np.where(inert, factors * sizes, base.x))
        if 1e3 * doubt * (1 + factors[inert] @ factors[inert]) < abs(objective.value(x) - base.value) < math.inf:
            return objective.evaluate(x)
    return None
