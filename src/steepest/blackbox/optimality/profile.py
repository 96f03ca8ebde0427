"""The profile of a function along a direction in its Hessian's null space: its least value across that direction.

It is traced by predictor and corrector. Distances are multiples of the variables' sizes.
"""

import math
from typing import NamedTuple

import numpy as np

from steepest.arrays import Vector
from steepest.blackbox.optimality.corrector import Corrector
from steepest.blackbox.optimality.valley import Valley
from steepest.blackbox.tolerance import IMMATERIAL
from steepest.core.objective import Point

# A profile that is level for the first distance is wide, and the second is a rough profile's first stride.
# One that falls is left to the solver after the third.
WIDE, NEARBY, WELL_AWAY, HORIZON = 1e-2, 0.1, 1.5, 1e4
# A rise is clear at this many times the height that counts as level.
CLEAR_RISE = 30
# Corrections, as shares of their strides: one on a straight valley, and the one to which strides adapt.
STRAIGHT, USUAL_BEND = 1e-4, 0.3
# The foot of a rise is found to this share of its distance.
SHORTEST_STRIDE = 2.0**-12
# A valley is followed no further once a distant stride has taken this share of the budget.
HARD = 0.11
# After its first stride, a rough profile leaves this share of each stride's rise uncorrected.
UNCORRECTED = 1e-5
# Shares of the way to the origin, around which a saturated function most often responds. At it, ratios are undefined.
LANDMARKS = np.array([0.7, 0.999, 1.4, 2.0])


class Station(NamedTuple):
    """A corrected point at `distance`, `rise` above the lowest so far, where a rise of `slack` counts as level.

    `bend` is the correction, and `clipped` what a bound cut off, as shares of the stride.
    """

    point: Point
    distance: float
    slack: float
    rise: float = 0.0
    bend: float = 0.0
    clipped: float = 0.0
    settled: bool = True

    @property
    def has_risen(self) -> bool:
        return self.settled and self.rise > 3 * self.slack


