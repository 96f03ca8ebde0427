"""`train`."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from steepest.core.driver import asks_to_stop
from steepest.core.history import History
from steepest.core.progress import ProgressLine
from steepest.core.run import Stop
from steepest.core.settings import resolve_seed
from steepest.errors import InputError, check_count, check_number
from steepest.networks import checkpoint as checkpoints
from steepest.networks.batches import Rows, read_batches
from steepest.networks.network import Network
from steepest.networks.optimizers import Options
from steepest.networks.result import TrainingResult
from steepest.networks.trainer import Trainer
from steepest.networks.verdict import TrainingDiagnosis, judge
from steepest.output import check_writable

# Without `epochs`, a run that keeps improving ends once it has taken both this many epochs and this many steps.
MOST_EPOCHS, MOST_STEPS = 1_000, 10_000


class EpochState(NamedTuple):
    """What a callback is shown after each epoch. It stops the run by returning True."""

    x: Any
    fun: float
    validation_loss: float | None
    nit: int


def train(
    model: Any,
    loss: Callable[..., Any],
    data: Any,
    validation: Any = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    method: object = "auto",
    lr: float | str = "auto",
    weight_decay: float = 0.0,
    clip: float | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    callback: Callable[[Any], object] | None = None,
    random_state: object = None,
    progress: bool = False,
) -> TrainingResult:
    """Train a network until its held-out loss stops improving, with no learning rate to choose.

    Parameters
    ----------
    model : torch.nn.Module or JAX pytree
        A module is trained in place, and is left with the best weights. A pytree comes back as the result's `x`.
    loss : callable
        `loss(model, *batch)` gives the mean loss of a batch. A batch that is a dict is passed whole.
    data : tuple of arrays, or DataLoader
        Arrays or tensors with a row for each example, or anything that gives batches each time it is iterated over.
    validation : tuple of arrays, or DataLoader, optional
        Held-out rows. Without them, the training loss decides when to stop and which weights are best.
    epochs : int, optional
        The most passes over `data`. The steps do not depend on it.
    batch_size : int, optional
        The rows in a batch of arrays: by default from 32 to 256, more for more rows. A loader sets its own.
    method : str or rule, default "auto"
        `auto`, `gd`, `sgd`, `momentum`, `nesterov`, `adagrad`, `rmsprop`, `adam`, or a rule such as `Adam(beta1=0.8)`.
    lr : float or "auto", default "auto"
        A number gives the steps of `torch.optim`, those of AdamW unless `method` says otherwise.
    weight_decay : float, default 0
        Each step multiplies the weights by `1 - rate * weight_decay`.
    clip : float, optional
        The largest norm of a batch's gradient.
    checkpoint : path, optional
        A file that is written after each epoch. If it exists, the run goes on from it.
    callback : callable, optional
        Called after each epoch with `x`, `fun`, `validation_loss` and `nit` as attributes of its one argument.
        Returning True stops the run.
    random_state : int or Generator, optional
        Seeds the order of the rows, and dropout. The default is 0, so a run is repeatable.
    progress : bool, default False
        Whether to show a progress bar on standard error.

    Returns
    -------
    TrainingResult
        Its verdict is `trained`, `unfinished`, `diverged` or `flat`.

    Raises
    ------
    InputError
        For bad input, before any weight changes.
    KeyboardInterrupt
        On Ctrl-C. The model then has the best weights so far, and the exception has the run as its `result`.
        So does an error in `loss` or in a loader.
    """
    options = Options.checked(method, lr, weight_decay, clip)
    if options.lr is not None:
        check_number("lr", lr, above_zero=True)
    limit = None if epochs is None else check_count("epochs", epochs, least=0)
    size = None if batch_size is None else check_count("batch_size", batch_size)
    for name, function in {"loss": loss, "callback": callback or print}.items():
        if not callable(function):
            raise InputError(f"{name} must be callable; got {type(function).__name__}")
    if checkpoint is not None:
        check_writable(checkpoint)
    batches = read_batches("data", data, size)
    if isinstance(batches, Rows):
        size = batches.size
    elif size not in (None, getattr(data, "batch_size", None)):
        raise InputError("batch_size is for arrays; a loader makes its own batches, so leave it out")
    held_out = None if validation is None else read_batches("validation", validation, size)
    trainer = Trainer(_network(model, loss), batches, held_out, options, resolve_seed(random_state))
    with np.errstate(all="ignore"):
        trainer.begin()
        try:
            if checkpoint is not None and Path(checkpoint).exists():
                checkpoints.resume(trainer, checkpoint)
            stop = _run(trainer, limit, checkpoint, callback, progress)
            return _result(trainer, stop)
        except (KeyboardInterrupt, Exception) as error:
            with suppress(AttributeError):  # An exception may be frozen.
                error.result = _result(trainer, Stop.INTERRUPTED)  # type: ignore[union-attr]
            raise
        finally:
            trainer.network.restore(trainer.best if trainer.log.count else trainer.initial)


def _network(model: Any, loss: Callable[..., Any]) -> Network:
    if "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module):
        from steepest.networks.torch_network import TorchNetwork

        return TorchNetwork(model, loss)
    if "jax" in sys.modules:
        from steepest.networks.jax_network import JaxNetwork

        return JaxNetwork(model, loss)
    raise InputError(f"model must be a torch.nn.Module or a pytree of JAX arrays; got {type(model).__name__}")


def _run(
    trainer: Trainer,
    limit: int | None,
    checkpoint: str | os.PathLike[str] | None,
    callback: Callable[[Any], object] | None,
    progress: bool,
) -> Stop:
    log = trainer.log
    with ProgressLine(progress) as line:
        # Steering follows the checkpoint, so that a resumed run comes to the same decision.
        while not (log.count and (stop := trainer.steer())):
            if (log.count >= MOST_EPOCHS and log.steps >= MOST_STEPS) if limit is None else log.count >= limit:
                return Stop.ITERATIONS
            trainer.run_epoch(line)
            if checkpoint is not None:
                checkpoints.save(trainer, checkpoint)
            last = log.epochs[-1]
            held_out = last.monitored if trainer.validation else None
            state = EpochState(trainer.network.model(), last.loss, held_out, log.count)
            if callback is not None and asks_to_stop(callback, state):
                return Stop.CALLBACK
    return stop


def _result(trainer: Trainer, stop: Stop) -> TrainingResult:
    log, held_out = trainer.log, trainer.validation is not None
    trainer.network.restore(trainer.best)
    fun = log.epochs[log.best].loss
    if held_out and stop is not Stop.INTERRUPTED:
        fun = trainer.evaluated(trainer.data).read()[0]
    loss, monitored, gradient_norm, step, rate = np.array(log.epochs).T
    no_path = np.zeros(0, np.intp), np.zeros((0, 0))
    return TrainingResult(
        x=trainer.network.model(),
        fun=fun,
        jac=np.zeros(0),
        nit=log.count,
        nfev=log.steps,
        method=trainer.options.method,
        lr=trainer.options.lr,
        stop=stop,
        names=None,
        diagnosis=TrainingDiagnosis(judge(trainer, stop), fun, log, held_out),
        history=History(
            np.arange(len(loss)), loss, gradient_norm, step, rate, *no_path, monitored if held_out else None
        ),
        validation_loss=log.lowest if held_out else None,
        best_epoch=log.best,
    )
