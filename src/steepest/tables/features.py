"""Choosing the columns that a model uses, and saying what was done with each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from steepest.arrays import Vector
from steepest.errors import InputError
from steepest.tables.columns import Categorical, IndexedPlan, NamedPlan, Numeric, Plan, Rows
from steepest.tables.names import counted, quoted
from steepest.tables.profile import Kind, Profile
from steepest.tables.table import Table
from steepest.tables.tally import LabelTally, NumberTally, near_duplicates

WIDEST_FULL_SPAN = 100_000
USABLE = (Kind.NUMBERS, Kind.CATEGORIES)
GUESSED = (Kind.IDENTIFIER, Kind.ROW_NUMBER, Kind.DAY_NUMBERS, Kind.FREE_TEXT)


@dataclass(frozen=True)
class Choices:
    """The columns that the user named. `case` is "merge", "keep" or None for categories in another case."""

    target: str
    weight: str | None = None
    offset: str | None = None
    features: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    case: str | None = None

    @property
    def roles(self) -> list[str]:
        return [name for name in (self.target, self.weight, self.offset) if name is not None]


def learn_plan(table: Table, choices: Choices, rows: Rows, weights: Vector | None) -> tuple[Plan, list[str]]:
    """Kinds come from all the rows; fill values and categories only from the training `rows`."""
    if table.sparse is not None:
        return _indexed_plan(table, choices), []
    kinds = _choose_kinds(table, choices)
    columns, notes = [], []
    for name, kind in kinds.items():
        if kind not in USABLE:
            way_back = "" if kind in (Kind.EMPTY, Kind.NESTED) else " (--categorical keeps it)"
            way_back = " (--features or --categorical keeps it)" if kind in GUESSED else way_back
            notes.append(f"{quoted(name)}: left out, {kind.value}{way_back}.")
            continue
        tally = NumberTally(name) if kind is Kind.NUMBERS else LabelTally(name, choices.case == "merge")
        tally.add(table, rows, weights)
        column = tally.column()
        notes += _describe(name, column, tally.missing, choices)
        columns += [column] if column else []
    if not columns:
        raise InputError(" ".join([f"{table.origin.name} has no column left to predict from.", *notes[:12]]))
    return NamedPlan(tuple(columns)), notes


def _indexed_plan(table: Table, choices: Choices) -> IndexedPlan:
    if choices.features or choices.drop or choices.categorical:
        raise InputError(
            "--features, --drop and --categorical need named columns, and a LIBSVM file has none"
        )
    if not table.sparse.nnz:
        raise InputError(f"{table.origin.name} has labels but no features")
    base = min(int(table.sparse.indices.min()), 1)
    span = table.sparse.shape[1] - base
    # Hashed indices would otherwise make a small file cost as much as its highest index.
    scattered = span > max(WIDEST_FULL_SPAN, table.sparse.nnz)
    return IndexedPlan(base, span, tuple(np.unique(table.sparse.indices).tolist()) if scattered else ())


def find_listed(table: Table, lists: Sequence[str]) -> list[str]:
    """The columns in comma-separated `lists`. A name with a comma in it stays whole."""
    parts = ([text] if table.lookup(text) else text.split(",") for text in lists)
    return table.find(name.strip() for names in parts for name in names if name.strip())


def _choose_kinds(table: Table, choices: Choices) -> dict[str, Kind]:
    asked, forced = set(find_listed(table, choices.features)), set(find_listed(table, choices.categorical))
    if (target := table.find([choices.target])[0]) in asked:
        raise InputError(f"{quoted(target)} is the target, so it cannot be among --features")
    excluded = {*table.find(choices.roles), *find_listed(table, choices.drop)}
    names = [name for name in table.columns if name not in excluded and (not asked or name in asked | forced)]
    kinds = {}
    for name in names:
        profile = Profile(name)
        if name not in forced:
            profile.add(table)
        kinds[name] = Kind.CATEGORIES if name in forced else profile.kind(name in asked)
        if name in asked and kinds[name] not in USABLE:
            raise InputError(
                f"--features names {quoted(name)}, which holds {kinds[name].value}. "
                "Leave it out, or pass --categorical to make a category of each value."
            )
    if not any(kind in USABLE for kind in kinds.values()):
        # A lone column that counts 1, 2, 3 is the variable.
        kinds.update({name: Kind.NUMBERS for name, kind in kinds.items() if kind is Kind.ROW_NUMBER})
    return kinds


def _describe(name: str, column: Numeric | Categorical | None, missing: int, choices: Choices) -> list[str]:
    if column is None:
        return [f"{quoted(name)}: left out, the same in every training row."]
    if isinstance(column, Numeric):
        filled = f"{counted(missing, 'missing value')} filled with the mean, {column.fill:.6g}, and flagged"
        return [f"{quoted(name)}: {filled}."] if missing else []
    levels = counted(len(column.levels), "category", "categories")
    flagged = f"; {counted(missing, 'missing value')} flagged" if missing else ""
    notes = [f"{quoted(name)}: {levels}, baseline {quoted(column.levels[0])}{flagged}."]
    if choices.case is None and (alike := near_duplicates(name, column.levels)):
        notes.append(f"{alike} They are kept apart; --case merge joins them.")
    return notes
