"""Works out which features a file's Examples have, and how to read each."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from shapewire._base.limits import MAX_FEATURES
from shapewire._base.options import compression_of
from shapewire._base.tasks import Task
from shapewire._errors import ResourceExhaustedError
from shapewire._shape import FREE
from shapewire._wire.features import FeatureSpec
from shapewire.v1 import stream_pb2
from shapewire_server.formats.compressed_elements import ElementDecoder
from shapewire_server.formats.compressed_stream import sniff_compression
from shapewire_server.formats.spans import ItemError, Spans
from shapewire_server.records.codecs import CODECS
from shapewire_server.records.codecs.contract import common_type
from shapewire_server.records.examples.lists import (
    BYTES_LIST,
    FEATURE_LISTS,
    FEATURES,
    INT64_LIST,
    LIST_TYPES,
    MISSING,
    NULL,
    STEPS,
    Lists,
    feature_names,
    locate_lists,
)
from shapewire_server.runtime.allowance import Allowance

_CELLS_AT_ONCE = 1 << 16  # Features times records.
_BYTES_PER_VALUE = 128  # What the tables take for one bytes value, or one step.


@dataclass(frozen=True)
class FeatureSurvey:
    """Sums up a feature's lists in all records, or all the steps of a feature list."""

    kinds: frozenset[int]
    record_count: int
    min_length: int
    max_length: int
    value_readers: frozenset[
        FeatureSpec | None
    ]  # What each bytes value is, if it is an encoded array.
    steps: FeatureSurvey | None = None

    def merged(self, other: FeatureSurvey) -> FeatureSurvey:
        steps = self.steps or other.steps
        if self.steps and other.steps:
            steps = self.steps.merged(other.steps)
        value_readers = self.value_readers | other.value_readers
        return FeatureSurvey(
            self.kinds | other.kinds,
            self.record_count + other.record_count,
            min(self.min_length, other.min_length),
            max(self.max_length, other.max_length),
            frozenset([common_type(value_readers)] if value_readers else []),
            steps,
        )

    def reader(self, total_records: int) -> FeatureSpec | None:
        if STEPS in self.kinds:
            return self.steps._row_reader() if self.steps else FeatureSpec("s64", (FREE,))
        kinds = self.kinds - {NULL}
        if len(kinds) > 1:
            return None
        is_alike = self.record_count == total_records and NULL not in self.kinds
        count = self.max_length if is_alike and self.min_length == self.max_length else FREE
        if encoded := common_type(self.value_readers):
            if count == 1:
                return encoded
            return replace(encoded, dimensions=(count, *encoded.dimensions))
        return FeatureSpec(
            LIST_TYPES[min(kinds, default=INT64_LIST)], () if count == 1 else (count,)
        )

    def _row_reader(self) -> FeatureSpec | None:
        """Returns the reader of a feature list with these steps. An encoded step is one value."""
        has_one_each = self.min_length == self.max_length == 1
        steps = self if has_one_each else replace(self, value_readers=frozenset())
        step = steps.reader(self.record_count)
        return step and replace(step, dimensions=(FREE, *step.dimensions))


Survey = dict[tuple[bytes, int], FeatureSurvey]  # By name, and by which map has it.


def survey(records: Spans, allowance: Allowance) -> Task[Survey | None]:
    """Sums up each feature of the records, or returns None if one is not an Example."""
    step = max(1, _CELLS_AT_ONCE // len(records))
    found: Survey = {}
    try:
        locate_lists(records, [])
        for field in (FEATURES, FEATURE_LISTS):
            names = feature_names(records, MAX_FEATURES + 1, field)
            for first in range(0, len(names), step):
                some = names[first : first + step]
                for name, lists in zip(some, locate_lists(records, some, field), strict=True):
                    present = lists[np.flatnonzero(lists.kinds != MISSING)]
                    merge(found, {(name, field): (yield from _survey_lists(present, allowance))})
    except ItemError:
        return None
    return found


def merge(total: Survey, part: Survey) -> None:
    for name, feature in part.items():
        total[name] = total[name].merged(feature) if name in total else feature
    if len(total) > MAX_FEATURES:
        raise ResourceExhaustedError(f"the records have more than {MAX_FEATURES} features")


def _survey_lists(lists: Lists, allowance: Allowance) -> Task[FeatureSurvey]:
    kinds = frozenset(np.unique(lists.kinds).tolist())
    least, most = int(lists.lengths.min()), int(lists.lengths.max())
    value_readers, steps = [], None
    if kinds - {NULL} == {BYTES_LIST} and most:
        scratch = allowance.for_batch()
        scratch.hold(_BYTES_PER_VALUE * int(lists.lengths.sum()))
        value_readers = [(yield from _guess_encoding(lists.strings(), scratch))]
        scratch.release_all()
    elif STEPS in kinds and most:
        scratch = allowance.for_batch()
        scratch.hold(_BYTES_PER_VALUE * int(lists.lengths.sum()))
        steps = yield from _survey_lists(lists.steps(), allowance)
        scratch.release_all()
    return FeatureSurvey(kinds, len(lists.kinds), least, most, frozenset(value_readers), steps)


def _guess_encoding(values: Spans, allowance: Allowance) -> Task[FeatureSpec | None]:
    compression = stream_pb2.COMPRESSION_UNSPECIFIED
    if name := sniff_compression(values.item(0)):
        with suppress(ItemError):  # Plain text can start as ZLIB does.
            likely = compression_of(name)
            values = yield from ElementDecoder(likely, allowance).decode_all(values)
            compression = likely
    for encoding, codec in CODECS.items():
        if found := codec.infer(values, bool(compression)):
            return FeatureSpec(found.type_name, found.dimensions, encoding, compression)
    return None
