"""What is to be drawn: one run or a race, with the words that go around the pictures."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakKeyDictionary

import numpy as np

from steepest.blackbox.smooth import SmoothObjective
from steepest.core.objective import Objective
from steepest.core.result import Result
from steepest.encoding.names import counted
from steepest.errors import InputError
from steepest.functions.compare import Comparison
from steepest.functions.curves.result import CurveResult
from steepest.functions.formula.objective import FormulaObjective
from steepest.lazy import cached_property
from steepest.networks.result import TrainingResult
from steepest.plots.ground import FunctionGround, Ground
from steepest.plots.landscape import Landscape, survey
from steepest.plots.plane import RUNAWAY_REACH
from steepest.plots.reruns import with_early_steps
from steepest.plots.window import Window

if TYPE_CHECKING:
    from steepest.linear.objective import LinearObjective

# The last landscape of each objective, so that a second picture or a report costs no evaluations.
_SURVEYED: WeakKeyDictionary[Objective, tuple[object, Landscape]] = WeakKeyDictionary()


@dataclass
class Scene:
    """`target` and `classes` name what a model predicts, which its objective does not know."""

    subject: Result | Comparison
    window: Window
    target: str
    classes: Sequence[object] | None

    @classmethod
    def of(
        cls,
        subject: Result | Comparison,
        xlim: object = None,
        ylim: object = None,
        resolution: object = None,
        target: str = "y",
        classes: Sequence[object] | None = None,
        **unknown: object,
    ) -> Self:
        if unknown:
            raise InputError(f"a picture has no option {next(iter(unknown))!r}")
        return cls(subject, Window.read(xlim, ylim, resolution), target, classes)

    @cached_property
    def runs(self) -> dict[str, Result]:
        subject = self.subject
        runs = subject.results if isinstance(subject, Comparison) else {subject.method: subject}
        return {name: with_early_steps(run) for name, run in runs.items()}

    @property
    def race(self) -> bool:
        return isinstance(self.subject, Comparison)

    @property
    def result(self) -> Result:
        return Comparison(self.runs, {}).best

    @property
    def is_training(self) -> bool:
        return isinstance(self.subject, TrainingResult)

    @property
    def step_name(self) -> str:
        return "epoch" if self.is_training else "iteration"

    @property
    def objective(self) -> Objective:
        assert self.result.objective is not None
        return self.result.objective

    @property
    def model(self) -> "LinearObjective | None":
        objective: Any = self.result.objective
        return None if isinstance(objective, SmoothObjective) else objective

    @property
    def has_data(self) -> bool:
        return self.model is not None or isinstance(self.result, CurveResult)

    @property
    def quantity(self) -> str:
        return "f" if isinstance(self.result.objective, SmoothObjective) and not self.has_data else "loss"

    @cached_property
    def ground(self) -> Ground:
        if self.model is None:
            return FunctionGround(self.objective, self.result.flat_x)
        from steepest.linear.landscape import ModelGround

        return ModelGround(self.model)

    @property
    def landscape(self) -> Landscape:
        key, bounds = (tuple(self.runs), self.window), self.objective.proximal
        if _SURVEYED.get(self.objective, (None,))[0] != key:
            limits = None if bounds is None else np.column_stack([bounds.lower, bounds.upper])
            _SURVEYED[self.objective] = key, survey(self.ground, self.runs, limits, self.window)
        return _SURVEYED[self.objective][1]

    @property
    def axis_names(self) -> list[str]:
        size = self.result.flat_x.size
        if size > 2:
            return ["main direction", "second direction"]
        if self.model is not None:
            problem = self.model.problem
            weights = [f"w ({name})" for name in problem.names or problem.column_names]
            return [*(["w"] if not problem.names and len(weights) == 1 else weights), "b"][:size]
        return list(self.result.names or (["x"] if size == 1 else ["x[0]", "x[1]"]))

    @property
    def height_name(self) -> str:
        return self.quantity + ("" if self.landscape.scale.cushion is None else " (log scale)")

    @property
    def title(self) -> str:
        result = self.result
        if self.is_training:
            return "Training a network"
        if isinstance(result, CurveResult):
            return f"{result.curve.target} = {result.curve.formula}"
        if isinstance(result.objective, FormulaObjective):
            return f"f = {result.objective.function.formula.text}"
        if self.model is not None:
            rows = self.model.problem.rows.n_rows
            return f"{self.model.problem.family.title} on {counted(rows, 'row')}"
        return f"Descent in {counted(result.flat_x.size, 'variable')}"

    @property
    def outcome(self) -> str:
        result = self.result
        if self.race:
            arrived = sum(run.success for run in self.runs.values())
            return f"{arrived} of {counted(len(self.runs), 'method')} reached a minimum"
        rate = "" if result.lr is None else f" at lr = {result.lr:g}"
        steps = f"{counted(result.nit, self.step_name)} of {result.method}{rate}"
        if isinstance(result, TrainingResult):
            return f"{result.verdict.capitalize()} after {steps}; {result.losses}"
        value = f"{'best ' * (result.verdict == 'diverged')}{self.quantity} = {result.fun:.6g}"
        return f"{result.verdict.capitalize()} after {steps}; {value}"

    def label(self, name: str) -> str:
        """A run's entry in a legend."""
        run = self.runs[name]
        return f"{shorten(name, 28)}: {run.verdict}, {counted(run.nit, 'step')}"

    @property
    def caveats(self) -> list[str]:
        """What a reader must know about the landscape."""
        landscape, bounds = self.landscape, self.objective.proximal
        bounded = bounds is not None and bool(np.isfinite([bounds.lower, bounds.upper]).any())
        notes = self._about_the_plane(bounded) if landscape.projected else []
        if sampled := self.ground.sampled_rows:
            notes.append(f"Estimated from a sample of {sampled:,} rows.")
        clock = next(iter(landscape.tracks.values())).iteration
        if not self.race and (gaps := np.diff(clock)).max(initial=0) > 1:
            first = clock[np.argmax(gaps > 1)]
            notes.append(f"From step {first:,} on, the path joins one step in {gaps.max():,}.")
        if np.isnan(landscape.values).any():
            reason = "out of bounds or undefined" if bounded and not landscape.projected else "undefined"
            notes.append(f"Nothing is drawn where {self.quantity} is {reason}.")
        return notes

    def _about_the_plane(self, bounded: bool) -> list[str]:
        percent = math.floor(self.landscape.plane.share * 1000 + 1e-6) / 10
        space = f"{self.result.flat_x.size:,} {'standardised parameters' if self.has_data else 'variables'}"
        runaways = sum(run.verdict in RUNAWAY_REACH for run in self.runs.values())
        paths = "paths" if self.race else "path"
        if runaways:
            paths = f"early {paths}" if runaways == len(self.runs) else "paths that do not run away"
        beyond = "The plane runs on past the bounds." if self.model else "Past a bound, the value is that on it."
        return [f"This plane holds {percent:g}% of the {paths} through {space}.", *[beyond] * bounded]


def shorten(text: object, most: int) -> str:
    """One line of at most `most` printable characters."""
    line = "".join(c if c.isprintable() else "?" for c in re.sub(r"\s+", " ", str(text)))
    return line if len(line) <= most else line[: most - 1] + "…"
