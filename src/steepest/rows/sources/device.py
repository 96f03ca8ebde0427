"""Rows that stay on a device. Each task runs there, and its sums come back."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np

from steepest.errors import InputError
from steepest.options import option
from steepest.rows.block import ABSENT, Block
from steepest.rows.devices.array import DeviceArray
from steepest.rows.devices.device import Device
from steepest.rows.devices.storage import DeviceStorage
from steepest.rows.sources.base import Rows, Sums, add

# Tasks make a few float64 arrays as long as a block.
BLOCK_ROWS = 2**25


class DeviceRows(Rows):
    """Blocks whose storage is a `DeviceStorage`. Samples of them stay on the device too."""

    sparse = False

    def __init__(self, blocks: Sequence[Block], device: Device) -> None:
        self.blocks, self.device = blocks, device
        self.n_rows, self.n_columns = sum(block.n_rows for block in blocks), blocks[0].X.n_columns
        self.entries, self.nbytes = self.n_rows * self.n_columns, sum(block.X.nbytes for block in blocks)

    @classmethod
    def copy_of(cls, rows: Rows, device: Device) -> "DeviceRows":
        """Dense rows from the host, in memory or streamed."""
        blocks = []
        with device.in_use():
            for X, y, weights, offset, _, first_row in rows.pieces(None):
                blocks += blocks_on(device, X.data[X.start : X.start + X.n_rows], (y, weights, offset), first_row)
        return cls(blocks, device)

    def total(self, task: Callable[[Block], Sums]) -> Sums:
        with self.device.in_use():
            sums: Sums = reduce(add, (_downloaded(task(block)) for block in self.blocks))
        return sums

    def pieces(self, rng: np.random.Generator | None) -> Iterator[Block]:
        raise no_batches()

    def changed(self, change: Callable[[Block], Block]) -> "DeviceRows":
        with self.device.in_use():
            return DeviceRows([change(block) for block in self.blocks], self.device)

    def sample_of(self, blocks: Sequence[Block], smallest: int = 0) -> "DeviceRows":
        with self.device.in_use():
            return DeviceRows([Block.join(blocks)], self.device)


def blocks_on(device: Device, X: Any, labels: Sequence[Any], first_row: int = 0) -> list[Block]:
    """From a matrix and its targets, weights and offsets, each on the device already or sent there."""
    y, weights, offset = (DeviceArray.upload(ABSENT if vector is None else vector, device) for vector in labels)
    whole = Block(DeviceStorage(DeviceArray.upload(X, device), 0, *X.shape), y, weights, offset, ABSENT, first_row)
    return [whole.part(low, min(low + BLOCK_ROWS, len(X))) for low in range(0, len(X), BLOCK_ROWS)]


def no_batches() -> InputError:
    return InputError(
        f"mini-batches ({option('batch_size')}, sgd and partial_fit) cannot be used on a GPU or other device, where "
        f"a pass over all the rows costs about as much as a batch; use {option('method', 'auto')}, or name a rule "
        f"with no {option('batch_size')}"
    )


def _downloaded(answer: Any) -> Any:
    """A task's answer with its arrays on the host. The blocks that it drew stay where they are."""
    if type(answer) in (tuple, list):
        return type(answer)(map(_downloaded, answer))
    return answer.download() if isinstance(answer, DeviceArray) else answer
