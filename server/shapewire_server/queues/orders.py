"""The one thing in which the kinds of queue differ: which element leaves next.

No step here goes through elements one by one in Python, since all of it runs on the event loop.
"""

from __future__ import annotations

import math
import random
from abc import ABC, abstractmethod
from array import array
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from shapewire_server.native import _loops
from shapewire_server.queues.numbering import NumberArray, Numbers, Ranges, as_array, joined

_SMALL_BUCKET = 64
_MOST_BUCKETS = 64
_LEAST_WORDS, _MOST_WORDS = 1 << 8, 1 << 16  # Random 32-bit words that are made at a time.


class Order(ABC):
    gathers = True  # Whether a waiting batch may take elements as they come.

    @abstractmethod
    def add(self, numbers: Numbers) -> None:
        """Adds the elements with these numbers, which must ascend."""

    @abstractmethod
    def take(self, count: int) -> Sequence[Numbers]: ...

    @abstractmethod
    def restore(self, taken: Sequence[Numbers]) -> None:
        """Makes what was taken the next to leave."""


class Fifo(Order):
    def __init__(self) -> None:
        self._numbers = Ranges()

    def add(self, numbers: Numbers) -> None:
        assert isinstance(numbers, range)
        self._numbers.flip(numbers)

    def take(self, count: int) -> Sequence[Numbers]:
        return self._numbers.take_least(count)

    def restore(self, taken: Sequence[Numbers]) -> None:
        for numbers in taken:
            self.add(numbers)


class Shuffle(Order):
    """Takes elements at random: a draw is `randrange`, and the last number fills the gap."""

    def __init__(self, seed: int | str | None) -> None:
        self._random = random.Random(seed)
        self._words = np.empty(0, np.uint32)
        self._pool = array("q")
        # What was put back leaves first, with no new draw, so a timeout keeps a seed's order.
        self._drawn: deque[Numbers] = deque()

    def add(self, numbers: Numbers) -> None:
        self._pool.frombytes(as_array(numbers).view(np.uint8).data)

    def take(self, count: int) -> Sequence[Numbers]:
        taken = []
        while count:
            numbers = self._drawn.popleft() if self._drawn else self._draw(count)
            if len(numbers) > count:
                self._drawn.appendleft(numbers[count:])
            taken.append(numbers[:count])
            count -= len(taken[-1])
        return taken

    def restore(self, taken: Sequence[Numbers]) -> None:
        self._drawn.extendleft(reversed(taken))

    def _draw(self, most: int) -> NumberArray:
        if len(self._words) < 2:
            fresh = self._random.randbytes(4 * min(max(_LEAST_WORDS, 2 * most), _MOST_WORDS))
            self._words = np.concatenate([self._words, np.frombuffer(fresh, np.uint32)])
        count, used = _loops.draw_to_end(self._pool, most, self._words)
        self._words = self._words[used:]
        left = len(self._pool) - count
        drawn = np.frombuffer(self._pool[left:], np.int64)[::-1]
        del self._pool[left:]
        return drawn


@dataclass
class _Bucket:
    """Elements in no order, of which none comes after `last`: a priority and a number."""

    last: tuple[float, int]
    priorities: array[int] = field(default_factory=lambda: array("q"))
    numbers: array[int] = field(default_factory=lambda: array("q"))

    def __len__(self) -> int:
        return len(self.numbers)

    def extend(self, priorities: NumberArray, numbers: NumberArray) -> None:
        self.priorities.frombytes(priorities.tobytes())
        self.numbers.frombytes(numbers.tobytes())

    def split(self, count: int) -> list[_Bucket]:
        """Splits the bucket into its first `count` elements and the rest."""
        priorities = np.frombuffer(self.priorities, np.int64)
        numbers = np.frombuffer(self.numbers, np.int64)
        priority = int(np.partition(priorities, count - 1)[count - 1])
        place = count - 1 - np.count_nonzero(priorities < priority)
        last = priority, int(np.partition(numbers[priorities == priority], place)[place])
        halves = [_Bucket(last), _Bucket(self.last)]
        for half, chosen in zip(halves, _sides(priorities, numbers, last), strict=True):
            half.extend(priorities[chosen], numbers[chosen])
        return halves


class Priority(Order):
    """A quicksort that goes only as far as is needed: buckets in order, halved at the front.

    `take` gives the right elements, but in no order. `stacking` sorts each batch.

    Args:
        priorities_of: Takes numbers that ascend.
    """

    gathers = False  # A more urgent element may yet arrive.

    def __init__(self, priorities_of: Callable[[Numbers], NumberArray]) -> None:
        self._priorities_of = priorities_of
        self._buckets = [_Bucket((math.inf, 0))]

    def add(self, numbers: Numbers) -> None:
        self._spread(self._priorities_of(numbers), as_array(numbers))

    def take(self, count: int) -> Sequence[Numbers]:
        buckets, taken = self._buckets, []
        while count:
            size = len(buckets[0])
            if size > count:
                is_large = size > 2 * max(count, _SMALL_BUCKET)
                buckets[:1] = buckets[0].split(size // 2 if is_large else count)
            else:
                taken.append(np.frombuffer(buckets.pop(0).numbers, np.int64))
                count -= size
        if not buckets:
            buckets.append(_Bucket((math.inf, 0)))
        while len(buckets) > _MOST_BUCKETS:
            self._join_smallest()
        return taken

    def restore(self, taken: Sequence[Numbers]) -> None:
        if taken:
            self.add(np.sort(joined(taken)))

    def _spread(self, priorities: NumberArray, numbers: NumberArray) -> None:
        if not len(numbers):
            return
        # As `numbers` ascend, these are the first and the last element to leave.
        least, most = priorities.argmin(), -1 - priorities[::-1].argmax()
        first, last = (self._place(int(priorities[at]), int(numbers[at])) for at in (least, most))
        if first == last:
            self._buckets[first].extend(priorities, numbers)
            return
        for chosen in _sides(priorities, numbers, self._buckets[(first + last) // 2].last):
            self._spread(priorities[chosen], numbers[chosen])

    def _place(self, priority: float, number: int) -> int:
        return bisect_left(self._buckets, (priority, number), key=lambda bucket: bucket.last)

    def _join_smallest(self) -> None:
        buckets = self._buckets
        at = min(range(len(buckets) - 1), key=lambda at: len(buckets[at]) + len(buckets[at + 1]))
        first = buckets.pop(at)
        buckets[at].priorities += first.priorities
        buckets[at].numbers += first.numbers


def _sides(
    priorities: NumberArray, numbers: NumberArray, last: tuple[float, int]
) -> tuple[NumberArray, NumberArray]:
    """Returns the indices of the elements up to `last`, and of those after it."""
    is_early = (priorities < last[0]) | ((priorities == last[0]) & (numbers <= last[1]))
    return is_early.nonzero()[0], (~is_early).nonzero()[0]
