"""Several methods from one start, side by side."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from steepest.core.display import Drawable
from steepest.core.result import Result
from steepest.core.rules import LBFGS, METHODS
from steepest.errors import InputError
from steepest.functions.minimize import minimize
from steepest.functions.problem import Function
from steepest.options import option
from steepest.text import printable

DEFAULT_METHODS = "auto", "gd", "momentum", "nesterov", "adagrad", "rmsprop", "adam", "lbfgs"
# These choose each step for themselves, so the options that tune a rule pass them by.
_SELF_TUNED = "auto", "lbfgs"
_FOR_RULES = "lr", "schedule", "batch_size"
_FORMATS = {"loss": ".6g", "gradient": ".2g", "seconds": ".3f"}
TEXT_COLUMNS = "method", "verdict", "lr", "coordinates"


@dataclass(frozen=True, repr=False)
class Comparison(Drawable):
    """Several methods' runs from one start. It prints as a table, and gives each result by its label.

    Attributes
    ----------
    results : dict of Result
        Each method's result, by label.
    seconds : dict of float
        The time that each took.
    """

    results: dict[str, Result]
    seconds: dict[str, float]

    def __getitem__(self, label: str) -> Result:
        return self.results[label]

    @property
    def best(self) -> Result:
        """The lowest minimum, or the lowest point if no method reached one."""
        return min(self.results.values(), key=lambda result: (not result.success, result.fun))

    @property
    def first(self) -> list[str]:
        """The label of the method that reached a minimum in the fewest iterations: several in a tie, or none."""
        return self._fewest("nit")

    def rows(self) -> list[dict[str, Any]]:
        """The table by row.

        Returns
        -------
        list of dict
            For each method, its label as `method`, `verdict`, `loss`, `gradient`, `iterations`, `evaluations` and
            `seconds`. `lr` is text: the rate or range of rates used. `coordinates` is "original" or "scaled".
        """
        return [
            {
                "method": label,
                "verdict": result.verdict.value,
                "loss": result.fun,
                "gradient": result.diagnosis.gradient_norm,
                "iterations": result.nit,
                "evaluations": result.nfev,
                "seconds": self.seconds[label],
                "lr": rates_used(result),
                "coordinates": "scaled" if result.lr is None else "original",
            }
            for label, result in self.results.items()
        ]

    def to_frame(self) -> Any:
        """The table of `rows`, indexed by label.

        Returns
        -------
        pandas.DataFrame
        """
        import pandas as pd

        return pd.DataFrame(self.rows()).set_index("method")

    def table(self) -> tuple[list[str], list[list[str]]]:
        """The table of `rows` as text.

        Returns
        -------
        headings : list of str
        rows : list of list of str
        """
        rows = self.rows()
        cells = [[printable(format(value, _FORMATS.get(key, ""))) for key, value in row.items()] for row in rows]
        return list(rows[0]), cells

    def remarks(self) -> list[str]:
        """The lines that go beneath the table.

        Returns
        -------
        list of str
            Which method reached a minimum first, and then what scaled coordinates are, if a rule ran in them.
        """
        return [printable(self._outcome()), *scaling_remarks(self.results.values())]

    def _fewest(self, count: str) -> list[str]:
        counts = {label: getattr(result, count) for label, result in self.results.items() if result.success}
        return [label for label, each in counts.items() if each == min(counts.values())]

    def _outcome(self) -> str:
        first, cheapest, best = self.first, self._fewest("nfev"), self.best
        if not first:
            return f"No method reached a minimum; {self._label(best)} got lowest."
        winner = min((self[label] for label in first), key=lambda result: result.fun)
        said = [f"First to a minimum: {', '.join(first)} ({winner.nit:,} iteration{'s' * (winner.nit != 1)})."]
        if not set(first) & set(cheapest):
            said.append(f"Fewest evaluations: {', '.join(cheapest)} ({self[cheapest[0]].nfev:,}).")
        # Only a difference that shows in the table's six digits is another minimum, and not the tolerance.
        scale = max(abs(best.fun), min(abs(winner.history.loss[0] - best.fun), 1.0))
        if winner.fun - best.fun > 1e-5 * scale:
            said.append(f"A lower minimum: {self._label(best)}.")
        return " ".join(said)

    def _label(self, result: Result) -> str:
        return next(label for label, each in self.results.items() if each is result)

    def __repr__(self) -> str:
        headings, rows = self.table()
        widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
        sides = ["<" if heading in TEXT_COLUMNS else ">" for heading in headings]
        layout = "  ".join(f"{{:{side}{width}}}" for side, width in zip(sides, widths, strict=True))
        return "\n".join([*(layout.format(*line).rstrip() for line in (headings, *rows)), *self.remarks()])


def rates_used(result: Result) -> str:
    """The run's learning rate, or its range of rates. `auto` and `lbfgs` have none."""
    if result.method in ("auto", LBFGS.name):
        return "-"
    rates = result.history.rate[result.history.rate > 0]
    if result.lr is not None and np.all(rates == result.lr):
        return f"{result.lr:g}"
    return " to ".join(dict.fromkeys(f"{rate:.2g}" for rate in (rates.min(), rates.max()))) if rates.size else "-"


