"""The codec of a feature with no encoding, whose elements are its lists' own."""

from __future__ import annotations

from shapewire._shape.element_types import ELEMENT_TYPES, STRING
from shapewire._wire.features import FeatureSpec
from shapewire_server.formats.spans import Spans, bad_item, first_true
from shapewire_server.native._loops import Form
from shapewire_server.records.codecs.contract import Codec, StoredValues, Tensors, shapes_by_amount
from shapewire_server.runtime.allowance import Allowance


class ListCodec(Codec):
    def native_form(self, key: FeatureSpec) -> Form:
        if key.type_name == STRING:
            return Form.STRINGS
        return Form.FLOATS if ELEMENT_TYPES[key.type_name].is_float else Form.INT64S

    def decode(self, key: FeatureSpec, stored: StoredValues, allowance: Allowance) -> Tensors:
        lengths, takes_only_steps = stored.list_lengths, key.levels > 1 and key.may_be_empty
        if takes_only_steps and (index := first_true(~stored.is_step & (lengths > 0))) is not None:
            raise bad_item(
                index,
                f"{key} has two free sizes, but one flat list of {lengths[index]} cannot settle "
                "both; it suits a feature list",
            )
        shapes, is_whole = shapes_by_amount(key, stored, lengths, 1, "values")
        if takes_only_steps:
            shapes[~stored.is_step, 0] = 0
        values = stored.content.gather() if isinstance(stored.content, Spans) else stored.content
        return Tensors(values, shapes, is_whole)
