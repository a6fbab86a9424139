"""Finishes a column that the native pass deferred, and of which it gave only the stored lists.

The pass finishes the usual forms itself. This module can finish every form, a whole column at a
time, and puts each fault into words.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from shapewire._base.buffers import Array, ByteArray
from shapewire._base.tasks import Task
from shapewire._errors import located
from shapewire._shape.element_types import STRING
from shapewire._strings import Offsets, StringTensor, offsets_of
from shapewire._wire.columns import value_buffer_count
from shapewire._wire.features import FeatureSpec, Values
from shapewire_server.formats.compressed_elements import ElementDecoder
from shapewire_server.formats.owned_buffers import fit_to_keep
from shapewire_server.formats.spans import ItemError, Spans, bad_item, first_true
from shapewire_server.records.codecs import CODECS
from shapewire_server.records.codecs.contract import StoredValues, Tensors
from shapewire_server.records.examples.faults import in_feature
from shapewire_server.records.examples.lists import BYTES_LIST
from shapewire_server.records.examples.plans import stored_kind
from shapewire_server.runtime.allowance import Allowance

_IS_MISSING, _IS_NULL, _HAS_LIST, _HAS_STEPS = range(4)  # Presence, in native/column.h.
_BOOKKEEPING_NUMBERS = 8  # For each stored value, beside its shape.


class LackError(Exception):
    """A record lacks a feature that has no default."""

    def __init__(self, index: int, key: FeatureSpec, is_null: bool) -> None:
        self.index = index
        self.key = key
        self.is_null = is_null


def finish_deferred(
    key: FeatureSpec,
    buffers: Iterator[ByteArray],
    earlier: Sequence[Sequence[ByteArray]],
    allowance: Allowance,
) -> Task[list[ByteArray]]:
    """Takes the buffers of a deferred column, and gives those of the finished one.

    Args:
        earlier: The finished columns of the same feature's other keys.
    """
    offsets = next(buffers).view(np.int64) if stored_kind(key) == BYTES_LIST else None
    data = next(buffers)
    content = data if offsets is None else Spans.of(data, offsets)
    record_splits, list_splits = next(buffers).view(np.int64), next(buffers).view(np.int64)
    presence = next(buffers)
    takes_default = presence == _IS_MISSING if key.may_be_empty else presence < _HAS_LIST
    if key.default is None and (index := first_true(takes_default)) is not None:
        raise LackError(index, key, presence[index] == _IS_NULL)
    value_count = len(list_splits) + (len(content) if key.encoding else 0)
    allowance.hold(8 * value_count * (_BOOKKEEPING_NUMBERS + 2 * len(key.dimensions)))
    lengths = np.diff(list_splits)
    stored = StoredValues(content, lengths, *_places(record_splits, presence), earlier)
    if not key.dimensions and (index := first_true(presence == _HAS_STEPS)) is not None:
        raise _bad(key, index, f"it is a feature list, but {key} has no size for its steps")
    try:
        if key.encoding:  # Each bytes value is then a stored value, and not each list.
            needs_one = stored.is_step | (not key.dimensions)
            if (index := first_true(needs_one & (lengths != 1))) is not None:
                raise bad_item(index, f"wanted one bytes value, but got {lengths[index]}")
            record_splits = list_splits[record_splits]
            stored = StoredValues(content, lengths, *_places(record_splits, presence), earlier)
        if key.compression:
            stored = stored._replace(content=(yield from _decompressed(key, stored, allowance)))
        tensors = CODECS[key.encoding].decode(key, stored, allowance.for_batch())
    except ItemError as failure:
        at = failure.index
        where = in_feature(key, stored.ordinal[at] if stored.is_step[at] else -1)
        raise ItemError(stored.record[at], located(failure.error, where)) from None
    if key.dimensions and not key.may_be_empty:
        _check_rows(key, _sums(tensors.shapes[:, 0], record_splits), presence)
    if key.levels > 1:
        values, indexes = tensors.values, _levels(key, tensors, stored, record_splits, allowance)
    else:
        values, counts = tensors.values, _sums(tensors.shapes.prod(1), record_splits)
        if takes_default.any():
            values, counts = _with_default(key, values, counts, takes_default, allowance)
        indexes = [offsets_of(counts // key.items)] if key.is_ragged else []
    own: list[Array] = (
        [values.offsets, values.data] if isinstance(values, StringTensor) else [values]
    )
    return [fit_to_keep(array) for array in own + indexes]


def nest(
    feature: FeatureSpec, columns: Sequence[Sequence[ByteArray]], allowance: Allowance
) -> list[ByteArray]:
    """Joins the columns of TFDS's row lengths, and then that of the flat values, into one."""
    *all_lengths, flat = columns
    values, flat_indexes = flat[: value_buffer_count(feature)], flat[value_buffer_count(feature) :]
    # For each key in turn, where each record's items start.
    starts = [column[1].view(np.int64) for column in all_lengths] + [flat_indexes[0].view(np.int64)]
    levels, count = [starts[0]], len(starts[0]) - 1
    allowance.hold(sum(len(column[0]) for column in all_lengths) + 8 * count * feature.levels)
    for level, column in enumerate(all_lengths):
        lengths, items = column[0].view(np.int64), np.diff(starts[level + 1])
        is_impossible = (lengths < 0) | (lengths > starts[level + 1][-1])
        is_wrong = _sums(is_impossible, starts[level]) > 0
        if (index := first_true(is_wrong | (_sums(lengths, starts[level]) != items))) is not None:
            problem = f"ragged_row_lengths_{level} does not divide its {items[index]} items"
            raise _bad(feature, index, problem)
        levels.append(offsets_of(lengths))
    shapes = np.full((count, feature.levels), -1, np.int64)
    indexes: list[Array] = [*levels, *flat_indexes[1:-1], shapes]
    return [*values, *map(fit_to_keep, indexes)]


