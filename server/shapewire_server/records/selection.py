"""Records from anywhere, in any order."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shapewire._base.buffers import ByteArray
from shapewire._strings import Offsets
from shapewire_server.formats.record_ranges import ONE_HOLDER, NativeRange, Records
from shapewire_server.formats.spans import Spans
from shapewire_server.native import _loops
from shapewire_server.runtime.allowance import Allowance


@dataclass(frozen=True)
class Table:
    """Where records lie: row `i` is from `starts[i]` to `ends[i]` of holder `which[i]`."""

    holders: _loops.Holders
    which: Offsets
    starts: Offsets
    ends: Offsets
    totals: Offsets  # The bytes of the records before each row, and then of all.
    is_in_memory: bool
    read: Callable[[int, Allowance], ByteArray]
    place: Callable[[int], str]
    item_numbers: Callable[[slice], Offsets]


@dataclass(frozen=True)
class RecordSelection(Records):
    """Some neighbouring rows of a table."""

    table: Table
    rows: range
    longest: int

    @classmethod
    def of(cls, table: Table) -> RecordSelection:
        longest = int((table.ends - table.starts).max(initial=0))
        return cls(table, range(len(table.starts)), longest)

    @classmethod
    def of_strings(cls, data: ByteArray, offsets: Offsets) -> RecordSelection:
        """Wraps records that are in hand, and so have no checksums."""
        items = Spans.of(data, offsets)
        table = Table(
            _loops.Holders((data,), False),
            ONE_HOLDER,
            items.starts,
            items.ends,
            offsets,
            is_in_memory=True,
            read=lambda row, _: np.asarray(items.item(row)),
            place=lambda row: f"item {row}",
            item_numbers=lambda rows: np.arange(rows.start, rows.stop),
        )
        return cls.of(table)

    @property
    def is_in_memory(self) -> bool:
        return self.table.is_in_memory

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: slice) -> Self:
        return replace(self, rows=self.rows[chosen])

    def extent(self, count: int) -> int:
        return int(self.table.totals[self.rows.start + count] - self.table.totals[self.rows.start])

    def native(self) -> NativeRange:
        table, rows = self.table, slice(self.rows.start, self.rows.stop)
        return table.holders, table.which[rows], table.starts[rows], table.ends[rows]

    def read(self, index: int, allowance: Allowance) -> ByteArray:
        return self.table.read(self.rows[index], allowance)

    def place(self, index: int) -> str:
        return self.table.place(self.rows[index])

    def item_numbers(self) -> Offsets:
        return self.table.item_numbers(slice(self.rows.start, self.rows.stop))
