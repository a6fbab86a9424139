"""Checks for guessing a file's format, since protobuf reads almost any message as any other."""

from __future__ import annotations

import itertools
from contextlib import suppress

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from shapewire._base.limits import MAX_TENSOR_NAME_BYTES
from shapewire._base.protobuf import DELIMITED, FIXED32, FIXED64, VARINT, Field, fields
from shapewire._errors import InvalidArgumentError
from shapewire_server.formats.text_proto import is_repeated

_FIELDS_SNIFFED = 1024
_WIRE_TYPES = {
    FieldDescriptor.TYPE_FLOAT: FIXED32,
    FieldDescriptor.TYPE_DOUBLE: FIXED64,
    FieldDescriptor.TYPE_STRING: DELIMITED,
    FieldDescriptor.TYPE_BYTES: DELIMITED,
    FieldDescriptor.TYPE_MESSAGE: DELIMITED,
}


def first_fields(data: memoryview) -> list[Field]:
    """Returns a message's first fields, up to any damage. The format's reader describes that."""
    found = []
    with suppress(InvalidArgumentError):
        for field in itertools.islice(fields(data), _FIELDS_SNIFFED):
            found.append(field)
    return found


def sniff_fields(data: memoryview, kind: type[Message], *, allow_unknown: bool = True) -> None:
    """Refuses data in which a field of `kind` has the wrong wire type."""
    for number, wire_type, _ in first_fields(data):
        if declared := kind.DESCRIPTOR.fields_by_number.get(number):
            is_packed = wire_type == DELIMITED and is_repeated(declared)
            if wire_type != _WIRE_TYPES.get(declared.type, VARINT) and not is_packed:
                raise InvalidArgumentError(f"field {number} is not {declared.name}")
        elif not allow_unknown:
            raise InvalidArgumentError(f"a {kind.DESCRIPTOR.name} has no field {number}")


def is_name(data: memoryview) -> bool:
    return len(data) <= MAX_TENSOR_NAME_BYTES and str(data, "utf-8", "replace").isprintable()
