"""Reads NIST's Statistical Reference Datasets for nonlinear regression."""

import re
from typing import NamedTuple

import numpy as np

_NAMES = "Misra1a Chwirut2 Lanczos3 Gauss1 DanWood Kirby2 Hahn1 MGH17 ENSO MGH09 Thurber BoxBOD Rat42 Eckerle4"
NIST = _NAMES.split()


class Reference(NamedTuple):
    formula: str
    data: dict
    starts: list
    params: dict
    stderr: dict


def read_reference(path):
    lines = path.read_text().splitlines()
    header = "\n".join(lines[:60])
    formula = re.search(r"\n\s*y\s*=(.*?)\+\s*e\s*\n", header, re.DOTALL)[1]
    table = {name: list(map(float, rest.split())) for name, rest in re.findall(r"\n\s*(b\d+) =(.*)", header)}
    first, second, params, stderr = ({name: row[k] for name, row in table.items()} for k in range(4))
    y, x = np.loadtxt(lines[60:], unpack=True)
    return Reference(formula, {"x": x, "y": y}, [first, second], params, stderr)


def as_function(reference):
    """The model as a Python function of `x` and the parameters."""
    source = " ".join(reference.formula.split()).replace("[", "(").replace("]", ")")
    return eval(f"lambda x, {', '.join(reference.params)}: {source}", dict(vars(np)))
