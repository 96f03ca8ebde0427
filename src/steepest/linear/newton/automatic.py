"""`method="auto"` for a model: few passes in a measured metric, ended by a bound."""

import math
import weakref
from collections import deque
from functools import partial

from steepest.arrays import EPSILON, Vector
from steepest.core.objective import Point
from steepest.core.protocols import Stepper
from steepest.core.run import Run, Stop
from steepest.core.verdict import Evidence, Verdict
from steepest.linear.costs import LARGEST_BLOCK
from steepest.linear.newton.small_table import Planned, newton_points
from steepest.linear.newton.tracking import Tracker
from steepest.linear.objective import LinearObjective
from steepest.linear.optimality import degeneracy, neuron, separation
from steepest.linear.optimality.degeneracy import Finding
from steepest.linear.optimality.duality_gap import duality_gap, gap_outside
from steepest.linear.optimality.spectrum import spectrum_of
from steepest.linear.penalty import Penalty
from steepest.linear.problem import Problem
from steepest.solvers.preconditioners import Preconditioner
from steepest.solvers.quasi_newton import QuasiNewton

TOLERANCE = 1e-8
SMALL_TABLE_ROWS = 20_000
# A decrement this far below the value leaves the coefficients right to about ten digits.
NEGLIGIBLE_STEP = 1e-20
MOST_RESCUES = 4
FEWEST_PAIRS, MOST_PAIRS = 10, 60
DISTRUST = 1e10
FAR_ABOVE = 10.0


