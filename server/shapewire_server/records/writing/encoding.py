"""Turns records and batches into framed Examples, or says which value does not fit."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from shapewire._base.buffers import Bytes
from shapewire._base.limits import MAX_PROTOBUF_BYTES
from shapewire._errors import Error, InvalidArgumentError, located, quote, quote_all
from shapewire_server.native import _loops
from shapewire_server.native.libraries import RECORD_FINDER
from shapewire_server.records.examples.plans import stored_kind
from shapewire_server.records.writing.fields import Encoded, Field, Lists
from shapewire_server.records.writing.values import count_rows, rows_in


class Framed(NamedTuple):
    """Records as a TFRecord file has them."""

    data: Bytes
    ends: Sequence[int]


class RecordEncoder:
    def __init__(self, fields: Sequence[Field]) -> None:
        self._fields = fields
        self._names = {field.name for field in fields}
        keys = [key for field in fields for key in field.keys]
        names = [key.name.encode() for key in keys]
        for name in (name for name, count in Counter(names).items() if count > 1):
            raise InvalidArgumentError(f"two features would be stored under the key {quote(name)}")
        self._native = _loops.ExampleEncoder(RECORD_FINDER, names, list(map(stored_kind, keys)))

    def encode(self, record: Mapping[str, Any], number: int) -> Framed:
        if data := self._encode_plain(record):
            return Framed(data, (len(data),))
        try:
            self._check_names(record)
            framed = self._framed(1, lambda field: field.encode(record.get(field.name)))
        except Error as error:
            raise located(error, f"record {number}") from None
        assert framed is not None
        return framed

    def encode_batch(self, batch: Mapping[str, Any], first_number: int) -> list[Framed]:
        """Encodes all of the batch, or raises the error of its first record that does not fit."""
        try:
            self._check_names(batch)
            count = _count_records(batch)
        except Error as error:
            raise located(error, f"the batch from record {first_number}") from None
        if not count:
            return []
        with suppress(InvalidArgumentError):  # One by one, the records show which is at fault.
            if framed := self._framed(count, lambda f: f.encode_column(batch.get(f.name))):
                return [framed]
        columns = [rows_in(column) for column in batch.values()]
        framed_records = []
        for row, values in enumerate(zip(*columns, strict=True)):
            try:
                record = dict(zip(batch, values, strict=True))
                framed_records.append(self.encode(record, first_number + row))
            except Error as error:
                raise located(error, f"row {row} of the batch") from None
        return framed_records

    def _encode_plain(self, record: Mapping[str, Any]) -> bytes | None:
        """Encodes a record of small, plain arrays, for which the usual checks cost the most."""
        if type(record) is not dict or len(record) != len(self._fields):
            return None
        lists = []
        for field in self._fields:
            if (values := field.plain_list(record.get(field.name))) is None:
                return None
            lists.append(values)
        return self._native.encode_numbers(lists)

    def _check_names(self, record: Mapping[str, Any]) -> None:
        if type(record) is not dict and not isinstance(record, Mapping):
            raise InvalidArgumentError(
                f"wanted a dict with a value for each feature, but got {type(record).__name__}"
            )
        if not self._names.issuperset(record):
            unknown = quote_all(str(name) for name in record if name not in self._names)
            raise InvalidArgumentError(
                f"it has {unknown}, which would be lost; the features are "
                f"{quote_all(field.name for field in self._fields)}"
            )

    def _framed(self, count: int, encode: Callable[[Field], Encoded | None]) -> Framed | None:
        lists: list[Lists | None] = []
        seen: dict[int, tuple[str, list[int]]] = {}
        for field in self._fields:
            try:
                if not (encoded := encode(field)):
                    return None
                if field.sequences:
                    _check_lengths(field, encoded.lengths, seen)
            except Error as error:
                raise located(error, f"feature {quote(field.name)}") from None
            lists += encoded.lists
        ends = np.empty(count, np.int64)
        data = self._native.encode(lists, ends)
        if len(data) > MAX_PROTOBUF_BYTES and np.diff(ends, prepend=0).max() > MAX_PROTOBUF_BYTES:
            raise InvalidArgumentError(
                f"it takes {len(data)} bytes, but TensorFlow reads only records of under 2 GiB"
            )
        return Framed(data.data, ends.tolist())


def _check_lengths(
    field: Field, levels: Sequence[list[int]], seen: dict[int, tuple[str, list[int]]]
) -> None:
    """Checks the lengths of a feature's sequences against the first feature that had each."""
    for sequence, lengths in zip(field.sequences, levels, strict=False):
        other, others_lengths = seen.setdefault(sequence, (field.name, lengths))
        if lengths != others_lengths:
            pairs = zip(lengths, others_lengths, strict=False)
            own, theirs = next(pair for pair in pairs if pair[0] != pair[1])
            raise InvalidArgumentError(
                f"it has {own} items, but {quote(other)} of the same sequence has {theirs}"
            )


def _count_records(batch: Mapping[str, Any]) -> int:
    counts = {}
    for name, column in batch.items():
        try:
            counts[name] = count_rows(column)
        except Error as error:
            raise located(error, f"feature {quote(name)}") from None
    if not counts:
        raise InvalidArgumentError("it has no columns")
    (first, count), *others = counts.items()
    for name, other in others:
        if other != count:
            raise InvalidArgumentError(
                f"feature {quote(first)} has {count} records, but {quote(name)} has {other}"
            )
    return count
