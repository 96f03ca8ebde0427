"""The conditions for convergence at the point where a run ended."""

import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from steepest.arrays import Vector
from steepest.descent.rules import Rule

if TYPE_CHECKING:
    from steepest.descent.verdict import Evidence, Verdict


class Diagnosis:
    """The verdict and the measures behind it, in the user's units. Eigenvalues are computed on request."""

    def __init__(
        self,
        verdict: "Verdict",
        message: str,
        advice: str,
        gradient: Vector,
        smoothness: float,
        rule: Rule,
        evidence: "Evidence",
    ) -> None:
        self.verdict = verdict
        self.message = message
        self.advice = advice
        self.gradient_norm = float(np.linalg.norm(gradient))
        self.smoothness = smoothness
        self.remaining = evidence.remaining
        self.remaining_is_bound = evidence.remaining_is_bound
        self.threshold = evidence.threshold
        self._rule = rule
        self._measure_spectrum = evidence.spectrum

    @cached_property
    def _spectrum(self) -> tuple[float, float]:
        return self._measure_spectrum() if self._measure_spectrum else (math.nan, math.nan)

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_spectrum": self._spectrum, "_measure_spectrum": None}

    @property
    def min_eigenvalue(self) -> float:
        return self._spectrum[0]

    @property
    def max_eigenvalue(self) -> float:
        return self._spectrum[1]

    @property
    def max_stable_lr(self) -> float | None:
        limit = self._rule.stable_limit()
        return limit / self.max_eigenvalue if limit is not None and self.max_eigenvalue > 0 else None
