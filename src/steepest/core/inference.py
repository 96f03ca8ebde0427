"""Estimates with their standard errors, test statistics, p-values and intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from steepest.arrays import Vector
from steepest.core.display import Tabulated
from steepest.errors import check_number
from steepest.text import printable


@dataclass(frozen=True, repr=False)
class Summary(Tabulated):
    """A table of Wald tests against zero, or the bare estimates and why the rest is `withheld`.

    Statistics follow Student's t with `degrees_of_freedom`, or the normal law where that is None.
    """

    names: Sequence[str]
    estimate: Vector
    stderr: Vector | None
    degrees_of_freedom: float | None = None
    withheld: str | None = None
    level: float = 0.95

    def __post_init__(self) -> None:
        check_number("level", self.level, above_zero=True, below=1)

    def columns(self) -> dict[str, Vector]:
        """The table by column: `estimate`, then `stderr`, `t` or `z`, `p_value`, `lower` and `upper`."""
        if self.stderr is None:
            return {"estimate": self.estimate}
        from scipy import special

        freedom, quantile = self.degrees_of_freedom, (1 + self.level) / 2
        with np.errstate(divide="ignore", invalid="ignore"):
            statistic = self.estimate / self.stderr
        if freedom is None:
            letter, tail, reach = "z", special.ndtr(-np.abs(statistic)), special.ndtri(quantile)
        else:
            letter, tail = "t", special.stdtr(freedom, -np.abs(statistic))
            reach = special.stdtrit(freedom, quantile)
        return {
            "estimate": self.estimate,
            "stderr": self.stderr,
            letter: statistic,
            "p_value": 2 * tail,
            "lower": self.estimate - reach * self.stderr,
            "upper": self.estimate + reach * self.stderr,
        }

    def to_frame(self) -> Any:
        """The table as a pandas frame, indexed by name."""
        import pandas as pd

        return pd.DataFrame(self.columns(), index=list(self.names))

    def __repr__(self) -> str:
        table: str = self.to_frame().rename(index=printable).to_string(float_format="{:.6g}".format)
        note = f"Standard errors are withheld: {printable(self.withheld)}" if self.withheld else None
        return f"{table}\n{note or f'Intervals hold {self.level * 100:g}%.'}"
