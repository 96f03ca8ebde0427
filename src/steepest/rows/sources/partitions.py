"""The partitions of Dask collections, as keys in a plain graph: the cheapest form for a scheduler to take."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import uuid4

from dask.base import get_scheduler
from dask.threaded import get as get_by_threads

FAN_IN = 8


@dataclass(frozen=True)
class Partitions:
    """One of `keys` for each partition, and the `graph` that makes them.

    `last_round` holds the futures of the latest `reduce`, and is shared with all that derive from these.
    """

    graph: dict[Any, Any]
    keys: Sequence[Any]
    last_round: list[Any] = field(default_factory=list)

    @classmethod
    def zipped(cls, collections: Sequence[Any], function: Callable[..., Any]) -> "Partitions":
        """`function` of the matching partitions of arrays, frames and series that are split by rows alone."""
        graph, columns = {}, []
        for collection in collections:
            # Optimising would partition a frame and one of its columns differently.
            parts = collection.to_delayed(optimize_graph=False)
            parts = list(getattr(parts, "flat", parts))
            graph.update(parts[0].dask)
            columns.append([part.key for part in parts])
        return cls(graph, ())._with((function, *keys) for keys in zip(*columns, strict=True))

    def map(self, functions: Iterable[Callable[[Any], Any]]) -> "Partitions":
        """Each partition through a function of its own."""
        return self._with(zip(functions, self.keys, strict=False))

    def only(self, places: Iterable[int]) -> "Partitions":
        return replace(self, keys=[self.keys[place] for place in places])

    def kept(self) -> "Partitions":
        """Held by a cluster's workers, which make a lost one again. With no cluster, made at each use."""
        if (client := _client()) is None:
            return self
        futures = client.get(self.graph, list(self.keys), sync=False)
        return replace(self, graph=dict(zip(self.keys, futures, strict=True)))

    def reduce(self, combine: Callable[..., Any]) -> Any:
        """`combine` of neighbours, up a tree whose root is this process: one round of the scheduler."""
        level = self
        while len(keys := level.keys) > FAN_IN:
            level = level._with((combine, *keys[low : low + FAN_IN]) for low in range(0, len(keys), FAN_IN))
        if (client := _client()) is None:
            return combine(*(get_scheduler() or get_by_threads)(level.graph, list(keys)))
        # A client sends a message every 10 ms at most, so letting go of the last round first would delay this one.
        self.last_round[:] = futures = client.get(level.graph, list(keys), sync=False)
        return combine(*client.gather(futures))

    def as_array(self, chunks: tuple[tuple[float, ...], ...], like: Any) -> Any:
        """A lazy array with a chunk of rows from each partition."""
        from dask.array import Array

        name, zeros = f"steepest-{uuid4().hex}", (0,) * (len(chunks) - 1)
        aliases = {(name, place, *zeros): key for place, key in enumerate(self.keys)}
        return Array(self.graph | aliases, name, chunks, meta=like)

    def _with(self, tasks: Iterable[tuple[Any, ...]]) -> "Partitions":
        name = f"steepest-{uuid4().hex}"
        layer = {(name, place): task for place, task in enumerate(tasks)}
        return replace(self, graph=self.graph | layer, keys=list(layer))


def _client() -> Any:
    """The `distributed.Client` that Dask would compute with, if any."""
    owner = getattr(get_scheduler(), "__self__", None)
    return owner if hasattr(owner, "scheduler_info") else None
