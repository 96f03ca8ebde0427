"""The column to predict, and the model that it calls for."""

from dataclasses import dataclass

import numpy as np

from steepest.arrays import Mask, Vector
from steepest.encoding.names import listing, quoted
from steepest.errors import InputError
from steepest.files.blocks import Blocks
from steepest.files.columns import ALL_ROWS, UNSEEN, Categorical
from steepest.files.limits import MOST_CLASSES
from steepest.files.profile import Kind, Profile, profile_columns, refuse_extremes
from steepest.files.table import Table
from steepest.files.tally import LabelTally, near_duplicates
from steepest.rows.families import Family, family_named


@dataclass(frozen=True)
class Target:
    """The column `name` for `family`. `classes` are a classifier's, as written and in natural order."""

    name: str
    family: Family
    classes: Categorical | None = None

    @property
    def labels(self) -> tuple[str, ...]:
        return self.classes.levels if self.classes else ()

    def values(self, table: Table) -> Vector:
        """Each row's number or the place of its class, and NaN where it is missing."""
        if self.classes:
            codes = self.classes.codes(table, self.name)
            return np.where(codes == UNSEEN, np.nan, codes)
        values = table.numbers(self.name)
        reason = f"the {self.family.name} model needs a target that is {self.family.allowed}"
        refuse_rows(table, self.name, self.family.outside(values), reason)
        return values


def refuse_rows(table: Table, name: str, bad: Mask, reason: str) -> None:
    if bad.any():
        row = int(np.argmax(bad))
        cell = table.text(name)[row].as_py()
        raise InputError(f"{table.where(row)}: column {quoted(name)} has {quoted(cell)}, but {reason}")


def read_complete(table: Table, name: str | None, needed: Mask | bool = True) -> Vector | None:
    """A column of weights or offsets, for which no value can be made up."""
    if name is None:
        return None
    column = table.find([name])[0]
    values = table.numbers(column)
    refuse_rows(table, column, np.isnan(values) & needed, "a weight or an offset cannot be missing")
    return values


def choose_target(blocks: Blocks, name: str, model: str | None, case: str | None) -> Target:
    """Unless `model` says, two values or text make a logistic model, and other numbers a linear one."""
    (profile,) = profile_columns(blocks, [name])
    if not profile.present:
        raise InputError(f"the target {quoted(name)} has no values in {blocks.extent.name}")
    if model is None and profile.words:
        if profile.mostly_numbers:
            raise profile.stray_word("--model logistic reads its values as classes.")
        if (kind := profile.kind()) is not Kind.CATEGORIES:
            raise InputError(f"the target {quoted(name)} looks like {kind.value}. Pass --model logistic for classes.")
    words = {word.lower() for word in profile.different_words} - {"true", "false"}
    needs_numbers = model is not None and not family_named(model).classes
    if needs_numbers and words and not profile.numbers.present and not profile.lookalikes:
        raise InputError(
            f"the target {quoted(name)} holds text ({listing(sorted(profile.different_words), 4)}), but "
            "this fit needs numbers. --model logistic reads its values as classes."
        )
    if model is None:
        two_values = (_two_values(table.numbers(name), profile) for table in blocks)
        model = "logistic" if profile.words or all(two_values) else "linear"
    if family_named(model).classes:
        classes = _find_classes(blocks, name, case)
        return Target(name, family_named(model, len(classes.levels)), classes)
    refuse_extremes(blocks, profile)
    return Target(name, family_named(model))


def _two_values(values: Vector, profile: Profile) -> bool:
    between = (values > profile.numbers.lowest) & (values < profile.numbers.highest)
    return not between.any()


def _find_classes(blocks: Blocks, name: str, case: str | None) -> Categorical:
    tally = LabelTally(name, case == "merge", MOST_CLASSES, "That is too many classes.")
    for table in blocks:
        tally.add(table, ALL_ROWS, None)
    labels = tuple(tally.levels())
    if len(labels) < 2:
        raise InputError(f"the target {quoted(name)} has one value, {listing(labels)}; a model needs two or more")
    if case is None and (alike := near_duplicates(name, labels)):
        raise InputError(f"the target {alike} Pass --case merge if they are one class, or --case keep if not.")
    return Categorical(name, labels, (), merge_case=case == "merge")
