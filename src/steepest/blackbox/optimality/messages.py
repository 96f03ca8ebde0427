"""What the optimality check found, as a verdict and in words."""

import numpy as np

from steepest.arrays import EPSILON, Mask
from steepest.blackbox.function import BlackBox
from steepest.blackbox.noise import NOISY
from steepest.blackbox.optimality.finding import Finding, Kind
from steepest.blackbox.tolerance import UNDONE, Tolerance
from steepest.core.objective import Point
from steepest.core.run import Run, Stop
from steepest.core.verdict import Evidence, Verdict
from steepest.options import is_offered, option

MOST_NAMES = 5
# Shares of the variables' sizes: a resolution worth a mention, and one that leaves the answer unknown.
COARSE, HOPELESS = 1e-4, 0.1
# After progress of this many times the noise, even a wide bowl is a minimum to within the noise.
CLEAR_SIGNAL = 300

Words = tuple[Verdict | None, str, str]


def describe(tolerance: Tolerance, finding: Finding, run: Run, *, stuck: bool) -> Evidence:
    objective, point = tolerance.objective, finding.point
    verdict, message, advice = _words(tolerance, finding, run, stuck)
    # A point that is handed in has no progress behind it to hold the rest against.
    threshold = tolerance.threshold(point) if tolerance.is_run else np.nan
    remaining = np.inf if verdict is Verdict.UNBOUNDED else finding.remaining
    sizes = objective.sizes(point)
    distance = float(np.abs(finding.step / sizes).max()), tolerance.accuracy
    kind = finding.kind is Kind.ISOLATED_MINIMUM, finding.kind is not Kind.NON_ISOLATED_MINIMUM
    return Evidence(verdict, message, advice, remaining, False, threshold, objective.spectrum(point), distance, *kind)


def _words(tolerance: Tolerance, finding: Finding, run: Run, stuck: bool) -> Words:
    kind, auto = finding.kind, run.settings.rule is None and run.settings.max_iter > 0
    objective = tolerance.objective
    names = _names(objective, finding)
    if kind is Kind.WRONG_GRADIENT:
        message = f"The gradient from jac does not match the function: {finding.detail}."
        return Verdict.STALLED, message, "Correct jac, or leave it out to use finite differences."
    if kind is Kind.RECESSION:
        message = f"There is no minimum this way: f keeps falling as the point runs off along {names}."
        return Verdict.UNBOUNDED, message, "Check the signs in the function, add bounds, or start elsewhere."
    if kind is Kind.POLE:
        message = "There is no minimum this way: f falls without limit towards a pole."
        return Verdict.UNBOUNDED, message, "Keep the variables away from it with bounds, or start elsewhere."
    if kind is Kind.KINK:
        message = f"No step helps: f has a kink here, along {names}, which may hide a way down."
        return (Verdict.STALLED, message, "Smooth the kink, such as abs(u) to sqrt(u^2 + 1e-12), or use bounds.")
    if kind is Kind.JUMP:
        message = f"No step helps: f has a pole or a jump here, along {names}."
        return Verdict.STALLED, message, "Keep the variables away from it with bounds."
    if kind is Kind.EDGE:
        message = f"No step helps: f is undefined or infinite just beyond this point, along {names}."
        return Verdict.STALLED, message, "State where the function is defined with bounds."
    if kind is Kind.PLATEAU and _is_noisy(objective, finding.point):
        message = f"No step helps: noise of {objective.noise:.1g} in f hides whether it falls further along {names}."
        return Verdict.STALLED, message, "Reduce the noise, or add bounds or a penalty."
    if kind is Kind.PLATEAU:
        message = f"A plateau, or the tail of a slope: f is level to within rounding along {names}."
        return Verdict.FLAT, message, "Start where the function responds to every variable, or add bounds or a penalty."
    if kind is Kind.SADDLE and not (auto and (stuck or run.stop is Stop.ITERATIONS)):
        message = f"A saddle, not a minimum: the gradient vanishes, but f falls along {names}."
        automatic = f"{option('method', 'auto')} and {option('lr', 'auto')}"
        return Verdict.SADDLE, message, f"Start a little to one side, or use {automatic}."
    if kind in (Kind.SLOPE, Kind.SADDLE):
        return _on_a_slope(objective, finding, run, stuck)
    # Steps that still go on along a valley after so long show a slope that the profile could not.
    creeping = kind is Kind.NON_ISOLATED_MINIMUM and auto and run.stop is Stop.ITERATIONS and run.iteration >= 100
    if creeping or (not finding.close and not stuck and objective.exact_gradient):
        return None, "", ""
    return _at_a_minimum(tolerance, finding, names)


