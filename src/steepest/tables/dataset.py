"""A table made ready to fit: its target, weights and offset, and the rows to train on or to hold out."""

from dataclasses import dataclass

import numpy as np

from steepest.arrays import Mask, Vector
from steepest.errors import InputError
from steepest.tables.columns import ALL_ROWS, Rows
from steepest.tables.features import Choices, find_listed
from steepest.tables.names import counted, listing, quoted
from steepest.tables.table import Table
from steepest.tables.target import Target, choose_target, refuse_rows
from steepest.tables.totals import refuse_totals_row


@dataclass(frozen=True)
class Part:
    """Some of a table's rows, with their targets, weights and offsets."""

    rows: Rows
    y: Vector
    weights: Vector | None
    offset: Vector | None


@dataclass(frozen=True)
class Dataset:
    target: Target
    training: Part
    held_out: Part | None
    notes: list[str]

    @property
    def parts(self) -> dict[str, Part]:
        return {"training": self.training} | ({"holdout": self.held_out} if self.held_out else {})


def prepare(
    table: Table,
    choices: Choices,
    model: str | None,
    holdout: float = 0.0,
    seed: int = 0,
    required: tuple[str, ...] = (),
) -> Dataset:
    """Rows with no target, or with no number in a `required` column, are left out and reported."""
    refuse_totals_row(table)
    roles = table.find(choices.roles)
    if len(set(roles)) < len(roles):
        raise InputError("--target, --weight and --offset must name different columns")
    if model is None and roles[0] in find_listed(table, choices.categorical):
        model = "logistic"
    target = choose_target(table, roles[0], model, choices.case)
    y = target.values(table)
    usable, notes = np.ones(len(table), bool), []
    for name, values in ((target.name, y), *((name, table.numbers(name)) for name in required)):
        if (missing := np.isnan(values) & usable).any():
            usable &= ~missing
            notes.append(_left_out(table, name, missing))
    if not usable.any():
        raise InputError(" ".join([f"{table.origin.name} has no complete row.", *notes]))
    weights, offset = (read_complete(table, name, usable) for name in (choices.weight, choices.offset))
    if weights is not None:
        refuse_rows(table, roles[1], (weights < 0) & usable, "a weight cannot be negative")

    def part(chosen: Mask) -> Part:
        rows = ALL_ROWS if chosen.all() else np.flatnonzero(chosen)
        return Part(rows, y[rows], *(None if each is None else each[rows] for each in (weights, offset)))

    held = np.zeros(len(y), bool)
    if holdout:
        held = _hold_out(y if target.classes else np.zeros(len(y)), usable, holdout, seed)
        notes.append(f"Held out {counted(int(held.sum()), 'row')}, chosen at random with seed {seed}.")
    training = part(usable & ~held)
    _refuse_weightless(target, training)
    return Dataset(target, training, part(held) if holdout else None, notes)


def _refuse_weightless(target: Target, part: Part) -> None:
    if part.weights is None:
        return
    if not part.weights.any():
        raise InputError("--weight is zero in every training row")
    if target.classes and not (totals := np.bincount(part.y.astype(np.intp), part.weights)).all():
        raise InputError(f"--weight is zero in every row of class {quoted(target.labels[np.argmin(totals)])}")


def read_complete(table: Table, name: str | None, needed: Mask | bool = True) -> Vector | None:
    """A column of weights or offsets, for which no value can be made up."""
    if name is None:
        return None
    column = table.find([name])[0]
    values = table.numbers(column)
    refuse_rows(table, column, np.isnan(values) & needed, "a weight or an offset cannot be missing")
    return values


def _left_out(table: Table, name: str, missing: Mask) -> str:
    text, codes = table.distinct(name)
    spellings = [cell for cell in text.take(np.unique(codes[missing])).to_pylist() if cell]
    spelled = f", spelled {listing(spellings, 4)}; --not-missing keeps a spelling" if spellings else ""
    first = f"first on {table.origin.unit} {table.lines[np.argmax(missing)]}"
    return f"Left out {counted(int(missing.sum()), 'row')} with {quoted(name)} missing ({first}{spelled})."


def _hold_out(groups: Vector, usable: Mask, fraction: float, seed: int) -> Mask:
    """About `fraction` of each group's rows, but never all of them."""
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(usable))
    rows = rows[np.argsort(groups[rows], kind="stable")]
    chosen = np.diff(np.floor(np.arange(len(rows) + 1) * fraction + 0.5)) > 0
    starts = np.flatnonzero(np.diff(groups[rows], prepend=-1))
    chosen[starts[np.logical_and.reduceat(chosen, starts)]] = False
    if not chosen.any():
        raise InputError(f"--holdout {fraction:g} holds out none of {counted(len(rows), 'row')}")
    held = np.zeros(len(groups), bool)
    held[rows[chosen]] = True
    return held
