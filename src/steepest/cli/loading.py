"""Loading heavy libraries at the least cost to a command's time."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module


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
def loading_kernels() -> Iterator[None]:
    """Load Numba and SciPy on another thread, while a file is read mostly without the GIL."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1, "steepest-loader") as loader:
        loader.submit(_load_kernels)  # Whatever fails here fails again where it is needed.
        yield


def _load_kernels() -> None:
    # First, since a reader may import it too, and two threads must not enter SciPy's import cycles at different points.
    import_module("scipy.sparse")
    import_module("steepest.rows.sources.base")
    import_module("steepest.jit").load_compiler()
