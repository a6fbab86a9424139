"""TensorFlow's TensorProto: one message, or a batch of one type."""

from __future__ import annotations

import math

import numpy as np

from shapewire._base.buffers import ByteArray, Bytes, allocate
from shapewire._base.limits import MAX_RANK
from shapewire._literal import literal_over
from shapewire._shape import Shape, element_of, spell
from shapewire._shape.element_types import (
    ELEMENT_TYPES,
    STRING,
    TENSORFLOW_STRING,
    ElementType,
    clear_unused_bits,
)
from shapewire._strings import Offsets, StringTensor, offsets_of, string_dimensions, trusted_strings
from shapewire._wire.tensors import Tensor
from shapewire.v1.tensorflow_data_pb2 import DT_VARIANT
from shapewire_server.formats.spans import ItemError, Spans, bad_item, first_true
from shapewire_server.native import _loops
from shapewire_server.runtime.allowance import Allowance

_QUANTIZED = {11: "s8", 12: "u8", 13: "s32", 15: "s16", 16: "u16"}
TYPE_NAMES = (
    {element.tensorflow: name for name, element in ELEMENT_TYPES.items() if element.tensorflow}
    | _QUANTIZED
    | {TENSORFLOW_STRING: STRING}
)
_FIELD_NAMES = {
    5: "float_val",
    6: "double_val",
    7: "int_val",
    8: "string_val",
    9: "scomplex_val",
    10: "int64_val",
    11: "bool_val",
    12: "dcomplex_val",
    13: "half_val",
    16: "uint32_val",
    17: "uint64_val",
    18: "float8_val",
}
_INT_FIELD, _STRING_FIELD, _FLOAT8_FIELD = 7, 8, 18
_OWN_FIELDS = {"f32": 5, "f64": 6, "c64": 9, "s64": 10, "pred": 11, "c128": 12}
_OWN_FIELDS |= {"f16": 13, "bf16": 13, "u32": 16, "u64": 17}
_ROW_NUMBERS = 7  # TensorRow, in native/tensor_proto.h.


def describe_not_plain(dtype: int) -> str:
    """Why a tensor is left out, if `TYPE_NAMES` lacks its dtype."""
    if dtype == DT_VARIANT:
        return "it is a variant, such as an iterator's state, which only TensorFlow can decode"
    return f"its dtype, {dtype}, is not plain data"


def read_tensor_proto(data: Bytes, allowance: Allowance) -> Tensor:
    try:
        tensors = TensorProtos(Spans.single(data), MAX_RANK)
        name, dimensions = tensors.type_name(0), string_dimensions(tensors.dimensions(0))
        counts = np.array([math.prod(dimensions)], np.int64)
        if name == STRING:
            strings = tensors.read_strings(counts, allowance)
            return trusted_strings(strings.data, strings.offsets, dimensions)
        shape = Shape(name, dimensions)
        return literal_over(shape, tensors.read_numbers(element_of(shape), counts, allowance))
    except ItemError as failure:
        raise failure.error from None


