"""What kind of column this is: numbers, categories, or something that a model should not use."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum

import numpy as np
import pyarrow as pa

from steepest.arrays import Array, Mask
from steepest.errors import InputError
from steepest.tables.blocks import Blocks
from steepest.tables.limits import MOST_CATEGORIES
from steepest.tables.notation import NUMBER_LOOKALIKE, matches
from steepest.tables.table import Table

_MONTH = (
    r"(?:jan(?:uary?)?|feb(?:ruary?)?|mar(?:ch)?|märz?|apr(?:il)?|ma[iy]|jun[ei]?|jul[yi]?|aug(?:ust)?"
    r"|sep(?:t|tember)?|o[ck]t(?:ober)?|nov(?:ember)?|de[cz](?:ember)?)\.?"
)
_ZONE = r"(?:z|utc|gmt|[a-z]{1,2}[sd]?t)? ?(?:[+-]\d\d:?(?:\d\d)?)?"
_TIME = rf"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[ap]\.?m\.?)? ?{_ZONE}"
_DAYS = (
    r"\d{4}[-/.] ?\d{1,2}[-/.] ?\d{1,2}\.?",
    r"\d{1,2}[-/.] ?\d{1,2}[-/.] ?(?:\d\d|\d{4})",
    r"(?:19|20)\d\d[-/](?:0[1-9]|1[0-2])",
    r"\d{1,2}/(?:19|20)\d\d",
    r"\d{4}年\d{1,2}月(?:\d{1,2}日)?",
    rf"\d{{1,2}}(?:st|nd|rd|th|\.)?[-/ ]?{_MONTH}(?:,?[-/ ]?\d{{2,4}})?",
    rf"{_MONTH}[-/ ]+\d{{1,4}}(?:st|nd|rd|th)?(?:,?[-/ ]\d{{2,4}})?(?: {_TIME} \d{{4}})?",
    rf"\d{{4}}[-/ ]{_MONTH}(?:[-/ ]\d{{1,2}})?",
    r"\d{8}T\d{4,6}z?",
)
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? "
DATE = rf"(?i:(?:{_WEEKDAY})?(?:{'|'.join(_DAYS)})(?:(?:t|,? +|:){_TIME})?|{_TIME})"

_IDENTIFIER_NAME = (
    r"(?i:(?:.*[ _.-])?(?:id|uuid|guid)|row[ _]?names?|unnamed:? \d+|__index_level_\d+__"
    r"|(?:user|customer|client|passenger|patient|person|order|record|row|case|subject|item|product|account"
    r"|employee|student|transaction)id)|.*[a-z](?:Id|ID)"
)
# Names of true variables, which may well count 1, 2, 3 down the rows.
_VARIABLE_NAME = (
    r"(?i:[^\W\d]\d*"
    r"|.*(?:time|sec|min|hour|day|week|month|quarter|year|period|step|epoch|trend|age|dose|size|rank).*)"
)
# A spreadsheet's serial days, and digits run together as in 20240131.
_DAY_NUMBERS = ((10_000, 75_000), (1900_01_01, 2100_12_31))
FEWEST_ROW_NUMBERS = 50
MOSTLY = 0.9
FEW_WORDS = 3
EXAMPLES = 1000


class Kind(Enum):
    """A value says why such a column is left out."""

    NUMBERS = "numbers"
    CATEGORIES = "categories"
    EMPTY = "no values"
    DATES = "dates or times"
    DAY_NUMBERS = "dates written as numbers"
    IDENTIFIER = "an identifier"
    ROW_NUMBER = "row numbers"
    FREE_TEXT = "free text"
    NESTED = "neither text nor numbers"


@dataclass
class Profile:
    """Counts over the blocks of one column."""

    name: str
    numbers: int = 0
    words: int = 0
    dates: int = 0
    lookalikes: int = 0
    lowest: float = math.inf
    highest: float = -math.inf
    total: float = 0.0
    whole: bool = True
    nested: bool = False
    wordless_blocks: int = 0
    different: Array = field(default_factory=lambda: np.empty(0, np.int64))
    examples: dict[str, None] = field(default_factory=dict)
    different_words: set[str] = field(default_factory=set)
    first_word: str = ""

    def add(self, table: Table) -> None:
        cells = table.columns[self.name]
        if pa.types.is_nested(cells.type):
            self.nested = True
        elif pa.types.is_temporal(cells.type):
            self.words += len(cells)
            self.dates += len(cells)
        else:
            values, words = table.try_numbers(self.name)
            self._add_numbers(values)
            if words is not None:
                self._add_words(table, words)
            self.wordless_blocks += words is None

    def _add_numbers(self, values: np.typing.NDArray[np.float64]) -> None:
        with np.errstate(all="ignore"):
            total = float(values.sum())
            if not math.isfinite(total):
                values = values[~np.isnan(values)]
                total = float(values.sum())
        if len(values):
            self.numbers += len(values)
            self.total += total
            self.lowest, self.highest = min(self.lowest, values.min()), max(self.highest, values.max())
            self.whole = self.whole and all(np.array_equal(part, np.floor(part)) for part in (values[:64], values))

    def _add_words(self, table: Table, words: Mask) -> None:
        text, codes = table.distinct(self.name)
        counts = np.bincount(codes[words], minlength=len(text))
        used, counts = text.filter(counts > 0), counts[counts > 0]
        self.words += int(counts.sum())
        self.dates += int(counts[matches(used, DATE)].sum())
        self.lookalikes += int(counts[matches(used, NUMBER_LOOKALIKE)].sum())
        if len(self.different_words) <= FEW_WORDS:
            self.different_words.update(used[: FEW_WORDS + 1].to_pylist())
        self.first_word = self.first_word or table.explain_word(self.name, int(np.argmax(words)), "{advice}")
        self.add_different(table)

    def add_different(self, table: Table) -> None:
        """Cells are counted by their hashes, since a column of free text may be most of the file."""
        if len(self.different) > MOST_CATEGORIES:
            return
        cells = table.distinct(self.name).text.to_pylist()
        if len(self.examples) < EXAMPLES:
            self.examples |= dict.fromkeys(cells[:EXAMPLES])
        hashes = np.sort(np.append(self.different, np.fromiter(map(hash, cells), np.int64, len(cells))))
        self.different = hashes[np.append(True, hashes[1:] != hashes[:-1])]

    @property
    def mostly_numbers(self) -> bool:
        """Whether the column's words look like faults among numbers."""
        share = (self.numbers + self.lookalikes) / max(self.numbers + self.words, 1)
        few_words = len(self.different_words) <= FEW_WORDS
        many_numbers = len(self.different) > 10 + FEW_WORDS
        if share > 0.5:
            return share >= MOSTLY or few_words or not self.whole
        return few_words and many_numbers

    def stray_word(self, advice: str) -> InputError:
        return InputError(advice.join(self.first_word.rsplit("{advice}", 1)))

    def kind(self, asked_for: bool = False) -> Kind:
        """A column that was `asked_for` by name is never taken for an identifier."""
        present = self.numbers + self.words
        if self.nested:
            return Kind.NESTED
        if not present:
            return Kind.EMPTY
        if 2 * self.dates > present:
            return Kind.DATES
        if not asked_for and (unfit := self._unfit_kind(present)):
            return unfit
        if self.words and self.mostly_numbers:
            raise self.stray_word("--categorical reads the column as categories, and --drop leaves it out.")
        return Kind.CATEGORIES if self.words else Kind.NUMBERS

    def _unfit_kind(self, present: int) -> Kind | None:
        if not self.words or self.mostly_numbers:
            named = re.fullmatch(_IDENTIFIER_NAME, self.name)
            if named and self.whole and self.highest - self.lowest > 1:
                return Kind.IDENTIFIER
            if not self.words and self._holds_day_numbers():
                return Kind.DAY_NUMBERS
            return Kind.ROW_NUMBER if self._counts_rows() else None
        different = len(self.different)
        wordy = np.mean([cell.count(" ") for cell in self.examples] or 0) >= 4
        if (different > 10 and 2 * different > present) or different == present >= 5 or different > MOST_CATEGORIES:
            return Kind.FREE_TEXT if wordy else Kind.IDENTIFIER
        return Kind.FREE_TEXT if wordy and different > max(50, present / 10) else None

    def _holds_day_numbers(self) -> bool:
        named = re.search(r"(?i:(?:^|[ _.-])(?:date|datum)(?:$|[ _.-]))|[a-z]Date$", self.name)
        return bool(named) and any(low <= self.lowest and self.highest <= high for low, high in _DAY_NUMBERS)

    def _counts_rows(self) -> bool:
        count = self.numbers
        return bool(
            count >= FEWEST_ROW_NUMBERS
            and self.whole
            and self.lowest in (0, 1)
            and self.highest - self.lowest + 1 == count
            and self.total == count * (self.lowest + self.highest) / 2
            and not re.fullmatch(_VARIABLE_NAME, self.name)
        )


def profile_columns(blocks: Blocks, names: Iterable[str]) -> list[Profile]:
    profiles = [Profile(name) for name in names]
    for table in blocks:
        for profile in profiles:
            profile.add(table)
    # Numbers count among the different cells only in a column that turns out to have words.
    mixed = [profile for profile in profiles if profile.examples and profile.wordless_blocks]
    for table in blocks if mixed else ():
        for profile in mixed:
            profile.add_different(table)
    return profiles
