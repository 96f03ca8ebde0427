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
    from steepest.descent.result import Result as Result
    from steepest.descent.rules import GD as GD
    from steepest.descent.rules import LBFGS as LBFGS
    from steepest.descent.rules import Adagrad as Adagrad
    from steepest.descent.rules import Adam as Adam
    from steepest.descent.rules import Momentum as Momentum
    from steepest.descent.rules import Nesterov as Nesterov
    from steepest.descent.rules import RMSProp as RMSProp
    from steepest.descent.schedules import CosineDecay as CosineDecay
    from steepest.descent.schedules import ExponentialDecay as ExponentialDecay
    from steepest.descent.schedules import InverseTimeDecay as InverseTimeDecay
    from steepest.descent.schedules import StepDecay as StepDecay
    from steepest.descent.verdict import Verdict as Verdict
    from steepest.errors import InputError as InputError
    from steepest.functions.compare import compare as compare
    from steepest.functions.curves import fit_curve as fit_curve
    from steepest.functions.minimize import diagnose as diagnose
    from steepest.functions.minimize import minimize as minimize
    from steepest.functions.scipy_method import scipy_method as scipy_method
    from steepest.models.classifier import LogisticRegression as LogisticRegression
    from steepest.models.regressors import LinearRegression as LinearRegression
    from steepest.models.regressors import PoissonRegression as PoissonRegression
    from steepest.models.regressors import SigmoidNeuron as SigmoidNeuron
    from steepest.tables.saved import load as load
    from steepest.tables.saved import save as save
