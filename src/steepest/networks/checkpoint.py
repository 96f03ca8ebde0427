"""A training run on disk: a NumPy `.npz` archive of arrays and one JSON text, so that loading it runs no code."""

import json
import math
import os
import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from steepest.core.training_log import Epoch, TrainingLog
from steepest.errors import InputError
from steepest.networks.libraries import Tensor
from steepest.networks.trainer import Trainer
from steepest.output import write_atomically

FORMAT = "steepest checkpoint 1"
# Another device may round a loss differently by this share.
SAME_LOSS = 0.01


def _identity(trainer: Trainer) -> Any:
    """What must be the same for a run to be the continuation of another, by the name of its argument."""
    network, options = trainer.network, trainer.options
    identity = {
        "model": [network.names, [[*t.shape, str(t.dtype)] for t in (*network.weights, *network.frozen)]],
        "data or batch_size": trainer.data.identity,
        "validation": trainer.validation and [trainer.validation.identity],
        "method": repr(options.rule),
        "lr": options.lr,
        "weight_decay": options.weight_decay,
        "clip": options.clip,
        "random_state": trainer.seed,
    }
    return json.loads(json.dumps(identity))


def _sample_losses(trainer: Trainer) -> list[float]:
    """The loss on one batch of each set of rows, which changes with the loss function or with what a loader yields."""
    network = trainer.network
    with trainer.seeded(0):
        sets = filter(None, (trainer.data, trainer.validation))
        return [float(network.loss(network.placed(next(batches.for_evaluation())))) for batches in sets]


def _repeatable_losses(trainer: Trainer) -> list[float | None]:
    """None for a loss that tells nothing, as when a loader has random numbers of its own."""
    pairs = zip(_sample_losses(trainer), _sample_losses(trainer), strict=True)
    return [first if math.isclose(first, second, rel_tol=SAME_LOSS / 100) else None for first, second in pairs]


def _groups(trainer: Trainer) -> dict[str, dict[Any, Tensor]]:
    network = trainer.network
    tensors = {"weights": network.weights, "best": trainer.best, "frozen": network.frozen}
    groups: dict[str, dict[Any, Tensor]] = {name: dict(enumerate(each)) for name, each in tensors.items()}
    return groups | {f"optimizer {i}": state for i, state in enumerate(trainer.optimizer.state)}


def save(trainer: Trainer, path: str | os.PathLike[str]) -> None:
    to_numpy, generator = trainer.network.library.to_numpy, trainer.data.generator
    run = {
        "format": FORMAT,
        "identity": _identity(trainer),
        "losses": _repeatable_losses(trainer),
        "log": asdict(trainer.log),
        "counts": trainer.optimizer.counts,
    }
    arrays = {f"{group}/{key}": to_numpy(t) for group, each in _groups(trainer).items() for key, t in each.items()}
    if generator is not None:
        arrays["generator"] = generator.get_state().numpy()
    with write_atomically(path) as file:
        np.savez(file, run=np.frombuffer(json.dumps(run).encode(), np.uint8), **arrays)  # type: ignore[arg-type]


def resume(trainer: Trainer, path: str | os.PathLike[str]) -> None:
    """Bring a trainer that has just begun to where the file left off."""
    library, generator = trainer.network.library, trainer.data.generator
    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            run = json.loads(archive["run"].tobytes())
            if run["format"] != FORMAT:
                raise ValueError("another format")
            for name, value in _identity(trainer).items():
                if run["identity"][name] != value:
                    raise InputError(f"{path} is from a run with a different {name}; delete it, or choose another name")
            groups = {
                group: {
                    key: library.from_numpy(archive[f"{group}/{key}"].reshape(t.shape), t) for key, t in each.items()
                }
                for group, each in _groups(trainer).items()
            }
            log = TrainingLog(**{**run["log"], "epochs": [Epoch(*row) for row in run["log"]["epochs"]]})
            losses = [None if loss is None else float(loss) for loss in run["losses"]]
            if generator is not None:
                generator.set_state(generator.get_state().new_tensor(archive["generator"]))
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} is not a checkpoint of train, or is damaged; delete it, or choose another name"
        ) from error
    weights, best, frozen, *state = groups.values()
    network = trainer.network
    before = network.snapshot(), [library.copy(tensor) for tensor in network.frozen]
    network.restore(list(weights.values()), list(frozen.values()))
    for saved, now in zip(losses, _sample_losses(trainer), strict=False):
        if saved is not None and not math.isclose(saved, now, rel_tol=SAME_LOSS):
            network.restore(*before)
            raise InputError(
                f"{path} is from a run with a different loss, model or data: on one batch its weights gave a loss of "
                f"{saved:.5g}, and now give {now:.5g}; delete it, or choose another name"
            )
    trainer.optimizer.load(run["counts"], state)
    trainer.best, trainer.log = list(best.values()), log
