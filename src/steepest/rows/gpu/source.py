"""The GPU as a source of rows: a task runs on all of them at once, and its sums come back."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import cupy

from steepest.errors import InputError
from steepest.rows.block import Block
from steepest.rows.source import MemoryRows, Sums


@contextmanager
def using(device: Any) -> Iterator[None]:
    """Make `device` the current GPU, and say so plainly if its memory runs out."""
    with device:
        try:
            yield
        except (MemoryError, RuntimeError) as error:
            # The driver, cuBLAS and Thrust each have an error of their own for it.
            if not isinstance(error, cupy.cuda.memory.OutOfMemoryError) and not _says_no_memory(str(error)):
                raise
            raise InputError(
                f"GPU {device.id} has too little free memory for this job ({str(error).rstrip('.')}). "
                "Free some, use float32, or fit on the CPU."
            ) from None


def _says_no_memory(message: str) -> bool:
    return any(sign in message for sign in ("out of memory", "ALLOC_FAILED", "NOT_INITIALIZED", "bad_alloc"))


class GpuRows(MemoryRows):
    """One block, whose storage is `OnGpu`. Samples of it stay there too."""

    speed = 300.0
    sample_scale = 8.0

    @classmethod
    def of(cls, whole: Block) -> Self:
        return cls([whole], 1)

    def total(self, task: Callable[[Block], Sums]) -> Sums:
        with self._in_use():
            return tuple(map(_fetched, task(self.blocks[0])))  # type: ignore[return-value]

    def changed(self, change: Callable[[Block], Block]) -> Self:
        with self._in_use():
            return self.of(change(self.blocks[0]))

    def sample_of(self, blocks: Sequence[Block], smallest: int = 0) -> Self:
        return self.of(*blocks)

    def _in_use(self) -> Any:
        return using(self.blocks[0].X.data.device)


def _fetched(answer: Any) -> Any:
    return answer.get()[()] if isinstance(answer, cupy.ndarray) else answer
