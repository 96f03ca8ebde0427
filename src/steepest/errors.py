"""The error for a user's mistake, and the checks of single values that raise it."""

import math
from contextlib import suppress
from numbers import Integral, Real

from steepest.options import option
from steepest.text import printable


class InputError(ValueError):
    """Bad input. The message names the argument and the cause."""

    def __str__(self) -> str:
        return printable(super().__str__(), keep="\n")


def attach(error: BaseException, name: str, value: object) -> None:
    """Give an exception an attribute, unless it is frozen."""
    with suppress(AttributeError):
        setattr(error, name, value)


def check_number(name: str, value: object, *, above_zero: bool = False, below: float = math.inf) -> float:
    """`value` as a float in [0, below), or in (0, below) with `above_zero`."""
    if isinstance(value, float | Real) and not isinstance(value, bool):
        number = float(value)
        if 0 <= number < below and (number > 0 or not above_zero):
            return number
    lowest = "above 0" if above_zero else "at least 0"
    highest = "finite" if below == math.inf else f"below {below:g}"
    raise InputError(f"{option(name)} must be a number, {lowest} and {highest}; got {value!r}")


def check_count(name: str, value: object, *, least: int = 1) -> int:
    """`value` as a whole number no smaller than `least`."""
    if type(value) is int and value >= least:  # Testing against the abstract types is slow.
        return value
    if isinstance(value, float | Real) and not isinstance(value, bool):
        number = value if isinstance(value, Integral) else float(value)
        if number % 1 == 0 and int(number) >= least:
            return int(number)
    raise InputError(f"{option(name)} must be a whole number, at least {least}; got {value!r}")


def check_limit(what: str, count: int, limit: int, advice: str = "") -> None:
    if count > limit:
        raise InputError(f"{what}: {count:,} is past the limit of {limit:,}. {advice}".strip())
