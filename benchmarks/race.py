"""The method: warm wall time, the median of several runs, against the fastest peer that is as accurate."""

import statistics
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass

ACCURACY = 1e-6
TOLERANCES = [10.0**-power for power in range(2, 13)]
# A peer that already takes this many times as long as the best one cannot win at a tighter tolerance.
HOPELESS = 1.5


@dataclass
class Row:
    """One line of the table. `target` is the least ratio aimed for."""

    workload: str
    seconds: float
    peer: str
    peer_seconds: float
    target: float | None
    note: str = ""

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds


@dataclass
class Limit:
    """A figure that should stay at or under `most`."""

    what: str
    measured: float
    most: float
    unit: str


def once(call: Callable):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        start = time.perf_counter()
        answer = call()
        return time.perf_counter() - start, answer


def timed(call: Callable):
    """The median time after a warm-up, and the call's answer."""
    first, answer = once(call)
    # Let the last contender's threads stop spinning.
    time.sleep(0.2)
    runs = 3 if first > 1 else 7 if first > 0.02 else 41
    return statistics.median(once(call)[0] for _ in range(runs)), answer


def fastest(peers: dict[str, Callable]):
    """The name and time of the quickest of some calls that all give the same answer."""
    return min(((name, timed(call)[0]) for name, call in peers.items()), key=lambda entry: entry[1])


def race(workload: str, ours: Callable, peers: dict[str, Callable], loss: Callable, target: float | None) -> Row:
    """Each peer is a function of its tolerance, and runs at the loosest one that comes within `ACCURACY`."""
    seconds, model = timed(ours)
    least = reached = loss(model)
    best = ("none arrived", float("inf"))
    for name, peer in peers.items():
        once(lambda peer=peer: peer(1.0))
        last = None
        for tolerance in TOLERANCES:
            took, fitted = once(lambda peer=peer, tolerance=tolerance: peer(tolerance))
            least = min(least, value := loss(fitted))
            out_of_steps = value == last and took > 1
            if took > HOPELESS * best[1] or out_of_steps:
                break
            last = value
            if value <= reached * (1 + ACCURACY):
                took = timed(lambda peer=peer, tolerance=tolerance: peer(tolerance))[0]
                best = min(best, (name, took), key=lambda entry: entry[1])
                break
    if not (model.result_.success and reached <= least * (1 + 1e-8)):
        raise AssertionError(f"{workload}: {model.result_.verdict} at {reached}, and a peer reached {least}")
    return Row(workload, seconds, *best, target, f"{model.result_.nfev} passes")
