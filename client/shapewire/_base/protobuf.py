"""Protobuf's wire format, for the large fields that the protobuf library would copy or box."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple, TypeVar

import numpy as np
from google.protobuf.message import DecodeError, Message

from shapewire._base.buffers import Array, ByteArray, Bytes, view_bytes
from shapewire._base.limits import MAX_PROTOBUF_BYTES
from shapewire._base.tasks import Task
from shapewire._errors import InvalidArgumentError

M = TypeVar("M", bound=Message)

VARINT, FIXED64, DELIMITED, _GROUP_START, _GROUP_END, FIXED32 = range(6)
NUMBERS = -1  # Not a wire type: see `fields`.
_MOST_FIELDS_IN_GROUPS = 1 << 16  # They are skipped with no pause, even on the event loop.
_MAX_VARINT_BYTES = 10
_BLOCK = 1 << 16  # Keeps the vector code's temporaries in cache.


def _tag_pattern(wire_type: int) -> bytes:
    last, more = (re.escape(bytes(range(top + wire_type, top + 0x80, 8))) for top in (0, 0x80))
    return rb"(?:[%s]|[%s][\x80-\xff]{0,3}+[\0-\x7f])" % (last, more)


_NUMBER_FIELDS = re.compile(
    rb"(?:%s[\x80-\xff]{0,9}+[\0-\x7f]|%s.{4}|%s.{8}){1,%d}+"
    % (_tag_pattern(VARINT), _tag_pattern(FIXED32), _tag_pattern(FIXED64), _BLOCK),
    re.DOTALL,
)


class Field(NamedTuple):
    number: int
    wire_type: int
    payload: memoryview  # Without the tag or length.


def parse_message(kind: type[M], data: Bytes) -> M:
    try:
        return kind.FromString(bytes(data))
    except DecodeError:
        raise InvalidArgumentError(
            f"{len(data)} bytes are not a valid {kind.DESCRIPTOR.name} message"
        ) from None


def fields(message: Bytes, *, gather_numbers: bool = False) -> Iterator[Field]:
    """The top-level fields in order, as views. Groups are skipped: no message of ours has one.

    Args:
        gather_numbers: Gives neighbouring fields that hold one number each as a single field of
            type NUMBERS, with their tags. There may be millions, too many to take one at a time.
    """
    data, position = memoryview(message), 0
    groups: list[int] = []
    skipped = 0
    while position < len(data):
        field_start = position
        if gather_numbers and not groups and (run := _NUMBER_FIELDS.match(data, position)):
            position = run.end()
            yield Field(0, NUMBERS, data[field_start:position])
            continue
        is_in_group = bool(groups)
        tag, start = read_varint(data, position)
        number, wire_type = tag >> 3, tag & 7
        if wire_type == DELIMITED:
            length, start = read_varint(data, start)
            position = start + length
        elif wire_type == VARINT:
            _, position = read_varint(data, start)
        elif wire_type in (FIXED32, FIXED64):
            position = start + (4 if wire_type == FIXED32 else 8)
        elif wire_type == _GROUP_START:
            groups.append(number)
            position, is_in_group = start, True
        elif wire_type == _GROUP_END and groups and groups.pop() == number:
            position = start
        else:
            number = 0
        if not 0 < number < 1 << 29:
            raise InvalidArgumentError(f"byte {field_start} does not start a protobuf field")
        if position > len(data):
            raise InvalidArgumentError(
                f"protobuf field {number} needs {position - start} bytes, "
                f"but only {len(data) - start} remain"
            )
        if not is_in_group:
            yield Field(number, wire_type, data[start:position])
        elif (skipped := skipped + 1) > _MOST_FIELDS_IN_GROUPS:
            raise InvalidArgumentError(f"protobuf groups hold over {_MOST_FIELDS_IN_GROUPS} fields")
    if groups:
        raise InvalidArgumentError(f"protobuf group {groups[-1]} has no end")


def read_varint(data: memoryview, position: int = 0) -> tuple[int, int]:
    """Returns the value and the position after it."""
    if position < len(data) and data[position] < 0x80:
        return data[position], position + 1
    value = 0
    for count, byte in enumerate(data[position : position + _MAX_VARINT_BYTES]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, position + count + 1
    raise InvalidArgumentError(f"the protobuf varint at byte {position} is cut or too long")


def varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def delimited(number: int, *pieces: Bytes) -> list[Bytes]:
    """A length-delimited field, as pieces to be joined."""
    return [varint(number << 3 | DELIMITED) + varint(sum(map(len, pieces))), *pieces]


def encode_field(field: Field) -> bytes:
    if field.wire_type == DELIMITED:
        return b"".join(delimited(field.number, field.payload))
    return varint(field.number << 3 | field.wire_type) + field.payload


def check_message_size(kind: str, pieces: list[Bytes]) -> None:
    """Refuses to write a message that XLA, TensorFlow and protobuf's own libraries cannot read."""
    if (size := sum(map(len, pieces))) > MAX_PROTOBUF_BYTES:
        raise InvalidArgumentError(
            f"the {kind} would have {size} bytes, but protobuf's libraries read less than 2 GiB; "
            "write .safetensors, .npy or .bin, or split the tensor"
        )


def encode_varints(values: Array) -> list[Bytes]:
    """A packed integer field's payload. Negative values take ten bytes, as protobuf has it."""
    pieces: list[Bytes] = []
    for start in range(0, len(values), _BLOCK):
        rest = values[start : start + _BLOCK].astype(np.int64).view(np.uint64)
        width = len(varint(int(rest.max())))
        groups = np.empty((len(rest), width), np.uint8)
        used = np.ones((len(rest), width + 1), np.bool_)
        for column in range(width):
            groups[:, column] = rest
            rest >>= np.uint64(7)
            used[:, column + 1] = rest
        groups &= 0x7F
        groups |= used[:, 1:].view(np.uint8) << 7
        pieces.append(groups[used[:, :-1]].data)
    return pieces


def count_varints(payload: Bytes) -> int:
    data = view_bytes(payload)
    if len(data) and data[-1] & 0x80:
        raise InvalidArgumentError("a packed protobuf field ends inside a varint")
    blocks = range(0, len(data), _BLOCK)
    return sum(int(np.count_nonzero(data[at : at + _BLOCK] < 0x80)) for at in blocks)


def decode_varints(payload: Bytes, out: Array) -> Task[None]:
    """Fills `out`, which has `count_varints(payload)` elements."""
    data: ByteArray = view_bytes(payload)
    while len(data):
        ends = np.flatnonzero(data[:_BLOCK] < 0x80)
        extra = np.diff(ends, prepend=-1) - 1
        if not len(ends) or extra.max() >= _MAX_VARINT_BYTES:
            raise InvalidArgumentError("a packed protobuf field has a varint of over 10 bytes")
        values = data[ends].astype(np.uint64)
        for back in range(1, extra.max() + 1):
            longer = np.flatnonzero(extra >= back)
            values[longer] = values[longer] << np.uint64(7) | data[ends[longer] - back] & 0x7F
        out[: len(values)] = values
        data, out = data[ends[-1] + 1 :], out[len(values) :]
        yield None
