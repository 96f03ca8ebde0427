"""Nodes of a graph as a straight list of steps, run by NumPy or, once that pays, by a compiled loop."""

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import starmap
from operator import call
from typing import Any

import numpy as np

from steepest.arrays import Array, Matrix, Vector
from steepest.functions.formula import operations as op
from steepest.functions.formula.graph import Node
from steepest.lazy import cached_property

# Python carries out about this many steps in the time that Numba takes to start.
STEPS_WORTH_COMPILING = 3_000_000
# The arrays that a formula makes from a block of this many rows stay within the processor's cache.
BLOCK_ROWS = 8192
# Enough for whole blocks, a last one and a sample.
REMEMBERED_WORKSPACES = 4


def blocks(count: int) -> Iterator[slice]:
    return (slice(first, first + BLOCK_ROWS) for first in range(0, count, BLOCK_ROWS))


def compiler_is_running() -> bool:
    return f"{__package__}.compiled" in sys.modules


class Program:
    """Computes `outputs` from `inputs`. Slots hold the inputs, then the constants, then what is in work.

    A step is (operation, target, left, right). The `careful` ones take zero times infinity in a derivative as zero.
    """

    def __init__(self, inputs: Sequence[Node], outputs: Sequence[Node]) -> None:
        last_reader = _last_readers(outputs)
        nodes = sorted(last_reader, key=lambda node: node.index)
        constants = [node for node in nodes if node.operation == op.CONSTANT]
        slot = {node: place for place, node in enumerate([*inputs, *constants])}
        count, spare = len(slot), []
        self.careful: list[tuple[int, int, int, int]] = []
        for node in nodes:
            if node in slot:
                continue
            # Reusing a slot frees its array, which keeps a block of rows within the cache.
            for argument in (node.left,) if node.left is node.right else (node.left, node.right):
                if last_reader[argument] is node and argument.operation >= 0:
                    spare.append(slot[argument])
            slot[node], count = (spare.pop(), count) if spare else (count, count + 1)
            self.careful.append((node.operation, slot[node], slot[node.left], slot[node.right]))
        self.quick = [(op.MUL, *step[1:]) if step[0] == op.CHAIN else step for step in self.careful]
        self.outputs = [slot[node] for node in outputs]
        self.slots = np.zeros(count)
        self.slots[len(inputs) : len(inputs) + len(constants)] = [node.number for node in constants]
        self._after_inputs = list(self.slots[len(inputs) :])
        self._steps_in_python = 0

    @cached_property
    def arrays(self) -> tuple[Array, Array, Vector, Array]:
        """The quick and careful steps, slots and outputs, as compiled loops take them."""
        quick, careful = (np.array(steps, np.uint32).reshape(-1, 4) for steps in (self.quick, self.careful))
        return quick, careful, self.slots, np.array(self.outputs, np.uint32)

    def run(self, inputs: Iterable[Any], *, careful: bool = False, library: Any = np) -> list[Any]:
        """The outputs for inputs that are NumPy numbers or arrays, always from Python."""
        slots = [*inputs, *self._after_inputs]
        for operation, place, left, right in self.careful if careful else self.quick:
            slots[place] = op.apply(operation, slots[left], slots[right], library)
        return [slots[place] for place in self.outputs]

    def bind(self, size: int, columns: Sequence[Vector]) -> Callable[[Vector], Matrix]:
        """`run` as a function of the first `size` inputs, with `columns` as the others. It allocates nothing.

        Its table has a line for each output. The function and the table last until this thread binds again.
        """
        rows = len(columns[0])
        # Room for more than a block would hold too much memory after the fit.
        inputs, run = (_workspaces.get if rows <= BLOCK_ROWS else Program.workspace)(self, size, len(columns), rows)
        for index, line in enumerate(inputs):
            line[...] = columns[index]
        return run

    def workspace(self, size: int, width: int, rows: int) -> tuple[list[Vector], Callable[[Vector], Matrix]]:
        """Room for `width` columns of so many `rows`, and the steps as calls on arrays of their own."""
        numbers, inputs = np.empty(size), list(np.empty((width, rows)))
        scratch = np.empty((len(self.outputs) + len(self.slots), rows))
        table = scratch[: len(self.outputs)]
        homes = dict(zip(self.outputs, lines := list(table), strict=True))
        # Numbers are arrays of no dimensions, so that the calls see their new values.
        slots = [*(numbers[index, ...] for index in range(size)), *inputs, *map(np.array, self._after_inputs)]
        calls: list[tuple[Any, ...]] = []
        for operation, place, left, right in self.quick:
            a, b = slots[left], slots[right]
            if a.ndim or b.ndim:
                slots[place] = homes[place] if place in homes else scratch[len(lines) + place]
            else:
                slots[place] = np.empty(())
            calls.append(op.call_into(operation, a, b, slots[place]))
        for line, place in zip(lines, self.outputs, strict=True):
            if slots[place] is not line:
                calls.append((line.__setitem__, ..., slots[place]))

        def run(x: Vector) -> Matrix:
            numbers[...] = x
            deque(starmap(call, calls), 0)  # The quickest way to make them all.
            return table

        return inputs, run

    def at(self, x: Vector) -> Vector:
        """The outputs at one point."""
        if self._should_compile(1):
            return self._compiled_rows(x[None])[0]  # type: ignore[no-any-return]
        slots = [*x, *self._after_inputs]
        op.execute_safely(self.quick, self.careful, slots, self.outputs, op.LIBM)
        return np.array([slots[place] for place in self.outputs])

    def over(self, shared: Vector, rows: Matrix) -> Matrix:
        """A row of outputs for each of `rows`, which follow `shared` among the inputs and enter linearly."""
        if self._should_compile(3 + len(rows) // 100):
            inputs = np.empty((len(rows), shared.size + rows.shape[1]))
            inputs[:, : shared.size], inputs[:, shared.size :] = shared, rows
            return self._compiled_rows(inputs)
        table, wanted = np.empty((len(rows), len(self.outputs))), np.ones(len(rows), bool)
        for careful in False, True:
            for place, output in enumerate(self.run([*shared, *rows[wanted].T], careful=careful, library=op.LIBM)):
                table[wanted, place] = output
            if not (wanted := np.isnan(table.sum(axis=1))).any():
                break
        return table

    def _should_compile(self, cost: int) -> bool:
        self._steps_in_python += cost * len(self.quick)
        return self._steps_in_python > STEPS_WORTH_COMPILING or compiler_is_running()

    def _compiled_rows(self, inputs: Matrix) -> Matrix:
        from steepest.functions.formula.compiled import run_rows

        outputs = np.empty((len(inputs), len(self.outputs)))
        run_rows(*self.arrays, np.ascontiguousarray(inputs), outputs)
        return outputs


class _Workspaces(threading.local):
    """Making one takes as long as several passes over few rows, so the fits of one thread share them."""

    def __init__(self) -> None:
        self.get = lru_cache(REMEMBERED_WORKSPACES)(Program.workspace)


_workspaces = _Workspaces()


def _last_readers(outputs: Sequence[Node]) -> dict[Node, Node | None]:
    """Every node that `outputs` need, with the last node to read it, or None for an output."""
    readers: dict[Node, Node | None] = dict.fromkeys(outputs)
    for node in reversed(outputs[0].graph.nodes):
        if node in readers:
            readers.setdefault(node.left, node)
            readers.setdefault(node.right, node)
    return readers
