"""Several methods from one start, side by side."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from steepest.core.display import Drawable
from steepest.core.result import Result
from steepest.core.rules import METHODS
from steepest.errors import InputError
from steepest.functions.minimize import minimize
from steepest.functions.problem import Function
from steepest.text import printable

DEFAULT_METHODS = "auto", "gd", "momentum", "nesterov", "adagrad", "rmsprop", "adam", "lbfgs"
# These choose each step for themselves, so the options that tune a rule pass them by.
_SELF_TUNED = "auto", "lbfgs"
_FOR_RULES = "lr", "schedule", "batch_size"


@dataclass(frozen=True, repr=False)
class Comparison(Drawable):
    """The result of each method, and the seconds that it took, by label. Printing it gives a table."""

    results: dict[str, Result]
    seconds: dict[str, float]

    def __getitem__(self, label: str) -> Result:
        return self.results[label]

    @property
    def best(self) -> Result:
        """The lowest minimum, or the lowest point if no method reached one."""
        return min(self.results.values(), key=lambda result: (not result.success, result.fun))

    def rows(self) -> list[dict[str, Any]]:
        """The table as a dict for each method."""
        return [
            {
                "method": label,
                "verdict": result.verdict.value,
                "loss": result.fun,
                "gradient": result.diagnosis.gradient_norm,
                "iterations": result.nit,
                "evaluations": result.nfev,
                "seconds": self.seconds[label],
            }
            for label, result in self.results.items()
        ]

    def to_frame(self) -> Any:
        """The table as a pandas frame, indexed by label."""
        import pandas as pd

        return pd.DataFrame(self.rows()).set_index("method")

    def __repr__(self) -> str:
        rows, formats = self.rows(), {"loss": ".6g", "gradient": ".2g", "seconds": ".3f"}
        cells = [list(rows[0]), *([format(value, formats.get(key, "")) for key, value in row.items()] for row in rows)]
        cells = [list(map(printable, line)) for line in cells]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        layout = "  ".join(f"{{:{'<' if place < 2 else '>'}{width}}}" for place, width in enumerate(widths))
        return "\n".join(layout.format(*line) for line in cells)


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
        It prints as a table, and gives each method's result by its label.

    Examples
    --------
    >>> list(compare("(x - 1)^2", [0], ["gd", "adam"]).results)
    ['gd', 'adam']
    """
    if "method" in options:
        raise InputError("compare takes methods, a list, in place of method")
    results, seconds = {}, {}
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
