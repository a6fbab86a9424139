"""The codec of bytes values that each hold a serialized TensorProto."""

from __future__ import annotations

import numpy as np

from shapewire._base.limits import MAX_RANK
from shapewire._base.protobuf import parse_message
from shapewire._errors import Error
from shapewire._shape.element_types import ELEMENT_TYPES, STRING
from shapewire._wire.features import ColumnType, FeatureSpec
from shapewire.v1.tensorflow_data_pb2 import TensorProto
from shapewire_server.formats.spans import ItemError, Spans, bad_item, first_true
from shapewire_server.formats.tensor_proto import TYPE_NAMES, TensorProtos
from shapewire_server.native._loops import Form
from shapewire_server.records.codecs import contract
from shapewire_server.records.codecs.contract import Codec, StoredValues, Tensors
from shapewire_server.runtime.allowance import Allowance


class TensorProtoCodec(Codec):
    def native_form(self, key: FeatureSpec) -> Form | None:
        is_plain = key.type_name != STRING and ELEMENT_TYPES[key.type_name].bits >= 8
        return Form.TENSOR_PROTO if is_plain else None

    def decode(self, key: FeatureSpec, stored: StoredValues, allowance: Allowance) -> Tensors:
        rank = len(key.dimensions)
        tensors = TensorProtos(stored.spans, rank)
        is_row, shapes = tensors.ranks == rank - 1, tensors.sizes.copy()
        shapes[is_row] = np.roll(shapes[is_row], 1, axis=1)
        shapes[is_row, :1] = 1
        is_wrong = ~np.isin(tensors.dtypes, dtypes_of(key))
        is_wrong |= contract.is_other_shape(key, stored, shapes)
        is_wrong |= ~is_row & ((tensors.ranks != rank) | stored.is_step)
        if (index := first_true(is_wrong)) is not None:
            wanted = contract.wanted_shape(key, stored, index)
            found = TensorProtos(stored.spans[index : index + 1], max_rank=16).brief(0)
            raise bad_item(index, f"wanted {wanted}, but the TensorProto is {found}")
        counts, is_whole = shapes.prod(1), stored.is_alone & ~is_row
        if key.type_name == STRING:
            return Tensors(tensors.read_strings(counts, allowance), shapes, is_whole)
        values = tensors.read_numbers(ELEMENT_TYPES[key.type_name], counts, allowance)
        return Tensors(values, shapes, is_whole)

    def infer(self, values: Spans, was_compressed: bool) -> ColumnType | None:
        """Takes only whole tensors. Other messages parse as one too, and would become zeros."""
        try:
            first = parse_message(TensorProto, values.item(0))
            tensors = TensorProtos(values, min(len(first.tensor_shape.dim), MAX_RANK))
        except (ItemError, Error):
            return None
        size = first.ByteSize()
        first.DiscardUnknownFields()
        is_only_a_tensor = first.HasField("tensor_shape") and first.ByteSize() == size
        has_one_rank = (tensors.ranks == tensors.sizes.shape[1]).all() and (
            tensors.sizes >= 0
        ).all()
        if not (is_only_a_tensor and has_one_rank and tensors.have_every_value()):
            return None
        forms = np.column_stack([tensors.dtypes, tensors.sizes])
        return contract.common_type(
            ColumnType(tensors.type_name(at), tuple(tensors.dimensions(at)))
            for at in np.unique(forms, axis=0, return_index=True)[1]
        )


def dtypes_of(key: FeatureSpec) -> list[int]:
    """Returns TensorFlow's numbers for the key's type, those of its quantized twins included."""
    return [number for number, name in TYPE_NAMES.items() if name == key.type_name]
