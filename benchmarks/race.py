"""The method: warm wall time, the median of several runs, against the fastest peer that is as accurate."""

import math
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from steepest import __version__

ACCURACY = 1e-6
LOOSEST = 0.5
TOLERANCES = [10.0**-power for power in range(2, 15)]
# A peer that already takes this many times as long as the best one cannot win at a tighter tolerance.
HOPELESS = 1.5


@dataclass
class Row:
    """One line of the table. `target` is the least ratio aimed for, and `version` the steepest that ran."""

    workload: str
    seconds: float
    peer: str
    peer_seconds: float
    target: float | None
    note: str = ""
    version: str = __version__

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
    version: str = __version__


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


class Arrival(NamedTuple):
    """A peer's time at the loosest tolerance that is accurate enough."""

    name: str
    seconds: float
    tolerance: float


def arrivals(peers: dict[str, Callable], loss: Callable, reached, hopeless: float = HOPELESS) -> list[Arrival]:
    """The peers that come within `ACCURACY` of the loss `reached`, fastest first. Each is a function of its tolerance.

    A path has a loss for each penalty, and all of them count. It is an error if a peer gets lower than `reached`.
    """
    found = [Arrival("none arrived", math.inf, math.nan)]
    for name, peer in peers.items():
        last = None
        for tolerance in TOLERANCES:
            try:
                if last is None:
                    once(partial(peer, LOOSEST))
                took, fitted = once(partial(peer, tolerance))
                value = loss(fitted)
            except Exception as error:  # On a table that nobody picked, a peer may fail in any way.
                print(f"{name} failed: {error!r:.200}", file=sys.stderr)
                break
            if np.any(reached > value * (1 + 1e-8)):
                raise AssertionError(f"{name} reached {value}, below our {reached}")
            out_of_steps = np.array_equal(value, last) and took > 1
            if took > hopeless * found[0].seconds or out_of_steps:
                break
            last = value
            if np.all(value <= reached * (1 + ACCURACY)):
                found.append(Arrival(name, timed(partial(peer, tolerance))[0], tolerance))
                found.sort(key=lambda arrival: arrival.seconds)
                break
    return found


def race(workload: str, ours: Callable, peers: dict[str, Callable], loss: Callable, target: float | None) -> Row:
    """One fit against the fastest of `arrivals`."""
    seconds, model = timed(ours)
    if not model.result_.success:
        raise AssertionError(f"{workload}: {model.result_.verdict}")
    best = arrivals(peers, loss, loss(model))[0]
    return Row(workload, seconds, best.name, best.seconds, target, f"{model.result_.nfev} passes")
