"""What a survey found, as a verdict and in words."""

from typing import TYPE_CHECKING

import numpy as np

from steepest.arrays import EPSILON, Vector
from steepest.descent.survey import Finding, Terrain
from steepest.descent.verdict import Evidence, Stop, Verdict

if TYPE_CHECKING:
    from steepest.descent.driver import Run
    from steepest.descent.smooth import SmoothObjective

MOST_NAMES = 5
# Shares of the variables' sizes: a blur worth a mention, and one that leaves the answer unknown.
NOTABLE_BLUR, HOPELESS_BLUR = 1e-4, 0.1

Words = tuple[Verdict | None, str, str]

_LESS_ROUNDING = "Remove any large constant from f, compute it in float64, or supply jac."


def describe(objective: "SmoothObjective", finding: Finding, run: "Run", *, stuck: bool) -> Evidence:
    point = finding.point
    verdict, message, advice = _words(objective, finding, run, stuck)
    threshold = max(finding.noise, 1e-8 * (objective.start_value - point.value))
    if objective.arrival.stochastic:
        threshold = objective.stochastic_threshold(point)
    remaining = np.inf if finding.terrain is Terrain.ENDLESS else finding.remaining
    sizes = np.maximum(np.abs(point.x), objective.sizes(point))
    distance = float(np.abs(finding.step / sizes).max()), objective.accuracy
    return Evidence(
        verdict, message, advice, remaining, False, threshold, objective.spectrum(point), distance
    )


def _words(objective: "SmoothObjective", finding: Finding, run: "Run", stuck: bool) -> Words:
    terrain, auto = finding.terrain, run.settings.rule is None and run.settings.max_iter > 0
    names = _names(objective, finding, finding.direction)
    if terrain is Terrain.WRONG_GRADIENT:
        message = f"The gradient from jac does not match the function: {finding.detail}."
        return Verdict.STALLED, message, "Correct jac, or leave it out to use finite differences."
    if terrain is Terrain.ENDLESS:
        message = f"There is no minimum this way: f keeps falling as the point runs off along {names}."
        return Verdict.UNBOUNDED, message, "Check the signs in the function, add bounds, or start elsewhere."
    if terrain is Terrain.KINK:
        message = f"No step helps: f has a kink here, along {names}, which may hide a way down."
        return (
            Verdict.STALLED,
            message,
            "Smooth the kink, such as abs(u) to sqrt(u^2 + 1e-12), or use bounds.",
        )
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
    if not finding.close and not stuck and objective.exact_gradient:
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
    causes = "a kink or a pole, noise or rounding" + " or a wrong jac" * objective.users_gradient
    message = f"No step helps, though the gradient is {size:.2g}: the cause may be {causes}."
    advice = 'Use method="auto".' if run.settings.rule else "Smooth the function, or try another start."
    return Verdict.STALLED, message, advice


def _at_a_minimum(objective: "SmoothObjective", finding: Finding, names: str) -> Words:
    if finding.terrain is Terrain.VALLEY:
        message = f"A minimum, but not unique: f stays level along {names}."
        return Verdict.MINIMUM, message, "Fix or remove one of these variables if their values matter."
    message = "A minimum: " + (
        "the gradient vanishes and f curves upward in every direction"
        if finding.regular
        else f"f rises on every side of a kink along {names}"
        if finding.terrain is Terrain.POINTED_BOWL
        else "f rises in every direction tried, though its curvature alone does not show that"
    )
    if not (free := objective.free(finding.point)).all():
        message += (
            f" that the bounds allow; they hold {_names(objective, finding, ~free * 1.0, by_size=False)}"
        )
    if objective.arrival.stochastic:
        return Verdict.MINIMUM, f"{message}. The loss is within about {finding.remaining:.2g} of it.", ""
    if finding.blur < NOTABLE_BLUR or (finding.close and finding.regular and objective.exact_gradient):
        return Verdict.MINIMUM, f"{message}.", ""
    cause = "Rounding" if finding.noise < 1e3 * EPSILON * abs(finding.point.value) else "Noise or rounding"
    hidden = f"{cause} of {finding.noise:.1g} in f hides"
    hopeless = finding.blur > HOPELESS_BLUR and finding.noise > 1e-12 * (
        objective.start_value - finding.point.value
    )
    if hopeless and not (finding.close and objective.exact_gradient):
        return Verdict.FLAT, f"{hidden} the answer: f is level to within that all around.", _LESS_ROUNDING
    return Verdict.MINIMUM, f"{message}. {hidden} relative moves in x below {finding.blur:.1g}.", ""


def _names(
    objective: "SmoothObjective", finding: Finding, direction: Vector | None, by_size: bool = True
) -> str:
    """The variables that `direction` moves most."""
    if direction is None:
        return ""
    share = np.abs(direction / objective.sizes(finding.point) if by_size else direction)
    chosen = np.flatnonzero(share >= 0.01 * share.max())
    listed = ", ".join(objective.name(index) for index in chosen[:MOST_NAMES])
    return listed + (f" and {chosen.size - MOST_NAMES:,} more" if chosen.size > MOST_NAMES else "")
