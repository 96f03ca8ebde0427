"""What a command does to its own process, and the library never does: settings, signals and standard streams."""

import atexit
import csv
import gc
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from steepest.cli.terminal import BAD_INPUT, complain

# What a shell reports of a program that SIGPIPE ended.
CLOSED_PIPE = 141
# The largest block by which glibc still adjusts its threshold for mapping memory.
LARGEST_HEAP_BLOCK = 2**25 - 2**13


def tune_process() -> None:
    """Call before NumPy loads."""
    csv.field_size_limit(2**31 - 1)
    if "numpy" in sys.modules:  # Some other program owns this process.
        return
    # Fits use threads of their own, and an idle BLAS thread spins.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and little garbage, and nothing needs collecting on the way out.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # A reader needs the GIL often and briefly, and would wait 5 ms each time for a thread that imports.
    sys.setswitchinterval(2e-4)
    # glibc returns each large freed block to the system, to be faulted in again, until it has freed a larger one.
    bytes(LARGEST_HEAP_BLOCK)


@contextmanager
def unwinding_on_termination() -> Iterator[None]:
    """On SIGTERM or SIGHUP, let unfinished files be removed, and then end by that signal."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    numbers = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    received = []

    def handle(handler: Any) -> None:
        with suppress(ValueError):  # Only the main thread may.
            for number in numbers:
                signal.signal(number, handler)

    def unwind(number: int, frame: object) -> None:
        received.append(number)
        # `timeout` signals its child and then the whole group, and the second must not cut the unwinding short.
        handle(signal.SIG_IGN)
        raise SystemExit(128 + number)

    handle(unwind)
    try:
        yield
    finally:
        handle(signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])


@contextmanager
def guarding_output() -> Iterator[None]:
    """Let any text be printed, and turn a failure of the system, such as a full device, into a line and a status."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if (stream := getattr(sys, name)) is None:  # The shell closed it.
            setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115
        elif mode == "w" and getattr(stream, "errors", None) != "backslashreplace" and hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        yield
    except OSError as error:
        closed = isinstance(error, BrokenPipeError)
        with suppress(OSError):
            if not closed:
                complain(f"Error: {error.filename or 'cannot write the output'}: {error.strerror or error}")
        _discard_unwritten()
        sys.exit(CLOSED_PIPE if closed else BAD_INPUT)


def _discard_unwritten() -> None:
    """Python would try again at exit, and print a second error."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
