"""Choosing the columns that a model uses, and saying what was done with each."""

from functools import reduce

import numpy as np

from steepest.encoding.names import counted, quoted
from steepest.errors import InputError
from steepest.files.blocks import Blocks
from steepest.files.choices import Choices, find_listed
from steepest.files.columns import Categorical, IndexedPlan, NamedPlan, Numeric, Plan
from steepest.files.dataset import Dataset
from steepest.files.profile import Kind, profile_columns, refuse_extremes
from steepest.files.tally import LabelTally, NumberTally, near_duplicates

WIDEST_FULL_SPAN = 100_000
USABLE = (Kind.NUMBERS, Kind.CATEGORIES)
GUESSED = (Kind.IDENTIFIER, Kind.ROW_NUMBER, Kind.DAY_NUMBERS, Kind.FREE_TEXT)


def learn_plan(data: Dataset, choices: Choices) -> tuple[Plan, list[str]]:
    """Kinds come from all the rows; fill values and categories only from the training rows."""
    if data.blocks.head.sparse is not None:
        return _indexed_plan(data.blocks, choices), []
    kinds = _choose_kinds(data.blocks, choices)
    tallies = {
        name: NumberTally(name) if kind is Kind.NUMBERS else LabelTally(name, choices.case == "merge")
        for name, kind in kinds.items()
        if kind in USABLE
    }
    for table, part in data.walk():
        for tally in tallies.values():
            tally.add(table, part.rows, part.weights)
    columns, notes = [], []
    for name, kind in kinds.items():
        if kind not in USABLE:
            way_back = "" if kind in (Kind.EMPTY, Kind.NESTED) else " (--categorical keeps it)"
            way_back = " (--features or --categorical keeps it)" if kind in GUESSED else way_back
            notes.append(f"{quoted(name)}: left out, {kind.value}{way_back}.")
            continue
        column = tallies[name].column()
        notes += _describe(name, column, tallies[name].missing, choices)
        columns += [column] if column else []
    if not columns:
        cause = f"{data.blocks.extent.name} has no column left to predict from."
        raise InputError(" ".join([cause, *notes[:12]]))
    return NamedPlan(tuple(columns)), notes


def _indexed_plan(blocks: Blocks, choices: Choices) -> IndexedPlan:
    if choices.features or choices.drop or choices.categorical:
        raise InputError("--features, --drop and --categorical need named columns, and a LIBSVM file has none")
    if not blocks.extent.values:
        raise InputError(f"{blocks.extent.name} has labels but no features")
    base = min(int(table.sparse.indices.min(initial=1)) for table in blocks)
    span = blocks.extent.span - base
    if span <= max(WIDEST_FULL_SPAN, blocks.extent.values):
        return IndexedPlan(base, span)
    # Hashed indices would otherwise make a small file cost as much as its highest index.
    used = reduce(np.union1d, (np.unique(table.sparse.indices) for table in blocks))
    return IndexedPlan(base, span, tuple(used.tolist()))


def _choose_kinds(blocks: Blocks, choices: Choices) -> dict[str, Kind]:
    table = blocks.head
    asked, forced = set(find_listed(table, choices.features)), set(find_listed(table, choices.categorical))
    if (target := table.find([choices.target])[0]) in asked:
        raise InputError(f"{quoted(target)} is the target, so it cannot be among --features")
    excluded = {*table.find(choices.roles), *find_listed(table, choices.drop)}
    names = [name for name in table.columns if name not in excluded and (not asked or name in asked | forced)]
    kinds = dict.fromkeys(names, Kind.CATEGORIES)
    for profile in profile_columns(blocks, (name for name in names if name not in forced)):
        name = profile.name
        kinds[name] = profile.kind(name in asked)
        if kinds[name] is Kind.NUMBERS:
            refuse_extremes(blocks, profile)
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