def _on_a_slope(objective: BlackBox, finding: Finding, run: Run, stuck: bool) -> Words:
    if run.settings.max_iter == 0:
        lower = finding.lower
        fall = finding.remaining if lower is None else finding.point.value - lower.value
        message = f"Not a minimum: f still slopes here, and falls by about {fall:.2g} nearby."
        return Verdict.UNFINISHED, message, "Go on from this point with minimize."
    if not stuck or run.settings.fixed_rate:
        return None, "", ""
    size = np.linalg.norm(run.shown.gradient)
    if objective.precision > EPSILON:
        message = f"No step helps, though the gradient is {size:.2g}: single precision may hide the way down."
        return Verdict.STALLED, message, "Compute f in float64, and smooth any kink that it has."
    causes = "a kink or a pole, noise or rounding" + " or a wrong jac" * objective.users_gradient
    message = f"No step helps, though the gradient is {size:.2g}: the cause may be {causes}."
    advice = f"Use {option('method', 'auto')}." if run.settings.rule else "Smooth the function, or try another start."
    return Verdict.STALLED, message, advice


def _at_a_minimum(tolerance: Tolerance, finding: Finding, names: str) -> Words:
    objective = tolerance.objective
    noise = objective.rounding(finding.point)
    pinned = finding.close and objective.exact_gradient
    coarse = finding.resolution > COARSE and not (pinned and finding.kind is Kind.ISOLATED_MINIMUM)
    noisy = noise > 1e-12 * objective.progress(finding.point)
    cause = "Rounding" if noise < 1e3 * EPSILON * abs(finding.point.value) else "Noise or rounding"
    hides = f"{cause} of {noise:.1g} in f hides"
    # However steep the start was, nothing shows the way among several flat directions once the value is mostly noise.
    matters = UNDONE * min(objective.progress(finding.point), 1.0)
    drowned = finding.nullity > 1 and 0 < matters < abs(finding.point.value) < 10 * noise
    if drowned or (noisy and not pinned and _is_hopeless(finding, objective.progress(finding.point) / noise)):
        if _is_noisy(objective, finding.point):
            return (
                Verdict.STALLED,
                f"{hides} any further way down.",
                "Reduce the noise" + ", or supply jac" * is_offered("jac") + ".",
            )
        advice = "Remove any large constant from f" + ", compute it in float64, or supply jac" * is_offered("jac")
        return Verdict.FLAT, f"{hides} the answer: f is level to within that all around.", f"{advice}."
    if finding.kind is Kind.NON_ISOLATED_MINIMUM or (finding.resolution > HOPELESS and coarse and not noisy):
        message = f"A minimum, but not unique: f stays level along {names}."
        return Verdict.MINIMUM, message, "Fix or remove one of these variables if their values matter."
    message = _why_a_minimum(objective, finding)
    if tolerance.stochastic:
        message += f" The loss is within about {finding.remaining:.2g} of it."
    elif coarse and noisy:
        message += f" {hides} relative moves in x below {finding.resolution:.1g}."
    return Verdict.MINIMUM, message, ""


def _why_a_minimum(objective: BlackBox, finding: Finding) -> str:
    held = ~objective.free(finding.point)
    if held.all():
        return "A minimum: f slopes towards a bound in every variable."
    if finding.kind is Kind.ISOLATED_MINIMUM:
        reason = "the gradient vanishes and f curves upward in every direction"
        reason += "" if objective.dense else " searched"
    elif finding.kind is Kind.KINKED_MINIMUM:
        reason = "f rises on every side of a kink"
    else:
        reason = "f rises in every direction tried, though its curvature alone does not show that"
    bounds = f"With {_listed(objective, held)} on a bound, a" if held.any() else "A"
    return f"{bounds} minimum: {reason}."


def _is_noisy(objective: BlackBox, point: Point) -> bool:
    """Whether there is noise that matters beside the run's decrease, and is more than the rounding of the value."""
    noise, decrease = objective.noise, objective.start_value - point.value
    return noise < decrease < NOISY * noise and noise > 1e3 * objective.precision * abs(point.value)


def _is_hopeless(finding: Finding, signal: float) -> bool:
    """Whether noise leaves the answer unknown, where the progress is `signal` times the noise.

    Profiles along several directions prove less than curvature does: a valley may lie between them.
    """
    if not finding.point.value or (finding.nullity == 1 and signal > CLEAR_SIGNAL):
        return False
    return finding.resolution > HOPELESS / (1 if finding.nullity <= 1 else 8)


def _names(objective: BlackBox, finding: Finding) -> str:
    """The variables that the deciding direction moves most."""
    if finding.direction is None:
        return "every variable"
    share = np.abs(finding.direction / objective.sizes(finding.point))
    return _listed(objective, share >= 0.01 * share.max())


def _listed(objective: BlackBox, chosen: Mask) -> str:
    indices = np.flatnonzero(chosen)
    listed = ", ".join(objective.name(int(index)) for index in indices[:MOST_NAMES])
    return listed + (f" and {indices.size - MOST_NAMES:,} more" if indices.size > MOST_NAMES else "")
