"""The one thing in which the kinds of queue differ: which element leaves next."""

from __future__ import annotations

import heapq
import random
from abc import ABC, abstractmethod
from collections import deque

from shapewire_server.queues.elements import Run
from shapewire_server.queues.spec import Spec


class Store(ABC):
    holds_single_elements = True
    gathers = True  # Whether a waiting batch may take elements as they come.

    def __init__(self) -> None:
        self.size = 0

    def add(self, run: Run) -> None:
        self.size += run.length
        self._add(run)

    def take(self, count: int) -> list[Run]:
        self.size -= count
        taken = []
        while count:
            taken.append(self._take(count))
            count -= taken[-1].length
        return taken

    def restore(self, runs: list[Run]) -> None:
        """Makes what was taken the next to leave."""
        self.size += sum(run.length for run in runs)
        self._restore(runs)

    @abstractmethod
    def _add(self, run: Run) -> None: ...

    @abstractmethod
    def _take(self, most: int) -> Run: ...

    @abstractmethod
    def _restore(self, runs: list[Run]) -> None: ...


class _Fifo(Store):
    holds_single_elements = False

    def __init__(self) -> None:
        super().__init__()
        self._runs: deque[Run] = deque()

    def _add(self, run: Run) -> None:
        self._runs.append(run)

    def _take(self, most: int) -> Run:
        if self._runs[0].length <= most:
            return self._runs.popleft()
        taken, self._runs[0] = self._runs[0].split(most)
        return taken

    def _restore(self, runs: list[Run]) -> None:
        # Batches may come back in any order, and older ones may be back already.
        merged, newest = list(runs), max((run.sequence for run in runs), default=-1)
        while self._runs and self._runs[0].sequence < newest:
            merged.append(self._runs.popleft())
        self._runs.extendleft(sorted(merged, reverse=True))


class _Priority(Store):
    gathers = False  # A more urgent element may yet arrive.

    def __init__(self) -> None:
        super().__init__()
        self._heap: list[tuple[int, Run]] = []

    def _add(self, run: Run) -> None:
        priority = int.from_bytes(run.block.columns[0].data, "little", signed=True)
        heapq.heappush(self._heap, (priority, run))

    def _take(self, most: int) -> Run:
        return heapq.heappop(self._heap)[1]

    def _restore(self, runs: list[Run]) -> None:
        for run in runs:
            self._add(run)


class _Shuffle(Store):
    def __init__(self, seed: int | None) -> None:
        super().__init__()
        self._random = random.Random(None if seed is None else seed % (1 << 64))
        self._runs: list[Run] = []
        self._drawn: deque[Run] = deque()  # Not drawn again, so a timeout keeps a seed's order.

    def _add(self, run: Run) -> None:
        self._runs.append(run)

    def _take(self, most: int) -> Run:
        if self._drawn:
            return self._drawn.popleft()
        chosen = self._random.randrange(len(self._runs))
        self._runs[chosen], self._runs[-1] = self._runs[-1], self._runs[chosen]
        return self._runs.pop()

    def _restore(self, runs: list[Run]) -> None:
        self._drawn.extendleft(reversed(runs))


def store_for(spec: Spec) -> Store:
    if spec.kind == "random_shuffle":
        return _Shuffle(spec.seed)
    return _Priority() if spec.kind == "priority" else _Fifo()
