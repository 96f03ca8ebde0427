"""The loop over epochs: steps, evaluation, the best weights, and when to lower the rate or stop."""

import math
import random
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

import numpy as np

from steepest.core.progress import ProgressLine
from steepest.core.run import Stop
from steepest.core.training_log import RATE_CUT, Epoch, TrainingLog
from steepest.errors import InputError
from steepest.networks.auto_rate import new_optimizer
from steepest.networks.batches import Batches, arrays_in, count_rows
from steepest.networks.input_layer import Standardisation, is_unscaled
from steepest.networks.libraries import Tensor
from steepest.networks.network import Batch, Network, check_arguments
from steepest.networks.optimizers import Optimizer, Options
from steepest.networks.output_layer import fit_output_layer
from steepest.networks.scales import initial_rates

# Losses stay on the device until this many have gathered, since reading one waits for all the work before it.
READ_EVERY = 128
# The batches that may be looked through for one with a finite loss, and that measure buffers afresh.
SAMPLE_BATCHES = 32
# If the loss still blows up after this many cuts of the rate in a row, the rate is not the cause.
MOST_CUTS = 6
BAR_WIDTH = 20


class Mean:
    """The mean loss over batches, weighted by their rows, with those that were not finite counted apart."""

    def __init__(self, network: Network) -> None:
        self.library = network.library
        self.pending: list[tuple[Tensor, Tensor, int]] = []
        self.sums, self.rows, self.batches, self.skipped = np.zeros(2), 0, 0, 0

    def add(self, loss: Tensor, gradient_norm: Tensor, rows: int) -> None:
        self.pending.append((loss, gradient_norm, rows))
        self.batches += 1
        if len(self.pending) == READ_EVERY:
            self.read()

    def read(self) -> tuple[float, float]:
        """The mean loss and the mean norm of a batch's gradient."""
        if self.pending:
            *columns, rows = zip(*self.pending, strict=True)
            figures = np.array([self.library.scalars(column) for column in columns])
            finite, self.pending = np.isfinite(figures).all(axis=0), []
            weights = np.array(rows)[finite]
            # Added one at a time, so that the bits do not depend on how often the progress line asks.
            self.sums = np.vstack([self.sums, (figures[:, finite] * weights).T]).cumsum(axis=0)[-1]
            self.rows += int(weights.sum())
            self.skipped += int((~finite).sum())
        loss, norm = self.sums / self.rows if self.rows else (math.nan, math.nan)
        return float(loss), float(norm)