class TensorProtos:
    """A batch of messages. Bad ones raise ItemError.

    Attributes:
        sizes: A row per message, with its first `max_rank` dimensions.
    """

    def __init__(self, messages: Spans, max_rank: int) -> None:
        table = np.zeros((len(messages), _ROW_NUMBERS + max_rank), np.int64)
        _loops.scan_tensors(messages.data, messages.starts, messages.ends, max_rank, table)
        columns = np.ascontiguousarray(table[:, :_ROW_NUMBERS].T)
        is_valid, self.dtypes, self.ranks, starts, ends, self._fields, self._value_counts = columns
        self.sizes = table[:, _ROW_NUMBERS:]
        self._messages = messages
        self._contents = Spans(messages.data, starts, ends)
        if (index := first_true(is_valid == 0)) is not None:
            raise bad_item(index, f"{messages.lengths[index]} bytes are not a valid TensorProto")
        if (index := first_true(~np.isin(self.dtypes, list(TYPE_NAMES)))) is not None:
            raise bad_item(index, f"the TensorProto's dtype {self.dtypes[index]} is not plain data")
        if (index := first_true((self.ranks < 0) | (self.ranks > MAX_RANK))) is not None:
            rank = "unknown" if self.ranks[index] < 0 else self.ranks[index]
            raise bad_item(
                index, f"a TensorProto's rank must be from 0 to {MAX_RANK}, but is {rank}"
            )

    def type_name(self, index: int) -> str:
        return TYPE_NAMES[int(self.dtypes[index])]

    def dimensions(self, index: int) -> list[int]:
        sizes: list[int] = self.sizes[index, : self.ranks[index]].tolist()
        return sizes

    def have_every_value(self) -> bool:
        """Says whether each states all of its elements, and leaves none to be filled in."""
        is_dimension = np.arange(self.sizes.shape[1]) < self.ranks[:, None]
        counts = self.sizes.prod(axis=1, where=is_dimension)
        is_whole = np.zeros(len(counts), bool)
        for dtype in np.unique(self.dtypes).tolist():
            if (name := TYPE_NAMES[dtype]) == STRING:
                parts, has_content = 1, self._contents.lengths >= np.maximum(counts, 1)
            else:
                parts = ELEMENT_TYPES[name].parts
                has_content = self._contents.lengths == counts * ELEMENT_TYPES[name].size
            is_listed = (self._contents.lengths == 0) & (self._value_counts == counts * parts)
            is_whole |= (self.dtypes == dtype) & (has_content | is_listed)
        return bool(is_whole.all())

    def read_numbers(
        self, element: ElementType, counts: Offsets, allowance: Allowance
    ) -> ByteArray:
        """The elements of all messages in a row; message `i` has `counts[i]`."""
        lengths = self._contents.lengths
        has_content = lengths > 0
        is_wrong = has_content & (
            (lengths // element.size != counts) | (lengths % element.size > 0)
        )
        if (index := first_true(is_wrong)) is not None:
            wanted = int(counts[index]) * element.size
            raise bad_item(
                index,
                f"{self.brief(index)} needs {wanted} bytes of tensor_content, "
                f"but got {lengths[index]}",
            )
        field, parts = _value_field(element), element.parts
        self._check_values(field, counts, parts)
        size = sum(counts.tolist()) * element.size
        allowance.produce(size, "the tensor")
        targets = offsets_of(counts * element.size)
        if len(counts) == 1 and has_content[0] and element.bits >= 8:
            return self._contents.gather().data
        allowance.hold(size * (2 if element.bits < 8 else 1))
        out = allocate(size)
        self._contents.copy_to(out, targets)
        if len(listed := np.flatnonzero(~has_content)):
            self._read_values(element, listed, out, targets)
        if element.name == "pred" and size and out.max() > 1:
            at = int(out.argmax())
            index = int(np.searchsorted(targets, at, "right")) - 1
            raise bad_item(
                index, f"a bool must be 0 or 1, but byte {at - targets[index]} is {out[at]}"
            )
        return clear_unused_bits(out, element)

    def read_strings(self, counts: Offsets, allowance: Allowance) -> StringTensor:
        """The strings of all messages, as one vector."""
        self._check_values(_STRING_FIELD, counts, 1)
        total = sum(counts.tolist())
        allowance.check(8 * total, f"the index of {total} strings")
        allowance.hold(4 * 8 * total)
        messages = self._messages
        starts, ends = np.empty(total, np.int64), np.empty(total, np.int64)
        index = _loops.locate_tensor_strings(
            messages.data, messages.starts, messages.ends, offsets_of(counts), starts, ends
        )
        if index >= 0:
            raise bad_item(
                index,
                f"{self.brief(index)} needs a string list of {counts[index]} in tensor_content, "
                f"but its {self._contents.lengths[index]} bytes are not one",
            )
        strings = Spans(messages.data, starts, ends)
        allowance.reserve(int(strings.lengths.sum(dtype=np.float64)), "the tensor")
        return strings.gather()

    def _check_values(self, field: int, counts: Offsets, parts: int) -> None:
        is_listed = self._contents.lengths == 0
        strays = self._fields & ~(1 << field)
        if (index := first_true(is_listed & (strays != 0))) is not None:
            stray = _FIELD_NAMES[int(strays[index]).bit_length() - 1]
            raise bad_item(
                index, f"{self.brief(index)} has its values in {stray}, not {_FIELD_NAMES[field]}"
            )
        is_wrong = (self._value_counts > counts * parts) | (self._value_counts % parts > 0)
        if (index := first_true(is_listed & is_wrong)) is not None:
            raise bad_item(
                index,
                f"{self.brief(index)} takes at most {counts[index] * parts} values"
                f"{', in pairs' if parts == 2 else ''}, but {_FIELD_NAMES[field]} "
                f"has {self._value_counts[index]}",
            )

    def _read_values(
        self, element: ElementType, chosen: Offsets, out: ByteArray, targets: Offsets
    ) -> None:
        messages, field = self._messages[chosen], _value_field(element)
        parts = element.parts
        least, most = 1, 0  # No check.
        if element.bits < 64 and element.is_integer:
            least, most = element.integer_range
        elif element.bits == 16:
            least, most = 0, 0xFFFF
        index, value = _loops.read_tensor_values(
            messages.data,
            messages.starts,
            messages.ends,
            field,
            element.size // parts,
            parts,
            least,
            most,
            out,
            targets[chosen],
            targets[chosen + 1],
        )
        if index >= 0:
            raise bad_item(
                int(chosen[index]),
                f"{_FIELD_NAMES[field]} of {element.name} must be from {least} to {most}, "
                f"but has {value}",
            )

    def brief(self, index: int) -> str:
        return spell(self.type_name(index), self.dimensions(index)[:16])


def _value_field(element: ElementType) -> int:
    return _OWN_FIELDS.get(element.name, _INT_FIELD if element.is_integer else _FLOAT8_FIELD)
