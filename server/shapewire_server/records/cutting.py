"""Cuts the records that were found into the inputs of runs, one for each job."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from shapewire._base.limits import KIB, MIB
from shapewire_server.formats.record_ranges import Records, between
from shapewire_server.records.codecs.contract import RunReader

_BYTES_PER_RECORD = 16  # So that empty records count too.
_USUAL_BYTES = 4 * MIB
_MOST_BYTES = 64 * MIB
_LEAST_BYTES = 256 * KIB


class RunInput(NamedTuple):
    position: int  # Where its first record comes in the read.
    ranges: list[Records]


class Cutter:
    """Cuts at whole batches, so that a run's columns are the very arrays that the user gets.

    Only a batch that is too large for one worker's memory is cut into several inputs.

    Attributes:
        position: Where the first record that is in no input yet comes in the read.
    """

    def __init__(
        self, position: int, batch_size: int, columns: RunReader, memory_bytes: int, cap: int
    ) -> None:
        self.position = position
        self.most_bytes = min(cap, max(_LEAST_BYTES, min(_MOST_BYTES, memory_bytes // 32)))
        self._usual_bytes = min(
            self.most_bytes, max(_LEAST_BYTES, min(_USUAL_BYTES, memory_bytes // 1024))
        )
        if columns.may_swell:  # Its stored size is then no guide, so a run is one batch.
            self._usual_bytes = 0
        self._batch_size = batch_size
        self._added_bytes = columns.fixed_bytes + _BYTES_PER_RECORD
        self._ranges: list[Records] = []
        self._count = self._bytes = 0

    def spread(self, records: Records, workers: int) -> None:
        """Plans to cut one batch into an input for each worker, unless those would be tiny.

        The client then joins the runs. That copy takes less time than the other workers save.
        """
        size, count = max(1, self._size_of(records)), len(records)
        self._batch_size = max(1, -(-count // workers), _LEAST_BYTES * count // size)
        self._usual_bytes = 0

    def add(self, records: Records) -> None:
        if records:
            self._ranges.append(records)
            self._count += len(records)
            self._bytes += self._size_of(records)

    def inputs(self, *, to_the_end: bool) -> Iterator[RunInput]:
        """Keeps back the start of a batch, unless `to_the_end`."""
        while count := self._next_count(to_the_end):
            run_input = RunInput(self.position, between(self._ranges, 0, count))
            self._ranges = between(self._ranges, count)
            self._count, self._bytes = self._count - count, sum(map(self._size_of, self._ranges))
            self.position += count
            yield run_input

    def _next_count(self, to_the_end: bool) -> int:
        rest_of_batch = self._batch_size - self.position % self._batch_size
        fitting = self._count_within(self.most_bytes)
        if fitting < min(rest_of_batch, self._count):
            return max(1, fitting)
        if self._count < rest_of_batch:
            return self._count if to_the_end else 0
        beyond = max(0, self._count_within(self._usual_bytes) - rest_of_batch)
        return rest_of_batch + beyond - beyond % self._batch_size

    def _count_within(self, size: int) -> int:
        if self._bytes <= size:
            return self._count
        count = 0
        for records in self._ranges:
            if self._size_of(records) > size:
                return count + records.count_within(size, self._added_bytes)
            count, size = count + len(records), size - self._size_of(records)
        return count

    def _size_of(self, records: Records) -> int:
        return records.extent(len(records)) + len(records) * self._added_bytes