class AutoObjective(LinearObjective):
    """Stops within `tol` (relative) of the optimum. A `thorough` run goes on until its step is negligible."""

    def __init__(self, problem: Problem, penalty: Penalty, gain: float, tol: float, thorough: bool) -> None:
        super().__init__(problem, penalty, gain, problem.origin)
        self.tol = tol
        self.thorough = thorough
        # A cycle would keep the user's data alive after the fit, until the garbage collector next ran.
        self.tracker = Tracker(weakref.proxy(self), NEGLIGIBLE_STEP if thorough else tol)
        self._gap: tuple[Point, float] | None = None
        self._caution = 1.0
        self._lowest = (math.inf, math.inf)
        self._idle = 0
        self._rescues = 0
        self._separation: Finding | None = None
        self._before_the_tail: Point | None = None
        self._look_below = 1e-10
        self._tidied = False
        self.restarts = True
        self.given_start = False
        self._ahead: deque[tuple[Point, float]] = deque()

    def start_at(self, x: Vector) -> Point:
        """The point at `x`. On a small table the steps from it are worked out too."""
        self._ahead = newton_points(self, x, self.tracker.precision)
        if len(self._ahead) < 2 or not self._ahead[0][0].finite:
            self._ahead.clear()
            return self.evaluate(x)
        # The point that may be judged is evaluated as any other.
        last, rate = self._ahead.pop()
        self.evaluations -= 1
        self._ahead.append((self.evaluate(last.x), rate))
        return self._ahead.popleft()[0]

    def start_from_given(self, x: Vector) -> Point:
        """As `start_at`. From far up a steep wall or a saturated slope, the first step is to the intercept alone."""
        self.given_start, family = True, self.problem.family
        point = self.start_at(x)
        if family.convex and not family.quadratic and FAR_ABOVE * self.null_value < point.value < math.inf:
            null = self.start_at(self.adopt(self.problem.null_model(), self.centre))
            if null.value < point.value:
                self._ahead.appendleft((null, math.nan))
            else:
                return self.start_at(x)
        return point

    def evaluate(self, x: Vector) -> Point:
        return self.tracker.evaluate(x)

    def adopt(self, x: Vector, centre: Vector | None = None) -> Vector:
        """Also makes the classes' coefficients sum to zero, where the optimum is and the steps stay."""
        table = super().adopt(x, centre).reshape(self.problem.shape)
        return (table - table.mean(axis=0) if len(table) > 1 and self.proximal is None else table).ravel()

    def metric(self, point: Point) -> Preconditioner:
        self._follow(point)
        return self.tracker.curvature.metric

    def stepper(self, run: Run) -> Stepper:
        problem = self.problem
        # More pairs pay while they stay small beside the data.
        memory = min(max(problem.rows.nbytes // (160 * problem.size), FEWEST_PAIRS), MOST_PAIRS)
        trusted = None if problem.family.convex else partial(neuron.trusted_step, problem)
        return Planned(self._ahead, QuasiNewton(self, self.metric, memory, trusted=trusted))

    def threshold(self, point: Point) -> float:
        """The largest gap that counts as a minimum. An exact fit has only rounding left to lose."""
        return self.tol * point.value + self.floor

    def arrived(self, previous: Point | None, point: Point) -> bool:
        return not self._ahead and self._close_enough(point)

    def _close_enough(self, point: Point) -> bool:
        self._follow(point)
        tracker = self.tracker
        if self._separates(point) or self._idle >= (6 if tracker.curvature.plan.joint else 40):
            return True
        if self.thorough and tracker.curvature.plan.joint:
            in_the_noise = tracker.last_decrement / 4 < tracker.decrement <= self.rounding(point)
            if tracker.decrement > NEGLIGIBLE_STEP * point.value and not in_the_noise:
                return False
        return self.gap(point) <= self.threshold(point)

    def gap(self, point: Point) -> float:
        """How far the value may still fall, or inf while that is plainly more than the threshold."""
        if self._gap is None or self._gap[0] is not point:
            self._follow(point)
            bound = math.inf if self.at_floor(point) else self._bound(point)
            self._gap = point, point.value if self.at_floor(point) else bound
        return self._gap[1]

    def at_floor(self, point: Point) -> bool:
        """Whether the value is zero but for rounding."""
        return point.value <= self.floor

    @property
    def provable(self) -> bool:
        """Whether a bound can be had: unpenalised columns must all be in a dense Hessian."""
        return self.problem.size <= LARGEST_BLOCK or self.few_are_free

    def escape(self, point: Point) -> Point | None:
        if self._separation:
            return None
        stuck = not self.gap(point) <= self.threshold(point)
        if not self.problem.family.convex:
            on_plateau = stuck or self._saturation(point) is not None
            if lower := neuron.way_down(self, point, on_plateau):
                return lower
        if stuck:
            return self._rescue(point)
        tidied, self._tidied = self._tidied, True
        if tidied or self._saturation(point):
            return None
        return degeneracy.least_norm(self.tracker.curvature, point, self.threshold(point))

    def examine(self, run: Run) -> Evidence:
        point = run.point
        gap, threshold = (math.inf if self._separation else self.gap(point)), self.threshold(point)
        ended = gap <= threshold or run.stop in (Stop.CONVERGED, Stop.NO_STEP)
        finding = self._separation or (self._saturation(point) if ended else None)
        proven = math.isfinite(gap) and self.problem.family.convex and (self.provable or self.at_floor(point))
        if finding is None and gap <= threshold and not self.problem.family.convex:
            finding = neuron.classify(self, point)
        if finding is None and gap <= threshold:
            note, advice = degeneracy.uniqueness(self.tracker.curvature, point)
            finding = Verdict.MINIMUM, f"{describe_gap(gap, point.value, proven)} {note}".strip(), advice
        estimate = self.estimate(point)
        remaining = gap if math.isfinite(gap) else estimate.remaining
        verdict, message, advice = finding or (None, "", "")
        return Evidence(verdict, message, advice, remaining, proven, threshold, estimate.spectrum)

    def estimate(self, point: Point, probe: bool = False) -> Evidence:
        """What the curvature at `point` suggests, with no attempt at a bound."""
        self._follow(point)
        stale = self.tracker.measured_decrement > 1e-6 * point.value and self.tracker.curvature.point is not point
        if stale and self.thorough and self.tracker.curvature.plan.joint and not self.problem.family.quadratic:
            self.tracker.reweigh(point)
        curvature = self.tracker.curvature
        hessian = None if self.problem.family.convex else curvature.true_hessian
        return Evidence(
            remaining=min(self.tracker.decrement / 2, point.value), spectrum=spectrum_of(curvature, hessian, probe)
        )

    def _separates(self, point: Point) -> bool:
        """Look for separation as the loss levels off, before its tail is followed down into rounding."""
        if self._separation or not self.may_separate:
            return self._separation is not None
        if point.value < 1e-5 * self.gain:
            self._separation = separation.complete(self, point)
        level = not self._separation and self.tracker.decrement < self._look_below * point.value
        if level and not self.gap(point) <= self.threshold(point):
            self._look_below /= 1000
            self._separation = separation.in_part(self.tracker.curvature, point, self._earlier(), settled=False)
        return self._separation is not None

    def _saturation(self, point: Point) -> Finding | None:
        """What saturated rows mean at a point where the run ends. A bound on a sound Hessian rules them out."""
        bounded, curvature = self.gap(point) <= self.threshold(point), self.tracker.curvature
        sound = curvature.plan.joint and not curvature.core.doubtful and not self.at_floor(point)
        if not self.may_separate or (bounded and sound):
            return None
        return separation.complete(self, point) or separation.in_part(curvature, point, self._earlier(), True)

    def _earlier(self) -> Vector:
        return self.problem.null_model() if self._before_the_tail is None else self._before_the_tail.x

    def _follow(self, point: Point) -> None:
        tracker = self.tracker
        if point is tracker.point:
            return
        tracker.follow(point)
        value, decrement = self._lowest
        if self._before_the_tail is None and tracker.decrement < 1e-4 * point.value:
            self._before_the_tail = point
        if point.value < value - max(self.rounding(point), 1e-13 * point.value) or tracker.decrement < decrement / 2:
            self._lowest, self._idle = (min(point.value, value), min(tracker.decrement, decrement)), 0
        else:
            self._idle += 1

    def _bound(self, point: Point) -> float:
        tracker, threshold = self.tracker, self.threshold(point)
        if self._caution * tracker.decrement / tracker.curvature.plan.share > 2.5 * threshold:
            return math.inf
        if not self.provable:
            return self._estimate_without_bound(point)
        outside = gap_outside(tracker.curvature, point)
        if outside == math.inf and not tracker.curvature.plan.joint:
            tracker.budget = math.inf
            tracker.measure(point)
        elif self._caution * outside > 1.5 * threshold:
            return math.inf
        gap = self._gap_as_measured(point)
        if gap == math.inf and tracker.curvature.point is not point:
            (tracker.reweigh if tracker.curvature.plan.joint else tracker.measure)(point)
            gap = self._gap_as_measured(point)
        if threshold < gap < math.inf:
            expected = max(tracker.decrement / tracker.curvature.plan.share, outside, 1e-300)
            self._caution = min(max(self._caution, 2 * gap / expected), 1e3)
        return gap

    def _estimate_without_bound(self, point: Point) -> float:
        """The decrement, allowing for a metric that is many powers of ten too stiff."""
        tracker = self.tracker
        while True:
            estimate = tracker.decrement * (DISTRUST if tracker.decrement > self.floor else 1.0)
            if estimate > self.threshold(point) or self.problem.family.quadratic or tracker.curvature.point is point:
                return estimate
            tracker.measure(point)  # Curvature from before the rows saturated is too stiff by any amount.

    def _gap_as_measured(self, point: Point) -> float:
        tracker = self.tracker
        if not self.problem.family.quadratic and tracker.curvature.core.doubtful:
            # Saturated rows have no curvature: a sample misses them, and an older point may have had others.
            tracker.growth = math.inf if self.may_separate else tracker.growth
            if tracker.curvature.point is not point or (self.may_separate and tracker.curvature.plan.share < 1):
                tracker.measure(point)
        return duality_gap(tracker.curvature, point)

    def _rescue(self, point: Point) -> Point | None:
        """The steps have stopped helping short of a bound: try once more, with the best curvature there is."""
        self._rescues += 1
        if self._rescues > MOST_RESCUES:
            return None
        self.tracker.budget = self.tracker.growth = math.inf
        self.tracker.measure(point)
        self._gap, self._caution, self._idle = None, 1.0, 0
        if self.gap(point) <= self.threshold(point):
            return self.escape(point)
        return QuasiNewton(self, self.metric, memory=1).advance(point, 0)


def describe_gap(gap: float, value: float, proven: bool) -> str:
    if gap >= value / 2:
        return "The fit is exact: the loss is as good as zero."
    claim = "proven to be" if proven else "estimated to be"
    return f"The loss is {claim} within {max(gap / value, EPSILON):.1e} (relative) of its minimum."
