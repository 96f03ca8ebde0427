"""The rows to train or evaluate on, as batches: cut from arrays, or taken from the user's loader."""

import math
import sys
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import numpy as np

from steepest.arrays import Indices
from steepest.errors import InputError
from steepest.networks.network import Batch
from steepest.validation import as_real, check_row_order, is_jax_array, is_tensor

# The default batch is the largest power of two within these limits that leaves an epoch this many steps.
BATCH_LIMITS, STEPS_PER_EPOCH = (32, 256), 64
# Without a backward pass to keep memory for, this many batches are evaluated at once.
EVALUATED_TOGETHER = 4


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """`function` on each item inside nested tuples, lists and mappings, which keep their types."""
    if hasattr(type(tree), "shape"):
        return function(tree)
    if isinstance(tree, Mapping):
        mapped = {key: map_leaves(function, item) for key, item in tree.items()}
        if isinstance(tree, dict) or not hasattr(tree, "copy"):
            return mapped
        (copied := tree.copy()).update(mapped)
        return copied
    if isinstance(tree, tuple | list):
        items = [map_leaves(function, item) for item in tree]
        return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)
    return function(tree)


def arrays_in(tree: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, tree)
    return [leaf for leaf in found if getattr(leaf, "shape", ())]


def count_rows(batch: Batch) -> int:
    return next((int(array.shape[0]) for part in batch for array in arrays_in(part)), 1)


class Batches(ABC):
    """`steps` is the number of batches in an epoch, if that is known. `identity` tells other data from these."""

    name: str
    steps: int | None
    identity: object

    @abstractmethod
    def for_training(self, seed: int) -> Iterator[Batch]:
        """One epoch."""

    @abstractmethod
    def for_evaluation(self) -> Iterator[Batch]:
        """All the rows, the same way each time."""

    @property
    def generator(self) -> Any:
        """A generator of PyTorch's that the user gave the loader, if any."""
        return None

    @contextmanager
    def undisturbed(self) -> Iterator[None]:
        """A context for reading batches that leaves the order of the next epoch as it was."""
        state = None if self.generator is None else self.generator.get_state()
        try:
            yield
        finally:
            if state is not None:
                self.generator.set_state(state)


class Rows(Batches):
    """Arrays with a row for each example. They stay where they are, and only a batch is copied."""

    def __init__(self, name: str, columns: tuple[Any, ...], batch_size: int | None) -> None:
        check_row_order({f"{name}[{i}]": column for i, column in enumerate(columns)})
        self.columns = tuple(_column(f"{name}[{i}]", column) for i, column in enumerate(columns))
        arrays = arrays_in(self.columns)
        counts = [int(array.shape[0]) for array in arrays]
        if len(set(counts)) > 1:
            raise InputError(f"the arrays in {name} must have the same number of rows; they have {counts}")
        if not any(counts):
            raise InputError(f"{name} is empty")
        self.name, self.count = name, counts[0]
        least, most = BATCH_LIMITS
        self.size = batch_size or min(max(2 ** int(math.log2(max(self.count / STEPS_PER_EPOCH, 1))), least), most)
        self.steps = len(self._starts(self.size))
        self.identity = [self.size, *([*array.shape, _checksum(array)] for array in arrays)]

    def _starts(self, size: int) -> range:
        # A lone last row joins the batch before it, since batch norm refuses a batch of one.
        return range(0, max(self.count - (size > 1), 1), size)

    def for_training(self, seed: int) -> Iterator[Batch]:
        return self._batches(np.random.default_rng(seed).permutation(self.count), self.size)

    def for_evaluation(self) -> Iterator[Batch]:
        return self._batches(np.arange(self.count), EVALUATED_TOGETHER * self.size)

    def _batches(self, order: Indices, size: int) -> Iterator[Batch]:
        devices = {array.device for array in arrays_in(self.columns) if is_tensor(array)}
        orders = {device: sys.modules["torch"].from_numpy(order).to(device) for device in devices}

        def rows(array: Any) -> Any:
            return (
                array[order[cut]] if isinstance(array, np.ndarray) else array.index_select(0, orders[array.device][cut])
            )

        for start, stop in pairwise([*self._starts(size), self.count]):
            cut = slice(start, stop)
            yield tuple([map_leaves(rows, column) for column in self.columns])


class Loader(Batches):
    """Anything that gives batches each time that it is iterated over."""

    def __init__(self, name: str, loader: Iterable[Any]) -> None:
        self.name, self.loader = name, loader
        try:
            self.steps = len(loader)  # type: ignore[arg-type]
        except TypeError:
            self.steps = None
        self.identity = self.steps

    @property
    def generator(self) -> Any:
        owners = self.loader, getattr(self.loader, "sampler", None)
        generators = (getattr(owner, "generator", None) for owner in owners)
        return next((generator for generator in generators if hasattr(generator, "get_state")), None)

    def for_training(self, seed: int) -> Iterator[Batch]:
        empty = True
        for batch in self.loader:
            empty = False
            yield tuple(batch) if isinstance(batch, tuple | list) else (batch,)
        if empty:
            raise InputError(f"{self.name} is empty: it gave no batches")

    def for_evaluation(self) -> Iterator[Batch]:
        with self.undisturbed():
            yield from self.for_training(0)


def read_batches(name: str, data: Any, batch_size: int | None) -> Batches:
    """The batches that a user's `data` or `validation` stands for."""
    if isinstance(data, Mapping) or hasattr(data, "shape"):
        return Rows(name, (data,), batch_size)
    if isinstance(data, tuple) or (isinstance(data, list) and all(hasattr(item, "shape") for item in data)):
        return Rows(name, tuple(data), batch_size)
    if isinstance(data, Iterator):
        raise InputError(
            f"{name} can be read only once, but each epoch reads it; pass a DataLoader or a list of batches"
        )
    if "torch" in sys.modules and isinstance(data, sys.modules["torch"].utils.data.Dataset):
        raise InputError(f"{name} is a Dataset, which gives single examples; wrap it in a DataLoader")
    if not isinstance(data, Iterable) or isinstance(data, str | bytes):
        raise InputError(f"{name} must be a tuple of arrays, or a DataLoader; got {type(data).__name__}")
    return Loader(name, data)


def _column(name: str, column: Any) -> Any:
    if isinstance(column, Mapping):
        return {key: _column(f"{name}[{key!r}]", item) for key, item in column.items()}
    if is_jax_array(column):
        # Outside compiled code, NumPy picks rows far faster than JAX does.
        column = np.asarray(column)
    elif not is_tensor(column):
        column = as_real(name, column)
    if not column.ndim:
        raise InputError(f"{name} must have a row for each example; got a single number")
    return column


def _checksum(array: Any) -> int:
    sample = array[:: max(len(array) // 64, 1)]
    return zlib.crc32(np.ascontiguousarray(sample.detach().cpu().double() if is_tensor(sample) else sample).tobytes())
