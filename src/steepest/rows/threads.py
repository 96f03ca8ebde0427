"""Our own threads, and holding BLAS to one so that results do not depend on how many there are."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from numbers import Integral
from typing import Any, TypeVar

import numba
import numpy as np
import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the libraries are listed)
from threadpoolctl import ThreadpoolController

from steepest.errors import InputError

Item = TypeVar("Item")
Answer = TypeVar("Answer")


# glibc hands freed memory back to the system, to be faulted in again page by page, unless the process has freed a
# larger piece before. That doubled the time of a pass that draws a sample. This piece is never touched.
np.empty(2**25 - 2**13, np.uint8)


def count_threads(n_jobs: object) -> int:
    """None and −1 mean every core that this process may use, −2 all but one, and so on."""
    cores: int = numba.config.NUMBA_NUM_THREADS
    if n_jobs is None:
        return cores
    if not isinstance(n_jobs, Integral) or int(n_jobs) == 0:
        raise InputError(f"n_jobs must be None or a whole number other than 0; got {n_jobs!r}")
    return int(n_jobs) if int(n_jobs) > 0 else max(cores + 1 + int(n_jobs), 1)


def map_in_order(function: Callable[[Item], Answer], items: Sequence[Item], threads: int) -> Iterator[Answer]:
    """The caller works too, until nothing is left to start: a wake-up costs as much as a small block."""
    if threads == 1 or len(items) == 1:
        yield from map(function, items)
        return
    answers: list[Future[Answer]] = [Future() for _ in items]
    # A busy pool may hold `work` long after this call, so only this queue may refer to the data.
    waiting = deque((partial(function, item), answer) for item, answer in zip(items, answers, strict=True))

    def work_on_one() -> bool:
        try:
            job, answer = waiting.popleft()
        except IndexError:
            return False
        try:
            answer.set_result(job())
        except Exception as error:
            answer.set_exception(error)
        return True

    def work() -> None:
        with np.errstate(all="ignore"):
            while work_on_one():
                pass

    for _ in range(min(threads, len(items)) - 1):
        _pool(threads - 1, os.getpid()).submit(work)
    try:
        answers.reverse()
        while answers:
            while not answers[-1].done() and work_on_one():
                pass
            yield answers.pop().result()
    finally:
        waiting.clear()


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """One pool per process, since a forked child inherits no threads."""
    return ThreadPoolExecutor(threads, "steepest")


@cache
def _blas_libraries() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


class _BlasHold:
    """BLAS's thread count is global, so overlapping fits share one hold and the last one lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.counts: list[int] = []

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self.lock:
            if not self.holders:
                self.counts = [library.get_num_threads() for library in _blas_libraries()]
                self._set([1] * len(self.counts))
            self.holders += 1
        try:
            yield
        finally:
            with self.lock:
                self.holders -= 1
                if not self.holders:
                    self._set(self.counts)

    @staticmethod
    def _set(counts: list[int]) -> None:
        for library, count in zip(_blas_libraries(), counts, strict=True):
            library.set_num_threads(count)


single_threaded_blas = _BlasHold()
