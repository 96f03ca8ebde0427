"""Gradient descent that needs no tuning, arrives first, and says truthfully where it ended up."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

# Each name loads its module on first use, so that importing the package costs nothing.
_HOMES = {
    "core.result": ("Result",),
    "core.rules": ("GD", "Momentum", "Nesterov", "Adagrad", "RMSProp", "Adam", "LBFGS"),
    "core.schedules": ("StepDecay", "ExponentialDecay", "InverseTimeDecay", "CosineDecay"),
    "core.verdict": ("Verdict",),
    "errors": ("InputError",),
    "functions.compare": ("compare",),
    "functions.curves.fit": ("fit_curve",),
    "functions.curves.scipy_curve_fit": ("curve_fit",),
    "functions.minimize": ("minimize", "diagnose"),
    "functions.scipy_method": ("scipy_method",),
    "linear.estimators.classifier": ("LogisticRegression",),
    "linear.estimators.least_squares": ("LinearRegression", "Ridge", "Lasso", "ElasticNet"),
    "linear.estimators.regressors": (
        "PoissonRegression",
        "BinomialRegression",
        "TweedieRegression",
        "GammaRegression",
        "SigmoidNeuron",
    ),
    "networks.torch_optimizer": ("TorchOptimizer",),
    "networks.train": ("train",),
    "files.saved": ("load", "save"),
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
    from steepest.core.result import Result as Result
    from steepest.core.rules import GD as GD
    from steepest.core.rules import LBFGS as LBFGS
    from steepest.core.rules import Adagrad as Adagrad
    from steepest.core.rules import Adam as Adam
    from steepest.core.rules import Momentum as Momentum
    from steepest.core.rules import Nesterov as Nesterov
    from steepest.core.rules import RMSProp as RMSProp
    from steepest.core.schedules import CosineDecay as CosineDecay
    from steepest.core.schedules import ExponentialDecay as ExponentialDecay
    from steepest.core.schedules import InverseTimeDecay as InverseTimeDecay
    from steepest.core.schedules import StepDecay as StepDecay
    from steepest.core.verdict import Verdict as Verdict
    from steepest.errors import InputError as InputError
    from steepest.files.saved import load as load
    from steepest.files.saved import save as save
    from steepest.functions.compare import compare as compare
    from steepest.functions.curves.fit import fit_curve as fit_curve
    from steepest.functions.curves.scipy_curve_fit import curve_fit as curve_fit
    from steepest.functions.minimize import diagnose as diagnose
    from steepest.functions.minimize import minimize as minimize
    from steepest.functions.scipy_method import scipy_method as scipy_method
    from steepest.linear.estimators.classifier import LogisticRegression as LogisticRegression
    from steepest.linear.estimators.least_squares import ElasticNet as ElasticNet
    from steepest.linear.estimators.least_squares import Lasso as Lasso
    from steepest.linear.estimators.least_squares import LinearRegression as LinearRegression
    from steepest.linear.estimators.least_squares import Ridge as Ridge
    from steepest.linear.estimators.regressors import BinomialRegression as BinomialRegression
    from steepest.linear.estimators.regressors import GammaRegression as GammaRegression
    from steepest.linear.estimators.regressors import PoissonRegression as PoissonRegression
    from steepest.linear.estimators.regressors import SigmoidNeuron as SigmoidNeuron
    from steepest.linear.estimators.regressors import TweedieRegression as TweedieRegression
    from steepest.networks.torch_optimizer import TorchOptimizer as TorchOptimizer
    from steepest.networks.train import train as train
