"""Records that have been found, but not yet read or checked."""

from __future__ import annotations

import bisect
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from shapewire._base.buffers import ByteArray
from shapewire._errors import DataLossError, Error, quote
from shapewire._strings import Offsets
from shapewire_server.native import _loops
from shapewire_server.runtime.allowance import Allowance
from shapewire_server.storage.local import LocalFile


class Framing(NamedTuple):
    """The bytes around each record. A footer is the record's masked CRC-32C."""

    header: int
    footer: int


class FilePosition(NamedTuple):
    """A point between two records of a file."""

    offset: int = 0  # After decompression.
    number: int = 0  # Of the next record.


class Origin(NamedTuple):
    """The file that records come from."""

    name: str = ""
    number: int = 0  # Among the files of a read.
    is_plain: bool = True

    def place(self, record: int, offset: int) -> str:
        where = f"record {record} at offset {offset}"
        return f"{quote(self.name, 200)}, {where}" if self.name else where


NativeRange: TypeAlias = tuple[
    _loops.Holders, Offsets, Offsets, Offsets
]  # In native/record_range.h.
# One record: in a file, where its checksum follows it, or else in memory; its start; its end.
OneRecord: TypeAlias = tuple[_loops.ClosedFile | None, bytes | ByteArray, int, int]
ONE_HOLDER = np.empty(0, np.int64)


class Records(ABC):
    """Records that a worker can read, in order.

    No method calls NumPy on a whole array, since each such call would let go of the GIL.
    """

    longest: int  # At least the size of each record.

    @property
    @abstractmethod
    def is_in_memory(self) -> bool: ...

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, chosen: slice) -> Self: ...

    @abstractmethod
    def extent(self, count: int) -> int:
        """Returns how many bytes its first `count` records span."""

    @abstractmethod
    def native(self) -> NativeRange: ...

    @abstractmethod
    def read(self, index: int, allowance: Allowance) -> ByteArray: ...

    @abstractmethod
    def place(self, index: int) -> str:
        """Names a record for an error."""

    @abstractmethod
    def item_numbers(self) -> Offsets:
        """Returns the number of each: in its data set if it has one, or else in its file."""

    def damage(self, index: int) -> DataLossError | None:
        """Says what is wrong with a record that its container has already found damaged."""
        return None

    def count_within(self, size: int, added_each: int) -> int:
        """Counts the records that fit in `size` bytes, if each takes `added_each` more."""
        counts = range(1, len(self) + 1)
        return bisect.bisect(counts, size, key=lambda n: self.extent(n) + n * added_each)


@dataclass(frozen=True)
class RecordRange(Records):
    """Records of one file. Record `i` is `data[starts[i]:ends[i]]`, within its framing."""

    data: ByteArray | LocalFile
    starts: Offsets
    ends: Offsets
    numbers: range  # In the file.
    origin: Origin
    base_offset: int  # Where `data` starts in the file, after decompression.
    longest: int
    framing: Framing

    @property
    def is_in_memory(self) -> bool:
        return isinstance(self.data, np.ndarray)

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, chosen: slice) -> RecordRange:
        numbers = self.numbers[chosen]
        if numbers == self.numbers:
            return self
        starts, ends = (np.ascontiguousarray(at[chosen]) for at in (self.starts, self.ends))
        return replace(self, starts=starts, ends=ends, numbers=numbers)

    @property
    def end_offset(self) -> int:
        """The offset in the file just after its last record."""
        return self.base_offset + int(self.ends[-1]) + self.framing.footer

    def extent(self, count: int) -> int:
        return int(self.ends[count - 1] - self.starts[0]) if count else 0

    def native(self) -> NativeRange:
        holder = self.data if isinstance(self.data, np.ndarray) else self.data.native
        holders = _loops.Holders((holder,), bool(self.framing.footer))
        return holders, ONE_HOLDER, self.starts, self.ends

    def read(self, index: int, allowance: Allowance) -> ByteArray:
        start, end = int(self.starts[index]), int(self.ends[index])
        if isinstance(self.data, np.ndarray):
            return self.data[start:end]
        record = allowance.allocate(end - start)
        self.data.read_into(start, record)
        return record

    def place(self, index: int) -> str:
        offset = self.base_offset + int(self.starts[index]) - self.framing.header
        return self.origin.place(self.numbers[index], offset)

    def item_numbers(self) -> Offsets:
        return np.array(self.numbers)


@dataclass(frozen=True)
class Damage:
    error: Error
    dropped: str  # What reading on past it gives up.


Found: TypeAlias = RecordRange | Damage


def count_of(ranges: Sequence[Records]) -> int:
    return sum(map(len, ranges))


def between(ranges: Sequence[Records], start: int, stop: int | None = None) -> list[Records]:
    """Returns the records from `start` to `stop`, counted over all the ranges."""
    chosen, first = [], 0
    for records in ranges:
        if stop is not None and stop <= first:
            break
        if part := records[max(0, start - first) : None if stop is None else stop - first]:
            chosen.append(part)
        first += len(records)
    return chosen
