"""Learning an encoding from the training rows, and saying what was done with each column."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from steepest.arrays import Array, Vector
from steepest.encoding.columns import Categorical, Encoding, Numeric
from steepest.encoding.names import counted, quoted
from steepest.encoding.tabular import ALL_ROWS, Kind, Selection, Tabular, count_selected
from steepest.encoding.tally import LabelTally, NumberTally, automatic_frequency
from steepest.errors import InputError, check_count
from steepest.options import option
from steepest.rows.families import Family


def check_missing(missing: object) -> str:
    if not isinstance(missing, str) or missing not in ("error", "fill", "drop"):
        raise InputError(f'{option("missing")} must be "error", "fill" or "drop"; got {missing!r}')
    return missing


@dataclass(frozen=True)
class Policy:
    """How to encode. Rows that `missing="drop"` leaves out are the caller's to remove, or to give no weight.

    `separable` is for a fit with no penalty, in which a flag on rows with one outcome would have no finite
    coefficient. It is "classes", or the ends of the range of targets. With `all_declared`, a declared level
    gets a feature even if no row has it yet.
    """

    missing: str = "error"
    min_frequency: Any = "auto"
    merge_case: bool = False
    exact: bool = False
    separable: str | tuple[float, ...] = ()
    all_declared: bool = False

    def __post_init__(self) -> None:
        if not self.automatic:
            check_count("min_frequency", self.min_frequency)

    @property
    def automatic(self) -> bool:
        return isinstance(self.min_frequency, str) and self.min_frequency == "auto"


class Encoder:
    """Takes blocks by `add`, or other encoders' by `merge`. `orders` puts some columns' levels first."""

    def __init__(self, kinds: Mapping[str, Kind], policy: Policy, orders: Mapping[str, Sequence[str]]) -> None:
        self.kinds, self.policy = kinds, policy
        self.tallies = {
            name: NumberTally(name, kind is Kind.DATES)
            if kind in (Kind.NUMBERS, Kind.DATES)
            else LabelTally(name, policy.merge_case, policy.exact, orders.get(name, ()))
            for name, kind in kinds.items()
        }
        # The targets of the rows that miss a value in each column, and under None those of all the rows.
        self._targets: dict[str | None, set[Any]] = defaultdict(set)
        self.rows = 0
        self.notes: dict[str, str] = {}

    def add(self, table: Tabular, y: Any, weights: Vector | None, rows: Selection = ALL_ROWS) -> None:
        """`y` and `weights` are those of the chosen `rows`."""
        self.rows += count_selected(table, rows) if weights is None else int(np.count_nonzero(weights))
        watch = self.policy.missing == "fill" and self.policy.separable
        y = np.asarray(y) if watch else y
        if watch == "classes":
            self._see(None, y if weights is None else y[weights > 0])
        for name, tally in self.tallies.items():
            if (missing := tally.add(table, rows, weights)) is not None and watch:
                self._see(name, y[missing])

    def _see(self, name: str | None, y: Array) -> None:
        self._targets[name].update(y.ravel().tolist() if self.policy.separable == "classes" else (y.min(), y.max()))

    def merge(self, *others: Self) -> Self:
        for other in others:
            self.rows += other.rows
            for name, tally in self.tallies.items():
                tally.merge(other.tallies[name])  # type: ignore[arg-type]
            for key, targets in other._targets.items():
                self._targets[key] |= targets
        return self

    def finish(self) -> Encoding:
        """Also writes `notes`, by column, on all that are not plain numbers."""
        made = (self._numeric(t) if isinstance(t, NumberTally) else self._categorical(t) for t in self.tallies.values())
        return Encoding(tuple(column for column in made if column is not None))

    def _flag(self, name: str, missing: int) -> tuple[bool, str]:
        """Whether the missing values get a feature, and the words for it."""
        if not missing or self.policy.missing != "fill":
            return False, ""
        seen, ends = self._targets[name], self.policy.separable
        if seen and (seen < self._targets[None] if isinstance(ends, str) else any(seen == {end} for end in ends)):
            return False, "not flagged, since a flag would separate those rows"
        return True, "flagged"

    def _numeric(self, tally: NumberTally) -> Numeric | None:
        name, (flagged, flag) = tally.name, self._flag(tally.name, tally.missing)
        if self.policy.missing == "error":
            fill = None
        elif tally.weight:
            fill = tally.total / tally.weight
        else:
            self._leave_out(name, "missing in every training row")
            return None
        filled = f"{counted(tally.missing, 'missing value')} filled with the mean, {fill or 0:.6g}, and {flag}"
        if said := ["in days"] * tally.dates + [filled] * bool(flag):
            self.notes[name] = f"{quoted(name)}: {'; '.join(said)}."
        return Numeric(name, fill, flagged, tally.dates)

    def _categorical(self, tally: LabelTally) -> Categorical | None:
        tally.settle()
        name, policy, (flagged, flag) = tally.name, self.policy, self._flag(tally.name, tally.missing)
        least = self._min_frequency(tally)
        levels = list(tally.order) if policy.all_declared and tally.order else tally.levels(least)
        kept = {*levels, None}
        rare = [weight for level, weight in tally.weights.items() if level not in kept]
        if rare and not levels:
            way_back = f"{option('min_frequency', 1)} keeps it"
            self._leave_out(name, f"no value is in {least:,} rows or more ({way_back})")
            return None
        weights = [tally.weights.get(level, 0.0) for level in levels]
        weights += [sum(rare)] * bool(rare) + [tally.weights.get(None, 0.0)] * flagged
        required = policy.missing == "error"
        if len(weights) < 2 and not (required and tally.missing):
            self._leave_out(name, "the same in every training row")
            return None
        said = [f"{counted(len(levels), 'category', 'categories')}, baseline {quoted(''.join(levels[:1]))}"]
        said += [f"{len(rare):,} more, of fewer than {least:,} rows each, pooled as (other)"] * bool(rare)
        said += [f"{counted(tally.missing, 'missing value')} {flag}"] * bool(flag)
        self.notes[name] = f"{quoted(name)}: {'; '.join(said)}."
        total = sum(weights)
        shares = tuple(weight / total for weight in weights[1:])
        return Categorical(name, tuple(levels), shares, flagged, policy.merge_case, bool(rare), required, policy.exact)

    def _min_frequency(self, tally: LabelTally) -> int:
        if not self.policy.automatic:
            return int(self.policy.min_frequency)
        if self.kinds[tally.name] is Kind.CATEGORIES:
            return 1
        return automatic_frequency(np.array([count for level, count in tally.counts.items() if level is not None]))

    def _leave_out(self, name: str, reason: str) -> None:
        self.notes[name] = f"{quoted(name)}: left out, {reason}."


def separable_targets(family: Family) -> str | tuple[float, ...]:
    """`Policy.separable` for a fit of `family` with no penalty."""
    return "classes" if family.classes else (family.low, family.high) if family.separable else ()
