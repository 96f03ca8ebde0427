"""What kind of column this is: numbers, categories, or something that a model should not use."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum

import numpy as np
import pyarrow as pa

from steepest.arrays import Array, Mask
from steepest.encoding.names import quoted
from steepest.errors import InputError
from steepest.files.blocks import Blocks
from steepest.files.digest import Digest
from steepest.files.limits import MOST_CATEGORIES
from steepest.files.notation import NUMBER_LOOKALIKE, matches
from steepest.files.table import Table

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
_DATE_NAME = r"(?i:(?:^|[ _.-])(?:date|datum)(?:$|[ _.-]))|[a-z]Date$"
# With small numbers these may be counts or ranks.
_LONG_IDENTIFIER_NAME = (
    r"(?i:(?:.*[ _.-])?(?:(?:(?:tele)?phone|ssn|isbn)(?:[ _.-]?(?:no\.?|nr\.?|num|number|#))?"
    r"|(?:order|invoice|account|customer|employee|policy|serial|ticket)[ _.-]?(?:no\.?|nr\.?|num|number|#)))"
)
_CODE_NAME = (
    r"(?i:(?:(?:home|work|billing|shipping|customer|store|county|product)[ _.-]?)?"
    r"(?:(?:zip|fips|sku)(?:[ _.-]?code)?|post(?:al)?[ _.-]?code|plz))"
)
# The top category of a count, as in 0, 1, 2, 3+.
_OPEN_BAND = r"(?i:[0-9]+ ?(?:\+|(?:or )?more))"
SMALLEST_LONG_NUMBER = 1000
SERIAL_DAYS = 10_000, 75_000
RUN_TOGETHER_DAYS = 1900_01_01, 2100_12_31
FEWEST_ROW_NUMBERS = 50
SAFE_TO_SQUARE = 1e-140, 1e150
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
    numbers: Digest = field(default_factory=Digest)
    words: int = 0
    dates: int = 0
    calendar_days: int = 0
    lookalikes: int = 0
    nested: bool = False
    wordless_blocks: int = 0
    different: Array = field(default_factory=lambda: np.empty(0, np.int64))
    examples: dict[str, None] = field(default_factory=dict)
    different_words: set[str] = field(default_factory=set)
    about_first_word: str = ""

    def add(self, table: Table) -> None:
        cells = table.columns[self.name]
        if pa.types.is_nested(cells.type):
            self.nested = True
        elif pa.types.is_temporal(cells.type):
            self.words += len(cells)
            self.dates += len(cells)
        else:
            words = None if table.is_complete(self.name) else table.try_numbers(self.name).words
            self.numbers = self.numbers.plus(table.digest(self.name))
            self.calendar_days += _count_calendar_days(table, self.name)
            if words is not None:
                self._add_words(table, words)
            self.wordless_blocks += words is None

    def _add_words(self, table: Table, words: Mask) -> None:
        text, codes = table.distinct(self.name)
        counts = np.bincount(codes[words], minlength=len(text))
        used, counts = text.filter(counts > 0), counts[counts > 0]
        self.words += int(counts.sum())
        self.dates += int(counts[matches(used, DATE)].sum())
        self.lookalikes += int(counts[matches(used, NUMBER_LOOKALIKE)].sum())
        if len(self.different_words) <= FEW_WORDS:
            self.different_words.update(used[: FEW_WORDS + 1].to_pylist())
        self.about_first_word = self.about_first_word or table.explain_word(self.name, int(np.argmax(words)))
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
    def present(self) -> int:
        return self.numbers.present + self.words

    @property
    def mostly_numbers(self) -> bool:
        """Whether the column's words look like faults among numbers."""
        share = (self.numbers.present + self.lookalikes) / max(self.present, 1)
        few_words = len(self.different_words) <= FEW_WORDS
        many_numbers = len(self.different) > 10 + FEW_WORDS
        if few_words and not many_numbers and all(re.fullmatch(_OPEN_BAND, word) for word in self.different_words):
            return False
        if share > 0.5:
            return share >= MOSTLY or few_words or not self.numbers.whole
        return few_words and many_numbers

    def stray_word(self, advice: str) -> InputError:
        return InputError(f"{self.about_first_word} {advice}")

    def kind(self, asked_for: bool = False) -> Kind:
        """A column that was `asked_for` by name is never taken for an identifier."""
        if self.nested:
            return Kind.NESTED
        if not self.present:
            return Kind.EMPTY
        if 2 * self.dates > self.present:
            return Kind.DATES
        if self.holds_codes:
            return Kind.IDENTIFIER if self._mostly_different and not asked_for else Kind.CATEGORIES
        of_numbers = not self.words or self.mostly_numbers
        if not asked_for and (unfit := self._unfit_numbers() if of_numbers else self._unfit_text()):
            return unfit
        if self.words and of_numbers:
            raise self.stray_word("--categorical reads the column as categories, and --drop leaves it out.")
        return Kind.CATEGORIES if self.words else Kind.NUMBERS

    @property
    def holds_codes(self) -> bool:
        """Whether its numbers are labels, as postal codes are."""
        numbers = self.numbers
        return numbers.whole and numbers.highest >= 100 and re.fullmatch(_CODE_NAME, self.name) is not None

    @property
    def _mostly_different(self) -> bool:
        different = len(self.different)
        mostly = different > 10 and 2 * different > self.present
        return mostly or different == self.present >= 5 or different > MOST_CATEGORIES

    def _unfit_text(self) -> Kind | None:
        wordy = np.mean([cell.count(" ") for cell in self.examples] or 0) >= 4
        if self._mostly_different:
            return Kind.FREE_TEXT if wordy else Kind.IDENTIFIER
        return Kind.FREE_TEXT if wordy and len(self.different) > max(50, self.present / 10) else None

    def _unfit_numbers(self) -> Kind | None:
        _, _, lowest, highest, whole = self.numbers
        long = lowest >= SMALLEST_LONG_NUMBER and re.fullmatch(_LONG_IDENTIFIER_NAME, self.name)
        if whole and highest - lowest > 1 and (long or re.fullmatch(_IDENTIFIER_NAME, self.name)):
            return Kind.IDENTIFIER
        if not self.words and self._holds_days():
            return Kind.DAY_NUMBERS
        return Kind.ROW_NUMBER if self._counts_rows() else None

    def _holds_days(self) -> bool:
        """A spreadsheet's serial days could as well be prices, so only a name gives them away."""
        count, _, lowest, highest, _ = self.numbers
        in_range = any(low <= lowest and highest <= high for low, high in (SERIAL_DAYS, RUN_TOGETHER_DAYS))
        return self.calendar_days == count or (in_range and re.search(_DATE_NAME, self.name) is not None)

    def _counts_rows(self) -> bool:
        count, total, lowest, highest, whole = self.numbers
        consecutive = whole and highest - lowest + 1 == count and 2 * total == count * (lowest + highest)
        may_be_variable = count < FEWEST_ROW_NUMBERS or re.fullmatch(_VARIABLE_NAME, self.name)
        return consecutive and lowest in (0, 1) and not may_be_variable


