"""Loading heavy libraries at the least cost to a command's time."""

import atexit
import gc
import os
import sys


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
