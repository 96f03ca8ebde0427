"""The verdicts, and the evidence that a certifier gives for one."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum


class Verdict(StrEnum):
    """Where a run ended."""

    MINIMUM = "minimum"
    TRAINED = "trained"
    SADDLE = "saddle"
    FLAT = "flat"
    UNBOUNDED = "unbounded"
    DIVERGED = "diverged"
    STALLED = "stalled"
    UNFINISHED = "unfinished"

    @property
    def is_success(self) -> bool:
        """Whether the run did what was asked of it."""
        return self in (Verdict.MINIMUM, Verdict.TRAINED)


@dataclass(slots=True)
class Evidence:
    """What a certifier can show about a point.

    `verdict` is None when the point is nothing special, so that the course of the run must explain it.
    `remaining` is how far the value may still fall, and `threshold` how little counts as converged.
    `spectrum` gives the smallest and largest Hessian eigenvalue in the user's coordinates, on request.
    `distance` is the relative move in `x` that is left, and how small a one counts as converged.
    A minimum is `isolated` if its Hessian is positive definite, and not `unique` if a level direction was found.
    """

    verdict: Verdict | None = None
    message: str = ""
    advice: str = ""
    remaining: float = math.inf
    remaining_is_bound: bool = False
    threshold: float = math.nan
    spectrum: Callable[[], tuple[float, float]] | None = None
    distance: tuple[float, float] | None = None
    isolated: bool = False
    unique: bool = True
