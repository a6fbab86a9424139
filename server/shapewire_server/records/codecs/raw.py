"""The codecs of bytes values that hold little-endian elements in row-major order."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from shapewire._base.buffers import ByteArray
from shapewire._shape import spell
from shapewire._shape.element_types import ELEMENT_TYPES, clear_unused_bits
from shapewire._wire.features import ColumnType, FeatureSpec
from shapewire_server.formats.spans import Spans, bad_item, first_true
from shapewire_server.native._loops import Form
from shapewire_server.records.codecs import contract
from shapewire_server.records.codecs.contract import Codec, StoredValues, Tensors
from shapewire_server.runtime.allowance import Allowance


class RawCodec(Codec):
    def native_form(self, key: FeatureSpec) -> Form | None:
        return Form.RAW if ELEMENT_TYPES[key.type_name].bits >= 8 else None  # No bits to clear.

    def exact_bytes(self, key: FeatureSpec) -> int | None:
        return None if key.is_ragged else key.items * key.item_size

    def decode(self, key: FeatureSpec, stored: StoredValues, allowance: Allowance) -> Tensors:
        sizes = stored.spans.lengths
        shapes, is_whole = contract.shapes_by_amount(key, stored, sizes, key.item_size, "bytes")
        return Tensors(_elements(key, stored), shapes, is_whole)

    def infer(self, values: Spans, was_compressed: bool) -> ColumnType | None:
        """Takes compressed values for arrays of bytes, since raw elements do not say their type."""
        sizes = np.unique(values.lengths).tolist() if was_compressed else []
        return contract.common_type(ColumnType("u8", (size,)) for size in sizes)


class RawWithShapeCodec(Codec):
    """TFDS's way for several free sizes: NAME/value, and the sizes of each in NAME/shape."""

    def keys(self, feature: FeatureSpec) -> list[FeatureSpec]:
        values = replace(feature, name=f"{feature.name}/value")
        return [contract.lengths_key(feature, "shape"), values]

    def native_form(self, key: FeatureSpec) -> None:
        return None

    def decode(self, key: FeatureSpec, stored: StoredValues, allowance: Allowance) -> Tensors:
        sizes, size_splits = (buffer.view(np.int64) for buffer in stored.other_keys[0])
        rank, stated = len(key.dimensions), np.diff(size_splits)[stored.record]
        counts, lengths = np.bincount(stored.record)[stored.record], stored.spans.lengths
        is_whole = stored.is_alone & (stated == rank)
        if (index := first_true(~is_whole & (stated != counts * (rank - 1)))) is not None:
            raise bad_item(
                index,
                f"{stated[index]} stored sizes do not describe {counts[index]} values of {key}",
            )
        firsts = size_splits[stored.record] + np.where(is_whole, 0, stored.ordinal * (rank - 1) - 1)
        shapes = sizes[firsts[:, None] + np.arange(rank)]
        shapes[~is_whole, 0] = 1
        is_wrong = contract.is_other_shape(key, stored, shapes)
        if (
            index := first_true(is_wrong | (shapes.prod(1) * key.item_size != lengths))
        ) is not None:
            found = spell(key.type_name, shapes[index, 0 if is_whole[index] else 1 :].tolist())
            raise bad_item(
                index, f"wanted {key}, but got {lengths[index]} bytes said to be {found}"
            )
        return Tensors(_elements(key, stored), shapes, is_whole)


def _elements(key: FeatureSpec, stored: StoredValues) -> ByteArray:
    return clear_unused_bits(stored.spans.gather().data, ELEMENT_TYPES[key.type_name])
