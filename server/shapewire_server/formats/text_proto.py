"""Protobuf's text format, rewritten in the wire format for the readers that take that.

The protobuf library parses text in Python, at a hundred times its size in memory, and it rounds
each float twice.
"""

from __future__ import annotations

import re
from functools import cache
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from shapewire._base.buffers import ByteArray, allocate
from shapewire._base.limits import CHUNK_BYTES, GIB
from shapewire._base.tasks import Task
from shapewire._errors import ResourceExhaustedError
from shapewire._shape.element_types import ELEMENT_TYPES
from shapewire_server.formats.numbers import number_format
from shapewire_server.formats.text_errors import unwanted, without_bom
from shapewire_server.native import _loops
from shapewire_server.native._loops import NameRule, TextProtoStop, TypeRules
from shapewire_server.runtime.allowance import Allowance

_MOST_BYTES = 32 * GIB - 1  # What the rewriter's five-byte lengths hold.
_FIRST_NAME = re.compile(rb"(?:\s|#[^\r\n]*+)*+(\w++)\s*+[:{<]")
# In these, a misspelled name would drop a tensor or turn it to zeros. The other messages are
# declared only in part, or gain fields as XLA does.
_WHOLLY_DECLARED = {
    "Dim",
    "HloSnapshot",
    "RunHloModuleIteration",
    "RunHloModuleLiterals",
    "TensorProto",
    "TensorShapeProto",
}
_WANTED = {
    TextProtoStop.NO_NAME: "a field's name",
    TextProtoStop.UNKNOWN_NAME: "a field that this message has",
    TextProtoStop.NOT_REPEATED: "{field} only once",
    TextProtoStop.NO_COLON: "':' after {field}",
    TextProtoStop.NO_COMMA: "',' or ']' in {field}",
    TextProtoStop.BAD_VALUE: "a value for {field}",
    TextProtoStop.VALUE_OUT_OF_RANGE: "a value that fits {field}",
    TextProtoStop.BAD_ESCAPE: "a valid escape in {field}",
    TextProtoStop.UNCLOSED_STRING: "a closing quote for {field}",
    TextProtoStop.CUT_SHORT: "more (is the file cut short?)",
    TextProtoStop.TOO_DEEP: "messages that nest less deeply",
}


def first_field_name(start: bytes) -> str | None:
    match = _FIRST_NAME.match(without_bom(start))
    return match[1].decode() if match else None


def is_repeated(field: Any) -> bool:
    # No one attribute says so in every version of protobuf that we admit.
    return isinstance(field.default_value, list)


def to_wire_format(data: memoryview, kind: type[Message], allowance: Allowance) -> Task[memoryview]:
    text = without_bom(data)
    size = yield from _rewrite(text, kind, allocate(0))  # With no buffer, it measures.
    if size > _MOST_BYTES:
        raise ResourceExhaustedError(f"the message takes {size} bytes; the limit is {_MOST_BYTES}")
    allowance.hold(size)
    wire = allocate(size)
    yield from _rewrite(text, kind, wire)
    return wire.data


def _rewrite(text: memoryview, kind: type[Message], out: ByteArray) -> Task[int]:
    floats = (number_format(ELEMENT_TYPES[name]) for name in ("f32", "f64"))
    rewriter = _loops.TextProtoRewriter(_schema(kind.DESCRIPTOR), *floats)
    stop, position = TextProtoStop.PAUSE, 0
    while stop == TextProtoStop.PAUSE:
        stop, position = rewriter.rewrite(text, position, CHUNK_BYTES, out)
        yield None
    if stop != TextProtoStop.END:
        field = rewriter.field_name() or "the field"
        raise unwanted(text, position, _WANTED[stop].format(field=field))
    return rewriter.size()


@cache
def _schema(root: Any) -> list[TypeRules]:
    """The rules of a message, and then of every message and enum that it reaches."""
    types, schema = [root], []

    def rule_for(field: Any) -> NameRule:
        target = field.message_type or field.enum_type or root
        if target not in types:
            types.append(target)
        return NameRule(
            field.name, field.number, field.type, is_repeated(field), types.index(target)
        )

    for described in types:  # It grows meanwhile.
        if hasattr(described, "fields"):
            names = list(map(rule_for, described.fields))
        else:
            names = [
                NameRule(value.name, value.number, FieldDescriptor.TYPE_ENUM, False, 0)
                for value in described.values
            ]
        schema.append(TypeRules(names, described.name not in _WHOLLY_DECLARED))
    return schema
