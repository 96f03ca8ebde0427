"""What is to be drawn: one run or a comparison, with the words that go around the pictures."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakKeyDictionary

import numpy as np

from steepest.arrays import Mask
from steepest.blackbox.smooth import SmoothObjective
from steepest.core.objective import Objective
from steepest.core.result import Result
from steepest.encoding.names import counted
from steepest.errors import InputError
from steepest.functions.compare import Comparison, rates_used, scaling_remarks
from steepest.functions.curves.objective import CurveObjective
from steepest.functions.curves.result import CurveResult
from steepest.functions.formula.objective import FormulaObjective
from steepest.lazy import cached_property
from steepest.networks.result import TrainingResult
from steepest.plots.landscape import Landscape, compute_landscape
from steepest.plots.markup import went_back
from steepest.plots.plane import DIVERGENT_REACH
from steepest.plots.reruns import with_early_steps
from steepest.plots.surface import FunctionSurface, LossSurface
from steepest.plots.window import Window

if TYPE_CHECKING:
    from steepest.linear.objective import LinearObjective

# The last landscape of each objective, so that a second picture or a report costs no evaluations.
_LANDSCAPES: WeakKeyDictionary[Objective, tuple[object, Landscape]] = WeakKeyDictionary()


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
    def is_comparison(self) -> bool:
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
        return self.model is not None or isinstance(self.result.objective, CurveObjective)

    @property
    def quantity(self) -> str:
        return "f" if isinstance(self.result.objective, SmoothObjective) and not self.has_data else "loss"

    @cached_property
    def free(self) -> Mask:
        """The variables that a landscape spans: those that equal bounds do not fix, unless that is all of them."""
        bounds, every = self.objective.proximal, np.ones(self.result.flat_x.size, bool)
        return every if bounds is None or (bounds.lower == bounds.upper).all() else bounds.lower < bounds.upper

    @property
    def dimension(self) -> int:
        return int(self.free.sum())

    @cached_property
    def surface(self) -> LossSurface:
        if self.model is None:
            return FunctionSurface(self.objective, self.result.flat_x)
        from steepest.linear.landscape import ModelSurface

        return ModelSurface(self.model)

    @property
    def landscape(self) -> Landscape:
        key, bounds = (tuple(self.runs), self.window), self.objective.proximal
        if _LANDSCAPES.get(self.objective, (None,))[0] != key:
            limits = None if bounds is None else np.column_stack([bounds.lower, bounds.upper])[self.free]
            _LANDSCAPES[self.objective] = (
                key,
                compute_landscape(self.surface, self.runs, limits, self.free, self.window),
            )
        return _LANDSCAPES[self.objective][1]

    @property
    def axis_names(self) -> list[str]:
        if self.dimension > 2:
            return ["main direction", "second direction"]
        size, names = self.free.size, self.result.names
        if self.model is not None:
            problem = self.model.problem
            weights = [f"w ({name})" for name in problem.names or problem.column_names]
            names = (*(["w"] if not problem.names and len(weights) == 1 else weights), "b")
        free = np.flatnonzero(self.free).tolist()
        if names and len(names) >= size:
            return [names[index] for index in free]
        return ["x"] if size == 1 else [f"x[{index}]" for index in free]

    @property
    def value_name(self) -> str:
        return self.quantity + ("" if self.landscape.scale.log_offset is None else " (log scale)")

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
            problem, penalty = self.model.problem, self.model.penalty
            kind = {0.0: "an L2", 1.0: "an L1"}.get(penalty.l1_ratio, "an elastic-net")
            title = f"{problem.family.title} on {counted(problem.totals.counted, 'row')}"
            return f"{title}, with {kind} penalty" if penalty.alpha else title
        return f"Descent in {counted(result.flat_x.size, 'variable')}"

    @property
    def outcome(self) -> str:
        result = self.result
        if isinstance(self.subject, Comparison):
            return self.subject.remarks()[0]
        rate = "" if result.lr is None else f" at lr = {result.lr:g}"
        steps = f"{counted(result.nit, self.step_name)} of {result.method}{rate}"
        if isinstance(result, TrainingResult):
            return f"{result.verdict.capitalize()} after {steps}; {result.losses}"
        value = f"{'best ' * went_back(result)}{self.quantity} = {result.fun:.6g}"
        return f"{result.verdict.capitalize()} after {steps}; {value}"

    def label(self, name: str) -> str:
        """A run's entry in a legend: how it ended, at what rate and in which coordinates."""
        run = self.runs[name]
        rates = rates_used(run)
        details = [str(run.verdict), counted(run.nit, "step"), *[f"lr {rates}"] * (rates != "-")]
        return f"{shorten(name, 80)}: {', '.join(details + ['scaled'] * (run.lr is None))}"

    @property
    def remarks(self) -> list[str]:
        """What a reader must know about the methods."""
        return [] if self.is_training else scaling_remarks(self.runs.values())

    @property
    def caveats(self) -> list[str]:
        """What a reader must know about the landscape."""
        landscape, bounds = self.landscape, self.objective.proximal
        bounded = bounds is not None and bool(np.isfinite([bounds.lower, bounds.upper])[:, self.free].any())
        notes = self._about_the_plane(bounded) if landscape.projected else []
        if sampled := self.surface.sampled_rows:
            notes.append(f"Estimated from a sample of {sampled:,} rows.")
        clock = next(iter(landscape.trajectories.values())).iteration
        if not self.is_comparison and (gaps := np.diff(clock)).max(initial=0) > 1:
            first = clock[np.argmax(gaps > 1)]
            notes.append(f"From step {first:,} on, the path joins one step in {gaps.max():,}.")
        if np.isnan(landscape.values).any():
            reason = "out of bounds or undefined" if bounded and not landscape.projected else "undefined"
            notes.append(f"Nothing is drawn where {self.quantity} is {reason}.")
        return notes

    def _about_the_plane(self, bounded: bool) -> list[str]:
        percent = math.floor(self.landscape.plane.share * 1000 + 1e-6) / 10
        space = f"{self.dimension:,} {'standardised parameters' if self.has_data else 'variables'}"
        divergent = sum(run.verdict in DIVERGENT_REACH for run in self.runs.values())
        paths = "paths" if self.is_comparison else "path"
        if divergent:
            paths = f"early {paths}" if divergent == len(self.runs) else "paths that do not diverge"
        beyond = "The plane runs on past the bounds." if self.model else "Past a bound, the value is that on it."
        return [f"This plane holds {percent:g}% of the {paths} through {space}.", *[beyond] * bounded]


def shorten(text: object, most: int) -> str:
    """One line of at most `most` printable characters."""
    line = "".join(c if c.isprintable() else "?" for c in re.sub(r"\s+", " ", str(text)))
    return line if len(line) <= most else line[: most - 1] + "…"
