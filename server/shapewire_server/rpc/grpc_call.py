"""A call that arrived over gRPC: its frames, and clients that stall."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable
from typing import Any, TypeVar

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message

from shapewire._base.limits import CHUNK_BYTES, KIB
from shapewire._base.tasks import Task
from shapewire._errors import InvalidArgumentError, UnavailableError
from shapewire._wire.frames import FramedChunk, FrameWriter, chunk_prefix, only_frame
from shapewire._wire.streams import Part
from shapewire_server.native import _loops
from shapewire_server.queues.registry import Registry
from shapewire_server.rpc.access import Caller
from shapewire_server.rpc.call import Call, Fill
from shapewire_server.rpc.labels import request_labels
from shapewire_server.rpc.resources import Resources
from shapewire_server.rpc.stalls import StallTimer
from shapewire_server.rpc.unknown_fields import RequestReader, parse_request
from shapewire_server.runtime.pool import each
from shapewire_server.runtime.waiting import LoopWaiter

M = TypeVar("M", bound=Message)
T = TypeVar("T")

_SEND_AT_ONCE_BYTES = 64 * KIB
_HEADER_WEIGHT = _SEND_AT_ONCE_BYTES // 4  # So only a few headers wait, whatever their size.


class GrpcCall(Call):
    def __init__(
        self,
        resources: Resources,
        queues: Registry,
        stalls: StallTimer,
        context: grpc.aio.ServicerContext[Any, Any],
        method: MethodDescriptor,
        read_ahead: list[bytes | None],
    ) -> None:
        super().__init__(resources, method, LoopWaiter())
        self.queues = queues
        self.context = context
        self._stalls = stalls
        self.caller = Caller(is_read_only=True)  # Until its token has been checked.
        self.labels: dict[str, str] = {}  # For the log.
        self.bytes_received = self.bytes_sent = 0
        if not self.is_unary:
            self.stream = RequestReader(self._receive, self._hold, self._label)
            reply_fields = method.output_type.fields_by_name
            self._writer = FrameWriter(splits_headers="header_piece" in reply_fields)
        self._unsent: list[Part | FramedChunk] = []
        self._unsent_bytes = 0
        self._read_ahead = read_ahead

    async def await_request(self, turns: asyncio.Semaphore) -> None:
        """Reads the first message of a call that needs no admission. Only so many do so at once."""
        if not self._read_ahead:
            async with turns:
                self._read_ahead.append(await self._read())

    async def request(self, kind: type[M]) -> M:
        message = await self._receive()
        if message is None:
            raise InvalidArgumentError(f"wanted a {kind.DESCRIPTOR.name}, but no message arrived")
        self._label(request := parse_request(kind, message))
        return request

    async def send(self, *parts: Part) -> None:
        self._unsent += parts
        self._unsent_bytes += sum(
            _HEADER_WEIGHT if isinstance(part, Message) else len(part) for part in parts
        )
        if self._unsent_bytes >= _SEND_AT_ONCE_BYTES:
            await self.flush()

    async def send_filled(self, size: int, fill: Fill, bytes_ahead: int = 0) -> None:
        def framed(at: int) -> Task[FramedChunk]:
            count = min(CHUNK_BYTES, size - at)
            frame, target = _loops.blank_bytes(chunk_prefix(count), count)
            yield from fill(at, target)
            return FramedChunk(frame, count)

        bytes_ahead = min(size, bytes_ahead)
        self.allowance.hold(bytes_ahead)
        starts = each(range(0, size, CHUNK_BYTES))
        async for chunk in self.work.map(framed, starts, bytes_ahead // CHUNK_BYTES):
            self._unsent.append(chunk)
            await self.flush()
        self.allowance.release(bytes_ahead)

    async def flush(self, *, last: bool = False) -> None:
        parts, self._unsent, self._unsent_bytes = self._unsent, [], 0
        whole = last and not self.bytes_sent and only_frame(parts)
        for frame in [whole] if whole else self._writer.frames(parts, last=last):
            await self._unless_stalled(self.context.write(frame), "read")
            self.bytes_sent += len(frame)

    async def finish(self, *parts: Part) -> None:
        await self.stream.finish()
        self._unsent += parts
        await self.flush(last=True)

    def close(self) -> None:
        super().close()
        self._unsent = []
        if not self.is_unary:
            del self.stream  # It refers back to this call, and would keep a chunk until a GC.

    def _hold(self, size: int) -> None:
        """Charges the current allowance, which `use_memory` may have replaced."""
        self.allowance.hold(size)

    def _label(self, request: Message) -> None:
        self.labels = request_labels(request) | self.labels

    async def _receive(self) -> bytes | None:
        message = self._read_ahead.pop() if self._read_ahead else await self._read()
        self.bytes_received += len(message or b"")
        return message

    async def _read(self) -> bytes | None:
        message = await self._unless_stalled(self.context.read(), "sent")
        return message if isinstance(message, bytes) else None

    async def _unless_stalled(self, step: Awaitable[T], verb: str) -> T:
        try:
            return await self._stalls.watch(step)
        except TimeoutError:
            raise UnavailableError(
                f"the client {verb} nothing for {self.settings.stall_seconds:g} seconds "
                "(--stall-seconds)",
                retryable=True,
            ) from None
        except grpc.aio.InternalError:
            raise asyncio.CancelledError from None  # The client is gone.
