"""Loading heavy libraries at the least cost to a command's time."""

import atexit
import gc
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path

LARGE_FILE = 2**24


def tune_process() -> None:
    """Call before NumPy loads."""
    if "numpy" in sys.modules:  # Some other program owns this process.
        return
    # Fits use threads of their own, and an idle BLAS thread spins.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and little garbage, and nothing needs collecting on the way out.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


class _NoPandas:
    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ImportError(name)


def load_arrow_alone() -> None:
    """pyarrow looks for pandas once, on its first conversion, and would import all of it for nothing."""
    import pyarrow

    sys.meta_path.insert(0, finder := _NoPandas())
    try:
        pyarrow.array([0])
    finally:
        sys.meta_path.remove(finder)


@contextmanager
def kernels_loading(file: str) -> Iterator[None]:
    """While a large file is read, which mostly leaves the GIL free, Numba starts in another thread."""
    from steepest.tables.paths import is_collection

    size = 0
    with suppress(OSError):
        size = Path(file).stat().st_size
    if size < LARGE_FILE and not is_collection(file):
        yield
        return
    loader, interval = threading.Thread(target=_start_numba), sys.getswitchinterval()
    sys.setswitchinterval(interval / 20)  # The reader needs the GIL often, and only for a moment.
    loader.start()
    try:
        yield
    finally:
        loader.join()
        sys.setswitchinterval(interval)


def _start_numba() -> None:
    import_module("scipy.sparse")  # Readers need it too, and two threads must enter SciPy by the same door.
    import_module("steepest.cli.training")
    import_module("numba.core.registry").cpu_target.target_context.refresh()
