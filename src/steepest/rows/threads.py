"""Our own threads, and holding BLAS to one so that results do not depend on how many there are."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache, partial
from numbers import Integral
from typing import Any, TypeVar

import numba
import numpy as np
import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the libraries are listed)
from threadpoolctl import ThreadpoolController

from steepest.errors import InputError
from steepest.options import option

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def count_threads(n_jobs: object) -> int:
    """None and −1 mean every core that this process may use, −2 all but one, and so on."""
    cores: int = numba.config.NUMBA_NUM_THREADS
    if n_jobs is None:
        return cores
    if not isinstance(n_jobs, Integral) or int(n_jobs) == 0:
        raise InputError(f"{option('n_jobs')} must be a whole number other than 0; got {n_jobs!r}")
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

    try:
        with suppress(RuntimeError):  # No thread can start, as at exit, so the caller does it all.
            for _ in range(min(threads, len(items)) - 1):
                _pool(threads - 1).submit(work)
        answers.reverse()
        while answers:
            while not answers[-1].done() and work_on_one():
                pass
            yield answers.pop().result()
    finally:
        waiting.clear()


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "steepest")


@cache
def _blas_libraries() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


class _BlasLimit:
    """BLAS's thread count is global, so overlapping fits share one limit and the last one lifts it.

    `holders` has the thread of each. A library stays in `original` until its count is back, so that lifting the
    limit can be interrupted anywhere and done again.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders: dict[object, int] = {}
        self.original: dict[Any, int] = {}

    @contextmanager
    def __call__(self) -> Iterator[None]:
        holder = object()
        try:
            self._acquire(holder)
            yield
        finally:
            try:
                self._release(holder)
            except BaseException:
                self._release(holder)
                raise

    def _acquire(self, holder: object) -> None:
        with self.lock:
            self.holders[holder] = threading.get_ident()
            for library in _blas_libraries():
                if (count := library.get_num_threads()) != 1:
                    self.original.setdefault(library, count)
                    library.set_num_threads(1)

    def _release(self, holder: object) -> None:
        with self.lock:
            self.holders.pop(holder, None)
            if not self.holders:
                for library, count in self.original.items():
                    library.set_num_threads(count)
                self.original = {}

    def forget_other_threads(self) -> None:
        self.lock = threading.Lock()
        self.holders = {holder: thread for holder, thread in self.holders.items() if thread == threading.get_ident()}
        self._release(None)


single_threaded_blas = _BlasLimit()

# A forked child inherits the pools, locks and limits of other threads, but not the threads.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=single_threaded_blas.forget_other_threads)
