"""One raw Snappy block. This is slow, and meant for the small ones in a checkpoint's index."""

from __future__ import annotations

from shapewire._base.protobuf import read_varint
from shapewire._errors import InvalidArgumentError

_LITERAL, _NEAR_COPY, _COPY, _FAR_COPY = range(4)
_LONGEST_SHORT_LITERAL = 60


def stated_size(block: memoryview) -> int:
    return read_varint(block)[0]


def decompress(block: memoryview) -> memoryview:
    size, position = read_varint(block)
    out = bytearray()

    def take(count: int) -> memoryview:
        nonlocal position
        position += count
        if position > len(block):
            raise InvalidArgumentError("a Snappy block is cut short")
        return block[position - count : position]

    while position < len(block) and len(out) <= size:
        (tag,) = take(1)
        kind, length = tag & 3, (tag >> 2) + 1
        if kind == _LITERAL:
            if length > _LONGEST_SHORT_LITERAL:
                length = int.from_bytes(take(length - _LONGEST_SHORT_LITERAL), "little") + 1
            out += take(length)
            continue
        if kind == _NEAR_COPY:
            length, distance = (tag >> 2 & 7) + 4, tag >> 5 << 8 | take(1)[0]
        else:
            distance = int.from_bytes(take(2 if kind == _COPY else 4), "little")
        if not 0 < distance <= len(out):
            raise InvalidArgumentError("a Snappy block copies from before its start")
        pattern = out[len(out) - distance : len(out) - distance + length]
        out += (pattern * (length // len(pattern) + 1))[:length]  # A copy may overlap itself.
    if len(out) != size:
        raise InvalidArgumentError(f"a Snappy block does not hold the {size} bytes that it states")
    return memoryview(out)
