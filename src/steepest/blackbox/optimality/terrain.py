"""The kinds of ground that a point can lie on, and the record of what a survey found there."""

from dataclasses import dataclass
from enum import Enum, auto

from steepest.arrays import Vector
from steepest.core.objective import Point

# A promised fall of up to this many noises, which no search can realise, comes from noise in the gradient.
LOST_IN_NOISE = 1e3


class Terrain(Enum):
    SLOPE = auto()
    BOWL = auto()
    VALLEY = auto()
    POINTED_BOWL = auto()
    SADDLE = auto()
    PLATEAU = auto()
    KINK = auto()
    JUMP = auto()
    EDGE = auto()
    POLE = auto()
    ENDLESS = auto()
    WRONG_GRADIENT = auto()


MINIMA = Terrain.VALLEY, Terrain.POINTED_BOWL, Terrain.BOWL


@dataclass
class Finding:
    """The terrain at `point`.

    `step` leads to the nearest stationary point and promises a fall of `remaining`. `direction` is the one
    that decided the matter, `lower` a lower point if one was seen, and `blur` how far, as a multiple of their
    sizes, the variables can move before the value's `noise` lets that show.
    """

    point: Point
    terrain: Terrain
    step: Vector
    remaining: float
    noise: float
    close: bool
    singular: bool = False
    regular: bool = False
    blur: float = 0.0
    direction: Vector | None = None
    lower: Point | None = None
    detail: str = ""

    @property
    def clearly_lower(self) -> float:
        """A value below which neither noise nor the rest of the way into this minimum can lead."""
        return self.point.value - 10 * self.noise - LOST_IN_NOISE * self.remaining

    def note_lower(self, lower: Point) -> None:
        self.lower, self.direction, self.regular = lower, lower.x - self.point.x, False
        self.remaining = max(self.remaining, self.point.value - lower.value)
