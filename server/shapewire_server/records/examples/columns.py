"""Reads records into the buffers of their columns, in one native pass that holds no GIL."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from shapewire._base.buffers import ByteArray
from shapewire._base.limits import KIB
from shapewire._base.tasks import Task
from shapewire._errors import DataLossError, Error
from shapewire._shape import INT64_MAX
from shapewire._shape.element_types import STRING
from shapewire._wire.columns import buffer_count
from shapewire._wire.features import RAW_RECORD, FeatureSpec, sent_features
from shapewire_server.formats.record_ranges import OneRecord, Records, between, count_of
from shapewire_server.formats.spans import ItemError
from shapewire_server.native._loops import Misfit, RecordFault
from shapewire_server.records.codecs.contract import RunReader
from shapewire_server.records.examples.faults import explain_lack, explain_list
from shapewire_server.records.examples.finishing import LackError, finish_deferred, nest
from shapewire_server.records.examples.lists import not_an_example
from shapewire_server.records.examples.plans import is_encoded, keys_of, native_pass, needs_python
from shapewire_server.records.examples.sequences import SequenceCheck
from shapewire_server.runtime.allowance import Allowance

_READ_BUFFER_BYTES = 256 * KIB  # RangeReader's, in native/record_range.h.
_INDEX_BYTES = 64  # At most, for one key of one record: its offsets, splits and presence.


class ColumnReader(RunReader):
    """Reads features as they are stored, and so leaves images encoded."""

    def __init__(self, features: Sequence[FeatureSpec], *, all_deferred: bool = False) -> None:
        """With no features, the one column is the records themselves."""
        self._features = [(feature, keys_of(feature)) for feature in features]
        keys = self._keys = [key for _, own in self._features for key in own]
        self.fixed_bytes = sum(map(_fixed_bytes, keys or [RAW_RECORD]))
        self._quick = self._thorough = _Pass(keys, [all_deferred or needs_python(k) for k in keys])
        if any(map(is_encoded, keys)) and not all_deferred:
            self._thorough = _Pass(keys, [is_encoded(key) or needs_python(key) for key in keys])
        self._sequences = SequenceCheck(features)
        self._sent_buffers = sum(map(buffer_count, sent_features(features)))
        self._is_all_deferred = all_deferred
        self._is_all_fixed = bool(keys) and all(map(_has_fixed_size, keys))
        # Output bytes, beyond the fixed ones, for each input byte. Each run corrects this guess.
        self._growth = 1.0

    def read(self, ranges: Sequence[Records], allowance: Allowance) -> Task[list[ByteArray]]:
        used = self._quick
        fault, index, misfit, buffers = self._run(used, ranges, allowance)
        if fault == RecordFault.NOT_AS_PLANNED and self._thorough is not used:
            used = self._thorough
            fault, index, misfit, buffers = self._run(used, ranges, allowance)
        lack = None
        if fault == RecordFault.NONE:
            try:
                buffers = yield from self._finish(used, buffers, allowance)
                self._sequences.check(buffers)
                return buffers[: self._sent_buffers]
            except LackError as failure:
                index, lack = failure.index, failure.with_traceback(None)
        (records,) = between(ranges, index, index + 1)
        if damage := records.damage(0):
            raise ItemError(index, damage)
        record = records.read(0, allowance)  # If the file has changed, that is the error.
        if fault == RecordFault.UNREADABLE:
            raise DataLossError(f"{records.place(0)}: the file could not be read")
        if fault == RecordFault.CHECKSUM:
            raise ItemError(
                index, DataLossError(f"the checksum of its {len(record)} bytes is wrong")
            )
        if lack:
            raise ItemError(index, explain_lack(record, lack.key, lack.is_null))
        if misfit.column < 0:
            raise ItemError(index, not_an_example())
        key = self._keys[misfit.column]
        error = explain_list(record, key, misfit)
        raise ItemError(index, error or (yield from self._explain_sizes(records, key, allowance)))

    def read_plain(self, record: OneRecord, most_bytes: int) -> list[ByteArray] | None:
        if self._quick.has_deferred or len(self._keys) != len(self._features):
            return None
        if buffers := self._quick.native.run_on_one(*record, most_bytes):
            self._sequences.check(buffers)
            del buffers[self._sent_buffers :]
        return buffers

    def _explain_sizes(
        self, record: Records, key: FeatureSpec, allowance: Allowance
    ) -> Task[Error]:
        """Reads the record again through `finishing`, which can say why its shape is wrong."""
        if not self._is_all_deferred and len(keys_of(key)) == 1:
            try:
                yield from ColumnReader([key], all_deferred=True).read([record], allowance)
            except ItemError as failure:
                return failure.error
        return not_an_example()

    def _run(
        self, used: _Pass, ranges: Sequence[Records], allowance: Allowance
    ) -> tuple[RecordFault, int, Misfit, list[ByteArray]]:
        """Runs the pass, which cannot ask for memory, and again with more if it needs that."""
        size = sum(records.extent(len(records)) for records in ranges)
        indexes = _INDEX_BYTES * (len(self._keys) + 1)
        fixed = count_of(ranges) * self.fixed_bytes + indexes
        most = min(allowance.limit + indexes, INT64_MAX)
        is_fixed = self._is_all_fixed and not used.has_deferred
        room = min(most, fixed if is_fixed else fixed + int(self._growth * size))
        fields = [records.native() for records in ranges]
        scratch = max(_scratch_bytes(records, used.inflates) for records in ranges)
        while True:
            allowance.hold(room + scratch)
            fault, index, misfit, buffers = used.native.run(fields, room)
            output = sum(map(len, buffers))
            allowance.release(room + scratch - output)
            if fault != RecordFault.NO_ROOM:
                if buffers:
                    self._growth = max(1.0, 1.25 * (output - fixed) / max(1, size))
                return fault, index, misfit, buffers
            if room == most:
                allowance.check(most, "the record")
            room = min(most, 2 * room)

    def _finish(
        self, used: _Pass, buffers: list[ByteArray], allowance: Allowance
    ) -> Task[list[ByteArray]]:
        if not used.has_deferred and len(self._keys) == len(self._features):
            return buffers
        rest, is_deferred, finished = iter(buffers), iter(used.is_deferred), []
        for feature, keys in self._features:
            columns: list[list[ByteArray]] = []
            for key in keys:
                if next(is_deferred):
                    columns.append((yield from finish_deferred(key, rest, columns, allowance)))
                    yield None
                else:
                    columns.append(list(itertools.islice(rest, buffer_count(key))))
            finished += nest(feature, columns, allowance) if feature.row_lengths else columns[-1]
        return finished


class _Pass:
    def __init__(self, keys: Sequence[FeatureSpec], is_deferred: list[bool]) -> None:
        self.is_deferred = is_deferred
        self.has_deferred = any(is_deferred)
        self.inflates = any(key.compression for key in keys)
        self.native = native_pass(keys, is_deferred)


def _has_fixed_size(key: FeatureSpec) -> bool:
    return not key.is_ragged and key.type_name != STRING and not key.compression


def _fixed_bytes(key: FeatureSpec) -> int:
    return 8 if key.is_ragged else key.items * key.item_size


def _scratch_bytes(records: Records, inflates: bool) -> int:
    buffer = 0 if records.is_in_memory else max(_READ_BUFFER_BYTES, records.longest)
    return buffer + _READ_BUFFER_BYTES if inflates else buffer
