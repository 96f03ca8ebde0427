"""Sizes past which a file is refused before anything is allocated for it."""

MOST_COLUMNS = 100_000
HIGHEST_INDEX = 100_000_000
MOST_COEFFICIENTS = 50_000_000
LONGEST_LINE = 2**26
MOST_SHEET_CELLS = 50_000_000
LARGEST_WORKBOOK = 2**32
MOST_SCORES = 2**20


def most_scored_rows(classes: int) -> int:
    """The rows to take at once where each needs a score for every class."""
    return MOST_SCORES // max(classes, 1)
