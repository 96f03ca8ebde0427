"""A formula as an objective, with its exact gradient and Hessian."""

from functools import cached_property

import numpy as np

from steepest.arrays import Mask, Matrix, Vector
from steepest.descent.driver import Run
from steepest.descent.objective import Point, Stepper
from steepest.descent.proximal import Proximal
from steepest.descent.rules import Rule
from steepest.descent.settings import Settings
from steepest.descent.smooth import SmoothObjective
from steepest.errors import InputError
from steepest.functions import operations as op
from steepest.functions.chunks import ChunkedSteps
from steepest.functions.parser import parse
from steepest.functions.program import Program, blocks


class FormulaFunction:
    """The programs for a formula's value and derivatives, each built on first use."""

    def __init__(self, text: str) -> None:
        self.formula = parse(text)
        self.names = tuple(self.formula.variables)
        self.inputs = list(self.formula.variables.values())
        if not self.names:
            raise InputError(f"formula has no variables to change: it is the constant {self.formula.output.number:g}")
        self.gradient = self.formula.graph.gradient(self.formula.output, self.inputs)
        self.with_gradient = Program(self.inputs, [self.formula.output, *self.gradient])

    @cached_property
    def value(self) -> Program:
        return Program(self.inputs, [self.formula.output])

    @cached_property
    def hessian_times(self) -> Program:
        """The Hessian times a vector, which follows the variables among the inputs."""
        graph = self.formula.graph
        vector = [graph.input() for _ in self.inputs]
        terms = [slope.to(op.CHAIN, entry) for slope, entry in zip(self.gradient, vector, strict=True)]
        return Program(self.inputs + vector, graph.gradient(sum(terms[1:], terms[0]), self.inputs))


class FormulaObjective(SmoothObjective):
    has_curvature = True

    def __init__(self, function: FormulaFunction, start: Vector, settings: Settings, bounds: Proximal | None) -> None:
        super().__init__(start, settings, bounds)
        self.function = function
        self.names = function.names

    def evaluate(self, x: Vector) -> Point:
        self.evaluations += 1
        outputs = self.function.with_gradient.at(x)
        return Point(x, float(outputs[0]), outputs[1:])

    def value(self, x: Vector) -> float:
        self.evaluations += 1
        return float(self.function.value.at(x)[0])

    def values(self, positions: Matrix) -> Vector:
        rows, program, values = np.asarray(positions, np.float64), self.function.value, np.empty(len(positions))
        with np.errstate(all="ignore"):
            for block in blocks(len(rows)):
                values[block] = program.run(rows[block].T)[0]
        return values

    def measure_hessian(self, point: Point) -> Matrix:
        return self.function.hessian_times.over(point.x, np.eye(point.x.size))

    def ignores(self, point: Point, chosen: Mask) -> bool:
        return all(self.function.gradient[index].number == 0 for index in np.flatnonzero(chosen))

    def chunked_stepper(self, run: Run) -> Stepper | None:
        settings = run.settings
        if settings.textbook and isinstance(settings.rule, Rule) and settings.callback is None:
            return ChunkedSteps(self, run, settings.rule)
        return None
