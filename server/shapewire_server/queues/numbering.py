"""A queue numbers its elements as they arrive, and then deals only in the numbers."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

NumberArray: TypeAlias = NDArray[np.int64]
Numbers: TypeAlias = range | NumberArray


def as_array(numbers: Numbers) -> NumberArray:
    if isinstance(numbers, range):
        return np.arange(numbers.start, numbers.stop, dtype=np.int64)
    return numbers


def joined(pieces: Sequence[Numbers]) -> NumberArray:
    """Concatenates the numbers into a new array."""
    return np.concatenate([np.empty(0, np.int64), *map(as_array, pieces)])


def ascending(pieces: Sequence[Numbers]) -> Sequence[Numbers]:
    """Sorts the numbers. Ranges are left alone: only queues that keep order give them."""
    if not pieces or isinstance(pieces[0], range):
        return pieces
    numbers = joined(pieces)
    numbers.sort()
    return [numbers]


class Ranges:
    """A set of numbers that lie mostly side by side.

    Attributes:
        edges: In order: where a range starts, where it stops, where the next starts, and so on.
    """

    __slots__ = ("edges",)

    def __init__(self, edges: Iterable[int] = ()) -> None:
        self.edges = list(edges)

    def ranges(self) -> list[range]:
        return list(map(range, self.edges[::2], self.edges[1::2]))

    def flip(self, numbers: range) -> None:
        """Adds numbers that are all absent, or removes numbers that are all present."""
        edges = self.edges
        for edge in (numbers.start, numbers.stop):
            at = bisect_left(edges, edge)
            if at < len(edges) and edges[at] == edge:
                del edges[at]
            else:
                edges.insert(at, edge)

    def take_least(self, count: int) -> list[range]:
        taken = []
        while count:
            start, stop = self.edges[:2]
            taken.append(range(start, min(stop, start + count)))
            self.flip(taken[-1])
            count -= len(taken[-1])
        return taken
