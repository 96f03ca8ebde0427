"""What a stationary point is, where the Hessian test leaves some directions in doubt."""

from functools import partial

import numpy as np

from steepest.arrays import Matrix, Vector
from steepest.blackbox.curvature import even_sizes
from steepest.blackbox.eigenpairs import Eigenpairs
from steepest.blackbox.optimality.finding import MINIMA, Finding, Kind
from steepest.blackbox.optimality.profile import WIDE, End, Profile
from steepest.blackbox.optimality.saturation import Arc, Line, is_scale_free, response_elsewhere
from steepest.blackbox.tolerance import Tolerance
from steepest.core.objective import Point

MOST_DIRECTIONS = 8
FIRST_STRIDE = 1e-4
_WORST_FIRST = Kind.EDGE, Kind.JUMP, Kind.KINK, Kind.PLATEAU, *MINIMA


class NullSpace:
    """The `doubtful` directions at `base`, which is the lowest point known within the `positive` subspace."""

    def __init__(self, tolerance: Tolerance, base: Point, positive: Eigenpairs, doubtful: Eigenpairs) -> None:
        self.objective = objective = tolerance.objective
        self.tolerance, self.base, self.doubtful = tolerance, base, doubtful
        energy = objective.progress(base) or 1e-2 * abs(base.value)
        if objective.dense and energy > 1e6 * objective.noise:
            objective.scales.size_by_value(base, energy, partial(objective.value_near, base.x))
        sizes = objective.sizes(base) if objective.dense else even_sizes(objective, base)
        self.sizes = np.maximum(sizes, 0.1 * objective.scales.extent)
        self.positive = positive
        self.doubt = 1e-300 + 4 * objective.noise + 100 * positive.newton(base.gradient)[1]
        if not objective.dense:
            # The few directions at hand show only part of the decrease that is left.
            self.doubt += min(1e3 * self.doubt, tolerance.threshold(base))

    def classify(self, finding: Finding) -> None:
        """Profile one generic direction and, unless that is level, each of the others."""
        found: dict[Kind, Vector] = {}
        for direction in self._directions():
            kind = self._profile(finding, direction)
            if kind in (Kind.SLOPE, Kind.SADDLE) or (kind is Kind.PLATEAU and finding.lower):
                return
            found.setdefault(kind, direction)
            # A direction of clearly negative curvature deserves its own profile, whatever the generic one showed.
            all_level = kind is Kind.NON_ISOLATED_MINIMUM and len(found) == 1 and self.doubtful.values[0] > -0.1
            if kind is Kind.PLATEAU or all_level:
                break
        finding.kind = next(kind for kind in _WORST_FIRST if kind in found)
        finding.direction = found[finding.kind]
        if finding.kind is Kind.KINK and len(self.doubtful) == 1:
            # Every other direction is smooth, so no way down can hide along the kink.
            finding.kind = Kind.KINKED_MINIMUM

    def _directions(self) -> Matrix:
        """The generic direction leads mostly away from the origin, as tails and plateaus do."""
        rows = self.doubtful.directions
        units: Matrix = rows / np.abs(rows / self.sizes).max(axis=1)[:, None]
        if len(rows) == 1:
            return units
        outward = self.doubtful.coordinates(self.base.x) @ rows
        mixture = np.random.default_rng(0).standard_normal(len(rows)) @ units / len(rows)
        return np.vstack([outward + 0.03 * mixture, units[:MOST_DIRECTIONS]])

    def _profile(self, finding: Finding, direction: Vector) -> Kind:
        objective, base = self.objective, self.base
        profile = Profile(objective, base, direction, self.positive, self.sizes, self.doubt)
        first, downhill = self._first_stride(profile.direction), -1.0 if base.gradient @ direction > 0 else 1.0
        sides = []
        for sign in downhill, -downhill:
            sides.append(side := profile.side(sign, first))
            if (lowest := profile.lowest) is not base:
                if not self._is_negligible(lowest):
                    return self._falls(finding, lowest, far=side.width > 10 * WIDE)
                # That was only the rest of the way into this minimum.
                profile.doubt, profile.lowest = profile.doubt + base.value - lowest.value, base
        widest, narrowest = (pick(sides, key=lambda side: side.width) for pick in (max, min))
        if any(side.end is End.UNDEFINED and side.width < WIDE for side in sides):
            return Kind.EDGE
        if widest.width < WIDE:
            finding.resolution = max(finding.resolution, narrowest.width)
            reach = max(first, *(side.distance for side in sides))
            return self._kind_of_rise(profile.direction * reach) if reach <= FIRST_STRIDE else Kind.DEGENERATE_MINIMUM
        ends = {side.end for side in sides}
        if any(side.bends for side in sides):
            # A bent floor that rises gently on one side only, or that ends in steps, is the tail of a slope.
            arcs = [Arc(profile, side, side.wall) for side in sides if side.wall and side.width >= WIDE]
            tail = ends == {End.LEVEL, End.RISES} or (arcs and all(arc.is_saturated() for arc in arcs))
            kind = Kind.PLATEAU if tail else Kind.NON_ISOLATED_MINIMUM
        else:
            kind = self._along_line(finding, Line(profile, widest))
        if kind in MINIMA and ends <= {End.RISES, End.FOLD} and not (End.FOLD in ends and widest.bends):
            finding.resolution, kind = max(finding.resolution, narrowest.width), Kind.DEGENERATE_MINIMUM
        return Kind.PLATEAU if kind in MINIMA and objective.saturates(base, direction) else kind

    def _along_line(self, finding: Finding, line: Line) -> Kind:
        objective, base, doubt = self.objective, self.base, line.profile.doubt
        share = np.abs(line.heading / self.sizes)
        if is_scale_free(objective, base, share > 0.01 * share.max(), doubt) and self.positive:
            return Kind.NON_ISOLATED_MINIMUM
        walls = [wall for sign in (1.0, -1.0) if not line.lowest[1] and (wall := line.wall(sign))]
        saturated = not line.lowest[1] and walls and not any(line.rises_as_power(*wall) for wall in walls)
        if line.lowest[1]:
            return self._falls(finding, objective.evaluate(line.at(line.lowest[0])), far=True)
        if saturated:
            return Kind.PLATEAU
        inert = ((self.doubtful.directions * self.doubtful.scale) ** 2).sum(axis=0) > 1 - 1e-6
        if not walls and (other := response_elsewhere(objective, base, inert, doubt)) is not None:
            return Kind.PLATEAU if other.value > base.value else self._falls(finding, other, far=True)
        # A function that has responded to nothing gives no evidence of a minimum.
        return Kind.NON_ISOLATED_MINIMUM if self.positive or walls or objective.proximal else Kind.PLATEAU

    def _is_negligible(self, lower: Point) -> bool:
        """A short way down a bent valley may be the start of a long one, so its decrease must be tiny too."""
        tolerance, base, decrease = self.tolerance, self.base, self.base.value - lower.value
        loose = tolerance.asked or tolerance.stochastic or not tolerance.is_run
        tiny = decrease <= max(1e-10 * abs(base.value), 1e-17 * self.objective.progress(base), 10 * self.doubt)
        return bool(loose or tiny) and tolerance.is_met(base, lower.x - base.x, decrease, self.doubtful.scale)

    def _first_stride(self, direction: Vector) -> float:
        """Where the measured curvature would just show, if that is near."""
        doubtful = self.doubtful
        curvature = np.abs(doubtful.values) @ doubtful.coordinates(direction) ** 2
        return max(min(FIRST_STRIDE, float(np.sqrt(self.doubt / curvature))), 4 * self.objective.precision**0.7)

    def _falls(self, finding: Finding, lower: Point, far: bool) -> Kind:
        point = finding.point
        sloping = not finding.close or point.gradient @ (lower.x - point.x) < 0.01 * (lower.value - point.value)
        kind = Kind.SLOPE if sloping else Kind.PLATEAU if far else Kind.SADDLE
        finding.note_lower(kind, lower)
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
