"""What a survey found, as a verdict and in words."""

from typing import TYPE_CHECKING

import numpy as np

from steepest.arrays import EPSILON, Mask
from steepest.blackbox.optimality.terrain import Finding, Terrain
from steepest.core.run import Stop
from steepest.core.verdict import Evidence, Verdict

if TYPE_CHECKING:
    from steepest.blackbox.smooth import SmoothObjective
    from steepest.core.run import Run

MOST_NAMES = 5
# Shares of the variables' sizes: a blur worth a mention, and one that leaves the answer unknown.
NOTABLE_BLUR, HOPELESS_BLUR = 1e-4, 0.1

Words = tuple[Verdict | None, str, str]

_LESS_ROUNDING = "Remove any large constant from f, compute it in float64, or supply jac."


def describe(objective: "SmoothObjective", finding: Finding, run: "Run", *, stuck: bool) -> Evidence:
    point = finding.point
    verdict, message, advice = _words(objective, finding, run, stuck)
    # A point that is handed in has no fall behind it to hold the rest against.
    threshold = objective.tolerance.enough(point) if objective.tolerance.is_run else np.nan
    remaining = np.inf if verdict is Verdict.UNBOUNDED else finding.remaining
    sizes = objective.sizes(point)
    distance = float(np.abs(finding.step / sizes).max()), objective.tolerance.accuracy
    kind = finding.regular, finding.terrain is not Terrain.VALLEY
    return Evidence(verdict, message, advice, remaining, False, threshold, objective.spectrum(point), distance, *kind)


def _words(objective: "SmoothObjective", finding: Finding, run: "Run", stuck: bool) -> Words:
    terrain, auto = finding.terrain, run.settings.rule is None and run.settings.max_iter > 0
    names = _names(objective, finding)
    if terrain is Terrain.WRONG_GRADIENT:
        message = f"The gradient from jac does not match the function: {finding.detail}."
        return Verdict.STALLED, message, "Correct jac, or leave it out to use finite differences."
    if terrain is Terrain.ENDLESS:
        message = f"There is no minimum this way: f keeps falling as the point runs off along {names}."
        return Verdict.UNBOUNDED, message, "Check the signs in the function, add bounds, or start elsewhere."
    if terrain is Terrain.POLE:
        message = "There is no minimum this way: f falls without limit towards a pole."
        return Verdict.UNBOUNDED, message, "Keep the variables away from it with bounds, or start elsewhere."
    if terrain is Terrain.KINK:
        message = f"No step helps: f has a kink here, along {names}, which may hide a way down."
        return (Verdict.STALLED, message, "Smooth the kink, such as abs(u) to sqrt(u^2 + 1e-12), or use bounds.")
    if terrain is Terrain.JUMP:
        message = f"No step helps: f has a pole or a jump here, along {names}."
        return Verdict.STALLED, message, "Keep the variables away from it with bounds."
    if terrain is Terrain.EDGE:
        message = f"No step helps: f is undefined or infinite just beyond this point, along {names}."
        return Verdict.STALLED, message, "State where the function is defined with bounds."
    if terrain is Terrain.PLATEAU:
        message = f"A plateau: f is level to within rounding along {names}, with no sign of a minimum."
        return Verdict.FLAT, message, "Start where the function responds to every variable, or add bounds."
    if terrain is Terrain.SADDLE and not (auto and (stuck or run.stop is Stop.ITERATIONS)):
        message = f"A saddle, not a minimum: the gradient vanishes, but f falls along {names}."
        return Verdict.SADDLE, message, 'Start a little to one side, or use method="auto" and lr="auto".'
    if terrain in (Terrain.SLOPE, Terrain.SADDLE):
        return _on_a_slope(objective, finding, run, stuck)
    # Steps that still go on along a valley after so long show a slope that the walks could not.
    creeping = terrain is Terrain.VALLEY and auto and run.stop is Stop.ITERATIONS and run.iteration >= 100
    if creeping or (not finding.close and not stuck and objective.exact_gradient):
        return None, "", ""
    return _at_a_minimum(objective, finding, names)


