"""Refuses a request that has a field unknown to this server, which protobuf would ignore."""

from __future__ import annotations

import functools
from collections.abc import Awaitable, Callable, Iterator
from itertools import islice
from typing import Any, TypeVar

from google.protobuf.message import Message
from google.protobuf.unknown_fields import UnknownFieldSet

from shapewire._base.buffers import Bytes
from shapewire._base.limits import KIB
from shapewire._base.protobuf import parse_message
from shapewire._errors import Error, UnimplementedError
from shapewire._wire.frames import FrameReader
from shapewire.v1 import xla_data_pb2
from shapewire_server.formats.text_proto import is_repeated

M = TypeVar("M", bound=Message)

_SMALL_BYTES = 16 * KIB
_FEW_MESSAGES = 32


def parse_request(kind: type[M], data: Bytes) -> M:
    """Parses a unary request, a header or an End, and checks every message nested in it."""
    request = parse_message(kind, data)
    # Protobuf's own search is the quicker, but it names no field, and measuring copies the message.
    # So a large request of few messages, which is mostly payload, goes straight to the loop.
    if len(data) <= _SMALL_BYTES or any(islice(_nested(request), _FEW_MESSAGES, None)):
        size = request.ByteSize()
        request.DiscardUnknownFields()
        if request.ByteSize() == size:
            return request
        request = parse_message(kind, data)
    for message in _nested(request):
        if unknown := UnknownFieldSet(message):
            raise _refusal(f"the request's {message.DESCRIPTOR.name}", unknown[0].field_number)
    return request


class RequestReader(FrameReader):
    """Reads the frames of a streamed request, and refuses unknown fields in them.

    Args:
        on_header: Hears of each header that is read.
    """

    _parse = staticmethod(parse_request)

    def __init__(
        self,
        receive: Callable[[], Awaitable[bytes | None]],
        hold: Callable[[int], None],
        on_header: Callable[[Message], None],
    ) -> None:
        super().__init__(receive, hold=hold)
        self._on_header = on_header

    async def header(self, kind: type[M]) -> M:
        self._on_header(header := await super().header(kind))
        return header

    def _on_unknown_field(self, number: int) -> None:
        raise _refusal("a frame", number)


def _nested(message: Message) -> Iterator[Message]:
    """Yields the message and every message inside it, except XLA's."""
    yield message
    for name, is_list in _message_fields(message.DESCRIPTOR):
        if is_list:
            for member in getattr(message, name):
                yield from _nested(member)
        elif message.HasField(name):
            yield from _nested(getattr(message, name))


@functools.cache
def _message_fields(descriptor: Any) -> list[tuple[str, bool]]:
    # XLA writes shapes and layouts too, with fields of its own that ask nothing of this server.
    return [
        (field.name, is_repeated(field))
        for field in descriptor.fields
        if field.message_type and field.message_type.file is not xla_data_pb2.DESCRIPTOR
    ]


def _refusal(where: str, number: int) -> Error:
    return UnimplementedError(
        f"{where} has field {number}, which this server does not know; upgrade the server, "
        "or the client if that is the older of the two"
    )
