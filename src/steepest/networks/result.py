"""What `train` returns."""

from dataclasses import dataclass
from typing import Any

from steepest.core.result import Result


@dataclass(repr=False, eq=False)
class TrainingResult(Result):
    """A trained network and how it got there.

    `x` is the model with the best weights, `fun` its training loss and `validation_loss` its held-out loss. Those
    weights are from the end of epoch `best_epoch`. `nit` counts the epochs, and `nfev` the steps. `jac` is empty.
    """

    x: Any
    validation_loss: float | None = None
    best_epoch: int = 0

    @property
    def losses(self) -> str:
        """The losses of the best weights, in words."""
        held_out = "" if self.validation_loss is None else f" and held-out loss {self.validation_loss:.5g}"
        return f"training loss {self.fun:.5g}{held_out} at epoch {self.best_epoch:,}"

    def _shown(self) -> dict[str, object]:
        return {} if self.validation_loss is None else {"held-out": repr(self.validation_loss)}