def scaling_remarks(results: Iterable[Result]) -> list[str]:
    """A warning that a named method's path is not the textbook's, if that is so."""
    if all(result.lr is not None or result.method == "auto" for result in results):
        return []
    return [
        f"With no {option('lr')} of its own, a method runs in coordinates scaled to even out the curvature, "
        "so its path and rate are not the textbook's."
    ]


def compare(
    fun: Function, x0: Any, methods: Iterable[Any] | Mapping[str, Any] | None = None, **options: Any
) -> Comparison:
    """Run several methods from one start.

    Parameters
    ----------
    fun, x0
        As for `minimize`.
    methods : list or dict, optional
        Each is a name, a rule object, or a dict of options of its own such as `{"method": "gd", "lr": 0.1}`. To
        choose the labels, give a dict of methods. By default, every named method.
    **options
        Those of `minimize`. A shared `lr`, `schedule` or `batch_size` applies to the rules, not to `auto` and
        `lbfgs`.

    Returns
    -------
    Comparison
        It prints as a table that says which method reached a minimum first, at what rate and in which coordinates.

    Examples
    --------
    >>> list(compare("(x - 1)^2", [0], ["gd", "adam"]).results)
    ['gd', 'adam']
    """
    if "method" in options:
        raise InputError("compare takes methods, a list, in place of method")
    results: dict[str, Result] = {}
    seconds = {}
    for label, own in _labelled(DEFAULT_METHODS if methods is None else methods).items():
        skipped = _FOR_RULES if _name(own.get("method", "auto")) in _SELF_TUNED else ()
        began = time.perf_counter()
        results[label] = minimize(fun, x0, **{k: v for k, v in options.items() if k not in skipped} | own)
        seconds[label] = time.perf_counter() - began
    return Comparison(results, seconds)


def _labelled(methods: Any) -> dict[str, dict[str, Any]]:
    if isinstance(methods, str) or not isinstance(methods, Iterable):
        methods = [methods]
    labelled: dict[str, dict[str, Any]] = {}
    for label, method in methods.items() if isinstance(methods, Mapping) else ((None, m) for m in methods):
        own = dict(method) if isinstance(method, Mapping) else {"method": method}
        if label is None:
            extras = [f"{key}={value}" for key, value in own.items() if key != "method"]
            rule = own.get("method", "auto")
            label = " ".join(
                [_name(rule) if isinstance(rule, str) or rule in METHODS.values() else repr(rule), *extras]
            )
        if label in labelled:
            raise InputError(f"methods lists {label} twice")
        labelled[str(label)] = own
    if not labelled:
        raise InputError("methods is empty")
    return labelled


def _name(method: object) -> str:
    return str(getattr(method, "name", method)).lower()
