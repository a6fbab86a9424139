"""Queued elements. A batch stays in arrays, so that its elements cost next to nothing each."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shapewire._base.buffers import Bytes, allocate, view_bytes
from shapewire._base.limits import KIB, MIB
from shapewire._base.tasks import Task
from shapewire._strings import Offsets, offsets_of
from shapewire_server.native import _loops
from shapewire_server.queues.numbering import NumberArray, Numbers, Ranges, as_array
from shapewire_server.queues.spec import Sizes

# What Python's own objects take, measured and rounded up.
_BLOCK_OVERHEAD, _COMPONENT_OVERHEAD = 640, 512
_ORDER_OVERHEAD = 32  # For each element of a queue that reorders: its number, priority and mark.
_MOST_ROWS, _MOST_BYTES = 8192, MIB  # The largest block of a queue that reorders.
_ALONE_FROM_BYTES = 32 * KIB


class Component(NamedTuple):
    """One component of several elements, all of one shape, in row-major order."""

    sizes: Sizes  # Of one element.
    data: Bytes
    item_size: int  # 0 for strings.
    offsets: Offsets | None = None

    def pick(self, rows: Numbers) -> Component:
        """Selects elements: as a view if `rows` is a range, and otherwise as a copy."""
        if isinstance(rows, range):
            return self.rows(rows.start, rows.stop)
        items = math.prod(self.sizes)
        if not items:
            return self.rows(0, 0).copy()
        if self.offsets is None:
            table = view_bytes(self.data).reshape(-1, items * self.item_size)
            return Component(self.sizes, table.take(rows, axis=0).reshape(-1).data, self.item_size)
        starts = self.offsets[:-1].reshape(-1, items)[rows].ravel()
        ends = self.offsets[1:].reshape(-1, items)[rows].ravel()
        offsets = offsets_of(ends - starts)
        data = allocate(int(offsets[-1]))
        _loops.copy_spans(self.data, starts, ends, data, offsets)
        return Component(self.sizes, data.data, 0, offsets)

    def rows(self, start: int, stop: int) -> Component:
        items = math.prod(self.sizes)
        if self.offsets is None:
            stride = items * self.item_size
            data = memoryview(self.data)[start * stride : stop * stride]
            return Component(self.sizes, data, self.item_size)
        offsets = self.offsets[start * items : stop * items + 1]
        data = memoryview(self.data)[offsets[0] : offsets[-1]]
        return Component(self.sizes, data, 0, offsets - offsets[0])

    def copy(self) -> Component:
        return Component(self.sizes, bytes(self.data), self.item_size, self.offsets)

    @property
    def byte_size(self) -> int:
        return len(self.data) + (0 if self.offsets is None else self.offsets.nbytes)


class Block:
    """Elements that share buffers, which never change and are freed when the last one leaves.

    Attributes:
        numbers: The number of the element in each row, ascending. A BlockStore sets them.
        present: The rows that have entered the queue, and have not left it for good.
        remaining: How many are present, or still wait for room.
    """

    __slots__ = (
        "components",
        "count",
        "numbers",
        "present",
        "queue_id",
        "remaining",
        "size",
        "weight",
    )

    def __init__(self, components: Sequence[Component], count: int, reorders: bool = False) -> None:
        self.components = components
        self.count = self.remaining = count
        self.numbers: Numbers = range(count)
        self.present: Ranges | NDArray[np.bool_]
        self.present = np.zeros(count, np.bool_) if reorders and count > 1 else Ranges()
        self.queue_id = 0
        self.size = sum(component.byte_size for component in components)
        self.weight = weight_of(max(self.size, count), len(components), blocks=1)
        if reorders:
            self.weight += count * _ORDER_OVERHEAD

    def rows_of(self, numbers: Numbers) -> Numbers:
        """The rows that hold these elements. `numbers` ascend, and are all in this block."""
        own = self.numbers
        if len(numbers) == self.count:
            return range(self.count)
        if not isinstance(own, range):
            return own.searchsorted(as_array(numbers))
        if isinstance(numbers, range):
            return range(numbers.start - own.start, numbers.stop - own.start)
        return numbers - own.start

    def flip(self, rows: Numbers) -> None:
        """Makes absent rows present, or present ones absent."""
        if isinstance(self.present, Ranges):
            assert isinstance(rows, range)
            self.present.flip(rows)
        else:
            self.present[slice(rows.start, rows.stop) if isinstance(rows, range) else rows] ^= True

    def present_numbers(self) -> Sequence[Numbers]:
        if isinstance(self.present, Ranges):
            return [self.numbers[rows.start : rows.stop] for rows in self.present.ranges()]
        return [as_array(self.numbers)[self.present]]

    def only(self, rows: NumberArray) -> Block:
        """Copies some rows into a new block, in which none is marked present yet."""
        smaller = Block([component.pick(rows) for component in self.components], len(rows), True)
        smaller.numbers = as_array(self.numbers)[rows]
        return smaller


class BlockRows(NamedTuple):
    """Some elements of one block."""

    block: Block
    rows: Numbers


def weight_of(size: int, components: int, blocks: int) -> int:
    """The memory to charge for `size` bytes of elements."""
    return size + blocks * (_BLOCK_OVERHEAD + components * _COMPONENT_OVERHEAD)


def rows_per_block(size: int, count: int) -> int:
    """Returns a block size for a queue that reorders, where one element can pin a whole block."""
    if size >= count * _ALONE_FROM_BYTES:
        return 1
    return min(_MOST_ROWS, _MOST_BYTES * count // max(size, 1))


def cut_up(batch: Block) -> Task[list[Block]]:
    """Copies a batch into blocks of `rows_per_block`."""
    blocks, step = [], rows_per_block(batch.size, batch.count)
    for start in range(0, batch.count, step):
        stop = min(start + step, batch.count)
        components = [component.rows(start, stop).copy() for component in batch.components]
        blocks.append(Block(components, stop - start, reorders=True))
        yield None
    return blocks
