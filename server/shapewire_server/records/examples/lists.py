"""What a batch of tf.train.Example records holds, with no value decoded."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shapewire._errors import InvalidArgumentError
from shapewire._strings import Offsets
from shapewire_server.formats.spans import ItemError, Spans
from shapewire_server.native import _loops

# A key with no list is NULL. A feature list, which only a SequenceExample has, holds STEPS.
MISSING, BYTES_LIST, FLOAT_LIST, INT64_LIST, NULL, STEPS = range(6)
KIND_NAMES = {
    BYTES_LIST: "bytes_list",
    FLOAT_LIST: "float_list",
    INT64_LIST: "int64_list",
    NULL: "null",
    STEPS: "feature_list",
}
LIST_TYPES = {BYTES_LIST: "string", FLOAT_LIST: "f32", INT64_LIST: "s64"}
FEATURES, FEATURE_LISTS = 1, 2  # A record's two maps, by their field numbers.


@dataclass(frozen=True)
class Lists:
    """One feature, with a row for each record."""

    entries: Spans
    kinds: Offsets
    lengths: Offsets
    are_steps: bool = False  # If so, it has a row for each step of a feature list instead.

    def __getitem__(self, chosen: Offsets) -> Lists:
        return Lists(self.entries[chosen], self.kinds[chosen], self.lengths[chosen], self.are_steps)

    def strings(self) -> Spans:
        """Returns all the values, if these are lists of bytes."""
        held, table = self.entries, np.empty((2, self.lengths.sum()), np.int64)
        _loops.locate_strings(held.data, held.starts, held.ends, self.are_steps, table)
        return Spans(held.data, *table)

    def steps(self) -> Lists:
        """Returns all the steps, if these are feature lists."""
        held, table = self.entries, np.empty((4, self.lengths.sum()), np.int64)
        if not _loops.locate_steps(held.data, held.starts, held.ends, table):
            raise ItemError(0, not_an_example())
        return Lists(Spans(held.data, table[0], table[1]), table[2], table[3], are_steps=True)


def locate_lists(records: Spans, names: Sequence[bytes], field: int = FEATURES) -> list[Lists]:
    table = np.zeros((len(names), 4, len(records)), np.int64)
    index = _loops.locate_features(
        records.data, records.starts, records.ends, field, list(names), table
    )
    if index >= 0:
        raise ItemError(index, not_an_example())
    return [Lists(Spans(records.data, *rows[:2]), *rows[2:]) for rows in table]


def feature_names(records: Spans, most: int, field: int = FEATURES) -> list[bytes]:
    found = _loops.find_feature_names(records.data, records.starts, records.ends, field, most)
    return [records.data[start:end].tobytes() for start, end in found]


def not_an_example() -> InvalidArgumentError:
    return InvalidArgumentError(
        "the record is not a tf.train.Example; read_records gives it as bytes"
    )
