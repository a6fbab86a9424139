"""Queued elements. A batch stays in the buffers that it arrived in, so it costs nothing each."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from shapewire._buffers import Bytes
from shapewire._strings import Offsets
from shapewire_server.formats import Steps
from shapewire_server.queues.spec import Sizes

# What Python's own objects take, measured and rounded up.
_BLOCK_OVERHEAD, _COLUMN_OVERHEAD = 384, 512


class Column(NamedTuple):
    """One component of several elements, all of one shape, in row-major order."""

    sizes: Sizes  # Of one element.
    data: Bytes
    item_size: int  # 0 for strings.
    offsets: Offsets | None = None

    def rows(self, start: int, stop: int) -> Column:
        items = math.prod(self.sizes)
        if self.offsets is None:
            stride = items * self.item_size
            data = memoryview(self.data)[start * stride : stop * stride]
            return Column(self.sizes, data, self.item_size)
        offsets = self.offsets[start * items : stop * items + 1]
        data = memoryview(self.data)[offsets[0] : offsets[-1]]
        return Column(self.sizes, data, 0, offsets - offsets[0])

    def copy(self) -> Column:
        return Column(self.sizes, bytes(self.data), self.item_size, self.offsets)

    @property
    def byte_size(self) -> int:
        return len(self.data) + (0 if self.offsets is None else self.offsets.nbytes)


@dataclass(slots=True)
class Block:
    """Elements that share buffers. Their memory is given back when the last is discarded."""

    columns: Sequence[Column]
    count: int
    discarded: int = 0
    weight: int = field(init=False)

    def __post_init__(self) -> None:
        size = sum(column.byte_size for column in self.columns)
        self.weight = weight_of(max(size, self.count), len(self.columns), blocks=1)


class Run(NamedTuple):
    """Neighbouring elements of one block. Runs sort by arrival."""

    sequence: int
    block: Block
    start: int
    stop: int

    @property
    def length(self) -> int:
        return self.stop - self.start

    def split(self, count: int) -> tuple[Run, Run]:
        sequence, block, start, stop = self
        middle = start + count
        return Run(sequence, block, start, middle), Run(sequence + count, block, middle, stop)


def weight_of(size: int, columns: int, blocks: int) -> int:
    """The memory to charge for `size` bytes of elements."""
    return size + blocks * (_BLOCK_OVERHEAD + columns * _COLUMN_OVERHEAD)


def one_by_one(block: Block) -> Steps[list[Block]]:
    """For queues that reorder, where one element left behind would pin its whole batch."""
    singles = []
    for row in range(block.count):
        singles.append(Block([column.rows(row, row + 1).copy() for column in block.columns], 1))
        yield
    return singles


def discard(runs: Iterable[Run], give_back: Callable[[int], None]) -> None:
    freed = 0
    for run in runs:
        run.block.discarded += run.length
        if run.block.discarded == run.block.count:
            freed += run.block.weight
    give_back(freed)
