"""CUTEst's unconstrained and bounded problems, as S2MPJ (Gratton and Toint, 2024) gives them in `optiprofiler`.

S2MPJ takes milliseconds for an evaluation. So its own code for the value and the gradient is run once on symbols,
which records its arithmetic on a tape, and a compiled loop replays that. Tapes are kept under `build/`.
"""

import csv
import functools
import importlib
import importlib.util
import pickle
import sys
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numba
import numpy as np

CACHE = Path(__file__).parents[1] / "build" / "cutest"
MOST_VARIABLES = 101
MOST_OPERATIONS = 20_000
LARGEST_FILE = 60_000
OPERATIONS = "add sub mul truediv pow arctan2 exp log sqrt sin cos tan arctan arccos sinh cosh tanh __abs__".split()  # noqa: SIM905


class Problem(NamedTuple):
    """`slots` holds the variables, then constants and results. The value needs the first `value_steps` of `tape`."""

    name: str
    start: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    slots: np.ndarray
    tape: np.ndarray
    value_steps: int
    outputs: np.ndarray

    @property
    def bounds(self):
        return list(zip(self.lower, self.upper, strict=True)) if np.isfinite([self.lower, self.upper]).any() else None

    def value(self, x):
        return _replay(self.tape, self.value_steps, self.slots, x)[self.outputs[0]]

    def value_and_gradient(self, x):
        outputs = _replay(self.tape, len(self.tape), self.slots, x)[self.outputs]
        return outputs[0], outputs[1:]


@numba.njit(cache=True, error_model="numpy")
def _replay(tape, steps, slots, x):
    slots[: x.size] = x
    for step in range(steps):
        code, a, b = tape[step, 0], slots[tape[step, 1]], slots[tape[step, 2]]
        if code < 4:
            result = (a + b, a - b, a * b, a / b)[code]
        elif code < 6:
            result = a**b if code == 4 else np.arctan2(a, b)
        elif code < 9:
            result = np.exp(a) if code == 6 else np.log(a) if code == 7 else np.sqrt(a)
        elif code < 12:
            result = np.sin(a) if code == 9 else np.cos(a) if code == 10 else np.tan(a)
        elif code < 15:
            result = np.arctan(a) if code == 12 else np.arccos(a) if code == 13 else np.sinh(a)
        else:
            result = np.cosh(a) if code == 15 else np.tanh(a) if code == 16 else abs(a)
        slots[tape[step, 3]] = result
    return slots


class _Tape:
    def __init__(self, size):
        self.slots, self.steps, self.known = [0.0] * size, [], {}

    def slot(self, value):
        if isinstance(value, _Symbol):
            return value.slot
        if (number := float(value)) not in self.known:
            self.known[number] = len(self.slots)
            self.slots.append(number)
        return self.known[number]

    def record(self, name, a, b=0.0):
        if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
            return NotImplemented
        for number, other in (b, a), (a, b):
            if not isinstance(number, _Symbol) and (name, number) in (("add", 0), ("mul", 1), ("mul", 0)):
                return 0.0 if (name, number) == ("mul", 0) else other
        if name == "pow" and not isinstance(b, _Symbol) and b == 2:
            name, b = "mul", a
        if (step := (OPERATIONS.index(name), self.slot(a), self.slot(b))) not in self.known:
            if len(self.steps) == MOST_OPERATIONS:
                raise OverflowError("too many operations")
            self.known[step] = _Symbol(self, len(self.slots))
            self.steps.append((*step, len(self.slots)))
            self.slots.append(0.0)
        return self.known[step]


class _Symbol:
    """A number on the tape. Comparing it raises `TypeError`, since a tape cannot hold a branch."""

    def __init__(self, tape, slot):
        self.tape, self.slot = tape, slot

    def __neg__(self):
        return self * -1.0

    def __pos__(self):
        return self

    def __eq__(self, other):
        raise TypeError("a branch")


for _name in OPERATIONS:
    _forward = f"__{_name}__" if _name in OPERATIONS[:5] else _name
    setattr(_Symbol, _forward, lambda self, *other, name=_name: self.tape.record(name, self, *other))
    setattr(_Symbol, f"__r{_name}__", lambda self, other, name=_name: self.tape.record(name, other, self))


def _trace(name, source):
    """The problem on a tape, checked against S2MPJ's own evaluation."""
    start, tape = source.x0.ravel().astype(float), _Tape(source.n)
    lower, upper = (
        np.where(np.abs(b) < 1e20, b, np.copysign(np.inf, b)).ravel() for b in (source.xlower, source.xupper)
    )
    start = np.clip(start, lower, upper)
    for matrix in {"H"} & vars(source).keys():
        setattr(source, matrix, getattr(source, matrix).toarray())
    expected = np.append(*source.fgx(start))
    x, zeros = np.array([_Symbol(tape, slot) for slot in range(source.n)]), np.zeros
    with mock.patch("numpy.zeros", lambda shape, dtype=object, **options: zeros(shape, dtype, **options)):
        patches = [mock.patch.object(sys.modules[m], "to_scalar", _scalar) for m in ("s2mpjlib", source.__module__)]
        with patches[0], patches[1]:
            value, value_steps = _scalar(source.fx(x)), len(tape.steps)
            outputs = [tape.slot(_scalar(output)) for output in (value, *source.fgx(x)[1])]
    steps = np.array(tape.steps, np.int32).reshape(-1, 4)
    problem = Problem(name, start, lower, upper, np.array(tape.slots), steps, value_steps, np.array(outputs))
    found = np.append(*problem.value_and_gradient(start))
    if not (np.isfinite(found).all() and np.allclose(found, expected, 1e-9, 1e-9 * np.abs(expected).max())):
        raise ValueError("the tape does not give S2MPJ's answer")
    return problem


def _scalar(value):
    return np.asarray(value).flat[0]


def _load():
    home = Path(importlib.util.find_spec("optiprofiler").origin).parent / "problem_libs" / "s2mpj"
    folder = home / "src" / "python_problems"
    sys.path += [str(folder.parent), str(folder)]
    with (home / "probinfo_python.csv").open(encoding="utf-8") as file:
        listed = [row for row in csv.DictReader(file) if row["ptype"] in "ub" and int(row["dim"]) <= MOST_VARIABLES]
    for row in listed:
        name = row["problem_name"]
        if (folder / f"{name}.py").stat().st_size > LARGEST_FILE:
            continue
        variants = {name: ()}
        if "{" not in row["argins"]:
            sizes = zip(row["argins"].split(), map(int, row["dims"].split()), strict=False)
            if larger := [(size, int(given)) for given, size in sizes if int(row["dim"]) < size <= MOST_VARIABLES]:
                variants[f"{name}_{max(larger)[0]}"] = max(larger)[1:]
        for label, arguments in variants.items():
            try:
                yield _trace(label, getattr(importlib.import_module(name), name)(*arguments))
            except (TypeError, OverflowError, ValueError) as error:
                print(f"{label} is left out: {error}", file=sys.stderr)


@functools.cache
def problems():
    """Each problem at its default size, and at the largest listed size within `MOST_VARIABLES`."""
    saved = CACHE / "problems.pickle"
    if not saved.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with np.errstate(all="ignore"):
            saved.write_bytes(pickle.dumps([tuple(problem) for problem in _load()]))
    return [Problem(*fields) for fields in pickle.loads(saved.read_bytes())]