def _on_a_slope(objective: "SmoothObjective", finding: Finding, run: "Run", stuck: bool) -> Words:
    if run.settings.max_iter == 0:
        lower = finding.lower
        fall = finding.remaining if lower is None else finding.point.value - lower.value
        message = f"Not a minimum: f still slopes here, and falls by about {fall:.2g} nearby."
        return Verdict.UNFINISHED, message, "Go on from this point with minimize."
    if not stuck or run.settings.textbook:
        return None, "", ""
    size = np.linalg.norm(run.shown.gradient)
    if objective.precision > EPSILON:
        message = f"No step helps, though the gradient is {size:.2g}: single precision may hide the way down."
        return Verdict.STALLED, message, "Compute f in float64, and smooth any kink that it has."
    causes = "a kink or a pole, noise or rounding" + " or a wrong jac" * objective.users_gradient
    message = f"No step helps, though the gradient is {size:.2g}: the cause may be {causes}."
    advice = 'Use method="auto".' if run.settings.rule else "Smooth the function, or try another start."
    return Verdict.STALLED, message, advice


def _at_a_minimum(objective: "SmoothObjective", finding: Finding, names: str) -> Words:
    pinned = finding.close and objective.exact_gradient
    blurred = finding.blur > NOTABLE_BLUR and not (pinned and finding.regular)
    noisy = finding.noise > 1e-12 * objective.fall(finding.point)
    cause = "Rounding" if finding.noise < 1e3 * EPSILON * abs(finding.point.value) else "Noise or rounding"
    hides = f"{cause} of {finding.noise:.1g} in f hides"
    if noisy and not pinned and _is_hopeless(finding):
        return Verdict.FLAT, f"{hides} the answer: f is level to within that all around.", _LESS_ROUNDING
    if finding.terrain is Terrain.VALLEY or (finding.blur > HOPELESS_BLUR and blurred and not noisy):
        message = f"A minimum, but not unique: f stays level along {names}."
        return Verdict.MINIMUM, message, "Fix or remove one of these variables if their values matter."
    message = _why_a_minimum(objective, finding)
    if objective.tolerance.stochastic:
        message += f" The loss is within about {finding.remaining:.2g} of it."
    elif blurred and noisy:
        message += f" {hides} relative moves in x below {finding.blur:.1g}."
    return Verdict.MINIMUM, message, ""


def _why_a_minimum(objective: "SmoothObjective", finding: Finding) -> str:
    held = ~objective.free(finding.point)
    if held.all():
        return "A minimum: f slopes towards a bound in every variable."
    if finding.regular:
        reason = "the gradient vanishes and f curves upward in every direction"
        reason += "" if objective.dense else " searched"
    elif finding.terrain is Terrain.POINTED_BOWL:
        reason = "f rises on every side of a kink"
    else:
        reason = "f rises in every direction tried, though its curvature alone does not show that"
    bounds = f"With {_listed(objective, held)} on a bound, a" if held.any() else "A"
    return f"{bounds} minimum: {reason}."


def _is_hopeless(finding: Finding) -> bool:
    """Walks that meet walls only far out prove less than curvature does: they may have missed a valley."""
    if not finding.point.value:
        return False
    return finding.blur > HOPELESS_BLUR / (1 if finding.regular or finding.step.size == 1 else 4)


def _names(objective: "SmoothObjective", finding: Finding) -> str:
    """The variables that the deciding direction moves most."""
    if finding.direction is None:
        return "every variable"
    share = np.abs(finding.direction / objective.sizes(finding.point))
    return _listed(objective, share >= 0.01 * share.max())


def _listed(objective: "SmoothObjective", chosen: Mask) -> str:
    indices = np.flatnonzero(chosen)
    listed = ", ".join(objective.name(int(index)) for index in indices[:MOST_NAMES])
    return listed + (f" and {indices.size - MOST_NAMES:,} more" if indices.size > MOST_NAMES else "")