def _count_calendar_days(table: Table, name: str) -> int:
    """How many cells spell a year, a month and a day, as 20240131 does."""
    digest, (low, high) = table.digest(name), RUN_TOGETHER_DAYS
    if not (digest.whole and low <= digest.lowest and digest.highest <= high):
        return 0
    values = table.try_numbers(name).values
    month, day = np.divmod(values[~np.isnan(values)] % 1_00_00, 100)
    return int(np.count_nonzero((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)))


def refuse_extremes(blocks: Blocks, profile: Profile) -> None:
    """A fit squares its numbers, and the squares must neither overflow nor vanish."""
    name, largest, (low, high) = profile.name, profile.numbers.largest, SAFE_TO_SQUARE
    if 0 < largest < low:
        raise InputError(f"column {quoted(name)} is too small to fit: {largest:g} at most. Give it in smaller units.")
    for table in blocks if largest > high else ():
        values = table.numbers(name)
        if len(rows := np.flatnonzero(np.abs(values) > high)):
            raise InputError(
                f"{table.where(rows[0])}: column {quoted(name)} has {values[rows[0]]}, which is too large to fit. "
                f"Give it in larger units, or pass --missing={values[rows[0]]} if it stands for a missing value."
            )


def profile_columns(blocks: Blocks, names: Iterable[str]) -> list[Profile]:
    profiles = [Profile(name) for name in names]
    for table in blocks:
        for profile in profiles:
            profile.add(table)
    # Numbers count among the different cells only in a column that turns out to have words or codes.
    mixed = [each for each in profiles if (each.examples or each.holds_codes) and each.wordless_blocks]
    for table in blocks if mixed else ():
        for profile in mixed:
            profile.add_different(table)
    return profiles
