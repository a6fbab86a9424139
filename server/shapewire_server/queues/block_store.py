"""Finds a queue's elements in its blocks, by the elements' numbers."""

from __future__ import annotations

import asyncio
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from shapewire._base.limits import KIB, MIB
from shapewire._errors import ResourceExhaustedError
from shapewire_server.queues.elements import Block, BlockRows
from shapewire_server.queues.numbering import NumberArray, Numbers, Ranges, ascending
from shapewire_server.queues.persistence import Persistence

_SHRINK_FROM_BYTES = 4 * KIB
_SHRINK_AT_ONCE_BYTES = 4 * MIB
_SHRINK_AT_ONCE_BLOCKS = 64


class BlockStore:
    """Holds one queue's blocks, and gives their memory back as their elements leave.

    In a queue that reorders, a block that is half empty is replaced by a smaller copy.
    """

    def __init__(
        self, queue_id: int, give_back: Callable[[int], None], persistence: Persistence
    ) -> None:
        self.next_number = 0
        self._queue_id = queue_id
        self._persistence = persistence
        self._has_ended = False
        self._give_back = give_back
        self._blocks: dict[int, Block] = {}  # By the first number that each had, ascending.
        self._firsts: list[int] = []  # Those keys, and some that are gone.
        self._sparse: set[int] = set()
        self._shrinking: asyncio.Task[None] | None = None

    def __iter__(self) -> Iterator[Block]:
        return iter(self._blocks.values())

    def add(self, blocks: Iterable[Block]) -> range:
        """Gives new elements their numbers. Each must then be passed to `admit` or `refuse`."""
        start = self.next_number
        for block in blocks:
            block.numbers = range(self.next_number, self.next_number + block.count)
            self.put(block)
        return range(start, self.next_number)

    def put(self, block: Block) -> None:
        """Adds a block that already has its numbers, which must come after all others."""
        first, self.next_number = int(block.numbers[0]), int(block.numbers[-1]) + 1
        self._blocks[first] = block
        self._firsts.append(first)

    def admit(self, numbers: range) -> None:
        for _, block, rows in self._locate([numbers]):
            block.flip(rows)
            self._note(block)

    def refuse(self, numbers: range) -> None:
        self._drop(self._locate([numbers]))

    def discard(self, taken: Sequence[Numbers]) -> None:
        found = self._locate(ascending(taken))
        for _, block, rows in found:
            block.flip(rows)
            self._note(block)
        self._drop(found)

    def block_rows(self, taken: Sequence[Numbers]) -> list[BlockRows]:
        """Finds the elements, in order of arrival. The result outlasts any change to the store."""
        return [BlockRows(block, rows) for _, block, rows in self._locate(ascending(taken))]

    def priorities(self, numbers: Numbers) -> NumberArray:
        found = self._locate([numbers])
        pieces = (block.components[0].pick(rows).data for _, block, rows in found)
        return np.frombuffer(b"".join(pieces), np.int64)

    def end(self) -> None:
        """Takes every block off the disk. A block stays in memory until it is discarded."""
        self._has_ended = True
        self._sparse.clear()
        for block in self:
            self._persistence.forget(block)

    def _note(self, block: Block) -> None:
        if not self._has_ended:
            block.queue_id = self._queue_id
            self._persistence.note(block)

    def _locate(self, pieces: Iterable[Numbers]) -> list[tuple[int, Block, Numbers]]:
        """Gives the key, the block and the rows for each block touched. The numbers must ascend."""
        found = []
        for numbers in pieces:
            while len(numbers):
                start = int(numbers[0])
                first = self._firsts[bisect_right(self._firsts, start) - 1]
                block = self._blocks[first]
                stop = int(block.numbers[-1]) + 1
                if isinstance(numbers, range) or block.count == 1:
                    count = stop - start
                else:
                    count = int(numbers.searchsorted(stop))
                found.append((first, block, block.rows_of(numbers[:count])))
                numbers = numbers[count:]
        return found

    def _drop(self, found: Iterable[tuple[int, Block, Numbers]]) -> None:
        freed = 0
        for first, block, rows in found:
            block.remaining -= len(rows)
            if not block.remaining:
                del self._blocks[first]
                self._sparse.discard(first)
                self._persistence.forget(block)
                freed += block.weight
            elif _is_sparse(block) and not self._has_ended:
                self._sparse.add(first)
        if freed:
            self._give_back(freed)
        if len(self._firsts) > 2 * len(self._blocks):
            self._firsts = list(self._blocks)
        if self._sparse and not self._shrinking:
            self._shrinking = asyncio.create_task(self._shrink_all())

    async def _shrink_all(self) -> None:
        try:
            while self._sparse:
                await self._shrink_some()
                await asyncio.sleep(0)
        finally:
            self._shrinking = None

    async def _shrink_some(self) -> None:
        copies: list[tuple[int, NumberArray, Block]] = []
        size = 0
        while (
            self._sparse and size < _SHRINK_AT_ONCE_BYTES and len(copies) < _SHRINK_AT_ONCE_BLOCKS
        ):
            first = self._sparse.pop()
            block = self._blocks[first]
            rows = _marks(block).nonzero()[0]
            if len(rows) == block.remaining:  # Otherwise, some rows still wait for room.
                copies.append((first, rows, block.only(rows)))
                size += copies[-1][2].size
        try:
            await self._persistence.write([copy for _, _, copy in copies])
        except ResourceExhaustedError:  # They are tried again as more of their elements leave.
            for _, _, copy in copies:
                self._persistence.forget(copy)
            return
        for first, rows, copy in copies:
            if first in self._blocks and not self._has_ended:
                self._replace(first, copy, _marks(self._blocks[first])[rows].nonzero()[0])
            else:
                self._persistence.forget(copy)

    def _replace(self, first: int, copy: Block, present: NumberArray) -> None:
        block, self._blocks[first] = self._blocks[first], copy
        copy.flip(range(copy.count) if len(present) == copy.count else present)
        copy.remaining = len(present)
        if not _is_sparse(copy):
            self._sparse.discard(first)
        self._persistence.forget(block)
        self._note(copy)
        self._give_back(block.weight - copy.weight)


def _is_sparse(block: Block) -> bool:
    is_worth_it = block.size >= _SHRINK_FROM_BYTES and not isinstance(block.present, Ranges)
    return is_worth_it and 2 * block.remaining <= block.count


def _marks(block: Block) -> NDArray[np.bool_]:
    assert not isinstance(block.present, Ranges)
    return block.present
