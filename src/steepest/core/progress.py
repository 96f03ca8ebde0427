"""One line on standard error that shows a long run moving."""

import sys
import time

INTERVAL_SECONDS = 0.25


class ProgressLine:
    """Stays silent for a run that ends within the first interval, and wipes itself afterwards."""

    def __init__(self, enabled: bool) -> None:
        self.enabled = enabled
        self.due = time.monotonic() + INTERVAL_SECONDS
        self.width = 0

    def __enter__(self) -> "ProgressLine":
        return self

    def __exit__(self, *exception: object) -> None:
        if self.width:
            print("\r" + " " * self.width, end="\r", file=sys.stderr, flush=True)

    def show(self, iteration: int, loss: float, gradient_norm: float) -> None:
        if self.enabled and time.monotonic() >= self.due:
            self.due = time.monotonic() + INTERVAL_SECONDS
            text = f"iteration {iteration:,}  loss {loss:.9g}  gradient {gradient_norm:.2g}".ljust(self.width)
            self.width = len(text)
            print("\r" + text, end="", file=sys.stderr, flush=True)
