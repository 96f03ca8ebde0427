"""Loading heavy libraries at the least cost to a command's time."""

import sys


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
