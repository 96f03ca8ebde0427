"""How much memory a command may fill with data, and what each use gets of it."""

import math
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
UNKNOWN_MACHINE = 2**33
SMALLEST_WORKING_BYTES = 2**23


@dataclass(frozen=True)
class Budget:
    """The shares leave a part of `total` for the blocks in hand."""

    total: float = math.inf

    @classmethod
    def of_machine(cls) -> "Budget":
        """Half the memory of the machine, or of its container."""
        limits = []
        with suppress(AttributeError, ValueError, OSError):
            limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
        for path in CONTAINER_LIMITS:
            with suppress(ValueError, OSError):
                limits.append(int(Path(path).read_text()))
        return cls(min(limits, default=UNKNOWN_MACHINE) / 2)

    @property
    def cells(self) -> float:
        """For the table as it was read."""
        return 0.2 * self.total

    @property
    def matrix(self) -> float:
        """For the features, which every pass reads."""
        return 0.3 * self.total

    @property
    def decoding(self) -> float:
        """For the reader, which has finished before there are any features."""
        return max(0.7 * self.total, SMALLEST_WORKING_BYTES)

    @property
    def vectors(self) -> float:
        """For each list of numbers by row, such as targets or scores."""
        return 0.03 * self.total

    @property
    def working(self) -> float:
        """For a sample of rows, of which a fit holds a few at once, or a piece to shuffle or sort."""
        return max(0.1 * self.total, SMALLEST_WORKING_BYTES)
