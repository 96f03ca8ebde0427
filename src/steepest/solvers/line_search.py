"""A search along a direction for a step that meets the strong Wolfe conditions."""

import math
from collections.abc import Callable
from typing import NamedTuple

from steepest.arrays import Vector, some
from steepest.core.objective import Objective, Point

SUFFICIENT_DECREASE = 1e-4
MOST_TRIALS, MOST_VALUES = 60, 8
GROWTH = 4.0
VALUE_SEARCH_ACCURACY = 0.15


class Trial(NamedTuple):
    step: float
    change: float
    slope: float
    point: Point


def search_line(
    objective: Objective,
    start: Point,
    direction: Vector,
    *,
    step: float = 1.0,
    longest: float = math.inf,
    sufficient: float = SUFFICIENT_DECREASE,
    flatness: float = 0.9,
    weak: bool = False,
    trials: int = MOST_TRIALS,
) -> Trial | None:
    """A lower point along `direction`, or None if there is none to be found.

    The decrease must be the `sufficient` share of what the first slope promises.
    The search ends once the slope has shrunk to `flatness` times the first; a lengthened step must do as well
    per unit of length, so that an exponential tail is followed to its end. It backs out of NaN and inf.
    A `weak` search accepts any upward slope, as there is just past a kink.
    With bounds, `start.x + direction` must lie within them.
    """
    first_slope = objective.slope(start, direction)
    if not first_slope < 0:
        return None
    proximal = objective.proximal
    rounding, steepest_rise = objective.rounding(start), math.inf if weak else -0.9 * first_slope
    best = Trial(0.0, 0.0, first_slope, start)
    beyond: Trial | None = None
    for count in range(trials):
        if step > 1 and proximal is not None:
            longest = min(longest, proximal.longest_step(start.x, direction))
        step = min(step, longest)
        x = start.x + (direction if step == 1.0 else step * direction)
        if proximal is not None:
            x = proximal.clip(x)
        if count and not some(x != best.point.x):
            break
        point = objective.evaluate_below(x, start.value + rounding)
        change, slope = point.value - start.value, objective.slope(point, direction, -1.0)
        plain = change > rounding or (change < -rounding and math.isfinite(change + slope))
        trial = Trial(step, change if plain else objective.change(start, point), slope, point)
        flat = flatness ** max(step, 1.0) if count and beyond is None else flatness
        if not trial.change <= min(sufficient * step * first_slope, 0.0 if weak else best.change):
            beyond = trial
        elif flat * first_slope <= trial.slope <= steepest_rise:
            return trial
        else:
            if trial.slope * (step - best.step) > 0:
                beyond = best
            best = trial
        if beyond is None:
            if step == longest:
                break
            step *= GROWTH ** (1 + count // 3)
        elif best.step and not weak and abs(beyond.step - best.step) < 0.1 * best.step:
            break
        else:
            step = _interpolate(best, beyond, count)
    return best if best.step else None


def search_by_values(
    value_at: Callable[[float], float], value: float, slope: float, step: float, longest: float, rounding: float
) -> tuple[float, float]:
    """A step near the minimum along a line, and the value there, from parabolas through the lowest values.

    The line starts at `value` with `slope`. The step is 0 if no value was lower by far more than `rounding`.
    """
    values, least = {0.0: value}, 1e3 * rounding
    for _ in range(MOST_VALUES):
        values[step] = found if math.isfinite(found := value_at(step)) else math.inf
        steps = sorted(values)
        best = min(steps, key=values.__getitem__)
        if abs(found - value) <= least:
            break
        # The start counts twice, since its slope is known.
        a, b, c = [0.0, *steps][min(steps.index(best), len(steps) - 2) :][:3]
        left = (values[b] - values[a]) / (b - a) if b else slope
        half_curvature = ((values[c] - values[b]) / (c - b) - left) / (c - a)
        step = 0.5 * (a + b - left / half_curvature) if half_curvature > 0 else math.inf
        if best and values[c] == math.inf:
            step = 0.5 * (best + c)
        step = min(max(step, 0.3 * best), GROWTH * best, longest) if best else max(step, 0.1 * c)
        if abs(step - best) <= VALUE_SEARCH_ACCURACY * best:
            break
    return (best, values[best]) if values[best] < value - least else (0.0, value)


def _interpolate(best: Trial, beyond: Trial, failures: int) -> float:
    """The minimum of the cubic through two trials, kept away from both."""
    width = beyond.step - best.step
    rise, near, far = beyond.change - best.change, best.slope * width, beyond.slope * width
    # Where nothing has helped yet, retreat ever faster: the first step may be wrong by many powers of ten.
    nearest = 0.1 if best.step else 0.1 ** (1 + failures // 2)
    if not math.isfinite(rise):
        return best.step + width * (0.5 if best.step else nearest)
    if not math.isfinite(far):
        far = 2 * rise - near  # The slope of the parabola through what is known.
    size = max(abs(rise), abs(near), abs(far)) or 1.0
    rise, near, far = rise / size, near / size, far / size
    square, cube = 3 * rise - 2 * near - far, near + far - 2 * rise
    denominator = square + math.sqrt(max(square * square - 3 * cube * near, 0.0))
    fraction = -near / denominator if denominator > 0 else 0.5
    if rise > 100 * abs(near):
        # A cubic follows an exponential rise poorly, and a parabola retreats further.
        fraction = min(fraction, -near / (2 * (rise - near)))
    return best.step + width * min(max(fraction, nearest), 0.9)