def _places(record_splits: Offsets, presence: ByteArray) -> tuple[Offsets, Offsets, Array, Array]:
    """Returns each stored value's `record`, `ordinal`, `is_step` and `is_alone`."""
    counts = np.diff(record_splits)
    record = np.repeat(np.arange(len(counts)), counts)
    is_step = presence[record] == _HAS_STEPS
    ordinal = np.arange(len(record)) - record_splits[record]
    return record, ordinal, is_step, ~is_step & (counts[record] == 1)


def _decompressed(key: FeatureSpec, stored: StoredValues, allowance: Allowance) -> Task[Spans]:
    size = CODECS[key.encoding].exact_bytes(key) if stored.is_alone.all() else None
    decoder = ElementDecoder(key.compression, allowance, exact_size=size)
    try:
        return (yield from decoder.decode_all(stored.spans))
    except ItemError as failure:
        in_list = np.searchsorted(np.cumsum(stored.list_lengths), failure.index, "right")
        raise ItemError(failure.index if key.encoding else in_list, failure.error) from None


def _check_rows(key: FeatureSpec, rows: Offsets, presence: ByteArray) -> None:
    if (index := first_true((presence >= _HAS_LIST) & (rows != key.dimensions[0]))) is not None:
        unit = "steps" if presence[index] == _HAS_STEPS else "rows"
        raise _bad(key, index, f"{key} takes {key.dimensions[0]} {unit}, but got {rows[index]}")


def _levels(
    key: FeatureSpec,
    tensors: Tensors,
    stored: StoredValues,
    record_splits: Offsets,
    allowance: Allowance,
) -> list[Offsets]:
    """Returns the splits of each level, and then the records' shapes."""
    shapes = tensors.shapes[:, : key.levels]
    lists = shapes.cumprod(1)  # How many each tensor has, at each level after the first.
    size = 8 * int(lists[:, :-1].sum(dtype=np.float64))
    allowance.check(size, f"the index of {key}")  # An empty tensor may have any number of them.
    allowance.hold(2 * size)
    levels = [offsets_of(shapes[:, 0])[record_splits]]
    for level in range(1, key.levels):
        levels.append(offsets_of(np.repeat(shapes[:, level], lists[:, level - 1])))
    whole = np.full((len(record_splits) - 1, key.levels), -1, np.int64)
    whole[stored.record[tensors.is_whole]] = shapes[tensors.is_whole]
    return [*levels, whole]


def _with_default(
    key: FeatureSpec, values: Values, counts: Offsets, takes_default: Array, allowance: Allowance
) -> tuple[Values, Offsets]:
    # Puts the default in front of the values, and gathers each record's values from the two.
    default = key.default
    assert default is not None
    default_count = len(default) // (1 if isinstance(default, StringTensor) else key.item_size)
    firsts = np.where(takes_default, 0, default_count + offsets_of(counts)[:-1])
    counts = np.where(takes_default, default_count, counts)
    if isinstance(default, StringTensor) and isinstance(values, StringTensor):
        allowance.hold(5 * 8 * int(counts.sum()))
        offsets = np.concatenate([default.offsets[:-1], values.offsets + len(default.data)])
        chosen = np.arange(counts.sum()) + np.repeat(firsts - offsets_of(counts)[:-1], counts)
        spans = Spans.of(np.concatenate([default.data, values.data]), offsets)[chosen]
    else:
        size = key.item_size
        spans = Spans(np.concatenate([default, values]), firsts * size, (firsts + counts) * size)
    allowance.hold(len(spans.data) + int(spans.lengths.sum()))
    gathered = spans.gather()
    return gathered if key.type_name == STRING else gathered.data, counts


def _sums(numbers: Array, splits: Offsets) -> Offsets:
    return np.diff(offsets_of(numbers)[splits])


def _bad(key: FeatureSpec, record: int, problem: str) -> ItemError:
    return bad_item(record, f"{in_feature(key)}: {problem}")