class Profile:
    """One side of a profile. It is level for a `width`, has been followed to `last`, and is stopped by a `wall`.

    Level ground that bends is followed for an `allowance` of calls, and a change is examined for twice the valley's
    budget. A `rough` profile only looks for large changes.
    """

    def __init__(
        self, valley: Valley, direction: Vector, stride: float, allowance: float, *, rough: bool = False
    ) -> None:
        self.valley, self.direction, self.heading = valley, direction, direction
        self.allowance, self.rough = allowance, rough
        objective, base, positive = valley.objective, valley.base, valley.positive
        self.scale = valley.scale
        self.corrector = Corrector(objective, base, positive, direction, self.scale, rough=rough)
        # What a unit stride would add to the value if the direction were as stiff as its variables.
        self.stiff_rise = float(np.sum((direction * self.scale) ** 2))
        weights = direction * self.scale**2 / self.stiff_rise
        self.landmarks = np.append(-base.x @ weights * LANDMARKS, (objective.start - base.x) @ weights)
        self.last, self.lowest = Station(base, 0.0, self._slack(0.0)), base
        self.wall: Station | None = None
        self.first = self.stride = stride
        self.width, self.growth, self.calls = 0.0, 100.0, 0
        self.has_bent = self.is_done = False

    def follow(self, *, to_foot: bool = False) -> None:
        """Go on until the value changes; `to_foot`, or once it has been level for a while, to where a rise begins."""
        while self._goes_on():
            if not self._try_stride(near=self.last.distance < WIDE and not to_foot):
                return
        self.wall = None

    def stays_level(self) -> bool:
        """Whether the first stride is level, and no later one finds a fall or a rise.

        On a bend, a long stride may land in another valley, so a rise counts only when a second stride finds one too.
        """
        goes_on = self._try_stride(near=True)
        while goes_on and self.width and self.lowest is self.valley.base and self._goes_on():
            wall, goes_on = self.wall, self._try_stride(near=False)
            # Level ground may end with the function's domain.
            if self.wall and self.wall is not wall and self.wall.rise < math.inf and (wall or not self.has_bent):
                return False
        return bool(self.width) and self.lowest is self.valley.base and not self.last.has_risen

    @property
    def rises(self) -> bool:
        """A rise that is gentle beside the noise can use up the calls before it makes a wall."""
        return self.wall is not None or self.last.has_risen

    def rises_as_power(self) -> bool:
        """Whether the wall is a power of the distance from its foot, as where a valley ends.

        Saturation shows instead as a step, or as a rise that sets out exponentially and then eases off.
        """
        if self.last.distance < WIDE:
            self.follow(to_foot=True)
        if self.wall is None:
            return True
        # Each exponent is that of the rise as the distance from the foot doubles.
        near, exponents = math.inf, [0.0, 0.0]
        for stride in self.stride * 2.0 ** np.arange(2, 24):
            station = self._visit(stride)
            # A rise that is still gentle where the corrector loses the valley is no sign of saturation.
            lost = station.bend > 1 and stride > WIDE and not station.settled and exponents[-1] < 1
            if station.clipped or lost or math.isnan(far := max(station.rise, self.last.slack)):
                return True
            exponents.append(math.log2(max(far / near, 1.0)))
            near, (first, second, third) = far, exponents[-3:]
            if second > 1.5 and not 0.75 < third / second < 1.75:
                return False
            if first > 0.9 and abs(second / first - 1) < 0.2 and abs(third / second - 1) < 0.1:
                return True
        return False

    def _goes_on(self) -> bool:
        valley, distance = self.valley, self.last.distance
        if self.lowest is not valley.base:
            return distance < WELL_AWAY + 4 * self.width and self.calls < 2 * valley.budget
        if self.wall is not None:
            return self.calls < (self.allowance + valley.budget / 4 if self.rough else 2 * valley.budget)
        if distance < WIDE:
            return self.calls < 10 * valley.budget
        horizon = max(HORIZON, 100 / valley.sizes.min()) if valley.objective.scales.all_known else HORIZON**3
        if self.has_bent and (self.is_done or self.calls > self.allowance):
            return False
        return distance < horizon and self.calls <= max(self.allowance, valley.budget)

    def _try_stride(self, *, near: bool) -> bool:
        """Take the next stride or shorten it, and say whether to go on. A straight profile visits each landmark."""
        last = self.last
        ahead = self.landmarks[self.landmarks > (1 + 1e-9) * max(last.distance, NEARBY)] - last.distance
        stride = float(ahead.min(initial=self.stride)) if last.bend < STRAIGHT else self.stride
        station = self._visit(stride)
        falls = -math.inf < station.rise < -self._least_fall(station.distance)
        strayed = self._may_have_strayed(station, stride, falls)
        if strayed or not (falls or abs(station.rise) <= CLEAR_RISE * station.slack):
            return self._retreat(station, stride, strayed, near=near)
        return self._advance(station, stride, falls)

    def _visit(self, stride: float) -> Station:
        valley, objective, level = self.valley, self.valley.objective, self.lowest.value
        wanted, distance = self.last.point.x + stride * self.heading, self.last.distance + stride
        before, length = objective.evaluations, np.linalg.norm(stride * self.heading * self.scale)
        point = start = self.corrector.begin(wanted)
        slack, settled = self._slack(distance), True
        # After a short stride, a point that is lower already serves as it is.
        height = abs(start.value - level) if stride > WIDE else start.value - level
        if valley.positive and slack < height < math.inf:
            if self.rough and self.width:
                slack = max(slack, self.last.slack, UNCORRECTED * min(height, valley.energy))
            # With many variables the corrector can slide along a wall, so a valley that has been straight is kept so.
            is_line = not (objective.dense or self.has_bent) and self.last.distance > 5 * WIDE
            reach = float(length * (10 * STRAIGHT if is_line else 1.0 if stride > WIDE else math.inf))
            point, settled = self.corrector.descend(start, self.heading, level, slack, reach)
            if is_line and not settled:
                point, settled = start, True
        bend, calls = float(np.linalg.norm((point.x - start.x) * self.scale) / length), objective.evaluations - before
        # A straight valley costs little, and is followed all the way.
        self.calls += calls * (bend > 10 * STRAIGHT or calls > self.corrector.calls_per_step + 1)
        self.is_done |= calls > HARD * valley.budget and distance > WELL_AWAY and self.wall is None
        clipped = valley.length(wanted - start.x) / stride
        return Station(point, distance, slack, point.value - level, bend, clipped, settled)

    def _least_fall(self, distance: float) -> float:
        """A fall that is a real share of the progress need only clear the noise, with no further margin."""
        valley = self.valley
        return min(valley.margin * (1 + distance), max(valley.objective.noise, 1e-6 * valley.energy))

    def _slack(self, distance: float) -> float:
        """The rise that counts as level: noise, the rounding of `x`, and what the corrector need not remove."""
        valley, stiff_rise = self.valley, self.stiff_rise * bool(self.valley.positive)
        # Noise grows with the distance only as far as it can be the rounding of terms that grow.
        noise = valley.margin + distance * min(valley.margin, 1e-5 * self.stiff_rise)
        rounding = stiff_rise * (4 * valley.objective.precision * (1 + distance)) ** 2
        share = min(IMMATERIAL + 1e-12 * min(distance, HORIZON) ** 4, 1e-6)
        return noise + rounding + share * min(stiff_rise, valley.energy or math.inf)

    def _may_have_strayed(self, station: Station, stride: float, falls: bool) -> bool:
        """Whether this may be another valley. A run that can go on from a lower point need not care."""
        settings = self.valley.objective.settings
        if falls and settings.rule is None and settings.max_iter:
            return False
        return (station.bend > 1 and stride > WIDE) or (falls and stride > max(WELL_AWAY, station.distance / 32))

    def _retreat(self, station: Station, stride: float, strayed: bool, *, near: bool) -> bool:
        """Note a station that is higher or unsure, and say whether to try a shorter stride."""
        if self._is_at_end_of_ray(station):
            self.wall = None
            return False
        # On a bend, a corrector that has not settled may only have lost its way.
        if rises := near or ((station.settled or not self.has_bent) and not (strayed or station.clipped)):
            self.wall = station._replace(distance=station.distance + min(station.bend, 1) * stride)
        if near and ((station.settled and station.bend < USUAL_BEND / 3) or not self.valley.objective.dense):
            return False
        shortest = 0.5 if near or self.lowest is not self.valley.base else SHORTEST_STRIDE
        if stride < shortest * max(self.last.distance, self.first):
            self.wall = self.wall if rises else None
            return False
        self.stride, self.growth = stride / 4, 2.0
        return True

    def _is_at_end_of_ray(self, station: Station) -> bool:
        """Whether only the ratios of the variables that move matter, so that level ground ends at their origin."""
        valley, x, share = self.valley, self.valley.base.x, np.abs(self.direction / self.valley.sizes)
        moving = share > 0.01 * share.max()
        arrived = self.width > WIDE and any(valley.length(each.point.x * moving) < 0.1 for each in (self.last, station))
        if not (arrived and valley.positive and np.count_nonzero(x[moving]) > 1):
            return False
        rise = valley.objective.value_near(x, np.where(moving, 1e-9 * x, x)) - valley.base.value
        return abs(rise) <= 10 * valley.margin

    def _advance(self, station: Station, stride: float, falls: bool) -> bool:
        """Move to a station that is level or lower, and say whether to go on."""
        valley, distance = self.valley, station.distance
        self.lowest = station.point if falls else self.lowest
        # The solver follows a clear way down better than strides do, which could pass over its end.
        if station.clipped > 0.5 or (falls and station.rise < -1e-3 * valley.energy and station.bend > WIDE):
            self.wall = None
            return False
        if station.rise <= station.slack:
            self.width = distance if self.lowest is valley.base else self.width
            if 0 < station.bend < 1 and not station.clipped:
                self.heading = (chord := station.point.x - self.last.point.x) / valley.length(chord)
        # A valley that turns back towards the base, as every turn of a rigid body does, has no far end.
        was, now = (np.linalg.norm((each.point.x - valley.base.x) * self.scale) for each in (self.last, station))
        self.last, self.is_done = station, self.is_done or bool(now < was)
        if self.wall is not None and station.has_risen and station.bend < USUAL_BEND:
            self.stride = stride / 32  # This is the wall's foot already.
            return False
        if self.wall is not None and distance > self.wall.distance:
            self.wall = None
        # Strides grow least on a bend, and near the variables' own sizes, where a function has its features.
        self.has_bent |= (bends := station.bend > STRAIGHT and stride > WIDE)
        growth = min(self.growth, max(USUAL_BEND / station.bend, 0.5)) if bends else self.growth
        longest = 4 if bends or 3 * WIDE < distance < 30 else 100 if 30 <= distance < 300 else 10
        self.stride = min(growth * self.stride, longest * distance)
        return True
