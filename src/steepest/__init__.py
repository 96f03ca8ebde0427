"""Gradient descent that needs no tuning, arrives first, and says truthfully where it ended up."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Each name loads its module on first use, so that importing the package costs nothing.
_HOMES = {
    "descent.result": ("Result",),
    "descent.rules": ("GD", "Momentum", "Nesterov", "Adagrad", "RMSProp", "Adam", "LBFGS"),
    "descent.schedules": ("StepDecay", "ExponentialDecay", "InverseTimeDecay", "CosineDecay"),
    "descent.verdict": ("Verdict",),
    "errors": ("InputError",),
    "functions.compare": ("compare",),
    "functions.curves": ("fit_curve",),
    "functions.minimize": ("minimize", "diagnose"),
    "functions.scipy_method": ("scipy_method",),
    "models.classifier": ("LogisticRegression",),
    "models.regressors": ("LinearRegression", "PoissonRegression", "SigmoidNeuron"),
    "tables.saved": ("load", "save"),
}
__all__ = [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"{__name__}.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)


if TYPE_CHECKING:
    pass
