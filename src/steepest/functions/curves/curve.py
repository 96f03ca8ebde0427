"""A fitted curve, without its data."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from steepest.arrays import Vector
from steepest.functions.curves.models import FunctionModel, Model, formula_model, variables_of
from steepest.functions.curves.observations import Observations, column_names, read_columns


@dataclass(frozen=True)
class Curve:
    """A fitted curve: `target` is about `formula` with these `params`. It holds no data.

    For a Python `function`, `formula` only names the call.
    """

    formula: str
    params: dict[str, float]
    target: str
    function: FunctionModel | None = field(default=None, repr=False)

    @property
    def model(self) -> Model:
        if self.function is not None:
            return self.function
        return formula_model(self.formula, tuple(name for name in variables_of(self.formula) if name in self.params))

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns that the curve reads."""
        return self.model.columns

    def predict(self, data: Any) -> Vector:
        """The curve at new rows.

        Parameters
        ----------
        data : frame or dict of arrays
            The columns that the curve reads.

        Returns
        -------
        ndarray of shape (n_rows,)
            NaN where the curve is undefined.
        """
        model, rows = self.model, self.read(data)
        with np.errstate(all="ignore"):
            x = np.array([self.params[name] for name in model.names], np.float64)
            return np.asarray(model.values(x, rows.columns, len(rows)), np.float64)

    def read(self, data: Any) -> Observations:
        """The rows of `data`, with a target of zero."""
        columns = read_columns(data, self.columns, present := column_names(data))
        return Observations(columns, np.zeros(len(columns[0]) if columns else np.size(data[present[0]])))