class Trainer:
    """Every epoch draws its random numbers from the seed and its own number alone, so a run can resume after any."""

    optimizer: Optimizer

    def __init__(
        self, network: Network, data: Batches, validation: Batches | None, options: Options, seed: int
    ) -> None:
        self.network, self.data, self.validation, self.options, self.seed = network, data, validation, options, seed
        self.log = TrainingLog([], 1.0 if options.lr is None else options.lr)
        self.best: list[Tensor] = []
        self.initial: list[Tensor] = []
        self.bad_batches = 0
        # Whether the inputs are in units that the steps could not be fitted to.
        self.unscaled = False

    @contextmanager
    def seeded(self, *stream: int) -> Iterator[int]:
        """A context with all global generators seeded, which a loader or a loss may draw from. It puts them back."""
        seed = int(np.random.SeedSequence([self.seed, *stream]).generate_state(1)[0])
        states = random.getstate(), np.random.get_state()
        try:
            with self.network.borrowed():
                random.seed(seed)
                np.random.seed(seed)
                self.network.seed(seed)
                yield seed
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])

    @contextmanager
    def sampling(self) -> Iterator[Iterator[Batch]]:
        """Training batches to experiment on. Afterwards the weights and the run's random numbers are as before."""
        weights = self.network.snapshot()
        try:
            with self.seeded(0) as seed, self.data.undisturbed():
                yield map(self.network.placed, self.data.for_training(seed))
        finally:
            self.network.restore(weights)

    def begin(self) -> None:
        """Check the loss, measure the start, and make the optimiser. An error leaves the weights as they were."""
        network = self.network
        with self.seeded(0):
            for batches in filter(None, (self.data, self.validation)):
                batch = next(batches.for_evaluation())
                check_arguments(network.users_loss, batch, batches.name)
                # Lazy layers make their weights on the first call.
                network.loss(network.placed(batch))
        batch, loss, norm = self._first_usable_batch()
        if self.validation is None:
            # Training rows that give NaN from the start are left out of the loss, as they are out of the steps.
            mean = self.evaluated(self.data)
            monitored, self.bad_batches = mean.read()[0], mean.skipped
        else:
            monitored = self.monitored()
        if not math.isfinite(monitored):
            name = "data" if self.validation is None else "validation"
            raise InputError(f"the loss on {name} is not finite before any training; look for NaN or inf in its rows")
        self.best = self.initial = network.snapshot()
        with self.seeded(0):
            inputs = self._standardisation(batch)
            rates, refitted = self._fit_to_units(batch, inputs) if self.options.lr is None else ([], False)
            if refitted:
                self.best = network.snapshot()
                loss = monitored = self.monitored()
            self.optimizer = new_optimizer(network.library, self.options, network.parameters, rates, inputs)
        self.log.epochs.append(Epoch(monitored if self.validation is None else loss, monitored, norm))

    def _standardisation(self, batch: Batch) -> Standardisation | None:
        """How to step on unscaled inputs. None if they are scaled, or if nothing can be done about it."""
        network, arrays = self.network, arrays_in(batch)
        if not any(map(is_unscaled, arrays)):
            return None
        with self.sampling() as batches:
            if (layer := network.input_layer(batch)) is None:
                # Whole numbers may be the indices of an embedding.
                self.unscaled = "float" in str(arrays[0].dtype) and is_unscaled(arrays[0])
                return None
            if not is_unscaled(layer.inputs):
                return None
            others = filter(None, map(network.input_layer, islice(batches, SAMPLE_BATCHES)))
            inputs = np.concatenate([layer.inputs, *(other.inputs for other in others if other.weight == layer.weight)])
        if not is_unscaled(inputs):
            return None
        self.unscaled = self.options.lr is not None
        return None if self.unscaled else Standardisation(network, layer._replace(inputs=inputs))

    def _fit_to_units(self, batch: Batch, inputs: Standardisation | None) -> tuple[list[float], bool]:
        """The rates, and whether the weights may have been changed to suit the inputs or the targets."""
        network, weights = self.network, self.network.parameters
        if inputs:
            inputs.fit_start(network, batch)
            weights = inputs.converted(network.snapshot(), to_standard=True)[: len(weights)]
        rates = initial_rates(network.library, weights, network.frozen)
        fitted = fit_output_layer(network, batch, rates, inputs)
        return fitted or rates, bool(inputs or fitted)

    def _first_usable_batch(self) -> tuple[Batch, float, float]:
        with self.sampling() as batches:
            for batch in islice(batches, SAMPLE_BATCHES):
                loss, gradient = self.network.gradient(batch)
                if math.isfinite(norm := float(gradient.norm)):
                    if norm == 0:
                        self.network.check_differentiable(batch)
                    return batch, float(loss), norm
        raise InputError("the loss or its gradient is not finite before any training; look for NaN or inf in data")

    def evaluated(self, batches: Batches) -> Mean:
        mean = Mean(self.network)
        with self.seeded():
            for batch in batches.for_evaluation():
                loss = self.network.loss(self.network.placed(batch))
                mean.add(loss, loss, count_rows(batch))
        mean.read()
        return mean

    def monitored(self) -> float:
        """The held-out loss, or failing that the training loss. It is NaN if any batch that should count is."""
        # A second try tells weights that give NaN from a passing fault.
        for _ in range(2):
            if (mean := self.evaluated(self.validation or self.data)).skipped <= self.bad_batches:
                return mean.read()[0]
        return math.nan

    def run_epoch(self, progress: ProgressLine) -> None:
        network, log, mean = self.network, self.log, Mean(self.network)
        with self.seeded(log.count + 1) as seed:
            before = self.best if log.best == log.count else network.snapshot()
            for batch in self.data.for_training(seed):
                loss, gradient = network.gradient(network.placed(batch))
                network.parameters = self.optimizer.step(network.parameters, gradient, log.rate)
                mean.add(loss, gradient.norm, count_rows(batch))
                if progress.is_due():
                    progress.write(self._progress(mean))
            loss, norm = mean.read()
            moves = [network.library.widened(new - old) for new, old in zip(network.parameters, before, strict=False)]
            step = math.hypot(*network.library.norms(moves).tolist())
            if 0 < mean.skipped < mean.batches:
                self._repair_buffers(before)
        monitored = self.monitored() if mean.rows else math.nan
        log.steps += mean.batches
        log.skipped += mean.skipped if math.isfinite(monitored) else 0
        log.add(Epoch(monitored if self.validation is None else loss, monitored, norm, step, log.rate))
        if log.best == log.count:
            self.best = network.snapshot()
        if self.options.lr is None:
            # Only the advice after a fixed rate diverged needs the initial weights from here on.
            self.initial = []

    def _repair_buffers(self, before: list[Tensor]) -> None:
        """A batch with NaN spoils batch norm's statistics, so measure them again on batches that have none."""
        network = self.network
        if all(np.isfinite(network.library.to_numpy(buffer)).all() for buffer in network.buffers):
            return
        good = [*network.snapshot()[: len(network.parameters)], *before[len(network.parameters) :]]
        with self.sampling() as batches:
            for batch in islice(batches, SAMPLE_BATCHES):
                network.restore(good)
                if math.isfinite(network.gradient(batch)[0]):
                    good = network.snapshot()
        network.restore(good)

    def _progress(self, mean: Mean) -> str:
        done = min(BAR_WIDTH * mean.batches // (self.data.steps or 1), BAR_WIDTH)
        bar = f"[{'#' * done:<{BAR_WIDTH}}]" if self.data.steps else f"batch {mean.batches:,}"
        held_out = f"  held-out {self.log.epochs[-1].monitored:.5g}" if self.validation else ""
        return f"epoch {self.log.count + 1:,} {bar}  loss {mean.read()[0]:.5g}{held_out}"

    def steer(self) -> Stop | None:
        """After an epoch: why the run should end, if it should. Otherwise go back and lower the rate if need be."""
        log = self.log
        if self.options.lr is not None:
            if not math.isfinite(log.epochs[-1].monitored):
                return Stop.NOT_FINITE
            return Stop.CONVERGED if log.has_stagnated else None
        blew_up = log.is_blow_up(log.epochs[-1].monitored)
        if not (blew_up or log.on_plateau):
            return None
        # One cut settles whether noise held up a loss that has been falling. One that never fell may need several.
        if log.futile_cuts >= (MOST_CUTS if blew_up else 1 if log.improved else 2):
            return Stop.NOT_FINITE if blew_up else Stop.CONVERGED
        log.blow_ups += blew_up
        log.cut_rate(RATE_CUT if log.improved else RATE_CUT**2)
        self.network.restore(self.best)
        self.optimizer.restart()
        return None
