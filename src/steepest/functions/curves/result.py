"""What a curve's fit returns: its parameters, their standard errors, and bands around the curve."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from steepest.arrays import Matrix, Vector
from steepest.core.inference import Summary
from steepest.core.proximal import Proximal
from steepest.core.result import Result
from steepest.core.settings import make_settings
from steepest.errors import InputError
from steepest.functions.curves.curve import Curve
from steepest.functions.curves.linearization import Factors, Rank, factor, find_rank, gram, row_norms
from steepest.functions.curves.models import FunctionModel
from steepest.functions.curves.objective import CurveObjective, CurveProblem
from steepest.functions.curves.observations import named_column, sum_of_squares, with_errors
from steepest.functions.curves.robust import RobustLoss
from steepest.functions.curves.subproblem import fixed_by, held_by
from steepest.lazy import cached_property
from steepest.text import listed


class Band(NamedTuple):
    """The curve at some rows, and the limits of a band around it."""

    fit: Vector
    lower: Vector
    upper: Vector


@dataclass(repr=False, eq=False, kw_only=True)
class CurveResult(Result):
    """A fitted curve. It has the fields of a `Result`, with `fun` as half the weighted mean squared residual.

    Attributes
    ----------
    curve : Curve
        The curve alone, with its `params`, `columns` and `predict`.
    rss : float
        The weighted sum of squared residuals. With `sigma`, this is χ².
    scale : float or None
        For a robust loss, the residuals' standard deviation as their median size gives it.
    """

    curve: Curve
    rss: float
    scale: float | None
    bounds: Proximal | None
    weighted: bool
    absolute_sigma: bool
    # How many rows have weight; the Jacobian's factors, if known; and a robust loss with the residuals.
    _rows: int
    _factors: Factors | None
    _robust: tuple[RobustLoss, Vector] | None

    @property
    def params(self) -> dict[str, float]:
        """The parameters by name."""
        return dict(self.curve.params)

    @property
    def degrees_of_freedom(self) -> int:
        """The rows, less the parameters that they determine."""
        return self._rows - (self.x.size - len(self._fixed) if self._factors is None else self._rank.root.shape[1])

    @property
    def withheld(self) -> str | None:
        """Why all the standard errors, or some, are missing."""
        if self._why_no_errors or not self._rank.aliased:
            return self._why_no_errors
        return f"the data do not determine {self._listed(self._rank.aliased)} apart from the others."

    @property
    def covariance(self) -> Matrix | None:
        """`s²(JᵀWJ)⁻¹` in the order of `params`: 0 for one that is fixed, and NaN for one that is not determined."""
        return None if self._why_no_errors else covariance_of(self)

    @property
    def stderr(self) -> dict[str, float] | None:
        """The standard errors by name: 0 for a parameter that is fixed, and NaN for one that is not determined."""
        if self._why_no_errors:
            return None
        return dict(zip(self.curve.params, self._stderr(0.0), strict=True))

    def summary(self, level: float = 0.95) -> Summary:
        """The parameters with their standard errors, test statistics, p-values and intervals.

        Parameters
        ----------
        level : float, default=0.95
            The confidence of the intervals.

        Returns
        -------
        Summary
            It prints as a table, and has `to_frame`.
        """
        errors = None if self._why_no_errors else np.array(self._stderr(math.nan))
        return Summary(list(self.curve.params), self.x, errors, self._freedom_of_tests, self.withheld, level)

    def predict(self, data: Any) -> Vector:
        """The curve at new rows.

        Parameters
        ----------
        data : frame or dict of arrays
            The columns that the curve reads.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return self.curve.predict(data)

    def confidence_band(self, data: Any, level: float = 0.95) -> Band:
        """Where the true curve lies at each row, by the delta method.

        Parameters
        ----------
        data : frame or dict of arrays
            The columns that the curve reads.
        level : float, default=0.95
            The confidence at each row taken alone.

        Returns
        -------
        Band
            `fit`, `lower` and `upper`. The limits are NaN at a row where the data do not determine the curve.
        """
        return self._band(data, level, 0.0)

    def prediction_band(self, data: Any, level: float = 0.95, *, sigma: Any = None, weights: Any = None) -> Band:
        """Where a new observation will lie at each row, if errors are normal.

        Parameters
        ----------
        data : frame or dict of arrays
            The columns that the curve reads.
        level : float, default=0.95
            The chance that an observation lies within the band.
        sigma, weights : str, float or array, optional
            Those of the new rows, as for `fit_curve`. One of them is needed if the fit had either.

        Returns
        -------
        Band
            `fit`, `lower` and `upper`.
        """
        if self.weighted and sigma is None and weights is None:
            raise InputError("the fit was weighted, so a prediction band needs the sigma or weights of the new rows")
        rows = self.curve.read(data)
        rows = with_errors(rows.columns, rows.target, *(named_column(data, given) for given in (weights, sigma)))
        with np.errstate(divide="ignore"):
            relative = rows.weigh(np.ones(len(rows))) ** -2.0 if rows.sigma is None else rows.sigma**2
        return self._band(data, level, relative * (self._variance if self.scale is None else self.scale**2))

    def _band(self, data: Any, level: float, scatter: Vector | float) -> Band:
        """`scatter` is the variance of an observation about the curve."""
        if self._why_no_errors or (factors := self._factors) is None:
            raise InputError(f"there is no band, because {self._why_no_errors}")
        rows, movable = self.curve.read(data), np.delete(np.arange(self.x.size), self._fixed)
        objective = CurveProblem(self.curve.model, rows, self.x, self.bounds).objective(make_settings())
        with np.errstate(all="ignore"):
            objective.products(self.x)  # This finds any derivative that needs care.
            objective.refine(self.x)
            table, units = objective.table(self.x, rows), factors.units[movable]
            slopes, root = table[movable].T / units, self._rank.root[movable] * units[:, None]
            errors = np.sqrt(np.square(whitened := slopes @ root).sum(axis=1) * self._variance + scatter)
            if self._rank.aliased:
                # Only a combination of the Jacobian's rows is determined, and projecting on them leaves it unchanged.
                columns = factors.triangle[:, movable] / units
                errors[row_norms(whitened @ (columns @ root).T @ columns - slopes) > 1e-4 * row_norms(slopes)] = np.nan
        limits = Summary((), table[-1], errors, self._freedom_of_tests, level=level).columns()
        return Band(table[-1].copy(), limits["lower"], limits["upper"])

    @property
    def _freedom_of_tests(self) -> int | None:
        return None if self.absolute_sigma and self.scale is None else self.degrees_of_freedom

    @property
    def _fixed(self) -> list[int]:
        return fixed_by(self.bounds)

    @cached_property
    def _rank(self) -> Rank:
        assert self._factors is not None
        return find_rank(self._factors, self._fixed)

    @cached_property
    def _variance(self) -> float:
        """That of a row of weight 1."""
        if (freedom := self.degrees_of_freedom) < 1 or self._robust is None:
            return 1.0 if self.absolute_sigma else self.rss / freedom if freedom > 0 else math.nan
        loss, residuals = self._robust
        return loss.variance(residuals, self._rows - freedom)

    def _stderr(self, if_fixed: float) -> list[float]:
        (root, aliased, _), scatter = self._rank, math.sqrt(self._variance)
        errors = [math.hypot(*row) * scatter for row in root.tolist()]
        for index in (*aliased, *self._fixed):
            errors[index] = math.nan if index in aliased else if_fixed
        return errors

    @cached_property
    def _why_no_errors(self) -> str | None:
        if not self.success:
            return f"the fit ended as {self.verdict}, not at a minimum."
        if held := held_by(self.bounds, self.x):
            return f"{self._listed(held)} ended on a bound."
        if self._factors is None:
            return "a derivative is not finite at the fit."
        if self.degrees_of_freedom < 1 and not self.absolute_sigma:
            return "there are no more rows than parameters."
        if math.isnan(self._variance):
            return "too many rows are outliers to this loss."
        if 0 < len(self._rank.aliased) == self.x.size - len(self._fixed):
            return "the data determine no parameter apart from the others."
        return None

    def _listed(self, chosen: list[int]) -> str:
        return listed(self.curve.model.names[index] for index in chosen)


