"""Names that users give for options. Case and outer spaces do not matter."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeVar

from shapewire._errors import InvalidArgumentError, quote
from shapewire.v1 import queues_pb2, stream_pb2

T = TypeVar("T")

COMPRESSIONS = {
    "none": stream_pb2.COMPRESSION_UNSPECIFIED,
    "zlib": stream_pb2.COMPRESSION_ZLIB,
    "gzip": stream_pb2.COMPRESSION_GZIP,
    "zstd": stream_pb2.COMPRESSION_ZSTD,
    "auto": stream_pb2.COMPRESSION_AUTO,
}
QUEUE_KINDS = {
    "fifo": queues_pb2.QUEUE_KIND_FIFO,
    "padding_fifo": queues_pb2.QUEUE_KIND_PADDING_FIFO,
    "priority": queues_pb2.QUEUE_KIND_PRIORITY,
    "random_shuffle": queues_pb2.QUEUE_KIND_RANDOM_SHUFFLE,
}
COMPRESSION_NAMES = {number: name.upper() for name, number in COMPRESSIONS.items() if number}
_COMPRESSION_VALUES = frozenset(stream_pb2.Compression.values())
QUEUE_KIND_NAMES = {number: name for name, number in QUEUE_KINDS.items()}


def choose(what: str, name: object, choices: Mapping[str, T]) -> T:
    key = name.strip().lower() if isinstance(name, str) else None
    if key not in choices:
        raise InvalidArgumentError(
            f"{what} must be one of {', '.join(choices)}, but is {quote(str(name))}"
        )
    assert key is not None
    return choices[key]


def compression_of(name: str | None) -> stream_pb2.Compression:
    is_blank = name is None or (isinstance(name, str) and not name.strip())
    return choose("compression", "none" if is_blank else name, COMPRESSIONS)


def checked_compression(compression: stream_pb2.Compression) -> stream_pb2.Compression:
    """Returns a request's compression, which is false if there is none."""
    if compression not in _COMPRESSION_VALUES:
        raise InvalidArgumentError(f"compression {compression} is not a value of Compression")
    return COMPRESSIONS["none"] if compression == stream_pb2.COMPRESSION_NONE else compression


def required_compression(compression: stream_pb2.Compression) -> stream_pb2.Compression:
    """Is `checked_compression` for a request that must state one."""
    if not compression:
        names = ", ".join(stream_pb2.Compression.keys()[1:])
        raise InvalidArgumentError(
            f"compression is unset, or has a name that the client does not know; wanted {names}"
        )
    return checked_compression(compression)


def is_big_endian(byte_order: str) -> bool:
    return choose("byte_order", byte_order, {"little": False, "big": True})
