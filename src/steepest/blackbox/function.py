"""A function of which nothing is known in advance: its bounds, and what has been learnt of its scales and noise."""

import math
from functools import partial

import numpy as np

from steepest.arrays import EPSILON, Mask, Matrix, Vector
from steepest.blackbox.scales import Scales
from steepest.core.objective import Objective, Point
from steepest.core.proximal import Proximal
from steepest.core.settings import Settings
from steepest.lazy import cached_property

# Up to the first number of variables a Hessian costs less to measure than to learn, and up to the second it is kept.
FEW_VARIABLES, MOST_DENSE = 12, 100
# A function may fail exactly on a bound, so a move that only explores leaves this share of the way there.
MARGIN = 0.01


class BlackBox(Objective):
    """A function in the user's coordinates, for one run from `start`. Subclasses supply `evaluate`.

    Lengths and levels come from the variables' own sizes and from measured noise.
    A `dense` function has few enough variables for a whole Hessian. A change below `negligible` counts as noise.
    """

    exact_gradient = True
    users_gradient = False
    precision = EPSILON
    noise = negligible = 0.0
    probing = False
    start_value = math.nan
    ceiling = math.inf

    def __init__(self, start: Vector, settings: Settings, bounds: Proximal | None) -> None:
        self.proximal = bounds
        self.settings = settings
        self.max_evaluations = settings.max_evaluations
        self.start = start
        self.dense = start.size <= MOST_DENSE

    @cached_property
    def scales(self) -> Scales:
        bounds = self.proximal
        return Scales(self.start, math.inf if bounds is None else bounds.upper - bounds.lower)

    def begin(self) -> Point:
        """Evaluate the start."""
        with np.errstate(all="ignore"):
            point = self.evaluate(self.start)
        self.start_value = point.value
        return point

    def value(self, x: Vector) -> float:
        return self.evaluate(x).value

    def values(self, positions: Matrix) -> Vector:
        with np.errstate(all="ignore"), self.probe():
            return np.array([self.value(x) for x in np.asarray(positions, np.float64)])

    def with_gradient(self, x: Vector, value: float) -> Point:
        """The point whose `value` is known, with a gradient that is good enough for a step."""
        return self.evaluate(x)

    def evaluate_near_kink(self, x: Vector) -> Point:
        """The point, with a gradient that a kink nearby does not smooth."""
        return self.evaluate(x)

    def refined(self, point: Point, *, again: bool = False) -> Point:
        """`point` with the best gradient to be had; measured `again` if sizes or noise have changed since."""
        return point

    def known_diagonal(self, point: Point) -> Vector | None:
        """The Hessian's diagonal, if it comes with the gradient."""
        return None

    def probe(self) -> "_Probing":
        """A context that counts the evaluations made within it as the verdict's."""
        return _Probing(self)

    def name(self, index: int) -> str:
        return f"x[{index}]" if self.names is None else self.names[index]

    def inside(self, x: Vector) -> Vector:
        return x if self.proximal is None else self.proximal.clip(x)

    def interior(self, origin: Vector) -> Proximal | None:
        """The bounds, drawn in a little towards `origin`."""
        if (box := self.proximal) is None:
            return None
        lower, upper = ((1 - MARGIN) * (edge - origin) + origin for edge in (box.lower, box.upper))
        return Proximal(box.l1, lower, upper)

    def short_of_bounds(self, origin: Vector, x: Vector) -> Vector:
        box = self.interior(origin)
        return x if box is None else box.clip(x)

    def away_from_bounds(self, point: Point, lengths: Vector) -> Vector:
        """`lengths`, each with the sign that leads away from its variable's nearer bound."""
        if self.proximal is None:
            return lengths
        return np.where(self.proximal.upper - point.x < point.x - self.proximal.lower, -lengths, lengths)

    def free(self, point: Point) -> Mask:
        """The variables that no bound holds back."""
        return self._everything if self.proximal is None else self.proximal.movable(point.x, point.gradient)

    @cached_property
    def _everything(self) -> Mask:
        everything = np.ones(self.start.size, bool)
        everything.flags.writeable = False
        return everything

    def progress(self, point: Point) -> float:
        """How far the value has decreased since the start, or since the `ceiling` if that is lower."""
        return min(self.start_value, self.ceiling) - point.value

    def sizes(self, point: Point) -> Vector:
        return self.scales.at(point.x)

    def learn_sizes(self, point: Point, curvatures: Vector) -> bool:
        """Size the variables that started at zero. Returns whether differences should be taken again."""
        if not self.scales.unsized.any():
            return False
        progress = self.progress(point) if self.settings.max_iter else None
        return self.scales.learn(point, curvatures, progress, self.rounding(point), partial(self.value_near, point.x))

    def value_near(self, origin: Vector, x: Vector) -> float:
        """The value at `x`, or just short of the bounds on the way there from `origin`."""
        return self.value(self.short_of_bounds(origin, x))

    def shortest_steps(self, point: Point) -> Vector:
        """Moves that are tiny, yet many times the rounding of each variable."""
        return float(self.precision**0.7) * self.sizes(point)

    @property
    def difference_step(self) -> float:
        """The share of a variable's size over which a change of gradient is measured."""
        return float(self.precision ** (0.45 if self.exact_gradient else 0.25))

    def rounding(self, point: Point) -> float:
        return max(8 * self.precision * abs(point.value), self.noise)


class _Probing:
    def __init__(self, box: BlackBox) -> None:
        self.box, self.before, self.nested = box, box.evaluations, box.probing

    def __enter__(self) -> None:
        self.box.probing = True

    def __exit__(self, *error: object) -> None:
        box = self.box
        box.verdict_evaluations += box.evaluations - self.before
        box.evaluations, box.probing = self.before, self.nested