def covariance_of(result: CurveResult) -> Matrix:
    """The covariance as if no bound held a parameter back, with NaN where it is unknown."""
    if result._factors is None or not result.success:
        return np.full((result.x.size,) * 2, np.nan)
    root, aliased, _ = result._rank
    with np.errstate(all="ignore"):
        covariance: Matrix = root.dot(root.T) * result._variance
    if aliased:
        covariance[aliased] = covariance[:, aliased] = np.nan
    return covariance


def complete(result: Result, target: str, absolute_sigma: bool) -> CurveResult:
    """`result` as a curve's."""
    objective, x = result.objective, result.x
    assert isinstance(objective, CurveObjective)
    (model, rows, _, bounds, loss, *_), here = objective.problem, objective.judged
    factors, robust = here.factors if here is not None and here.x is x else None, None
    rss = 2 * result.fun * rows.total_weight if loss is None else math.nan
    if loss is not None and factors is not None:
        with np.errstate(all="ignore"):
            table = objective.table(x, rows).copy()
            factors, robust = factor(gram(table), [table], objective.errors), (loss, rows.with_weight(table[-1]))
            rss = sum_of_squares(table[-1])
    function = model if isinstance(model, FunctionModel) else None
    return CurveResult(
        **vars(result),
        curve=Curve(model.text, dict(zip(model.names, x.tolist(), strict=True)), target, function),
        rss=rss,
        scale=None if loss is None else loss.threshold / loss.loss.tuning,
        bounds=bounds,
        weighted=rows.is_weighted,
        absolute_sigma=absolute_sigma,
        _rows=rows.counted,
        _factors=factors,
        _robust=robust,
    )
