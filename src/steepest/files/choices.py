"""The columns that the user named."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from steepest.files.table import Table


@dataclass(frozen=True)
class Choices:
    """`case` is "merge", "keep" or None for categories in another case. `baselines` has levels by column."""

    target: str
    weight: str | None = None
    offset: str | None = None
    exposure: str | None = None
    clusters: str | None = None
    features: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    case: str | None = None
    missing: str = "fill"
    min_frequency: int | str = "auto"
    positive: str | None = None
    baselines: Mapping[str, str] = field(default_factory=dict)

    @property
    def roles(self) -> list[str]:
        return [name for name in (self.target, self.weight, self.offset, self.exposure) if name is not None]

    @property
    def offsets(self) -> dict[str, str]:
        return {role: name for role in ("offset", "exposure") if (name := getattr(self, role)) is not None}

    def first_levels(self, table: Table) -> dict[str, tuple[str]]:
        return {name: (level,) for name, level in zip(table.find(self.baselines), self.baselines.values(), strict=True)}


def find_listed(table: Table, lists: Sequence[str]) -> list[str]:
    """The columns in comma-separated `lists`. A name with a comma in it stays whole."""
    parts = ([text] if table.lookup(text) else text.split(",") for text in lists)
    return table.find(name.strip() for names in parts for name in names if name.strip())
