"""The summary of a model's fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from steepest.arrays import Matrix, Vector
from steepest.core.inference import MOST_PRINTED, Summary
from steepest.errors import InputError

_STATISTICS = {
    "log_likelihood": "log-likelihood",
    "deviance": "deviance",
    "null_deviance": "null deviance",
    "aic": "AIC",
    "bic": "BIC",
    "dispersion": "dispersion",
}


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class ModelSummary(Summary):
    """A model's coefficients with their tests, and the statistics of its fit. It prints as a table.

    The intercept comes first. With several classes, the estimates are each class's differences from the first.
    The statistics are None unless the fit asked for standard errors and had no penalty.

    Attributes
    ----------
    kind : {"classical", "robust", "clustered"} or None
        Which standard errors these are. `notes` says why.
    observations : float or None
        The rows that have weight, or the total of weights that are frequencies.
    log_likelihood : float or None
        With its constants, so that families can be compared.
    deviance, null_deviance : float or None
        Of the fit, and of the intercept alone with any offset.
    aic, bic : float or None
        They count the coefficients that can vary independently, and not the dispersion.
    dispersion : float or None
        Pearson's statistic over the residual degrees of freedom. For least squares it is the variance of the noise.
    ratio : str or None
        What `exp(estimate)` is called under the model's link.
    spread : ndarray or None
        The standard deviation of each estimate's column, and NaN for an intercept.
    root, null : ndarray or None
        `root @ root.T` is the covariance of any combination of the estimates that `null` moves less than `root` does.
    """

    kind: str | None = None
    observations: float | None = None
    log_likelihood: float | None = None
    deviance: float | None = None
    null_deviance: float | None = None
    aic: float | None = None
    bic: float | None = None
    dispersion: float | None = None
    ratio: str | None = None
    spread: Vector | None = None
    root: Matrix | None = None
    null: Matrix | None = None

    @property
    def covariance(self) -> Matrix | None:
        """The covariance of the estimates, with NaN for those that have no standard error."""
        if self.root is None or self.stderr is None:
            return None
        known = np.where(np.isnan(self.stderr)[:, None], np.nan, self.root)
        return known @ known.T

    def ratios(self) -> Any:
        """The odds ratios or rate ratios: the factor by which one unit of a column multiplies the odds or the mean.

        Returns
        -------
        pandas.DataFrame
            `odds_ratio` or `rate_ratio` and, with standard errors, `lower` and `upper`.
        """
        if self.ratio is None:
            raise InputError("the coefficients of a linear model are differences, so it has no ratios")
        with np.errstate(over="ignore"):
            return np.exp(self.to_frame().filter(["estimate", "lower", "upper"])).rename(
                columns={"estimate": self.ratio}
            )

    def effects(self) -> Any:
        """The change in the score for one standard deviation of each column, largest first.

        Returns
        -------
        pandas.DataFrame
            The table of `to_frame` in those units, without the intercept.
        """
        if self.spread is None:
            raise InputError("fit with standard_errors=True for standardised effects")
        frame = self.to_frame()
        scaled = frame.columns.intersection(["estimate", "stderr", "lower", "upper"])
        frame[scaled] = frame[scaled].mul(self.spread, axis=0)
        return frame[~np.isnan(self.spread)].sort_values("estimate", key=abs, ascending=False, kind="stable")

    def remarks(self, most: int = MOST_PRINTED) -> list[str]:
        figures = [
            f"{words} {value:.{3 if name == 'dispersion' else 7}g}"
            for name, words in _STATISTICS.items()
            if (value := getattr(self, name)) is not None
        ]
        counted = [f"{self.observations:,.0f} observations: {', '.join(figures)}."] if self.observations else []
        return [*super().remarks(most), *counted]

    def _sizes(self) -> Vector:
        return np.abs(self.estimate * (1.0 if self.spread is None else self.spread))

    def _ranked_by(self) -> str:
        return "" if self.spread is None else ", by the effect of one standard deviation"

    def _printed_columns(self, ranked: bool) -> dict[str, Vector]:
        columns = self.columns()
        if self.ratio and self.stderr is not None and self.spread is not None:
            with np.errstate(over="ignore"):
                columns[self.ratio] = np.where(np.isnan(self.stderr + self.spread), np.nan, np.exp(self.estimate))
        if ranked and self.spread is not None:
            columns["per_std._dev."] = self.estimate * self.spread
        return columns


@dataclass(frozen=True)
class NamesByClass(Sequence[str]):
    """A name for each class and column, made only when read: there may be millions."""

    classes: Sequence[Any]
    names: Sequence[str]

    def __len__(self) -> int:
        return len(self.classes) * len(self.names)

    def __getitem__(self, place: Any) -> Any:
        if isinstance(place, slice):
            return [self[each] for each in range(len(self))[place]]
        label, column = divmod(range(len(self))[place], len(self.names))
        return f"{self.classes[label]}: {self.names[column]}"
