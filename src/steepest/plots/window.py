"""What the user has fixed of the view and of the grid."""

import math
from typing import Any, NamedTuple

from steepest.errors import InputError, check_count

FINEST = 2000


class Window(NamedTuple):
    xlim: tuple[float, float] | None
    ylim: tuple[float, float] | None
    resolution: int | None

    @classmethod
    def read(cls, xlim: object, ylim: object, resolution: object) -> "Window":
        side = None if resolution is None else check_count("resolution", resolution, least=3)
        if side and side > FINEST:
            raise InputError(f"resolution must be at most {FINEST}; got {side}")
        return cls(_read_range("xlim", xlim), _read_range("ylim", ylim), side)


def _read_range(name: str, pair: Any) -> tuple[float, float] | None:
    if pair is None:
        return None
    try:
        low, high = map(float, pair)
    except (TypeError, ValueError):
        low = high = math.nan
    if not -math.inf < low < high < math.inf:
        raise InputError(f"{name} must be two finite numbers, the lower first; got {pair!r}")
    return low, high
